"""The tests of `diagnose` and `screen` hold their size, and keep their power."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.special import chdtrc, ndtri
from scipy.stats import rankdata
from support import cohort_of, pick, random_columns, table_as_in_r

import survmark as sm

QUICK = {"inference": "none", "n_jobs": 1}


def few_events(rng, events, n=200, effect=0.0, weights=False):
    """`events` events by time 1, when follow-up ends. `z` has the log hazard ratio `effect`."""
    a, z = rng.normal(size=(2, n))
    time = rng.exponential(np.exp(-0.6 * a - effect * z))
    time /= np.sort(time)[events - 1]
    data = pd.DataFrame({"time": time.clip(0, 1), "event": (time <= 1) * 1, "a": a, "z": z})
    return data.assign(w=rng.choice([1.0, 4.0], n)) if weights else data


@pytest.mark.parametrize("weights", [False, True])
def test_skewed_markers_with_few_events(weights):
    rng, null, real = np.random.default_rng(1), [], []
    for _ in range(20):
        data = few_events(rng, 20, weights=weights)
        noise = {f"m{j}": np.exp(2 * rng.normal(size=200) + data["a"]) for j in range(25)}
        screened = sm.screen(cohort_of(**data, **noise), list(noise), 1, adjust_for="a", **QUICK)
        null += screened.table()["p_value"].tolist()
        data = few_events(rng, 20, effect=1.0, weights=weights)
        cohort = cohort_of(**data, m=np.exp(2 * data["z"]))
        real += sm.screen(cohort, "m", 1, adjust_for="a", **QUICK).table()["p_value"].tolist()
    assert 0.025 < np.mean(np.less(null, 0.05)) < 0.07
    assert min(null) > 1e-4
    assert np.mean(np.less(real, 0.05)) >= 0.8


def test_the_likelihood_ratio_of_normal_scores_by_hand():
    data = few_events(np.random.default_rng(2), 15, effect=1.0)
    marker = np.exp(2 * data["z"]).round(1)
    cohort = cohort_of(**data, m=marker, s=ndtri((rankdata(marker) - 0.5) / 200))
    small, large = (sm.Cox(formula).fit(cohort).summary.loglik for formula in ("a", "a + s"))
    result = sm.screen(cohort, "m", 1, adjust_for="a", **QUICK)
    expected = chdtrc(1, 2 * (large - small) / (1 + 2 / 30))
    assert pick(result, "delta_auc", "p_value") == pytest.approx(expected)
    assert "normal scores (1 marker)" in " ".join(str(result).split())


def test_a_rare_marker_that_no_case_has_is_no_discovery_under_weights():
    data = few_events(np.random.default_rng(3), 20, 400, weights=True)
    rare = (np.arange(400) < 20) * (1.0 - data["event"]) + 1e-3 * data["z"].round()
    result = sm.screen(cohort_of(**data, m=rare), "m", 1, adjust_for="a", **QUICK)
    assert pick(result, "delta_auc", "p_value") > 0.05


@pytest.mark.filterwarnings("ignore:The additive hazards model gives")
@pytest.mark.parametrize("weights", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        sm.Cox("z", strata="site"),
        sm.Cox("z", time_varying={"z": "log"}),
        sm.FineGray("z"),
        sm.AFT("z"),
        sm.ProportionalOdds("z"),
        sm.AdditiveHazards("z"),
        sm.Cox("1"),
    ],
    ids=repr,
)
def test_every_model_tests_a_marker(model, weights):
    data = random_columns(4, 300, competing=isinstance(model, sm.FineGray))
    noise = np.random.default_rng(0).lognormal(size=300)
    data = data.assign(m=np.exp(2 * data["x"]), noise=noise, site=np.arange(300) % 3)
    data = data.assign(w=1.0 + np.arange(300) % 2) if weights else data
    table = sm.screen(cohort_of(**data), ["m", "noise"], 1, adjust_for=model, **QUICK).table()
    p_value = table.set_index("score")["p_value"]
    assert p_value["m"] < 1e-6
    assert p_value["noise"] > 0.02


@pytest.mark.parametrize(
    "options",
    [
        {"method": "ipcw", "inference": "influence"},
        {"n_resamples": 20, "rng": 1},
        {"adjust_for": "a", "inference": "none"},
    ],
)
def test_a_screen_gives_no_interval_or_test_under_ten_cases(options):
    data = few_events(np.random.default_rng(5), 10)
    cohort = cohort_of(**data, gappy=data["z"].mask(data["time"] == data["time"].min()))
    with pytest.warns(sm.SurvmarkWarning, match="1 of 2 markers have no test.*under 10 cases"):
        table = sm.screen(cohort, ["z", "gappy"], 1, **options).table().set_index("score")
    assert table["estimate"].notna().all()
    assert table.loc["gappy", ["lower", "upper", "p_value", "q_value"]].isna().all()
    assert table.loc["z", "p_value"] > 0


def test_weights_count_by_their_effective_number():
    data = few_events(np.random.default_rng(5), 12)
    cohort = cohort_of(**data, w=np.where(data["time"] == data["time"].min(), 20.0, 1.0))
    with pytest.warns(sm.SurvmarkWarning, match="effective number"):
        result = sm.screen(cohort, "z", 1, method="ipcw", inference="influence")
    assert np.isnan(pick(result, "auc", "p_value"))


def test_a_screen_takes_a_cohort_that_accepts_a_marker(pbc):
    cohort = sm.Cohort(pbc.data, **pbc.settings(), accept=["bili", "age"])
    assert pick(sm.screen(cohort, "bili", 1826, adjust_for="age", **QUICK), "delta_auc") > 0


def test_the_robust_score_of_an_interaction_by_hand():
    data = random_columns(6, 40, tied=False).sort_values("time").assign(w=1.0 + np.arange(40) % 3)
    fitted = sm.Cox("x + z").fit(cohort_of(**data))
    w, x = data["w"].to_numpy(), np.c_[data["x"], data["z"], data["x"] * data["z"]]
    risk = np.exp(x[:, :2] @ fitted.table()["estimate"])
    scores, shares = np.zeros((40, 3)), np.zeros((40, 3, 3))
    for i in np.flatnonzero(data["event"]):
        hazard = w[i] * risk[i:] / (w[i:] @ risk[i:])
        centred = x[i:] - np.average(x[i:], axis=0, weights=w[i:] * risk[i:])
        scores[i] += centred[0]
        scores[i:] -= hazard[:, None] * centred
        shares[i:] += np.einsum("i,ij,ik->ijk", w[i:] * hazard, centred, centred)
    inverse = np.linalg.inv(shares.sum(axis=0)[:2, :2])
    own = w * (scores[:, 2] - scores[:, :2] @ inverse @ shares.sum(axis=0)[:2, 2])
    leverage = np.einsum("ijk,jk->i", shares[:, :2, :2], inverse).clip(0, 0.75)
    found = sm.diagnose(fitted).table().query("kind == 'interaction'")
    assert found["statistic"].item() == pytest.approx(
        own.sum() ** 2 / np.sum((own / (1 - leverage)) ** 2)
    )


@pytest.mark.parametrize(
    "make",
    [sm.AFT, sm.ProportionalOdds, sm.AdditiveHazards, partial(sm.Cox, time_varying={"a": [0.5]})],
)
def test_a_skewed_term_of_noise_under_weights(make):
    """The plain sandwich with a normal reference rejects about a tenth of these."""
    rng, ours, plain = np.random.default_rng(3), [], []
    for _ in range(100):
        fitted = make("a + exp(z)").fit(cohort_of(**few_events(rng, 30, n=100, weights=True)))
        own = table_as_in_r(fitted).set_index("term").loc["exp(z)"]
        ours.append(own["p_value"])
        plain.append(chdtrc(1, (own["estimate"] / own["se"]) ** 2))
    assert np.mean(np.less(ours, 0.05)) < 0.07 < np.mean(np.less(plain, 0.05))


@pytest.mark.parametrize(
    ("make", "cluster"), [(sm.ProportionalOdds, None), (sm.Cox, "centre"), (sm.AFT, "centre")]
)
def test_rare_categories_of_noise_under_uneven_weights(make, cluster):
    """Tests that count only the clusters, or nothing, reject over a tenth of these."""
    rng, p_values = np.random.default_rng(4), []
    for _ in range(200):
        data = few_events(rng, 120, n=150).assign(
            w=rng.lognormal(size=150),
            g=rng.permutation(np.repeat([*"abcd"], [120, 16, 8, 6])),
            centre=np.arange(150) // 3,
        )
        cohort = sm.Cohort(data, time="time", event="event", weights="w", cluster=cluster)
        p_values.append(make("a + g").fit(cohort).anova()["p_value"].iloc[1])
    assert np.isfinite(p_values).all()
    assert np.mean(np.less(p_values, 0.05)) < 0.08


@pytest.mark.parametrize("cluster", [None, "centre"])
@pytest.mark.parametrize("make", [sm.AdditiveHazards, sm.FineGray, sm.ProportionalOdds])
def test_a_rare_term_has_few_degrees_of_freedom_in_every_table(make, cluster, tmp_path):
    data = few_events(np.random.default_rng(5), 150)
    data = data.assign(rare=(data.index < 6) * 1, centre=data.index % 40)
    fitted = make("a + rare").fit(sm.Cohort(data, time="time", event="event", cluster=cluster))
    assert fitted.summary.t_df[1] < 6 < 12 < fitted.summary.t_df[0]
    fitted.save(tmp_path / "model.json", exact=True)
    for model in (fitted, sm.load_model(tmp_path / "model.json")):
        assert model.anova()["p_value"].tolist() == pytest.approx(list(fitted.table()["p_value"]))


def test_shrinkage_is_not_taken_for_non_proportional_hazards():
    rng = np.random.default_rng(7)
    x = rng.normal(size=1000)
    cohort = cohort_of(rng.exponential(np.exp(-1.5 * x)), np.ones(1000), x=x)
    penalised, plain = (sm.Cox("x", ridge=ridge).fit(cohort).ph_test() for ridge in (500, 0))
    pd.testing.assert_frame_equal(penalised, plain)
    wide = sm.Cox("a + z + a:z", ridge=5).fit(cohort_of(**few_events(rng, 12)))
    with pytest.warns(sm.SurvmarkWarning, match="not tested"):
        assert wide.ph_test()["p_value"].isna().all()
    assert "Proportional hazards are not tested" in repr(sm.diagnose(wide))


def test_diagnose_with_few_events():
    rng = np.random.default_rng(8)
    none, some = (sm.diagnose(sm.Cox("a + z"), cohort_of(**few_events(rng, k))) for k in (9, 15))
    assert none.table()["p_value"].isna().all()
    assert "too few" in repr(none)
    row = some.table().iloc[0]  # a spline adds two coefficients to two
    assert row["p_value"] == pytest.approx(chdtrc(2, row["statistic"] / (1 + 4 / 30)))


def test_many_terms_are_not_taken_for_non_proportional_hazards():
    rng, rejected = np.random.default_rng(9), np.zeros(2)
    for _ in range(60):
        x = {f"x{j}": rng.normal(size=60) for j in range(12)}
        cohort = cohort_of(rng.exponential(np.exp(-1.5 * x["x0"])), np.ones(60), **x)
        fitted = sm.Cox(" + ".join(x)).fit(cohort)
        rejected += [fitted.ph_test(robust=r)["p_value"].iloc[-1] < 0.05 for r in (False, None)]
    assert rejected[1] <= 5 < 10 < rejected[0]


def test_a_term_of_the_model_is_not_tested_as_a_marker(pbc):
    with pytest.warns(sm.SurvmarkWarning, match="term of the model already"):
        result = sm.screen(pbc, "age", 1826, adjust_for="age + edema", **QUICK)
    assert np.isnan(pick(result, "delta_auc", "p_value"))
