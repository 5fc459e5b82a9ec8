"""The inner loops of multiple imputation, for a block of imputations."""

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.kernels.compile import kernel
from survmark.kernels.linear import add_gram, dot

_CELLS_PER_EDGE = 16


@kernel
def gram_matrices(columns: Floats, weights: Floats) -> Floats:
    """(B, p, p): the weighted cross-products of `columns`, (B, p, n), with `weights`, (B, n)."""
    result = np.zeros((columns.shape[0], columns.shape[1], columns.shape[1]))
    for b in range(columns.shape[0]):
        add_gram(result[b], columns[b], weights[b])
    return result


@kernel
def renew_products(grams: Floats, columns: Floats, weights: Floats, j: int) -> None:
    """Bring `gram_matrices` up to date with a change in column j."""
    weighted = np.empty(weights.shape[1])
    for b in range(columns.shape[0]):
        for i in range(weighted.size):
            weighted[i] = weights[b, i] * columns[b, j, i]
        for k in range(columns.shape[1]):
            grams[b, j, k] = grams[b, k, j] = dot(weighted, columns[b, k])


@kernel
def predict_rows(coefficients: Floats, columns: Floats, rows: Indices) -> Floats:
    """(B, rows): the linear predictor of some subjects."""
    result = np.zeros((columns.shape[0], rows.size))
    for b in range(columns.shape[0]):
        for j in range(columns.shape[1]):
            for k in range(rows.size):
                result[b, k] += coefficients[b, j] * columns[b, j, np.uintp(rows[k])]
    return result


@kernel
def nearest_codes(values: Floats, edges: Floats, allowed: Indices) -> Indices:
    """How many `edges` lie below each value, (B, tries, rows), kept within `allowed`, (2, rows)."""
    # An even grid says about where to look, which is several times as fast as a binary search.
    size = _CELLS_PER_EDGE * edges.size
    width = max(edges[-1] - edges[0], 1e-300) / size
    below, codes = np.zeros(size + 1, np.intp), np.empty(values.shape, np.intp)
    for edge in edges:
        below[min(int((edge - edges[0]) / width) + 1, size)] += 1
    below = below.cumsum()
    for b in range(values.shape[0]):
        for t in range(values.shape[1]):
            for i in range(values.shape[2]):
                value, cell = values[b, t, i], (values[b, t, i] - edges[0]) / width
                code = below[int(min(cell, size - 1.0))] if cell > 0 else 0
                while code < edges.size and edges[code] < value:
                    code += 1
                codes[b, t, i] = min(max(code, allowed[0, i]), allowed[1, i])
    return codes


@kernel
def metropolis(
    codes: Indices, rows: Indices, proposals: Indices, slack: Floats, own: Floats, others: Floats,
    coefficients: Floats, score: Floats, hazard: Floats, is_event: Flags,
) -> None:  # fmt: skip
    """Offer each of `rows` its proposals in turn, and update `codes` and `score` in place.

    A proposal is taken if it lowers the subject's log-likelihood, the sum over the causes of
    is_event * score - hazard * exp(score), by less than its `slack`, which is exponential.

    Args:
        codes: (B, n) one variable's values, as positions in its table.
        rows: The subjects who lack it.
        proposals: (B, tries, rows), and so is `slack`.
        own: (values, terms): the variable's own factor in each term that has it.
        others: (B, terms, rows): the product of those terms' other factors.
        coefficients: (B, causes, terms).
        score: (B, causes, n) linear predictors; `hazard` is the baseline's at each one's time.
        is_event: (causes, n).
    """
    n_causes, n_terms = coefficients.shape[1:]
    trial = np.empty(n_causes)
    for b in range(codes.shape[0]):
        for k in range(rows.size):
            i, loglik = rows[k], 0.0
            for c in range(n_causes):
                loglik += is_event[c, i] * score[b, c, i] - hazard[b, c, i] * np.exp(score[b, c, i])
            for t in range(proposals.shape[1]):
                old, new, reached = codes[b, i], proposals[b, t, k], 0.0
                for c in range(n_causes):
                    value = score[b, c, i]
                    for j in range(n_terms):
                        change = own[new, j] - own[old, j]
                        value += coefficients[b, c, j] * others[b, j, k] * change
                    reached += is_event[c, i] * value - hazard[b, c, i] * np.exp(value)
                    trial[c] = value
                if reached > loglik - slack[b, t, k] or not np.isfinite(loglik):
                    codes[b, i], loglik = new, reached
                    for c in range(n_causes):
                        score[b, c, i] = trial[c]
