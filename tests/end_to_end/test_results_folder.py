"""A results folder is one run's, whatever happens while it is saved."""

import json
import multiprocessing
import os
import signal
import stat
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pandas as pd
import pytest
from filelock import FileLock

from survmark import InputError
from survmark.cli import main
from survmark.files import writing
from survmark.files.writing import LOCK, MANIFEST, STAGING, write_atomically, write_folder

MINE = {"notes.txt": b"mine", "figures/mine.png": b"mine too"}
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX processes and permissions")
# The children below only write files, so the parent's other threads cannot block them.
pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")


def results(run):
    names = ["report.html", "estimates.csv", "figures/roc.svg", f"figures/{run}.svg"]
    return dict.fromkeys(names, str(run).encode())


def visible(folder):
    files = {p.relative_to(folder).as_posix(): p for p in folder.rglob("*") if p.is_file()}
    return {name: path.read_bytes() for name, path in files.items() if name[0] != "."}


def started(function, *arguments):
    child = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    child.start()
    return child


def exit_code(child):
    child.join()
    return child.exitcode


def save_until(step, number, folder):
    """Save run 2, and get the signal `number` just before that change to the disk."""
    steps = count()
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def signalling(call):
        def wrapped(*arguments, **keywords):
            if next(steps) == step:
                os.kill(os.getpid(), number)
            return call(*arguments, **keywords)

        return wrapped

    for name in ("rename", "unlink", "rmdir", "fsync"):
        setattr(os, name, signalling(getattr(os, name)))
    write_folder(folder, results(2))


def stopped_at_each_step(parent, number):
    for step in count():
        folder = parent / str(step)
        write_folder(folder, results(1))
        for name, content in MINE.items():
            (folder / name).write_bytes(content)
        if (code := exit_code(started(save_until, step, number, folder))) == 0:
            assert step > 20
            return
        assert code == -number
        yield folder


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_at_any_step_leaves_one_whole_run(tmp_path, name):
    for folder in stopped_at_each_step(tmp_path, signal.Signals[name]):
        assert visible(folder) in (results(1) | MINE, results(2) | MINE)
        assert not (folder / STAGING).exists()


@posix
def test_a_kill_at_any_step_mixes_nothing_and_loses_nothing(tmp_path):
    runs = (results(1) | MINE, results(2) | MINE)
    for folder in stopped_at_each_step(tmp_path, signal.SIGKILL):
        found = visible(folder)
        assert any(MINE.items() <= found.items() <= run.items() for run in runs)
        assert found in runs or "report.html" not in found
        with pytest.raises(InputError, match="not written by survmark"):
            write_folder(folder, {"notes.txt": b"lost"})
        assert visible(folder) in runs  # even a refused save has finished the killed one
        write_folder(folder, results(3))
        assert visible(folder) == results(3) | MINE


@posix
def test_a_file_made_after_a_kill_is_kept(tmp_path):
    for folder in stopped_at_each_step(tmp_path, signal.SIGKILL):
        (folder / "estimates.csv").write_bytes(b"mine")
        with pytest.raises(InputError, match=r"estimates\.csv has been edited"):
            write_folder(folder, results(3))
        assert (folder / "estimates.csv").read_bytes() == b"mine"


def save_often(folder, run):
    for _ in range(5):
        write_folder(folder, results(run))


@posix
def test_processes_take_turns(tmp_path):
    children = [started(save_often, tmp_path / "new", run) for run in range(4)]
    assert [exit_code(child) for child in children] == [0] * 4
    assert visible(tmp_path / "new") in map(results, range(4))


def test_threads_take_turns(tmp_path):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save_often, [tmp_path] * 4, range(4)))
    assert visible(tmp_path) in map(results, range(4))


def test_a_writer_that_hangs_is_not_waited_for_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "_WAIT_SECONDS", 0)
    with FileLock(tmp_path / LOCK), ThreadPoolExecutor(1) as pool:
        error = pool.submit(write_folder, tmp_path, results(1)).exception()
    assert isinstance(error, InputError)
    assert "Another run" in str(error)


def test_a_refusal_leaves_nothing_in_a_folder_of_the_users(tmp_path):
    (tmp_path / "estimates.csv").write_bytes(b"mine")
    with pytest.raises(InputError, match="not written by survmark"):
        write_folder(tmp_path, results(1))
    assert [path.name for path in tmp_path.iterdir()] == ["estimates.csv"]


@posix
def test_files_are_staged_with_ordinary_permissions(tmp_path, monkeypatch):
    """On Windows a file keeps the rights of the folder that it was made in."""
    modes, stage = set(), writing._stage

    def noting(path, *arguments):
        stage(path, *arguments)
        made = [path, *(parent for parent in path.parents if tmp_path in parent.parents)]
        modes.update(stat.S_IMODE(each.stat().st_mode) for each in made)

    monkeypatch.setattr(writing, "_stage", noting)
    earlier = os.umask(0o002)
    try:
        write_folder(tmp_path / "results", results(1))
        write_atomically(tmp_path / "models" / "model.json", b"{}")
    finally:
        os.umask(earlier)
    assert modes == {0o664, 0o775}


def test_an_unwritable_folder_is_refused_at_the_first_try(tmp_path, monkeypatch):
    tries = []

    def deny(path, *_, **__):
        tries.append(path)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr(tempfile, "_get_candidate_names", None)  # what Windows would loop over
    monkeypatch.setattr(os, "mkdir", deny)
    with pytest.raises(InputError, match="Access is denied"):
        write_folder(tmp_path, results(1))
    assert len(tries) == 1
    monkeypatch.setattr(Path, "open", deny)
    with pytest.raises(InputError, match="Access is denied"):
        write_atomically(tmp_path / "model.json", b"{}")


@pytest.fixture
def version_1(tmp_path):
    """Folders that the first release wrote: see files/make_results_v1.sh."""
    with zipfile.ZipFile(Path(__file__).parent / "files" / "results-v1.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def test_a_folder_of_version_1_is_replaced(version_1):
    folder = version_1 / "screen"
    assert len(visible(folder)) == 8
    (folder / "notes.txt").write_bytes(b"mine")
    write_folder(folder, results(2))
    assert visible(folder) == results(2) | {"notes.txt": b"mine"}


def test_an_edit_in_a_folder_of_version_1_is_kept(version_1):
    (version_1 / "screen" / "tables.xlsx").write_bytes(b"mine")
    with pytest.raises(InputError, match="has been edited"):
        write_folder(version_1 / "screen", results(2))


def test_a_folder_of_version_1_that_was_left_mixed_is_replaced(version_1):
    folder = version_1 / "screen"
    hashes = json.loads((folder / MANIFEST).read_text())
    both_runs = {name: ["0" * 64, *known] for name, known in hashes.items()}
    (folder / MANIFEST).write_text(json.dumps(both_runs))
    write_folder(folder, results(2))
    assert visible(folder) == results(2)


@pytest.mark.parametrize(
    "command", ["evaluate", "screen", "covariate-roc", "simulate", "power", "reproduce"]
)
def test_an_analysis_file_of_version_1_runs_into_its_own_folder(version_1, command):
    folder = version_1 / command
    before = pd.read_csv(folder / "estimates.csv")
    assert main(["run", str(folder / "analysis.toml"), "--out", str(folder)]) == 0
    after = pd.read_csv(folder / "estimates.csv")
    assert set(after["score"].dropna()) >= set(before["score"].dropna())
    assert set(visible(folder)) == set(json.loads((folder / MANIFEST).read_text()))
