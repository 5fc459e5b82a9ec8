"""Find where the optimism correction fails, for docs/evidence/behaviour.md.

python benchmarks/validation_choice.py [--datasets 200]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import markdown, publish

import survmark as sm
from survmark.data.sample import Sample
from survmark.inference.overfitting import overfits

N_RESAMPLES = 100
DESIGNS = [
    # subjects, terms, the effect of the first term (the rest are noise), the kind of model
    (330, 2, 0.7, "Cox"),
    (330, 5, 0.7, "Cox"),
    (330, 10, 0.7, "Cox"),
    (330, 20, 0.7, "Cox"),
    (120, 5, 0.7, "Cox"),
    (330, 1, 0.0, "Cox"),
    (330, 5, 0.0, "Cox"),
    (1000, 10, 0.3, "Cox"),
    (1000, 10, 0.0, "Cox"),
    (330, 40, 0.7, "ridge"),
    (330, 5, 0.7, "AutoCox"),
]
MODELS = {"Cox": sm.Cox, "ridge": lambda terms: sm.Cox(terms, ridge=50), "AutoCox": sm.AutoCox}


def measure(n, n_terms, effect, kind, n_datasets):
    """The bias and coverage of the AUC under each validation, and under the one that is chosen."""
    terms = [f"x{j}" for j in range(n_terms)]
    scenario = sm.Scenario(
        f"{effect} * x0", covariates=terms, rate=0.18, censoring_rate=0.3, follow_up=1.5
    )
    model = MODELS[kind](" + ".join(terms))
    rng, rows = np.random.default_rng(n + n_terms), []
    fresh = scenario.sample(20_000, rng)
    for _ in range(n_datasets):
        cohort = scenario.sample(n, rng)
        sample = Sample.select(cohort)
        table = sm.roc(
            cohort, model, 1, validation=["optimism", "cv"], n_resamples=N_RESAMPLES, rng=rng,
            n_jobs=1,
        ).table()  # fmt: skip
        score = model.fit(cohort).score(fresh)
        table["truth"] = sm.roc(fresh, score, 1, inference="none").table()["estimate"][0]
        chosen = "cv" if overfits(model.prepare(sample), sample) else "optimism"
        table["chosen"], table["events"] = table["validation"] == chosen, sample.n_events()
        rows.append(table)
    table = pd.concat(rows)
    table["truth"] = table["truth"].mean()
    table["covers"] = table["truth"].between(table["lower"], table["upper"])
    cv = table["validation"] == "cv"
    cells = [
        f"{(part['estimate'] - part['truth']).mean():+.3f} ({part['covers'].mean():.0%})"
        for part in (table[~cv], table[cv], table[table["chosen"]])
    ]
    facts = [kind, n_terms, f"{table['events'].mean():.0f}", f"{table['truth'].mean():.2f}"]
    return [*facts, *cells, f"{table['chosen'][cv].mean():.0%}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=200, help="in each design")
    n_datasets = parser.parse_args().datasets
    warnings.simplefilter("ignore", sm.SurvmarkWarning)
    rows = []
    for design in DESIGNS:
        rows.append(measure(*design, n_datasets))
        print(*rows[-1], flush=True)
    header = ["Model", "Terms", "Events", "True AUC", "`optimism`", "`cv`", "Default", "Takes `cv`"]
    text = f"{markdown(header, rows)}\n\nEach row has {n_datasets} data sets."
    publish("choice", text, "behaviour.md")


if __name__ == "__main__":
    main()
