"""Cox and Fine-Gray models against R. scripts/cox.R made the values."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import survmark as sm
from survmark.data.sample import Sample
from survmark.models.nested import nested_tests

FIXTURES = Path(__file__).parent / "fixtures"
R = json.loads((FIXTURES / "cox.json").read_text())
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
    assert_allclose(fitted.table()["se"], expected["se"], atol=1e-6)


def test_pbc():
    expected = json.loads((FIXTURES / "pbc.json").read_text())["cox"]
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
    assert found == pytest.approx({name: case[name] for name in valid}, abs=1e-6)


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
