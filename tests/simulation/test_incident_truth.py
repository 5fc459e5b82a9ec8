import numpy as np
import pytest
from scipy.special import ndtr
from support import cohort_of, pick

import survmark as sm

GRID = np.linspace(-7, 7, 2801)
MASS = np.exp(-(GRID**2) / 2)


def true_area(case, control):
    below = np.cumsum(MASS * control) - MASS * control / 2
    return (MASS * case) @ below / ((MASS @ case) * (MASS @ control))


def censored(rng, *event_times):
    times = [rng.exponential(4, event_times[0].size), *event_times]
    return np.min(times, axis=0), np.argmin(times, axis=0)


@pytest.mark.parametrize("static_time", [None, 2.0])
def test_rank_follows_a_log_normal_truth_and_cox_does_not(static_time):
    rng, horizons = np.random.default_rng(1), [0.15, 0.4, 1.0, 2.0]
    x = rng.normal(size=40_000)
    cohort = cohort_of(*censored(rng, np.exp(0.7 * (rng.normal(size=x.size) - x))), x=x)
    truth = [
        true_area(
            np.exp(-((np.log(t) / 0.7 + GRID) ** 2) / 2),
            ndtr(-np.log(static_time or t) / 0.7 - GRID),
        )
        for t in horizons
    ]
    settings = {"static_time": static_time, "inference": "none"}
    settings["definition"] = "incident/static" if static_time else "incident/dynamic"
    assert pick(sm.roc(cohort, "x", horizons, **settings), "auc") == pytest.approx(truth, abs=0.02)
    by_cox = pick(sm.roc(cohort, "x", horizons, method="cox", **settings), "auc")
    assert np.abs(by_cox - truth).max() > 0.04


@pytest.mark.parametrize("method", ["rank", "cox"])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e5])
def test_noise_gives_a_half(method, scale):
    rng = np.random.default_rng(2)
    cohort = cohort_of(
        *censored(rng, rng.exponential(1, 20_000)), x=scale * rng.normal(size=20_000)
    )
    result = sm.roc(
        cohort, "x", [0.5, 1], definition="incident/dynamic", method=method, inference="none"
    )
    assert result.table()["estimate"].to_numpy() == pytest.approx(0.5, abs=0.015)


@pytest.mark.parametrize("method", ["rank", "cox"])
@pytest.mark.parametrize("controls", ["non-cases", "event-free"])
def test_competing_risks(method, controls):
    rng = np.random.default_rng(3)
    x = rng.normal(size=60_000)
    times = rng.exponential(3 * np.exp(-0.7 * x)), rng.exponential(2 * np.exp(-x))
    own, other = np.exp(0.7 * GRID) / 3, np.exp(GRID) / 2
    free = np.exp(-(own + other))
    rivals = (1 - free) * other / (own + other) * (controls == "non-cases")
    settings = {"method": method, "controls": controls, "inference": "none"}
    result = sm.roc(
        cohort_of(*censored(rng, *times), x=x), "x", 1, definition="incident/dynamic", **settings
    )
    assert pick(result, "auc").item() == pytest.approx(
        true_area(own * free, free + rivals), abs=0.012
    )
