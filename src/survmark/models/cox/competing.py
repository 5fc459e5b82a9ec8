"""Absolute risk from one Cox model for each cause (Benichou and Gail 1990; Ozenne et al. 2017)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from survmark.arrays import Flags, Floats, Indices
from survmark.data.prediction import Forecast
from survmark.errors import warn
from survmark.kernels.incidence import incidence
from survmark.kernels.newton import Maximum
from survmark.models.cox.hazard import CauseHazard, CoxFit
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary

RESCUE_RIDGE = 1.0  # for a competing cause whose likelihood has no maximum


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
        return Forecast(inputs.x.shape[1], risk, risk, None, self.failed)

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

    def doubt(self, inputs: Inputs, horizons: Floats) -> None:
        self.causes[0].doubt(inputs, horizons)

    def is_sound(self, encoding: Encoding) -> bool:
        return (
            len(self.causes) > 1
            and all(fit.is_sound(encoding) for fit in self.causes)
            and np.array_equal(self.failed, self.causes[0].failed)
            and np.array_equal(self.coefficients, self.causes[0].coefficients)
        )

    def _risk(self, inputs: Inputs, horizon: float) -> Floats:
        risk = np.zeros((len(self.failed), inputs.x.shape[1]))
        changes = np.unique(np.concatenate([fit.changes() for fit in self.causes]))
        for stratum, rows in _strata(inputs):
            subjects = Inputs(np.ascontiguousarray(inputs.x[:, rows]))
            fallen, free = np.zeros(1), np.ones(1)
            times, steps = self._steps(stratum, horizon)
            ends = np.unique(np.r_[0, times.searchsorted(changes, "right"), times.size])
            for start, end in pairwise(ends):
                scores = [fit.score(subjects, times[start]) for fit in self.causes]
                relative = np.exp(np.minimum(np.stack(scores, axis=2), 700.0))
                falls, stays = incidence(np.ascontiguousarray(steps[:, start:end]), relative)
                fallen, free = fallen + free * falls, free * stays
            risk[:, rows] = fallen
        return np.minimum(risk, 1.0, out=risk)  # above it only by rounding

    def _steps(self, stratum: int, horizon: float) -> tuple[Floats, Floats]:
        """The stratum's event times up to the horizon, and steps as (B, times, causes)."""
        own = []
        for fit in self.causes:
            start, end = fit.bounds[stratum : stratum + 2]
            end = start + fit.times[start:end].searchsorted(horizon, "right")
            own.append((fit.times[start:end], fit.hazard_steps[:, start:end]))
        times = np.unique(np.concatenate([times for times, _ in own]))
        steps = np.zeros((len(self.failed), times.size, len(own)))
        for k, (at, values) in enumerate(own):
            steps[:, times.searchsorted(at), k] = values
        return times, steps


def _strata(inputs: Inputs) -> Iterator[tuple[int, Indices | slice]]:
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
        binary = [((column == column.min()) | (column == column.max())).all() for column in x]
        self._binary = np.zeros(len(hazard.terms), np.bool_)
        self._binary[: len(x)] = binary
        self.fit, maximum = hazard.estimate(sample.ones())
        self.maximum = maximum
        self._start = self.fit.coefficients if maximum.regular[0] else None
        if maximum.regular[0]:
            return
        faulty = np.flatnonzero(maximum.aliased[0] | maximum.diverging[0])
        named = ", ".join(repr(hazard.terms[j]) for j in faulty)
        outcome = "Such a coefficient is really infinite; the risks are at their finite limit."
        if self._lost(maximum)[0] or maximum.aliased.any():
            hazard.penalty += RESCUE_RIDGE
            self.fit, self.maximum = hazard.estimate(sample.ones())
            outcome = f"That cause's model has a ridge penalty of {RESCUE_RIDGE:g} instead."
        warn(
            f"The competing cause {self.label} has too few events "
            f"({np.count_nonzero(sample.status == hazard.cause)}) to estimate the effect of "
            f"{named}. {outcome} Consider merging rare causes or categories."
        )

    def estimate(self, counts: Floats) -> CoxFit:
        """Fit each row of `counts`."""
        fit, maximum = self.hazard.estimate(counts, self._start)
        if (lost := self._lost(maximum)).any():
            penalty = self.hazard.penalty + RESCUE_RIDGE * lost[:, None]
            fit = self.hazard.estimate(counts, self._start, penalty)[0]
        return fit

    def appended_to(self, summary: Summary) -> Summary:
        """The summary with this cause's rows below. Its likelihood stays that of the event."""
        own = self.hazard.summarise(self.maximum)
        covariance = np.pad(summary.covariance, (0, len(own.terms)))
        covariance[len(summary.terms) :, len(summary.terms) :] = own.covariance
        return replace(
            summary,
            terms=summary.terms + tuple(f"{term} (competing: {self.label})" for term in own.terms),
            estimate=np.r_[summary.estimate, own.estimate],
            covariance=covariance,
        )

    def _lost(self, maximum: Maximum) -> Flags:
        return np.asarray(~maximum.converged | (maximum.diverging & ~self._binary).any(axis=1))
