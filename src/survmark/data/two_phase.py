"""Sampling weights for studies that measure a marker in only some of a cohort."""

from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from survmark.arguments import one_or_many
from survmark.arrays import Flags, Floats, Indices
from survmark.data.cells import distinct, label, show
from survmark.data.clusters import read_clusters
from survmark.data.cohort import Cohort
from survmark.data.columns import (
    column_name,
    describe_rows,
    get_column,
    missing_rows,
    numeric_column,
)
from survmark.data.sample import Sample, check_cohort
from survmark.data.spelling import fold
from survmark.docstrings import shared_parameters
from survmark.errors import InputError, check_count, warn

MAX_PAIRS = 2_000_000_000
"""Cases times the subjects who match them exactly, where a caliper is used."""
_PAIRS_AT_A_TIME = 2_000_000
_YES, _NO = ("1", "true", "yes", "y", "x"), ("0", "false", "no", "n", "")
_MOST_UNREPRESENTED = 0.02
_CHANCE_Z, _TOLERATED_RATIO = 4, 1.15  # between the controls drawn and those expected

_with_shared_help = shared_parameters("""
cohort : Cohort
    The whole cohort from which the sample was drawn, without `weights`. A case has its event; a
    subject with a competing event is a non-case.
measured : str or list of str, optional
    The markers. A sampled subject who lacks one gets no weight, and the other cases, or non-cases,
    stand in for them. That assumes that samples are lost at random, given the outcome.
""")


@_with_shared_help
def case_cohort_weights(
    cohort: Cohort,
    subcohort: str,
    *,
    strata: str | Iterable[str] | None = None,
    measured: str | Iterable[str] | None = None,
) -> "pd.Series[float]":
    """Sampling weights for a study of all the cases and a random subcohort.

    A case weighs 1, and a non-case of the subcohort weighs the cohort's non-cases over the
    subcohort's. A Cox model then gives Lin and Ying's estimate, or with `strata` Borgan's second.

    Parameters
    ----------
    subcohort : str
        The column that marks the subcohort with 1, true or yes. Cases count whatever it says.
    strata : str or list of str, optional
        The columns within whose levels the subcohort was drawn.

    Returns
    -------
    Series
        The weight of each row of the cohort's table, with its index, and 0 outside the sample. Add
        it to the table, and name it in `Cohort(weights=)`.

    Raises
    ------
    InputError
        If the table holds only the sample, or a stratum has non-cases and none is sampled.

    Examples
    --------
    >>> import survmark as sm
    >>> data = {"time": [2, 3, 5, 7, 8], "event": [1, 0, 0, 0, 0], "drawn": [0, 1, 0, 0, 1]}
    >>> whole = sm.Cohort(data, time="time", event="event")
    >>> sm.case_cohort_weights(whole, "drawn").tolist()
    [1.0, 2.0, 0.0, 0.0, 2.0]
    """
    phase = _FirstPhase(cohort, "subcohort", subcohort, measured)
    names = _names(cohort, strata)
    cells = phase.groups("strata", names) * 2 + phase.is_case
    return phase.weights(phase.measured * phase.scaled_up(cells, np.ones(cells.size), names))


@_with_shared_help
def nested_case_control_weights(
    cohort: Cohort,
    sampled: str,
    *,
    controls: int | str = 1,
    match: str | Iterable[str] | None = None,
    caliper: Mapping[str, float] | None = None,
    measured: str | Iterable[str] | None = None,
) -> "pd.Series[float]":
    """Sampling weights for a study that drew controls from those at risk at each case's event.

    A case weighs 1, and a control the inverse of its chance of ever being drawn (Samuelsen 1997):
    1 - prod(1 - m / (Y - 1)) over the cases for which it was eligible, each of which drew m of
    Y - 1 others. The matched sets then play no further part.

    Parameters
    ----------
    sampled : str
        The column that marks with 1, true or yes those who were ever drawn as a control. Cases
        count whatever it says.
    controls : int or str, default 1
        How many controls were drawn for each case, or a column with each case's number.
    match : str or list of str, optional
        The columns in which a control had to equal its case.
    caliper : dict, optional
        For each numeric column, how far a control could be from its case, as in `{"age": 2}`.

    Returns
    -------
    Series
        The weight of each row of the cohort's table, with its index, and 0 outside the sample. Add
        it to the table, and name it in `Cohort(weights=)`.

    Raises
    ------
    InputError
        If the table holds only the sample, or the design could not have drawn these controls.

    Examples
    --------
    >>> import survmark as sm
    >>> data = {"time": [2, 3, 5, 7, 8], "event": [1, 0, 1, 0, 0], "drawn": [0, 1, 0, 0, 1]}
    >>> whole = sm.Cohort(data, time="time", event="event")
    >>> sm.nested_case_control_weights(whole, "drawn").tolist()
    [1.0, 4.0, 1.0, 0.0, 1.6]
    """
    phase = _FirstPhase(cohort, "sampled", sampled, measured)
    groups = phase.groups("match", _names(cohort, match))
    chance = _chance_of_being_drawn(
        phase, groups, _wanted(phase, controls), _reaches(phase, caliper)
    )
    _check_design(phase, chance)
    weights = np.divide(phase.sampled, chance, out=np.zeros(chance.size), where=chance > 0)
    return phase.weights(weights * phase.measured * phase.scaled_up(phase.is_case * 1, weights))


class _FirstPhase:
    """The cohort's subjects in time order, and which of them were sampled and measured."""

    def __init__(self, cohort: Cohort, argument: str, flag: str, measured: Any) -> None:
        check_cohort(cohort)
        if cohort.weights is not None:
            raise InputError(
                f"The cohort has the weights {cohort.weights_name!r} already. Give the whole "
                "cohort that the sample was drawn from, without weights."
            )
        self.cohort, self.sample = cohort, Sample.select(cohort)
        self.rows, self.is_case = self.sample.rows, self.sample.status == 1
        self.sampled = _read_flags(cohort.data, argument, flag)[self.rows] | self.is_case
        if self.sampled.all() or not self.sampled[~self.is_case].any():
            raise InputError(
                f"{argument} names {flag!r}, which marks {'every' if self.sampled.all() else 'no'} "
                "non-case. The table must hold the whole cohort, with the sampled subjects marked."
            )
        self.measured = self.sampled.copy()
        for name in _names(cohort, measured):
            self.measured &= ~missing_rows(cohort.data, name)[self.rows]

    def groups(self, argument: str, names: list[str]) -> Indices:
        """A code for each subject's combination of these columns."""
        codes = np.zeros(self.rows.size, np.intp)
        for name in names:
            self.require(argument, name)
            own = read_clusters(self.cohort.data, name)[self.rows]
            codes = pd.factorize(codes * (own.max() + 1) + own)[0]
        return codes

    def require(self, argument: str, name: str) -> None:
        """Refuse a column of the design that is not known for everyone, or is suspect."""
        self.cohort.guard([name])
        if (gaps := missing_rows(self.cohort.data, name)[self.rows]).any():
            raise InputError(
                f"{argument} names {name!r}, which is missing in {self.where(gaps)}. The design's "
                "columns must be known for the whole cohort: fill them in, or leave out with where "
                "the rows that could not be sampled."
            )

    def where(self, members: Flags) -> str:
        """Some subjects' rows, in words."""
        return describe_rows(self.cohort.data, np.sort(self.rows[members]))

    def scaled_up(self, cells: Indices, weights: Floats, strata: Iterable[str] = ()) -> Floats:
        """For each subject, its cell's total weight over that of the cell's measured subjects."""
        total, known = (
            np.bincount(cells, own)[cells] for own in (weights, weights * self.measured)
        )
        if (lost := known == 0).any():
            first = int(np.argmax(lost))
            row = self.cohort.data.iloc[self.rows[first]]
            level = " and ".join(f"{name} = {label(row[name])}" for name in strata)
            raise InputError(
                f"No {'case' if self.is_case[first] else 'non-case'}{level and f' with {level}'} "
                "is both sampled and measured, so nobody can stand for "
                f"{self.where(cells == cells[first])}. "
                + ("Merge that stratum with another." if level else "Check measured.")
            )
        return np.asarray(total / known)

    def weights(self, values: Floats) -> "pd.Series[float]":
        """For the rows of the table as given. One that is in no analysis has none."""
        cohort = self.cohort
        weights = np.full(len(cohort.row_labels), np.nan)
        weights[self.rows if cohort.picked is None else cohort.picked[self.rows]] = values
        return pd.Series(weights, cohort.row_labels, name="weight")


def _names(cohort: Cohort, given: Any) -> list[str]:
    return [
        column_name(cohort.data, name) for name in (() if given is None else one_or_many(given))
    ]


def _read_flags(frame: pd.DataFrame, argument: str, name: str) -> Flags:
    codes, cells = distinct(get_column(frame, name))
    texts = [fold(label(cell)) for cell in cells]
    if others := [texts[k] for k in np.unique(codes[codes >= 0]) if texts[k] not in _YES + _NO]:
        raise InputError(
            f"{argument} names {name!r}, which has {show(others)}, but must be 1, true or yes for "
            "a sampled subject, and 0, false, no or blank for the others. Recode it."
        )
    return np.asarray(np.array([*(text in _YES for text in texts), False])[codes])


def _wanted(phase: _FirstPhase, controls: int | str) -> Floats:
    """How many controls each subject draws, if it is a case."""
    if not isinstance(controls, str):
        check_count("controls", controls, 1, 10_000)
        return np.full(phase.rows.size, float(controls))
    counts = numeric_column(phase.cohort.data, controls)[phase.rows]
    if (wrong := phase.is_case & ~((counts >= 0) & (counts == counts.round()))).any():
        raise InputError(
            f"controls names {controls!r}, which must give each case a whole number of controls, "
            f"but does not in {phase.where(wrong)}."
        )
    return counts


def _reaches(phase: _FirstPhase, caliper: object) -> list[tuple[Floats, float]]:
    """Each caliper's values and half-width, with room for rounding."""
    if caliper is None:
        return []
    if not isinstance(caliper, Mapping) or not all(
        isinstance(width, Real) and 0 < float(width) < np.inf for width in caliper.values()
    ):
        raise InputError(
            f"caliper is {caliper!r:.60}, but must give columns a distance above zero, as in "
            "{'age': 2}. For exact matching, use match."
        )
    for name in caliper:
        phase.require("caliper", name)
    return [(phase.sample.column(name), width * (1 + 1e-9)) for name, width in caliper.items()]


def _chance_of_being_drawn(
    phase: _FirstPhase, groups: Indices, wanted: Floats, reaches: list[tuple[Floats, float]]
) -> Floats:
    if (
        reaches
        and (n_pairs := np.bincount(groups, phase.is_case) @ np.bincount(groups)) > MAX_PAIRS
    ):
        raise InputError(
            f"A caliper would compare {n_pairs:,.0f} pairs of subjects, past the limit of "
            f"{MAX_PAIRS:,}. Give match any columns that were matched exactly."
        )
    spared = np.ones(groups.size)
    for members in _members(groups):
        time, cases = phase.sample.time[members], np.flatnonzero(phase.is_case[members])
        first, draws = time.searchsorted(time[cases]), wanted[members][cases]
        missed = np.zeros(members.size, np.intp)  # how many of the cases precede each one's entry
        if (entry := phase.sample.entry) is not None:
            missed = time[cases].searchsorted(entry[members], "right") * (entry[members] > 0)
        if not reaches:
            entered = np.bincount(missed, minlength=cases.size + 1).cumsum()[:-1]
            each, met = _not_drawn(draws, entered - first), time[cases].searchsorted(time, "right")
            passed = np.append(1.0, np.cumprod(np.where(each > 0, each, 1.0)))
            certain = np.append(0, np.cumsum(each == 0))
            spared[members] = passed[met] / passed[missed] * (certain[met] == certain[missed])
            continue
        n_parts = 1 + cases.size * members.size // _PAIRS_AT_A_TIME
        for part in np.array_split(np.arange(cases.size), n_parts):
            eligible = (np.arange(members.size) >= first[part, None]) & (missed <= part[:, None])
            for values, width in ((values[members], width) for values, width in reaches):
                eligible &= np.abs(values - values[cases[part], None]) <= width
            each = _not_drawn(draws[part], eligible.sum(axis=1))
            spared[members] *= np.where(eligible, each[:, None], 1.0).prod(axis=0)
    return np.where(phase.is_case, 1.0, 1 - spared)


def _members(groups: Indices) -> Iterator[Indices]:
    yield from np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])


def _not_drawn(draws: Floats, at_risk: Indices) -> Floats:
    """The chance that an eligible subject is none of a case's controls. The case is `at_risk`."""
    return np.asarray(1 - np.minimum(draws / np.maximum(at_risk - 1, 1), 1.0))


def _check_design(phase: _FirstPhase, chance: Floats) -> None:
    """Refuse controls that the design would not have drawn, and warn of those it cannot reach."""
    if (impossible := phase.sampled & (chance == 0)).any():
        raise InputError(
            f"The controls in {phase.where(impossible)} were eligible for no case: none that "
            "matches them has its event while they are followed. Check match and caliper."
        )
    others = chance[~phase.is_case]
    drawn, expected = int(phase.sampled[~phase.is_case].sum()), others.sum()
    is_far = not expected / _TOLERATED_RATIO < drawn < expected * _TOLERATED_RATIO
    if is_far and abs(drawn - expected) > _CHANCE_Z * np.sqrt(others @ (1 - others)) + 1:
        raise InputError(
            f"{drawn:,} non-cases are marked as sampled, but this design draws about "
            f"{expected:,.0f}. Check controls, match and caliper. Mark every control that was "
            "drawn, and name in measured any marker that some of them lack."
        )
    time = phase.sample.time
    unreached = (chance == 0) & (time >= time[phase.is_case][0])
    if unreached.mean() > _MOST_UNREPRESENTED:
        warn(
            f"{unreached.sum():,} subjects ({unreached.mean():.0%}) match no case, and so could "
            "not be drawn. No weight stands for them: the results are those of the rest of the "
            "cohort, whose risk is higher."
        )
