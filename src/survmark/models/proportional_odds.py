"""The semiparametric proportional odds model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from survmark.arrays import Floats
from survmark.data.clusters import leverage_of_scores
from survmark.data.formulas.formula import Formula
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.linear import linear_predictor
from survmark.kernels.newton import Maximum, maximise
from survmark.kernels.proportional_odds import OddsLikelihood
from survmark.models.regression.curves import Curve
from survmark.models.regression.describing import baseline_block, by_name
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import Model
from survmark.models.regression.refusals import refuse_competing, refuse_failed_fit
from survmark.models.saving import schema


@dataclass(frozen=True)
class ProportionalOdds(Model):
    """Proportional odds: the odds of an event by time t are G(t) * exp(M), for any rising G.

    Hazard ratios fade towards one with time. The estimate maximises the modified partial
    likelihood (Martinussen and Scheike 2006), as R's `timereg::prop.odds` does. That is not a
    true likelihood, so standard errors are robust and nested models get a Wald test. Competing
    events are refused.

    Parameters
    ----------
    formula : str
        The terms, such as `"age + log2(bili)"`.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> sm.ProportionalOdds("age + log2(bili)").fit(pbc).table()[["term", "estimate"]].round(2)
             term  estimate
    0         age      0.05
    1  log2(bili)      0.97
    """

    title = "Proportional odds regression"
    ratio = "odds ratio"

    def prepare(self, sample: Sample) -> "OddsFitter":
        refuse_competing(sample, "ProportionalOdds")
        return OddsFitter(self, sample)


@dataclass(frozen=True, eq=False)
class OddsFit(Fit):
    """Coefficients, and the baseline odds."""

    times: Floats
    odds: Floats
    """(B, times), at M = 0."""
    follow_up: float
    coarse: Curve | None = None
    """The same odds, if they are interpolated between the times."""

    def forecast(self, inputs: Inputs) -> Forecast:
        score = self.score(inputs)
        return Forecast(score.shape[1], score, partial(self._risk, score), None, self.failed)

    def risk_formula(self) -> str:
        return "Risk by time t = odds / (1 + odds), where odds = G(t) * exp(M)."

    def baseline(self, encoding: Encoding, horizons: Floats) -> pd.DataFrame:
        return pd.DataFrame({"horizon": horizons, "G": [self._at(time)[0] for time in horizons]})

    def curves(self) -> list[Curve]:
        return [self.coarse or Curve(self.times, self.odds[:1], self.follow_up)]

    def with_curves(self, curves: Sequence[Curve]) -> "OddsFit":
        (own,) = curves
        coarse = own if own.linear else None
        return replace(
            self, times=own.times, odds=own.values, follow_up=own.follow_up, coarse=coarse
        )

    def _at(self, horizon: float) -> Floats:
        return (self.coarse or Curve(self.times, self.odds, self.follow_up)).at(horizon)

    def _risk(self, score: Floats, horizon: float) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(expit(score + np.log(self._at(horizon))[:, None]))

    def to_schema(
        self, encoding: Encoding, curves: Sequence[Curve], exact: bool
    ) -> schema.Prediction:
        coefficients = by_name(encoding, self.coefficients[0])
        return schema.ProportionalOdds(coefficients, baseline_block(curves[0]))


class OddsFitter(Fitter):
    """Proportional odds on one sample.

    A Cox fit comes first. It has the same collinearity and separation, and exact second
    derivatives to find them with.
    """

    def __init__(self, model: ProportionalOdds, sample: Sample) -> None:
        encoding, inputs = Encoding.learn(Formula(model.formula), sample)
        sets, ones = sample.case_sets(len(sample)), sample.ones()
        self._times, self._follow_up = sample.time[sets.begin], float(sample.time[-1])
        self._cox = PartialLikelihood(sets, inputs.x[None], ones, sample.sampling)
        self._likelihood = OddsLikelihood(sets, inputs.x, ones, sample.sampling)
        cox = maximise(self._cox, np.zeros((1, len(inputs.x))))
        refuse_failed_fit(cox, encoding.design.names, inputs.x)
        self._cox_start = cox.coefficients
        # Odds ratios have roughly this much of the information of hazard ratios.
        rough = cox.derivatives(self._cox)[2][0] * (1 - np.mean(sample.status == 1) * 2 / 3)
        maximum = self._likelihood.maximise(cox.coefficients, rough)
        if not maximum.converged[0]:
            refuse_failed_fit(maximum, encoding.design.names, inputs.x)
        estimate = maximum.coefficients[0]
        self._information, scores = self._likelihood.second_derivatives(estimate)
        self._summary = Summary.from_information(
            encoding.design.names, estimate, self._information, encoding.spread,
            loglik=None, scores=scores, clusters=sample.clusters, x=inputs.x,
            leverage=leverage_of_scores(scores, weighted=sample.weighted),
        )  # fmt: skip
        super().__init__(model, sample, encoding, inputs, self._fit(self._likelihood, maximum))

    def estimate(self, counts: Floats) -> OddsFit:
        start = self._cox_start.repeat(len(counts), axis=0)
        cox = maximise(replace(self._cox, counts=counts), start)
        start = np.where(cox.aliased, 0.0, cox.coefficients + (self.fit.coefficients - start))
        likelihood = replace(self._likelihood, counts=counts)
        # A term that separates stays where Cox left it: its risks are at their limit.
        free = ~(cox.aliased | cox.diverging)
        return self._fit(likelihood, likelihood.maximise(start, self._information, free))

    def summarise(self) -> Summary:
        return self._summary

    def _fit(self, likelihood: OddsLikelihood, maximum: Maximum) -> OddsFit:
        score = linear_predictor(maximum.coefficients, likelihood.x[None])
        odds = likelihood.sweep(score, np.arange(len(score))).odds
        failed = ~maximum.converged | maximum.aliased.any(axis=1)
        return OddsFit(maximum.coefficients, failed, self._times, odds, self._follow_up)
