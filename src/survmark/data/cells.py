"""What one cell means, whichever way a file or a library happened to store it."""

import math
import re
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from survmark.arrays import Indices
from survmark.errors import InputError
from survmark.files.spellings import is_bracketed_gap

Value: TypeAlias = bool | int | float | str

UNSIGNED_NUMBER = r"(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
TRUTH = {"true": True, "false": False}
_NUMBER = re.compile(f"[+-]?{UNSIGNED_NUMBER}")
_WHOLE = re.compile(r"[+-]?[0-9]{1,30}")


def plain(cell: object) -> Value:
    """The cell as a JSON value. 1, 1.0 and " 1" all give 1; "TRUE" gives True."""
    if type(cell) is int:  # the checks below are slow, for a column of identifiers
        return cell
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, Integral) and not isinstance(cell, np.timedelta64):
        return int(cell)
    text = str(cell).strip()
    if _WHOLE.fullmatch(text):
        return int(text)
    if _NUMBER.fullmatch(text):
        number = float(text)
        return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return "" if is_bracketed_gap(text) else TRUTH.get(text.lower(), text)


def label(cell: object) -> str:
    """The name of the cell's category; empty for a blank cell."""
    return str(plain(cell))


def number(cell: object) -> float:
    """The cell as a number, or NaN if it is none."""
    value = plain(cell)
    return math.nan if isinstance(value, str) else float(value)


def distinct(column: "pd.Series[Any]") -> tuple[Indices, list[Any]]:
    """Each row's position among the column's distinct cells (-1 if missing), and those cells."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.asarray(column.cat.codes, dtype=np.intp), column.cat.categories.tolist()
    is_plain = holds_plain_numbers(column) or column.dtype == object
    values: Any = column.to_numpy() if is_plain else column.array
    if not is_plain and column.dtype.kind == "f":  # these can hold NaN as well as their own null
        values = column.to_numpy(dtype=getattr(column.dtype, "numpy_dtype", float), na_value=np.nan)
    try:
        codes, cells = (holds_plain_numbers(column) and _two_values(values)) or pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise InputError(
            f"Column {column.name!r} holds lists or other objects. Each cell must be one number "
            "or one piece of text."
        ) from None
    # As a Python float, a single-precision 0.1 would print as 0.10000000149.
    listed = list(cells) if cells.dtype == np.float32 else cells.tolist()
    return np.asarray(codes, dtype=np.intp), listed


def _two_values(values: Any) -> tuple[Any, Any] | None:
    """As `pd.factorize`, and ten times as fast, for a column of just two numbers."""
    differs = values != values[:1]
    if not differs.any() or (differs & (values != values[second := differs.argmax()])).any():
        return None
    return differs, values[[0, second]]


def holds_plain_numbers(column: "pd.Series[Any]") -> bool:
    """Whether the column is a NumPy array of booleans, integers or floats."""
    dtype = column.dtype
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def show(cells: list[Any], limit: int = 5) -> str:
    """The first few cells, for a message."""
    shown = ", ".join(repr(plain(cell))[:60] for cell in cells[:limit])
    return shown + (f" and {len(cells) - limit:,} more" if len(cells) > limit else "")
