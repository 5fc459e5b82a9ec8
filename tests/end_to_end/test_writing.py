import hashlib
import io
import json
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from survmark import InputError
from survmark.files.exact_csv import read_exact_csv
from survmark.files.spreadsheets import csv_bytes, xlsx_bytes
from survmark.files.writing import LOCK, MANIFEST, check_folder, write_atomically, write_folder

FIRST = {"report.html": b"one", "figures/a.svg": b"a", "old/b.svg": b"b"}
SECOND = {"report.html": b"two", "figures/a.svg": b"A", "new.csv": b"n"}


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != LOCK)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_csv_keeps_every_digit_and_accent():
    frame = pd.DataFrame({"größe": [0.1 + 0.2, -1 / 3, np.nan], "name": ["µ", 'a,"b"', "c\rd"]})
    content = csv_bytes(frame)
    assert content.startswith(b"\xef\xbb\xbf")
    again = read_exact_csv(io.BytesIO(content))
    pd.testing.assert_frame_equal(again, frame, check_exact=True)


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_csv_disarms_formulas_but_not_numbers(dtype):
    cells = pd.Series(["=1+1", " @A1", "-2+3", "-2.5", "a;=1", "a-b"], dtype=dtype)
    frame = pd.DataFrame({"=x": cells, "n": -1})
    lines = csv_bytes(frame).decode("utf-8-sig").splitlines()
    assert lines == ["'=x,n", "'=1+1,-1", "' @A1,-1", "'-2+3,-1", "-2.5,-1", "a;'=1,-1", "a-b,-1"]
    assert frame["=x"][0] == "=1+1"


def test_workbook_keeps_text_as_text():
    texts = ["=1+1", "{=1+1}", "https://example.org", "007", "<r>a & b</r>"]
    frame = pd.DataFrame({"=h": texts, "x": [-1.5, np.nan, np.inf, 2, 3], "flag": True})
    sheet = openpyxl.load_workbook(io.BytesIO(xlsx_bytes({"a": frame})))["a"]
    assert [(c.value, c.data_type, c.hyperlink) for c in sheet["A"]] == [
        (text, "s", None) for text in ["=h", *texts]
    ]
    assert [cell.value for cell in sheet["B"]] == ["x", -1.5, None, "inf", 2, 3]
    assert sheet["C2"].value is True
    assert sheet.freeze_panes == "A2"


def test_sheet_names_are_legal_and_distinct():
    names = ["a/b", "A:B", "x" * 40, "x" * 41, "", "'History'"]
    content = xlsx_bytes(dict.fromkeys(names, pd.DataFrame({"a": [1]})))
    found = openpyxl.load_workbook(io.BytesIO(content)).sheetnames
    assert found == ["a b", "A B (2)", "x" * 31, "x" * 27 + " (2)", "Table", "History (2)"]


def test_one_file_is_replaced_with_its_permissions(tmp_path):
    path = tmp_path / "new" / "model.json"
    write_atomically(path, b"one")
    path.chmod(0o600)
    mode = path.stat().st_mode
    write_atomically(path, b"two")
    assert contents(tmp_path) == {"new/model.json": b"two"}
    assert path.stat().st_mode == mode
    for unusable in (tmp_path, path / "below"):
        with pytest.raises(InputError):
            write_atomically(unusable, b"")


def test_second_run_replaces_ours_and_leaves_the_rest(tmp_path):
    write_folder(tmp_path, FIRST)
    (tmp_path / "notes.txt").write_bytes(b"mine")
    write_folder(tmp_path, SECOND)
    found = contents(tmp_path)
    assert json.loads(found.pop(MANIFEST)).keys() == SECOND.keys()
    assert found == SECOND | {"notes.txt": b"mine"}
    assert not (tmp_path / "old").exists()


@pytest.mark.parametrize(
    ("name", "reason"),
    [("report.html", "edited"), ("old/b.svg", "edited"), ("new.csv", "not written")],
)
def test_a_file_in_the_way_is_refused_before_any_change(tmp_path, name, reason):
    write_folder(tmp_path, FIRST)
    (tmp_path / name).write_bytes(b"mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=reason):
        check_folder(tmp_path, SECOND)
    with pytest.raises(InputError, match=reason):
        write_folder(tmp_path, SECOND)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing_step", range(5))
@pytest.mark.parametrize("error", [KeyboardInterrupt, PermissionError])
def test_failure_at_any_step_restores_the_earlier_run(tmp_path, monkeypatch, failing_step, error):
    write_folder(tmp_path, FIRST)
    before, rename, steps = contents(tmp_path), Path.rename, iter(range(99))

    def fail_once(self, target):
        if next(steps) == failing_step:
            raise error
        return rename(self, target)

    monkeypatch.setattr(Path, "rename", fail_once)
    with pytest.raises(InputError if error is PermissionError else error):
        write_folder(tmp_path, SECOND)
    assert contents(tmp_path) == before


def test_nothing_reaches_outside_the_folder(tmp_path):
    folder, outside = tmp_path / "results", tmp_path / "keep.txt"
    folder.mkdir()
    outside.write_bytes(b"keep")
    (folder / "link").symlink_to(tmp_path)
    names = ["../keep.txt", str(outside), "link/keep.txt"]
    digest = hashlib.sha256(b"keep").hexdigest()
    (folder / MANIFEST).write_text(json.dumps({name: [digest] for name in names[:2]}))
    write_folder(folder, FIRST)
    for name in names:
        with pytest.raises(InputError):
            write_folder(folder, {name: b"lost"})
    (folder / MANIFEST).write_text(json.dumps({"link/keep.txt": [digest]}))
    with pytest.raises(InputError, match="in the way"):
        write_folder(folder, {})
    assert outside.read_bytes() == b"keep"


def test_check_creates_nothing_and_refuses_a_file(tmp_path):
    check_folder(tmp_path / "a" / "b")
    assert not list(tmp_path.iterdir())
    (tmp_path / "a").write_bytes(b"")
    for folder in (tmp_path / "a", tmp_path / "a" / "b"):
        with pytest.raises(InputError):
            check_folder(folder)
