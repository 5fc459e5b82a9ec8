"""A value so far out that its relative hazard overflows is not separation."""

import numpy as np
import pytest
from support import cohort_of, pick, random_columns

import survmark as sm

REST = [3, 1, 4, 2, 1, 3, 0, 2, 0]


def in_order(x):
    return cohort_of(np.arange(1.0, len(x) + 1), np.ones(len(x)), x=x)


def test_the_coefficient_and_risks_beside_an_outlier():
    fitted = sm.Cox("x").fit(in_order([999, *REST]))
    assert fitted.table()["estimate"].item() == pytest.approx(0.475084, abs=1e-6)
    # The outlier is all of the first risk set's hazard, so its own cumulative hazard is one.
    assert fitted.risk({"x": [999, 4]}, 1)[:, 0] == pytest.approx([1 - np.exp(-1), 0])


@pytest.mark.parametrize("model", [sm.Cox, sm.FineGray, sm.ProportionalOdds])
@pytest.mark.parametrize("outlier", [999, 9999])
def test_an_outlier_who_fails_first_changes_nothing(model, outlier):
    fitted, without = (model("x").fit(in_order(x)) for x in ([outlier, *REST], REST))
    columns = ["estimate", "se"]
    rtol = 2e-3 if model is sm.ProportionalOdds else 1e-5  # its information is a finite difference
    np.testing.assert_allclose(fitted.table()[columns], without.table()[columns], rtol=rtol)
    np.testing.assert_allclose(fitted.risk({"x": REST}, 6), without.risk({"x": REST}, 5), atol=1e-5)


@pytest.mark.parametrize(("time", "event", "x"), [(0.01, 1, 2e3), (0.01, 0, 2e3), (99, 1, -2e3)])
def test_analyses_run_beside_an_outlier(time, event, x):
    data = random_columns(1)[["time", "event", "x", "z"]]
    without = sm.Cox("x + z").fit(cohort_of(**data))
    data.loc[len(data)] = [time, event, x, 0]
    cohort = cohort_of(**data)
    fitted = sm.Cox("x + z").fit(cohort)
    np.testing.assert_allclose(fitted.table()["estimate"], without.table()["estimate"], rtol=0.02)
    assert np.isfinite(fitted.residuals("dfbeta")).all()
    assert np.isfinite(fitted.ph_test()["p_value"]).all()
    for options in ({}, {"definition": "incident/dynamic", "method": "cox"}):
        result = sm.roc(cohort, sm.Cox("x + z"), 1, n_resamples=20, rng=1, **options)
        assert 0.6 < pick(result, "auc", "lower") < pick(result, "auc", "upper") < 0.9


@pytest.mark.parametrize("x", [np.arange(10.0, 0, -1), [999, *range(9, 0, -1)], [999] + [0] * 9])
def test_separation_is_still_refused(x):
    with pytest.raises(sm.InputError, match=r"'x' .*separates the subjects"):
        sm.Cox("x").fit(in_order(x))


def test_past_the_limit_the_outlier_is_named():
    with pytest.raises(sm.InputError, match="'x' has values so far from its others"):
        sm.Cox("x").fit(in_order([1e6, *REST]))
    with pytest.raises(sm.InputError, match="has values so far from its others"):
        sm.Cox("x", time_varying={"x": [5]}).fit(in_order([999, *REST]))
