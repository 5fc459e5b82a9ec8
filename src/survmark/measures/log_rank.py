"""The log-rank test of groups, and of a cut-off that was searched for.

Groups are given as codes, (m, n), with a row for each imputation. Under competing risks the test is
of the event's own hazard.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, chdtri, ndtr, owens_t

from survmark.arrays import Floats, Indices
from survmark.data.clusters import hotelling_p_value
from survmark.data.sample import FEWEST_SUBJECTS, Sample, effective_size
from survmark.findings.marker import LogRank
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.cox_residuals import CoxResiduals
from survmark.kernels.life_table import LifeTable
from survmark.kernels.risk_sets import RiskSets

FEWEST_EXPECTED = 5
"""Events on each side of a cut-off, for a search to consider it."""
_FEWEST_EXPECTED_IN_A_GROUP = 2


class Scores(NamedTuple):
    """For each group, the events observed less those expected."""

    excess: Floats
    covariance: Floats
    expected: Floats
    """As a count of events that each have the same weight."""
    imputation_df: float
    """The degrees of freedom that imputation leaves the covariance."""


def log_rank(sample: Sample, codes: Indices) -> LogRank:
    """As R's `survdiff`; under weights or clusters, as the robust score test of its `coxph`."""
    scores = _scores(sample, codes)
    excess, covariance = scores.excess[1:], scores.covariance[1:, 1:]
    df = int(np.linalg.matrix_rank(covariance, hermitian=True)) if excess.size else 0
    if not df:
        return LogRank(np.nan, 0, np.nan)
    chisq = float(excess @ np.linalg.pinv(covariance, hermitian=True) @ excess)
    few = scores.expected.min() < _FEWEST_EXPECTED_IN_A_GROUP
    if few or scores.expected.sum() < FEWEST_SUBJECTS - 1e-9:
        return LogRank(chisq, df, np.nan)
    return LogRank(chisq, df, _p_value(sample, chisq, df, scores.imputation_df))


def searched_log_ranks(sample: Sample, values: Floats, cutoffs: Floats) -> tuple[Floats, Floats]:
    """For each of the rising cut-offs: its chi-squared, and the chance of a largest one as large.

    That chance is Hunter's (1976) and Worsley's (1982) bound, from the correlation of neighbouring
    statistics. Both are NaN for a cut-off with too few expected events on one side.
    """
    scores = _scores(sample, cutoffs.searchsorted(values), cutoffs.size + 1)
    above = np.triu(np.ones((cutoffs.size, cutoffs.size + 1)), 1)
    fewer = np.minimum(above @ scores.expected, (1 - above) @ scores.expected)
    chisq, p_values = np.full((2, cutoffs.size), np.nan)
    tried = (fewer >= FEWEST_EXPECTED) & (np.diag(above @ scores.covariance @ above.T) > 0)
    covariance = above[tried] @ scores.covariance @ above[tried].T
    se = np.sqrt(np.diag(covariance))
    chisq[tried] = (above[tried] @ scores.excess / se) ** 2
    single = [_p_value(sample, one, 1, scores.imputation_df) for one in chisq[tried]]
    z = np.sqrt(chdtri(1, np.maximum(single, 1e-300)))
    correlation = (np.diag(covariance, 1) / (se[1:] * se[:-1])).clip(0, 1)
    # The chance that one statistic is within ±z and the next is not is at most 4 T(z, tan(θ / 2)).
    crossings = 4 * owens_t(z[:, None], np.sqrt((1 - correlation) / (1 + correlation)))
    p_values[tried] = np.minimum(2 * ndtr(-z) + crossings.sum(axis=1), 1.0)
    return chisq, p_values


def _p_value(sample: Sample, chisq: float, df: int, imputation_df: float) -> float:
    if (clusters := sample.clusters) is not None:
        if clusters.count <= 2 * df:
            return np.nan
        chisq = clusters.score_statistic(chisq, df)
    if imputation_df < np.inf:
        return hotelling_p_value(chisq, df, imputation_df)
    return float(chdtrc(df, chisq))


def _scores(sample: Sample, codes: Indices, size: int = 0) -> Scores:
    """Pooled over the imputations by Rubin's rules."""
    sets = sample.case_sets(len(sample))
    size = size or codes.max() + 1
    each = [_of_one(sample, sets, 1.0 * (own == np.arange(size)[:, None])) for own in codes]
    excess, within, expected = (np.mean(part, axis=0) for part in zip(*each, strict=True))
    if (m := len(each)) == 1:
        return Scores(excess, within, expected, np.inf)
    between = (1 + 1 / m) * np.atleast_2d(np.cov([one[0] for one in each], rowvar=False))
    share = np.trace(between) / max(np.trace(within + between), 1e-300)
    return Scores(excess, within + between, expected, (m - 1) / max(share**2, 1e-9))


def _of_one(sample: Sample, sets: RiskSets, members: Floats) -> tuple[Floats, Floats, Floats]:
    """The excess, its covariance and the expected events, for indicators of groups, (k, n)."""
    is_event, weights = sample.status == 1, sample.sampling
    table = LifeTable.of(sets, members * weights, is_event)
    at_risk, events = table.at_risk.sum(axis=0), table.events.sum(axis=0)
    shares = table.at_risk / at_risk
    expected = shares @ events
    excess = table.events.sum(axis=1) - expected
    if not sample.weighted and sample.cluster is None:
        spread = events * (at_risk - events) / np.maximum(at_risk - 1, 1)  # hypergeometric
        return excess, np.diag(shares @ spread) - (shares * spread) @ shares.T, expected
    likelihood = PartialLikelihood(sets, members[None], sample.ones(), weights, efron=False)
    influence = CoxResiduals(likelihood, np.zeros(len(members))).score() * weights
    if (clusters := sample.clusters) is not None:
        influence = clusters.sums(influence)
    expected *= effective_size(weights[is_event]) / expected.sum()
    return excess, influence @ influence.T, expected
