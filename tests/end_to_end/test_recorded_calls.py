"""A result's `call` repeats it, and holds no subject's value."""

from dataclasses import dataclass

import pandas as pd
import pytest

import survmark as sm

DATA = sm.load_dataset("pbc")
COHORT = sm.Cohort(DATA, time="time", event="status", event_values=[1, 2])
RISKS = (DATA["bili"] / 29).tolist()
PLAIN = {"inference": "none"}
REPEATABLE = {
    "markers as a table": lambda: sm.screen(COHORT, DATA[["bili", "age"]], 1826, **PLAIN),
    "markers as a series": lambda: sm.screen(COHORT, pd.Series(["bili", "age"]), 1826, **PLAIN),
    "a profile as a series": lambda: sm.covariate_roc(
        COHORT, "bili", 1826, covariates="age", at=pd.Series({"age": 40}), **PLAIN
    ),
    "generators and no seed": lambda: sm.roc(COHORT, iter(["bili"]), iter([900]), n_resamples=10),
}


@pytest.mark.parametrize("name", REPEATABLE)
def test_the_call_repeats_the_result(name):
    result, names = REPEATABLE[name](), {"data": DATA}
    exec(result.call, names)
    pd.testing.assert_frame_equal(names["result"].table(), result.table())
    assert "14.5" not in result.call  # the first patient's bilirubin


@pytest.mark.parametrize(
    "score", [RISKS, {"x": pd.Series(RISKS)}, sm.Marker(RISKS), sm.Risk({1826: RISKS})]
)
def test_values_given_as_a_score_stay_out_of_the_call(score):
    call = sm.roc(COHORT, score, 1826, **PLAIN).call
    assert "..." in call
    assert "0.5" not in call


def test_an_estimators_own_fields_stay_out_of_the_call():
    @dataclass
    class Lookup:
        values: list

        def fit(self, x, y):
            return self

        def predict(self, x):
            return x["bili"]

    call = sm.roc(COHORT, sm.Estimator(Lookup(RISKS), "bili"), 1826, **PLAIN).call
    assert "sm.Estimator(..., ['bili'])" in call
