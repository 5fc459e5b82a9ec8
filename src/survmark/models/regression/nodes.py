"""Where a coarse baseline's hazard acts, for models whose risks depend on more than its total.

Under a function of time, a risk sums that function over the hazard's steps. Under competing
risks, it depends on the order of the causes' steps and on their squares. A few nodes in each
stretch keep these sums almost exactly, with too few numbers to give back any one step.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.data.horizons import latest_tie
from survmark.data.round_numbers import FEWEST_SHARING, rounded_up
from survmark.models.regression.curves import Curve, Nodes
from survmark.models.regression.fit import TimeScale

_FEWEST_IN_A_TREND = 4
_MOST_NODES = 3
_MOST_EVEN_NODES = 16
_MOST_PARTS = 1000

_Node: TypeAlias = tuple[int, float, float, float]
"""Point, time, share and parts."""


class Rise(NamedTuple):
    """The exact steps that a coarse curve merges into its rise to one point."""

    point: int
    start: float
    end: float
    times: Floats
    steps: Floats
    events: Indices
    at_risk: Indices

    @property
    def n_events(self) -> int:
        """Over all its times."""
        return int(self.events.sum())

    @property
    def weights(self) -> Floats:
        """Each step's share."""
        total = self.steps.sum()
        return self.steps / total if total > 0 else np.full(self.steps.size, 1 / self.steps.size)

    @property
    def parts(self) -> float:
        """How many equal steps have the same sum and sum of squares."""
        return 1 / float(self.weights @ self.weights)

    @property
    def is_tie(self) -> bool:
        """Whether several subjects share its one time."""
        return self.times.size == 1 and self.n_events >= FEWEST_SHARING


def tied_times(times: Floats, events: Indices, fixed: Sequence[float]) -> Curve | None:
    """If many events tie, as in whole months: what stands for each time of an event.

    A time that several share stands for itself. The others keep only their order.
    """
    unique, place = np.unique(times, return_inverse=True)
    totals = np.bincount(place, events)
    if not totals[totals > 1].sum() > totals.sum() / 4:
        return None
    shared = np.flatnonzero(totals >= FEWEST_SHARING)
    limits = [*fixed, rounded_up(max([unique[-1], *fixed]))]
    between = unique.searchsorted([latest_tie(time) for time in limits], "right") - 0.5
    ranks, known = np.r_[-1, shared, between], np.r_[0.0, unique[shared], limits]
    order = np.lexsort([known, ranks])
    stand_ins = np.interp(np.arange(unique.size), ranks[order], known[order])
    return Curve(unique, stand_ins[None], np.inf)


def nodes_at_ties(rises: Sequence[Rise], stand_ins: Curve) -> Nodes:
    """A node for each of the `tied_times`, so that competing causes stay tied.

    The shares come from counts, and from one trend in the scores of those at risk over the rise.
    """
    nodes: list[_Node] = []
    for rise in rises:
        times = stand_ins.values[0, stand_ins.times.searchsorted(rise.times)]
        rates = rise.events / rise.at_risk
        if rates.size >= _FEWEST_IN_A_TREND and rise.steps.all():
            order, drift = np.arange(rates.size), np.log(rise.steps / rates)
            rates *= np.exp(order * np.polyfit(order, drift, 1, w=np.sqrt(rise.weights))[0])
        nodes += [(rise.point, *node, 1) for node in zip(times, rates / rates.sum(), strict=True)]
    return _collected(nodes)


def nodes_in_time(rises: Sequence[Rise], scale: TimeScale, *, competing: bool) -> Nodes:
    """Nodes that keep the sum of any smooth function of time."""
    nodes: list[_Node] = []
    for rise in rises:
        if rise.is_tie:
            nodes.append((rise.point, rise.times[0], 1.0, 1))
        elif rise.n_events < FEWEST_SHARING:
            nodes.append((rise.point, (rise.start + rise.end) / 2, 1.0, rise.times.size))
        else:
            count = max(rise.times.size // 3, 2 * (rise.n_events >= 2 * FEWEST_SHARING))
            places, shares = _quadrature(scale.forward(rise.times), rise.weights, count)
            times = scale.inverse(places).clip(rise.times[0], rise.times[-1])
            parts = shares * rise.parts * competing
            nodes += [(rise.point, *node) for node in zip(times, shares, parts, strict=True)]
    return _collected(nodes)


def even_nodes(rises: Sequence[Rise]) -> Nodes:
    """Equal steps, evenly spaced: for the event of interest, among competing causes."""
    return _collected(node for rise in rises for node in _even(rise))


def nodes_in_order(
    rises: Sequence[Rise], exact: Curve, coarse: Curve, fixed: Sequence[float]
) -> Nodes:
    """Nodes of a competing cause that keep its place among the steps of the event of interest.

    A step's place is the event's cumulative hazard by then. `exact` and `coarse` are the event's
    curves, and no node passes one of the `fixed` times.
    """
    assert coarse.nodes is not None
    rivals, limits = coarse.nodes.times, np.array([0.0, *fixed, np.inf])
    sizes = np.diff(coarse.values[0], prepend=0.0)[coarse.nodes.points] * coarse.nodes.shares
    levels, exact_levels = np.append(0.0, sizes.cumsum()), np.append(0.0, exact.values[0])
    nodes: list[_Node] = []
    for rise in rises:
        k = max(int(limits.searchsorted(rise.end)), 1)
        first = int(rivals.searchsorted(limits[k - 1], "right")) if k > 1 else 0
        stop = int(rivals.searchsorted(limits[k], "right"))
        last = limits[k] if k < limits.size - 1 else max(rise.end, coarse.follow_up)
        posts = np.r_[limits[k - 1], rivals[first:stop], last]
        gaps = (posts[:-1] + posts[1:]) / 2
        places = exact_levels[exact.times.searchsorted(rise.times, "right")]
        shares = np.full(places.size, 1 / places.size)
        if rise.n_events >= FEWEST_SHARING:
            places, shares = _quadrature(places, rise.weights, (places.size + 1) // 2)
        for place, share in zip(places, shares, strict=True):
            # Shared between the two nearest gaps, so that its mean place is kept.
            position = np.interp(place, levels[first : stop + 1], np.arange(gaps.size))
            gap, later = divmod(position if rise.n_events >= FEWEST_SHARING else round(position), 1)
            for at, part in ((int(gap), share * (1 - later)), (int(gap) + 1, share * later)):
                nodes += [(rise.point, gaps[at], part, part * rise.parts)] if part else []
    return _collected(nodes)


def _even(rise: Rise) -> Iterator[_Node]:
    if rise.is_tie:
        yield rise.point, rise.times[0], 1.0, 1
        return
    total = round(rise.parts)
    count = min(total, _MOST_EVEN_NODES)
    for k in range(count):
        parts = total // count + (k < total % count)
        time = rise.start + (rise.end - rise.start) * (k + 0.5) / count
        yield rise.point, time, parts / total, parts


def _quadrature(places: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """The Gaussian quadrature of weighted places, with up to `count` nodes (Golub and Welsch)."""
    middle = weights @ places
    count = max(min(count, _MOST_NODES, np.unique(places).size - 1), 1)
    powers = np.vander((places - middle) / (np.ptp(places) or 1.0), count, increasing=True)
    basis = np.linalg.qr(np.sqrt(weights)[:, None] * powers)[0]
    nodes, vectors = np.linalg.eigh(basis.T * (places - middle) @ basis)
    return np.clip(nodes + middle, places.min(), places.max()), vectors[0] ** 2


def _collected(nodes: Iterable[_Node]) -> Nodes:
    points, times, shares, parts = np.reshape(list(nodes), (-1, 4)).T
    whole = parts.round().clip(1, _MOST_PARTS).astype(np.intp)
    return Nodes(points.astype(np.intp), times, shares, whole)
