"""Who is at risk at each event time, and sums over those sets."""

from typing import NamedTuple

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.kernels.compile import kernel, lean_kernel
from survmark.kernels.sorting import sort_rows


class Entries(NamedTuple):
    """Late entry: a row is at risk at u only if it entered before u."""

    order: Indices
    """The rows by stratum, and then by entry."""
    entered: Indices
    """For each risk set: from this place in `order`, its stratum's rows have yet to enter."""


class RiskSets(NamedTuple):
    """One entry per distinct event time in each stratum, for rows sorted by stratum and time."""

    first: Indices
    """The first row at risk. The set runs from there to the end of the stratum.

    Under late entry, it lacks those among them who have yet to enter.
    """
    begin: Indices
    """The events are rows `begin` to `end`."""
    end: Indices
    row_bounds: Indices
    """Stratum s has the rows from `row_bounds[s]` to `row_bounds[s + 1]`."""
    set_bounds: Indices
    """Likewise for its risk sets."""
    entries: Entries | None = None

    def among(self, members: Indices) -> "RiskSets":
        """Some of the risk sets, in order."""
        first, begin, end, row_bounds, set_bounds, entries = self
        bounds = members.searchsorted(set_bounds)
        entries = entries and Entries(entries.order, entries.entered[members])
        return RiskSets(first[members], begin[members], end[members], row_bounds, bounds, entries)

    def before(self, stop: int) -> "RiskSets":
        """Of one stratum's risk sets, those whose events are in the rows before `stop`."""
        first, begin, end, row_bounds, _, entries = self
        size = begin.searchsorted(stop)
        entries = entries and Entries(entries.order, entries.entered[:size])
        bounds = np.array([0, size])
        return RiskSets(first[:size], begin[:size], end[:size], row_bounds, bounds, entries)

    @property
    def is_nested(self) -> bool:
        """Whether each set holds all the later ones: there is one stratum, and no late entry."""
        return self.entries is None and self.row_bounds.size == 2

    def to_last_event(self) -> "RiskSets":
        """Without the rows after the last event, if every set holds them."""
        if not (self.is_nested and self.end.size):
            return self
        return RiskSets(*self[:3], np.array([0, self.end[-1]]), self.set_bounds)


def risk_sets(
    time: Floats, is_event: Flags, row_bounds: Indices | None = None, entry: Floats | None = None
) -> RiskSets:
    """Find the risk sets. The events of one time must be neighbours.

    With `entry`, a row is at risk at u if entry < u <= time, or from the start if its entry is
    zero. No row may enter after its time, nor with its event.
    """
    if row_bounds is None:
        row_bounds = np.array([0, time.size])
    found = np.empty((3, np.count_nonzero(is_event) + 1), np.intp)
    first, begin, end = found[:, : _find(time, is_event, row_bounds, found)]
    sets = RiskSets(first, begin, end, row_bounds, np.searchsorted(begin, row_bounds))
    if entry is None:
        return sets
    entry = np.where(entry > 0, entry, -1.0)
    assert (entry <= time).all(), "a row enters after its time"
    assert (entry != time)[is_event].all(), "an event is in no risk set"
    (order,), (ordered,) = sort_rows(entry[None])
    if row_bounds.size > 2:
        within = np.argsort(row_bounds.searchsorted(order, "right"), kind="stable")
        order, ordered = order[within], ordered[within]
    return sets._replace(entries=Entries(order, _count_entered(sets, time, ordered)))


@kernel
def _count_entered(sets: RiskSets, time: Floats, entry: Floats) -> Indices:
    entered = np.empty(sets.first.size, np.intp)
    for s in range(sets.row_bounds.size - 1):
        k, high = sets.row_bounds[s], sets.row_bounds[s + 1]
        for g in range(sets.set_bounds[s], sets.set_bounds[s + 1]):
            while k < high and entry[k] < time[sets.begin[g]]:
                k += 1
            entered[g] = k
    return entered


@kernel
def _find(time: Floats, is_event: Flags, row_bounds: Indices, found: Indices) -> int:
    """Fill `first`, `begin` and `end`, and count them. Each row writes, as a branch costs more."""
    count = 0
    for s in range(row_bounds.size - 1):
        tie_start, follows_event, opened, end = row_bounds[s], False, count, 0
        for i in range(row_bounds[s], row_bounds[s + 1]):
            is_new = time[i] != time[max(i - 1, row_bounds[s])]
            tie_start = i if is_new else tie_start
            found[0, np.uintp(count)], found[1, np.uintp(count)] = tie_start, i
            count += is_event[i] & (is_new | (not follows_event))
            follows_event, end = is_event[i], i + 1 if is_event[i] else end
            found[2, np.uintp(count - 1 if count > opened else count)] = end
    return count


@lean_kernel
def sum_at_risk(
    sets: RiskSets, weights: Floats, values: Floats, competing_ipcw: Floats, uncensored: Floats,
    running: Floats, at_risk: Floats, tied: Floats,
) -> None:  # fmt: skip
    """Sum `weights * values` over each risk set (`at_risk`) and its events (`tied`, unless empty).

    Unless `competing_ipcw` is empty, an earlier row j stays in the set of row i with the further
    weight `competing_ipcw[j] * uncensored[i]`, as in Fine and Gray.
    `running` is scratch, n + 1 long.
    """
    is_late = _sum_entered(sets, sets.entries, weights, values, running, at_risk, tied)
    for s in range(sets.row_bounds.size - 1):
        low, high = sets.row_bounds[s], sets.row_bounds[s + 1]
        if not is_late:
            _sum_backwards(weights, values, np.uintp(low), np.uintp(high), running)
            for g in range(np.uintp(sets.set_bounds[s]), np.uintp(sets.set_bounds[s + 1])):
                at_risk[g] = running[np.uintp(sets.first[g])]
                if tied.size:
                    tied[g] = running[np.uintp(sets.begin[g])] - running[np.uintp(sets.end[g])]
        if competing_ipcw.size:
            total = 0.0
            for i in range(low, high):
                running[i] = total
                total += weights[i] * values[i] * competing_ipcw[i]
            for g in range(sets.set_bounds[s], sets.set_bounds[s + 1]):
                at_risk[g] += running[sets.first[g]] * uncensored[sets.first[g]]


@lean_kernel
def _sum_backwards(
    weights: Floats, values: Floats, low: np.uintp, row: np.uintp, running: Floats
) -> None:
    """`running[i]` becomes the sum of `weights * values` from i up to `row`, for i from `low`.

    Each addition to the total waits for the last, so there is one for every four rows. Indices
    are unsigned, to skip the test for a negative one.
    """
    one, two, three, four = np.uintp(1), np.uintp(2), np.uintp(3), np.uintp(4)
    total = running[row] = 0.0
    while row >= low + four:
        row -= four
        a = weights[row + three] * values[row + three]
        b = a + weights[row + two] * values[row + two]
        c = b + weights[row + one] * values[row + one]
        running[row + three], running[row + two] = total + a, total + b
        running[row + one] = total + c
        total += c + weights[row] * values[row]
        running[row] = total
    while row > low:
        row -= one
        total += weights[row] * values[row]
        running[row] = total


@lean_kernel
def sum_while_at_risk(
    sets: RiskSets, steps: Floats, competing_ipcw: Floats, uncensored: Floats, result: Floats
) -> None:
    """For each row, sum `steps` over the risk sets that hold it: `sum_at_risk` transposed."""
    if not _sum_since_entry(sets, sets.entries, steps, result):
        for i in range(result.size):
            result[i] = 0.0
        for g in range(steps.size):
            result[sets.first[g]] = steps[g]
        for s in range(sets.row_bounds.size - 1):
            total = 0.0
            for i in range(np.uintp(sets.row_bounds[s]), np.uintp(sets.row_bounds[s + 1])):
                total += result[i]
                result[i] = total
    if competing_ipcw.size:
        for s in range(sets.row_bounds.size - 1):
            total, g = 0.0, sets.set_bounds[s + 1] - 1
            for i in range(sets.row_bounds[s + 1] - 1, sets.row_bounds[s] - 1, -1):
                result[i] += competing_ipcw[i] * total
                if g >= 0 and sets.first[g] == i:
                    total += steps[g] * uncensored[i]
                    g -= 1


# Under late entry, each sum is one running sum less another. Late entrants with huge risks would
# swamp it, so the running sums carry their rounding errors: a sum then keeps 12 digits beside
# terms 1e20 times its size. Numba compiles these bodies only for risk sets that have `entries`.


@kernel
def _add(total: float, error: float, value: float) -> tuple[float, float]:
    """The new total, and all that it has lost to rounding (Knuth's two-sum)."""
    new = total + value
    taken = new - total
    return new, error + ((total - (new - taken)) + (value - taken))


@kernel
def _sum_entered(
    sets: RiskSets, entries: Entries | None, weights: Floats, values: Floats, terms: Floats,
    at_risk: Floats, tied: Floats,
) -> bool:  # fmt: skip
    """`sum_at_risk` if there are `entries`, and whether there are."""
    if entries is None:
        return False
    for i in range(weights.size):
        terms[i] = weights[i] * values[i]
    for s in range(sets.row_bounds.size - 1):
        row = place = sets.row_bounds[s + 1]
        total = error = 0.0
        for g in range(sets.set_bounds[s + 1] - 1, sets.set_bounds[s] - 1, -1):
            for i in range(np.uintp(sets.first[g]), np.uintp(row)):
                total, error = _add(total, error, terms[i])
            for k in range(np.uintp(entries.entered[g]), np.uintp(place)):
                total, error = _add(total, error, -terms[np.uintp(entries.order[k])])
            row, place, at_risk[g] = sets.first[g], entries.entered[g], total + error
    for g in range(tied.size):
        tied[g] = 0.0
        for i in range(np.uintp(sets.begin[g]), np.uintp(sets.end[g])):
            tied[g] += terms[i]
    return True


@kernel
def _sum_since_entry(
    sets: RiskSets, entries: Entries | None, steps: Floats, result: Floats
) -> bool:
    """`sum_while_at_risk` if there are `entries`, and whether there are."""
    if entries is None:
        return False
    before = np.empty((steps.size + 1, 2))  # the total and error of a stratum's steps before set g
    for s in range(sets.row_bounds.size - 1):
        low, high = sets.set_bounds[s], sets.set_bounds[s + 1]
        place = row = sets.row_bounds[s]
        before[low, 0] = before[low, 1] = 0.0
        for g in range(low, high):
            before[g + 1, 0], before[g + 1, 1] = _add(before[g, 0], before[g, 1], steps[g])
        for g in range(low, high + 1):  # for now, `result` holds each row's first set
            stop = entries.entered[g] if g < high else sets.row_bounds[s + 1]
            for k in range(np.uintp(place), np.uintp(stop)):
                result[np.uintp(entries.order[k])] = g
            place = stop
        for g in range(low, high + 1):
            stop = sets.first[g] if g < high else sets.row_bounds[s + 1]
            for i in range(np.uintp(row), np.uintp(stop)):
                since = np.uintp(result[i])
                result[i] = (before[g, 0] - before[since, 0]) + (before[g, 1] - before[since, 1])
                if abs(result[i]) < 1e-20 * abs(before[g, 0]):  # an outlier made the steps tiny
                    result[i] = steps[np.intp(since) : g].sum()
            row = stop
    return True
