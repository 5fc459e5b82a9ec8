"""Undoing the rounding of follow-up times, so that equal times are exactly tied."""

import numpy as np

from survmark.arrays import Floats
from survmark.kernels.compile import kernel

SINGLE_ROUNDING = 2.0**-23
"""The relative spacing of single-precision numbers."""
_DOUBLE_ROUNDING = 1e-10  # relative; covers a day found as the difference of two ages in years
_AGE_ROUNDING = 2.0**-16  # absolute; the difference of two single-precision ages under 128
# Steps to the unit: three decimals, days in a year, months in a year, and days in a month.
_GRIDS = (1000.0, 365.25, 365.0, 12.0, 365.25 / 12)


@kernel
def tie_times(times: Floats) -> None:
    """Make sorted times that are equal up to rounding exactly equal, in place.

    Times that all lie on one grid, up to single-precision rounding, are put on it. Continuous
    times fit no grid, so only neighbours that agree to ten digits are tied.
    """
    single = True
    for time in times:
        if time != np.float32(time):
            single = False
            break
    for steps in _GRIDS:
        fits = True
        for time in times:
            slack = SINGLE_ROUNDING * time + single * min(_AGE_ROUNDING, time / 100)
            if not abs(np.rint(time * steps) / steps - time) <= slack:
                fits = False
                break
        if fits:
            for i in range(times.size):
                times[i] = np.rint(times[i] * steps) / steps
            return
    for i in range(1, times.size):
        if times[i] - times[i - 1] <= _DOUBLE_ROUNDING * times[i]:
            times[i] = times[i - 1]
