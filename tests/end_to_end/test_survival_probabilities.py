"""Probabilities of survival given as risks."""

import numpy as np
import pandas as pd
import pytest
from support import cohort_of, pick, random_columns

import survmark as sm
from survmark.cli.scores import ModelSettings, ScoreOptions

QUICK = {"inference": "none"}
ANALYSES = [sm.roc, sm.brier, sm.calibration, sm.net_benefit, sm.concordance, sm.evaluate]


@pytest.fixture(scope="module")
def scored(pbc):
    r2, r5 = sm.Cox("age + log(bili)").fit(pbc).risk(pbc, [730, 1826]).T
    return pbc.data.assign(r2=r2, r5=r5, s2=1 - r2, s5=1 - r5)


@pytest.fixture(scope="module")
def cohort(pbc, scored):
    return sm.Cohort(scored, **pbc.settings())


@pytest.mark.parametrize("analysis", ANALYSES)
def test_every_analysis_names_it_and_takes_the_remedy(cohort, analysis):
    with pytest.raises(sm.InputError, match=r"'s5' look like survival .*survival=True.*accept="):
        analysis(cohort, sm.Risk("s5"), 1826, **QUICK)
    said, plain = (
        analysis(cohort, {"m": risk}, 1826, **QUICK).table()
        for risk in (sm.Risk("s5", survival=True), sm.Risk("r5"))
    )
    pd.testing.assert_frame_equal(said, plain)


def test_the_other_ways_in(cohort):
    with pytest.raises(sm.InputError, match=r"In the score 's5'.*look like survival"):
        sm.reclassification(cohort, [sm.Risk("r5"), sm.Risk("s5")], 1826, **QUICK)
    with pytest.raises(sm.InputError, match="look like survival"):
        sm.concordance(cohort, sm.Risk("s5"), **QUICK)
    with pytest.raises(sm.InputError, match=r"an array look like survival.*put them in a column"):
        sm.brier(cohort, sm.Risk(cohort.data["s5"]), 1826, **QUICK)
    with pytest.raises(sm.InputError, match="fall as the horizon lengthens"):
        sm.brier(cohort, sm.Risk({730: "s2", 1826: "s5"}), 730, **QUICK)
    with pytest.raises(sm.InputError, match=r"look like risks.*leave out survival"):
        sm.brier(cohort, sm.Risk("r5", survival=True), 1826, **QUICK)
    with pytest.raises(sm.InputError, match="must be True or False"):
        sm.Risk("s5", survival="yes")


def test_an_accepted_column_is_judged_as_it_stands(pbc, scored):
    accepted = sm.Cohort(scored, **pbc.settings(), accept="s5")
    assert pick(sm.brier(accepted, sm.Risk("s5"), 1826, **QUICK), "brier") > 0.4
    assert not sm.roc(accepted, sm.Risk("s5"), 1826, **QUICK).warnings


def test_a_useless_survival_probability_shows_in_its_level():
    data = random_columns(1, 400)
    with pytest.raises(sm.InputError, match=r"average 85%, where 1\d% have the event"):
        sm.brier(cohort_of(**data, s=0.85), sm.Risk("s"), 0.2, **QUICK)


@pytest.mark.parametrize("n", [30, 300])
def test_noise_and_miscalibrated_risks_pass(n):
    for seed in range(40):
        data, noise = random_columns(seed, n), np.random.default_rng(seed).random(n)
        cohort = cohort_of(**data, wide=noise, low=noise / 3, high=data["new"] ** 0.3)
        scores = [sm.Risk(name) for name in ("wide", "low", "high", "old")]
        assert len(sm.brier(cohort, scores, 1, **QUICK).table())


@pytest.mark.parametrize(
    ("text", "column", "survival"),
    [
        ("s5:survival", "s5", True),
        ("m=s5:survival", "s5", True),
        ("m=2y:s2,5y:s5:survival", {"2y": "s2", "5y": "s5"}, True),
        ("m=5y:survival", {"5y": "survival"}, False),
        ("m=5y:survival:survival", {"5y": "survival"}, True),
        ("survival:survival", "survival", True),
        ("os:survival", "os:survival", False),
    ],
)
def test_the_command_line_says_so(text, column, survival):
    columns = ["s2", "s5", "survival", "os:survival"]
    (risk,) = ScoreOptions(risk=[text]).build(ModelSettings(), columns).values()
    assert (risk.column, risk.survival) == (column, survival)
