"""What a saved model's coarse baseline costs, and how well its checks of new data work.

python benchmarks/saved_models.py [data sets]
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import survmark as sm
from survmark.data.sample import Sample
from survmark.errors import collect_warnings

FORMULA = "x + z"
MODELS = {
    "Cox": (sm.Cox(FORMULA), False),
    "Cox, 3 strata": (sm.Cox(FORMULA, strata="site"), False),
    "Cox, cut point": (sm.Cox(FORMULA, time_varying={"x": [1.5]}), False),
    "Cox, log time": (sm.Cox(FORMULA, time_varying={"x": "log"}), False),
    "Cox, competing": (sm.Cox(FORMULA), True),
    "Cox, competing, log time": (sm.Cox(FORMULA, time_varying={"x": "log"}), True),
    "FineGray": (sm.FineGray(FORMULA), True),
    "ProportionalOdds": (sm.ProportionalOdds(FORMULA), False),
    "AdditiveHazards": (sm.AdditiveHazards(FORMULA, time_varying="x"), False),
}
PATIENTS = {"x": [-1, 0, 1], "z": [-0.5, 0, 0.5], "site": ["a", "b", "c"]}
HORIZONS = [1, 3]
BETWEEN = np.arange(0.13, 4.5, 0.39)
_folder = tempfile.TemporaryDirectory()


def draw(rng, n, competing=False):
    """Two normal markers, Weibull event times, and censoring uniform from 1 to 8."""
    x, z = rng.normal(size=(2, n))
    times = [rng.uniform(1, 8, n), 5 * rng.exponential(np.exp(-0.7 * x - 0.4 * z)) ** 0.8]
    times += [rng.exponential(12 * np.exp(-0.3 * x))] * competing
    columns = {"time": np.min(times, axis=0), "event": np.argmin(times, axis=0), "x": x, "z": z}
    return pd.DataFrame(columns | {"site": rng.choice([*"abc"], n)})


def cohort_of(data):
    competing = 2 if (data["event"] == 2).any() else None
    return sm.Cohort(data, time="time", event="event", event_values=1, competing_values=competing)


def saved_and_loaded(fitted, horizons=None):
    path = Path(_folder.name, "model.json")
    fitted.save(path, horizons)
    return sm.load_model(path)


def interpolation(n_sets):
    """Root mean square error of the loaded risks, over the SD of the exact ones.

    Cells give the median and the largest, over patients and times; at the horizons, over data sets.
    """
    rows = []
    for name, (model, competing) in MODELS.items():
        row = {"model": name}
        for n in (100, 400) if name.endswith("competing, log time") else (100, 400, 5000):  # slow
            rng, exact, errors, at_horizons = np.random.default_rng(n), [], [], []
            for _ in range(n_sets):
                fitted = model.fit(cohort_of(draw(rng, n, competing)))
                try:
                    loaded = saved_and_loaded(fitted, HORIZONS)
                    risks = [m.risk(PATIENTS, [*HORIZONS, *BETWEEN]) for m in (fitted, loaded)]
                except sm.InputError:  # too few events after the horizons, or for the nodes
                    continue
                if set(HORIZONS) <= set(loaded.coarse.exact_at):
                    at_horizons.append(np.nanmax(np.abs(risks[1] - risks[0])[:, :2]))
                exact.append(risks[0][:, 2:])
                errors.append((risks[1] - risks[0])[:, 2:])
            ratios = np.sqrt(np.nanmean(np.square(errors), axis=0)) / np.nanstd(exact, axis=0)
            row[f"n = {n}"] = f"{np.median(ratios):.2f} ({ratios.max():.2f})"
            row[f"at horizons, {n}"] = f"{np.median(at_horizons):.0e} ({max(at_horizons):.0e})"
            row[f"refused, {n}"] = n_sets - len(exact)
        rows.append(row)
    return pd.DataFrame(rows)


def small_strata():
    """Saved without horizons: each stratum's error in the baseline, over its standard error.

    That error is the root of the sum of squared steps, or the first step before any event.
    """
    studies = {
        "pbc": ("age + log2(bili)", "time", "status", "stage sex edema trt ascites hepato spiders"),
        "gbsg": ("age + nodes", "rfstime", "status", "grade hormon meno"),
        "rotterdam": ("age + nodes", "dtime", "death", "year size"),
        "flchain": ("age + log(kappa)", "futime", "death", "mgus sample.yr"),
    }
    ratios = []
    for name, (formula, time, event, columns) in studies.items():
        data = sm.load_dataset(name)
        data = data.assign(event=(data[event] > 0) * 1)
        cohort = sm.Cohort(data, time=time, event="event", time_unit="days")
        for strata in columns.split():
            fitted = sm.Cox(formula, strata=strata).fit(cohort)
            curves = saved_and_loaded(fitted).coarse.curves, fitted.fit.curves()
            behind = fitted.without_rows().origin.event_counts
            for saved, exact, counts in zip(*curves, behind, strict=True):
                variances = np.diff(exact.values[0], prepend=0) ** 2 / counts.events
                for t in 365.25 * np.array([1, 2, 3, 5, 10]):
                    if t < min(saved.follow_up, exact.follow_up) and variances.size:
                        se = np.sqrt(variances[: max(counts.reached(t), 1)].sum())
                        ratios.append(abs(saved.at(t) - exact.at(t)).item() / se)
    figures = (
        len(ratios),
        np.sqrt(np.mean(np.square(ratios))),
        np.quantile(ratios, 0.95),
        max(ratios),
    )
    return pd.DataFrame(
        [figures], columns=["cells", "root mean square", "95th percentile", "largest"]
    )


def tied_causes():
    """The worst patient's error at 1 and 5 years: death in `pbc`, with transplants competing."""
    data, rows = sm.load_dataset("pbc"), []
    for days in (1, 30, 91, 365):
        event = data["status"].map({0: 0, 2: 1, 1: 2})
        cohort = cohort_of(data.assign(time=np.ceil(data["time"] / days) * days, event=event))
        fitted = sm.Cox("age + log2(bili)").fit(cohort)
        exact, saved = (
            m.risk(data, [365, 1826]) for m in (fitted, saved_and_loaded(fitted, [365, 1826]))
        )
        rows.append({"rounded to days": days, "worst": f"{np.abs(saved - exact).max():.0e}"})
    return pd.DataFrame(rows)


def recognition(n_sets):
    """The share of cohorts on which a loaded model is refitted, and of those that it refuses."""
    changes = {
        "less 3 rows": lambda data, rng: data[3:],
        "less a tenth": lambda data, rng: data[len(data) // 10 :],
        "cut at 2": lambda data, rng: data.assign(
            time=data["time"].clip(upper=2), event=data["event"] * (data["time"] <= 2)
        ),
        "a half": lambda data, rng: data[::2],
        "new subjects": lambda data, rng: draw(rng, len(data)),
    }
    rows = []
    for n in (60, 100, 400, 5000):
        rng, found = np.random.default_rng(n), []
        for _ in range(n_sets):
            data = draw(rng, n)
            loaded = saved_and_loaded(sm.Cox(FORMULA).fit(cohort_of(data)))
            samples = (Sample.select(cohort_of(change(data, rng))) for change in changes.values())
            found.append([loaded.prepare(sample).refits for sample in samples])
        rows.append({"n": n, **dict(zip(changes, np.mean(found, axis=0), strict=True))})
    return pd.DataFrame(rows)


def false_alarms(n_sets):
    """Over random halves of the example data: how often the other half is not simply validated."""
    studies = {
        "pbc": ("age + edema + log(bili) + albumin + protime + alk.phos", "time", "status", 2),
        "gbsg": ("age + size + grade + nodes + log1p(pgr) + er + hormon", "rfstime", "status", 1),
    }
    rows = []
    for name, (formula, time, event, value) in studies.items():
        data, rng, found = sm.load_dataset(name), np.random.default_rng(1), []
        data = data.assign(time=data[time], event=(data[event] == value) * 1)
        for _ in range(n_sets):
            first = rng.random(len(data)) < 0.5
            fitted = sm.Cox(formula).fit(cohort_of(data[first]))
            sample = Sample.select(cohort_of(data[~first]), fitted.columns)
            with collect_warnings(quiet=True) as marks:
                try:
                    found.append([False, fitted.prepare(sample).refits, bool(marks)])
                except sm.InputError:
                    found.append([True, False, False])
        shares = zip(["refused", "refitted", "a row marked"], np.mean(found, axis=0), strict=True)
        rows.append({"data": name, **dict(shares)})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", sm.SurvmarkWarning)
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    print(interpolation(count).to_string(index=False), end="\n\n")
    print(small_strata().to_string(index=False), end="\n\n")
    print(tied_causes().to_string(index=False), end="\n\n")
    print(recognition(count).to_string(index=False), end="\n\n")
    print(false_alarms(5 * count).to_string(index=False))
