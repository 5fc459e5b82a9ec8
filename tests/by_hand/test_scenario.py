"""Scenarios and summaries against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.stats import norm
from support import pick

import survmark as sm
from survmark.analyses.simulation.power import power_table, sample_sizes
from survmark.analyses.simulation.trials import summarise_datasets

N = 100_000


def truth(scenario, scores, horizon, measure, **options):
    result = sm.simulate(
        scenario, scores, horizon, n=200, n_datasets=2, inference="none", **options
    )
    return pick(result, measure, "truth")


@pytest.mark.parametrize(
    ("score", "rate"), [("x + 1.5 * x^2 + z", 0.392), ("0.5*x + 0.5*z + 1.5*x*z", 0.230)]
)
def test_the_censoring_rates_of_the_paper(score, rate):
    found = sm.Scenario(score, correlation=0.3, censoring=0.2).dropout_rate
    assert found == pytest.approx(rate, abs=1e-3)


def test_censoring_against_a_constant_hazard():
    scenario = sm.Scenario("0", covariates=["x"], rate=2, competing_rate=1, censoring=0.25)
    assert scenario.dropout_rate == pytest.approx(1, rel=1e-3)  # c / (c + 2 + 1)
    shares = np.bincount(scenario.sample(N, 1).status) / N
    assert shares == pytest.approx([0.25, 0.5, 0.25], abs=0.005)


def test_the_share_censored_holds_with_ties_dependence_and_an_end():
    cohort = sm.Scenario(
        "x", rate=0.5, censoring=0.3, censoring_score="-x", follow_up=1, time_step=0.1
    ).sample(N, 1)
    assert np.mean((cohort.status == 0) & (cohort.time < 1)) == pytest.approx(0.3, abs=0.005)
    assert set(cohort.time) == {k / 10 for k in range(1, 11)}


def test_covariates_have_their_prevalence_and_correlation():
    data = sm.Scenario(
        "log(crp) + male",
        covariates={"x": "normal", "z": "normal", "male": 0.3},
        correlation={("x", "z"): -0.5, ("male", "x"): 0.4},
        derived={"crp": "exp(x)"},
    ).sample(N, 1).data  # fmt: skip
    biserial = 0.4 * norm.pdf(norm.ppf(0.3)) / np.sqrt(0.3 * 0.7)
    assert data["male"].mean() == pytest.approx(0.3, abs=0.005)
    assert data[["z", "male"]].corrwith(data["x"]).tolist() == pytest.approx(
        [-0.5, biserial], abs=0.01
    )
    assert np.log(data["crp"]).to_numpy() == pytest.approx(data["x"].to_numpy())


@pytest.mark.parametrize(
    ("hazard", "shape", "cumulative"),
    [("multiplicative", 1.5, 0.3 * 2**1.5 * np.e**0.2), ("additive", 1, 1.0), ("additive", 2, 1.6)],
)
def test_survival_follows_the_hazard(hazard, shape, cumulative):
    scenario = sm.Scenario("0.2", covariates=["x"], hazard=hazard, rate=0.3, shape=shape)
    assert np.mean(scenario.sample(N, 1).time > 2) == pytest.approx(np.exp(-cumulative), abs=0.005)


def test_the_truth_for_a_binary_marker_under_competing_risks_and_ties():
    """Hazards 0.2 and 0.2 e against a competing 0.5; by 1.1, the last visit was at 1."""
    scenario = sm.Scenario(
        "x", covariates={"x": 0.25}, rate=0.2, competing_rate=0.5, censoring=0.4, time_step=0.25
    )
    own, share = np.array([0.2, 0.2 * np.e]), np.array([0.75, 0.25])
    free = np.exp(-own - 0.5)
    risk = own / (own + 0.5) * (1 - free)
    for controls, control in (("non-cases", 1 - risk), ("event-free", free)):
        sensitivity, specificity = (
            (share * risk)[1] / (share @ risk),
            (share * control)[0] / (share @ control),
        )
        found = truth(scenario, "x", 1.1, "auc", controls=controls)
        assert found == pytest.approx((sensitivity + specificity) / 2, abs=1e-4)


def test_the_truth_of_a_right_model_is_that_of_the_true_risk():
    scenario = sm.Scenario("x", rate=0.3, censoring=0.3, derived={"p": "1 - exp(-0.3 * exp(x))"})
    scores = {"fitted": sm.Cox("x"), "known": sm.Risk("p")}

    def error(x):
        survival = np.exp(-0.3 * np.exp(x))
        return survival * (1 - survival) * norm.pdf(x)

    found = truth(scenario, scores, 1, "brier", measures="brier")
    assert found == pytest.approx(quad(error, -9, 9)[0], abs=1e-4)


def test_a_clinical_scenario_has_the_figures_asked_for():
    scenario = sm.clinical_scenario(
        hazard_ratio=0.6,
        event_risk=0.3,
        existing_auc=0.72,
        correlation=0.4,
        dropout=0.15,
        horizon=5,
    )
    cohort = scenario.sample(N, 1)
    fit = sm.Cox("existing + marker").fit(cohort)
    assert np.exp(fit.table()["estimate"][1]) == pytest.approx(0.6, abs=0.01)
    assert fit.risk(cohort, 5).mean() == pytest.approx(0.3, abs=0.005)
    assert np.mean((cohort.status == 0) & (cohort.time < 5)) == pytest.approx(0.15, abs=0.005)
    assert truth(scenario, "existing", 5, "auc") == pytest.approx(0.72, abs=1e-3)


def test_the_summary_of_four_data_sets():
    estimate = np.array([1.0, 2.0, 6.0, np.nan])
    rows = pd.DataFrame(
        {"measure": "auc", "estimate": estimate, "se": [1, 2, 3, np.nan], "truth": 2.0}
        | {"lower": estimate - 1, "upper": estimate + 1, "p_value": [0.5, 0.05, 0.01, np.nan]}
    )
    (row,) = summarise_datasets(rows, 0.05).to_dict("records")
    expected = {"n_used": 3, "estimate": 3, "bias": 1, "se": 2, "coverage": 2 / 3, "power": 1 / 3}
    expected |= {"empirical_se": 7**0.5, "bias_mcse": (7 / 3) ** 0.5, "coverage_mcse": 1 / 3}
    expected |= {"empirical_se_mcse": 7**0.5 / 2, "se_mcse": 3**-0.5}
    assert {name: row[name] for name in expected} == pytest.approx(expected)


def test_the_sample_size_of_an_exact_curve_and_its_limits():
    n = np.array([200, 300, 450, 700, 1000, 1400])
    power, needed = norm.cdf(np.sqrt(n) / 8 - 1.96), 64 * (1.96 + norm.ppf(0.8)) ** 2
    labels = dict.fromkeys(["measure", "score", "reference", "horizon", "method", "validation"], "")

    def size(rejections, target=0.8):
        counts = {"n": n, "rejections": rejections, "n_datasets": 500, "n_failed": 0, "events": 0}
        return sample_sizes(power_table(pd.DataFrame(labels | counts)), target).iloc[0]

    assert size(500 * power)["n"] == pytest.approx(needed, rel=0.01)
    assert pd.isna(size(500 * power, target=0.999)["n"])
    draws = [size(row) for row in np.random.default_rng(1).binomial(500, power, (100, n.size))]
    assert 0.89 <= np.mean([row["lower"] <= needed <= row["upper"] for row in draws]) <= 0.99
