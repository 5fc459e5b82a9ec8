"""The likelihood of an accelerated failure time model, for a block of weight rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_ndtr, ndtr

from survmark.arrays import Flags, Floats, Indices
from survmark.kernels.compile import kernel
from survmark.kernels.linear import add_gram, dot, linear_predictor, row_dots
from survmark.kernels.newton import Derivatives


class Law(NamedTuple):
    """The distribution of the error z."""

    cdf: Callable[[Floats], Floats]
    cdf_text: str
    terms: Callable[[Floats, Flags], Derivatives]
    """The log density (events) or log survival, its slope in z, and minus its curvature."""


def _extreme_value_cdf(z: Floats) -> Floats:
    return np.asarray(-np.expm1(-np.exp(np.minimum(z, 700.0))))


def _extreme_value(z: Floats, event: Flags) -> Derivatives:
    hazard = np.exp(z)
    return event * z - hazard, event - hazard, hazard


def _logistic(z: Floats, event: Flags) -> Derivatives:
    small, power = np.exp(-np.abs(z)), 1.0 + event
    risk = np.where(z > 0, 1.0, small) / (1.0 + small)
    log_survival = -np.maximum(z, 0.0) - np.log1p(small)
    return event * z + power * log_survival, event - power * risk, power * risk * (1.0 - risk)


def _normal(z: Floats, event: Flags) -> Derivatives:
    value, slope, curvature = -0.5 * (z * z + np.log(2 * np.pi)), -z, np.ones_like(z)
    tail = z[:, ~event]
    log_survival = log_ndtr(-tail)
    hazard = np.exp(value[:, ~event] - log_survival)
    value[:, ~event], slope[:, ~event] = log_survival, -hazard
    curvature[:, ~event] = hazard * (hazard - tail)
    return value, slope, curvature


LAWS = {
    "weibull": Law(_extreme_value_cdf, "1 - exp(-exp(z))", _extreme_value),
    "lognormal": Law(ndtr, "the standard normal probability below z", _normal),
    "loglogistic": Law(expit, "1 / (1 + exp(-z))", _logistic),
}


@dataclass(frozen=True, eq=False)
class AftLikelihood:
    """An objective for `newton.maximise`, with z = coefficients @ `columns`.

    The columns are log time, ones, and the terms. So the first coefficient is one over the scale,
    and in these coordinates the likelihood is concave.
    """

    law: Law
    columns: Floats
    is_event: Flags
    weights: Floats

    def __call__(self, coefficients: Floats, members: Indices) -> Derivatives:
        weights, precision = self.weights[members], coefficients[:, 0]
        z = np.where(weights > 0, linear_predictor(coefficients, self.columns[None]), 0.0)
        value, slope, curvature = self.law.terms(z, self.is_event)
        gradient, information = _moments(self.columns, weights * slope, weights * curvature)
        events = row_dots(weights, self.is_event[None].astype(float))
        gradient[:, 0] += events / precision
        information[:, 0, 0] += events / precision**2
        return row_dots(weights, value) + events * np.log(precision), gradient, information

    def scores(self, coefficients: Floats) -> Floats:
        """(p, n): each subject's part of the first member's gradient."""
        scores = self.columns * self.law.terms(coefficients[None] @ self.columns, self.is_event)[1]
        scores[0] += self.is_event / coefficients[0]
        return np.asarray(scores * self.weights[0])


@kernel
def _moments(columns: Floats, slope: Floats, curvature: Floats) -> tuple[Floats, Floats]:
    size, width = len(slope), len(columns)
    gradient, information = np.empty((size, width)), np.zeros((size, width, width))
    for b in range(size):
        for j in range(width):
            gradient[b, j] = dot(columns[j], slope[b])
        add_gram(information[b], columns, curvature[b])
    return gradient, information
