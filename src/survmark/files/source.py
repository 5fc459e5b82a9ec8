"""What `read_table` knows of a table's file, kept in `DataFrame.attrs`.

It is one piece of JSON text, since pandas copies `attrs` in depth at every step. A table from
anywhere else has none, and gets the plain answers.
"""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from survmark.arrays import Indices

_KEY = "survmark.source"
_CHECKED_COLUMNS = 20


def labels(frame: pd.DataFrame) -> dict[str, str]:
    """The variable labels of an SPSS, Stata, SAS or R file, by column."""
    return {name: text for name, text in _stored(frame).get("labels", {}).items() if name in frame}


def left_out(frame: pd.DataFrame) -> list[str]:
    """Each row left out at reading, such as "row 2 (units)", with none of its values."""
    return list(_stored(frame).get("left_out", []))


def row_numbers(frame: pd.DataFrame, positions: Iterable[int]) -> list[int]:
    """The file's numbers for the rows at these positions.

    Once rows have been filtered or sorted, they are the positions counted from 1.
    """
    rows, at = _stored(frame).get("rows"), np.fromiter(positions, np.intp)
    if not rows or not _has_rows_as_read(frame, rows["count"], rows["checksums"]):
        return list((at + 1).tolist())
    offsets = np.subtract(rows["numbers"], rows["starts"])
    return list((at + offsets[np.searchsorted(rows["starts"], at, "right") - 1]).tolist())


def record(
    frame: pd.DataFrame,
    *,
    labels: Mapping[str, str] | None = None,
    left_out: Sequence[str] = (),
    numbers: Indices | None = None,
) -> pd.DataFrame:
    """Note these on a frame just read. `numbers` are its rows' numbers in the file."""
    stored: dict[str, Any] = {"labels": labels or {}, "left_out": left_out}
    if numbers is not None:
        starts = np.flatnonzero(np.diff(numbers, prepend=-1) != 1)  # of runs of adjacent rows
        sums = {name: _checksum(frame[name]) for name in frame.columns[:_CHECKED_COLUMNS]}
        stored["rows"] = {
            "count": len(frame),
            "starts": starts.tolist(),
            "numbers": numbers[starts].tolist(),
            "checksums": {name: value for name, value in sums.items() if value is not None},
        }
    frame.attrs[_KEY] = json.dumps(stored)
    return frame


def _stored(frame: pd.DataFrame) -> dict[str, Any]:
    return dict(json.loads(frame.attrs.get(_KEY, "{}")))


def _has_rows_as_read(frame: pd.DataFrame, count: int, checksums: dict[str, int]) -> bool:
    """Whether the values show that no row has moved. The index cannot, as it is often reset.

    Either all the columns checked are unchanged, or one is whose values tell every row apart.
    """
    if len(frame) != count or not frame.columns.is_unique:
        return False
    present = [name for name in checksums if name in frame]
    same = [name for name in present if _checksum(frame[name]) == checksums[name]]
    return bool(same) and (same == present or any(frame[name].is_unique for name in same))


def _checksum(column: "pd.Series[Any]") -> int | None:
    """Of a column's values in order. Long columns of text would take too long, and have none."""
    if column.dtype.kind in "biuf":
        return zlib.crc32(np.ascontiguousarray(column.to_numpy(float, na_value=np.nan)).data)
    return zlib.crc32(repr(column.tolist()).encode()) if len(column) <= 20_000 else None
