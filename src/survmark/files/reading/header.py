"""Find the row of column names among a sheet's titles and notes."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence

from survmark.errors import InputError
from survmark.files.reading.spellings import (
    as_text,
    is_number,
    means_missing,
    tidy,
)

Row = list[str]

HEAD_ROWS = 200  # the header is looked for within these
JUDGED_COLUMNS = 300
_LETTER = re.compile(r"[^\W\d_]")
_DATE = re.compile(r"\d{1,4}([-/. ])\w{1,9}\1\d{2,4}\b|\d{1,2}[A-Za-z]{3}\d{4}\b")


def is_value(text: str) -> bool:
    """A number or a date: what data hold, and column names seldom do."""
    return is_number(text) or bool(_DATE.match(text))


def is_label(text: str) -> bool:
    return bool(_LETTER.search(text)) and not is_value(text) and not means_missing(text)


def shown(cells: Sequence[object]) -> Row:
    return [tidy(as_text(cell)) for cell in cells]


def value_columns(rows: Sequence[Row]) -> list[int]:
    """The columns in which at least half of the filled cells are numbers or dates."""
    values: Counter[int] = Counter()
    filled: Counter[int] = Counter()
    for row in rows:
        for at, text in enumerate(row[:JUDGED_COLUMNS]):
            filled[at] += not means_missing(text)
            values[at] += is_value(text)
    return [at for at, count in values.items() if count and 2 * count >= filled[at] - 2]


def find_header(head: Sequence[Row]) -> int:
    """The position of the row that names the most columns of numbers, above the data."""
    rows = {at: row[:JUDGED_COLUMNS] for at, row in enumerate(head) if any(row)}
    if not rows:
        raise InputError("It holds no table: it is empty. Export the data again.")
    filled = {at: sum(map(bool, row)) for at, row in rows.items()}
    usual = statistics.median_high(filled.values())
    start = next((at for at in rows if filled[at] >= usual and any(map(is_value, rows[at]))), None)
    if start is None:
        return next(at for at in rows if 2 * filled[at] > max(filled.values()))
    numeric = value_columns(head[start:])

    def merit(at: int) -> tuple[int, int, int]:
        names = {column: text for column, text in enumerate(rows[at]) if is_label(text)}
        return len({names[column] for column in numeric if column in names}), len(names), filled[at]

    best = max((at for at in rows if at <= start), key=merit)
    is_title = filled[best] == 1 and usual > 2
    if is_title or not merit(best)[0 if best == start else 1]:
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


def row_above(head: Sequence[Row], header: int) -> Row:
    """The upper half of a header in two rows, which names what the lower half leaves blank."""
    return head[header - 1] if header and sum(map(bool, head[header - 1])) > 1 else []
