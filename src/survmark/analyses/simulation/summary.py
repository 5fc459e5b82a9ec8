"""Performance over data sets, with Monte Carlo errors (Morris, White and Crowther 2019)."""

import numpy as np
import pandas as pd

from survmark.analyses.simulation.replicates import LABELS, NUMBERS
from survmark.inference.estimates import results_table

_ROUNDING = 1e-9


def summarise_datasets(datasets: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """A row for each estimate, over the data sets in which it is defined."""
    datasets = datasets.reindex(columns=[*LABELS, *NUMBERS, "truth", "truth_mcse"])
    truth, lower, upper = (datasets[name] for name in ("truth", "lower", "upper"))
    covered = (lower - _ROUNDING <= truth) & (truth <= upper + _ROUNDING)
    scored = datasets.assign(
        truth=truth.where(datasets["estimate"].notna()),
        bias=datasets["estimate"] - truth,
        coverage=covered.astype(float).where(truth.notna() & lower.notna()),
        power=(datasets["p_value"] < alpha).astype(float).where(datasets["p_value"].notna()),
    )
    groups = scored.groupby(LABELS, sort=False, dropna=False)
    numbers = groups[["estimate", "se", "lower", "upper", "truth", "bias", "coverage", "power"]]
    mean, error, used = numbers.mean(), numbers.sem(), groups["estimate"].count()
    spread, fixed_error = groups["estimate"].std(), groups["truth_mcse"].first()
    columns = {
        **mean[["estimate", "se", "lower", "upper", "truth", "bias"]],
        "empirical_se": spread,
        **mean[["coverage", "power"]],
        "n_used": used,
        "truth_mcse": fixed_error.fillna(error["truth"]),
        "estimate_mcse": error["estimate"],
        "bias_mcse": np.hypot(error["bias"], fixed_error.fillna(0)),
        "empirical_se_mcse": spread / np.sqrt(2 * (used - 1).clip(lower=1)),
        **{f"{name}_mcse": error[name] for name in ("se", "coverage", "power")},
    }
    table = pd.DataFrame(columns).reset_index()
    if table["threshold"].isna().all():
        del table["threshold"]
    return results_table({str(name): column for name, column in table.items()})
