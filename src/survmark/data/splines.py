"""Restricted cubic splines (Harrell, Regression Modeling Strategies, 2015, section 2.4)."""

import numpy as np

from survmark.arrays import Floats


def harrell_knots(values: Floats, k: int) -> Floats:
    """`k` knots at Harrell's quantiles of the last axis: (..., n) gives (..., k).

    The quantiles are evenly spaced from 10% to 90% for three knots, from 5% to 95% for four to
    six, and from 2.5% to 97.5% for more. From 20 to 99 values, the outer knots are the fifth
    smallest and fifth largest. Tied values can give tied knots: see `distinct_knots`.
    """
    outer = 0.1 if k == 3 else 0.05 if k <= 6 else 0.025
    ordered = np.sort(values, axis=-1)
    n = ordered.shape[-1]
    positions = (outer + (1 - 2 * outer) * np.arange(k) / (k - 1)) * (n - 1)
    if 20 <= n < 100 and positions[1] > 4:
        positions[0], positions[-1] = 4, n - 5
    below = positions.astype(np.intp)
    low, high = ordered[..., below], ordered[..., np.minimum(below + 1, n - 1)]
    knots: Floats = low + (positions - below) * (high - low)
    return knots


def distinct_knots(values: Floats, k: int) -> Floats:
    """Harrell's knots for one variable, or where they tie, those of its distinct values.

    A variable with at most `k` distinct values gets a knot at each.
    """
    unique = np.unique(values)
    if len(unique) <= k:
        return unique
    knots = harrell_knots(values, k)
    return knots if (knots[1:] > knots[:-1]).all() else harrell_knots(unique, k)


def anonymous_knots(values: Floats, k: int) -> Floats:
    """`distinct_knots`, with any knot that is one subject's value moved to lie between values.

    It moves to the mean of that value and the two next to it, or if these are evenly
    spaced, half-way to the next. Like the knots themselves, this does not depend on the unit.
    """
    knots = distinct_knots(values, k)
    private = [j for j, knot in enumerate(knots) if np.count_nonzero(values == knot) == 1]
    if len(knots) < 3 or not private:
        return knots
    unique, gaps = np.unique(values), np.diff(knots, prepend=-np.inf, append=np.inf)
    for j in private:
        at, knot = int(unique.searchsorted(knots[j])), knots[j]
        near = unique[max(at - 1, 0) : at + 2]
        moved = near.mean()
        if abs(moved - knot) < 1e-6 * np.ptp(near):
            moved = near[1:].mean()
        knots[j] = np.clip(moved, knot - gaps[j] / 3, knot + gaps[j + 1] / 3)
    return knots


def rcs_basis(values: Floats, knots: Floats) -> Floats:
    """The k - 1 columns of the spline: values (..., n) and knots (..., k) give (..., k - 1, n).

    The first is x. With knots t and P(u) = max(u, 0)^3, column j + 1 is

        [P(x - t_j) - P(x - t_{k-1}) (t_k - t_j) / (t_k - t_{k-1})
                    + P(x - t_k) (t_{k-1} - t_j) / (t_k - t_{k-1})] / (t_k - t_1)^2.

    These columns are not finite where the last two knots tie.
    """
    t, x = knots[..., None], values[..., None, :]
    early, before_last, last = t[..., :-2, :], t[..., -2:-1, :], t[..., -1:, :]

    def cubes(at: Floats, factor: Floats) -> Floats:
        past: Floats = np.maximum(x, at)
        past -= at
        cubed = past * factor
        cubed *= np.square(past, out=past)
        return cubed

    with np.errstate(divide="ignore", invalid="ignore"):
        scale, ratio = (last - t[..., :1, :]) ** -2.0, (last - early) / (last - before_last)
        bends = cubes(early, scale)
        bends -= cubes(before_last, scale * ratio)
        bends += cubes(last, scale * (ratio - 1))
    return np.concatenate([np.broadcast_to(x, (*bends.shape[:-2], *x.shape[-2:])), bends], axis=-2)
