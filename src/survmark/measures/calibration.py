"""Calibration: do the predicted risks match the observed ones?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from survmark.arrays import Floats
from survmark.data.prediction import Prediction, risk_of
from survmark.data.splines import distinct_knots, rcs_basis
from survmark.errors import check_choice
from survmark.findings.measures import Description
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.linear import linear_predictor, row_dots
from survmark.kernels.newton import FOR_MEASURES, Maximum, maximise
from survmark.kernels.quantiles import weighted_quantiles
from survmark.measures.measure import Measure, Quantity, described
from survmark.measures.outcomes import GroupMethod, Outcomes

_AUSTIN = (
    "Austin PC, Harrell FE, van Klaveren D. Graphical calibration curves and the integrated "
    "calibration index (ICI) for survival models. Stat Med 2020;39:2714-42."
)
_MCLERNON = (
    "McLernon DJ, Giardiello D, Van Calster B, et al. Assessing performance and clinical "
    "usefulness in prediction models with survival outcomes: practical guidance for Cox "
    "proportional hazards models. Ann Intern Med 2023;176:105-14."
)


@dataclass(frozen=True, eq=False)
class Calibration(Measure):
    """Calibration of one score at one horizon, as in McLernon et al. (2023).

    The outcome, censored at the horizon, is regressed on log(-log(1 - risk)) by a Cox model, or
    by Fine and Gray's under competing risks: linearly for the slope, and on a three-knot spline
    for the smooth curve (Austin, Harrell and van Klaveren 2020). ICI, E50 and E90 are the mean,
    median and 90th percentile of the curve's distance from the predicted risk.
    """

    centre: float
    knots: Floats | None
    """None where there are too few distinct risks for a spline."""
    method: GroupMethod = "completed"
    """Of the observed risk in O/E."""
    offset: float = 0.0
    """How far the curve's mean risk is from the completed outcomes'."""
    needs_risk = takes_entry = True
    descriptions = described(
        "calibration",
        oe_ratio=Description("Observed / expected", digits=2),
        calibration_slope=Description("Calibration slope", digits=2),
        ici=Description("ICI", "lower", sources=(_AUSTIN, _MCLERNON), headline=False),
        e50=Description("E50", "lower", headline=False),
        e90=Description("E90", "lower", headline=False),
    )

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("completed", "km"))

    @classmethod
    def of(cls, apparent: Prediction, method: GroupMethod = "completed") -> "Calibration":
        """Fix the knots from the predictions for all the rows used."""
        values = apparent.cloglog[0]
        knots = distinct_knots(values, 3)
        return cls(float(values.mean()), knots if knots.size == 3 else None, method)

    def allowing_for_dropout(self, outcomes: Outcomes, prediction: Prediction) -> "Calibration":
        """With its `offset`. The curve knows one score, and dropout may depend on the others."""
        with np.errstate(all="ignore"):
            weights = outcomes.population(self.method)
            mean = row_dots(weights, self.regress(outcomes, prediction).observed)
            offset = mean / outcomes.block.total - outcomes.observed_risk(self.method)
        return replace(self, offset=float(np.nan_to_num(offset.mean())))

    def quantities(self) -> list[Quantity]:
        tuned = partial(Quantity, tuned_by_fitting=True)
        return [
            tuned("oe_ratio", self.method, "log", compared=False),
            tuned(
                "calibration_slope",
                "regression",
                null=1.0,
                compared=False,
                suffers_from_pooling=True,
            ),
            tuned("ici", "spline", "positive", bias=self.offset),
            tuned("e50", "spline", "root", bias=self.offset),
            tuned("e90", "spline", "positive", bias=self.offset),
        ]

    def compute(self, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats:
        risk, total = predictions[0].risk, outcomes.block.total
        weights = outcomes.population(self.method)
        slope, observed, *_ = self.regress(outcomes, predictions[0])
        gap = observed - risk
        np.abs(gap, out=gap)
        unit_weights = weights * (outcomes.block.counts.sum(axis=1) / total)[:, None]
        return np.column_stack(
            [
                outcomes.observed_risk(self.method) * total / row_dots(weights, risk),
                slope,
                row_dots(weights, gap) / total,
                weighted_quantiles(gap, unit_weights, np.array([0.5, 0.9])),
            ]
        )

    def weight(self, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats:
        """A plain mean of ratios or slopes from small sets is too high. With these weights the
        means are total observed over total expected, and nearly the slope stratified by set.
        """
        slope = self.regress(outcomes, predictions[0]).slope
        at_one = self._likelihood(outcomes, predictions[0])(
            np.ones((slope.size, 1)), np.arange(slope.size)
        )
        secant = np.where(
            np.abs(slope - 1) > 1e-3, at_one[1][:, 0] / (slope - 1), at_one[2][:, 0, 0]
        )
        expected = row_dots(outcomes.population(self.method), predictions[0].risk)
        return np.column_stack([expected, secant, *[outcomes.block.total] * 3])

    def regress(self, outcomes: Outcomes, prediction: Prediction) -> "_Regression":
        """The line and the curve, for a block."""
        return outcomes.once((self, prediction), lambda: self._regress(outcomes, prediction))

    def curve(self, outcomes: Outcomes, prediction: Prediction, risks: Floats) -> Floats:
        """(B, risks): the smooth observed risk at these predicted ones."""
        fit, values = self.regress(outcomes, prediction), np.log(-np.log1p(-risks))[None]
        score = linear_predictor(fit.coefficients, self._terms(values - self.centre))
        return np.asarray(-np.expm1(-fit.hazard[:, None] * np.exp(score)))

    def _terms(self, values: Floats) -> Floats:
        return (
            values[:, None] if self.knots is None else rcs_basis(values, self.knots - self.centre)
        )

    def _likelihood(self, outcomes: Outcomes, prediction: Prediction) -> PartialLikelihood:
        shared = outcomes.once("cox", lambda: likelihood_without_terms(outcomes))
        line = prediction.once((self, "line"), lambda: prediction.cloglog - self.centre)
        return replace(shared, x=line[:, None])

    def _regress(self, outcomes: Outcomes, prediction: Prediction) -> "_Regression":
        likelihood = self._likelihood(outcomes, prediction)
        values = likelihood.x[:, 0]
        size = max(len(values), len(outcomes.weights))
        line = curve = maximise(likelihood, np.ones((size, 1)), last_move=FOR_MEASURES)
        if self.knots is not None:
            terms = prediction.once((self, "curve"), lambda: self._terms(values))
            likelihood = replace(likelihood, x=terms)
            start = np.column_stack([_slope(line, 0.0), np.zeros(size)])
            curve = maximise(likelihood, start, last_move=FOR_MEASURES)
        score = linear_predictor(curve.coefficients, likelihood.x)
        hazard = np.where(curve.converged, likelihood.hazard_steps(score).sum(axis=1), np.nan)
        observed = risk_of(np.add(score, np.log(hazard)[:, None], out=score))
        return _Regression(_slope(line, np.nan), observed, curve.coefficients, hazard)


class _Regression(NamedTuple):
    slope: Floats
    observed: Floats
    """(B, n): the smooth curve at each subject's risk."""
    coefficients: Floats
    hazard: Floats
    """(B,) the curve's cumulative hazard by the horizon, where its terms are zero."""


def _slope(line: Maximum, otherwise: float) -> Floats:
    return np.where(line.regular, line.coefficients[:, 0], otherwise)


def likelihood_without_terms(outcomes: Outcomes) -> PartialLikelihood:
    """Cox's on follow-up to the horizon, or under competing risks Fine and Gray's.

    Under late entry, the latter has the weights of Geskus (2011).
    """
    sample = outcomes.sample
    sets = sample.case_sets(outcomes.stop)
    likelihood = PartialLikelihood(sets, np.empty(0), outcomes.block.counts, sample.sampling)
    if not sample.competing:
        return likelihood
    curve = outcomes.block.observation
    competing_ipcw = curve.inverse * (sample.status > 1)
    return replace(likelihood, competing_ipcw=competing_ipcw, uncensored=curve.before)
