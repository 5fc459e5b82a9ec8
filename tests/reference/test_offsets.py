"""Offsets against R's survival, and with each other feature."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import pick, stored, table_as_in_r

import survmark as sm

R = stored("updating.json")["offset"]
DATA = sm.load_dataset("pbc").assign(s=lambda d: 0.7 * np.log2(d.bili), w=lambda d: 1 + d.id % 3)
FORMULA = "offset(s) + age + albumin"


def cohort(**settings):
    return sm.Cohort(DATA, time="time", event="status", **{"event_values": [1, 2]} | settings)


def agrees(fitted, expected):
    assert_allclose(
        table_as_in_r(fitted)[["estimate", "se"]].T, [expected["coef"], expected["se"]], 1e-6
    )


def test_the_fit_its_residuals_and_its_file(tmp_path):
    fitted = sm.Cox(FORMULA).fit(cohort())
    agrees(fitted, R["plain"])
    assert_allclose(fitted.ph_test()["chisq"], R["zph"], 1e-5)
    assert_allclose(fitted.residuals()[:5], R["martingale"], 1e-6)
    assert_allclose(fitted.residuals("dfbeta")[:5], R["dfbeta"], 1e-5)
    fitted.save(tmp_path / "model.json", horizons=1826)
    for model in (fitted, sm.load_model(tmp_path / "model.json")):
        assert_allclose(model.risk(DATA[:3], 1826)[:, 0], R["risk"], 1e-6)
        assert "+ 1 * offset(s)" in str(model)


def test_strata_and_weights():
    agrees(sm.Cox(FORMULA, strata="sex").fit(cohort(weights="w")), R["strata_weights"])


def test_freeing_an_offset_tests_that_its_coefficient_is_one():
    scores = {"held": sm.Cox(FORMULA), "free": sm.Cox("age + albumin + s")}
    study = sm.evaluate(cohort(), scores, 1826, inference="none", validation="apparent")
    assert_allclose(pick(study, "likelihood_ratio"), R["slope_lr"], 1e-6)
    assert_allclose(pick(study, "wald"), R["slope_wald"], 1e-6)


def test_models_with_different_offsets_are_rivals():
    scores = [sm.Cox("age"), sm.Cox("offset(s) + age"), sm.Cox("offset(2 * s) + age + age^2")]
    study = sm.evaluate(cohort(), scores, 1826, inference="none", validation="apparent")
    assert "likelihood_ratio" not in set(study.table()["measure"])


@pytest.mark.parametrize(
    "make",
    [sm.FineGray, sm.Cox, lambda formula: sm.Cox(formula, time_varying={"albumin": "log"})],
)
def test_an_offset_of_a_term_only_moves_the_coefficient_for_the_event(make):
    death = cohort(event_values=2, competing_values=1)
    plain, moved = (make(f"age + albumin{more}").fit(death) for more in ("", " + offset(age / 50)"))
    change = (plain.table()["estimate"] - moved.table()["estimate"]).to_numpy()
    assert_allclose(change, np.eye(change.size)[0] / 50, atol=1e-6)
    assert_allclose(moved.table()["se"], plain.table()["se"], 1e-5)
    assert_allclose(moved.risk(DATA[:5], 1826), plain.risk(DATA[:5], 1826), 1e-5)


@pytest.mark.parametrize("weights", [None, "w"])
def test_diagnostics_do_not_change_when_an_offset_moves_a_coefficient(weights):
    plain, moved = (
        sm.diagnose(sm.Cox(f"age + s{more}"), cohort(weights=weights)).table()
        for more in ("", " + offset(s / 2)")
    )
    assert list(moved["term"]) == list(plain["term"])
    assert_allclose(moved["statistic"], plain["statistic"], 1e-4, 1e-6)


def test_imputed_offsets_are_tested_and_resampled():
    scores = [sm.Cox("offset(log(copper) / 2)"), sm.Cox("offset(log(copper) / 2) + s")]
    study = sm.evaluate(cohort(), scores, 1826, impute=sm.Impute(3), n_resamples=10, rng=1)
    assert pick(study, "likelihood_ratio", "df") == 1
    assert pick(study, "likelihood_ratio", "p_value") < 1e-4


@pytest.mark.parametrize("model", [sm.AFT, sm.AutoCox, sm.AdditiveHazards, sm.ProportionalOdds])
def test_other_models_refuse(model):
    with pytest.raises(sm.InputError, match=rf"{model.__name__} takes no offset.*offset\(s\)"):
        model(FORMULA)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sm.Cox("age * offset(s)"), "cannot be in an interaction"),
        (lambda: sm.Cox("I(2 * offset(s))"), "a term of its own"),
        (lambda: sm.Cox(FORMULA, time_varying={"offset(s)": "log"}), "held at 1"),
        (lambda: sm.roc(cohort(), "s", 1826, method="ipcw", censoring=FORMULA), "takes no offset"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sm.InputError, match=message):
        call()
