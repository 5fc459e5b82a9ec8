"""A stable sort that also gives the order, at about twice the speed of `np.argsort`.

NumPy sorts integers much faster than it finds an order. So each value's position goes into the
low bits of an integer that rises with the value; the few values that those bits told apart are
put right afterwards.
"""

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.kernels.compile import kernel


def sort_rows(values: Floats) -> tuple[Indices, Floats]:
    """The order of each row of `values`, and the sorted rows. A NaN goes to either end."""
    position_bits = (1 << values.shape[1].bit_length()) - 1
    keys, ordered = np.empty(values.shape, np.int64), np.empty(values.shape)
    _pack(values.view(np.int64), position_bits, keys)
    keys.sort(axis=1)
    if _unpack(values, position_bits, keys, ordered):
        return keys, ordered
    order = np.argsort(values, axis=1, kind="stable")
    return order, np.take_along_axis(values, order, axis=1)


@kernel
def _pack(bits: Indices, position_bits: int, keys: Indices) -> None:
    for b in range(bits.shape[0]):
        for i in range(bits.shape[1]):
            magnitude = bits[b, i] & 0x7FFF_FFFF_FFFF_FFFF
            keys[b, i] = (-magnitude if bits[b, i] < 0 else magnitude) & ~position_bits | i


@kernel
def _unpack(values: Floats, position_bits: int, keys: Indices, ordered: Floats) -> bool:
    """Turn keys into positions, and finish by insertion. False if that would take too long."""
    for b in range(keys.shape[0]):
        order, row, moves = keys[b], ordered[b], 0
        for k in range(order.size):
            order[k] &= position_bits
            row[k] = values[b, np.uintp(order[k])]
        for k in range(1, order.size):
            at = k
            while at > 0 and row[at - 1] > row[at]:
                row[at - 1], row[at] = row[at], row[at - 1]
                order[at - 1], order[at] = order[at], order[at - 1]
                at, moves = at - 1, moves + 1
            if moves > 4 * order.size:
                return False
    return True
