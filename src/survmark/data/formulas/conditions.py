"""`where`: a condition in the formula language, which picks rows."""

import re
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from survmark.arrays import Flags, Floats
from survmark.data.cells import distinct, label, show
from survmark.data.columns import get_column, numeric_column
from survmark.data.formulas.expressions import ARITHMETIC, Node, parse_factor
from survmark.data.formulas.tokens import MAX_LENGTH, mask
from survmark.data.spelling import spelling_keys
from survmark.errors import InputError, warn

_COMPARISONS = ("is", "Lt", "LtE", "Gt", "GtE", "Eq", "NotEq")
_FORM = "Write it as age >= 18 & arm == 'B', with | for or, and text in quotes."


def rows_where(frame: pd.DataFrame, condition: object) -> Flags:
    """Which rows meet the condition. A gap equals '', differs from any value, and has no size."""
    if not isinstance(condition, str) or not 0 < len(condition.strip()) <= MAX_LENGTH:
        raise InputError(
            f"where is {condition!r:.60}, but must be text of at most {MAX_LENGTH:,} characters. "
            + _FORM
        )
    try:
        masked, words = mask(condition.strip())
        if re.search(r"(?<![<>=!])=(?!=)", masked):
            raise InputError("A comparison takes ==, not =.")
        chosen = _holds(frame, parse_factor(masked, words))
    except InputError as error:
        raise InputError(f"where ({condition:.200}) is refused. {error} {_FORM}") from None
    if not chosen.any():
        raise InputError(f"No row meets where ({condition:.200}). Check its values and units.")
    return chosen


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
    if node.op not in ARITHMETIC:
        raise InputError(f"{node.label} is for models, and cannot pick rows.")
    function: Any = ARITHMETIC[node.op]
    args = [_values(frame, arg) for arg in node.args]
    if node.op in _COMPARISONS and any(get_column(frame, c).dtype == "f4" for c in node.columns):
        args = [arg.astype(np.float32) for arg in args]  # or its 0.1 would be above 0.1
    with np.errstate(all="ignore"):
        return np.asarray(function(*args) if len(args) == 1 else reduce(function, args), np.float64)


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
