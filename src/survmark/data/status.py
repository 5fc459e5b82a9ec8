"""From a status column, however it is coded, to censored, event and competing events."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from survmark.arguments import one_or_many
from survmark.arrays import Codes, Indices
from survmark.data.cells import Value, distinct, plain, show
from survmark.data.checks.outcome import reversed_flag
from survmark.data.columns import get_column, usual_spellings
from survmark.data.spelling import spelling_keys
from survmark.errors import InputError, warn
from survmark.files import source

MAX_STATUS_VALUES = 100


class Coding(NamedTuple):
    """The status values of each kind. As in Python, True is 1 and False is 0."""

    event_values: tuple[Value, ...]
    competing_values: tuple[Value, ...]
    censored_values: tuple[Value, ...]


def read_status(
    frame: pd.DataFrame,
    name: str,
    events: object,
    competing: object,
    censored: object,
    table: pd.DataFrame,
) -> tuple[Codes, Coding]:
    """Each row's status (-1 missing, 0 censored, 1 event, 2.. competing), and the coding used.

    `table` is the whole of which `frame` may be some rows. A value named need only occur in it.
    """
    codes, cells = distinct(get_column(frame, name))
    if len(cells) > MAX_STATUS_VALUES:
        raise InputError(
            f"The event column {name!r} has {len(cells):,} different values ({show(cells)}), but a "
            f"status has at most {MAX_STATUS_VALUES}. Are time and event the wrong way round?"
        )
    given = Coding(*map(_as_values, Coding._fields, (events, competing, censored)))
    values = _in_one_spelling(codes, cells, given)
    # A pandas categorical can list values that no row has.
    found = [value for code, value in enumerate(values) if value != "" and code in codes]
    known = found
    if len(table) > len(frame):
        known = _in_one_spelling(*distinct(get_column(table, name)), given)
    try:
        coding = _resolve(
            name, source.labels(frame).get(name, ""), list(dict.fromkeys(found)), known, given
        )
    except InputError as error:
        raise InputError(f"{_describe(name, codes, values)} {error}") from None
    status = dict.fromkeys(coding.censored_values, 0) | dict.fromkeys(coding.event_values, 1)
    status |= {value: code for code, value in enumerate(coding.competing_values, start=2)}
    by_code = np.array([status.get(value, -1) for value in (*values, "")], dtype=np.int8)
    return by_code.take(codes), coding


def _in_one_spelling(codes: Indices, cells: list[Any], given: Coding) -> list[Value]:
    """The cells, spelled as they are named. Two spellings that are both named stay apart."""
    values = [plain(cell) for cell in cells]
    named = [value for values in given for value in values if isinstance(value, str)]
    if not named:
        return usual_spellings(codes, cells)
    keys = spelling_keys([*named, *(value for value in values if isinstance(value, str))])
    as_named = {keys[text]: text for text in named}
    usual = usual_spellings(codes, cells)
    return [
        value if value in named or not isinstance(value, str) else as_named.get(keys[value], common)
        for value, common in zip(values, usual, strict=True)
    ]


def _as_values(argument: str, given: Any) -> tuple[Value, ...]:
    if given is None:
        return ()
    values = tuple(map(plain, one_or_many(given)))
    if not values and argument == "event_values":
        raise InputError("event_values is empty. Name the values that are events.")
    if ("" in values and argument != "censored_values") or len(values) > MAX_STATUS_VALUES:
        raise InputError(
            f"{argument} is {show(list(values))}, but must name at most {MAX_STATUS_VALUES} values "
            "of the event column. Only censored_values can name a blank."
        )
    return values


def _resolve(
    name: str, description: str, found: list[Value], known: list[Value], given: Coding
) -> Coding:
    """Complete the coding, where that takes no guess."""
    if not given.event_values:
        if any(set(values) - {""} for values in given) or not set(found) <= {0, 1}:
            raise InputError(
                "Say which of them are events with event_values (--event-values), and name any "
                "competing events with competing_values. Only 0/1 and true/false need no word."
            )
        if flag := reversed_flag(name, description):
            raise InputError(f"It {flag.problem}. {flag.remedy}")
        given = Coding((1,), (), (0, *given.censored_values))
    named = [value for values in given for value in values]
    if twice := [value for value in dict.fromkeys(named) if named.count(value) > 1]:
        raise InputError(
            f"{show(twice)} is named twice in event_values, competing_values and censored_values. "
            "Name each value once."
        )
    left = [value for value in found if value not in named]
    for argument, values in given._asdict().items():
        # With every value accounted for, an absent one is no slip: a small cohort may lack it.
        absent = [value for value in values if value not in (*known, "")]
        if absent and (left or not given.censored_values):
            raise InputError(
                f"{argument} names {show(absent)}, which never occurs. Check the spelling. If this "
                "cohort just has no such rows, name all the other values, with censored_values too."
            )
    if not set(given.event_values) & set(found):
        raise InputError(
            f"No row has an event ({show(list(given.event_values))}), so there is nothing to "
            "predict. Check event and event_values."
        )
    if len(left) > (0 if given.censored_values else 1):
        raise InputError(
            f"That leaves {show(left, 20)} unexplained. Name each in censored_values "
            "(--censored-values), competing_values or event_values: a competing event must not "
            "count as censoring by accident."
        )
    if absent := [v for v in given.event_values + given.competing_values if v not in known]:
        warn(f"No row of the event column {name!r} has the status {show(absent)}.")
    return given._replace(censored_values=given.censored_values + tuple(left))


def _describe(name: str, codes: Indices, values: list[Value]) -> str:
    counts: dict[Value, int] = {}
    for value, count in zip(values, np.bincount(codes + 1)[1:], strict=False):
        if count and value != "":
            counts[value] = counts.get(value, 0) + count
    listed = ", ".join(
        f"{value!r} ({counts[value]} row{'s' * int(counts[value] != 1)})"
        for value in sorted(counts, key=str)
    )
    return f"The event column {name!r} holds {listed or 'no values'}."
