"""The test of one marker added to a model, made to hold its size among thousands of such tests."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from survmark.arrays import Floats
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import quote
from survmark.data.normal_scores import NormalScores
from survmark.errors import InputError
from survmark.kernels.cox_residuals import CoxResiduals
from survmark.models.cox.model import Cox, CoxFitter
from survmark.models.fine_gray import FineGrayFitter
from survmark.models.regression.fit import Summary
from survmark.models.regression.fitter import Fitter, Settings

LINEAR = "likelihood ratio"
OF_SCORES = "likelihood ratio of normal scores"
ROBUST = "robust score of normal scores"
# The linear term's test rejects too often by a share of about kurtosis / (4 events).
_EVENTS_PER_KURTOSIS = 5
_EVENTS_PER_COEFFICIENT = 20


class AddedTest(NamedTuple):
    """Which test was made, and its result."""

    name: str
    p_value: float


def bartlett_factor(n_coefficients: int, n_events: int) -> float:
    """How far a likelihood-ratio statistic exceeds chi-squared, as found by simulation."""
    return 1 + n_coefficients / n_events / 2


def with_column(model: Settings, column: str) -> Settings:
    """The model with a column as one more linear term."""
    return replace(model, formula=" + ".join([*Formula(model.formula).terms, quote(column)]))


def added_marker_test(base: Fitter, larger: Fitter, values: Floats) -> AddedTest:
    """Test the marker `values`, which `larger` adds to `base` as a linear term.

    A few outlying values can carry a linear term, so that its test has far fewer events behind it
    than it seems. Unless there are enough, the marker's normal scores are tested in its place.
    Under competing risks, the test is of the event of interest.
    """
    if larger.n_coefficients == base.n_coefficients:
        raise InputError("It is a term of the model already.")
    sample, loglik = base.sample, _summary(base).loglik
    events, width = sample.n_events(), larger.n_coefficients
    squares = (values - values.mean()) ** 2
    kurtosis = np.mean((squares / squares.mean()) ** 2)
    if loglik is not None and events >= max(
        _EVENTS_PER_KURTOSIS * kurtosis, _EVENTS_PER_COEFFICIENT * width
    ):
        return AddedTest(LINEAR, _upper_tail(_likelihood_ratio(larger, loglik)))
    scores = NormalScores(values, sample.ones()[0]).scores
    if loglik is not None:
        chisq = _likelihood_ratio(_with_term(base, scores), loglik) / bartlett_factor(width, events)
        return AddedTest(OF_SCORES, _upper_tail(chisq))
    varying = getattr(base.model, "time_varying", None)
    if isinstance(base, CoxFitter | FineGrayFitter) and not varying:
        return AddedTest(ROBUST, _upper_tail(_robust_score(base, scores)))
    # The model's own Wald test is right in large samples. In small ones, Cox's score test caps it.
    cox = Cox(base.model.formula, strata=base.encoding.strata).prepare(sample)
    summary, known = _summary(_with_term(base, scores)), _summary(base).terms
    j = next(j for j, term in enumerate(summary.terms) if term not in known)
    wald = summary.estimate[j] ** 2 / summary.covariance[j, j]
    return AddedTest(ROBUST, _upper_tail(min(wald, _robust_score(cox, scores))))


def _summary(fitter: Fitter) -> Summary:
    if isinstance(fitter, CoxFitter):
        return fitter.hazard.summarise(fitter.maximum)
    return fitter.summarise()


def _likelihood_ratio(larger: Fitter, loglik: float) -> float:
    reached = _summary(larger).loglik
    assert reached is not None, "the larger model is of the same kind"
    return max(2 * (reached - loglik), 0.0)  # below zero only by rounding


def _upper_tail(chisq: float) -> float:
    return float(chdtrc(1, chisq))


def _with_term(base: Fitter, values: Floats) -> Fitter:
    """The model with one more linear term, on the same rows."""
    sample, name = base.sample, "normal scores"
    while name in sample.cohort.data:
        name += "_"
    column = np.full(len(sample.cohort), np.nan)
    column[sample.rows] = values
    cohort = sample.cohort.with_data(sample.cohort.data.assign(**{name: column}))
    return with_column(base.model, name).prepare(replace(sample, cohort=cohort))


def _robust_score(base: CoxFitter | FineGrayFitter, values: Floats) -> float:
    """The score statistic of adding `values`, by the larger of two estimates of its variance.

    The score sums each weighted martingale residual times what the model's columns leave of the
    value. Its variance under shuffling is too small when a rare marker is frequent in the cases,
    and its sandwich variance when it is absent from them. Clusters bring a third estimate.
    """
    likelihood = base.hazard.likelihood
    martingale = CoxResiduals(likelihood, base.fit.coefficients[0]).martingale()
    martingale *= likelihood.sampling
    columns, bounds = (
        np.vstack([likelihood.x[0], values[base.hazard.order]]),
        likelihood.sets.row_bounds,
    )
    sizes = np.diff(bounds)
    columns -= (np.add.reduceat(columns, bounds[:-1], axis=1) / sizes).repeat(sizes, axis=1)
    gram = columns @ columns.T
    left = columns[-1] - np.linalg.lstsq(gram[:-1, :-1], gram[-1, :-1])[0] @ columns[:-1]
    score, size = martingale @ left, martingale @ martingale
    shuffled = size * (left @ left) / max(left.size - len(columns) + 1 - sizes.size, 1)
    sandwich = np.sum((martingale * (left - martingale * score / size)) ** 2)
    statistic = float(score**2 / max(shuffled, sandwich))
    if clusters := base.hazard.clusters:
        clustered = score**2 / np.sum(clusters.sums((martingale * left)[None]) ** 2)
        return min(statistic, clusters.score_statistic(clustered, 1))
    return statistic
