"""The window of incident ROC by `rank`: bias and error by its width, and the default's coverage.

python benchmarks/incident_window.py [data sets] [resamples]
"""

import sys
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtr

import survmark as sm

GRID = np.linspace(-7, 7, 1401)
EVENTS_PAST = [0.05, 0.1, 0.25, 0.5, 0.75, 0.9]
FACTORS = (0.2, 0.8)
# For a standard normal marker m: a draw of the event time, and its survival function.
DESIGNS = {
    "proportional": (
        lambda rng, m: rng.exponential(np.exp(-m)),
        lambda t, m: np.exp(-t * np.exp(m)),
    ),
    "log-normal": (
        lambda rng, m: np.exp(0.7 * (rng.normal(size=m.size) - m)),
        lambda t, m: ndtr(-np.log(t) / 0.7 - m),
    ),
    "crossing": (
        lambda rng, m: rng.exponential(size=m.size) ** np.exp(0.4 * m),
        lambda t, m: np.exp(-(t ** np.exp(-0.4 * m))),
    ),
}


def sample(design: str, n: int, seed: int) -> sm.Cohort:
    rng = np.random.default_rng(seed)
    marker = rng.normal(size=n)
    event, censoring = DESIGNS[design][0](rng, marker), rng.exponential(3, n)
    columns = {"m": marker, "time": np.minimum(event, censoring), "event": event < censoring}
    return sm.Cohort(columns, time="time", event="event")


def true_auc(design: str, time: float) -> float:
    survival, mass = DESIGNS[design][1], np.exp(-(GRID**2) / 2)
    control = mass * survival(time, GRID)
    case = mass * survival(time * (1 - 1e-5), GRID) - control
    return case @ (np.cumsum(control) - control / 2) / (case.sum() * control.sum())


def aucs(cohort: sm.Cohort, horizons: np.ndarray, **settings) -> pd.DataFrame:
    table = sm.roc(cohort, "m", horizons, definition="incident/dynamic", **settings).table()
    return table[table["measure"] == "auc"]


def main(n_data_sets: int = 400, n_resamples: int = 100) -> None:
    rows = []
    for design, n in product(DESIGNS, (300, 2000)):
        large = sample(design, 100_000, 10**6)
        horizons = np.quantile(large.time[large.status == 1], EVENTS_PAST)
        truth = np.array([true_auc(design, time) for time in horizons])
        for seed in range(n_data_sets):
            cohort = sample(design, n, seed)
            runs = {"default": aucs(cohort, horizons, n_resamples=n_resamples, rng=seed, n_jobs=1)}
            for factor in FACTORS:
                span = factor * cohort.status.sum() ** -0.2
                runs[str(factor)] = aucs(cohort, horizons, span=span, inference="none")
            for window, run in runs.items():
                covered = (run["lower"] <= truth) & (truth <= run["upper"])
                cells = zip(EVENTS_PAST, run["estimate"] - truth, covered, strict=True)
                rows += [(window, n, design, *cell) for cell in cells]
    frame = pd.DataFrame(rows, columns=["window", "n", "design", "past", "error", "covered"])
    means = frame.assign(square=frame["error"] ** 2).groupby(list(frame.columns[:4])).mean()
    by_window = means.abs().groupby(["window", "n"])
    summary = {"worst bias": by_window["error"].max(), "rmse": by_window["square"].mean() ** 0.5}
    print(pd.DataFrame(summary).unstack().round(3))
    print(means.loc["default", "covered"].unstack().round(3))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
