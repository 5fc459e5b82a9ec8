"""Piecewise linear functions, and weights spread over even grids."""

import numpy as np

from survmark.arrays import Floats
from survmark.kernels.compile import kernel


@kernel
def interpolate(points: Floats, knots: Floats, values: Floats) -> Floats:
    """Each row's broken line at its `points`, level beyond the ends. Neither may fall.

    Where knots are tied, a point on them takes the first one's value.
    """
    result, last = np.empty(points.shape), knots.shape[1] - 1
    for b in range(points.shape[0]):
        k = 0
        for i in range(points.shape[1]):
            while k < last and knots[b, np.uintp(k)] < points[b, i]:
                k += 1
            result[b, i] = values[b, k]
            if k > 0 and knots[b, k] > points[b, i]:
                back = (knots[b, k] - points[b, i]) / (knots[b, k] - knots[b, k - 1])
                result[b, i] += back * (values[b, k - 1] - values[b, k])
    return result


@kernel
def cell(place: float, size: int) -> tuple[np.uintp, float]:
    """The grid point below `place`, and how far past it that is, held within `size` points."""
    place = min(place, size - 1.0) if place > 0 else 0.0
    below = min(int(place), size - 2)
    return np.uintp(below), place - below


@kernel
def read_grid(table: Floats, place: float) -> float:
    """Interpolate values that stand at places 0, 1, 2, ..."""
    below, part = cell(place, table.size)
    return float(table[below] + part * (table[below + np.uintp(1)] - table[below]))


@kernel
def read_shares(table: Floats, shares: Floats, result: Floats, k: int) -> None:
    """Fill `result[:, k]`, (B, n), from values that stand evenly from share 0 to share 1."""
    for b in range(result.shape[0]):
        own, row = shares[b % len(shares)], result[b, k]
        for i in range(row.size):
            row[i] = read_grid(table, own[i] * (table.size - 1))


@kernel
def add_to_grid(table: Floats, place: float, weight: float) -> None:
    """Share a weight between the two points around `place`, which keeps its mean."""
    below, part = cell(place, table.size)
    table[below] += weight * (1.0 - part)
    table[below + np.uintp(1)] += weight * part


@kernel
def bin_linearly(places: Floats, weights: Floats, size: int) -> Floats:
    """(B, size): each row's weights, shared among the points around their places."""
    tables = np.zeros((places.shape[0], size))
    for b in range(places.shape[0]):
        for i in range(places.shape[1]):
            add_to_grid(tables[b], places[b, i], weights[b, i])
    return tables


@kernel
def smooth(table: Floats, bandwidth: float) -> Floats:
    """Spread each entry by a normal curve, whose standard deviation is in grid steps."""
    bandwidth = min(bandwidth, table.size / 5) if bandwidth > 0.1 else 0.1
    result, total = table.copy(), 1.0
    for lag in range(1, min(int(5 * bandwidth) + 2, table.size)):
        height = np.exp(-0.5 * (lag / bandwidth) ** 2)
        total += 2 * height
        source, target = table[lag:], result[lag:]
        for k in range(source.size):
            result[k] += height * source[k]
        for k in range(source.size):
            target[k] += height * table[k]
    for k in range(result.size):
        result[k] /= total
    return result
