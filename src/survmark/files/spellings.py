"""How people spell numbers and missing values in files."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pandas as pd

from survmark.arrays import Flags

_ABBREVIATIONS = r". NA na N/A n/a N/a N.A. n.a. <NA> NaN nan NAN NaT NULL null \N"
_ERRORS = "N/A NA NULL! DIV/0! VALUE! REF! NAME? NUM! NV WERT! ZAHL! BEZUG! N/D N/B VALEUR! ¡VALOR!"
_WORDS = (
    r"n[./]?a\.?|nan|null|missing|unk(nown)?"
    r"|not (available|applicable|done|known|measured|recorded|reported|evaluated)"
)
_TCGA = ["[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Unknown]", "'--"]
MISSING = frozenset(
    ["", *_ABBREVIATIONS.split(), *(f"#{error}" for error in _ERRORS.split()), *_TCGA]
)
# In brackets, a word is a program's note in place of a value.
_BRACKETED = re.compile(rf"[\[(<] ?({_WORDS}|discrepancy|pending|blank) ?[\])>]", re.IGNORECASE)
# Among text these may be categories. "None" and "ND" are absent, since they can mean zero.
_MISSING_AMONG_NUMBERS = re.compile(
    rf"[-\u2010-\u2015\u2212?]+|\.[a-z]|n[./]?k\.?|{_WORDS}|{_BRACKETED.pattern}", re.IGNORECASE
)
# Full-width points and minus signs become plain ones; invisible marks go.
_LOOKALIKES = str.maketrans("\uff0e\uff0d", ".-", "\u200b\u200e\u200f\u2060\ufeff")
_SIGN = "[-+\u2212\u2013]?"
_PLAIN_SIGNS = {"\u2212": "-", "\u2013": "-", " ": "", "'": "", "\u2019": ""}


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


def readings(text: str, marks: Iterable[str]) -> dict[str, float]:
    """The number that the text spells under each of the decimal `marks` that fits it."""
    fitting = (mark for mark in marks if _NUMBER[mark].fullmatch(text))
    return {mark: float(text.translate(_TO_PLAIN[mark])) for mark in fitting}


def means_missing(text: str) -> bool:
    """Whether this is a way to say that a number is missing."""
    return text in MISSING or bool(_MISSING_AMONG_NUMBERS.fullmatch(text))


def is_bracketed_gap(text: str) -> bool:
    """Whether this is a note such as [Not Available], which is missing in any column."""
    return text[:1] in "[(<" and bool(_BRACKETED.fullmatch(text))


def decimal_marks(cells: Iterable[object]) -> set[str]:
    """The decimal marks that these cells prove: "1,5" and "1.234,5" do, "1,234" does not."""
    marks = set()
    for cell in cells:
        if isinstance(cell, str) and ("," in cell or "." in cell):
            fitting = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(fitting) == 1:
                marks.add(fitting[0])
    return marks


def are_codes(values: Any, missing: Collection[str]) -> Flags:
    """Which of these numbers or dates are the user's own codes for missing."""
    if values.dtype.kind == "M":
        days = [code[:10] for code in missing if re.match(r"\d{4}-\d\d-\d\d", code)]
        if not days:
            return np.zeros(len(values), dtype=bool)
        clock = pd.DatetimeIndex(values).tz_localize(None).to_numpy()
        return np.isin(clock.astype("datetime64[D]").astype(str), days)
    codes = [v for code in missing for v in (readings(code, ".") or readings(code, ",")).values()]
    # Stata and Parquet can hold 99.9 in single precision, which is 99.9000015.
    codes += [float(np.float32(code)) for code in codes if not code.is_integer()]
    if not codes or values.dtype.kind == "m":
        return np.zeros(len(values), dtype=bool)
    return np.isin(pd.Series(values).to_numpy(float, na_value=np.nan), codes)


def as_text(cell: object) -> str:
    """A cell as a spreadsheet shows it: 3 rather than 3.0, and nothing if it is empty."""
    if isinstance(cell, float):
        return "" if cell != cell else repr(float(cell)).removesuffix(".0")
    return "" if cell is None else str(cell)
