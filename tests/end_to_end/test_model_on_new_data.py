"""A fitted model on data in other units or spellings, and on its own subjects again."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import FIXTURES, cohort_of, random_columns

import survmark as sm
from survmark.cli import main
from survmark.data.sample import Sample

FORMULA = 'age + log(bili) + albumin + I(sex == "m")'
PBC = sm.load_dataset("pbc")
FIT = ["fit", "example:pbc", "--time", "time", "--event", "status", "--event-values", "1,2"]


def liver(data, **options):
    return sm.Cohort(data, time="time", event="status", event_values=[1, 2], **options)


def cut_at(data, end):
    return data.assign(
        time=data["time"].clip(upper=end), status=data["status"] * (data["time"] <= end)
    )


def is_refitted(model, cohort):
    return model.prepare(Sample.select(cohort, model.columns)).refits


@pytest.fixture(scope="module", params=["fitted", "loaded", "format 1"])
def model(request, tmp_path_factory):
    if request.param == "format 1":
        return sm.load_model(FIXTURES / "format_1" / "pbc_cox.json")
    fitted, path = sm.Cox(FORMULA).fit(liver(PBC)), tmp_path_factory.mktemp("m") / "model.json"
    fitted.save(path)
    return fitted if request.param == "fitted" else sm.load_model(path)


@pytest.mark.parametrize("kind", [sm.Cox, sm.AFT, sm.ProportionalOdds])
def test_printed_limits_are_the_ratios_own(kind, pbc):
    fitted = kind("log2(bili)").fit(pbc)
    line = next(line for line in str(fitted).splitlines() if line.strip().startswith("log2(bili)"))
    expected = np.exp(fitted.table().loc[0, ["estimate", "lower", "upper"]].astype(float))
    assert_allclose(np.array(line.split()[3:6], float), expected, rtol=1e-3)


@pytest.mark.parametrize("sex", ["male", 1])
def test_a_comparison_refuses_a_category_that_it_never_saw(sex, model):
    patient = {"age": 50, "bili": 2, "albumin": 3.5}
    with pytest.raises(sm.InputError, match=rf"'sex' has the category '?{sex}.*never saw"):
        model.risk(patient | {"sex": sex}, 1826)
    man, woman = (model.score(patient | {"sex": known}) for known in (" M", "f"))
    assert man - woman == pytest.approx(model.table()["estimate"][3])


@pytest.mark.parametrize("rows", [418, 20, 5])
@pytest.mark.parametrize(
    ("column", "factor"), [("bili", 17.1), ("albumin", 10), ("albumin", 0.1), ("age", 12)]
)
def test_another_unit_is_refused_until_accepted(column, factor, rows, model):
    data = PBC.assign(**{column: PBC[column] * factor})[:rows]
    if rows == 5 and model.origin.provenance and "migrated_from" in model.origin.provenance:
        data = pd.concat([data] * 2)  # its means and SDs need ten rows
    calls = [lambda **k: model.risk(data, 1826, **k), lambda **k: model.score(data, **k)]
    for call in (*calls, lambda **k: model.predict(data, 1826, **k)["score"]):
        with pytest.raises(sm.InputError, match=rf"'{column}' has a median.*accept=\['{column}'\]"):
            call()
        assert np.isfinite(call(accept=column)).all()


def test_an_analysis_refuses_another_unit_until_its_cohort_accepts_it(model):
    data = PBC.assign(bili=PBC["bili"] * 17.1, albumin=PBC["albumin"] * 10)
    with pytest.raises(sm.InputError, match=r"accept=\['bili', 'albumin'\]"):
        sm.roc(liver(data), model, 1826, inference="none")
    accepted = liver(data, accept=["bili", "albumin"])
    sm.roc(accepted, model, 1826, inference="none")
    assert np.isfinite(model.risk(accepted, 1826)).all()
    with pytest.raises(sm.InputError, match="no column 'bilirubin'"):
        model.risk(data, 1826, accept="bilirubin")


@pytest.mark.parametrize(
    ("name", "formula", "subgroups"),
    [
        ("pbc", "age + bili + albumin + edema", ["edema == 1", "ascites == 1", "bili > 10"]),
        ("gbsg", "age + nodes + pgr + er", ["er < 10 and pgr < 10", "nodes >= 10"]),
        ("rotterdam", "age + nodes + pgr + er", ["er < 10", "er > 1000"]),
    ],
)
def test_subgroups_of_its_own_patients_raise_no_alarm(name, formula, subgroups, tmp_path):
    data = sm.load_dataset(name).rename(
        columns={"rfstime": "time", "dtime": "time", "death": "status"}
    )
    fitted = sm.Cox(formula).fit(cohort_of(**data, event=(data["status"] > 0) * 1))
    fitted.save(tmp_path / "model.json")
    for model in (fitted, sm.load_model(tmp_path / "model.json")):
        for rows in map(data.query, subgroups):
            assert_allclose(model.score(rows), fitted.score(data)[rows.index])


@pytest.mark.parametrize("bili", [np.linspace(0.3, 28, 50), 0.4, 15], ids=["curve", "low", "high"])
def test_effect_curves_inside_the_fitted_range_raise_no_alarm(bili, model):
    grid = pd.DataFrame({"age": np.arange(28, 78), "bili": bili, "albumin": 3.5, "sex": "f"})
    assert (np.diff(model.score(grid)) > 0).all()


@pytest.mark.parametrize(
    ("column", "factor"), [("bili", 17.1), ("albumin", 10), ("chol", 1 / 38.7)]
)
def test_the_reverse_conversion_is_refused(column, factor):
    fitted = sm.Cox(f"log({column})").fit(liver(PBC[::2].assign(**{column: PBC[column] * factor})))
    with pytest.raises(sm.InputError, match=f"'{column}' has a median"):
        fitted.score(PBC[1::2])


def test_other_codes_and_columns_that_are_only_cut(pbc):
    fitted = sm.Cox("hepato + cut(albumin, [3.5])").fit(pbc)
    with pytest.raises(sm.InputError, match="'hepato' runs from 1 to 2 here, but was 0 or 1"):
        fitted.score(PBC.assign(hepato=PBC["hepato"] + 1))
    with pytest.raises(sm.InputError, match="'albumin' has a median"):
        fitted.score(PBC.assign(albumin=PBC["albumin"] * 10))


@pytest.mark.parametrize("rows", [1, 30])
def test_one_unusual_patient_is_only_marked(rows, model):
    data = PBC[:rows].copy()
    data.loc[0, "albumin"] = 35
    with pytest.warns(sm.SurvmarkWarning, match="'albumin' is far beyond.* in row 1\\."):
        table = model.predict(data, 1826)
    assert list(table["unusual"]) == ["albumin"] + [""] * (rows - 1)
    assert table["risk_1826"].notna().all()
    assert "unusual" not in model.predict(PBC, 1826)


@pytest.mark.parametrize("days", [7, 365.25 / 12, 365.25, 1 / 24])
def test_times_in_another_unit_are_refused_until_accepted(days, model):
    data = PBC[::3].assign(time=PBC["time"] / days)
    with pytest.raises(sm.InputError, match=r"times in 'time'.*another unit.*accept=\['time'\]"):
        is_refitted(model, liver(data))
    assert not is_refitted(model, liver(data, accept="time"))


def test_a_horizon_in_years_is_doubted(model):
    with pytest.warns(sm.SurvmarkWarning, match=r"use 1826\.25"):
        model.risk(PBC, 5)


def real_validations():
    rotterdam, gbsg, flchain = map(sm.load_dataset, ("rotterdam", "gbsg", "flchain"))
    breast = "age + meno + grade + nodes + log1p(pgr) + er + hormon"
    dutch = sm.Cohort(rotterdam, time="rtime", event="recur")
    german = sm.Cohort(gbsg, time="rfstime", event="status")
    yield breast, dutch, german
    yield breast.replace(" + er", ""), german, dutch  # six Dutch values of er are duly marked
    formula = "age + edema + log(bili) + albumin + protime + platelet + alk.phos + stage"
    row, age = np.arange(418), PBC["age"]
    for first in (row % 2 == 0, row < 209, PBC["sex"] == "f", age < 50):
        yield formula, liver(PBC[first]), liver(PBC[~first])
    yield (
        formula,
        liver(PBC[age < 55]),
        cohort_of(**PBC[age > 65], event=(PBC["status"][age > 65] > 0) * 1),
    )
    yield formula, liver(PBC[::2]), liver(cut_at(PBC[1::2], 800))
    yield formula, liver(cut_at(PBC[::2], 1000)), liver(PBC[1::2])
    for first in (flchain["age"] < 70, flchain["sex"] == "F", flchain["sample.yr"] < 1997):
        cohorts = (
            sm.Cohort(flchain[rows], time="futime", event="death") for rows in (first, ~first)
        )
        yield "age + kappa + `lambda` + creatinine + mgus", *cohorts


def test_real_external_validations_raise_no_alarm(tmp_path):
    for formula, development, validation in real_validations():
        sm.Cox(formula).fit(development).save(tmp_path / "model.json")
        assert not is_refitted(sm.load_model(tmp_path / "model.json"), validation)


@pytest.mark.parametrize(
    "data",
    [PBC[1:], PBC.drop([3, 50, 200]), cut_at(PBC, 1826), cut_at(PBC, 600), cut_at(PBC[2:], 1826)],
    ids=["less one", "less three", "cut", "cut early", "both"],
)
def test_its_own_cohort_is_recognised(data, model):
    def table(score):
        return sm.roc(liver(data), {"m": score}, 365, inference="none").table()

    with pytest.warns(sm.SurvmarkWarning, match="no external validation: it is refitted"):
        pd.testing.assert_frame_equal(table(model), table(model.model))


@pytest.mark.filterwarnings("ignore:These .* subjects largely are")
@pytest.mark.parametrize("formula", ["sex", "age", "sex + C(edema)"])
def test_recognition_needs_no_telling_covariate(formula):
    fitted = sm.Cox(formula).fit(liver(PBC))
    assert is_refitted(fitted, liver(PBC[40:]))
    assert is_refitted(fitted, liver(cut_at(PBC[5:], 1826)))
    assert is_refitted(sm.Cox(formula).fit(liver(cut_at(PBC, 1826))), liver(PBC))


def test_balanced_trials_with_few_times_are_not_taken_for_each_other():
    def trial(seed):
        data = random_columns(seed, 200).assign(arm=[0, 1] * 100, sex=[0, 0, 1, 1] * 50)
        return cohort_of(**data.assign(time=np.ceil(data["time"]).clip(upper=4)))

    fitted = sm.Cox("arm + sex").fit(trial(0))
    assert not any(is_refitted(fitted, trial(seed)) for seed in range(1, 100))


def test_the_same_subjects_with_another_outcome_are_doubted():
    data = sm.load_dataset("rotterdam")
    fitted = sm.Cox("age + nodes + pgr").fit(sm.Cohort(data, time="rtime", event="recur"))
    with pytest.warns(sm.SurvmarkWarning, match="no external validation"):
        is_refitted(fitted, sm.Cohort(data, time="dtime", event="death"))


def test_the_command_line_has_the_same_options(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    fit = [*FIT, "--model", "age + albumin"]
    assert main([*fit, "--exact"]) == main([*fit, "--horizon", "1826"]) == 2
    assert main([*fit, "--horizon", "1826,1827", "--out", "model.json"]) == 0
    assert "interpolated at 1827" in capsys.readouterr().err
    assert main([*fit, "--exact", "--out", "model.json"]) == 0
    assert "exact file" in str(sm.load_model("model.json"))
    PBC.assign(albumin=PBC["albumin"] * 10).to_csv("new.csv", index=False)
    predict = ["predict", "model.json", "new.csv", "--horizon", "1826"]
    assert main(predict) == 2
    assert "--accept" in capsys.readouterr().err
    assert main([*predict, "--accept", "albumin"]) == 0


def test_predictions_are_printed_in_utf_8_and_a_closed_pipe_is_quiet(pbc, tmp_path):
    sm.Cox("age").fit(pbc).save(tmp_path / "model.json")
    (tmp_path / "new.csv").write_text("id,age\n" + "Łódź-張,50\n" * 20_000, encoding="utf-8")
    command = [
        sys.executable,
        "-m",
        "survmark",
        "predict",
        "model.json",
        "new.csv",
        "--horizon=1826",
    ]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    with subprocess.Popen(command, cwd=tmp_path, env=environment, **pipes) as process:
        lines = [process.stdout.readline().decode() for _ in range(2)]
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert (process.returncode, lines[1].split(",")[0]) == (0, "Łódź-張")
