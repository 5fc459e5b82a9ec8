"""Each step against its definition, written out as a sum over pairs."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr, ndtri
from support import cohort_of, pick, random_columns

import survmark as sm
from survmark.data.normal_scores import NormalScores
from survmark.data.sample import Sample
from survmark.kernels.partial_rank import PartialRank
from survmark.kernels.risk_sets import risk_sets
from survmark.kernels.transformation import Tabulated, chain_increments, time_grid

# Within each group the marker is its mean (2 and 5) plus -1, 0, 0, 1.
TIED = pd.DataFrame(
    {
        "time": [4, 2, 5, 1, 3, 2, 2, 1],
        "event": [1, 1, 0, 0, 1, 0, 1, 1],
        "group": [0, 0, 0, 0, 1, 1, 1, 1],
        "y": [1, 2, 2, 3, 4, 5, 5, 6],
    }
)


@pytest.mark.parametrize(
    "definition", ["cumulative/dynamic", "incident/dynamic", "incident/static"]
)
def test_cox_curves_are_weighted_shares_of_the_shifted_residuals(definition):
    cohort = cohort_of(**TIED)
    fitted, static_time = sm.Cox("group + y").fit(cohort), 4 if "static" in definition else None
    areas, cases = [], []
    for group, mean in ((0, 2), (1, 5)):
        subjects = pd.DataFrame({"group": group, "y": mean + np.array([-1, 0, 0, 1])})
        risk, late = np.asarray(fitted.risk(subjects, [2, 4])).T
        case = risk if "cumulative" in definition else -np.log1p(-risk) * (1 - risk)
        control = 1 - (late if static_time else risk)
        wins = (np.sign(np.subtract.outer(*[subjects["y"].to_numpy()] * 2)) + 1) / 2
        areas.append(case @ wins @ control / (case.sum() * control.sum()))
        cases.append(case.sum())
    result = sm.covariate_roc(
        cohort, "y", 2, covariates="group", model="cox", definition=definition,
        static_time=static_time, scale="given", inference="none",
    )  # fmt: skip
    assert pick(result, "auc") == pytest.approx(areas)
    assert pick(result, "profile_contrast", reference="group=0") == pytest.approx(np.diff(areas))
    assert pick(result, "adjusted_auc") == pytest.approx([np.average(areas, weights=cases)])
    assert result.coefficients()["estimate"][:2].tolist() == pytest.approx([2, 3])


def test_normal_scores_with_ties_and_weights():
    # The values 1, 5 and 90 hold a quarter, a half and a quarter of the weight.
    found = NormalScores(np.array([5.0, 90, 1, 5, 5]), np.array([1.0, 2, 2, 1, 2]))
    assert found.scores == pytest.approx(ndtri([1 / 2, 7 / 8, 1 / 8, 1 / 2, 1 / 2]))
    cutoffs = found.cutoffs(np.array([-np.inf, -5, *ndtri([1 / 4, 3 / 4]), 5]))
    assert cutoffs == pytest.approx([-np.inf, 3, 3, 47.5, 47.5])


def test_the_smoothed_partial_rank_and_its_gradient():
    sample = Sample.select(cohort_of(**random_columns(1, 60)))
    z, time, event = (
        np.array([sample.column("x"), sample.column("z")]),
        sample.time,
        sample.status == 1,
    )
    weights = np.random.default_rng(0).integers(3, size=60).astype(float)
    covariance = np.cov(z, aweights=weights, ddof=0)
    outlasts = (time[:, None] > time) | ((time[:, None] == time) & ~event[:, None])

    def by_pairs(beta):
        u = beta @ z / np.sqrt(beta @ covariance @ beta)
        v = (np.subtract.outer(u, u) / 0.6).clip(-1, 1)
        pairs = outlasts * np.outer(weights, weights * event)
        return np.average(0.5 + 0.75 * v - 0.25 * v**3, weights=pairs)

    beta = np.array([-0.7, 0.4])
    objective = PartialRank(risk_sets(time, event), z[None], weights[None], covariance[None], 0.6)
    value, gradient = objective.concordance(beta[None], np.arange(1))
    assert value.item() == pytest.approx(by_pairs(beta))
    slopes = [(by_pairs(beta + step) - by_pairs(beta - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    assert gradient[0] == pytest.approx(slopes, abs=1e-6)


def test_an_increment_of_g_maximises_its_sum_over_pairs():
    sample = Sample.select(cohort_of(**random_columns(2, 200)))
    u, censored = -sample.column("x"), sample.status == 0
    stops, level = np.array([sample.stop(0.6), sample.stop(1.4)]), np.linspace(-2, 2, 201)
    # Under the old fit, survival falls in a line from 1 at -10 to 0 at 10.
    old = Tabulated(np.array([-10.0]), np.array([20.0]), np.array([[1.0, 0.0]]))
    earlier, later = (
        np.where(
            np.arange(200) >= stop, 1, censored * (10 - level[stop] + u) / (10 - level[:-1] + u)
        )
        for stop in stops
    )
    shifts, gaps = np.arange(0, 3, 0.01), np.subtract.outer(u, u)
    sums = [(np.subtract.outer(later, earlier) * ndtr((gaps - g) / 0.2)).sum() for g in shifts]
    found = chain_increments(
        u[None], sample.ones(), censored, stops[None], np.array([2]), 0.2, u[None], level[None], old
    )
    assert found[0] == pytest.approx([0, shifts[np.argmax(sums)]], abs=0.01)


def test_the_time_grid_keeps_a_margin_of_events():
    # Of twelve events, three subjects outlast the first nine. Less two at each end: 3 to 7.
    sets, clock = risk_sets(np.arange(12.0), np.ones(12, bool)), np.arange(13.0)[None] ** 2
    stops, n_points = time_grid(sets, np.ones((1, 12)), clock, 3.0, 3)
    assert (stops.tolist(), n_points.item()) == ([[3, 6, 7]], 3)  # 29 is midway from 9 to 49
