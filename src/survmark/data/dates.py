"""Follow-up from a start and an end date, in the forms that people type."""

import re
from datetime import UTC, date, datetime, time, timedelta

import numpy as np
import pandas as pd

from survmark.arrays import Floats
from survmark.data.cells import distinct, label, show
from survmark.data.columns import describe_rows, get_column
from survmark.errors import InputError

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: month
    for month, name in enumerate(_MONTH_NAMES.split(), start=1)
    for length in (3, 4, len(name))
}
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_CLOCK = r"(?:[ ,:t]+(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d))? ?(?P<half>am|pm)?)?"
_FORMS = [
    re.compile(form + _CLOCK)
    for form in (
        r"(?P<year>\d{4})[-/. ]+(?P<month>\d\d?|[a-z]+)[-/. ]+(?P<day>\d\d?)",
        rf"(?P<first>\d\d?)[-/. ]+(?P<second>\d\d?)[-/. ]+{_YEAR}",
        rf"{_DAY}[-/. ]*(?P<month>[a-z]+)[-/., ]*{_YEAR}",
        rf"(?P<month>[a-z]+)[-/. ]*{_DAY}[-/., ]+{_YEAR}",
    )
]
_ISO = re.compile(r"\d{4}-\d\d-\d\d|(?:19|20)\d{6}$")
_YEAR_COULD_LEAD = re.compile(r"\d\d-\d\d-\d\d(?!\d)")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS_PER_DAY = 86_400


def days_between(frame: pd.DataFrame, start: str, end: str, date_order: str | None) -> Floats:
    """Days from `start` to `end`, NaN where either is missing.

    Without `date_order`, day and month are taken in the one order that makes every cell of both
    columns a date. If both orders do, and they disagree, the dates are refused.
    """
    orders = [date_order] if date_order else ["dmy", "mdy"]
    seconds = {name: _read_column(frame, name, orders) for name in (start, end)}
    both = np.concatenate([seconds[start], seconds[end]], axis=1)
    failures = np.isinf(both).sum(axis=1)
    best = int(failures.argmin())
    for name, readings in seconds.items():
        if (bad := np.flatnonzero(np.isinf(readings[best]))).size:
            raise InputError(
                f"Column {name!r} must hold dates, but has {show(frame[name].iloc[bad].tolist())} "
                f"in {describe_rows(bad)}. Write every date in one order, best as 2020-01-31, and "
                "leave unknown dates empty. If the follow-up is already a number, leave out start."
            )
    for name, readings in seconds.items():
        unsure = np.abs(readings[0] - readings[-1]) > 0
        if not failures.any() and (bad := np.flatnonzero(unsure)).size:
            raise InputError(
                f"Column {name!r} has {show(frame[name].iloc[bad].tolist(), 3)} in "
                f"{describe_rows(bad)}, where the order of day and month is ambiguous. Give "
                "date_order (--date-order) as 'dmy' or 'mdy', or write dates as 2020-01-31."
            )
    days: Floats = (seconds[end][best] - seconds[start][best]) / _SECONDS_PER_DAY
    return days


def holds_dates(frame: pd.DataFrame, name: str) -> bool:
    """Whether the column's first value is a date, and not merely a number."""
    column = get_column(frame, name)
    if column.dtype.kind in "biufmM":
        return column.dtype.kind == "M"
    return any(
        not label(cell).isdigit() and np.isfinite(_read_cell(cell, order))
        for cell in column.dropna().head(1)
        for order in ("dmy", "mdy")
    )


def _read_column(frame: pd.DataFrame, name: str, orders: list[str]) -> Floats:
    """Seconds since 1970, a row for each order: NaN where missing, inf where not a date."""
    column = get_column(frame, name)
    if column.dtype.kind == "M":
        moments = pd.to_datetime(column, utc=True).dt.as_unit("us").dt.tz_localize(None).to_numpy()
        seconds = (moments - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return np.tile(seconds, (len(orders), 1))
    codes, cells = distinct(column)
    if len(orders) > 1 and cells and all(_YEAR_COULD_LEAD.match(label(cell)) for cell in cells):
        raise InputError(
            f"Column {name!r} has {show(cells, 3)}, where it is ambiguous which part is the year. "
            "Give date_order (--date-order) as 'dmy' or 'mdy', or write dates as 2020-01-31."
        )
    table = np.array([[_read_cell(cell, order) for cell in cells] + [np.nan] for order in orders])
    return table[:, codes]


def _read_cell(cell: object, order: str) -> float:
    if isinstance(cell, datetime):
        moment = cell
    elif isinstance(cell, date):
        moment = datetime.combine(cell, time())
    elif not (text := label(cell)):
        return np.nan
    else:
        try:
            moment = _parse(text, order)
        except ValueError:
            return np.inf
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / timedelta(seconds=1)


def _parse(text: str, order: str) -> datetime:
    """A whole date. General parsers will not do: they guess the order and fill in missing parts."""
    match = next(filter(None, (form.fullmatch(text.lower()) for form in _FORMS)), None)
    if match is None:
        return datetime.fromisoformat(text if _ISO.match(text) else "")
    parts = match.groupdict()
    if "first" in parts:
        pair = match.group("first", "second")
        parts["day"], parts["month"] = pair if order == "dmy" else pair[::-1]
    year = int(parts["year"])
    if len(parts["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # as POSIX strptime
    hour, minute, second = (int(parts[part] or 0) for part in "hms")
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    month = _MONTHS.get(parts["month"]) or int(parts["month"])
    return datetime(year, month, int(parts["day"]), hour, minute, second)
