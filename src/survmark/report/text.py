"""A document as text for a terminal. Figures are left out."""

import re
import textwrap
from itertools import groupby, zip_longest

from survmark.report.document import (
    Block,
    Document,
    Equation,
    Heading,
    Items,
    Notice,
    Paragraph,
    Table,
)

WIDTH = 100
_STUB_WIDTH = 32
_GAP = "  "
_PREFIXES = {"answer": "", "warning": "Warning: ", "note": "Note: "}
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # a terminal would obey these


def to_text(document: Document) -> str:
    """Lines of at most 100 columns."""
    title = _wrap(document.title)
    head = [*title, "=" * max(map(len, title), default=0), *_wrap(document.subtitle)]
    parts = (head, *map(_lines, document.blocks))
    text = "\n\n".join("\n".join(line.rstrip() for line in part) for part in parts if part)
    return _CONTROL.sub(" ", text)


def _lines(block: Block) -> list[str]:
    match block:
        case Heading(text, minor):
            return _wrap(text) + ([] if minor else ["-" * min(len(text), WIDTH)])
        case Paragraph(text):
            return _wrap(text)
        case Notice(text, kind):
            return _wrap(_PREFIXES[kind] + text)
        case Items(items, numbered):
            marks = (f"{k + 1}. " if numbered else "- " for k in range(len(items)))
            pairs = zip(marks, items, strict=True)
            return [line for mark, item in pairs for line in _wrap(item, mark, " " * len(mark))]
        case Equation(text):
            return [line for part in text.splitlines() for line in _wrap(part, "  ", "      ")]
        case Table():
            return [*_wrap(block.title), *_table(block), *_wrap(block.note, "  ", "  ")]
    return []


def _wrap(text: str, first: str = "", rest: str = "", width: int = WIDTH) -> list[str]:
    return textwrap.wrap(
        text, width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False
    )


def _table(table: Table) -> list[str]:
    """Columns that do not fit continue below, with the row labels repeated."""
    header, rows = table.header(), table.rows()
    widths = []
    for k, (top, label) in enumerate(header):
        longest = max([1, *(len(row[k]) for row in rows), *map(len, label.split())])
        limit = min(_STUB_WIDTH, 2 * _STUB_WIDTH // table.stub - 2) if k < table.stub else 60
        widths.append(
            min(max(longest, min(len(label.partition(" (")[0]), 8 if top else 15)), limit)
        )
    stub = list(range(min(table.stub, len(header))))
    pieces = [stub.copy()]
    for k in range(len(stub), len(header)):
        if sum(widths[j] + len(_GAP) for j in (*pieces[-1], k)) > WIDTH and pieces[-1] != stub:
            pieces.append(stub.copy())
        pieces[-1].append(k)
    lines = []
    for piece in pieces:
        sizes = [widths[k] for k in piece]
        spans = [(top, list(ks)) for top, ks in groupby(piece, key=lambda k: header[k][0])]
        if any(top for top, _ in spans):
            room = [sum(widths[k] + len(_GAP) for k in ks) - len(_GAP) for _, ks in spans]
            tops = [
                top and f" {top} ".center(n, "-").strip()
                for (top, _), n in zip(spans, room, strict=True)
            ]
            lines += _row(tops, room, 0)
        labels = [_fold(header[k][1], widths[k]) for k in piece]
        lines += _row(labels, sizes, len(stub))
        lines += _row(["-" * size for size in sizes], sizes, 0)
        for row in rows:
            lines += _row([row[k] for k in piece], sizes, len(stub))
        lines.append("")
    return lines[:-1]


def _fold(label: str, width: int) -> str:
    """Break a label that is too long before its brackets."""
    return label.replace(" (", "\n(", 1) if len(label) > width else label


def _row(cells: list[str], widths: list[int], n_left: int) -> list[str]:
    wrapped = [
        [line for part in cell.split("\n") for line in _wrap(part, width=width)]
        for cell, width in zip(cells, widths, strict=True)
    ]
    return [
        "".join(
            _GAP + (text.ljust if k < n_left else text.rjust)(widths[k])
            for k, text in enumerate(line)
        )
        for line in zip_longest(*wrapped, fillvalue="")
    ]
