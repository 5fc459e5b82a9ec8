"""The transformation G and the error law in G(T) = u + error, given the index u."""

from typing import NamedTuple

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.kernels.compile import kernel
from survmark.kernels.interpolation import add_to_grid, read_grid, smooth
from survmark.kernels.linear import dot
from survmark.kernels.risk_sets import RiskSets

_BINS = 256


class Tabulated(NamedTuple):
    """A block of functions, each on its own even grid and level beyond it."""

    origin: Floats
    step: Floats
    values: Floats
    """(B, points)."""


@kernel
def evaluate(function: Tabulated, offset: Floats, u: Floats) -> Floats:
    """(B, n): each function at its `offset` less each of its `u`."""
    result = np.empty(u.shape)
    for b in range(u.shape[0]):
        table, start = function.values[b], offset[b] - function.origin[b]
        per_unit = 1.0 / function.step[b]
        for i in range(u.shape[1]):
            result[b, i] = read_grid(table, (start - u[b, i]) * per_unit)
    return result


@kernel
def time_grid(
    sets: RiskSets, counts: Floats, clock: Floats, margin: float, most: int
) -> tuple[Indices, Indices]:
    """Up to `most` event times, evenly spaced on the `clock`, and their number in each row.

    They span the events that `margin` subjects outlast, less `margin - 1` at each end. A time is
    given as the first row past its events, and the last is repeated to fill the row.
    """
    size, n = counts.shape
    stops, n_points = np.zeros((size, most), np.intp), np.zeros(size, np.intp)
    events = np.empty(sets.end.size)
    for b in range(size):
        outlasting, row, total = 0.0, n, 0.0
        for g in range(events.size - 1, -1, -1):
            while row > sets.end[g]:
                row -= 1
                outlasting += counts[b, row]
            events[g] = 0.0
            if outlasting >= margin:
                for i in range(sets.begin[g], sets.end[g]):
                    events[g] += counts[b, i]
            total += events[g]
        first, last, seen = events.size, -1, 0.0
        for g in range(events.size):
            if events[g] > 0 and seen + events[g] >= margin and total - seen >= margin:
                first, last = min(first, g), g
            seen += events[g]
        if last < first:
            continue
        g, low, high = first, clock[b, sets.end[first]], clock[b, sets.end[last]]
        for m in range(most):
            while g < last and clock[b, sets.end[g]] < low + (high - low) * m / (most - 1) - 1e-9:
                g += 1
            if m == 0 or sets.end[g] != stops[b, n_points[b] - 1]:
                stops[b, n_points[b]] = sets.end[g]
                n_points[b] += 1
        for m in range(n_points[b], most):
            stops[b, m] = stops[b, m - 1]
    return stops, n_points


@kernel
def chain_increments(
    u: Floats, weights: Floats, censored: Flags, stops: Indices, n_points: Indices,
    bandwidth: float, old_u: Floats, old_level: Floats, old_survival: Tabulated,
) -> Floats:  # fmt: skip
    """G at the grid times, (B, most), from 0 at the first (after Chen 2002).

    Subjects whose indices differ by G(t') - G(t) are as likely to outlast t' and t. One who is
    censored earlier counts by its chance of doing so under the old fit, whose G is `old_level`.
    """
    size, n = u.shape
    result, place, scaled = np.zeros(stops.shape), np.empty(n), np.empty(n)
    hidden = np.empty(n, np.intp)
    for b in range(size):
        weight, table = weights[b], old_survival.values[b]
        origin, per_unit = old_survival.origin[b], 1.0 / old_survival.step[b]
        low, high = np.inf, -np.inf
        for i in range(n):
            if weight[i] > 0:
                low, high = min(low, u[b, i]), max(high, u[b, i])
        width, everyone = (high - low) / (_BINS - 1), np.zeros(_BINS)
        for i in range(n):
            place[i] = (u[b, i] - low) / width
            add_to_grid(everyone, place[i], weight[i])
        followed, earlier, row, n_hidden = everyone.copy(), everyone, 0, 0
        for m in range(n_points[b]):
            for i in range(row, stops[b, m]):
                if weight[i] > 0:
                    add_to_grid(followed, place[i], -weight[i])
                    if censored[i]:
                        own = read_grid(table, (old_level[b, i] - old_u[b, i] - origin) * per_unit)
                        hidden[n_hidden], scaled[i] = i, weight[i] / own
                        n_hidden += own > 1e-12
            row, surviving = stops[b, m], followed.copy()
            for k in range(n_hidden):
                i = hidden[k]
                chance = read_grid(table, (old_level[b, row] - old_u[b, i] - origin) * per_unit)
                add_to_grid(surviving, place[i], scaled[i] * chance)
            if m > 0:
                shift = _best_shift(everyone, earlier, surviving, bandwidth / width)
                result[b, m] = result[b, m - 1] + width * shift
            earlier = surviving
        for m in range(max(n_points[b], 1), stops.shape[1]):
            result[b, m] = result[b, m - 1]
    return result


@kernel
def _best_shift(everyone: Floats, earlier: Floats, later: Floats, bandwidth: float) -> float:
    """The g >= 0, in bins, that maximises the sum of (later_i - earlier_j) Phi(u_i - u_j - g)."""
    margin = int(5 * bandwidth) + 2 if bandwidth < _BINS / 6 else _BINS - 1
    excess = np.zeros(_BINS + margin)
    for lag in range(-margin, _BINS):
        ahead, behind, count = max(lag, 0), max(-lag, 0), _BINS - abs(lag)
        excess[lag + margin] = dot(later[ahead : ahead + count], everyone[behind:]) - dot(
            everyone[ahead : ahead + count], earlier[behind:]
        )
    excess = smooth(excess, bandwidth)[margin:]
    # The objective is the tail sum of `excess`, so it peaks where that rises through zero.
    shift, peak, tail, slack = _BINS - 1.0, 0.0, 0.0, 1e-12 * dot(everyone, everyone)
    for lag in range(_BINS - 2, -1, -1):
        left, right = excess[lag], excess[lag + 1]
        if left <= 0 < right:
            part = right / (right - left)
            if tail + part * right / 2 > peak + slack:
                shift, peak = lag + 1 - part, tail + part * right / 2
        tail += (left + right) / 2
    return 0.0 if tail > peak + slack else shift


@kernel
def jump_points(residuals: Floats, curve: Floats) -> tuple[Floats, Floats]:
    """Where a block of step functions fall, and their values halfway down each step.

    Tied residuals make one step. The first and last points hold the levels before and after.
    """
    size, n = residuals.shape
    knots, values = np.empty((size, n + 2)), np.empty((size, n + 2))
    for b in range(size):
        k, top = 0, 1.0
        for i in range(n):
            if curve[b, i + 1] < curve[b, i]:
                if k == 0 or residuals[b, i] != knots[b, k]:
                    k, top = k + 1, curve[b, i]
                knots[b, k], values[b, k] = residuals[b, i], (top + curve[b, i + 1]) / 2
        gap = (knots[b, k] - knots[b, 1]) / (2 * k) if k > 1 else np.nan
        knots[b, 0], values[b, 0] = knots[b, 1] - gap, 1.0
        for rest in range(k + 1, n + 2):
            knots[b, rest], values[b, rest] = knots[b, k] + gap, curve[b, n]
    return knots, values


@kernel
def smooth_density(survival: Tabulated, n_events: Floats) -> Floats:
    """A normal smooth of each curve's fall, with bandwidth 0.75 min(SD, IQR / 1.349) d^(-1/3)."""
    size, points = survival.values.shape
    result, fall = np.empty((size, points)), np.empty(points)
    for b in range(size):
        curve = survival.values[b]
        total, mean, square, quartiles = curve[0] - curve[-1], 0.0, 0.0, 0.0
        for k in range(points):
            fall[k] = max(curve[max(k - 1, 0)] - curve[min(k + 1, points - 1)], 0.0) / 2
            mean, square = mean + k * fall[k] / total, square + k * k * fall[k] / total
            quartiles += abs((curve[0] - curve[k]) / total - 0.5) < 0.25
        spread = min(np.sqrt(square - mean**2), quartiles / 1.349)
        density = smooth(fall, 0.75 * spread * n_events[b] ** (-1 / 3))
        for k in range(points):
            result[b, k] = density[k] / survival.step[b]
    return result
