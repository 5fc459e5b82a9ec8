"""From cells as they were typed to columns of numbers, truth values, dates or text."""

import datetime
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import filterfalse, islice
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from survmark.arrays import Floats
from survmark.errors import InputError
from survmark.files.spellings import (
    MISSING,
    are_codes,
    as_text,
    decimal_marks,
    is_bracketed_gap,
    is_number,
    means_missing,
    readings,
    tidy,
)

Column: TypeAlias = Any  # Arrow's text from a text file; NumPy's floats or objects from a sheet
Place: TypeAlias = Callable[[int], str]

_TRUTH = {"true": True, "false": False}
_TIMES = {datetime.date: "datetime64[us]", datetime.timedelta: "timedelta64[us]"}
_LIMIT = re.compile(r"([<>≤≥]=? ?)(.+)")
_MOST_WORDS = 1000  # distinct ones, in a column of numbers
_PADDED = re.compile(r"0\d+")


@dataclass(frozen=True)
class Notation:
    """How a file writes its numbers."""

    allowed: set[str]  # the decimal marks that a cell may have
    usual: str | None  # the one that settles 1,234 in a column that shows none of its own

    @classmethod
    def of(cls, columns: list[Column], decimal: str | None, between_commas: bool) -> "Notation":
        if decimal:
            return cls({decimal}, decimal)
        tops = (cell for column in columns[:100] for cell in listed(column[:200]))
        proven, cells = decimal_marks(tops), []
        if not proven:
            cells = [cell for column in columns for cell in _cells_with_marks(column)]
            proven = decimal_marks(cells)
        has_comma = "," in proven or any(is_number(cell) and "," in str(cell) for cell in cells)
        if between_commas and ("." in proven or not has_comma):
            return cls({"."}, ".")  # here "1,2" is more likely a list than a number
        return cls({".", ","}, min(proven) if len(proven) == 1 else None)


def listed(column: Column) -> list[Any]:
    return list(column.tolist() if isinstance(column, np.ndarray) else column.to_pylist())


def typed_column(
    name: str, column: Column, notation: Notation, missing: frozenset[str], place: Place
) -> Any:
    """The column in its own type. `place` names a row by its position, for a message."""
    values = _plain_numbers(column, notation.usual)
    if values is None and _has_many_words(column, missing):
        return _tidy_text(column, missing)
    if values is None:
        values = _from_distinct_cells(name, column, notation, missing, place)
    if not (isinstance(values, np.ndarray) and values.dtype == float):
        return values
    if (coded := are_codes(values, missing)).any():
        values = np.where(coded, np.nan, values)
    if values[0].is_integer() and ((abs(values) < 2**53) & (values == np.floor(values))).all():
        return values.astype(np.int64)
    return values


def _plain_numbers(column: Column, mark: str | None) -> Floats | None:
    """The quick way, for a column of nothing but gaps and numbers with no thousands marks."""
    if isinstance(column, np.ndarray):
        return column if column.dtype == float else None
    if len(column) > 10_000 and _plain_numbers(column[:100], mark) is None:  # failing is slow
        return None
    if mark != ".":  # the cast reads a point, and fails on a comma
        swap = bytes.maketrans(b".,", b",." if mark else b",,")
        column = pa.chunked_array(
            [_translated(chunk, swap) for chunk in column.chunks], column.type
        )
    try:
        numbers: Floats = np.require(column.cast(pa.float64()), requirements="W")
    except pa.ArrowInvalid:
        return None
    # As floats, 007 and long identifiers would change.
    if not any((part > np.floor(part)).any() for part in (numbers[:100], numbers)):
        zero_first = column.filter(pc.starts_with(column, "0")).unique().to_pylist()
        if any(map(_PADDED.fullmatch, zero_first)) or (np.abs(numbers) >= 2**53).any():
            return None
    return numbers


def _translated(text: pa.Array, table: bytes) -> pa.Array:
    *layout, data = text.buffers()
    buffers = [*layout, pa.py_buffer(data.to_pybytes().translate(table))]
    return pa.Array.from_buffers(text.type, len(text), buffers, offset=text.offset)


def _has_many_words(column: Column, missing: frozenset[str]) -> bool:
    """Whether its top shows a long column to be text with few repeats, such as identifiers."""
    if isinstance(column, np.ndarray) or len(column) < 50_000:
        return False
    top = column[:5000].drop_null().unique()
    if len(top) < 4500:
        return False
    cells = filter(None, (_cleaned(cell, missing) for cell in top[:1500].tolist()))
    return sum(not (is_number(cell) or means_missing(cell)) for cell in cells) > _MOST_WORDS


def _tidy_text(column: pa.ChunkedArray, missing: frozenset[str]) -> Any:
    """As `_from_distinct_cells` gives text, but with a look at only the cells that may change."""
    text = column.combine_chunks()
    odd = pc.match_substring_regex(text, r"^[\[(< ]|[^ -~]|  | $").fill_null(False)
    odd = pc.or_(odd, pc.is_in(text, pa.array(missing, text.type))) if missing else odd
    cleaned = [_cleaned(cell, missing) for cell in text.filter(odd).tolist()]
    series = pc.replace_with_mask(text, odd, pa.array(cleaned, text.type)).to_pandas()
    return series.mask(series.isna()).astype(_text_array([""]).dtype).array  # pandas 2 has None


def _cleaned(cell: Any, missing: frozenset[str]) -> Any:
    """The cell tidied, or None if it is missing in any column."""
    cell = tidy(cell) if isinstance(cell, str) else cell
    text = as_text(cell)
    return None if text in MISSING or text in missing or is_bracketed_gap(text) else cell


def _cells_with_marks(column: Column) -> list[Any]:
    if isinstance(column, pa.ChunkedArray):
        column = column.filter(pc.match_substring_regex(column, r"\d[.,]\d")).unique()
    return listed(column)


def _from_distinct_cells(
    name: str, column: Column, notation: Notation, missing: frozenset[str], place: Place
) -> Any:
    """Any other column. Each distinct cell is looked at once."""
    if isinstance(column, np.ndarray):
        codes, distinct = pd.factorize(column)
    else:
        encoded = column.dictionary_encode().combine_chunks()
        codes, distinct = encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary
    # The last is for empty cells, whose code is -1.
    cells = [*(_cleaned(cell, missing) for cell in distinct.tolist()), None]

    def values() -> Iterator[Any]:
        return (cell for cell in cells if cell is not None and not means_missing(str(cell)))

    if cells.count(None) < len(cells) and all(
        cell is None or str(cell).lower() in _TRUTH for cell in cells
    ):
        flags = pd.array([_TRUTH.get(str(cell).lower()) for cell in cells], "boolean")[codes]
        return flags if flags.isna().any() else flags.to_numpy(bool)
    for kind, dtype in _TIMES.items():
        if next(values(), None) is not None and all(isinstance(cell, kind) for cell in values()):
            times = np.array([cell if isinstance(cell, kind) else None for cell in cells], dtype)
            return times[np.where(are_codes(times, missing)[codes], -1, codes)]
    words = len([*islice(filterfalse(is_number, values()), _MOST_WORDS + 1)])
    if words > min(_MOST_WORDS, len(distinct) / 2) or (words and not any(map(is_number, values()))):
        return _text_array(cells)[codes]
    texts = [as_text(cell) for cell in values()]
    if all(map(str.isdecimal, texts)) and any(map(_PADDED.fullmatch, texts)):  # IDs such as 007
        digits = np.array([cell if as_text(cell).isdecimal() else None for cell in cells], float)
        gaps = np.isnan(digits) | are_codes(digits, missing)
        return _text_array(cells)[np.where(gaps[codes], -1, codes)]
    own = decimal_marks(cells)
    if not own <= notation.allowed:
        return _text_array(cells)[codes]
    mark = notation.usual if not own else min(own) if len(own) == 1 else None
    for at, cell in enumerate(cells):
        if not isinstance(cell, str):
            continue
        if cell.removeprefix("-").isdecimal():
            cells[at] = cell if words or len(cell) > 300 else int(cell)
        elif not (fitting := readings(cell, notation.allowed)):
            cells[at] = None if means_missing(cell) else _plain_limit(cell, mark)
        elif mark or len(set(fitting.values())) == 1:
            cells[at] = fitting.get(mark or "", min(fitting.values()))
        elif not words:
            raise InputError(
                f"{cell!r} in column {name!r}, {place(int(np.argmax(codes == at)))}, could be "
                f"{as_text(fitting['.'])} or {as_text(fitting[','])}, and the rest of the file "
                "does not settle it. Give the decimal mark: decimal='.' for the first or "
                "decimal=',' for the second (--decimal on the command line)."
            )
    numbers = np.array([cell if isinstance(cell, int | float) else None for cell in cells], float)
    codes = np.where(are_codes(numbers, missing)[codes], -1, codes)
    if words or any(isinstance(cell, str) for cell in cells):
        return _text_array(cells)[codes]
    is_long = any(isinstance(cell, int) and abs(cell) >= 2**53 for cell in cells)
    if not is_long or np.isinf(numbers).any() or (numbers % 1 > 0).any():
        return numbers[codes]
    whole = [None if cell is None else int(cell) for cell in cells]  # floats would lose digits
    if np.nanmax(abs(numbers)) >= 2**63:
        return _text_array(whole)[codes]
    integers = pd.array(whole, "Int64")[codes]
    return integers if integers.isna().any() else integers.to_numpy(np.int64)


def _plain_limit(cell: str, mark: str | None) -> str:
    """A detection limit such as <0,5 with a point, as the numbers beside it get; else the cell."""
    if not (found := _LIMIT.fullmatch(cell)):
        return cell
    sign, text = found.groups()
    values = {*(readings(text, mark or "") or readings(text, ".,")).values()}
    if len(values) != 1 or ("," not in text and values == {*readings(text, ".").values()}):
        return cell
    return sign + as_text(values.pop())


def _text_array(cells: list[Any]) -> Any:
    return pd.Series([np.nan if cell is None else as_text(cell) for cell in cells]).array
