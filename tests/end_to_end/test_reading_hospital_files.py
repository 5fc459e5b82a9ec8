"""Dates, durations, long numbers and notes for missing, as each program stores them."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
import xlsxwriter

import survmark as sm
from survmark.files import source

LAST_DAY = datetime.datetime(9999, 12, 31)
LONG = 2**53 + 1


def cells(column):
    return [None if pd.isna(cell) else cell for cell in column]


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "a.txt").write_text(text)
        return sm.read_table(tmp_path / "a.txt", **options)

    return read


@pytest.fixture
def read_sheet(tmp_path):
    def read_sheet(values, display="General", **options):
        with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
            sheet = book.add_worksheet()
            sheet.write_column(0, 0, ["id", *range(1, len(values) + 1)])
            sheet.write_column(0, 1, ["x", *values], book.add_format({"num_format": display}))
        return sm.read_table(tmp_path / "a.xlsx", **options)["x"]

    return read_sheet


@pytest.fixture(scope="module")
def from_r():
    with pytest.warns(sm.SurvmarkWarning) as caught:
        table = sm.read_table(Path(__file__).parent / "files" / "classes.rds")
    assert any("['visits']" in str(warning.message) for warning in caught)
    return table


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("x (column 2)", [1, 2, 3]),
        ("x (column 3)", [4, 5, 6]),
        ("days", [pd.Timedelta(days=30), None, pd.Timedelta(hours=36)]),
        ("weeks", [pd.Timedelta(days=days) for days in (7, 14, 21)]),
        ("hb", [120, None, None]),
        ("small", [365, None, -1]),
        ("long", [LONG, None, 1]),
        ("berlin", [datetime.datetime(2020, 7, 1), None, LAST_DAY]),
        ("until", [datetime.datetime(2020, 1, 31), None, LAST_DAY]),
        ("scaled", [-1, 0, 1]),
        ("y.time", [5, 6, 7]),
        ("y.status", [1, 0, 1]),
        ("stage", ["II", None, "I"]),
        ("sex", ["Female", "Male", None]),
        ("grade", ["G1", None, "G2"]),
    ],
)
def test_columns_are_as_r_has_them(from_r, name, expected):
    assert cells(from_r[name]) == expected


def test_labels_from_r(from_r):
    assert source.labels(from_r) == {"hb": "Haemoglobin"}
    assert list(from_r["stage"].cat.categories) == ["I", "II"]


DAY = datetime.datetime(2020, 4, 1)
SINCE_1960 = (DAY - datetime.datetime(1960, 1, 1)).days
SINCE_1582 = (DAY - datetime.datetime(1582, 10, 14)).total_seconds()


@pytest.mark.parametrize(
    ("suffix", "display", "stored", "expected"),
    [
        *(("dta", f, SINCE_1960, DAY) for f in ("%td", "%tdDD/NN/CCYY", "%-tdD_m_Y", "%dM_d,_CY")),
        ("dta", "%tcDDmonCCYY_HH:MM", SINCE_1960 * 86_400_000, DAY),
        ("dta", "%tm", 60 * 12 + 3, DAY),
        ("dta", "%tqCCYY-q", 60 * 4 + 1, DAY),
        ("dta", "%tw", 60 * 52 + 13, DAY),
        ("dta", "%td", 2_936_549, LAST_DAY),
        ("dta", "%9.0g", 5, 5),
        *(
            ("xpt", f, SINCE_1960, DAY)
            for f in ("DATE9.", "DDMMYYP10.", "E8601DA10.", "WORDDATE18.")
        ),
        ("xpt", "DATETIME20.", SINCE_1960 * 86_400, DAY),
        ("xpt", "DATE9.", 2_936_549, LAST_DAY),
        ("xpt", "BEST12.", 5, 5),
        ("xpt", "TIMEGRP.", 5, 5),
        *(("sav", f, SINCE_1582, DAY) for f in ("EDATE10", "SDATE10", "MOYR8", "DATETIME20")),
        ("sav", "DATE11", (LAST_DAY - DAY).total_seconds() + SINCE_1582, LAST_DAY),
        ("sav", "DTIME11", 3 * 86_400, pd.Timedelta(days=3)),
    ],
)
def test_a_display_format_makes_a_date(tmp_path, suffix, display, stored, expected):
    write = getattr(pyreadstat, f"write_{suffix.replace('xpt', 'xport')}")
    frame = pd.DataFrame({"x": [np.nan, stored], "id": [1, 2]})
    write(frame, str(tmp_path / f"a.{suffix}"), variable_format={"x": display})
    assert cells(sm.read_table(tmp_path / f"a.{suffix}")["x"]) == [None, expected]


def test_parquet_keeps_far_dates_and_long_numbers(tmp_path):
    columns = {
        "day": [LAST_DAY.date(), None, DAY.date()],
        "long": [LONG, None, 9],
        "full": [LONG, 1, 9],
        "count": [1, None, 9],
        "single": pa.array([99.9, 1, 2], pa.float32()),
    }
    pyarrow.parquet.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    table = sm.read_table(path)
    assert cells(table["day"]) == [LAST_DAY, None, DAY]
    assert cells(table["long"]) == [LONG, None, 9]
    assert [table["full"].dtype, table["count"].dtype] == [np.int64, float]
    table = sm.read_table(path, missing=[99.9, 9, "9999-12-31"])
    assert cells(table["single"]) == [None, 1, 2]
    assert cells(table["full"]) == [LONG, 1, None]
    assert cells(table["day"]) == [None, None, DAY]


def test_a_code_in_single_precision_in_stata(tmp_path):
    pd.DataFrame({"x": np.float32([99.9, 1])}).to_stata(tmp_path / "a.dta", write_index=False)
    assert cells(sm.read_table(tmp_path / "a.dta", missing=[99.9])["x"]) == [None, 1]


def test_a_value_label_can_be_given_as_missing(tmp_path):
    labels = {"sex": {1: "f", 2: "m", 9: "not asked"}}
    frame = pd.DataFrame({"sex": [1, 9, 2]})
    pyreadstat.write_sav(frame, str(tmp_path / "a.sav"), variable_value_labels=labels)
    table = sm.read_table(tmp_path / "a.sav", missing={"sex": "not asked"})
    assert cells(table["sex"]) == ["f", None, "m"]


def test_durations_and_far_dates_in_a_sheet(read_sheet):
    durations = read_sheet([0, 0.5, "n/a", 400.25], "[h]:mm:ss")
    assert cells(durations / pd.Timedelta(days=1)) == [0, 0.5, None, 400.25]
    assert cells(read_sheet([DAY, LAST_DAY], "dd/mm/yyyy")) == [DAY, LAST_DAY]
    assert cells(read_sheet([DAY, LAST_DAY], "dd/mm/yyyy", missing="9999-12-31")) == [DAY, None]


def test_long_whole_numbers_keep_every_digit(read, read_sheet):
    assert cells(read(f"x,y\n{LONG},1\n,2\n-{LONG},3\n")["x"]) == [LONG, None, -LONG]
    assert cells(read(f"x,y\n{LONG},1\n9,2\n", missing=9)["x"]) == [LONG, None]
    assert cells(read(f"x,y\n{10**20 + 1},1\n,2\n")["x"]) == [str(10**20 + 1), None]
    assert cells(read_sheet([str(LONG), None, 7])) == [LONG, None, 7]


def test_a_code_is_missing_among_text_too(read, read_sheet):
    assert cells(read_sheet([999, "<5", 7], missing=999)) == [None, "<5", "7"]
    assert cells(read("x;y\n99,90;1\n<5;2\n7,5;3\n", missing=99.9)["x"]) == [None, "<5", "7.5"]


@pytest.mark.parametrize(
    "note", ["[Not Available]", "[not evaluated]", "[Discrepancy]", "(Missing)"]
)
def test_a_note_in_brackets_is_missing_in_any_column(read, note):
    table = read(f"id,stage,age\nP1,{note},{note}\nP2,(-),50\nP3,Unknown,60\n")
    assert cells(table["stage"]) == [None, "(-)", "Unknown"]
    assert cells(table["age"]) == [None, 50, 60]


@pytest.mark.parametrize(
    "top",
    [
        "#Patient\tSurvival (Months)\tAge\n#Identifier\tTime, in months\tAt diagnosis\n"
        "#STRING\tNUMBER\tNUMBER\n#1\t1\t1\n",
        "#Patient\tSurvival (Months)\tAge\n",
        "# Exported on 1 May 2020, by the registry\n#\n\n",
        "# a b c d e f, g, h, i, j\n" * 60,
    ],
)
def test_comments_above_the_header(read, top):
    table = read(top + "ID\tOS\tAGE\nP1\t1.5\t50\nP2\t2.5\t60\n")
    assert table.to_dict("list") == {"ID": ["P1", "P2"], "OS": [1.5, 2.5], "AGE": [50, 60]}


@pytest.mark.parametrize(
    "text", ["#,time\n1,5\n2,6\n", "# note\n#id,time\n1,5\n2,6\n", "#id,time\n#1,5\n#2,6\n"]
)
def test_a_header_can_start_like_a_comment(read, text):
    assert read(text)["time"].tolist() == [5, 6]
