"""A document as a Word file, with native tables. All text goes in as text."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from datetime import datetime
from html import escape
from itertools import groupby
from math import ceil
from typing import Any

from survmark.report.document import (
    Block,
    Document,
    Equation,
    Heading,
    Items,
    Notice,
    Paragraph,
    Plot,
    Table,
    exhibit_names,
    printable,
)

_WIDTH = 6.6  # inches of text, on A4 and on Letter
_HALF = 3.12
_TALLEST = 8.0
_TWIPS = 1440  # in an inch
_MINUS = re.compile(r"(?<=[ (])-(?=\d)")
_INTERVAL = re.compile(r"(?<=[\d%] )(?=\([^()]+ to [^()]+\)$)")
_RULE = '<w:{} w:val="single" w:sz="{}" w:space="0" w:color="000000"/>'
_CHARACTERS, _PADDING = 128, 2.5  # across the page at the usual size, and in a cell
_BOLD = 1.2  # the width of a header's letter, over that of a cell's
_ROWS_KEPT_TOGETHER = 24
_EPOCH = datetime(1980, 1, 1)  # the earliest time that a zip file holds

# For each style: its size in points, whether it is bold, and the space before and after.
_STYLES = {
    "Normal": (10.5, False, 0, 5),
    "Title": (17, True, 0, 3),
    "Subtitle": (10.5, False, 0, 8),
    "Heading 1": (12.5, True, 11, 4),
    "Heading 2": (10.5, True, 8, 3),
    "List Bullet": (10.5, False, 0, 2),
    "Caption": (9, False, 3, 8),
    "Table Title": (9.5, False, 8, 3),
    "Table Text": (8.5, False, 1, 1),
    "Table Note": (8, False, 3, 9),
    "Reference": (8.5, False, 0, 1),
    "Code": (8.5, False, 2, 6),
}


def to_word(document: Document, images: Sequence[bytes]) -> bytes:
    """`images` has a PNG for each of the document's plots. The same input gives the same bytes."""
    import docx

    word = docx.Document()
    _set_up(word, document.title)
    _paragraph(word, "Title", document.title)
    if document.subtitle:
        _paragraph(word, "Subtitle", document.subtitle)
    names, pictures = exhibit_names(document.blocks), iter(images)
    for is_plot, run in groupby(document.blocks, key=lambda block: isinstance(block, Plot)):
        blocks: list[Any] = list(run)
        for row in _side_by_side(blocks) if is_plot else ():
            _figures(word, [(plot, names[id(plot)], next(pictures)) for plot in row])
        for block in () if is_plot else blocks:
            _add(word, block, names.get(id(block), ""))
    word.save(buffer := io.BytesIO())
    return _undated(buffer)


def _set_up(word: Any, title: str) -> None:
    from docx.enum.style import WD_STYLE_TYPE
    from docx.shared import Inches, Mm, Pt, RGBColor

    section, properties = word.sections[0], word.core_properties
    section.page_width, section.page_height = Mm(210), Mm(297)
    section.left_margin = section.right_margin = (Mm(210) - Inches(_WIDTH)) // 2
    section.top_margin = section.bottom_margin = Mm(20)
    properties.title, properties.author, properties.comments = printable(title)[:255], "", ""
    properties.created = properties.modified = _EPOCH
    for name, (size, bold, before, after) in _STYLES.items():
        if name not in word.styles:
            word.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = word.styles["Normal"]
        style = word.styles[name]
        for theme in style.element.xpath("w:rPr | w:pPr/w:pBdr"):  # the template's own look
            theme.getparent().remove(theme)
        font, spacing = style.font, style.paragraph_format
        font.name = "Courier New" if name == "Code" else "Times New Roman"
        font.size, font.bold, font.color.rgb = Pt(size), bold, RGBColor(0, 0, 0)
        spacing.space_before, spacing.space_after, spacing.line_spacing = Pt(before), Pt(after), 1
    word.styles["Table Title"].paragraph_format.keep_with_next = True
    footer = section.footer.paragraphs[0]
    footer.alignment = 1
    footer._p.append(_xml('<w:fldSimple {} w:instr="PAGE"><w:r><w:t>1</w:t></w:r></w:fldSimple>'))


def _add(word: Any, block: Block, name: str) -> None:
    match block:
        case Heading(text, minor, supplement):
            heading = _paragraph(word, "Heading 2" if minor else "Heading 1", text)
            heading.paragraph_format.page_break_before = supplement or None
        case Paragraph(text):
            _paragraph(word, "Normal", text)
        case Notice(text, "answer"):
            claim, _, rest = text.rpartition("\n")
            _paragraph(word, "Normal", rest, lead=claim.replace("\n", " "))
        case Notice(text, kind):
            _paragraph(word, "Normal", text, lead=f"{kind.capitalize()}.")
        case Items(items, numbered):
            for k, item in enumerate(items, 1):
                style = "Reference" if numbered else "List Bullet"
                _paragraph(word, style, f"{k}. {item}" if numbered else item)
        case Equation(text):
            _paragraph(word, "Code", text)
        case Table():
            _paragraph(word, "Table Title", block.title, lead=f"{name}.")
            word.element.body.sectPr.addprevious(_xml(_table(block)))
            _paragraph(word, "Table Note", block.note)


def _paragraph(word: Any, style: str, text: str, lead: str = "") -> Any:
    paragraph = word.add_paragraph()
    paragraph._p.style = style.replace(" ", "")  # by its id: a search by name is slow
    if lead:
        paragraph.add_run(f"{printable(lead)} ").bold = True
    first, *negatives = _MINUS.split(printable(text)) if style == "Normal" else [printable(text)]
    paragraph.add_run(first)
    for rest in negatives:  # so that no line ends between a minus sign and its number
        paragraph.add_run(rest)._r.insert(0, _xml("<w:noBreakHyphen {}/>"))
    return paragraph


def _side_by_side(plots: list[Plot]) -> Iterator[list[Plot]]:
    """Narrow plots in pairs, and wide ones alone."""
    for is_wide, run in groupby(plots, key=lambda plot: plot.is_wide):
        own, size = list(run), 1 if is_wide else 2
        yield from (own[k : k + size] for k in range(0, len(own), size))


def _figures(word: Any, row: list[tuple[Plot, str, bytes]]) -> None:
    """The pictures on one line, and then their captions."""
    from docx.shared import Inches

    line = word.add_paragraph()
    line.alignment, line.paragraph_format.keep_with_next = 1, True
    for plot, _, image in row:
        width = min(plot.size[0], _WIDTH if plot.is_wide else _HALF if len(row) > 1 else 3.8)
        picture = line.add_run().add_picture(io.BytesIO(image), width=Inches(width))
        if (excess := picture.height / Inches(_TALLEST)) > 1:
            picture.width, picture.height = int(picture.width / excess), Inches(_TALLEST)
        picture._inline.attrib.update({"distL": "0", "distR": "0"})  # LibreOffice adds a margin
        picture._inline.docPr.set("descr", printable(plot.caption))
    sides = [" (left)", " (right)"] if len(row) > 1 else [""]
    for (plot, name, _), side in zip(row, sides, strict=True):
        caption = _paragraph(word, "Caption", plot.caption, lead=f"{name}{side}.")
        caption.paragraph_format.keep_together = True
        if side == sides[0] != sides[-1]:
            caption.paragraph_format.keep_with_next, caption.paragraph_format.space_after = True, 0


def _table(table: Table) -> str:
    """With a journal's three rules. It is written as XML, since python-docx is slow at cells."""
    header = [(top, label.replace("% CI)", "%\xa0CI)")) for top, label in table.header()]
    rows = table.rows()
    widths, size, narrow = _layout(header, rows, table.stub)
    together = len(rows) <= _ROWS_KEPT_TOGETHER

    def cell(text: str, start: int, span: int = 1, *, head: bool, rule: bool, keep: bool) -> str:
        side = "center" if span > 1 else "left" if start < table.stub else "right"
        width, content = sum(widths[start : start + span]), escape(printable(text), quote=False)
        if narrow[start] and span == 1:  # an interval goes under its estimate
            content = _INTERVAL.sub('</w:t><w:br/><w:t xml:space="preserve">', content)
        return (
            f'<w:tc><w:tcPr><w:tcW w:w="{width}" w:type="dxa"/><w:gridSpan w:val="{span}"/>'
            + f"<w:tcBorders>{_RULE.format('bottom', 4)}</w:tcBorders>" * rule
            + '<w:vAlign w:val="bottom"/>' * head
            + '</w:tcPr><w:p><w:pPr><w:pStyle w:val="TableText"/>'
            + "<w:keepNext/>" * keep
            + f'<w:jc w:val="{side}"/></w:pPr><w:r><w:rPr>{"<w:b/>" * head}<w:sz w:val="{size}"/>'
            + f'</w:rPr><w:t xml:space="preserve">{content}</w:t></w:r></w:p></w:tc>'
        )

    def line(cells: list[str], *, head: bool = False) -> str:
        return (
            f"<w:tr><w:trPr><w:cantSplit/>{'<w:tblHeader/>' * head}</w:trPr>{''.join(cells)}</w:tr>"
        )

    lines = []
    if any(top for top, _ in header):
        spans = [(top, list(ks)) for top, ks in groupby(range(len(header)), lambda k: header[k][0])]
        cells = [
            cell(top, ks[0], len(ks), head=True, rule=bool(top), keep=True) for top, ks in spans
        ]
        lines.append(line(cells, head=True))
    labels = enumerate(label for _, label in header)
    lines.append(line([cell(x, k, head=True, rule=True, keep=True) for k, x in labels], head=True))
    for row in rows:
        lines.append(
            line([cell(x, k, head=False, rule=False, keep=together) for k, x in enumerate(row)])
        )
    margins = "".join(f'<w:{side} w:w="60" w:type="dxa"/>' for side in ("left", "right"))
    return (
        f'<w:tbl {{}}><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/><w:tblBorders>'
        f"{_RULE.format('top', 8)}{_RULE.format('bottom', 8)}</w:tblBorders>"
        f'<w:tblLayout w:type="fixed"/><w:tblCellMar>{margins}</w:tblCellMar></w:tblPr><w:tblGrid>'
        + "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
        + f"</w:tblGrid>{''.join(lines)}</w:tbl>"
    )


def _layout(
    header: list[tuple[str, str]], rows: list[list[str]], stub: int
) -> tuple[list[int], int, list[bool]]:
    """Each column's width; the font's size in half points; and which columns must wrap.

    A column gets room for its longest word or interval, and the rest goes to those that would wrap.
    """
    least, wanted = [], []
    for k, (_, label) in enumerate(header):
        cells = [row[k] for row in rows]
        pieces = (
            parts if k >= stub and len(parts := _INTERVAL.split(text)) > 1 else text.split()
            for text in cells
        )
        longest = max((len(piece) for own in pieces for piece in own), default=1)
        longest = max(longest, *(ceil(_BOLD * len(word)) for word in label.split(" ")))
        least.append(min(longest, 26) + _PADDING)
        wanted.append(max(least[-1], min(max(map(len, cells), default=0), 70) + _PADDING))
    size = max(min(17, int(17 * _CHARACTERS / sum(least))), 10)
    spare, lacking = _CHARACTERS * 17 / size - sum(least), sum(wanted) - sum(least)
    share = min(max(spare, 0) / lacking, 1) if lacking else 1
    shares = [low + share * (high - low) for low, high in zip(least, wanted, strict=True)]
    widths = [int(_WIDTH * _TWIPS * own / sum(shares)) for own in shares]
    return widths, size, [k >= stub and share < 1 for k in range(len(header))]


def _xml(text: str) -> Any:
    """An element, from XML whose first `{}` stands for the namespace."""
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls

    return parse_xml(text.replace("{}", nsdecls("w"), 1))


def _undated(buffer: io.BytesIO) -> bytes:
    result = io.BytesIO()
    with zipfile.ZipFile(buffer) as dated, zipfile.ZipFile(result, "w") as undated:
        for name in dated.namelist():
            how = zipfile.ZIP_STORED if name.endswith(".png") else zipfile.ZIP_DEFLATED
            undated.writestr(zipfile.ZipInfo(name), dated.read(name), how)
    return result.getvalue()
