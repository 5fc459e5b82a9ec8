"""One hash of a table's contents that ignores row order and how the values are stored."""

import hashlib
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survmark.data.cells import distinct, label, number

Words: TypeAlias = NDArray[np.uint64]


def fingerprint(outcome: Iterable[NDArray[Any]], columns: Iterable["pd.Series[Any]"]) -> str:
    """SHA-256 of the sorted hashes of the rows."""
    rows = row_hashes(outcome, columns)
    return hashlib.sha256(np.sort(rows).astype("<u8").tobytes()).hexdigest()


def row_hashes(outcome: Iterable[NDArray[Any]], columns: Iterable["pd.Series[Any]"]) -> Words:
    """A hash of each row. Never store these: a guess at a row can be checked against them."""
    rows = np.zeros(1, dtype=np.uint64)
    for words in (*map(_number_words, outcome), *map(_column_words, columns)):
        # Multiply and fold, with the constant of SplitMix64, so that cells stay tied to their row.
        rows = (rows + words + np.uint64(1)) * np.uint64(0xBF58476D1CE4E5B9)
        rows ^= rows >> np.uint64(31)
    return rows


def _number_words(values: NDArray[Any]) -> Words:
    # Single precision, because spreadsheets and CSV readers disturb the last digits of a double.
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32) + np.float32(0)  # adding zero turns -0.0 into 0.0
    rounded[np.isnan(rounded)] = np.nan
    return rounded.view(np.uint32).astype(np.uint64)


def _column_words(column: "pd.Series[Any]") -> Words:
    if column.dtype.kind in "biuf":
        return _number_words(column.to_numpy(dtype=np.float64, na_value=np.nan))
    codes, cells = distinct(column)
    numbers = np.array([*map(number, cells), np.nan])
    words = _number_words(numbers)
    for code in np.flatnonzero(np.isnan(numbers[:-1])):
        if text := label(cells[code]):
            digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
            words[code] = int.from_bytes(digest, "little")
    return words[codes]
