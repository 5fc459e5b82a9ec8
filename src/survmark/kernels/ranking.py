"""Scores as ranks, and the one routine from case and control weights to a ROC curve."""

from typing import NamedTuple

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.kernels.compile import kernel
from survmark.kernels.sorting import sort_rows


class Ranking(NamedTuple):
    """A block of scores as dense ranks. One row serves a whole block of weights."""

    level: Indices
    """(B, n): 0 for the lowest score; tied subjects share a level."""
    values: Floats
    """(B, n): the distinct scores in rising order, then infinity."""
    n_levels: int
    """The most levels in any row."""


class Curve(NamedTuple):
    """A block of ROC curves. Point k calls the lowest k levels negative."""

    area: Floats
    cases: Floats
    """(B, levels + 1): the weight of test-negative cases, from 0 to all."""
    controls: Floats


def rank(scores: Floats) -> Ranking:
    """Rank each row of `scores`."""
    order, values = sort_rows(scores)
    level = np.empty_like(order)
    return Ranking(level, values, _fill_levels(order, level, values))


@kernel
def _fill_levels(order: Indices, level: Indices, values: Floats) -> int:
    most = 0
    for b in range(order.shape[0]):
        current, previous = -1, np.nan
        for k in range(order.shape[1]):
            current += values[b, k] != previous
            previous = values[b, k]
            level[b, np.uintp(order[b, k])], values[b, np.uintp(current)] = current, previous
        for k in range(current + 1, order.shape[1]):
            values[b, k] = np.inf
        most = max(most, current + 1)
    return most


def roc_curve(ranking: Ranking, case: Floats, control: Floats) -> Curve:
    """The curve and its area from each subject's weight as a case and as a control, (B, n).

    Tied scores get half credit. Weights may be negative, and nothing is clipped.
    """
    below = np.zeros((max(len(case), len(ranking.level)), ranking.n_levels + 1, 2))
    return Curve(_accumulate(ranking.level, case, control, below), below[..., 0], below[..., 1])


@kernel
def _accumulate(level: Indices, case: Floats, control: Floats, below: Floats) -> Floats:
    area = np.empty(below.shape[0])
    for b in range(area.size):
        levels, sums, row = level[b % level.shape[0]], below[b], b % case.shape[0]
        for i in range(levels.size):
            above = np.uintp(levels[i] + 1)
            sums[above, 0] += case[row, i]
            sums[above, 1] += control[row, i]
        cases = controls = concordant = 0.0
        for k in range(sums.shape[0]):
            concordant += sums[k, 0] * (controls + 0.5 * sums[k, 1])
            cases += sums[k, 0]
            controls += sums[k, 1]
            sums[k, 0], sums[k, 1] = cases, controls
        area[b] = concordant / (cases * controls)
    return area


def tally(group: Indices, weights: Floats, n_groups: int) -> Floats:
    """The weight in each group, (B, n_groups). Either array may have one row."""
    totals = np.zeros((max(group.shape[0], weights.shape[0]), n_groups))
    _add_by_group(group, weights, totals)
    return totals


@kernel
def _add_by_group(group: Indices, weights: Floats, totals: Floats) -> None:
    for b in range(totals.shape[0]):
        groups, weight = group[b % group.shape[0]], weights[b % weights.shape[0]]
        for i in range(groups.size):
            totals[b, np.uintp(groups[i])] += weight[i]


@kernel
def look_up(table: Floats, group: Indices) -> Floats:
    """Each subject's entry in its row of `table`, (B, n). `group` may have one row."""
    result = np.empty((table.shape[0], group.shape[1]))
    for b in range(table.shape[0]):
        groups = group[b % group.shape[0]]
        for i in range(groups.size):
            result[b, i] = table[b, np.uintp(groups[i])]
    return result


def mid_ranks(mass: Floats) -> Floats:
    """From the weight at each level, its mid-rank between 0 and 1."""
    result = np.empty(mass.shape)
    _fill_mid_ranks(mass, result)
    return result


@kernel
def _fill_mid_ranks(mass: Floats, result: Floats) -> None:
    for b in range(mass.shape[0]):
        below = 0.0
        for k in range(mass.shape[1]):
            result[b, k] = below + 0.5 * mass[b, k]
            below += mass[b, k]
        for k in range(mass.shape[1]):
            result[b, k] = result[b, k] / below if below > 0 else 0.0


def subject_mid_ranks(ranking: Ranking, weights: Floats) -> Floats:
    """Each subject's mid-rank between 0 and 1, (B, n)."""
    return look_up(mid_ranks(tally(ranking.level, weights, ranking.n_levels)), ranking.level)


def weighted_quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    """(B, levels): R's default quantiles, with weights of mean one taken as repeated rows."""
    ranking = rank(values)
    reached = np.cumsum(tally(ranking.level, weights, ranking.n_levels), axis=1)
    result = np.empty((len(reached), levels.size))
    for k, level in enumerate(levels):
        whole, part = np.divmod(np.maximum(reached[:, -1:] - 1, 0) * level, 1)
        edges = (np.minimum(whole + step + 1e-9, reached[:, -1:] - 1e-9) for step in (0, 1))
        low, high = (
            np.take_along_axis(ranking.values, (reached < edge).sum(axis=1, keepdims=True), axis=1)
            for edge in edges
        )
        result[:, k] = (low + part * (high - low))[:, 0]
    return result


def categorise(risk: Floats, thresholds: Floats) -> Indices:
    """How many thresholds each risk reaches. One exactly on a threshold reaches it."""
    category = np.zeros(risk.shape, np.uint16)
    for threshold in thresholds:
        category += risk >= threshold
    return category.astype(np.intp)
