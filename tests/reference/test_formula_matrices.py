"""Design matrices against R's model.matrix and Hmisc::rcspline.eval (scripts/formulas.R)."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import survmark as sm
from survmark.data.formulas.design import Design
from survmark.data.formulas.formula import Formula
from survmark.data.splines import distinct_knots

R = json.loads((Path(__file__).parent / "fixtures" / "formulas.json").read_text())


@pytest.mark.parametrize("text", R["matrices"])
def test_matrix_equals_model_matrix(text):
    frame = pd.DataFrame(R["data"])
    rows = np.arange(len(frame))
    matrix = Design.learn(Formula(text), frame, rows).matrix(frame, rows)
    np.testing.assert_allclose(matrix, R["matrices"][text], atol=1e-9)


@pytest.mark.parametrize("case", R["splines"])
def test_spline_equals_hmisc(case):
    pbc = sm.load_dataset("pbc")
    text = f"rcs(age, {len(case['knots'])})"
    design = Design.learn(Formula(text), pbc, np.arange(case["n"]))
    ages = pbc["age"].to_numpy()[: case["n"]]
    np.testing.assert_allclose(distinct_knots(ages, len(case["knots"])), case["knots"])
    if case["n"] < 100:  # Hmisc's outer knots are then patients' values, which a formula moves
        np.testing.assert_allclose(design.learned.knots[text], case["knots"], rtol=0.02)
        design = Design.learn(Formula(f"rcs(age, {case['knots']})"), pbc, np.arange(case["n"]))
    else:
        np.testing.assert_allclose(design.learned.knots[text], case["knots"])
    np.testing.assert_allclose(design.matrix(pbc, np.arange(8)), case["first_rows"], atol=1e-7)
