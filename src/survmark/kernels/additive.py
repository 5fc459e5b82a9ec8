"""Least squares over the risk sets of the additive hazards model, for a block of weight rows."""

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.kernels.compile import kernel
from survmark.kernels.linear import add_gram, dot


@kernel
def project_at_risk(
    time: Floats, is_event: Flags, bounds: Indices, x: Floats, z: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats]:
    """At each distinct time, regress the columns `z` and the events on `x`, among those at risk.

    Time k has the rows from `bounds[k]` to `bounds[k + 1]`. With H the residual maker, returns
    the integrals of Z'H dN, (B, p), and of Z'HZ dt, (B, p, p), and the regression coefficients,
    (B, p + 1, q, times), with those of the events last.
    """
    size, q, p, n_times = len(weights), len(x), len(z), bounds.size - 1
    vector, matrix = np.empty((size, p)), np.zeros((size, p, p))
    slopes = np.empty((size, p + 1, q, n_times))
    system, exposure, events = np.empty((q, q + p + 1)), np.empty(time.size), np.empty(time.size)
    for b in range(size):
        for i in range(time.size):
            exposure[i], events[i] = weights[b, i] * time[i], weights[b, i] * is_event[i]
        add_gram(matrix[b], z, exposure)
        for j in range(p):
            vector[b, j] = dot(z[j], events)
        sums = np.zeros((q, q + p + 1))
        for k in range(n_times - 1, -1, -1):
            width = time[bounds[k]] - (time[bounds[k - 1]] if k else 0.0)
            for a in range(q):
                sums[a, q + p] = 0.0
                for i in range(bounds[k], bounds[k + 1]):
                    weighted = weights[b, i] * x[a, i]
                    for c in range(q):
                        sums[a, c] += weighted * x[c, i]
                    for j in range(p):
                        sums[a, q + j] += weighted * z[j, i]
                    sums[a, q + p] += events[i] * x[a, i]
            _eliminate(sums, system)
            for a in range(q):
                for j in range(p + 1):
                    slopes[b, j, a, k] = system[a, q + j]
                for j in range(p):
                    vector[b, j] -= sums[a, q + j] * system[a, q + p]
                    for c in range(p):
                        matrix[b, j, c] -= width * sums[a, q + j] * system[a, q + c]
    return vector, matrix, slopes


@kernel
def _eliminate(sums: Floats, system: Floats) -> None:
    """Solve for every right-hand side. A term that no longer varies in the risk set gets zero."""
    q, width = sums.shape
    for a in range(q):
        for c in range(width):
            system[a, c] = sums[a, c]
    for a in range(q):
        inverse = 1.0 / system[a, a] if system[a, a] > 1e-9 * sums[a, a] else 0.0
        for c in range(a + 1, width):
            system[a, c] *= inverse
            for other in range(q):
                if other != a:
                    system[other, c] -= system[other, a] * system[a, c]
