"""The linear score with the largest smoothed AUC at one horizon."""

from dataclasses import dataclass

import numpy as np

from survmark.arrays import Floats
from survmark.data.formulas.formula import Formula
from survmark.data.sample import Sample
from survmark.errors import InputError
from survmark.kernels.imputation import gram_matrices
from survmark.kernels.kaplan_meier import product_limit
from survmark.kernels.linear import row_dots
from survmark.kernels.newton import Maximum, maximise
from survmark.kernels.partial_rank import index_spread
from survmark.kernels.smooth_auc import SmoothAuc
from survmark.models.cox.hazard import CauseHazard, CoxFit
from survmark.models.cox.until import Until, check_time
from survmark.models.fine_gray import SubdistributionHazard
from survmark.models.regression.encoding import Encoding
from survmark.models.regression.fit import Summary
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import Model
from survmark.models.regression.refusals import refuse_failed_fit

BANDWIDTH = 0.2  # in standard deviations of the score
_START_RIDGE = np.ones((1, 1))  # keeps the start finite where a category has no events
_POINT_PRECISION, _RESAMPLE_PRECISION = 1e-5, 1e-2  # in standard errors


@dataclass(frozen=True)
class MaxAuc(Model):
    """The linear score with the largest smoothed AUC at one horizon.

    It assumes no model for the hazard, and a few gross outliers move it less than they move `Cox`.
    A Cox model of that score, on follow-up up to the horizon, gives its scale and its risks; under
    competing risks, a Fine-Gray model does. Its coefficients have no standard errors or tests, and
    analyses judge it by cross-validation.

    Parameters
    ----------
    formula : str
        The terms, such as `"age + log2(bili)"`.
    horizon : float or str
        The time by which a case has the event, such as `1826` or `"5y"`. It has no later risks.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> sm.MaxAuc("age + albumin + log2(bili)", 1826).fit(pbc).equation(2)
    'M = 0.027 * age - 0.86 * albumin + 0.67 * log2(bili) + 1.1'
    """

    horizon: float | str
    title = "AUC regression"

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(horizon=check_time("horizon", self.horizon))
        if not Formula(self.formula).terms:
            raise InputError(f"MaxAuc has the formula {self.formula!r}, but needs a term.")

    @property
    def name(self) -> str:
        return f"max AUC: {super().name}"

    def describe(self) -> str:
        return (
            f"{super().describe()} (the linear score with the largest smoothed AUC at "
            f"{self._until}, and risks by proportional hazards up to then)"
        )

    def check_horizons(self, horizons: Floats, time_unit: str | None) -> None:
        self._until.refuse_later(horizons, time_unit)

    def prepare(self, sample: Sample) -> "MaxAucFitter":
        return MaxAucFitter(self, self._until.censor(sample))

    @property
    def _until(self) -> Until:
        return Until("horizon", self.horizon)


class MaxAucFitter(Fitter):
    """The search on one sample, whose follow-up ends at the horizon."""

    comparable = False
    flexible = True  # it is fitted to the very measure that judges it

    def __init__(self, model: MaxAuc, sample: Sample) -> None:
        encoding, inputs = Encoding.learn(Formula(model.formula), sample)
        kind = SubdistributionHazard if sample.competing else CauseHazard
        self.sample, self._hazard, self._x = sample, kind(sample, encoding, inputs), inputs.x[None]
        self._stop = sample.stop(model._until.time(sample.cohort.time_unit))
        cox = self._hazard.estimate(sample.ones())[1]
        if cox.aliased.any():
            refuse_failed_fit(cox, self._hazard.terms, inputs.x)
        self._start = np.where(cox.regular[0], cox.coefficients, 0.0)
        fit, scale = self._search(sample.ones(), _POINT_PRECISION)
        if fit.failed[0] or not scale.regular[0]:
            raise InputError(
                f"Separation: a score in {model.formula!r} puts the events in their exact order, "
                "so its risks would be 0 or 1. Use fewer terms, or a later horizon."
            )
        super().__init__(model, sample, encoding, inputs, fit)

    def estimate(self, counts: Floats) -> CoxFit:
        return self._search(counts, _RESAMPLE_PRECISION)[0]

    def summarise(self) -> Summary:
        names, estimate = self.encoding.design.names, self.fit.coefficients[0]
        unknown = np.full((len(names), len(names)), np.nan)
        return Summary(names, estimate / self.encoding.spread, unknown, None)

    def _search(self, counts: Floats, precision: float) -> tuple[CoxFit, Maximum]:
        """Climb from each row's own Cox fit, so that no held-out subject picks the summit."""
        start = self._hazard.estimate(counts, self._start, _START_RIDGE)[0].coefficients
        weights, members = counts * self.sample.sampling, np.arange(len(counts))
        with np.errstate(all="ignore"):
            covariance = _covariance(self._x, weights)
            known, is_case = self._inverse_censoring(weights), self.sample.status == 1
            auc = SmoothAuc(is_case, self._x, known, covariance, BANDWIDTH, precision)
            start = np.where(start.any(axis=1, keepdims=True), start, 1.0)
            start /= index_spread(start, covariance)[0]
            start[auc.concordance(start, members)[0] < 0.5] *= -1
            summit = maximise(auc, start)
            direction = summit.coefficients / index_spread(summit.coefficients, covariance)[0]
            direction[~np.isfinite(summit.loglik)] = np.nan  # no cases, or no controls
            return self._hazard.estimate_along(counts, direction)

    def _inverse_censoring(self, weights: Floats) -> Floats:
        """Weight / G where the outcome at the horizon is known, and else 0."""
        rows, censored = np.arange(len(self.sample)), self.sample.status == 0
        uncensored = product_limit(weights, censored).take(np.minimum(rows, self._stop), axis=1)
        is_known = (weights > 0) & (~censored | (rows >= self._stop))
        return np.where(is_known, weights / uncensored, 0.0)


def _covariance(x: Floats, weights: Floats) -> Floats:
    """(B, p, p): of the columns, (1, p, n), under each row of weights."""
    shares = weights / weights.sum(axis=1, keepdims=True)
    means = np.stack([row_dots(shares, column[None]) for column in x[0]], axis=1)
    products = np.concatenate([gram_matrices(x, own[None]) for own in shares])
    return np.asarray(products - means[:, None] * means[:, :, None])
