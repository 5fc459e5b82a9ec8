"""The path of fits as the penalty falls, and the choice of a penalty by cross-validation."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.lasso import SLACK, Fits, Problem, advance, descend, products, scales_by_fold

N_PENALTIES = 50
_FIRST, _ROUGH, _EXACT = (
    1e-6,
    1e-3,
    1e-17,
)  # the gain in log-likelihood at which a sweep is the last
_LEAST_STEPS_PAST_BEST, _CLEAR_FALL = 5, 4.0
_MOST_ROUNDS, _MOST_FOR_NEWTON = 50, 1500
_NEARLY_IN = 0.95  # of the gradient at which a marker enters
_LONGEST_STEP = 0.8  # the ratio between penalties, on the way to one that was given


class Penalty(NamedTuple):
    """The form of the penalty, and its size if that is not to be tuned."""

    l1_ratio: float
    size: float | None
    n_markers: int
    """As the user counts them. The problem has fewer columns if they were rotated."""
    factor: float
    """On each marker. As in glmnet, the factors of all the columns have a mean of one."""


class Path(NamedTuple):
    """One cause's fit, and the way there."""

    coefficients: Floats
    """NaN if the fit has failed."""
    penalty: float
    penalties: Floats
    by_penalty: list[Floats]
    """The coefficients at each of the `penalties`, less exactly."""
    held_out: Floats
    """(penalties, folds): each fold's part of the cross-validated log-likelihood."""


def follow_path(
    problem: Problem,
    exactly: Callable[[Indices], Problem],
    counts: Floats,
    fold: Indices,
    penalty: Penalty,
) -> Path:
    """Fit the subjects' `counts`. To tune the penalty, each subject's `fold` is held out in turn.

    A fold adds loglik(everyone) - loglik(training) (Verweij and van Houwelingen 1993). The path
    ends once the sum has clearly turned: beyond that the fits are slow, and only get worse.
    `problem` is in single precision, and `exactly` gives it in double for some of its markers.
    """
    n_folds = int(fold.max()) + 1 if penalty.size is None else 0
    fits = _start(problem, counts, fold, n_folds, rescale=penalty.l1_ratio > 0)
    advance(problem, fits, np.inf, 0.0, 0.0, 0.0, _FIRST)
    weights = counts * problem.sampling
    steepest = float(np.max(np.abs(fits.gradients[0]) / fits.scales[0])) / weights.sum()
    events = _n_events(problem, weights)
    penalties = _penalties(penalty, steepest, events, weights.sum())
    lasso, ridge = np.outer([penalty.l1_ratio, 1 - penalty.l1_ratio], penalties * penalty.factor)
    by_penalty, held_out, best, last = [], [], 0, steepest
    for step in range(penalties.size):
        momentum = penalties[step] / penalties[step - 1] if step > 1 else 0.0
        advance(problem, fits, lasso[step], ridge[step], last, momentum, _ROUGH)
        if step and n_folds and not np.isfinite(fits.loglik).all():
            break
        by_penalty.append(fits.coefficients[0].copy())
        held_out.append(fits.loglik[1:, 1] - fits.loglik[1:, 0])
        fall, last = held_out[best].sum() - held_out[step].sum(), lasso[step]
        if fall < 0 or not (n_folds and step):
            best, gradients = step, fits.gradients[0].copy()
        elif fall > _CLEAR_FALL and step >= best + _LEAST_STEPS_PAST_BEST:
            break
    whole = Fits._make(part[:1] for part in fits)
    whole.coefficients[0], whole.gradients[0] = by_penalty[best], gradients
    coefficients = _refine(problem, exactly, whole, lasso[best], ridge[best])
    reached = penalties[: len(by_penalty)]
    return Path(coefficients, float(penalties[best]), reached, by_penalty, np.array(held_out))


def _refine(
    problem: Problem, exactly: Callable[[Indices], Problem], rough: Fits, lasso: float, ridge: float
) -> Floats:
    """One fit's exact maximum, or NaN: on the likely markers, and any that then prove missing."""
    (beta,), (counts,), (scales,) = rough.coefficients, rough.counts, rough.scales
    k, size = len(problem.clinical), counts @ problem.sampling

    def reach(share: float) -> Flags:
        slopes = np.abs(rough.gradients[0]) / scales
        return np.asarray((slopes >= share * size * lasso) & (scales < np.inf))

    working = (beta[k:] != 0) | reach(_NEARLY_IN)
    while True:
        used = np.flatnonzero(working)
        own, at = exactly(used), np.r_[:k, k + used]
        fit = _start(own, counts, np.zeros(counts.size, np.intp), 0, rescale=lasso > 0)
        fit.coefficients[0] = beta[at]
        beta[at] = _finish(own, fit, lasso, ridge)
        products(problem.markers, fit.residuals, rough.gradients)
        if np.isnan(beta).any() or not (missing := reach(SLACK) & ~working).any():
            return np.asarray(beta)
        working |= missing


def _finish(problem: Problem, fit: Fits, lasso: float, ridge: float) -> Floats:
    """The exact maximum, or NaN. Where coordinate descent crawls, Newton's method helps."""
    beta, k, size = fit.coefficients[0], len(problem.clinical), fit.counts[0] @ problem.sampling
    members = np.r_[:k, k + np.flatnonzero(fit.scales[0] < np.inf)]
    for _ in range(_MOST_ROUNDS):
        descend(problem, fit, 0, members, size * lasso, size * ridge, _EXACT)
        if not np.isnan(fit.loglik[0, 0]):
            return np.asarray(beta)
        if (used := np.flatnonzero(beta[k:])).size <= _MOST_FOR_NEWTON:
            x, scales = np.vstack([problem.clinical, problem.markers[used]]), fit.scales[0, used]
            l1 = np.r_[np.zeros(k), size * lasso * scales]
            l2 = np.r_[np.full(k, problem.ridge), size * ridge * scales**2]
            likelihood = PartialLikelihood(
                problem.sets, x[None], fit.counts, problem.sampling, problem.efron
            )
            at = np.r_[:k, k + used]
            beta[at] = _newton(likelihood, beta[at], l1, l2)
    return np.full(beta.size, np.nan)


def _newton(likelihood: PartialLikelihood, beta: Floats, l1: Floats, l2: Floats) -> Floats:
    """Climb with the signs held. A step ends where a marker reaches zero, and that one leaves."""

    def objective(point: Floats) -> tuple[float, Floats, Floats]:
        (value,), (slope,), (curvature,) = likelihood(point[None], np.arange(1))
        penalty = l1 @ np.abs(point) + l2 @ point**2 / 2
        return value - penalty, slope - l1 * np.sign(point) - l2 * point, curvature + np.diag(l2)

    value, slope, curvature = objective(beta)
    for _ in range(_MOST_ROUNDS):
        free, step = np.flatnonzero((beta != 0) | (l1 == 0)), np.zeros(beta.size)
        matrix = curvature[np.ix_(free, free)] + 1e-9 * np.eye(free.size)
        step[free] = np.linalg.solve(matrix, slope[free])
        if not step @ slope > _EXACT:
            break
        crosses = (l1 > 0) & (beta * step < 0)
        room = np.divide(-beta, step, out=np.full(beta.size, np.inf), where=crosses)
        for length in min(room.min(), 1.0) * 0.5 ** np.arange(30):
            trial = np.where(room <= length, 0.0, beta + length * step)
            if (found := objective(trial))[0] >= value - 1e-12 * abs(value):
                beta, (value, slope, curvature) = trial, found
                break
    return beta


def _start(problem: Problem, counts: Floats, fold: Indices, n_folds: int, *, rescale: bool) -> Fits:
    """The fit to everyone, and one without each fold, all at zero."""
    (n_markers, n), size = problem.markers.shape, 1 + n_folds
    scales = np.ones((size, n_markers))
    if rescale:
        by_fold, bounds = np.argsort(fold, kind="stable"), np.r_[0, np.bincount(fold).cumsum()]
        scales = scales_by_fold(problem.markers, counts * problem.sampling, by_fold, bounds)[:size]
    coefficients, earlier = np.zeros((2, size, len(problem.clinical) + n_markers))
    return Fits(
        counts * (fold != np.arange(-1, n_folds)[:, None]), scales, coefficients, earlier,
        np.zeros((size, n), np.float32), np.zeros((size, n_markers), np.float32),
        np.zeros((size, 2)),
    )  # fmt: skip


def _n_events(problem: Problem, weights: Floats) -> float:
    running = np.append(0.0, weights.cumsum())
    return float((running[problem.sets.end] - running[problem.sets.begin]).sum())


def _penalties(penalty: Penalty, steepest: float, events: float, n: float) -> Floats:
    """Falling by equal ratios, from one under which the markers do nothing, or nearly.

    A lasso admits no marker above the `steepest` gradient, and is followed to 1% of that; with
    more events than markers, to 0.1%. A ridge runs from about 0.1 effective degrees of freedom to
    a prior SD of 10 for the markers' score.
    """
    share, p = penalty.l1_ratio, penalty.n_markers
    with np.errstate(divide="ignore"):
        of_lasso = np.divide(max(steepest, 1e-9) * 1.00001, share)
        most, least = np.divide([10 * p * events / n, p / (100 * n)], 1 - share)
    top = min(of_lasso, most) / penalty.factor
    if penalty.size is None:
        bottom = min(of_lasso * (0.01 if p >= events else 0.001), least) / penalty.factor
        return np.geomspace(top, min(bottom, top / 100), N_PENALTIES)
    n_steps = np.clip(np.log(penalty.size / top) / np.log(_LONGEST_STEP), 0, N_PENALTIES)
    return np.geomspace(penalty.size, top, int(n_steps) + 1)[::-1]
