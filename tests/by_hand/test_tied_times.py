"""Times and horizons that are equal up to rounding, and follow-up cut just short of a horizon."""

import numpy as np
import pandas as pd
import pytest
from support import cohort_of, pick, random_columns

import survmark as sm
from survmark.data.sample import Sample

TIMES = np.array([0.1, 0.2, 0.3, 0.3, 0.3, 0.5, 0.6, 0.7])
EVENTS, MARKER = [1, 0, 1, 1, 0, 1, 0, 0], [8, 3, 2, 6, 4, 7, 1, 5]


def ages(time, dtype):
    entry = np.random.default_rng(0).uniform(18, 95, len(time)).round(1)
    return (entry + time).astype(dtype) - entry.astype(dtype)


STORAGE = {
    "float32": lambda time: time.astype(np.float32),
    "float32 as text": lambda time: np.array([float(f"{t:.9g}") for t in np.float32(time)]),
    "some float32": lambda time: np.where(np.arange(len(time)) % 2, np.float32(time), time),
    "ages": lambda time: ages(time, np.float64),
    "float32 ages": lambda time: ages(time, np.float32),
}


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("horizon", [0.3, 0.1 * 3, 0.7 - 0.4, np.float32(0.3)])
def test_the_auc_at_a_tied_horizon(storage, horizon):
    # The cases 8, 2 and 6 weigh 1, 7/6 and 7/6, and outrank 4, 1 and 3 of the 4 controls.
    cohort = cohort_of(STORAGE[storage](TIMES), EVENTS, m=MARKER)
    result = sm.roc(cohort, "m", horizon, method="ipcw", inference="none")
    assert pick(result, "auc") == pytest.approx((4 + 7 / 6 + 3 * 7 / 6) / (4 * 20 / 6))
    assert pick(result, "auc", "horizon") == horizon


@pytest.mark.parametrize("storage", STORAGE)
@pytest.mark.parametrize("steps", [5, 12, 365.25])
def test_stored_times_give_the_exact_ones_results(storage, steps):
    data = random_columns(1, 400, tied=False)
    exact = np.ceil(data.pop("time").to_numpy() * steps) / steps
    horizon = np.sort(exact[data["event"] == 1])[100]
    results = []
    for time in (exact, STORAGE[storage](exact)):
        cohort = cohort_of(time, **data)
        fitted = sm.Cox("x + z").fit(cohort)
        study = sm.evaluate(cohort, [sm.Cox("x"), sm.Cox("x + z")], horizon, inference="none")
        results.append([*study.table()["estimate"], *fitted.risk(data, horizon)[:, 0]])
    np.testing.assert_allclose(*results, rtol=1e-12)


def test_times_off_every_grid_are_tied_by_their_digits():
    exact = np.random.default_rng(2).integers(1, 40, 300) / 30.44
    cohort = cohort_of(ages(exact, np.float64), np.ones(300))
    assert np.unique(cohort.time).size > 60
    assert np.unique(Sample.select(cohort).time).size == np.unique(exact).size


@pytest.mark.parametrize(
    "time",
    [
        np.random.default_rng(3).exponential(size=5000),
        np.random.default_rng(3).exponential(size=5000).astype(np.float32),
        np.random.default_rng(3).exponential(1e-7, size=50).astype(np.float32),
        np.random.default_rng(3).weibull(0.1, size=500),
        np.array([0, 1e-8, 1, 1 + 1e-6, 2]),
        1e9 + np.arange(20.0),
    ],
)
def test_distinct_times_stay_as_they_are(time):
    sample = Sample.select(cohort_of(time, np.ones(time.size)))
    np.testing.assert_array_equal(sample.time, np.sort(time))


def test_the_cohort_keeps_its_times_and_gaps():
    time = np.r_[np.nan, STORAGE["float32 ages"](TIMES), -np.nan]
    cohort = cohort_of(time, [0, *EVENTS, 1])
    np.testing.assert_array_equal(Sample.select(cohort).time, TIMES)
    np.testing.assert_array_equal(cohort.time, time)


def cut_pbc(day, unit="days", spared=0):
    """Follow-up ends on `day`, except for the `spared` longest."""
    data = sm.load_dataset("pbc")
    cut = (data["time"] > day) & (data["time"].rank(ascending=False) > spared)
    days = {"days": 1, "weeks": 7, "months": 30.44, "years": 365.25}[unit]
    data = data.assign(time=data["time"].mask(cut, day) / days, dead=(data["status"] > 0) & ~cut)
    return sm.Cohort(data, time="time", event="dead", time_unit=unit)


@pytest.mark.parametrize(
    ("day", "horizon", "unit", "spared"),
    [
        (1826, "5y", "days", 0),
        (1826, "5y", "days", 3),
        (1825, "60m", "days", 0),
        (182, "6m", "days", 0),
        (1826, "5y", "weeks", 0),
        (1826, "5y", "months", 0),
        (1826, 5, "years", 0),
    ],
)
def test_follow_up_cut_in_whole_days_reaches_the_horizon(day, horizon, unit, spared):
    scores = [sm.Cox("age"), sm.Cox("age + log(bili)")]
    ours = sm.evaluate(cut_pbc(day, unit, spared), scores, horizon, inference="none")
    in_days = sm.evaluate(cut_pbc(day, spared=spared), scores, day, inference="none")
    pd.testing.assert_series_equal(ours.table()["estimate"], in_days.table()["estimate"])


def test_one_early_loss_is_no_cut():
    data = {"time": [100, 1826, 1900, 2000], "event": [1, 0, 0, 1]}
    sample = Sample.select(sm.Cohort(data, time="time", event="event", time_unit="days"))
    assert (sample.stop(1826), sample.stop(1826.25)) == (1, 2)


def test_a_refusal_gives_the_horizon_in_the_cohorts_unit():
    with pytest.raises(sm.InputError, match=r"\(5 years, or 1826.25 days\) is past .* to 1824\."):
        sm.roc(cut_pbc(1824), "bili", "5y")
    with pytest.raises(sm.InputError, match=r"\(182.625 days\) is past .* to 180\."):
        sm.roc(cut_pbc(180), "bili", "6m")


@pytest.mark.parametrize("method", ["rank", "cox"])
def test_incident_cases_at_a_tied_horizon(method):
    options = {"definition": "incident/dynamic", "method": method, "inference": "none"}
    cohort = cohort_of(**random_columns(1))
    aucs = [pick(sm.roc(cohort, "x", 0.6 + gap, **options), "auc") for gap in (-1e-15, 0, 1e-15)]
    assert np.ptp(aucs) == 0
