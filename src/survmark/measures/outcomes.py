"""A block of evaluation weights, and what they say about who is a case at a horizon."""

from typing import Literal, TypeAlias

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.data.prediction import Memo
from survmark.data.sample import Sample
from survmark.kernels.kaplan_meier import window_cases
from survmark.measures.censoring import CensoringCurve, CensoringModel, CoxCensoring

Controls: TypeAlias = Literal["non-cases", "event-free"]
CONTROLS = ("non-cases", "event-free")


class Weights(Memo):
    """How often each subject counts in each evaluation of a block.

    Args:
        sample: The subjects.
        counts: (B, n) whole numbers.
        size: The number of subjects that a row stands for (or each row), which sets default spans.
        censoring_model: Gives inverse-censoring weights in place of the Kaplan-Meier curve.
    """

    def __init__(
        self,
        sample: Sample,
        counts: Floats,
        size: int | Floats,
        censoring_model: CensoringModel | None = None,
    ) -> None:
        super().__init__()
        self.sample, self.counts, self.size = sample, counts, size
        self.values = counts * sample.sampling if sample.weighted else counts
        self._censoring_model = censoring_model

    @property
    def censoring_curve(self) -> CensoringCurve:
        """The marginal censoring curve."""
        return self.once("curve", lambda: CensoringCurve(self.sample, self.values))

    @property
    def censoring(self) -> CensoringCurve | CoxCensoring:
        """The source of inverse-censoring weights."""
        if (model := self._censoring_model) is None:
            return self.censoring_curve
        return self.once("model", lambda: CoxCensoring(model, self.counts))

    @property
    def total(self) -> Floats:
        """(B,) the weight of each row."""
        return self.once("total", lambda: np.asarray(self.values.sum(axis=1)))


class Outcomes(Memo):
    """A block of weights seen from one horizon. Measures share work through `once`."""

    def __init__(self, block: Weights, horizon: float) -> None:
        super().__init__()
        self.block, self.horizon = block, horizon
        self.sample, self.weights = block.sample, block.values
        self.stop = self.sample.stop(horizon)
        """Rows from here on are known to be event-free at the horizon."""
        self.is_case: Flags = self.sample.status == 1
        self.is_case[self.stop :] = False

    @property
    def censored(self) -> Flags:
        """Whose follow-up ends without any event, at whatever time."""
        return self.block.once("censored", lambda: np.equal(self.sample.status, 0))

    def not_control(self, controls: Controls) -> Flags:
        """Whose event keeps them from being a control. It is `is_case` where the two agree."""
        if controls == "non-cases" or not self.sample.competing:
            return self.is_case
        return (self.sample.status > 0) & (np.arange(len(self.sample)) < self.stop)

    @property
    def inverse_censoring(self) -> Floats:
        """(B, n): weight / G where the outcome at the horizon is known, else 0."""
        return self.once("inverse", self._inverse_censoring)

    @property
    def observed_risk(self) -> Floats:
        """(B,) the Kaplan-Meier or Aalen-Johansen risk of everyone."""
        return self.once("risk", self._observed_risk)

    def in_windows(
        self, low: Indices, high: Indices, n_windows: int, hit: Flags | None = None
    ) -> tuple[Floats, Floats]:
        """Estimated cases (or other `hit` events) and whole weight in overlapping groups.

        Subject i is in the groups from `low[:, i]` to `high[:, i]`.
        """
        hit = self.is_case if hit is None else hit
        return window_cases(self.censored, hit, self.stop, self.weights, low, high, n_windows)

    def influence(self, gradient: Floats, *, direct: Floats) -> Floats:
        """The influence of inverse-censoring estimates, (K, n).

        `gradient` holds their derivatives in the log of each `inverse_censoring` weight, and
        `direct` their derivatives in the log of each subject's weight with G held fixed.
        """
        through_censoring = self.block.censoring.influence(gradient, self.stop)
        # The n - 1 of a sample variance, as timeROC and riskRegression have it.
        size = np.reshape(self.block.size, (-1, 1))
        correction = np.sqrt(size / (size - 1.0))
        return np.asarray((direct + through_censoring) * correction)

    def _inverse_censoring(self) -> Floats:
        early, late = self.block.censoring.until(self.stop)
        known = self.weights[:, : self.stop] * ~self.censored[: self.stop]
        result, floor = np.empty_like(self.weights), np.finfo(float).tiny  # G is 0 only if w is
        np.divide(known, np.maximum(early, floor), out=result[:, : self.stop])
        np.divide(self.weights[:, self.stop :], np.maximum(late, floor), out=result[:, self.stop :])
        return result

    def _observed_risk(self) -> Floats:
        low = np.zeros((1, len(self.sample)), np.intp)
        cases, everyone = self.in_windows(low, low + 1, 1)
        return np.asarray(cases[:, 0] / everyone[:, 0])
