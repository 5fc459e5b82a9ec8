"""Count how often the answer says "better", for docs/evidence/behaviour.md.

python benchmarks/false_claims.py [--datasets 400] [--only NAME]

The forest needs scikit-survival.
"""

import argparse
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd
from common import EVIDENCE, markdown, publish

import survmark as sm

FILE = EVIDENCE / "behaviour" / "claims.csv"


def panel(size):
    return " + ".join(f"x{j}" for j in range(size))


def added(terms, **settings):
    return lambda: {"old": sm.Cox("z"), "new": sm.Cox(f"z + {terms}", **settings)}


def forest():
    from sksurv.ensemble import RandomSurvivalForest

    learner = RandomSurvivalForest(n_estimators=10, min_samples_leaf=5)
    return {"old": sm.Cox("z"), "new": sm.Estimator(learner, ["z", "x0", "x1", "x2"])}


@dataclass(frozen=True)
class Design:
    """A way to have no added value. For a real gain, the first `n_real` markers have an effect."""

    name: str
    scores: Callable[[], dict]
    n: int = 240
    effect: float = 0.6
    n_real: int = 1
    n_resamples: int = 100
    share: float = 1.0
    """Of the data sets, where each is slow."""
    competing: bool = False
    weighted: bool = False
    fading: bool = False
    gaps: bool = False
    """Whether 40% of x0 is missing, by z and by the outcome, and is imputed."""

    def cohort(self, rng, real):
        z, x = rng.normal(size=self.n), rng.normal(size=(76, self.n))
        gain = real * self.effect * x[: self.n_real].sum(axis=0)
        hazard = 0.15 * np.exp(0.6 * z + gain)
        time = rng.exponential(1 / hazard)
        if self.fading:  # z acts twice as strongly until time 0.5, and then not at all
            early = rng.exponential(np.exp(-0.6 * z) / hazard)
            time = np.where(early < 0.5, early, 0.5 + rng.exponential(np.exp(0.6 * z) / hazard))
        ends = [np.minimum(rng.exponential(1 / 0.3, self.n), 1.5), time]
        ends += [rng.exponential(np.exp(-0.4 * z) / 0.3)] * self.competing
        columns = {"time": np.min(ends, axis=0), "status": np.argmin(ends, axis=0), "z": z}
        columns |= {f"x{j}": values for j, values in enumerate(x)}
        columns["site"] = np.arange(self.n) % 20
        own = 0.15 * np.exp(0.6 * z)
        columns |= {"risk": -np.expm1(-own), "weight": rng.lognormal(0, 0.7, self.n)}
        # Too high and too spread out: the kind of copy that the NRI rewards.
        columns["copy"] = -np.expm1(-1.3 * hazard * (hazard / 0.15) ** 0.5)
        # As good as one another, unless x0 has an effect.
        for name, other in (("one", x[1]), ("other", x[2])):
            extra = gain if name == "other" else 0.0
            columns[name] = -np.expm1(-0.15 * np.exp(0.5 * z + 0.3 * other + extra))
        if self.gaps:
            odds = -0.6 + 0.7 * z + 0.8 * (columns["status"] == 1)
            columns["x0"] = np.where(rng.logistic(size=self.n) < odds, np.nan, x[0])
        return sm.Cohort(
            columns, time="time", event="status", event_values=1,
            competing_values=2 if self.competing else None,
            weights="weight" if self.weighted else None,
        )  # fmt: skip


def risks(*names):
    return lambda: {name: sm.Risk(name) for name in names}


DESIGNS = (
    Design("One noise marker", added("x0")),
    Design("One skewed noise marker", added("exp(x0)")),
    Design("10 noise markers", added(panel(10))),
    Design(
        "76 under a ridge", added(panel(76), ridge=50), 200, 0.5, 10, n_resamples=40, share=0.5
    ),
    Design("A forest", forest, effect=1.2, n_resamples=20, share=0.25),
    Design("A recalibrated copy of the reference", risks("risk", "copy")),
    Design(
        "A marker beside a changed form", added("x0", time_varying={"z": [0.5]}), fading=True,
        n_resamples=20, share=0.5,
    ),
    Design("Competing risks", added("x0"), 300, competing=True),
    Design("Sampling weights", added("x0"), 330, weighted=True),
    Design("Sampling weights and 10 markers", added(panel(10)), 330, weighted=True),
    Design("15 cases", added("x0"), 105),
    Design(
        "Three markers, each in its own model",
        lambda: {"old": sm.Cox("z")} | {f"x{j}": sm.Cox(f"z + x{j}") for j in range(3)},
    ),
    Design("Noise in 20 strata, against chance", lambda: sm.Cox("x0", strata="site"), 600),
    Design("Two equally good outside scores", risks("one", "other")),
    Design("One model of 5 noise terms, against chance", lambda: {"all": sm.Cox(panel(5))}, 400),
    Design("A noise marker with gaps, imputed", added("x0"), 450, gaps=True),
)  # fmt: skip


def rate(k, real, n_datasets):
    """The share of the data sets in which any claim is `better`, and their mean cases."""
    design, rng, found, cases = DESIGNS[k], np.random.default_rng([k, real]), [], []
    warnings.simplefilter("ignore", sm.SurvmarkWarning)
    for _ in range(round(n_datasets * design.share / (1 + 3 * real))):
        cohort = design.cohort(rng, real)
        options = {"n_resamples": design.n_resamples, "rng": rng, "n_jobs": 1}
        options["impute"] = design.gaps
        claims = sm.evaluate(cohort, design.scores(), 1, **options).claims()
        found.append((claims["finding"] == "better").any())
        cases.append(np.sum((cohort.status == 1) & (cohort.time <= 1)))
    row = {"design": design.name, "real_gain": real, "n": design.n, "cases": np.mean(cases)}
    row |= {"n_resamples": design.n_resamples, "n_datasets": len(found), "better": np.mean(found)}
    print(*row.values(), flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=400, help="with no gain; a quarter with")
    parser.add_argument("--only", default="", help="redo the designs with this in their name")
    options = parser.parse_args()
    chosen = [k for k, design in enumerate(DESIGNS) if options.only in design.name]
    with ProcessPoolExecutor() as pool:
        jobs = [pool.submit(rate, k, real, options.datasets) for k in chosen for real in (0, 1)]
        table = pd.DataFrame([job.result() for job in jobs])
    if options.only:
        table = pd.concat([pd.read_csv(FILE), table])
    table = table.drop_duplicates(["design", "real_gain"], keep="last")
    table.to_csv(FILE, index=False, float_format="%.4g")
    rows, table = [], table.set_index(["design", "real_gain"])
    for design in DESIGNS:
        null, real = (table.loc[design.name, gain] for gain in (0, 1))
        error = np.sqrt(0.05 * 0.95 / null["n_datasets"])
        shares = f"{null['better']:.1%}", f"{error:.1%}", f"{real['better']:.0%}"
        rows.append([design.name, f"{null['cases']:.0f}", *shares])
    header = ["No added value", "Cases", "Says “better”", "Monte Carlo error", "With a real gain"]
    publish("claims", markdown(header, rows), "behaviour.md")


if __name__ == "__main__":
    main()
