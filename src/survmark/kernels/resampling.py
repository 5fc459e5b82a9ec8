"""Bootstrap samples as rows of counts."""

import numpy as np

from survmark.arrays import Floats
from survmark.kernels.compile import kernel


def bootstrap_counts(seed: int, resamples: range, n: int) -> Floats:
    """(B, n): how often each subject is drawn in each resample.

    Resample r owns draws r * n to (r + 1) * n of the seed's stream, whatever block it falls in.
    """
    stream = np.random.PCG64(seed).advance(resamples.start * n)
    counts = np.zeros((len(resamples), n))
    _count(np.random.Generator(stream).random(counts.shape), counts)
    return counts


@kernel
def _count(uniform: Floats, counts: Floats) -> None:
    size, n = counts.shape
    for b in range(size):
        for i in range(n):
            counts[b, np.uintp(uniform[b, i] * n)] += 1.0
