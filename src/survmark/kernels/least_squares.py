"""Linear regression for a block of weight rows."""

import numpy as np

from survmark.arrays import Floats
from survmark.kernels.compile import kernel
from survmark.kernels.linear import add_gram, dot
from survmark.kernels.newton import solve_dropping


@kernel
def least_squares(z: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The means and covariance of the columns `z`, and the slopes of the last on the others."""
    size, width = weights.shape[0], z.shape[0]
    mean, covariance = np.empty((size, width)), np.zeros((size, width, width))
    alpha, free = np.empty((size, width - 1)), np.ones(width, np.bool_)
    for b in range(size):
        total = weights[b].sum()
        add_gram(covariance[b], z, weights[b])
        for j in range(width):
            mean[b, j] = dot(z[j], weights[b]) / total
        for j in range(width):
            for k in range(width):
                covariance[b, j, k] = covariance[b, j, k] / total - mean[b, j] * mean[b, k]
        with_marker = covariance[b, -1, :-1].copy()
        solve_dropping(covariance[b].copy(), with_marker, free, 1e-10, alpha[b], free.copy())
    return mean, covariance, alpha
