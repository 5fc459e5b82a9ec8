"""Cox and Fine-Gray models against R. scripts/cox.R made the values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import stored, table_as_in_r

import survmark as sm
from survmark.data.sample import Sample
from survmark.models.diagnostics import smoothing_spline
from survmark.models.nested_tests import nested_tests
from survmark.models.regression.model import fitted_from

R = stored("cox.json")
DATA, HORIZONS, FORMULA = pd.DataFrame(R["data"]), R["horizons"], "x + z + g"
SHOWN = DATA.head(12)


def cases(name):
    def label(case):
        return "-".join(str(value) for value in case.values() if isinstance(value, str | bool))

    return pytest.mark.parametrize("case", R[name], ids=label)


def cohort_of(time="tied", weighted=False):
    return sm.Cohort(DATA, time=time, event="first", weights="w" if weighted else None)


def competing_cohort(time, event="either"):
    others = sorted(set(DATA[event]) - {0, 1})
    return sm.Cohort(DATA, time=time, event=event, event_values=1, competing_values=others)


def model_of(case, formula=FORMULA):
    return sm.Cox(formula, ties=case["ties"], strata="site" if case["strata"] else None)


def assert_coefficients(fitted, expected):
    assert_allclose(fitted.table()["estimate"], expected["estimate"], atol=1e-6)
    assert_allclose(table_as_in_r(fitted)["se"], expected["se"], atol=1e-6)


def test_pbc():
    expected = stored("pbc.json")["cox"]
    pbc = sm.load_dataset("pbc")
    cohort = sm.Cohort(pbc, time="time", event="status", event_values=[1, 2])
    for name, extra in (("clinical", ""), ("full", " + log2(bili)")):
        fitted = sm.Cox("age + edema + albumin" + extra).fit(cohort)
        assert_coefficients(fitted, expected[name])
        assert fitted.summary.loglik == pytest.approx(expected[name]["loglik"], abs=1e-6)
    risks = expected["full"]["risk_1826_first_five_rows"]
    assert_allclose(fitted.risk(pbc.head(), 1826)[:, 0], risks, atol=1e-6)


@cases("plain")
def test_coefficients_and_risks(case):
    fitted = model_of(case).fit(cohort_of(weighted=case["weighted"]))
    assert_coefficients(fitted, case)
    assert_allclose(fitted.risk(SHOWN, HORIZONS), case["risk"], atol=1e-6)


@cases("plain")
def test_nested_tests(case):
    sample = Sample.select(cohort_of(weighted=case["weighted"]))
    pair = [model_of(case, formula).prepare(sample) for formula in ("x + z", FORMULA)]
    valid = ["wald"] if case["weighted"] else ["likelihood_ratio", "wald"]
    found = {test.measure: test.statistic for test in nested_tests(*pair)}
    if case["weighted"]:  # our test corrects R's sandwich for leverage, and so is more cautious
        assert 0.85 * case["wald"] < found["wald"] < case["wald"]
        base, full = (fitter.summarise() for fitter in pair)
        at = [k for k, term in enumerate(full.terms) if term not in base.terms]
        added, dfbeta = full.estimate[at], np.asarray(fitted_from(pair[1]).residuals("dfbeta"))
        found["wald"] = added @ np.linalg.solve(dfbeta[:, at].T @ dfbeta[:, at], added)
    assert [found[name] for name in valid] == pytest.approx([case[n] for n in valid], abs=1e-6)


@cases("competing")
def test_absolute_risk(case):
    model = sm.Cox(FORMULA, strata="site" if case["strata"] else None)
    fitted = model.fit(competing_cohort(case["time"], case["event"]))
    assert_allclose(fitted.table()["estimate"], case["estimate"], atol=1e-6)
    assert_allclose(fitted.risk(SHOWN, HORIZONS), case["risk"], atol=1e-6)


@cases("fine_gray")
def test_fine_gray(case):
    fitted = sm.FineGray(FORMULA).fit(competing_cohort(case["time"]))
    assert_coefficients(fitted, case)
    assert_allclose(fitted.risk(SHOWN, HORIZONS), case["risk"], atol=1e-6)


def test_ridge():
    assert_coefficients(sm.Cox("x + z", ridge=20).fit(cohort_of()), R["ridge"])


@cases("plain")
def test_residuals(case):
    fitted = model_of(case).fit(cohort_of(weighted=case["weighted"]))
    for kind in ("martingale", "deviance", "score", "dfbeta"):
        assert_allclose(fitted.residuals(kind)[:12], case[kind], atol=1e-6, err_msg=kind)
    events = DATA["first"].to_numpy() == 1
    for kind in ("schoenfeld", "scaled_schoenfeld"):
        residuals = fitted.residuals(kind)
        assert np.isnan(residuals[~events]).all()
        assert_allclose(residuals[events][:12], case[kind], atol=1e-6, err_msg=kind)


@cases("plain")
def test_proportional_hazards(case):
    fitted = model_of(case).fit(cohort_of(weighted=case["weighted"]))
    for transform, chisq in case["zph"].items():
        found = fitted.ph_test(transform, robust=False)["chisq"]
        assert_allclose(found, chisq, atol=1e-6, err_msg=transform)
    table = fitted.ph_test(robust=False if case["weighted"] else None)
    assert_allclose(table["chisq"], case["zph"]["km"], atol=1e-6)
    assert table["term"].tolist() == ["x", "z", "g", "GLOBAL"]
    assert table["df"].tolist() == [1, 1, 2, 4]


@cases("varying")
def test_time_varying_effects(case):
    special = {"intervals": {"x": [1, 2]}, "mixed": {"x": "log", "z": "linear"}}
    shapes = special.get(case["shape"], {"x": case["shape"]})
    model = sm.Cox("x + z", time_varying=shapes, strata="site" if case["full"] else None)
    fitted = model.fit(cohort_of("tied" if case["full"] else "exact", weighted=case["full"]))
    assert_coefficients(fitted, case)
    assert_allclose(fitted.risk(SHOWN, HORIZONS), case["risk"], atol=1e-6)


def test_time_transform():
    assert_coefficients(sm.Cox("x + z", time_varying={"x": "log"}).fit(cohort_of("exact")), R["tt"])


def test_smoothing_spline():
    residuals = sm.Cox(FORMULA).fit(cohort_of()).residuals()
    at = np.array(R["spline"]["at"])
    smooth = smoothing_spline(DATA["z"].to_numpy(), residuals, np.ones(len(DATA)), at)
    assert_allclose(smooth, R["spline"]["smooth"], atol=2e-4)
