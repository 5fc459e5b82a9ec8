"""Absolute risk from one Cox model for each cause (Benichou and Gail 1990; Ozenne et al. 2017)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
from msgspec.structs import astuple

from survmark.arrays import Flags, Floats, Indices
from survmark.data.prediction import Forecast
from survmark.errors import warn
from survmark.kernels.incidence import incidence
from survmark.kernels.newton import Maximum
from survmark.models.cox.hazard import CauseHazard, CoxFit
from survmark.models.regression.curves import Curve
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary, TimeScale
from survmark.models.saving import schema

FALLBACK_RIDGE = 1.0  # for a competing cause whose likelihood has no maximum


@dataclass(frozen=True, eq=False)
class CompetingFit(Fit):
    """A Cox fit for each cause. The coefficients and the score M are those of the event."""

    causes: tuple[CoxFit, ...]
    """The event of interest first."""

    @classmethod
    def of(cls, causes: Sequence[CoxFit]) -> "CompetingFit":
        """Combine the fits, of which the event's comes first."""
        failed = np.logical_or.reduce([fit.failed for fit in causes])
        return cls(causes[0].coefficients, failed, tuple(causes))

    def score(self, inputs: Inputs, horizon: float | None = None) -> Floats:
        return self.causes[0].score(inputs, horizon)

    def forecast(self, inputs: Inputs) -> Forecast:
        risk = partial(self._risk, inputs)
        return Forecast(inputs.x.shape[-1], risk, risk, None, self.failed)

    def risk_formula(self) -> str:
        return (
            "At an event time s, each cause has the hazard h(s) = exp(its M) * (the step at s "
            "in its H0).\nRisk by time t = the sum, over s <= t, of the event's h(s) times the "
            "product,\nover earlier times, of (1 - the sum of h over the causes).\n"
            ".baseline(times) gives H0, the cumulative hazard at M = 0, at any times."
        )

    def baseline(self, encoding: Encoding, horizons: Floats) -> pd.DataFrame:
        table = self.causes[0].baseline(encoding, horizons).drop(columns="S0")
        for k, fit in enumerate(self.causes):
            hazard = np.ravel([fit.cumulative_hazard(horizon)[0] for horizon in horizons])
            table[f"H0 of competing cause {k}" if k else "H0 of the event"] = hazard
        return table

    @property
    def varies(self) -> bool:
        return self.causes[0].varies

    @property
    def n_causes(self) -> int:
        return len(self.causes)

    def stratum_follow_up(self) -> Floats:
        return np.asarray(np.min([fit.follow_up for fit in self.causes], axis=0))

    def curves(self) -> list[Curve]:
        return [curve for fit in self.causes for curve in fit.curves()]

    def with_curves(self, curves: Sequence[Curve]) -> "CompetingFit":
        size = len(curves) // len(self.causes)
        parts = [curves[start : start + size] for start in range(0, len(curves), size)]
        return self.of([fit.with_curves(own) for fit, own in zip(self.causes, parts, strict=True)])

    def mean_of(self, fits: Sequence["CompetingFit"]) -> "CompetingFit":
        by_cause = zip(*(fit.causes for fit in fits), strict=True)
        return self.of([own[0].mean_of(own) for own in by_cause])

    def cuts(self) -> Floats:
        return self.causes[0].cuts()

    def time_scale(self) -> TimeScale | None:
        return self.causes[0].time_scale()

    def _risk(self, inputs: Inputs, horizon: float) -> Floats:
        risk = np.zeros((len(self.failed), inputs.x.shape[-1]))
        changes = np.unique(np.concatenate([fit.changes() for fit in self.causes]))
        by_cause = [fit.steps_by(horizon) for fit in self.causes]
        for stratum, rows in by_stratum(inputs):
            subjects = Inputs(np.ascontiguousarray(inputs.x[..., rows]))
            fallen, free = np.zeros(1), np.ones(1)
            times, steps = self.steps_in(stratum, by_cause)
            ends = np.unique(np.r_[0, times.searchsorted(changes, "right"), times.size])
            for start, end in pairwise(ends):
                scores = [fit.score(subjects, times[start]) for fit in self.causes]
                relative = np.exp(np.minimum(np.stack(scores, axis=2), 700.0))
                falls, stays = incidence(np.ascontiguousarray(steps[:, start:end]), relative)
                fallen, free = fallen + free * falls, free * stays
            risk[:, rows] = fallen
        return rounded_to_one(risk)

    def steps_in(self, stratum: int, by_cause: list[tuple[Flags, Floats]]) -> tuple[Floats, Floats]:
        """The stratum's times among the `steps_by` of each cause, and (B, times, causes) steps."""
        own = []
        for fit, (begun, steps) in zip(self.causes, by_cause, strict=True):
            start, end = fit.bounds[stratum : stratum + 2]
            kept = start + np.flatnonzero(begun[start:end])
            own.append((fit, kept, steps[:, kept]))
        times = np.unique(np.concatenate([fit.times[kept] for fit, kept, _ in own]))
        steps, parts = np.zeros((len(self.failed), times.size, len(own))), np.ones(times.size, int)
        for k, (fit, kept, values) in enumerate(own):
            at = times.searchsorted(fit.times[kept])
            if fit.spans is None:
                steps[:, at, k] = values
            else:  # nodes may share a time
                np.add.at(steps[0, :, k], at, values[0])
                np.maximum.at(parts, at, fit.spans.parts[kept])
        if parts.max(initial=1) == 1:
            return times, steps
        return times.repeat(parts), (steps / parts[:, None]).repeat(parts, axis=1)

    def to_schema(
        self, encoding: Encoding, curves: Sequence[Curve], exact: bool
    ) -> schema.Prediction:
        size = len(curves) // len(self.causes)
        blocks = (
            cause.to_schema(encoding, curves[k * size : (k + 1) * size], exact)
            for k, cause in enumerate(self.causes)
        )
        return schema.CauseSpecificHazards([schema.Hazard(*astuple(block)) for block in blocks])


def combined(causes: Sequence[CoxFit]) -> CoxFit | CompetingFit:
    """The fit that predicts, from those of the event and of any competing causes."""
    return causes[0] if len(causes) == 1 else CompetingFit.of(causes)


def rounded_to_one(risk: Floats) -> Floats:
    """With 1 for any risk within rounding of it, which would else decide log(-log(1 - risk))."""
    risk[risk > 1 - 1e-12] = 1.0
    return risk


def by_stratum(inputs: Inputs) -> Iterator[tuple[int, Indices | slice]]:
    """Each stratum, with its subjects."""
    if inputs.stratum is None:
        yield 0, slice(None)
        return
    order, counts = np.argsort(inputs.stratum, kind="stable"), np.bincount(inputs.stratum)
    yield from enumerate(np.split(order, np.cumsum(counts)[:-1]))


class CompetingCause:
    """The model of a competing cause, which never stops an analysis.

    A category without such events keeps its limit, a hazard of zero. Any other likelihood
    without a maximum gets a light ridge penalty. Resamples follow the same rule.
    """

    def __init__(self, hazard: CauseHazard) -> None:
        self.hazard, sample = hazard, hazard.sample
        cohort, x = sample.cohort, hazard.likelihood.x[0]
        self.label = f"{cohort.event_name} = {cohort.competing_values[hazard.cause - 2]}"
        self.suffix = f" (competing: {self.label})"  # of its terms, in a table
        binary = [((column == column.min()) | (column == column.max())).all() for column in x]
        self._binary = np.zeros(len(hazard.terms), np.bool_)
        self._binary[: len(x)] = binary
        self.fit, maximum = hazard.estimate(sample.ones())
        self.maximum = maximum
        self._start = np.where(maximum.regular[0], self.fit.coefficients, 0.0)
        if maximum.regular[0]:
            return
        faulty = np.flatnonzero(maximum.aliased[0] | maximum.diverging[0])
        named = ", ".join(repr(hazard.terms[j]) for j in faulty)
        outcome = "Such a coefficient is really infinite; the risks are at their finite limit."
        if self._needs_penalty(maximum)[0] or maximum.aliased.any():
            hazard.penalty += FALLBACK_RIDGE
            self.fit, self.maximum = hazard.estimate(sample.ones())
            outcome = f"That cause's model has a ridge penalty of {FALLBACK_RIDGE:g} instead."
        warn(
            f"The competing cause {self.label} has too few events "
            f"({np.count_nonzero(sample.status == hazard.cause)}) to estimate the effect of "
            f"{named}. {outcome} Consider merging rare causes or categories."
        )

    def estimate(self, counts: Floats, x: Floats | None = None) -> CoxFit:
        """Fit each row of `counts`; with `x`, to those imputed columns."""
        hazard = self.hazard if x is None else self.hazard.on(x)
        fit, maximum = hazard.estimate(counts, self._start)
        if (penalised := self._needs_penalty(maximum)).any():
            penalty = hazard.penalty + FALLBACK_RIDGE * penalised[:, None]
            fit = hazard.estimate(counts, self._start, penalty)[0]
        return fit

    def appended_to(self, summary: Summary) -> Summary:
        """The summary with this cause's rows below. Its likelihood stays that of the event."""
        own = self.hazard.summarise(self.maximum)
        covariance = np.pad(summary.covariance, (0, len(own.terms)))
        covariance[len(summary.terms) :, len(summary.terms) :] = own.covariance
        return replace(
            summary,
            terms=summary.terms + tuple(term + self.suffix for term in own.terms),
            estimate=np.r_[summary.estimate, own.estimate],
            covariance=covariance,
            df=None if own.df is None else np.r_[summary.df, own.df],
        )

    def _needs_penalty(self, maximum: Maximum) -> Flags:
        return np.asarray(~maximum.converged | (maximum.diverging & ~self._binary).any(axis=1))
