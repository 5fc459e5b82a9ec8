"""Nomograms and points scores, and their section of the report."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import cohort_of, pick, random_columns, stored

import survmark as sm
from survmark.report.document import Paragraph, Plot, Table
from survmark.report.topics import bedside
from survmark.report.view import View

NONE = {"inference": "none"}
DATA = random_columns(1, 300).assign(site=["a", "b", "c"] * 100)
COHORT = cohort_of(**DATA)
COMPETING = cohort_of(**random_columns(1, 300, competing=True))


def section(cohort, scores, horizons=1, **options):
    study = sm.evaluate(cohort, scores, horizons, rng=1, **NONE | options)
    return study, bedside.blocks(View.of(study._findings))


def test_the_nomogram_s_points_against_r(pbc):
    table = sm.Cox("age + edema + albumin + log2(bili)").fit(pbc).nomogram().table()
    expected = list(stored("bedside.json")["nomogram_points"].values())
    assert_allclose(table.groupby("variable", sort=False)["points"].max(), expected, 0, 1e-6)


@pytest.mark.parametrize(
    "model",
    [
        sm.Cox("rcs(x, 4) * site + I(z^2) + offset(z / 2)"),
        sm.Cox("x * site + z", strata="side"),
        sm.AFT("x * site + z", "lognormal"),
        sm.ProportionalOdds("x * site + z"),
    ],
    ids=["spline", "strata", "aft", "odds"],
)
def test_reading_the_nomogram_gives_the_risk(model):
    fitted = model.fit(cohort_of(**DATA, side=["l", "r"] * 150))
    nomogram = fitted.nomogram(1, ranges={"x": (-2, 2)})
    table = nomogram.table().astype({"value": float})
    x, z = table.query("variable == 'x'"), table.query("variable == 'z'")
    marks = x.merge(z, "cross", suffixes=("_x", "_z"))
    patients = {"x": marks["value_x"], "z": marks["value_z"], "side": "l"}
    patients = pd.DataFrame(patients).assign(site=marks["scale_x"].str.extract("site:.(.)")[0])
    totals = marks["points_x"] + marks["points_z"]
    line = np.polyfit(totals, fitted.score(patients), 1)
    assert_allclose(np.polyval(line, totals), fitted.score(patients), atol=1e-9)
    assert (table["points"].min(), table["points"].max()) == pytest.approx((0, 100))
    grid = pd.DataFrame({"x": np.linspace(-2, 2, 500), "z": 0, "site": "a", "side": "l"})
    scores, risks = fitted.score(grid), fitted.risk(grid, 1)[:, 0]
    ticks = [(float(text[:-1]) / 100, total) for text, total in nomogram.scales.risks[0].ticks]
    wanted, totals = np.array([tick for tick in ticks if risks.min() < tick[0] < risks.max()]).T
    assert_allclose(
        np.interp(np.polyval(line, totals), np.sort(scores), np.sort(risks)), wanted, 1e-3
    )


def test_points_by_hand():
    """Offsets fix the effects: 0, 1 and 2.6 for the grade, and 0.7 from an age of 60."""
    data = DATA.assign(grade=[0, 1, 2.6] * 100, age=np.linspace(30, 90, 300))
    fitted = sm.Cox("offset(grade) + offset(0.7 * (age >= 60))").fit(cohort_of(**data))
    points = fitted.points(max_points=5)  # a point is 0.52
    assert points.table().to_numpy().tolist() == [
        ["grade", "0", 0], ["grade", "1", 2], ["grade", "2.6", 5],
        ["age", "<60", 0], ["age", "≥60", 1],
    ]  # fmt: skip
    patients = {"grade": [0, 1, 2.6, None], "age": [59.9, 60, 80, 50]}
    assert_array_equal(points.score(patients), [0, 3, 6, np.nan])
    lost = (1 - 2 * 0.52) / 3 + (0.7 - 0.52) / 2  # on average, in rounding
    lowest = -np.log1p(-fitted.risk({"grade": 0, "age": 50}, 1).item())
    risks = 1 - np.exp(-lowest * np.exp(lost + 0.52 * np.arange(7)))
    assert_allclose(points.risks(1)["risk"], risks)
    assert_allclose(points.risk(patients, 1)[:3, 0], risks[[0, 3, 6]])


def test_the_printed_bands_give_the_totals(pbc):
    formula = "rcs(age, 3) + log(bili) * sex + cut(albumin, [3, 3.5]) + I(10 < protime <= 11)"
    points, data = sm.Cox(formula).fit(pbc).points(), pbc.data.dropna(subset="protime")
    totals = np.zeros(len(data))
    for names, values, worth in points.table().to_numpy():
        tests = []
        for name, text in zip(names.split("; "), values.split("; "), strict=True):
            parts = text.replace("≥", ">=").replace("≤", "<=").split(" to ")
            signed = [p if p[0] in "<>" else (">=", "<=")[k] + p for k, p in enumerate(parts)]
            tests += [f"sex == '{text}'"] if name == "sex" else [name + p for p in signed]
        totals += worth * data.eval(" and ".join(tests).replace("protime>=any", "protime > 0"))
    assert_array_equal(points.score(data), totals)


@pytest.mark.parametrize(
    ("model", "cohort"),
    [
        (sm.Cox("x * z"), COHORT),
        (sm.Cox("x + z", strata="site"), cohort_of(**DATA, w=1 + DATA.index % 3)),
        (sm.FineGray("x + z"), COMPETING),
        (sm.AFT("x + z"), COHORT),
        (sm.Updated(sm.Published("x", {1: 0.7}), add="z"), COHORT),
    ],
    ids=["interaction", "strata", "fine-gray", "aft", "updated"],
)
def test_points_are_a_score_that_is_refitted(model, cohort):
    fitted = model.fit(cohort)
    points = pickle.loads(pickle.dumps(fitted.points()))
    assert np.abs(points.risk(cohort, 1) - fitted.risk(cohort, 1)).mean() < 0.07
    as_column = sm.brier(cohort, sm.Risk(points.risk(cohort, 1)[:, 0]), 1, **NONE)
    result = sm.brier(cohort, points, 1, validation=["apparent", "cv"], repeats=1, rng=1, **NONE)
    apparent, held_out = pick(result, "brier")
    assert apparent == pytest.approx(pick(as_column, "brier")[0])
    assert held_out != apparent


def test_the_points_of_noise_are_no_better_than_chance():
    noise = {f"n{k}": own for k, own in enumerate(np.random.default_rng(7).normal(size=(12, 300)))}
    _, blocks = section(cohort := cohort_of(**DATA, **noise), model := sm.Cox(" + ".join(noise)))
    aucs = blocks[-1].data.query("measure == 'auc' and score == 'points'")["estimate"].tolist()
    assert "cross-validated" in blocks[-1].title
    assert aucs[0] > 0.52 > aucs[1]
    result = sm.evaluate(cohort, model.fit(cohort).points(), 1, n_resamples=20, rng=1)
    assert "cv" in result.setup.options.validation
    assert "better" not in set(result.claims()["finding"])


def test_a_saved_model_has_the_same_points_and_is_held_fixed_elsewhere(tmp_path):
    fitted, other = sm.Cox("x + z").fit(COHORT), cohort_of(**random_columns(2, 300))
    fitted.save(tmp_path / "model.json", 1)
    loaded = sm.load_model(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.points().table(), fitted.points().table())
    result = sm.roc(other, {"a": loaded.points(), "b": loaded.points().score(other)}, 1, **NONE)
    assert set(result.table()["validation"]) == {"fixed"}
    assert pick(result, "delta_auc") == 0
    assert "held fixed" in section(other, loaded)[1][-1].note


@pytest.mark.parametrize(
    ("model", "cohort", "message"),
    [
        (sm.Cox("x + z"), COMPETING, "Use FineGray"),
        (sm.Cox("x", time_varying={"x": [1]}), COHORT, "time_varying has no"),
        (sm.AdditiveHazards("x"), COHORT, "AdditiveHazards has no"),
        (sm.Cox("1"), COHORT, "reads 0 columns"),
        (sm.Cox("x * z * old"), COHORT, "'x', 'z', 'old'"),
    ],
    ids=["competing", "varying", "additive", "empty", "interaction"],
)
def test_refused_by_name(model, cohort, message):
    fitted = model.fit(cohort)
    for form in (fitted.nomogram, fitted.points):
        with pytest.raises(sm.InputError, match=message):
            form()


def test_points_that_cannot_be_judged():
    with pytest.raises(sm.InputError, match="points of LassoCox cannot be judged"):
        sm.roc(COHORT, sm.LassoCox("x", ["z", "old"], penalty=0.02).fit(COHORT).points(), 1, **NONE)
    gaps = cohort_of(**DATA.assign(z=DATA["z"].where(DATA.index % 5 > 0)))
    with pytest.raises(sm.InputError, match="a points score, which needs every value"):
        sm.roc(gaps, sm.Cox("x + z").fit(gaps).points(), 1, impute=True, **NONE)
    _, blocks = section(gaps, sm.Cox("x + z"), impute=sm.Impute(m=2))
    assert "the 240 complete subjects" in blocks[-1].note


def test_the_report_s_forms_have_no_minimum_or_maximum():
    data = random_columns(1, 200, tied=False)
    study, blocks = section(
        cohort_of(**data), {"m": sm.Cox("x + z")}, inference="bootstrap", n_resamples=10
    )
    assert [type(block) for block in blocks] == [Paragraph, Plot, Table, Table, Table]
    assert "optimism-corrected" in blocks[-1].title
    (top, _), rows = blocks[-2].header()[0], blocks[-2].rows()
    assert top == f"{rows[0][0]} to {rows[-1][0]} points"  # each fold of the risks has a heading
    assert list(study._own_files()) == ["calculator.html"]
    ticks = dict(study._findings.bedside().nomogram.variables[0].ticks)
    lowest = -ticks["0"] / (ticks["1"] - ticks["0"])
    assert lowest == pytest.approx(round(lowest, 1)) != data["x"].min()


@pytest.mark.parametrize(
    ("cohort", "score", "reason", "files"),
    [
        (COHORT, "x", "has no nomogram, points score or calculator. It is no model", 0),
        (COMPETING, sm.Cox("x"), "has no nomogram or points score. Under competing risks", 1),
        (cohort_of(**DATA, few=DATA.index < 2), sm.Cox("x + few", ridge=1), "Too few subjects", 0),
    ],
    ids=["marker", "competing", "withheld"],
)
def test_the_report_says_why_a_form_is_lacking(cohort, score, reason, files):
    study, blocks = section(cohort, score)
    assert reason in blocks[-1].text
    assert len(study._own_files()) == files
