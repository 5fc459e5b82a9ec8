"""Accelerated failure time models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from survmark.arrays import Floats
from survmark.data.clusters import leverage_of_scores
from survmark.data.columns import describe_rows
from survmark.data.formulas.formula import Formula
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample
from survmark.errors import InputError, check_choice
from survmark.kernels.aft import LAWS, AftLikelihood
from survmark.kernels.newton import Maximum, maximise
from survmark.models.regression.curves import Curve
from survmark.models.regression.describing import by_name
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import Model
from survmark.models.regression.refusals import refuse_competing, refuse_failed_fit
from survmark.models.saving import schema

Distribution: TypeAlias = Literal["weibull", "lognormal", "loglogistic"]


@dataclass(frozen=True)
class AFT(Model):
    """Accelerated failure time: log T = intercept - M + scale * error, by maximum likelihood.

    `table()` is on the scale of log time, as R's `survreg`: a positive coefficient lengthens
    survival. The score M has the opposite sign, so that a higher score is a higher risk.
    Times must be above zero, and competing events are refused.

    Parameters
    ----------
    formula : str
        The terms, such as `"age + log2(bili)"`.
    distribution : {"weibull", "lognormal", "loglogistic"}, default "weibull"
        The distribution of T.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> sm.AFT("age + log2(bili)").fit(pbc).table()[["term", "estimate"]].round(2)
              term  estimate
    0          age     -0.02
    1   log2(bili)     -0.48
    2  (Intercept)      9.70
    3   Log(scale)     -0.33
    """

    distribution: Distribution = "weibull"
    title = "Accelerated failure time regression"
    ratio = "time ratio"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("distribution", self.distribution, LAWS)

    def describe(self) -> str:
        name = self.distribution.replace("log", "log-", 1).replace("weibull", "Weibull")
        return f"{super().describe()} ({name})"

    def prepare(self, sample: Sample) -> "AftFitter":
        refuse_competing(sample, "AFT")
        if sample.time[0] == 0:
            raise InputError(
                f"The time in {sample.cohort.time_name!r} is 0 in "
                f"{describe_rows(sample.cohort.data, sample.rows[sample.time == 0])}, but AFT "
                "models the logarithm of time. Give a small time there (such as half a day), or "
                "use Cox."
            )
        return AftFitter(self, sample)


@dataclass(frozen=True, eq=False)
class AftFit(Fit):
    """Coefficients, and the location and scale of log time at M = 0, each (B,)."""

    distribution: Distribution
    location: Floats
    scale: Floats

    def forecast(self, inputs: Inputs) -> Forecast:
        score = self.score(inputs)
        z = partial(self._z, score)
        cloglog = z if self.distribution == "weibull" else None
        return Forecast(score.shape[1], score, partial(self._risk, score), cloglog, self.failed)

    def risk_formula(self) -> str:
        risk = LAWS[self.distribution].cdf_text
        return f"Risk by time t = {risk}, where z = (log(t) - location + M) / scale."

    def baseline(self, encoding: Encoding, horizons: Floats) -> pd.DataFrame:
        table = pd.DataFrame({"horizon": horizons})
        return table.assign(location=self.location[0], scale=self.scale[0])

    def _z(self, score: Floats, horizon: float) -> Floats:
        with np.errstate(divide="ignore"):
            offset = np.log(horizon) - self.location
        return np.asarray((score + offset[:, None]) / self.scale[:, None])

    def _risk(self, score: Floats, horizon: float) -> Floats:
        return LAWS[self.distribution].cdf(self._z(score, horizon))

    def to_schema(
        self, encoding: Encoding, curves: Sequence[Curve], exact: bool
    ) -> schema.Prediction:
        coefficients = by_name(encoding, self.coefficients[0])
        return schema.AcceleratedFailureTime(
            coefficients, self.distribution, self.location.item(), self.scale.item()
        )


class AftFitter(Fitter):
    """An accelerated failure time model on one sample."""

    def __init__(self, model: AFT, sample: Sample) -> None:
        encoding, inputs = Encoding.learn(Formula(model.formula), sample)
        log_time, is_event = np.log(sample.time), sample.status == 1
        if sample.time[is_event][0] == sample.time[-1]:
            raise InputError(
                f"Every event is at the last time, {sample.time[-1]:g}, so AFT cannot estimate a "
                "scale. Use Cox."
            )
        self._distribution = model.distribution
        self._centre, self._spread = log_time.mean(), log_time.std()
        columns = np.vstack([(log_time - self._centre) / self._spread, sample.ones(), inputs.x])
        self._likelihood = AftLikelihood(
            LAWS[model.distribution], columns, is_event, sample.sampling[None]
        )
        start = np.zeros((1, len(columns)))
        start[0, :2] = 1 / max(1.0, columns[0, -1] / 3), np.log(is_event.mean())
        maximum = maximise(self._likelihood, start)
        of_terms = replace(
            maximum,
            converged=maximum.converged & ~maximum.diverging.any(axis=1),
            aliased=maximum.aliased[:, 2:],
            diverging=maximum.diverging[:, 2:],
        )
        refuse_failed_fit(of_terms, encoding.design.names, inputs.x)
        self._maximum = maximum
        super().__init__(model, sample, encoding, inputs, self._fit(maximum))

    def estimate(self, counts: Floats) -> AftFit:
        likelihood = replace(self._likelihood, weights=counts * self.sample.sampling)
        start = self._maximum.coefficients.repeat(len(counts), axis=0)
        return self._fit(maximise(likelihood, start))

    def summarise(self) -> Summary:
        sample, encoding, optimum = self.sample, self.encoding, self._maximum.coefficients[0]
        loglik, _, information = self._maximum.derivatives(self._likelihood)
        # The density is that of the time itself, and not of its standardised logarithm.
        loglik = loglik - np.log(self._spread * sample.time[sample.status == 1]).sum()
        scores = self._likelihood.scores(optimum) if sample.weighted or sample.clusters else None
        leverage = None if scores is None else leverage_of_scores(scores, weighted=sample.weighted)
        inner = Summary.from_information(
            (), optimum, information[0], np.ones(optimum.size), loglik=float(loglik[0]),
            scores=scores, clusters=sample.clusters,
            x=np.pad(self.inputs.x, ((2, 0), (0, 0))) if sample.clusters else None,
            leverage=leverage,
        )  # fmt: skip
        scale, width = self._spread / optimum[0], encoding.spread.size
        jacobian = np.zeros((width + 2, width + 2))
        jacobian[:width, 2:] = np.diag(-scale / encoding.spread)
        jacobian[width, 1:] = np.r_[-scale, scale * encoding.centre / encoding.spread]
        estimate = jacobian @ optimum
        jacobian[:, 0] = np.r_[estimate[:-1], 1.0] / -optimum[0]
        estimate[width:] += self._centre, np.log(scale)
        return replace(
            inner,
            terms=(*encoding.design.names, "(Intercept)", "Log(scale)"),
            estimate=estimate,
            covariance=jacobian @ inner.covariance @ jacobian.T,
            n_ancillary=2,
            df=None if inner.df is None else np.r_[inner.df[2:], inner.df[1], inner.df[0]],
        )

    def _fit(self, maximum: Maximum) -> AftFit:
        optimum = maximum.coefficients
        scale = self._spread / optimum[:, 0]
        failed = ~maximum.converged | maximum.aliased[:, :2].any(axis=1)
        location = self._centre - scale * optimum[:, 1]
        return AftFit(optimum[:, 2:] * scale[:, None], failed, self._distribution, location, scale)
