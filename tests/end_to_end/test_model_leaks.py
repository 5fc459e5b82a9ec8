"""Read-backs of patients' values: each succeeds on an exact file, and fails on the default."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import cohort_of, random_columns

import survmark as sm
from survmark.data.round_numbers import roundest
from survmark.data.splines import anonymous_knots

pytestmark = pytest.mark.filterwarnings("ignore:The additive hazards model gives")

MODELS = {
    "cox": (sm.Cox("x + z"), False),
    "strata": (sm.Cox("x + z", strata="site"), False),
    "cut point": (sm.Cox("x + z", time_varying={"x": [1.5]}), False),
    "log time": (sm.Cox("x + z", time_varying={"x": "log"}), False),
    "competing": (sm.Cox("x + z"), True),
    "competing, all": (sm.Cox("x + z", strata="site", time_varying={"x": [1.5]}), True),
    "competing, log time": (sm.Cox("x + z", time_varying={"x": "log"}), True),
    "fine-gray": (sm.FineGray("x + z"), True),
    "odds": (sm.ProportionalOdds("x + z"), False),
    "additive": (sm.AdditiveHazards("x + z"), False),
    "aalen": (sm.AdditiveHazards("x + z", time_varying="x + z"), False),
    "aft": (sm.AFT("x + z"), False),
    "auto": (sm.AutoCox("x + z"), False),
}
# How far from exact a risk may be at a horizon, where it depends on more than sums of steps.
TOLERANCES = {"log time": 1e-5, "competing": 5e-4, "competing, all": 2e-3}
TOLERANCES |= {"competing, log time": 1e-2}
every_model = pytest.mark.parametrize("name", MODELS)


@pytest.fixture
def reloaded(tmp_path):
    def reload(fitted, *horizons, **options):
        fitted.save(tmp_path / "model.json", *horizons, **options)
        return sm.load_model(tmp_path / "model.json")

    return reload


def fit(name, *, tied=False, n=400):
    model, competing = MODELS[name]
    data = random_columns(1, n, competing=competing, tied=tied).assign(site=["a", "b"] * (n // 2))
    return model.fit(cohort_of(**data)), data


def numbers_in(text):
    return np.array(re.findall(r"(?<![\w.])-?\d+\.?\d*(?:e[-+]?\d+)?(?![\w.])", text), float)


def count_found(private, guesses, tolerance=1e-7):
    return int((np.abs(np.subtract.outer(np.ravel(private), guesses)) < tolerance).any(1).sum())


def scores_from_steps(steps):
    """A step is one over the sum of exp(M) at risk: two give that of those who left between."""
    with np.errstate(all="ignore"):
        return np.log(-np.diff(1 / steps[steps > 0]))


def cumulative(model, times):
    """What each of the model's baselines holds at these times, from its public table."""
    table = model.baseline(times)
    if "S0" in table:
        table["S0"] = -np.log(table["S0"])
    groups = table.groupby("stratum") if "stratum" in table else [(None, table)]
    kept = [name for name in table if name not in ("horizon", "stratum")]
    return [rows[name].to_numpy() for _, rows in groups for name in kept]


@pytest.mark.parametrize(("exact", "least", "most"), [(True, 50, 418), (False, 0, 0)])
def test_scores_of_pbc_from_the_steps(exact, least, most, pbc, reloaded):
    fitted = sm.Cox("age + edema + albumin + log2(bili)").fit(pbc)
    loaded = reloaded(fitted, [365, 1826], exact=exact)
    (hazard,) = cumulative(loaded, np.unique(loaded.fit.times))
    guesses = scores_from_steps(np.diff(hazard, prepend=0))
    assert least <= count_found(fitted.score(pbc), guesses) <= most


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("name", ["strata", "cut point", "competing", "fine-gray", "odds"])
def test_scores_from_the_steps_even_if_the_times_are_known(name, exact, reloaded):
    fitted, data = fit(name)
    loaded = reloaded(fitted, [1, 2], exact=exact)
    times = np.sort(data.query("event > 0 and time < 1.5")["time"])
    steps = [np.diff(values, prepend=0) for values in cumulative(loaded, times)]
    if name == "odds":  # a step is one over the sum of 1 / (exp(-M) + G), and G is small at first
        true = np.diff(cumulative(fitted, times)[0], prepend=0)
        found = count_found(1 / true, 1 / steps[0], 1e-6)
    else:
        guesses = np.concatenate([scores_from_steps(own[own > 1e-12]) for own in steps])
        found = count_found(fitted.score(data, 1), guesses)
    assert found > 20 if exact else found == 0


@pytest.mark.parametrize("exact", [True, False])
def test_rows_from_the_jumps_of_additive_hazards(exact, reloaded):
    """A jump is the inverse of X'X at risk, times the case's row, which then leaves X'X."""
    data = random_columns(2, 300, tied=False).sort_values("time").assign(event=1)
    loaded = reloaded(MODELS["aalen"][0].fit(cohort_of(**data)), exact=exact)
    rows = np.c_[np.ones(300), data[["x", "z"]]]
    gram, found = rows.T @ rows, 0  # which the file's means and covariances all but give
    jumps = np.diff(np.array(cumulative(loaded, data["time"][:200])), prepend=0).T
    for jump, row in zip(jumps, rows, strict=False):
        found += np.allclose(gram @ jump, row, atol=1e-3)
        gram -= np.outer(row, row)
    assert found == (200 if exact else 0)


@every_model
def test_no_time_or_value_of_a_patient_is_in_a_file_or_a_print_out(name, reloaded, tmp_path):
    fitted, data = fit(name)
    private = data[["time", "x", "z"]]
    reloaded(fitted, exact=True)
    assert count_found(private, numbers_in((tmp_path / "model.json").read_text()), 1e-9) > 0
    texts = [str(reloaded(fitted, [1, 2])), (tmp_path / "model.json").read_text(), str(fitted)]
    assert count_found(private, numbers_in(" ".join(texts)), 1e-8) == 0


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("aft", "competing, all")])
def test_ten_events_lie_between_stored_or_printed_times(name, tied, reloaded):
    fitted, data = fit(name, tied=tied)
    loaded = reloaded(fitted)
    sites = [data[data["site"] == site] for site in "ab"] if loaded.encoding.strata else [data]
    groups = [(cause + 1, rows) for cause in range(loaded.fit.n_causes) for rows in sites]
    for curve, (cause, rows) in zip(loaded.coarse.curves, groups, strict=True):
        times = rows["time"][rows["event"] == cause]
        for stored in (curve.times, loaded.coarse.exact_at):
            between = np.diff([0, *((times <= time + 1e-9).sum() for time in stored), len(times)])
            assert not ((between > 0) & (between < 10)).any()
    assert str(loaded).split("Risk by time")[1].split("\n\n")[0] in str(fitted)


@pytest.mark.filterwarnings("ignore:The horizon .* is past")
@pytest.mark.parametrize("tied", [False, True])
@every_model
def test_risks_are_exact_at_the_horizons_and_close_between(name, tied, reloaded):
    fitted, data = fit(name, tied=tied)
    loaded, between = reloaded(fitted, [0.7, 2.2]), [0.4, 1.2, 1.8, 3.0]
    tolerance = TOLERANCES.get(name, 1e-12) * (1 + 4 * (tied and name.startswith("competing")))
    assert_allclose(loaded.risk(data, [0.7, 2.2]), fitted.risk(data, [0.7, 2.2]), atol=tolerance)
    assert np.abs(loaded.risk(data, between) - fitted.risk(data, between)).mean() < 0.012


@pytest.mark.parametrize("name", ["cox", "competing", "odds", "aalen"])
def test_times_that_many_share_keep_their_steps(name, reloaded):
    model, competing = MODELS[name]
    data = random_columns(3, 2000, competing=competing)
    cut = data.assign(
        time=np.ceil(data["time"]).clip(upper=3), event=data["event"] * (data["time"] <= 3)
    )
    fitted, times = model.fit(cohort_of(**cut)), [0.5, 1, 1.5, 2, 2.9, 3]
    assert_allclose(reloaded(fitted).risk(data, times), fitted.risk(data, times), atol=1e-9)


@pytest.mark.parametrize("name", ["cox", "strata", "competing", "odds", "aalen"])
def test_horizons_around_one_event_do_not_give_its_step(name, reloaded):
    fitted, data = fit(name)
    time = np.sort(data.query("event == 1")["time"])[60]
    around = [time - 1e-5, time + 1e-5]
    with pytest.warns(sm.SurvmarkWarning, match=f"is interpolated at {around[1]}\\. So few"):
        loaded = reloaded(fitted, around)
    steps = [np.abs(np.diff(cumulative(model, around))).max() for model in (loaded, fitted)]
    assert steps[0] < steps[1] / 10
    assert_allclose(loaded.risk(data, around[0]), fitted.risk(data, around[0]), atol=5e-4)
    loaded = reloaded(fitted, [time + 1e-5, time + 2e-5])  # with no event between
    assert_allclose(loaded.risk(data, time + 2e-5), fitted.risk(data, time + 2e-5), atol=5e-4)


def test_horizons_do_not_part_neighbouring_events_of_a_stratum(reloaded):
    data = random_columns(1, 400, tied=False).assign(site="large")
    data.loc[:5, ["site", "time", "event"]] = [["small", t, 1] for t in (0.5, 1.5, 3, 4, 5, 6)]
    fitted = MODELS["strata"][0].fit(cohort_of(**data))
    with pytest.warns(sm.SurvmarkWarning, match=r"model, site = small is interpolated at 1\. "):
        loaded = reloaded(fitted, [1, 2])
    exact = np.isclose(cumulative(loaded, [1, 2]), cumulative(fitted, [1, 2]), 1e-9)
    assert exact.tolist() == [[True, True], [False, True]]


@pytest.mark.parametrize("name", ["cox", "strata", "competing", "additive"])
def test_a_dense_grid_of_horizons_gives_no_score(name, reloaded):
    fitted, data = fit(name)
    grid = np.arange(1, 400) / 200
    with pytest.warns(sm.SurvmarkWarning, match="is interpolated at"):
        loaded = reloaded(fitted, grid)

    def scores(model):
        steps = [np.diff(values, prepend=0) for values in cumulative(model, grid)]
        if name == "additive":  # between events, the slope is minus the mean score at risk
            sums = -steps[0] * 200 * (data["time"].to_numpy() > grid[:, None]).sum(axis=1)
            return np.r_[sums[:-1] - sums[1:], sums[:-2] - sums[2:]]
        return np.concatenate([scores_from_steps(own[own > 1e-12]) for own in steps])

    assert count_found(fitted.score(data), scores(fitted), 1e-9) > 10
    assert count_found(fitted.score(data), scores(loaded), 1e-9) == 0


@pytest.mark.filterwarnings("ignore:The competing cause")
def test_a_fit_too_wild_for_its_nodes_is_refused(reloaded):
    data = random_columns(1, 20, competing=True, tied=False)
    fitted = MODELS["competing, log time"][0].fit(cohort_of(**data))
    with pytest.raises(sm.InputError, match="would miss the risks at 2 by"):
        reloaded(fitted, 2)


def test_a_file_ends_at_a_horizon_that_only_one_event_follows(pbc, reloaded):
    loaded = reloaded(sm.Cox("age").fit(pbc), 4100)
    with pytest.raises(sm.InputError, match="usable range is 0 to 4100"):
        loaded.risk(pbc, 4200)


def test_the_last_subject_of_an_additive_model_leaves_no_drift(reloaded):
    data = random_columns(1, 200, tied=False)
    data.loc[0, ["time", "event"]] = 100, 0
    fitted = MODELS["additive"][0].fit(cohort_of(**data))

    def last_score(model):
        return -np.diff(model.baseline([50, 60])["H0"])[0] / 10

    assert last_score(reloaded(fitted, exact=True)) == pytest.approx(fitted.score(data)[0], rel=0.1)
    assert last_score(reloaded(fitted)) != pytest.approx(fitted.score(data)[0], rel=0.1)
    with pytest.warns(sm.SurvmarkWarning, match="interpolated at 50"):
        loaded = reloaded(fitted, [50, 60])
    assert last_score(loaded) != pytest.approx(fitted.score(data)[0], rel=0.1)


def test_a_study_gives_its_horizons_to_its_models(pbc, reloaded):
    study = sm.roc(pbc, {"m": sm.Cox("age + bili")}, [365, 1826], inference="none")
    fitted = study.models["m"]
    assert_allclose(reloaded(fitted).risk(pbc, [365, 1826]), fitted.risk(pbc, [365, 1826]), 1e-12)
    close = sm.roc(pbc, {"m": sm.Cox("age + bili")}, [1826, 1827], inference="none").models["m"]
    with pytest.warns(sm.SurvmarkWarning, match="the baseline is interpolated at 1827"):
        assert 1827 not in reloaded(close).coarse.exact_at
    assert re.search(r" 1826 [\d. ]+\n +1827 [\d. ]+\*\n", str(close))


def test_a_loaded_model_says_its_kind_and_cannot_be_made_more_exact(pbc, reloaded):
    fitted = sm.Cox("age").fit(pbc)
    exact = reloaded(fitted, exact=True)
    assert "exact file" in str(exact)
    assert "Loaded" not in str(fitted)
    coarse = reloaded(exact, 1826)
    assert "fit to share: its baseline is coarse, and interpolated except at 1000, 1826" in str(
        coarse
    )
    assert str(reloaded(fitted, 1826)) == str(coarse) == str(reloaded(coarse, 1826))
    with pytest.raises(sm.InputError, match="can be made no more exact"):
        reloaded(coarse, exact=True)
    with pytest.warns(sm.SurvmarkWarning, match="interpolated at 365.*loaded from holds no more"):
        assert str(reloaded(coarse, 365)) == str(coarse)
    with pytest.raises(sm.InputError, match="past the follow-up"):
        reloaded(fitted, 5000, exact=True)
    with pytest.raises(sm.InputError, match="True or False"):
        reloaded(fitted, exact="no")


def test_the_mean_of_a_product_would_give_a_lone_subjects_value(reloaded, tmp_path):
    data = random_columns(1, tied=False).assign(kind=["rare"] + ["common"] * 149)
    fitted = sm.Cox("x * kind", ridge=1).fit(cohort_of(**data))
    reloaded(fitted, exact=True)
    columns = json.loads((tmp_path / "model.json").read_text())["design"]["columns"]
    assert columns["x:kind[rare]"]["mean"] * 150 == pytest.approx(data["x"][0])
    for model in (fitted, pickle.loads(pickle.dumps(fitted)), reloaded(fitted, exact=True)):
        with pytest.raises(sm.InputError, match=r"stand apart by 'kind = rare'.*Merge"):
            reloaded(model)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (sm.Cox("x + C(kind, ref='rare')", ridge=1), "kind = rare"),
        (sm.Cox("x", strata="kind"), "kind = rare"),
        (sm.Cox("x + I(kind == 'a')"), "kind = rare"),
        (sm.Cox("x + flag", ridge=1), "the term flag"),
        (sm.Cox("x + cut(row, [1])", ridge=1), "row = <=1"),
        (sm.Cox("C(half) * C(other)", ridge=1), "the term C(half):C(other)"),
    ],
    ids=str,
)
def test_groups_of_one_or_two_are_refused(model, named, reloaded):
    row = np.arange(150)
    data = random_columns(1).assign(kind=["rare"] * 2 + ["a", "b"] * 74, flag=row == 7, row=row)
    data = data.assign(half=row < 75, other=(row < 30) | (row > 75))
    with pytest.raises(sm.InputError, match=re.escape(named)):
        reloaded(model.fit(cohort_of(**data)))


@pytest.mark.parametrize("n", [12, 21, 60, 99, 101])
@pytest.mark.parametrize("k", [3, 4, 5])
def test_no_knot_is_one_subjects_value(n, k):
    for values in (np.random.default_rng(n).lognormal(size=n), np.arange(n) * 1.0):
        knots = anonymous_knots(values, k)
        assert count_found(values, knots) == 0
        assert (np.diff(knots) > 0).all()
        assert_allclose(anonymous_knots(values * 17.1 + 3, k), knots * 17.1 + 3)


def test_knots_by_hand():
    values = np.array([*range(1, 5), 6, 11, *range(12, 26)], float)  # the 5th smallest is 6
    assert_allclose(anonymous_knots(values, 3), [(4 + 6 + 11) / 3, 15.5, 21.5])


def test_round_numbers_by_hand():
    windows = [(4795, 4986), (41, 59), (0.31, 0.39), (-7, -4), (-1, 3), (0.3, 0.3), (991, 1204)]
    assert [roundest(*window) for window in windows] == [4800, 50, 0.35, -5, 0, 0.3, 1000]


@every_model
def test_a_pickle_holds_no_table(name, reloaded):
    model, competing = MODELS[name]
    data = random_columns(1, competing=competing, tied=False)
    cohort = cohort_of(**data, site=["a", "b"] * 75, note="private note")
    fitted = model.fit(cohort)
    fitted.risk(data.assign(site="a"), 1)  # fills its caches
    content = pickle.dumps(fitted)
    assert b"private note" not in content
    assert not any(np.float64(value).tobytes() in content for value in data["x"])
    copy = pickle.loads(content)
    pd.testing.assert_frame_equal(copy.predict(cohort, 1), fitted.predict(cohort, 1))
    assert str(reloaded(copy)) == str(reloaded(fitted))
    if name in ("cox", "auto"):
        with pytest.raises(sm.InputError, match="as cohort="):
            copy.residuals()
        assert_allclose(copy.residuals(cohort=cohort), fitted.residuals())


def test_a_study_with_a_search_can_be_pickled(pbc):
    study = sm.roc(pbc, {"auto": sm.AutoCox("age + bili")}, 1826, n_resamples=20, rng=1)
    assert study.models["auto"].formula == "age + log(bili)"
    copy = pickle.loads(pickle.dumps(study))
    pd.testing.assert_frame_equal(copy.selection("auto"), study.selection("auto"))
