"""`recode`: other spellings and codes of a column's values, replaced."""

import re
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_scalar

from survmark.arrays import Indices
from survmark.data.cells import Value, distinct, label, plain, show
from survmark.data.checks.repeats import id_columns
from survmark.data.columns import column_name, get_column, with_source
from survmark.data.round_numbers import FEWEST_SHARING
from survmark.data.spelling import SYNONYMS, fold, is_slip, spelling_keys, without_joiners
from survmark.errors import InputError, warn

Changes: TypeAlias = dict[str, Value | None]
"""The new value for the label of each old one. None is missing."""
Recode: TypeAlias = dict[str, Changes]

MAX_CHANGES = 10_000
_DONE = "survmark_recoded"  # in a frame's attrs, so that a swap of two codes is not made twice
_IMPERSONAL = re.compile(r"-?(?:\d|([789])\1+(?:\.9+)?)|[<>≤≥]=? ?[\d.]+")
_SHORT_CODE = re.compile(r"\d\d|\w")
_FEW_CODES = 20  # a column with no more values holds codes, and not measurements
_COMMON_WORDS = {word for family in SYNONYMS for answer in family for word in answer} | {
    *("unknown", "unk", "missing", "other", "none", "nd", "not done", "not known", "?"),
}


def read_recode(frame: pd.DataFrame, given: object) -> Recode:
    """The argument, checked, under the table's own names."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(v, Mapping) for v in given.values()):
        raise InputError(
            f"recode is {given!r:.60}, but must give each column its old and new values, as in "
            "{'sex': {'F': 'Female', 'M': 'Male'}}."
        )
    recode: Recode = {}
    for typed, changes in given.items():
        name = column_name(frame, typed)
        if len(changes) > MAX_CHANGES or not all(map(is_scalar, [*changes, *changes.values()])):
            raise InputError(
                f"recode of {name!r} must pair single values, at most {MAX_CHANGES:,} of them. "
                "Give each old value its own entry."
            )
        own = recode.setdefault(name, {})
        for old, new in changes.items():
            value = None if pd.isna(new) or not label(new) else plain(new)
            if own.setdefault(_label(old), value) != value:
                raise InputError(f"recode gives {old!r} of {name!r} two new values. Keep one.")
    return recode


def recoded(frame: pd.DataFrame, recode: Recode) -> pd.DataFrame:
    """The frame with the user's changes. A value that never occurs gets a warning."""
    before = frame
    for name, changes in recode.items():
        if frame.attrs.get(_DONE, {}).get(name) != changes:
            present = {fold(_label(cell)) for cell in distinct(frame[name])[1]} | {""}
            absent = [old for old in changes if fold(old) not in present]
            if absent and len(absent) == len(changes):
                warn(f"recode names {show(absent)}, which no row of {name!r} has.")
            frame = _with_changes(frame, name, changes)
    return _still_named(frame, before)


def recoded_as_fitted(frame: pd.DataFrame, recode: Mapping[str, Changes]) -> pd.DataFrame:
    """New rows with a model's changes. Values that their own `recode` made are left alone."""
    before = frame
    for typed, changes in recode.items():
        name = column_name(frame, typed)
        done = frame.attrs.get(_DONE, {}).get(name, {})
        settled = {fold(label(value)) for value in (*done, *done.values())}
        if left := {old: new for old, new in changes.items() if fold(old) not in settled}:
            frame = _with_changes(frame, name, left)
    return _still_named(frame, before)


def shareable(table: pd.DataFrame, picked: Indices | None, recode: Recode) -> Recode:
    """The changes that tell of no patient, given the table before them and the rows in use.

    An old value that few subjects have may be an identifier, a remark or one's measurement. It is
    kept only if it is a usual code or word, or a mere respelling of its new value.
    """
    identifiers = id_columns(table) if recode else []
    return {
        name: _impersonal(table[name], picked, changes)
        for name, changes in recode.items()
        if name not in identifiers
    }


def _impersonal(column: "pd.Series[Any]", picked: Indices | None, changes: Changes) -> Changes:
    codes, cells = distinct(column)
    counts = np.bincount(
        codes[slice(None) if picked is None else picked] + 1, minlength=len(cells) + 1
    )
    rows = dict.fromkeys(map(fold, changes), 0)
    for cell, count in zip(cells, counts[1:].tolist(), strict=True):
        if (key := fold(_label(cell))) in rows:
            rows[key] += max(count, 1)  # a row that is not in use is still a patient's
    is_coded = len(cells) <= _FEW_CODES
    targets = {fold(label(new)) for new in changes.values() if new is not None}

    def is_personal(old: str) -> bool:
        key, new = fold(old), changes[old]
        if rows[key] >= FEWEST_SHARING or key in ("", *targets, *_COMMON_WORDS):
            return False
        respelled = isinstance(new, str) and (
            is_slip(old, new) or without_joiners(new).startswith(without_joiners(old))
        )
        return not (
            respelled or _IMPERSONAL.fullmatch(key) or (is_coded and _SHORT_CODE.fullmatch(key))
        )

    personal = set(filter(is_personal, changes))
    if not any(rows[fold(old)] or re.search(r"\d", old) for old in personal):
        return changes  # words that no row has are spellings foreseen for other tables
    return {old: new for old, new in changes.items() if old not in personal}


def _still_named(frame: pd.DataFrame, before: pd.DataFrame) -> pd.DataFrame:
    """A file's rows are recognised by their values, so changed ones must be noted again."""
    if frame is before or not before.attrs:
        return frame
    return with_source(frame, before, np.arange(len(frame)))


def _label(cell: Any) -> str:
    """A cell as `recode` names it: a day without its midnight, and a gap as a blank."""
    if pd.isna(cell):
        return ""
    return label(cell).removesuffix(" 00:00:00") if isinstance(cell, date) else label(cell)


def _with_changes(frame: pd.DataFrame, name: str, changes: Changes) -> pd.DataFrame:
    column = get_column(frame, name)
    codes, cells = distinct(column)
    cells = [*cells, None]  # the code of a gap is -1
    labels = list(map(_label, cells))
    keys = spelling_keys([*labels, *changes])
    by_key = {keys[old]: new for old, new in changes.items()}
    values = [
        changes[text] if text in changes else by_key.get(keys[text], cell if text else None)
        for text, cell in zip(labels, cells, strict=True)
    ]
    frame = frame.copy(deep=False)
    frame[name] = _as_column(values, column, changes.values())[codes]
    done = frame.attrs.get(_DONE, {})
    frame.attrs = frame.attrs | {_DONE: done | {name: done.get(name, {}) | changes}}
    return frame


def _as_column(values: list[Any], old: "pd.Series[Any]", new: Iterable[Value | None]) -> Any:
    """The distinct cells in the type that suits them: numbers, ordered categories, or any."""
    present = [plain(value) for value in values if value is not None]
    words = [value for value in new if isinstance(value, str)]
    if not words and old.dtype.kind in "mM":
        return pd.Series(values, dtype=old.dtype).array
    is_category = isinstance(old.dtype, pd.CategoricalDtype)
    numbered = not is_category or any(value is not None for value in new)
    if numbered and not any(isinstance(v, str) or abs(v) > 2**53 for v in present):
        return np.array([np.nan if v is None else plain(v) for v in values], dtype=np.float64)
    if is_category:
        labels = [None if value is None else label(value) for value in values]
        return pd.Categorical(labels, list(dict.fromkeys(filter(None, labels))))
    return np.array(values, dtype=object)
