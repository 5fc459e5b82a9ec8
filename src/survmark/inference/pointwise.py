"""Pointwise bands for many curves, without keeping the resamples."""

import numpy as np
from numpy.typing import NDArray

from survmark.arrays import Floats
from survmark.inference.estimates import critical_value, wald

_UNIT = 2.0**-20  # the squares of a million resamples then fit in 63 bits


class PointwiseBands:
    """Running sums over resampled curves of proportions, (curves, points).

    The scale is arcsin(sqrt(p)), on which the spread stays finite at 0 and 1. The sums are of
    whole numbers, so the size of the blocks cannot change them.
    """

    def __init__(self, estimate: Floats) -> None:
        self._centre = _angle(estimate)
        self._sums = np.zeros((len(estimate), 3, estimate.shape[1]), np.int64)

    def summary(self, curve: int, draws: Floats) -> NDArray[np.int64]:
        """Of a block of resamples of one curve, (B, points), leaving out any with NaN."""
        deviations = (_angle(draws) - self._centre[curve]) / _UNIT
        whole = np.rint(deviations[~np.isnan(deviations).any(axis=1)]).astype(np.int64)
        count = np.full(whole.shape[1], len(whole))
        return np.stack([count, whole.sum(axis=0), (whole * whole).sum(axis=0)])

    def add(self, curve: int, summary: NDArray[np.int64]) -> None:
        """Count in a block."""
        self._sums[curve] += summary

    def limits(self, confidence_level: float) -> tuple[Floats, Floats]:
        """The lower and upper limits; NaN with fewer than two resamples."""
        count, total, squares = self._sums.astype(float).transpose(1, 0, 2)
        count[count < 2] = np.nan
        se = _UNIT * np.sqrt(np.maximum(squares - total**2 / count, 0) / (count - 1))
        ends = wald(self._centre, se, "linear", np.nan, critical_value(confidence_level))
        lower, upper = (np.sin(ends[end].clip(0, np.pi / 2)) ** 2 for end in ("lower", "upper"))
        return lower, upper


def _angle(proportions: Floats) -> Floats:
    return np.asarray(np.arcsin(np.sqrt(proportions.clip(0, 1))))
