"""The default estimators against a known truth. docs/evidence/behaviour.md has the long run."""

import pytest
from support import pick

import survmark as sm


@pytest.mark.parametrize(
    ("b", "h", "g", "c", "truth", "biases"),
    [
        (1, 0.2, 0, 0.3, 0.7763, {"conditional": -0.001, "nne": -0.007, "ipcw": -0.001}),
        (2, 0.03, 0, 0.3, 0.9022, {"conditional": -0.002, "nne": -0.010, "ipcw": 0.0}),
        (1, 0.2, -1, 0.5, 0.7763, {"conditional": -0.003, "nne": -0.008, "ipcw": -0.061}),
        (1, 0.2, 1, 0.5, 0.7763, {"conditional": -0.011, "nne": -0.015, "ipcw": 0.023}),
    ],
)
def test_the_bias_of_each_auc(b, h, g, c, truth, biases):
    scenario = sm.Scenario(f"{b} * m", rate=h, censoring_rate=c, censoring_score=f"{g} * m")
    for method, bias in biases.items():
        result = sm.simulate(
            scenario, "m", 1, n=1125, n_datasets=120, method=method, inference="none", rng=1
        )
        row = result.table().iloc[0]
        assert row["truth"] == pytest.approx(truth, abs=1e-4)
        assert row["bias"] == pytest.approx(bias, abs=3 * row["bias_mcse"])


def test_competing_risks_where_censoring_them_is_wrong():
    scenario = sm.Scenario(
        "0.8 * x + 0.8 * z", rate=0.3, competing_rate=0.5, competing_score="1.5 * x", censoring=0.2
    )
    scores = {"old": sm.Cox("z"), "new": sm.Cox("z + x")}
    options = {"thresholds": [0.1, 0.3], "inference": "none"}
    result = sm.simulate(scenario, scores, 1, n=2000, n_datasets=150, rng=1, **options)
    data = scenario.sample(50_000, 1).data
    naive = sm.Cohort(data, time="time", event="status", event_values=1, censored_values=[0, 2])
    wrong = {
        "auc": sm.roc(naive, scores, 1, inference="none"),
        "nri": sm.reclassification(naive, scores, 1, **options),
    }
    for measure, censored in wrong.items():
        assert pick(result, measure, "bias") == pytest.approx(0, abs=0.01)
        assert pick(censored, measure)[-1] > pick(result, measure, "truth")[-1] + 0.04


def test_intervals_cover_their_targets_and_optimism_is_removed():
    scenario = sm.Scenario("0.7 * z", covariates=["z", "a", "b", "c"], rate=0.5, censoring=0.2)
    result = sm.simulate(
        scenario, sm.Cox("z + a + b + c"), 1, n=150, n_datasets=200, n_resamples=50,
        measures=["auc", "calibration"], validation=["apparent", "optimism"], rng=1,
    )  # fmt: skip
    apparent, corrected = pick(result, "auc", "estimate")
    limit, achieved = pick(result, "auc", "truth")
    assert achieved < limit - 0.005
    assert apparent > achieved + 0.01
    assert corrected == pytest.approx(achieved, abs=0.009)
    for measure in ("auc", "oe_ratio", "calibration_slope"):
        assert 0.89 <= pick(result, measure, "coverage", validation="optimism")[0] <= 0.99


def test_the_paper_reproduces():
    """On few data sets, so the bounds of 0.015 and 0.01 gain two Monte Carlo errors."""
    result = sm.reproduce(n_datasets=80, n_resamples=40, rng=1)
    auc = result.table2.query("measure == 'delta_auc'")
    error = pick(result, "delta_auc", "estimate_mcse")
    assert (abs(auc["estimate"] - auc["published"]) < 0.015 + 2 * error).all()
    assert (abs(auc["se"] - auc["published_se"]) < 0.01).all()
    assert result.table3.groupby(["setting", "combination"])["count"].sum().tolist() == [80] * 4
    true = result.scales.query("score == 'true score'")["auc"].tolist()
    assert true == pytest.approx([0.881, 0.911], abs=1e-3)
    curves = result.figure2.groupby(["setting", "combination"], sort=False)["sensitivity"].mean()
    assert curves.to_numpy() == pytest.approx(pick(result, "auc"), abs=0.01)
