"""The answer says what `claims()` holds, and each claim is a row of the table."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from support import cohort_of, random_columns

import survmark as sm
from survmark.kernels.holm import holm

QUICK = {"n_resamples": 60, "rng": 1}
MODELS = {"old": sm.Cox("z"), "new": sm.Cox("z + x")}
DATA = random_columns(1, 400).assign(noise=np.random.default_rng(5).normal(size=400))


def study_of(scores, data=DATA, **options):
    study = sm.evaluate(cohort_of(**data), scores, 1.4, **QUICK | options)
    return SimpleNamespace(study=study, claims=study.claims(), text=" ".join(str(study).split()))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"reference": "new"},
        {"validation": "cv", "thresholds": [0.3, 0.5]},
        {"validation": ["optimism", "jackknife"], "leave_out": 80, "by": "event"},
        {"data": random_columns(1, 400, competing=True)},
        {"inference": "none"},
    ],
)
@pytest.mark.filterwarnings("ignore:The subgroup")
def test_each_claim_is_one_row_of_the_table(options):
    found = study_of(MODELS | {"x": "x"}, **options)
    table = found.study.table()
    for column in {"group", "cause"} & set(table):
        table = table[table[column] == ""]
    keys = ["score", "reference", "measure", "validation", "horizon", "threshold"]
    joined = found.claims.merge(table, on=keys, suffixes=("", " in the table"))
    assert len(joined) == len(found.claims) >= 3
    for column in ("estimate", "lower", "upper", "p_value"):
        np.testing.assert_array_equal(joined[column], joined[f"{column} in the table"])


@pytest.mark.parametrize(
    ("scores", "finding", "words"),
    [
        (MODELS, "better", "There is strong evidence that x adds"),
        ({"a": sm.Cox("z"), "b": sm.Cox("z + noise")}, "unclear", "no clear evidence that noise"),
        ({"a": "noise", "b": "x"}, "better", "“b” ranks subjects better than “a”"),
        ({"a": "x", "b": "noise"}, "worse", "“b” ranks subjects worse than “a”"),
        ({"a": "x", "b": np.exp(DATA["x"])}, "unclear", "There is no clear difference"),
        ("x", "better", "better than chance. Its AUC"),
        ("noise", "unclear", "is not clearly better than chance"),
    ],
)
def test_the_words_follow_the_first_claim(scores, finding, words):
    found = study_of(scores)
    assert found.claims["finding"][0] == finding
    assert words in found.text


def test_the_quoted_figure_comes_first_and_alone():
    found = study_of(MODELS, validation=["optimism", "cv"])
    row = found.claims.set_index("measure").loc["delta_auc"]
    assert row["validation"] == "cv"
    assert f"cross-validated difference in AUC is {row['estimate']:.3f}" in found.text
    assert "optimism-corrected" not in found.text
    assert "apparent" not in found.text


def test_the_larger_model_may_be_the_reference():
    usual, turned = (study_of(MODELS, reference=name, thresholds=0.4) for name in MODELS)
    assert set(turned.claims["score"]) == {"old"}
    assert turned.claims["finding"][:2].tolist() == ["worse", "worse"]
    assert turned.text == usual.text


def test_a_marker_that_adds_nothing_gets_no_further_verdicts():
    found = study_of({"a": sm.Cox("z"), "b": sm.Cox("z + noise")})
    assert found.claims["measure"].tolist() == ["likelihood_ratio", "delta_auc"]


def test_a_marker_the_wrong_way_round_is_not_beaten():
    with pytest.warns(sm.SurvmarkWarning, match="clearly under 0.5"):
        found = study_of({"a": -DATA["x"], "b": "z"})
    assert found.claims[["score", "measure", "finding"]].to_numpy().tolist() == [
        ["a", "auc", "worse"]
    ]
    assert "cannot be compared fairly" in found.text


def test_every_comparison_is_answered_allowing_for_their_number():
    noise = np.random.default_rng(0).normal(size=(7, 400))
    data = DATA.assign(**{f"n{j}": values for j, values in enumerate(noise)})
    scores = {"old": sm.Cox("z")} | {c: sm.Cox(f"z + {c}") for c in [*data.columns[-7:], "x"]}
    found = study_of(scores, data, n_resamples=5)
    tests = found.claims.query("measure == 'likelihood_ratio'")
    assert tests["finding"].tolist() == [*["unclear"] * 7, "better"]
    np.testing.assert_allclose(tests["p_adjusted"], holm(tests["p_value"].to_numpy()))
    assert "Better: “x” against “old”." in found.text


def test_holm():
    adjusted = holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    np.testing.assert_allclose(adjusted, [0.09, np.nan, 0.04, 0.09, 0.9])


def test_a_printed_study_can_be_pickled():
    found = study_of(MODELS | {"x": "x"}, thresholds=0.4)
    assert str(pickle.loads(pickle.dumps(found.study))) == str(found.study)


def test_a_nested_pair_with_no_test_is_compared_as_rivals():
    noise = np.random.default_rng(0).normal(size=(12, 400))
    data = DATA.assign(**{f"n{j}": values for j, values in enumerate(noise)})[:150]
    scores = {
        "a": sm.AFT("noise"),
        "b": sm.AFT(" + ".join(["noise", "x", "z", *data.columns[-12:]])),
    }
    found = study_of(scores, data)
    assert found.claims.loc[0, ["measure", "finding"]].tolist() == ["delta_auc", "better"]
    assert "too few events for a test of added value" in found.text


@pytest.mark.parametrize("options", [{"validation": "optimism"}, {"inference": "none"}])
@pytest.mark.parametrize("old", [{}, {"old": sm.Cox("z")}])
def test_what_cannot_be_judged_is_not_called_similar(options, old):
    found = study_of(old | {"new": sm.Cox("z + x", ridge=1)}, **options)
    assert found.claims["finding"].tolist() == ["unclear"]
    assert "no verdict on" in found.text or "not judged against chance" in found.text
    assert "clear" not in found.text


def test_a_reversed_marker_among_many_is_named():
    noise = {f"n{j}": x for j, x in enumerate(np.random.default_rng(0).normal(size=(6, 400)))}
    with pytest.warns(sm.SurvmarkWarning, match="clearly under 0.5"):
        found = study_of(noise | {"minus": -DATA["x"]})
    assert found.claims.query("measure == 'auc'")["score"].tolist() == ["minus"]
    assert "as “minus” ranks the wrong way round: “minus” against “n0”" in found.text


@pytest.mark.parametrize(
    ("analysis", "scores", "options"),
    [
        (sm.roc, sm.Cox("x", ridge=1), {"validation": "apparent", "n_resamples": 5}),
        (sm.brier, sm.Cox("x", ridge=1), {"n_resamples": 5}),
        (sm.evaluate, "x", {"inference": "influence", "method": "completed"}),
        (
            sm.evaluate,
            MODELS,
            {"estimators": "classical", "interval": "adjusted", "n_resamples": 5},
        ),
    ],
)
def test_the_printed_call_repeats_the_defaults_that_were_overridden(analysis, scores, options):
    result, namespace = analysis(cohort_of(**DATA), scores, 1.4, **options), {"data": DATA}
    exec(result.call, namespace)
    assert namespace["result"].table().equals(result.table())
