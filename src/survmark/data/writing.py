"""The one place that writes users' files: whole or not at all, and text stays text."""

import hashlib
import io
import json
import math
import numbers
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from survmark.errors import InputError

MANIFEST = ".survmark-files.json"

# Where a spreadsheet would start a formula. Some split a CSV's cells at semicolons or tabs.
_FORMULA_START = re.compile(r"^(?![+-]?[\d.]+([eE][+-]?\d+)?\Z)(?=\s*[=+@-])|(?<=[;\t\r\n])(?==)")
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_NAME_LENGTH = 1_048_576, 16_384, 31


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """The columns of `frame` as CSV with every digit, in UTF-8 with the mark that Excel needs.

    Text that a spreadsheet would run, such as `=1+1`, gets an apostrophe in front.
    """
    safe = frame.set_axis([_as_inert(name) for name in frame.columns], axis="columns")
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind == "O":
            cells = np.array([_as_inert(cell) for cell in column], dtype=object)
            safe.isetitem(position, cells)
    return safe.to_csv(index=False, lineterminator="\r\n").encode("utf-8-sig", "replace")


def _as_inert(cell: object) -> object:
    return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell


def xlsx_bytes(sheets: Mapping[str, pd.DataFrame]) -> bytes:
    """A workbook with a sheet for each frame. Text never becomes a formula, link or number."""
    import xlsxwriter

    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        bold = workbook.add_format({"bold": True, "bottom": 1})
        for name, frame in zip(_sheet_names(sheets), sheets.values(), strict=True):
            if len(frame) >= _SHEET_ROWS or frame.shape[1] > _SHEET_COLUMNS:
                raise InputError(
                    f"The table {name!r} has {len(frame):,} rows and {frame.shape[1]:,} columns, "
                    "more than an Excel sheet holds. Save it as CSV."
                )
            sheet = workbook.add_worksheet(name)
            sheet.freeze_panes(1, 0)
            for across, (header, column) in enumerate(frame.items()):
                sheet.write_string(0, across, str(header), bold)
                width = max(len(str(header)), 10)
                for down, (cell, missing) in enumerate(zip(column, column.isna(), strict=True), 1):
                    if missing:
                        continue
                    if isinstance(cell, bool | np.bool_):
                        sheet.write_boolean(down, across, bool(cell))
                    elif isinstance(cell, numbers.Real) and math.isfinite(cell):
                        sheet.write_number(down, across, cell)
                    else:
                        sheet.write_string(down, across, str(cell))
                        width = max(width, len(str(cell)))
                sheet.set_column(across, across, min(width + 2, 60))
    return buffer.getvalue()


def _sheet_names(wanted: Iterable[str]) -> Iterator[str]:
    """Names that Excel accepts: short, distinct in any case, and free of its reserved signs."""
    taken = {"history"}
    for text in wanted:
        base = re.sub(r"[\[\]:*?/\\\x00-\x1f]", " ", text)[:_SHEET_NAME_LENGTH].strip("' ")
        name, copies = base or "Table", 1
        while name.lower() in taken:
            copies += 1
            suffix = f" ({copies})"
            name = (base or "Table")[: _SHEET_NAME_LENGTH - len(suffix)] + suffix
        taken.add(name.lower())
        yield name


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Create or replace one file. After a failure, the earlier file is still whole."""
    with _refusing_os_errors(path):
        target = Path(os.path.realpath(Path(path).expanduser()))
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise InputError(f"{path} is not a file that can be replaced. Choose another name.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with _staging(target.parent) as staging:
            _stage(staging / "new", content, target)
            (staging / "new").replace(target)


def check_folder(
    folder: str | os.PathLike[str], names: Iterable[str] = ("report.html", "estimates.csv")
) -> None:
    """Refuse now what `write_folder` would refuse after a long analysis. Changes nothing.

    `names` are the files to come; those of the earlier run in `folder` are expected again.
    """
    root = Path(folder).expanduser()
    with _refusing_os_errors(folder):
        earlier = _read_manifest(root)
        _check_free(root, [*names, *earlier], earlier)
        with _staging(next(path for path in (root, *root.parents) if path.exists())):
            pass


def write_folder(folder: str | os.PathLike[str], files: Mapping[str, bytes]) -> None:
    """Replace the results in `folder` by `files`, whose names may hold subfolders ("a/b.svg").

    A manifest keeps the hash of each file written. Only a file that still has that hash is ever
    replaced or removed; any other in the way is refused before anything changes. A failure or
    an interrupt restores the earlier results.
    """
    root = Path(folder).expanduser()
    with _refusing_os_errors(folder):
        earlier = _read_manifest(root)
        _check_free(root, files, earlier)
        stale = [name for name in earlier if name not in files and _is_ours(root, name, earlier)]
        current = {name: [_digest(content)] for name, content in files.items()}
        # Both runs are listed during the swap, so that a power cut disowns neither.
        both = {name: earlier.get(name, []) + current.get(name, []) for name in earlier | current}
        root.mkdir(parents=True, exist_ok=True)
        _apply_together(
            [
                (root / MANIFEST, _manifest_bytes(both)),
                *((root / name, None) for name in stale),
                *((root / name, content) for name, content in files.items()),
                (root / MANIFEST, _manifest_bytes(current)),
            ],
            root,
        )
    for name in stale:
        for parent in PurePosixPath(name).parents[:-1]:
            with suppress(OSError):  # not empty
                (root / parent).rmdir()


def _apply_together(changes: list[tuple[Path, bytes | None]], root: Path) -> None:
    """Write each file, or remove it for None; undo all of it if any step fails."""
    with _staging(root) as staging:
        backups: dict[Path, Path | None] = {}
        for step, (target, content) in enumerate(changes):
            if content is not None:
                _stage(staging / f"new{step}", content, target)
            backup = staging / f"old{step}"
            backups[target] = Path(shutil.copy2(target, backup)) if target.exists() else None
        try:
            for step, (target, content) in enumerate(changes):
                if content is None:
                    target.unlink()
                else:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    (staging / f"new{step}").replace(target)
        except BaseException:
            for target, kept in reversed(backups.items()):
                with suppress(OSError):  # a locked file was not changed either
                    if kept:
                        kept.replace(target)
                    else:
                        target.unlink()
            raise


@contextmanager
def _staging(parent: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=".survmark-writing-", dir=parent) as name:
        yield Path(name)


def _stage(path: Path, content: bytes, successor_of: Path) -> None:
    with path.open("xb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    if successor_of.exists():
        shutil.copymode(successor_of, path)


def _check_free(root: Path, names: Iterable[str], earlier: Mapping[str, list[str]]) -> None:
    remedy = "Move or rename it, or choose another folder."
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file, but results need a folder. {remedy}")
    for name in names:
        if not _is_plain_name(name):
            raise InputError(f"{name!r} cannot name a result: it must be a path inside {root}.")
        if obstacle := _obstacle(root, name):
            raise InputError(f"{obstacle} is in the way of the result {name}. {remedy}")
        if (root / name).exists() and not _is_ours(root, name, earlier):
            reason = "has been edited" if name in earlier else "was not written by survmark"
            raise InputError(f"{root / name} {reason}, so it will not be replaced. {remedy}")


def _is_plain_name(name: str) -> bool:
    parts = name.split("/")
    return name != MANIFEST and all(re.fullmatch(r"[^\\:\x00]*[^\\:\x00. ]", p) for p in parts)


def _obstacle(root: Path, name: str) -> Path | None:
    """A link on the way to `name`, a file where a folder belongs, or the reverse."""
    path = root
    for part in name.split("/"):
        path = path / part
        fits = path.is_file() if path == root / name else path.is_dir()
        if path.is_symlink() or (path.exists() and not fits):
            return path
    return None


def _is_ours(root: Path, name: str, earlier: Mapping[str, list[str]]) -> bool:
    if name not in earlier or _obstacle(root, name) or not (root / name).exists():
        return False
    return _digest((root / name).read_bytes()) in earlier[name]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _manifest_bytes(hashes: Mapping[str, list[str]]) -> bytes:
    return json.dumps(hashes, indent=1).encode()


def _read_manifest(root: Path) -> dict[str, list[str]]:
    """The hashes of the files that we wrote. Entries that point elsewhere are disregarded."""
    if obstacle := _obstacle(root, MANIFEST):
        raise InputError(f"{obstacle} is in the way. Remove it, or choose another folder.")
    try:
        entries = json.loads((root / MANIFEST).read_bytes()).items()
    except (FileNotFoundError, NotADirectoryError, ValueError, AttributeError, RecursionError):
        return {}  # with no usable record, no file counts as ours
    return {name: known for name, known in entries if _is_plain_name(name) and type(known) is list}


@contextmanager
def _refusing_os_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write to {path}: {error.strerror or error}. Check that the place is writable "
            "and has room, and that no other program has the files open."
        ) from error
