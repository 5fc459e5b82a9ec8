"""Planning a study's size, and a report's section on it."""

import re

import numpy as np
import pandas as pd
import pytest
from support import cohort_of, pick, random_columns

import survmark as sm
from survmark.cli import main
from survmark.inference.population import Population
from survmark.report.document import Heading, Paragraph, Table
from survmark.report.topics import sample_size as topic
from survmark.report.view import View

AUC = {"auc": 0.75, "event_risk": 0.2}
R2 = {"r_squared": 0.2, "event_rate": 0.1, "mean_follow_up": 4, "horizon": 5, "coefficients": 10}
quiet = pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning")


def test_two_kinds_of_subject_by_hand():
    """Risks of 0.2 and 0.6: cases are 3 to 1 high, and controls 1 to 2."""
    hazards = np.outer(-np.log([0.8, 0.4]), [0, 1])
    two, everyone = Population(np.full(2, 0.5), hazards, 0 * hazards), np.ones(2)
    auc = 3 / 4 * 2 / 3 + (3 / 4 * 1 / 3 + 1 / 4 * 2 / 3) / 2
    assert two.auc == pytest.approx(auc)
    assert two.log_oe_variance(everyone) == pytest.approx((0.16 + 0.24) / 2 / 0.4**2)
    # Either placement takes two values that lie a half apart.
    assert two.auc_variance(everyone) == pytest.approx((3 / 16 / 0.4 + 2 / 9 / 0.6) / 4)


def test_r_squared_is_that_of_a_large_draw():
    scenario = sm.Scenario(
        "0.6 * x + male", covariates={"x": "normal", "male": 0.4}, rate=0.2, shape=1.5,
        censoring=0.3,
    )  # fmt: skip
    cohort = scenario.cohort_at(scenario.even_points()[: 2**14])
    drawn, plan = (
        sm.sample_size(*source, horizon=1, coefficients=20)
        for source in ((cohort, "x + male"), (scenario,))
    )
    assert plan.r_squared == pytest.approx(drawn.r_squared, rel=0.01)
    assert plan.events / plan.n == pytest.approx(0.7, abs=0.005)


def test_sizes_move_the_right_way_and_ignore_the_unit_of_time():
    def n(**changes):
        return sm.sample_size(**AUC | {"coefficients": 20} | changes).n

    assert n(auc=0.8) < n() < min(n(dropout=0.2), n(shrinkage=0.95), n(risk_margin=0.01))
    assert n(horizon=2, follow_up=6) == n(horizon="1y", follow_up="36m") < n(horizon=7) == n()
    assert n(coefficients=40) == pytest.approx(2 * n(), abs=1)
    usual = sm.sample_size(**AUC).table()["n"]
    wider = sm.sample_size(**AUC, slope_width=0.4, oe_width=0.4, auc_width=0.2).table()["n"]
    assert (usual / wider).tolist() == pytest.approx([4] * 3, rel=0.015)


def test_a_competing_risk_is_that_of_a_scenario():
    scenario = sm.Scenario("x", rate=0.2, competing_rate=0.5, censoring=0.1, follow_up=1)
    plan = sm.sample_size(scenario)
    figures = {name: getattr(plan._assumed, name) for name in (*AUC, "competing_risk", "dropout")}
    assert figures["dropout"] == pytest.approx(0.1, abs=1e-3)
    again = sm.sample_size(**figures).table()["n"].tolist()
    assert again == pytest.approx(plan.table()["n"].tolist(), rel=0.005)


def test_the_answer_names_what_decides_and_a_safer_size():
    text = " ".join(str(plan := sm.sample_size(auc=0.85, event_risk=0.2, coefficients=15)).split())
    assert f"takes {plan.n} subjects, with about {plan.events} events" in text
    assert f"{plan.n_cautious} subjects are safer" in text
    assert "decides is the precision of the calibration slope" in " ".join(
        str(sm.sample_size(**AUC)).split()
    )
    assert sm.sample_size(**AUC, coefficients=15).n_cautious is None


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "none was given"),
        (R2 | AUC, "auc and r_squared were given"),
        ({"source": 0.75}, "source is a float"),
        ({"auc": 0.7}, "event_risk is missing"),
        (AUC | {"auc": 0.5}, "auc is 0.5"),
        (AUC | {"auc": 0.9999}, "auc is 0.9999, but at this risk"),
        (AUC | {"auc": "high"}, "auc is 'high'"),
        (AUC | {"event_risk": 20}, "in percent, use 0.2"),
        (AUC | {"event_risk": 1e-12}, "event_risk is 1e-12"),
        (AUC | {"dropout": 0.99}, "hardly anybody"),
        (AUC | {"competing_risk": 0.8}, "add up to 1"),
        (AUC | {"purpose": "develop"}, "coefficients is missing"),
        (AUC | {"coefficients": 0}, "coefficients is 0"),
        (AUC | {"shrinkage": 0.8}, "shrinkage applies to developing"),
        (AUC | {"coefficients": 5, "oe_width": 0.3}, "oe_width applies to validating"),
        (AUC | {"coefficients": 5, "follow_up": 3}, "follow_up needs horizon"),
        (AUC | {"coefficients": 5, "follow_up": 3, "horizon": 5}, "follow_up is 3"),
        (AUC | {"event_rate": 0.1}, "event_rate does not apply"),
        (R2 | {"r_squared": 0.8}, "below 0.784, its maximum"),
        (R2 | {"r_squared": 0.7, "shrinkage": 0.6}, "below the shrinkage"),
        (R2 | {"event_rate": 10}, "not per 100"),
        (R2 | {"horizon": 1826}, "one unit of time"),
        (R2 | {"horizon": "5y"}, "horizon is '5y'"),
        (R2 | {"competing_risk": 0.1}, "competing_risk does not apply"),
        (R2 | {"purpose": "validate"}, "cannot be planned from r_squared"),
    ],
)
def test_refusals(given, message):
    with pytest.raises(sm.InputError, match=message):
        sm.sample_size(**given)


def test_refusals_of_scenarios_and_pilots():
    data = random_columns(1).assign(noise=np.arange(150) % 2)
    for source, model, message in (
        (sm.Scenario("0 * x"), None, "no better than chance"),
        (sm.Scenario("x", censoring=0.2, censoring_score="x"), None, "censoring_score='x'"),
        (sm.Scenario("40 * x"), None, "below 0.99"),
        (sm.Scenario("x", follow_up=0.5), None, "follows nobody"),
        (cohort_of(**data), "noise", "not clearly better than chance"),
        (cohort_of(**data), sm.Cox("x", ridge=1), "no offset or settings"),
        (cohort_of(**data, w=1 + data["noise"]), "x", "sampling weights"),
        (cohort_of(**random_columns(1, competing=True)), "x", "competing risks"),
    ):
        with pytest.raises(sm.InputError, match=message):
            sm.sample_size(source, model, horizon=1)


def test_the_command_its_file_and_the_call_repeat_the_result(tmp_path):
    line = "sample-size --auc 0.75 --event-risk 0.2 --coefficients 9 --horizon 5y --follow-up 8"
    assert main([*line.split(), "--out", str(tmp_path / "a")]) == 0
    assert main(["run", str(tmp_path / "a" / "analysis.toml"), "--out", str(tmp_path / "b")]) == 0
    names = {}
    exec(sm.sample_size(**AUC, coefficients=9, horizon="5y", follow_up=8).call, names)
    saved = pd.read_csv(tmp_path / "b" / "estimates.csv")
    assert saved["n"].tolist() == names["result"].table()["n"].tolist()
    pilot = "--pilot example:pbc --time time --event status --event-values 1,2 --horizon 1826"
    assert main(["sample-size", *pilot.split(), "--model", "age"]) == 0
    assert main([*line.split(), "--rate", "0.1"]) == 2


def section(cohort, scores, horizon=1, **keywords):
    """The study, the prose and the tables' cells; every number of the prose is among those."""
    study = sm.evaluate(cohort, scores, horizon, **{"n_resamples": 20, "rng": 1} | keywords)
    blocks = topic.blocks(View.of(study._findings), list(study._findings.scores)[-1:])
    (prose,) = (block.text for block in blocks if isinstance(block, Paragraph))
    (cells,) = (dict(block.rows()) for block in blocks if isinstance(block, Table))
    assert set(re.findall(r"\d+(?:,\d+)*", re.sub("“.*?”", "", prose))) <= set(cells.values())
    return study, prose, cells


def test_a_fitted_model_is_judged_by_its_corrected_figures(pbc, pbc_models):
    study, prose, cells = section(pbc, pbc_models, 1826)
    assert Heading("Sample size") in study._report().blocks
    assert "This cohort has 418 subjects and 186 events, which meets" in prose
    both = topic.blocks(View.of(study._findings), ["clinical", "full"])[0].text
    assert both == prose.replace("“full”", "“clinical” or “full”")
    needs = study._findings.cohort_size("full").needs
    assert needs.auc[0] == pick(study, "auc", score="full", validation="optimism")[0]
    pilot = sm.sample_size(pbc, pbc_models["full"], horizon=1826)
    assert needs.r_squared == pytest.approx(pilot.r_squared)
    assert cells["Coefficients"] == "4"


@quiet
def test_a_report_agrees_with_the_plan_for_its_population():
    scenario = sm.Scenario("0.5 * x + 0.5 * z", rate=0.2, censoring=0.2, follow_up=2)
    cohort = scenario.cohort_at(scenario.even_points()[:2048])
    study, *_ = section(cohort, sm.Cox("x + z"))
    found = [one.n for one in study._findings.cohort_size("x + z").needs.criteria]
    planned = sm.sample_size(scenario, horizon=1, coefficients=2).table()["n"].tolist()
    assert found == pytest.approx(planned, rel=0.1)


@quiet
def test_a_fixed_score_is_judged_by_its_own_intervals():
    cohort = cohort_of(**random_columns(1, competing=True), w=1.0 + np.arange(150) % 3)
    study, prose, cells = section(cohort, sm.Risk("new"))
    lower, upper = (pick(study, "calibration_slope", end)[0] for end in ("lower", "upper"))
    assert cells["Subjects needed"] == f"{np.ceil(150 * ((upper - lower) / 0.2) ** 2):,.0f}"
    assert "falls short" in prose
    assert "no intervals" in section(cohort, "x", inference="none")[1]


@quiet
@pytest.mark.parametrize(
    ("score", "settings", "keywords", "says"),
    [
        (sm.Cox("noise"), {}, {}, "not clearly better than chance"),
        (sm.Cox("x + z", ridge=1), {}, {"repeats": 1, "validation": "cv"}, "no penalty"),
        (sm.Cox("x + offset(z)"), {}, {}, "an offset"),
        (sm.Cox("x"), {}, {"validation": "apparent"}, "not validated"),
        (sm.Cox("x"), {"weights": "w"}, {}, "sampling weights"),
        (sm.Cox("x"), {"cluster": "family"}, {}, "but they are clustered"),
        (sm.Cox("x"), {"entry": "entry"}, {}, "To develop a model like"),
        (sm.Cox("x"), {"competing_values": 2}, {}, "To develop a model like"),
        (sm.Cox("x"), {"competing_values": 2}, {"controls": "event-free"}, "leaves out"),
    ],
)
def test_the_section_says_nothing_false_of_other_designs(score, settings, keywords, says):
    data, row = random_columns(2, 600, competing="competing_values" in settings), np.arange(600)
    data = data.assign(noise=row % 2, w=1 + row % 3, family=row % 50, entry=row % 3 * 0.05)
    cohort = sm.Cohort(data, time="time", event="event", event_values=1, **settings)
    assert says in section(cohort, score, **keywords)[1]
