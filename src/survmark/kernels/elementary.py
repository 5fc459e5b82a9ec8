"""exp and log as plain arithmetic, so that a loop over them runs on the vector units.

Numba calls the C library for `np.exp` and `np.log`, one value at a time. These have a relative
error near 1e-15, and exp one of 1e-13 at the ends of its range.
"""

import math

import numpy as np

from survmark.kernels.compile import summing_kernel

_LOG_2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(k) for k in range(13))
_ATANH_SERIES = tuple(1 / k for k in range(1, 20, 2))
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023
_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))


@summing_kernel
def _cubic(x: float, a: float, b: float, c: float, d: float) -> float:
    """Four terms of a series. Such pieces do not wait for one another (Estrin's scheme)."""
    return a + x * b + x * x * (c + x * d)


@summing_kernel
def exp(x: float) -> float:
    """2^k exp(r), with r within log(2) / 2 of zero. It is 0 below -708.8, and inf above 709.5."""
    x = -709.0 if x < -709.0 else 710.0 if x > 710.0 else x
    k = np.floor(x * (1 / _LOG_2) + 0.5)
    r = x - k * _LOG_2
    r4, c = r * r * (r * r), _EXP_SERIES
    highest = _cubic(r, c[8], c[9], c[10], c[11]) + r4 * c[12]
    middle = _cubic(r, c[4], c[5], c[6], c[7]) + r4 * highest
    series = _cubic(r, c[0], c[1], c[2], c[3]) + r4 * middle
    biased = np.float64(k + _EXPONENT_BIAS if k == k else 0.0)
    return float(series * np.int64(np.int32(biased) << _FRACTION_BITS).view(np.float64))


@summing_kernel
def log(x: float) -> float:
    """k log(2) + 2 atanh((m - 1) / (m + 1)), where x is 2^k m. Only for finite x above 1e-307."""
    bits = np.float64(x).view(np.int64)
    k = (bits - _ROOT_HALF) >> _FRACTION_BITS
    m = np.int64(bits - (k << _FRACTION_BITS)).view(np.float64)
    ratio = (m - 1.0) / (m + 1.0)
    s, c = ratio * ratio, _ATANH_SERIES
    s4 = s * s * (s * s)
    higher = _cubic(s, c[4], c[5], c[6], c[7]) + s4 * (c[8] + s * c[9])
    series = _cubic(s, c[0], c[1], c[2], c[3]) + s4 * higher
    return float(np.int32(k) * _LOG_2 + 2.0 * ratio * series)
