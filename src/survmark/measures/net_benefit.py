"""Net benefit, for decision curves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from survmark.arrays import Floats
from survmark.data.prediction import Prediction
from survmark.kernels.ranking import categorise
from survmark.measures.measure import Measure, Quantity
from survmark.measures.outcomes import Outcomes


@dataclass(frozen=True)
class TreatAll(Measure):
    """The net benefit of treating everyone. That of treating nobody is zero."""

    thresholds: tuple[float, ...]
    n_scores = 0

    def quantities(self) -> list[Quantity]:
        return _by_threshold("net_benefit_treat_all", self.thresholds, compared=False)

    def compute(self, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats:
        return _benefit(outcomes.observed_risk[:, None], np.ones(1), self.thresholds)


@dataclass(frozen=True)
class NetBenefit(Measure):
    """True positives less p / (1 - p) false positives, per subject, at each risk threshold p.

    Those with a risk of p or more are treated, and their Kaplan-Meier or Aalen-Johansen risk
    splits them into true and false positives (Vickers et al. 2008).
    """

    thresholds: tuple[float, ...]
    needs_risk = True

    def quantities(self) -> list[Quantity]:
        return [
            *_by_threshold("net_benefit", self.thresholds, compared=True),
            *_by_threshold("net_benefit_over_all", self.thresholds, compared=False),
        ]

    def compute(self, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats:
        reached = categorise(predictions[0].risk, np.array(self.thresholds))
        lowest = np.zeros((1, reached.shape[1]), np.intp)
        cases, treated = outcomes.in_windows(lowest, reached, len(self.thresholds))
        total = outcomes.block.total[:, None]
        benefit = _benefit(cases / total, treated / total, self.thresholds)
        gain = benefit - TreatAll(self.thresholds).compute(outcomes, ())
        # Where everyone is treated the two differ by rounding alone.
        return np.hstack([benefit, np.where(np.abs(gain) < 1e-12, 0.0, gain)])


def _benefit(cases: Floats, treated: Floats, thresholds: tuple[float, ...]) -> Floats:
    threshold = np.array(thresholds)
    return np.asarray(cases - (treated - cases) * threshold / (1 - threshold))


def _by_threshold(name: str, thresholds: tuple[float, ...], *, compared: bool) -> list[Quantity]:
    return [
        Quantity(name, "km", labels=(("threshold", p),), compared=compared, held_out="subject")
        for p in thresholds
    ]
