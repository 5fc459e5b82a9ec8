"""Late entry in the risk sets, and Cox on the age scale."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from support import pick, stored, table_as_in_r

import survmark as sm
from survmark.cli.scores import ModelSettings
from survmark.data.sample import Sample
from survmark.kernels.life_table import LifeTable
from survmark.kernels.risk_sets import risk_sets, sum_at_risk, sum_while_at_risk
from survmark.models.cox.time_effects import TimeEffects
from survmark.models.cox.time_varying import VaryingHazard

R = stored("delayed_entry.json")
TERMS, NONE = "lbili + albumin", np.empty(0)
MODEL = sm.Cox(TERMS, time_scale="age")
RAW = sm.load_dataset("pbc")
PBC = RAW.assign(
    age=(12 * RAW["age"]).round() / 12,
    time=np.ceil(RAW["time"] / 30),
    lbili=np.log2(RAW["bili"]),
    w=1 + RAW["id"] % 3,
)
pytestmark = pytest.mark.filterwarnings("ignore:.*the horizon takes:survmark.SurvmarkWarning")


def close(values):
    return pytest.approx(np.asarray(values), rel=1e-6, abs=1e-7)


def months(data=PBC, competing=False, **settings):
    causes = {"event_values": 2, "competing_values": 1} if competing else {"event_values": [1, 2]}
    settings = {"time_unit": "months"} | causes | settings
    return sm.Cohort(data, time="time", event="status", **settings)


@pytest.fixture(scope="module")
def flchain():
    data = sm.load_dataset("flchain").query("futime > 0")
    flc = np.log2(data["kappa"] + data["lambda"])
    data = data.assign(age=data["age"] * 365 / 365.25, male=1 * (data["sex"] == "M"), flc=flc)
    return sm.Cohort(data, time="futime", event="death", time_unit="days")


def sums(sets, weights, steps):
    at_risk, tied, exposure = *np.empty((2, steps.size)), np.empty(weights.size)
    ones, scratch = np.ones(weights.size), np.empty(weights.size + 1)
    sum_at_risk(sets, weights, ones, NONE, NONE, scratch, at_risk, tied)
    sum_while_at_risk(sets, steps, NONE, NONE, exposure)
    return at_risk, tied, exposure


def test_who_is_at_risk_by_hand():
    time, entry = np.array([0.0, 2, 2, 3, 3, 5]), np.array([0.0, 1, 0, 2, 3, 2.5])
    sets = risk_sets(time, np.array([1, 1, 0, 1, 0, 1], bool), entry=entry)
    at_risk, tied, exposure = sums(sets, 10.0 ** np.arange(6), np.array([1.0, 2, 4, 8]))
    assert at_risk.tolist() == [101, 110, 101_000, 100_000]
    assert tied.tolist() == [1, 10, 1000, 100_000]
    assert exposure.tolist() == [1, 2, 3, 4, 0, 12]


@pytest.mark.parametrize(("n_huge", "size"), [(0, 1), (30, 1e18), (1, 1e120)])
def test_late_entrants_with_huge_risks_swamp_no_sum(n_huge, size):
    rng = np.random.default_rng(0)
    time = np.sort(rng.integers(1, 30, (2, 100)), axis=1).ravel() * 1.0
    entry, weights = np.floor(time * rng.random(200)), rng.exponential(size=200)
    entry[100 - n_huge : 100] = time[100 - n_huge : 100] - 1
    weights[100 - n_huge : 100] *= size
    sets = risk_sets(time, np.ones(200, bool), np.array([0, 100, 200]), entry)
    at, stratum = time[sets.begin, None], np.arange(200) // 100
    holds = (entry < at) & (at <= time) & (stratum == stratum[sets.begin, None])
    steps = 1 / (holds @ weights)
    at_risk, _, exposure = sums(sets, weights, steps)
    np.testing.assert_allclose(at_risk, holds @ weights, rtol=1e-10)
    np.testing.assert_allclose(exposure, steps @ holds, rtol=1e-10)


def test_entry_at_zero_changes_nothing():
    cohort = months(PBC.assign(age=0.0, time=PBC["time"] - 2), competing=True)
    on_age, plain = MODEL.fit(cohort), sm.Cox(TERMS).fit(cohort)
    pd.testing.assert_frame_equal(on_age.table(), plain.table())
    assert on_age.risk(cohort, [12, 60]) == close(plain.risk(cohort, [12, 60]))


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_flchain_against_r(flchain, ties):
    fitted, r = sm.Cox("male + flc", ties=ties, time_scale="age").fit(flchain), R["flchain"]
    assert fitted.table()["estimate"].to_numpy() == close(r[ties]["coef"])
    assert fitted.table()["se"].to_numpy() == close(r[ties]["se"])
    assert fitted.summary.loglik == pytest.approx(r[ties]["loglik"], abs=1e-6)
    if ties == "efron":
        assert fitted.risk(flchain.data.iloc[[100, 1000, 5000]], 1825)[:, 0] == close(r["risk"])
        centre = fitted.score({"male": 0, "flc": 0, "age": 60}, accept="flc")
        hazards = [fitted.fit.on_age.cumulative_hazard(365 * age) for age in (60, 70, 80, 90)]
        assert np.ravel(hazards) * np.exp(centre) == close(r["baseline"])


def life_table(entry, time, status, at):
    order = np.lexsort([status == 0, time])
    sets = risk_sets(time[order], status[order] > 0, entry=entry[order])
    table = LifeTable.of(sets, np.ones((1, time.size)), status[order] == 1)
    return table, time[order][sets.begin].searchsorted(at, "right")


def test_curves_against_r(flchain):
    entry = (flchain.data["age"].to_numpy() * 365.25).round()
    table, at = life_table(entry, entry + flchain.time, flchain.status, 3650 * np.arange(6, 10))
    assert table.survival()[0, at] == close(R["flchain"]["km"])
    cohort = months(PBC[12 * PBC["age"] + PBC["time"] > 480.5], competing=True)
    entry = (12 * cohort.data["age"].to_numpy()).round()
    table, at = life_table(entry.clip(480), entry + cohort.time, cohort.status, [600, 720, 840])
    assert table.incidence()[0, at] == close(R["pbc"]["aalen_johansen"])


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("strata", {"strata": "sex"}),
        ("weights", {}),
        ("ridge", {"ridge": 20}),
        ("until", {"until": "5y"}),
    ],
)
def test_the_forms_of_cox_against_r(name, settings):
    cohort = months(weights="w" if name == "weights" else None)
    table = table_as_in_r(sm.Cox(TERMS, time_scale="age", **settings).fit(cohort))
    assert table["estimate"].to_numpy() == close(R["pbc"][name]["coef"])
    assert table["se"].to_numpy() == close(R["pbc"][name]["se"])


@pytest.mark.parametrize(("name", "shape"), [("log", "log"), ("intervals", (660.0,))])
def test_time_varying_effects_with_entry_against_r(name, shape):
    plain = MODEL.prepare(Sample.select(months()))
    effects = TimeEffects.learn({"lbili": shape}, plain.encoding.design, plain.hazard.times)
    given = plain.sample, plain.encoding, plain.inputs, 1, effects
    hazard = VaryingHazard(*given, efron=True, ridge=0.0)
    table = hazard.summarise(hazard.estimate(plain.sample.ones())[1]).table()
    assert table["estimate"].to_numpy() == close(R["pbc"][name]["coef"])
    assert table["se"].to_numpy() == close(R["pbc"][name]["se"])


def test_residuals_and_tests_against_r():
    fitted = sm.Cox(TERMS, time_scale="age", strata="sex").fit(months())
    for kind in ("martingale", "score"):
        assert fitted.residuals(kind)[:20] == close(R["pbc"][kind])
    for transform, chisq in R["pbc"]["ph"].items():
        assert fitted.ph_test(transform)["chisq"].to_numpy() == close(chisq)
    remedies = sm.diagnose(fitted).table().query("kind == 'proportional hazards'")["remedy"]
    assert "lbili:age" in remedies.iloc[0]


def test_competing_causes_against_r():
    fitted = sm.Cox(TERMS, time_scale="age", ties="breslow").fit(months(competing=True))
    assert fitted.table()["estimate"].to_numpy() == close(R["pbc"]["causes"])
    assert fitted.risk(PBC[1:6], "5y")[:, 0] == close(R["pbc"]["incidence"])


@pytest.mark.parametrize("competing", [False, True])
def test_a_resample_is_the_fit_to_its_rows_in_any_unit(competing):
    model = sm.Cox(TERMS, time_scale="age", strata="sex")
    fitter = model.prepare(Sample.select(months(competing=competing)))
    counts, rows = np.random.default_rng(0).integers(3, size=418), fitter.sample.rows
    drawn = fitter.refit(np.array([np.ones(418), counts[rows]])).at(60).risk[1]
    data = PBC.loc[PBC.index.repeat(counts)].sample(frac=1, random_state=0).drop(columns="id")
    data = data[["status", "age", "lbili", "albumin", "sex"]].assign(time=data["time"] / 12)
    cohort = months(data, competing, time_unit="years", accept=list(data))
    assert drawn == close(model.fit(cohort).risk(PBC.iloc[rows], 5, accept="age")[:, 0])


def test_ages_beyond_those_seen():
    fitted, patients = MODEL.fit(months()), {"age": [20, 60, 85, 90], "lbili": 1, "albumin": 3.5}
    with pytest.warns(sm.SurvmarkWarning, match="leaves the ages that the model has seen"):
        risks = fitted.risk(pd.DataFrame(patients), "5y")[:, 0]
    assert np.isnan(risks).tolist() == [True, False, True, True]
    nearest = fitted.risk(pd.DataFrame(patients), "5y", accept="age")[:, 0]
    assert nearest[2] == nearest[3] > 0
    assert nearest[1] == risks[1]
    s0 = fitted.baseline("5y").set_index("age")["S0"][60]
    assert risks[1] == close(1 - s0 ** np.exp(fitted.score(pd.DataFrame(patients))[1]))
    with pytest.raises(sm.InputError, match="of the subjects outside the ages"):
        sm.roc(months(PBC[:100].assign(age=PBC["age"] + 20)), fitted, "5y")


@pytest.mark.parametrize("competing", [False, True])
def test_saving(flchain, competing, tmp_path):
    data = flchain.data.assign(age=flchain.data["age"].round())
    data["death"] *= 1 + (competing & (data["chapter"] == "Neoplasms"))
    settings = {"event_values": 1, "competing_values": 2 if competing else None}
    cohort = sm.Cohort(data, time="futime", event="death", time_unit="days", **settings)
    fitted, patients = (
        sm.Cox("flc", strata="sex", time_scale="age").fit(cohort),
        data.query("age < 90"),
    )
    fitted.save(tmp_path / "exact.json", exact=True)
    fitted.save(tmp_path / "shared.json", horizons="5y")
    exact, shared = (sm.load_model(tmp_path / name) for name in ("exact.json", "shared.json"))
    risks = fitted.risk(patients, "5y")
    np.testing.assert_allclose(exact.risk(patients, "5y"), risks, rtol=1e-9)
    assert np.abs(shared.risk(patients, "5y") - risks).mean() < 0.002
    assert shared.model == fitted.model
    assert str(shared).split("Risk by time")[1] == str(fitted).split("Risk by time")[1]
    exact.save(tmp_path / "again.json")
    first, again = (json.loads((tmp_path / n).read_text()) for n in ("shared.json", "again.json"))
    blocks = (own["prediction"].get("causes", [own["prediction"]]) for own in (first, again))
    for one, other in zip(
        *([b for c in own for b in c["baselines"]] for own in blocks), strict=True
    ):
        assert one["values"] == close(other["values"])
        assert one["start"] % 365.25 == one["follow_up"] % 365.25 == 0
    for curve, counts in zip(shared.coarse.curves, fitted._event_counts, strict=True):
        between = np.diff(counts.total[counts.times.searchsorted(curve.times, "right")])
        assert between[between > 0].min() >= 10


def test_a_shared_baseline_has_no_step_of_a_lone_subject(tmp_path):
    data = PBC.copy()
    data.loc[0, ["age", "time"]] = 10.3, 7
    MODEL.fit(months(data)).save(tmp_path / "model.json")
    (curve,) = sm.load_model(tmp_path / "model.json").coarse.curves
    assert curve.start > 12 * 25
    assert not curve.at(12 * 25).any()


def test_every_validation_and_what_age_alone_achieves():
    validation = ["optimism", "cv", "jackknife"]
    options = {"n_resamples": 12, "rng": 1, "folds": 3, "repeats": 1, "leave_out": 140}
    study = sm.evaluate(months(), MODEL, "5y", validation=validation, by="sex", **options)
    for own in validation:
        assert 0.75 < pick(study, "auc", validation=own, group="")[0] < 0.92
    age = pick(sm.roc(months(), "age", "5y", inference="none"), "auc")[0]
    quoted = re.search(r"Age alone has an AUC of ([\d.]+)", str(study))[1]
    assert float(quoted) == pytest.approx(age, abs=0.01)


def test_added_value_over_age_with_imputation(tmp_path):
    models = {"age": sm.Cox("1", time_scale="age"), "new": sm.Cox("log2(copper)", time_scale="age")}
    study = sm.evaluate(months(), models, "5y", impute=sm.Impute(m=3), inference="none", rng=1)
    assert study.claims().iloc[0][["measure", "finding"]].tolist() == ["likelihood_ratio", "better"]
    study.models["new"].save(tmp_path / "model.json", exact=True)
    loaded = sm.load_model(tmp_path / "model.json")
    assert 0.1 < loaded.risk({"age": 50, "copper": np.nan}, "5y").item() < 0.5
    others = months(PBC[::-4].assign(time=PBC["time"] + 1))
    held = sm.roc(others, loaded, "5y", impute=sm.Impute(m=3), inference="none", rng=1)
    assert 0.6 < pick(held, "auc")[0] < 0.9


def test_refusals():
    for formula in ("age + lbili", "rcs(age, 4)"):
        with pytest.raises(sm.InputError, match="'age' is the time_scale"):
            sm.Cox(formula, time_scale="age")
    with pytest.raises(sm.InputError, match="'age' is the time_scale"):
        sm.Cox("age", time_scale="AGE").fit(months())
    with pytest.raises(sm.InputError, match="time_varying does not work with time_scale"):
        sm.Cox("lbili", time_scale="age", time_varying={"lbili": "log"})
    with pytest.raises(sm.InputError, match="no time_scale"):
        sm.AutoCox("lbili", time_scale="age")
    with pytest.raises(sm.InputError, match="Give the cohort a time_unit"):
        MODEL.fit(months(time_unit=None))
    with pytest.raises(sm.InputError, match="Check time_unit"):
        MODEL.fit(months(time_unit="years"))
    with pytest.raises(sm.InputError, match="needs ages in years"):
        MODEL.fit(months(PBC.assign(age=PBC["age"] * 12)))
    assert ModelSettings().build(f"{TERMS}; time-scale=age") == MODEL


def test_a_start_from_a_subsample_changes_no_fit(flchain, monkeypatch):
    model = sm.Cox("flc", strata="sex", time_scale="age")
    plain = model.fit(flchain).table()
    monkeypatch.setattr("survmark.models.cox.hazard._FEWEST_THINNED", 100)
    assert model.fit(flchain).fitter.hazard._rough_start().any()
    pd.testing.assert_frame_equal(model.fit(flchain).table(), plain, rtol=1e-6)


def test_follow_up_from_birth_is_refused():
    dates = {"born": ["1950-02-03", "1961-04-05"], "seen": ["2020-01-20", "2021-03-14"]}
    data = pd.DataFrame(dates).assign(died=[1, 0])
    with pytest.raises(sm.InputError, match=r"start is 'born'.*time_scale"):
        sm.Cohort(data, start="born", time="seen", event="died")
    assert len(sm.Cohort(data, start="born", time="seen", event="died", accept="born")) == 2
