"""The coverage of the intervals at landmarks, and how often noise is said to help.

python benchmarks/landmarks.py [data sets] [resamples]
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from common import markdown, publish

import survmark as sm

PAGE, LANDMARKS, HORIZON, YEARS = "landmarks.md", [1, 2, 3], 2, 6
MODEL, CHANGE = sm.Cox("z + x"), sm.Cox("z + first_x + change_x")
CV = {"validation": "cv", "folds": 5, "repeats": 1}
CENTRES = {"validation": "jackknife", "leave_out": "group"}
IMPUTE = {"impute": sm.Impute(m=5), "max_age": 0.5}
# The marker, the score, the setting in words, the share of the data sets, and keywords of
# `subjects` and of `landmarks`.
DESIGNS = [
    ("steady", "x", "", 1, {}, {}),
    ("steady", MODEL, "", 1, {}, {}),
    ("steady", MODEL, "30% of visits missed, imputed", 0.125, {"missed": 0.3}, IMPUTE),
    ("noise", "x", "", 0.5, {}, {}),
    ("noise", MODEL, "", 0.25, {}, {}),
    ("noise", CHANGE, "", 0.25, {}, {}),
    ("noise", sm.Cox("x"), "", 0.25, {}, {}),
    ("drifts", "x", "", 1, {}, {}),
    ("drifts", MODEL, "", 0.5, {}, {}),
    ("drifts", MODEL, "Cross-validated", 0.25, {}, CV),
    ("drifts", "x", "20 clusters", 0.25, {"groups": 20}, {}),
    ("drifts", "x", "6 held-out centres of 200", 0.375, {"groups": 6, "n": 1200}, CENTRES),
    ("steady", MODEL, "6 held-out centres of 200", 0.25, {"groups": 6, "n": 1200}, CENTRES),
]


def subjects(rng, marker, n=400, groups=0, missed=0.0, censored=True):
    """The cohort's table and its yearly visits.

    Each year's hazard is 0.1 exp(0.5 z + 0.7 level), and x is the level plus an error of SD 0.6.
    """
    z, group = rng.normal(size=n), np.arange(n) % (groups or n)
    level = np.tile(rng.normal(size=n), (YEARS, 1))
    for year in range(1, YEARS if marker == "drifts" else 1):
        level[year] = 0.8 * level[year - 1] + 0.6 * rng.normal(size=n)
    x = level + 0.6 * rng.normal(size=level.shape)
    frailty = 0.0
    if groups:  # a group's assay is off by as much as its hazard is
        frailty = 0.3 * rng.normal(size=groups)[group]
        x += frailty
    rate = 0.1 * np.exp(0.5 * z + frailty + 0.7 * level * (marker != "noise"))
    wait = rng.exponential(1 / rate)
    event = np.where(wait < 1, np.arange(YEARS)[:, None] + wait, np.inf).min(axis=0)
    end = np.minimum(rng.uniform(2, 10, n), YEARS) if censored else YEARS
    follow_up = np.minimum(event, end)
    table = {"id": np.arange(n), "time": follow_up, "event": event <= end, "z": z, "group": group}
    years = np.arange(YEARS)[:, None]
    year, who = np.nonzero((years < follow_up) & ((rng.random(x.shape) >= missed) | (years == 0)))
    return pd.DataFrame(table), pd.DataFrame({"id": who, "time": year, "x": x[year, who]})


def analyse(table, visits, score, cluster=None, **keywords):
    cohort = sm.Cohort(table, time="time", event="event", cluster=cluster)
    how = {"visits": visits, "id": "id", "time": "time", "at": LANDMARKS, "n_jobs": 1}
    return sm.landmarks(cohort, {"s": score}, HORIZON, progress=False, **how | keywords)


def quoted(result):
    """The score's rows in their best validation, by measure and landmark; 0 is the mean."""
    each = result.table()
    each = each[each["held_out"] == ""] if "held_out" in each else each
    both = pd.concat([each, result.summary().assign(landmark=0)]).query("score == 's'")
    return both.groupby(["measure", "landmark"])[["estimate", "lower", "upper"]].last(skipna=False)


def truth(marker, score, design, keywords):
    """From 200,000 subjects who are never censored early. Centres are judged within themselves."""
    groups = 20_000 if "groups" in design and keywords is not CENTRES else 0
    many = subjects(np.random.default_rng(10**6), marker, 200_000, groups, censored=False)
    how = {"estimators": "classical"}  # exact without censoring, and quick
    values = quoted(analyse(*many, score, inference="none", **how))["estimate"]
    return values.mask(
        values.index.get_level_values(0).str.startswith("delta") & (marker != "drifts"), 0.0
    )


def behaviour(n_data_sets=400, n_resamples=100):
    lines = []
    for marker, score, setting, share, design, keywords in DESIGNS:
        true, found, helps = truth(marker, score, design, keywords), [], []
        started = time.process_time()
        cluster = "group" if "clusters" in setting else None
        for seed in range(max(round(share * n_data_sets), 2)):
            data = subjects(np.random.default_rng([len(lines), seed]), marker, **design)
            result = analyse(*data, score, cluster, n_resamples=n_resamples, rng=seed, **keywords)
            found.append(quoted(result).reindex(true.index).to_numpy())
            helps.append((result.claims()["finding"] == "better").any())
        (estimate, lower, upper), values = np.moveaxis(found, 2, 0), true.to_numpy()
        inside = np.where(np.isnan(lower), np.nan, (lower <= values) & (values <= upper))
        covered = pd.DataFrame(inside.T, true.index).mean(axis=1)
        measures = ["auc", "delta_auc", "brier", "delta_brier"]
        cells = [
            f"{100 * covered[m][0]:.1f} ({100 * covered[m][1:].mean():.1f})" if m in covered else ""
            for m in measures
        ]
        gain = pd.Series(estimate.mean(axis=0), true.index)["delta_auc", 0]
        name = "`x` alone" if score == "x" else f"Cox on `{score.formula}`"
        line = [marker.capitalize(), name, setting, len(helps), f"{true['delta_auc', 0]:z.3f}"]
        lines.append([*line, f"{gain:z.3f}", *cells, f"{np.mean(helps):.1%}"])
        print(lines[-1], f"{time.process_time() - started:.1f} s", flush=True)
    header = ["Marker", "Score", "Setting", "Data sets", "True gain", "Mean found", "AUC"]
    text = markdown([*header, "Its gain", "Brier", "Its gain", "Says that it helps"], lines)
    publish("behaviour", f"{text}\n\nEach analysis had {n_resamples} resamples.", PAGE)


if __name__ == "__main__":
    warnings.simplefilter("ignore", sm.SurvmarkWarning)
    behaviour(*map(int, sys.argv[1:]))
