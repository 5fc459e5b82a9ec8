"""Linear algebra on blocks, giving the same bits at any block size (BLAS does not)."""

import numpy as np

from survmark.arrays import Floats
from survmark.kernels.compile import kernel, summing_kernel

_TILE = 512  # subjects whose columns stay in cache together


def linear_predictor(coefficients: Floats, x: Floats) -> Floats:
    """(B, p) coefficients times (B or 1, p, n) columns."""
    result = np.empty((len(coefficients), x.shape[2]))
    _multiply(coefficients, x, result)
    return result


@kernel
def _multiply(coefficients: Floats, x: Floats, result: Floats) -> None:
    for b in range(result.shape[0]):
        columns = x[b % x.shape[0]]
        for start in range(0, result.shape[1], _TILE):
            tile = result[b, start : start + _TILE]
            for i in range(tile.size):
                tile[i] = 0.0
            for j in range(columns.shape[0]):
                column, coefficient = columns[j, start : start + _TILE], coefficients[b, j]
                for i in range(tile.size if coefficient else 0):
                    tile[i] += coefficient * column[i]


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


@summing_kernel
def add_gram(matrix: Floats, columns: Floats, weights: Floats) -> None:
    """Add `columns @ diag(weights) @ columns.T` to the symmetric `matrix`.

    It takes two rows and two columns at a time, which halves the loads for each product.
    """
    width = columns.shape[0]
    for start in range(0, weights.size, _TILE):
        end = start + _TILE
        tile = weights[start:end]
        for j in range(0, width, 2):
            a, b = columns[j, start:end], columns[min(j + 1, width - 1), start:end]
            for k in range(0, j + 1, 2):
                c, d = columns[k, start:end], columns[min(k + 1, width - 1), start:end]
                ac = ad = bc = bd = 0.0
                for i in range(tile.size):
                    left, right = tile[i] * a[i], tile[i] * b[i]
                    ac += left * c[i]
                    ad += left * d[i]
                    bc += right * c[i]
                    bd += right * d[i]
                matrix[j, k] += ac
                if k < j:
                    matrix[j, k + 1] += ad
                if j + 1 < width:
                    matrix[j + 1, k] += bc
                    matrix[j + 1, k + 1] += bd
    for j in range(width):
        for k in range(j):
            matrix[k, j] = matrix[j, k]
