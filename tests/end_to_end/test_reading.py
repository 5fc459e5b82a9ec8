"""Text files as people save them."""

import gzip
import warnings

import numpy as np
import pandas as pd
import pytest

import survmark as sm
from survmark.files.reading import limits

CLEAN = "time,status,bili,arm\n1200,1,1.5,a\n30,0,-0.25,None\n45,1,,a\n"
EXPECTED = {
    "time": [1200, 30, 45],
    "status": [1, 0, 1],
    "bili": [1.5, -0.25, np.nan],
    "arm": ["a", "None", "a"],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "cohort.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return sm.read_table(path, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        GERMAN,
        GERMAN.replace(";", "\t"),
        GERMAN.replace("1200", "1.200"),
        GERMAN.replace("1200", "1\u202f200"),
        CLEAN.replace("1200", '"1,200"'),
        CLEAN.replace("1200", "1'200"),
        CLEAN.replace("1.5", '"1,5"').replace("-0.25", '"-0,25"'),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ",\xa0"),
        CLEAN.replace("-", "\u2212"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\r\n"),
        CLEAN.replace("\n", ",\n").replace("arm,", "arm"),
        CLEAN.replace("\n", "\n\n \n,,,\n"),
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
        "sep=;\n" + GERMAN,
        "Trial export, final\nPatients:,3\n\n" + CLEAN,
        "Outcome,,Baseline,\n" + CLEAN,
        "time,Outcome,Baseline,\n" + CLEAN.removeprefix("time"),
        CLEAN + "\x1a",
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-16-le"),
        gzip.compress(CLEAN.encode(), mtime=0),
        *(CLEAN.replace(",,", f",{gap},") for gap in ("NA", " n/a ", ".", "-", "#N/A", "Unknown")),
    ],
)
def test_every_form_gives_the_same_table(read, content):
    pd.testing.assert_frame_equal(read(content), pd.DataFrame(EXPECTED), check_exact=True)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        (CLEAN + "\nSource: registry, 2020, v2, final, checked\n", 6),
        (CLEAN + "* measured twice,,,\n", 5),
        (CLEAN + "Total,2,1.25,\n", 5),
        (CLEAN + "Mean,0.7,0.6,\nN,3,2,\n", 6),
        (CLEAN + "\n1275,2,1.25,\n", 6),
        (CLEAN + ",0.6667,0.625,\n", 5),
        (CLEAN.replace("arm\n", "arm\ndays,,mg/dl,\n"), 2),
    ],
)
def test_units_totals_and_notes_are_left_out_and_named(read, content, line):
    with pytest.warns(sm.SurvmarkWarning, match=f"line {line} "):
        pd.testing.assert_frame_equal(read(content), pd.DataFrame(EXPECTED))


@pytest.mark.parametrize(
    "content",
    [
        "surgery,time\nTotal,1\nPartial,2\nTotal,3\n",
        "id,time,x\nP 1,1,2\nP 2,2,3\nP 3,,<5\n",
        "id,time,x\nP1,,pending\nP2,2,3\nP3,4,5\n",
        "time,x\n1,2\n2,3\n3,5\n",
        "name,time,dead\nAnn,1,1\nBob,2,0\nMax,3,1\n",
        "name,time,dead\nAnn,1,1\nBob,3,1\nmedian,2,1\n",
        "name,time,dead\n\nAnn,1,1\n\nBob,2,0\n\nMin,1,0\n",
        "surgery,time,dead\nwedge,1,1\nlobe,2,0\ntotal resection,3,1\n",
        "name,time,dead\nAnn,1,1\nBob,2,0\nMary Ann Smith,,\n",
        "id,time,x\nP1,pending,to do\nP2,2,3\nP3,4,5\n",
        "sex,time,x\nf,pending,to do\nm,2,3\nf,4,5\n",
    ],
)
def test_patients_are_not_taken_for_notes(read, content):
    assert len(read(content)) == 3


NAMED = "name,time,age,bili\n" + "".join(f"P{n},{n},{40 + n},{n}.5\n" for n in range(1, 12))


@pytest.mark.parametrize(
    "foot",
    [
        "Total,66,,\n",
        "Total patients,11,,\n",
        "Total,60,450,\n",
        "Max,11,51,11.5\n",
        "Median,6,46,6.5\n",
        "Min,1,,\nMax,11,,\nSD,3.3,,\n",
        "\nMax,11,,\n",
        "Exported by Ann\n",
        "Source: the registry,,,\n",
    ],
)
@pytest.mark.parametrize("marks", [",.", ";,"])
def test_summaries_under_a_column_of_names_are_told_by_their_numbers(read, foot, marks):
    with pytest.warns(sm.SurvmarkWarning, match="Left out"):
        assert len(read((NAMED + foot).translate(str.maketrans(",.", marks)))) == 11


def test_a_patient_named_max_stays_above_a_total(read):
    with pytest.warns(sm.SurvmarkWarning, match="data: line 14 "):
        assert read(NAMED + "Max,4,50,1.5\nTotal,70,,\n")["name"].iloc[-1] == "Max"


def test_a_patient_named_max_stays_above_a_row_of_maxima(read):
    with pytest.warns(sm.SurvmarkWarning, match="data: line 14 .*line 15 "):
        assert len(read(NAMED + "Max,6,46,6.5\nMean,6,46,6.5\nMax,11,51,11.5\n")) == 12


def test_a_total_that_totals_nothing_is_kept_and_named(read):
    with pytest.warns(sm.SurvmarkWarning, match="Kept line 13 "):
        assert len(read(NAMED + "Total,4,50,1.5\n")) == 12


@pytest.mark.parametrize(
    "content", ['x, note\n1, "a, b"\n2, ""\n', ' x  note\n 1  "a, b"\n 2  NA\n']
)
def test_spaces_before_a_quoted_cell(read, content):
    assert read(content)["note"].fillna("?").tolist() == ["a, b", "?"]


def test_the_table_can_be_edited(read):
    table = read("x,y\n1.5,1\n2.5,2\n")
    table.loc[0, "x"] = 3
    assert table["x"].tolist() == [3, 2.5]
    wide = read(",".join(f"x{at}" for at in range(200)) + "\n" + "1.5," * 199 + "1\n")
    wide["new"] = 1  # pandas would warn of a frame in many pieces


def test_windows_text_is_read_and_the_guess_is_shown(read):
    text = "Größe;Ort\n1,5;München\n2,5;Köln\n"
    with pytest.warns(sm.SurvmarkWarning, match="cp1252, giving 'Größe'"):
        assert read(text.encode("cp1252"))["Ort"].tolist() == ["München", "Köln"]
    assert list(read(text.encode("mac_roman"), encoding="mac_roman")) == ["Größe", "Ort"]


@pytest.mark.parametrize("cell", ["≥5", "5°", "✓", "½", "—"])
def test_symbols_among_digits_are_still_utf_8(read, cell):
    assert read("t,µg/L\n" + f"1,{cell}\n" * 3 + "2,a\n3,b\n")["µg/L"][0] == cell


def test_a_first_accent_far_down_the_file_decides_the_encoding(read):
    with pytest.warns(sm.SurvmarkWarning, match="cp1252, giving 'Köln'"):
        read(("x,town\n" + "1,Bonn\n" * 50_000 + "2,Köln\n").encode("cp1252"))


def test_a_quoted_comma_on_every_line_is_no_delimiter(read):
    table = read('"town, state" "time"\n"Salem, OR" 1\n"Dover, DE" 2\n')
    assert table.to_dict("list") == {"town, state": ["Salem, OR", "Dover, DE"], "time": [1, 2]}


@pytest.mark.parametrize(("delimiter", "decimal"), [(",", "."), (";", ",")])
@pytest.mark.parametrize("gap", ["", "-"])
def test_floats_are_exact(read, delimiter, decimal, gap):
    rng = np.random.default_rng(1)
    values = np.append(rng.normal(size=500) * 10.0 ** rng.integers(-20, 20, 500), np.nan)
    text = pd.DataFrame({"x": values}).to_csv(sep=delimiter, decimal=decimal, na_rep=gap)
    np.testing.assert_array_equal(read(text)["x"], values)


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [
        ("id;x\n1;7\n2;1.234\n", 1.234, 1234),
        ("id\tx\n1\t7\n2\t1,234\n", 1234, 1.234),
        ('id,x\n1,7\n2,"1,234"\n', 1234, 1.234),
        ('id,x\n1,7\n2,"1,000"\n', 1000, 1),
    ],
)
def test_ambiguous_numbers_are_refused_until_the_mark_is_given(read, content, point, comma):
    with pytest.raises(sm.InputError, match=r"'1[.,]\d{3}' in column 'x', line 3.*decimal="):
        read(content)
    assert read(content, decimal=".")["x"][1] == point
    assert read(content, decimal=",")["x"][1] == comma


def test_evidence_far_down_the_file_settles_a_number(read):
    assert read("x;y\n" + "1.234;1\n" * 500 + "2;0,5\n")["x"][0] == 1234
    assert read("x;y\n" + "1.234;1\n" * 500 + "2;0.5\n")["x"][0] == 1.234


def test_what_is_not_a_number_stays_text(read):
    table = read("x;n;sign;day;y\n<5;none;+;01.02.2020;1\n7,5;2;-;03.02.2020;2\n8;ND;-;;-99\n")
    assert table["x"].tolist() == ["<5", "7.5", "8"]
    assert table["n"].tolist() == ["none", "2", "ND"]
    assert table["sign"].tolist() == ["+", "-", "-"]
    assert table["day"][0] == "01.02.2020"


def test_own_codes_for_missing(read):
    table = read("x,y\n1,ND\n-99.0,2\n3,4\n5,6\n", missing=[-99, "ND"])
    assert table.isna().sum().tolist() == [1, 1]


def test_truth_values_with_a_gap(read):
    table = read("id,dead\n1,TRUE\n2,\n3,false\n")
    assert table["dead"].tolist() == [True, pd.NA, False]


def test_repeated_and_absent_names_lose_no_column(read):
    with pytest.warns(sm.SurvmarkWarning, match="share a name"):
        table = read("time,x,x,,empty\n1,2,3,4,\n")
    assert list(table) == ["time", "x (column 2)", "x (column 3)", "column 4", "empty"]


def test_quoted_cells_and_r_row_names(read):
    assert read('x,note\n1,"a,\n""b"""\n2,5\'10"\n')["note"].tolist() == ['a, "b"', "5'10\""]
    table = read('"x" "y"\n"1" 5 6\n"2" 7 8\n')
    assert table[["x", "y"]].to_numpy().tolist() == [[5, 6], [7, 8]]


def test_one_column_and_numeric_names(read):
    assert read("bili\n1,5\n2,5\n")["bili"].tolist() == [1.5, 2.5]
    assert list(read("Title\ntime,101,102,103\n1,2,3,4\n")) == ["time", "101", "102", "103"]
    assert list(read("Title\n101,102\n1,2\n", header_row=2)) == ["101", "102"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.replace("1.5", "1,5"), {}, "Line 2 has 5 cells but the header has 4"),
        (CLEAN.replace("30,0,", "30,"), {}, "Line 3 has 3 cells"),
        ("x,y\n1,2,5\n3,4,5\n", {}, "Line 2 has 3 cells"),
        ('x,y\n1,"a\n2,b\n3,c\n', {}, "quotation mark on line 2"),
        ('x,y\n1,"\n2,"\n3,c\n', {}, "quotation mark on line 2"),
        ('x,y\n1,a\n2,"b\n', {}, "quotation mark on line 3"),
        ("1,2,a\n3,4,b\n", {}, "No row of column names"),
        ("id,x\na,1\nA Total,1\nb,2\nGrand Total,3\n", {}, "'A Total' in line 3"),
        ("", {}, "empty"),
        ("x,y\n", {}, "no rows"),
        ("x,y\n1,2\x003\n", {"encoding": "utf-8"}, "NUL"),
        ("<html><table>", {}, "HTML"),
        (b"x,y\n1,\xe9\n", {"encoding": "utf-8"}, "not utf-8"),
        (CLEAN, {"encoding": "rot13"}, "encoding is"),
        (CLEAN, {"sheet": "a"}, "does not apply"),
        (CLEAN, {"header_row": 0}, "counted from 1"),
        (CLEAN, {"header_row": 9}, "ends before"),
        (CLEAN, {"decimal": ";"}, "decimal is"),
    ],
)
def test_refusals_name_the_cause(read, content, options, message):
    with pytest.raises(sm.InputError, match=message):
        read(content, **options)


def test_only_local_files_are_read(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    for path, message in [
        ((tmp_path / "a.csv").as_uri(), "Only local files"),
        (tmp_path, "not a file"),
        (tmp_path / "b.csv", "no such file"),
    ]:
        with pytest.raises(sm.InputError, match=message):
            sm.read_table(path)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(sm.InputError, match="limit"):
        read(CLEAN)


def test_text_at_the_end_of_a_long_file_leaves_earlier_codes_as_typed(read):
    table = read("code,x\n" + "01,1\n" * 270_000 + "A,2\nB,3\nC,4\n01,5\n")
    assert sorted(table["code"].unique()) == ["01", "A", "B", "C"]


@pytest.mark.parametrize("last", ["", "Source: the registry\n"])
def test_a_long_file_is_read_as_a_short_one(read, last):
    """It is split among threads, and its identifiers are not looked at one by one."""
    odd = ["a  b", "(unknown)", "e\u0301", "none", "NA", '"two\nlines"']
    rows = [f"{k},patient-number-{k:012},{k}.5, St Mary\n" for k in range(60_000)]
    rows += [f"1,{cell},-99,NA \n" for cell in odd] + rows[:1]
    with warnings.catch_warnings(action="ignore"):
        long, short = (
            read("time,id,bili,centre\n" + "".join(part) + last, missing=["none", -99])
            for part in (rows, rows[-50:])
        )
    assert len(long) == len(rows)
    pd.testing.assert_frame_equal(long[-50:].reset_index(drop=True), short)
