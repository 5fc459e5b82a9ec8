"""What the additive, AFT and proportional odds models all promise."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr
from support import cohort_of, random_columns, table_as_in_r

import survmark as sm
from survmark.data.sample import Sample

pytestmark = pytest.mark.filterwarnings("ignore:The additive hazards model gives")
KINDS = {
    "additive": sm.AdditiveHazards,
    "varying": partial(sm.AdditiveHazards, time_varying="x"),
    "weibull": sm.AFT,
    "lognormal": partial(sm.AFT, distribution="lognormal"),
    "loglogistic": partial(sm.AFT, distribution="loglogistic"),
    "odds": sm.ProportionalOdds,
}
every_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
DATA = random_columns(3, 120).assign(g=np.resize(["a", "b", "a", "b", "c"], 120))


def refit(model, data, counts):
    """Risks from counts in the data's own order."""
    sample = Sample.select(cohort_of(**data))
    forecast = model.prepare(sample).refit(np.asarray(counts, float)[None, sample.rows])
    assert not forecast.failed.any()
    return forecast.at(1.1).risk[0, np.argsort(sample.rows)]


@every_kind
def test_counts_are_repeated_rows(make):
    counts = np.random.default_rng(0).poisson(1, len(DATA))
    repeated = make("x + z + g").fit(cohort_of(**DATA.loc[DATA.index.repeat(counts)]))
    risks = refit(make("x + z + g"), DATA, counts)
    assert_allclose(risks, repeated.risk(DATA, 1.1)[:, 0], atol=1e-6)


@every_kind
def test_an_absent_level_drops_its_term(make):
    kept = DATA["g"] != "c"
    expected = make("x + g").fit(cohort_of(**DATA[kept])).risk(DATA[kept], 1.1)[:, 0]
    assert_allclose(refit(make("x + g"), DATA, kept)[kept], expected, atol=1e-6)


@every_kind
def test_order_and_units_do_not_matter(make):
    data = DATA.assign(w=1 + DATA["old"])
    other = data.assign(z=data.z * 1e5 + 3e6, x=data.x * 1e-6, w=data.w * 40, time=data.time * 1e4)
    one, two = (make("x + z").fit(cohort_of(**d)) for d in (data, other[::-1]))
    assert_allclose(one.risk(data, 1.1), two.risk(other, 1.1e4), atol=1e-6)
    assert one.table()["p_value"][0] == pytest.approx(two.table()["p_value"][0], rel=1e-3)


@every_kind
def test_robust_variance_is_the_infinitesimal_jackknife(make):
    data = random_columns(5, 30, tied=False).assign(w=np.resize([0.5, 1, 3], 30))

    def table(row=-1, factor=1.0):
        weights = data["w"] * np.where(data.index == row, factor, 1)
        return table_as_in_r(make("x + z").fit(cohort_of(**data.assign(w=weights))))

    slopes = [(table(i, 1.01)["estimate"] - table(i, 0.99)["estimate"]) / 0.02 for i in data.index]
    assert_allclose(table()["se"], np.sqrt(np.square(slopes).sum(axis=0)), rtol=1e-3)


@pytest.mark.parametrize(
    ("kind", "rule"),
    [
        ("additive", lambda b, m: 1 - np.exp(-np.maximum(b.H0 + b.horizon * m, 0))),
        ("varying", lambda b, m: 1 - np.exp(-(b.H0 + b.horizon * m + b["B[x]"] * 0.7))),
        ("weibull", lambda b, m: 1 - np.exp(-np.exp((np.log(2) - b.location + m) / b.scale))),
        ("lognormal", lambda b, m: ndtr((np.log(2) - b.location + m) / b.scale)),
        ("loglogistic", lambda b, m: expit((np.log(2) - b.location + m) / b.scale)),
        ("odds", lambda b, m: b.G * np.exp(m) / (1 + b.G * np.exp(m))),
    ],
)
def test_the_print_out_gives_the_risks(kind, rule):
    fitted = KINDS[kind]("x + z").fit(cohort_of(**DATA))
    lines = str(fitted).splitlines()
    score = eval(next(line for line in lines if line.startswith("M ="))[3:], {"x": 0.7, "z": -0.2})
    baseline = fitted.baseline(2).iloc[0]
    assert any(line.split() == [f"{value:.8g}" for value in baseline] for line in lines)
    risk = fitted.risk({"x": [0.7], "z": [-0.2]}, 2)[0, 0]
    assert rule(baseline, score) == pytest.approx(risk, abs=1e-7)


@every_kind
def test_collinearity_is_named(make):
    with pytest.raises(sm.InputError, match="'both' is collinear with 'x' and 'z'"):
        make("x + z + both").fit(cohort_of(**DATA, both=DATA.x - 2 * DATA.z))


@pytest.mark.parametrize("kind", ["weibull", "lognormal", "loglogistic", "odds"])
def test_separation_is_named(kind):
    safe = (DATA["event"] == 0) & (DATA.index % 2 == 0)
    with pytest.raises(sm.InputError, match="Separation: 'safe' separates"):
        KINDS[kind]("x + safe").fit(cohort_of(**DATA, safe=safe * 1))


@every_kind
def test_only_aft_refuses_a_time_of_zero(make):
    cohort = cohort_of(**DATA.assign(time=DATA["time"].mask(DATA.index == 6, 0.0)))
    if isinstance(make("x"), sm.AFT):
        with pytest.raises(sm.InputError, match="'time' is 0 in row 7"):
            make("x").fit(cohort)
    else:
        assert np.isfinite(make("x").fit(cohort).risk(DATA, [0.1, 1])).all()


@pytest.mark.parametrize("make", [sm.AdditiveHazards, sm.ProportionalOdds])
def test_a_model_without_terms_is_near_the_share_with_an_event(make):
    cohort = cohort_of(np.arange(1.0, 201), np.ones(200, int))
    assert_allclose(make("1").fit(cohort).risk(cohort, 50), 0.25, atol=0.002)


def test_settings_are_checked():
    with pytest.raises(sm.InputError, match="only name terms of the formula: x, z"):
        sm.AdditiveHazards("x + z", time_varying="age")
    with pytest.raises(sm.InputError, match="'weibull', 'lognormal', 'loglogistic'"):
        sm.AFT("x", "gamma")
    assert sm.AdditiveHazards("x * z", time_varying=["z:x", "x"]).time_varying == ("x", "x:z")


def test_additive_risks_are_ranked_before_they_are_bounded():
    cohort = cohort_of(**DATA.assign(x=DATA["x"].mask(DATA["time"] > 3, DATA["x"] - 4)))
    with pytest.warns(sm.SurvmarkWarning, match="risk below 0") as caught:
        result = sm.roc(cohort, {"model": sm.AdditiveHazards("x"), "x": "x"}, 1, n_resamples=20)
    assert len(caught) == 1
    model, marker = result.table().query("measure == 'auc'")["estimate"]
    assert model == marker


def test_proportional_odds_is_exact_beside_extreme_scores():
    data = random_columns(4, 60, tied=False).sort_values("time", ignore_index=True)
    data.loc[:2, ["x", "event"]] = [[90.0, 1], [89.5, 1], [40.0, 1]]
    fitted = sm.ProportionalOdds("x").fit(cohort_of(**data))
    relative, odds = np.exp(fitted.score(data)), 0.0
    for row in np.flatnonzero(data["event"]):
        odds += 1 / np.sum(1 / (1 / relative[row:] + odds))
    assert fitted.baseline(data["time"].max())["G"][0] == pytest.approx(odds, rel=1e-8)
