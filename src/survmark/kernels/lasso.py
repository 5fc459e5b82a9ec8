"""Coordinate descent for Cox regression with an elastic-net penalty (Simon et al. 2011).

The fits of a cross-validation move down the path together, so that one pass over all the markers
gives every fit's gradient. That pass only decides which markers to work on, so single precision
serves.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from survmark.arrays import Floats, Indices
from survmark.kernels.compile import kernel, summing_kernel
from survmark.kernels.cox import martingale_residuals
from survmark.kernels.linear import dot
from survmark.kernels.newton import solve_dropping
from survmark.kernels.risk_sets import RiskSets

_MOST_SWEEPS = 500
_REMEMBERED = 4  # sweeps, from which Anderson's method extrapolates
_SLACK = 1 - 1e-4  # covers the rounding of a gradient in single precision


class Problem(NamedTuple):
    """The data of one cause. The coefficients of the `clinical` columns come first."""

    sets: RiskSets
    sampling: Floats
    efron: bool
    clinical: Floats
    """(k, n) columns that only `ridge` penalises."""
    ridge: float
    markers: Floats
    """(p, n)."""
    rounded: NDArray[np.float32]
    """The markers in single precision."""


class Fits(NamedTuple):
    """Some fits at one point of the path. Each array has a row for each."""

    counts: Floats
    scales: Floats
    """Each marker's SD among the fit's own subjects; infinite if it is constant there."""
    coefficients: Floats
    earlier: Floats
    """The coefficients at the point before."""
    residuals: NDArray[np.float32]
    gradients: NDArray[np.float32]
    """Of the log-likelihood, for each marker."""
    loglik: Floats
    """Two columns: of the fit's own subjects, and of the first fit's. NaN without convergence."""


@kernel
def scales_by_fold(markers: Floats, weights: Floats, fold: Indices, n_folds: int) -> Floats:
    """(1 + folds, p): each marker's weighted SD in everyone, and then without each fold."""
    scales, sums = np.empty((1 + n_folds, len(markers))), np.empty((1 + n_folds, 2))
    left_out = np.zeros(1 + n_folds)
    for i in range(fold.size):
        left_out[1 + fold[i]] += weights[i]
    total = left_out.sum()
    for j in range(len(markers)):
        for f in range(1 + n_folds):
            sums[f, 0] = sums[f, 1] = 0.0
        for i in range(fold.size):
            own, value = np.uintp(1 + fold[i]), weights[i] * markers[j, i]
            sums[own, 0] += value
            sums[own, 1] += value * markers[j, i]
        first = second = 0.0
        for f in range(1 + n_folds):
            first, second = first + sums[f, 0], second + sums[f, 1]
        for f in range(1 + n_folds):
            size = total - left_out[f]
            variance = (second - sums[f, 1]) / size - ((first - sums[f, 0]) / size) ** 2
            scales[f, j] = np.sqrt(variance) if variance > 1e-12 else np.inf
    return scales


@kernel
def advance(
    problem: Problem, fits: Fits, lasso: float, ridge: float, last_lasso: float, momentum: float,
    tolerance: float,
) -> None:  # fmt: skip
    """Move each fit to the maximum of loglik / n - sum(lasso |b| + ridge b^2 / 2), b per SD.

    It starts `momentum` times its last move further on, with the markers that the strong rule
    keeps (Tibshirani et al. 2012), and takes in any others that then fail the conditions of a
    maximum. It stops when a sweep gains less than `tolerance` in log-likelihood.
    """
    size, n_markers, k = len(fits.counts), len(problem.markers), len(problem.clinical)
    working, due = np.empty((size, n_markers), np.bool_), np.empty(size, np.bool_)
    sizes, members = np.empty(size), np.empty(k + n_markers, np.intp)
    for f in range(size):
        now, before, scales = fits.coefficients[f], fits.earlier[f], fits.scales[f]
        sizes[f], due[f] = dot(fits.counts[f], problem.sampling), True
        strong = sizes[f] * (2 * lasso - last_lasso)
        for j in range(k + n_markers):
            ahead = now[j] + momentum * (now[j] - before[j])
            before[j], now[j] = now[j], ahead if ahead * now[j] > 0 else 0.0
        for j in range(n_markers):
            kept = abs(fits.gradients[f, j]) / scales[j] >= strong
            working[f, j] = (scales[j] < np.inf) & (kept | (before[k + j] != 0))
    while due.any():
        for f in range(size):
            if not due[f]:
                continue
            count = 0
            for j in range(k + n_markers):
                members[count] = j
                count += j < k or working[f, j - k]
            _descend(
                problem, fits, f, members[:count], sizes[f] * lasso, sizes[f] * ridge, tolerance
            )
        _products(problem.rounded, fits.residuals, fits.gradients)
        for f in range(size):
            bound, fails = _SLACK * sizes[f] * lasso, False
            for j in range(n_markers if due[f] else 0):
                new = (abs(fits.gradients[f, j]) > bound * fits.scales[f, j]) & ~working[f, j]
                working[f, j] |= new
                fails |= new
            due[f] = fails and not np.isnan(fits.loglik[f, 0])


@kernel
def _descend(
    problem: Problem, fits: Fits, f: int, members: Indices, lasso: float, ridge: float,
    tolerance: float,
) -> None:  # fmt: skip
    """Maximise over some of fit f's coefficients, on the diagonal curvature in the scores."""
    k, n, width = len(problem.clinical), problem.sampling.size, members.size
    # A point is the coefficients, followed by the scores that they give.
    point, trail = np.zeros(width + n), np.empty((_REMEMBERED + 1, width + n))
    beta, score, n_sets = point[:width], point[width:], problem.sets.first.size
    terms, subjects = np.zeros((4, width)), np.empty((3, n))
    l1, l2, centre, curvature = terms[0], terms[1], terms[2], terms[3]
    residual, relative, risk, none = subjects[0], subjects[1], subjects[2], np.empty(0)
    by_row, by_set, hazard = np.empty((2, n + 1)), np.empty((9, n_sets)), np.empty(n_sets)
    weights = by_row[0, :n]
    for m, j in enumerate(members):
        beta[m], l2[m] = fits.coefficients[f, j], problem.ridge
        if j >= k:
            l1[m], l2[m] = lasso * fits.scales[f, j - k], ridge * fits.scales[f, j - k] ** 2
        if beta[m]:
            _add(score, beta[m], problem.clinical[j] if j < k else problem.markers[j - k])
    best, reached, gain, n_kept, loglik = point.copy(), -np.inf, np.inf, 0, np.nan
    swept, extrapolated = point.copy(), False
    for _ in range(_MOST_SWEEPS):
        for i in range(n):
            residual[i] = score[i]
            relative[i] = risk[i] = np.exp(min(score[i], 300.0))
        value = loglik = martingale_residuals(
            problem.sets, fits.counts[f], problem.sampling, problem.efron, none, none, residual,
            risk, hazard, by_row, by_set, False, 0.0,
        )  # fmt: skip
        for m in range(width):
            value -= l1[m] * abs(beta[m]) + l2[m] * beta[m] ** 2 / 2
        if not reached - 1e-12 * (1 + abs(reached)) <= value < np.inf:
            for i in range(point.size):
                point[i] = swept[i] if extrapolated else (point[i] + best[i]) / 2
            gain, n_kept, extrapolated = np.inf, 0, False
            curvature[:] = 0.0
            continue
        if gain < tolerance:
            break
        reached, gain, total = value, 0.0, weights.sum()
        for i in range(point.size):
            best[i] = point[i]
        for m, j in enumerate(members):
            x = problem.clinical[j] if j < k else problem.markers[j - k]
            slope = dot(x, residual)
            if beta[m] == 0 and abs(slope) <= l1[m]:
                continue
            if curvature[m] == 0 or j < k:
                centre[m], curvature[m] = _moments(x, weights, total)
            pull = slope + curvature[m] * beta[m]
            new = np.sign(pull) * max(abs(pull) - l1[m], 0.0) / (curvature[m] + l2[m])
            step, beta[m] = new - beta[m], new
            gain += (curvature[m] + l2[m]) * step**2 / 2
            _move(score, residual, weights, x, centre[m], step)
        for i in range(point.size):
            trail[n_kept, i] = swept[i] = point[i]
        n_kept, extrapolated = n_kept + 1, False
        if n_kept > _REMEMBERED:
            n_kept, extrapolated = 0, gain >= tolerance and _extrapolate(trail, width, point)
    else:
        loglik = np.nan
        for m in range(width):
            beta[m] = best[m]
    for m, j in enumerate(members):
        fits.coefficients[f, j] = beta[m]
    for i in range(n):
        fits.residuals[f, i] = residual[i]
    fits.loglik[f, 0] = fits.loglik[f, 1] = loglik
    if f:
        fits.loglik[f, 1] = martingale_residuals(
            problem.sets, fits.counts[0], problem.sampling, problem.efron, none, none, score,
            relative, hazard, by_row, by_set, True, 0.0,
        )  # fmt: skip


@kernel
def _extrapolate(trail: Floats, width: int, point: Floats) -> bool:
    """Set `point` to the mix of the last sweeps whose moves most nearly cancel (Anderson)."""
    size = len(trail) - 1
    moves, gram, mix = (
        np.empty((size, trail.shape[1] - width)),
        np.empty((size, size)),
        np.empty(size),
    )
    for a in range(size):
        for i in range(moves.shape[1]):
            moves[a, i] = trail[a + 1, width + i] - trail[a, width + i]
        for b in range(a + 1):
            gram[a, b] = gram[b, a] = dot(moves[a], moves[b])
    free, flat = np.ones(size, np.bool_), np.empty(size, np.bool_)
    total = solve_dropping(gram, np.ones(size), free, 1e-13 * gram[0, 0], mix, flat)
    if not 0 < total < np.inf:
        return False
    point[:] = 0.0
    for a in range(size):
        _add(point, mix[a] / total, trail[a + 1])
    return True


@summing_kernel
def _moments(x: Floats, weights: Floats, total: float) -> tuple[float, float]:
    """The weighted mean, and the sum of squares about it, kept above zero."""
    first = second = 0.0
    for i in range(x.size):
        first += weights[i] * x[i]
        second += weights[i] * x[i] * x[i]
    return first / total, max(second - first**2 / total, 1e-9)


@summing_kernel
def _add(target: Floats, factor: float, x: Floats) -> None:
    for i in range(x.size):
        target[i] += factor * x[i]


@summing_kernel
def _move(
    score: Floats, residual: Floats, weights: Floats, x: Floats, centre: float, step: float
) -> None:
    """The likelihood ignores a shift of all the scores, so the residuals follow x less its mean."""
    for i in range(x.size):
        score[i] += step * x[i]
        residual[i] -= step * weights[i] * (x[i] - centre)


@summing_kernel
def _products(
    markers: NDArray[np.float32], residuals: NDArray[np.float32], result: NDArray[np.float32]
) -> None:
    """`residuals @ markers.T`, four by two at a time. Unlike BLAS, it starts no threads."""
    last_fit, last_marker = len(residuals) - 1, len(markers) - 1
    for j in range(0, last_marker + 1, 2):
        k = min(j + 1, last_marker)
        x, y = markers[j], markers[k]
        for f in range(0, last_fit + 1, 4):
            g, h, m = min(f + 1, last_fit), min(f + 2, last_fit), min(f + 3, last_fit)
            a, b, c, d = residuals[f], residuals[g], residuals[h], residuals[m]
            ax = bx = cx = dx = ay = by = cy = dy = np.float32(0)
            for i in range(x.size):
                ax, ay = ax + a[i] * x[i], ay + a[i] * y[i]
                bx, by = bx + b[i] * x[i], by + b[i] * y[i]
                cx, cy = cx + c[i] * x[i], cy + c[i] * y[i]
                dx, dy = dx + d[i] * x[i], dy + d[i] * y[i]
            result[f, j], result[g, j], result[h, j], result[m, j] = ax, bx, cx, dx
            result[f, k], result[g, k], result[h, k], result[m, k] = ay, by, cy, dy
