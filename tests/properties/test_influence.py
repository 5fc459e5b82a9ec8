"""Standard errors without resampling, and simultaneous bands."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import cohort_of, pick, random_columns

import survmark as sm

RISKS = {"old": sm.Risk("old"), "new": sm.Risk("new")}


@pytest.mark.parametrize("competing", [False, True])
@pytest.mark.parametrize("censoring", [None, "z"])
def test_influence_is_the_derivative_in_each_weight(competing, censoring):
    data = random_columns(1, n=60, competing=competing, tied=censoring is None)
    weights = np.random.default_rng(1).uniform(0.5, 2, 60)

    def estimates(w, inference):
        cohort = cohort_of(**data.assign(w=w))
        options = {"inference": inference, "censoring": censoring}
        results = [
            sm.roc(cohort, RISKS, 1.3, method="ipcw", **options),
            sm.brier(cohort, RISKS, 1.3, method="ipcw", **options),
            sm.concordance(cohort, RISKS, 1.3, method="harrell", inference=inference),
        ]
        column = "se" if inference == "influence" else "estimate"
        return np.concatenate([result.table()[column] for result in results])

    base = estimates(weights, "none")
    slopes = [(estimates(weights * (1 + 1e-5 * row), "none") - base) / 1e-5 for row in np.eye(60)]
    # The IPCW errors carry the n / (n - 1) of a sample variance.
    expected = np.linalg.norm(slopes, axis=0) * np.r_[[np.sqrt(60 / 59)] * 9, [1] * 3]
    assert_allclose(estimates(weights, "influence"), expected, rtol=1e-2 if censoring else 1e-4)


def test_unos_standard_error_under_competing_risks_is_near_the_bootstrap():
    cohort = cohort_of(**random_columns(2, n=600, competing=True))
    formula, resampled = (
        sm.concordance(cohort, ["z", "x"], 2, method="uno", inference=inference, rng=0).table()
        for inference in ("influence", "bootstrap")
    )
    assert_allclose(formula["se"], resampled["se"], rtol=0.07)


@pytest.mark.parametrize("inference", ["influence", "bootstrap"])
def test_bands_lie_between_pointwise_and_bonferroni_limits(inference):
    cohort = cohort_of(**random_columns(3, n=400))
    options = {
        "method": "ipcw",
        "inference": inference,
        "n_resamples": 200,
        "bands": True,
        "rng": 0,
    }
    result = sm.roc(cohort, ["z", "x"], [0.5, 1, 1.5, 2, 2.5], **options)
    width = pick(result, "delta_auc", "band_upper") - pick(result, "delta_auc")
    critical = width / pick(result, "delta_auc", "se")
    assert ((critical > 2.2) & (critical < 2.576)).all()
    assert (pick(result, "auc", "band_lower") < pick(result, "auc", "lower")).all()


def test_bands_cover_the_whole_curve():
    """With no censoring, the AUCs of a very large cohort are the truth."""
    rng, horizons = np.random.default_rng(0), [0.3, 0.6, 1, 1.5, 2]

    def draw(n, mean_follow_up, **options):
        x = rng.normal(size=n)
        event, end = rng.exponential(np.exp(-x)), rng.exponential(mean_follow_up, n)
        cohort = cohort_of(np.minimum(event, end), event <= end, x=x)
        return sm.roc(cohort, "x", horizons, method="ipcw", **options).table()

    truth = draw(400_000, 1e9, inference="none")["estimate"]
    tables = [draw(500, 4, inference="influence", bands=True) for _ in range(200)]
    covered = [truth.between(table["band_lower"], table["band_upper"]).all() for table in tables]
    assert 0.91 <= np.mean(covered) <= 0.985
