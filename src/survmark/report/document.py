"""A document: what a result has to say, before it is rendered as text, HTML or Word.

All text is plain. No renderer reads markup in it, so users' names need no escaping.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import pandas as pd

from survmark.report.numbers import sentence_case, significant

_ARTICLES = ("the", "model")  # a label keeps its own capitals
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Heading:
    """The start of a section, or with `minor` of a part of one."""

    text: str
    minor: bool = False
    supplement: bool = False
    """Whether the supplement starts here. Its tables and figures are S1, S2 and so on."""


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
    """In inches."""
    grid: tuple[int, int] | None = None

    @property
    def is_wide(self) -> bool:
        """Whether it takes the page's whole width."""
        return self.size[0] > 5


Block: TypeAlias = Heading | Paragraph | Notice | Items | Equation | Table | Plot


@dataclass(frozen=True)
class Document:
    """A title, and blocks in reading order."""

    title: str
    blocks: Sequence[Block]
    subtitle: str = ""


def exhibit_names(blocks: Iterable[Block]) -> dict[int, str]:
    """By the `id` of each table and plot, its name: "Table 2", "Figure S1"."""
    names, counts, prefix = {}, Counter[str](), ""
    for block in blocks:
        if isinstance(block, Heading) and block.supplement:
            prefix = "S"
        elif isinstance(block, Table | Plot):
            kind = f"{'Table' if isinstance(block, Table) else 'Figure'} {prefix}"
            counts[kind] += 1
            names[id(block)] = f"{kind}{counts[kind]}"
    return names


def retitled(block: Block, phrases: Mapping[str, str], kinds: Mapping[str, str]) -> Block:
    """The block with a phrase in place of each of these names, where it has quotation marks.

    Another name in `kinds` that would open a sentence with a small letter gets its kind before it.
    """
    names = "|".join(map(re.escape, {**kinds, **phrases}))

    def phrase(found: re.Match[str]) -> str:
        name, starts_sentence = found[1], re.search(r"(^|\. |\n)\Z", found.string[: found.start()])
        if name not in phrases:
            is_bare = starts_sentence and found[0][0] == "“" and name[0].islower()
            return f"The {kinds[name]} {found[0]}" if is_bare else found[0]
        text = phrases[name]
        return sentence_case(text) if starts_sentence and text.split()[0] in _ARTICLES else text

    def change(text: str) -> str:
        return re.sub(f"(?:[Tt]he model )?“({names})”", phrase, text)

    match block:
        case Paragraph(text) | Notice(text):
            return replace(block, text=change(text))
        case Items(items):
            return replace(block, items=list(map(change, items)))
        case Table():
            frame = block.frame.rename(columns=lambda x: change(x) if isinstance(x, str) else x)
            return replace(block, title=change(block.title), frame=frame, note=change(block.note))
        case Plot():
            return replace(block, caption=change(block.caption))
    return block


def notices(warnings: Iterable[str], notes: Iterable[str] = ()) -> list[Block]:
    """A result's warnings, and then its notes."""
    return [*(Notice(text, "warning") for text in warnings), *map(Notice, notes)]


def printable(text: str) -> str:
    """With a space for each character that a font or XML cannot hold. Line breaks stay."""
    return _UNPRINTABLE.sub(" ", text)


def _as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if pd.isna(cell):
        return ""
    if isinstance(cell, Real) and not isinstance(cell, bool):
        return f"{int(cell):,}" if isinstance(cell, Integral) else significant(float(cell))
    return str(cell)
