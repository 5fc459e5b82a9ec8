"""Baselines that are fit to share: kept at round times with many events between them.

The step of a baseline at one event is a function of who was at risk, so two neighbouring steps
give away the score of the subject who left between them. Sums over many events do not.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.data.horizons import earliest_tie, latest_tie
from survmark.data.round_numbers import FEWEST_SHARING, rounded_up, roundest
from survmark.data.sample import Sample
from survmark.errors import InputError
from survmark.models.regression import nodes
from survmark.models.regression.curves import Curve
from survmark.models.regression.fit import Fit
from survmark.models.regression.nodes import Rise

FEWEST_EVENTS = 10
EXACT_REMEDY = "or, for a file that stays inside the study, save with exact=True (--exact)."


@dataclass(frozen=True, eq=False)
class EventCounts:
    """The events behind one curve: those of one cause in one stratum."""

    times: Floats
    events: Indices
    at_risk: Indices
    """At each time, and lastly just after the last."""
    end: float
    """The longest follow-up, rounded up unless several subjects share it."""

    @classmethod
    def of(cls, sample: Sample, stratum: Indices | None, n_causes: int) -> list["EventCounts"]:
        """By cause and then by stratum, as `Fit.curves` are."""
        groups: Sequence[Indices | slice] = [slice(None)]
        if stratum is not None:
            groups = np.split(
                np.argsort(stratum, kind="stable"), np.bincount(stratum).cumsum()[:-1]
            )
        causes, found = np.flatnonzero(np.bincount(sample.status)[1:])[:n_causes] + 1, []
        for cause in causes:
            for rows in groups:
                time = sample.time[rows]
                times, events = np.unique(time[sample.status[rows] == cause], return_counts=True)
                left = np.r_[
                    time.searchsorted(times), np.count_nonzero(time <= times.max(initial=-1))
                ]
                found.append(cls(times, events, time.size - left, shareable_end(time)))
        return found

    @classmethod
    def at_least(cls, curve: Curve) -> "EventCounts":
        """The fewest subjects that could be behind an exact curve: one event at each jump."""
        times = curve.times
        if curve.linear:
            times = np.unique(times[1:][(np.diff(times) == 0) & np.diff(curve.values).any(axis=0)])
        at_risk = np.arange(times.size, -1, -1)
        return cls(times, np.ones(times.size, np.intp), at_risk, rounded_up(curve.follow_up))

    @cached_property
    def total(self) -> Indices:
        """How many events the first k times hold."""
        return np.append(0, self.events.cumsum())

    def reached(self, time: float) -> int:
        """How many of the times are at or before this one."""
        return int(self.times.searchsorted(latest_tie(time), "right"))


def shareable_end(times: Floats) -> float:
    """The last of sorted times, rounded up unless several subjects share it."""
    shared = np.count_nonzero(times[-FEWEST_SHARING:] == times[-1]) == FEWEST_SHARING
    return float(times[-1]) if shared else rounded_up(float(times[-1]))


@dataclass(frozen=True, eq=False)
class Coarse:
    """A fit's curves in the form that may be shared."""

    curves: list[Curve]
    exact_at: tuple[float, ...]
    """The horizons, and the round times at which every curve has its exact value."""
    follow_up: float


def round_times(follow_up: float) -> list[float]:
    """Four to twenty evenly spaced round times, such as 1000 to 4000 for 4800."""
    exponent = int(np.floor(np.log10(follow_up / 1.5))) if follow_up > 0 else 0
    step = 10 if follow_up >= 4 * 10.0**exponent else 2
    times = (float(f"{k * step}e{exponent - 1}") for k in range(1, 21))
    return [time for time in times if time <= follow_up]


class Coarsening:
    """Chooses the times at which a fit's curves are kept.

    Horizons and cut points are fixed boundaries, at which the curves keep their exact values.
    The other boundaries are round times, with at least ten events on either side.
    """

    def __init__(self, fit: Fit, counts: Sequence[EventCounts] | None, end: float) -> None:
        self.fit, self.curves, self.end = fit, fit.curves(), end
        self.counts = counts or [EventCounts.at_least(curve) for curve in self.curves]
        self.cuts: list[float] = fit.cuts().tolist()

    def safe(self, horizons: Sequence[float]) -> list[float]:
        """The horizons that can be kept together, taken from the earliest on."""
        kept: list[float] = []
        for horizon in sorted(horizons):
            if self._refusal([*kept, horizon]) is None:
                kept.append(horizon)
        return kept

    def check(self, horizons: Sequence[float]) -> None:
        """Refuse horizons, or cut points, that would set one subject's contribution apart."""
        if refusal := self._refusal(horizons):
            raise InputError(refusal)

    def coarse(self, horizons: Sequence[float]) -> Coarse:
        """The curves, exact at horizons that pass `check`."""
        fixed, anchors = sorted({*horizons, *self.cuts}), round_times(self.end)
        if not self.curves:
            return Coarse([], tuple(sorted({*horizons, *anchors})), self.end)
        curves, rises = [], []
        for curve, counts, exposed in zip(
            self.curves, self.counts, self._exposed(fixed), strict=True
        ):
            # Past the last horizon, a curve that would expose somebody simply ends.
            end = min(counts.end, max(fixed, default=0.0)) if exposed[-1] else counts.end
            last = [end] if end or not exposed[-1] else []
            edges = [*(time for time in fixed if time < end), *last]
            stretches = list(_stretches(counts, _with_anchors(counts, edges, anchors)))
            kept, merged = _kept(curve, counts, stretches, end, self.fit.drifts)
            curves.append(kept)
            rises.append(merged)
        curves = self._with_nodes(curves, rises, fixed)
        by_cause = np.reshape([curve.follow_up for curve in curves], (self.fit.n_causes, -1))
        follow_up = float(by_cause.min(axis=0).max())
        pairs = list(zip(curves, self.curves, strict=True))
        exact = [
            time
            for time in anchors
            if time <= follow_up
            and all(np.allclose(a.at(time), b.at(time), 1e-12, 0) for a, b in pairs)
        ]
        return Coarse(curves, tuple(sorted({*horizons, *exact})), follow_up)

    def _with_nodes(
        self, curves: list[Curve], rises: list[list[Rise]], fixed: list[float]
    ) -> list[Curve]:
        scale, competing = self.fit.time_scale(), self.fit.n_causes > 1
        if scale is None and not competing:
            return curves
        times = np.concatenate([counts.times for counts in self.counts])
        events = np.concatenate([counts.events for counts in self.counts])
        ties = nodes.tied_times(times, events, fixed) if competing else None
        n_strata = len(curves) // self.fit.n_causes
        result: list[Curve] = []
        for k, (curve, own) in enumerate(zip(curves, rises, strict=True)):
            if ties is not None:
                placed = nodes.nodes_at_ties(own, ties)
            elif scale is not None:
                placed = nodes.nodes_in_time(own, scale, competing=competing)
            elif k < n_strata:
                placed = nodes.even_nodes(own)
            else:
                stratum = k % n_strata
                placed = nodes.nodes_in_order(own, self.curves[stratum], result[stratum], fixed)
            result.append(replace(curve, nodes=placed))
        return result

    def _refusal(self, horizons: Sequence[float]) -> str | None:
        fixed = sorted({*horizons, *self.cuts})
        if not (fixed and self.curves):
            return None
        exposed = np.asarray(self._exposed(fixed).any(axis=0))
        exposed[-1] &= fixed[-1] in self.cuts and not horizons
        if not exposed.any():
            return None
        k = int(exposed.argmax())
        ends = fixed[max(k - 1, 0) : k + 1]
        named = [f"the {'cut point' if t in self.cuts else 'horizon'} {t:.10g}" for t in ends]
        where = "between" if len(ends) == 2 else "after" if k else "before"
        return (
            f"So few events lie {where} {' and '.join(named)}"
            f"{', in all or in one stratum or cause,' * (len(self.curves) > 1)} that a file with "
            f"exact risks there would give away one patient's values; that takes at least "
            f"{FEWEST_SHARING}. Move or leave out such a time; {EXACT_REMEDY}"
        )

    def _exposed(self, fixed: list[float]) -> Flags:
        """(curves, stretches): where the rise between fixed times would tell of one subject.

        One or two events in the whole cohort always would. In one stratum or cause, their steps
        are sums over those at risk: these tell only if few are at risk, or if few leave before
        the next such steps.
        """
        limits = np.array([*map(latest_tie, fixed), np.inf])
        exposed = np.zeros((len(self.counts), limits.size), np.bool_)
        everywhere = np.zeros(limits.size, np.intp)
        for own, counts in zip(exposed, self.counts, strict=True):
            stops = counts.times.searchsorted(limits, "right")
            starts = np.append(0, stops[:-1])
            events = counts.total[stops] - counts.total[starts]
            everywhere += events
            held = np.flatnonzero(events)
            thin = events[held] < FEWEST_SHARING
            first, last = counts.at_risk[starts[held]], counts.at_risk[stops[held] - 1]
            own[held] = thin & (last < FEWEST_SHARING)
            own[held[1:]] |= thin[:-1] & thin[1:] & (first[:-1] - last[1:] < FEWEST_SHARING)
            if self.fit.drifts:
                own |= (events == 0) & (counts.at_risk[starts] < FEWEST_SHARING)
        thin = (everywhere > 0) & (everywhere < FEWEST_SHARING)
        return np.asarray(exposed | thin)


def _with_anchors(counts: EventCounts, edges: list[float], anchors: list[float]) -> list[float]:
    """The edges, and those round times that leave ten events on either side."""
    result: list[float] = []
    for edge in edges:
        for anchor in anchors:
            if (result[-1] if result else 0) < anchor < edge:
                before = counts.total[counts.reached(result[-1])] if result else 0
                here, after = (counts.total[counts.reached(time)] for time in (anchor, edge))
                if min(here - before, after - here) >= FEWEST_EVENTS:
                    result.append(anchor)
        result.append(edge)
    return result


@dataclass(frozen=True)
class _Stretch:
    """The time from `start` to `end`, which holds the event times `first:stop`."""

    start: float
    end: float
    first: int
    stop: int


def _stretches(counts: EventCounts, edges: list[float]) -> Iterator[_Stretch]:
    """Divide the time between edges at round numbers.

    A stretch has ten events, or half the square root of the number so far if that is more: so
    in a large cohort, interpolation errs by under half a standard error, and the file is small.
    """
    times, total = counts.times, counts.total
    start, first = 0.0, 0
    for edge in edges:
        limit = counts.reached(edge)
        while True:
            size = max(FEWEST_EVENTS, int(np.sqrt(total[first]) / 2))
            least = int(total.searchsorted(total[first] + size))
            if least >= limit or total[limit] - total[least] < FEWEST_EVENTS:
                break
            # Any time will do that takes in few more events, and leaves ten for the next stretch.
            most = min(total[least] + size // 2, total[limit] - FEWEST_EVENTS)
            following = earliest_tie(earliest_tie(times[total.searchsorted(most, "right") - 1]))
            end = roundest(times[least - 1], max(following, times[least - 1]))
            stop = counts.reached(end)
            if total[limit] - total[stop] < FEWEST_EVENTS:  # times that are all but tied
                break
            yield _Stretch(start, end, first, stop)
            start, first = end, stop
        yield _Stretch(start, edge, first, limit)
        start, first = edge, limit


def _kept(
    curve: Curve,
    counts: EventCounts,
    stretches: list[_Stretch],
    follow_up: float,
    drifts: bool,
) -> tuple[Curve, list[Rise]]:
    """The curve through its values at the ends of the stretches, and the steps that it merges."""
    points: list[tuple[float, Floats]] = []
    rises: list[Rise] = []
    level, steps = np.zeros(len(curve.values)), np.diff(curve.values[0], prepend=0.0)
    for stretch in stretches:
        inside = slice(stretch.first, stretch.stop)
        times, events = counts.times[inside], counts.events[inside]
        start, end, final = stretch.start, stretch.end, curve.at(stretch.end)
        # A drift between events is an average over those at risk, so it too needs several.
        trims = not drifts or counts.at_risk[stretch.stop] >= FEWEST_SHARING
        if times.size and events.max() >= max(FEWEST_EVENTS, events.sum() / 2):
            # Many events at one time: a jump, which takes the few others with it.
            tie, alone = times[events.argmax()], times.size == 1 and trims
            at = min(float(tie), end)
            own = [
                (at, curve.before(tie) if alone else level),
                (at, curve.at(tie) if alone else final),
            ]
        else:
            own = []
            if events.sum() >= FEWEST_EVENTS:  # leave level any long wait on either side
                width, is_last = times[-1] - times[0], stretch.stop == counts.times.size
                if times[0] - start > width:
                    start = roundest(times[0] - width / 2, times[0] - width / 100)
                    own.append((start, curve.before(start)))
                if trims and end - times[-1] > (width / 3 if is_last else width):
                    end = roundest(times[-1] + width / 100, times[-1] + width / 3)
            own.append((end, curve.at(end)))
        points += own
        if times.size and not drifts:
            own_steps = steps[curve.times.searchsorted(times)]
            behind = times, own_steps, events, counts.at_risk[inside]
            rises.append(Rise(len(points) - 1, start, end, *behind))
        if points[-1][0] < stretch.end:
            points.append((stretch.end, final))
        level = final
    values = np.reshape([value for _, value in points], (len(points), len(level))).T
    return Curve(np.array([time for time, _ in points], float), values, follow_up, True), rises
