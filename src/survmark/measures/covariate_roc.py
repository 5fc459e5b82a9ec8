"""ROC curves at given covariates, when the marker follows a location model.

Given covariates x, the marker is its mean plus one of the residuals, so the index beta'Z of the
event-time model is a shift that depends on x plus a multiple of the residual. The order of the
marker values is that of the residuals, whatever x is.
"""

from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from survmark.arrays import Floats
from survmark.kernels.interpolation import bin_linearly, interpolate
from survmark.kernels.ranking import Curve, Ranking, rank, roc_curve, tally

Definition: TypeAlias = Literal["cumulative/dynamic", "incident/dynamic", "incident/static"]
DEFINITIONS = ("cumulative/dynamic", "incident/dynamic", "incident/static")
SPECIFICITIES = np.r_[np.arange(100) / 100, 0.995, 0.998, 0.999, 1.0]
"""Where curves are reported: closer together where they are steep."""
MOST_ANCHORS = 16


class EventLaw(Protocol):
    """A block of event-time models, at the time that row `stop` is the first to be followed to."""

    def survival(self, stop: int, u: Floats) -> Floats: ...
    def risk(self, stop: int, u: Floats) -> Floats: ...
    def density(self, stop: int, u: Floats) -> Floats: ...


class Moment(NamedTuple):
    """Who the cases and the controls are. Times are given as the first row followed to them."""

    definition: Definition
    case_stop: int
    control_stop: int


class ConditionalRoc:
    """The curves of one marker for a block of fits.

    Args:
        law: The event-time models.
        residuals: (B, n) of the marker, higher meaning test-positive.
        slope: (B, 1) the index's change for a unit of residual.
        weights: (B, n).
    """

    def __init__(self, law: EventLaw, residuals: Floats, slope: Floats, weights: Floats) -> None:
        level, values, n_levels = rank(np.where(weights > 0, residuals, np.inf))
        self._law, self._mass = law, tally(level, weights, n_levels)
        self._values = values[:, :n_levels]
        self._effect = slope * np.where(self._mass > 0, self._values, 0.0)
        self._in_order = Ranking(np.arange(n_levels)[None], self._values, n_levels)

    def curve(self, shift: Floats, moment: Moment) -> Curve:
        """The curves where the covariates put the index at `shift`, (B,), for no residual."""
        u = shift[:, None] + self._effect
        as_case = self._law.risk if moment.definition == "cumulative/dynamic" else self._law.density
        case, control = as_case(moment.case_stop, u), self._law.survival(moment.control_stop, u)
        case *= self._mass
        control *= self._mass
        return roc_curve(self._in_order, case, control)

    def adjusted(self, shifts: Floats, shares: Floats, moment: Moment) -> tuple[Floats, Floats]:
        """The area and sensitivities of the covariate-adjusted curve (Janes and Pepe 2009).

        It averages the curves at the `shifts`, (B, K), weighting each by its share of the
        subjects times its chance of making a case.
        """
        sums, total = np.zeros((len(shifts), SPECIFICITIES.size + 1)), np.zeros((len(shifts), 1))
        for shift, share in zip(shifts.T, shares.T, strict=True):
            curve = self.curve(shift, moment)
            weight = np.where(np.isfinite(curve.area), share * curve.cases[:, -1], 0.0)[:, None]
            values = np.column_stack([curve.area, sensitivities(curve)])
            sums += np.where(weight > 0, weight * values, 0.0)
            total += weight
        return sums[:, 0] / total[:, 0], sums[:, 1:] / total

    def cutoffs(self, curve: Curve) -> Floats:
        """For a block of one fit, the residual that has each of the `SPECIFICITIES` below it."""
        middles = (curve.controls[0, 1:] + curve.controls[0, :-1]) / (2 * curve.controls[0, -1])
        inner = np.interp(SPECIFICITIES[1:-1], middles, self._values[0])
        return np.asarray(np.r_[-np.inf, inner, np.inf])


def sensitivities(curve: Curve) -> Floats:
    """(B, points) at each of the `SPECIFICITIES`; NaN for a curve with no cases or no controls."""
    cleared = SPECIFICITIES * curve.controls[:, -1:]
    missed = interpolate(cleared, curve.controls, curve.cases) / curve.cases[:, -1:]
    missed[:, -1] = 1.0
    return np.where(np.isfinite(curve.area)[:, None], 1 - missed, np.nan)


def anchors(shifts: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """A few shifts, and their weights, that stand for all the (B, K) `shifts` of a sample."""
    if shifts.shape[1] <= MOST_ANCHORS:
        return shifts, weights
    low = shifts.min(axis=1, keepdims=True, where=weights > 0, initial=np.inf)
    high = shifts.max(axis=1, keepdims=True, where=weights > 0, initial=-np.inf)
    step = (high - low) / (MOST_ANCHORS - 1)
    shares = bin_linearly((shifts - low) / step, weights, MOST_ANCHORS)
    return low + step * np.arange(MOST_ANCHORS), shares
