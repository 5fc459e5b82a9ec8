"""Rules that join the results of several imputations."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, fdtrc

from survmark.arrays import Floats
from survmark.models.regression.fit import Pooling, Summary


def rubin(summaries: Sequence[Summary], n_events: float) -> Summary:
    """Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999)."""
    m, estimates = len(summaries), np.array([one.estimate for one in summaries])
    if not estimates.size:  # a model of offsets alone
        return replace(summaries[0], loglik=None, pooling=Pooling(m, np.empty(0), np.empty(0)))
    within = np.mean([one.covariance for one in summaries], axis=0)
    between = (1 + 1 / m) * np.atleast_2d(np.cov(estimates.T))
    share = np.diag(between) / np.diag(within + between)
    own = np.mean([one.t_df for one in summaries], axis=0)
    complete = np.minimum(own, n_events - estimates.shape[1]).clip(1.0)
    observed = (complete + 1) / (complete + 3) * complete * (1 - share)
    df = 1 / (share**2 / (m - 1) + 1 / observed)
    pooling = Pooling(m, df, share + (1 - share) * 2 / (df + 3))
    pooled = replace(summaries[0], estimate=estimates.mean(axis=0), covariance=within + between)
    return replace(pooled, loglik=None, pooling=pooling, df=None)


class FTest(NamedTuple):
    """A pooled test."""

    statistic: float
    df: float
    denominator_df: float

    @property
    def p_value(self) -> float:
        """The upper tail."""
        if self.denominator_df > 1e9:
            return float(chdtrc(self.df, self.df * self.statistic))
        return float(fdtrc(self.df, self.denominator_df, self.statistic))


def d1(estimates: Floats, covariances: Floats) -> FTest:
    """Wald's test that k effects are zero, from (m, k) estimates (Li et al. 1991)."""
    (m, k), mean, inverse = (
        estimates.shape,
        estimates.mean(axis=0),
        np.linalg.pinv(covariances.mean(axis=0)),
    )
    increase = max((1 + 1 / m) * np.sum(np.cov(estimates.T) * inverse) / k, 1e-12)
    t = k * (m - 1)
    df = t * (1 + 1 / k) * (1 + 1 / increase) ** 2 / 2
    if t > 4:
        df = 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2
    return FTest(float(mean @ inverse @ mean / (k * (1 + increase))), k, df)


def d4(mean_ratio: float, stacked_ratio: float, k: float, m: int) -> FTest:
    """The likelihood-ratio test of k coefficients (Chan and Meng 2022).

    `mean_ratio` is the mean of the m statistics. `stacked_ratio` is that of one fit to all m data
    sets, each with its own baseline, over m.
    """
    increase = max((m + 1) * (mean_ratio - stacked_ratio) / (k * (m - 1)), 1e-12)
    return FTest(stacked_ratio / (k * (1 + increase)), k, k * (m - 1) * (1 + 1 / increase) ** 2)
