"""What a table remembers of its file, and missing codes by column."""

import json

import pandas as pd
import pyreadstat
import pytest

import survmark as sm
from survmark.files import source

pytestmark = pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning")

ROWS = [
    ["Registry"],
    [],
    ["id", "time", "Hb"],
    [None, "days", "g/l"],
    [1, 999, 120],
    [2, 30, 999],
    [],
    [3, 45, 131],
    ["Total", 1074],
]


@pytest.fixture(params=["csv", "xlsx"])
def path(request, tmp_path):
    path = tmp_path / f"cohort.{request.param}"
    cells = pd.DataFrame([[*row, None, None, None][:3] for row in ROWS], dtype=object)
    getattr(cells, f"to_{request.param.replace('xlsx', 'excel')}")(path, header=False, index=False)
    return path


def names(frame):
    return [f"row {number}" for number in source.row_numbers(frame, range(len(frame)))]


def test_rows_are_named_as_a_spreadsheet_shows_them(path):
    table = sm.read_table(path)
    for frame in (table, table[["time", "Hb"]], table.assign(Hb=table["Hb"] / 10, new=1)):
        assert names(frame) == ["row 5", "row 6", "row 8"]
    assert source.left_out(table) == ["row 4 (units)", "row 9 (a total or note)"]
    assert json.loads(json.dumps(table.attrs)) == table.attrs


def test_moved_rows_are_named_by_position(path):
    table = sm.read_table(path)
    assert names(table.sort_values("time", ignore_index=True)) == ["row 1", "row 2", "row 3"]
    assert names(table.sort_values("time")) == ["row 1", "row 2", "row 3"]
    assert names(table[table["id"] > 1]) == ["row 1", "row 2"]


def test_a_break_within_a_cell_starts_no_row(tmp_path):
    (tmp_path / "a.csv").write_text('id,time,note\n1,5,"a\nb"\n2,6,c\n')
    assert names(sm.read_table(tmp_path / "a.csv")) == ["row 2", "row 3"]


def test_a_table_from_elsewhere():
    frame = pd.DataFrame({"x": [1]})
    assert (source.labels(frame), source.left_out(frame), names(frame)) == ({}, [], ["row 1"])


@pytest.mark.parametrize("kind", ["sav", "dta", "xport"])
def test_variable_labels(tmp_path, kind):
    path = tmp_path / f"a.{kind.replace('xport', 'xpt')}"
    frame = pd.DataFrame({"hb": [120.0, 999], "time": [999.0, 1]})
    getattr(pyreadstat, f"write_{kind}")(frame, str(path), column_labels={"hb": "Haemoglobin"})
    table = sm.read_table(path, missing={"HB": 999})
    assert source.labels(table) == {"hb": "Haemoglobin"}
    assert source.labels(table[["time"]]) == {}
    assert table.isna().sum().tolist() == [1, 0]


@pytest.mark.parametrize(
    ("missing", "gaps"),
    [
        ({"Hb": 999}, [0, 0, 1]),
        ({" hb ": [999.0, "131"]}, [0, 0, 2]),
        ([30, {"hb": 999}], [0, 1, 1]),
        (999, [0, 1, 1]),
    ],
)
def test_missing_codes_by_column(path, missing, gaps):
    assert sm.read_table(path, missing=missing).isna().sum().tolist() == gaps


def test_codes_need_one_column(tmp_path):
    (path := tmp_path / "a.csv").write_text("AB,Ab,time\n9,9,9\n1,2,3\n")
    assert sm.read_table(path, missing={"Ab": 9}).isna().sum().tolist() == [0, 1, 0]
    for name, nearest in [("ab", "'AB', 'Ab'"), ("tme", "'time'")]:
        with pytest.raises(sm.InputError, match=f"codes for '{name}'.*nearest are {nearest}"):
            sm.read_table(path, missing={name: 9})
