"""AFT against survreg, and the additive and proportional odds models against timereg."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import stored, table_as_in_r

import survmark as sm

R = stored("regression_models.json")
DATA = pd.DataFrame(R["data"]).assign(one=1.0)
FORMULA, HORIZON = "x + z + g", R["horizon"]


def fit(model, weights=None):
    return model.fit(sm.Cohort(DATA, time="time", event="status", weights=weights))


@pytest.mark.parametrize("distribution", R["aft"])
@pytest.mark.parametrize(("key", "weights"), [("aft", None), ("aft_weighted", "w")])
def test_aft(distribution, key, weights):
    fitted, expected = fit(sm.AFT(FORMULA, distribution), weights), R[key][distribution]
    table = table_as_in_r(fitted)
    assert list(table["term"]) == ["x", "z", "g[b]", "g[c]", "(Intercept)", "Log(scale)"]
    assert_allclose(table["estimate"], expected["estimate"], atol=1e-6)
    assert_allclose(table["se"], expected["se"], atol=1e-6)
    assert_allclose(fitted.risk(DATA[:5], HORIZON)[:, 0], expected["risk"], atol=1e-6)
    assert fitted.summary.loglik == (None if weights else pytest.approx(expected["loglik"]))


@pytest.mark.parametrize(("key", "varying"), [("additive", ()), ("additive_varying", "g")])
def test_additive_hazards(key, varying):
    model, expected = sm.AdditiveHazards(FORMULA, time_varying=varying), R[key]
    fitted = fit(model)
    assert_allclose(fitted.table()["estimate"], expected["estimate"], atol=1e-8)
    assert_allclose(fitted.table()["se"], expected["se"], atol=1e-8)
    assert_allclose(table_as_in_r(fit(model, "one"))["se"], expected["robust_se"], atol=1e-8)
    patient = {"x": [0.5], "z": [2.0], "g": ["b"]}
    effects = np.dot([0.5, 2.0, 1.0, 0.0][: len(expected["estimate"])], expected["estimate"])
    hazard = HORIZON * effects + sum(expected["cumulative"][:2])
    assert fitted.risk(patient, HORIZON)[0, 0] == pytest.approx(1 - np.exp(-hazard), abs=1e-8)


def test_proportional_odds():
    fitted, expected = fit(sm.ProportionalOdds(FORMULA)), R["odds"]
    assert_allclose(fitted.table()["estimate"], expected["estimate"], atol=1e-6)
    risk = fitted.risk({"x": [0], "z": [0], "g": ["a"]}, HORIZON)[0, 0]
    assert risk / (1 - risk) == pytest.approx(expected["baseline"], abs=1e-6)
    # A different variance estimator: see test_robust_variance_is_the_infinitesimal_jackknife.
    assert_allclose(fitted.table()["se"], expected["robust_se"], rtol=0.08)
