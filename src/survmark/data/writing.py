"""The one place that writes users' files: whole or not at all."""

import hashlib
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from survmark.data.arguments import as_path
from survmark.errors import InputError

MANIFEST = ".survmark-files.json"


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Create or replace one file. After a failure, the earlier file is still whole."""
    with _refusing_os_errors(path):
        target = Path(os.path.realpath(as_path(path)))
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
    root = as_path(folder)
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
    root = as_path(folder)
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
