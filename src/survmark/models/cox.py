"""The Cox proportional hazards model."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from survmark.arrays import Floats, Indices
from survmark.data.formula import Formula
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample
from survmark.errors import InputError, check_choice
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.cox_residuals import CoxResiduals
from survmark.kernels.linear import linear_predictor
from survmark.kernels.newton import Maximum, maximise
from survmark.kernels.risk_sets import risk_sets
from survmark.models.encoding import Encoding, Inputs
from survmark.models.fit import Fit, Summary, refuse_irregular
from survmark.models.regression import Fitter, Model


@dataclass(frozen=True)
class Cox(Model):
    """Cox regression: hazard(t) = baseline(t) * exp(M), with M linear in the terms (Cox 1972).

    A model whose one term is an outside score recalibrates that score.

    Args:
        formula: The terms, such as `"age + log2(bili)"`.
        ties: How tied event times enter the likelihood and the baseline hazard.
        strata: A column whose levels each get their own baseline hazard.
    """

    _: KW_ONLY
    ties: Literal["efron", "breslow"] = "efron"
    strata: str | None = None
    title = "Cox regression"
    ratio = "hazard ratio"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("ties", self.ties, ("efron", "breslow"))

    @property
    def columns(self) -> tuple[str, ...]:
        return super().columns + (() if self.strata is None else (self.strata,))

    def describe(self) -> str:
        strata = "" if self.strata is None else f", stratified by {self.strata}"
        return f"{super().describe()} ({self.ties.capitalize()} ties{strata})"

    def prepare(self, sample: Sample) -> "CoxFitter":
        if sample.competing:
            raise InputError("Cox does not support competing events yet.")
        return CoxFitter(self, sample)


@dataclass(frozen=True, eq=False)
class CoxFit(Fit):
    """Coefficients and a step-function baseline hazard for each stratum."""

    times: Floats
    """Event times, in order within each stratum."""
    bounds: Indices
    """Stratum s has the times from `bounds[s]` to `bounds[s + 1]`."""
    hazard_steps: Floats
    """(B, times), at M = 0."""

    def cumulative_hazard(self, horizon: float) -> Floats:
        """(B, strata), at M = 0."""
        steps = np.where(self.times <= horizon, self.hazard_steps, 0.0)
        sums = np.add.reduceat(np.pad(steps, ((0, 0), (0, 1))), self.bounds[:-1], axis=1)
        return np.asarray(sums * (np.diff(self.bounds) > 0))

    def forecast(self, inputs: Inputs) -> Forecast:
        score = self.score(inputs)
        cloglog = partial(self._cloglog, score, inputs.stratum)
        # Across strata the linear predictor does not order the risks.
        ranked = score if inputs.stratum is None else cloglog
        return Forecast(score.shape[1], ranked, partial(_risk, cloglog), cloglog, self.failed)

    def risk_formula(self) -> str:
        return "Risk by time t = 1 - S0(t) ^ exp(M), where S0 is the survival at M = 0."

    def baseline(self, encoding: Encoding, horizons: Floats) -> pd.DataFrame:
        survival = np.exp([-self.cumulative_hazard(horizon)[0] for horizon in horizons])
        table = pd.DataFrame({"horizon": horizons.repeat(self.bounds.size - 1)})
        if encoding.strata is not None:
            table["stratum"] = encoding.stratum_levels * horizons.size
        return table.assign(S0=survival.ravel())

    def _cloglog(self, score: Floats, stratum: Indices | None, horizon: float) -> Floats:
        with np.errstate(divide="ignore"):
            offset = np.log(self.cumulative_hazard(horizon))
        return np.add(score, offset if stratum is None else offset[:, stratum], order="C")


def _risk(cloglog: "partial[Floats]", horizon: float) -> Floats:
    with np.errstate(over="ignore"):
        return -np.expm1(-np.exp(cloglog(horizon)))


class CoxFitter(Fitter):
    """Cox regression on one sample."""

    def __init__(self, model: Cox, sample: Sample) -> None:
        encoding, inputs = Encoding.learn(Formula(model.formula), sample, model.strata)
        # The likelihood wants the rows by stratum, and then by time.
        self.order: Indices | slice = slice(None)
        bounds = None
        if inputs.stratum is not None:
            self.order = np.argsort(inputs.stratum, kind="stable")
            bounds = np.r_[0, np.cumsum(np.bincount(inputs.stratum))]
        time = sample.time[self.order]
        sets = risk_sets(time, sample.status[self.order] == 1, bounds)
        self._times = time[sets.begin]
        self.likelihood = PartialLikelihood(
            sets,
            np.ascontiguousarray(inputs.x[None, :, self.order]),
            sample.ones(),
            sample.sampling[self.order],
            efron=model.ties == "efron",
        )
        maximum = maximise(self.likelihood, np.zeros((1, len(inputs.x))))
        refuse_irregular(maximum, encoding.design.names, inputs.x)
        super().__init__(model, sample, encoding, inputs, self._fit(self.likelihood, maximum))

    def estimate(self, counts: Floats) -> CoxFit:
        likelihood = replace(self.likelihood, counts=np.ascontiguousarray(counts[:, self.order]))
        start = self.fit.coefficients.repeat(len(counts), axis=0)
        return self._fit(likelihood, maximise(likelihood, start))

    def summarise(self) -> Summary:
        loglik, _, information = self.likelihood(self.fit.coefficients, np.arange(1))
        estimate, scores = self.fit.coefficients[0], None
        if self.sample.weighted:
            scores = CoxResiduals(self.likelihood, estimate).score() * self.likelihood.sampling
        return Summary.from_information(
            self.encoding.design.names,
            estimate,
            information[0],
            self.encoding.spread,
            loglik=float(loglik[0]),
            scores=scores,
        )

    def _fit(self, likelihood: PartialLikelihood, maximum: Maximum) -> CoxFit:
        # A resample with separation is kept: its ranks and risks have finite limits.
        steps = likelihood.hazard_steps(linear_predictor(maximum.coefficients, likelihood.x))
        bounds = likelihood.sets.set_bounds
        return CoxFit(maximum.coefficients, ~maximum.converged, self._times, bounds, steps)
