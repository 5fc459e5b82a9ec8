"""Estimates with their intervals and tests, and the one results table."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri

from survmark.arrays import Flags, Floats
from survmark.measures.measure import Quantity, Scale

COLUMNS = (
    "measure", "score", "reference", "horizon", "method", "validation",
    "estimate", "se", "lower", "upper", "p_value",
)  # fmt: skip
_TEXT_COLUMNS = ("measure", "score", "reference", "method", "validation")
# Each scale's transform, its derivative and its inverse.
_SCALES: dict[Scale, tuple[Callable[[Any], Any], ...]] = {
    "logit": (logit, lambda p: 1 / (p * (1 - p)), expit),
    "log": (np.log, np.reciprocal, np.exp),
    "root": (np.sqrt, lambda x: 0.5 / np.sqrt(x), lambda end: np.maximum(end, 0) ** 2),
    "positive": (np.positive, np.ones_like, lambda end: np.maximum(end, 0)),
}


@dataclass(frozen=True)
class Row:
    """What one line of the results table is about."""

    quantity: Quantity
    score: str
    reference: str
    horizon: float
    """Infinite for a measure over the whole follow-up; NaN in the table."""
    refits: bool
    """Whether a score of it is fitted on these subjects, and so again in each resample."""
    validation: str = ""

    @property
    def group(self) -> str:
        """Its subgroup; empty for everyone."""
        return str(dict(self.quantity.labels).get("group", ""))

    def minus(self, other: "Row") -> "Row":
        """The row of a paired difference."""
        name = f"delta_{self.quantity.measure}"
        quantity = replace(
            self.quantity,
            measure=name,
            scale="linear",
            null=0.0,
            bias=0.0,
            per_event=self.quantity.difference_per_event,
        )
        return Row(quantity, self.score, other.score, self.horizon, self.refits or other.refits)


@dataclass(frozen=True, eq=False)
class Estimates:
    """Rows, and numeric columns of the same length: `estimate`, `se`, and so on."""

    rows: tuple[Row, ...]
    numbers: Mapping[str, Floats]

    @classmethod
    def join(cls, parts: Sequence["Estimates"]) -> "Estimates":
        """One after another. A column that a part lacks is NaN there."""
        names = dict.fromkeys(name for part in parts for name in part.numbers)
        numbers = {
            name: np.concatenate([p.numbers.get(name, np.full(len(p.rows), np.nan)) for p in parts])
            for name in names
        }
        return cls(tuple(row for part in parts for row in part.rows), numbers)

    def where(self, keep: Callable[[Row], bool] | Flags) -> "Estimates":
        """The rows that pass."""
        at = np.flatnonzero([keep(row) for row in self.rows] if callable(keep) else keep)
        numbers = {name: values[at] for name, values in self.numbers.items()}
        return Estimates(tuple(self.rows[k] for k in at), numbers)

    def blank(self, rows: Flags, keep: Collection[str] = ()) -> "Estimates":
        """With NaN in these rows, in all columns but those to `keep`."""
        numbers = {
            name: values if name in keep else np.where(rows, np.nan, values)
            for name, values in self.numbers.items()
        }
        return Estimates(self.rows, numbers)

    def replaced(self, rows: Flags, other: "Estimates") -> "Estimates":
        """With the numbers of `other` in these rows."""
        numbers = {
            name: np.where(rows, other.numbers[name], own) for name, own in self.numbers.items()
        }
        return Estimates(self.rows, numbers)

    def table(self) -> pd.DataFrame:
        """The results table."""
        columns: dict[str, Any] = {
            "measure": [row.quantity.measure for row in self.rows],
            "score": [row.score for row in self.rows],
            "reference": [row.reference for row in self.rows],
            "horizon": [row.horizon if row.horizon < np.inf else np.nan for row in self.rows],
            "method": [row.quantity.method for row in self.rows],
            "validation": [row.validation for row in self.rows],
        }
        labels = [dict(row.quantity.labels) for row in self.rows]
        for name, example in {k: v for label in labels for k, v in label.items()}.items():
            empty = "" if isinstance(example, str) else np.nan
            columns[name] = [label.get(name, empty) for label in labels]
        return results_table(columns | dict(self.numbers))


def results_table(columns: Mapping[str, Any]) -> pd.DataFrame:
    """The standard columns, empty where not given, and then any others."""
    standard = {name: "" if name in _TEXT_COLUMNS else np.nan for name in COLUMNS}
    return pd.DataFrame(standard | dict(columns), copy=True)


def mean_of_defined(values: Floats, weights: Floats | None = None) -> Floats:
    """The mean along the first axis, leaving out NaN."""
    defined = ~np.isnan(values)
    used = np.broadcast_to(1.0 if weights is None else weights, values.shape)
    total = (values if weights is None else values * weights).sum(axis=0, where=defined)
    with np.errstate(invalid="ignore"):
        return np.asarray(total / used.sum(axis=0, where=defined))


def central_moment(draws: Floats, order: Literal[2, 3]) -> Floats:
    """Each column's sum of (x - mean) ** order over n - 1, leaving out failed resamples."""
    mean, count = mean_of_defined(draws), len(draws) - np.isnan(draws).sum(axis=0)
    total = np.zeros(draws.shape[1])
    for part in np.array_split(draws, 1 + draws.size // 50_000):  # no copy of all the draws
        error = part - mean
        total += np.nansum(error * error * (error if order == 3 else 1.0), axis=0)
    return np.asarray(total / np.where(count > 1, count - 1, np.nan))


def wald(
    estimate: Floats, se: Floats, scale: Any, null: Floats | float, critical: Floats | float
) -> dict[str, Floats]:
    """Intervals of `critical` standard errors, and two-sided tests, on each estimate's `Scale`.

    An estimate outside its scale's range falls back to linear. A rate of 0 or 1, or an estimate
    away from its null, that is the same in every resample gets no interval and no test.
    """
    on_edge = (scale == "logit") & (np.abs(estimate - 0.5) > 0.5 - 1e-9) & (se < 1e-9)
    constant = (se < 1e-12) & (np.abs(estimate - null) >= 1e-12)
    spread = np.where(on_edge | constant, np.nan, se)
    with np.errstate(all="ignore"):
        ends = np.stack([estimate - critical * spread, estimate + critical * spread])
        distance = np.abs(estimate - null)
        for name, (forward, slope, inverse) in _SCALES.items():
            on = (scale == name) & (estimate > 0) & (estimate < (1 if name == "logit" else np.inf))
            if on.any():
                centre, margin = forward(estimate), critical * spread * slope(estimate)
                ends = np.where(on, inverse(np.stack([centre - margin, centre + margin])), ends)
                distance = np.where(on, np.abs(centre - forward(null)) / slope(estimate), distance)
        # Two scores that agree in every resample differ by rounding alone, so p = 1.
        z = np.where((distance < 1e-12) & (spread >= 0), 0.0, distance / spread)
    lower, upper = ends
    return {"estimate": estimate, "se": se, "lower": lower, "upper": upper, "p_value": 2 * ndtr(-z)}


def critical_value(confidence_level: float) -> float:
    """The normal quantile of a two-sided interval."""
    return float(ndtri(0.5 + confidence_level / 2))


def band_critical_value(covariance: Floats, confidence_level: float) -> float:
    """How many standard errors cover correlated normal estimates all at once."""
    varying = np.flatnonzero(np.diag(covariance) > 0)
    if varying.size < 2:
        return critical_value(confidence_level)
    part = np.nan_to_num(covariance[np.ix_(varying, varying)])
    values, vectors = np.linalg.eigh(part / np.sqrt(np.outer(np.diag(part), np.diag(part))))
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    # Monte Carlo integration, not resampling, so the seed is fixed.
    normal = np.random.default_rng(0).standard_normal((20_000, varying.size)) @ root
    simulated = float(np.quantile(np.abs(normal).max(axis=1), confidence_level))
    return max(simulated, critical_value(confidence_level))
