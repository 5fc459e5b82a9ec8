"""The proportional hazard of one cause: its estimation, and the fit that predicts."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from survmark.arrays import Floats, Indices
from survmark.data.prediction import ByHorizon, Forecast
from survmark.data.sample import Sample
from survmark.errors import warn
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.cox_residuals import CoxResiduals
from survmark.kernels.linear import linear_predictor
from survmark.kernels.newton import Maximum, Objective, maximise
from survmark.kernels.ranking import tally
from survmark.kernels.risk_sets import risk_sets
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary


@dataclass(frozen=True, eq=False)
class CoxFit(Fit):
    """Coefficients and a step-function baseline hazard for each stratum."""

    times: Floats
    """Event times, in order within each stratum."""
    bounds: Indices
    """Stratum s has the times from `bounds[s]` to `bounds[s + 1]`."""
    hazard_steps: Floats
    """(B, times), at M = 0."""
    follow_up: Floats
    """The longest follow-up in each stratum."""
    strata: tuple[str, ...] = ()
    """The strata in words, if there are any."""

    def cumulative_hazard(self, horizon: float) -> Floats:
        """(B, strata), at M = 0."""
        stratum = np.arange(self.bounds.size - 1).repeat(self.bounds[1:] - self.bounds[:-1])
        later = self.bounds.size - 1  # a group of its own, which is dropped
        group = np.where(self.times <= horizon, stratum, later)
        return tally(group[None], self.hazard_steps, later + 1)[:, :later]

    def changes(self) -> Floats:
        """The times after which M takes another value."""
        return np.empty(0)

    def forecast(self, inputs: Inputs) -> Forecast:
        score = self.score(inputs)
        cloglog = partial(self._cloglog, score, inputs.stratum)
        # Across strata the linear predictor does not order the risks.
        ranked = score if inputs.stratum is None else cloglog
        return Forecast(score.shape[1], ranked, partial(risk_from, cloglog), cloglog, self.failed)

    def risk_formula(self) -> str:
        return "Risk by time t = 1 - S0(t) ^ exp(M), where S0 is the survival at M = 0."

    def baseline(self, encoding: Encoding, horizons: Floats) -> pd.DataFrame:
        survival = np.exp([-self.cumulative_hazard(horizon)[0] for horizon in horizons])
        table = pd.DataFrame({"horizon": horizons.repeat(self.bounds.size - 1)})
        if encoding.strata is not None:
            table["stratum"] = encoding.stratum_levels * horizons.size
        return table.assign(S0=survival.ravel())

    def doubt(self, inputs: Inputs, horizons: Floats) -> None:
        if inputs.stratum is None or not horizons.size:
            return
        present = np.bincount(inputs.stratum, minlength=self.follow_up.size) > 0
        short = np.flatnonzero(present & (self.follow_up < horizons.max()))
        if short.size:
            named = "; ".join(f"{self.strata[s]}, to {self.follow_up[s]:g}" for s in short[:5])
            warn(
                f"The horizon {horizons.max():g} is past the follow-up of {short.size} of the "
                f"strata ({named}). Their risks stay as at their last event, so may be too low."
            )

    def is_sound(self, encoding: Encoding) -> bool:
        n_strata, size = len(encoding.stratum_levels) or 1, self.times.size
        shapes = (self.times, self.bounds, self.hazard_steps, self.follow_up)
        return bool(
            super().is_sound(encoding)
            and [each.shape for each in shapes]
            == [(size,), (n_strata + 1,), (1, size), (n_strata,)]
            and len(self.strata) == len(encoding.stratum_levels)
            and (self.bounds[0], self.bounds[-1]) == (0, size)
            and (np.diff(self.bounds) >= 0).all()
            and np.isin(np.flatnonzero(np.diff(self.times) <= 0) + 1, self.bounds).all()
            and (self.times >= 0).all()
            and (self.hazard_steps >= 0).all()
        )

    def _cloglog(self, score: Floats, stratum: Indices | None, horizon: float) -> Floats:
        with np.errstate(divide="ignore"):
            offset = np.log(self.cumulative_hazard(horizon))
        return np.add(score, offset if stratum is None else offset[:, stratum], order="C")


def risk_from(cloglog: ByHorizon, horizon: float) -> Floats:
    """The risk whose log cumulative hazard is `cloglog(horizon)`."""
    with np.errstate(over="ignore"):
        return -np.expm1(-np.exp(cloglog(horizon)))


class CauseHazard:
    """Cox regression of one cause on one sample; every other outcome ends the time at risk.

    Attributes:
        order: Puts the sample's rows by stratum, and then by time, as `likelihood` has them.
        terms: The name of each coefficient.
        spread: What each coefficient is divided by to be in the caller's units.
        penalty: The ridge penalty on the standardised coefficients.
    """

    def __init__(
        self,
        sample: Sample,
        encoding: Encoding,
        inputs: Inputs,
        cause: int = 1,
        *,
        efron: bool = True,
        ridge: float = 0.0,
    ) -> None:
        self.sample, self.cause = sample, cause
        self.terms, self.spread = encoding.design.names, encoding.spread
        self._strata = tuple(f"{encoding.strata} = {level}" for level in encoding.stratum_levels)
        # `ridge` is per sample variance, as in R; the columns have a population variance of one.
        self.penalty = ridge * len(sample) / max(len(sample) - 1, 1)
        self.order: Indices | slice = slice(None)
        bounds = None
        if inputs.stratum is not None:
            self.order = np.argsort(inputs.stratum, kind="stable")
            bounds = np.r_[0, np.cumsum(np.bincount(inputs.stratum))]
        time = sample.time[self.order]
        sets = risk_sets(time, sample.status[self.order] == cause, bounds)
        self.times, self.follow_up = time[sets.begin], time[sets.row_bounds[1:] - 1]
        x = np.ascontiguousarray(inputs.x[None, :, self.order])
        self.likelihood = PartialLikelihood(
            sets, x, sample.ones(), sample.sampling[self.order], efron
        )

    def weighted_by(self, counts: Floats) -> PartialLikelihood:
        """The likelihood of each row of `counts`, which are in the sample's order."""
        return replace(self.likelihood, counts=np.ascontiguousarray(counts[:, self.order]))

    def estimate(
        self, counts: Floats, start: Floats | None = None, penalty: Floats | None = None
    ) -> tuple[CoxFit, Maximum]:
        """Fit each row of `counts`. One with separation is kept: its risks have finite limits."""
        likelihood = self.weighted_by(counts)
        start = np.zeros(len(self.terms)) if start is None else start
        maximum = maximise(
            self._objective(likelihood),
            np.broadcast_to(start, (len(counts), len(self.terms))),
            ridge=self.penalty if penalty is None else penalty,
        )
        with np.errstate(all="ignore"):
            return self._fit(likelihood, maximum), maximum

    def summarise(self, maximum: Maximum) -> Summary:
        """The point estimate with its covariance, which is robust under sampling weights."""
        loglik, _, information = maximum.derivatives(self._objective(self.likelihood))
        estimate, identity, scores = maximum.coefficients[0], np.eye(len(self.terms)), None
        if self._robust:  # the penalty counts as data here too, or an unseen effect has no variance
            scores = np.c_[self._scores(estimate), np.sqrt(self.penalty) * identity]
        return Summary.from_information(
            self.terms,
            estimate,
            information[0] + self.penalty * identity,
            self.spread,
            loglik=None if self.penalty else float(loglik[0]),
            scores=scores,
        )

    @property
    def _robust(self) -> bool:
        return self.sample.weighted

    def _objective(self, likelihood: PartialLikelihood) -> Objective:
        return likelihood

    def _scores(self, estimate: Floats) -> Floats:
        """(p, n): each subject's weighted part of the gradient."""
        return CoxResiduals(self.likelihood, estimate).score() * self.likelihood.sampling

    def _fit(self, likelihood: PartialLikelihood, maximum: Maximum) -> CoxFit:
        steps = likelihood.hazard_steps(linear_predictor(maximum.coefficients, likelihood.x))
        return self._with_steps(maximum, steps)

    def _with_steps(self, maximum: Maximum, steps: Floats) -> CoxFit:
        failed, bounds = ~maximum.converged, self.likelihood.sets.set_bounds
        return CoxFit(
            maximum.coefficients, failed, self.times, bounds, steps, self.follow_up, self._strata
        )
