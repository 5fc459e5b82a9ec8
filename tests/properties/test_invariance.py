"""One checklist, run over every measure."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import cohort_of, pick, random_columns

import survmark as sm
from survmark.kernels.resampling import bootstrap_counts

RISKS = {"old": sm.Risk("old"), "new": sm.Risk("new")}
MODELS = {"old": sm.Cox("z"), "new": sm.Cox("z + x"), "x": "x"}
METHODS = ["conditional", "nne", "km", "ipcw"]
NUMBERS = ["estimate", "se", "lower", "upper", "p_value"]
pytestmark = pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning")
either_outcome = pytest.mark.parametrize("competing", [False, True])


def everything(data, scores, **options):
    options = {"thresholds": [0.3, 0.5], "rng": 5, "n_resamples": 20} | options
    return sm.evaluate(cohort_of(**data), scores, 1.4, **options).table()


@either_outcome
@pytest.mark.parametrize("validation", ["optimism", "cv"])
def test_row_order_changes_nothing(competing, validation):
    data = random_columns(1, competing=competing)
    shuffled = data.sample(frac=1, random_state=0)
    one, other = (everything(rows, MODELS, validation=validation) for rows in (data, shuffled))
    assert_allclose(one[NUMBERS], other[NUMBERS], atol=1e-8)


@either_outcome
@pytest.mark.parametrize("validation", ["optimism", "cv", "jackknife"])
def test_threads_and_block_size_change_no_bit(competing, validation):
    data = random_columns(2, n=80, competing=competing)
    first, *others = (
        everything(data, MODELS, validation=validation, n_resamples=8, n_jobs=n, block_size=size)
        for n, size in [(1, None), (2, 3), (2, 1)]
    )
    for other in others:
        assert_array_equal(first[NUMBERS], other[NUMBERS])


def test_the_seed_is_kept_and_matters():
    cohort = cohort_of(**random_columns(3))
    first = sm.roc(cohort, "x", 1.4, n_resamples=30)
    again = sm.roc(cohort, "x", 1.4, n_resamples=30, rng=first.seed)
    other = sm.roc(cohort, "x", 1.4, n_resamples=30, rng=first.seed + 1)
    assert pick(first, "auc", "se") == pick(again, "auc", "se") != pick(other, "auc", "se")


@either_outcome
@pytest.mark.parametrize("method", ["completed", *METHODS])
def test_auc_depends_on_ranks_alone(competing, method):
    data = random_columns(4, competing=competing)
    scores = {"x": "x", "exp": np.exp(3 * data["x"]), "minus": sm.Marker(-data["x"], "lower")}
    result = sm.roc(cohort_of(**data), scores, [1, 2], method=method, n_resamples=10, rng=0)
    assert_allclose(pick(result, "delta_auc"), 0, atol=1e-12)
    assert_allclose(pick(result, "delta_auc", "se"), 0, atol=1e-12)
    assert_array_equal(pick(result, "delta_auc", "p_value"), 1)


@either_outcome
def test_the_unit_of_time_changes_nothing(competing):
    data = random_columns(5, competing=competing)
    days = cohort_of(**data.assign(time=data["time"] * 256))
    scaled = sm.evaluate(days, MODELS, 1.4 * 256, thresholds=[0.3, 0.5], inference="none")
    assert_allclose(
        scaled.table()["estimate"], everything(data, MODELS, inference="none")["estimate"]
    )


@either_outcome
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("controls", ["non-cases", "event-free"])
def test_whole_weights_act_as_repeated_rows(competing, method, controls):
    data = random_columns(6, competing=competing)
    weights = np.random.default_rng(0).integers(0, 4, len(data))
    options = {"method": method, "controls": controls, "inference": "none"}
    options |= {"estimators": "classical"}
    options |= {"span": 0.15} if method in ("conditional", "nne") else {}
    weighted = everything(data.assign(w=weights * 0.37), RISKS, **options)
    repeated = everything(data.loc[data.index.repeat(weights)], RISKS, **options)
    # Efron's ties tell sampling weights from repeats, and default spans count rows.
    differs = weighted["method"].isin(["regression", "spline"]) | (weighted["measure"] == "idi")
    differs |= (weighted["method"] == "nne") & (method != "nne")
    differs |= weighted["measure"] == "cutoff"  # a value that three rows share is not rounded
    assert_allclose(weighted["estimate"][~differs], repeated["estimate"][~differs], atol=1e-10)


@either_outcome
def test_the_scale_of_sampling_weights_changes_nothing(competing):
    data = random_columns(7, competing=competing)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(data))
    one, other = (everything(data.assign(w=weights * scale), MODELS) for scale in (1, 1e4))
    assert_allclose(one[NUMBERS], other[NUMBERS], atol=1e-7)
    assert one["method"][one["measure"] == "wald"].str.startswith("robust").all()
    assert not one["method"].str.startswith("model-based").any()


@either_outcome
def test_a_resample_is_the_whole_analysis_on_repeated_rows(competing):
    """Also of the censoring model. The optimism compares that fit on the original rows."""
    data = random_columns(8, competing=competing, tied=False).sort_values("time")
    options = {"thresholds": 0.4, "censoring": "z"}
    study = everything(data, MODELS, n_resamples=3, **options)
    draws = [
        everything(data.loc[data.index.repeat(counts)], MODELS, inference="none", **options)
        for counts in bootstrap_counts(5, range(3), len(data)).astype(int)
    ]
    keys = ["measure", "score", "method"]
    expected = pd.concat(draws).groupby(keys)["estimate"].std()
    measures = ["auc", "delta_auc", "nri", "idi", "c_uno", "brier"]
    rows = study[study["measure"].isin(measures) & (study["validation"] != "optimism")]
    rows = rows.dropna(subset="se").set_index(keys)
    assert len(rows) == 12
    assert_allclose(rows["se"], expected[rows.index], atol=1e-6)


def test_optimism_is_the_mean_gap_between_a_resample_and_the_original():
    data = random_columns(9, tied=False).sort_values("time")
    cohort, model, gaps = cohort_of(**data), sm.Cox("x + z + I(x * z)"), []
    for counts in bootstrap_counts(5, range(4), len(data)).astype(int):
        resample = cohort_of(**data.loc[data.index.repeat(counts)])
        fitted = model.fit(resample)
        own, original = (sm.roc(c, fitted, 1.4, inference="none") for c in (resample, cohort))
        gaps.append(pick(own, "auc") - pick(original, "auc"))
    result = sm.roc(cohort, model, 1.4, validation=["apparent", "optimism"], n_resamples=4, rng=5)
    for column in ("estimate", "lower", "upper"):
        apparent, corrected = pick(result, "auc", column)
        assert apparent - corrected == pytest.approx(np.mean(gaps))


def test_without_censoring_the_default_is_the_ordinary_auc():
    data = random_columns(13).assign(event=1)
    cases, controls = (data["x"][side].to_numpy() for side in (data.time <= 1, data.time > 1))
    ordinary = np.mean(np.sign(cases[:, None] - controls) / 2 + 0.5)
    result = sm.roc(cohort_of(**data), "x", 1, inference="none")
    assert pick(result, "auc") == pytest.approx(ordinary, abs=1e-14)
