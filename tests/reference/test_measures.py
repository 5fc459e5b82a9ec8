"""Against riskRegression, survival, cmprsk and dcurves, with and without ties."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import FIXTURES, pick, stored

import survmark as sm

R = stored("measures.json")
DATA = pd.read_csv(FIXTURES / "measures.csv")


def cohort(time, event="any", weights=None):
    competing = 2 if event == "cause" else None
    return sm.Cohort(
        DATA, time=time, event=event, event_values=1, competing_values=competing, weights=weights
    )


@pytest.mark.parametrize("case", R["score"], ids=lambda c: c["time"] + c["event"] + c["censoring"])
def test_score(case):
    risks = {name: sm.Risk(dict.fromkeys(R["horizons"], name)) for name in ("old", "new")}
    study = sm.evaluate(
        cohort(case["time"], case["event"]),
        risks,
        R["horizons"],
        estimators="classical",
        inference="influence",
        censoring=None if case["censoring"] == "1" else case["censoring"],
    )
    for measure in ("auc", "delta_auc", "brier", "delta_brier", "ipa"):
        assert_allclose(pick(study, measure, method="ipcw"), case[measure]["estimate"], atol=1e-7)
        if "se" in case[measure]:
            se = pick(study, measure, "se", method="ipcw")
            # On heavily tied times Score's is low; test_influence.py holds ours to the jackknife.
            loose = measure == "brier" and case["time"] == "tied"
            assert_allclose(se, case[measure]["se"], rtol=0.02 if loose else 0.005)


@pytest.mark.parametrize("case", R["concordance"], ids=lambda c: str(list(c.values())[:4]))
def test_concordance(case):
    result = sm.concordance(
        cohort(case["time"], weights="w" if case["weighted"] else None),
        ["old", "new"],
        case["horizon"] or None,
        method=case["method"],
        inference="influence",
    )
    measure = f"c_{case['method']}"
    assert_allclose(pick(result, measure), case["estimate"], atol=1e-8)
    assert_allclose(pick(result, measure, "se"), case["se"], rtol=1e-5)
    assert_allclose(pick(result, f"delta_{measure}", "se"), case["delta_se"], rtol=1e-5)


def test_calibration_under_competing_risks():
    result = sm.calibration(
        cohort("smooth", "cause"), sm.Risk("new"), 2.6, method="km", inference="none"
    )
    for measure, value in R["competing_calibration"].items():
        assert_allclose(pick(result, measure), value, atol=1e-6)


@pytest.mark.parametrize("time", ["smooth", "tied"])
def test_net_benefit(time):
    peer = stored("net_benefit.json")
    risks = {name: sm.Risk(name) for name in ("old", "new")}
    result = sm.net_benefit(
        cohort(time),
        risks,
        peer["horizon"],
        thresholds=peer["thresholds"],
        method="km",
        inference="none",
    )
    for name in risks:
        assert_allclose(pick(result, "net_benefit", score=name), peer[time][name], atol=1e-9)
    assert_allclose(pick(result, "net_benefit_treat_all"), peer[time]["all"], atol=1e-9)
