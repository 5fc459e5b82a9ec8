import json
import pickle

import numpy as np
import pandas as pd
import pytest

from survmark import InputError, SurvmarkWarning
from survmark.data.formulas.design import Design
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import quote
from survmark.data.splines import harrell_knots, rcs_basis

X = np.array([1.0, 2, 4, 8, 4, 2])
FRAME = pd.DataFrame({"x": X, "z": [0, 1, 2, 0, 1, 2], "sex": list("mfmffm")})


def build(text, frame=FRAME):
    rows = np.arange(len(frame))
    design = Design.learn(Formula(text), frame, rows)
    return dict(zip(design.names, design.matrix(frame, rows).tolist(), strict=True))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("log2 (x)", {"log2(x)": [0, 1, 2, 3, 2, 1]}),
        ("~ sex", {"sex[m]": [1, 0, 1, 0, 0, 1]}),
        ("C(sex, ref='m')", {"sex[f]": [0, 1, 0, 1, 1, 0]}),
        ("factor(z, 1.0)", {"z[0]": [1, 0, 0, 1, 0, 0], "z[2]": [0, 0, 1, 0, 0, 1]}),
        ("x^2 + x**2 + I(x**2.0) + (x)^2", {"I(x^2)": [1, 4, 16, 64, 16, 4]}),
        ("log2(x)^2", {"I(log2(x)^2)": [0, 1, 4, 9, 4, 1]}),
        ("I(x^-1)", {"I(x^(-1))": [1, 0.5, 0.25, 0.125, 0.25, 0.5]}),
        ("I(z > 0)", {"I(z > 0)": [0, 1, 1, 0, 1, 1]}),
        ("I((z > 0) + (x > 2))", {"I((z > 0) + (x > 2))": [0, 1, 2, 1, 2, 1]}),
        ("I(sex != 'm')", {'I(sex != "m")': [0, 1, 0, 1, 1, 0]}),
        ("min(x, z, 1.5)", {"min(x, z, 1.5)": [0, 1, 1.5, 0, 1, 1.5]}),
        ("cut(x, [2, 4])", {"x[>2 to 4]": [0, 0, 1, 0, 1, 0], "x[>4]": [0, 0, 0, 1, 0, 0]}),
        ("x:sex", {"x:sex[f]": [0, 2, 0, 8, 4, 0], "x:sex[m]": [1, 0, 4, 0, 0, 2]}),
        ("1", {}),
    ],
)
def test_columns(text, expected):
    assert build(text) == expected


def test_terms_and_columns_keep_their_order():
    formula = Formula("z:x + sex * log(x) + z")
    assert formula.terms == ("sex", "log(x)", "z", "z:x", "sex:log(x)")
    assert formula.columns == ("sex", "x", "z")
    assert pickle.loads(pickle.dumps(formula)) in {formula}
    design = Design.learn(Formula("C(z) + x"), FRAME, np.arange(6))
    assert design.terms == {"C(z)": slice(0, 2), "x": slice(2, 3)}


def test_an_interaction_of_categories_alone_has_a_reference_cell():
    assert len(build("sex:C(z)")) == 5


def test_spline_by_hand():
    # Knots 1, 2, 4: (P(x - 1) - 1.5 P(x - 2) + 0.5 P(x - 4)) / 9.
    linear, curved = build("rcs(x, [1, 2, 4])").values()
    assert linear == X.tolist()
    np.testing.assert_allclose(curved, np.array([0, 1, 15, 51, 15, 1]) / 9)


def test_splines_work_on_blocks():
    values = np.random.default_rng(1).normal(size=(3, 150))
    knots = harrell_knots(values, 4)
    np.testing.assert_allclose(knots, np.quantile(values, [0.05, 0.35, 0.65, 0.95], axis=1).T)
    np.testing.assert_array_equal(rcs_basis(values, knots)[2], rcs_basis(values[2], knots[2]))


def test_splines_with_heavy_ties():
    floored = pd.DataFrame({"x": np.maximum(np.arange(200.0), 140)})
    assert np.linalg.matrix_rank([np.ones(200), *build("rcs(x, 5)", floored).values()]) == 5
    with pytest.warns(SurvmarkWarning, match="only 3 knots"):
        assert len(build("rcs(z, 5)")) == 2


def test_what_is_learned_stays_fixed_and_survives_json():
    design = Design.learn(Formula("scale(x) + rcs(x, 3) * C(z) + cut(x, [3])"), FRAME, np.arange(3))
    loaded = Design.from_dict(json.loads(json.dumps(design.to_dict())))
    assert loaded == design == pickle.loads(pickle.dumps(design))
    matrix = loaded.matrix(FRAME.astype({"z": float}).astype(str), np.array([3, 0]))
    assert matrix.flags.c_contiguous
    np.testing.assert_array_equal(matrix, design.matrix(FRAME, np.arange(6))[:, [3, 0]])
    np.testing.assert_allclose(matrix[0], (np.array([8, 1]) - 7 / 3) / np.sqrt(7 / 3))
    notes = " ".join(design.notes())
    for fact in (
        "(x - 2.333333333) / 1.527525232",
        "= 1.333333333, 2.333333333, 3.333333333.",
        "the reference is 0",
    ):
        assert fact in notes


@pytest.mark.parametrize(
    "name",
    [
        *("N", "C", "I", "weights", "log", "lambda", "None", "ph.ecog", "NT-proBNP", "25OHD"),
        *("_0", "1", "a`b", "a:b", "=1+1", "y~x", ".", "µg"),
        *("Age (years)", "<script>alert(1)</script>", 'it\'s "5"\\', "two\nlines"),
    ],
)
def test_any_column_name(name):
    formula = Formula(f"{quote(name)} + log2({quote(name)})")
    columns = build(formula.text, pd.DataFrame({name: X}))
    assert list(columns.values()) == [X.tolist(), np.log2(X).tolist()]
    assert next(iter(columns)) == name
    assert Formula(" + ".join(formula.terms)).terms == formula.terms


@pytest.mark.parametrize(
    "text",
    [
        *("NT-proBNP", "proBNP + NT-proBNP", "log(NT-proBNP)", "x + NT - proBNP", "log(IL-6)"),
        *("x + IL-6", "Age (years)", "log(Age (years))", "scale (points)", "heart rate", "EF%"),
    ],
)
def test_an_unquoted_name_is_told_to_use_backticks(text):
    names = ["x", "NT", "proBNP", "NT-proBNP", "IL-6", "Age (years)", "scale (points)"]
    with pytest.raises(InputError, match="backticks"):
        build(text, pd.DataFrame(dict.fromkeys(names, X)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sexx", "Did you mean 'sex'"),
        ("Surv(t, e) ~ x", "only the predictors"),
        ("log2(z)", r"log2\(z\) has no finite value in rows 1 and 4, where column 'z' is 0"),
        ("sqrt(z - 1)", "rows 1 and 4"),
        ("I(log(z) > 0)", "rows 1 and 4"),
        ("I(x * 9**9**9)", "no finite value"),
        ("I(x * 1e200):I(z * 1e200)", "no finite value"),
        ("log(sex)", "'sex' must hold numbers"),
        ("C(sex, ref='w')", "names the category 'w'"),
        ("I(sex == 'w')", "names the category 'w'"),
        ("cut(x, [100])", "only the category"),
        ("cut(x, [4, 2])", "rising"),
        ("rcs(z > 0, 3)", "at least 3 different"),
        ("rcs(x, 2)", "3 to 10 knots"),
        ("log(x, 2)", "wrong arguments"),
        ("log(rcs(x, 3))", "several columns"),
        ("scale(x > 0)", "standard deviation"),
        ("x + strata(sex)", "strata="),
        ("x > 0", r"inside I\(\)"),
        ("x / z", r"inside I\(\)"),
        ("x * x", r"x\^2"),
        ("x - 1", "intercept"),
        ("0 + x", "intercept"),
        ("x +", "joined"),
        ("", "no column"),
        ("__import__('os')", "not one of the functions"),
        ("x.sum()", "not one of the functions"),
        ("I(x[0])", "not allowed"),
        ("I([x for x in x])", "cannot be read"),
        ("I(" * 30 + "x" + ")" * 30, "limit of 20"),
        ("I(" + "-" * 150 + "x)", "limit of 100"),
        ("x + " * 6000, "limit of 20,000"),
        ("(" + "+".join(f"x{i}" for i in range(60)) + ")^50", "limit of 500"),
    ],
    ids=lambda value: value[:30],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        build(text)


@pytest.mark.parametrize("text", ["x", "log(x)", "C(x)", "rcs(x, 3)"])
@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    "cells", [["7", "<5", "9", ">35000"], ["<5", "<5", "<5", "6.1"], ["1,5", "2,25", "3", "1,5"]]
)
def test_numbers_mixed_with_text_never_become_categories(text, dtype, cells):
    with pytest.raises(InputError, match=r"'x' must hold numbers, but has '[<1].* in rows"):
        build(text, pd.DataFrame({"x": pd.Series(cells, dtype=dtype)}))


def test_groups_that_look_like_numbers():
    assert len(build("n", pd.DataFrame({"n": ["0", "1-3", ">3", "0"]}))) == 2
    stages = pd.DataFrame({"stage": ["1", "2", "3", "4a"]})
    with pytest.raises(InputError, match=r"'4a' in row 4.*C\(\)"):
        build("stage", stages)
    assert list(build("C(stage)", stages)) == ["stage[2]", "stage[3]", "stage[4a]"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("C(z)", "'z' has the category 2 in rows 3 and 6"), ("cut(x, [1, 3])", "'>3' in row 3")],
)
def test_an_unseen_category_is_refused_by_name(text, message):
    design = Design.learn(Formula(text), FRAME, np.array([0, 1]))
    with pytest.raises(InputError, match=message):
        design.matrix(FRAME, np.array([5, 2, 0]))


def test_too_many_columns():
    frame = pd.DataFrame({"a": np.arange(200) % 30, "b": np.arange(200) % 31})
    with pytest.raises(InputError, match="limit of 500 columns"):
        build("C(a) * C(b)", frame)
