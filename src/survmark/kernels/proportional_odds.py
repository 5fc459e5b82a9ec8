"""The modified partial likelihood of the proportional odds model, for a block of weight rows.

With G the baseline odds, a subject's hazard is r dG, where r = 1 / (exp(-score) + G). At each
event G rises by one over the sum of r at risk, and the likelihood gains that event's share of it.

As r does not factor into a subject's part and a time's part, summing it afresh at each event would
be quadratic. But it is smooth in the score. So each subject's weight is spread over the nearest
nodes of a grid of scores by Lagrange interpolation, exact to about nine digits, and sums run over
the nodes.
"""

from dataclasses import dataclass
from math import factorial
from typing import NamedTuple

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.kernels.compile import kernel, summing_kernel
from survmark.kernels.linear import dot, linear_predictor, row_dots
from survmark.kernels.newton import Derivatives, Maximum, maximise
from survmark.kernels.outliers import SAFE_SCORE, has_baseline, narrow_gaps
from survmark.kernels.risk_sets import RiskSets
from survmark.kernels.secant import Secant

_SPACING, _ORDER = 0.25, 10
_LAGRANGE = np.array([(-1) ** (k + 1) / factorial(k) / factorial(9 - k) for k in range(_ORDER)])
_STEP = 1e-6  # of the differences that give second derivatives
_MAGNIFIED = 1e5  # BFGS closes in more slowly than Newton, so it must stop later


class Sweep(NamedTuple):
    """What one pass over the events gives, for each member."""

    loglik: Floats
    by_score: Floats
    """(B, n): the derivative in each subject's score."""
    by_weight: Floats
    """(B, n): the derivative in each subject's weight."""
    odds: Floats
    """(B, sets): G just after each event time."""


@dataclass(frozen=True, eq=False)
class OddsLikelihood:
    """One likelihood per row of `counts`. Tied events leave in equal steps, as in Efron's rule."""

    sets: RiskSets
    x: Floats
    """(p, n), roughly centred."""
    counts: Floats
    sampling: Floats

    def maximise(self, start: Floats, information: Floats, free: Flags | None = None) -> Maximum:
        """Search by BFGS from a rough `information`, (p, p), as the exact one takes p more sweeps.

        That cannot tell which terms are aliased or diverging: `free` must leave them out.
        """
        secant = Secant(information[None].repeat(len(start), axis=0))

        def objective(coefficients: Floats, members: Indices) -> Derivatives:
            here = self.sweep(linear_predictor(coefficients, self.x[None]), members)
            gradient = self._gradient(here)
            curvature = secant.update(coefficients, gradient, members)
            return _MAGNIFIED * here.loglik, _MAGNIFIED * gradient, _MAGNIFIED * curvature

        return maximise(objective, start, free=free)

    def sweep(self, score: Floats, members: Indices) -> Sweep:
        """The likelihood and its first derivatives, given linear predictors."""
        counts = self.counts[members]
        result = Sweep(*_sweep_block(self.sets, score, counts, self.sampling))
        for k in np.flatnonzero(np.isnan(result.loglik)):
            if has_baseline(score[k, counts[k] > 0]):
                narrowed = narrow_gaps(score[[k]])
                own = _sweep_block(self.sets, narrowed, counts[[k]], self.sampling)
                for whole, part in zip(result, own, strict=True):
                    whole[k] = part[0]
                lost = score[k] - narrowed[0]
                result.loglik[k] += dot(lost, result.by_score[k])
                result.odds[k] *= np.exp(-np.median(lost))  # exact but for the outliers' own risks
        return result

    def second_derivatives(self, coefficients: Floats) -> tuple[Floats, Floats]:
        """The first member's information, and how each subject moves its gradient, (p, n)."""
        score, first = linear_predictor(coefficients[None], self.x[None]), np.arange(1)
        here = self.sweep(score, first)
        gradient = self._gradient(here)[0]
        information, scores = np.empty((len(self.x), len(self.x))), np.empty_like(self.x)
        for j, column in enumerate(self.x):
            moved = self.sweep(score + _STEP * column, first)
            information[j] = (gradient - self._gradient(moved)[0]) / _STEP
            scores[j] = (moved.by_weight[0] - here.by_weight[0]) / _STEP * self.sampling
        return (information + information.T) / 2, scores

    def _gradient(self, sweep: Sweep) -> Floats:
        dots = [row_dots(sweep.by_score, column[None]) for column in self.x]
        return np.reshape(dots, (len(self.x), len(sweep.loglik))).T.copy()


@kernel
def _sweep_block(
    sets: RiskSets, scores: Floats, counts: Floats, sampling: Floats
) -> tuple[Floats, Floats, Floats, Floats]:
    size, n = scores.shape
    loglik, odds = np.full(size, np.nan), np.zeros((size, sets.first.size))
    by_score, by_weight = np.zeros((size, n)), np.zeros((size, n))
    node, share, weight = np.empty(n, np.intp), np.empty((n, _ORDER)), np.empty(n)
    for b in range(size):
        for i in range(n):
            weight[i] = counts[b, i] * sampling[i]
        grid = _spread_on_grid(scores[b], weight, node, share)
        if grid.size:
            steps = _forward(sets, counts[b], weight, node, share, grid, odds[b])
            loglik[b] = _differentiate(
                sets, counts[b], weight, node, share, grid, steps, by_score[b], by_weight[b]
            )
    return loglik, by_score, by_weight, odds


@kernel
def _spread_on_grid(score: Floats, weight: Floats, node: Indices, share: Floats) -> Floats:
    """Fill in each subject's first node and shares; return exp(-score) at the nodes."""
    low = high = 0.0
    for i in range(score.size):
        if weight[i] > 0:
            if not abs(score[i]) < SAFE_SCORE:
                return np.empty(0)
            low, high = min(low, score[i]), max(high, score[i])
    origin = np.floor(low / _SPACING)
    for i in range(score.size):
        if weight[i] > 0:
            below = np.floor(score[i] / _SPACING)
            node[i], place = int(below - origin), score[i] / _SPACING - below + 4
            left = right = 1.0
            for k in range(_ORDER):
                share[i, k] = left * _LAGRANGE[k]
                left *= place - k
            for k in range(_ORDER - 1, -1, -1):
                share[i, k] *= right
                right *= place - k
    grid = np.empty(int(high / _SPACING - origin) + _ORDER + 1)
    for k in range(grid.size):
        grid[k] = np.exp(-(origin + k - 4) * _SPACING)
    return grid


@summing_kernel
def _add(
    mass: Floats, sign: float, low: int, high: int, weight: Floats, node: Indices, share: Floats
) -> float:
    """Add rows `low` to `high` to the nodes, and return their weight."""
    total = 0.0
    for i in range(np.uintp(low), np.uintp(high)):
        if weight[i] > 0:
            total += weight[i]
            for k in range(_ORDER):
                mass[np.uintp(node[i] + k)] += sign * weight[i] * share[i, k]
    return total


@summing_kernel
def _forward(
    sets: RiskSets, count: Floats, weight: Floats, node: Indices, share: Floats, grid: Floats,
    odds: Floats,
) -> Floats:  # fmt: skip
    """Fill `odds`. Return four numbers for each step.

    They are G; the log-likelihood's derivatives in the sum of r at risk and in the step's weight,
    allowing for all later steps; and the denominator's part of the log-likelihood.
    """
    steps = np.empty((int(count.sum()), 5))
    mass, tied = np.zeros(grid.size), np.empty(grid.size)
    _add(mass, 1.0, 0, count.size, weight, node, share)
    last_row = np.zeros(grid.size, np.intp)
    for i in range(count.size):
        if weight[i] > 0:
            for k in range(_ORDER):
                last_row[np.uintp(node[i] + k)] = i
    baseline, s, left = 0.0, 0, 0
    for g in range(odds.size):
        n_steps = 0
        for i in range(sets.begin[g], sets.end[g]):
            n_steps += int(count[i])
        if n_steps:
            _add(mass, -1.0, left, sets.first[g], weight, node, share)
            for k in range(grid.size):
                tied[k] = 0.0
                if last_row[k] < sets.first[g]:
                    mass[k] = 0.0  # rounding error left at an outlier's node could swamp the rest
            left, stride = sets.first[g], 1.0 / n_steps
            events = _add(tied, stride, sets.begin[g], sets.end[g], weight, node, share) * stride
            for step in range(n_steps):
                at_risk = squares = own = 0.0
                for k in range(grid.size):
                    r = 1.0 / (grid[k] + baseline)
                    part = (mass[k] - step * tied[k]) * r
                    at_risk, squares, own = at_risk + part, squares + part * r, own + tied[k] * r
                steps[s, 0], steps[s, 1], steps[s, 2] = baseline, at_risk, events
                steps[s, 3], steps[s, 4] = squares, own
                baseline, s = baseline + events / at_risk, s + 1
        odds[g] = baseline
    later = 0.0  # the derivative of all later steps in G
    for step in range(s - 1, -1, -1):
        at_risk, events = steps[step, 1], steps[step, 2]
        steps[step, 1] = -events / at_risk * (1.0 + later / at_risk)
        steps[step, 2] = later / at_risk - np.log(at_risk)
        later -= steps[step, 4] + steps[step, 1] * steps[step, 3]
        steps[step, 3] = -events * np.log(at_risk)
    return steps


@summing_kernel
def _differentiate(
    sets: RiskSets, count: Floats, weight: Floats, node: Indices, share: Floats, grid: Floats,
    steps: Floats, by_score: Floats, by_weight: Floats,
) -> float:  # fmt: skip
    """Accumulate the steps on the nodes, and read each subject off when it leaves."""
    exposure, slope, own = np.zeros(grid.size), np.zeros(grid.size), np.zeros((3, grid.size))
    loglik, s = 0.0, 0
    for g in range(sets.first.size):
        n_steps, low, high = 0, grid.size, 0
        for i in range(sets.begin[g], sets.end[g]):
            if weight[i] > 0:
                n_steps += int(count[i])
                low, high = min(low, node[i]), max(high, node[i] + _ORDER)
        for k in range(low, high):
            own[0, k] = own[1, k] = own[2, k] = 0.0
        for step in range(n_steps):
            baseline, pull, bonus = steps[s, 0], steps[s, 1], steps[s, 2]
            for k in range(grid.size):
                r = 1.0 / (grid[k] + baseline)
                exposure[k] += pull * r
                slope[k] += pull * r * r * grid[k]
            for k in range(low, high):
                r = 1.0 / (grid[k] + baseline)
                own[0, k] += np.log(r)
                own[1, k] += bonus - step * pull * r
                own[2, k] += (1.0 - step * pull * r) * r * grid[k]
            loglik, s = loglik + steps[s, 3], s + 1
        for i in range(sets.first[g], sets.first[g + 1] if g + 1 < sets.first.size else count.size):
            if weight[i] > 0:
                stride = 1.0 / n_steps if sets.begin[g] <= i < sets.end[g] else 0.0
                for k in range(_ORDER):
                    at = np.uintp(node[i] + k)
                    log_r = stride * own[0, at]
                    loglik += weight[i] * share[i, k] * log_r
                    by_weight[i] += share[i, k] * (exposure[at] + log_r + stride * own[1, at])
                    by_score[i] += weight[i] * share[i, k] * (slope[at] + stride * own[2, at])
    return loglik
