"""The Cox partial likelihood, for a block of weight rows."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from survmark.arrays import Floats, Indices
from survmark.kernels.compile import lean_kernel, summing_kernel
from survmark.kernels.elementary import exp, log
from survmark.kernels.linear import (
    TILE,
    add_lower_gram,
    combine_tile,
    dot,
    linear_predictor,
    symmetrise,
    total,
)
from survmark.kernels.newton import Derivatives
from survmark.kernels.outliers import LARGEST_SCORE, has_baseline, narrow_gaps
from survmark.kernels.risk_sets import RiskSets, sum_at_risk, sum_while_at_risk

_STRETCH = 1024  # risk sets

# The rows of the scratch arrays `by_row`, which has a column for each subject, and `by_set`.
EXPECTED, _RUNNING, _RESIDUAL, _RISK = range(4)
_AT_RISK, _TIED, _SPARED, _OUTER, _SHIFT, _INNER, _N_STEPS, _SHARE, _PLACES = range(9)


@dataclass(frozen=True, eq=False)
class PartialLikelihood:
    """An objective for `newton.maximise`. An array with one row serves the whole block.

    `counts` act as repeated rows, so they lengthen Efron's sum; `sampling` weights do not.
    """

    sets: RiskSets
    x: Floats
    """(B or 1, p, n), roughly centred."""
    counts: Floats
    sampling: Floats
    efron: bool = True
    competing_ipcw: Floats = field(default_factory=lambda: np.empty((1, 0)))
    """For Fine and Gray: 1 / G(V-) in rows with a competing event, and 0 in the others."""
    uncensored: Floats = field(default_factory=lambda: np.empty((1, 0)))
    """For Fine and Gray: G(V-) in every row."""

    def __call__(self, coefficients: Floats, members: Indices) -> Derivatives:
        loglik, gradient, information, _ = self._evaluate(coefficients, self.x, members)
        for k in np.flatnonzero(~np.isfinite(loglik + information.sum(axis=(1, 2)))):
            x = self.x[members[k] % len(self.x)]
            score = linear_predictor(coefficients[[k]], x[None])
            if has_baseline(score[0, self.counts[members[k] % len(self.counts)] > 0]):
                # Two more terms: what the narrowing took, whose slope is wanted, and what it left.
                narrowed = narrow_gaps(score)
                terms, only_last = np.r_[x, score - narrowed, narrowed], np.eye(len(x) + 2)[-1:]
                value, slope, curvature, _ = self._evaluate(only_last, terms[None], members[[k]])
                loglik[k] = value[0] + slope[0, -2]
                gradient[k], information[k] = slope[0, :-2], curvature[0, :-2, :-2]
        return loglik, gradient, information

    def hazard_steps(self, score: Floats) -> Floats:
        """The baseline hazard's jump at each risk set, (B, sets), given linear predictors."""
        x, members = score.clip(-LARGEST_SCORE, LARGEST_SCORE)[:, None], np.arange(len(score))
        return self._evaluate(np.ones((len(score), 1)), x, members, derivatives=False)[3]

    def _evaluate(
        self, coefficients: Floats, x: Floats, members: Indices, *, derivatives: bool = True
    ) -> tuple[Floats, Floats, Floats, Floats]:
        sets, size, width = self.sets.to_last_event(), members.size, x.shape[1] * derivatives
        n, n_sets = sets.row_bounds[-1], sets.first.size
        results = np.empty(size), np.empty((size, width)), np.empty((size, width, width))
        hazard = np.empty((1 if derivatives else size, n_sets))
        is_plain = sets.is_nested and not self.competing_ipcw.size
        stretch = min(_STRETCH, n_sets) if is_plain else n_sets
        _evaluate(
            sets, x, coefficients, self.counts, self.sampling, members, self.efron,
            self.competing_ipcw, self.uncensored, np.empty((4, max(n + 1, TILE))),
            np.empty((2, width, stretch)), np.empty((9, n_sets)), np.empty((2, 2), np.intp),
            np.empty(width), *results, hazard,
        )  # fmt: skip
        return *results, hazard


@lean_kernel
def _evaluate(
    sets: RiskSets, x: Floats, coefficients: Floats, counts: Floats, sampling: Floats,
    members: Indices, efron: bool, competing_ipcw: Floats, uncensored: Floats, by_row: Floats,
    by_term: Floats, by_set: Floats, bounds: Indices, later: Floats, loglik: Floats,
    gradient: Floats, information: Floats, hazard: Floats,
) -> None:  # fmt: skip
    """Fill the last four arrays. The five before them are scratch.

    Rows past `sets.row_bounds` are in every risk set, and count through their moments alone. The
    others go backwards in stretches of as many sets as `by_term` holds, which stay in the cache.
    """
    width, n, n_sets = gradient.shape[1], sets.row_bounds[-1], sets.first.size
    running, residual, risk = by_row[_RUNNING], by_row[_RESIDUAL, :n], by_row[_RISK, :n]
    stretch = by_term.shape[2]
    for k in range(members.size):
        count, columns = counts[members[k] % counts.shape[0]], x[members[k] % x.shape[0]]
        competing = competing_ipcw[members[k] % competing_ipcw.shape[0]]
        seen, steps = uncensored[members[k] % uncensored.shape[0]], hazard[k % hazard.shape[0]]
        slope, curvature = gradient[k], information[k]
        beyond = _moments(n, columns, coefficients[k], count, sampling, running, later, curvature)
        for at in range(0, n, TILE):
            tile, own = residual[at : at + TILE], risk[at : at + TILE]
            combine_tile(coefficients[k], columns, at, tile)
            for i in range(tile.size):
                own[i] = exp(tile[i])
        loglik[k] = martingale_residuals(
            sets, count[:n], sampling, efron, competing, seen, residual, risk, steps, by_row,
            by_set, width == 0, beyond,
        )  # fmt: skip
        whole_hazard, end, last = total(steps), n_sets, n
        for j in range(width):
            slope[j] = -whole_hazard * later[j]
            for m in range(width):
                curvature[j, m] *= whole_hazard
        while width and end:
            start, rows, places = max(end - stretch, 0), sets.row_bounds, sets.set_bounds
            if stretch < n_sets:
                rows, places = bounds[0], bounds[1]
                rows[0], rows[1], places[0], places[1] = sets.first[start], last, 0, end - start
            part = RiskSets(
                sets.first[start:end], sets.begin[start:end], sets.end[start:end], rows, places,
                sets.entries,
            )  # fmt: skip
            _add_derivatives(
                part, start, columns, competing, seen, by_row, by_term, by_set, later, slope,
                curvature,
            )  # fmt: skip
            end, last = start, rows[0]
        symmetrise(curvature)


@lean_kernel
def _add_derivatives(
    sets: RiskSets, start: int, x: Floats, competing_ipcw: Floats, uncensored: Floats,
    by_row: Floats, by_term: Floats, by_set: Floats, later: Floats, gradient: Floats,
    information: Floats,
) -> None:  # fmt: skip
    """Add the part of the `sets` from `start` on, and of their rows, after `martingale_residuals`.

    The information is a Gram matrix over subjects less two over risk sets, so it vectorises.
    `later` has the sums of risk * x in all the later rows, and gains those of these.
    """
    low, high, end = sets.row_bounds[0], sets.row_bounds[-1], start + sets.first.size
    expected, running = by_row[EXPECTED], by_row[_RUNNING]
    residual, risk = by_row[_RESIDUAL], by_row[_RISK]
    spared, outer = by_set[_SPARED, start:end], by_set[_OUTER, start:end]
    shift, inner = by_set[_SHIFT, start:end], by_set[_INNER, start:end]
    tied_sets, n_tied = by_set[_PLACES].view(np.uintp), 0
    for g in range(spared.size):
        tied_sets[n_tied] = g
        n_tied += spared[g] != 0
    for j in range(gradient.size):
        column, at_risk, tied, beyond = x[j], by_term[0, j], by_term[1, j], later[j]
        sum_at_risk(
            sets, risk[:high], column, competing_ipcw, uncensored, running, at_risk, tied[:0]
        )
        for g in range(spared.size):
            at_risk[g] += beyond
        for m in range(n_tied):
            own = tied_sets[m]
            row, stop = np.uintp(sets.begin[own]), np.uintp(sets.end[own])
            tied[m] = risk[row] * column[row]
            if stop - row > 1:
                tied[m] = dot(risk[row:stop], column[row:stop])
            at_risk[own] -= shift[own] * tied[m]
        later[j] += running[low]
        gradient[j] += dot(residual[low:high], column[low:high])
    for m in range(n_tied):
        inner[m] = inner[tied_sets[m]]
    add_lower_gram(information, x, low, expected[low:high])
    add_lower_gram(information, by_term[0], np.intp(0), outer)
    add_lower_gram(information, by_term[1], np.intp(0), inner[:n_tied])


@lean_kernel
def _moments(
    start: int, x: Floats, coefficients: Floats, count: Floats, sampling: Floats, scratch: Floats,
    first: Floats, second: Floats,
) -> float:  # fmt: skip
    """The risk of the rows from `start` on. `first` and `second` get its sums times x and x x'."""
    for j in range(first.size):
        first[j] = 0.0
        for m in range(first.size):
            second[j, m] = 0.0
    whole = 0.0
    for at in range(start, count.size, TILE):
        drawn, weight = count[at : at + TILE], sampling[at : at + TILE]
        risk = scratch[: drawn.size]
        combine_tile(coefficients, x, at, risk)
        for i in range(risk.size):
            own = drawn[i] * weight[i] * exp(risk[i])
            risk[i] = own if drawn[i] > 0 else 0.0
        whole += total(risk)
        for j in range(first.size):
            first[j] += dot(risk, x[j, at : at + TILE])
        if first.size:
            add_lower_gram(second, x, at, risk)
    return whole


@lean_kernel
def martingale_residuals(
    sets: RiskSets, count: Floats, sampling: Floats, efron: bool, competing_ipcw: Floats,
    uncensored: Floats, score: Floats, risk: Floats, hazard: Floats, by_row: Floats, by_set: Floats,
    loglik_only: bool, beyond: float,
) -> float:  # fmt: skip
    """The log-likelihood of one row of counts, given `score` and its exponential, `risk`.

    Unless `loglik_only`, `score` becomes the weighted residuals, and `by_row[EXPECTED]` each
    row's expected events. `risk` is weighted in place, and `by_set` is filled by `tie_sums`.
    `beyond` is the risk of any further rows, which are in every risk set.
    """
    n, expected = count.size, by_row[EXPECTED]
    at_risk, tied, spared = by_set[_AT_RISK], by_set[_TIED], by_set[_SPARED]
    for i in range(n):
        own = count[i] * risk[i]
        risk[i] = own if count[i] > 0 else 0.0
    sum_at_risk(sets, risk, sampling, competing_ipcw, uncensored, by_row[_RUNNING], at_risk, tied)
    for g in range(at_risk.size):
        at_risk[g] += beyond
    loglik = tie_sums(
        sets, count, sampling, score, efron, at_risk, tied, hazard, spared, by_set[_OUTER],
        by_set[_SHIFT], by_set[_INNER], by_set[_N_STEPS], by_set[_SHARE],
        by_set[_PLACES].view(np.uintp),
    )  # fmt: skip
    if loglik_only:
        return loglik
    sum_while_at_risk(sets, hazard, competing_ipcw, uncensored, expected[:n])
    for i in range(n):
        risk[i] *= sampling[i]
        expected[i] *= risk[i]
        score[i] = -expected[i]
    for g in range(hazard.size):
        row, end = np.uintp(sets.begin[g]), np.uintp(sets.end[g])
        while True:  # a `for` loop would get ready for vectors, and most sets have one event
            expected[row] -= risk[row] * spared[g]
            score[row] = count[row] * sampling[row] - expected[row]
            row += np.uintp(1)
            if row >= end:
                break
    return loglik


@lean_kernel
def tie_sums(
    sets: RiskSets, count: Floats, sampling: Floats, score: Floats, efron: bool, at_risk: Floats,
    tied: Floats, hazard: Floats, spared: Floats, outer: Floats, shift: Floats, inner: Floats,
    n_steps: Floats, share: Floats, opened: NDArray[np.uintp],
) -> float:  # fmt: skip
    """Sum over Efron's steps at each event time, and return the log-likelihood.

    With S and D the sums of risk * x over those at risk and over the tied events, the time adds
    `outer * (S - shift * D)^2 + inner * D^2` to the information. `spared` is the part of `hazard`
    that the tied events are not exposed to. The last three arrays are scratch.
    """
    loglik, n_sets, n_open = 0.0, at_risk.size, 0
    for g in range(n_sets):
        row, end = np.uintp(sets.begin[g]), np.uintp(sets.end[g])
        events, weight = count[row], count[row] * sampling[row]
        scores = weight * score[row]
        if end - row > 1:
            for i in range(row + np.uintp(1), end):
                events += count[i]
                weight += count[i] * sampling[i]
                scores += count[i] * sampling[i] * score[i]
        n_steps[g], share[g], opened[n_open] = events if efron else 1.0, weight, g
        n_open += efron & (events > 1)
        loglik += scores
    loglik -= _first_steps(at_risk, n_steps, share, hazard, outer)
    for g in range(n_sets):
        spared[g] = shift[g] = inner[g] = 0.0
    # Take each step in all the sets that have it: a loop over one set's steps is mispredicted.
    step, product, power, has_ties = 1.0, 1.0, 1.0, n_open > 0
    while n_open:
        kept = 0
        for k in range(n_open):
            own = opened[k]
            gone = step / n_steps[own]
            inverse = 1.0 / (at_risk[own] - gone * tied[own])
            # One logarithm serves many steps, as long as their share is the same.
            if share[own] != power or not 1e-100 < product < 1e100:
                loglik, product, power = loglik + power * np.log(product), 1.0, share[own]
            product *= inverse
            jump = power * inverse
            hazard[own] += jump
            spared[own] += jump * gone
            outer[own] -= jump * inverse
            shift[own] += jump * inverse * gone
            inner[own] -= jump * inverse * gone * gone
            opened[kept] = own
            kept += step + 1 < n_steps[own]
        n_open, step = kept, step + 1
    for g in range(n_sets if has_ties else 0):
        mixed, ratio = shift[g], -shift[g] / outer[g]
        shift[g] = ratio if outer[g] < 0 else 0.0
        inner[g] += mixed * shift[g]
    return float(loglik + power * np.log(product))


@summing_kernel
def _first_steps(
    at_risk: Floats, n_steps: Floats, share: Floats, hazard: Floats, outer: Floats
) -> float:
    """Each set's first step, and the sum of their logarithms. `share` comes as the events' weight.

    The sum is NaN where a squared inverse would leave the floats, so that Newton's step is halved.
    """
    logarithms = 0.0
    for g in range(at_risk.size):
        own, size = share[g] / max(n_steps[g], 1.0), at_risk[g]
        inverse, logarithm = 1.0 / size, log(size) if size > 1e-300 else np.nan
        share[g], hazard[g] = own, own * inverse if own > 0 else 0.0
        outer[g] = -own * inverse * inverse if own > 0 else 0.0
        logarithms += np.nan if size > 1e150 else own * logarithm if own > 0 else 0.0
    return logarithms
