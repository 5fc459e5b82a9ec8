"""Weighted pair counts in O(n log n)."""

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.kernels.compile import summing_kernel

# A tree of sums with 8 children to a node: shallow, and a node is summed without a branch.
_BITS = 3
_FAN = 1 << _BITS
_IS_BEFORE = np.tri(_FAN, k=-1)


@summing_kernel
def weight_below(
    level: Indices, n_levels: int, weights: Floats, subjects: Indices, cuts: Indices, later: bool
) -> tuple[Floats, Floats]:
    """For each of `subjects`, the weight of its partners that rank below it, and of them all.

    The partners of `subjects[k]` are the rows from `cuts[k]` on if `later`, else the rows before
    it. `cuts` must not fall. Tied levels count half. Both results are (B, subjects).
    """
    size, n = max(level.shape[0], weights.shape[0]), level.shape[1]
    below, total = np.empty((size, subjects.size)), np.empty((size, subjects.size))
    offsets, depth, nodes = np.zeros(64 // _BITS + 1, np.intp), 0, n_levels
    while depth == 0 or nodes > 1:
        nodes = (nodes + _FAN - 1) >> _BITS
        offsets[depth + 1] = offsets[depth] + nodes * _FAN
        depth += 1
    tree = np.empty(offsets[depth])
    for b in range(size):
        levels, weight = level[b % level.shape[0]], weights[b % weights.shape[0]]
        for node in range(tree.size):
            tree[node] = 0.0
        # Those who are partners of every subject go in at the leaves, which are then summed.
        n_entered, entered = n - cuts[-1] if later and cuts.size else 0, 0.0
        for row in range(np.uintp(n - n_entered), np.uintp(n)):
            tree[np.uintp(levels[row])] += weight[row]
            entered += weight[row]
        for d in range(depth - 1):
            for node in range((offsets[d + 1] - offsets[d]) >> _BITS):
                first, children = np.uintp(offsets[d] + (node << _BITS)), 0.0
                for child in range(_FAN):
                    children += tree[first + np.uintp(child)]
                tree[offsets[d + 1] + node] = children
        for step in range(subjects.size):
            k = subjects.size - 1 - step if later else step
            while n_entered < (n - cuts[k] if later else cuts[k]):
                i = np.uintp(n - 1 - n_entered if later else n_entered)
                node, added = levels[i], weight[i]
                for d in range(depth):
                    tree[np.uintp(offsets[d] + node)] += added
                    node >>= _BITS
                n_entered, entered = n_entered + 1, entered + added
            own = levels[subjects[k]]
            lower = 0.5 * tree[own]
            for d in range(depth):
                digit = own & (_FAN - 1)
                first = np.uintp(offsets[d] + own - digit)
                for child in range(_FAN):
                    lower += tree[first + np.uintp(child)] * _IS_BEFORE[digit, child]
                own >>= _BITS
            below[b, k], total[b, k] = lower, entered
    return below, total
