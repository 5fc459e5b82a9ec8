"""Seven unsorted, tied subjects, worked by hand at time 3.

B is censored at 2, just after A's event: five are then at risk of censoring, so G falls to 4/5.
F is censored exactly at the horizon, and is a control. Kaplan-Meier gives 3.25 cases.
"""

import numpy as np
import pytest
from support import cohort_of, pick

import survmark as sm

#       A  B  C  D  E  F  G
TIME = [2, 2, 1, 4, 3, 3, 5]
EVENT = [1, 0, 1, 0, 1, 0, 1]
COLUMNS = {
    "m": [4, 3, 3, 1, 2, 3, 2],
    "new": [0.8, 0.6, 0.6, 0.2, 0.4, 0.6, 0.4],
    "old": [0.8, 0.2, 0.5, 0.5, 0.5, 0.2, 0.5],
}
COHORT = cohort_of(TIME, EVENT, **COLUMNS)
B_COMPETES = cohort_of(TIME, [1, 2, 1, 0, 1, 0, 1], **COLUMNS)
RISKS = {"old": sm.Risk("old"), "new": sm.Risk("new")}
BY_KM = {"method": "km", "inference": "none"}


@pytest.mark.parametrize(
    ("method", "span", "expected"),
    [
        # C beats 2.5 controls, A 3, and E (weighing 5/4) 1.5.
        ("ipcw", None, (2.5 + 3 + 1.25 * 1.5) / (3.25 * 3)),
        # Everyone is B's neighbour, and one of the four who outlast B is a case.
        ("conditional", 0.99, (3.75 + 1.25 * 2.875 + 1.5) / (3.25 * 3.75)),
        # Only F is B's neighbour and outlasts it, so B is a control.
        ("conditional", 0.2, (4 + 3 + 1.5) / 12),
        # Markers 1 and 2 share a risk of 1/3, and markers 3 and 4 one of 1/2.
        ("nne", 0.3, (1 / 9 + 8 / 9 + 1.5 * 2.75 + 0.5 * 3.75) / 12),
        # From each marker up there are 3.25, 10/3, 2 and 1 cases.
        ("km", None, (-13 / 288 + 17 / 9 + 2.75 + 3.75) / (3.25 * 3.75)),
    ],
)
def test_auc(method, span, expected):
    result = sm.roc(COHORT, "m", 3, method=method, span=span, inference="none")
    assert pick(result, "auc") == pytest.approx(expected)


@pytest.mark.parametrize("method", ["conditional", "ipcw", "km"])
@pytest.mark.parametrize(("controls", "expected"), [("non-cases", 8.5 / 12), ("event-free", 7 / 9)])
def test_auc_with_a_competing_event(method, controls, expected):
    result = sm.roc(B_COMPETES, "m", 3, method=method, controls=controls, inference="none")
    assert pick(result, "auc") == pytest.approx(expected)


def test_rates_at_a_cutoff():
    result = sm.roc(COHORT, "m", 3, method="ipcw", cutoffs=2, inference="none")
    expected = {"sensitivity": 2 / 3.25, "specificity": 2 / 3, "ppv": 2 / 3.25, "npv": 2 / 3}
    point = result.curves().set_index("cutoff").loc[2]
    for rate, value in expected.items():
        assert pick(result, rate) == pytest.approx(value)
        assert point[rate] == pytest.approx(value)


def test_predictive_values_count_everyone_under_event_free_controls():
    result = sm.roc(B_COMPETES, "m", 3, controls="event-free", cutoffs=2, inference="none")
    assert pick(result, "specificity") == pytest.approx(2 / 3)
    assert pick(result, "ppv") == pytest.approx(2 / 4)  # A, B, C and F are positive


def test_cutoffs_stay_in_the_units_of_a_marker_whose_low_values_are_bad():
    marker = sm.Marker(10 - np.array(COLUMNS["m"]), direction="lower")
    result = sm.roc(COHORT, marker, 3, method="ipcw", cutoffs=8, specificity=1, inference="none")
    assert pick(result, "sensitivity", rule="given") == pytest.approx(2 / 3.25)  # positive below 8
    assert pick(result, "cutoff") == 7


def test_rules_choose_cutoffs():
    rules = {"sensitivity": 0.9, "specificity": 0.6, "youden": True}
    result = sm.roc(COHORT, "m", 3, method="ipcw", inference="none", **rules)
    assert pick(result, "cutoff", rule="sensitivity >= 0.9") == 1.5  # 1 is D's own value
    assert pick(result, "cutoff", rule="specificity >= 0.6") == 2.5
    assert pick(result, "cutoff", rule="youden") == 1.5  # 1 + 1/3 beats 1/3.25 + 1


@pytest.mark.parametrize(
    ("method", "cases", "controls"),
    [("km", -1 / 3.25, 0), ("prospective", -1 / 3.25, 0), ("ipcw", -1.25 / 3.25, 1 / 3)],
)
def test_nri(method, cases, controls):
    """B and F move up. D, E and G, exactly on the threshold, move down."""
    result = sm.reclassification(COHORT, RISKS, 3, thresholds=0.5, method=method, inference="none")
    assert pick(result, "nri_cases") == pytest.approx(cases)
    assert pick(result, "nri_controls") == pytest.approx(controls)
    assert pick(result, "nri") == pytest.approx(cases + controls)


def test_category_free_nri_and_idi():
    """B, C and F go up, with one case; D, E and G go down, with one; A stays."""
    result = sm.reclassification(COHORT, RISKS, 3, method="prospective", inference="none")
    assert pick(result, "nri", method="prospective") == pytest.approx(0)
    assert pick(result, "idi") == pytest.approx((0.6 - 0.45) - (0.6 - 0.35))


def test_crosstab():
    table = sm.reclassification(COHORT, RISKS, 3, thresholds=0.5, **BY_KM).crosstab()
    assert list(table["n"]) == [0, 2, 2, 3, 2, 5, 3, 4, 7]
    assert list(table["cases"]) == pytest.approx([0, 0, 0, 1, 2, 3, 1, 2, 3.25])
    assert table["percent_lower"].iloc[5] == pytest.approx(60)
    assert table["cases_percent_lower"].iloc[8] == pytest.approx(100 / 3.25)


def test_a_cell_with_nobody_followed_keeps_its_last_risk_and_is_marked():
    cohort = cohort_of([1, 2, 4, 2], [1, 0, 0, 1], old=[0.1] * 4, new=[0.9, 0.9, 0.1, 0.1])
    table = sm.reclassification(cohort, RISKS, 3, thresholds=0.5, **BY_KM).crosstab()
    assert list(table["followed"][:2]) == [True, False]
    assert table["observed_risk"][1] == 0.5


def test_table_1_of_french_et_al():
    """Cells with the paper's counts, and with its observed risks as sampling weights."""
    n = [[613, 20, 0, 0], [49, 183, 27, 0], [3, 34, 143, 17], [0, 0, 5, 31]]
    cases = [[19.2, 3, 0, 0], [0, 23.1, 6.2, 0], [1, 10.4, 52.2, 9], [0, 0, 2, 22]]
    weights = np.stack([cases, np.subtract(n, cases)]).ravel()
    control, old, new = np.indices((2, 4, 4)).reshape(3, -1)
    risks = np.array([0.05, 0.1, 0.2, 0.5])
    cohort = cohort_of(1 + control, 1 - control, old=risks[old], new=risks[new], w=weights)
    result = sm.reclassification(cohort, RISKS, 1.5, thresholds=risks[1:], inference="none")
    # The paper divides by 148.6 and 976.4, from the whole cohort's curve; its cells sum to 148.1.
    assert pick(result, "nri_cases") == pytest.approx((18.2 - 13.4) / 148.1)
    assert pick(result, "nri_controls") == pytest.approx((77.6 - 45.8) / 976.9)


def test_concordance():
    """C is concordant with 4 of 6, A with 5 of 5, and E with 1.5 of 3."""
    result = sm.concordance(COHORT, "m", 3, inference="none")
    assert pick(result, "c_harrell") == pytest.approx(10.5 / 14)
    assert pick(result, "c_uno") == pytest.approx((9 + 1.5 * 1.25**2) / (11 + 3 * 1.25**2))


def test_concordance_compares_a_case_with_earlier_competing_events():
    result = sm.concordance(B_COMPETES, "m", 3, inference="none")
    assert pick(result, "c_harrell") == pytest.approx(10.5 / 15)
    assert pick(result, "c_uno") == pytest.approx(10.5 / 15)


def test_brier():
    brier = (0.04 + 0.16 + 1.25 * (0.36 + 0.36 + 0.04 + 0.16)) / 7
    result = sm.brier(COHORT, RISKS["new"], 3, method="ipcw", inference="none")
    assert pick(result, "brier") == pytest.approx(brier)
    assert pick(result, "ipa") == pytest.approx(1 - brier / (3.25 * 3.75 / 49))


def test_integrated_brier_is_the_trapezoid_mean():
    risk = sm.Risk(dict.fromkeys([1, 2, 4], "new"))
    result = sm.brier(COHORT, risk, [4, 1, 2], inference="none")
    at_4, at_1, at_2 = pick(result, "brier")
    assert pick(result, "integrated_brier") == pytest.approx(((at_1 + at_2) / 2 + at_2 + at_4) / 3)


def test_observed_over_expected():
    result = sm.calibration(COHORT, RISKS["new"], 3, **BY_KM)
    assert pick(result, "oe_ratio") == pytest.approx(3.25 / 3.6)


def test_net_benefit():
    """A, B, C and F reach 0.6, and two of them are cases."""
    result = sm.net_benefit(COHORT, RISKS["new"], 3, thresholds=0.6, **BY_KM)
    treat_all = (3.25 - 3.75 * 1.5) / 7
    assert pick(result, "net_benefit") == pytest.approx((2 - 2 * 1.5) / 7)
    assert pick(result, "net_benefit_treat_all") == pytest.approx(treat_all)
    assert pick(result, "net_benefit_over_all") == pytest.approx(-1 / 7 - treat_all)
