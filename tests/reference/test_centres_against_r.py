"""Held-out centres and clusters against survival, riskRegression and metafor."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit, stdtr, stdtrit
from support import pick, stored

import survmark as sm
from survmark.inference.random_effects import pool

R = stored("centres.json")
MODEL = sm.Cox("age + size + log(1 + nodes) + I(grade == 3) + log(1 + pgr)")
HOW = {"validation": "jackknife", "leave_out": "centre"}


@pytest.fixture(scope="module")
def rotterdam():
    data = sm.load_dataset("rotterdam")
    return sm.Cohort(data.assign(centre=data["year"].clip(lower=1985)), time="rtime", event="recur")


def test_the_auc_in_each_centre_and_pooled(rotterdam):
    table = sm.roc(rotterdam, MODEL, 1826, method="ipcw", inference="influence", **HOW).table()
    each, pooled, expected = table[:-1], table.iloc[-1], R["pooled"]["logit_auc"]
    auc = each["estimate"]
    assert table["held_out"].tolist() == [*map(str, R["held_out"]["centre"]), ""]
    assert_allclose(logit(auc), R["held_out"]["logit_auc"], atol=1e-6)
    assert_allclose(each["se"] / (auc * (1 - auc)), R["held_out"]["logit_auc_se"], atol=1e-6)
    names = ["estimate", "lower", "upper", "prediction_lower", "prediction_upper"]
    least = np.sqrt(2 / np.sum(np.array(R["held_out"]["logit_auc_se"]) ** -4.0))
    assert least > expected["tau2"]  # metafor has no floor
    reach = stdtrit(len(auc) - 2, 0.975) * np.sqrt(least + expected["se_hk_floored"] ** 2)
    ends = [*expected["ci_hk_floored"], expected["mu"] - reach, expected["mu"] + reach]
    assert_allclose(logit(pooled[names].to_numpy(float)), [expected["mu"], *ends], atol=1e-6)
    assert pooled["i_squared"] == pytest.approx(expected["I2"] / 100, abs=1e-5)


def test_calibration_in_each_centre(rotterdam):
    result = sm.calibration(rotterdam, MODEL, 1826, method="km", n_resamples=2, rng=1, **HOW)
    assert_allclose(np.log(pick(result, "oe_ratio")[:-1]), R["held_out"]["log_oe"], atol=1e-6)
    assert_allclose(pick(result, "calibration_slope")[:-1], R["held_out"]["slope"], atol=1e-6)


def test_pooling_agrees_with_metafor():
    names, each = list(R["pooled"]), pd.DataFrame(R["held_out"])
    found = pool(each[names].to_numpy(), each[[f"{name}_se" for name in names]].to_numpy() ** 2)
    expected = pd.DataFrame(R["pooled"]).loc[["mu", "se_hk_floored", "tau2", "I2"]].to_numpy(float)
    assert_allclose(found[:4], expected / [[1], [1], [1], [100]], atol=1e-7)


def test_clustered_coefficients_are_those_of_coxph_with_the_small_sample_factor(tmp_path):
    cohort = sm.Cohort(R["lung"], time="time", event="status", event_values=2, cluster="inst")
    fitted = sm.Cox("age + sex + `ph.ecog`").fit(cohort)
    table, expected = fitted.table(), pd.DataFrame(R["lung_clustered"]["cox"])
    assert_allclose(table["estimate"], expected["coef"], atol=1e-6)
    assert_allclose(table["se"], expected["se"] * np.sqrt(18 / 17), atol=1e-6)
    df = 1 / (1 / 17 + 1 / fitted.summary.df)
    assert_allclose(table["p_value"], 2 * stdtr(df, -abs(table["estimate"] / table["se"])))
    fitted.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(sm.load_model(tmp_path / "model.json").table(), table)
