"""Completed outcomes: how much each subject counts as a case and as a control."""

from itertools import pairwise

import numpy as np
from properties.plain.survival import HORIZON, Likelihood
from scipy.special import ndtri

NORMAL_SCORES = np.linspace(0, 1, 1025), ndtri((np.arange(1025) + 0.5) / 1025)


def weight_below(values, weights):
    """For each value, the weight under it and half of that at it."""
    _, level = np.unique(values, return_inverse=True)
    mass = np.bincount(level, weights)
    return (mass.cumsum() - mass / 2)[level]


def completed(rows, scores, group, share):
    """`rows` are drawn from a `group`, and stand for this `share` of it."""
    among = rows.w * (rows.entry < HORIZON)
    ranks = [weight_below(score, among) / among.sum() for score in scores]
    x, ridge = np.interp(np.transpose(ranks), *NORMAL_SCORES), max(len(scores) / 3, 1) ** 2
    if group.entry.any():
        return _with_the_unseen(rows, x, ridge, group)
    dead = np.flatnonzero(rows.case)
    sets = rows.at_risk(rows.time[dead])
    beta = Likelihood(x, rows.w, rows.time, dead, sets, efron=False).maximum(ridge)
    index = (x * beta).sum(axis=1)  # a matrix product could round a subject's copies apart
    case = rows.w * _going_back(rows, index, 0.125 * round(share * len(group)) ** -0.2)
    return case, rows.w - case


def _going_back(rows, index, span):
    place = weight_below(index, rows.w) / rows.w.sum() / (span / 2)
    anchors = np.arange(-1, place.max() + 2)[:, None]
    inside = np.vstack([(anchors - 2 <= place) & (place < anchors + 2), np.ones(len(rows))])
    relative, chance = np.exp(index), inside * rows.case
    final = 1.0 * rows.case
    for time in np.unique(rows.time[(rows.event == 0) & (rows.time < HORIZON)])[::-1]:
        own = np.flatnonzero(rows.time == time)
        later = inside * (rows.w * (rows.time > time))
        at_risk, left = later.sum(axis=1), int(place[own[0]]) + 1
        risk = (later * chance).sum(axis=1) / at_risk
        risk = 1 - (1 - risk.clip(0, 1)) ** (relative[own[0]] * at_risk / (later @ relative))
        near, part = risk[left : left + 2], place[own[0]] % 1
        known = near[at_risk[left : left + 2] > 0]
        final[own] = near @ [1 - part, part] if known.size == 2 else np.r_[known, risk[-1]][0]
        chance[:-1, own] = np.where(at_risk > 0, risk, final[own[0]])[:-1, None]
        chance[-1, own] = final[own]
    return final


def _with_the_unseen(rows, x, ridge, group, cap=6):
    events = group[np.argsort(group.time)]
    events = events[(events.event > 0) & (events.time <= HORIZON)]
    ends = events.time[events.w.cumsum().searchsorted(np.r_[0.1, 0.35] * events.w.sum() - 1e-9)]
    periods = list(pairwise([0, *ends, HORIZON]))
    hazards = [_working_model(rows, x, ridge, cause, periods) for cause in (1, 2)]

    def between(start, end):
        """The chances of no event, and of the event of interest."""
        free, fallen = 1.0, 0.0
        for low, high in periods:
            span = np.maximum(start, low), np.minimum(end, high)
            first, second = (hazard(*span, low) for hazard in hazards)
            left = free * np.exp(-first - second)
            fallen, free = fallen + (free - left) * first / np.maximum(first + second, 1e-300), left
        return free, fallen

    free, fallen = between(0, rows.entry)
    stands_for = rows.w * (rows.entry < HORIZON) / np.maximum(free, 1 / cap)
    order = np.argsort(rows.entry)
    steps = (np.arange(16) + 0.5) / 16 * stands_for.sum()
    usual = rows.entry[order][stands_for[order].cumsum().searchsorted(steps)]
    kept = np.minimum(1, cap * between(0, usual[:, None])[0]).mean(axis=0)
    stands_for /= np.maximum(kept, 1 / 16)
    stands_for *= rows.w.sum() / stands_for.sum()
    own = np.where(rows.event == 0, between(rows.time, HORIZON)[1], rows.case)
    case = stands_for * (fallen + free * own)
    return case, stands_for - case


def _working_model(rows, x, ridge, cause, periods):
    """Each subject's cumulative hazard of a cause between two times, in the period from `low`."""

    def likelihood(terms, low, high):
        dead = np.flatnonzero((rows.event == cause) & (low < rows.time) & (rows.time <= high))
        dead = dead[np.argsort(rows.time[dead])]
        return Likelihood(terms, rows.w, rows.time, dead, rows.at_risk(rows.time[dead]))

    if not (whole := likelihood(x, 0, HORIZON)).dead.size:
        return lambda *_: 0.0
    index = x @ whole.maximum(ridge)
    spread = np.sqrt(np.average(index**2, weights=rows.w * (rows.entry < HORIZON)))
    z, beta, fits = (index / spread).clip(-4, 4), np.array([spread, 0]), {}
    terms = np.column_stack([z, (z * z - 1) / 2**0.5])
    for low, high in periods[::-1]:
        own = likelihood(terms, low, high)
        beta = own.maximum(0.25, beta)
        fits[low] = rows.time[own.dead], np.r_[0, own.steps(beta).cumsum()], np.exp(terms @ beta)

    def hazard(start, end, low):
        times, total, relative = fits[low]
        before, after = (total[times.searchsorted(time, "right")] for time in (start, end))
        return np.maximum(after - before, 0) * relative

    return hazard
