"""The one place that writes users' files: whole or not at all.

Results are replaced inside their folder, and not by swapping the folder, which may be the user's
working directory, hold their data, or have its own access rights.

Nothing here uses `tempfile`. On Windows, what it makes is readable by its author alone, and it
takes a folder that it may not write to for a clash of names, and tries again for ever.
"""

import hashlib
import json
import os
import re
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from uuid import uuid4

from survmark.arguments import as_path
from survmark.errors import InputError

MANIFEST = ".survmark-files.json"
"""For each file that we wrote, a list that holds its SHA-256. Any other file is the user's."""
LOCK = ".survmark-lock"
STAGING = ".survmark-saving"
_REPORT = "report.html"
_WAIT_SECONDS = 60


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Create or replace one file. After a failure, the earlier file is still whole."""
    with _refusing_os_errors(path), _signals_held():
        target = Path(os.path.realpath(as_path(path)))
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise InputError(f"{path} is not a file that can be replaced. Choose another name.")
        staged = _unused_name(target.parent)
        try:
            _stage(staged, content, target)
            staged.replace(target)
        finally:
            staged.unlink(missing_ok=True)


def check_folder(
    folder: str | os.PathLike[str], names: Iterable[str] = (_REPORT, "estimates.csv")
) -> None:
    """Refuse now, and not after a long analysis, a folder that cannot take the files `names`."""
    root, names = as_path(folder), list(names)
    with _refusing_os_errors(folder):
        try:
            _earlier_results(root, names)
        except (InputError, OSError):
            if not ((root / MANIFEST).exists() or (root / STAGING).exists()):
                raise
            with _locked(root):  # another run may have been in the middle of saving
                _earlier_results(root, names)
        probe = _unused_name(next(path for path in (root, *root.parents) if path.exists()))
        probe.mkdir()
        probe.rmdir()


def write_folder(folder: str | os.PathLike[str], files: Mapping[str, bytes]) -> None:
    """Replace the results in `folder` by `files`, whose names may hold subfolders ("a/b.svg").

    All the earlier results move out before any new one moves in, so two runs never mix. The
    report leaves first and arrives last, so a folder that has one is whole, even after a kill.
    """
    check_folder(folder, files)
    root = as_path(folder)
    new, old = root / STAGING / "new", root / STAGING / "old"
    hashes = {name: [_digest(content)] for name, content in files.items()}
    with _refusing_os_errors(folder), _locked(root), _signals_held():
        earlier = _earlier_results(root, files)
        try:
            for name, content in {**files, MANIFEST: json.dumps(hashes, indent=1).encode()}.items():
                _stage(new / name, content, root / name)
            for name in sorted(earlier, key=lambda name: name != _REPORT):
                _move(root / name, old / name)
            new.rename(root / STAGING / "ready")
        finally:
            _finish(root)
        for name in earlier:
            for parent in PurePosixPath(name).parents[:-1]:
                with suppress(OSError):  # not empty
                    (root / parent).rmdir()


def _finish(root: Path) -> None:
    """End a save, however far it got: move the new results in if ready, or else the old back."""
    staging = root / STAGING
    ready, old = staging / "ready", staging / "old"
    if any(path.is_symlink() for path in (staging, ready, old)):
        raise InputError(f"{staging} is in the way. Remove it, or choose another folder.")
    if ready.exists() and old.exists():
        shutil.rmtree(old)
    source = ready if ready.exists() else old
    names = [path.relative_to(source).as_posix() for path in source.rglob("*") if path.is_file()]
    for name in sorted(names, key=lambda name: name == _REPORT):
        if not (_obstacle(root, name) or (root / name).exists()):  # the user's, since a kill
            _move(source / name, root / name)
    if staging.exists():
        shutil.rmtree(staging)


@contextmanager
def _locked(root: Path) -> Iterator[None]:
    """Wait for other writers, and finish the save of one that was killed."""
    from filelock import FileLock, Timeout

    root.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(root / LOCK, timeout=_WAIT_SECONDS):
            _finish(root)
            yield
    except Timeout:
        raise InputError(
            f"Another run has been saving to {root} for over {_WAIT_SECONDS} seconds. Let it "
            "finish, or choose another folder."
        ) from None


@contextmanager
def _signals_held() -> Iterator[None]:
    """Put off Ctrl-C and requests to stop until the block ends. Only the main thread can."""
    with ExitStack() as delivery, ExitStack() as handlers:

        def hold(number: int, _: object) -> None:
            delivery.callback(signal.raise_signal, number)

        if threading.current_thread() is threading.main_thread():
            for number in signal.Signals:
                stops = number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
                if stops and signal.getsignal(number) is not None:  # None: set outside Python
                    handlers.callback(signal.signal, number, signal.signal(number, hold))
        yield


def _unused_name(folder: Path) -> Path:
    return folder / f".survmark-{uuid4().hex[:16]}"


def _stage(path: Path, content: bytes, successor_of: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        if successor_of.exists():
            shutil.copymode(successor_of, path)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def _earlier_results(root: Path, names: Iterable[str]) -> list[str]:
    """The files of the last run. Refuses if one was edited, or if `names` cannot be written."""
    remedy = "Move or rename it, or choose another folder."
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file, but results need a folder. {remedy}")
    hashes = _read_manifest(root)
    for name in dict.fromkeys([*names, *hashes]):
        path = root / name
        if not _is_plain_name(name):
            raise InputError(f"{name!r} cannot name a result: it must be a path inside {root}.")
        if obstacle := _obstacle(root, name):
            raise InputError(f"{obstacle} is in the way of the result {name}. {remedy}")
        if not path.exists():
            continue
        if name not in hashes:
            reason = "was not written by survmark"
        elif _digest(path.read_bytes()) not in hashes[name]:
            reason = "has been edited"
        elif not os.access(path, os.W_OK):
            reason = "is read-only"
        else:
            continue
        raise InputError(f"{path} {reason}, so it will not be replaced. {remedy}")
    return [name for name in (*hashes, MANIFEST) if (root / name).exists()]


def _is_plain_name(name: str) -> bool:
    parts = name.split("/")
    reserved = parts[0] in (MANIFEST, LOCK, STAGING)
    return not reserved and all(re.fullmatch(r"[^\\:\x00]*[^\\:\x00. ]", part) for part in parts)


def _obstacle(root: Path, name: str) -> Path | None:
    """A link on the way to `name`, a file where a folder belongs, or the reverse."""
    path = root
    for part in name.split("/"):
        path = path / part
        fits = path.is_file() if path == root / name else path.is_dir()
        if path.is_symlink() or (path.exists() and not fits):
            return path
    return None


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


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
