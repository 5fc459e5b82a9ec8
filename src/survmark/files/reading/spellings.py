"""How people spell numbers and missing values in files."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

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


def decimal_marks(cells: Iterable[object]) -> set[str]:
    """The decimal marks that these cells prove: "1,5" and "1.234,5" do, "1,234" does not."""
    marks = set()
    for cell in cells:
        if isinstance(cell, str) and ("," in cell or "." in cell):
            fitting = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(fitting) == 1:
                marks.add(fitting[0])
    return marks


def without_codes(numbers: NDArray[Any], missing: Collection[str]) -> NDArray[Any]:
    """The numbers, with NaN for the user's own codes for missing."""
    codes = [value for code in missing for value in readings(code, ["."]).values()]
    if codes and (hit := np.isin(numbers, codes)).any():
        return np.where(hit, np.nan, numbers)
    return numbers


def as_text(cell: object) -> str:
    """A cell as a spreadsheet shows it: 3 rather than 3.0, and nothing if it is empty."""
    if isinstance(cell, float):
        return "" if cell != cell else repr(float(cell)).removesuffix(".0")
    return "" if cell is None else str(cell)
