"""Linear algebra on blocks, giving the same bits at any block size (BLAS does not)."""

import numpy as np

from survmark.arrays import Floats
from survmark.kernels.compile import kernel, summing_kernel

_TILE = 1024  # subjects whose columns stay in cache together


@kernel
def linear_predictor(coefficients: Floats, x: Floats) -> Floats:
    """(B, p) coefficients times (B or 1, p, n) columns."""
    size, n = coefficients.shape[0], x.shape[2]
    result = np.zeros((size, n))
    for b in range(size):
        for start in range(0, n, _TILE):
            tile = result[b, start : start + _TILE]
            for j in range(x.shape[1]):
                column, coefficient = (
                    x[b % x.shape[0], j, start : start + _TILE],
                    coefficients[b, j],
                )
                for i in range(tile.size):
                    tile[i] += coefficient * column[i]
    return result


@summing_kernel
def dot(left: Floats, right: Floats) -> float:
    """The inner product of two vectors."""
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@kernel
def row_dots(left: Floats, right: Floats) -> Floats:
    """The inner product of each pair of rows; a single row serves the whole block."""
    result = np.empty(max(left.shape[0], right.shape[0]))
    for b in range(result.size):
        result[b] = dot(left[b % left.shape[0]], right[b % right.shape[0]])
    return result


@kernel
def add_gram(matrix: Floats, columns: Floats, weights: Floats) -> None:
    """Add `columns @ diag(weights) @ columns.T` to the symmetric `matrix`."""
    weighted = np.empty(_TILE)
    for start in range(0, weights.size, _TILE):
        tile = weights[start : start + _TILE]
        for j in range(columns.shape[0]):
            column = columns[j, start : start + _TILE]
            for i in range(tile.size):
                weighted[i] = tile[i] * column[i]
            for k in range(j + 1):
                matrix[j, k] += dot(columns[k, start : start + _TILE], weighted)
                matrix[k, j] = matrix[j, k]
