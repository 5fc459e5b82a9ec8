"""Who is at risk at each event time, and sums over those sets."""

from typing import NamedTuple

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.kernels.compile import kernel


class RiskSets(NamedTuple):
    """One entry per distinct event time in each stratum, for rows sorted by stratum and time."""

    first: Indices
    """The first row at risk. The set runs from there to the end of the stratum."""
    begin: Indices
    """The events are rows `begin` to `end`."""
    end: Indices
    row_bounds: Indices
    """Stratum s has the rows from `row_bounds[s]` to `row_bounds[s + 1]`."""
    set_bounds: Indices
    """Likewise for its risk sets."""


def risk_sets(time: Floats, is_event: Flags, row_bounds: Indices | None = None) -> RiskSets:
    """Find the risk sets. The events of one time must be neighbours."""
    if row_bounds is None:
        row_bounds = np.array([0, time.size])
    first, begin, end = _find(time, is_event, row_bounds)
    return RiskSets(first, begin, end, row_bounds, np.searchsorted(begin, row_bounds))


@kernel
def _find(time: Floats, is_event: Flags, row_bounds: Indices) -> tuple[Indices, Indices, Indices]:
    found, count = np.empty((3, time.size), np.intp), 0
    for s in range(row_bounds.size - 1):
        tie_start = row_bounds[s]
        for i in range(row_bounds[s], row_bounds[s + 1]):
            if time[i] != time[tie_start]:
                tie_start = i
            if is_event[i]:
                if i == tie_start or not is_event[i - 1]:
                    found[0, count], found[1, count] = tie_start, i
                    count += 1
                found[2, count - 1] = i + 1
    return found[0, :count], found[1, :count], found[2, :count]


@kernel
def sum_at_risk(
    sets: RiskSets, weights: Floats, values: Floats, competing_ipcw: Floats, uncensored: Floats,
    running: Floats, at_risk: Floats, tied: Floats,
) -> None:  # fmt: skip
    """Sum `weights * values` over each risk set (`at_risk`) and its events (`tied`, unless empty).

    Unless `competing_ipcw` is empty, an earlier row j stays in the set of row i with the further
    weight `competing_ipcw[j] * uncensored[i]`, as in Fine and Gray. `running` is scratch, n + 1
    long.
    """
    for s in range(sets.row_bounds.size - 1):
        low, high = sets.row_bounds[s], sets.row_bounds[s + 1]
        total = running[high] = 0.0
        for i in range(high - 1, low - 1, -1):
            row = np.uintp(i)  # unsigned, to skip the test for a negative index
            total += weights[row] * values[row]
            running[row] = total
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


@kernel
def sum_while_at_risk(
    sets: RiskSets, steps: Floats, competing_ipcw: Floats, uncensored: Floats, result: Floats
) -> None:
    """For each row, sum `steps` over the risk sets that hold it: `sum_at_risk` transposed."""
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
            total, g = 0.0, sets.set_bounds[s + 1] - 1
            for i in range(sets.row_bounds[s + 1] - 1, sets.row_bounds[s] - 1, -1):
                result[i] += competing_ipcw[i] * total
                if g >= 0 and sets.first[g] == i:
                    total += steps[g] * uncensored[i]
                    g -= 1
