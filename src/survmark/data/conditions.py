"""`where`: a condition in the formula language, which picks rows."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, Self

import numpy as np
import pandas as pd

from survmark.arrays import Flags, Floats
from survmark.data.cells import distinct, label, show
from survmark.data.checks import column_problems
from survmark.data.columns import column_name, get_column, numeric_column
from survmark.data.dates import SECONDS_PER_DAY, read_dates
from survmark.data.formulas.expressions import ARITHMETIC, Node, parse_factor
from survmark.data.formulas.tokens import MAX_LENGTH, Word, for_shell, mask, unmask
from survmark.data.problem import Problem
from survmark.data.recoding import shareable
from survmark.data.spelling import fold, spelling_keys
from survmark.errors import InputError, warn

WITHHELD = "\N{HORIZONTAL ELLIPSIS}"
"""Stands in a report for a value that could identify a patient. No condition accepts it."""

_BY_SIZE = ("Lt", "LtE", "Gt", "GtE")
_COMPARISONS = ("is", "Eq", "NotEq", *_BY_SIZE)
# It looks ahead, so that the middle of a band such as 20 < age <= 50 is found twice.
_TWO_WORDS = re.compile(r"(_\d+) ?([<>=!]=?)(?= ?(-?) ?(_\d+))")
_BRACKETED_WORD = re.compile(r"(?<!\d)(?<!\d )\( ?(-? ?_\d+) ?\)")
_UTC_OFFSET = r"(\d:\d\d(?:\.\d+)?) ?[+-]\d\d(?::?\d\d)?$"
_LONG_NUMBER = re.compile(r"\d{16,}")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_FORM = "Write it as age >= 18 & arm == 'B', with | for or, and text or '2020-01-31' in quotes."


@dataclass(frozen=True)
class Condition:
    """A condition on a table. A gap equals '', differs from any value, and has no size."""

    frame: pd.DataFrame
    text: str
    tree: Node
    rows: Flags
    """Which rows meet it."""

    @classmethod
    def of(cls, frame: pd.DataFrame, text: object, date_order: str | None = None) -> Self:
        """Read the condition, and try it on each row."""
        if not isinstance(text, str) or not 0 < len(text.strip()) <= MAX_LENGTH:
            raise InputError(
                f"where is {text!r:.60}, but must be text of at most {MAX_LENGTH:,} characters. "
                + _FORM
            )
        try:
            masked, words = mask(text.strip())
            if re.search(r"(?<![<>=!])=(?!=)", masked):
                raise InputError("A comparison takes ==, not =.")
            counted, words = _with_day_numbers(frame, masked, words, date_order)
            tree = parse_factor(masked, _with_long_numbers_as_text(frame, masked, words))
            tree.refuse_lists_of_values()
            rows = _holds(counted, tree)
        except InputError as error:
            raise InputError(f"where ({text:.200}) is refused. {error} {_FORM}") from None
        if not rows.any():
            raise InputError(f"No row meets where ({text:.200}). Check its values and units.")
        return cls(frame, text, tree, rows)

    def problems(self, accept: Collection[str]) -> Iterator[Problem]:
        """Faults that change which rows are picked: age >= 65 takes 999; 'Female' misses F."""
        frame, sized, named = self.frame, set[str](), dict[str, set[str]]()
        for node in self.tree.walk():
            if node.op in _BY_SIZE:
                sized.update(column_name(frame, name) for name in node.columns)
            elif node.op == "is":
                name = column_name(frame, node.columns[0])
                named.setdefault(name, set()).add(fold(node.options[0]))
        for name in sorted(name for name in sized | named.keys() if name not in accept):
            for problem in column_problems(frame, name):
                if name in sized and "missing" in problem.mend:
                    picked = set(map(label, distinct(frame[name][self.rows])[1]))
                    if picked & set(map(label, problem.mend["missing"][name])):
                        yield problem
                pairs = problem.mend.get("recode", {}).get(name, {}).items()
                if any(len(named.get(name, set()) & set(map(fold, pair))) == 1 for pair in pairs):
                    yield problem

    def shown(self) -> str:
        """The text, less the identifiers and rare values that it singles out."""
        masked, words = mask(self.text.strip())
        singled: dict[str, dict[str, str]] = {}
        for name, sign, minus, key in _comparisons(self.frame, masked, words):
            if sign in ("==", "!=") and (value := label(minus + words[key].value)):
                singled.setdefault(name, {})[key] = value
        asked = {name: dict.fromkeys(values.values()) for name, values in singled.items()}
        kept = shareable(self.frame, None, asked)
        hidden = {
            key
            for name, values in singled.items()
            for key, value in values.items()
            if value not in kept.get(name, ())
        }
        masked = re.sub(r"_\d+", lambda key: WITHHELD if key[0] in hidden else key[0], masked)
        return for_shell(unmask(masked, words)) if hidden else self.text


def _comparisons(
    frame: pd.DataFrame, masked: str, words: dict[str, Word]
) -> Iterator[tuple[str, str, str, str]]:
    """Each comparison of a column with a value: the column, the sign, any minus and the key."""
    while (bare := _BRACKETED_WORD.sub(r"\1", masked)) != masked:
        masked = bare
    for left, sign, minus, right in _TWO_WORDS.findall(masked):
        if words[left].kind == "name" != words[right].kind:
            yield column_name(frame, words[left].value), sign, minus, right
        elif words[right].kind == "name" != words[left].kind:
            yield column_name(frame, words[right].value), sign, "", left


def _with_day_numbers(
    frame: pd.DataFrame, masked: str, words: dict[str, Word], date_order: str | None
) -> tuple[pd.DataFrame, dict[str, Word]]:
    """Days since 1970 in place of each date such as '2020-01-31', and of the column beside it."""
    counted, words = frame.copy(deep=False), dict(words)
    for name, _, _, key in list(_comparisons(frame, masked, words)):
        if _DAY.fullmatch(text := words[key].value):
            if pd.isna(pd.to_datetime(text, format="%Y-%m-%d", errors="coerce")):
                raise InputError(f"{text!r} is no date.")
            local = frame.copy(deep=False)
            local[name] = _in_local_time(frame[name])
            counted[name] = read_dates(local, [name], date_order)[name] // SECONDS_PER_DAY
            words[key] = Word("number", str(np.datetime64(text).astype(int)))
    return counted, words


def _in_local_time(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Without any time zone: east of Greenwich, midnight falls on the day before in UTC."""
    if getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "tz", None):
        zoned = column.astype(pd.DatetimeTZDtype("us", column.dt.tz))
        return pd.Series(pd.DatetimeIndex(zoned).tz_localize(None), column.index)
    if pd.api.types.infer_dtype(column) == "string":
        return column.str.replace(_UTC_OFFSET, r"\1", regex=True)
    return column


def _with_long_numbers_as_text(
    frame: pd.DataFrame, masked: str, words: dict[str, Word]
) -> dict[str, Word]:
    """As floats, identifiers of 16 digits or more would equal their neighbours."""
    return words | {
        key: Word("text", words[key].value)
        for name, sign, minus, key in _comparisons(frame, masked, words)
        if sign in ("==", "!=") and not minus and frame[name].dtype.kind != "f"
        if _LONG_NUMBER.fullmatch(words[key].value)
    }


def _holds(frame: pd.DataFrame, node: Node) -> Flags:
    if node.op in ("And", "Or"):
        return np.asarray(reduce(ARITHMETIC[node.op], (_holds(frame, arg) for arg in node.args)))
    values = _values(frame, node)
    if node.op not in _COMPARISONS and not np.isin(values[~np.isnan(values)], (0, 1)).all():
        raise InputError(f"{node.label} is not true or false in each row.")
    return np.asarray(values == 1)


def _values(frame: pd.DataFrame, node: Node) -> Floats:
    if node.op == "number":
        return np.full(len(frame), node.options[0])
    if node.op == "column":
        return numeric_column(frame, node.options[0])
    if node.op == "is":
        return _is(frame, node.columns[0], *node.options).astype(np.float64)
    if node.op in ("And", "Or"):  # to NumPy, a gap would be true
        return _holds(frame, node).astype(np.float64)
    if node.op not in ARITHMETIC:
        raise InputError(f"{node.label} is for models, and cannot pick rows.")
    function: Any = ARITHMETIC[node.op]
    args = [_values(frame, arg) for arg in node.args]
    with np.errstate(all="ignore"):
        if node.op in _COMPARISONS and all(_is_single(frame, name) for name in node.columns):
            args = [arg.astype(np.float32) for arg in args]  # or its 0.1 would be above 0.1
        return np.asarray(function(*args) if len(args) == 1 else reduce(function, args), np.float64)


def _is_single(frame: pd.DataFrame, name: str) -> bool:
    dtype = get_column(frame, name).dtype
    return bool(getattr(dtype, "numpy_dtype", dtype) == "f4")


def _is(frame: pd.DataFrame, name: str, level: str, equal: bool) -> Flags:
    codes, cells = distinct(get_column(frame, name))
    labels = [*map(label, cells), ""]  # the code of a gap is -1
    keys = spelling_keys([*labels, level])
    same = np.array([keys[text] == keys[level] for text in labels])
    if not same.any():
        message = f"No row of {name!r} has {level!r}. It holds {show(cells, 10)}."
        if equal:
            raise InputError(message)
        warn(f"In where: {message}")
    return np.asarray(same[codes] == equal)
