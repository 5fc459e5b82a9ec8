"""CSV, TSV and their kin."""

import csv
import io
import re
import statistics
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from survmark.errors import InputError
from survmark.files.exact_csv import read_exact_csv
from survmark.files.reading.grid import Grid
from survmark.files.reading.header import (
    HEAD_ROWS,
    Row,
    find_header,
    is_label,
    is_value,
    row_above,
    shown,
)
from survmark.files.reading.limits import check_shape, refusing_damage
from survmark.files.reading.options import Options
from survmark.files.reading.spellings import MISSING, Column, decimal_marks, tidy
from survmark.files.reading.text import utf8_lines

_HEAD_BYTES = 2**20


def read_delimited(path: Path, options: Options) -> pd.DataFrame:
    options.allow_only("a text file", "encoding", "delimiter", "decimal", "header_row")
    content = utf8_lines(path, options.encoding)
    declared = re.match(rb'"?sep=([,;\t|])"?[,;\t|]*\n', content, re.IGNORECASE)
    first_line = options.header_row or (2 if declared else 1)
    content = _from_line(content, first_line)
    if not content and options.header_row:
        raise InputError(f"header_row is {first_line}, but the file ends before that line.")
    start = content[: content.find(b"\n", max(_HEAD_BYTES, len(content) // 200)) + 1 or None]
    delimiter = options.delimiter or (declared[1].decode() if declared else _find_delimiter(start))

    records = list(islice(_records(start, delimiter, first_line), HEAD_ROWS))
    check_shape(0, max((len(cells) for _, _, cells in records), default=0))
    head = [shown(cells[:300]) for _, _, cells in records]
    at = 0 if options.header_row else find_header(head)
    header_line, header_end, header_cells = records[at]
    header = shown(header_cells)
    if not any(header):
        raise InputError(f"Line {header_line} is empty, so it cannot be the header_row.")
    body = _from_line(content, header_end - first_line + 2)
    usual = statistics.mode([len(r[2]) for r in records[at + 1 :] if any(r[2])] or [len(header)])
    quotes_names = _from_line(start, header_line - first_line + 1).startswith(b'"')
    if usual == len(header) + 1 and quotes_names and re.match(rb'"[^"]*".[^\n]*[^\n,;\t|]\n', body):
        header.insert(0, "")  # R's write.table gives its row names no heading
    del content

    body, lines, lengths = _rectangular(body, delimiter, header_end + 1, len(header))
    proven = decimal_marks(cell for row in head[at + 1 :] for cell in row)
    grid = Grid(header, [], lines, "line", row_above(head, at))
    grid.columns = _parse(body, delimiter, options, proven)
    grid.trim()
    _check_lengths(grid, lengths[np.isin(lines, grid.lines)], delimiter)
    if delimiter == "," and not proven and not _has_quoted_comma(body):
        proven = {"."}
    return grid.to_frame(options, proven, between_commas=delimiter == ",")


def _has_quoted_comma(body: bytes) -> bool:
    return b'"' in body and bool(re.search(rb'"[^",\n]{0,9}\d,\d[\d,.]*"', body))


def _has_leading_zeros(body: bytes, delimiter: str) -> bool:
    """Whether a cell looks like 007. A search is quick only if it starts with fixed characters."""
    cell = rf'0\d+[ "\n{re.escape(delimiter)}]'.encode()
    starts = {delimiter.encode(), b"\n", b'"', b" "}
    found = (re.search(re.escape(start) + cell, body) for start in starts if start in body)
    return bool(re.match(cell, body)) or any(found)


def _from_line(content: bytes, line: int) -> bytes:
    stream = io.BytesIO(content)
    return content[sum(map(len, islice(stream, min(line - 1, len(content))))) :]


def _records(content: bytes, delimiter: str, first_line: int) -> Iterator[tuple[int, int, Row]]:
    """Each record's first line, last line and cells."""
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8", newline="\n")
    reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
    line = first_line
    try:
        for cells in reader:
            last = first_line + reader.line_num - 1
            yield line, last, cells
            line = last + 1
    except csv.Error:
        raise InputError(
            f"A cell on line {line} runs past the limit of {csv.field_size_limit():,} characters. "
            "Look for a quotation mark that is never closed."
        ) from None


def _find_delimiter(start: bytes) -> str:
    """The character that splits a header as it does the rows, and lays bare most numbers."""
    sample = b"\n".join(line[:5000] for line in start.split(b"\n", 100)[:100])
    sample = sample.decode(errors="ignore").encode()

    def merit(delimiter: str) -> tuple[bool, bool, int]:
        lines = sample.splitlines()
        rows = [cells for line in lines for _, _, cells in _records(line, delimiter, 1) if cells]
        is_split = 2 * sum(len(row) > 1 for row in rows) >= len(rows)
        has_header = any(len(row) > 1 and any(map(is_label, row[:9])) for row in rows)
        values = sum(is_value(tidy(cell)) for row in rows if len(row) > 1 for cell in row[:50])
        fits = is_split and has_header
        return (
            fits and delimiter != " ",
            fits,
            values * (has_header or delimiter.encode() in lines[0]),
        )

    return max("\t;|, ", key=merit) if sample.strip() else ","


def _rectangular(
    body: bytes, delimiter: str, first_line: int, width: int
) -> tuple[bytes, Column, Column]:
    """The body padded to rows of one length, with each row's line and its own length."""
    separator = delimiter.encode()
    others = bytes(set(range(256)) - set(separator + b'"\n'))
    skeleton = body.translate(None, others).replace(b'""', b"")
    count = skeleton.count(b"\n")
    check_shape(count, width)
    # Lines with just the right delimiters, none of them quoted, need no closer look.
    expected = np.frombuffer(separator * (width - 1) + b"\n", np.uint8)
    found = np.frombuffer(skeleton, np.uint8, len(skeleton) // width * width).reshape(-1, width)
    plain = int(np.append(found != expected, True).argmax()) // width
    if delimiter == " " or width == 1:  # the count misses runs of spaces, and blank lines
        plain = 0
    rest = _from_line(body, plain + 1) if plain < count else b""
    texts, rest_line = rest.split(b"\n"), first_line + plain
    records, lines, lengths = [], [], []
    for line, last, cells in _records(rest + b"\n", delimiter, rest_line):
        spanned = texts[line - rest_line : last - rest_line + 1]
        if last > line and (
            last == first_line + count
            or (width > 1 and all(text.count(separator) >= width - 1 for text in spanned))
        ):
            raise InputError(
                f"A quotation mark on line {line} is not closed there, so the lines after it "
                "would become part of one cell. Close or remove it."
            )
        if any(cells):
            records.append(b"\n".join(spanned))
            lines.append(line)
            lengths.append(len(cells))
    longest = max([width, *lengths])
    check_shape(count, longest)
    filler = separator + b'""' if delimiter == " " else separator
    top = body[: len(body) - len(rest)]
    if longest > width:
        top = top.replace(b"\n", filler * (longest - width) + b"\n")
    padded = (t + filler * (longest - n) + b"\n" for t, n in zip(records, lengths, strict=True))
    return (
        b"".join([top, *padded]),
        np.append(np.arange(first_line, rest_line), np.array(lines, dtype=int)),
        np.append(np.full(plain, width), np.array(lengths, dtype=int)),
    )


def _check_lengths(grid: Grid, lengths: Column, delimiter: str) -> None:
    """Refuse rows whose cells may have slipped into the wrong columns."""
    width = len(grid.header)
    named = max((at + 1 for at, name in enumerate(grid.header) if name), default=width)
    usual = int(np.bincount(lengths).argmax())
    wrong = (lengths != (usual if usual >= named else width)) & (lengths != named)
    for column in grid.columns[width:]:
        wrong |= ~pd.isna(column)
    if wrong.any():
        at = wrong.argmax()
        raise InputError(
            f"Line {grid.lines[at]} has {lengths[at]} cells but the header has {named}, so values "
            f"could land in the wrong columns (rows like this: {wrong.sum():,}). Give each row "
            f"one cell per column, with quotes around any that holds {delimiter!r}; or set "
            "header_row (--header-row) or delimiter (--delimiter)."
        )


def _parse(body: bytes, delimiter: str, options: Options, proven: set[str]) -> list[Column]:
    """The columns: numbers where their spelling leaves no doubt, and otherwise text."""
    if not body:
        return []
    decimal = options.decimal or ("," if proven == {","} else ".")

    def parse(as_text: list[int] | None = None) -> dict[int, Column]:
        with (
            refusing_damage("a table"),
            warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning),
        ):
            table = read_exact_csv(
                io.BytesIO(body),
                sep=delimiter,
                decimal=decimal,
                usecols=as_text,
                dtype=object if as_text else None,
                header=None,
                na_values=MISSING | options.missing,
                keep_default_na=False,
                skipinitialspace=True,
                skip_blank_lines=False,
                low_memory=body.find(b"\n") < 10_000,  # pieces are quicker, unless rows are long
            )
        return {cast(int, at): column.to_numpy() for at, column in table.items()}

    columns = parse()
    distinct = {at: pd.unique(column) for at, column in columns.items() if column.dtype == object}
    # 1.234 was taken as a decimal fraction. That stands if the file knows no other mark.
    seen = proven.union(*(decimal_marks(cells[:1000]) for cells in distinct.values()))
    is_certain = seen == {decimal} or (delimiter == "," and (not seen or "." in seen))
    doubtful = [at for at, cells in distinct.items() if pd.api.types.infer_dtype(cells) != "string"]
    if not (options.decimal or is_certain):
        doubtful += [at for at, column in columns.items() if column.dtype.kind == "f"]
    if _has_leading_zeros(body, delimiter):
        numbers = {at: column for at, column in columns.items() if column.dtype.kind in "iuf"}
        doubtful += [at for at, column in numbers.items() if not (column > np.floor(column)).any()]
    return list((columns | parse(sorted({*doubtful})) if doubtful else columns).values())
