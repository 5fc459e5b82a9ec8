"""Baselines that are fit to share: kept at round times with many events between them.

The step of a baseline at one event is a function of who was at risk, so two neighbouring steps
give away the score of the subject who left between them. Sums over many events do not.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import ArrayLike

from survmark.arrays import Flags, Floats, Indices
from survmark.data.horizons import earliest_cut, earliest_tie, latest_tie
from survmark.data.round_numbers import FEWEST_SHARING, rounded_up, roundest
from survmark.data.sample import Sample
from survmark.models.regression import nodes
from survmark.models.regression.curves import Curve
from survmark.models.regression.fit import Fit
from survmark.models.regression.nodes import Rise
from survmark.time_units import DAYS_PER_UNIT

FEWEST_EVENTS = 10
_POWERS = np.geomspace(0.25, 8, 31).round(2)  # too few for the choice to disclose any event
_PROBES = (np.arange(20) + 0.5) / 20


@dataclass(frozen=True, eq=False)
class EventCounts:
    """The events behind one curve: those of one cause in one stratum."""

    times: Floats
    events: Indices
    at_risk: Indices
    """At each time, and lastly just after the last."""
    end: float
    """The longest follow-up, rounded up unless several subjects share it."""
    start: float = 0.0
    """On the age scale, the shared curve runs from this age to `end`."""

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
                at_risk = time.size - left
                if sample.entry is not None:
                    late = np.sort(sample.entry[rows][sample.entry[rows] > 0])
                    at_risk[:-1] -= late.size - late.searchsorted(times)
                found.append(cls(times, events, at_risk, shareable_end(time)))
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

    def divided(self, edges: ArrayLike) -> tuple[Indices, Indices, Indices]:
        """Before, between and after the edges: where the times start and stop, and their events."""
        inner = self.times.searchsorted(np.multiply(edges, latest_tie(1.0)), "right")
        bounds = np.concatenate([[0], inner, [self.times.size]])
        starts, stops = bounds[:-1], bounds[1:]
        return starts, stops, self.total[stops] - self.total[starts]


def shareable_end(times: Floats) -> float:
    """The last of sorted times, rounded up unless several subjects share it."""
    shared = np.count_nonzero(times[-FEWEST_SHARING:] == times[-1]) == FEWEST_SHARING
    return float(times[-1]) if shared else rounded_up(float(times[-1]))


@dataclass(frozen=True, eq=False)
class Coarse:
    """A fit's curves in the form that may be shared."""

    curves: list[Curve]
    exact_at: tuple[float, ...]
    """The horizons and round times at which no curve is interpolated."""
    follow_up: float


def round_times(follow_up: float, time_unit: str | None = None) -> list[float]:
    """Up to twenty evenly spaced times: whole years or months, or such as 1000 to 4000 for 4800."""
    if time_unit is not None:
        for months in (12, 60, 3, 1):
            days = months * DAYS_PER_UNIT["months"]
            times = [k * days / DAYS_PER_UNIT[time_unit] for k in range(1, 22)]
            times = [time for time in times if earliest_cut(time, time_unit) <= follow_up]
            if 3 <= len(times) <= 20:
                return times
    exponent = int(np.floor(np.log10(follow_up / 1.5))) if follow_up > 0 else 0
    step = 10 if follow_up >= 4 * 10.0**exponent else 2
    times = [float(f"{k * step}e{exponent - 1}") for k in range(1, 21)]
    return [time for time in times if time <= follow_up]


class Coarsening:
    """Chooses the times at which a fit's curves are kept.

    Each curve keeps the cut points, and the horizons that disclose none of its subjects. Its
    other boundaries are round times, with ten events or more on either side, or none.
    """

    def __init__(
        self, fit: Fit, counts: Sequence[EventCounts] | None, end: float, time_unit: str | None
    ) -> None:
        self.fit, self.curves, self.end, self.unit = fit, fit.curves(), end, time_unit
        self.counts = counts or [EventCounts.at_least(curve) for curve in self.curves]
        self.cuts: list[float] = fit.cuts().tolist()
        self.anchors = round_times(end, time_unit)
        times = np.unique(np.concatenate([np.empty(0), *(own.times for own in self.counts)]))
        totals = np.zeros(times.size, np.intp)
        for own in self.counts:
            totals[times.searchsorted(own.times)] += own.events
        self.cohort = EventCounts(times, totals, np.empty(0, np.intp), end)

    def exposed_by_cuts(self) -> list[int]:
        """The curves in which the cut points, which every curve must keep, disclose a subject."""
        return [k for k, own in enumerate(self.counts) if self._exposed(own, self.cuts)[:-1].any()]

    def exposed_by_entry(self) -> list[int]:
        """The curves with an event among the first few to enter. That step dwarfs those near it."""

        def is_exposed(at_risk: Indices) -> bool:
            full = np.flatnonzero(at_risk >= FEWEST_EVENTS)
            return bool((at_risk[: full.max(initial=0)] < FEWEST_SHARING).any())

        return [k for k, own in enumerate(self.counts) if is_exposed(own.at_risk[:-1])]

    def coarse(self, horizons: Sequence[float]) -> Coarse:
        """The curves, each exact at as many of the horizons as it can be."""
        times = sorted({*horizons, *self.anchors})
        if not self.curves:
            return Coarse([], tuple(times), self.end)
        curves, rises, fixed = [], [], [self._exact_times(own, horizons) for own in self.counts]
        for curve, counts, own in zip(self.curves, self.counts, fixed, strict=True):
            # Past its last horizon, a curve that would expose somebody simply ends.
            exposed = self._exposed(counts, own)[-1]
            end = min(counts.end, max(own, default=0.0)) if exposed else counts.end
            edges = [time for time in own if time < end] + [end] * bool(end or not exposed)
            stretches = list(_stretches(counts, _with_anchors(counts, edges, self.anchors)))
            kept, merged = _coarse_curve(
                curve, counts, stretches, end, self.fit.drifts, self.anchors
            )
            reached = [time for time in times if self._reaches(end, time)]
            saved, whole = ([each.at(time) for time in reached] for each in (kept, curve))
            same = np.isclose(saved, whole, 1e-12, 0).reshape(-1, len(curve.values)).all(axis=1)
            curves.append(replace(kept, exact_at=tuple(compress(reached, np.ravel(same)))))
            rises.append(merged)
        by_cause = np.reshape([curve.follow_up for curve in curves], (self.fit.n_causes, -1))
        follow_up = float(by_cause.min(axis=0).max())
        exact = tuple(
            time
            for time in times
            if self._reaches(follow_up, time)
            and not any(own.interpolates(time, self.unit) for own in curves)
        )
        return Coarse(self._with_nodes(curves, rises, fixed), exact, follow_up)

    def _reaches(self, end: float, time: float) -> bool:
        return earliest_cut(time, self.unit) <= end

    def _exact_times(self, counts: EventCounts, horizons: Sequence[float]) -> list[float]:
        """The cut points, and the horizons that a curve can keep: round and early ones first."""
        wanted = [time for time in horizons if self._reaches(counts.end, time)]
        wanted.sort(key=lambda time: (time not in self.anchors, time))
        kept = self._safe_times(counts, wanted)
        if wanted and max(wanted) not in kept and self._exposed(counts, kept)[-1]:
            kept = self._safe_times(counts, [max(wanted), *wanted])  # or it would end too soon
        return kept

    def _safe_times(self, counts: EventCounts, wanted: list[float]) -> list[float]:
        """The cut points, and each time in turn unless it discloses a subject."""
        kept = np.union1d(self.cuts, wanted)
        if self._exposed(counts, kept)[:-1].any():
            kept = np.array(self.cuts)
            for time in wanted:
                if not self._exposed(counts, more := np.unique(np.append(kept, time)))[:-1].any():
                    kept = more
        return list(map(float, kept))

    def _with_nodes(
        self, curves: list[Curve], rises: list[list[Rise]], fixed: list[list[float]]
    ) -> list[Curve]:
        scale, competing = self.fit.time_scale(), self.fit.n_causes > 1
        if scale is None and not competing:
            return curves
        ties = None
        if competing:
            ties = nodes.tied_times(self.cohort.times, self.cohort.events, _common(fixed))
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
                shared = _common(fixed[stratum::n_strata])
                placed = nodes.nodes_in_order(own, self.curves[stratum], result[stratum], shared)
            result.append(replace(curve, nodes=placed))
        return result

    def _exposed(self, counts: EventCounts, fixed: ArrayLike) -> Flags:
        """Where a curve's rise before, between or after fixed times would disclose one subject.

        One or two events in the whole cohort always would. In one stratum or cause, their steps
        are sums over those at risk: these tell only if few are at risk, or if few leave before
        the next such steps.
        """
        starts, stops, events = counts.divided(fixed)
        exposed = (events > 0) & (self.cohort.divided(fixed)[2] < FEWEST_SHARING)
        held = np.flatnonzero(events)
        thin = events[held] < FEWEST_SHARING
        first, last = counts.at_risk[starts[held]], counts.at_risk[stops[held] - 1]
        exposed[held] |= thin & (np.minimum(first, last) < FEWEST_SHARING)
        exposed[held[1:]] |= thin[:-1] & thin[1:] & (first[:-1] - last[1:] < FEWEST_SHARING)
        if self.fit.drifts:  # without events, a rise gives the mean score of those at risk
            empty = events == 0
            exposed |= empty & (counts.at_risk[starts] < FEWEST_SHARING)
            exposed[1:] |= empty[1:] & empty[:-1]
        return exposed


def _common(times: Sequence[Sequence[float]]) -> list[float]:
    return sorted(set(times[0]).intersection(*times[1:]))


def _with_anchors(counts: EventCounts, edges: list[float], anchors: list[float]) -> list[float]:
    """The edges, and those round times that leave ten events on either side: every fifth first."""
    result = list(edges)
    for anchor in [*anchors[4::5], *anchors]:
        k = bisect_left(result, anchor)
        if k == len(result):
            continue
        before = counts.total[counts.reached(result[k - 1])] if k else 0
        here, after = (counts.total[counts.reached(time)] for time in (anchor, result[k]))
        if min(here - before, after - here) >= FEWEST_EVENTS:
            result.insert(k, anchor)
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


def _coarse_curve(
    curve: Curve,
    counts: EventCounts,
    stretches: list[_Stretch],
    follow_up: float,
    drifts: bool,
    anchors: list[float],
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
            if times.size and not drifts:  # a round time beyond all the events is exact for free
                start = max([start, *(time for time in anchors if latest_tie(time) < times[0])])
                end = min([end, *(time for time in anchors if latest_tie(time) >= times[-1])])
                own = [(start, level)] * bool(start > stretch.start)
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
    times = np.array([time for time, _ in points], float)
    powers = np.ones(times.size)
    for rise in rises:
        powers[rise.point] = _power(rise)
    return Curve(times, values, follow_up, True, powers=powers if rises else None), rises


def _power(rise: Rise) -> float:
    """The power of time that follows the steps best, for their variance: a Weibull shape."""
    if rise.n_events < FEWEST_SHARING or rise.start >= rise.end:
        return 1.0
    passed = rise.times.searchsorted(rise.start + _PROBES * (rise.end - rise.start))
    shares = np.append(0.0, rise.weights.cumsum())[passed]
    variances = (rise.weights**2 / rise.events).cumsum()[np.maximum(passed - 1, 0)]
    misfit = (_PROBES ** _POWERS[:, None] - shares) ** 2 / np.maximum(variances, 1e-12)
    return float(_POWERS[misfit.sum(axis=1).argmin()])
