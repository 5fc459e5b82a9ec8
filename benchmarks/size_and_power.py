"""How often the tests of `diagnose` and `screen` reject, with and without something to find.

python benchmarks/size_and_power.py diagnose|screen [data sets]
"""

import sys
import warnings
from contextlib import suppress
from itertools import product

import numpy as np
import pandas as pd

import survmark as sm

MARKERS = {
    "skewed": lambda z: np.exp(2 * z),
    "rare": lambda z: (z > 1.9) * 1.0,
}
MARKERS_PER_SCREEN = 200
LEVELS = (0.05, 0.005, 0.0005)


def draw(rng: np.random.Generator, events: int, design: str, effect=lambda a, b: 0) -> pd.DataFrame:
    """Three covariates, with follow-up cut at time 1, when `events` subjects have had the event.

    `effect` adds to the log hazard. A case-cohort study keeps its cases and a tenth of the rest.
    """
    n = events * (25 if design == "case-cohort" else 4)
    a, b, z = rng.normal(size=(3, n))
    b, g = 0.4 * a + 0.92 * b, (rng.random(n) < 0.25) * 1.0
    time = rng.exponential(np.exp(-0.5 * a - 0.4 * b - 0.5 * g - effect(a, z)))
    time /= np.sort(time)[events - 1]
    data = pd.DataFrame({"time": time.clip(0, 1), "event": time <= 1, "a": a, "b": b, "g": g})
    data["z"] = z
    if design == "weights":
        data["w"] = rng.choice([1.0, 8.0], n, p=[0.7, 0.3])
    elif design == "case-cohort":
        data["w"] = np.where(data["event"], 1.0, 10.0)
        data = data[data["event"] | (rng.random(n) < 0.1)]
    return data


def cohort_of(data: pd.DataFrame) -> sm.Cohort:
    return sm.Cohort(data, time="time", event="event", weights="w" if "w" in data else None)


def diagnose(n_data_sets: int = 500) -> None:
    """Percent rejected at 5%, by kind; and for non-linearity in `a` when there is some."""
    for design, events in product(("plain", "weights", "case-cohort"), (20, 60, 200)):
        rng, rates = np.random.default_rng(events), []
        for effect, count in ((lambda a, z: 0, n_data_sets), (lambda a, z: -a * a / 3, 100)):
            tables = []
            for _ in range(count):
                with suppress(sm.InputError):  # separation
                    cohort = cohort_of(draw(rng, events, design, effect))
                    found = sm.diagnose(sm.Cox("a + b + g"), cohort).checks.findings
                    tables.append(found.drop_duplicates(["kind", "term"]))
            rates.append(pd.concat(tables).assign(rejected=lambda t: 100 * (t["p_value"] < 0.05)))
        size = rates[0].groupby("kind", sort=False)["rejected"].mean().round(1).to_dict()
        power = rates[1].query("kind == 'non-linearity' and term == 'a'")["rejected"].mean()
        print(design, events, size, f"power {power:.0f}", flush=True)


def screen(n_data_sets: int = 50) -> None:
    """Noise rejected as a multiple of each level; and percent power at 0.5%, for one SD of z."""
    for design, events in product(("plain", "weights", "case-cohort"), (12, 40)):
        events *= 3 if design == "weights" else 1  # for an effective number of at least ten
        for name, shape in MARKERS.items():
            rng, null, real = np.random.default_rng(events), [], []
            for _ in range(n_data_sets):
                data = draw(rng, events, design)
                noise = rng.normal(size=(len(data), MARKERS_PER_SCREEN))
                noise = shape(0.5 * data[["a"]].to_numpy() + 0.87 * noise)
                null += p_values(data, noise)
                for _ in range(4):
                    data = draw(rng, events, design, lambda a, z: 0.7 * z)
                    real += p_values(data, shape(data[["z"]].to_numpy()))
            ratios = [f"{np.mean(np.less(null, level)) / level:.2f}" for level in LEVELS]
            power = 100 * np.mean(np.less(real, 0.005))
            print(design, events, name, *ratios, f"power {power:.0f}", flush=True)


def p_values(data: pd.DataFrame, values: np.ndarray) -> list[float]:
    markers = pd.DataFrame(values, data.index).add_prefix("m")
    cohort = cohort_of(pd.concat([data, markers], axis=1))
    options = {"adjust_for": "a + b", "inference": "none", "n_jobs": 1}
    return sm.screen(cohort, list(markers), 1, **options).table()["p_value"].tolist()


if __name__ == "__main__":
    warnings.simplefilter("ignore", sm.SurvmarkWarning)
    {"diagnose": diagnose, "screen": screen}[sys.argv[1]](*map(int, sys.argv[2:]))
