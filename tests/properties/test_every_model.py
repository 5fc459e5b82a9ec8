"""Blocks and threads for every model, and each analysis for the forms that `test_pairs` lacks."""

import numpy as np
import pandas as pd
import pytest
from properties.plain.models import Exponential
from support import cohort_of, random_columns

import survmark as sm

F = "x + z"
WITH_COMPETING = {
    "cox": sm.Cox(F),
    "stratified": sm.Cox(F, strata="site", ties="breslow"),
    "ridge": sm.Cox(F, ridge=5),
    "log time": sm.Cox(F, time_varying={"x": "log"}),
    "intervals": sm.Cox(F, time_varying={"x": [0.6]}),
    "auto": sm.AutoCox(F),
    "auto stratified": sm.AutoCox(F, strata="site"),
    "lasso": sm.LassoCox("x", ["z"], strata="site"),
    "fine-gray": sm.FineGray(F),
    "until": sm.Cox(F, until=2),
    "max auc": sm.MaxAuc(F, 2),
}
MODELS = WITH_COMPETING | {
    "additive": sm.AdditiveHazards(F),
    "additive varying": sm.AdditiveHazards(F, time_varying="z"),
    "odds": sm.ProportionalOdds(F),
    "weibull": sm.AFT(F),
    "lognormal": sm.AFT(F, "lognormal"),
    "loglogistic": sm.AFT(F, "loglogistic"),
    "estimator": sm.Estimator(Exponential(), ["x", "z"]),
}
FURTHER_FORMS = ["log time", "auto", "auto stratified", "lasso", "additive varying", "lognormal"]
FURTHER_FORMS += ["loglogistic"]
MEASURES = {"auc", "delta_auc", "nri", "idi", "c_harrell", "c_uno", "brier", "ipa", "oe_ratio"}
MEASURES |= {"calibration_slope", "ici", "net_benefit"}
pytestmark = pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning")


def make_cohort(seed, competing=False, weighted=False):
    data = random_columns(seed, 120, competing=competing).assign(site=np.resize(["A", "B"], 120))
    data["x"] = np.exp(data["x"] / 1.2)  # near the margin at which AutoCox takes a logarithm
    return cohort_of(**data, **({"w": np.resize([1, 2, 2.5], 120)} if weighted else {}))


def evaluate(cohort, score, **options):
    scores = {"old": sm.Risk("old"), "model": score}
    table = sm.evaluate(cohort, scores, 1, thresholds=0.4, n_resamples=4, rng=1, **options).table()
    return table[table["score"] == "model"]


@pytest.mark.parametrize("name", FURTHER_FORMS)
def test_every_measure_and_validation(name):
    model, competing = MODELS[name], name in WITH_COMPETING
    cohort = make_cohort(1, competing, weighted=True)
    validations = ["apparent", "optimism", "cv", "jackknife"]
    internal = evaluate(cohort, model, validation=validations, folds=2, repeats=1, leave_out=40)
    external = evaluate(make_cohort(2, competing, weighted=True), model.fit(cohort))
    table = pd.concat([internal, external]).query("method not in ['nne'] and measure in @MEASURES")
    for validation in [*validations, "fixed"]:
        rows = table[table["validation"] == validation]
        assert set(rows.dropna(subset="estimate")["measure"]) == MEASURES
        tuned = {"oe_ratio", "calibration_slope", "ici"} if validation == "apparent" else set()
        tuned |= {"delta_auc", "nri", "idi"} if tuned and name == "lasso" else set()
        if name == "lasso" and validation in ("cv", "jackknife"):
            tuned = {"calibration_slope"}
        assert set(rows.dropna(subset="se")["measure"]) == MEASURES - tuned
        assert rows.query("measure == 'auc'")["estimate"].between(0.55, 0.95).all()
        assert rows.query("measure == 'brier'")["estimate"].between(0.1, 0.27).all()
    timed = {"inference": "none", "definition": "incident/dynamic"}
    assert 0.5 < sm.roc(cohort, model, 1, **timed).table()["estimate"][0] < 0.95


@pytest.mark.parametrize("name", FURTHER_FORMS)
def test_leaving_one_out(name):
    result = sm.brier(make_cohort(1), MODELS[name], 1, validation="jackknife", inference="none")
    assert 0.1 < result.table().query("measure == 'brier'")["estimate"].item() < 0.25


@pytest.mark.parametrize("name", MODELS)
def test_block_size_and_threads_change_no_bit(name):
    cohort = make_cohort(1, name in WITH_COMPETING, weighted=True)
    one, two = (
        sm.brier(cohort, MODELS[name], [1, 2], n_resamples=15, rng=1, **options).table()
        for options in ({"block_size": 15, "n_jobs": 1}, {"block_size": 1, "n_jobs": 2})
    )
    pd.testing.assert_frame_equal(one, two, check_exact=True)
