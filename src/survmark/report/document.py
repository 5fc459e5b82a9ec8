"""A document: what a result has to say, before it is rendered as text or HTML.

All text is plain. No renderer reads markup in it, so users' names need no escaping.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import pandas as pd

from survmark.report.numbers import significant


@dataclass(frozen=True)
class Heading:
    """The start of a section, or with `minor` of a part of one."""

    text: str
    minor: bool = False


@dataclass(frozen=True)
class Paragraph:
    """Running text."""

    text: str


@dataclass(frozen=True)
class Notice:
    """Text that stands out: a warning, a note, or the answer, whose first line of two is bold."""

    text: str
    kind: Literal["answer", "warning", "note"] = "note"


@dataclass(frozen=True)
class Items:
    """A list."""

    items: Sequence[str]
    numbered: bool = False


@dataclass(frozen=True)
class Equation:
    """An equation or code, in a fixed-width font, with its line breaks kept."""

    text: str


@dataclass(frozen=True, eq=False)
class Table:
    """A table. Two levels of column labels make spanning headers; the index is not shown."""

    title: str
    frame: pd.DataFrame
    note: str = ""
    stub: int = 1
    """How many leading columns label the rows. All but the last of them show a value once."""
    data: pd.DataFrame | None = None
    """The unrounded numbers, for the workbook. By default it gets `frame`."""

    def header(self) -> list[tuple[str, str]]:
        """Each column's spanning label, which may be empty, and its own."""
        return [
            (str(label[0]), str(label[1])) if isinstance(label, tuple) else ("", str(label))
            for label in self.frame.columns.tolist()
        ]

    def rows(self) -> list[list[str]]:
        """The cells as text."""
        rows = [[_as_text(cell) for cell in row] for row in self.frame.itertuples(index=False)]
        shown = [row.copy() for row in rows]
        for above, row, cells in zip(rows, rows[1:], shown[1:], strict=False):
            for k in range(self.stub - 1):
                if row[: k + 1] == above[: k + 1]:
                    cells[k] = ""
        return shown

    def sheet(self) -> pd.DataFrame:
        """The table for a spreadsheet."""
        if self.data is not None:
            return self.data
        return self.frame.set_axis([", ".join(filter(None, p)) for p in self.header()], axis=1)


@dataclass(frozen=True)
class Plot:
    """A figure, drawn only when a page needs it. Narrow ones in a row stand side by side."""

    name: str
    """The stem of its files; the page makes it safe and distinct."""
    caption: str
    draw: Callable[[Any], object]
    """Takes the Axes, or with `grid` their two-dimensional array."""
    size: tuple[float, float] = (4.4, 3.9)
    """In inches. Past 5 wide, it takes the page's whole width."""
    grid: tuple[int, int] | None = None


Block: TypeAlias = Heading | Paragraph | Notice | Items | Equation | Table | Plot


@dataclass(frozen=True)
class Document:
    """A title, and blocks in reading order."""

    title: str
    blocks: Sequence[Block]
    subtitle: str = ""


def notices(warnings: Iterable[str], notes: Iterable[str] = ()) -> list[Block]:
    """A result's warnings, and then its notes."""
    return [*(Notice(text, "warning") for text in warnings), *map(Notice, notes)]


def _as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if pd.isna(cell):
        return ""
    if isinstance(cell, Real) and not isinstance(cell, bool):
        return f"{int(cell):,}" if isinstance(cell, Integral) else significant(float(cell))
    return str(cell)
