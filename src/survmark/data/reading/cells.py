"""From cells as they were typed to columns of numbers, truth values, dates or text."""

import datetime
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survmark.errors import InputError

Column = NDArray[Any]

_ABBREVIATIONS = r". NA na N/A n/a N/a N.A. n.a. <NA> NaN nan NAN NaT NULL null \N"
_ERRORS = "N/A NA NULL! DIV/0! VALUE! REF! NAME? NUM! NV WERT! ZAHL! BEZUG! N/D N/B VALEUR! ¡VALOR!"
MISSING = frozenset(["", *_ABBREVIATIONS.split(), *(f"#{error}" for error in _ERRORS.split())])
# Among text these may be categories. "None" and "ND" are absent, since they can mean zero.
_MISSING_AMONG_NUMBERS = re.compile(
    r"[-\u2010-\u2015\u2212?]+|\.[a-z]|n[./]?[ak]\.?|nan|null|missing|unk(nown)?"
    r"|not (available|applicable|done|known|measured|recorded)",
    re.IGNORECASE,
)
# Full-width points and minus signs become plain ones; invisible marks go.
_LOOKALIKES = str.maketrans("\uff0e\uff0d", ".-", "\u200b\u200e\u200f\u2060\ufeff")
_SIGN = "[-+\u2212\u2013]?"
_PLAIN_SIGNS = {"\u2212": "-", "\u2013": "-", " ": "", "'": "", "\u2019": ""}
_TRUTH = {"true": True, "false": False}


def _spelling(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    digits = rf"(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"{_SIGN}(?:(?:{digits})(?:e{_SIGN}\d+)?|(?a:inf(?:inity)?))", re.IGNORECASE)


_NUMBER = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_TO_PLAIN = {
    ".": str.maketrans(_PLAIN_SIGNS | {",": ""}),
    ",": str.maketrans(_PLAIN_SIGNS | {".": "", ",": "."}),
}


def tidy(text: str) -> str:
    """Text with single plain spaces, none at its ends, and one spelling of each accent."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text.translate(_LOOKALIKES))
    return " ".join(text.split())


def is_number(cell: object) -> bool:
    if isinstance(cell, str):
        return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))
    return isinstance(cell, int | float | np.number) and cell == cell


def means_missing(text: str) -> bool:
    """Whether this is a way to say that a number is missing."""
    return text in MISSING or bool(_MISSING_AMONG_NUMBERS.fullmatch(text))


def decimal_marks(cells: Iterable[object]) -> set[str]:
    """The decimal marks that these cells prove: "1,5" and "1.234,5" do, "1,234" does not."""
    marks = set()
    for cell in cells:
        if isinstance(cell, str) and ("," in cell or "." in cell):
            fitting = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(fitting) == 1:
                marks.add(fitting[0])
    return marks


def without_codes(numbers: Column, missing: Collection[str]) -> Column:
    """The numbers, with NaN for the user's own codes for missing."""
    codes = [
        float(code.translate(_TO_PLAIN["."])) for code in missing if _NUMBER["."].fullmatch(code)
    ]
    if codes and (hit := np.isin(numbers, codes)).any():
        return np.where(hit, np.nan, numbers)
    return numbers


class TypedCells:
    """A column that is not yet plain numbers. Each distinct cell is looked at once."""

    def __init__(self, name: str, column: Column, missing: frozenset[str]) -> None:
        self.name, self._missing = name, missing
        self.codes, distinct = pd.factorize(column)  # the code of a missing cell is -1
        tidied = (tidy(cell) if isinstance(cell, str) else cell for cell in distinct.tolist())
        absent = MISSING | missing
        self.cells: list[Any] = [None if cell in absent else cell for cell in tidied]
        self.words: list[object] = []  # what keeps the column from being numbers
        self.mostly_numbers = False
        for cell in self.cells:
            if not (cell is None or is_number(cell) or means_missing(str(cell))):
                self.words.append(cell)
                if 2 * len(self.words) > len(self.cells) or len(self.words) > 1000:
                    break
        else:
            self.mostly_numbers = not self.words or any(map(is_number, self.cells))
        self.marks = decimal_marks(self.cells) if self.mostly_numbers else set()

    def typed(self, marks: set[str], either_way: set[str], lines: Column, unit: str) -> Any:
        """The column in its own type, reading numbers with any of the decimal `marks`.

        A number such as 1,234 follows the column's own mark, or else the one in `either_way`.
        """
        present = [cell for cell in self.cells if cell is not None]
        if present and all(str(cell).lower() in _TRUTH for cell in present):
            truths = [_TRUTH.get(str(cell).lower()) for cell in self.cells]
            flags = pd.array([*truths, None], dtype="boolean")[self.codes]
            return flags if flags.isna().any() else flags.to_numpy(bool)
        if any(isinstance(cell, datetime.date) for cell in present) and all(
            isinstance(cell, datetime.date) or means_missing(str(cell)) for cell in present
        ):
            dates = [cell if isinstance(cell, datetime.date) else None for cell in self.cells]
            return np.array([*dates, None], dtype="datetime64[us]")[self.codes]
        cells = self.cells
        if _are_padded_codes(present):
            digits = [cell if as_text(cell).isdecimal() else None for cell in cells]
            values = without_codes(np.array(digits, dtype=float), self._missing)
            cells = [
                None if gap else cell for cell, gap in zip(cells, np.isnan(values), strict=True)
            ]
        elif self.mostly_numbers and self.marks <= marks:
            settled = self.marks or either_way
            cells = [self._number(at, marks, settled, lines, unit) for at in range(len(cells))]
            if not any(isinstance(cell, str | datetime.date) for cell in cells) and not self.words:
                return np.array([*cells, None], dtype=float)[self.codes]
        texts = [np.nan if cell is None else as_text(cell) for cell in (*cells, None)]
        return pd.Series(texts).array[self.codes]

    def _number(self, at: int, marks: set[str], settled: set[str], lines: Column, unit: str) -> Any:
        """One distinct cell as a number, None if it is missing, or else as it was."""
        cell = self.cells[at]
        if not isinstance(cell, str):
            return cell
        if cell.isdecimal():
            return float(cell) if len(cell) < 16 else cell  # a long identifier would lose digits
        readings = {
            mark: float(cell.translate(_TO_PLAIN[mark]))
            for mark in marks
            if _NUMBER[mark].fullmatch(cell)
        }
        if not readings:
            return None if means_missing(cell) else cell
        if len(set(readings.values())) == 1:
            return readings.popitem()[1]
        if len(settled) == 1:
            return readings[min(settled)]
        if self.words:
            return cell
        raise InputError(
            f"{cell!r} in column {self.name!r}, {unit} {lines[np.argmax(self.codes == at)]}, "
            f"could be {as_text(readings['.'])} or {as_text(readings[','])}, and the rest of the "
            "file does not settle it. Give the decimal mark: decimal='.' for the first or "
            "decimal=',' for the second (--decimal on the command line)."
        )


def _are_padded_codes(cells: list[Any]) -> bool:
    """Whole numbers of which some are like 007, and would lose their zeros as numbers."""
    padded = (isinstance(cell, str) and re.fullmatch(r"0\d+", cell) for cell in cells)
    return any(padded) and all(
        text.isdecimal() or means_missing(text) for text in map(as_text, cells)
    )


def as_text(cell: object) -> str:
    """A cell as a spreadsheet shows it: 3 rather than 3.0, and nothing if it is empty."""
    if isinstance(cell, float):
        return "" if cell != cell else repr(float(cell)).removesuffix(".0")
    return str(cell)
