"""A Cox fit whose baseline runs on age: its risks, and the baseline that may be shared."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from survmark.arrays import Flags, Floats, Indices
from survmark.data.ages import AgeScale, attained
from survmark.data.checks.codes import OLDEST
from survmark.data.prediction import Forecast, risk_from_cloglog
from survmark.data.round_numbers import FEWEST_SHARING
from survmark.kernels.incidence import incidence
from survmark.models.cox.competing import CompetingFit, by_stratum, rounded_to_one
from survmark.models.cox.hazard import CauseHazard, CoxFit
from survmark.models.regression import nodes
from survmark.models.regression.coarsening import FEWEST_EVENTS, Coarse, Coarsening, EventCounts
from survmark.models.regression.curves import Curve
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit
from survmark.models.saving import schema


@dataclass(frozen=True, eq=False)
class AgeFit(Fit):
    """The risk over the next t from each subject's own age. All ages are in the unit of time.

    Where that span leaves the ages seen, it is moved to the nearest one of its length within them.
    """

    on_age: CoxFit | CompetingFit
    youngest: Floats
    """(B, strata): the first age at which anyone is at risk."""
    oldest: Floats

    @classmethod
    def of(cls, on_age: CoxFit | CompetingFit, hazard: CauseHazard, counts: Floats) -> Self:
        """Given the rows of `counts` that it was fitted to."""
        assert hazard.entry is not None
        counted, starts = counts[:, hazard.order] > 0, hazard.likelihood.sets.row_bounds[:-1]
        youngest = np.minimum.reduceat(np.where(counted, hazard.entry, np.inf), starts, axis=1)
        oldest = np.maximum.reduceat(np.where(counted, hazard.time, 0.0), starts, axis=1)
        return cls(on_age.coefficients, on_age.failed, on_age, youngest, oldest)

    @property
    def causes(self) -> tuple[CoxFit, ...]:
        """The event's first."""
        return self.on_age.causes if isinstance(self.on_age, CompetingFit) else (self.on_age,)

    @property
    def n_causes(self) -> int:
        return len(self.causes)

    def forecast(self, inputs: Inputs) -> Forecast:
        n = inputs.x.shape[-1]
        if isinstance(self.on_age, CompetingFit):
            risk = partial(self._incidence, self.on_age, inputs)
            return Forecast(n, risk, risk, None, self.failed)
        cloglog = partial(self._cloglog, self.score(inputs), inputs)
        return Forecast(n, cloglog, partial(risk_from_cloglog, cloglog), cloglog, self.failed)

    def beyond_ages(self, inputs: Inputs, horizon: float) -> Flags:
        assert inputs.age is not None
        own = 0 if inputs.stratum is None else inputs.stratum
        too_old = attained(inputs.age, horizon) > self.oldest[0, own]
        return np.asarray(too_old | (attained(inputs.age, 0.0) < self.youngest[0, own]))

    def risk_formula(self) -> str:
        if self.n_causes > 1:
            return f"{self.on_age.risk_formula()}\nHere s and H0 count from the subject's age."
        return (
            "Risk by time t = 1 - S0(t) ^ exp(M), where S0 is the survival at M = 0 from the\n"
            "subject's age at baseline. .baseline(times) gives it for each year of age."
        )

    def baseline(self, encoding: Encoding, horizons: Floats) -> pd.DataFrame:
        assert encoding.age is not None
        n_strata, tables = self.oldest.shape[1], []
        stratum, years = np.divmod(np.arange(n_strata * OLDEST), OLDEST)
        inputs = Inputs(np.empty((0, years.size)), stratum, age=encoding.age.in_time(years * 1.0))
        for horizon in horizons.tolist():
            columns: dict[str, Any] = {"horizon": horizon}
            if encoding.strata is not None:
                columns["stratum"] = np.array(encoding.stratum_levels)[stratum]
            columns["age"] = years
            event, *others = (self._hazard(fit, inputs, horizon)[0] for fit in self.causes)
            columns |= {"H0 of the event": event} if others else {"S0": np.exp(-event)}
            columns |= {f"H0 of competing cause {k}": own for k, own in enumerate(others, 1)}
            tables.append(pd.DataFrame(columns)[~self.beyond_ages(inputs, horizon)])
        return pd.concat(tables, ignore_index=True)

    def curves(self) -> list[Curve]:
        starts = self.youngest[0].tolist() * self.n_causes
        return [replace(c, start=at) for c, at in zip(self.on_age.curves(), starts, strict=True)]

    def with_curves(self, curves: Sequence[Curve]) -> Self:
        on_age = self.on_age.with_curves(curves)
        oldest = on_age.stratum_follow_up()[None]
        youngest = np.array([[curve.start for curve in curves[: oldest.size]]])
        return replace(self, on_age=on_age, youngest=youngest, oldest=oldest)

    def mean_of(self, fits: Sequence[Self]) -> Self:
        parts: list[Any] = [fit.on_age for fit in fits]
        mean = self.on_age.mean_of(parts)
        return replace(self, coefficients=mean.coefficients, failed=mean.failed, on_age=mean)

    def to_schema(
        self, encoding: Encoding, curves: Sequence[Curve], exact: bool
    ) -> schema.Prediction:
        return self.on_age.to_schema(encoding, curves, exact)

    def _cloglog(self, score: Floats, inputs: Inputs, horizon: float) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(score + np.log(self._hazard(self.causes[0], inputs, horizon)))

    def _hazard(self, fit: CoxFit, inputs: Inputs, horizon: float) -> Floats:
        """(B, n): the baseline hazard that each subject meets by the horizon."""
        hazard = np.empty((len(self.failed), inputs.x.shape[-1]))
        for stratum, rows in by_stratum(inputs):
            own = slice(*fit.bounds[stratum : stratum + 2])
            total = np.pad(fit.hazard_steps[:, own].cumsum(axis=1), ((0, 0), (1, 0)))
            if fit.spans is None or self.n_causes > 1:
                passed = self._span(_count_of(fit.times[own]), inputs, stratum, rows, horizon)
                start, end = (np.take_along_axis(total, count, axis=1) for count in passed)
            else:
                starts, ends, _, powers = fit.spans
                rising = partial(_interpolated, starts[own], ends[own], powers[own], total[0])
                start, end = self._span(rising, inputs, stratum, rows, horizon)
            hazard[:, rows] = np.maximum(end - start, 0.0)
        return hazard

    def _incidence(self, fit: CompetingFit, inputs: Inputs, horizon: float) -> Floats:
        scores = np.stack([cause.score(inputs) for cause in fit.causes], axis=2)
        relative, risk = np.exp(np.minimum(scores, 700.0)), np.empty(scores.shape[:2])
        by_cause = [cause.steps_by(np.inf) for cause in fit.causes]
        for stratum, rows in by_stratum(inputs):
            ages, steps = fit.steps_in(stratum, by_cause)
            windows = np.stack(self._span(_count_of(ages), inputs, stratum, rows, horizon), axis=2)
            parts = map(np.ascontiguousarray, (steps, relative[:, rows], windows))
            risk[:, rows] = incidence(*parts)[0]
        return rounded_to_one(risk)

    def _span(
        self, rising: Callable[[Floats], Any], inputs: Inputs, stratum: int, rows: Indices | slice,
        horizon: float,
    ) -> tuple[Any, Any]:  # fmt: skip
        """A function of age that never falls, at the start and the end of each span: (B, rows)."""
        assert inputs.age is not None
        age, first = inputs.age[rows], self.youngest[:, [stratum]]
        last = np.maximum(attained(self.oldest[:, [stratum]], -horizon), first)
        start, end = (
            np.clip(*(rising(attained(own, elapsed)) for own in (age, first, last)))
            for elapsed in (0.0, horizon)
        )
        return start, end


def _count_of(ages: Floats) -> Callable[[Floats], Any]:
    """How many of these sorted ages are at or before a given one."""
    return partial(ages.searchsorted, side="right")


def _interpolated(
    starts: Floats, ends: Floats, powers: Floats, total: Floats, at: Floats
) -> Floats:
    """A coarse cumulative hazard, which rises from `total[k]` between `starts[k]` and `ends[k]`."""
    passed = ends.searchsorted(at, "right")
    result = total[passed]
    rising = np.append(starts, np.inf)[passed] < at
    k = passed[rising]
    share = ((at[rising] - starts[k]) / (ends[k] - starts[k])) ** powers[k]
    result[rising] += share * (total[k + 1] - total[k])
    return result


def event_counts(hazards: Sequence[CauseHazard], scale: AgeScale) -> tuple[EventCounts, ...]:
    """By cause and then by stratum. Each runs between whole years, which are no one subject's."""
    found = []
    for hazard in hazards:
        sets = hazard.likelihood.sets
        assert hazard.entry is not None
        assert sets.entries is not None
        at_risk, events = sets.entries.entered - sets.first, sets.end - sets.begin
        for stratum, (low, high) in enumerate(pairwise(sets.row_bounds)):
            own, spared = slice(*sets.set_bounds[stratum : stratum + 2]), FEWEST_SHARING - 1
            entry = hazard.entry[sets.entries.order[min(low + spared, high - 1)]]
            ages = np.array([entry, hazard.time[max(high - 1 - spared, low)]])
            start, end = scale.in_time(np.floor(ages / scale.year + 1e-9)).tolist()
            times, numbers = hazard.times[own], np.append(at_risk[own], 0)
            found.append(EventCounts(times, events[own], numbers, end, start))
    return tuple(found)


class AgeCoarsening(Coarsening):
    """Keeps the curves at whole years of age, since a horizon falls elsewhere for each subject.

    Late entry can leave few at risk at any age. A step there is all but one subject's score, and
    is left out.
    """

    def __init__(
        self, fit: AgeFit, counts: Sequence[EventCounts] | None, follow_up: float, scale: AgeScale
    ) -> None:
        super().__init__(fit, counts, follow_up, scale.time_unit)
        curves, kept = zip(*map(_without_thin_steps, self.curves, self.counts), strict=True)
        super().__init__(fit, kept, max(own.end for own in kept), scale.time_unit)
        self.curves, self._follow_up = list(curves), follow_up
        # A year of age at which one of a few events fell would point to that patient.
        step = 5 if any(0 < own.total[-1] < FEWEST_EVENTS for own in kept) else 1
        years = scale.in_time(np.arange(step, OLDEST + 1.0, step))
        self.anchors = years[years <= self.end].tolist()

    def coarse(self, horizons: Sequence[float]) -> Coarse:
        curves = []
        for curve, counts in zip(super().coarse(()).curves, self.counts, strict=True):
            exact_at = tuple(age for age in curve.exact_at if age >= counts.start)
            curves.append(replace(curve, start=counts.start, exact_at=exact_at))
        return Coarse(curves, (), self._follow_up)

    def _with_nodes(
        self, curves: list[Curve], rises: list[list[nodes.Rise]], fixed: list[list[float]]
    ) -> list[Curve]:
        """A span of ages can start anywhere, so every cause's nodes keep their place in age."""
        if self.fit.n_causes == 1:
            return curves
        placed = map(nodes.even_nodes, rises)
        return [replace(curve, nodes=own) for curve, own in zip(curves, placed, strict=True)]


def _without_thin_steps(curve: Curve, counts: EventCounts) -> tuple[Curve, EventCounts]:
    kept = (counts.at_risk[:-1] >= FEWEST_SHARING) & (counts.times <= counts.end)
    times, steps = counts.times[kept], np.diff(curve.values, prepend=0.0)[:, kept]
    at_risk = np.append(counts.at_risk[:-1][kept], 0)
    return (
        replace(curve, times=times, values=steps.cumsum(axis=1)),
        replace(counts, times=times, events=counts.events[kept], at_risk=at_risk),
    )
