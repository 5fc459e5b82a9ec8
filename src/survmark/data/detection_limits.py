"""Cells such as <0.01 and >35000, which say only that a value lies beyond a limit."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from survmark.arrays import Codes, Floats
from survmark.data.cells import distinct, show
from survmark.errors import InputError
from survmark.files.spellings import decimal_marks, is_number, means_missing, readings

BeyondLimit: TypeAlias = Literal["limit", "impute"]
Sides: TypeAlias = Mapping[str, Codes]
"""By column, for each row: -1 below a limit, 1 above one, and else 0."""

_CELL = re.compile(r"(?:([<≤](?!.*>))|([>≥]))?=?\s*(.*)", re.DOTALL)


class Substitute(NamedTuple):
    """What a fitted model takes a cell on one side of a limit to be: limit * factor + shift."""

    side: int
    factor: float = 1.0
    shift: float = 0.0


def read_limits(
    frame: pd.DataFrame, names: Iterable[str], *, keep_bands: bool = False
) -> tuple[pd.DataFrame, dict[str, Codes]]:
    """Turn each of these columns that holds only numbers and limits into numbers and sides.

    With `keep_bands`, one with both sides and no measured value, as <65 and >=65, stays as text.
    """
    sides = {}
    for name in names:
        if frame[name].dtype.kind in "biufmM" or isinstance(frame[name].dtype, pd.CategoricalDtype):
            continue
        codes, cells = distinct(frame[name])
        parts = [found.groups() for cell in cells if (found := _CELL.fullmatch(str(cell).strip()))]
        side = np.array([bool(above) - bool(below) for below, above, _ in parts] + [0], np.int8)
        # A cell that is a number already has no spelling to settle.
        stored = np.array([isinstance(cell, float) for cell in cells], np.bool_)
        texts = ["" if skip else text for skip, (*_, text) in zip(stored, parts, strict=True)]
        if side.any() and (values := _numbers(name, texts)) is not None:
            values[stored] = [cell for cell in cells if isinstance(cell, float)]
            if keep_bands and set(side[:-1][~np.isnan(values)]) == {-1, 1}:
                continue
            frame = frame.copy(deep=False)
            frame[name], sides[name] = np.append(values, np.nan)[codes], side[codes]
    return frame, sides


def as_ranked(values: Floats, sides: Codes) -> Floats:
    """With each value that is beyond a limit just past it, so that only its like tie with it."""
    return np.where(sides == 0, values, np.nextafter(values, np.where(sides < 0, -np.inf, np.inf)))


def ranked_frame(frame: pd.DataFrame, sides: Sides) -> pd.DataFrame:
    """The frame with its columns `as_ranked`, so that a cell <5 meets the condition x < 5."""
    frame = frame.copy(deep=False)
    for name, own in sides.items():
        frame[name] = as_ranked(frame[name].to_numpy(float), own)
    return frame


def substituted(
    frame: pd.DataFrame, sides: Sides, substitutes: Mapping[str, Iterable[Substitute]]
) -> pd.DataFrame:
    """The frame with a fitted model's values for the cells beyond a limit."""
    frame = frame.copy(deep=False)
    for name, own in sides.items():
        values, left = frame[name].to_numpy(float), own != 0
        for side, factor, shift in substitutes.get(name, ()):
            values, left = (
                np.where(own == side, values * factor + shift, values),
                left & (own != side),
            )
        if left.any():
            raise InputError(
                f"Column {name!r} has values {'below' if own[left][0] < 0 else 'above'} a "
                "detection limit, but the model was fitted on none. Give these cells a number, or "
                "fit it with beyond_limit='limit'."
            )
        frame[name] = values
    return frame


def _numbers(name: str, texts: list[str]) -> Floats | None:
    """The numbers, with NaN for a blank; None if any is other text."""
    if not all(is_number(text) for text in texts if not means_missing(text)):
        return None
    marks = decimal_marks(texts) or ({".", ","} if any("," in text for text in texts) else {"."})
    found = [set(readings(text, marks).values()) for text in texts]
    if unclear := [text for text, values in zip(texts, found, strict=True) if len(values) > 1]:
        raise InputError(
            f"In column {name!r}, the mark in {show(unclear, 3)} could be for decimals or "
            "thousands. Write these cells with a decimal point and no separator, or recode them."
        )
    return np.array([values.pop() if values else np.nan for values in found])
