"""What each subject and each event contributes to one Cox fit."""

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.linear import linear_predictor
from survmark.kernels.risk_sets import RiskSets, sum_at_risk, sum_while_at_risk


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
        self._lingering = likelihood.lingering[0], likelihood.uncensored[0]
        self.x, self.sampling = likelihood.x[0], likelihood.sampling
        self.relative = np.exp(linear_predictor(coefficients[None], likelihood.x)[0])
        self.events, self._set = event_rows(sets)
        begin, end = sets.begin[self._set], sets.end[self._set]
        self._gone = (self.events - begin) / (end - begin) * likelihood.efron
        self.event_weight = self._mean_over_ties(self.sampling[self.events])
        self.at_risk = self._sum_at_risk(np.ones_like(self.relative))
        self.hazard = self.event_weight / self.at_risk

    def mean_at_risk(self, values: Floats) -> Floats:
        """By event: the risk-weighted mean of a per-subject quantity."""
        return self._sum_at_risk(values) / self.at_risk

    def accumulate(self, steps: Floats) -> Floats:
        """By subject: the sum of a per-event quantity over the time at risk."""
        result = np.empty_like(self.relative)
        sum_while_at_risk(self._sets, self._by_set(steps), *self._lingering, result)
        result[self.events] -= self._by_set(steps * self._gone)[self._set]
        return np.asarray(result)

    def martingale(self) -> Floats:
        """By subject: events observed less events expected."""
        residual = -self.relative * self.accumulate(self.hazard)
        residual[self.events] += 1.0
        return np.asarray(residual)

    def schoenfeld(self) -> Floats:
        """(p, events): each event's terms less their mean among those at risk."""
        means = [self._mean_over_ties(self.mean_at_risk(column)) for column in self.x]
        return np.asarray(self.x[:, self.events] - np.reshape(means, (-1, self.events.size)))

    def score(self) -> Floats:
        """(p, n): each subject's part of the gradient, before its sampling weight."""
        exposure = self.accumulate(self.hazard)
        centres = [self.accumulate(self.hazard * self.mean_at_risk(column)) for column in self.x]
        residual = self.relative * (np.reshape(centres, self.x.shape) - self.x * exposure)
        residual[:, self.events] += self.schoenfeld()
        return np.asarray(residual)

    def _sum_at_risk(self, values: Floats) -> Floats:
        at_risk, tied = np.empty((2, self._sets.first.size))
        sum_at_risk(
            self._sets, self.relative * self.sampling, values, *self._lingering,
            np.empty(values.size + 1), at_risk, tied,
        )  # fmt: skip
        return np.asarray(at_risk[self._set] - self._gone * tied[self._set])

    def _by_set(self, values: Floats) -> Floats:
        return np.bincount(self._set, values, self._sets.first.size).astype(float)

    def _mean_over_ties(self, values: Floats) -> Floats:
        return np.asarray((self._by_set(values) / (self._sets.end - self._sets.begin))[self._set])
