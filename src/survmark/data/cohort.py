"""The subjects of a study: their data, follow-up, outcome and sampling weights."""

from collections.abc import Iterable, Mapping
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from survmark.arguments import one_or_many
from survmark.arrays import Codes, Flags, Floats, Indices
from survmark.data.cells import Value, show
from survmark.data.checks import column_problems
from survmark.data.checks.repeats import repeated_patients
from survmark.data.clusters import read_clusters
from survmark.data.columns import (
    ColumnNames,
    as_frame,
    column_name,
    describe_rows,
    find_column,
    get_column,
    missing_rows,
    numeric_column,
    take_rows,
    with_source,
)
from survmark.data.conditions import WITHHELD, Condition
from survmark.data.dates import SECONDS_PER_DAY
from survmark.data.detection_limits import BeyondLimit, Sides, ranked_frame, read_limits
from survmark.data.entry import entry_in_another_unit, entry_problems
from survmark.data.fingerprint import fingerprint
from survmark.data.horizons import latest_tie
from survmark.data.outcome import FIRST_EVENT, Outcome, OutcomeReader
from survmark.data.problem import refuse
from survmark.data.recoding import Recode, read_recode, recoded, recoded_as_fitted, shareable
from survmark.data.status import MAX_STATUS_VALUES
from survmark.data.visit_rows import SameDay, Subjects, VisitSettings, start_dates, with_visit_help
from survmark.data.visits import CHANGE, Known, Visits, one_time
from survmark.errors import InputError, check_choice
from survmark.files import source
from survmark.time_units import DAYS_PER_UNIT, format_time

_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
_MAX_LABEL = 200


class Flow(NamedTuple):
    """What became of the table's rows before any analysis."""

    left_out: tuple[str, ...]
    """Each row that reading the file left out, such as one of totals, in words."""
    n_read: int
    """The rows of the table."""
    n_filtered: int
    """Those of them that do not meet `where`."""


class Restart(NamedTuple):
    """How a cohort was made from another at a landmark."""

    time: float
    source: "Cohort"
    visits: Visits


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Cohort:
    """Subjects, one per row, with a right-censored outcome. Checked once, then immutable.

    Give the outcome as `time` and `event`, or as the dates `start`, `event_date` and
    `last_contact`. Capitals and stray spaces in names and values do not matter, unless they tell
    two apart.

    Parameters
    ----------
    data : DataFrame or dict
        A pandas, polars or Arrow table, or a dict of arrays.
    time : str, optional
        The column of follow-up times; with `start`, of the dates on which follow-up ended.
    event : str, optional
        The column that says how follow-up ended.
    event_values : value or list, optional
        Its values that are events. Only 0/1 and true/false columns can do without.
    competing_values : value or list, optional
        Its values that are competing events, each a cause of its own.
    censored_values : value or list, optional
        Its values that mean censoring, needed if more than one is left over. ``""`` is a blank.
    weights : str, optional
        The column of sampling weights. Rows with a weight of 0 are outside the sample.
    cluster : str, optional
        The column that says which rows belong together: a centre, a family, or a patient with two
        eyes. Whole clusters are then resampled and held out, and every variance and test allows
        for them. There must be at least 5.
    start : str, optional
        The column of dates from which time counts. If observation began later, give `entry` too.
    entry : str, optional
        For late enrolment: the column of times, on the scale of `time`, from which each subject is
        under observation; with `start`, of dates. Horizons still count from time zero.
    event_date : str or list of str, optional
        The column with the date of the event, blank if there was none. Of several, the first date.
    last_contact : str, optional
        The column of dates on which subjects with no event are censored.
    competing_date : str or list of str, optional
        Columns with the dates of competing events, each a cause of its own.
    time_unit : {"days", "weeks", "months", "years"}, optional
        The unit of `time`, or the unit to convert dates and durations to (by default, days).
    date_order : {"dmy", "mdy"}, optional
        How to read a date such as 03/04/2020.
    where : str, optional
        A condition in the formula language that picks rows, such as ``"PARAMCD == 'OS'"``.
    recode : dict, optional
        For each column, old values and their new ones, such as ``{"sex": {"F": "Female"}}``.
        ``None`` is missing. It is applied first, and a fitted model applies it to new rows.
    labels : dict, optional
        The names to show for columns; by default, the variable labels of the file.
    accept : str or list of str, optional
        Columns that are right as they stand, whatever a check suspects. The report names them.
    beyond_limit : {"limit", "impute"}, optional
        What a model does with cells such as `<0.01` and `>35000`: take the limit, or impute a value
        beyond it. A marker that only ranks takes them as they are.

    Attributes
    ----------
    data : DataFrame
        The rows that `where` picks, recoded. Rows with gaps are kept.
    time : ndarray
        Each row's follow-up, or NaN.
    status : ndarray
        0 for censored, 1 for the event, 2, 3, ... for each competing cause, and -1 if unknown.
    entry : ndarray or None
        Each row's entry time.
    weights : ndarray or None
        Each row's sampling weight, or NaN.
    cluster : ndarray or None
        A number for each row's cluster, or -1 if it is unknown.
    flow : tuple
        `left_out` at reading, the `n_read` rows of the table, and the `n_filtered` by `where`.

    Raises
    ------
    InputError
        If the outcome cannot be read without a guess, or would give a wrong answer: repeated
        patients, impossible dates, or an event column that is ticked or blank.

    See Also
    --------
    check : What is in a table, and what looks wrong.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.load_dataset("pbc")
    >>> sm.Cohort(pbc, time="time", event="status", event_values=[1, 2], where="age >= 60")
    Cohort(88 rows, 47 events, 41 censored, follow-up to 4509)
    """

    data: pd.DataFrame
    row_labels: "pd.Index[Any]"
    """The index of the table given, before `where`."""
    picked: Indices | None
    """The positions in that table of the rows that `where` picks."""
    flow: Flow
    time: Floats
    status: Codes
    entry: Floats | None
    weights: Floats | None
    cluster: Indices | None
    time_name: str
    """With `event_date`, the column of last contacts."""
    event_name: str
    """With `event_date`, "first event", whose values below are the names of the date columns."""
    weights_name: str | None
    cluster_name: str | None
    start_name: str | None
    entry_name: str | None
    from_dates: bool
    time_unit: str | None
    date_order: str | None
    event_values: tuple[Value, ...]
    competing_values: tuple[Value, ...]
    censored_values: tuple[Value, ...]
    where: str | None
    shown_where: str | None
    """`where`, less any value that could identify a patient."""
    recode: Recode
    shareable_recode: Recode
    """`recode`, less any old value that could tell of a patient."""
    labels: dict[str, str]
    accept: ColumnNames
    beyond_limit: BeyondLimit | None
    limits: Sides
    """For each column that had cells such as <0.01, which rows; `data` has the limits."""
    _own_labels: dict[str, str]
    _cleared: set[str] | None
    """The columns that have passed the checks, or None if none needs them."""
    restart: Restart | None = None

    def __init__(
        self,
        data: object,
        *,
        time: str | None = None,
        event: str | None = None,
        event_values: object = None,
        competing_values: object = None,
        censored_values: object = None,
        weights: str | None = None,
        cluster: str | None = None,
        start: str | None = None,
        entry: str | None = None,
        event_date: str | Iterable[str] | None = None,
        last_contact: str | None = None,
        competing_date: str | Iterable[str] | None = None,
        time_unit: str | None = None,
        date_order: str | None = None,
        where: str | None = None,
        recode: Mapping[str, Mapping[Any, Any]] | None = None,
        labels: Mapping[str, str] | None = None,
        accept: str | Iterable[str] | None = None,
        beyond_limit: BeyondLimit | None = None,
    ) -> None:
        _check_clock(time_unit, date_order, start)
        table = self._set_table(data, where, recode, labels, accept, beyond_limit, date_order)
        frame, values = self.data, (event_values, competing_values, censored_values)
        from_dates = any(part is not None for part in (event_date, last_contact, competing_date))
        _check_outcome_form(from_dates, time, event, values, start, event_date, last_contact)
        roles = _Roles(frame)
        weights, start = roles.optional("weights", weights), roles.optional("start", start)
        entry = roles.optional("entry", entry)
        reader = OutcomeReader(frame, time_unit, date_order, self.accept, table, entry)
        if from_dates and start is not None:
            time, event = roles.one("last_contact", last_contact), FIRST_EVENT
            events = roles.several("event_date", event_date)
            competing = roles.several("competing_date", competing_date)
            outcome = reader.from_dates(start, events, competing, time)
        else:
            time, event = roles.one("time", time), roles.one("event", event)
            outcome = reader.from_status(time, event, start, *values)
        vars(self).update(start_name=start, date_order=date_order, from_dates=from_dates)
        self._set_outcome(outcome, time, event, weights, entry)
        if (cluster := roles.optional("cluster", cluster)) is not None:
            vars(self).update(cluster=read_clusters(frame, cluster), cluster_name=cluster)
        self._refuse_repeats()
        if not from_dates:
            refuse(reader.status_problems(outcome, time, event, start))
        if entry is not None and outcome.entry is not None:
            used = self.sampled & (self.status >= 0) & ~np.isnan(self.time)
            refuse(entry_problems(frame, entry, outcome.entry, self.time, used, start))
            if start is None and entry not in self.accept:
                refuse([entry_in_another_unit(entry, outcome.entry, self.time, used)])
        self._require_an_event()

    @classmethod
    def simulated(
        cls,
        data: object,
        *,
        time: str,
        event: str,
        competing_values: object = None,
        weights: str | None = None,
        accept: Iterable[str] = (),
    ) -> Self:
        """A cohort of survmark's own making, with 1 for the event, which skips the checks."""
        cohort = cls.__new__(cls)
        cohort._set_table(data, None, None, None, accept)
        vars(cohort).update(start_name=None, date_order=None, from_dates=False, _cleared=None)
        reader = OutcomeReader(cohort.data, None, None, ())
        outcome = reader.from_status(time, event, None, 1, competing_values, None)
        cohort._set_outcome(outcome, time, event, weights)
        cohort._require_an_event()
        return cohort

    def with_data(self, data: pd.DataFrame) -> Self:
        """The same subjects and outcome with other columns, which skip the checks."""
        cohort = copy(self)
        vars(cohort).update(data=data, _cleared=None)
        return cohort

    def with_only(self, columns: Iterable[str]) -> Self:
        """For another process: the outcome and these columns, and nothing that names a subject."""
        outcome = filter(None, [*self.outcome_columns, self.weights_name, self.start_name])
        kept = list(dict.fromkeys([*columns, *outcome]))
        cohort = self.with_data(self.data[kept].reset_index(drop=True))
        cohort.data.attrs = {}
        vars(cohort).update(
            row_labels=cohort.data.index,
            picked=None,
            restart=None,
            where=self.shown_where,
            recode=self.shareable_recode,
            limits={name: own for name, own in self.limits.items() if name in kept},
        )
        return cohort

    def with_limits_read(self, columns: Iterable[str]) -> Self:
        """The cohort with numbers in those of these columns that have cells such as <0.01."""
        data, sides = read_limits(self.data, [column_name(self.data, name) for name in columns])
        if not sides:
            return self
        cohort = copy(self)
        cleared = None if self._cleared is None else set(self._cleared)
        vars(cohort).update(data=data, limits={**self.limits, **sides}, _cleared=cleared)
        return cohort

    def recoded_as_fitted(self, recode: Recode, shareable: Recode) -> Self:
        """The cohort with a fitted model's `recode` too, of which `shareable` may be saved."""

        def joined(model: Recode, own: Recode) -> Recode:
            named = {column_name(self.data, name): changes for name, changes in model.items()}
            return own | {name: changes | own.get(name, {}) for name, changes in named.items()}

        cohort = copy(self)
        vars(cohort).update(
            data=recoded_as_fitted(self.data, recode),
            recode=joined(recode, self.recode),
            shareable_recode=joined(shareable, self.shareable_recode),
            _cleared=None if self._cleared is None else set(),
        )
        cohort.guard(recode)
        return cohort

    @with_visit_help
    def landmark(
        self,
        at: float | str,
        visits: object,
        *,
        id: str | Iterable[str],
        time: str,
        max_age: float | str | None = None,
        same_day: SameDay | None = None,
        baseline: str | Iterable[str] | None = None,
        age_column: str | None = None,
        visit_unit: str | None = None,
        visit_start: str | None = None,
        date_order: str | None = None,
        recode: Mapping[str, Mapping[Any, Any]] | None = None,
        accept: str | Iterable[str] | None = None,
    ) -> Self:
        """Those still followed at a landmark, with the clock reset and each marker's latest value.

        Beside each marker `x` of the visits stand `first_x` and, for a number, `change_x`. A gap
        at the latest visit gets the value before it. No visit after the landmark is used.
        Under late entry, only those who have entered by then are in it.

        Parameters
        ----------
        at : float or str
            The landmark, in the cohort's unit of time or as text such as `"2y"`.

        Returns
        -------
        Cohort
            For any analysis or fit. Its times, and so its horizons, count from the landmark.

        Raises
        ------
        InputError
            If the visits cannot be matched or read without a guess, or no event follows the
            landmark.

        See Also
        --------
        landmarks : The evaluation at several landmarks.

        Examples
        --------
        >>> import survmark as sm
        >>> visits = sm.load_dataset("pbcseq")
        >>> outcome = {"time": "futime", "event": "status", "event_values": [1, 2]}
        >>> cohort = sm.Cohort(visits, **outcome, time_unit="days", where="day == 0")
        >>> later = cohort.landmark("2y", visits, id="id", time="day")
        >>> later.data[["id", "bili", "first_bili", "change_bili"]].head(2)
           id  bili  first_bili  change_bili
        0   2   1.0         1.1         -0.1
        1   3   1.5         1.4          0.1
        """
        settings = VisitSettings.of(locals())
        landmark, history = one_time(at, self.time_unit, "at"), self.with_visits(visits, settings)
        cohort, _ = self.restarted(landmark, history.known_at(landmark, history.markers), history)
        if not ((cohort.status == 1) & cohort.sampled & ~np.isnan(cohort.time)).any():
            raise InputError(
                f"None of the {len(cohort):,} subjects at risk at the landmark "
                f"({format_time(landmark, self.time_unit)}) has an event after it, so there is "
                f"nothing to predict. Follow-up runs to {np.nanmax(self.time):g}."
            )
        return cohort

    def with_visits(self, table: object, settings: VisitSettings) -> Visits:
        """A table of visits, matched to these rows."""
        if self.restart is not None:
            raise InputError(
                "This cohort is at a landmark already, and no longer on the visits' clock. Take "
                "each landmark from the original cohort."
            )
        dates = [self.start_name, *self.outcome_columns[: None if self.from_dates else 1]]
        dates += filter(None, [self.entry_name])
        design = filter(None, [self.weights_name, self.cluster_name, *dates])
        subjects = Subjects(
            self.data, self.time, self.time_name, self.time_unit, self.outcome_columns,
            {*self.outcome_columns, *design}, list(map(str, dates)) if self.start_name else [],
            self.date_order, self.recode, self.limits if self.beyond_limit else None,
            self.flow.n_filtered,
        )  # fmt: skip
        return Visits(table, subjects, settings)

    def restarted(
        self, landmark: float, known: Known, visits: Visits, *, checked: bool = False
    ) -> tuple[Self, Indices]:
        """The cohort at a landmark, and its rows here. `checked` columns skip the checks.

        A row whose follow-up is unknown stays, so that analyses count it as dropped.
        """
        at_risk = ~(self.time <= latest_tie(landmark))
        if self.entry is not None:
            at_risk &= self.entry <= latest_tie(landmark)
        rows = np.flatnonzero(at_risk)
        columns = dict(known.columns)
        if self.start_name is None:
            columns[self.time_name] = pd.Series(self.time - landmark)
        elif not checked:
            later = landmark * DAYS_PER_UNIT[str(self.time_unit)] * SECONDS_PER_DAY
            starts = pd.to_datetime(np.rint(start_dates(visits.subjects) + later), unit="s")
            columns[self.start_name] = pd.Series(starts)
        if self.beyond_limit == "impute":  # a change from a value yet to be imputed is unknown
            for name in known.limits:
                columns.pop(CHANGE + name, None)
        parts = [self.data.drop(columns=list(columns), errors="ignore"), pd.DataFrame(columns)]
        data = pd.concat(parts, axis=1)[list(dict.fromkeys([*self.data, *columns]))].take(rows)
        data = with_source(data.reset_index(drop=True), self.data, rows)
        limits = {name: own for name, own in self.limits.items() if name not in columns}
        markers = {name: visits.marker_of(name) for name in known.columns if name in columns}
        accepted = {*self.accept, *visits.accept}
        changes = {name for name, marker in markers.items() if name == f"{CHANGE}{marker}"}
        accept = [
            *self.accept,
            *(n for n in markers if markers[n] in accepted and n not in changes),
        ]
        cohort = copy(self)
        vars(cohort).update(
            data=data,
            picked=rows if self.picked is None else self.picked[rows],
            time=self.time[rows] - landmark,
            status=self.status[rows],
            entry=None,
            entry_name=None,
            weights=None if self.weights is None else self.weights[rows],
            cluster=None if self.cluster is None else self.cluster[rows],
            labels=visits.labels | self.labels,
            accept=ColumnNames.of(data, accept),
            limits={name: own[rows] for name, own in (limits | known.limits).items()},
            restart=Restart(landmark, self, visits),
            _cleared=None if checked or self._cleared is None else changes,
        )
        return cohort, rows

    def guard(self, columns: Iterable[str]) -> None:
        """Refuse what `check` would find in these columns, unless they are accepted."""
        if (cleared := self._cleared) is None:
            return
        names = dict.fromkeys(column_name(self.data, name) for name in columns)
        due = [name for name in names if name not in cleared and name not in self.accept]
        data = self.data
        for name in self.limits.keys() & due:  # a limit of 99 is no code for unknown
            data = data.assign(**{name: data[name].mask(self.limits[name] != 0)})
        refuse(problem for name in due for problem in column_problems(data, name))
        cleared.update(due)

    @property
    def n_causes(self) -> int:
        """The event, and each competing event."""
        return 1 + len(self.competing_values)

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        """The columns that say when and how follow-up ended."""
        if self.from_dates:
            return (self.time_name, *map(str, self.event_values + self.competing_values))
        return self.time_name, self.event_name

    @property
    def sampled(self) -> Flags:
        """Whether each row is in the study: a weight of zero leaves it out by design."""
        return np.ones(len(self), np.bool_) if self.weights is None else self.weights != 0

    @property
    def enters_late(self) -> bool:
        """Whether anyone enters after time zero."""
        return self.entry is not None and bool((self.entry > 0).any())

    def outcome_gaps(self) -> dict[str, Flags]:
        """The rows that lack an outcome, a weight or a cluster, by the column that is at fault."""
        gaps = {self.time_name: np.isnan(self.time), self.event_name: self.status < 0}
        if self.from_dates and self.start_name:
            unstarted = missing_rows(self.data, self.start_name)
            gaps = {self.start_name: unstarted, self.time_name: np.isnan(self.time) & ~unstarted}
        if self.weights is not None:
            gaps[str(self.weights_name)] = np.isnan(self.weights)
        if self.cluster is not None:
            gaps[str(self.cluster_name)] = self.cluster < 0
        return gaps

    def label(self, column: str) -> str:
        """The name to show for a column."""
        name = find_column(self.data, column) or column
        return self.labels.get(name, name)

    def settings(self) -> dict[str, Any]:
        """The keywords that make this cohort from its data.

        Returns
        -------
        dict
            JSON values, which `Cohort(other_table, **settings)` takes.

        Examples
        --------
        >>> import survmark as sm
        >>> table = {"days": [30, 45, 60], "dead": [1, 0, 1]}
        >>> sm.Cohort(table, time="days", event="dead").settings()["time"]
        'days'
        """
        others = {
            "where": self.where,
            "recode": deepcopy(self.recode),
            "labels": dict(self._own_labels),
        }
        return self.outcome_settings() | {name: value for name, value in others.items() if value}

    def shown_settings(self) -> dict[str, Any]:
        """The `settings` for a report, less any value that could identify a patient."""
        recode = {
            name: changes if changes == self.shareable_recode.get(name) else WITHHELD
            for name, changes in self.recode.items()
        }
        return self.settings() | {"where": self.shown_where, "recode": recode or None}

    def outcome_settings(self) -> dict[str, Any]:
        """The `settings` that define the outcome, and `accept`. They name no patient."""
        outcome = {
            "time": self.time_name,
            "event": self.event_name,
            "event_values": list(self.event_values),
            "competing_values": list(self.competing_values) or None,
            "censored_values": list(self.censored_values) or None,
        }
        if self.from_dates:
            outcome = {
                "event_date": outcome["event_values"],
                "competing_date": outcome["competing_values"],
                "last_contact": self.time_name,
            }
        return (
            outcome
            | {
                "weights": self.weights_name,
                "start": self.start_name,
                "time_unit": self.time_unit,
                "date_order": self.date_order,
            }
            | ({"entry": self.entry_name} if self.entry_name else {})
            | ({"cluster": self.cluster_name} if self.cluster_name else {})
            | ({"accept": list(self.accept)} if self.accept else {})
            | ({"beyond_limit": self.beyond_limit} if self.beyond_limit else {})
        )

    def fingerprint(self, columns: Iterable[str]) -> str:
        """A hash of the outcome, any late entry, the weights and `columns`, over all rows.

        The order of rows and columns, the dtypes, and digits past the seventh do not change it.
        """
        outcome: list[Any] = [
            self.time,
            self.status,
            *([] if self.weights is None else [self.weights]),
            *([self.entry] if self.enters_late else []),
        ]
        return fingerprint(outcome, [get_column(self.data, name) for name in sorted(set(columns))])

    def __len__(self) -> int:
        return len(self.time)

    def __repr__(self) -> str:
        status = np.where(np.isnan(self.time), -1, np.minimum(self.status, 2))
        missing, censored, events, competing = np.bincount(status + 1, minlength=4).tolist()
        parts = [_count(len(self), "row"), _count(events, "event")]
        parts += [_count(competing, "competing event")] * (self.n_causes > 1)
        parts += [f"{censored:,} censored"]
        parts += [f"{missing:,} without an outcome"] * bool(missing)
        parts += [f"follow-up to {np.nanmax(self.time):g} {self.time_unit or ''}".rstrip()]
        if self.entry is not None:
            parts += [f"{np.count_nonzero(self.entry > 0):,} entering late"]
        parts += [f"weighted by {self.weights_name!r}"] * (self.weights is not None)
        if self.cluster is not None:
            n_clusters = np.unique(self.cluster[self.cluster >= 0]).size
            parts += [f"{_count(n_clusters, 'cluster')} of {self.cluster_name!r}"]
        return f"Cohort({', '.join(parts)})"

    def _set_table(
        self,
        data: object,
        where: str | None,
        recode: object,
        labels: object,
        accept: Any,
        beyond_limit: BeyondLimit | None = None,
        date_order: str | None = None,
    ) -> pd.DataFrame:
        """Recode and pick the rows. Returns all of them, recoded."""
        table = as_frame(data)
        if not len(table):
            raise InputError("data has no rows. A cohort needs a row for each subject.")
        changes, own_labels = read_recode(table, recode), _read_labels(table, labels)
        whole = recoded(table if _COPY_ON_WRITE else table.copy(), changes)
        sides: Sides = {}
        if beyond_limit is not None:
            check_choice("beyond_limit", beyond_limit, ("limit", "impute"))
            whole, sides = read_limits(whole, whole.columns, keep_bands=True)
        frame, picked, shown_where, accept = whole, None, None, ColumnNames.of(whole, accept)
        if where is not None:
            condition = Condition.of(ranked_frame(whole, sides), where, date_order)
            refuse(p for p in condition.problems(accept) if p.column not in sides)
            picked, shown_where = np.flatnonzero(condition.rows), condition.shown()
            frame, sides = take_rows(frame, picked), {n: own[picked] for n, own in sides.items()}
        vars(self).update(
            data=frame,
            row_labels=(data if isinstance(data, pd.DataFrame) else table).index,
            picked=picked,
            flow=Flow(tuple(source.left_out(table)), len(table), len(table) - len(frame)),
            where=where,
            shown_where=shown_where,
            recode=changes,
            shareable_recode=shareable(table, picked, changes),
            labels=source.labels(table) | own_labels,
            accept=accept,
            beyond_limit=beyond_limit,
            limits=sides,
            _own_labels=own_labels,
            _cleared=set(),
        )
        return whole

    def _set_outcome(
        self, outcome: Outcome, time: str, event: str, weights: str | None, entry: str | None = None
    ) -> None:
        if limited := self.limits.keys() & {time, event, weights, entry}:
            raise InputError(
                f"Column {min(limited)!r} has cells such as >5, but beyond_limit is for "
                "predictors. Give each subject's follow-up and weight as a number."
            )
        vars(self).update(
            outcome.coding._asdict(),
            time=outcome.time,
            status=outcome.status,
            entry=outcome.entry,
            entry_name=entry,
            time_unit=outcome.unit,
            weights=None if weights is None else _read_weights(self.data, weights),
            time_name=time,
            event_name=event,
            weights_name=weights,
            cluster=None,
            cluster_name=None,
        )

    def _refuse_repeats(self) -> None:
        """Rows with no part of an outcome, such as those of other forms, repeat nobody."""
        rows = np.flatnonzero((self.status >= 0) | ~np.isnan(self.time))
        refuse(
            [repeated_patients(self.data, rows, self.outcome_columns, self.accept, self.cluster)]
        )

    def refuse_split_patients(self) -> None:
        """When no row is usable: a patient's values may stand in different rows, as in REDCap."""
        rows = np.arange(len(self))
        refuse([repeated_patients(self.data, rows, self.outcome_columns, self.accept)])

    def _require_an_event(self) -> None:
        usable = (self.status == 1) & ~np.isnan(self.time)
        if (usable if self.weights is None else usable & (self.weights > 0)).any():
            return
        self.refuse_split_patients()
        weighted = f" and a weight above zero in {self.weights_name!r}" * (self.weights is not None)
        if self.from_dates:
            raise InputError(
                f"No row has a date in both {self.start_name!r} and {self.event_values[0]!r}"
                f"{weighted}, before any competing event, so there is nothing to predict."
            )
        raise InputError(
            f"No row with an event has a time in {self.time_name!r}{weighted}, so there is "
            "nothing to predict. Is it filled in only for the other subjects?"
            + " If the events have their own column of dates, name the two as event_date and "
            "last_contact (--event-date, --last-contact)." * (self.start_name is not None)
        )


class _Roles:
    """Finds the column for each argument, and gives no column two roles."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self._frame = frame
        self._taken: dict[str, str] = {}

    def one(self, role: str, typed: object) -> str:
        if not isinstance(typed, str):
            raise InputError(f"{role} is a {type(typed).__name__}, but must be a column's name.")
        name = column_name(self._frame, typed)
        if name in self._taken:
            raise InputError(
                f"{self._taken[name]} and {role} are both {name!r}. Each needs its own column."
            )
        self._taken[name] = role
        return name

    def optional(self, role: str, typed: object) -> str | None:
        return None if typed is None else self.one(role, typed)

    def several(self, role: str, typed: object) -> tuple[str, ...]:
        names = () if typed is None else tuple(self.one(role, t) for t in one_or_many(typed))
        if len(names) > MAX_STATUS_VALUES or not (names or role == "competing_date"):
            raise InputError(f"{role} must name from 1 to {MAX_STATUS_VALUES} columns.")
        return names


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _check_outcome_form(
    from_dates: bool, time: object, event: object, values: Iterable[object], *dates: object
) -> None:
    """Refuse an outcome that is given in neither way in full, or in both."""
    if from_dates and any(part is not None for part in (time, event, *values)):
        raise InputError(
            "event_date, last_contact and competing_date stand in place of time, event and the "
            "event's values. Give the outcome in one way only."
        )
    names = ("start", "event_date", "last_contact") if from_dates else ("time", "event")
    given = zip(names, dates if from_dates else (time, event), strict=True)
    if lacking := [f"{n} (--{n.replace('_', '-')})" for n, value in given if value is None]:
        raise InputError(
            f"The outcome needs {' and '.join(lacking)}. Name its columns as time and event, or as "
            "start, event_date and last_contact. `survmark check` suggests them."
        )


def _check_clock(time_unit: str | None, date_order: str | None, start: str | None) -> None:
    if time_unit is not None:
        check_choice("time_unit", time_unit, DAYS_PER_UNIT)
    if date_order is not None:
        check_choice("date_order", date_order, ("dmy", "mdy"))
        if start is None:
            raise InputError("date_order is for dates: give start as well, or leave it out.")


def _read_labels(frame: pd.DataFrame, labels: object) -> dict[str, str]:
    if labels is None:
        return {}
    if not isinstance(labels, Mapping) or not all(
        isinstance(text, str) and 0 < len(text.strip()) <= _MAX_LABEL for text in labels.values()
    ):
        raise InputError(
            f"labels is {labels!r:.60}, but must give columns a text of at most {_MAX_LABEL} "
            "characters, as in {'bili': 'Bilirubin (mg/dL)'}."
        )
    return {column_name(frame, name): " ".join(text.split()) for name, text in labels.items()}


def _read_weights(frame: pd.DataFrame, name: str) -> Floats:
    weights = numeric_column(frame, name).copy()
    if (rows := np.flatnonzero(weights < 0)).size:
        raise InputError(
            f"The weights column {name!r} is negative in {describe_rows(frame, rows)} "
            f"({show(weights[rows].tolist(), 3)}). Sampling weights must be zero or more."
        )
    return weights
