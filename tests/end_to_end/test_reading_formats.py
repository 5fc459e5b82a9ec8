"""Workbooks, and the files of statistical packages."""

import datetime
import struct
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter

import survmark as sm

ROWS = [["time", "bili"], [10, 1.5], [20, 2.5]]


@pytest.fixture
def workbook(tmp_path):
    def workbook(extra=lambda sheet: None, **sheets):
        path = tmp_path / "cohort.xlsx"
        with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
            for name, rows in sheets.items():
                sheet = book.add_worksheet(name)
                for at, row in enumerate(rows):
                    sheet.write_row(at + 2, 1, row)
            extra(sheet)
        return path

    return workbook


def write_ods(path, rows):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{rows}</table:table>')
    return path


def write_xlsb(path, cells):
    """The least that makes a workbook under [MS-XLSB]. `cells` are (row, column, value)."""

    def record(kind, content=b""):
        code = [kind] if kind < 128 else [kind % 128 + 128, kind // 128]
        return bytes([*code, len(content)]) + content

    def text(value):
        return struct.pack("<I", len(value)) + value.encode("utf-16-le")

    sheet = record(148, bytes(16)) + record(145)
    for row, column, value in cells:
        sheet += record(0, struct.pack("<I21x", row))
        place = struct.pack("<I4x", column)
        if value is None:
            sheet += record(1, place)
        elif isinstance(value, str):
            sheet += record(6, place + text(value))
        else:
            sheet += record(5, place + struct.pack("<d", value))
    book = record(156, bytes(8) + text("rId1") + text("data")) + record(144) + record(132)
    link = '<Relationships><Relationship Id="rId1" Type="{}" Target="{}"/></Relationships>'
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", link.format(kind + "officeDocument", "xl/workbook.bin"))
        archive.writestr("xl/workbook.bin", book)
        archive.writestr(
            "xl/_rels/workbook.bin.rels", link.format(kind + "worksheet", "worksheets/sheet1.bin")
        )
        archive.writestr("xl/worksheets/sheet1.bin", sheet + record(146) + record(130))
    return path


def test_sheet_with_title_dates_errors_and_numbers_as_text(workbook):
    day = datetime.datetime(2020, 1, 31)
    rows = [
        ["Cohort"],
        [],
        ["time", "bili\n(mg/dl)", "seen", "arm", "crp"],
        [10, 0.1, day, "a", "<5"],
        [20, " 2,5", "n/a", None, 7],
        [],
        [30, None, day, "b", 8.5],
    ]

    def extra(sheet):
        sheet.write_formula("C9", "=NA()", None, "#N/A")
        sheet.merge_range("E6:E7", "a")

    table = sm.read_table(workbook(extra, data=rows))
    assert table["time"].tolist() == [10, 20, 30]
    np.testing.assert_array_equal(table["bili (mg/dl)"], [0.1, 2.5, np.nan])
    assert table["seen"].tolist() == [day, pd.NaT, day]
    assert table["arm"].tolist() == ["a", "a", "b"]
    assert table["crp"].tolist() == ["<5", "7", "8.5"]


def test_the_only_sheet_with_data_is_chosen(workbook):
    path = workbook(notes=[["name", "meaning"], ["time", "days"]], empty=[], data=ROWS)
    assert sm.read_table(path)["bili"].tolist() == [1.5, 2.5]
    assert sm.read_table(path, header_row=3)["bili"].tolist() == [1.5, 2.5]


def test_several_sheets_with_data_need_a_choice(workbook):
    path = workbook(first=ROWS, second=ROWS[:2])
    for options in ({}, {"sheet": "third"}, {"sheet": 1}):
        with pytest.raises(sm.InputError, match=r"'first'.*'second'"):
            sm.read_table(path, **options)
    assert len(sm.read_table(path, sheet="Second")) == 1


def test_a_stray_cell_far_away_is_refused(workbook):
    with pytest.raises(sm.InputError, match="row 1,048,576 and column 16,384"):
        sm.read_table(workbook(lambda sheet: sheet.write("XFD1048576", 1), data=ROWS))


def test_an_empty_cell_far_away_is_ignored(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["x", 1, 2])
        sheet.write_blank("XFD1048576", None, book.add_format({"bold": True}))
    assert sm.read_table(tmp_path / "a.xlsx")["x"].tolist() == [1, 2]


def test_a_sheet_just_past_the_limit_is_refused(workbook, monkeypatch):
    monkeypatch.setattr("survmark.files.reading.limits.MAX_SHEET_CELLS", 99)
    with pytest.raises(sm.InputError, match="row 10 and column 10"):
        sm.read_table(workbook(lambda sheet: sheet.write("J10", 1), data=ROWS))


def test_a_binary_workbook_is_read_unless_a_filled_cell_is_far_away(tmp_path):
    path, cells = tmp_path / "cohort.xlsb", [(0, 0, "x"), (1, 0, 1.5), (2, 0, 2.5)]
    table = sm.read_table(write_xlsb(path, [*cells, (1_048_575, 16_383, None)]))
    assert table["x"].tolist() == [1.5, 2.5]
    with pytest.raises(sm.InputError, match=r"50,000,000 cells.*stray"):
        sm.read_table(write_xlsb(path, [*cells, (1_048_575, 16_383, 1)]))


def test_a_workbook_that_expands_hugely_is_refused(workbook):
    path = workbook(data=ROWS)
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/filler.xml", bytes(101 * 2**20))
    with pytest.raises(sm.InputError, match="expands"):
        sm.read_table(path)


def test_open_document(tmp_path):
    name = '<table:table-cell office:value-type="string"><text:p>x</text:p></table:table-cell>'
    rows = (
        f"<table:table-row>{name}</table:table-row>"
        '<table:table-row table:number-rows-repeated="{}"><table:table-cell office:value="1.5" '
        'office:value-type="float" table:number-columns-repeated="{}"/></table:table-row>'
    )
    path = tmp_path / "cohort.ods"
    assert sm.read_table(write_ods(path, rows.format(2, 1)))["x"].tolist() == [1.5, 1.5]
    with pytest.raises(sm.InputError):
        sm.read_table(write_ods(path, rows.format(1_000_000, 16_000)))


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels(tmp_path, suffix):
    path = tmp_path / f"cohort.{suffix}"
    frame = pd.DataFrame({"arm": [2, 1, 2], "age": [50, 999, 61], "site": ["a ", "", "b"]})
    labels = {"arm": {1: "low", 2: "high", 3: "unused"}, "age": {999: "not asked"}}
    getattr(pyreadstat, f"write_{suffix}")(frame, str(path), variable_value_labels=labels)
    with pytest.warns(sm.SurvmarkWarning, match="999 = not asked"):
        table = sm.read_table(path)
    assert table["arm"].tolist() == ["high", "low", "high"]
    assert list(table["arm"].cat.categories) == ["low", "high"]
    assert table["age"].tolist() == [50, 999, 61]
    assert table["site"].fillna("?").tolist() == ["a", "?", "b"]
    assert sm.read_table(path, missing=999)["age"].mean() == 55.5
    assert sm.read_table(path, value_labels=False)["arm"].tolist() == [2, 1, 2]


def test_sas_transport_and_parquet(tmp_path):
    frame = pd.DataFrame({"time": [1.5, np.nan], "arm": ["a", "b"]})
    pyreadstat.write_xport(frame, str(tmp_path / "a.xpt"))
    pd.testing.assert_frame_equal(sm.read_table(tmp_path / "a.xpt"), frame)
    frame["arm"] = pd.Categorical(frame["arm"], categories=["b", "a"])
    frame.set_index("time").to_parquet(tmp_path / "a.parquet")
    pd.testing.assert_frame_equal(sm.read_table(tmp_path / "a.parquet"), frame, check_like=True)


def test_tibble_saved_by_r():
    table = sm.read_table(Path(__file__).parent / "files" / "tibble.rds")
    assert table.iloc[0].tolist() == [
        1.5,
        1,
        "low",
        pd.Timestamp("2020-01-31"),
        "Köln",
        1,
        "female",
    ]
    assert table.isna().sum().tolist() == [1, 1, 1, 1, 2, 1, 1]
    assert list(table["arm"].cat.categories) == ["low", "high"]


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    (tmp_path / "a.sav").write_bytes(b"")
    with pytest.raises(sm.InputError, match=r"survmark\[formats\]"):
        sm.read_table(tmp_path / "a.sav")
