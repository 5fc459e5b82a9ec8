"""Completed outcomes: a tiny tied case by hand, and a slow, plain calculation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import norm, rankdata
from support import cohort_of, pick, random_columns

import survmark as sm
from survmark.kernels.kaplan_meier import conditional_risk

RISKS = {"old": sm.Risk("old"), "new": sm.Risk("new")}
NONE = {"inference": "none"}


def test_the_risk_in_a_window_is_tilted_by_the_subjects_own_hazard():
    """A and B are censored together at 2. C and D are cases, and E and F reach the horizon."""
    time, censored = np.array([1.0, 2, 2, 3, 3, 4, 4]), np.array([1, 1, 1, 0, 0, 1, 1], bool)
    #                       Z  A  B    C  D  E  F
    relative = np.array([[1.0, 2, 0.5, 1, 1, 1, 1]])
    alike, weights = np.full((1, 7), 0.5), np.ones((1, 7))
    found = conditional_risk(time, censored, ~censored, 5, weights, alike, np.ones(1) / 4, relative)
    a, b = 1 - 0.5**2, 1 - 0.5**0.5  # two of the four who outlast them are cases
    z = 1 - (1 - (2 + a + b) / 6) ** (6 / 6.5)
    assert_allclose(found[0], [z, a, b, 1, 1, 0, 0])


def test_every_measure_uses_the_same_outcomes():
    """With one risk for all, the second subject is a case by 1/3: three outlast it, one a case."""
    cohort = cohort_of([1, 2, 3, 4, 4], [1, 0, 1, 0, 0], old=[0.1] * 5, new=[0.4] * 5)
    study, cases = sm.evaluate(cohort, RISKS, 3.5, thresholds=0.2, **NONE), 7 / 3
    assert pick(study, "brier", score="new") == pytest.approx((cases * 0.36 + 8 / 3 * 0.16) / 5)
    assert pick(study, "oe_ratio", score="new") == pytest.approx(cases / 2)
    assert pick(study, "net_benefit", score="new") == pytest.approx((cases - 8 / 3 / 4) / 5)
    assert study.crosstab()["cases"].iloc[-1] == pytest.approx(cases)


def slowly_completed(data, horizon):
    time, status, n = data["time"].to_numpy(), data["event"].to_numpy(), len(data)
    weight = data["w"].to_numpy() / data["w"].mean()
    is_case = (status == 1) & (time <= horizon)

    def mid_rank(values):
        return (np.sign(values[:, None] - values) / 2 + 0.5) @ weight / n

    x = np.column_stack(
        [norm.ppf((1024 * mid_rank(data[s].to_numpy()) + 0.5) / 1025) for s in RISKS]
    )

    def loss(b):
        at_risk = (time >= time[is_case, None]) @ (weight * np.exp(x @ b))
        return b @ b / 2 - weight[is_case] @ (x[is_case] @ b - np.log(at_risk))

    index = x @ minimize(loss, [0, 0], tol=1e-10).x
    r, place = np.exp(index), mid_rank(index) / (0.125 * n**-0.2 / 2)
    outcome, in_window = is_case * 1.0, {}

    def chance(i, members, values):
        members = members & (time > time[i])
        if members.any():
            share = np.average(values[members], weights=weight[members])
            return 1 - (1 - share) ** (r[i] / np.average(r[members], weights=weight[members]))
        return None

    for i in sorted(np.flatnonzero((status == 0) & (time < horizon)), key=lambda i: -time[i]):
        below, found = int(place[i]), {}
        for anchor in range(below - 1, below + 3):
            values = in_window.setdefault(anchor, is_case * 1.0)
            found[anchor] = chance(i, np.abs(place - anchor) < 2, values)
        ends = [found[anchor] for anchor in (below, below + 1) if found[anchor] is not None]
        ends = ends or [chance(i, np.ones(n, bool), outcome)]
        outcome[i] = ends[0] + (place[i] - below) * (ends[-1] - ends[0])
        for anchor, value in found.items():
            in_window[anchor][i] = outcome[i] if value is None else value
    return outcome, weight


@pytest.mark.parametrize("competing", [False, True])
@pytest.mark.parametrize("tied", [False, True])
def test_against_a_plain_calculation(competing, tied):
    data = random_columns(3, competing=competing, tied=tied)
    data["w"] = np.random.default_rng(0).uniform(0.5, 2, len(data))
    study = sm.evaluate(cohort_of(**data), RISKS, 2.1, thresholds=0.5, **NONE)
    outcome, weight = slowly_completed(data, 2.1)
    case, control = weight * outcome, weight * (1 - outcome)
    new, old = data["new"].to_numpy(), data["old"].to_numpy()
    gain = case / case.sum() - control / control.sum()
    expected = {
        "auc": case
        @ (np.sign(new[:, None] - new) / 2 + 0.5)
        @ control
        / case.sum()
        / control.sum(),
        "brier": (case @ (1 - new) ** 2 + control @ new**2) / len(data),
        "oe_ratio": case.sum() / (weight @ new),
        "net_benefit": (case - control) @ (new >= 0.5) / len(data),
        "nri": gain @ (1.0 * (new >= 0.5) - (old >= 0.5)),
        "category_free_nri": gain @ np.sign(new - old) if not tied else None,
        "idi": gain @ (new - old),
    }
    for measure, value in expected.items():
        if value is not None:
            found = pick(study, measure, score="new", method="completed")
            assert_allclose(found, value, atol=2e-5, err_msg=measure)


def test_without_censoring_it_is_the_binary_analysis():
    data = random_columns(4).assign(event=1)
    is_case, risk = data["time"] <= 1, data["new"]
    study = sm.evaluate(cohort_of(**data), RISKS, 1, **NONE)
    assert pick(study, "brier", score="new") == pytest.approx(((is_case - risk) ** 2).mean())
    assert pick(study, "oe_ratio", score="new") == pytest.approx(is_case.sum() / risk.sum())
    ranks = rankdata(risk)[is_case].mean() - (is_case.sum() + 1) / 2
    assert pick(study, "auc", score="new")[0] == pytest.approx(ranks / (~is_case).sum())


def test_whole_weights_act_nearly_as_repeated_rows():
    """The default span, and the ridge of the index, go by the number of rows."""
    data = random_columns(6, n=600)
    weights = np.random.default_rng(0).integers(1, 3, len(data))
    one, other = (
        sm.evaluate(cohort_of(**rows), RISKS, 1.4, **NONE).table().query("method == 'completed'")
        for rows in (data.assign(w=weights), data.loc[data.index.repeat(weights)])
    )
    smooth = one["measure"].isin(["auc", "brier", "oe_ratio", "idi", "net_benefit"])
    assert_allclose(one["estimate"][smooth], other["estimate"][smooth], atol=2e-3)
