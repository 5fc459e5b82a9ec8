"""Linear algebra on blocks, giving the same bits at any block size.

BLAS does not. And after a large product its threads spin, so one `@` in each block takes a core.
"""

import numpy as np

from survmark.arrays import Floats
from survmark.kernels.compile import kernel, lean_kernel, summing_kernel

TILE = 512  # subjects whose columns stay in cache together


def linear_predictor(coefficients: Floats, x: Floats) -> Floats:
    """(B, p) coefficients times (B or 1, p, n) columns."""
    result = np.empty((len(coefficients), x.shape[2]))
    _multiply(coefficients, x, result)
    return result


@lean_kernel
def _multiply(coefficients: Floats, x: Floats, result: Floats) -> None:
    for b in range(result.shape[0]):
        for start in range(0, result.shape[1], TILE):
            combine_tile(coefficients[b], x[b % x.shape[0]], start, result[b, start : start + TILE])


@lean_kernel
def combine_tile(coefficients: Floats, columns: Floats, start: int, tile: Floats) -> None:
    """Fill `tile` with `coefficients @ columns`, for the subjects from `start` on."""
    for i in range(tile.size):
        tile[i] = 0.0
    for j in range(columns.shape[0]):
        column, coefficient = columns[j, start:], coefficients[j]
        for i in range(tile.size if coefficient else 0):
            tile[i] += coefficient * column[i]


@summing_kernel
def total(values: Floats) -> float:
    """The sum of a vector."""
    result = 0.0
    for i in range(values.size):
        result += values[i]
    return result


@summing_kernel
def dot(left: Floats, right: Floats) -> float:
    """The inner product of two vectors."""
    result = 0.0
    for i in range(left.size):
        result += left[i] * right[i]
    return result


@kernel
def row_dots(left: Floats, right: Floats) -> Floats:
    """The inner product of each pair of rows; a single row serves the whole block."""
    result = np.empty(max(left.shape[0], right.shape[0]))
    for b in range(result.size):
        result[b] = dot(left[b % left.shape[0]], right[b % right.shape[0]])
    return result


@lean_kernel
def add_gram(matrix: Floats, columns: Floats, weights: Floats) -> None:
    """Add `columns @ diag(weights) @ columns.T` to the symmetric `matrix`."""
    add_lower_gram(matrix, columns, np.intp(0), weights)
    symmetrise(matrix)


@lean_kernel
def symmetrise(matrix: Floats) -> None:
    """Copy the lower triangle to the upper."""
    for j in range(len(matrix)):
        for k in range(j):
            matrix[k, j] = matrix[j, k]


@lean_kernel
def add_lower_gram(matrix: Floats, columns: Floats, start: int | np.intp, weights: Floats) -> None:
    """The lower triangle of `add_gram`, for the subjects from `start` on.

    It takes two rows and two columns at a time, which halves the loads for each product.
    """
    width = columns.shape[0]
    for done in range(0, weights.size, TILE):
        tile, at = weights[done : done + TILE], start + done
        for j in range(0, width, 2):
            a, b = columns[j, at:], columns[min(j + 1, width - 1), at:]
            for k in range(0, j + 1, 2):
                c, d = columns[k, at:], columns[min(k + 1, width - 1), at:]
                ac, ad, bc, bd = _four_dots(tile, a, b, c, d)
                matrix[j, k] += ac
                if k < j:
                    matrix[j, k + 1] += ad
                if j + 1 < width:
                    matrix[j + 1, k] += bc
                    matrix[j + 1, k + 1] += bd


@summing_kernel
def _four_dots(
    weights: Floats, a: Floats, b: Floats, c: Floats, d: Floats
) -> tuple[float, float, float, float]:
    ac = ad = bc = bd = 0.0
    for i in range(weights.size):
        left, right = weights[i] * a[i], weights[i] * b[i]
        ac += left * c[i]
        ad += left * d[i]
        bc += right * c[i]
        bd += right * d[i]
    return ac, ad, bc, bd
