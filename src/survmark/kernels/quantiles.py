"""Weighted quantiles, with only the values near them sorted."""

import numpy as np
from numpy.typing import NDArray

from survmark.arrays import Floats, Indices
from survmark.kernels.compile import lean_kernel
from survmark.kernels.sorting import sort_rows

_SLACK = 1e-9  # for rounding in sums of weights


def weighted_quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """(B, levels): R's default quantiles, with weights of mean one taken as repeated rows."""
    total = weights.sum(axis=1, keepdims=True)
    whole, part = np.divmod(np.maximum(total - 1, 0) * levels, 1)
    places = np.minimum(np.hstack([whole, whole + 1]) + _SLACK, total - _SLACK)
    values = np.ascontiguousarray(values)
    kept = np.empty((2, max(len(values), len(weights)), values.shape[1]))
    ends, n_bins = (values.min(axis=1), values.max(axis=1)), 3 * int(values.shape[1] ** 0.5)
    lengths, bin_of = np.empty(kept.shape[1], np.intp), np.empty(values.shape[1], np.uint32)
    width = _thin(values, *ends, weights, places, kept, lengths, bin_of, np.empty((3, n_bins)))
    order, rising = sort_rows(np.ascontiguousarray(kept[0, :, :width]))
    reached = np.take_along_axis(kept[1], order, axis=1).cumsum(axis=1)
    at = (reached[:, None] < places[..., None]).sum(axis=2).clip(max=width - 1)
    low, high = np.hsplit(np.take_along_axis(rising, at, axis=1), 2)
    return np.asarray(low + part * (high - low))


@lean_kernel
def _thin(
    values: Floats, lowest: Floats, highest: Floats, weights: Floats, places: Floats, kept: Floats,
    lengths: Indices, bin_of: NDArray[np.uint32], by_bin: Floats,
) -> int:  # fmt: skip
    """Fill `kept` with fewer values and weights that have the same value at each of the `places`.

    The values go into bins of equal width. A bin that holds a place is kept whole, and any other
    becomes one of its values with all its weight. Returns the length of the rows. The last three
    arrays are scratch.
    """
    size, n, n_bins, width = kept.shape[1], values.shape[1], by_bin.shape[1], 1
    mass, example, wanted = by_bin[0], by_bin[1], by_bin[2]
    for b in range(size):
        own = b % len(values)
        row, weight, edges = values[own], weights[b % len(weights)], places[b % len(places)]
        low, scale = lowest[own], n_bins / (highest[own] - lowest[own])
        for i in range(n):
            place = (row[i] - low) * scale
            bin_of[i] = np.int32(place if place < n_bins else n_bins - 1.0)  # the last if NaN
        for g in range(n_bins):
            mass[g] = 0.0
        for i in range(n):
            mass[bin_of[i]] += weight[i]
            example[bin_of[i]] = row[i]
        length, below = 0, 0.0
        for g in range(n_bins):
            wanted[g] = 0.0
            for k in range(edges.size):
                wanted[g] += below - 1e-6 < edges[k] < below + mass[g] + 1e-6
            below += mass[g]
            if mass[g] > 0 and not wanted[g]:
                kept[0, b, length], kept[1, b, length] = example[g], mass[g]
                length += 1
        for i in range(n):
            if wanted[bin_of[i]]:
                kept[0, b, length], kept[1, b, length] = row[i], weight[i]
                length += 1
        lengths[b], width = length, max(width, length)
    for b in range(size):
        for i in range(lengths[b], width):
            kept[0, b, i], kept[1, b, i] = highest[b % len(values)], 0.0
    return width
