"""Each centre in turn, and whether a gain differs between subgroups."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from support import cohort_of, pick

import survmark as sm
from survmark.cli import main
from survmark.inference.random_effects import pool
from survmark.models.cox.model import CoxFitter
from survmark.report.text import to_text

MODELS = {"old": sm.Cox("z"), "new": sm.Cox("z + x")}
QUICK = {"n_resamples": 20, "rng": 1, "n_jobs": 1}
HOW = QUICK | {"validation": "jackknife", "leave_out": "centre"}


def hospitals(size=150, levels=(-1, -0.45, 0, 0.4, 0.8), effects=(0.7, 0.7)):
    rng, centre = np.random.default_rng(3), np.repeat(np.arange(len(levels)), size)
    (z, x, noise), sex = rng.normal(size=(3, centre.size)), np.resize([0, 1], centre.size)
    level = np.array(levels)[centre]
    event = rng.exponential(np.exp(-level - 0.6 * z - np.array(effects)[sex] * x) / 0.4)
    end = np.minimum(rng.exponential(4, centre.size), 2)
    columns = {"time": np.minimum(event, end), "event": 1 * (event <= end), "z": z, "x": x}
    columns |= {"batch": noise + 2 * level, "risk": -np.expm1(-0.4 * np.exp(0.6 * z + 0.7 * x))}
    return pd.DataFrame(columns | {"centre": np.array(list("ABCDE"))[centre], "sex": sex})


DATA = hospitals()


def words(result):
    return " ".join(str(result).split())


def test_pooling_by_hand():
    """With equal variances, tau squared is the sample variance less that of one study."""
    values = np.array([[1.0, 1.0, 5.0], [2.0, 1.1, np.nan], [6.0, 0.9, np.nan]])
    found = pool(values, np.ones((3, 3)))
    assert_allclose(found.mean, [3, 1, 5])
    assert_allclose(found.between, [6, 0, np.nan], atol=1e-12)
    assert_allclose(found.se, np.sqrt([7 / 3, 1 / 3, np.nan]))
    assert_allclose(found.i_squared, [6 / 7, 0, np.nan], atol=1e-12)


def test_the_answer_speaks_of_the_spread():
    study = sm.evaluate(cohort_of(**DATA), MODELS, 1, **HOW)
    table = study.table().query("measure == 'oe_ratio' and score == 'new'")
    each, pooled = table.query("held_out != ''"), table.iloc[-1]
    low, high = each["estimate"].min(), each["estimate"].max()
    assert pooled["prediction_lower"] < low < pooled["lower"] + 0.2 < 1 < high
    assert pooled["i_squared"] > 0.9
    text = words(study)
    assert f"observed over expected runs from {low:.2f} in “A” to {high:.2f} in" in text
    assert "in a new centre its risks could be well off" in text
    assert set(study.claims()["validation"]) == {"apparent", "jackknife"}
    assert "Internal-external validation" in to_text(study._report())
    assert pickle.loads(pickle.dumps(study)).table().equals(study.table())
    ax = study.calibration.plot_centres(Figure().subplots())
    assert [tick.get_text() for tick in ax.get_yticklabels()] == [
        *"ABCDE",
        "Pooled",
        "A new centre",
    ]
    with pytest.raises(sm.InputError, match="measure"):
        study.roc.plot_centres(measure="oe_ratio")


def test_a_model_is_fitted_once_for_each_centre(monkeypatch):
    fits, estimate = [], CoxFitter.estimate
    monkeypatch.setattr(CoxFitter, "estimate", lambda s, c: fits.append(len(c)) or estimate(s, c))
    sm.roc(cohort_of(**DATA), MODELS["new"], 1, youden=False, **HOW)
    assert sum(fits) == 5


def test_a_fixed_score_is_pooled_too():
    result = sm.calibration(cohort_of(**DATA), sm.Risk("risk"), 1, **HOW)
    alone = sm.calibration(cohort_of(**DATA[DATA["centre"] == "B"]), sm.Risk("risk"), 1, **QUICK)
    assert pick(result, "oe_ratio", held_out="B") == pytest.approx(pick(alone, "oe_ratio"))
    assert pick(result, "oe_ratio", "prediction_upper", held_out="") > 2
    assert np.isnan(pick(result, "ici", "lower", held_out=""))


def test_neither_row_order_nor_threads_nor_inference_change_the_estimates():
    first = sm.roc(cohort_of(**DATA), MODELS, 1, **HOW).table()
    shuffled = cohort_of(**DATA.sample(frac=1, random_state=0))
    again = sm.roc(shuffled, MODELS, 1, **HOW | {"n_jobs": 2, "block_size": 7}).table()
    pd.testing.assert_frame_equal(again, first)
    bare = sm.roc(shuffled, MODELS, 1, inference="none", **HOW).table()
    assert_allclose(bare["estimate"], first["estimate"])
    assert bare[["lower", "prediction_lower"]].isna().all().all()


def test_a_centre_with_few_events_is_named_and_left_out():
    data = DATA.assign(event=DATA["event"].mask((DATA["centre"] == "A") & (DATA.index > 8), 0))
    with pytest.warns(sm.SurvmarkWarning, match="too few events in 'A'"):
        study = sm.evaluate(cohort_of(**data), "x", 1, **HOW)
    assert pick(study.roc, "auc", "n_centres", validation="jackknife", held_out="") == 4
    assert "Each of 4 centres out of 5 was measured on its own" in words(study)


def test_groups_too_small_to_be_measured_are_held_out_like_folds():
    data = DATA[:200].assign(centre=np.arange(200) % 25)
    result = sm.roc(cohort_of(**data), MODELS, 1, inference="none", **HOW)
    assert "held_out" not in result.table()
    assert "do not show how they differ" in result.notes[0]


@pytest.mark.parametrize(
    ("model", "impute"), [(sm.Cox, False), (sm.AFT, False), (sm.Cox, sm.Impute(2))]
)
def test_a_marker_that_only_differs_between_centres_adds_nothing(model, impute):
    data = DATA.assign(z=DATA["z"].mask((DATA.index % 9 == 0) & bool(impute)))
    scores, how = [model("z"), model("z + batch")], HOW | {"n_resamples": 4}
    study = sm.evaluate(cohort_of(**data), scores, 1, impute=impute, inference="none", **how)
    assert study.claims()["finding"][0] == "unclear"
    assert "within-centre" in pick(study, "likelihood_ratio", "method")[0]
    assert model("z + batch").fit(cohort_of(**data)).table()["p_value"][1] < 1e-6


def test_updates_and_models_of_whole_centres_are_tested_within_them_too():
    cohort = cohort_of(**DATA.assign(teaching=1 * DATA["centre"].isin(["A", "C", "E"])))
    score = sm.Published("0.6 * z", {1: 0.67})
    for scores in (
        [sm.Updated(score, "slope"), sm.Updated(score, "slope", add="x")],
        [sm.Cox("teaching + z"), sm.Cox("teaching + z + x")],
    ):
        study = sm.evaluate(cohort, scores, 1, inference="none", **HOW | {"n_resamples": 2})
        within = sm.evaluate(
            cohort, [sm.Cox(f, strata="centre") for f in ("z", "z + x")], 1, inference="none"
        )
        assert pick(study, "wald") == pytest.approx(pick(within, "wald"))


def test_a_new_level_or_slope_and_a_screen_allow_for_the_centres():
    """The score is right within each centre, but for the centre's own level."""
    cohort = cohort_of(**DATA)
    score = sm.Published("0.6 * z + 0.7 * x", {1: 0.6})
    scores, how = [score, sm.Updated(score), sm.Updated(score, "slope")], HOW | {"n_resamples": 2}
    study = sm.evaluate(cohort, scores, 1, inference="none", **how)
    clustered = sm.Cohort(DATA, time="time", event="event", cluster="centre")
    level = sm.Updated(score).fit(clustered).steps()["p_value"][0]
    assert pick(study, "wald", "p_value", method="robust") == pytest.approx(level)
    assert pick(study, "likelihood_ratio", "method").tolist() == ["model-based within-centre"]
    assert pick(study, "likelihood_ratio", "p_value") > 0.05
    found = sm.screen(cohort, ["batch", "x"], 1, adjust_for="z", inference="none", **how).table()
    assert found.set_index("score")["discovery"].to_dict() == {"x": True, "batch": False}


@pytest.mark.parametrize("size", [40, 180])
def test_centres_that_seem_alike_may_still_differ(size):
    result = sm.roc(cohort_of(**hospitals(size, [0] * 5)), "z", 1, youden=False, **HOW)
    pooled = result.table().iloc[-1]
    assert pooled["i_squared"] == pytest.approx(0, abs=1e-6)
    assert pooled["prediction_upper"] - pooled["prediction_lower"] > 1.8 * (
        pooled["upper"] - pooled["lower"]
    )


@pytest.mark.parametrize(
    "options",
    [
        {"by": "sex", "thresholds": 0.3, "sensitivity": 0.8, "reference": "new"},
        {"inference": "influence"},
        {"validation": ["optimism", "jackknife"], "estimators": "classical", "censoring": "z"},
    ],
)
def test_it_works_with_the_other_options(options):
    data = DATA[300:].assign(w=np.resize([1.0, 2, 1], 450))
    data["event"] = data["event"].mask(data.index % 11 == 0, 2)
    how = HOW | {"n_resamples": 6} | options
    study = sm.evaluate(cohort_of(**data), MODELS, [1, 1.5] if "inference" in how else 1, **how)
    pooled = study.table().query("validation == 'jackknife' and held_out == ''")
    assert pooled["estimate"].notna().all()
    assert pooled.query("measure == 'delta_auc'")["prediction_lower"].notna().all()
    assert "Between the centres" in words(study)


def test_the_command_line_and_its_file(tmp_path, capsys):
    DATA.to_csv(tmp_path / "data.csv", index=False)
    settings = 'data = "data.csv"\ntime = "time"\nevent = "event"\nhorizon = 1\nmarker = "x"\n'
    settings += 'cluster = "centre"\nvalidation = "jackknife"\nleave-out = "centre"\nresamples = 9'
    (tmp_path / "study.toml").write_text(settings)
    assert not main(["run", str(tmp_path / "study.toml")])
    printed = " ".join(capsys.readouterr().out.split())
    assert "in a new centre, expect" in printed
    assert "5 clusters of centre" in printed


@pytest.mark.parametrize(("effects", "finding"), [((0.7, 0.7), "unclear"), ((0, 1.3), "better")])
def test_the_answer_says_whether_the_gain_differs_between_subgroups(effects, finding):
    cohort = cohort_of(**hospitals(700, [0], effects))
    study = sm.evaluate(cohort, MODELS, 1, by="sex", **QUICK)
    claim = study.claims().set_index("measure").loc["subgroup_difference"]
    assert claim["finding"] == finding
    strength = "no clear " * (finding == "unclear")
    assert f"is {strength}evidence that the gain in AUC differs between" in words(study)
    values = study.resamples().query("measure == 'delta_auc' and validation == 'optimism'")
    values = values.pivot_table("estimate", "resample", "group")
    gains = [pick(study, "delta_auc", group=g, validation="optimism").item() for g in "01"]
    assert claim["estimate"] == pytest.approx(
        np.ptp(gains) ** 2 / (values["0"] - values["1"]).var()
    )
