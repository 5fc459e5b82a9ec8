"""The subjects of a study: their data, follow-up, outcome and sampling weights."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from survmark.arguments import one_or_many
from survmark.arrays import Codes, Floats
from survmark.data.cells import show
from survmark.data.columns import (
    as_frame,
    describe_rows,
    get_column,
    numeric_column,
    require_columns,
)
from survmark.data.dates import days_between, holds_dates
from survmark.data.fingerprint import fingerprint
from survmark.data.status import Value, read_status
from survmark.errors import InputError, check_choice
from survmark.time_units import DAYS_PER_UNIT

_COPY_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Cohort:
    """Subjects, one per row, with a right-censored outcome. Checked once, then immutable.

    Rows with gaps are kept: `time` and `weights` are NaN there, and `status` is -1. Otherwise
    `status` is 0 for censored, 1 for the event, and 2, 3, ... for each of `competing_values`.

    Parameters
    ----------
    data : DataFrame or dict
        A pandas or polars frame, or a dict of arrays.
    time : str
        The column of follow-up times; with `start`, of the dates on which follow-up ended.
    event : str
        The column that says how follow-up ended.
    event_values : value or list, optional
        Its values that are events. Only 0/1 and true/false columns can do without.
    competing_values : value or list, optional
        Its values that are competing events, each a cause of its own.
    censored_values : value or list, optional
        Its values that mean censoring. Needed if more than one is left over.
    weights : str, optional
        The column of sampling weights.
    start : str, optional
        The column of dates on which follow-up began.
    time_unit : {"days", "weeks", "months", "years"}, optional
        The unit of `time`, or the unit to convert dates and durations to (by default, days).
    date_order : {"dmy", "mdy"}, optional
        For dates such as 03/04/2020.
    accept : str or list of str, optional
        Columns that are right as they stand, whatever a check suspects of them.

    Raises
    ------
    InputError
        If a column is missing, or the times, statuses or weights are invalid or ambiguous.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> len(pbc)
    418
    """

    data: pd.DataFrame
    row_labels: "pd.Index[Any]"
    """The index of the pandas frame given, which `data` replaces by positions."""
    time: Floats
    status: Codes
    weights: Floats | None
    time_name: str
    event_name: str
    weights_name: str | None
    start_name: str | None
    time_unit: str | None
    date_order: str | None
    event_values: tuple[Value, ...]
    competing_values: tuple[Value, ...]
    censored_values: tuple[Value, ...]
    accept: tuple[str, ...]

    def __init__(
        self,
        data: object,
        *,
        time: str,
        event: str,
        event_values: object = None,
        competing_values: object = None,
        censored_values: object = None,
        weights: str | None = None,
        start: str | None = None,
        time_unit: str | None = None,
        date_order: str | None = None,
        accept: str | Iterable[str] | None = None,
    ) -> None:
        frame = as_frame(data)
        if not _COPY_ON_WRITE:
            frame = frame.copy()
        _check_roles(frame, {"time": time, "event": event, "weights": weights, "start": start})
        accepted = () if accept is None else tuple(one_or_many(accept))
        require_columns(frame, accepted)
        if time_unit is not None:
            check_choice("time_unit", time_unit, DAYS_PER_UNIT)
        if date_order is not None:
            check_choice("date_order", date_order, ("dmy", "mdy"))
            if start is None:
                raise InputError("date_order is for dates: give start as well, or leave it out.")
        follow_up, time_unit = _read_time(frame, time, start, time_unit, date_order)
        status, coding = read_status(frame, event, event_values, competing_values, censored_values)
        sampling = None if weights is None else _read_weights(frame, weights)
        usable = (status == 1) & ~np.isnan(follow_up)
        if not (usable if sampling is None else usable & (sampling > 0)).any():
            raise InputError(
                f"No row with an event has a time in {time!r}"
                f"{f' and a weight above zero in {weights!r}' if weights else ''}, so there is "
                "nothing to predict. Is it filled in only for the other subjects?"
            )
        vars(self).update(
            coding._asdict(),
            data=frame,
            row_labels=(data if isinstance(data, pd.DataFrame) else frame).index,
            time=follow_up,
            status=status,
            weights=sampling,
            time_name=time,
            event_name=event,
            weights_name=weights,
            start_name=start,
            time_unit=time_unit,
            date_order=date_order,
            accept=accepted,
        )

    @property
    def n_causes(self) -> int:
        """The event, and each competing event."""
        return 1 + len(self.competing_values)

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
        return {
            "time": self.time_name,
            "event": self.event_name,
            "event_values": list(self.event_values),
            "competing_values": list(self.competing_values) or None,
            "censored_values": list(self.censored_values) or None,
            "weights": self.weights_name,
            "start": self.start_name,
            "time_unit": self.time_unit,
            "date_order": self.date_order,
        } | ({"accept": list(self.accept)} if self.accept else {})

    def fingerprint(self, columns: Iterable[str]) -> str:
        """A hash of the outcome, the weights and `columns`, over all rows.

        The order of rows and columns, the dtypes, and digits past the seventh do not change it.
        """
        outcome: list[Any] = [
            self.time,
            self.status,
            *([] if self.weights is None else [self.weights]),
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
        parts += [f"weighted by {self.weights_name!r}"] * (self.weights is not None)
        return f"Cohort({', '.join(parts)})"


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _check_roles(frame: pd.DataFrame, roles: dict[str, str | None]) -> None:
    taken: dict[str, str] = {}
    for role, name in roles.items():
        if name is None and role in ("weights", "start"):
            continue
        if not isinstance(name, str):
            raise InputError(f"{role} is a {type(name).__name__}, but must be a column's name.")
        if taken.setdefault(name, role) != role:
            raise InputError(
                f"{taken[name]} and {role} are both {name!r}. Each needs its own column."
            )
    require_columns(frame, taken)
    if not len(frame):
        raise InputError("data has no rows. A cohort needs a row for each subject.")


def _read_time(
    frame: pd.DataFrame, name: str, start: str | None, unit: str | None, date_order: str | None
) -> tuple[Floats, str | None]:
    """Follow-up, and its unit."""
    if start is not None:
        unit = unit or "days"
        time = days_between(frame, start, name, date_order) / DAYS_PER_UNIT[unit]
    else:
        try:
            time = numeric_column(frame, name) + 0.0  # a copy, and without -0.0
        except InputError:
            if pd.api.types.infer_dtype(frame[name]).startswith("timedelta"):
                unit = unit or "days"
                days = pd.to_timedelta(frame[name]) / pd.Timedelta(days=1)
                time = np.asarray(days / DAYS_PER_UNIT[unit], dtype=np.float64)
            elif holds_dates(frame, name):
                raise InputError(
                    f"The time column {name!r} holds dates, not lengths of follow-up. Name the "
                    "column of dates on which follow-up began with start (--start)."
                ) from None
            else:
                raise
    if (rows := np.flatnonzero(time < 0)).size:
        problem = f"is before {start!r}" if start else "is negative"
        raise InputError(
            f"The time column {name!r} {problem} in {describe_rows(rows)} "
            f"({show(frame[name].iloc[rows].tolist(), 3)}). Follow-up must be zero or more: "
            "correct these cells, or empty them if the time is unknown."
        )
    return time, unit


def _read_weights(frame: pd.DataFrame, name: str) -> Floats:
    weights = numeric_column(frame, name).copy()
    if (rows := np.flatnonzero(weights < 0)).size:
        raise InputError(
            f"The weights column {name!r} is negative in {describe_rows(rows)} "
            f"({show(weights[rows].tolist(), 3)}). Sampling weights must be zero or more."
        )
    return weights
