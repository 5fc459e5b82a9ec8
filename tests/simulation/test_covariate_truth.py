import warnings

import numpy as np
import pytest
from simulation.two_peaks import SETTINGS, sample, true_table
from support import cohort_of, pick

import survmark as sm

# By profile, definition and horizon, worked out independently of `true_table`.
KNOWN = [
    0.9340,
    0.8496,
    0.8603,
    0.6785,
    0.9225,
    0.7071,
    0.8365,
    0.7843,
    0.6526,
    0.5933,
    0.8032,
    0.6439,
]


def estimates(model="transformation", **design):
    results = (
        sm.covariate_roc(
            sample(2000, seed, **design), "y", **SETTINGS, model=model, inference="none"
        )
        for seed in range(20)
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The AUC of 'y' is clearly under", sm.SurvmarkWarning)
        return np.array([result.table()["estimate"] for result in results])


def test_the_quadrature_gives_the_known_truth():
    assert true_table()[:12] == pytest.approx(KNOWN, abs=1e-4)


@pytest.mark.parametrize("dependent_censoring", [False, True])
def test_the_transformation_model_finds_the_truth(dependent_censoring):
    found = estimates(dependent_censoring=dependent_censoring)
    assert found.mean(axis=0) == pytest.approx(true_table(), abs=0.015)


def test_cox_misses_it():
    with pytest.warns(sm.SurvmarkWarning, match="does not fit"):
        found = estimates("cox")
    assert np.abs(found.mean(axis=0)[:12] - KNOWN).min() > 0.02


def test_no_signal_gives_a_half():
    found = estimates(signal=False)[:, :12]
    assert found.mean(axis=0) == pytest.approx(0.5, abs=0.015)
    assert found.std(axis=0, ddof=1).max() < 0.04


def test_the_fitted_parts_are_the_true_ones():
    result = sm.covariate_roc(sample(30_000, 1), "y", **SETTINGS, scale="given", inference="none")
    scale = np.sqrt(0.25 + 0.0625 + 1)  # the SD of -x1 - x2 / 4 - (the marker's error)
    expected = [0, 0.5, 0.5, -0.5 / scale, 0.25 / scale, -1 / scale]
    assert result.coefficients()["estimate"].tolist() == pytest.approx(expected, abs=0.03)
    g = result.transformation().query("0.05 < time < 2.5")
    assert np.ptp(g["G"] - np.log(g["time"]) / scale) < 0.08
    law = result.error_law()
    first_peak = law["error"][law["density"].idxmax()]
    between = np.interp(first_peak + 1.1 / scale, law["error"], law["survival"])
    assert between == pytest.approx(0.3, abs=0.02)


def test_the_spread_check_finds_the_term_and_spares_skewed_errors():
    rng = np.random.default_rng(0)

    def check(change):
        a, b = rng.exponential(size=(2, 400))
        y = a + rng.exponential(size=400) * (1 + change * b)
        cohort = cohort_of(rng.exponential(size=400), np.ones(400, int), a=a, b=b, y=y)
        return sm.covariate_roc(
            cohort, "y", 1, covariates="a + b", model="cox", scale="given", inference="none"
        )

    with pytest.warns(sm.SurvmarkWarning, match="spread of 'y' changes"):
        found = check(0.7).location_check().set_index("term")["p_value"]
    assert found["b"] < 1e-4 < found["a"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", sm.SurvmarkWarning)
        assert (
            np.mean([check(0).location_check()["p_value"].iloc[-1] < 0.05 for _ in range(150)])
            < 0.1
        )


def test_without_covariates_it_agrees_with_the_model_free_curve():
    cohort = sample(10_000, 2)
    modelled = pick(
        sm.covariate_roc(cohort, "y", [0.25, 1], covariates="1", inference="none"), "auc"
    )
    free = pick(sm.roc(cohort, "y", [0.25, 1], inference="none"), "auc")
    assert modelled == pytest.approx(free, abs=0.01)
