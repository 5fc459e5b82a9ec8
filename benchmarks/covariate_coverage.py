"""Bias and coverage of `covariate_roc` in a design with two-peaked errors and a known truth.

python benchmarks/covariate_coverage.py [data sets] [resamples] [n] [scale]
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import survmark as sm

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from simulation.two_peaks import SETTINGS, sample, true_curve, true_table

BAND_AT = (0.5, 0.8, 0.9)  # specificities


def one_data_set(seed: int, n_resamples: int, n: int, scale: str) -> pd.DataFrame:
    """Each estimate of one data set, with its limits."""
    result = sm.covariate_roc(
        sample(n, seed), "y", **SETTINGS, scale=scale, n_resamples=n_resamples, rng=seed
    )
    curves = result.curves().rename(columns={"sensitivity": "estimate"})
    curves = curves[curves["specificity"].isin(BAND_AT)].assign(measure="sensitivity")
    return pd.concat([result.table(), curves], ignore_index=True)


def main(
    n_data_sets: int = 400, n_resamples: int = 200, n: int = 500, scale: str = "normal-scores"
) -> None:
    warnings.simplefilter("ignore", sm.SurvmarkWarning)
    runs = [one_data_set(seed, n_resamples, n, scale) for seed in range(n_data_sets)]
    rows = runs[0][["measure", "definition", "profile", "horizon", "specificity"]]
    points = runs[0][runs[0]["measure"] == "sensitivity"].itertuples()
    bands = [
        np.interp(p.specificity, *true_curve(p.x1, p.x2, p.definition, p.horizon)[:2])
        for p in points
    ]
    truth = np.r_[true_table(), bands]
    estimate, se, lower, upper = (
        np.array([run[column] for run in runs]) for column in ("estimate", "se", "lower", "upper")
    )
    summary = rows.assign(
        truth=truth,
        bias=estimate.mean(axis=0) - truth,
        sd=estimate.std(axis=0, ddof=1),
        mean_se=se.mean(axis=0),
        coverage=((lower <= truth) & (truth <= upper)).mean(axis=0),
    )
    print(summary.to_string(index=False, float_format="{:.3f}".format, na_rep=""))
    by_measure = summary.assign(bias=summary["bias"].abs()).groupby("measure")
    print(by_measure.agg({"bias": "max", "coverage": ["min", "mean", "max"]}).round(3))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:4]), *sys.argv[4:])
