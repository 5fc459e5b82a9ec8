"""The `Uncertainty` of proportional hazards: by the model, or by each subject's influence."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag

from survmark.arrays import Floats, Indices
from survmark.data.clusters import Clusters
from survmark.kernels.cox_residuals import MOST_LEVERAGE, CoxResiduals, event_rows
from survmark.models.cox.hazard import CauseHazard, CoxFit
from survmark.models.regression.uncertainty import Stretches, Uncertainty, stretch_of


class CauseErrors:
    """One cause's fit, with a ridge `penalty` on its information.

    Attributes:
        covariance: That of its standardised coefficients.
        influence: If that is robust, (p, subjects or clusters): how each moves them.
    """

    def __init__(self, hazard: CauseHazard, fit: CoxFit, penalty: float = 0.0) -> None:
        self.hazard, free = hazard, hazard.free
        self._parts = CoxResiduals(hazard.likelihood, fit.coefficients[0])
        information = hazard.likelihood(fit.coefficients, np.arange(1))[2][0][np.ix_(free, free)]
        inverse = np.linalg.inv(information + penalty * np.eye(len(information)))
        self.covariance: Floats = np.asarray(inverse)
        self.influence: Floats | None = None
        if hazard.robust:
            own = inverse @ hazard.scores(fit.coefficients[0])[free]
            if clusters := hazard.clusters:
                own = clusters.influence(own, hazard.centred_columns())
            self.influence, self.covariance = own, own @ own.T + penalty * inverse @ inverse

    def divide(self, ends: Sequence[Floats]) -> tuple[list[Floats], list[Floats]]:
        """By stratum, given its stretches: their means, and the errors a_j.

        Those are variances, or if robust each subject's influence, (stretches, subjects).
        """
        parts, bounds = self._parts, self.hazard.likelihood.sets.row_bounds
        times, columns = self.hazard.time[parts.events], parts.means[self.hazard.free]
        stretch, share = np.empty(times.size, np.intp), np.empty(times.size)
        means, errors = [], []
        for own, span in zip(ends, pairwise(parts.events.searchsorted(bounds)), strict=True):
            at = slice(*span)
            stretch[at] = j = stretch_of(times[at], own)
            share[at] = parts.hazard[at] / np.bincount(j, parts.hazard[at])[j]
            shares = (j == np.arange(own.size)[:, None]) * share[at]
            means.append(shares @ columns[:, at].T)
            errors.append(shares @ share[at])
        if self.influence is not None:
            most = max(own.size for own in ends)
            rows = [self._influence(share * (stretch == j)) for j in range(most)]
            whole = np.reshape(rows, (most, bounds[-1]))
            spans = zip(ends, pairwise(bounds), strict=True)
            errors = [whole[: own.size, start:stop] for own, (start, stop) in spans]
        return means, errors

    def _influence(self, share: Floats) -> Floats:
        """Of each subject on the log of a sum of steps, in which each event has this share."""
        parts, tie = self._parts, event_rows(self.hazard.likelihood.sets)[1]
        influence = -parts.relative * parts.accumulate(share / parts.at_risk)
        own = np.bincount(tie, share / parts.event_weight) / np.bincount(tie)
        influence[parts.events] += own[tie]
        return np.asarray(influence * parts.sampling)


def uncertainty(causes: Sequence[CauseErrors], ends: Sequence[Floats]) -> Uncertainty:
    """For stretches with these `ends`, by cause and then by stratum."""
    hazard, n_strata = causes[0].hazard, len(ends) // len(causes)
    means, errors = zip(
        *(one.divide(ends[k * n_strata : (k + 1) * n_strata]) for k, one in enumerate(causes)),
        strict=True,
    )
    covariance = np.asarray(block_diag(*(one.covariance for one in causes)))
    influence, clusters = None, hazard.clusters
    if hazard.robust:  # the causes' fits then covary
        influence = np.vstack([one.influence for one in causes if one.influence is not None])
        within = block_diag(*(np.ones_like(one.covariance) for one in causes))
        covariance = np.where(within, covariance, influence @ influence.T)
    strata = []
    for s, (start, stop) in enumerate(pairwise(hazard.likelihood.sets.row_bounds)):
        own, a = ends[s::n_strata], np.concatenate([one[s] for one in errors])
        cause = np.arange(len(causes)).repeat([one.size for one in own])
        if influence is None:
            spread = np.diag(a), np.zeros((a.size, len(covariance))), np.inf
        elif clusters is None:
            spread = a @ a.T, a @ influence[:, start:stop].T, np.inf
        else:
            spread = _clustered(a, influence, clusters.codes[start:stop])
        strata.append(
            Stretches(cause, np.concatenate(own), np.vstack([one[s] for one in means]), *spread)
        )
    return Uncertainty(covariance, strata)


def _clustered(a: Floats, influence: Floats, codes: Indices) -> tuple[Floats, Floats, float]:
    """A stratum's covariances and df, from its subjects' `a` and all the clusters' `influence`.

    A stratum that is one cluster has that cluster's own baseline, so its subjects count singly.
    """
    members, local = np.unique(codes, return_inverse=True)
    if members.size == 1:
        return a @ a.T, np.zeros((len(a), len(influence))), np.inf
    clusters = Clusters(local)
    count, leverage = max(clusters.count, 2), (clusters.sizes / codes.size).clip(0, MOST_LEVERAGE)
    sums = clusters.sums(a) * np.sqrt((count - 1) / count) / (1 - leverage)  # as the jackknife
    return sums @ sums.T, sums @ influence[:, members].T, count - 1.0
