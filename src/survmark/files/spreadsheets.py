"""Tables as the bytes of a CSV file or a workbook, in which text stays text."""

import csv
import io
import math
import numbers
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from survmark.errors import InputError

# Where a spreadsheet would start a formula. Some split a CSV's cells at semicolons or tabs.
_FORMULA_START = re.compile(r"^(?![+-]?[\d.]+([eE][+-]?\d+)?\Z)(?=\s*[=+@-])|(?<=[;\t\r\n])(?==)")
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_NAME_LENGTH = 1_048_576, 16_384, 31


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """The columns of `frame` as CSV with every digit, in UTF-8 with the mark that Excel needs.

    Text that a spreadsheet would run, such as `=1+1`, gets an apostrophe in front.
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\r\n")  # pandas is slow at many columns
    writer.writerow(map(_as_inert, frame.columns))
    writer.writerows(zip(*(_cells(column) for _, column in frame.items()), strict=True))
    return text.getvalue().encode("utf-8-sig", "replace")


def _cells(column: "pd.Series[Any]") -> Iterable[object]:
    """With None for a gap."""
    is_plain = column.dtype.kind in "Oiub" or column.dtype == np.float64
    cells = (column if is_plain else column.astype(str)).to_numpy(object, copy=True)
    cells[pd.isna(column.array)] = None
    if column.dtype.kind != "O":
        return cells
    inert = {text: _as_inert(text) for text in {c for c in cells if isinstance(c, str)}}
    return (inert[cell] if isinstance(cell, str) else cell for cell in cells)


def _as_inert(cell: object) -> object:
    return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell


def xlsx_bytes(sheets: Mapping[str, pd.DataFrame]) -> bytes:
    """A workbook with a sheet for each frame. Text never becomes a formula, link or number."""
    import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        bold = workbook.add_format({"bold": True, "bottom": 1})
        for name, frame in zip(_sheet_names(sheets), sheets.values(), strict=True):
            if len(frame) >= _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
                raise InputError(
                    f"The table {name!r} has {len(frame):,} rows and {frame.shape[1]:,} columns, "
                    "more than an Excel sheet holds. Save it as CSV."
                )
            sheet = workbook.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            for across, (header, column) in enumerate(frame.items()):
                sheet.write_string(0, across, str(header), bold)
                width = max(len(str(header)), 10)
                for down, (cell, missing) in enumerate(zip(column, column.isna(), strict=True), 1):
                    if missing:
                        continue
                    if isinstance(cell, bool | np.bool_):
                        sheet.write_boolean(down, across, bool(cell))
                    elif isinstance(cell, numbers.Real) and math.isfinite(cell):
                        sheet.write_number(down, across, cell)
                    else:
                        sheet.write_string(down, across, str(cell))
                        width = max(width, len(str(cell)))
                sheet.set_column(across, across, min(width + 2, 60))
    return buffer.getvalue()


def _sheet_names(wanted: Iterable[str]) -> Iterator[str]:
    """Names that Excel accepts: short, distinct in any case, and free of its reserved signs."""
    taken = {"history"}
    for text in wanted:
        legal = re.sub(r"[\[\]:*?/\\\x00-\x1f\ud800-\udfff\ufffe\uffff]", " ", text)
        base = _shortened(legal, _SHEET_NAME_LENGTH).strip("' ") or "Table"
        name, copies = base, 1
        while name.lower() in taken:
            copies += 1
            suffix = f" ({copies})"
            name = _shortened(base, _SHEET_NAME_LENGTH - len(suffix)) + suffix
        taken.add(name.lower())
        yield name


def _shortened(text: str, length: int) -> str:
    """At most `length` characters as Excel counts them, in UTF-16, where an emoji is two."""
    return text.encode("utf-16-le")[: 2 * length].decode("utf-16-le", "ignore")
