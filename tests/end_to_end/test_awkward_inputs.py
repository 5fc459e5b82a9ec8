"""Small inputs that break other tools, put to the analyses."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import cohort_of, pick, random_columns

import survmark as sm

DATA = random_columns(0, n=200, tied=False)
MODELS = {"old": sm.Cox("z"), "new": sm.Cox("z + x")}
RISKS = {"old": sm.Risk("old"), "new": sm.Risk("new")}
METHODS = ["conditional", "nne", "km", "ipcw"]
ANALYSES = [
    sm.roc, sm.reclassification, sm.concordance, sm.brier, sm.calibration, sm.net_benefit,
    sm.evaluate,
]  # fmt: skip
every_analysis = pytest.mark.parametrize("analysis", ANALYSES)


def estimates(analysis, data, scores, horizons):
    table = analysis(cohort_of(**data), scores, horizons, inference="none").table()
    assert table["estimate"].notna().all()
    return table["estimate"]


def cut_off(data, time):
    return data.assign(
        time=data["time"].clip(upper=time), event=data["event"] * (data.time <= time)
    )


@every_analysis
@pytest.mark.parametrize("end", [1.5, 2.0])
def test_nothing_after_the_horizon_matters_even_if_follow_up_ends_there(analysis, end):
    whole = estimates(analysis, DATA, RISKS, 1.5)
    assert_allclose(estimates(analysis, cut_off(DATA, end), RISKS, 1.5), whole, atol=1e-9)


def test_a_validation_cohort_may_be_followed_longer():
    fitted = MODELS["new"].fit(cohort_of(**cut_off(random_columns(1), 2)))
    assert len(estimates(sm.evaluate, DATA, fitted, [1, 2]))
    with pytest.raises(sm.InputError, match="usable range is 0 to 2"):
        sm.evaluate(cohort_of(**DATA), fitted, 3)


def test_a_fitted_model_is_refitted_on_its_own_cohort_in_any_order():
    fitted = MODELS["new"].fit(cohort_of(**DATA))
    for rows, validation in [(DATA[::-1], "apparent"), (random_columns(99), "fixed")]:
        result = sm.roc(cohort_of(**rows), fitted, 1, inference="none")
        assert pick(result, "auc", "validation") == validation


@every_analysis
def test_a_horizon_outside_follow_up_is_refused_with_the_range(analysis, pbc, pbc_models):
    with pytest.raises(sm.InputError, match=r"past the end.*41 to 4795"):
        analysis(pbc, pbc_models, 5000)
    with pytest.raises(sm.InputError, match=r"before the first event.*41 to 4795.*years.*1826"):
        analysis(pbc, pbc_models, 5)


def test_days_against_years_gets_a_hint():
    with pytest.raises(sm.InputError, match="mean days and the times are years, use 2"):
        sm.roc(cohort_of(**DATA), "x", 730.5)


@every_analysis
def test_horizons_keep_the_callers_order(analysis, pbc, pbc_models):
    table = analysis(pbc, pbc_models, [3000.5, 1100.25], inference="none").table()
    assert list(table["horizon"].dropna().unique()) == [3000.5, 1100.25]
    alone = analysis(pbc, pbc_models, 1100.25, inference="none").table()
    assert_allclose(*(t["estimate"][t["horizon"] == 1100.25] for t in (table, alone)))


@every_analysis
def test_a_time_of_zero_and_a_cohort_with_no_censoring(analysis):
    early = DATA.assign(time=DATA["time"].mask(DATA.index < 8, 1e-12))
    at_zero = early.assign(time=early["time"].replace(1e-12, 0))
    assert_allclose(*(estimates(analysis, data, MODELS, 1) for data in (early, at_zero)))
    assert len(estimates(analysis, DATA.assign(event=1), MODELS, 1))


@pytest.mark.parametrize("analysis", [sm.roc, sm.evaluate])
def test_a_marker_whose_low_values_are_bad_is_never_flipped(analysis):
    with pytest.warns(sm.SurvmarkWarning, match="direction='lower'"):
        result = analysis(cohort_of(**DATA), -DATA["x"], 1, inference="none")
    assert (pick(result, "auc") < 0.35).all()
    assert "direction" in result.warnings[0]


@pytest.mark.parametrize("method", METHODS)
def test_tied_markers(method):
    data = DATA.assign(event=1)
    scores = {"floor": data["x"].clip(lower=0), "binary": data["x"] > 0, "flat": np.ones(200)}
    aucs = pick(sm.roc(cohort_of(**data), scores, 1, method=method, inference="none"), "auc")
    for name, auc in zip(scores, aucs, strict=True):
        values, is_case = np.asarray(scores[name], float), data["time"].to_numpy() <= 1
        ordinary = np.mean(np.sign(values[is_case, None] - values[~is_case]) / 2 + 0.5)
        assert auc == pytest.approx(
            ordinary, abs=0.02 if (method, name) == ("nne", "floor") else 1e-12
        )


@pytest.mark.parametrize("score", [sm.Cox("z + bad"), sm.Risk("bad")])
def test_a_value_past_a_detection_limit_is_refused(score):
    data = DATA.assign(bad=DATA["old"].astype(object).mask(DATA.index == 6, "<5"))
    with pytest.raises(sm.InputError, match=r"'bad'.*<5.*row 7"):
        sm.evaluate(cohort_of(**data), score, 1)


def test_scores_share_one_set_of_rows():
    data = DATA.assign(x=DATA["x"].mask(DATA.index < 10), z=DATA["z"].mask(DATA.index % 50 == 0))
    result = sm.roc(cohort_of(**data), ["x", "z"], 1, inference="none")
    assert result.setup.sample.missing == {"x": 10, "z": 4}
    assert_allclose(result.table()["estimate"], estimates(sm.roc, data.dropna(), ["x", "z"], 1))


def test_a_mistyped_marker_gets_the_nearest_names(pbc):
    with pytest.raises(sm.InputError, match="'bili'"):
        sm.roc(pbc, "billi", 1826)


def test_risks_of_zero_one_and_a_threshold_are_counted_once():
    data = DATA.assign(old=DATA["old"].round(), new=(DATA["new"] * 2).round() / 2)
    study = sm.evaluate(cohort_of(**data), RISKS, 1, thresholds=0.5, inference="none")
    margin = study.parts["reclassification"].crosstab()["n"][-3:]
    assert list(margin) == [(data["new"] == 0).sum(), (data["new"] > 0).sum(), 200]
    assert study.table()["estimate"].notna().all()


def test_percent_is_refused_with_a_hint():
    cohort = cohort_of(**DATA.assign(percent=100 * DATA["new"]))
    with pytest.raises(sm.InputError, match="percent"):
        sm.brier(cohort, sm.Risk("percent"), 1)
    for analysis in (sm.reclassification, sm.net_benefit, sm.evaluate):
        with pytest.raises(sm.InputError, match=r"percent, use 0\.1"):
            analysis(cohort, RISKS, 1, thresholds=[10, 20])


@pytest.mark.parametrize("method", METHODS)
def test_only_km_leaves_the_unit_interval(method):
    cohort = cohort_of([8, 7, 4, 6, 2, 5, 1, 3], [1, 1, 0, 1, 0, 0, 0, 1], m=range(1, 9))
    if method == "km":
        with pytest.warns(sm.SurvmarkWarning, match=r"outside \[0, 1\]"):
            result = sm.roc(cohort, "m", 5.5, method=method, inference="none")
        assert pick(result, "auc") == pytest.approx(1.22, abs=0.005)
    else:
        assert 0 <= pick(sm.roc(cohort, "m", 5.5, method=method, inference="none"), "auc") <= 1


def test_many_rows_do_not_overflow_a_pair_count():
    time = np.arange(1.0, 100_001)
    cohort = cohort_of(time, np.ones(100_000, int), m=-(time + 1) // 2)
    result = sm.concordance(cohort, "m", inference="influence")
    assert pick(result, "c_harrell") == pytest.approx(1 - 0.5 / 99_999, abs=1e-9)
    assert 0 <= pick(result, "c_harrell", "se") < 1e-6


@pytest.mark.parametrize(
    "analysis", [sm.reclassification, sm.brier, sm.calibration, sm.net_benefit]
)
def test_measures_of_risk_refuse_a_marker(analysis):
    with pytest.raises(sm.InputError, match="'x' is a marker"):
        analysis(cohort_of(**DATA), {"old": RISKS["old"], "x": "x"}, 1)


def test_evaluate_skips_a_marker_there_and_says_so():
    study = sm.evaluate(cohort_of(**DATA), {"x": "x"} | MODELS, 1, inference="none")
    assert "'x' is a marker" in study.notes[0]
    assert pick(study, "nri", "reference") == "old"
    assert set(pick(study.roc, "delta_auc", "reference")) == {"x"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "ipcw", "span": 0.1}, "span"),
        ({"censoring": "z"}, "censoring"),
        ({"static_time": 2}, "static_time"),
        ({"folds": 5}, "folds"),
        ({"leave_out": 5}, "leave_out"),
        ({"inference": "influence"}, "ipcw"),
        ({"inference": "none", "bands": True}, "bands"),
        ({"inference": "none", "interval": "percentile"}, "percentile"),
        ({"confidence_level": 95}, "percent"),
        ({"n_resamples": 0}, "n_resamples"),
        ({"n_resamples": 10**9}, "1,000,000"),
        ({"rng": -1}, "rng"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"reference": "y"}, "reference"),
        ({"validation": "bootstrap"}, "optimism"),
        ({"cutoffs": {"y": 1}}, "cutoffs"),
        ({"sensitivity": 90}, "percent"),
    ],
)
def test_no_argument_is_ignored(options, message):
    with pytest.raises(sm.InputError, match=message):
        sm.roc(cohort_of(**DATA), "x", 1, **options)


def test_influence_refuses_a_model_fitted_here():
    with pytest.raises(sm.InputError, match="'old' is fitted on this cohort"):
        sm.brier(cohort_of(**DATA), MODELS, 1, inference="influence")


def test_one_column_of_risks_cannot_serve_two_horizons():
    with pytest.raises(sm.InputError, match="risk by one time"):
        sm.brier(cohort_of(**DATA), RISKS, [1, 2])


def test_failed_resamples_are_counted():
    marker = np.arange(len(DATA))  # one subject is positive, and many resamples lack it
    with pytest.warns(sm.SurvmarkWarning, match=r"\d+ of 200 resamples failed"):
        sm.roc(cohort_of(**DATA), marker, 1, cutoffs=len(DATA) - 2, n_resamples=200, rng=0)


def test_a_subgroup_that_ends_early_is_left_empty():
    cohort = cohort_of(**DATA.assign(late=DATA["time"] > 1))
    with pytest.warns(sm.SurvmarkWarning, match="nobody followed to"):
        result = sm.roc(cohort, "x", 1.5, by="late", inference="none")
    assert list(np.isnan(pick(result, "auc"))) == [False, True, False]


def test_results_are_frozen_and_can_be_pickled():
    study = sm.evaluate(cohort_of(**DATA), MODELS, 1, n_resamples=5, rng=0)
    with pytest.raises(AttributeError):
        study.notes = ()
    table = study.table()
    table.loc[:, "estimate"] = 0.0
    assert pickle.loads(pickle.dumps(study)).table().equals(study.table())
    assert pick(study, "auc").min() > 0.5


def test_gaps_that_follow_the_outcome_are_not_dropped_in_silence():
    censored = DATA["event"] == 0
    with pytest.raises(sm.InputError, match=r"'time'.*100% of the censored.*last contact"):
        sm.roc(cohort_of(**DATA.assign(time=DATA["time"].mask(censored))), "x", 1)
    case_cohort = DATA.assign(x=DATA["x"].mask(censored & (DATA.index % 4 > 0)))
    with pytest.warns(sm.SurvmarkWarning, match=r"'x'.*sampling weights"):
        sm.roc(cohort_of(**case_cohort), "x", 1, inference="none")
    assert len(estimates(sm.roc, case_cohort.assign(w=1 + 3 * censored), "x", 1))


def test_one_model_written_two_ways_reclassifies_nobody(pbc):
    models = [sm.Cox("age + log(bili)"), sm.Cox("log2(bili) + age")]
    table = sm.reclassification(pbc, models, 1826, n_resamples=20, rng=0).table()
    assert_allclose(table[["estimate", "se"]], 0, atol=1e-9)


def test_a_marker_beside_a_model_gets_the_model_that_tests_it():
    study = sm.evaluate(cohort_of(**DATA), [MODELS["old"], "x"], 1, inference="none")
    assert any("give the model z + x" in note for note in study.notes)


def test_a_reversed_marker_is_not_called_worse():
    with pytest.warns(sm.SurvmarkWarning, match="COLUMN:lower"):
        study = sm.evaluate(
            cohort_of(**DATA), {"z": "z", "x": -DATA["x"]}, 1, n_resamples=50, rng=0
        )
    assert len(study.warnings) == 1
    assert "wrong way round" in str(study)


def test_a_series_in_another_order_is_refused():
    data = random_columns(1).set_axis(np.arange(150) * 2)
    cohort = sm.Cohort(data, time="time", event="event")

    def auc(score):
        return sm.roc(cohort, score, 1, inference="none").table()["estimate"].item()

    assert auc(data["new"]) == auc(data["new"].reset_index(drop=True)) == auc("new")
    for score in (data["new"].sort_values(), sm.Risk(data["new"].sort_values())):
        with pytest.raises(sm.InputError, match=r"another order.*reindex"):
            auc(score)


def test_risks_as_arrays_equal_risks_as_columns():
    data = random_columns(1)
    data.loc[3, "old"] = np.nan
    old, new = data[["old"]].to_numpy(), data["new"].tolist()

    def brier(risk, horizons):
        return sm.brier(cohort_of(**data), {"r": sm.Risk(risk)}, horizons, inference="none").table()

    pd.testing.assert_frame_equal(brier(old, 1), brier("old", 1))
    for risks in ({1: old, 2: new}, {1: old, 2: "new"}):
        pd.testing.assert_frame_equal(brier(risks, [1, 2]), brier({1: "old", 2: "new"}, [1, 2]))
    with pytest.raises(sm.InputError, match="in percent"):
        brier(old * 100, 1)
    with pytest.raises(sm.InputError, match="mapping of horizons"):
        sm.Risk(np.c_[old, new])


def test_a_run_too_large_to_hold_is_refused_at_once():
    with pytest.raises(sm.InputError, match="limit is 500,000,000"):
        sm.roc(cohort_of(**DATA), "x", np.linspace(1, 2, 600), n_resamples=1_000_000)


def test_bands_under_cross_validation_alone():
    options = {"validation": "cv", "bands": True, "n_resamples": 10, "folds": 3, "rng": 0}
    result = sm.roc(cohort_of(**DATA), MODELS, [1, 2], **options)
    assert (pick(result, "auc", "band_lower") <= pick(result, "auc", "lower")).all()


@pytest.mark.parametrize("name", ["x", "time", "event"])
def test_an_array_named_like_a_column_does_not_hide_that_columns_gaps(name):
    data = DATA.assign(**{name: DATA[name].mask(DATA.index % 10 == 0)})
    clashing, apart = ({key: DATA["z"], "raw": "x"} for key in (name, "given"))
    assert_allclose(*(estimates(sm.roc, data, scores, 1) for scores in (clashing, apart)))
