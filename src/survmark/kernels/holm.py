"""Holm's adjustment for several tests."""

import numpy as np

from survmark.arrays import Floats


def holm(p_values: Floats) -> Floats:
    """The adjusted p-values. A NaN stays, and does not count as a test."""
    known = np.flatnonzero(~np.isnan(p_values))
    order, adjusted = known[np.argsort(p_values[known])], p_values.copy()
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(order.size, 0, -1))
    return np.minimum(adjusted, 1.0)
