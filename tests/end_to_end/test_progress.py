"""`progress` as a callback, which can also cancel."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

import survmark as sm
from survmark.inference.blocks import run_jobs
from survmark.inference.workers.session import Threads
from survmark.options import Options

pytestmark = pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning")
MODELS = {"old": sm.Cox("age"), "new": sm.Cox("age + log(bili)")}
SCENARIO = sm.Scenario("x", covariates={"x": "normal"}, rate=0.5)
OF_MODELS = ("evaluate", "roc", "brier", "calibration", "concordance", "reclassification")
ANALYSES = {
    **{n: lambda c, n=n, **o: getattr(sm, n)(c, MODELS, 1826, **o) for n in OF_MODELS},
    "net_benefit": lambda c, **o: sm.net_benefit(c, MODELS, 1826, thresholds=0.3, **o),
    "no inference": lambda c, **o: sm.roc(c, "bili", 1826, inference="none", **o),
    "cv": lambda c, **o: sm.roc(c, MODELS, 1826, validation="cv", folds=3, repeats=2, **o),
    "jackknife": lambda c, **o: sm.roc(c, MODELS, 1826, validation="jackknife", **o),
    "covariate_roc": lambda c, **o: sm.covariate_roc(c, "bili", 1826, covariates="age", **o),
    "screen": lambda c, **o: sm.screen(c, ["bili", "age"], 1826, **o),
    "simulate": lambda _, **o: sm.simulate(SCENARIO, "x", 1, n=100, n_datasets=2, **o),
    "power": lambda c, **o: sm.power(c, MODELS, 1826, n=100, n_datasets=10, **o),
    "reproduce": lambda _, **o: sm.reproduce(n_datasets=2, **o),
}


class StopError(Exception):
    pass


def stop(stage, done, total):
    raise StopError


@pytest.mark.parametrize("name", ANALYSES)
def test_every_analysis_reports_on_the_calling_thread_and_still_pickles(pbc, name, capsys):
    calls, threads = {}, set()

    def record(stage, done, total):
        calls.setdefault((stage, total), []).append(done)
        threads.add(threading.get_ident())

    result = ANALYSES[name](pbc, n_resamples=6, n_jobs=2, progress=lambda *a: record(*a))
    assert threads == {threading.get_ident()}
    for (_, total), done in calls.items():
        assert done == sorted(set(done))
        assert done[-1] == total
    assert not capsys.readouterr().err
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).table(), result.table())
    with pytest.raises(StopError):
        ANALYSES[name](pbc, n_resamples=6, progress=stop)


def test_it_is_called_after_each_block(pbc):
    calls = []
    sm.roc(pbc, "bili", 1826, n_resamples=10, block_size=4, progress=lambda *a: calls.append(a))
    assert calls == [("Estimating", 1, 1), *(("Resampling", done, 10) for done in (4, 8, 10))]


def test_anything_else_is_refused(pbc):
    with pytest.raises(sm.InputError, match="progress is 'yes'"):
        sm.roc(pbc, "bili", 1826, progress="yes")


def test_an_exception_cancels_the_blocks_not_yet_started():
    started, release = [], threading.Event()

    def work(block):
        return started.append(block.start), block.start < 8 or release.wait(30)

    with ThreadPoolExecutor(1) as pool:
        with pytest.raises(StopError):
            run_jobs(work, 100, 1, "Working", Options(0, progress=stop, executor=Threads(pool)))
        release.set()
    assert len(started) <= 16  # two jobs
