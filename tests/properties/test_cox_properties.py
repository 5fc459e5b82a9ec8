"""What must hold for every kind of Cox model, and its fast sums against plain ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import cohort_of, random_columns

import survmark as sm
from survmark.data.sample import Sample
from survmark.kernels.incidence import incidence
from survmark.models.cox import time_varying
from survmark.models.nested_tests import nested_tests

MODELS = {
    "efron": sm.Cox("x + z"),
    "breslow": sm.Cox("x + z", ties="breslow"),
    "strata": sm.Cox("x + z", strata="site"),
    "intervals": sm.Cox("x + z", time_varying={"x": [0.8]}, strata="site"),
    "sqrt": sm.Cox("x + z", time_varying={"x": "sqrt"}),
    "fine-gray": sm.FineGray("x + z"),
}
every_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
either_outcome = pytest.mark.parametrize("competing", [False, True])


def columns(competing=False, n=200, tied=True):
    return random_columns(3, n, competing=competing, tied=tied).assign(site=np.arange(n) % 2)


@every_model
@either_outcome
def test_counts_act_as_repeated_rows(model, competing):
    data = columns(competing)
    sample = Sample.select(cohort_of(**data))
    counts = np.random.default_rng(1).poisson(1.0, (3, len(data))).astype(float)
    fitter = model.prepare(sample)
    risk = fitter.refit(counts).at(1.5).risk
    repeated = cohort_of(**data.iloc[sample.rows.repeat(counts[1].astype(int))])
    assert_allclose(risk[1], model.fit(repeated).risk(data.iloc[sample.rows], 1.5)[:, 0], atol=1e-6)
    assert_array_equal(risk[1], fitter.refit(counts[1:2]).at(1.5).risk[0])


@every_model
@either_outcome
def test_row_order_units_and_the_scale_of_weights_change_nothing(model, competing):
    data = columns(competing).assign(w=np.arange(200) % 3 + 1.0)
    other = data.assign(x=data["x"] * 1e4 + 5e4, z=data["z"] * 1e-6, w=data["w"] * 1e3)
    one, two = model.fit(cohort_of(**data)), model.fit(cohort_of(**other.iloc[::-1]))
    assert_allclose(one.risk(data, [2, 1]), two.risk(other, [2, 1]), atol=1e-7)
    assert_allclose(one.table()["p_value"], two.table()["p_value"], atol=1e-7)


@every_model
@either_outcome
def test_a_saved_model_predicts_the_same(model, competing, tmp_path):
    data = columns(competing)
    fitted = model.fit(cohort_of(**data))
    fitted.save(tmp_path / "model.json", exact=True)
    loaded = sm.load_model(tmp_path / "model.json")
    assert_allclose(loaded.risk(data, [1, 2]), fitted.risk(data, [1, 2]), atol=1e-12)
    lines = [line for line in repr(loaded).splitlines() if not line.startswith("Loaded from")]
    assert (loaded.model, lines) == (model, repr(fitted).splitlines())


@pytest.mark.parametrize("n_causes", [2, 3, 6])
def test_incidence_equals_the_plain_product(n_causes):
    rng = np.random.default_rng(n_causes)
    steps = rng.exponential(1e-3, (1, 3000, n_causes)) * (rng.random((3000, n_causes)) < 0.5)
    relative = np.exp(rng.normal(-1, 3, (1, 300, n_causes)))
    relative[0, :2] = [[1e200], [0.0]]
    hazard = relative[0] @ steps[0].T
    free = np.cumprod(np.c_[np.ones(300), np.maximum(1 - hazard, 0)], axis=1)
    expected = (free[:, :-1] * relative[0, :, :1] * steps[0, :, 0] / np.maximum(hazard, 1)).sum(1)
    risk, survival = incidence(steps, relative)
    assert_allclose(risk[0], expected, rtol=1e-7, atol=1e-11)
    assert_allclose(survival[0], free[:, -1], atol=1e-7)
    assert_array_equal(incidence(steps, relative[:, 7:9].copy())[0], risk[:, 7:9])


@pytest.mark.parametrize(
    "shapes", [{"x": "log"}, {"x": "sqrt", "z": [1]}, {"x": "linear", "z": "log"}]
)
def test_interpolation_equals_the_sum_over_every_event(shapes, monkeypatch):
    data = columns(n=500, tied=False)
    # A strong effect that reverses, and a few times of zero.
    data["x"] += 1.5 * (data["time"].rank(pct=True) - 0.5) ** 2 * 8 * data["event"]
    data.loc[:3, "time"] = 0.0
    model, cohort = sm.Cox("x + z", time_varying=shapes), cohort_of(**data)
    fast = model.fit(cohort)
    table, risk = fast.table(), fast.risk(data, [0, 0.5, 3])
    monkeypatch.setattr(time_varying, "RELATIVE_ERROR", 1e-320)
    exact = model.fit(cohort)
    pd.testing.assert_frame_equal(table, exact.table(), rtol=1e-7, atol=1e-9)
    assert_allclose(risk, exact.risk(data, [0, 0.5, 3]), rtol=1e-7)


def test_competing_risks_with_a_function_of_time_follow_the_printed_formula():
    data = columns(competing=True)
    model, times = sm.Cox("x + z", time_varying={"x": "log"}), np.unique(data["time"])[:8]
    hazards = []
    for cause in (1, 2):
        alone = model.fit(cohort_of(**data.assign(event=(data["event"] == cause) * 1)))
        hazards.append(np.diff(-np.log1p(-alone.risk(data[1:6], times)), prepend=0))
    free = np.cumprod(np.c_[np.ones(5), 1 - sum(hazards)], axis=1)[:, :-1]
    expected = np.cumsum(free * hazards[0], axis=1)
    assert_allclose(model.fit(cohort_of(**data)).risk(data[1:6], times), expected, atol=1e-6)


def test_residuals_keep_the_callers_rows():
    data = columns()
    data.loc[[3, 50], "z"] = np.nan
    order = np.random.default_rng(0).permutation(len(data))
    one, two = (MODELS["strata"].fit(cohort_of(**rows)) for rows in (data, data.iloc[order]))
    for kind in ("martingale", "deviance", "score", "dfbeta", "schoenfeld", "scaled_schoenfeld"):
        assert np.isnan(one.residuals(kind)[[3, 50]]).all()
        assert_allclose(one.residuals(kind)[order], two.residuals(kind), atol=1e-9)


def compare(small, large, data):
    sample = Sample.select(cohort_of(**data))
    return nested_tests(small.prepare(sample), large.prepare(sample))


@pytest.mark.parametrize("shape", ["log", [0.8]])
def test_a_constant_effect_is_nested_in_a_varying_one(shape):
    data, large = columns(), sm.Cox("x + z", time_varying={"x": shape})
    ratio, wald = compare(MODELS["efron"], large, data)
    one, two = (model.fit(cohort_of(**data)).summary for model in (MODELS["efron"], large))
    contrast = np.array([0 if shape == "log" else -1, 0, 1])
    expected = (contrast @ two.estimate) ** 2 / (contrast @ two.covariance @ contrast)
    assert (wald.statistic, wald.df) == pytest.approx((expected, 1))
    assert ratio.statistic == pytest.approx(2 * (two.loglik - one.loglik))
    assert [test.df for test in compare(sm.Cox("z"), large, data)] == [2, 2]
    assert not compare(sm.Cox("z", time_varying={"z": "sqrt"}), large, data)


def test_nested_tests_name_their_hazard_and_skip_ridge():
    data = columns(competing=True)
    cox = compare(sm.Cox("x"), sm.Cox("x + z"), data)
    assert [test.method for test in cox] == [
        *["model-based, cause-specific hazards"] * 2,
        *["model-based, cause-specific hazard"] * 4,
    ]
    (wald,) = compare(sm.FineGray("x"), sm.FineGray("x + z"), data)
    assert (wald.measure, wald.method) == ("wald", "robust, subdistribution hazard")
    assert not compare(sm.Cox("x", ridge=1), sm.Cox("x + z", ridge=1), data)
    assert not compare(sm.Cox("x"), sm.FineGray("x + z"), data)
