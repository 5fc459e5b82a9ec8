"""Six unsorted, tied rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize_scalar
from support import cohort_of

import survmark as sm

COHORT = cohort_of([2, 1, 3, 1, 2, 4], [0, 1, 1, 1, 1, 0], x=[0, 1, 1, 0, 1, 0])
BOTH = {"x": [0, 1]}


def test_constant_additive_effect():
    # Half of those at risk have x = 1 until time 3: 6, 4 and 2 subjects, so the sums of squares
    # add up to 3. The events' x - 1/2 add up to 1, and their squares to 1.
    fitted = sm.AdditiveHazards("x").fit(COHORT)
    assert_allclose(fitted.table()[["estimate", "se"]], [[1 / 3, 1 / 3]])
    hazard = 2 / 6 + 1 / 4 + np.array([-1, 1]) * 2.5 / 6
    assert_allclose(fitted.risk(BOTH, 2.5)[:, 0], 1 - np.exp(-hazard))


def test_additive_risk_below_zero_is_bounded_and_counted():
    fitted = sm.AdditiveHazards("x").fit(COHORT)
    with pytest.warns(sm.SurvmarkWarning, match="1 of 2 subjects a risk below 0"):
        assert_allclose(fitted.risk(BOTH, 0.5)[:, 0], [0, 1 - np.exp(-1 / 12)])


def test_varying_effect_of_a_group_gives_each_group_its_nelson_aalen():
    fitted = sm.AdditiveHazards("x", time_varying="x").fit(COHORT)
    assert_allclose(fitted.risk(BOTH, 3)[:, 0], 1 - np.exp([-1 / 3, -(1 / 3 + 1 / 2 + 1)]))
    assert fitted.table().empty
    with pytest.raises(sm.InputError, match="needs a horizon"):
        fitted.score(BOTH)


def test_lognormal_without_censoring_is_least_squares():
    cohort = cohort_of(np.exp([1, 3, 1, 4, 6, 1]), [1] * 6, x=[0, 1, 0, 1, 1, 0])
    table = sm.AFT("x", "lognormal").fit(cohort).table()
    variance = (16 + 1 + 25) / 9 / 6
    assert_allclose(table["estimate"], [10 / 3, 1, np.log(variance) / 2], atol=1e-6)
    assert_allclose(table["se"], np.sqrt([variance * 2 / 3, variance / 3, 1 / 12]), atol=1e-6)


def test_proportional_odds_with_tied_events():
    def walk(beta):
        # Subjects at risk and events, by x. The tied pair at time 1 leaves in two halves.
        steps = [([3, 3], [0.5, 0.5]), ([2.5, 2.5], [0.5, 0.5]), ([2, 2], [0, 1]), ([1, 1], [0, 1])]
        loglik = odds = 0.0
        for at_risk, events in steps:
            r = 1 / (np.exp([0, -beta]) + odds)
            loglik += events @ np.log(r / (at_risk @ r))
            odds += 1 / (at_risk @ r)
        return loglik, odds

    beta = minimize_scalar(lambda beta: -walk(beta)[0], tol=1e-12).x
    fitted = sm.ProportionalOdds("x").fit(COHORT)
    assert fitted.table()["estimate"][0] == pytest.approx(beta, abs=1e-6)
    odds = walk(beta)[1] * np.exp([0, beta])
    assert_allclose(fitted.risk(BOTH, 3)[:, 0], odds / (1 + odds), atol=1e-6)
