"""Every check over a whole table, with what each column holds."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from survmark.arrays import Floats
from survmark.data.cells import distinct, label, number
from survmark.data.checks import column_problems
from survmark.data.checks.codes import may_hold_codes, names_an_age
from survmark.data.checks.outcome import impossible_dates, reversed_flag, undated_deaths
from survmark.data.checks.repeats import copied_rows, id_columns, repeated_patients
from survmark.data.checks.roles import likely_outcome, statuses
from survmark.data.columns import missing_rows, take_rows, text_among_numbers, usual_spellings
from survmark.data.conditions import Condition
from survmark.data.dates import EXCEL_1970, date_readings, holds_dates
from survmark.data.entry import entry_in_another_unit, entry_problems
from survmark.data.outcome import OutcomeReader
from survmark.data.problem import Problem
from survmark.data.recoding import read_recode, recoded
from survmark.data.spelling import name_words
from survmark.errors import InputError, collect_warnings
from survmark.files import source

_NAMED_AS_DATE = re.compile(r"\b(?:date|datum|fecha|dob|dod)\b|(?:date|dt)$|^date")
_NAMED_AS_MOMENT = re.compile(
    r"enrol|entry|start|random|diagnos|surgery|seen|contact|visit|died|death"
)
_MOST_LEVELS = 50
_LEVELS_SHOWN = 6
_FIRST_ROWS = 1000
_BLOCK_CELLS = 2_000_000


class Contents(NamedTuple):
    """What one column holds."""

    column: str
    label: str
    kind: str
    values: str
    gaps: int


@dataclass(frozen=True)
class Survey:
    """What `check` finds."""

    n_rows: int
    left_out: list[str]
    contents: list[Contents]
    problems: list[Problem]
    identifier: str | None
    outcome: dict[str, Any]
    """The likely keywords of `Cohort` for the outcome."""
    times: Floats | None
    """The follow-up by that outcome, after the likely remedies, if it can be read."""

    @classmethod
    def of(cls, frame: pd.DataFrame, accept: Collection[str]) -> Self:
        """Check every column that is not accepted."""
        labels, named = source.labels(frame), id_columns(frame)
        plain = {name: text for name, text in _measurements(frame) if name not in named}
        kinds = dict.fromkeys(frame.columns, "number") | dict.fromkeys(named, "identifier")
        kinds |= {
            name: _kind(frame, name) for name in kinds if not (name in plain or name in named)
        }
        dates = [name for name, kind in kinds.items() if kind == "date"]
        seconds, unread = date_readings(frame, dates, None)
        outcome = likely_outcome(frame, kinds, labels)
        rows, ends = np.arange(len(frame)), [outcome.get("time", ""), outcome.get("event", "")]
        repeats = repeated_patients(frame, rows, ends, accept)
        found = [repeats or (None if named else copied_rows(frame)), *unread]
        for name, kind in kinds.items():
            if kind == "date":
                found.append(impossible_dates(frame, name, seconds[name]))
            elif kind in ("number", "category") and name not in plain:
                found.append(text_among_numbers(frame, name))
                found += column_problems(frame, name, is_time=name == outcome.get("time"))
        problems = [one for one in found if one is not None and one.column not in accept]
        with collect_warnings(quiet=True):
            mended = _mended(frame, problems)
            if mended is not frame:
                outcome = likely_outcome(mended, kinds, labels)
            times, further = _try_outcome(mended, outcome, labels)
        problems += [one for one in further if one not in problems and one.column not in accept]
        contents = [
            Contents(
                name,
                labels.get(name, ""),
                kind,
                *(plain.get(name) or _values(frame, name, kind, seconds)),
            )
            for name, kind in kinds.items()
        ]
        identifier = repeats.column if repeats else next(iter(named), None)
        return cls(
            len(frame), source.left_out(frame), contents, problems, identifier, outcome, times
        )


def mends(problems: list[Problem]) -> dict[str, Any]:
    """The likely remedies together, as keywords of `Cohort`. Codes for unknown are recoded."""
    recode: dict[str, dict[Any, Any]] = {}
    settings: dict[str, Any] = {}
    for problem in problems:
        for name, codes in problem.mend.get("missing", {}).items():
            recode.setdefault(name, {}).update(dict.fromkeys(codes))
        for name, changes in problem.mend.get("recode", {}).items():
            recode.setdefault(name, {}).update(changes)
        settings |= {key: problem.mend[key] for key in problem.mend.keys() - {"missing", "recode"}}
    return settings | ({"recode": recode} if recode else {})


def _mended(frame: pd.DataFrame, problems: list[Problem]) -> pd.DataFrame:
    settings = mends(problems)
    frame = recoded(frame, read_recode(frame, settings.get("recode")))
    if "where" in settings:
        return take_rows(frame, np.flatnonzero(Condition.of(frame, settings["where"]).rows))
    return frame


def _try_outcome(
    frame: pd.DataFrame, outcome: dict[str, Any], labels: dict[str, str]
) -> tuple[Floats | None, list[Problem]]:
    """Read the likely outcome, as `Cohort` would."""
    reader = OutcomeReader(frame, outcome.get("time_unit"), None, set(frame.columns))
    reader, followed = replace(reader, entry=outcome.get("entry")), None
    time, event, start = (outcome.get(role) for role in ("time", "event", "start"))
    found: list[Problem | None] = []
    times = None
    if event and set(values := statuses(frame[event])) <= {0, 1}:
        found.append(reversed_flag(event, labels.get(event, ""), len(frame)))
    try:
        if start and (died := outcome.get("event_date")):
            followed = reader.from_dates(start, (died,), (), outcome["last_contact"])
            times = followed.time
            found.append(undated_deaths(frame, died, followed.status, outcome.values()))
        elif time and event:
            coding = outcome.get("event_values", values), None, outcome.get("censored_values")
            followed = reader.from_status(time, event, start, *coding)
            times = followed.time
            if "event_values" in outcome or len(values) == 1:
                found += replace(reader, accept=()).status_problems(followed, time, event, start)
    except InputError:
        found += _negative_times(frame, reader, outcome)
    if followed and followed.entry is not None:
        used = ~np.isnan(followed.time)
        found += entry_problems(frame, outcome["entry"], followed.entry, followed.time, used, start)
        if start is None:
            found += [entry_in_another_unit(outcome["entry"], followed.entry, followed.time, used)]
    return None if times is None else times[~np.isnan(times)], [
        problem for problem in found if problem is not None
    ]


def _negative_times(
    frame: pd.DataFrame, reader: OutcomeReader, outcome: dict[str, Any]
) -> Iterator[Problem | None]:
    start = outcome.get("start")
    ends = [outcome[role] for role in ("time", "event_date", "last_contact") if role in outcome]
    if start is not None:
        dates, unread = date_readings(frame, [start, *ends], None)
        for name in () if unread else ends:
            yield reader.negative_times(dates[name] - dates[start], name, start)
    elif ends and frame[ends[0]].dtype.kind in "if":
        yield reader.negative_times(frame[ends[0]].to_numpy(float, na_value=np.nan), ends[0])


def _measurements(frame: pd.DataFrame) -> Iterator[tuple[str, tuple[str, int]]]:
    """The columns of plain numbers with nothing suspect, and their `_values`, many at a time."""
    names = [
        name
        for name, dtype in zip(frame.columns.tolist(), frame.dtypes.tolist(), strict=True)
        if dtype in (np.float64, np.int64) and isinstance(dtype, np.dtype)
        if not names_an_age(name)
        if not (_NAMED_AS_DATE.search(words := name_words(name)) or _NAMED_AS_MOMENT.search(words))
    ]
    size = max(1, _BLOCK_CELLS // len(frame))
    for block in (names[at : at + size] for at in range(0, len(names), size)):
        values = frame[block].to_numpy(np.float64).T
        first = np.sort(values[:, :_FIRST_ROWS])
        is_varied = np.count_nonzero(first[:, 1:] > first[:, :-1], axis=1) >= _LEVELS_SHOWN
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        gaps = np.isnan(values).sum(axis=1)
        for j in np.flatnonzero(is_varied & ~may_hold_codes(values)):
            yield block[j], (f"{low[j]:.6g} to {high[j]:.6g}", int(gaps[j]))


def _kind(frame: pd.DataFrame, name: str) -> str:
    column = frame[name]
    if (first := column.head(_FIRST_ROWS).dropna()).size < min(len(column), _FIRST_ROWS):
        first = column.dropna().head(_FIRST_ROWS)
    if not first.size:
        return "empty"
    if column.dtype.kind in "bmM":
        return {"b": "category", "m": "duration", "M": "date"}[column.dtype.kind]
    try:
        cells = distinct(first)[1]
    except InputError:
        return "other"
    is_plain = column.dtype.kind in "iuf"
    if not is_plain and holds_dates(frame, name):
        return "date"
    numbers = np.asarray(cells if is_plain else list(map(number, cells)), dtype=np.float64)
    if isinstance(column.dtype, pd.CategoricalDtype) or 2 * np.isnan(numbers).sum() > len(cells):
        return "category" if len(cells) <= max(_MOST_LEVELS, len(first) / 5) else "text"
    words = name_words(name)
    is_recent = np.nanmedian(numbers) > EXCEL_1970  # so no length of follow-up
    if _NAMED_AS_DATE.search(words) or (is_recent and _NAMED_AS_MOMENT.search(words)):
        seconds = date_readings(first.to_frame(), [name], "dmy")[0][name]
        if 2 * np.isnan(seconds).sum() < seconds.size:
            return "date"
    return "number"


def _values(
    frame: pd.DataFrame, name: str, kind: str, seconds: dict[str, Floats]
) -> tuple[str, int]:
    """A column's range or commonest levels, and its number of gaps."""
    column = frame[name]
    if kind in ("empty", "other", "identifier", "text"):  # these may name patients
        return "", int(column.isna().sum())
    if kind == "duration":
        days = pd.Series(pd.to_timedelta(column.to_numpy())) / pd.Timedelta(days=1)
        return f"{days.min():.6g} to {days.max():.6g} days", int(days.isna().sum())
    if kind == "date":
        ends = np.array([np.fmin.reduce(seconds[name]), np.fmax.reduce(seconds[name])])
        first, last = ends.astype("datetime64[s]").astype("datetime64[D]")
        return f"{first} to {last}", int(missing_rows(frame, name).sum())
    parts = (column.head(_FIRST_ROWS), column)
    if kind == "number" and any(len(distinct(part)[1]) > _LEVELS_SHOWN for part in parts):
        if column.dtype.kind in "iuf":
            values = column.to_numpy(np.float64, na_value=np.nan)
        else:
            codes, cells = distinct(column)
            values = np.array([*map(number, cells), np.nan])[codes]
        text = f"{np.fmin.reduce(values):.6g} to {np.fmax.reduce(values):.6g}"
        return text, int(missing_rows(frame, name).sum())
    codes, cells = distinct(column)
    counts = pd.Series(np.bincount(codes + 1, minlength=len(cells) + 1))
    levels = ["", *map(label, usual_spellings(codes, cells))]
    counts = counts.groupby(levels).sum()
    gaps, counts = int(counts[""]), counts[(counts > 0) & (counts.index != "")]
    shown = counts.nlargest(_LEVELS_SHOWN).sort_index()
    text = ", ".join(f"{level!s:.40} ({count:,})" for level, count in shown.items())
    return text + f" and {len(counts) - len(shown):,} more" * (len(shown) < len(counts)), gaps
