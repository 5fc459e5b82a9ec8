"""The kernels' short cuts, against the plain calculations that they stand for."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import survmark as sm
from survmark.data.sample import Sample
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.elementary import exp, log
from survmark.kernels.quantiles import weighted_quantiles
from survmark.kernels.risk_sets import risk_sets


def test_exp_and_log():
    near, far = np.linspace(-5, 5, 401), np.linspace(-700, 700, 401)
    assert_allclose([exp(x) for x in near], np.exp(near), rtol=2e-15)
    assert_allclose([exp(x) for x in far], np.exp(far), rtol=2e-13)
    assert_allclose([log(x) for x in np.exp([*near, *far])], [*near, *far], rtol=2e-15, atol=2e-16)
    assert_allclose([exp(x) for x in (-np.inf, -800.0, 800.0, np.nan)], [0, 0, np.inf, np.nan])


@pytest.mark.parametrize("n", [1, 2, 7, 900])
@pytest.mark.parametrize("shape", [np.exp, np.round, np.zeros_like, lambda x: x**21])
def test_quantiles_are_those_of_repeated_rows(n, shape):
    rng, levels = np.random.default_rng(n), np.array([0, 0.1, 0.5, 0.9, 1])
    values, counts = shape(rng.normal(size=(3, n))), rng.multinomial(n, np.ones(n) / n, 3)
    expected = [np.quantile(np.repeat(*row), levels) for row in zip(values, counts, strict=True)]
    assert_allclose(weighted_quantiles(values, 1.0 * counts, levels), expected, rtol=1e-12)


def plain_efron(time, event, x, weights, coefficients):
    """The log-likelihood, gradient and information, from each event's own sums."""
    risk, terms = weights * np.exp(x @ coefficients), np.c_[np.ones(len(x)), x]
    moments = risk[:, None, None] * terms[:, :, None] * terms[:, None]
    later = moments[::-1].cumsum(axis=0)[::-1]
    gradient, information = (weights * event) @ x, 0.0
    loglik = gradient @ coefficients
    for moment in np.unique(time[event]):
        tied = np.flatnonzero(event & (time == moment))
        for step in range(tied.size):
            sums = later[time.searchsorted(moment)] - step / tied.size * moments[tied].sum(axis=0)
            share, mean = weights[tied].mean(), sums[0, 1:] / sums[0, 0]
            loglik, gradient = loglik - share * np.log(sums[0, 0]), gradient - share * mean
            information = information + share * (sums[1:, 1:] / sums[0, 0] - np.outer(mean, mean))
    return loglik, gradient, information


def test_a_likelihood_of_several_stretches_with_rows_past_its_last_event():
    rng, n = np.random.default_rng(0), 6000
    time, event = rng.integers(0, 5000, n) * 1.0, rng.random(n) < 0.6
    order = np.lexsort([~event, time])
    time, event = time[order], (event & (time < 4200))[order]
    x, weights, counts = rng.normal(size=(n, 3)), rng.uniform(0.5, 2, n), rng.poisson(1, n)
    sets, coefficients = risk_sets(time, event), np.array([0.3, -0.5, 0.1])
    assert sets.first.size > 2048
    likelihood = PartialLikelihood(sets, x.T.copy()[None], 1.0 * counts[None], weights)
    rows = np.arange(n).repeat(counts)
    expected = plain_efron(time[rows], event[rows], x[rows], weights[rows], coefficients)
    for found, own in zip(likelihood(coefficients[None], np.arange(1)), expected, strict=True):
        assert_allclose(found[0], own, rtol=1e-9)


def test_a_large_fit_and_its_refits_stop_at_the_maximum():
    rng, n = np.random.default_rng(1), 45_000
    x = rng.normal(size=(2, n))
    data = pd.DataFrame({"a": x[0], "b": np.exp(x[1]), "event": 1})
    data["time"] = rng.exponential(np.exp(-0.7 * data["a"] - 0.2 * data["b"]))
    model = sm.Cox("a + b")
    fitter = model.prepare(Sample.select(sm.Cohort(data, time="time", event="event"), ["a", "b"]))
    counts = np.vstack([np.ones(n), rng.poisson(1, (2, n))])
    found = np.vstack([fitter.fit.coefficients, fitter.estimate(counts[1:]).coefficients])
    _, gradient, information = fitter.hazard.weighted_by(counts)(found, np.arange(3))
    left = np.abs(np.linalg.solve(information, gradient[..., None])).max(axis=(1, 2))
    assert (left < [1e-9, 3e-6, 3e-6]).all()
    errors = np.sqrt(np.diag(np.linalg.inv(information[0]))) / fitter.encoding.spread
    assert_allclose(fitter.summarise().table()["se"], errors, rtol=1e-5)
