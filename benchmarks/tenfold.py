"""How the time grows with ten times the rows, markers, centres, landmarks or incomplete columns."""

import numpy as np
from common import best_time, cohort_data, markdown, seconds
from isolated import with_peak
from landmarks import MODEL, analyse, subjects

import survmark as sm

MODELS = {"old": sm.Cox("x1 + x2 + x3 + x4"), "new": sm.Cox("x1 + x2 + x3 + x4 + x5")}


def cohort(data):
    return sm.Cohort(data, time="time", event="event")


def rows(n):
    data = cohort_data(n, 5)
    return lambda: sm.evaluate(cohort(data), MODELS, 1, n_resamples=20, rng=1)


def screened(n_markers):
    data = cohort_data(1000, n_markers)
    return lambda: sm.screen(cohort(data), data.columns[3:], 1, adjust_for="x1", n_resamples=20)


def panel(n_markers):
    data = cohort_data(500, n_markers)
    data[["time", "event"]] = cohort_data(500, 10)[["time", "event"]]  # of the first ten
    return lambda: sm.LassoCox("1", "x*").fit(cohort(data))


def centres(n_centres):
    data = cohort_data(20_000, 5).assign(centre=np.arange(20_000) % n_centres)
    how = {"validation": "jackknife", "leave_out": "centre", "n_resamples": 50, "rng": 1}
    return lambda: sm.evaluate(cohort(data), MODELS, 1, **how)


def landmarks(n_landmarks):
    data, at = subjects(np.random.default_rng(0), "drifts", 2000), np.linspace(1, 3, n_landmarks)
    return lambda: analyse(*data, MODEL, at=at, n_resamples=100, rng=1, n_jobs=None)


def gaps(n_incomplete):
    data = cohort_data(2000, 21)
    lacking = np.random.default_rng(1).random((2000, n_incomplete)) < 0.1
    data.iloc[:, -n_incomplete:] = data.iloc[:, -n_incomplete:].mask(lacking)
    model = sm.Cox(" + ".join(data.columns[2:]))
    return lambda: sm.evaluate(cohort(data), model, 1, impute=sm.Impute(m=5), n_resamples=20, rng=1)


JOBS = [
    ("Rows: `evaluate`, 20 resamples", rows, 10_000),
    ("The same", rows, 100_000),
    ("Markers: `screen`, adjusted, n = 1,000, 20 resamples", screened, 50),
    ("Markers: `LassoCox`, n = 500", panel, 2000),
    ("Centres held out: n = 20,000, 50 resamples", centres, 5),
    ("Landmarks: n = 2,000, 100 resamples", landmarks, 3),
    ("Incomplete columns, of 21: n = 2,000, 20 resamples", gaps, 2),
]


def both_times(job, size):
    job(size)()
    return [best_time(job(own), budget=1, most=5)[0] for own in (size, 10 * size)]


def table():
    lines = []
    for work, job, size in JOBS:
        few, many, memory = with_peak(both_times, job, size)
        figures = seconds(few), seconds(many), f"{many / few:.1f}", f"{memory:,.0f}"
        lines.append([work, f"{size:,} and {10 * size:,}", *figures])
        print(*lines[-1], sep="\t", flush=True)
    return markdown(["Of what", "How many", "Fewer", "More", "Times as long", "Peak MiB"], lines)
