"""From estimates and their spread to intervals, tests and bands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import exprel

from survmark.arrays import Flags, Floats
from survmark.inference.estimates import (
    Estimates,
    Row,
    band_critical_value,
    central_moment,
    critical_value,
    mean_of_defined,
    wald,
)
from survmark.inference.options import Options

_MOST_GROWTH = 1 / 3  # the largest |a| in `_skew_factors`


@dataclass(frozen=True, eq=False)
class Spread:
    """The sampling variation of some estimates: resampled values, a covariance, or neither."""

    draws: Floats | None = None
    covariance: Floats | None = None

    def se(self, n_columns: int) -> Floats:
        """Standard errors; NaN if nothing is known."""
        if self.draws is not None:
            return np.sqrt(central_moment(self.draws, 2))
        if self.covariance is not None:
            return np.sqrt(np.abs(np.diag(self.covariance)))  # rounding can put a zero just below
        return np.full(n_columns, np.nan)

    def covariance_of(self, columns: list[int]) -> Floats:
        """The covariance of some columns, up to a factor."""
        if self.draws is None:
            assert self.covariance is not None
            return self.covariance[np.ix_(columns, columns)]
        deviations = np.nan_to_num(self.draws[:, columns] - mean_of_defined(self.draws[:, columns]))
        return deviations.T @ deviations


class Adjustment(NamedTuple):
    """How `interval="adjusted"` departs from Wald's interval, for each row."""

    skewed: Flags
    """Whether the interval follows the skewness of the resamples."""
    variance: Floats
    """Added to the variance of the resamples."""

    def plus_error(self, error: Floats) -> "Adjustment":
        """With the square of `error` added to the variance."""
        return self._replace(variance=self.variance + np.nan_to_num(error) ** 2)


def summarise(
    rows: Sequence[Row],
    validation: str,
    estimate: Floats,
    spread: Spread,
    options: Options,
    *,
    shift: Floats | None = None,
    bands: bool = False,
    adjustment: Adjustment | None = None,
) -> Estimates:
    """Intervals and tests for `estimate`, all moved by `shift` (an optimism correction).

    With `bands`, the AUC and its differences also get limits that hold at all horizons at once.
    """
    scale = np.array([row.quantity.scale for row in rows])
    # A model's accuracy on its own data is above chance even for noise, so it gets no test.
    null = np.array(
        [row.quantity.null if row.reference or not row.refits else None for row in rows], float
    )
    se = np.where(np.isnan(estimate), np.nan, spread.se(len(rows)))
    critical = critical_value(options.confidence_level)
    null -= 0.0 if shift is None else shift
    factor = np.ones((2, len(rows)))
    if options.interval == "adjusted" and adjustment is not None and spread.draws is not None:
        factor = np.where(adjustment.skewed, _skew_factors(spread.draws, se, critical), 1.0)
        factor = np.sqrt(factor**2 + adjustment.variance / np.fmax(se, 1e-12) ** 2)

    def limits(critical: Floats | float) -> dict[str, Floats]:
        below = above = wald(estimate, se * factor[0], scale, null, critical)
        if (factor[0] != factor[1]).any():
            above = wald(estimate, se * factor[1], scale, null, critical)
        p_value = np.where(estimate > null, below["p_value"], above["p_value"])
        return below | {"se": se, "upper": above["upper"], "p_value": p_value}

    numbers = limits(critical)
    if options.interval == "percentile" and spread.draws is not None:
        ends = np.full((2, len(rows)), np.nan)
        tail, known = (1 - options.confidence_level) / 2, ~np.isnan(se)
        ends[:, known] = np.nanquantile(spread.draws[:, known], [tail, 1 - tail], axis=0)
        if validation in ("cv", "jackknife"):  # a resample trains on fewer distinct subjects
            ends += estimate - mean_of_defined(spread.draws)
        numbers["lower"], numbers["upper"] = ends
    if bands and not np.isnan(se).all():
        wide = limits(_band_criticals(rows, spread, options))
        numbers["band_lower"], numbers["band_upper"] = wide["lower"], wide["upper"]
    if shift is not None:
        for name in numbers.keys() - {"se", "p_value"}:
            numbers[name] = numbers[name] + shift
    labelled = (replace(row, validation=validation if row.refits else "fixed") for row in rows)
    return Estimates(tuple(labelled), numbers)


def _skew_factors(draws: Floats, se: Floats, critical: float) -> Floats:
    """(2, columns): what the standard error is multiplied by below each estimate, and above.

    A fitted model's gain is less precise the larger it is, which skews its resamples. If the
    standard error at a value x is se + a (x - estimate), the limit for the normal quantile z is
    estimate + se (exp(a z) - 1) / a. Theory puts a between 1/3 and 2/3 of the skewness; this
    takes 1/2.
    """
    with np.errstate(all="ignore"):
        growth = np.nan_to_num(central_moment(draws, 3) / se**3 / 2) * (se > 1e-12)
    return np.asarray(
        exprel(np.outer([-critical, critical], growth.clip(-_MOST_GROWTH, _MOST_GROWTH)))
    )


def _band_criticals(rows: Sequence[Row], spread: Spread, options: Options) -> Floats:
    families: dict[Row, list[int]] = {}
    for column, row in enumerate(rows):
        if row.quantity.measure in ("auc", "delta_auc"):
            families.setdefault(replace(row, horizon=0.0), []).append(column)
    critical = np.full(len(rows), np.nan)
    for columns in families.values():
        critical[columns] = band_critical_value(
            spread.covariance_of(columns), options.confidence_level
        )
    return critical
