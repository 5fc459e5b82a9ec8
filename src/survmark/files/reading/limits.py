"""How large a file may be, and what becomes of a damaged one."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase

from survmark.errors import InputError

MAX_BYTES = 8 * 2**30
MAX_ROWS = 50_000_000
MAX_COLUMNS = 200_000
MAX_CELLS = 1_000_000_000
MAX_SHEET_CELLS = 50_000_000
MAX_EXPANSION = 200  # real tables shrink 5 to 30 times
_ALWAYS_EXPANDED = 100 * 2**20

_REMEDY = "Save only the rows and columns that the analysis needs."
_SHEET_LIMIT = (
    f"The limit is {MAX_SHEET_CELLS:,} cells, from A1 to the farthest. Delete stray cells far from "
    "the table, or save it as CSV."
)


def check_bytes(size: int, packed: int | None = None) -> None:
    """Refuse too many bytes, or too many for the `packed` bytes that they came from."""
    if size > MAX_BYTES:
        raise InputError(f"It holds more than the limit of {MAX_BYTES >> 30} GiB. {_REMEDY}")
    if packed is not None and size > max(_ALWAYS_EXPANDED, MAX_EXPANSION * packed):
        raise InputError(
            f"It expands to more than {MAX_EXPANSION} times its size, which is the limit. "
            "Save the table as plain CSV."
        )


def check_shape(rows: int, columns: int) -> None:
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"It has {count:,} {unit}; the limit is {limit:,}. {_REMEDY}")


def check_sheet(rows: int, columns: int) -> None:
    """Refuse a sheet with too many cells from A1 to this row and column."""
    if rows * columns > MAX_SHEET_CELLS:
        raise InputError(f"A sheet reaches row {rows:,} and column {columns:,}. {_SHEET_LIMIT}")


def expand(stream: BufferedIOBase, packed: int) -> bytes:
    """All of a decompressing stream, refused as soon as it passes the limits."""
    pieces, size = [], 0
    while piece := stream.read(2**24):
        pieces.append(piece)
        size += len(piece)
        check_bytes(size, packed)
    return b"".join(pieces)


@contextmanager
def refusing_damage(kind: str) -> Iterator[None]:
    """Turn whatever a format's library raises into a refusal, Rust's panics included."""
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        if "Cell limit exceeded" in str(error):  # calamine's own, which is twice ours
            raise InputError(f"A sheet is too large. {_SHEET_LIMIT}") from error
        raise InputError(
            f"It cannot be read as {kind} ({str(error).strip()[:200] or type(error).__name__}). "
            "It may be damaged, protected by a password or of another kind. Save it again."
        ) from error
