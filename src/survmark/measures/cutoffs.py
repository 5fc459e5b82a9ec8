"""Sensitivity, specificity and predictive values at cut-offs, and rules that choose a cut-off."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.data.prediction import Prediction
from survmark.kernels.ranking import Curve
from survmark.measures.auc import RocEstimator
from survmark.measures.measure import HeldOut, Measure, Quantity
from survmark.measures.outcomes import Outcomes

RATES = ("sensitivity", "specificity", "ppv", "npv")
_ROUNDING = 1e-12


class OperatingPoints:
    """A block of ROC curves, read point by point. Point k calls the lowest k levels negative."""

    def __init__(self, estimator: RocEstimator, outcomes: Outcomes, prediction: Prediction) -> None:
        self._values = prediction.ranking.values
        self.curve = estimator.curve(outcomes, prediction)
        whole = estimator.whole_cohort()
        self._whole: Curve | None = self.curve
        if whole != estimator:
            self._whole = None if whole is None else whole.curve(outcomes, prediction)

    def locate(self, cutoffs: Sequence[float]) -> Indices:
        """(B, cutoffs): the points at which scores above each cut-off are positive."""
        counts = [(self._values <= cutoff).sum(axis=1) for cutoff in cutoffs]
        return np.broadcast_to(np.stack(counts, axis=1), (len(self.curve.area), len(counts)))

    def cutoff(self, points: Indices) -> Floats:
        """The highest negative score at each point."""
        highest = np.take_along_axis(self._values, np.maximum(points - 1, 0), axis=1)
        return np.where(points > 0, highest, -np.inf)

    def rates(self, points: Indices) -> Floats:
        """(B, points, 4) in the order of `RATES`."""

        def split(sums: Floats) -> tuple[Floats, Floats]:
            negative = np.take_along_axis(sums, points, axis=1)
            return negative, sums[:, -1:] - negative

        (missed, found), (cleared, flagged) = split(self.curve.cases), split(self.curve.controls)
        others = (np.nan, np.nan) if self._whole is None else split(self._whole.controls)
        rates = (
            found / (found + missed),
            cleared / (cleared + flagged),
            found / (found + others[1]),
            cleared / (missed + others[0]),
        )
        return np.stack(rates, axis=2)


@dataclass(frozen=True)
class Rule:
    """The most specific cut-off with a wanted sensitivity, the reverse, or Youden's."""

    kind: Literal["sensitivity", "specificity", "youden"]
    wanted: float = 0.0

    def __str__(self) -> str:
        return "youden" if self.kind == "youden" else f"{self.kind} >= {self.wanted:g}"

    def choose(self, curve: Curve) -> Indices:
        """(B,) the point on each curve."""
        sensitivity = 1 - curve.cases / curve.cases[:, -1:]
        specificity = curve.controls / curve.controls[:, -1:]
        merit = sensitivity + specificity
        if self.kind == "youden":
            merit[:, 0] = -np.inf  # calling everyone positive has no cut-off
        else:
            held, other = (
                (sensitivity, specificity)
                if self.kind == "sensitivity"
                else (specificity, sensitivity)
            )
            merit = np.where(held >= self.wanted - _ROUNDING, other + 1e-6 * held, -np.inf)
        best = merit.max(axis=1, keepdims=True)
        return np.asarray(np.argmax(merit >= best - _ROUNDING, axis=1))


@dataclass(frozen=True)
class Cutoffs(Measure):
    """The rates of one score at its cut-offs, which are in the caller's units.

    A cut-off that a rule chose is held fixed for its rates, so their intervals belong to the
    cut-off that is reported; its own interval comes from choosing again in each resample.
    """

    estimator: RocEstimator
    sign: float
    cutoffs: tuple[tuple[float, Rule | None], ...]

    def quantities(self) -> list[Quantity]:
        method, rates, chosen = self.estimator.name, [], []
        for cutoff, rule in self.cutoffs:
            labels = (("cutoff", cutoff), ("rule", str(rule or "given")))
            held_out: HeldOut | None = None if rule else "group"
            rates += [
                Quantity(rate, method, "logit", None, labels, compared=False, held_out=held_out)
                for rate in RATES
            ]
            if rule:
                chosen.append(
                    Quantity("cutoff", method, labels=labels, compared=False, held_out=None)
                )
        return rates + chosen

    def compute(self, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats:
        curve = OperatingPoints(self.estimator, outcomes, predictions[0])
        rates = curve.rates(curve.locate([self.sign * cutoff for cutoff, _ in self.cutoffs]))
        chosen = [
            self.sign * curve.cutoff(rule.choose(curve.curve)[:, None])
            for _, rule in self.cutoffs
            if rule
        ]
        return np.hstack([rates.reshape(len(rates), -1), *chosen])
