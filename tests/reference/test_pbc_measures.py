"""ROC and reclassification against R packages on pbc."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import pick, stored

import survmark as sm

R = stored("pbc.json")
HORIZONS = R["horizons"]


def aucs(cohort, score, **options):
    return pick(sm.roc(cohort, score, HORIZONS, inference="none", **options), "auc")


@pytest.mark.parametrize("source", ["ipcw_bili", "ipcw_bili_riskRegression"])
def test_ipcw_auc_and_its_standard_error(pbc, source):
    result = sm.roc(pbc, "bili", HORIZONS, method="ipcw", inference="influence")
    assert_allclose(pick(result, "auc"), R[source]["auc"], atol=1e-9)
    assert_allclose(pick(result, "auc", "se"), R[source]["se"], atol=1e-6)


@pytest.mark.parametrize(
    ("controls", "key"), [("non-cases", "all_non_cases"), ("event-free", "event_free_controls")]
)
def test_ipcw_auc_under_competing_risks(pbc, controls, key):
    cohort = sm.Cohort(pbc.data, time="time", event="status", event_values=2, competing_values=1)
    result = sm.roc(
        cohort, "bili", HORIZONS, method="ipcw", controls=controls, inference="influence"
    )
    assert_allclose(pick(result, "auc"), R["ipcw_bili_competing"][f"auc_{key}"], atol=1e-9)
    assert_allclose(pick(result, "auc", "se"), R["ipcw_bili_competing"][f"se_{key}"], atol=1e-5)


def test_km_auc(pbc, pbc_models):
    assert_allclose(aucs(pbc, pbc_models["full"], method="km"), R["km_full"]["auc"], atol=1e-9)


def test_nne_auc_is_near_survivalroc(pbc, pbc_models):
    assert_allclose(aucs(pbc, pbc_models["full"], method="nne"), R["nne_full"]["auc"], atol=0.005)


def test_nne_auc_by_its_definition_with_heavy_ties(pbc, pbc_models):
    expected = [
        (pbc_models["full"], [0.867152, 0.873839, 0.839239]),
        (pbc.data["edema"] > 0, [0.637723, 0.620977, 0.575914]),
        (np.maximum(pbc.data["bili"], 1.4), [0.804432, 0.820268, 0.789934]),
    ]
    for score, values in expected:
        assert_allclose(aucs(pbc, score, method="nne"), values, atol=1e-6)


@pytest.mark.parametrize(
    ("key", "method", "categories", "tolerance"),
    [
        ("cell_km", "km", True, 1e-8),
        ("prospective", "prospective", True, 1e-8),
        ("ipcw", "ipcw", True, 1e-3),  # nricens weights cases by G(T), not G(T-)
        ("continuous_prospective", "prospective", False, 1e-8),
    ],
)
def test_nri(pbc, pbc_models, key, method, categories, tolerance):
    thresholds = R["nri_1826"]["thresholds"] if categories else None
    result = sm.reclassification(
        pbc, pbc_models, 1826, thresholds=thresholds, method=method, inference="none"
    )
    for measure in ("nri", "nri_cases", "nri_controls"):
        assert_allclose(pick(result, measure), R["nri_1826"][key][measure], atol=tolerance)


def test_one_word_gives_the_classical_figures(pbc, pbc_models):
    expected = R["nri_1826"]
    options = {"thresholds": expected["thresholds"], "estimators": "classical", "inference": "none"}
    study = sm.evaluate(pbc, pbc_models | {"bili": "bili"}, HORIZONS, **options)
    assert_allclose(pick(study, "auc", score="bili")[:3], R["ipcw_bili"]["auc"], atol=1e-9)
    assert_allclose(pick(study, "nri", horizon=1826), expected["cell_km"]["nri"], atol=1e-8)
    free = pick(study, "category_free_nri", horizon=1826)
    assert_allclose(free, expected["continuous_prospective"]["nri"], atol=1e-8)
    assert "completed" not in set(study.table()["method"])
