"""Everything takes late entry or refuses it by name, and what takes it has the usual properties."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import pick, random_columns

import survmark as sm
from survmark.analyses.catalogue import CATALOGUE, Entry
from survmark.cli import main
from survmark.data.panels import columns_in_a_role
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample
from survmark.measures.auc import Auc
from survmark.measures.brier import Brier
from survmark.measures.cumulative import CumulativeRoc
from survmark.measures.outcomes import Outcomes, Weights
from survmark.models.regression.model import Model

POINT, RISKS = {"inference": "none"}, [sm.Risk("old"), sm.Risk("new")]
PAPER = sm.Published("0.8 * x + 0.5 * z", {1: 0.6})
pytestmark = pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning")


def table(seed=0, n=300, *, competing=False):
    """Tied times, with entries that tie with them and with the horizon of 1."""
    data, rng = random_columns(seed, n, competing=competing), np.random.default_rng(seed + 99)
    data = data.assign(
        entry=rng.integers(-2, 7, n).clip(0) / 5,
        w=rng.integers(1, 4, n),
        site=rng.integers(6, size=n),
        half=rng.integers(2, size=n),
        gappy=np.where(rng.random(n) < 0.2, np.nan, data["x"]),
    )
    return data.query("entry < time").reset_index(drop=True)


def late(data=None, entry="entry", **settings):
    data = table() if data is None else data
    causes = {"event_values": 1, "competing_values": 2 if 2 in set(data["event"]) else None}
    return sm.Cohort(data, time="time", event="event", entry=entry, **causes | settings)


def drawn(n, seed, link=0.0):
    """A cohort in which `x` has a true AUC of 0.785 by time 1, and entry may depend on it."""
    rng = np.random.default_rng(seed)
    x, noise, other = rng.normal(size=(3, n))
    time = rng.exponential(2.5 * np.exp(-x))
    entry = (0.3 + 0.3 * (link * x + np.sqrt(1 - link**2) * other)).clip(0, 0.95)
    lost = entry + rng.exponential(3, n)
    columns = {"time": np.minimum(time, lost), "event": 1 * (time < lost), "entry": entry}
    return pd.DataFrame(columns | {"x": x, "noise": noise}).query("entry < time")


def fit(model):
    return lambda cohort: model.fit(cohort).risk(cohort, 1)


def run(analysis, scores=RISKS, **settings):
    return lambda cohort: analysis(cohort, scores, 1, **POINT | settings).table()["estimate"]


def by_estimator(cohort):
    class Learner:
        def fit(self, x, y):
            return self

        def predict(self, x):
            return np.asarray(x)[:, 0]

    return sm.Estimator(Learner(), "x").fit(cohort)


def controls_drawn(cohort):
    data = cohort.data.assign(drawn=(cohort.data.index % 2 == 0) & (cohort.data["time"] <= 3))
    return sm.nested_case_control_weights(late(data, cohort.entry_name), "drawn")


TAKEN = {
    "Cox": fit(sm.Cox("x + z")),
    "Cox with strata": fit(sm.Cox("x", strata="half", ties="breslow")),
    "Cox with a ridge": fit(sm.Cox("x + z", ridge=5)),
    "Cox until": fit(sm.Cox("x", until=1)),
    "Cox over time": fit(sm.Cox("x", time_varying={"x": [0.7]})),
    "AutoCox": fit(sm.AutoCox("x + z")),
    "LassoCox": fit(sm.LassoCox("z", ["x", "old"], penalty=0.01)),
    "Updated": lambda cohort: sm.Updated(PAPER, add="old").fit(cohort).steps()["statistic"],
    "Published": run(sm.calibration, PAPER),
    "diagnose": lambda cohort: sm.diagnose(sm.Cox("x + z"), cohort).table()["p_value"],
    "roc": run(sm.roc, youden=True),
    "roc by ipcw": run(sm.roc, method="ipcw", inference="influence"),
    "concordance": run(sm.concordance),
    "brier": run(sm.brier),
    "calibration": run(sm.calibration),
    "net_benefit": run(sm.net_benefit),
    "reclassification": run(sm.reclassification, thresholds=0.4),
    "reclassification by ipcw": run(sm.reclassification, method="ipcw"),
    "evaluate": run(sm.evaluate),
    "screen": run(sm.screen, ["x", "gappy"]),
    "screen with adjust_for": run(sm.screen, ["x"], adjust_for="z"),
    "nested_case_control_weights": controls_drawn,
}
REFUSED = {
    "FineGray": fit(sm.FineGray("x")),
    "AFT": fit(sm.AFT("x")),
    "AdditiveHazards": fit(sm.AdditiveHazards("x")),
    "ProportionalOdds": run(sm.roc, sm.ProportionalOdds("x")),
    "MaxAuc": fit(sm.MaxAuc("x + z", 1)),
    "Estimator": by_estimator,
    "Updated is a Fine-Gray": lambda _: sm.Updated(PAPER).fit(late(table(competing=True))),
    "AFT, fitted without entry": lambda c: run(sm.roc, sm.AFT("x").fit(late(entry=None)))(c),
    "Imputation": run(sm.roc, sm.Cox("gappy"), impute=True),
    "Imputation, in a fit": lambda cohort: sm.Cox("gappy").fit(cohort, impute=True),
    **{f"{name!r}": run(sm.roc, method=name) for name in ("km", "nne", "conditional")},
    "'km', in calibration": run(sm.calibration, method="km"),
    "'km', in net benefit": run(sm.net_benefit, method="km"),
    "'km', in the NRI": run(sm.evaluate, nri_method="km", thresholds=0.4),
    "'prospective'": run(sm.reclassification, method="prospective"),
    "'conditional', in a screen": run(sm.screen, ["x"], method="conditional", adjust_for="z"),
    "span": run(sm.roc, span=0.1),
    "censoring": run(sm.brier, censoring="z"),
    "estimators='classical'": run(sm.evaluate, estimators="classical"),
    "definition='incident/dynamic'": run(sm.roc, definition="incident/dynamic"),
    "covariate_roc": lambda cohort: sm.covariate_roc(cohort, "x", 1, covariates="z"),
    "Power from a pilot": lambda c: sm.power(c, [sm.Cox("z"), sm.Cox("z + x")], 1),
}


@pytest.mark.parametrize("name", TAKEN)
def test_it_is_taken_and_at_zero_changes_no_bit(name):
    ignoring = np.asarray(TAKEN[name](late(entry=None)))
    np.testing.assert_array_equal(TAKEN[name](late(table().assign(entry=0))), ignoring)
    taking = np.asarray(TAKEN[name](late()))
    assert np.isfinite(taking).all()
    assert taking.shape != ignoring.shape or not np.allclose(taking, ignoring, rtol=1e-3)


@pytest.mark.parametrize("name", REFUSED)
def test_it_is_refused_by_name(name):
    with pytest.raises(sm.InputError, match=f"{re.escape(name.split(',')[0])}.* late entry"):
        REFUSED[name](late())


def test_every_model_is_listed_and_new_models_and_measures_refuse(monkeypatch):
    public = [getattr(sm, name) for name in sm.__all__]
    models = {one.__name__ for one in public if isinstance(one, type) and issubclass(one, Model)}
    assert models <= TAKEN.keys() | REFUSED.keys()
    with pytest.raises(sm.InputError, match="Mine cannot take"):
        type("Mine", (sm.Cox,), {})("x").fit(late())
    monkeypatch.setitem(CATALOGUE, "mine", Entry(type("Mine", (Brier,), {"takes_entry": False})))
    with pytest.raises(sm.InputError, match="The measure 'brier' cannot take"):
        run(sm.evaluate)(late())


def test_entry_at_zero_changes_no_resample():
    models, data = [sm.Cox("z"), sm.Cox("z + x")], table(competing=True).assign(entry=0)
    with_entry, without = (
        sm.evaluate(late(data, entry), models, 1, n_resamples=8, rng=1) for entry in ("entry", None)
    )
    pd.testing.assert_frame_equal(with_entry.table(), without.table(), check_exact=True)
    assert with_entry.notes == without.notes


@pytest.mark.parametrize("competing", [False, True])
def test_row_order_blocks_and_units_change_nothing(competing):
    data, scores = table(competing=competing), [sm.Cox("z"), sm.Cox("z + x")]
    settings = {"n_resamples": 6, "rng": 1, "thresholds": 0.4}
    first = sm.evaluate(late(data, weights="w"), scores, 1, **settings).table()
    data = data.sample(frac=1, random_state=0).assign(
        time=lambda d: d["time"] * 0.7 + 70 - 70, entry=lambda d: d["entry"] * 0.7
    )
    second = sm.evaluate(late(data, weights="w"), scores, 0.7, block_size=1, **settings).table()
    pd.testing.assert_frame_equal(first[["estimate", "se"]], second[["estimate", "se"]], rtol=1e-7)


def test_weights_are_repeated_rows():
    data = table(competing=True)
    repeated = data.loc[data.index.repeat(data["w"])]
    weighted, plain = (
        sm.evaluate(cohort, RISKS, 1, **POINT).table()
        for cohort in (late(data, weights="w"), late(repeated, accept=list(data)))
    )
    exact = plain["method"].isin(["ipcw", "uno", "harrell"])
    np.testing.assert_allclose(weighted["estimate"][exact], plain["estimate"][exact], rtol=1e-9)
    near = plain["measure"].isin(["auc", "brier", "oe_ratio", "idi"])  # the ridge is on subjects
    np.testing.assert_allclose(weighted["estimate"][near], plain["estimate"][near], atol=0.01)


@pytest.mark.parametrize("measure", [Auc(CumulativeRoc("ipcw")), Brier("ipcw")])
def test_influence_is_the_derivative_in_each_weight(measure):
    sample = Sample.select(late(table(n=120, competing=True), weights="w"))
    n, risk = len(sample), sample.column("new")[None]
    prediction = Forecast(n, risk, lambda _: risk).at(1)
    at_one, moved = (
        Outcomes(Weights(sample, counts, n), 1) for counts in (sample.ones(), 1 + 1e-6 * np.eye(n))
    )
    slopes = (measure.compute(moved, [prediction]) - measure.compute(at_one, [prediction])) / 1e-6
    influence = measure.influence(at_one, prediction) * np.sqrt(1 - 1 / n)
    np.testing.assert_allclose(influence, slopes.T, atol=1e-6)


def test_the_default_holds_when_entry_depends_on_the_score():
    for link, off in ((0.0, 0.0), (0.5, -0.08)):
        study = sm.evaluate(late(drawn(12_000, 1, link)), "x", 1, **POINT)
        assert pick(study, "auc", method="completed")[0] == pytest.approx(0.785, abs=0.02)
        assert pick(study, "auc", method="ipcw")[0] == pytest.approx(0.785 + off, abs=0.03)
        assert ("Entry or dropout depends on 'x'" in str(study)) == bool(link)
    result = sm.roc(late(drawn(2000, 1, 0.5)), "x", 1, method="ipcw", **POINT)
    assert "Entry or dropout depends on 'x'" in result.warnings[0]


def test_every_validation_with_subgroups_and_clusters():
    cohort = late(table(n=500, competing=True), cluster="site")
    settings = {"n_resamples": 6, "rng": 1, "by": "half", "folds": 3, "repeats": 1}
    kinds = ["optimism", "cv", "jackknife"]
    study = sm.evaluate(cohort, sm.Cox("x + z"), 1, validation=kinds, leave_out="site", **settings)
    one_out = sm.roc(late(), sm.Cox("x + z"), 1, validation="jackknife", n_resamples=5, **POINT)
    aucs = study.table().query("measure == 'auc' and held_out == ''")["estimate"]
    assert set(kinds) <= set(study.table()["validation"])
    assert 0.6 < min(*aucs, *pick(one_out, "auc")) <= max(*aucs, *pick(one_out, "auc")) < 0.9


@pytest.mark.parametrize("competing", [False, True])
def test_follow_up_cut_into_two_rows_gives_the_same_model(competing):
    data, model = table(competing=competing).assign(entry=0.0), sm.Cox("x + z", strata="half")
    cut = (data["time"] > 0.6) & (data.index % 3 > 0)
    parts = [data[~cut], data[cut].assign(time=0.6, event=0), data[cut].assign(entry=0.6)]
    whole, split = (
        model.fit(late(own, accept=list(data)))
        for own in (data, pd.concat(parts, ignore_index=True))
    )
    pd.testing.assert_frame_equal(whole.table(), split.table(), rtol=1e-6)
    pd.testing.assert_frame_equal(*(one.risk_interval(data[:5], 1) for one in (whole, split)))


def test_the_age_scale_counts_from_the_age_at_entry():
    data = table().assign(age=lambda d: 50 + d.index % 4)
    moved = data.assign(age=data["age"] + data["entry"], time=data["time"] - data["entry"])
    ours, theirs = (
        sm.Cox("x", time_scale="age").fit(late(own, entry, time_unit="years")).table()
        for own, entry in ((data, "entry"), (moved, None))
    )
    pd.testing.assert_frame_equal(ours, theirs)


def test_an_update_expects_events_only_after_entry():
    original = sm.Cox("x").fit(late(drawn(8000, 1)))
    level = sm.Updated(original).fit(late(drawn(4000, 2))).steps()["estimate"][0]
    assert level == pytest.approx(1, abs=0.08)


def test_controls_are_drawn_from_those_who_have_entered():
    # The case at 2 has two others at risk, and the case at 5 has three.
    data = {"entry": [0, 0, 2, 1, 3], "time": [2, 6, 7, 5, 8], "event": [1, 0, 0, 1, 0], "x": 0}
    cohort = late(pd.DataFrame(data).assign(drawn=[0, 1, 1, 0, 0]))
    for settings in ({}, {"caliper": {"x": 1}}):
        weights = sm.nested_case_control_weights(cohort, "drawn", **settings)
        assert weights.tolist() == pytest.approx([1, 1.5, 3, 1, 0])


def test_a_lone_early_event_is_passed_over_and_warned_of(tmp_path):
    data = table().query("entry > 0").reset_index(drop=True)
    lone = pd.concat([data, data[:1].assign(entry=0, time=0.1, event=1)], ignore_index=True)
    with_it, without = (sm.roc(late(own), "x", 1, method="ipcw", **POINT) for own in (lone, data))
    assert pick(with_it, "auc") == pytest.approx(pick(without, "auc"))
    assert "1 event falls while under 10 subjects are at risk" in str(with_it.warnings)
    assert "under 10 subjects have entered until about time 0.2" in str(without.warnings)
    assert not sm.roc(late(), "x", 1, **POINT).warnings
    with pytest.raises(sm.InputError, match="under 3 subjects have entered"):
        sm.Cox("x").fit(late(lone)).save(tmp_path / "model.json")


def test_a_saved_model_knows_its_entry(tmp_path):
    fitted = sm.Cox("x + z").fit(late())
    for exact in (False, True):
        fitted.save(tmp_path / "model.json", horizons=1, exact=exact)
        loaded = sm.load_model(tmp_path / "model.json")
        np.testing.assert_allclose(loaded.risk(table(), 1), fitted.risk(table(), 1))
    saved = json.loads((tmp_path / "model.json").read_text())["cohort"]
    assert saved["settings"]["entry"] == "entry"
    assert saved["event_counts"][0]["at_risk"][0] == (table()["entry"] == 0).sum()
    assert late().fingerprint([]) != late(entry=None).fingerprint([])
    assert "entry" in columns_in_a_role(late())


@pytest.mark.parametrize(
    ("value", "fault"),
    [(np.nan, "is missing"), (-1, "is negative"), (5, "is after the end"), (4 - 1e-12, "equals")],
)
def test_impossible_entries(value, fault):
    data = pd.DataFrame({"entry": [0, 1, value], "time": [0, 3, 4], "event": 1, "w": [1, 1, 0]})
    with pytest.raises(sm.InputError, match=f"Column 'entry' {fault}.* row"):
        late(data)
    assert len(Sample.select(late(data, weights="w"))) == 2


def dated():
    data, day = table(), pd.Timedelta(days=500)
    start = pd.Timestamp("2001-01-13") + pd.to_timedelta(data.index, "D")
    dates = {"enrolled": data["entry"], "last_seen": data["time"]}
    dates = {name: (start + own * day).dt.round("D") for name, own in dates.items()}
    return data[["event", "x"]].assign(index_date=start, **dates)


def test_entry_as_a_date():
    cohort = sm.Cohort(dated(), **sm.check(dated()).settings())
    assert (cohort.start_name, cohort.entry_name) == ("index_date", "enrolled")
    np.testing.assert_allclose(cohort.entry, 500 * table()["entry"])
    with pytest.raises(sm.InputError, match="'enrolled' is before 'index_date'"):
        sm.Cohort(dated().assign(enrolled=pd.Timestamp("2001-03-01")), **cohort.settings())
    with pytest.raises(sm.InputError, match="entry column 'enrolled' holds dates"):
        late(dated().assign(time=1000), "enrolled")


def test_from_check_to_the_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = table()[["entry", "time", "event", "x"]]
    wrong = sm.check(data.assign(entry=data["entry"].mask(data.index == 3, 50))).table()
    assert "is after the end of follow-up" in wrong["problem"][0]
    data.to_csv("registry.csv", index=False)
    assert main(["check", "registry.csv", "--out", "analysis.toml"]) == 0
    assert main(["run", "analysis.toml", "--resamples", "5", "--out", "results"]) == 0
    assert 'entry = "entry"' in Path("results/analysis.toml").read_text()
    assert "entered late (entry)" in " ".join(capsys.readouterr().out.split())
    assert "left truncation" in Path("results/report.html").read_text(encoding="utf-8")


def test_numbers_at_risk():
    data = table()
    groups = sm.roc(late(), "x", 1, **POINT)._findings.risk_groups("x", 1.0)
    at_risk = sum(groups.at_risk(np.array([0.0, 1.0])).values())
    assert at_risk.tolist() == [sum(data["entry"] == 0), len(data.query("entry < 1 <= time"))]


@pytest.mark.parametrize("ratio", [7, 12, 365.25])
def test_entry_in_a_larger_unit_is_refused(ratio):
    data = table().assign(larger=lambda own: own["entry"] / ratio)
    outcome = {"time": "time", "event": "event", "entry": "larger"}
    with pytest.raises(sm.InputError, match="'larger' seems to be in a larger unit"):
        sm.Cohort(data, **outcome)
    assert sm.Cohort(data, **outcome, accept="larger").enters_late


@pytest.mark.parametrize("longest", [0.001, 0.03, 0.3, 3])
def test_a_short_delay_is_not_taken_for_another_unit(longest):
    for rng in map(np.random.default_rng, range(5)):
        entry, time = rng.uniform(0, longest, 500), rng.weibull(rng.uniform(0.5, 3), 500)
        data = pd.DataFrame({"entry": entry, "time": time, "dead": 1})[entry < time]
        assert sm.Cohort(data, time="time", event="dead", entry="entry").enters_late


def test_entry_on_the_day_of_a_start_with_a_time_of_day_is_zero():
    data = {
        "diagnosed": ["2020-01-01 09:00", "2020-01-01 12:00"],
        "enrolled": ["2020-01-01 00:00", "2020-01-03 00:00"],
        "ended": ["2020-03-01 00:00", "2020-04-01 00:00"],
        "dead": [1, 0],
    }
    dated = sm.Cohort(data, start="diagnosed", entry="enrolled", time="ended", event="dead")
    assert dated.entry.tolist() == [0, 1.5]


def test_the_flow_diagram_accounts_for_those_yet_to_enter():
    data = table()
    late = sm.Cohort(data, time="time", event="event", entry="entry")
    blocks = sm.evaluate(late, "x", 1, **POINT)._report().blocks
    (flow,) = (one for one in blocks if getattr(one, "name", "") == "flow")
    fates = flow.draw.args[0][-1][1]
    assert sum(map(int, re.findall(r": (\d+)", fates))) == len(data)


def test_a_pilot_refuses_the_age_scale_by_name():
    data = table().assign(age=lambda own: 50 + own.index % 9)
    pilot = sm.Cohort(data, time="time", event="event", time_unit="years")
    with pytest.raises(sm.InputError, match="no model with a time_scale"):
        sm.power(pilot, [sm.Cox(terms, time_scale="age") for terms in ("z", "z + x")], 1, n=99)


def test_on_the_age_scale_rounding_leaves_no_risk_just_under_one():
    """Its log(-log(1 - risk)) would be rounding error, and would move the calibration slope."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"time": rng.exponential(1, 60), "event": rng.choice([1] * 9 + [2], 60)})
    data = data.assign(age=rng.uniform(40, 80, 60), x=rng.normal(size=60))
    cohort = sm.Cohort(
        data, time="time", event="event", event_values=1, competing_values=2, time_unit="years"
    )
    risk = sm.Cox("x", time_scale="age").fit(cohort).risk(data, 2)
    assert set(risk[risk > 1 - 1e-12]) == {1.0}
