"""Where the table is: its header among the titles, and its patients among units and totals."""

import re
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from survmark.arrays import Flags, Indices
from survmark.errors import InputError, warn
from survmark.files import source
from survmark.files.reading.column_types import Column, Notation, listed, typed_column
from survmark.files.reading.options import MissingCodes
from survmark.files.spellings import as_text, is_number, means_missing, tidy

Row = list[str]

JUDGED_COLUMNS = 100  # the layout is judged from these
HEAD_ROWS = 200  # the header is looked for within these
_FOOT_ROWS = 100  # and totals and notes within these
_ROWS_FOR_THREADS = 20_000
_LETTER = re.compile(r"[^\W\d_]")
_DATE = re.compile(
    r"\d{1,4}([-/. ])\w{1,9}\1\d{2,4}\b|\d{1,2}[A-Za-z]{3}\d{4}\b|(\d+ days?, )?\d+:\d\d"
)
# The label of a summary row. Each group is named after the pandas method that computes the row.
_SUMMARY = re.compile(
    r"(?:(?P<sum>(grand |sub)?totals?( \w+)?|totale|totaal|sum|summe|suma|somme|gesamt)"
    r"|(?P<mean>mean|average|mittelwert|moyenne)|(?P<median>median)|(?P<std>sd|std\.? ?dev)"
    r"|(?P<min>min(imum)?)|(?P<max>max(imum)?)|(?P<count>count|n)) ?(?:\(.*\))? ?[:=]?",
    re.IGNORECASE,
)
_SUBTOTAL = re.compile(r"\b(sub-?)?total$", re.IGNORECASE)
_NOTE = re.compile(r"[*†‡(]|#+ |[^\d:]+: |(\S+ ){5}")  # a footnote's mark, "Source: ", a sentence
_IDENTIFIER = re.compile(r"[^\W\d]*[- ]?\d[-\d]*")


def is_value(text: str) -> bool:
    """A number or a date: what data hold, and column names seldom do."""
    return is_number(text) or bool(_DATE.match(text))


def is_label(text: str) -> bool:
    return bool(_LETTER.search(text)) and not is_value(text) and not means_missing(text)


def shown(cells: Sequence[object]) -> Row:
    return [tidy(as_text(cell)) for cell in cells]


def value_columns(rows: Sequence[Row]) -> list[int]:
    """The columns in which at least half of the filled cells are numbers or dates."""
    found = []
    for at, cells in enumerate(zip_longest(*rows, fillvalue="")):
        values = sum(map(is_value, cells))
        if values and 2 * values >= len(cells) - sum(map(means_missing, cells)) - 2:
            found.append(at)
    return found


def _is_data(row: Row) -> bool:
    return any(map(is_value, row)) and not row[0].endswith(":")  # unlike "Patients:", 418


def find_header(cells: Iterable[Sequence[object]]) -> int:
    """The position of the row that names the most columns of numbers, above the data."""
    head = [shown(row[:JUDGED_COLUMNS]) for row in cells]
    rows = {at: row for at, row in enumerate(head) if any(row)}
    if not rows:
        raise InputError("It holds no table: it is empty. Export the data again.")
    # Of comments at the top, only the last can be the header, as in "#id,time".
    comments = [*takewhile(lambda at: rows[at][0].startswith("#"), rows)]
    if len(comments) == len(rows):
        comments = []
    rows = {at: row for at, row in rows.items() if at not in comments}
    filled = {at: sum(map(bool, row)) for at, row in rows.items()}
    usual = statistics.median_high(filled.values())
    start = next((at for at in rows if filled[at] >= usual and _is_data(rows[at])), None)
    if start is None:
        if comments and sum(map(bool, head[comments[-1]])) == usual > 1 and len(comments) == 1:
            return comments[0]
        return next(at for at in rows if 2 * filled[at] > max(filled.values()))
    numeric = value_columns(head[start:])

    for at in comments[-1:]:
        rows[at], filled[at] = head[at], sum(map(bool, head[at]))

    def merit(at: int) -> tuple[int, bool, int, int]:
        names = {column: text for column, text in enumerate(rows[at]) if is_label(text)}
        of_numbers = {names[column] for column in numeric if column in names}
        return len(of_numbers), at not in comments, len(names), filled[at]

    best = max((at for at in rows if at <= start), key=merit)
    is_title = filled[best] == 1 and usual > 2
    if is_title or not merit(best)[0 if best == start else 2]:
        raise InputError(
            f"No row of column names stands above the data ({excerpt(rows[start])}). Add one, or "
            "if the names are numbers, give their row as header_row (--header-row)."
        )
    below = rows.get(best + 1, []) if best + 1 < start else []
    names_more = any(
        is_label(low) and not high for high, low in zip(rows[best], below, strict=False)
    )
    return best + names_more  # the lower half of a header in two rows


def excerpt(row: Row) -> str:
    """The start of a row, for a message."""
    text = ", ".join(filter(None, row))
    return repr(text if len(text) <= 50 else text[:47] + "...")


def row_above(head: Sequence[Sequence[object]], header: int) -> Row:
    """The upper half of a header in two rows, which names what the lower half leaves blank."""
    above = shown(head[header - 1]) if header else []
    return above if sum(map(bool, above)) > 1 else []


@dataclass
class Grid:
    """The cells below a header, and the line or sheet row that each row came from."""

    header: Row
    columns: list[Column]
    lines: Indices
    unit: str  # "line" or "row"
    above: Row  # the row over the header
    notation: Notation
    ragged: dict[int, int] = field(default_factory=dict)  # lines with an odd number of cells
    left_out: list[str] = field(default_factory=list)

    def rows(self, start: int, stop: int) -> list[Row]:
        columns = (listed(column[start:stop]) for column in self.columns[:JUDGED_COLUMNS])
        return [shown(cells) for cells in zip(*columns, strict=True)]

    def row(self, at: int) -> Row:
        return self.rows(at, at + 1)[0]

    def keep(self, rows: Indices) -> None:
        if len(rows) == 0:
            raise InputError("It has column names but no rows of data. Export the data again.")
        if rows[-1] - rows[0] < len(rows):  # a slice copies nothing
            self.columns = [column[rows[0] : rows[-1] + 1] for column in self.columns]
        else:
            self.columns = [column.take(rows) for column in self.columns]
        self.lines = self.lines[rows]

    def trim(self) -> None:
        """Leave out empty rows and, with a warning, a row of units, totals and notes."""
        empty = np.flatnonzero(is_blank(self.columns[0]))
        for column in self.columns[1:]:
            if len(empty):
                empty = empty[is_blank(column.take(empty))]
        if len(empty) or not len(self.lines):
            self.keep(np.delete(np.arange(len(self.lines)), empty))
        head = self.rows(0, HEAD_ROWS)
        if numeric := value_columns(head):
            first = int(len(head) > 1 and _is_units(head, numeric))
            end = self._end_of_data(first, numeric)
            if left_out := [*range(first), *range(end, len(self.lines))]:
                places = "; ".join(map(self._quoted, left_out))
                warn(f"Left out as units, totals or notes rather than data: {places}.")
                self.left_out = [
                    f"row {self.lines[at]} ({'units' if at < first else 'a total or note'})"
                    for at in left_out
                ]
                self.keep(np.arange(first, end))

    def _place(self, at: int) -> str:
        return f"{self.unit} {self.lines[at]}"

    def _quoted(self, at: int) -> str:
        return f"{self._place(at)} ({excerpt(self.row(at))})"

    def _end_of_data(self, first: int, numeric: list[int]) -> int:
        """Where totals and notes begin: at the highest of the last rows that cannot be a patient.

        A row that only resembles them, such as a patient named Max, stays if it is above that.
        """
        end = count = len(self.lines)
        spacing = np.diff(self.lines).min(initial=2)  # some files have a blank after every row
        seen: list[str] = []  # the summary labels so far
        in_doubt = False  # whether the row below has such a label, yet may be a patient
        for at in range(count - 1, max(first, count - _FOOT_ROWS), -1):
            row = self.row(at)
            filled = [position for position, text in enumerate(row) if not means_missing(text)]
            if not filled:
                continue
            label, column = row[filled[0]], self.columns[filled[0]]
            is_apart = self.lines[at] - self.lines[at - 1] > spacing
            among_numbers = is_label(label) and filled[0] in numeric
            if (summary := _SUMMARY.fullmatch(label)) and label not in seen:
                labels, statistic = listed(column[: at + 1]), str(summary.lastgroup)
                # One patient can well have a column's least, middle or greatest value.
                needed = 3 if statistic in ("min", "median", "max") and not seen else 1
                is_plain = among_numbers or is_apart or label.lower().startswith("grand")
                is_category = labels.pop() in labels
                if not is_category and (is_plain or self._evidence(at, statistic) >= needed):
                    self._refuse_subtotals(labels if statistic == "sum" else [])
                    end = at
                elif statistic in ("sum", "mean") and not is_category and " " not in label:
                    warn(f"Kept {self._quoted(at)} as a patient: it is no {statistic} of the rest.")
                seen.append(label)
                in_doubt = end > at
            elif summary or in_doubt:
                break
            elif not any(is_value(text) or text.startswith(("<", ">")) for text in row):
                is_note = is_apart or self.lines[at] in self.ragged or _NOTE.match(label)
                end = at if is_note or (among_numbers and len(filled) == 1) else end
            elif (is_apart and among_numbers and " " in label) or (  # a note with a number in it
                self._evidence(at, None) >= (1 if is_apart or not row[0] else 2)
            ):
                end = at
            else:
                break
        return end

    def _evidence(self, at: int, statistic: str | None) -> float:
        """How many of a row's numbers are that statistic of their column, or else its sum or mean.

        It is 0 if any is not. A short column counts half, and a constant one nothing.
        """
        choices = {None: ["sum", "mean"], "sum": ["sum", "mean", "count"]}
        evidence = 0.0
        for name, text, column in zip(self.header, self.row(at), self.columns, strict=False):
            if not is_number(text):
                continue
            typed = typed_column(name, column[: at + 1], self.notation, frozenset(), self._place)
            numbers = pd.to_numeric(pd.Series(typed), errors="coerce").astype(float)
            value, above = numbers.iloc[-1], numbers[:-1][np.isfinite(numbers[:-1])]
            digits = len(as_text(value).partition(".")[2])
            rounding = 0.5 * 0.1**digits if statistic or digits > 1 else 0
            expected = above.agg(choices.get(statistic, [str(statistic)]))
            if np.isclose(value, expected, rtol=1e-9, atol=rounding).any():
                if above.min() < above.max() and np.count_nonzero(above) > 1:
                    evidence += 1 if np.count_nonzero(above) > 4 else 0.5
            elif statistic == "sum" and len(above) > 9 and value > above.max():
                evidence += 0.5  # a total of the rows that a filter showed, or one out of date
            else:
                return 0
        return evidence

    def _refuse_subtotals(self, labels: list[object]) -> None:
        for line, label in zip(self.lines, labels, strict=False):
            if isinstance(label, str) and _SUBTOTAL.search(label):
                raise InputError(
                    f"{label!r} in {self.unit} {line} looks like a subtotal, but each row must be "
                    "one patient. Remove the rows of totals."
                )

    def to_frame(self, missing: MissingCodes) -> pd.DataFrame:
        """The columns that have a name or any data, each in its own type."""
        padding = [""] * len(self.columns)
        cells = zip(self.header + padding, self.above + padding, self.columns, strict=False)
        used = {
            at: name or above or f"column {at + 1}"
            for at, (name, above, column) in enumerate(cells)
            if name or not is_blank(column).all()
        }
        names = distinct_names(used)
        codes = missing.by_name(names)

        def typed(name: str, at: int) -> Any:
            return typed_column(name, self.columns[at], self.notation, codes[name], self._place)

        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            each = pool.map if len(self.lines) > _ROWS_FOR_THREADS else map
            frame = pd.DataFrame(dict(zip(names, each(typed, names, used), strict=True)))
        return source.record(frame, left_out=self.left_out, numbers=self.lines)


def is_blank(column: Column) -> Flags:
    if isinstance(column, np.ndarray) and column.dtype == float:
        return np.asarray(np.isnan(column))
    if isinstance(column, np.ndarray):
        return np.array([not as_text(cell).strip() for cell in column], dtype=bool)
    return np.asarray(column.is_null())


def _is_units(head: list[Row], numeric: list[int]) -> bool:
    """Whether the first row has words in place of numbers, and nothing that a patient has."""
    row = head[0]
    units = [at for at in numeric if not means_missing(row[at]) and row[at][0] not in "<>"]
    others = [at for at, text in enumerate(row) if at not in numeric and not means_missing(text)]
    if not units or any(map(is_value, row)):
        return all(map(means_missing, row))  # dashes, for columns that have no unit
    if any(_IDENTIFIER.fullmatch(row[at]) or row[at] in {r[at] for r in head[1:]} for at in others):
        return False
    has_signs = any(re.search(r"[/%(\[]", row[at]) for at in units)
    return has_signs or not others or 2 * len({row[at] for at in units}) > len(numeric)


def distinct_names(names: dict[int, str]) -> list[str]:
    """Number every column that shares its name, so that the bare name picks none by chance."""
    while repeated := {name for name, count in Counter(names.values()).items() if count > 1}:
        names = {at: f"{n} (column {at + 1})" if n in repeated else n for at, n in names.items()}
        example = next(name for name in names.values() if name.startswith(min(repeated) + " (col"))
        warn(f"Columns that share a name have had their position added to it, as in {example!r}.")
    return list(names.values())
