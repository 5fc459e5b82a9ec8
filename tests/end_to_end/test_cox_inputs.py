"""Awkward data and options for Cox models."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import cohort_of, random_columns

import survmark as sm
from survmark.data.sample import Sample


@pytest.fixture
def data():
    return random_columns(5, 200)


def test_collinear_terms_are_named(data):
    with pytest.raises(sm.InputError, match="'both' is collinear with 'x' and 'z'"):
        sm.Cox("x + z + both").fit(cohort_of(**data, both=data["x"] - 2 * data["z"]))


@pytest.mark.parametrize("n", [30, 2000, 200_000])
@pytest.mark.parametrize("kind", ["no events", "first events", "time itself"])
def test_separation_is_named(n, kind):
    data = random_columns(1, n, tied=False)
    rank = data["time"].rank()
    data.loc[rank <= 2, "event"] = 1
    flag = {
        "no events": data.index.isin(data[data["event"] == 0].nlargest(3, "time").index) * 1.0,
        "first events": (rank <= 2) * 1.0,
        "time itself": -data["time"],
    }[kind]
    with pytest.raises(sm.InputError, match=r"Separation: 'flag' separates"):
        sm.Cox("z + flag").fit(cohort_of(**data, flag=flag))


@pytest.mark.parametrize("n", [100, 20_000])
@pytest.mark.parametrize("kind", ["strong", "skewed", "rare"])
def test_strong_or_skewed_markers_raise_no_alarm(n, kind):
    rng = np.random.default_rng(n)
    normal = rng.normal(size=n)
    marker, slope = {
        "strong": (normal, 8.0),
        "skewed": (np.exp(2.5 * normal), 0.0),
        "rare": ((np.arange(n) < 4) * 1.0, 3.0),
    }[kind]
    time = rng.exponential(np.exp(-slope * marker - (kind == "skewed") * normal))
    (row,) = sm.Cox("m").fit(cohort_of(time, [1] * n, m=marker)).table().itertuples()
    assert row.lower > 0
    assert kind == "skewed" or abs(row.estimate - slope) < 4 * row.se


@pytest.mark.parametrize("n", [50, 3000, 30_000])
def test_a_near_miss_of_separation_has_its_finite_estimate(n):
    # The likelihood is about r / (2r + n) / (r + n) * r / (r + n), whose peak is at 1.618 n.
    flag = np.isin(np.arange(n), [0, 2]) * 1.0
    fitted = sm.Cox("flag").fit(cohort_of(np.arange(n), [1] * n, flag=flag))
    assert np.exp(fitted.table()["estimate"].item()) / n == pytest.approx(1.618, rel=0.07)


def test_ridge_takes_more_terms_than_events():
    rng = np.random.default_rng(2)
    markers = {f"m{j}": rng.normal(size=40) for j in range(60)}
    cohort = cohort_of(rng.exponential(np.exp(-2 * markers["m0"])), [0, 1] * 20, **markers)
    fitted = sm.Cox(" + ".join(markers), ridge=10).fit(cohort)
    assert fitted.table()["estimate"].idxmax() == 0
    assert "ridge penalty" in sm.diagnose(fitted).checks.notes[0]
    with pytest.raises(sm.InputError):
        sm.Cox(" + ".join(markers)).fit(cohort)


def test_an_unseen_category_or_stratum_is_named(data):
    cohort = cohort_of(**data, arm=["a", "b"] * 100)
    for model in (sm.Cox("x + arm"), sm.Cox("x", strata="arm")):
        with pytest.raises(sm.InputError, match="other"):
            model.fit(cohort).risk({"x": [0], "arm": ["other"]}, 1)


@pytest.mark.parametrize("shapes", [None, {"x": "log"}, {"x": "sqrt"}, {"x": [1]}])
def test_time_zero_and_events_in_everyone(data, shapes):
    data = data.assign(time=data["time"] - data["time"].min(), event=1)
    risk = sm.Cox("x", time_varying=shapes).fit(cohort_of(**data)).risk(data, 0)
    assert risk.mean() == pytest.approx((data["time"] == 0).mean(), abs=0.01)


def test_risks_can_be_rebuilt_from_the_printed_text(pbc):
    fitted = sm.Cox("age + log2(bili)").fit(pbc)
    text, rows = repr(fitted), pbc.data.head(20)
    names = {"age": rows["age"], "bili": rows["bili"], "log2": np.log2}
    score = eval(re.search("^M = (.*)", text, re.M)[1], names)
    survival = float(re.search(r"^ *2000 +(\S+)", text, re.M)[1])
    assert_allclose(fitted.risk(rows, 2000)[:, 0], 1 - survival ** np.exp(score), atol=1e-6)


def test_a_varying_score_follows_its_equation(data):
    fitted = sm.Cox("x + z", time_varying={"x": "log", "z": [1]}).fit(cohort_of(**data))
    lines = re.findall(r"M\(t\) = (.*), for (.*)", fitted.equation(10))
    for time in (0.5, 1, 2):
        names = {"x": data["x"], "z": data["z"], "log": np.log, "t": time}
        (score,) = (eval(text, names) for text, when in lines if eval(when, names))
        assert_allclose(fitted.score(data, time), score, atol=1e-7)
    with pytest.raises(sm.InputError, match="Give a horizon"):
        fitted.score(data)
    with pytest.raises(sm.InputError, match="constant effects"):
        fitted.ph_test()


def test_a_level_absent_from_a_resample_drops_its_term(data):
    data["arm"] = np.where(np.arange(200) % 25, "usual", "x-rare")
    sample = Sample.select(cohort_of(**data))
    usual = (data["arm"] == "usual").to_numpy()
    forecast = sm.Cox("x + arm").prepare(sample).refit(usual[None, sample.rows] * 1.0)
    expected = sm.Cox("x").fit(cohort_of(**data[usual])).risk(data.iloc[sample.rows], 1)
    assert not forecast.failed.any()
    assert_allclose(forecast.at(1).risk[0], expected[:, 0], atol=1e-6)


def test_a_stratum_has_no_risk_past_its_follow_up(data):
    data["site"] = np.where((data["time"] <= 1) & (np.arange(200) % 2 == 0), "short", "long")
    model, cohort = sm.Cox("x", strata="site"), cohort_of(**data)
    fitted = model.fit(cohort)
    with pytest.raises(sm.InputError, match=r"site = short, to about 1\).*accept=\['site'\]"):
        sm.roc(cohort, model, 2, inference="none")
    with pytest.warns(sm.SurvmarkWarning, match="site = short"):
        risks = fitted.risk(data, [1, 2])
    assert np.isnan(risks).tolist() == [[False, site == "short"] for site in data["site"]]
    short = fitted.risk(data[data["site"] == "short"], [1, 2], accept="site")
    assert_allclose(short[:, 1], short[:, 0])
    sm.roc(sm.Cohort(data, **cohort.settings(), accept="site"), model, 2, inference="none")


def test_a_category_without_competing_events_has_no_competing_hazard():
    data = random_columns(5, 300, competing=True)
    data["arm"] = np.where((data["event"] < 2) & (np.arange(300) % 3 == 0), "b", "a")
    with pytest.warns(sm.SurvmarkWarning, match=r"'arm\[b\]'.*finite limit"):
        fitted = sm.Cox("arm").fit(cohort_of(**data))
    times, new = np.unique(data["time"])[:10], {"arm": ["b"]}
    steps = np.diff(fitted.baseline(times)["H0 of the event"], prepend=0) * np.exp(
        fitted.score(new)
    )
    assert_allclose(fitted.risk(new, times)[0], 1 - np.cumprod(1 - steps), atol=1e-6)


def test_a_loaded_model_needs_its_cohort_for_residuals(data, tmp_path):
    cohort = cohort_of(**data)
    fitted = sm.Cox("x + z").fit(cohort)
    fitted.save(tmp_path / "model.json")
    loaded = sm.load_model(tmp_path / "model.json")
    for call in (loaded.residuals, loaded.ph_test, lambda cohort=None: sm.diagnose(loaded, cohort)):
        with pytest.raises(sm.InputError, match="holds no patient rows"):
            call()
        with pytest.raises(sm.InputError, match="not the one"):
            call(cohort=cohort_of(**data[1:]))
    assert_allclose(loaded.residuals("dfbeta", cohort), fitted.residuals("dfbeta"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ridge": -1}, "ridge is -1"),
        ({"ridge": float("nan")}, "ridge is nan"),
        ({"ridge": "1"}, "ridge is '1'"),
        ({"strata": ["x", "z"]}, "one column"),
        ({"ties": "exact"}, "ties is 'exact'"),
        ({"time_varying": "x"}, "must map terms"),
        ({"time_varying": {"y": "log"}}, "names 'y'.*'x', 'z'"),
        ({"time_varying": {"x + z": "log"}}, "must name a term"),
        ({"time_varying": {"x": "log", "`x`": "log"}}, "twice"),
        ({"time_varying": {"x": "cubic"}}, "has 'cubic'"),
        ({"time_varying": {"x": [2, 1]}}, "rising times"),
        ({"time_varying": {"x": [float("nan")]}}, "rising times"),
        ({"time_varying": {"x": []}}, "rising times"),
        ({"time_varying": {"x": [365]}}, "t > 365, which holds no event"),
    ],
)
def test_bad_options_are_refused(data, options, message):
    with pytest.raises(sm.InputError, match=message):
        sm.Cox("x + z", **options).fit(cohort_of(**data))


def test_a_function_of_time_under_competing_risks_has_a_limit():
    cohort = cohort_of(**random_columns(1, 12_000, competing=True, tied=False))
    with pytest.raises(sm.InputError, match="Give cut points"):
        sm.Cox("x", time_varying={"x": "log"}).fit(cohort)


def test_correlated_splines_of_skewed_markers_are_not_taken_for_separation():
    cohort = sm.Cohort(sm.load_dataset("flchain"), time="futime", event="death")
    formula = "age * log(kappa) + `lambda` + mgus + (sex + log(kappa)) * rcs(creatinine, 4)"
    assert (sm.Cox(formula).fit(cohort).table()["se"] > 0).all()


def test_one_patient_needs_no_lists(pbc):
    fitted = sm.Cox("age + sex").fit(pbc)
    row, expected = pbc.data.iloc[0], fitted.risk(pbc.data[:1], 1826).item()
    assert fitted.risk(row, 1826).item() == expected
    assert fitted.risk({"age": row["age"], "sex": row["sex"]}, 1826).item() == expected


def test_a_horizon_in_years_against_days_is_doubted(pbc):
    with pytest.warns(sm.SurvmarkWarning, match=r"every risk is 0.*use 1826\.25"):
        sm.Cox("age").fit(pbc).risk(pbc, 5)


def test_validation_on_the_fitting_rows_or_on_another_outcome_is_doubted(pbc):
    fitted = sm.Cox("age + chol").fit(pbc)
    complete = sm.Cohort(pbc.data.dropna(subset="chol"), **pbc.settings())
    with pytest.warns(sm.SurvmarkWarning, match="no external validation"):
        sm.roc(complete, fitted, 1826, inference="none")
    deaths = sm.Cohort(pbc.data, time="time", event="status", event_values=2, competing_values=1)
    with pytest.warns(sm.SurvmarkWarning, match="event_values 1, 2, but this cohort's are 2"):
        sm.roc(deaths, fitted, 1826, inference="none")
