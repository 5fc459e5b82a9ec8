"""Imputation in every analysis: its invariances, its truth, what it refuses, and its report."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import cohort_of, pick, random_columns

import survmark as sm
from survmark.report.document import Plot, Table
from survmark.report.text import to_text

MODELS = {"old": sm.Cox("z"), "new": sm.Cox("z + x")}
FEW = sm.Impute(m=4)
QUICK = {"impute": FEW, "n_resamples": 12, "rng": 1}
NONE = {"impute": FEW, "inference": "none", "rng": 1}
pytestmark = pytest.mark.filterwarnings("ignore:.*resamples failed:survmark.SurvmarkWarning")


def gappy(seed=0, n=200, **kinds):
    data, rng = random_columns(seed, n, **kinds), np.random.default_rng(seed)
    data["g"] = np.where(data["x"] + rng.normal(size=n) > 0, "a", rng.choice(["b", "c"], n))
    data["site"] = np.arange(n) % 3
    for name in ("x", "g", "new"):
        data[name] = data[name].mask(rng.random(n) < 0.25)
    return data


def words(result):
    return " ".join(to_text(result._report()).split())


def test_without_gaps_nothing_changes():
    cohort = cohort_of(**random_columns(0))
    plain, imputed = (
        sm.evaluate(
            cohort, MODELS, 1, n_resamples=12, rng=1, validation=["optimism", "cv"], impute=on
        )
        for on in (False, True)
    )
    pd.testing.assert_frame_equal(imputed.table(), plain.table(), check_exact=True)
    assert str(imputed) == str(plain)
    fitted = MODELS["new"].fit(cohort, impute=True)
    pd.testing.assert_frame_equal(fitted.table(), MODELS["new"].fit(cohort).table())
    assert np.isfinite(fitted.risk({"z": 1, "x": None}, 1)).all()


@pytest.mark.parametrize("outcome", [True, False])
def test_a_seed_repeats_it_on_any_threads_blocks_and_row_order(outcome):
    data, scores = gappy(competing=True), MODELS | {"more": sm.Cox("z + rcs(x, 3) + g"), "x": "x"}
    keywords = QUICK | {"impute": sm.Impute(m=4, outcome=outcome), "folds": 3, "repeats": 2}

    def table(data, **how):
        cohort = cohort_of(**data)
        return sm.evaluate(
            cohort, scores, 1, validation=["optimism", "cv"], **keywords | how
        ).table()

    first = table(data, n_jobs=1)
    pd.testing.assert_frame_equal(table(data, n_jobs=2, block_size=5), first, check_exact=True)
    pd.testing.assert_frame_equal(table(data[::-1]), first, check_exact=True)
    assert not table(data, rng=2).equals(first)


def test_units_and_the_base_of_a_logarithm_do_not_matter():
    data = gappy(tied=False).assign(x=lambda d: np.exp(d["x"]))
    one = sm.Cox("z + log(x)").fit(cohort_of(**data), impute=FEW, rng=1)
    other = sm.Cox("z + log2(x)").fit(cohort_of(**data.assign(x=50 * data["x"])), impute=FEW, rng=1)
    np.testing.assert_allclose(other.table()["estimate"] / [1, np.log(2)], one.table()["estimate"])


def test_held_out_outcomes_never_reach_the_training_rows():
    data, imputed = gappy(tied=False), []
    held = np.arange(len(data)) % 4 == 0
    for event in (data["event"], data["event"].mask(held, 1 - data["event"])):
        setup = sm.roc(cohort_of(**data.assign(event=event)), MODELS, 1, **NONE).setup
        training, chain = ~held[setup.sample.rows], setup.imputation.sampler
        chain.n_cycles = 5  # it depends on the share of the events that have gaps
        (codes,) = chain.impute(
            1.0 * training[None], setup.resampling.streams("", range(1))
        ).values()
        imputed.append((codes[0, training], codes[0, ~training]))
    np.testing.assert_array_equal(imputed[0][0], imputed[1][0])
    assert (imputed[0][1] != imputed[1][1]).any()


def simulated(effect, n=6000, seed=0):
    """The same subjects twice: whole, and with x missing by z and by the outcome."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=n)
    x = 0.5 * z + 0.87 * rng.normal(size=n)
    time = rng.exponential(4 * np.exp(-0.6 * z - effect(x, z)))
    event, gaps = time < 2, rng.random(n) < expit(-0.9 + 0.7 * z + 1.2 * (time < 2))
    return [cohort_of(time.clip(0, 2), 1 * event, z=z, x=v) for v in (x, np.where(gaps, np.nan, x))]


@pytest.mark.parametrize(
    ("formula", "effect"),
    [
        ("z + x", lambda x, z: 0.9 * x),
        ("z + x + x^2", lambda x, z: 0.4 * x + 0.3 * x**2),
        ("z * x", lambda x, z: 0.5 * x + 0.4 * x * z),
        ("z + cut(x, [0])", lambda x, z: 0.9 * (x > 0)),
    ],
)
def test_it_recovers_the_fit_to_the_data_without_gaps(formula, effect):
    whole, with_gaps = simulated(effect)
    expected = sm.Cox(formula).fit(whole).table()
    pooled = sm.Cox(formula).fit(with_gaps, impute=sm.Impute(m=6), rng=1).table()
    assert (abs(pooled["estimate"] - expected["estimate"]) < 2.5 * expected["se"]).all()
    assert pooled["se"].iloc[-1] > expected["se"].iloc[-1]


def test_gaps_as_in_practice_are_judged_by_the_saved_models_own_predictions():
    _, cohort = simulated(lambda x, z: 0.9 * x, 2000)
    practice, everything = (
        sm.roc(cohort, MODELS["new"], 1, **NONE | {"impute": sm.Impute(m=4, outcome=outcome)})
        for outcome in (False, True)
    )
    (model,) = practice.models.values()
    own = pick(sm.roc(cohort, model.score(cohort), 1, inference="none"), "auc")
    assert pick(practice, "auc") == pytest.approx(own, abs=0.002)
    assert pick(everything, "auc") > own + 0.02
    assert "gaps as in practice" in words(practice)
    assert "everything measured" in words(everything)


def test_cross_validation_credits_noise_with_nothing():
    gains = []
    for seed in range(4):
        data, rng = random_columns(seed, 250, tied=False), np.random.default_rng(seed)
        noise = {
            f"n{j}": np.where(rng.random(250) < 0.7, np.nan, rng.normal(size=250)) for j in range(4)
        }
        scores = {"old": sm.Cox("z"), "new": sm.Cox(" + ".join(["z", *noise]))}
        keywords = {"validation": "cv", "folds": 5, "repeats": 1, "n_resamples": 10}
        gains += [
            *pick(sm.roc(cohort_of(**data, **noise), scores, 1, **NONE, **keywords), "delta_auc")
        ]
    assert np.mean(gains) < 0


ANALYSES = {
    "evaluate": lambda c: sm.evaluate(
        c, MODELS | {"g": sm.Cox("z + x + g")}, [1, 2], thresholds=0.3, **QUICK
    ),
    "subgroups": lambda c: sm.evaluate(c, MODELS, 1, by="site", **QUICK),
    "centres": lambda c: sm.roc(c, MODELS, 1, validation="jackknife", leave_out="site", **QUICK),
    "jackknife": lambda c: sm.brier(c, MODELS, 1, validation="jackknife", **NONE, n_resamples=5),
    "marker": lambda c: sm.roc(c, ["x", sm.Marker("new")], 1, youden=True, bands=True, **QUICK),
    "incident": lambda c: sm.roc(c, "x", 1, definition="incident/dynamic", **QUICK),
    "risk": lambda c: sm.calibration(c, [sm.Risk("old"), sm.Risk("new")], 1, **QUICK),
    "concordance": lambda c: sm.concordance(c, ["z", "x"], **QUICK),
    "strata": lambda c: sm.net_benefit(c, sm.Cox("x * z", strata="site"), 1, **QUICK),
    "fine-gray": lambda c: sm.evaluate(c, [sm.FineGray("z"), sm.FineGray("z + x")], 1, **QUICK),
    "ridge": lambda c: sm.reclassification(
        c, [sm.AutoCox("z"), sm.Cox("z + x + g", ridge=3)], 1, thresholds=0.3, **NONE
    ),
    "classical": lambda c: sm.evaluate(
        c, MODELS, 1, estimators="classical", censoring="z", **QUICK
    ),
}


@pytest.mark.parametrize("name", ANALYSES)
def test_every_analysis_keeps_all_the_rows_and_reports_on_them(name):
    from matplotlib.figure import Figure

    data = gappy(3, competing=len(name) % 2)
    result = ANALYSES[name](
        cohort_of(**data, **{"w": np.resize([1.0, 2], 200)} if len(name) > 7 else {})
    )
    assert result.follow_up().iloc[0, 1:5].sum() == 200
    assert result.table().query("measure != 'wald'")["estimate"].notna().mean() > 0.9
    text = words(result)
    assert not re.search(r"\b(nan|None|inf)\b", text)
    for part in ("Pattern of gaps", "Complete against incomplete", "Observed and imputed values"):
        assert part in text
    assert "on the complete rows alone" in text
    assert "were imputed 4 times" in text
    for plot in (b for b in result._report().blocks if isinstance(b, Plot) and b.grid is None):
        plot.draw(Figure().subplots())
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_the_tables_behind_the_figures_are_means_over_the_imputations():
    study = sm.evaluate(cohort_of(**gappy()), MODELS, 1, thresholds=0.3, **NONE)
    cells = study.crosstab().query("category != 'total' and reference_category != 'total'")
    moves = np.array([0, 1, -1, 0])
    assert cells["n"].sum() == pytest.approx(200)
    assert cells["cases"] @ moves / cells["cases"].sum() == pytest.approx(
        pick(study, "nri_cases"), abs=0.002
    )
    benefit = study.net_benefit.curves().query("score == 'new' and threshold == 0.3")["net_benefit"]
    assert benefit.item() == pytest.approx(pick(study, "net_benefit", score="new").item())
    curve = study.curves().query("score == 'new'")
    rates = curve[["sensitivity", "specificity"]].to_numpy()
    np.testing.assert_allclose(rates[[0, -1]], [[1, 0], [0, 1]], atol=1e-12)
    area = np.diff(rates[:, 1]) @ (rates[1:, 0] + rates[:-1, 0]) / 2
    assert area == pytest.approx(pick(study, "auc", score="new", method="completed"), abs=0.005)
    assert abs(study.risk_groups().query("score == 'new'")["n"].sum() - 200) <= 1


def test_the_report_sets_the_complete_rows_answer_beside_its_own():
    cohort = cohort_of(**gappy())
    plain = sm.evaluate(cohort, MODELS, 1, n_resamples=12, rng=1)
    blocks = sm.evaluate(cohort, MODELS, 1, **QUICK)._report().blocks
    (table,) = (b for b in blocks if isinstance(b, Table) and "complete rows alone" in b.title)
    gain = pick(plain, "delta_auc", validation="optimism").item()
    assert table.frame.iloc[-1, -1].startswith(f"{gain:.3f}")
    assert "kept against those that were dropped" in words(plain)
    assert "impute=True (--impute)" in " ".join(str(plain).split())


def test_imputed_values_are_observed_ones_and_auxiliaries_sharpen_them():
    data = gappy(tied=False).assign(proxy=random_columns(0, 200, tied=False)["x"] * 2)
    truth, errors = data["proxy"] / 2, []
    for auxiliary in (None, "proxy"):
        impute = sm.Impute(m=4, auxiliary=auxiliary)
        values = sm.roc(cohort_of(**data), MODELS, 1, **NONE | {"impute": impute}).imputed_values()
        assert set(values["row"]) == set(data.index[data["x"].isna()])
        assert values["value"].isin(data["x"]).all()
        errors.append(np.abs(values["value"] - truth[values["row"]].to_numpy()).mean())
    assert errors[1] < errors[0] / 10


@pytest.mark.parametrize("competing", [False, True])
def test_a_saved_model_predicts_for_gaps_and_marks_them(competing, tmp_path):
    data = gappy(competing=competing)
    fitted = sm.Cox("z * x + g").fit(cohort_of(**data), impute=True, rng=1)
    fitted.save(tmp_path / "m.json", 1)
    loaded = sm.load_model(tmp_path / "m.json")
    pd.testing.assert_frame_equal(loaded.table(), fitted.table())
    predicted = loaded.predict(data, 1)
    np.testing.assert_allclose(predicted["risk_1"], fitted.risk(data, 1)[:, 0], atol=2e-3)
    expected = data[["x", "g"]].isna().apply(lambda row: ", ".join(row.index[row]), axis=1)
    assert predicted["imputed"].tolist() == expected.tolist()
    assert "Pooled over" in repr(loaded)
    alone = loaded.risk(data.assign(event=1 - data["event"]).iloc[[7]], 1)
    assert alone == pytest.approx(predicted["risk_1"][7])
    with pytest.raises(sm.InputError, match="no column 'x'"):
        loaded.predict(data.drop(columns="x"), 1)
    with pytest.raises(sm.InputError, match="fitted with impute"):
        fitted.ph_test()


def test_a_model_from_elsewhere_is_validated_on_a_cohort_with_gaps():
    fitted = MODELS["new"].fit(cohort_of(**gappy(1)), impute=FEW, rng=1)
    other = cohort_of(**gappy(2))
    own = pick(sm.brier(other, sm.Risk(fitted.risk(other, 1)[:, 0]), 1, inference="none"), "brier")
    practice = sm.brier(other, fitted, 1, **NONE | {"impute": sm.Impute(m=2, outcome=False)})
    assert pick(practice, "brier") == pytest.approx(own)
    aft = sm.AFT("z + x").fit(cohort_of(**gappy(1)))
    assert set(sm.brier(other, {"cox": fitted, "aft": aft}, 1, **QUICK).table()["validation"]) == {
        "fixed"
    }
    again = sm.brier(cohort_of(**gappy(1)), fitted, 1, **NONE)
    assert set(again.table()["validation"]) == {"apparent"}


def keep(values, rows):
    return values.where(np.arange(len(values)) < rows)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda d: sm.roc(cohort_of(**d.assign(x=keep(d["x"], 20))), MODELS, 1, **NONE),
            "'x' is known for only 1. of 200",
        ),
        (
            lambda d: sm.roc(cohort_of(**d.assign(x=np.nan)), MODELS, 1, **NONE),
            "'x' is known for only 0 of 200",
        ),
        (lambda d: sm.roc(cohort_of(**d.assign(x=np.nan)), "x", 1, **NONE), "known for"),
        (
            lambda d: sm.roc(
                cohort_of(**d.assign(x=d["x"].where(d["event"] == 0))), MODELS, 1, **NONE
            ),
            "only 0 subjects with the event",
        ),
        (
            lambda d: sm.roc(cohort_of(**d), sm.AFT("x"), 1, **NONE),
            "impute works with Cox and FineGray",
        ),
        (lambda d: sm.AutoCox("x").fit(cohort_of(**d), impute=True), "impute works with Cox"),
        (
            lambda d: sm.Cox("x", time_varying={"x": "log"}).fit(cohort_of(**d), impute=True),
            "constant over time",
        ),
        (lambda d: sm.roc(cohort_of(**d), sm.Cox("x + I(x * z)"), 1, **NONE), "in step with"),
        (
            lambda d: sm.roc(cohort_of(**d), "x", 1, impute=True, inference="influence"),
            "with impute",
        ),
        (lambda d: sm.roc(cohort_of(**d), d["x"].to_numpy(), 1, **NONE), "array with gaps"),
        (
            lambda d: sm.roc(cohort_of(**d), sm.Risk({1: "new", 2: "old"}), 1, **NONE),
            "several horizons",
        ),
        (
            lambda d: sm.roc(cohort_of(**d), "x", 1, impute=sm.Impute(auxiliary="time")),
            "outcome already",
        ),
        (
            lambda d: sm.roc(cohort_of(**d), "x", 1, impute=sm.Impute(auxiliary="y")),
            "no column 'y'",
        ),
        (lambda d: sm.roc(cohort_of(**d), "x", 1, impute=20), "True, False or an Impute"),
        (lambda d: sm.screen(cohort_of(**d), ["x"], 1, impute=True), "screen has no impute"),
        (lambda d: sm.diagnose(sm.Cox("x"), cohort_of(**d), impute=True), "diagnose has no impute"),
        (
            lambda d: sm.covariate_roc(cohort_of(**d), "x", 1, covariates="z", impute=True),
            "has no impute",
        ),
        (lambda d: sm.Impute(m=1), "m is 1"),
        (lambda d: sm.Cox("x").fit(cohort_of(**d), rng=1), "only with impute"),
        (
            lambda d: sm.Cox("x").fit(cohort_of(**d), impute=sm.Impute(outcome=False)),
            "how to judge",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning")
def test_refusals(call, message):
    with pytest.raises(sm.InputError, match=message):
        call(gappy())
