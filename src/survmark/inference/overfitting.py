"""Which scores fit their own subjects too closely. docs/behaviour.md has the evidence."""

import numpy as np

from survmark.data.sample import Sample, effective_size
from survmark.models.regression.model import Fitter
from survmark.models.score import Predictor

EVENTS_PER_COEFFICIENT = 10
"""With fewer, the optimism correction is too small."""
_SIGNAL_PER_COEFFICIENT = 4  # chi-squared, for each but the first; noise alone gives 1
_EVENTS_TO_MEMORISE = 3


def overfits(predictor: Predictor, sample: Sample) -> bool:
    """Whether only held-out subjects can judge it: it is flexible, or much of its fit is noise."""
    if _has_fewer_events(predictor, sample, EVENTS_PER_COEFFICIENT):
        return True
    if not isinstance(predictor, Fitter) or predictor.n_coefficients < 2:
        return False
    summary = predictor.summarise()
    own = slice(min(predictor.n_coefficients, len(summary.terms) - summary.n_ancillary))
    se = np.sqrt(np.diag(summary.covariance)[own])
    z, correlation = summary.estimate[own] / se, summary.covariance[own, own] / np.outer(se, se)
    return bool(z @ np.linalg.lstsq(correlation, z)[0] < _SIGNAL_PER_COEFFICIENT * (z.size - 1))


def memorises(predictor: Predictor, sample: Sample) -> bool:
    """Whether its fit so reflects each subject's own outcome that it must not help complete it."""
    return _has_fewer_events(predictor, sample, _EVENTS_TO_MEMORISE)


def _has_fewer_events(predictor: Predictor, sample: Sample, per_coefficient: int) -> bool:
    if predictor.flexible or not predictor.n_coefficients:
        return predictor.flexible
    n_events = effective_size(sample.sampling[sample.status == 1])
    return n_events < per_coefficient * predictor.n_coefficients
