"""The parts of imputation, on numbers small enough to work by hand."""

import numpy as np
import pytest

from survmark.inference.engine import remove_imputation_noise
from survmark.kernels.imputation import metropolis, nearest_codes
from survmark.models.imputation.pooling import d1, d4, rubin
from survmark.models.regression.encoding import fill_with_means
from survmark.models.regression.fit import Summary


def test_rubins_rules():
    # W = 1 and B = 1, so T = 1 + 4/3, of which 4/7 is between. With 11 events, the complete df
    # is 10, the observed 11/13 * 10 * 3/7 = 330/91, and the large-sample 2 / (4/7)^2 = 49/8.
    fits = [Summary(("x",), np.array([b]), np.array([[1.0]]), 0.0) for b in (1.0, 2.0, 3.0)]
    (row,) = rubin(fits, 11).table().to_dict("records")
    df = 1 / (8 / 49 + 91 / 330)
    assert (row["estimate"], row["se"] ** 2, row["df"]) == pytest.approx((2, 7 / 3, df))
    assert row["missing_information"] == pytest.approx(4 / 7 + 3 / 7 * 2 / (df + 3))


def test_the_pooled_tests():
    # For one effect, D1 is the square of Rubin's t: 2^2 / (7/3).
    assert d1(np.array([[1.0], [2.0], [3.0]]), np.ones((3, 1, 1))) == pytest.approx(
        (12 / 7, 1, 49 / 8)
    )
    # r = 4 * (9 - 8) / (2 * 2) = 1, so F = 8 / (2 * 2) on 4 * (1 + 1)^2 degrees of freedom.
    assert d4(9, 8, 2, 3) == pytest.approx((2, 2, 16))
    # Imputations that agree leave the usual test.
    assert d4(3.841459, 3.841459, 1, 20).p_value == pytest.approx(0.05, abs=1e-6)


def test_the_noise_of_imputing_leaves_the_resamples():
    # The means have variance 4, and half of each pair's difference is 1: 4 - 1 + 0.25 stays.
    means = np.array([[1.0, 5], [3, 6], [5, 7]])
    remove_imputation_noise(means, np.array([[1.0, 0], [-1, 0], [1, 0]]), np.array([0.25, 0]))
    np.testing.assert_allclose(means.mean(axis=0), [3, 6])
    np.testing.assert_allclose(means.var(axis=0, ddof=1), [3.25, 1])


def test_a_gap_gets_its_mean_given_the_rest():
    covariance = np.array([[[1, 0.5, 0], [0.5, 1, 0], [0, 0, 1]]])
    x = np.array([[2, np.nan, np.nan, 1], [np.nan, 4, np.nan, 2], [7, np.nan, np.nan, 3]])
    filled = fill_with_means(x[None], np.isnan(x), covariance)[0]
    np.testing.assert_allclose(filled, [[2, 2, 0, 1], [1, 4, 0, 2], [7, 0, 0, 3]], atol=1e-7)


def test_a_draw_takes_the_nearest_allowed_value():
    rng = np.random.default_rng(0)
    edges, values = np.sort(rng.lognormal(size=50)), rng.normal(1, 9, (2, 3, 400))
    values[0, 0, :3] = -np.inf, np.inf, edges[7]
    allowed = np.repeat([[0, 5], [50, 20]], 200, axis=1)
    expected = edges.searchsorted(values).clip(*allowed)
    np.testing.assert_array_equal(nearest_codes(values, edges, allowed), expected)


@pytest.mark.parametrize(("slack", "code"), [(0.30, 0), (0.31, 1)])
def test_a_proposal_is_taken_by_the_subjects_likelihood(slack, code):
    # An event at a baseline hazard of 1: from x = 0 to log 2, l goes from -1 to log 2 - 2.
    codes, score, one = np.zeros((1, 1), np.intp), np.zeros((1, 1, 1)), np.ones((1, 1, 1))
    own, offer = np.array([[0.0], [np.log(2)]]), np.ones((1, 1, 1), np.intp)
    metropolis(codes, codes[0].copy(), offer, one * slack, own, one, one, score, one, one[0] > 0)
    assert (codes.item(), score.item()) == (code, pytest.approx(code * np.log(2)))
