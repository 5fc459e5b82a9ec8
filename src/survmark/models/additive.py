"""The additive hazards model."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from survmark.arguments import one_or_many
from survmark.arrays import Flags, Floats, Indices
from survmark.data.clusters import leverage_of_scores
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import unquote
from survmark.data.horizons import latest_tie
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample
from survmark.errors import InputError, warn
from survmark.kernels.additive import project_at_risk
from survmark.kernels.linear import linear_predictor
from survmark.kernels.newton import Derivatives, Maximum, maximise
from survmark.models.regression.curves import Curve
from survmark.models.regression.describing import baseline_block, by_name
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import Model
from survmark.models.regression.refusals import refuse_competing, refuse_failed_fit
from survmark.models.saving import schema


@dataclass(frozen=True)
class AdditiveHazards(Model):
    """Additive hazards: hazard(t) = baseline(t) + M, with M linear in the terms.

    A coefficient is the extra number of events per subject and unit of time. Effects are constant
    (Lin and Ying 1994) unless named in `time_varying` (McKeague and Sasieni 1994). The estimate
    is unweighted least squares, so it needs no iteration and cannot be infinite; but a predicted
    risk can fall below 0. It is then set to 0 with a warning, and ranked by its unbounded value.
    Competing events are refused.

    Parameters
    ----------
    formula : str
        The terms, such as `"age + log2(bili)"`.
    time_varying : str or list of str, optional
        Terms of the formula, as a formula or a list, whose effect is any function of time. They
        have no row in `table()`: `baseline()` gives their cumulative effects.

    Examples
    --------
    The extra events per person-year for each unit of `edema`:

    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> per_day = sm.AdditiveHazards("edema").fit(pbc).table()["estimate"].item()
    >>> round(per_day * 365.25, 2)
    0.33
    """

    _: KW_ONLY
    time_varying: str | Sequence[str] = ()
    title = "Additive hazards regression"

    def __post_init__(self) -> None:
        super().__post_init__()
        formula, varying = Formula(self.formula), set()
        for text in one_or_many(self.time_varying or ()):
            varying |= {formula.term_of(factors) for factors in Formula(text).factors}
            if None in varying:
                raise InputError(
                    f"time_varying has {text!r}, but can only name terms of the formula: "
                    f"{', '.join(formula.terms)}."
                )
        object.__setattr__(self, "time_varying", tuple(t for t in formula.terms if t in varying))

    def describe(self) -> str:
        varying = ", ".join(map(unquote, self.time_varying))
        return super().describe() + (f" (time-varying effects of {varying})" if varying else "")

    def prepare(self, sample: Sample) -> "AdditiveFitter":
        refuse_competing(sample, "AdditiveHazards")
        return AdditiveFitter(self, sample)


@dataclass(frozen=True, eq=False)
class AdditiveFit(Fit):
    """Constant effects, and the cumulative baseline and time-varying effects."""

    varying: Indices
    """The columns with time-varying effects. Their `coefficients` are zero."""
    times: Floats
    """The event times, and the end of follow-up."""
    jumps: Floats
    """(B, 1 + varying, times): the steps of the baseline, and of each varying effect."""
    slopes: Floats
    """Their mean rates of change since the time before."""
    drifts = True

    def cumulative(self, horizon: float) -> Floats:
        """(B, 1 + varying), on the standardised columns."""
        elapsed = np.diff(np.minimum(self.times, horizon), prepend=0.0)
        passed = self.times <= latest_tie(horizon)
        return np.asarray((self.jumps * passed + self.slopes * elapsed).sum(-1))

    def score(self, inputs: Inputs, horizon: float | None = None) -> Floats:
        if not self.varying.size:
            return super().score(inputs)
        if horizon is None:
            raise InputError("The score of a model with time-varying effects needs a horizon.")
        return self._excess(inputs, horizon, self.cumulative(horizon))

    def forecast(self, inputs: Inputs) -> Forecast:
        score = partial(self.score, inputs) if self.varying.size else self.score(inputs)
        return Forecast(inputs.x.shape[1], score, partial(self._risk, inputs), None, self.failed)

    def warn_of_risks(self, inputs: Inputs, horizons: Floats) -> None:
        for horizon in horizons:
            if count := np.count_nonzero(self._hazard(inputs, horizon) < -1e-12):
                warn(
                    f"The additive hazards model gives {count:,} of {inputs.x.shape[1]:,} subjects "
                    f"a risk below 0 at time {horizon:g}. These risks are set to 0, and ranked by "
                    "their unbounded values."
                )

    def risk_formula(self) -> str:
        varying = " + the sum of B[term](t) * term" if self.varying.size else ""
        return f"Risk by time t = 1 - exp(-H), or 0 if H < 0, where H = H0(t) + t * M{varying}."

    def baseline(self, encoding: Encoding, horizons: Floats) -> pd.DataFrame:
        cumulative = np.array([self.cumulative(horizon)[0] for horizon in horizons])
        effects = cumulative[:, 1:] / encoding.spread[self.varying]
        names = [f"B[{encoding.design.names[j]}]" for j in self.varying]
        table = {"horizon": horizons}
        table["H0"] = cumulative[:, 0] - effects @ encoding.centre[self.varying]
        return pd.DataFrame(table | dict(zip(names, effects.T, strict=True)))

    @property
    def varies(self) -> bool:
        return bool(self.varying.size)

    def curves(self) -> list[Curve]:
        drift = self.slopes[0] * np.diff(self.times, prepend=0.0)
        values = np.stack([drift, self.jumps[0]], axis=-1).reshape(len(drift), -1).cumsum(axis=1)
        kept = np.stack(
            [np.ones(self.times.size, bool), self.jumps[0].any(axis=0)], axis=-1
        ).ravel()
        return [Curve(self.times.repeat(2)[kept], values[:, kept], float(self.times[-1]), True)]

    def with_curves(self, curves: Sequence[Curve]) -> "AdditiveFit":
        (curve,) = curves
        times, place = np.unique(np.append(curve.times, curve.follow_up), return_inverse=True)
        rises, widths = np.diff(curve.values, prepend=0.0), np.diff(curve.times, prepend=0.0)
        jumps, slopes = np.zeros((2, times.size, len(rises)))
        np.add.at(jumps, place[:-1][widths == 0], rises.T[widths == 0])
        slopes[place[:-1][widths > 0]] = (rises[:, widths > 0] / widths[widths > 0]).T
        return replace(self, times=times, jumps=jumps.T[None], slopes=slopes.T[None])

    def _excess(self, inputs: Inputs, horizon: float, cumulative: Floats) -> Floats:
        """The cumulative hazard above that of an average subject."""
        effects = self.coefficients * horizon
        effects[:, self.varying] = cumulative[:, 1:]
        return linear_predictor(effects, inputs.x[None])

    def _hazard(self, inputs: Inputs, horizon: float) -> Floats:
        cumulative = self.cumulative(horizon)
        return self._excess(inputs, horizon, cumulative) + cumulative[:, :1]

    def _risk(self, inputs: Inputs, horizon: float) -> Floats:
        return np.asarray(-np.expm1(-np.maximum(self._hazard(inputs, horizon), 0.0)))

    def to_schema(
        self, encoding: Encoding, curves: Sequence[Curve], exact: bool
    ) -> schema.Prediction:
        coefficients = by_name(encoding, self.coefficients[0])
        effects = {
            encoding.design.names[j]: (values / encoding.spread[j]).tolist()
            for j, values in zip(self.varying, curves[0].values[1:], strict=True)
        }
        return schema.AdditiveHazards(coefficients, baseline_block(curves[0]), effects)


class AdditiveFitter(Fitter):
    """Additive hazards on one sample. `z` has the constant effects, and `x` the others."""

    def __init__(self, model: AdditiveHazards, sample: Sample) -> None:
        encoding, inputs = Encoding.learn(Formula(model.formula), sample)
        varies: Flags = np.zeros(len(inputs.x), np.bool_)
        for term in model.time_varying:
            varies[encoding.design.terms[term]] = True
        self.sample, self._varies, self.comparable = sample, varies, not varies.any()
        self._bounds = np.flatnonzero(np.diff(sample.time, prepend=-1.0, append=np.inf))
        self._times = sample.time[self._bounds[:-1]]
        self._widths = np.diff(self._times, prepend=0.0)
        # A fit keeps no time of censoring but the last, as each would describe one subject.
        self._kept = np.flatnonzero(np.r_[sample.status[self._bounds[:-2]] == 1, True])
        self._unit = float(sample.time.mean()) or 1.0  # puts the equations on a unit scale
        self._x, self._z = np.vstack([sample.ones(), inputs.x[varies]]), inputs.x[~varies]
        # With every effect constant, so that the time-varying terms are checked too.
        maximum, matrix, slopes = self._solve(sample.ones(), sample.ones(), inputs.x)
        refuse_failed_fit(maximum, encoding.design.names, inputs.x)
        if varies.any():
            maximum, matrix, slopes = self._solve(sample.ones(), self._x, self._z)
        self._matrix, self._slopes = matrix[0] * self._unit, slopes[0]
        super().__init__(model, sample, encoding, inputs, self._fit(maximum, slopes))

    def estimate(self, counts: Floats) -> AdditiveFit:
        maximum, _, slopes = self._solve(counts, self._x, self._z)
        return self._fit(maximum, slopes)

    def summarise(self) -> Summary:
        sample, constant = self.sample, ~self._varies
        moment = np.repeat(np.arange(self._times.size), np.diff(self._bounds))
        explained = np.einsum("jan,an->jn", self._slopes[:-1, :, moment], self._x)
        scores = (self._z - explained) * (sample.status == 1)
        if robust := sample.weighted or sample.cluster is not None:
            scores = (scores - self._expected_scores(moment)) * sample.sampling
        summary = Summary.from_information(
            [self.encoding.design.names[j] for j in np.flatnonzero(constant)],
            self.fit.coefficients[0, constant],
            self._matrix,
            self.encoding.spread[constant],
            loglik=None,
            scores=scores,
            clusters=sample.clusters,
            x=self._z,
            leverage=leverage_of_scores(scores, weighted=sample.weighted),
        )
        return replace(summary, robust=robust)

    def _expected_scores(self, moment: Indices) -> Floats:
        """(p, n): the residual of z on x, integrated against each subject's fitted hazard."""
        effects = self.fit.coefficients
        drift = self._drift(effects[:, ~self._varies], self._slopes[None])[0]
        # The fitted hazard is a sum of products of a part by subject and a part by time.
        by_subject = [*self._x, effects[0] @ self.inputs.x]
        by_time = [*(self._slopes[-1] + drift), self._widths]
        total = np.zeros_like(self._z)
        for size, steps in zip(by_subject, by_time, strict=True):
            slopes = np.cumsum(self._slopes[:-1] * steps, axis=-1)[..., moment]
            explained = np.einsum("jan,an->jn", slopes, self._x)
            total += size * (self._z * np.cumsum(steps)[moment] - explained)
        return total

    def _solve(self, counts: Floats, x: Floats, z: Floats) -> tuple[Maximum, Floats, Floats]:
        sample = self.sample
        vector, matrix, slopes = project_at_risk(
            sample.time / self._unit, sample.status == 1, self._bounds, x, z,
            counts * sample.sampling,
        )  # fmt: skip

        def quadratic(effects: Floats, members: Indices) -> Derivatives:
            gradient = vector[members] - (matrix[members] * effects[:, None]).sum(axis=-1)
            value = ((vector[members] + gradient) * effects).sum(axis=-1) / 2
            # The Newton maximiser judges rounding error by the size of the value.
            return value + len(sample), gradient, matrix[members]

        return maximise(quadratic, np.zeros_like(vector)), matrix, slopes

    def _fit(self, maximum: Maximum, slopes: Floats) -> AdditiveFit:
        effects = maximum.coefficients / self._unit
        coefficients = np.zeros((len(effects), self._varies.size))
        coefficients[:, ~self._varies] = effects
        times, starts = self._times[self._kept], np.r_[0, self._kept[:-1] + 1]
        drift = np.add.reduceat(self._drift(effects, slopes), starts, axis=-1)
        widths = np.diff(times, prepend=0.0)
        rates = np.divide(drift, widths, out=drift, where=widths > 0)
        jumps, varying = slopes[:, -1].take(self._kept, axis=-1), np.flatnonzero(self._varies)
        return AdditiveFit(coefficients, ~maximum.converged, varying, times, jumps, rates)

    def _drift(self, effects: Floats, slopes: Floats) -> Floats:
        """(B, 1 + varying, times): what the constant `effects` take off since the time before."""
        rates = np.zeros_like(slopes[:, -1], order="C")
        for j, effect in enumerate(effects.T):
            rates -= slopes[:, j] * effect[:, None, None]
        return np.asarray(rates * self._widths)
