"""Faults in a table are listed by `check`, and refused by every analysis until they are mended."""

import numpy as np
import pandas as pd
import pytest

import survmark as sm
from survmark.data import cohort as cohort_module

PBC = sm.load_dataset("pbc")
OUTCOME = {"time": "time", "event": "status", "event_values": [1, 2]}
QUICK = {"inference": "none"}


def cohort(data=PBC, **options):
    return sm.Cohort(data, **OUTCOME | options)


def problems(data, **options):
    return sm.check(data, **options).table().set_index("column")


def planted(values, code, count):
    values = np.array(values, dtype=float)
    values[:count] = code
    return values


def coded():
    return PBC.assign(albumin=PBC["albumin"].mask(PBC.index % 40 == 0, 999))


def endpoints(name="id"):
    data = pd.concat([PBC.assign(PARAMCD="PFS", time=PBC["time"] // 2), PBC.assign(PARAMCD="OS")])
    return data.rename(columns={"id": name})


@pytest.mark.parametrize("name", ["pbc", "flchain", "rotterdam", "gbsg", "kidney_simulated"])
def test_real_cohorts_raise_no_alarm(name):
    data = sm.load_dataset(name)
    for table in (data, data.drop(columns=["id", "pid"], errors="ignore")):
        found = sm.check(table).table()
        assert list(found) == ["column", "problem", "rows", "remedy"]
        assert found.empty


def test_columns_and_roles():
    data = {
        "Patient ID": ["a", "b", "c", "d"],
        "Diagnosis date": ["13/01/2020", "14/01/2020", None, "01/02/2020"],
        "Date of death": pd.to_datetime([None, "2021-01-01", None, None]),
        "Last seen": [44500, 44100, 44600, 44700],
        "platelets": [44500, 44100, 44600, 44700],
        "sex": ["F", "f ", "F", "M"],
        "notes": [None] * 4,
    }
    found = sm.check(data)
    columns = found.columns().set_index("column")
    assert columns["kind"].tolist() == [
        *("identifier", "date", "date", "date", "number", "category", "empty")
    ]
    assert columns["gaps"].tolist() == [0, 1, 3, 0, 0, 0, 4]
    assert columns.loc["sex", "values"] == "F (3), M (1)"
    assert columns.loc["Diagnosis date", "values"] == "2020-01-13 to 2020-02-01"
    assert found.likely["id"] == "Patient ID"
    assert found.settings() == {
        "start": "Diagnosis date",
        "event_date": "Date of death",
        "last_contact": "Last seen",
    }
    assert "Nothing." in repr(found)
    assert "Patient ID" in found._repr_html_()


def test_one_and_two_are_never_guessed():
    assert sm.check(PBC).settings() == {"time": "time", "event": "status"}


@pytest.mark.parametrize("name", ["id", "USUBJID", "Patient No.", "record_id", "MRN", "kennung"])
def test_repeated_patients(name):
    data = endpoints(name)
    with pytest.raises(sm.InputError, match=rf"'{name}' repeats.*'PARAMCD' tells the rows apart"):
        cohort(data)
    assert problems(data).loc[name, "rows"] == 418
    assert sm.check(data).settings()["where"] == "PARAMCD == 'OS'"
    assert len(cohort(data, accept=name)) == 836
    np.testing.assert_array_equal(cohort(data, where="paramcd == 'os'").time, PBC["time"])


def test_repeated_patients_with_no_identifier_at_all():
    with pytest.raises(sm.InputError, match=r"'age' repeats.*also agree in.*'PARAMCD'"):
        cohort(endpoints().drop(columns="id"))


@pytest.mark.parametrize("form", ["{}", "P{:07}", "STUDY-001-{}-é", "{}-and-a-long-shared-ending"])
def test_one_repeat_in_a_long_table(form):
    names = pd.array([form.format(k) for k in range(6000)], dtype="string")
    data = {"USUBJID": names, "time": np.arange(6000), "status": np.ones(6000)}
    assert len(cohort(data, event_values=1)) == 6000
    names[4000] = f" {names[17]} "
    with pytest.raises(sm.InputError, match="rows 18 and 4001"):
        cohort(data, event_values=1)


def test_wholly_equal_rows_are_only_listed():
    twice = pd.concat([PBC, PBC]).drop(columns="id")
    assert problems(twice)["rows"].tolist() == [418]
    assert len(cohort(twice)) == 836


def test_identifiers_that_rightly_repeat():
    site = PBC.index // 100
    for data in (
        PBC.assign(id=PBC.index % 100, site=site),
        PBC.assign(USUBJID=PBC["id"], SUBJID=PBC.index % 100, STUDYID="A"),
        PBC.drop(columns="id").assign(study_id=PBC.index // 50, patient=PBC.index % 2),
        PBC.assign(id=PBC["id"].where(PBC.index > 20)),
    ):
        assert len(cohort(data)) == 418
    with pytest.raises(sm.InputError, match="'id' repeats"):  # the same people at two sites
        cohort(pd.concat([PBC.assign(site=1), PBC.assign(site=2)]))


def test_a_row_for_each_visit_names_the_identifier():
    first = PBC.assign(redcap_event_name="baseline_arm_1", status=None)
    last = PBC[["id", "status"]].assign(redcap_event_name="followup_arm_1")
    with pytest.raises(sm.InputError, match=r"'record_id' repeats.*'redcap_event_name'"):
        cohort(pd.concat([first, last]).rename(columns={"id": "record_id"}))


ANALYSES = {
    "evaluate": lambda c: sm.evaluate(c, sm.Cox("age + albumin"), 1826, **QUICK),
    "roc": lambda c: sm.roc(c, "albumin", 1826, **QUICK),
    "brier": lambda c: sm.brier(
        c, sm.Cox("age"), 1826, method="ipcw", censoring="albumin", **QUICK
    ),
    "concordance": lambda c: sm.concordance(c, sm.Marker("ALBUMIN"), **QUICK),
    "screen": lambda c: sm.screen(c, ["bili", "albumin"], 1826, **QUICK),
    "adjusted": lambda c: sm.screen(c, ["bili"], 1826, adjust_for="albumin", **QUICK),
    "covariate_roc": lambda c: sm.covariate_roc(c, "bili", 1826, covariates="albumin", **QUICK),
    "diagnose": lambda c: sm.diagnose(sm.Cox("age + albumin"), c),
    "fit": lambda c: sm.AFT("albumin").fit(c),
}


@pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning")
@pytest.mark.parametrize("name", ANALYSES)
def test_every_analysis_is_guarded_and_says_what_was_accepted(name):
    with pytest.raises(sm.InputError, match=r"'albumin' has 999 in rows 1, 41.*missing.*accept"):
        ANALYSES[name](cohort(coded()))
    text = " ".join(repr(ANALYSES[name](cohort(coded(), accept="Albumin"))).split())
    assert "waived for albumin" in text.replace(":", "")


def test_only_the_columns_used_are_guarded():
    assert len(sm.Cox("age").fit(cohort(coded())).table()) == 1


def test_a_recoded_code_gives_the_right_coefficient():
    data = coded().assign(time=PBC["time"].mask(PBC.index == 2, 999))  # a real time of 999
    fitted = sm.Cox("albumin").fit(
        sm.Cohort(data, **sm.check(data).settings(), event_values=[1, 2])
    )
    right = sm.Cox("albumin").fit(cohort(data[data.index % 40 != 0]))
    pd.testing.assert_frame_equal(fitted.table(), right.table())


@pytest.mark.parametrize(
    ("column", "code", "count"),
    [
        *(("albumin", 999, 1), ("albumin", 99.9, 3), ("albumin", -1, 5), ("age", -99, 1)),
        *(("platelet", 999, 13), ("chol", 999, 13), ("bili", 99, 13), ("stage", 9, 2)),
        *(("ascites", 9, 1), ("ascites", 99, 4), ("protime", 888, 2), ("time", 99999, 9)),
    ],
)
def test_codes_for_unknown(column, code, count):
    values = planted(PBC[column], code, count)
    for stored in (values, values.astype("f4"), pd.array(values, "Float64")):
        assert problems(PBC.assign(**{column: stored}))["rows"].to_dict() == {column: count}


def test_a_coded_time_is_refused():
    with pytest.raises(sm.InputError, match="'time' has 999"):
        cohort(PBC.assign(time=planted(PBC["time"] / 30.4, 999, 8)))


@pytest.mark.parametrize("code", [99, 999])
def test_skewed_values_may_include_nines(code):
    rng = np.random.default_rng(code)
    shapes = [(n, sd) for n in (40, 400, 4000) for sd in (0.8, 1.2, 1.6) for _ in range(10)]
    alarms = 0
    for n, sd in shapes:
        values = np.ceil(rng.lognormal(np.log(code) - 2.5 * sd, sd, n))
        assert problems({"crp": planted(values, code, 1)}).empty
        alarms += len(problems({"crp": np.minimum(values * 4, code)}))
    assert alarms <= 5  # a heap at the assay's upper limit can, by chance, stand apart


def test_scales_and_percentages_are_no_codes():
    rng = np.random.default_rng(0)
    data = {
        "change": rng.integers(-1, 2, 400),
        "stenosis": rng.choice([30, 50, 70, 90, 99, 100], 400, p=[0.1] * 4 + [0.5, 0.1]),
        "dose": rng.choice([1, 3, 9], 400),
        "nodes": planted(rng.poisson(1.2, 400), 9, 1),
        "age": planted(rng.integers(40, 91, 400), 99, 1),
    }
    assert problems(data).empty


def test_spellings_are_named_with_the_recode_that_mends_them():
    men = PBC["sex"] == "m"
    sex = np.where(men, np.resize(["M", "m", "Male"], 418), np.resize(["F", "f", "Female"], 418))
    data = PBC.assign(sex=sex, type=["adneo", *np.resize(["adeno", "squamous"], 417)])
    with pytest.raises(sm.InputError, match=r"(?s)'sex' has.*recode=.*'type' has 'adneo' beside"):
        sm.Cox("sex + type").fit(cohort(data))
    mended = cohort(data, recode=sm.check(data).settings()["recode"])
    assert set(mended.data["sex"]) == {"Female", "Male"}
    assert sm.Cox("sex + type").fit(mended).table()["term"].tolist() == [
        "sex[Male]",
        "type[squamous]",
    ]
    with pytest.raises(sm.InputError, match="'sex' has"):
        sm.roc(cohort(data), "bili", 1826, by="sex", **QUICK)


@pytest.mark.parametrize(
    ("usual", "rare", "is_slip"),
    [
        *(("squamous", "sqamous", True), ("non-smoker", "Non smoker", True), ("yes", "Y", True)),
        *(("male", "mael", True), ("male", "female", False), ("stage III", "stage II", False)),
        *(("typical", "atypical", False), ("LuminalA", "LuminalB", False), ("T1", "T2", False)),
        *(("HER2+", "HER2-", False), ("HFrEF", "HFpEF", False), ("CHOP", "CHOEP", False)),
        *(("macrometastasis", "micrometastasis", False), ("1-3", "13+", False)),
    ],
)
def test_which_rare_levels_are_slips(usual, rare, is_slip):
    assert len(problems({"x": [usual] * 50 + [rare]})) == is_slip


@pytest.mark.parametrize("ticks", [["Yes"], ["Yes", "yes", " YES"], [1.0], ["x", "X"]])
def test_an_event_column_that_is_ticked_or_blank(ticks):
    died = PBC["status"] > 0
    data = PBC[["time"]].assign(died=pd.Series(np.resize(ticks, 418)).where(died))
    options = {"time": "time", "event": "died", "event_values": ticks[0]}
    with pytest.raises(sm.InputError, match=r"'died' is blank in.*censored_values=\"\""):
        sm.Cohort(data, **options)
    made = sm.Cohort(data, **options, censored_values="")
    for same in (
        made,
        sm.Cohort(data, **made.settings()),
        sm.Cohort(data, **sm.check(data).settings()),
    ):
        np.testing.assert_array_equal(same.status, died)
    assert (sm.Cohort(data, **options, accept="died").status[~died] == -1).all()


def test_a_few_noes_do_not_explain_the_blanks():
    died = pd.Series("Yes", PBC.index).where(PBC["status"] > 0).mask(PBC.index == 1, "No")
    with pytest.raises(sm.InputError, match="censoring in only 1"):
        cohort(PBC.assign(status=died), event_values="Yes")
    made = cohort(PBC.assign(status=died), event_values="Yes", censored_values=["no", ""])
    np.testing.assert_array_equal(made.status, PBC["status"] > 0)


@pytest.mark.parametrize("name", ["alive", "IsAlive", "survived", "event_free", "CNSR"])
def test_a_flag_named_for_the_living(name):
    data = {"time": [1, 2, 3], name: [0, 1, 1]}
    with pytest.raises(sm.InputError, match=r"0 the event.*event_values"):
        sm.Cohort(data, time="time", event=name)
    assert sm.Cohort(data, time="time", event=name, event_values=0).status.tolist() == [1, 0, 0]


def test_text_among_numbers_names_missing():
    data = PBC.assign(bili=PBC["bili"].astype(object).mask(PBC.index == 4, "haemolysed"))
    assert "missing" in problems(data).loc["bili", "remedy"]
    with pytest.raises(sm.InputError, match=r"'haemolysed' in row 5.*missing"):
        sm.Cox("bili").fit(cohort(data))


def test_simulated_cohorts_skip_the_checks(monkeypatch):
    def fail(*_, **__):
        raise AssertionError("checked")

    made = cohort()
    sm.screen(made, ["bili"], 1826, adjust_for="age", **QUICK)
    for name in ("repeated_patients", "column_problems"):
        monkeypatch.setattr(cohort_module, name, fail)
    assert len(sm.Cox("x").fit(sm.Scenario("x", rate=0.2).sample(100, rng=1)).table()) == 1
    assert len(sm.screen(made, ["bili", "chol"], 1826, adjust_for="age", **QUICK).table()) == 2
