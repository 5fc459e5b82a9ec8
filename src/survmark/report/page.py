"""A document as HTML: for a notebook, or as a self-contained page with its files."""

import base64
import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING

from survmark.files.spreadsheets import xlsx_bytes
from survmark.report.document import Document, Plot, Table
from survmark.report.figures import render

if TYPE_CHECKING:
    import pandas as pd
    from jinja2 import Environment


def to_notebook(document: Document) -> str:
    """A fragment whose styles touch nothing outside it."""
    images = [render(plot, ("svg",))["svg"] for plot in _plots(document)]
    return _render("notebook.html", document, images)


def to_files(document: Document, sheets: "Mapping[str, pd.DataFrame]") -> dict[str, bytes]:
    """`report.html`, `tables.xlsx` with `sheets` and then every table, and the figures."""
    files: dict[str, bytes] = {}
    images = []
    for number, plot in enumerate(_plots(document), 1):
        stem = re.sub(r"[^a-z0-9]+", "-", f"{number:02} {plot.name}".lower())[:60].strip("-")
        rendered = render(plot)
        files |= {f"figures/{stem}.{kind}": content for kind, content in rendered.items()}
        images.append(rendered["svg"])
    tables = [block for block in document.blocks if isinstance(block, Table)]
    numbered = {f"{k} {table.title}": table.sheet() for k, table in enumerate(tables, 1)}
    page = _render("page.html", document, images).encode("utf-8", "replace")
    return {"report.html": page, "tables.xlsx": xlsx_bytes({**sheets, **numbered})} | files


def _plots(document: Document) -> Iterator[Plot]:
    return (block for block in document.blocks if isinstance(block, Plot))


def _render(template: str, document: Document, images: list[bytes]) -> str:
    runs = groupby(document.blocks, key=lambda block: type(block).__name__)
    page = _environment().get_template(template)
    return page.render(
        document=document,
        runs=[(kind, list(blocks)) for kind, blocks in runs],
        images=[base64.b64encode(image).decode() for image in images],
    )


def _spans(header: list[tuple[str, str]]) -> list[tuple[str, int]]:
    """The spanning labels with their widths; nothing if there are none."""
    spans = [(top, len(list(columns))) for top, columns in groupby(top for top, _ in header)]
    return spans if any(top for top, _ in spans) else []


@cache
def _environment() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("survmark.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["spans"] = _spans
    return environment
