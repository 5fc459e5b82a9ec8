"""Names for the array types that pass between layers, and two helpers for arrays."""

from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Codes: TypeAlias = NDArray[np.int8]
Flags: TypeAlias = NDArray[np.bool_]


@cache
def keep_freed_memory() -> None:
    """Spare each step of a fit the page faults of getting its arrays afresh: up to half its time.

    glibc returns freed memory to the system unless it has seen a larger array freed (see
    M_MMAP_THRESHOLD in mallopt(3)). This one is never touched, so it costs nothing.
    """
    np.empty(31 << 20, np.uint8)


def thin(*coordinates: Floats, most: int = 400) -> Indices:
    """About `most` points of a curve, spread along its length, with both ends of each jump."""
    n = len(coordinates[0])
    if n <= most:
        return np.arange(n)
    steps = sum(np.abs(np.diff(c)) / (np.ptp(c) or 1) for c in map(np.nan_to_num, coordinates))
    length = np.concatenate([[0], np.cumsum(steps)])
    after = length.searchsorted(np.linspace(0, length[-1], most // 2))
    return np.unique(np.clip(np.r_[after - 1, after, n - 1], 0, n - 1))
