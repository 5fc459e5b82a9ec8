"""simulate, power and reproduce: the same numbers anywhere, the commands, and refusals."""

import pickle
import socket
import sys

import pandas as pd
import pytest
from support import pick

import survmark as sm
from survmark.cli import cluster, main

SCENARIO = sm.Scenario("0.5 * x + z", correlation={("x", "z"): 0.3}, censoring=0.2, follow_up=2)
MODELS = {"old": sm.Cox("z"), "new": sm.Cox("z + x")}
SMALL = {"n": 100, "n_datasets": 30, "n_resamples": 10, "rng": 1}
SIMULATE = [
    "simulate", "--true-score", "0.5 * x + z", "--correlation", "x:z=0.3", "--censoring", "0.2",
    "--follow-up", "2", "--model", "old=z", "--model", "new=z + x", "--horizon", "1", "--n", "100",
    "--datasets", "30", "--resamples", "10",
]  # fmt: skip
CLINICAL = ["power", "--hazard-ratio", "2", "--event-risk", "0.3", "--existing-auc", "0.7"]


def simulate(scores=MODELS, **options):
    return sm.simulate(SCENARIO, scores, 1, **SMALL | options)


def assert_same(one, other):
    pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_threads_and_blocks_change_no_number():
    alone = simulate(n_jobs=1, block_size=3, validation="optimism").datasets()
    assert_same(alone, simulate(n_jobs=2, validation="optimism").datasets())


def test_a_scheduler_that_does_not_answer(monkeypatch, capsys):
    monkeypatch.setattr(cluster, "PATIENCE", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert main([*SIMULATE, "--scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}"]) == 2
    assert "no Dask scheduler answers" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert main([*SIMULATE, "--scheduler", "unused"]) == 2
    assert "survmark[cluster]" in capsys.readouterr().err


def test_a_data_set_is_analysed_as_evaluate_would():
    result = simulate(thresholds=0.5, n_datasets=3)
    setup = result.trial.setup(2)
    study = sm.evaluate(
        setup.sample.cohort, MODELS, 1, thresholds=0.5, n_resamples=10, rng=setup.options.seed,
        validation="apparent",
    )  # fmt: skip
    own = result.datasets().query("dataset == 2").set_index("measure")
    for measure, column in (("delta_auc", "se"), ("nri", "upper"), ("likelihood_ratio", "p_value")):
        assert own.loc[measure, column] == pick(study, measure, column)[0]
    assert_same(result.datasets(), simulate(thresholds=0.5).datasets().query("dataset < 3"))


@pytest.mark.parametrize(
    "model", [sm.AutoCox, sm.AFT, sm.ProportionalOdds, sm.FineGray, sm.AdditiveHazards]
)
def test_every_model_has_a_truth(model):
    result = simulate(model("z + x"), n_datasets=2, validation=["apparent", "optimism"])
    assert pick(result, "auc", "truth") == pytest.approx(0.85, abs=0.03)


def test_failed_data_sets_are_counted():
    with pytest.warns(sm.SurvmarkWarning, match="of 30 data sets could not be analysed"):
        result = simulate(n=6, inference="none")
    assert 0 < result.n_failed == 30 - result.datasets()["dataset"].nunique()
    assert pick(result, "likelihood_ratio", "n_used") == 30 - result.n_failed


def test_the_category_free_nri_follows_nri_method_as_in_evaluate():
    measures = ["nri", "category_free_nri"]
    result = simulate(measures=measures, thresholds=0.5, nri_method="ipcw", n_datasets=2)
    assert pick(result, "category_free_nri", "method").tolist() == ["ipcw"]


def test_a_fitted_model_travels_without_its_patients():
    cohort = SCENARIO.sample(100, 1)
    result = simulate(sm.Cox("x").fit(cohort), n_datasets=2)
    assert result.table()["validation"].tolist() == ["fixed"]
    assert cohort.data["x"].to_numpy()[:1].tobytes() not in pickle.dumps(result.trial)


@pytest.mark.parametrize("run", [simulate, lambda: sm.power(SCENARIO, MODELS, 1, **SMALL)])
def test_the_printed_call_repeats_the_result(run):
    result, scope = run(), {}
    exec(result.call, scope)
    assert_same(scope["result"].table(), result.table())


def test_reproduce_writes_the_tables_and_the_figure(tmp_path, capsys):
    assert main(["reproduce", "--datasets", "3", "--resamples", "5", "--out", str(tmp_path)]) == 0
    table = pd.read_csv(tmp_path / "table2.csv")
    assert " ".join(table) == "setting combination measure estimate se published published_se"
    assert table.iloc[-1, [0, 1, 2, 5, 6]].tolist() == [2, "optimal", "nri", 0.413, 0.107]
    assert pd.read_csv(tmp_path / "table3.csv")["published"].sum() == 4000
    assert len(list(tmp_path.glob("figures/*figure2*"))) == 4
    assert "0.762" in capsys.readouterr().out


def test_power_from_the_command_line_runs_again_from_its_file(tmp_path, capsys):
    first, again = tmp_path / "first", tmp_path / "again"
    few = ["--correlation", "0.3", "--n", "40,200", "--datasets", "20", "--resamples", "10"]
    assert main([*CLINICAL, *few, "--out", str(first)]) == 0
    assert "Likelihood-ratio test: about" in capsys.readouterr().out
    assert main(["run", str(first / "analysis.toml"), "--out", str(again)]) == 0
    assert (first / "estimates.csv").read_bytes() == (again / "estimates.csv").read_bytes()
    pilot = "--pilot example:pbc --time time --event status --event-values 1,2 --horizon 1826"
    assert main(["power", *pilot.split(), "--model", "age", "--model", "age + bili", *few[2:]]) == 0
    assert "pilot of 418 subjects" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["power"], "none was given"),
        ([*CLINICAL, "--censoring", "0.2"], "were given"),
        ([*CLINICAL, "--dropout", "10"], "use 0.1"),
        (CLINICAL[:5], "--existing-auc is missing"),
        (["power", "--pilot", "example:pbc"], "--time and --event"),
        ([*SIMULATE, "--correlation", "0.1"], "one number"),
        ([*SIMULATE, "--derived", "exp(x)"], "NAME=ARITHMETIC"),
        ([*SIMULATE, "--scheduler", ""], "no Dask scheduler"),
    ],
)
def test_refused_commands(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"score": "__import__('os').getcwd()"}, "In score"),
        ({"score": "x) + I(z"}, "one sum"),
        ({"score": "log(x)"}, "In score"),
        ({"score": "time + x"}, "'time' is taken"),
        ({"covariates": ["x"]}, "'z'"),
        ({"covariates": {"x": 40, "z": "normal"}}, "use 0.4"),
        ({"correlation": 1}, "positive definite"),
        ({"correlation": [[1, 0.2], [0.3, 1]]}, "symmetric"),
        ({"correlation": {("x", "y"): 0.2}}, "'y'"),
        ({"censoring": 20}, "use 0.2"),
        ({"censoring": 0.2, "censoring_rate": 1}, "Give one"),
        ({"censoring": 0.9, "time_step": 1}, "must lie between"),
        ({"censoring_score": "x"}, "needs censoring"),
        ({"competing_score": "x"}, "needs a competing_rate"),
        ({"hazard": "additive"}, "never have an event"),
        ({"hazard": "additive", "shape": 3}, "1 or 2"),
        ({"rate": float("nan")}, "finite number"),
    ],
)
def test_refused_scenarios(settings, message):
    with pytest.raises(sm.InputError, match=message):
        sm.Scenario(**{"score": "x + z"} | settings)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measures": "roc"}, "one of 'auc'"),
        ({"measures": "auc", "thresholds": 0.2}, "thresholds applies"),
        ({"measures": "category_free_nri", "thresholds": 0.2}, "thresholds applies"),
        ({"measures": "category_free_nri", "nri_method": "km"}, "nri_method applies"),
        ({"scores": ["x", "z"], "measures": "idi"}, "two scores with risks"),
        ({"scores": ["x", "z"], "thresholds": 0.2}, "two scores with risks"),
        ({"scores": [1.0, 2.0]}, "is an array"),
        ({"scores": sm.Cox("y")}, "'y'"),
        ({"scores": "time"}, "one of 'x', 'z'"),
        ({"inference": "influence"}, "treats scores as fixed"),
        ({"n_datasets": 10**7}, "100,000"),
        ({"executor": "dask"}, "Executor"),
    ],
)
def test_refused_simulations(options, message):
    with pytest.raises(sm.InputError, match=message):
        simulate(**options)
