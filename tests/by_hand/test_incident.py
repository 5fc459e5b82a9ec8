"""Seven unsorted rows, with ties in time and in the marker.

time    1  2  2  2  3  4  5
status  1  1  1  0  1  2  0     (0 censored, 2 competing)
marker  5  3  1  3  2  4  2
"""

import numpy as np
import pytest
from support import cohort_of, pick

import survmark as sm

ORDER = [4, 0, 6, 2, 5, 3, 1]
TIME, STATUS, MARKER = np.array(
    [[1, 2, 2, 2, 3, 4, 5], [1, 1, 1, 0, 1, 2, 0], [5, 3, 1, 3, 2, 4, 2]]
)[:, ORDER]
COHORT = cohort_of(TIME, STATUS, x=MARKER)
# At time 1 the case beats all six. At time 2 the controls are 3, 2, 4, 2: the 3 scores 2.5 of 4,
# and the 1 nothing. At time 3 the 2 ties with one of 4, 2.
BY_TIME = np.array([1, 2.5 / 8, 0.25])


def incident(horizons, cohort=COHORT, definition="incident/dynamic", **keywords):
    return sm.roc(cohort, "x", horizons, definition=definition, inference="none", **keywords)


def test_a_narrow_window_holds_one_time():
    assert pick(incident([1, 2, 3], span=0.1), "auc") == pytest.approx(BY_TIME)


def test_a_time_on_the_edge_of_a_window_counts_in_part():
    # The four events fill 0 to 4, and time 2 fills 1 to 3. The window is 0.8 to 3.2.
    expected = np.average(BY_TIME, weights=[0.2, 2, 0.2])
    assert pick(incident(2, span=0.3), "auc") == pytest.approx([expected])


def test_static_controls_are_the_same_for_every_case():
    # Past time 3 are 4 and 2: the cases score 1, then 1/2 and 0, then 1/4.
    result = incident([1, 2, 3], definition="incident/static", static_time=3.5, span=0.1)
    assert pick(result, "auc") == pytest.approx([1, 0.25, 0.25])


@pytest.mark.parametrize(("controls", "expected"), [("event-free", 0.5), ("non-cases", 0.25)])
def test_an_earlier_competing_event_is_a_control_or_is_left_out(controls, expected):
    cohort = cohort_of(np.where(STATUS == 2, 2.5, TIME), STATUS, x=MARKER)
    result = incident(3, cohort, span=0.1, controls=controls)
    assert pick(result, "auc") == pytest.approx([expected])


def test_the_integral_weights_each_time_by_its_cases_and_its_controls():
    # Survival falls to 6/7, 4/7 and 8/21.
    survival = np.array([6 / 7, 4 / 7, 8 / 21])
    expected = np.average(BY_TIME, weights=-np.diff(survival, prepend=1) * survival)
    assert pick(incident([3, 1]), "integrated_auc", horizon=3) == pytest.approx([expected])


def test_cox_makes_a_case_of_everyone_at_risk():
    cause_specific = cohort_of(TIME, STATUS % 2, x=MARKER)
    ratio = np.exp(sm.Cox("x").fit(cause_specific).table()["estimate"].item())
    # At risk at time 2 are 3, 1, 3, 2, 4, 2, and the controls are 3, 2, 4, 2.
    at_risk, ranks = np.array([3, 1, 3, 2, 4, 2]), np.array([2.5, 0, 2.5, 1, 3.5, 1]) / 4
    expected = np.average(ranks, weights=ratio**at_risk)
    assert pick(incident(2, method="cox"), "auc") == pytest.approx([expected])


def test_the_curve_of_one_time():
    curve = incident(2, span=0.1).curves()
    assert curve["cutoff"].tolist() == [-np.inf, 1, 2, 3, 4, 5]
    assert curve["sensitivity"].tolist() == pytest.approx([1, 0.5, 0.5, 0, 0, 0])
    assert curve["specificity"].tolist() == pytest.approx([0, 0, 0.5, 0.75, 1, 1])
