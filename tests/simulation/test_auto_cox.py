"""AutoCox against known truths. The first two are the settings of French et al."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import rankdata
from support import cohort_of, pick

import survmark as sm

TRUTHS = {
    "quadratic": (lambda x, z: x + 1.5 * x**2 + z, 0.392),
    "interaction": (lambda x, z: 0.5 * x + 0.5 * z + 1.5 * x * z, 0.230),
    "linear": (lambda x, z: x + z, 0.2),
}


def draw(rng, n, truth, censoring):
    x, z = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], n).T
    failure, end = rng.exponential(np.exp(-truth(x, z))), rng.exponential(1 / censoring, n)
    columns = {"time": np.minimum(failure, end), "event": (failure < end) * 1, "x": x, "z": z}
    return pd.DataFrame(columns).assign(case=failure <= 0.25)


def fresh_aucs(name, n_sets):
    """Mean AUCs on fresh subjects: Z alone, the truth, Cox and AutoCox."""
    rng = np.random.default_rng(1)
    fresh = draw(rng, 20_000, *TRUTHS[name])

    def auc(score):
        cases = fresh["case"].sum()
        return (rankdata(score)[fresh["case"]].mean() - (cases + 1) / 2) / (len(fresh) - cases)

    cohorts = [cohort_of(**draw(rng, 300, *TRUTHS[name])) for _ in range(n_sets)]
    fitted = [
        np.mean([auc(model.fit(cohort).score(fresh)) for cohort in cohorts])
        for model in (sm.Cox("x + z"), sm.AutoCox("x + z"))
    ]
    return auc(fresh.z), auc(TRUTHS[name][0](fresh.x, fresh.z)), *fitted


def noise_aucs(n_sets, n_terms=20):
    """Mean cross-validated AUCs of Cox and AutoCox on pure noise."""
    rng, aucs = np.random.default_rng(2), []
    for _ in range(n_sets):
        noise = {f"x{j}": rng.normal(size=200) for j in range(n_terms)}
        cohort = cohort_of(rng.exponential(size=200), (rng.random(200) < 0.8) * 1, **noise)
        scores = {"cox": sm.Cox(" + ".join(noise)), "auto": sm.AutoCox(" + ".join(noise))}
        result = sm.roc(cohort, scores, 0.7, validation="cv", repeats=1, inference="none", rng=1)
        aucs.append(pick(result, "auc", validation="cv"))
    return np.mean(aucs, axis=0)


@pytest.mark.parametrize("name", ["quadratic", "interaction"])
def test_recovers_the_true_gain(name):
    alone, true, linear, auto = fresh_aucs(name, 20)
    assert auto - alone >= 0.9 * (true - alone) > 2 * (linear - alone)


def test_loses_little_when_the_truth_is_linear():
    *_, linear, auto = fresh_aucs("linear", 40)
    assert linear - auto < 0.01


@pytest.mark.parametrize("n_terms", [5, 20])
def test_cross_validation_is_not_fooled_by_noise(n_terms):
    assert noise_aucs(20, n_terms) == pytest.approx([0.5, 0.5], abs=0.03)


def test_resamples_pick_noise_no_more_often_than_data_sets_do():
    rng = np.random.default_rng(3)
    fits = [
        sm.AutoCox("x + z").fit(cohort_of(**draw(rng, 200, *TRUTHS["linear"]))) for _ in range(30)
    ]
    added = [fit.selection(20).query("term.str.contains('[:(].*[xz]')") for fit in fits]
    assert np.mean([table["share"].sum() for table in added]) < 0.1


def test_finds_a_logarithm_a_spline_and_an_interaction_with_categories():
    rng, n = np.random.default_rng(4), 2000
    marker, x, group = rng.lognormal(size=n), rng.uniform(-3, 3, n), rng.choice([*"abc"], n)
    score = np.log(marker) * (0.5 + (group == "b")) + np.tanh(2 * x)
    columns = {"NT-proBNP": marker, "x": x, "group": group}
    cohort = cohort_of(rng.exponential(np.exp(-score)), np.ones(n, int), **columns)
    model = sm.AutoCox("`NT-proBNP` + x + group")
    fitted = model.fit(cohort)
    assert fitted.formula == "log(`NT-proBNP`) + rcs(x, 4) + group + log(`NT-proBNP`):group"
    table, plain = fitted.table(), sm.Cox(fitted.formula).fit(cohort).table()
    pd.testing.assert_frame_equal(table.iloc[:, :3], plain.iloc[:, :3])
    # One of two forms; one of two squares, two splines and three products; and as given.
    tries = [2, 7, 7, 7, 1, 1, 7, 7]
    np.testing.assert_allclose(table["p_value"], np.minimum(plain["p_value"] * tries, 1))
    assert (fitted.selection(10).query("chosen")["share"] >= 0.8).all()
    study = sm.evaluate(cohort, [sm.AutoCox("x"), model], 1, inference="none")
    assert not study.table()["measure"].isin(["likelihood_ratio", "wald"]).any()


def test_keeps_ten_events_for_each_coefficient():
    data = draw(np.random.default_rng(5), 300, *TRUTHS["quadratic"])
    for n_events, formula in [(29, "x + z"), (30, "x + z + I(x^2)")]:
        data["event"] = (data["time"].rank() <= n_events) * 1
        assert sm.AutoCox("x + z").fit(cohort_of(**data)).formula == formula


def test_refuses_what_it_cannot_search():
    with pytest.raises(sm.InputError, match="takes main effects"):
        sm.AutoCox("x * z")
    with pytest.raises(sm.InputError, match="no ridge"):
        sm.AutoCox("x", ridge=1)
