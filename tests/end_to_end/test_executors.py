"""`executor=` and `--scheduler`: the same results anywhere, and the data sent once."""

import gc
import inspect
import pickle
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from types import SimpleNamespace

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import random_columns

import survmark as sm
from survmark.app.loading import form_of
from survmark.cli import main
from survmark.errors import collect_warnings, warn
from survmark.inference.blocks import run_jobs
from survmark.inference.workers import allocator, packing, processes
from survmark.inference.workers.choice import workers_of
from survmark.inference.workers.session import run_packed
from survmark.options import Options

pytestmark = pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning")
ROW = np.arange(150)
DATA = random_columns(1).assign(site=ROW % 3, name=[f"SECRET {k}" for k in ROW])
DATA = DATA.assign(gap=DATA["x"].where(ROW % 7 > 0)).set_axis(DATA["name"].to_numpy())
COHORT = sm.Cohort(DATA, time="time", event="event", where="name != 'SECRET 3'")
VISITS = pd.concat([DATA.assign(day=0), DATA.assign(day=0.1, x=DATA["new"])])[["name", "day", "x"]]
MODELS = {"old": sm.Cox("z"), "new": sm.Cox("z + x")}
CV = {"validation": "cv", "folds": 2, "repeats": 2}
CENTRES = {"validation": "jackknife", "leave_out": "site"}


class Mean:
    def fit(self, x, y):
        self.weights = x[y["event"]].mean()

    def predict(self, x):
        return x @ self.weights


class Locked(Mean):
    def fit(self, x, y):
        self.lock = threading.Lock()
        super().fit(x, y)


def of(name, scores=MODELS, **own):
    return lambda **common: getattr(sm, name)(COHORT, scores, 1.5, **own, **common)


ANALYSES = {
    "evaluate": of("evaluate", **CV),
    "roc": of("roc", {"a": sm.LassoCox("x", ["z"]), "b": sm.Estimator(Mean(), ["x", "z"])}, **CV),
    "brier": of("brier", sm.Cox("gap + z"), impute=sm.Impute(2), **CV),
    "calibration": of("calibration", **CENTRES),
    "concordance": of("concordance", sm.AutoCox("x + z")),
    "net_benefit": of("net_benefit", validation="jackknife", thresholds=0.3),
    "reclassification": of("reclassification"),
    "covariate_roc": of("covariate_roc", "x", covariates="z"),
    "landmarks": of("landmarks", visits=VISITS, id="name", time="day", at=[0.3, 0.5]),
    "screen": of("screen", ["x", "new"], adjust_for="z"),
    "power": of("power", n=100, n_datasets=10),
    "simulate": lambda **o: sm.simulate(sm.Scenario("x"), "x", 1, n=100, n_datasets=2, **o),
    "reproduce": lambda **o: sm.reproduce(n_datasets=2, **o),
}


def run(name, **keywords):
    return ANALYSES[name](n_resamples=4, rng=1, **keywords)


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.table(), other.table(), check_exact=True)
    assert (one.call, getattr(one, "warnings", 0)) == (other.call, getattr(other, "warnings", 0))


def eventually(condition):
    deadline = time.monotonic() + 30
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return met


class Elsewhere(Executor):
    """Shares no object with its caller, and keeps all that it was sent."""

    sent = b""

    def submit(self, *call):
        self.sent += (message := pickle.dumps(call))
        (function, *arguments), future = pickle.loads(message), Future()
        future.set_result(pickle.loads(pickle.dumps(function(*arguments))))
        return future


class Unsendable(list):
    def __call__(self, stage, done, total):
        self.append(stage)

    def __reduce__(self):
        raise AssertionError("The callback was pickled.")


@pytest.fixture
def journeys(monkeypatch):
    """An entry for each time that the subjects' times are pickled to be sent."""
    found, times = [], COHORT.time.tobytes()

    def state(parcel):
        found.extend(1 for contents in parcel.contents.values() if contents == times)
        return vars(parcel)

    monkeypatch.setattr(packing.Parcel, "__getstate__", state, raising=False)
    return found


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        # Dask would drop spare copies every two seconds, which no count could allow for.
        dask.config.set({"distributed.scheduler.active-memory-manager.start": False}),
        LocalCluster(
            n_workers=2, threads_per_worker=1, processes=False, protocol="tcp", host="127.0.0.1",
            dashboard_address=None, local_directory=tmp_path_factory.mktemp("dask"),
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as local,
        Client(local, set_as_default=False) as own,
    ):  # fmt: skip
        yield own


def test_every_analysis_that_resamples_is_tried():
    functions = (name for name in sm.__all__ if inspect.isfunction(getattr(sm, name)))
    keywords = {name: inspect.signature(getattr(sm, name)).parameters for name in functions}
    assert {name for name, own in keywords.items() if "n_resamples" in own} == set(ANALYSES)


@pytest.mark.parametrize("name", ANALYSES)
def test_workers_give_the_same_result_and_get_no_names(name):
    result = run(name, executor=(far := Elsewhere()), progress=(stages := Unsendable()))
    assert_same(result, run(name, n_jobs=1))
    assert far.sent
    assert b"SECRET" not in far.sent
    assert stages


@pytest.mark.parametrize("name", ["evaluate", "calibration", "covariate_roc"])
def test_the_report_is_the_same_and_needs_no_executor(name):
    far = Elsewhere()
    result, far.sent = run(name, executor=far), b""
    assert result._repr_html_() == run(name)._repr_html_()
    assert not far.sent
    assert_same(pickle.loads(pickle.dumps(result)), result)


def test_a_workers_warnings_reach_the_caller_in_order():
    with workers_of(Elsewhere(), None) as workers, collect_warnings(quiet=True) as found:
        run_jobs(lambda at: warn(str(at.start // 2)), 5, 1, "", Options(0, executor=workers))
    assert found == ["0", "1", "2"]


def test_one_thread_does_not_wait_for_itself_within_a_centre():
    with ThreadPoolExecutor(1) as pool:
        assert_same(run("calibration", executor=pool), run("calibration"))


def test_each_process_fetches_the_data_once_and_drops_them(journeys):
    def cancel(stage, done, total):
        if stage == "Resampling":
            raise KeyboardInterrupt

    def holds_nothing():
        packed, _ = packing.pack(lambda _: time.sleep(0.02) or len(processes._held), [])
        return not any(pool.map(run_packed, [packed] * 4, range(4)))

    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        assert_same(run("concordance", executor=pool), run("concordance"))
        journeys.clear()
        result = of("concordance", **CV)(n_resamples=40, block_size=1, rng=1, executor=pool)
        assert len(journeys) in (1, 2)  # for four stages, with 84 blocks
        assert_same(result, of("concordance", **CV)(n_resamples=40, rng=1))
        with pytest.raises(KeyboardInterrupt):
            of("concordance")(n_resamples=200, block_size=1, executor=pool, progress=cancel)
        assert eventually(holds_nothing)


def test_each_dask_worker_gets_the_data_once_and_drops_them(client, journeys):
    def holds_nothing():
        gc.collect()
        return not any(type(one) is packing.Parcel for one in gc.get_objects())

    result = of("concordance", **CV)(n_resamples=40, block_size=1, rng=1, executor=client)
    assert len(journeys) == 2  # for four stages, with 84 blocks
    assert_same(result, of("concordance", **CV)(n_resamples=40, rng=1))
    assert eventually(lambda: not client.cluster.scheduler.tasks)
    assert eventually(holds_nothing)


def test_a_cancelled_run_leaves_nothing_on_the_one_worker_that_it_may_use(client):
    one, holders = min(client.nthreads()), set()

    def cancel(stage, done, total):
        if stage == "Resampling":
            holders.update(worker for worker, keys in client.has_what().items() if keys)
            raise KeyboardInterrupt

    executor = client.get_executor(workers=[one])
    with pytest.raises(KeyboardInterrupt):
        of("concordance")(n_resamples=100, block_size=1, executor=executor, progress=cancel)
    assert holders == {one}
    assert eventually(lambda: not client.cluster.scheduler.tasks)


def test_dask_workers_may_all_be_replaced_midway(client, journeys):
    cluster = client.cluster

    def replace_workers(stage, done, total):
        if (stage, done) == ("Resampling", 1):
            for worker in list(cluster.workers.values()):
                cluster.sync(worker.close)
            cluster.workers.clear()
            cluster.sync(cluster._correct_state)

    before, common = set(client.nthreads()), {"n_resamples": 200, "block_size": 1, "rng": 1}
    result = of("concordance")(executor=client.get_executor(), progress=replace_workers, **common)
    assert before.isdisjoint(client.nthreads())
    assert len(journeys) > 2
    assert_same(result, of("concordance")(n_resamples=200, rng=1))


def test_the_command_line_keeps_the_scheduler_out_of_what_it_saves(client, tmp_path, journeys):
    DATA.drop(index="SECRET 3").to_csv(tmp_path / "data.csv", index=False)
    line = ["screen", str(tmp_path / "data.csv"), "--time", "time", "--event", "event"]
    line += ["--markers", "x,z", "--horizon", "1.5", "--resamples", "4", "--out", str(tmp_path)]
    saved = []
    for extra in ([], ["--scheduler", client.cluster.scheduler_address]):
        assert main([*line, *extra]) == 0
        names = ("report.html", "estimates.csv", "analysis.toml")
        saved.append([(tmp_path / name).read_bytes() for name in names])
    assert journeys
    assert saved[0] == saved[1]


def test_a_dask_workers_allocator_is_restored_after_its_last_job(monkeypatch):
    settings = {}
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", ""))
    monkeypatch.setattr("ctypes.CDLL", lambda _: SimpleNamespace(mallopt=settings.__setitem__))
    with allocator.keeping_freed_memory():
        with allocator.keeping_freed_memory():
            pass
        assert settings == {-1: 64 << 20, -3: 32 << 20}
    assert settings == {-1: 65536, -3: 128 << 10}


def test_no_file_can_name_a_scheduler():
    with pytest.raises(sm.InputError, match="'scheduler' is not an option that a file can set"):
        form_of({"scheduler": "unused"})


@pytest.mark.parametrize("words", [["demo", "--scheduler", "x"], ["sample-size", "--scheduler=x"]])
def test_a_command_with_no_use_for_a_scheduler_says_which_have(words, capsys):
    assert main(words) == 2
    message = capsys.readouterr().err
    assert f"{words[0]} runs on this machine alone" in message
    assert "evaluate, landmarks, covariate-roc, screen, simulate, power, reproduce," in message


def test_refusals(monkeypatch):
    with pytest.warns(sm.SurvmarkWarning, match="n_jobs sets the threads"):
        run("evaluate", executor=Elsewhere(), n_jobs=2)
    with pytest.raises(sm.InputError, match="executor is a str"):
        run("evaluate", executor="dask")
    with pytest.raises(sm.InputError, match=r"cannot be sent.*lock"):
        of("roc", sm.Estimator(Locked(), ["x"]))(n_resamples=2, executor=Elsewhere())
    versions = iter("12")
    monkeypatch.setattr(packing, "version", lambda _: next(versions))
    with pytest.raises(sm.InputError, match="A worker has survmark 2"):
        run("concordance", executor=Elsewhere())
