"""Follow-up from a start and an end date, in the forms that people type."""

import re
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from survmark.arrays import Floats
from survmark.data.cells import distinct, label, show
from survmark.data.columns import describe_rows, get_column
from survmark.errors import InputError

# Every format is spelled out: pandas would otherwise guess the order and fill in missing parts.
_ORDERS = {"dmy": "%d %m", "mdy": "%m %d"}
_NAMED_MONTHS = ("%d %b", "%d %B", "%b %d", "%B %d")
_YEAR_FIRST = ("%Y %m %d", "%Y %b %d", "%Y %B %d")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", " %H:%M %p")
_SEPARATOR = re.compile(
    r"(?<=\d)(?:st|nd|rd|th)[-/., ]*|(?<=sep)t(?!e)[-/., ]*"  # the ends of "13th" and "Sept"
    r"|[-/., ]+|(?<=\d)t(?=\d)|(?<=\d)(?=[a-z])|(?<=[a-z])(?=\d)"
)
_BEFORE_CLOCK = re.compile(r"^(\w+ \w+ \w+):")  # as in SAS's 13FEB2020:10:30
_ISO = re.compile(r"\d{4}-\d\d-\d\d|(?:19|20)\d{6}$")
_YEAR_COULD_LEAD = re.compile(r"\d\d-\d\d-\d\d(?!\d)")
_SECONDS_PER_DAY = 86_400


def days_between(frame: pd.DataFrame, start: str, end: str, date_order: str | None) -> Floats:
    """Days from `start` to `end`, NaN where either is missing.

    Without `date_order`, day and month are taken in the one order that makes every cell of both
    columns a date. If both orders do, and they disagree, the dates are refused.
    """
    orders = [date_order] if date_order else list(_ORDERS)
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
    texts = [text for text in map(label, column.dropna().head(1)) if not text.isdigit()]
    return any(np.isfinite(_parse(texts, order)).any() for order in _ORDERS)


def _read_column(frame: pd.DataFrame, name: str, orders: list[str]) -> Floats:
    """Seconds since 1970, a row for each order: NaN where missing, inf where not a date."""
    column = get_column(frame, name)
    if column.dtype.kind == "M":
        return np.tile(_seconds(column), (len(orders), 1))
    codes, cells = distinct(column)
    texts = [label(cell) for cell in cells]  # a date or datetime object prints as ISO 8601
    if len(orders) > 1 and texts and all(map(_YEAR_COULD_LEAD.match, texts)):
        raise InputError(
            f"Column {name!r} has {show(cells, 3)}, where it is ambiguous which part is the year. "
            "Give date_order (--date-order) as 'dmy' or 'mdy', or write dates as 2020-01-31."
        )
    return np.array([_parse([*texts, ""], order) for order in orders])[:, codes]


def _parse(texts: list[str], order: str) -> Floats:
    """Seconds since 1970: NaN for a blank, inf for what is not a whole date."""
    seconds = _seconds([text if _ISO.match(text) else None for text in texts], "ISO8601")
    left = np.flatnonzero(np.isnan(seconds) & np.array(list(map(bool, texts)), dtype=bool))
    spaced = (_SEPARATOR.sub(" ", texts[row].lower()) for row in left)
    # The leading sign keeps pandas from reading "today" and "now", which it does in any format.
    words = np.array(["@" + _BEFORE_CLOCK.sub(r"\1 ", text) for text in spaced], dtype=object)
    days = [f"{day} {year}" for day in (_ORDERS[order], *_NAMED_MONTHS) for year in ("%Y", "%y")]
    for clock, day in product(_CLOCKS, (*days, *_YEAR_FIRST)):
        if left.size:
            seconds[left] = _seconds(words, f"@{day}{clock}")
            unread = np.isnan(seconds[left])
            left, words = left[unread], words[unread]
    seconds[left] = np.inf
    return seconds


def _seconds(cells: Any, form: str | None = None) -> Floats:
    moments = pd.DatetimeIndex(pd.to_datetime(cells, format=form, utc=True, errors="coerce"))
    since = moments.as_unit("us").tz_localize(None).to_numpy() - np.datetime64(0, "s")
    return np.asarray(since / np.timedelta64(1, "s"))
