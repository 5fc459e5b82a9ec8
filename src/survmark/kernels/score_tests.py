"""Score tests of terms that a model does not yet have."""

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.kernels.compile import kernel
from survmark.kernels.newton import solve_dropping


@kernel
def score_statistics(gradient: Floats, information: Floats, bounds: Indices) -> Floats:
    """(B, candidates): Rao's statistic for adding each candidate alone.

    The model has the columns before `bounds[0]`, and candidate c those from `bounds[c]` to
    `bounds[c + 1]`. A candidate with a column that the others determine gets zero.
    """
    result, known = np.zeros((len(gradient), bounds.size - 1)), bounds[0]
    for c in range(bounds.size - 1):
        width, gap = known + bounds[c + 1] - bounds[c], bounds[c] - known
        matrix, vector, step = np.empty((width, width)), np.empty(width), np.empty(width)
        free, flat = np.ones(width, np.bool_), np.empty(width, np.bool_)
        for b in range(len(gradient)):
            floor = 0.0
            for j in range(width):
                row = j + gap * (j >= known)
                vector[j], floor = gradient[b, row], max(floor, 1e-9 * information[b, row, row])
                for k in range(j + 1):
                    matrix[j, k] = information[b, row, k + gap * (k >= known)]
            result[b, c] = solve_dropping(matrix, vector, free, floor, step, flat)
            for j in range(known, width):
                if flat[j]:
                    result[b, c] = 0.0
    return result
