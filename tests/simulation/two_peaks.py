"""A transformation model whose error has two peaks, and its true curves by quadrature."""

from itertools import product

import numpy as np
from scipy.special import ndtr

import survmark as sm

DEFINITIONS = ["cumulative/dynamic", "incident/dynamic", "incident/static"]
PROFILES = [(0, -0.5), (1, 0.5)]
SETTINGS = {
    "horizons": [0.25, 0.75],
    "covariates": "x1 + x2",
    "at": [{"x1": x1, "x2": x2} for x1, x2 in PROFILES],
    "definition": DEFINITIONS,
    "static_time": 1.5,
}
PEAKS, PEAK_SD = [(0.7, -0.6), (0.3, 1.4)], 0.4


def sample(n, seed, *, dependent_censoring=False, signal=True):
    rng = np.random.default_rng(seed)
    x1, x2 = rng.integers(2, size=n), rng.normal(size=n)
    y = 0.5 * x1 + 0.5 * x2 + rng.normal(size=n)
    error = np.where(rng.random(n) < 0.7, -0.6, 1.4) + PEAK_SD * rng.normal(size=n)
    event = np.exp(signal * (-0.5 * x1 + 0.25 * x2 - y) + error)
    centre = 0.65 + 0.5 * x2 - 0.8 * y if dependent_censoring else 0.5
    censoring = np.exp(centre + rng.normal(size=n))
    outcome = {"time": np.minimum(event, censoring), "event": event <= censoring}
    return sm.Cohort({"x1": x1, "x2": x2, "y": y} | outcome, time="time", event="event")


def true_curve(x1, x2, definition, horizon):
    """Specificities, sensitivities, the area, and the weight of cases."""
    residual = np.linspace(-7, 7, 2801)
    index = -0.5 * x1 + 0.25 * x2 - (0.5 * x1 + 0.5 * x2 + residual)

    def mixed(function, time):
        return sum(p * function((np.log(time) - index - peak) / PEAK_SD) for p, peak in PEAKS)

    mass = np.exp(-(residual**2) / 2)
    as_case = ndtr if definition == "cumulative/dynamic" else lambda z: np.exp(-(z**2) / 2)
    case = mass * mixed(as_case, horizon)
    control = mass * mixed(lambda z: ndtr(-z), 1.5 if "static" in definition else horizon)
    specificity, missed = (np.r_[0, np.cumsum(w)] / w.sum() for w in (control, case))
    area = case @ (specificity[1:] + specificity[:-1]) / (2 * case.sum())
    return specificity, 1 - missed, area, case.sum()


def true_table():
    """In the order of the results table: each profile's AUCs, the adjusted ones, the contrasts."""
    moments = list(product(DEFINITIONS, SETTINGS["horizons"]))
    first, second = (np.array([true_curve(*x, *m)[2] for m in moments]) for x in PROFILES)
    nodes, weights = np.polynomial.hermite_e.hermegauss(15)
    adjusted = []
    for moment in moments:
        areas, cases = np.array([true_curve(*x, *moment)[2:] for x in product((0, 1), nodes)]).T
        adjusted.append(np.average(areas, weights=cases * np.tile(weights, 2)))
    return np.r_[first, second, adjusted, second - first]
