"""Cox models on a few tied rows, with answers in closed form."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import cohort_of

import survmark as sm
from survmark.kernels.incidence import incidence

# Unsorted. The events at time 6 are tied, and so are an event and a censoring at time 1.
SIX = {"time": [9, 1, 6, 1, 6, 8], "event": [1, 1, 1, 0, 1, 0], "x": [0, 1, 1, 1, 0, 0]}


def test_breslow():
    # The likelihood is r / (3r + 3) * r / (r + 3)^2, which peaks where r^2 - 3r - 6 = 0.
    r = (3 + np.sqrt(33)) / 2
    fitted = sm.Cox("x", ties="breslow").fit(cohort_of(**SIX))
    assert fitted.table()["estimate"].item() == pytest.approx(np.log(r))
    first, second = 1 / (3 * r + 3), 2 / (r + 3)
    both = first + second
    expected = [-both, 1 - r * first, 1 - r * both, -r * first, 1 - both, -both]
    assert_allclose(fitted.residuals("martingale"), expected)
    expected = [0, 1 / (r + 1), 3 / (r + 3), np.nan, -r / (r + 3), np.nan]
    assert_allclose(fitted.residuals("schoenfeld")[:, 0], expected, atol=1e-12)
    assert_allclose(fitted.risk({"x": [0, 1]}, 7)[:, 0], 1 - np.exp([-both, -r * both]))


def test_efron():
    # The second tied event meets the risk (r + 5) / 2, which leads to r^3 - 23r - 30 = 0.
    r = np.roots([1, 0, -23, -30]).max()
    fitted = sm.Cox("x").fit(cohort_of(**SIX))
    assert fitted.table()["estimate"].item() == pytest.approx(np.log(r))
    hazard = 1 / (3 * r + 3) + 1 / (r + 3) + 2 / (r + 5)
    assert fitted.risk({"x": [0]}, 6).item() == pytest.approx(1 - np.exp(-hazard))


def test_each_interval_has_its_own_coefficient():
    # To time 2 the likelihood is r / (2r + 4) / (r + 4), so r^2 = 8.
    # After it, r / (r + 3) / (r + 2), so r^2 = 6.
    cohort = cohort_of([1, 2, 3, 4, 5, 5], [1, 1, 1, 1, 0, 0], x=[1, 0, 0, 1, 0, 0])
    fitted = sm.Cox("x", time_varying={"x": [2]}).fit(cohort)
    assert fitted.table()["term"].tolist() == ["x (t <= 2)", "x (t > 2)"]
    assert_allclose(np.exp(fitted.table()["estimate"]), np.sqrt([8, 6]))
    early, late = np.sqrt([8, 6])
    hazard = early / (2 * early + 4) + early / (early + 4) + late / (late + 3) + late / (late + 2)
    assert fitted.risk({"x": [1]}, 4).item() == pytest.approx(1 - np.exp(-hazard))


def test_absolute_risk_without_effects_is_aalen_johansen():
    # Both groups have the same outcomes, so every coefficient is zero.
    cohort = cohort_of([1, 2, 2, 3, 4, 5] * 2, [2, 1, 2, 0, 1, 0] * 2, x=[0] * 6 + [1] * 6)
    risk = sm.Cox("x", ties="breslow").fit(cohort).risk({"x": [1]}, [1, 2, 4])
    assert_allclose(risk[0], [0, 1 / 6, 1 / 6 + 1 / 2 * 1 / 2])


def test_fine_gray_keeps_competing_events_at_risk():
    # G falls to 3/4 at time 3, so at time 4 the risk set is 2 + 3/4 of each group.
    cohort = cohort_of([1, 2, 3, 3.5, 4, 5] * 2, [2, 1, 0, 2, 1, 0] * 2, x=[0] * 6 + [1] * 6)
    risk = sm.FineGray("x").fit(cohort).risk({"x": [1]}, 4).item()
    assert risk == pytest.approx(1 - np.exp(-1 / 6 - 1 / (2 + 1 + 3 / 4)))


def test_hazards_past_one_share_what_is_left():
    steps, relative = np.array([[[0.1, 0.0], [0.5, 0.5], [0.5, 0.0]]]), np.array([[[1.0, 3.0]]])
    risk, survival = incidence(steps, relative)
    assert (risk.item(), survival.item()) == pytest.approx((0.1 + 0.9 / 4, 0))
