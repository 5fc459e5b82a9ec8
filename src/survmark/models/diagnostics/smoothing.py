"""The trend in a cloud of residuals, as numbers that hold no subject's own values."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from scipy.optimize import brentq

from survmark.arrays import Floats, Indices
from survmark.data.small_groups import FEWEST_IN_A_MEAN, round_grid

DEGREES_OF_FREEDOM = 4
_CELLS = 20_000  # rows this close together, as a share of the range, are averaged first
_CURVE_POINTS = 101
_MAX_BINS = 20
_BIN_ROWS = 15  # aimed for


@dataclass(frozen=True, eq=False)
class Trends:
    """Residuals against a marker or time, for each term."""

    curves: pd.DataFrame
    """`term, x, smooth`: a smoothing spline, at round values of all but the most extreme x."""
    bins: pd.DataFrame
    """`term, x, mean, se, n`: means in groups by quantile of x, of five rows or more."""

    @classmethod
    def of(cls, clouds: Iterable[tuple[str, Floats, Floats, Floats]]) -> "Trends":
        """Summarise clouds given as the term, x, the residuals and their weights."""
        curves, bins = [], []
        for term, x, y, weights in clouds:
            if not np.ptp(x):
                continue
            n_bins = min(max(x.size // _BIN_ROWS, 1), _MAX_BINS)
            edges, grid = (
                np.quantile(x, np.arange(1, n_bins) / n_bins),
                round_grid(x, _CURVE_POINTS),
            )
            smooth = smoothing_spline(x, y, weights, grid)
            curves += [(term, *point) for point in zip(grid, smooth, strict=True)]
            bins += [(term, *row) for row in _bins(np.searchsorted(edges, x), x, y, weights)]
        return cls(
            pd.DataFrame(curves, columns=["term", "x", "smooth"]),
            pd.DataFrame(bins, columns=["term", "x", "mean", "se", "n"]),
        )


def smoothing_spline(x: Floats, y: Floats, weights: Floats, at: Floats) -> Floats:
    """The cubic smoothing spline with four degrees of freedom, as R's `smooth.spline(df = 4)`.

    It minimises the weighted squared error plus a multiple of the integrated squared second
    derivative, with the multiple that gives the smoother that trace (Hastie and Tibshirani 1990).
    """
    start, span = x.min(), np.ptp(x)
    x, weights = (x - start) / span, weights / weights.sum()
    cell = (x * _CELLS).astype(np.intp)
    sums = np.array([np.bincount(cell, values) for values in (weights, weights * x, weights * y)])
    weights, x, y = sums[:, sums[0] > 0]
    x, y = np.minimum(x / weights, 1.0), y / weights
    # Knots where the data are and evenly across the range, but never so close as to lose digits.
    dense = np.interp(np.linspace(0, 1, 41), np.cumsum(weights), x)
    knots = np.unique(np.r_[dense, np.linspace(0, 1, 21)].round(3))
    basis = BSpline(np.pad(knots, 3, "edge"), np.eye(knots.size + 2), 3)
    values, widths = basis(x), np.diff(knots)
    gram = (values.T * weights) @ values
    # Two-point Gauss quadrature is exact for the squared second derivative.
    gauss = knots[:-1] + widths * (0.5 + np.array([[-0.5], [0.5]]) / np.sqrt(3))
    bends = basis(gauss.ravel(), 2)
    roughness = (bends.T * np.tile(widths / 2, 2)) @ bends

    def excess(log_penalty: float) -> float:
        smoother = np.linalg.solve(gram + np.exp(log_penalty) * roughness, gram)
        return float(np.trace(smoother)) - DEGREES_OF_FREEDOM - 1e-4

    lightest, heaviest = -32.0, -2.0
    log_penalty = (
        lightest if excess(lightest) <= 0 else brentq(excess, lightest, heaviest, xtol=1e-5)
    )
    fit = np.linalg.solve(gram + np.exp(log_penalty) * roughness, values.T @ (weights * y))
    return np.asarray(basis((at - start) / span) @ fit)


def _bins(
    group: Indices, x: Floats, y: Floats, weights: Floats
) -> list[tuple[float, float, float, int]]:
    size = np.bincount(group)
    share = weights / np.bincount(group, weights)[group]
    centre, mean = np.bincount(group, share * x), np.bincount(group, share * y)
    variance = np.bincount(group, (share * (y - mean[group])) ** 2) * size / np.maximum(size - 1, 1)
    rows = zip(*(part.tolist() for part in (centre, mean, np.sqrt(variance), size)), strict=True)
    return [row for row in rows if row[-1] >= FEWEST_IN_A_MEAN]
