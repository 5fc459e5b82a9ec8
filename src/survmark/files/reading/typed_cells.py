"""From cells as they were typed to a column of numbers, truth values, dates or text."""

import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from survmark.errors import InputError
from survmark.files.reading.spellings import (
    MISSING,
    Column,
    as_text,
    decimal_marks,
    is_number,
    means_missing,
    readings,
    tidy,
    without_codes,
)

TRUTH = {"true": True, "false": False}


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
        if present and all(str(cell).lower() in TRUTH for cell in present):
            truths = [TRUTH.get(str(cell).lower()) for cell in self.cells]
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
        values = readings(cell, marks)
        if not values:
            return None if means_missing(cell) else cell
        if len(set(values.values())) == 1:
            return values.popitem()[1]
        if len(settled) == 1:
            return values[min(settled)]
        if self.words:
            return cell
        raise InputError(
            f"{cell!r} in column {self.name!r}, {unit} {lines[np.argmax(self.codes == at)]}, "
            f"could be {as_text(values['.'])} or {as_text(values[','])}, and the rest of the "
            "file does not settle it. Give the decimal mark: decimal='.' for the first or "
            "decimal=',' for the second (--decimal on the command line)."
        )


def _are_padded_codes(cells: list[Any]) -> bool:
    """Whole numbers of which some are like 007, and would lose their zeros as numbers."""
    padded = (isinstance(cell, str) and re.fullmatch(r"0\d+", cell) for cell in cells)
    return any(padded) and all(
        text.isdecimal() or means_missing(text) for text in map(as_text, cells)
    )
