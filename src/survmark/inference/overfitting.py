"""Which scores fit their own subjects too closely. docs/evidence/behaviour.md has the evidence."""

from collections.abc import Collection, Mapping

import numpy as np

from survmark.data.sample import Sample, effective_size
from survmark.inference.estimates import Row
from survmark.models.regression.fitter import Fitter
from survmark.models.score import Predictor

EVENTS_PER_COEFFICIENT = 10
"""With fewer, the optimism correction is too small."""
_SIGNAL_PER_COEFFICIENT = 4  # chi-squared, for the first two and each further; noise gives 1
_EVENTS_TO_MEMORISE = 3


def overfits(predictor: Predictor, sample: Sample) -> bool:
    """Whether it needs cross-validation: it is flexible, or much of its fit is noise."""
    predictor = predictor.source
    if _has_fewer_events(predictor, sample, EVENTS_PER_COEFFICIENT):
        return True
    size = n_parameters(predictor)
    if not isinstance(predictor, Fitter) or (size < 2 and not predictor.n_coefficients):
        return False
    summary = predictor.summarise()
    own = slice(min(predictor.n_coefficients, len(summary.terms) - summary.n_ancillary))
    se = np.sqrt(np.diag(summary.covariance)[own])
    z, correlation = summary.estimate[own] / se, summary.covariance[own, own] / np.outer(se, se)
    signal = z @ np.linalg.lstsq(correlation, z)[0]
    return bool(signal < _SIGNAL_PER_COEFFICIENT * max(size - 1, 1))


def is_learner(predictor: Predictor) -> bool:
    """Whether it is a `MaxAuc`, a panel or an `Estimator`, which gains even from noise."""
    source = predictor.source
    return source.flexible and isinstance(source, Fitter) and not source.comparable


def has_no_slope(predictor: Predictor, sample: Sample) -> bool:
    """Whether its one coefficient could be zero. A resample's calibration slope divides by it."""
    return n_parameters(predictor) == 1 and not predictor.flexible and overfits(predictor, sample)


def has_no_interval(
    row: Row, predictors: Mapping[str, Predictor], overfitted: Collection[str]
) -> bool:
    """Whether the way that a score is fitted would make this row's interval miss too often."""
    if row.validation == "apparent":
        # What an overfitted score seems to gain on its own subjects is mostly optimism.
        return bool(row.reference) and not {row.score, row.reference}.isdisjoint(overfitted)
    # A panel's slope follows its tuned penalty, which is not the same in the folds.
    is_pooled = row.validation in ("cv", "jackknife") and not row.held_out
    return is_pooled and row.quantity.measure == "calibration_slope" and predictors[row.score].tunes


def memorising(predictors: Mapping[str, Predictor], sample: Sample) -> frozenset[str]:
    """The scores whose fit may reflect each subject's own outcome.

    Censored outcomes are completed from the scores. On its training subjects, such a score is left
    out of that when other scores are measured. It stays in for its own measures, which would
    otherwise shrink towards chance.
    """
    scores = predictors.items()
    return frozenset(k for k, p in scores if _has_fewer_events(p, sample, _EVENTS_TO_MEMORISE))


def n_parameters(predictor: Predictor) -> int:
    """Its coefficients, and one for each further stratum, whose baseline also moves the risks."""
    further_strata = 0 if predictor.strata is None else int(predictor.strata.max())
    return predictor.n_coefficients + further_strata


def _has_fewer_events(predictor: Predictor, sample: Sample, per_parameter: int) -> bool:
    if isinstance(predictor, Fitter) and predictor.encoding.age is not None:
        return True  # its baseline ranks the subjects, and has a step at each one's own event
    if predictor.flexible or not (size := n_parameters(predictor)):
        return predictor.flexible
    if isinstance(predictor, Fitter):
        sample = predictor.sample  # it may have left out the later events
    return effective_size(sample.sampling[sample.status == 1]) < per_parameter * size
