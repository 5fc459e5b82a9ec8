"""Small strata and categories: what a saved, printed or reported model keeps of them."""

import json
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import cohort_of, random_columns

import survmark as sm
from survmark.errors import collect_warnings
from survmark.models.regression.coarsening import round_times
from survmark.report.document import Equation, Table

PBC = sm.load_dataset("pbc")
DAYS = {"time": "time", "event": "status", "time_unit": "days"}
LIVER = sm.Cohort(PBC, event_values=[1, 2], **DAYS)
USUAL = ["1y", "2y", "5y", "10y"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.json"


def report_of(cohort, model, horizons):
    study = sm.roc(cohort, {"m": model}, horizons, inference="none")
    return study.models["m"], study._report().blocks


def titled(blocks, start):
    return [b for b in blocks if isinstance(b, Table) and b.title.startswith(start)]


def test_round_times_are_whole_years_or_months_if_the_unit_is_known():
    assert round_times(4800) == [1000, 2000, 3000, 4000]
    assert round_times(1825, "days") == [365.25, 730.5, 1095.75, 1461, 1826.25]
    assert round_times(14, "months") == [3, 6, 9, 12]
    assert round_times(32, "years") == [5, 10, 15, 20, 25, 30]
    assert round_times(28, "days") == round_times(28)


def test_a_stratum_has_no_risk_in_a_year_before_its_first_event(path):
    data = sm.load_dataset("gbsg").rename(columns={"rfstime": "time"})
    fitted = sm.Cox("age + nodes", strata="grade").fit(sm.Cohort(data, **DAYS))
    fitted.save(path)
    risks = sm.load_model(path).risk(data, "1y")
    assert_allclose(risks, fitted.risk(data, "1y"), atol=1e-12)
    assert not risks[data["grade"] == 1].any()


def test_a_slow_start_is_followed_by_a_power_that_the_file_states(path):
    fitted = sm.Cox("age + log2(bili)", strata="stage").fit(LIVER)
    fitted.save(path)
    loaded, rows = sm.load_model(path), PBC.query("stage == 2")
    assert abs(loaded.risk(rows, "2y").mean() - fitted.risk(rows, "2y").mean()) < 0.015  # one SE
    own = json.loads(path.read_text())["prediction"]["baselines"][1]
    hazard = own["values"][0] * (500 / own["times"][0]) ** own["powers"][0]
    assert loaded.baseline(500)["S0"][1] == pytest.approx(np.exp(-hazard), rel=1e-12)


@pytest.mark.filterwarnings("ignore:The horizon .* is past")
@pytest.mark.parametrize("competing", [False, True])
@pytest.mark.parametrize("strata", ["stage", "edema", "sex"])
@pytest.mark.parametrize("months", [[12, 24, 60, 120], range(12, 121, 12), range(1, 37)], ids=len)
def test_any_horizons_are_saved_and_the_file_says_where_it_is_exact(
    months, strata, competing, path
):
    cohort = sm.Cohort(PBC, event_values=2, competing_values=1, **DAYS) if competing else LIVER
    fitted = sm.Cox("age + log2(bili)", strata=strata).fit(cohort)
    times = fitted.parse_horizons([f"{month}m" for month in months])
    with collect_warnings(quiet=True) as said:
        fitted.save(path, times)
    loaded = sm.load_model(path)
    assert (np.isnan(loaded.risk(PBC, times)) <= np.isnan(fitted.risk(PBC, times))).all()
    missed = 0
    for saved, exact in zip(loaded.coarse.curves, fitted.fit.curves(), strict=True):
        for time in times[times <= exact.follow_up]:
            is_exact = np.isclose(saved.at(time), exact.at(time), 1e-9, 0).item()
            assert is_exact == (time in saved.exact_at) >= (time in loaded.coarse.exact_at)
            missed += not is_exact
    assert len(said) == bool(missed)


def test_a_monthly_grid_keeps_its_whole_years(path):
    with pytest.warns(sm.SurvmarkWarning, match="the baseline is interpolated at"):
        sm.Cox("age").fit(LIVER).save(path, [f"{month}m" for month in range(1, 37)])
    assert {365.25, 730.5, 1095.75} < set(sm.load_model(path).coarse.exact_at)


def test_the_report_and_the_print_out_have_the_files_baseline(path):
    fitted, blocks = report_of(LIVER, sm.Cox("age + log2(bili)", strata="stage"), USUAL)
    with pytest.warns(sm.SurvmarkWarning, match=r"model, stage = 2 is interpolated at 730\.5\. "):
        fitted.save(path)
    loaded, (table,) = sm.load_model(path), titled(blocks, "Baseline")
    assert_allclose(table.data["S0"], loaded.baseline(USUAL)["S0"], rtol=1e-12)
    exact = np.isclose(table.data["S0"], fitted.baseline(USUAL)["S0"], 1e-9)
    assert list(table.frame["Interpolated"] == "no") == list(exact) == [k != 5 for k in range(16)]
    for model in (fitted, loaded):
        assert re.findall(r" 730\.5 +(\d) [\d. ]+\*", str(model)) == ["2"]


@pytest.mark.parametrize("days", [30, 91, 365])
def test_tied_competing_causes_are_all_but_exact_at_the_horizons(days, path):
    data = PBC.assign(time=np.ceil(PBC["time"] / days) * days)
    fitted = sm.Cox("age + log2(bili)").fit(
        sm.Cohort(data, event_values=2, competing_values=1, **DAYS)
    )
    fitted.save(path, 1826)
    assert_allclose(sm.load_model(path).risk(data, 1826), fitted.risk(data, 1826), atol=1e-3)


@pytest.mark.parametrize(
    ("formula", "fewest"),
    [
        ("age + kind", 3),
        ("age + age^2 + age^3 + kind", 5),
        ("age * kind", 5),
        ("(age + age^2) * kind", 11),
        ("(age + age^2) * C(kind, ref='b')", 11),
        ("(age + age^2) * flag", 11),
        ("rcs(age, 4) * kind", 19),
        ("dose + dose^2", 11),
    ],
)
def test_a_group_needs_more_subjects_the_more_of_its_moments_are_stored(formula, fewest, path):
    def fit(size):
        data = random_columns(1, tied=False).assign(flag=(np.arange(150) < size) * 1)
        data = data.assign(age=60 + 9 * data["x"], kind=np.where(data["flag"], "b", "a"))
        return sm.Cox(formula, ridge=1).fit(cohort_of(**data, dose=data["age"] * data["flag"]))

    with pytest.raises(sm.InputError, match="Too few subjects stand apart"):
        fit(fewest - 1).save(path)
    fit(fewest).save(path)
    assert sm.load_model(path).origin.n_subjects == 150


@pytest.mark.parametrize("lone", ["a", "z"], ids=["reference", "other"])
def test_nothing_printed_or_reported_has_a_lone_subjects_coefficient(lone, path):
    data = random_columns(1, tied=False).assign(kind="m")
    data.loc[data["event"].argmax(), "kind"] = lone
    fitted, blocks = report_of(cohort_of(**data), sm.AFT("x + kind"), 1)
    fitted.save(path, exact=True)
    for text in (str(fitted), str(sm.load_model(path))):
        assert f"{fitted.table()['estimate'][0]:.4g}" in text
        assert not re.search(r"kind\[|Intercept|M =|location", text)
        assert f"withheld. Too few subjects stand apart by 'kind = {lone}'" in text
    assert [list(table.frame["Term"]) for table in titled(blocks, "Coefficients")] == [["x"]]
    assert not titled(blocks, "Baseline")
    assert not any(isinstance(block, Equation) for block in blocks)
    assert len(fitted.table()) == 4


def test_a_stratum_of_two_withholds_only_the_baseline():
    data = random_columns(1).assign(site=["small"] * 2 + ["large"] * 148)
    text = str(sm.Cox("x", strata="site").fit(cohort_of(**data)))
    assert "M = " in text
    assert "The baseline is withheld" in text
    assert "S0" not in text


def test_a_cut_point_that_sets_two_events_apart_is_neither_saved_nor_printed(path):
    data = random_columns(1, tied=False)
    cut = np.sort(data.query("event == 1")["time"])[1:3].mean()
    fitted = sm.Cox("x", time_varying={"x": [cut]}, ridge=1).fit(cohort_of(**data))
    with pytest.raises(sm.InputError, match="Move or leave out a cut point"):
        fitted.save(path)
    assert "The coefficients, the equation and the baseline are withheld" in str(fitted)
