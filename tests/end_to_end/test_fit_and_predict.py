"""`survmark fit` and `survmark predict`."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import survmark as sm
from survmark.cli import main

FIT = ["fit", "example:pbc", "--time", "time", "--event", "status", "--event-values", "1,2"]
PREDICT = ["predict", "model.json", "new.csv", "--horizon", "5y,365"]
NEW = "id;age;bili;score\n007;50;1,5;a\n010;;2;b\n123;70;8;=1+1\n"
PATIENTS = {"age": [50, np.nan, 70], "bili": [1.5, 2, 8]}


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("new.csv").write_text(NEW)
    saving = ["--horizon", "5y,365", "--out", "model.json"]
    assert main([*FIT, "--time-unit", "days", "--model", "age + log(bili)", *saving]) == 0


def test_predictions_stand_beside_the_rows_as_given(pbc, capsys):
    assert main([*PREDICT, "--out", "out.csv"]) == 0
    assert (
        "1 of 3 rows have no prediction, as they lack a value in 'age'" in capsys.readouterr().err
    )
    table, fitted = pd.read_csv("out.csv", dtype={"id": str}), sm.Cox("age + log(bili)").fit(pbc)
    assert list(table["score"]) == ["a", "b", "'=1+1"]
    assert_allclose(table["new_score"], fitted.score(PATIENTS))
    assert_allclose(table[["risk_1826.25", "risk_365"]], fitted.risk(PATIENTS, [1826.25, 365]))
    assert list(table["id"]) == ["007", "010", "123"]


@pytest.mark.parametrize(
    ("options", "title", "scores"),
    [
        (["--model-type", "aft", "--distribution", "lognormal"], "(log-normal)", "new_score"),
        (["--model-type", "auto"], "Chosen: age + log(bili)", "new_score"),
        (["--time-varying", "bili:log"], "M(t) =", "score_1826.25,score_365"),
    ],
)
def test_other_models_and_printed_predictions(options, title, scores, capsys):
    options = [*options, "--time-unit", "days", "--out", "model.json"]
    assert main([*FIT, "--model", "age + bili", *options]) == 0
    assert title in capsys.readouterr().out
    assert main(PREDICT) == 0
    assert capsys.readouterr().out.startswith(f"id,age,bili,score,{scores},risk_1826.25,risk_365\n")


@pytest.mark.parametrize("out", ["new.csv", "./sub/../new.csv", "model.json", "out.xlsx"])
def test_no_input_is_overwritten(out):
    Path("sub").mkdir()
    assert main([*PREDICT, "--out", out]) == 2
    assert Path("new.csv").read_text() == NEW
    assert sm.load_model("model.json").name == "age + log(bili)"


def test_numbers_with_leading_zeros_are_still_numbers(pbc):
    data = pbc.data[["time", "status", "chol"]].astype("Int64")
    data.astype("string").apply(lambda column: column.str.zfill(5)).to_csv("zeros.csv", index=False)
    table = sm.read_table("zeros.csv")
    assert table["chol"][0] == "00261"
    assert pd.isna(sm.read_table("zeros.csv", missing=261)["chol"][0])
    padded = sm.Cohort(table, time="time", event="status", event_values=[1, 2])
    assert str(sm.AutoCox("chol").fit(padded)) == str(sm.AutoCox("chol").fit(pbc))


def test_a_name_that_starts_with_a_tilde_is_no_home_folder(pbc):
    pbc.data.to_csv("./~$cohort.csv", index=False)
    sm.Cox("age").fit(pbc).save("~$model.json")
    risks = sm.load_model("~$model.json").risk(sm.read_table("~$cohort.csv"), 1826)
    assert risks.shape == (len(pbc), 1)
