"""The law of one kind of event time, for each of some subjects."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from survmark.arrays import Floats
from survmark.errors import InputError

_LARGEST_SCORE = 300.0  # beyond it every risk is 0 or 1, and exp would overflow in products


@dataclass(frozen=True, eq=False)
class Hazard:
    """A cumulative hazard of `rate * t^shape * exp(score)`, or `rate * t^shape + score * t`.

    An additive one can fall below zero, and nobody has the event until it is positive again.
    """

    rate: float
    score: Floats
    shape: float = 1.0
    additive: bool = False

    def survival(self, time: Floats | float) -> Floats:
        """The chance of no such event by a finite time, if there were no other kind."""
        baseline = self.rate * np.power(time, self.shape)
        if self.additive:
            return np.asarray(np.exp(-np.maximum(baseline + self.score * time, 0)))
        return np.asarray(np.exp(-baseline * self.relative))

    def quantile(self, risk: Floats) -> Floats:
        """The time by which each subject reaches that risk; infinite if never."""
        with np.errstate(divide="ignore", over="ignore", invalid="ignore"):
            total = -np.log1p(-risk)
            if not self.additive:
                time = (total / (self.rate * self.relative)) ** (1 / self.shape)
            elif self.shape == 1:
                time = total / np.maximum(self.rate + self.score, 0)
            else:
                root = np.sqrt(self.score**2 + 4 * self.rate * total)
                time = (root - self.score) / (2 * self.rate)
        return np.where(np.isnan(time), np.inf, time)

    @property
    def relative(self) -> Floats:
        """The hazard ratio against a score of zero."""
        return np.exp(np.clip(self.score, -_LARGEST_SCORE, _LARGEST_SCORE))


def rate_for(argument: str, share: float, exposure: Floats) -> float:
    """The constant hazard that strikes a `share` of subjects, each exposed for so long."""
    log_rate = solve(argument, share, lambda log: -np.expm1(-np.exp(log) * exposure).mean(), 40)
    return float(np.exp(log_rate))


def solve(argument: str, wanted: float, rising: Callable[[float], float], reach: float) -> float:
    """Where, within `reach` of zero, a rising function gives the value wanted for `argument`."""
    from scipy.optimize import brentq

    low, high = rising(-reach), rising(reach)
    if not low < wanted < high:
        raise InputError(
            f"{argument} is {wanted!r}, but in this scenario it must lie between {low:.3g} and "
            f"{high:.3g}."
        )
    return float(brentq(lambda at: rising(at) - wanted, -reach, reach, xtol=1e-9))
