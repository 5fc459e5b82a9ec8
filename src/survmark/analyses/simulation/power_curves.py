"""From rejections at each sample size to power curves, and to the n for a wanted power."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from survmark.inference.estimates import critical_value, results_table

SERIES = ["measure", "score", "reference", "horizon", "method", "validation"]
_Z = critical_value(0.95)


def power_table(counts: pd.DataFrame) -> pd.DataFrame:
    """The share of `rejections` in `n_datasets`, with Wilson's 95% interval."""
    counts = counts.reset_index(drop=True)
    size = counts["n_datasets"]
    power = counts["rejections"] / size
    variance, prior = power * (1 - power) / size, _Z**2 / size
    middle = (power + prior / 2) / (1 + prior)
    reach = _Z * np.sqrt(variance + prior / (4 * size)) / (1 + prior)
    numbers = {"estimate": power, "se": variance**0.5, "lower": middle - reach}
    numbers["upper"] = middle + reach
    kept = {name: counts[name] for name in (*SERIES, "n", "n_datasets", "n_failed")}
    return results_table(kept | numbers | {"events": counts["events"] / size})


def sample_sizes(table: pd.DataFrame, target: float) -> pd.DataFrame:
    """For each test of a `power_table`: the n for the target, with 95% Monte Carlo limits."""
    rows = []
    for (measure, score), curve in table.groupby(["measure", "score"], sort=False):
        n, lower, upper = np.ceil(_crossing(curve, target))
        events = np.ceil(n * (curve["events"] / curve["n"]).iloc[-1])
        rows.append((measure, score, target, n, lower, upper, events))
    columns = ["measure", "score", "power", "n", "lower", "upper", "events"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[3:], "Int64"))


def _crossing(curve: pd.DataFrame, target: float) -> tuple[float, float, float]:
    """Probit power is nearly linear in sqrt(n): fit it to two points on each side of the target.

    Nothing is extrapolated, so a curve that does not cross the target gives NaN.
    """
    below = np.flatnonzero(curve["estimate"] < target)
    if not below.size or below[-1] == len(curve) - 1:
        return np.nan, np.nan, np.nan
    near = curve.iloc[max(below[-1] - 1, 0) : below[-1] + 3]
    size, root = near["n_datasets"].to_numpy(), np.sqrt(near["n"].to_numpy())
    power = (near["estimate"].to_numpy() * size + 0.5) / (size + 1)
    probit = ndtri(power)
    weight = size * np.exp(-(probit**2)) / (2 * np.pi * power * (1 - power))
    centre, level = np.average(root, weights=weight), np.average(probit, weights=weight)
    spread = weight @ (root - centre) ** 2
    slope = weight @ ((root - centre) * probit) / spread
    if slope <= 0:
        return np.nan, np.nan, np.nan
    offset = (ndtri(target) - level) / slope
    margin = _Z * np.sqrt(1 / weight.sum() + offset**2 / spread) / slope
    found = centre + offset
    return found**2, max(found - margin, 0) ** 2, (found + margin) ** 2
