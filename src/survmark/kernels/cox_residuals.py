"""What each subject and each event contributes to one Cox fit."""

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.linear import linear_predictor
from survmark.kernels.outliers import narrow_gaps
from survmark.kernels.risk_sets import RiskSets, sum_at_risk, sum_while_at_risk

MOST_LEVERAGE = 0.75  # so that no one subject or cluster makes a variance infinite


def event_rows(sets: RiskSets) -> tuple[Indices, Indices]:
    """The row of each event, and the risk set that it belongs to."""
    sizes = sets.end - sets.begin
    own = np.repeat(np.arange(sizes.size), sizes)
    return np.arange(own.size) + (sets.end - np.cumsum(sizes))[own], own


class CoxResiduals:
    """Residuals of a likelihood whose counts are one row of ones, in the likelihood's row order.

    Each event is one of Efron's steps, so arrays "by event" follow `events`.
    """

    def __init__(self, likelihood: PartialLikelihood, coefficients: Floats) -> None:
        sets = self._sets = likelihood.sets
        self._fine_gray = likelihood.competing_ipcw[0], likelihood.uncensored[0]
        self.x, self.sampling = likelihood.x[0], likelihood.sampling
        self.relative = np.exp(narrow_gaps(linear_predictor(coefficients[None], likelihood.x))[0])
        self.events, self._set = event_rows(sets)
        begin, end = sets.begin[self._set], sets.end[self._set]
        self._gone = (self.events - begin) / (end - begin) * likelihood.efron
        self.event_weight = self._mean_over_ties(self.sampling[self.events])
        self._risk = self.relative * self.sampling
        self.at_risk = self._sum_at_risk(np.ones_like(self._risk))
        self.hazard = self.event_weight / self.at_risk
        self.means = np.empty((len(self.x), self.events.size))
        """(p, events): `mean_at_risk` of each term."""
        for mean, column in zip(self.means, self.x, strict=True):
            mean[:] = self.mean_at_risk(column)

    def mean_at_risk(self, values: Floats) -> Floats:
        """By event: the risk-weighted mean of a per-subject quantity."""
        return self._sum_at_risk(values) / self.at_risk

    def accumulate(self, steps: Floats) -> Floats:
        """By subject: the sum of a per-event quantity over the time at risk."""
        result = np.empty_like(self.relative)
        sum_while_at_risk(self._sets, self._by_set(steps), *self._fine_gray, result)
        result[self.events] -= self._by_set(steps * self._gone)[self._set]
        return np.asarray(result)

    def martingale(self) -> Floats:
        """By subject: events observed less events expected."""
        residual = -self.relative * self.accumulate(self.hazard)
        residual[self.events] += 1.0
        return np.asarray(residual)

    def schoenfeld(self) -> Floats:
        """(p, events): each event's terms less their mean among those at risk."""
        residuals: Floats = self.x.take(self.events, axis=1)
        for residual, mean in zip(residuals, self.means, strict=True):
            residual -= self._mean_over_ties(mean)
        return residuals

    def score(self, factor: Floats | float = 1.0) -> Floats:
        """(p, n): each subject's part of the gradient, before its sampling weight.

        With a `factor` by event, it is that of the terms times this function of time.
        """
        steps = self.hazard * factor
        residuals: Floats = self.x * -self.accumulate(steps)
        for residual, mean, own in zip(residuals, self.means, self.schoenfeld(), strict=True):
            residual += self.accumulate(steps * mean)
            residual *= self.relative
            residual[self.events] += own * factor
        return residuals

    def leverage(self, covariance: Floats) -> Floats:
        """Each subject's share of the information, summed over coefficients and kept under 1."""
        x, means = covariance @ self.x, covariance @ self.means
        distance = (x * self.x).sum(axis=0) * self.accumulate(self.hazard)
        distance += self.accumulate(self.hazard * (means * self.means).sum(axis=0))
        for column, mean in zip(x, self.means, strict=True):
            distance -= 2 * column * self.accumulate(self.hazard * mean)
        return np.asarray((self.relative * self.sampling * distance).clip(0, MOST_LEVERAGE))

    def _sum_at_risk(self, values: Floats) -> Floats:
        at_risk, tied = np.empty((2, self._sets.first.size))
        running = np.empty(values.size + 1)
        sum_at_risk(self._sets, self._risk, values, *self._fine_gray, running, at_risk, tied)
        return np.asarray(at_risk[self._set] - self._gone * tied[self._set])

    def _by_set(self, values: Floats) -> Floats:
        return np.bincount(self._set, values, self._sets.first.size).astype(float)

    def _mean_over_ties(self, values: Floats) -> Floats:
        return np.asarray((self._by_set(values) / (self._sets.end - self._sets.begin))[self._set])
