"""Attempts to read single patients' values back from what a report shows."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from support import cohort_of, pick

import survmark as sm
from survmark.report.document import Plot, Table

NONE = {"inference": "none"}
MODEL = sm.Cox("log(psa)")
RNG = np.random.default_rng(0)
PSA = RNG.lognormal(1, 1, 101)
DATA = pd.DataFrame(
    {"time": RNG.exponential(4 / PSA**0.7), "event": 1, "psa": PSA, "age": RNG.normal(60, 9, 101)}
)
COHORT = cohort_of(**DATA)


def found(shown, values=PSA):
    """How many of the patients' values are among those shown."""
    shown = np.asarray(shown, float).ravel()
    return int(
        np.isclose(values[:, None], shown[np.isfinite(shown)], rtol=1e-7, atol=0).any(axis=1).sum()
    )


def drawn_x(result, name):
    """The horizontal position of every point in the figures of that name."""
    points = []
    for plot in result._report().blocks:
        if isinstance(plot, Plot) and plot.name.startswith(name):
            axes = Figure().subplots(*plot.grid or (1, 1), squeeze=False)
            plot.draw(axes if plot.grid else axes[0, 0])
            points += [x for ax in axes.flat for line in ax.lines for x in line.get_xdata()]
    assert points
    return np.array(points, float)


def psa_behind(risks, study):
    """Undo the model's printed equation and baseline."""
    (fitted,) = study.models.values()
    slope, risks = fitted.table()["estimate"][0], risks[(risks > 0) & (risks < 1)]
    at_one = -np.log1p(-fitted.risk({"psa": 1.0}, 1).item())
    return (-np.log1p(-risks) / at_one) ** (1 / slope)


def test_the_calibration_curve_has_no_vertex_for_a_patient():
    study = sm.evaluate(COHORT, MODEL, 1, **NONE)
    a_vertex_each = study.models[MODEL.name].risk(DATA, 1)[:, 0]
    assert found(psa_behind(a_vertex_each, study)) == 101
    assert found(psa_behind(drawn_x(study, "calibration"), study)) == 0


def test_calibration_groups_are_never_single_patients():
    few = sm.calibration(cohort_of(**DATA[:14]), MODEL, 1, **NONE)
    assert few.groups()["n"].sum() == 14
    assert few.groups()["n"].min() >= 5


def test_curves_of_residuals_start_and_end_at_no_patient():
    x = drawn_x(sm.diagnose(sm.Cox("psa + age"), COHORT), "martingale")
    assert found(np.quantile(PSA, [0.01, 0.99])) == 2
    assert found(x) == found(x, DATA["age"].to_numpy()) == 0


@pytest.mark.parametrize("score", ["psa", sm.Marker(-PSA, "lower")])
def test_a_chosen_cutoff_is_between_values_and_splits_them_as_chosen(score):
    rules = {"youden": True, "sensitivity": 0.9, "specificity": 0.8}
    result = sm.roc(COHORT, score, 1, interval="percentile", n_resamples=50, rng=1, **rules)
    assert found(result.curves()["cutoff"].abs()) == 101
    assert found(result.table()[["cutoff", "estimate", "lower", "upper"]].abs()) == 0
    apparent = sm.roc(COHORT, score, 1, youden=True, **NONE)
    best = (apparent.curves()[["sensitivity", "specificity"]].sum(axis=1)).max()
    assert pick(apparent, "sensitivity") + pick(apparent, "specificity") == pytest.approx(best)


def test_a_subgroup_of_one_does_not_follow_by_subtraction():
    def risk_left_over(levels):
        data = DATA.assign(site=levels)
        study = sm.calibration(cohort_of(**data), MODEL, 1, by="site", **NONE)
        ratios = study.table().query("measure == 'oe_ratio'").set_index("group")["estimate"]
        cases = (data["time"] <= 1).groupby(data["site"]).sum()
        own = [cases[name.split(" or ")].sum() / ratio for name, ratio in ratios.items() if name]
        return cases.sum() / ratios[""] - sum(own), list(ratios.index)

    with pytest.warns(sm.SurvmarkWarning, match="'b or c' joins levels"):
        left_over, groups = risk_left_over(["a"] * 60 + ["b"] * 40 + ["c"])
    assert groups == ["", "a", "b or c"]
    assert left_over == pytest.approx(0, abs=1e-9)


def test_tables_of_groups_hold_no_group_of_one():
    data = DATA.assign(event=[0] + [1] * 100, time=[0.01, *DATA["time"][1:]])
    second = np.sort(MODEL.fit(cohort_of(**data)).risk(data, 1)[:, 0])[:2].mean()
    study = sm.evaluate(cohort_of(**data), MODEL, 1, thresholds=[second, 0.5], **NONE)
    tables = {b.title: b.frame for b in study._report().blocks if isinstance(b, Table)}
    groups = tables["Events and risk by time 1 in each group"]
    assert groups["Group"].tolist() == ["0% to <50%", "50% to 100%"]
    assert groups["Subjects"].sum() == 101
    sizes = tables["Characteristics of the subjects"].iloc[0, 2:].astype(int)
    assert sizes.min() >= 10
    assert sizes.iloc[1:].sum() == 101


def test_the_default_profile_is_no_patient():
    result = sm.covariate_roc(COHORT, "psa", 1, covariates="age", **NONE)
    ages = DATA["age"].to_numpy()
    assert found([np.median(ages)], ages) == 1
    assert found(result.table()["age"], ages) == 0


def test_the_baseline_is_interpolated_between_neighbouring_events():
    times = np.sort(DATA["time"])
    study = sm.evaluate(COHORT, MODEL, (times[40:43] + times[41:44]) / 2, **NONE)
    blocks = study._report().blocks
    (table,) = (b for b in blocks if isinstance(b, Table) and b.title.startswith("Baseline"))
    assert list(table.frame["Interpolated"]) == ["no", "yes", "yes"]
    exact = study.models["log(psa)"].baseline(table.data["horizon"])
    assert list(np.isclose(table.data["S0"], exact["S0"], 1e-6)) == [True, False, False]


def test_the_transformation_has_no_step_for_a_single_event():
    result = sm.covariate_roc(COHORT, "psa", 1, covariates="age", model="cox", **NONE)
    events_before = np.sort(DATA["time"]).searchsorted(result.transformation()["time"], "right")
    assert np.diff(events_before, prepend=0).tolist() == [10] * 10


@pytest.mark.parametrize("size", [5, 40])
def test_the_files_round_the_figures_of_a_small_subgroup(tmp_path, size):
    cohort = cohort_of(**DATA.assign(site=np.arange(101) < size))
    result = sm.brier(cohort, MODEL, 1, by="site", **NONE)
    result.save(tmp_path)
    saved, exact = pd.read_csv(tmp_path / "estimates.csv"), result.table()
    is_exact = np.isclose(saved["estimate"], exact["estimate"], rtol=1e-9, atol=0)
    assert is_exact.tolist() == ((exact["group"] == "") | (size == 40)).tolist()
    np.testing.assert_allclose(saved["estimate"], exact["estimate"], rtol=5e-3)
