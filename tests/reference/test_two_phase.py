"""Case-cohort and nested case-control weights: by hand, against R, and through an analysis."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import fdtrc
from support import FIXTURES, cohort_of, pick, random_columns, stored, table_as_in_r

import survmark as sm
from survmark.cli import main
from survmark.data.sample import Sample
from survmark.models.nested_tests import nested_tests

R = stored("updating.json")["two_phase"]
WILMS = pd.read_csv(FIXTURES / "nwtco.csv")
MODEL = sm.Cox("uh + late + I(age / 12)")
# Unsorted, with two cases and a censoring tied at time 3.
TINY = pd.DataFrame(
    {
        "time": [6, 3, 1, 3, 5, 2, 3, 7],
        "event": [0, 1, 0, 0, 1, 1, 1, 0],
        "drawn": ["yes", "", "no", "yes", "", "", "", "yes"],
        "site": ["a", "a", "a", "b", "b", "a", "b", "b"],
        "x": [1.0, 2.0, np.nan, np.nan, 3.0, np.nan, 4.0, 5.0],
        "age": [50, 51, 50, 60, 61, 52, 58, 63],
    },
    index=list("abcdefgh"),
)


def cohort(data, **settings):
    return sm.Cohort(data, time="time", event="event", **settings)


def weighted(weights):
    return cohort(WILMS.assign(w=weights), weights="w")


def test_case_cohort_by_hand():
    weights = sm.case_cohort_weights(cohort(TINY), "drawn", strata="site")
    assert weights.to_dict() == dict(zip("abcdefgh", [2, 1, 0, 1, 1, 1, 1, 1], strict=True))
    weights = sm.case_cohort_weights(cohort(TINY), "drawn", measured="x")
    assert_allclose(weights, [2, 4 / 3, 0, 0, 4 / 3, 0, 4 / 3, 2])


def test_nested_case_control_by_hand():
    by_3 = 5 / 6 * (4 / 5) ** 2  # the chance of not being drawn: 7 at risk at time 2, and 6 at 3
    late = 1 / (1 - by_3 / 2)
    weights = sm.nested_case_control_weights(cohort(TINY), "drawn")
    assert_allclose(weights, [late, 1, 0, 1 / (1 - by_3), 1, 1, 1, late])
    matched = sm.nested_case_control_weights(cohort(TINY), "drawn", match="site")
    assert_allclose(matched, [1, 1, 0, 3, 1, 1, 1, 1])
    near = sm.nested_case_control_weights(cohort(TINY), "drawn", caliper={"age": 5})
    assert_allclose(near, matched)


def test_case_cohort_against_cch():
    weights = sm.case_cohort_weights(cohort(WILMS), "sub")
    table = table_as_in_r(MODEL.fit(weighted(weights)))
    assert_allclose(table[["estimate", "se"]].T, [R["lin_ying"], R["weighted"]["se"]], 1e-6)
    risk = sm.roc(weighted(weights), "age", 1095, inference="none").follow_up()["observed_risk"]
    assert_allclose(risk, R["km_risk_1095"], 1e-6)
    weights = sm.case_cohort_weights(cohort(WILMS), "sub", strata="instit")
    assert_allclose(MODEL.fit(weighted(weights)).table()["estimate"], R["borgan_II"], 1e-6)


@pytest.mark.parametrize("model", [sm.Cox, sm.FineGray])
def test_a_weighted_coefficient_is_tested_as_added_value_is(model, tmp_path):
    data = random_columns(0, 600, competing=True)
    sample = cohort_of(**data.assign(w=np.where(data["event"] > 0, 1, 8), x=data["x"][::-1].values))
    fitted, scores = model("z + x").fit(sample), [model("z"), model("z + x")]
    p_value = fitted.table()["p_value"][1]
    tests = nested_tests(*(score.prepare(Sample.select(sample)) for score in scores))
    own = next(t for t in tests if t.measure == "wald" and t.df == 1)
    assert_allclose([own.p_value, fitted.anova()["p_value"][1]], p_value, 1e-6)
    fitted.save(tmp_path / "model.json")
    pd.testing.assert_frame_equal(sm.load_model(tmp_path / "model.json").table(), fitted.table())


def test_nested_case_control_against_r_in_any_order():
    weights, expected = sm.nested_case_control_weights(cohort(WILMS), "control"), R["nested"]
    assert_allclose(weights.sum(), expected["sum_weights_by_formula"], 1e-9)
    table = table_as_in_r(MODEL.fit(weighted(weights)))
    assert_allclose(table[["estimate", "se"]].T, [expected["coef"], expected["se"]], 1e-6)
    shuffled = WILMS.sample(frac=1, random_state=1).assign(m=1)
    again = sm.nested_case_control_weights(
        cohort(shuffled), "control", controls="m", caliper={"age": 1000}
    )
    assert_allclose(again.sort_index(), weights)


def test_rows_outside_the_sample_are_not_missing():
    weights = sm.case_cohort_weights(cohort(WILMS), "sub")
    data = WILMS.assign(w=weights, uh=WILMS.uh.where(weights > 0))
    scores = {"old": sm.Cox("late"), "new": sm.Cox("late + uh")}
    whole, sample = (
        sm.evaluate(cohort(table, weights="w"), scores, 1095, n_resamples=10, rng=1)
        for table in (data, data[weights > 0])
    )
    pd.testing.assert_frame_equal(whole.table(), sample.table())
    text = " ".join(str(whole).split())
    assert "2,874 have a weight of zero" in text
    assert "missing" not in text


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (WILMS, {"controls": 3}, "this design draws about"),
        (WILMS.query("control == 1 or event == 1"), {}, "must hold the whole cohort"),
        (WILMS.assign(control=WILMS.instit), {}, "must be 1, true or yes"),
        (WILMS, {"match": "event"}, "eligible for no case"),
        (WILMS.assign(s=WILMS.late.where(WILMS.age > 3)), {"match": "s"}, "'s', which is missing"),
        (WILMS, {"caliper": {"age": 0}}, "a distance above zero"),
        (WILMS.assign(x=WILMS.uh.where(WILMS.event == 1)), {"measured": "x"}, "No non-case is"),
    ],
)
def test_refusals(data, settings, message):
    with pytest.raises(sm.InputError, match=message):
        sm.nested_case_control_weights(cohort(data), "control", **settings)


def test_the_command_line_and_toml(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TINY.to_csv("tiny.csv", index=False)
    line = "case-cohort-weights tiny.csv --time time --event event --subcohort drawn --strata site"
    assert main([*line.split(), "--out", "a.csv"]) == 0
    assert_allclose(sm.read_table("a.csv")["sampling_weight"], [2, 1, 0, 1, 1, 1, 1, 1])
    (tmp_path / "w.toml").write_text(
        'command = "nested-case-control-weights"\ndata = "tiny.csv"\ntime = "time"\n'
        'event = "event"\nsampled = "drawn"\ncaliper = { age = 5 }\nout = "b.csv"\n'
    )
    assert main(["run", "w.toml"]) == 0
    assert_allclose(sm.read_table("b.csv")["sampling_weight"], [1, 1, 0, 3, 1, 1, 1, 1])


def test_the_weighted_test_of_added_value_is_close_to_the_jackknife():
    data = random_columns(2, 130, tied=False).assign(noise=np.sin(np.arange(130)))
    data["w"] = np.where(data["event"] == 1, 1, 8)
    larger = sm.Cox("x + noise")
    study = sm.evaluate(cohort_of(**data), [sm.Cox("x"), larger], 1, inference="none")
    fitter = larger.fit(cohort_of(**data)).fitter
    estimate = fitter.fit.coefficients[0, 1]
    changes = (fitter.estimate(1 - np.eye(130)).coefficients[:, 1] - estimate) ** 2
    statistic, df = estimate**2 / changes.sum(), changes.sum() ** 2 / (changes**2).sum()
    assert pick(study, "wald") == pytest.approx(statistic, rel=0.1)
    assert pick(study, "wald", "p_value") == pytest.approx(fdtrc(1, df, statistic), rel=0.1)
