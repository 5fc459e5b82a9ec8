"""One index from all the scores, given which the outcomes of censored subjects are completed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from survmark.arrays import Floats
from survmark.data.prediction import Memo, Prediction
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.interpolation import read_shares
from survmark.kernels.linear import linear_predictor
from survmark.kernels.newton import FOR_MEASURES, maximise
from survmark.kernels.ranking import rank, subject_mid_ranks
from survmark.kernels.risk_sets import RiskSets

_NORMAL_SCORES = ndtri((np.arange(1025) + 0.5) / 1025)  # at even steps of the mid-rank
_SCORES_UNDER_UNIT_RIDGE = 3


class PrognosticIndex(NamedTuple):
    """The linear predictor u of a working Cox model, (B, n)."""

    mid_rank: Floats
    relative_hazard: Floats
    """exp(u)."""


def prognostic_index(
    scores: Sequence[Prediction], sets: RiskSets, weights: Floats, memo: Memo
) -> PrognosticIndex:
    """Regress the cases on the normal scores of each score's ranks, with a ridge penalty.

    With no score, everyone is alike. `memo` keeps for other horizons what only the ranks decide.
    """
    if not scores:
        return PrognosticIndex(np.full(weights.shape, 0.5), np.ones(weights.shape))

    def terms() -> tuple[Floats, Floats]:
        mid_ranks = [subject_mid_ranks(score.ranking, weights) for score in scores]
        return mid_ranks[0], normal_scores(scores, mid_ranks)

    steady = all(score.is_steady for score in scores)
    first, x = memo.once(tuple(score.forecast for score in scores), terms) if steady else terms()
    likelihood = PartialLikelihood(sets, x, weights, np.ones(weights.shape[1]), efron=False)
    start, ridge = np.zeros(x.shape[:2]), ridge_for(len(scores))
    coefficients = maximise(likelihood, start, ridge=ridge, last_move=FOR_MEASURES).coefficients
    index = linear_predictor(coefficients, x)
    if len(scores) == 1:  # its ranks are known
        mid_rank = 0.5 + np.sign(coefficients) * (first - 0.5)
    else:
        mid_rank = subject_mid_ranks(rank(index), weights)
    return PrognosticIndex(mid_rank, np.exp(index, out=index))


def normal_scores(scores: Sequence[Prediction], mid_ranks: Sequence[Floats]) -> Floats:
    """(B, scores, n), from each score's mid-ranks. They are zero where its fit has failed."""
    x = np.empty((max(map(len, mid_ranks)), len(scores), mid_ranks[0].shape[1]))
    for k, score in enumerate(scores):
        read_shares(_NORMAL_SCORES, mid_ranks[k], x, k)
        np.copyto(x[:, k], 0.0, where=score.forecast.failed[:, None])
    return x


def ridge_for(n_scores: int) -> float:
    """The penalty grows with the number of scores, so that many cannot memorise the outcomes."""
    return max(n_scores / _SCORES_UNDER_UNIT_RIDGE, 1.0) ** 2
