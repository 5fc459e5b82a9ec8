"""The product-limit estimator, for rows sorted by time with events before censorings.

`product_limit` gives a whole curve. The rest give the risk by one horizon, in many overlapping
windows at once, through Efron's identity: going back from the horizon, a censored subject is
a case with the same probability as those still at risk. Under competing risks that is the
Aalen-Johansen estimate. Rows from `stop` on are followed to the horizon.
"""

import numpy as np
from numpy.typing import NDArray

from survmark.arrays import Flags, Floats, Indices
from survmark.kernels.compile import kernel, lean_kernel
from survmark.kernels.elementary import exp, log

_NOBODY = 1e-9  # less weight than this is rounding error: weights have a mean of one
_WHOLE = 2.0**60  # mid-ranks as integers, which compare faster
_TILE = 2048  # windows that stay in cache together


@kernel
def product_limit(weights: Floats, drops: Flags) -> Floats:
    """(B, n + 1): the curve that falls at the rows marked in `drops`, before each row and last.

    Tied rows telescope, so the value before the first of them is the curve just before that time.
    """
    size, n = weights.shape
    curve = np.empty((size, n + 1))
    for b in range(size):
        later = 0.0
        for i in range(n - 1, -1, -1):
            at_risk = later + weights[b, i]
            curve[b, i + 1] = later / at_risk if drops[i] & (weights[b, i] > 0) else 1.0
            later = at_risk
        curve[b, 0] = level = 1.0
        for i in range(n):
            level *= curve[b, i + 1]
            curve[b, i + 1] = level
    return curve


@kernel
def product_limit_influence(
    time: Floats, censored: Flags, stop: int, weights: Floats, gradient: Floats
) -> Floats:
    """How each subject moves an estimate through the censoring curve G, (K, n).

    `gradient` is the estimate's derivative in each subject's log(1 / G). The result integrates
    the mean gradient of those still followed against each subject's censoring martingale.
    """
    n = time.size
    result, hazard = np.zeros(gradient.shape), np.empty(n)
    for k in range(gradient.shape[0]):
        weight, i = weights[k % len(weights)], n - 1
        at_risk = later = 0.0
        while i >= 0:
            first, leaving = i, 0.0
            while i < stop and censored[i] and first > 0 and censored[first - 1]:
                if time[first - 1] != time[i]:
                    break
                first -= 1
            for j in range(first, i + 1):
                at_risk, hazard[j] = at_risk + weight[j], 0.0
                leaving += weight[j] if i < stop and censored[j] else 0.0
            if leaving > 0 and at_risk - leaving > _NOBODY:
                mean = later / (at_risk - leaving)
                for j in range(first, i + 1):
                    result[k, j] = mean
                hazard[first] = mean * leaving / at_risk
            for j in range(first, i + 1):
                later += gradient[k, j]
            i = first - 1
        exposure = 0.0
        for i in range(n):
            exposure += hazard[i]
            result[k, i] = (result[k, i] - exposure) * weight[i]
    return result


@lean_kernel
def _enter(
    at_risk: Floats, cases: Floats, low: int, high: int, weight: float, censored: bool, hit: bool
) -> None:
    """Add one subject to windows `low` to `high`, which hold those who outlast it."""
    if censored:
        for g in range(np.uintp(low), np.uintp(high)):
            cases[g] += weight * cases[g] / max(at_risk[g], _NOBODY)
            at_risk[g] += weight
    else:
        gained = weight if hit else 0.0
        for g in range(np.uintp(low), np.uintp(high)):
            cases[g] += gained
            at_risk[g] += weight


@kernel
def window_cases(
    censored: Flags, hit: Flags, stop: int, weights: Floats, low: Indices, high: Indices,
    n_windows: int,
) -> tuple[Floats, Floats]:  # fmt: skip
    """The estimated cases and the whole weight in each window, both (B, n_windows).

    Subject i is in windows `low[i]` to `high[i]`. `hit` marks the events that make a case.
    """
    size = max(weights.shape[0], high.shape[0])
    cases, at_risk = np.zeros((size, n_windows)), np.empty((size, n_windows))
    edges, present = np.empty(n_windows + 1), np.empty(stop + 1, np.intp)
    for b in range(size):
        weight, lows, highs = weights[b % len(weights)], low[b % len(low)], high[b % len(high)]
        found, total = cases[b], at_risk[b]
        for g in range(edges.size):
            edges[g] = 0.0
        for i in range(stop, weight.size):
            edges[np.uintp(lows[i])] += weight[i]
            edges[np.uintp(highs[i])] -= weight[i]
        followed = 0.0
        for g in range(n_windows):
            followed += edges[g]
            total[g] = followed if followed > _NOBODY else 0.0
        n_present = 0
        for i in range(stop - 1, -1, -1):
            present[n_present] = i
            n_present += weight[i] > 0
        for tile in range(0, n_windows, _TILE):
            for k in range(n_present):
                i = present[k]
                start, end = max(lows[i], tile), min(highs[i], tile + _TILE)
                if start < end:
                    _enter(total, found, start, end, weight[i], censored[i], hit[i])
    return cases, at_risk


@kernel
def neighbour_windows(
    level: Indices, mass: Floats, mid_rank: Floats, span: Floats
) -> tuple[Indices, Indices, Indices, int]:
    """One window around each level that has weight, holding the levels less than `span` away.

    Returns each subject's own window, the range of windows that it is in, and their number.
    """
    size, n_levels, n = mass.shape[0], mass.shape[1], level.shape[1]
    result = np.empty((3, size, n), np.intp)
    centre, window = np.empty(n_levels + 1, np.int64), np.empty(n_levels, np.intp)
    low, high = np.zeros(n_levels + 1, np.intp), np.zeros(n_levels + 1, np.intp)
    most = 1
    for b in range(size):
        # Rounding must not let in a level that is exactly a span away.
        reach, count = int((span[b] - 1e-12) * _WHOLE), 0
        for k in range(n_levels):
            centre[np.uintp(count)] = mid_rank[b, k] * _WHOLE
            count += mass[b, k] > 0
            window[k] = max(count - 1, 0)
        centre[count], most = 4 * _WHOLE, max(most, count)
        # Merge the centres with the centres plus the span; selects are faster here than branches.
        behind = ahead = 0
        while behind < count:
            inside = centre[np.uintp(ahead)] - centre[np.uintp(behind)] < reach
            low[np.uintp(ahead)], high[np.uintp(behind)] = behind, ahead
            ahead += inside
            behind += not inside
        levels = level[b % level.shape[0]]
        for i in range(n):
            own = np.uintp(window[np.uintp(levels[i])])
            result[0, b, i], result[1, b, i], result[2, b, i] = own, low[own], high[own]
    return result[0], result[1], result[2], most


def conditional_risk(
    time: Floats, censored: Flags, hit: Flags, stop: int, weights: Floats, mid_rank: Floats,
    span: Floats, relative: Floats,
) -> Floats:  # fmt: skip
    """Each subject's probability of being a case, given its `mid_rank` and its follow-up, (B, n).

    Anchors stand half a span apart, each with the subjects within one span, so a subject is in
    four windows. A censored subject interpolates between the two anchors around it.

    Unless `relative` is empty, it holds each subject's relative hazard. A window's risk is then
    raised or lowered by the subject's hazard over the mean of those at risk there, and a window
    with nobody at risk takes the subject's own probability.
    """
    risk, sums = np.zeros(mid_rank.shape), np.empty((int(2.0 / span.min()) + 6, 3))
    scratch = sums, np.empty(stop + 1, np.uintp), np.empty((stop, 5))
    _complete(time, censored, hit, stop, weights, mid_rank, span, relative, risk, *scratch)
    return risk


@lean_kernel
def _complete(
    time: Floats, censored: Flags, hit: Flags, stop: int, weights: Floats, mid_rank: Floats,
    span: Floats, relative: Floats, risk: Floats, sums: Floats, present: NDArray[np.uintp],
    chances: Floats,
) -> None:  # fmt: skip
    """`sums` has each window's weight at risk, its cases, and its sum of relative hazards.

    Window g is that of anchor g - 1, and the last holds everyone.
    """
    everyone, tilted = len(sums) - 1, relative.size > 0
    for b in range(len(risk)):
        weight, ranks, per_unit = weights[b % len(weights)], mid_rank[b], 2.0 / span[b]
        for g in range(len(sums)):
            sums[g, 0] = sums[g, 1] = sums[g, 2] = 0.0
        for i in range(stop, time.size):
            _add(sums, int(ranks[i] * per_unit), weight[i], 0.0, relative[b, i] if tilted else 0.0)
        for g in range(everyone - 1, -1, -1):  # so far, each subject is in its first window alone
            for k in range(3):
                sums[everyone, k] += sums[g, k]
                for later in range(g + 1, min(g + 4, everyone)):
                    sums[later, k] += sums[g, k]
        n_present = 0
        for i in range(stop - 1, -1, -1):
            risk[b, i], present[n_present] = hit[i], i
            n_present += weight[i] > 0
        n_waiting = 0
        for at in range(n_present):
            row = present[at]
            place, own = ranks[row] * per_unit, relative[b, row] if tilted else 0.0
            g = int(place)
            if not censored[row]:
                for k in range(5):
                    _add(sums, g + k if k < 4 else everyone, weight[row], 1.0 * hit[row], own)
                continue
            first, left = _chance(sums, g, own), _chance(sums, g + 1, own)
            right, last = _chance(sums, g + 2, own), _chance(sums, g + 3, own)
            has_left, has_right = sums[g + 1, 0] > 0, sums[g + 2, 0] > 0
            part = place - g if has_left and has_right else 1.0 * has_right
            found = (1 - part) * left + part * right
            if not (has_left or has_right):
                found = _chance(sums, everyone, own)
            risk[b, row], mine = found, np.uintp(n_waiting)
            chances[mine, 4] = found if tilted else _chance(sums, everyone, own)
            for k, chance in enumerate((first, left, right, last)):
                chances[mine, k] = found if tilted and not sums[g + k, 0] > 0 else chance
            n_waiting += 1
            # Those censored together outlast none of one another, so they enter together.
            following = present[min(at + 1, n_present - 1)]
            if following != row and time[following] == time[row] and censored[following]:
                continue
            for m in range(n_waiting):
                j = present[at + 1 - n_waiting + m]
                g, own = int(ranks[j] * per_unit), relative[b, j] if tilted else 0.0
                for k in range(5):
                    _add(sums, g + k if k < 4 else everyone, weight[j], chances[m, k], own)
            n_waiting = 0


@lean_kernel
def _add(sums: Floats, window: int, weight: float, chance: float, relative: float) -> None:
    sums[np.uintp(window), 0] += weight
    sums[np.uintp(window), 1] += weight * chance
    sums[np.uintp(window), 2] += weight * relative


@lean_kernel
def _chance(sums: Floats, window: int, relative: float) -> float:
    """The risk in a window, for a subject with this relative hazard if that is above zero."""
    own = np.uintp(window)
    at_risk, cases, hazards = sums[own, 0], sums[own, 1], sums[own, 2]
    share = cases / at_risk if at_risk > 0 else 0.0
    if relative > 0 and 0 < share < 1:
        return 1.0 - exp(log(1.0 - share) * (relative * at_risk / hazards))
    return float(share)
