"""Scores as ranks, and the one routine from case and control weights to a ROC curve."""

from typing import NamedTuple

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.kernels.compile import kernel
from survmark.kernels.linear import TILE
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


def tally_both(
    group: Indices, case: Floats, control: Floats, n_groups: int
) -> tuple[Floats, Floats]:
    """`tally` of two weights at once, for a few groups."""
    totals = np.zeros((max(len(group), len(case)), 4, n_groups, 2))
    _add_both(group, case, control, totals)
    totals = totals[:, 0] + totals[:, 1] + totals[:, 2] + totals[:, 3]
    return totals[..., 0].copy(), totals[..., 1].copy()


@kernel
def _add_both(group: Indices, case: Floats, control: Floats, totals: Floats) -> None:
    """Subjects take turns at four sums, so that an addition need not wait for the last."""
    for b in range(totals.shape[0]):
        groups, row, sums = group[b % group.shape[0]], b % case.shape[0], totals[b]
        for i in range(groups.size):
            sums[i & 3, np.uintp(groups[i]), 0] += case[row, i]
            sums[i & 3, np.uintp(groups[i]), 1] += control[row, i]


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


def categorise(risk: Floats, thresholds: Floats) -> Indices:
    """How many thresholds each risk reaches. One exactly on a threshold reaches it."""
    category = np.zeros(risk.shape, np.intp)
    _count_reached(risk.ravel(), np.array(thresholds, float), category.ravel())
    return category


@kernel
def _count_reached(risks: Floats, thresholds: Floats, reached: Indices) -> None:
    for start in range(0, risks.size, TILE):
        tile, own = risks[start : start + TILE], reached[start : start + TILE]
        for threshold in thresholds:
            for i in range(tile.size):
                own[i] += tile[i] >= threshold
