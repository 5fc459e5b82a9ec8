"""Study files as hospitals keep them go from `check` to the right report, with no edit."""

import re
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import survmark as sm
from survmark.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning")
PBC, GBSG, ROTTERDAM = map(sm.load_dataset, ("pbc", "gbsg", "rotterdam"))
QUICK = ("--inference", "none")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def days(count):
    return pd.to_timedelta(count, "D")


def estimates(folder):
    return pd.read_csv(Path(folder) / "estimates.csv")["estimate"].to_numpy()


def from_check_to_report(file, model, right, formula, *options):
    """Run what `check` wrote, with the user's model, against the same model on the clean table."""
    before = Path(file).read_bytes()
    assert main(["check", file, "--out", "study"]) == 0
    run = ["run", "study/analysis.toml", "--model", model, "--horizon", "3y", *options]
    assert main([*run, *QUICK, "--out", "results"]) == 0
    expected = sm.evaluate(right, sm.Cox(formula), "3y", inference="none").table()["estimate"]
    np.testing.assert_allclose(estimates("results"), expected, rtol=1e-6, atol=1e-8)
    assert main(["run", "study/analysis.toml", *QUICK]) == 0
    assert Path(file).read_bytes() == before
    return Path("results/report.html").read_text("utf-8")


def test_a_redcap_export():
    """A repeating form adds rows, death has its own date, and unknown albumin is 999."""
    start = pd.Timestamp("2004-01-05") + days(PBC["id"] * 5)
    end, died = start + days(PBC["time"]), PBC["status"] == 2
    albumin = PBC["albumin"].where(PBC.index % 33 != 0)
    main_rows = pd.DataFrame(
        {
            "record_id": PBC["id"],
            "redcap_repeat_instrument": None,
            "redcap_repeat_instance": None,
            "enrol_date": start,
            "age": PBC["age"],
            "bili": PBC["bili"],
            "albumin": albumin.fillna(999),
            "last_visit_date": end - days(died * np.minimum(PBC["time"], 60)),
            "death_date": end.where(died),
            "transplant_date": end.where(PBC["status"] == 1),
        }
    )
    visits = [
        main_rows[["record_id", "bili"]][::k].assign(
            redcap_repeat_instrument="labs", redcap_repeat_instance=k
        )
        for k in (1, 2)
    ]
    export = pd.concat([main_rows, *visits]).sort_values("record_id", kind="stable")
    export.to_csv("redcap.csv", index=False, encoding="utf-8-sig")
    outcome = {"time": "time", "event": "status", "time_unit": "days"}
    right = sm.Cohort(PBC.assign(albumin=albumin), **outcome, event_values=2, competing_values=1)
    formula = "age + albumin + log2(bili)"
    page = from_check_to_report(
        "redcap.csv", formula, right, formula, "--competing-date", "transplant_date"
    )
    assert "Of 1,045 rows read, 418 meet" in page
    assert "405 are used and 13 dropped" in page


def test_an_excel_sheet():
    """Titles, day numbers for dates, a ticked event, six sexes and a row of means."""
    start = pd.Timestamp("2004-01-05") + days(PBC["id"] * 5)
    men = PBC["sex"] == "m"
    sheet = pd.DataFrame(
        {
            "Patient No.": [f"L-{k:03}" for k in PBC["id"]],
            "Age (years)": PBC["age"],
            "Sex": np.where(
                men, np.resize(["M", "m", "Male"], 418), np.resize(["F", "Female"], 418)
            ),
            "Bilirubin ": PBC["bili"],
            "Date of diagnosis": (start - pd.Timestamp("1899-12-30")).dt.days,
            "End date": start + days(PBC["time"]),
            "Died": pd.Series(np.resize(["Yes", "yes", "YES "], 418)).where(PBC["status"] == 2),
        }
    )
    sheet = sheet.astype(object).reindex(range(419))
    sheet.iloc[418, [0, 1, 3]] = ["Mean", PBC["age"].mean(), PBC["bili"].mean()]
    with pd.ExcelWriter("liver.xlsx", engine="openpyxl") as book:
        sheet.to_excel(book, index=False, startrow=2)
        book.sheets["Sheet1"]["A1"] = "Liver clinic database"
    right = sm.Cohort(
        PBC, time="time", event="status", event_values=2, censored_values=[0, 1], time_unit="days"
    )
    model = "Q('age (years)') + sex + log2(bilirubin)"
    page = from_check_to_report("liver.xlsx", model, right, "age + sex + log2(bili)")
    assert "Left out at reading" in page
    assert "All 418 rows" not in page


def test_an_spss_file():
    """A flag for the living, variable labels, and codes that are not declared as missing."""
    clean = ROTTERDAM[::4].reset_index(drop=True)
    clean = clean.assign(
        months=clean["dtime"] / 30.4375, nodes=clean["nodes"].where(clean.index % 50 > 0)
    )
    table = pd.DataFrame(
        {
            "PID": clean["pid"],
            "AGE": clean["age"],
            "NODES": clean["nodes"].fillna(999),
            "SIZE": clean["size"].cat.codes + 1,
            "FUTIME": clean["months"],
            "ALIVE": 1 - clean["death"],
        }
    )
    labels = {
        "AGE": "Age at surgery",
        "NODES": "Positive lymph nodes",
        "FUTIME": "Follow-up (months)",
    }
    sizes = {"SIZE": {1: "up to 20 mm", 2: "20 to 50 mm", 3: "over 50 mm"}}
    pyreadstat.write_sav(table, "breast.sav", column_labels=labels, variable_value_labels=sizes)
    right = sm.Cohort(clean, time="months", event="death", time_unit="months")
    page = from_check_to_report("breast.sav", "age + nodes + size", right, "age + nodes + size")
    assert page.count("Positive lymph nodes") >= 3  # the flow, the characteristics and the model


def test_a_trials_adtte():
    """A row for each endpoint, and CNSR, in which 0 is the event."""
    subjects = pd.DataFrame(
        {
            "STUDYID": "GBSG2",
            "USUBJID": [f"GBSG2-{k:04}" for k in GBSG["pid"]],
            "AGE": GBSG["age"],
            "NODES": GBSG["nodes"],
            "TRTP": np.where(GBSG["hormon"] == 1, "Tamoxifen", "Control"),
        }
    )
    endpoints = [
        subjects.assign(PARAMCD=code, PARAM=f"{code} (days)", AVAL=time, CNSR=1 - GBSG["status"])
        for code, time in (("DFS", GBSG["rfstime"] // 2), ("OS", GBSG["rfstime"]))
    ]
    adtte = pd.concat(endpoints).sort_values("USUBJID", kind="stable")
    pyreadstat.write_xport(adtte, "adtte.xpt", column_labels={"TRTP": "Planned Treatment"})
    right = sm.Cohort(GBSG, time="rfstime", event="status", time_unit="days")
    page = from_check_to_report("adtte.xpt", "AGE + NODES + TRTP", right, "age + nodes + hormon")
    assert "Of 1,372 rows read, 686 meet" in page
    assert "Planned Treatment" in page


def test_check_never_replaces_a_file(capsys):
    PBC.to_csv("pbc.csv", index=False)
    Path("mine.toml").write_text("mine")
    for out in ("mine.toml", "pbc.csv"):
        assert main(["check", "pbc.csv", "--out", out]) == 2
    assert Path("mine.toml").read_text() == "mine"
    assert main(["check", "pbc.csv", "--out", "."]) == 0
    assert main(["check", "pbc.csv", "--out", "."]) == 2
    capsys.readouterr()
    assert main(["run", "analysis.toml"]) == 2  # whether 1 or 2 is the event is never guessed
    assert "event_values" in capsys.readouterr().err
    assert main(["run", "analysis.toml", "--event-values", "1,2", *QUICK]) == 0


def test_a_users_text_stays_in_its_comment():
    name = 'x\nscheduler = "a"\x1b'
    GBSG.assign(**{name: GBSG["age"].mask(GBSG.index < 9, 999)}).to_parquet("odd.parquet")
    assert main(["check", "odd.parquet", "--out", "odd.toml"]) == 0
    assert "scheduler" not in tomllib.loads(Path("odd.toml").read_text("utf-8"))
    assert main(["run", "odd.toml", *QUICK]) == 0


TYPED = [
    *("--where", "age > 40 & sex != ''", "--accept", "id", "--labels", "bili=Bilirubin, total"),
    *("--recode", "size:<=20=small", "--recode", "size:?=", "--missing", "albumin=999,888"),
    *("--missing", "ND", "--censored-values="),
]
AS_TOML = """
where = "age > 40 & sex != ''"
accept = ["id"]
censored_values = ""
labels = { bili = "Bilirubin, total" }
recode.size = { "<=20" = "small", "?" = "" }
missing = { albumin = [999, 888], chol = "ND" }
"""


@pytest.mark.parametrize("in_toml", [False, True])
def test_every_option_repeats_from_the_results_folder(in_toml):
    size = np.resize(["<=20", "small", ">20", "?", ">20"], 418)
    albumin = PBC["albumin"].mask(PBC.index % 40 == 0, 999).mask(PBC.index == 7, 888)
    data = PBC.assign(size=size, albumin=albumin, died=PBC["status"].map({1: "x", 2: "x"}))
    data.assign(time=PBC["time"].mask(PBC.index == 1, 999)).to_csv("a.csv", na_rep="", index=False)
    text = Path("a.csv").read_text()
    Path("a.csv").write_text(text.replace(",261.0,", ",ND,"))
    model = "size + albumin + bili + chol"
    common = ["--time", "time", "--event", "died", "--event-values", "x", "--horizon", "1826"]
    common += ["--model", model, *QUICK, "--out", "first"]
    Path("a.toml").write_text(f'data = "a.csv"\n{AS_TOML}')
    assert main([*(["run", "a.toml"] if in_toml else ["evaluate", "a.csv", *TYPED]), *common]) == 0
    assert main(["run", "first/analysis.toml", "--out", "again"]) == 0
    clean = data.assign(
        time=PBC["time"].mask(PBC.index == 1, 999),
        size=pd.Series(size).replace({"<=20": "small", "?": None}),
        albumin=albumin.where(albumin < 10),
        chol=PBC["chol"].mask(PBC["chol"] == 261),
    )
    right = sm.Cohort(clean[clean["age"] > 40], time="time", event="status", event_values=[1, 2])
    expected = sm.evaluate(right, sm.Cox(model), 1826, inference="none").table()["estimate"]
    for folder in ("first", "again"):
        np.testing.assert_allclose(estimates(folder), expected, rtol=1e-9, atol=1e-12)
        assert "Bilirubin, total" in Path(folder, "report.html").read_text("utf-8")


def test_rows_are_named_as_the_spreadsheet_shows_them(capsys):
    data = PBC.assign(bili=PBC["bili"].astype(object).mask(PBC.index == 400, "<0.1"))
    with pd.ExcelWriter("titled.xlsx", engine="openpyxl") as book:
        data.to_excel(book, index=False, startrow=3)
        book.sheets["Sheet1"]["A1"] = "A title"
    options = ["--time", "time", "--event", "status", "--event-values", "1,2", "--model", "bili"]
    assert main(["fit", "titled.xlsx", *options, "--where", "id > 100"]) == 2
    assert re.search(r"'<0.1' in (sheet )?row 405\b", capsys.readouterr().err)


def test_the_readmes_commands_suit_every_shell():
    """cmd has no single quotes or comments; PowerShell no backslash; each reads a backtick."""
    readme = (Path(__file__).parents[2] / "README.md").read_text("utf-8")
    commands = re.findall(r"^(?:survmark|pip) .*", "".join(readme.split("```")[1::2]), re.M)
    assert len(commands) > 3
    for command in commands:
        assert not re.search(r"[\\`$%]", command)
        assert not re.search(r"[',#()&|<>]", re.sub(r'"[^"]*"', "", command))
