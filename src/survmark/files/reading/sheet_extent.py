"""How far a workbook's cells reach, found before it is read.

The reader sets aside the whole rectangle up to the farthest cell, and aborts the process if it
cannot. The size that a sheet declares will not do, as it counts empty cells that have a format.
"""

import re
import zipfile
from pathlib import Path
from typing import IO

from survmark.errors import InputError
from survmark.files.reading.limits import MAX_SHEET_CELLS, check_bytes

_FILLED_CELL = re.compile(rb"""c\s[^<>]{0,200}?\br=["']([A-Z]{1,9})(\d{1,12})["'][^<>/]{0,200}>""")
# Types of record in [MS-XLSB]: BrtRowHdr, and BrtCellRk to BrtFmlaError.
_ROW_RECORD, _FILLED_CELL_RECORDS = 0, range(2, 12)


def check_extent(rows: int, columns: int) -> None:
    """Refuse a sheet with too many cells from A1 to this row and column."""
    if rows * columns > MAX_SHEET_CELLS:
        raise InputError(
            f"A sheet reaches row {rows:,} and column {columns:,}; the limit is "
            f"{MAX_SHEET_CELLS:,} cells. Delete stray cells far from the table, or save it as CSV."
        )


def check_archive(path: Path) -> list[str]:
    """Refuse a zipped workbook that would exhaust memory. Returns the names of its parts."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        check_bytes(sum(member.file_size for member in members), path.stat().st_size)
        for member in members:
            with archive.open(member) as stream:
                if re.fullmatch(r"xl/worksheets/[^/]*\.bin", member.filename, re.IGNORECASE):
                    check_extent(*_binary_extent(stream.read()))
                else:
                    _check_xml(stream)
        return archive.namelist()


def _check_xml(stream: IO[bytes]) -> None:
    rows, columns, piece = 0, 0, b""
    while more := stream.read(2**22):
        piece = piece[-500:] + more
        if found := _FILLED_CELL.findall(piece):
            letters, digits = map(set, zip(*found, strict=True))
            rows = max(rows, *map(int, digits))
            columns = max(columns, *map(_column_number, letters))
            check_extent(rows, columns)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _binary_extent(sheet: bytes) -> tuple[int, int]:
    """The last row and column with a filled cell, in a sheet of an .xlsb.

    A record is a type, a size and its content, which for a row or a cell starts with its position.
    """
    at = row = rows = columns = 0
    while at < len(sheet):
        kind, at = _variable_integer(sheet, at, 2)
        size, at = _variable_integer(sheet, at, 4)
        position = int.from_bytes(sheet[at : at + 4], "little") + 1
        if kind == _ROW_RECORD:
            row = position
        elif kind in _FILLED_CELL_RECORDS:
            rows, columns = max(rows, row), max(columns, position)
        at += size
    return rows, columns


def _variable_integer(content: bytes, at: int, most_bytes: int) -> tuple[int, int]:
    """A number in seven bits a byte, lowest first, and the place after it."""
    value = count = 0
    for count, byte in enumerate(content[at : at + most_bytes]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            break
    return value, at + count + 1
