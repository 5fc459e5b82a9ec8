"""The traps of hospital data under other names, in other languages, and inside `where`."""

import html
import re
import shlex

import numpy as np
import pandas as pd
import pytest

import survmark as sm
from survmark.cli import main
from survmark.shell import shell_line

GBSG = sm.load_dataset("gbsg")
N = len(GBSG)
EVERY = np.arange(N)
DATES = {"start": "op", "event_date": "tod", "last_contact": "zuletzt"}


def cohort(data=GBSG, **options):
    return sm.Cohort(data, **{"time": "rfstime", "event": "status"} | options)


def dated():
    """Those with an event were last seen half way to it."""
    start = pd.Timestamp("2005-01-01 09:30") + pd.to_timedelta(pd.Series(EVERY * 3), "D")
    end, half = (start + pd.to_timedelta(GBSG["rfstime"] // k, "D") for k in (1, 2))
    died = GBSG["status"] == 1
    return GBSG.assign(op=start, tod=end.where(died), zuletzt=half.where(died, end))


def test_where_does_not_miss_another_spelling():
    data = GBSG.assign(sex=np.resize(["F", "Female", "Male"], N))
    women = (data["sex"] != "Male").sum()
    with pytest.raises(sm.InputError, match="'F' beside 'Female'"):
        cohort(data, where="SEX == 'female'")
    with pytest.raises(sm.InputError, match="'F' beside 'Female'"):
        sm.check(data, where="sex == 'Female'")
    assert len(cohort(data, where="sex == 'Female'", recode={"sex": {"F": "Female"}})) == women
    assert len(cohort(data, where="sex == 'Female' | sex == 'F'")) == women
    assert len(cohort(data, where="sex != 'Male'")) == women
    assert len(cohort(data, where="sex == 'F'", accept="sex")) == 229


def test_where_does_not_take_a_code_for_a_size():
    data = GBSG.assign(age=GBSG["age"].mask(EVERY % 20 == 0, 999))
    old = data["age"].between(65, 100).sum()
    with pytest.raises(sm.InputError, match="'age' has 999"):
        cohort(data, where="age >= 65")
    assert len(cohort(data, where="age >= 65", recode={"age": {999: None}})) == old
    assert len(cohort(data, where="age >= 65 & age != 999")) == old


@pytest.mark.parametrize("form", [None, "%d.%m.%Y"])
def test_where_compares_dates_by_the_day(form):
    data = dated()
    if form:
        data = data.assign(**{name: data[name].dt.strftime(form) for name in DATES.values()})
    sizes = [
        len(sm.Cohort(data, **DATES, where=where))
        for where in ("op <= '2005-01-31'", "'2005-01-31' < op", "op != '2005-01-31' & op != ''")
    ]
    assert sizes == [11, N - 11, N - 1]
    with pytest.raises(sm.InputError, match="'2005-02-30' is no date"):
        sm.Cohort(data, **DATES, where="op > '2005-02-30'")


def test_the_living_with_no_last_contact_are_not_dropped_in_silence():
    data = dated()
    made = sm.Cohort(data.assign(zuletzt=data["zuletzt"].where(data["status"] == 1)), **DATES)
    with pytest.raises(sm.InputError, match="'zuletzt', drop 100% of the censored"):
        sm.Cox("age").fit(made)


def test_the_date_of_the_event_is_noticed_under_any_name():
    data = dated()
    with pytest.raises(sm.InputError, match="event_date='tod' and last_contact='zuletzt'"):
        cohort(data, start="op", time="zuletzt")
    np.testing.assert_array_equal(sm.Cohort(data, **DATES).time, GBSG["rfstime"])
    later = data.assign(ende=data["tod"].fillna(data["zuletzt"]))
    later["tod"] = (data["tod"] + pd.Timedelta(days=99)).where(EVERY % 9 > 0)  # after a relapse
    np.testing.assert_array_equal(cohort(later, start="op", time="ende").time, GBSG["rfstime"])


@pytest.mark.parametrize("name", ["vivo", "Überlebt", "am_leben", "survival", "no_event"])
def test_a_flag_for_the_living(name):
    data = GBSG.assign(**{name: 1 - GBSG["status"]})
    with pytest.raises(sm.InputError, match="1 means alive"):
        cohort(data, event=name)
    assert cohort(data, event=name, event_values=0).status.sum() == 299


@pytest.mark.parametrize(("name", "code"), [("age", 666), ("age", 996), ("pgr", -1)])
def test_more_codes_for_unknown(name, code):
    data = GBSG.assign(**{name: GBSG[name].mask(EVERY % 40 == 0, code)})
    with pytest.raises(sm.InputError, match=f"'{name}' has {code}"):
        cohort(data).guard([name])


@pytest.mark.parametrize("levels", ["w weiblich m männlich", "oui O non N", "Sí Si No"])
def test_spellings_in_other_languages(levels):
    data = GBSG.assign(x=np.resize(levels.split(), N))
    with pytest.raises(sm.InputError, match="category of its own"):
        cohort(data).guard(["x"])
    assert len(sm.Cox("x").fit(sm.Cohort(data, **sm.check(data).settings())).table()) == 1


@pytest.mark.parametrize(
    "columns",
    [
        {"hospital_id": EVERY % 80},
        {"No. of patients": EVERY % 60},
        {"centre": np.resize([1, 2, 3, 4, 9], N)},
        {"id": EVERY % 343, "cohort": EVERY // 343},
        {"blood": np.resize(["A", "B", "AB", "O"], N)},
    ],
)
def test_ordinary_columns_raise_no_alarm(columns):
    data = GBSG.drop(columns="pid").assign(**columns)
    cohort(data).guard(columns)
    assert sm.check(data).table().empty


def test_a_doubtful_identifier_still_counts_as_its_patients_age():
    first = GBSG.rename(columns={"pid": "study_id"})[["study_id", "age", "rfstime", "status"]]
    with pytest.raises(sm.InputError, match="'study_id' repeats"):
        cohort(pd.concat([first, first.assign(age=first["age"] + 6)]))


def test_predictors_and_outcome_in_different_rows_name_the_identifier():
    data = pd.concat([GBSG[["pid", "age"]], GBSG[["pid", "rfstime", "status"]]])
    with pytest.raises(sm.InputError, match="'pid' repeats"):
        sm.Cox("age").fit(cohort(data))


def test_a_suggested_where_works_with_an_apostrophe():
    data = pd.concat([GBSG.assign(endpoint="Crohn's flare"), GBSG.assign(endpoint="Ulcer")])
    typed = re.search(r"where=(.*) \(--where", sm.check(data).table()["remedy"][0])[1]
    assert len(cohort(data, where=shlex.split(typed)[0])) == N


def test_a_call_names_no_patient():
    data = GBSG.assign(name=[f"Doe{k}" for k in EVERY])
    options = {"recode": {"name": {"Doe3": "Roe"}, "grade": {1: 2}}}
    made = cohort(data, where="pid != 1575 & name != 'Doe7' & grade == '2'", **options)
    call = sm.concordance(made, "nodes", inference="none").call
    assert "pid != … & name != … & grade == '2'" in call
    assert "{'name': '…', 'grade': {'1': 2}}" in call
    assert len(sm.Cohort(data, **made.settings())) == len(made)


def report(folder, *options):
    data = GBSG.rename(columns={"er": "ER (fmol)"}).assign(mrn=[f"ZX{k}" for k in EVERY])
    data.to_csv(folder / "data.csv", index=False)
    outcome = ["--time", "rfstime", "--event", "status", "--horizon", "1000", "--inference", "none"]
    main(["screen", str(folder / "data.csv"), *outcome, *options, "--out", str(folder / "out")])
    return html.unescape((folder / "out" / "report.html").read_text("utf-8"))


def test_a_report_names_no_patient(tmp_path):
    page = report(tmp_path, "--markers", "nodes", "--where", "mrn != 'ZX77'")
    assert "ZX77" not in page
    assert "685 meet mrn != …" in page
    assert "survmark run analysis.toml" in page
    assert "ZX77" in (tmp_path / "out" / "analysis.toml").read_text("utf-8")


def test_the_repeated_command_suits_every_shell(tmp_path):
    page = report(tmp_path, "--markers", "nodes,pgr", "--where", '`ER (fmol)` > 0 & grade != "1"')
    line = re.search(r"survmark screen [^<]*", page)[0]
    assert """--markers "nodes,pgr" --where "Q('ER (fmol)') > 0 & grade != '1'" """ in line


def test_any_word_survives_quoting():
    words = ["a b", "it's", 'say "x"', "$HOME", "`x`", "", "a\\", r"\\host\a b", r"C:\a b\c"]
    assert shlex.split(shell_line(words)) == words
    assert shell_line(["$HOME", "a!b"]) == "'$HOME' 'a!b'"


def test_thresholds_as_a_set():
    tables = [
        sm.net_benefit(cohort(), sm.Cox("nodes"), 1000, thresholds=given, inference="none").table()
        for given in ({0.3, 0.1}, [0.1, 0.3])
    ]
    pd.testing.assert_frame_equal(*tables)
