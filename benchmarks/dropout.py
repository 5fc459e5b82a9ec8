"""Measure the bias under dropout that depends on risk, for docs/evidence/behaviour.md.

python benchmarks/dropout.py [--datasets 400]
"""

import argparse
import itertools
import warnings

import numpy as np
import pandas as pd
from common import EVIDENCE, markdown, publish
from scipy.special import ndtr

import survmark as sm

N, THRESHOLD = 1000, 0.2
EVENTS = ("ph", "aft", "bent", "competing")
DROPOUTS = ("independent", "sick", "well", "new", "old", "harsh", "both ends", "drift")
MEASURES = {
    "auc": "AUC",
    "delta_auc": "AUC difference",
    "brier": "Brier",
    "oe_ratio": "O/E",
    "net_benefit": "Net benefit",
    "delta_net_benefit": "Its difference",
    "nri": "NRI",
}


def draw(rng, event, dropout):
    """The subjects with their dropout, and the same subjects without."""
    z = rng.normal(size=N)
    x = 0.3 * z + 0.954 * rng.normal(size=N)
    score = 0.7 * (x + z)
    hazard = 0.2 * np.exp(score)
    if event == "bent":
        hazard = 0.12 * np.exp(0.7 * z + 1.3 * np.maximum(x, 0) + 0.3 * x * z)
    time = rng.exponential(1 / hazard)
    if event == "aft":
        time = np.exp(1.1 - 0.8 * score + rng.normal(size=N))
    rival = rng.exponential(np.exp(-score / 2) / 0.35) if event == "competing" else np.inf
    time, status = np.minimum(time, rival), np.where(time <= rival, 1, 2)
    rates = {
        "independent": np.full(N, 0.4),
        "sick": 0.35 * np.exp(0.5 * (x + z)),
        "well": 0.35 * np.exp(-0.5 * (x + z)),
        "new": 0.35 * np.exp(0.9 * x),
        "old": 0.35 * np.exp(-0.9 * z),
        "harsh": 0.5 * np.exp(score),
        "both ends": 0.2 * np.exp(0.45 * np.minimum(score**2, 6)),
    }
    if dropout == "drift":
        end = 0.1 + 2 * ndtr(0.53 * score + 0.8 * rng.normal(size=N))
    else:
        end = rng.exponential(1 / rates[dropout])
    risks = {"old": -np.expm1(-0.23 * np.exp(0.8 * z)), "new": -np.expm1(-0.2 * np.exp(score))}
    coding = {"event_values": 1, "competing_values": 2 if event == "competing" else None}
    return [
        sm.Cohort(
            risks | {"time": np.minimum(time, last), "status": status * (time <= last)},
            time="time", event="status", **coding,
        )
        for last in (end, 2.0)
    ]  # fmt: skip


def estimates(cohort, estimators):
    scores = {name: sm.Risk(name) for name in ("old", "new")}
    options = {"thresholds": THRESHOLD, "inference": "none", "n_jobs": 1}
    table = sm.evaluate(cohort, scores, 1, estimators=estimators, **options).table()
    table = table[table["measure"].isin(MEASURES)].drop_duplicates(["measure", "score"])
    return table.set_index(["measure", "score"])["estimate"]


def biases(event, dropout, n_datasets, rng):
    errors = {"completed": [], "classical": []}
    for _ in range(n_datasets):
        censored, whole = draw(rng, event, dropout)
        truth = estimates(whole, "completed")
        for estimators, found in errors.items():
            found.append(estimates(censored, estimators) - truth)
    tables = {
        name: pd.DataFrame(found).agg(["mean", "sem"]).T.set_axis(["bias", "bias_mcse"], axis=1)
        for name, found in errors.items()
    }
    return pd.concat(tables, names=["estimators"]).reset_index()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=400, help="in each design")
    n_datasets = parser.parse_args().datasets
    warnings.simplefilter("ignore", sm.SurvmarkWarning)
    designs = list(itertools.product(EVENTS, DROPOUTS))
    parts = [biases(*one, n_datasets, np.random.default_rng(k)) for k, one in enumerate(designs)]
    table = pd.concat(parts, keys=designs, names=["event", "dropout"]).droplevel(2).reset_index()
    table.to_csv(EVIDENCE / "behaviour" / "dropout.csv", index=False, float_format="%.4f")
    worst = table.loc[table["bias"].abs().groupby([table["estimators"], table["measure"]]).idxmax()]
    worst = worst.set_index(["estimators", "measure"])
    rows = [
        [f"`{name}`", *(f"{abs(worst['bias'][name, measure]):.4f}" for measure in MEASURES)]
        for name in ("completed", "classical")
    ]
    errors = (f"{worst['bias_mcse']['completed', measure]:.4f}" for measure in MEASURES)
    rows.append(["Monte Carlo error of the first row", *errors])
    text = markdown(["`estimators`", *MEASURES.values()], rows)
    publish("dropout", f"{text}\n\nEach design has {n_datasets} data sets.", "behaviour.md")
    print(text)


if __name__ == "__main__":
    main()
