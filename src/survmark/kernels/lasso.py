"""Coordinate descent for Cox regression with an elastic-net penalty (Simon et al. 2011).

The fits of a cross-validation move down the path together, so that one pass over all the markers
gives every fit's gradient. Single precision serves for the whole path, though never for the scores;
only the fit that is kept needs its columns in double precision.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from survmark.arrays import Flags, Floats, Indices
from survmark.kernels.compile import kernel, lean_kernel, summing_kernel
from survmark.kernels.cox import EXPECTED, martingale_residuals
from survmark.kernels.elementary import exp
from survmark.kernels.linear import dot
from survmark.kernels.newton import solve_dropping
from survmark.kernels.risk_sets import RiskSets

Columns: TypeAlias = NDArray[np.floating[Any]]
"""In single or in double precision."""

_MOST_SWEEPS = 500
_REMEMBERED = 4  # sweeps, from which Anderson's method extrapolates
SLACK = 1 - 1e-4  # covers the rounding of a gradient in single precision


class Problem(NamedTuple):
    """The data of one cause. The coefficients of the `clinical` columns come first."""

    sets: RiskSets
    sampling: Floats
    efron: bool
    clinical: Columns
    """(k, n) columns that only `ridge` penalises."""
    ridge: float
    markers: Columns
    """(p, n), in the precision of `clinical`."""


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
def scales_by_fold(markers: Columns, weights: Floats, by_fold: Indices, bounds: Indices) -> Floats:
    """(1 + folds, p): each marker's weighted SD in everyone, and then without each fold.

    Fold f has the subjects of `by_fold` from `bounds[f]` to `bounds[f + 1]`.
    """
    size = bounds.size
    scales, sums = np.empty((size, len(markers))), np.zeros((3, size))
    for f in range(1, size):
        for place in range(bounds[f - 1], bounds[f]):
            sums[0, f] += weights[by_fold[place]]
    total = sums[0].sum()
    for j, x in enumerate(markers):
        first = second = 0.0
        for f in range(1, size):
            own_first = own_second = 0.0
            for place in range(np.uintp(bounds[f - 1]), np.uintp(bounds[f])):
                i = np.uintp(by_fold[place])
                own_first += weights[i] * x[i]
                own_second += weights[i] * x[i] * x[i]
            sums[1, f], sums[2, f] = own_first, own_second
            first, second = first + own_first, second + own_second
        for f in range(size):
            share = 1 / (total - sums[0, f])
            variance = (second - sums[2, f]) * share - ((first - sums[1, f]) * share) ** 2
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
    working, due = np.empty((size, n_markers), np.bool_), np.ones(size, np.bool_)
    sizes, members, is_first = np.empty(size), np.empty(k + n_markers, np.intp), True
    for f in range(size):
        sizes[f], own, now = dot(fits.counts[f], problem.sampling), working[f], fits.coefficients[f]
        for j, coefficient in enumerate(now[k:]):
            own[j] = coefficient != 0
        _admit(own, fits.gradients[f], fits.scales[f], sizes[f] * (2 * lasso - last_lasso))
    while due.any():
        for f in range(size):
            if not due[f]:
                continue
            count, now, before = k, fits.coefficients[f], fits.earlier[f]
            for j in range(k):
                members[j] = j
            for j, is_in in enumerate(working[f]):
                if is_in:
                    members[count], count = k + j, count + 1
            for j in members[: count * is_first]:
                ahead = now[j] + momentum * (now[j] - before[j])
                before[j], now[j] = now[j], ahead if ahead * now[j] > 0 else 0.0
            descend(
                problem, fits, f, members[:count], sizes[f] * lasso, sizes[f] * ridge, tolerance
            )
        if lasso == 0:  # a ridge leaves no marker out
            return
        products(problem.markers, fits.residuals, fits.gradients)
        for f in range(size):
            bound, is_first = SLACK * sizes[f] * lasso, False
            due[f] = due[f] and _admit(working[f], fits.gradients[f], fits.scales[f], bound)
            due[f] &= not np.isnan(fits.loglik[f, 0])


@kernel
def _admit(working: Flags, gradients: NDArray[np.float32], scales: Floats, bound: float) -> bool:
    """Take in each marker whose gradient per SD reaches the bound, and say if there was any."""
    count = 0
    for j in range(working.size):
        is_new = (abs(gradients[j]) >= bound * scales[j]) & (scales[j] < np.inf) & ~working[j]
        working[j] |= is_new
        count += is_new
    return count > 0


@kernel
def descend(
    problem: Problem, fits: Fits, f: int, members: Indices, lasso: float, ridge: float,
    tolerance: float,
) -> None:  # fmt: skip
    """Maximise over some of fit f's coefficients, on the diagonal curvature in the scores."""
    k, n, width = len(problem.clinical), problem.sampling.size, members.size
    # A point is the coefficients, followed by the scores that they give.
    point, trail = np.zeros(width + n), np.empty((_REMEMBERED + 1, width + n))
    beta, score, n_sets = point[:width], point[width:], problem.sets.first.size
    terms, subjects = np.zeros((5, width)), np.empty((3, n))
    l1, l2, curvature, steps = terms[0], terms[1], terms[3], terms[4]
    exact, relative, risk, none = subjects[0], subjects[1], subjects[2], np.empty(0)
    by_row, by_set, hazard = np.empty((2, n + 1)), np.empty((9, n_sets)), np.empty(n_sets)
    residual, weights = np.empty(n, problem.markers.dtype), np.empty(n, problem.markers.dtype)
    for m, j in enumerate(members):
        beta[m], l2[m] = fits.coefficients[f, j], problem.ridge
        if j >= k:
            l1[m], l2[m] = lasso * fits.scales[f, j - k], ridge * fits.scales[f, j - k] ** 2
    _add_columns(score, beta, members, problem.clinical, problem.markers)
    best, reached, gain, n_kept, loglik = point.copy(), -np.inf, np.inf, 0, np.nan
    swept, extrapolated = point.copy(), False
    for _ in range(_MOST_SWEEPS):
        for i in range(n):
            relative[i] = exp(min(score[i], 300.0))
        for i in range(n):
            exact[i], risk[i] = score[i], relative[i]
        value = loglik = martingale_residuals(
            problem.sets, fits.counts[f], problem.sampling, problem.efron, none, none, exact,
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
        reached, total = value, _copy(weights, by_row[EXPECTED])
        _copy(residual, exact)
        for i in range(point.size):
            best[i] = point[i]
        gain = _sweep(
            problem.clinical, problem.markers, members, beta, terms, residual, weights, total
        )
        _add_columns(score, steps, members, problem.clinical, problem.markers)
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
        fits.residuals[f, i] = exact[i]
    fits.loglik[f, 0] = fits.loglik[f, 1] = loglik
    if f:
        fits.loglik[f, 1] = martingale_residuals(
            problem.sets, fits.counts[0], problem.sampling, problem.efron, none, none, score,
            relative, hazard, by_row, by_set, True, 0.0,
        )  # fmt: skip


@lean_kernel
def _sweep(
    clinical: Columns, markers: Columns, members: Indices, beta: Floats, terms: Floats,
    residual: Columns, weights: Columns, total: float,
) -> float:  # fmt: skip
    """Move each coefficient in turn, and return the gain. The `weights` have this `total`."""
    l1, l2, centre, curvature, steps = terms[0], terms[1], terms[2], terms[3], terms[4]
    k, gain = len(clinical), 0.0
    for m, j in enumerate(members):
        x = clinical[j] if j < k else markers[j - k]
        slope, steps[m] = _slope(x, residual), 0.0
        if beta[m] == 0 and abs(slope) <= l1[m]:
            continue
        if curvature[m] == 0 or j < k:
            centre[m], curvature[m] = _moments(x, weights, total)
        pull = slope + curvature[m] * beta[m]
        new = np.sign(pull) * max(abs(pull) - l1[m], 0.0) / (curvature[m] + l2[m])
        steps[m], beta[m] = new - beta[m], new
        gain += (curvature[m] + l2[m]) * steps[m] ** 2 / 2
        _move(residual, weights, x, centre[m], steps[m])
    return gain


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
        for i in range(point.size):
            point[i] += mix[a] / total * trail[a + 1, i]
    return True


@summing_kernel
def _copy(target: Columns, values: Floats) -> float:
    """Round the values into `target`, and return their sum."""
    total = 0.0
    for i in range(target.size):
        target[i] = values[i]
        total += values[i]
    return total


@summing_kernel
def _slope(x: Columns, residual: Columns) -> float:
    """Unlike `dot`, it adds up in their own precision."""
    total = x.dtype.type(0)
    for i in range(x.size):
        total += x[i] * residual[i]
    return np.float64(total)


@summing_kernel
def _moments(x: Columns, weights: Columns, total: float) -> tuple[float, float]:
    """The weighted mean, and the sum of squares about it, kept above its rounding error."""
    first = second = x.dtype.type(0)
    for i in range(x.size):
        first += weights[i] * x[i]
        second += weights[i] * x[i] * x[i]
    mean, squares = float(first) / total, float(second)
    least = max(1e-9, 100 * float(np.finfo(x.dtype).eps) * squares)
    return mean, max(squares - total * mean**2, least)


@summing_kernel
def _add_columns(
    score: Floats, factors: Floats, members: Indices, clinical: Columns, markers: Columns
) -> None:
    """Add each member's column times its factor, four at a time."""
    k, used = len(clinical), np.empty(members.size + 3, np.intp)
    count = 0
    for m in range(members.size):
        if members[m] < k:
            for i, value in enumerate(clinical[members[m]]):
                score[i] += factors[m] * value
        elif factors[m] != 0:
            used[count], count = m, count + 1
    used[count : count + 3] = used[max(count - 1, 0)]  # repeats, which get no factor
    for m in range(0, count, 4):
        a, b, c, d = used[m], used[m + 1], used[m + 2], used[m + 3]
        w, x = markers[members[a] - k], markers[members[b] - k]
        y, z = markers[members[c] - k], markers[members[d] - k]
        p, q, r, s = factors[a], factors[b] * (b > a), factors[c] * (c > b), factors[d] * (d > c)
        for i in range(score.size):
            score[i] += p * w[i] + q * x[i] + r * y[i] + s * z[i]


@summing_kernel
def _move(residual: Columns, weights: Columns, x: Columns, centre: float, step: float) -> None:
    """The likelihood ignores a shift of all the scores, so the residuals follow x less its mean."""
    mean, length = x.dtype.type(centre), x.dtype.type(step)
    for i in range(x.size):
        residual[i] -= length * weights[i] * (x[i] - mean)


@summing_kernel
def products(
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
