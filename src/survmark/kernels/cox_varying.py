"""The Cox partial likelihood when coefficients change with time.

Over a panel of event times, each subject's relative hazard is a smooth function of time, so its
values at a few nodes give it at all of them. A sum over a risk set is then a weighted sum of
ordinary ones, and the work is linear in the subjects for each node.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.kernels.compile import kernel
from survmark.kernels.cox import PartialLikelihood, tie_sums
from survmark.kernels.cox_residuals import event_rows
from survmark.kernels.linear import add_gram, dot, linear_predictor, row_dots
from survmark.kernels.newton import Derivatives
from survmark.kernels.risk_sets import RiskSets, sum_at_risk, sum_while_at_risk

_LARGEST_SCORE = 600.0  # keeps a subject who is no longer at risk from giving infinity times zero
_HOPELESS = 300.0  # a log hazard ratio per standard deviation that only a diverging step reaches


class Panel(NamedTuple):
    """Some of the event times, and how to interpolate to them."""

    members: Indices
    """Positions among the event times."""
    factors: Floats
    """(q, nodes): what multiplies each coefficient at each node."""
    weights: Floats
    """(nodes, members)."""

    def relative(self, coefficients: Floats, columns: Indices, x: Floats) -> Floats:
        """(nodes, n) relative hazards, where coefficient k belongs to `x[columns[k]]`."""
        slopes = np.zeros((self.factors.shape[1], len(x)))
        np.add.at(slopes.T, columns, coefficients[:, None] * self.factors)
        score = linear_predictor(slopes, x[None])
        return np.exp(np.minimum(score, _LARGEST_SCORE, out=score), out=score)


class _Sums(NamedTuple):
    """One panel's risk sets, with the sums of `tie_sums`; `totals` and `tied` are (q, sets)."""

    sets: RiskSets
    relative: Floats
    risk: Floats
    loglik: float
    totals: Floats
    tied: Floats
    hazard: Floats
    spared: Floats
    outer: Floats
    shift: Floats
    inner: Floats


@dataclass(frozen=True, eq=False)
class VaryingLikelihood:
    """An objective for `newton.maximise`. Term k is `x[columns[k]]` times a function of time."""

    base: PartialLikelihood
    columns: Indices
    factors: Floats
    """(q, sets): those functions at each risk set."""
    observed: Floats
    """(q, n): the terms of each event at its own time, and 0 in the other rows."""
    panels: Callable[[Floats], Iterator[Panel]]
    """Cuts the risk sets finely enough for the given coefficients."""

    def __call__(self, coefficients: Floats, members: Indices) -> Derivatives:
        results = [self._evaluate(*each) for each in zip(coefficients, members, strict=True)]
        loglik, gradient, information = map(np.array, zip(*results, strict=True))
        return loglik, gradient, information

    def hazard_steps(self, coefficients: Floats) -> Floats:
        """The baseline hazard's jump at each risk set, (B, sets)."""
        steps = np.empty((len(coefficients), self.factors.shape[1]))
        for member, own in enumerate(coefficients):
            for panel in self.panels(own):
                steps[member, panel.members] = self._sums(panel, own, member, slopes=False).hazard
        return steps

    def scores(self, coefficients: Floats) -> Floats:
        """(q, n): each subject's weighted part of the gradient, for counts that are all one."""
        x, sampling, scores = self.base.x[0], self.base.sampling, self.observed.copy()
        for panel in self.panels(coefficients):
            s = self._sums(panel, coefficients, 0)
            events, own = event_rows(s.sets)
            means = (s.hazard * s.totals - s.spared * s.tied) / np.bincount(own, sampling[events])
            scores[:, events] -= means[:, own]
            exposure = _exposure(s.sets, s.relative, panel.weights, s.hazard, s.spared)
            scores -= panel.factors @ exposure * x[self.columns]
            # Over Efron's steps: the hazard times the mean term, and the part that ties are spared.
            centres = -s.outer * (s.totals - s.shift * s.tied)
            spared = s.shift * centres + s.inner * s.tied
            for score, centre, spare in zip(scores, centres, spared, strict=True):
                score += _exposure(s.sets, s.relative, panel.weights, centre, spare).sum(axis=0)
        return np.asarray(scores * sampling)

    def _evaluate(self, coefficients: Floats, member: int) -> tuple[float, Floats, Floats]:
        weights = self.base.counts[member] * self.base.sampling
        gradient = row_dots(self.observed, weights[None])
        loglik, information = dot(gradient, coefficients), np.zeros((gradient.size, gradient.size))
        if not np.abs(coefficients).max() < _HOPELESS:
            return -np.inf, gradient, information
        for panel in self.panels(coefficients):
            s = self._sums(panel, coefficients, member)
            loglik += s.loglik
            if not np.isfinite(loglik):
                break
            gradient -= row_dots(s.totals, s.hazard[None]) - row_dots(s.tied, s.spared[None])
            expected = _exposure(s.sets, s.risk, panel.weights, s.hazard, s.spared)
            _add_grams(information, self.base.x[0], self.columns, panel.factors, expected)
            add_gram(information, s.totals - s.shift * s.tied, s.outer)
            add_gram(information, s.tied, s.inner)
        return loglik, gradient, information

    def _sums(self, panel: Panel, coefficients: Floats, member: int, slopes: bool = True) -> _Sums:
        base, members = self.base, panel.members
        sets = base.sets.among(members)
        x, counts = base.x[0], base.counts[member]
        relative = panel.relative(coefficients, self.columns, x)
        risk = relative * (counts * base.sampling)
        totals, tied = _sum_over_nodes(sets, risk, x if slopes else x[:0], panel.weights)
        hazard, spared, outer, shift, inner, n_steps, share = np.empty((7, members.size))
        loglik = tie_sums(
            sets, counts, base.sampling, np.zeros(counts.size), base.efron, totals[-1], tied[-1],
            hazard, spared, outer, shift, inner, n_steps, share, np.empty(members.size, np.uintp),
        )  # fmt: skip
        if slopes:
            factors = self.factors.take(members, axis=1)
            totals, tied = totals[self.columns] * factors, tied[self.columns] * factors
        return _Sums(
            sets, relative, risk, loglik, totals, tied, hazard, spared, outer, shift, inner
        )


@kernel
def lagrange_weights(nodes: Floats, barycentric: Floats, at: Floats) -> Floats:
    """(nodes, at): the weights that interpolate from `nodes`, by the barycentric formula."""
    weights = np.empty((nodes.size, at.size))
    for g in range(at.size):
        total, hit = 0.0, -1
        for c in range(nodes.size):
            weights[c, g] = barycentric[c] / (at[g] - nodes[c])
            total += weights[c, g]
            hit = c if at[g] == nodes[c] else hit
        for c in range(nodes.size):
            weights[c, g] = weights[c, g] / total if hit < 0 else c == hit
    return weights


@kernel
def _sum_over_nodes(
    sets: RiskSets, risk: Floats, x: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """`sum_at_risk` of each column, and last of ones, interpolated to each set."""
    width, n, n_sets = x.shape[0], risk.shape[1], sets.first.size
    totals, tied = np.zeros((width + 1, n_sets)), np.zeros((width + 1, n_sets))
    ones, running, none = np.ones(n), np.empty(n + 1), np.empty(0)
    at_node, tied_at_node = np.empty(n_sets), np.empty(n_sets)
    for c in range(len(risk)):
        for j in range(width + 1):
            values = x[j] if j < width else ones
            sum_at_risk(sets, risk[c], values, none, none, running, at_node, tied_at_node)
            for g in range(n_sets):
                totals[j, g] += weights[c, g] * at_node[g]
                tied[j, g] += weights[c, g] * tied_at_node[g]
    return totals, tied


@kernel
def _exposure(
    sets: RiskSets, risk: Floats, weights: Floats, steps: Floats, spared: Floats
) -> Floats:
    """(nodes, n): each node's share of risk times `steps`, summed over the time at risk."""
    result, share, none = np.empty(risk.shape), np.empty(steps.size), np.empty(0)
    for c in range(len(risk)):
        for g in range(steps.size):
            share[g] = steps[g] * weights[c, g]
        sum_while_at_risk(sets, share, none, none, result[c])
        for g in range(steps.size):
            for i in range(sets.begin[g], sets.end[g]):
                result[c, i] -= spared[g] * weights[c, g]
        for i in range(risk.shape[1]):
            result[c, i] *= risk[c, i]
    return result


@kernel
def _add_grams(
    information: Floats, x: Floats, columns: Indices, factors: Floats, expected: Floats
) -> None:
    for c in range(len(expected)):
        gram = np.zeros((len(x), len(x)))
        add_gram(gram, x, expected[c])
        for j in range(columns.size):
            for k in range(columns.size):
                information[j, k] += gram[columns[j], columns[k]] * factors[j, c] * factors[k, c]
