"""Linear predictors whose exponentials would overflow, as an outlying marker's can.

A subject far above the others who fails first does not hold a coefficient back, so at the maximum
its relative hazard may pass 1e150. Likelihoods see only ratios of hazards, and one of exp(50) is as
good as infinite: so such gaps can be narrowed to that.
"""

import numpy as np

from survmark.arrays import Floats

SAFE_SCORE = 300.0
"""The largest score whose exponential can still be squared."""
LARGEST_SCORE = 650.0
"""Where scores are clipped for a baseline, which is at a score of zero."""
_WIDEST_GAP = 50.0


def narrow_gaps(score: Floats) -> Floats:
    """The scores, (B, n), with any row that is not safe centred and its wide gaps narrowed.

    A log-likelihood is linear in such a gap. So its true value is that of the narrowed scores,
    plus its derivative in each score times what the score lost.
    """
    far = np.flatnonzero(np.abs(score).max(axis=1) > SAFE_SCORE)
    if not far.size:
        return score
    order = np.argsort(score[far], axis=1)
    rising = np.take_along_axis(score[far], order, axis=1)
    rising = np.minimum(np.diff(rising, prepend=rising[:, :1]), _WIDEST_GAP).cumsum(axis=1)
    narrowed = score.copy()
    narrowed[far[:, None], order] = rising - rising[:, [score.shape[1] // 2]]
    return narrowed


def has_baseline(score: Floats) -> bool:
    """Whether these subjects' baseline survives the clipping, which can spare one at each end."""
    limit = LARGEST_SCORE - _WIDEST_GAP
    return bool(np.count_nonzero(score > limit) <= 1 and np.count_nonzero(score < -limit) <= 1)
