"""`Estimator`, with small estimators that can be checked by other means."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import cohort_of, pick, random_columns

import survmark as sm

DATA = random_columns(2, 100).assign(g=np.resize(["a", "b", "c"], 100))
COHORT = cohort_of(**DATA)
QUICK = {"n_resamples": 8, "rng": 1}


class Ranker(BaseEstimator):
    """Breslow's Cox model with no weights and no risks."""

    def fit(self, x, y, **keywords):
        outcome = x.assign(time=y["time"], event=y["event"] * 1)
        if "sample_weight" in keywords:
            outcome["w"] = keywords["sample_weight"]
        formula = " + ".join(f"`{name}`" for name in x.columns)
        self.model_ = sm.Cox(formula, ties="breslow").fit(cohort_of(**outcome))
        return self

    def predict(self, x):
        return self.model_.score(x)


class Curves(Ranker):
    def fit(self, x, y, sample_weight=None):
        return super().fit(
            x, y, **({} if sample_weight is None else {"sample_weight": sample_weight})
        )

    def predict_survival_function(self, x):
        scores = np.exp(self.predict(x))
        times = np.arange(0.2, 3, 0.2).round(1)
        baseline = self.model_.baseline(times)["S0"].to_numpy()
        return [lambda t, s=s: baseline[times.searchsorted(t, "right") - 1] ** s for s in scores]


class Noisy(BaseEstimator):
    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, x, y):
        self.slopes_ = np.random.default_rng(self.random_state).normal(size=x.shape[1])
        return self

    def predict(self, x):
        return np.asarray(x) @ self.slopes_


@pytest.mark.parametrize(
    ("estimator", "analysis", "weights"),
    [
        (Ranker(), sm.concordance, {}),
        (Curves(), sm.brier, {}),
        (Curves(), sm.brier, {"w": DATA.old}),
    ],
)
def test_a_wrapped_cox_model_is_the_cox_model(estimator, analysis, weights):
    cohort = cohort_of(**DATA, **weights)
    method = "ipcw" if analysis is sm.brier else None  # an estimator helps complete no outcome
    wrapped, native = (
        analysis(cohort, {"m": score}, 1, method=method, validation="optimism", **QUICK).table()
        for score in (sm.Estimator(estimator, ["x", "g"]), sm.Cox("x + g", ties="breslow"))
    )
    pd.testing.assert_frame_equal(wrapped, native, atol=1e-6)
    assert not hasattr(estimator, "model_")


def test_an_unset_random_state_is_seeded_also_in_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), Noisy())
    one, two = (sm.roc(COHORT, sm.Estimator(pipeline, ["x", "z"]), 1, **QUICK) for _ in range(2))
    pd.testing.assert_frame_equal(one.table(), two.table(), check_exact=True)
    assert pipeline[-1].random_state is None


def test_a_fitted_estimator_predicts_and_validates_but_is_not_saved(tmp_path):
    fitted = sm.Estimator(Curves(), ["x", "z"]).fit(COHORT)
    native = sm.Cox("x + z", ties="breslow").fit(COHORT)
    assert_allclose(fitted.risk(DATA, [2, 1]), native.risk(DATA, [2, 1]))
    other = sm.concordance(cohort_of(**random_columns(9)), fitted, **QUICK)
    assert set(pick(other, "c_harrell", "validation")) == {"fixed"}
    with pytest.raises(sm.InputError, match="cannot be saved"):
        fitted.save(tmp_path / "model.json")


def test_a_fit_that_raises_is_a_failed_resample():
    class Fussy(Noisy):
        def fit(self, x, y):
            if y["event"].sum() < DATA["event"].sum():
                raise ArithmeticError
            return super().fit(x, y)

    with pytest.warns(sm.SurvmarkWarning, match="resamples failed"):
        sm.concordance(COHORT, sm.Estimator(Fussy(), "x"), n_resamples=20, rng=1)
    with pytest.raises(sm.InputError, match="Fussy could not be fitted"):
        sm.Estimator(Fussy(), "x").fit(cohort_of(**DATA[:50]))


def test_refusals():
    with pytest.raises(sm.InputError, match="must be an object with fit"):
        sm.Estimator(Noisy, "x")
    with pytest.raises(sm.InputError, match="one or more column names"):
        sm.Estimator(Noisy(), [])
    with pytest.raises(sm.InputError, match="has no sample_weight"):
        sm.Estimator(Noisy(), "x").fit(cohort_of(**DATA, w=DATA.old))
    with pytest.raises(sm.InputError, match="only ranks"):
        sm.Estimator(Noisy(), "x").fit(COHORT).risk(DATA, 1)


def test_evaluate_cross_validates_an_estimator_by_default():
    study = sm.evaluate(COHORT, sm.Estimator(Noisy(), ["x", "z"]), 1, n_resamples=101, rng=1)
    assert {"apparent", "cv"} == set(pick(study, "auc", "validation"))
    assert any("use 100 resamples" in note for note in study.notes)
