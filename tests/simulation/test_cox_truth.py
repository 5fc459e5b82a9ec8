"""Cox models against a known truth."""

import numpy as np
from numpy.testing import assert_allclose
from support import cohort_of

import survmark as sm


def test_absolute_risk_under_constant_hazards():
    rng = np.random.default_rng(1)
    x = rng.normal(size=50_000)
    times = rng.exponential([np.full(x.size, 3), 2 * np.exp(-0.7 * x), np.exp(-x)])
    fitted = sm.Cox("x").fit(cohort_of(times.min(axis=0), times.argmin(axis=0), x=x))
    new = np.array([-2.0, 0.0, 2.0])
    event, both = np.exp(0.7 * new) / 2, np.exp(0.7 * new) / 2 + np.exp(new)
    assert_allclose(fitted.risk({"x": new}, 1)[:, 0], event / both * -np.expm1(-both), atol=0.01)


def test_an_effect_that_grows_with_log_time():
    # A Weibull shape of 1 + x / 2 is the log hazard ratio log(1.5) + log(t) / 2.
    rng = np.random.default_rng(2)
    x = rng.integers(0, 2, 20_000)
    cohort = cohort_of(rng.weibull(1 + x / 2), [1] * x.size, x=x)
    fitted = sm.Cox("x", time_varying={"x": "log"}).fit(cohort)
    assert_allclose(fitted.table()["estimate"], [np.log(1.5), 0.5], atol=0.04)
    expected = 1 - np.exp(-np.power([0.3, 2], [[1], [1.5]]))
    assert_allclose(fitted.risk({"x": [0, 1]}, [0.3, 2]), expected, atol=0.01)


def test_the_robust_test_of_proportional_hazards_keeps_its_level_under_weights():
    rng, rejected = np.random.default_rng(3), np.zeros(2)
    for _ in range(300):
        x, weights = rng.normal(size=600), rng.choice([1.0, 8.0], 600, p=[0.7, 0.3])
        cohort = cohort_of(rng.exponential(np.exp(-x / 2)), [1] * 600, x=x, w=weights)
        fitted = sm.Cox("x").fit(cohort)
        rejected += [fitted.ph_test(robust=r)["p_value"].iloc[-1] < 0.05 for r in (False, None)]
    plain, robust = rejected / 300
    assert 0.02 < robust < 0.085 < plain
