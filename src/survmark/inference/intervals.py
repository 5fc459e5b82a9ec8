"""From estimates and their spread to intervals, tests and bands."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from survmark.arrays import Floats
from survmark.inference.estimates import (
    Estimates,
    Row,
    band_critical_value,
    critical_value,
    mean_of_defined,
    standard_errors,
    wald,
)
from survmark.inference.options import Options


@dataclass(frozen=True, eq=False)
class Spread:
    """The sampling variation of some estimates: resampled values, a covariance, or neither."""

    draws: Floats | None = None
    covariance: Floats | None = None

    def se(self, n_columns: int) -> Floats:
        """Standard errors; NaN if nothing is known."""
        if self.draws is not None:
            return standard_errors(self.draws)
        if self.covariance is not None:
            return np.sqrt(np.abs(np.diag(self.covariance)))  # rounding can put a zero just below
        return np.full(n_columns, np.nan)

    def among(self, columns: list[int]) -> Floats:
        """The covariance of some columns, up to a factor."""
        if self.draws is None:
            assert self.covariance is not None
            return self.covariance[np.ix_(columns, columns)]
        deviations = np.nan_to_num(self.draws[:, columns] - mean_of_defined(self.draws[:, columns]))
        return deviations.T @ deviations


def summarise(
    rows: Sequence[Row],
    validation: str,
    estimate: Floats,
    spread: Spread,
    options: Options,
    *,
    shift: Floats | None = None,
    bands: bool = False,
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
    numbers = wald(estimate, se, scale, null - (0.0 if shift is None else shift), critical)
    if options.interval == "percentile" and spread.draws is not None:
        ends = np.full((2, len(rows)), np.nan)
        tail, known = (1 - options.confidence_level) / 2, ~np.isnan(se)
        ends[:, known] = np.nanquantile(spread.draws[:, known], [tail, 1 - tail], axis=0)
        if validation in ("cv", "jackknife"):  # a resample trains on fewer distinct subjects
            ends += estimate - mean_of_defined(spread.draws)
        numbers["lower"], numbers["upper"] = ends
    if bands and not np.isnan(se).all():
        wide = wald(estimate, se, scale, null, _band_criticals(rows, spread, options))
        numbers["band_lower"], numbers["band_upper"] = wide["lower"], wide["upper"]
    if shift is not None:
        for name in numbers.keys() - {"se", "p_value"}:
            numbers[name] = numbers[name] + shift
    labelled = (replace(row, validation=validation if row.refits else "fixed") for row in rows)
    return Estimates(tuple(labelled), numbers)


def _band_criticals(rows: Sequence[Row], spread: Spread, options: Options) -> Floats:
    families: dict[Row, list[int]] = {}
    for column, row in enumerate(rows):
        if row.quantity.measure in ("auc", "delta_auc"):
            families.setdefault(replace(row, horizon=0.0), []).append(column)
    critical = np.full(len(rows), np.nan)
    for columns in families.values():
        critical[columns] = band_critical_value(spread.among(columns), options.confidence_level)
    return critical
