"""Rows that belong together, such as a centre's patients or a patient's eyes."""

from typing import TypeVar, cast

import numpy as np
import pandas as pd
from scipy.special import chdtri, fdtrc

from survmark.arrays import Floats, Indices
from survmark.data.cells import distinct
from survmark.data.columns import get_column, missing_rows, usual_spellings
from survmark.kernels.cox_residuals import MOST_LEVERAGE

FEWEST_CLUSTERS = 5
"""For an interval or a test."""
_BETWEEN_CLUSTERS = 0.1  # of a term's variance, beyond chance; with less, leverage hardly matters
_Df = TypeVar("_Df", bound=float | Floats)


def read_clusters(frame: pd.DataFrame, name: str) -> Indices:
    """A code for each row's value, whatever the order of the rows; -1 for a gap."""
    column = get_column(frame, name)
    if column.dtype.kind in "biufmM":
        codes = pd.factorize(column, sort=True)[0]
    else:
        codes, cells = distinct(column)
        spelled = np.array([*map(str, usual_spellings(codes, cells)), ""], object)
        codes = pd.factorize(spelled, sort=True)[0][codes]
    return np.where(missing_rows(frame, name), -1, codes)


def renumbered(codes: Indices) -> Indices:
    """From 0, in order of first appearance."""
    return np.asarray(pd.factorize(codes)[0], np.intp)


class Clusters:
    """The clusters of some rows, and variances that allow for them.

    Attributes:
        codes: Each row's cluster. Every code from 0 to the largest is used.
        sizes: The rows in each.
        count: Their number K, as small-sample corrections take it. Where a few hold nearly all the
            rows, it is twice Kish's effective number, which is then the smaller.
    """

    def __init__(self, codes: Indices) -> None:
        self.codes, self.sizes = codes, np.bincount(codes)
        self.count = min(len(self), int(2 * codes.size**2 / (self.sizes @ self.sizes)))

    def __len__(self) -> int:
        return self.sizes.size

    def sums(self, values: Floats) -> Floats:
        """(k, n) to (k, clusters)."""
        sums = [np.bincount(self.codes, row, len(self)) for row in values]
        return np.reshape(sums, (len(values), len(self)))

    def influence(self, influence: Floats, x: Floats) -> Floats:
        """Each cluster's influence on some coefficients. Its cross-products are their covariance.

        It is the sum over the cluster's rows, times sqrt(K / (K - 1)). That is too little for a
        term that varies between the clusters, since the fit bends towards each of them. Such a term
        gets the jackknife's factor, sqrt((K - 1) / K) / (1 - the cluster's leverage), and at least
        the variance that independent rows would give.

        Args:
            influence: (p, n), of each row.
            x: (p, n), each coefficient's centred column; zeros if it has none.
        """
        n, count, sums = self.codes.size, self.count, self.sums(influence)
        totals = self.sums(x)
        inverse = np.linalg.pinv(x @ x.T, 1e-10, hermitian=True)
        own = inverse @ totals  # of what the other columns leave of each column
        share = (own**2 / self.sizes).sum(axis=1) / np.maximum(np.diag(inverse), 1e-300)
        between = share > _BETWEEN_CLUSTERS + (1 - _BETWEEN_CLUSTERS) * len(self) / n
        leverage = self.sizes / n + (own * totals).sum(axis=0) / self.sizes
        leverage = np.where(between[:, None], leverage.clip(0, MOST_LEVERAGE), 1 / count)
        sums *= np.sqrt((count - 1) / count) / (1 - leverage)
        least, found = (np.linalg.norm(part[between], axis=1) for part in (influence, sums))
        sums[between] *= np.maximum(least / np.maximum(found, 1e-300), 1.0)[:, None]
        return sums

    def design_effect(self, residuals: Floats, x: Floats) -> float:
        """About how far the clusters inflate the score test of a term like the centred columns `x`.

        It is Moulton's factor: the residuals' own, times the largest share of a column's variance
        that lies between the clusters, beyond chance.
        """
        own = (self.sums(residuals[None]) ** 2).sum() / max(residuals @ residuals, 1e-300)
        between = (self.sums(x) ** 2 / self.sizes).sum(axis=1) / (x * x).sum(axis=1)
        chance = len(self) / self.codes.size
        share = (between.max() - chance) / max(1 - chance, 1e-9)
        return float(1 + max(own - 1, 0) * max(share, 0))

    def score_statistic(self, statistic: float, df: int) -> float:
        """The chi-squared that has the p-value of a score statistic S with a clustered variance.

        S cannot exceed K, since its variance is the clusters' sum of squared scores. Centring them
        gives Hotelling's statistic, (K - 1) S / (K - S).
        """
        centred = (self.count - 1) * statistic / max(self.count - statistic, 1e-9)
        p_value = hotelling_p_value(centred, df, self.count - 1)
        return float(chdtri(df, np.maximum(p_value, 1e-300)))


def sandwich_df(influence: Floats) -> float:
    """The degrees of freedom of the covariance from `influence`: about how many subjects carry it.

    For one coefficient it is Satterthwaite's (sum of squares)^2 / (sum of fourth powers).
    """
    k, shares = len(influence), _shares(influence)
    return max(k * (k + 1) / 2 / max(float(shares @ shares), 1e-12), k)


def joined_df(*parts: _Df) -> _Df:
    """The degrees of freedom of a variance that is uncertain for several reasons."""
    with np.errstate(divide="ignore"):
        return cast(_Df, np.divide(1, sum(np.divide(1, part) for part in parts)))


def leverage_of_scores(scores: Floats, *, weighted: bool = True) -> Floats:
    """A stand-in for each subject's leverage: about half its share of the scores' variance.

    The whole share would overcorrect, as it grows with the subject's own residual. Without
    sampling weights it is zero, since t alone then holds a test's size.
    """
    if not weighted:
        return np.zeros(scores.shape[1])
    return np.asarray(1 - np.sqrt(1 - _shares(scores).clip(0, MOST_LEVERAGE)))


def _shares(scores: Floats) -> Floats:
    """(k, n) to (n,): each column's part of the cross-products. They add up to k."""
    return np.asarray((scores * np.linalg.lstsq(scores @ scores.T, scores)[0]).sum(axis=0))


def hotelling_p_value(statistic: float, df: int, variance_df: float) -> float:
    """Of a Wald statistic whose variance has only `variance_df` degrees of freedom, or NaN.

    With one `df`, this is the t test.
    """
    if (left := variance_df - df + 1) < 1 or not df:
        return np.nan
    return float(fdtrc(df, left, statistic * left / (df * variance_df)))
