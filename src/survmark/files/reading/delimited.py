"""CSV, TSV and their kin: chardet finds the encoding, CleverCSV the delimiter, Arrow the cells."""

import csv
import gzip
import io
import re
import statistics
from collections.abc import Iterator
from itertools import islice, takewhile
from pathlib import Path

import chardet
import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from survmark.arrays import Indices
from survmark.errors import InputError, warn
from survmark.files.reading.column_types import Notation
from survmark.files.reading.layout import (
    HEAD_ROWS,
    Grid,
    Row,
    find_header,
    is_blank,
    is_value,
    row_above,
    shown,
)
from survmark.files.reading.limits import MAX_BYTES, check_shape, expand, refusing_damage
from survmark.files.reading.options import Options
from survmark.files.spellings import MISSING

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WESTERN = ("cp1252", "mac-roman")
_ACCENTED = re.compile(r"\w{0,12}[^\x00-\x7f\xa0]\w{0,12}")
_MARKUP = re.compile(rb"\W{0,9}(<(\?xml|!doctype|html|table)|%PDF|[\[{]\s*[{\"][^\n]*\":)", re.I)
_REMEDY = "Save it as CSV in UTF-8, or give its encoding (--encoding)."
_ROW_NAME = re.compile(rb'"[^"]*".[^\n]*[^\n,;\t|]\n')  # a quoted first cell and a filled last one


def read_delimited(path: Path, options: Options) -> pd.DataFrame:
    options.allow_only("a text file", "encoding", "delimiter", "decimal", "header_row")
    content = _utf8_lines(path, options.encoding)
    declared = re.match(rb'"?sep=([,;\t|])"?[,;\t|]*\n', content, re.IGNORECASE)
    first_line = options.header_row or (2 if declared else 1)
    content = content[_line_start(content, first_line - 1) :]
    if not content and options.header_row:
        raise InputError(f"header_row is {first_line}, but the file ends before that line.")
    delimiter = options.delimiter or (declared[1].decode() if declared else _delimiter(content))

    start = content[: content.find(b"\n", max(2**20, len(content) // 100)) + 1 or None]
    head = list(islice(_records(start, delimiter, first_line), HEAD_ROWS))
    at = 0 if options.header_row else find_header(head)
    header = shown(head[at])
    if not any(header):
        raise InputError(f"Line {first_line} is empty, so it cannot be the header_row.")
    n_above = sum(1 + "".join(row).count("\n") for row in head[: at + 1])
    offset = _line_start(content, n_above)
    usual = statistics.mode([len(row) for row in head[at + 1 :] if any(row)] or [len(header)])
    if usual == len(header) + 1 and start.startswith(b'"') and _ROW_NAME.match(content, offset):
        header.insert(0, "")  # R's write.table gives its row names no heading
    named = max(position for position, name in enumerate(header, 1) if name)
    width = usual if usual >= named else len(header)

    columns, lines, ragged = _split(content, offset, delimiter, width, first_line + at + 1)
    del content
    notation = Notation.of(columns, options.decimal, between_commas=delimiter == ",")
    grid = Grid(header[:width], columns, lines, "line", row_above(head, at), notation, ragged)
    grid.trim()
    _check_lengths(grid, named, delimiter)
    return grid.to_frame(options.missing)


def _utf8_lines(path: Path, encoding: str | None) -> bytes:
    """The file's text in UTF-8, each line ending in a line feed."""
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        with refusing_damage("a gzip file"), gzip.open(io.BytesIO(content)) as stream:
            content = expand(stream, len(content))
    content = content.removesuffix(b"\x1a")  # the end of a DOS file
    content = _decode(content, encoding, path.name).removeprefix("\ufeff").encode()
    if (nul := content.find(b"\0")) >= 0:
        line = content.count(b"\n", 0, nul) + 1
        raise InputError(f"Line {line} holds a NUL character, so this is not plain text. {_REMEDY}")
    if _MARKUP.match(content):
        raise InputError("It is HTML, XML, JSON or PDF, not a table. Save it as CSV or .xlsx.")
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if content.endswith(b"\n\n") or not content.endswith(b"\n"):
        content = content.rstrip(b"\n") + b"\n"
    return content


def _decode(content: bytes, given: str | None, file_name: str) -> str:
    encoding = given or chardet.detect(
        content, max_bytes=MAX_BYTES, include_encodings=_UNICODE + _WESTERN, compat_names=False
    )["encoding"]  # fmt: skip
    if encoding is None:
        raise InputError(f"It is not text in a usual encoding. {_REMEDY}")
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        raise InputError(f"It is not {encoding} text ({error}). {_REMEDY}") from None
    if not given and encoding in _WESTERN and (word := _ACCENTED.search(text)):
        warn(
            f"{file_name} does not state its encoding and was read as {encoding}, giving "
            f"{word[0]!r}. If that is misspelt, give the encoding (--encoding), such as cp1252, "
            "mac_roman or cp1250."
        )
    return text


def _line_start(content: bytes, n_above: int) -> int:
    return sum(map(len, islice(io.BytesIO(content), min(n_above, len(content)))))


def _delimiter(content: bytes) -> str:
    lines = [line[:1000].decode(errors="ignore") for line in islice(io.BytesIO(content), 100)]
    lines = [line.strip(" \n") for line in lines if line.strip()]
    comments = len([*takewhile(lambda line: line.startswith("#"), lines)])
    lines = lines[comments - 1 :] if 1 < comments < len(lines) else lines
    # A delimiter also stands between names, unlike the comma in a lone column of 1,5 and 2,5.
    names = "".join(lines[:1] + [line for line in lines if not is_value(line.strip('"'))])
    candidates = [character for character in ",;\t| " if character in names]
    sample = "\n".join(lines[:10] + lines[10:][-20:])
    dialect = clevercsv.Detector().detect(sample or "empty", candidates)
    if dialect is None and candidates:
        raise InputError("It is unclear what separates the cells. Give delimiter (--delimiter).")
    return (dialect and dialect.delimiter) or "\t"  # any will do for a lone column


def _records(content: bytes, delimiter: str, first_line: int) -> Iterator[Row]:
    """Rows by Python's own reader, which is slow but takes any number of cells."""
    lines = map(bytes.decode, io.BytesIO(content))
    try:
        for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
            yield row
            first_line += 1
    except csv.Error:
        raise InputError(
            f"A cell on line {first_line} runs past the limit of {csv.field_size_limit():,} "
            "characters. Look for a quotation mark that is never closed."
        ) from None


def _split(
    content: bytes, offset: int, delimiter: str, width: int, first_line: int
) -> tuple[list[pa.ChunkedArray], Indices, dict[int, int]]:
    """From `offset` on: `width` columns of text, each row's line, and the lengths of odd rows."""
    pieces = np.array_split(np.frombuffer(content, np.uint8)[offset:], len(content) // 2**18 + 1)
    count = sum(int(np.count_nonzero(piece == ord("\n"))) for piece in pieces)  # `count` is slow
    check_shape(count, width)
    has_quotes, separator = content.find(b'"', offset) >= 0, delimiter.encode()
    if delimiter == " ":
        content, offset = re.sub(rb"(?m)^ +| +(?= )", b"", content[offset:]), 0
    elif has_quotes and b' "' in content:  # Arrow sees a quote only at the very start of a cell
        opening = re.escape(separator) + rb' +"(?!"[^\n,;\t|])'
        content, offset = re.sub(opening, separator + b'"', content[offset:]), 0
    # A further line, so that a quotation mark left open on the last line swallows a line too.
    is_padded = has_quotes or not count
    body = memoryview(content + b"\n" * is_padded)[offset:]
    table, misfits = _cells(body, delimiter, width, first_line, has_quotes)
    lines = np.arange(len(table) + len(misfits)) + first_line
    if len(lines) < count + is_padded:
        _check_quotes(bytes(body), delimiter, width, first_line)
    rows = {n: next(_records(text.encode(), delimiter, n)) for n, text in misfits.items()}
    if rows:
        fitted = zip(*((row + [""] * width)[:width] for row in rows.values()), strict=True)
        table = pa.concat_tables([table, pa.table(list(map(list, fitted)), table.schema)])
        order = np.append(np.delete(lines, np.array([*rows]) - first_line), [*rows]).argsort()
        table = table.take(order)
    columns = table.slice(0, len(lines) - is_padded).columns
    if rows or content.find(b" ", offset) >= 0 or content.find(b"\xa0", offset) >= 0:
        columns = [text if not rows and _is_bare(text) else _trimmed(text) for text in columns]
    return columns, lines[: len(lines) - is_padded], {n: len(row) for n, row in rows.items()}


def _cells(
    body: memoryview, delimiter: str, width: int, first_line: int, has_quotes: bool
) -> tuple[pa.Table, dict[int, str]]:
    """The rows that have `width` cells, and by line the text of the others."""
    schema = pa.schema([(str(at), pa.large_string()) for at in range(width)])
    misfits: dict[int, str] = {}

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        misfits[first_line + row.number - 1] = row.text
        return "skip"

    def read(*, at_once: bool) -> pa.Table:
        size = max(2**21, width * 2**13) if at_once else 2**26
        return pyarrow.csv.read_csv(
            pa.py_buffer(body),
            pyarrow.csv.ReadOptions(
                use_threads=at_once, block_size=size, column_names=schema.names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
                invalid_row_handler=None if at_once else set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=schema, null_values=MISSING, strings_can_be_null=True, check_utf8=False
            ),
        )

    with refusing_damage("a table"):
        try:
            return read(at_once=True), misfits
        except pa.ArrowInvalid:  # on threads, Arrow cannot say which line an odd row is
            return read(at_once=False), misfits


def _is_bare(column: pa.ChunkedArray) -> bool:
    """Whether all its text is printable ASCII with no spaces."""
    texts = (np.frombuffer(chunk.buffers()[2], np.int8) for chunk in column.chunks)
    return all(text.min(initial=127) > ord(" ") for text in texts)


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    text = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.is_in(text, pa.array(MISSING, pa.large_string())), pa.NA, text)


def _check_quotes(body: bytes, delimiter: str, width: int, first_line: int) -> None:
    """Refuse a quoted cell that swallows whole rows, or the end of the file."""
    for line, row in enumerate(_records(body, delimiter, first_line), first_line):
        *lines, last = delimiter.join(row).split("\n")
        is_rows = all(text.count(delimiter) >= width - 1 > 0 for text in (*lines, last))
        if lines and (is_rows or lines[-1] == last == ""):
            raise InputError(
                f"A quotation mark on line {line} is not closed there, so the lines after it "
                "would become part of one cell. Close or remove it."
            )


def _check_lengths(grid: Grid, named: int, delimiter: str) -> None:
    """Refuse rows whose cells may have slipped into the wrong columns."""
    wrong = np.isin(grid.lines, [line for line, length in grid.ragged.items() if length != named])
    for column in grid.columns[len(grid.header) :]:
        wrong |= ~is_blank(column)
    if wrong.any():
        line = grid.lines[wrong.argmax()]
        raise InputError(
            f"Line {line} has {grid.ragged.get(line, len(grid.columns))} cells but the header has "
            f"{named}, so values could land in the wrong columns (rows like this: "
            f"{wrong.sum():,}). Give each row one cell per column, with quotes around any that "
            f"holds {delimiter!r}; or set header_row (--header-row) or delimiter (--delimiter)."
        )
