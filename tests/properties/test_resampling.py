"""The draws, and the resampled values that a run keeps."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import survmark as sm
from survmark.analyses.setup import Setup
from survmark.data.resampling import Resampling
from survmark.data.sample import Sample

pytestmark = pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning")
NUMBERS = ["estimate", "se", "lower", "upper", "p_value", "band_lower", "band_upper"]
MODELS = {"old": sm.Cox("age"), "new": sm.Cox("age + log(bili)")}


@pytest.fixture(scope="module")
def cohort():
    data = sm.load_dataset("pbc")
    data["site"] = np.array(["north", "south", "west"])[np.arange(len(data)) ** 2 % 5 % 3]
    return sm.Cohort(data, time="time", event="status", event_values=[1, 2])


@pytest.fixture
def run_of(monkeypatch):
    """Call an analysis, and return the `Run` behind it."""
    runs, run = [], Setup.run
    monkeypatch.setattr(Setup, "run", lambda *a, **k: runs.append(run(*a, **k)) or runs[-1])

    def call(analysis, *arguments, **options):
        analysis(*arguments, **{"n_resamples": 12, "rng": 1} | options)
        return runs[0]

    return call


def beside_estimates(run, summary):
    """The results table, with a summary of each estimate's bootstrap values."""
    table, values = run.estimates.table(), run.resampled.table().query("held_out == ''")
    keys = [name for name in table if name not in NUMBERS]
    assert list(values) == [*keys, "resample", "held_out", "estimate"]
    summaries = values.groupby(keys, dropna=False)["estimate"].agg(**summary).reset_index()
    return table.merge(summaries, on=keys, how="outer", validate="1:1")


def test_a_bootstrap_resample_depends_on_its_number_alone(pbc):
    resampling = Resampling(sample := Sample.select(pbc), 3)
    counts = resampling.bootstrap(range(7))
    assert_array_equal(counts.sum(axis=1), len(sample))
    assert_array_equal(resampling.bootstrap(range(4, 6)), counts[4:6])
    assert (Resampling(sample, 4).bootstrap(range(7)) != counts).any()


def test_every_split_is_a_partition_and_folds_are_balanced(cohort):
    resampling = Resampling(sample := Sample.select(cohort), 3)
    balanced = [resampling.folds(7, 0), resampling.folds(7, 1), resampling.groups_by(25)]
    for split in [*balanced, resampling.groups_by("site"), resampling.groups(13).merged(10)]:
        members = split.members(range(len(split)))
        assert_array_equal(members.sum(axis=0), 1)
        assert members.any(axis=1).all()
    for split in balanced:
        assert np.ptp(np.bincount(split.set_of)) <= 1
        assert np.ptp(np.bincount(split.set_of[sample.status == 1])) <= 1
    assert (balanced[0].set_of != balanced[1].set_of).any()


def test_pairs_are_all_of_them_or_use_everyone_equally(pbc):
    resampling, cases = Resampling(Sample.select(pbc), 0), np.arange(12) < 4
    every = resampling.pairs(cases, ~cases, 100)
    assert sorted(map(sorted, every.tolist())) == [[i, j] for i in range(4) for j in range(4, 12)]
    assert np.bincount(resampling.pairs(cases, ~cases, 16).ravel()).tolist() == [4] * 4 + [2] * 8


@pytest.mark.parametrize(
    "options",
    [
        {"by": "sex", "cutoffs": {"bili": [2]}, "sensitivity": 0.9},
        {"validation": ["apparent", "optimism", "cv", "jackknife"], "folds": 3, "repeats": 2},
    ],
)
def test_every_standard_error_is_the_deviation_of_its_values(cohort, run_of, options):
    scores = MODELS | {"bili": "bili"}
    run = run_of(sm.evaluate, cohort, scores, [1000, 1826], thresholds=[0.2, 0.4], **options)
    table = beside_estimates(run, {"sd": "std", "n": "size"})
    assert table["se"].notna().sum() > 50
    assert_allclose(table["sd"], table["se"], atol=1e-12)
    assert (table["n"].dropna() == 12).all()


def test_percentile_limits_are_quantiles_of_the_values(cohort, run_of):
    options = {"validation": ["apparent", "optimism"], "interval": "percentile"}
    run = run_of(sm.evaluate, cohort, MODELS, 1826, thresholds=0.3, **options)
    ends = {"low": lambda x: x.quantile(0.025), "high": lambda x: x.quantile(0.975)}
    table = beside_estimates(run, ends).dropna(subset="lower")
    assert {"auc", "calibration_slope"} <= set(table.query("validation == 'optimism'")["measure"])
    assert_allclose(table[["low", "high"]], table[["lower", "upper"]], atol=1e-12)


def test_an_interval_that_is_withheld_has_no_values(cohort, run_of):
    run = run_of(sm.roc, cohort, MODELS | {"new": sm.Cox("age + bili", ridge=5)}, 1826)
    values = run.resampled.table().query("measure == 'delta_auc'")
    assert set(run.estimates.table()["validation"]) == {"apparent", "cv"}
    assert set(values["validation"]) == {"cv"}


def test_a_centres_value_is_its_external_validation(cohort, run_of):
    options = {"method": "ipcw", "inference": "none"}
    run = run_of(sm.roc, cohort, MODELS, 1826, validation="jackknife", leave_out="site", **options)
    values = run.resampled.table().set_index(["measure", "score", "held_out"])["estimate"]
    sizes = cohort.data["site"].value_counts()
    for site in sizes.index:
        rest, own = (
            sm.Cohort(cohort.data[(cohort.data["site"] == site) == side], **cohort.settings())
            for side in (False, True)
        )
        fitted = {name: model.fit(rest) for name, model in MODELS.items()}
        for row in sm.roc(own, fitted, 1826, **options).table().itertuples():
            assert_allclose(values[row.measure, row.score, site], row.estimate)
    for row in run.estimates.table().query("held_out != ''").itertuples():
        assert row.estimate == values[row.measure, row.score, row.held_out]


def test_folds_are_listed_only_for_what_is_averaged_over_them(cohort, run_of):
    options = {"validation": "cv", "folds": 3, "repeats": 2, "inference": "none"}
    values = run_of(sm.evaluate, cohort, MODELS, 1826, **options).resampled.table()
    auc = values.query("measure == 'auc' and score == 'new'")
    assert auc["resample"].tolist() == [1, 1, 1, 2, 2, 2]
    assert auc["held_out"].tolist() == ["fold 1", "fold 2", "fold 3"] * 2
    assert auc["estimate"].nunique() == 6
    assert "brier" not in set(values["measure"])


def test_without_resamples_the_table_is_empty(cohort, run_of):
    values = run_of(sm.roc, cohort, "bili", 1826, inference="none").resampled.table()
    assert values.empty
    assert list(values)[-3:] == ["resample", "held_out", "estimate"]


def test_the_values_pickle_once_and_follow_the_estimates(cohort, run_of):
    run = run_of(sm.roc, cohort, MODELS, 1826, validation=["apparent", "optimism"], n_resamples=500)
    stored = pickle.dumps(run.resampled)
    assert 500 * 3 * 8 < len(stored) < 2 * 500 * 3 * 8
    pd.testing.assert_frame_equal(pickle.loads(stored).table(), run.resampled.table())
    part = run.estimates.where(lambda row: row.score == "old")
    assert set(replace(run.resampled, estimates=part).table()["score"]) == {"old"}


def test_screens_and_simulations_keep_no_resamples(cohort):
    def sizes(n_resamples):
        options = {"n_resamples": n_resamples, "rng": 1}
        scenario = sm.Scenario("x", covariates={"x": "normal"}, rate=0.5)
        results = [
            sm.screen(cohort, ["bili", "age"], 1826, **options),
            sm.simulate(scenario, "x", 1, n=100, n_datasets=2, **options),
            sm.power(cohort, MODELS, 1826, n=100, n_datasets=10, tests="delta_auc", **options),
        ]
        return [len(pickle.dumps(result)) for result in results]

    assert_allclose(sizes(200), sizes(10), atol=500)


class NeedsTheOldest:
    """An estimator that fails in one fold."""

    def fit(self, x, y):
        if np.max(x) < 78:
            raise ValueError("No convergence.")
        return self

    def predict(self, x):
        return np.ravel(x)


def test_a_failed_fold_counts_in_every_resample_of_a_block(cohort):
    how = {"validation": "cv", "folds": 3, "repeats": 1, "n_resamples": 6, "rng": 1, "n_jobs": 1}
    scores = [sm.Estimator(NeedsTheOldest(), "age"), MODELS["new"]]
    one, six = (sm.roc(cohort, scores, 1826, sensitivity=0.8, block_size=k, **how) for k in (1, 6))
    pd.testing.assert_frame_equal(one.table(), six.table())
