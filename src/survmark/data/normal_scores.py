"""A marker's normal scores: its ranks, as quantiles of the standard normal distribution."""

import numpy as np
from scipy.special import ndtri

from survmark.arrays import Floats
from survmark.kernels.ranking import rank, tally


class NormalScores:
    """The scores of `values`, (n,), in a population where they have `weights`.

    Attributes:
        scores: For each subject, the normal quantile of the share of the weight that is below its
            value, plus half the share that is at it.
    """

    def __init__(self, values: Floats, weights: Floats) -> None:
        level, distinct, n_levels = rank(np.ascontiguousarray(values)[None])
        shares = tally(level, weights[None], n_levels)[0] / weights.sum()
        self._distinct, self._reached = distinct[0, :n_levels], shares.cumsum()
        edge = 0.5 / values.size  # so that a tiny weight makes no outlier
        self.scores: Floats = ndtri((self._reached - shares / 2).clip(edge, 1 - edge))[level[0]]

    def cutoffs(self, scores: Floats) -> Floats:
        """Cut-offs on the scores, in the values' units. A finite one lies between two values."""
        between = (self._distinct[1:] + self._distinct[:-1]) / 2
        edges = ndtri(self._reached[:-1].clip(1e-15, 1 - 1e-15))
        return np.where(np.isfinite(scores), np.interp(scores, edges, between), scores)
