"""The cells below a header, less units, totals and footnotes, as a typed table."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from survmark.errors import InputError, warn
from survmark.files.reading.header import (
    HEAD_ROWS,
    JUDGED_COLUMNS,
    Row,
    excerpt,
    is_label,
    is_value,
    shown,
    value_columns,
)
from survmark.files.reading.options import Options
from survmark.files.reading.spellings import (
    Column,
    is_number,
    means_missing,
    without_codes,
)
from survmark.files.reading.typed_cells import TypedCells

_FOOT_ROWS = 100
_SUMMARY = re.compile(
    r"((grand |sub)?totals?( \w+)?|totale|totaal|sum|summe|suma|somme|gesamt|mean|average"
    r"|mittelwert|moyenne|median|sd|std\.? ?dev|min(imum)?|max(imum)?|count|n) ?(\(.*\))? ?[:=]?",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r"\b(sub-?)?total$", re.IGNORECASE)


@dataclass
class Grid:
    """The cells below a header, and the line or sheet row that each row came from."""

    header: Row
    columns: list[Column]
    lines: Column
    unit: str
    above: Row = field(default_factory=list)  # the row over the header

    def row(self, at: int) -> Row:
        return shown([column[at] for column in self.columns[:JUDGED_COLUMNS]])

    def keep(self, rows: Column) -> None:
        if not rows.all():
            self.columns = [column[rows] for column in self.columns]
            self.lines = self.lines[rows]

    def trim(self) -> None:
        """Leave out empty rows and, with a warning, a row of units, totals and footnotes."""
        empty = np.arange(len(self.lines))
        for column in sorted(self.columns, key=lambda column: column.dtype == object):
            if len(empty := empty[pd.isna(column[empty]) | _is_blank(column[empty])]) == 0:
                break
        wanted = np.ones(len(self.lines), dtype=bool)
        wanted[empty] = False
        self.keep(wanted)
        count = len(self.lines)
        if count == 0:
            raise InputError("It has column names but no rows of data. Export the data again.")
        numeric = value_columns([self.row(at) for at in range(min(count, HEAD_ROWS))])
        first = int(count > 1 and _is_units(self.row(0), numeric))
        end = count
        while end > max(first + 1, count - _FOOT_ROWS) and self._is_footer(end - 1, numeric):
            end -= 1
        if left_out := [*range(first), *range(end, count)]:
            places = (f"{self.unit} {self.lines[at]} ({excerpt(self.row(at))})" for at in left_out)
            warn(f"Left out as units, totals or notes rather than data: {'; '.join(places)}.")
            self.keep(~np.isin(np.arange(count), left_out))

    def _is_footer(self, at: int, numeric: list[int]) -> bool:
        row = self.row(at)
        filled = [column for column, text in enumerate(row) if text]
        if not filled or not numeric:
            return False
        label, column = row[filled[0]], self.columns[filled[0]]
        stands_apart = self.lines[at] > self.lines[at - 1] + 1
        if _SUMMARY.fullmatch(label) and not (column[:at] == column[at]).any():  # else a category
            if "total" in label.lower():
                self._refuse_subtotals(column[:at])
            follows_summary = bool(_SUMMARY.fullmatch(self.row(at - 1)[filled[0]]))
            return filled[0] in numeric or len(label) > 2 or stands_apart or follows_summary
        if stands_apart and filled[0] in numeric and is_label(label) and " " in label:
            return True
        if any(map(is_number, row)):
            return self._summarises(at, filled, looks_apart=stands_apart or not row[0])
        if means_missing(label) or any(is_value(t) or t.startswith(("<", ">")) for t in row):
            return False
        return filled[0] in numeric or " " in label or not label[-1].isalnum()

    def _refuse_subtotals(self, labels: Column) -> None:
        for line, label in zip(self.lines, labels, strict=False):
            if isinstance(label, str) and _SUBTOTAL.search(label):
                raise InputError(
                    f"{label!r} in {self.unit} {line} looks like a subtotal, but each row must be "
                    "one patient. Remove the rows of totals."
                )

    def _summarises(self, at: int, filled: list[int], looks_apart: bool) -> bool:
        """Whether the row holds the sums or means of the columns, with no label to say so."""
        telling = 0
        for column in (self.columns[position] for position in filled):
            if isinstance(value := column[at], str) or not is_number(value):
                continue
            above = pd.to_numeric(pd.Series(column[:at]), errors="coerce").astype(float)
            above = above[np.isfinite(above)]
            is_mean = looks_apart and math.isclose(above.mean(), value, rel_tol=1e-3)
            if not (is_mean or math.isclose(above.sum(), value)):
                return False
            is_long = np.count_nonzero(above) >= (2 if looks_apart else 5)
            telling += bool(is_long and above.nunique() > 1)
        return telling > 1 or telling == len(filled)

    def to_frame(self, options: Options, proven: set[str], between_commas: bool) -> pd.DataFrame:
        """The typed table. `proven` holds the decimal marks seen in columns already parsed."""
        header = self.header + [""] * (len(self.columns) - len(self.header))
        above = self.above + [""] * (len(header) - len(self.above))
        used = {
            at: name or above[at] or f"column {at + 1}"
            for at, (name, column) in enumerate(zip(header, self.columns, strict=True))
            if name or not (pd.isna(column) | _is_blank(column)).all()
        }
        columns = dict(zip(distinct_names(used), (self.columns[at] for at in used), strict=True))
        typed = {
            name: TypedCells(name, column, options.missing)
            for name, column in columns.items()
            if column.dtype == object
        }
        proven = proven.union(*(cells.marks for cells in typed.values()))
        for name, cells in typed.items():
            marks = {options.decimal} if options.decimal else {".", ","}
            if between_commas and "." in proven and not options.decimal:
                marks = {"."}  # here "1,2" is more likely a list than a number
            columns[name] = cells.typed(marks, proven, self.lines, self.unit)
        for name, column in columns.items():
            if column.dtype.kind in "if":
                columns[name] = _whole_if_possible(without_codes(column, options.missing))
        return pd.DataFrame(columns)


def _is_blank(column: Column) -> Column:
    if column.dtype != object:
        return np.zeros(len(column), dtype=bool)
    return np.array([isinstance(cell, str) and not cell.strip() for cell in column], dtype=bool)


def _is_units(row: Row, numeric: list[int]) -> bool:
    if not numeric or not any(row) or any(map(is_value, row)):
        return False
    units = [at for at in numeric if not means_missing(row[at]) and row[at][0] not in "<>"]
    return (
        2 * len(units) > len(numeric)
        or any(re.search(r"[/%(\[]", row[at]) for at in units)
        or len(units) == sum(not means_missing(text) for text in row)
    )


def _whole_if_possible(numbers: Column) -> Column:
    if numbers.dtype.kind == "f" and float(numbers[0]).is_integer():
        is_whole = (np.abs(numbers) < 2**53) & (numbers == np.floor(numbers))
        return numbers.astype(np.int64) if is_whole.all() else numbers
    return numbers


def distinct_names(names: dict[int, str]) -> list[str]:
    """Number every column that shares its name, so that the bare name picks none by chance."""
    while repeated := {name for name, count in Counter(names.values()).items() if count > 1}:
        names = {at: f"{n} (column {at + 1})" if n in repeated else n for at, n in names.items()}
        example = next(name for name in names.values() if name.startswith(min(repeated) + " (col"))
        warn(f"Columns that share a name have had their position added to it, as in {example!r}.")
    return list(names.values())
