"""McLernon et al. (2023): a model from the Rotterdam cohort, validated on the German one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import pick

import survmark as sm


def five_years(data, days, event, size):
    years = days / 365.25
    columns = {
        "years": np.minimum(years, 5),
        "event": event & (years <= 5),
        "size": size,
        "nodes": data["nodes"],
        "grade": data["grade"],
    }
    return sm.Cohort(columns, time="years", event="event")


@pytest.fixture(scope="module")
def fitted():
    data = sm.load_dataset("rotterdam")
    died_first = (data["recur"] == 0) & (data["death"] == 1)
    days = data["dtime"].where(died_first, data["rtime"])
    cohort = five_years(data, days, died_first | (data["recur"] == 1), data["size"].cat.codes)
    return sm.Cox("C(size) + cut(nodes, [0, 3]) + I(grade == 3)").fit(cohort)


@pytest.fixture(scope="module")
def gbsg():
    data = sm.load_dataset("gbsg")
    size = np.searchsorted([20, 50], data["size"])
    return five_years(data, data["rfstime"], data["status"] == 1, size)


def test_coefficients(fitted):
    expected = [0.38342, 0.66355, 0.35998, 1.06278, 0.37477]
    assert_allclose(fitted.table()["estimate"], expected, atol=1e-5)


def test_external_validation(fitted, gbsg):
    early, late = (
        sm.evaluate(gbsg, fitted, t, estimators="classical", inference="none") for t in (4.99, 5)
    )
    assert set(late.table()["validation"]) == {"fixed"}
    # These two come from a censoring curve that keeps tied events at risk. With events removed
    # first, as here, riskRegression::Score gives the second pair.
    assert_allclose(pick(early, "auc", method="ipcw"), 0.685643, atol=1e-5)
    assert_allclose(pick(early, "brier"), 0.224486, atol=1e-4)
    assert_allclose(pick(early, "auc", method="ipcw"), 0.685635422, atol=1e-8)
    assert_allclose(pick(early, "brier"), 0.224547087, atol=1e-8)
    assert_allclose(pick(late, "c_harrell"), 0.651724, atol=1e-6)
    assert_allclose(pick(late, "oe_ratio"), 1.044449, atol=1e-6)
    assert_allclose(pick(late, "calibration_slope"), 1.070326, atol=1e-6)
    assert_allclose(pick(late, "ici"), 0.0272, atol=1e-4)
