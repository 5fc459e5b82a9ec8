"""Net benefit, for decision curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from survmark.arrays import Floats
from survmark.data.prediction import Prediction
from survmark.errors import check_choice
from survmark.findings.measures import Description
from survmark.kernels.ranking import categorise
from survmark.measures.measure import Measure, Quantity, described
from survmark.measures.outcomes import GroupMethod, Outcomes

_VICKERS = (
    "Vickers AJ, Cronin AM, Elkin EB, Gonen M. Extensions to decision curve analysis, a novel "
    "method for evaluating diagnostic tests, prediction models and molecular markers. BMC Med "
    "Inform Decis Mak 2008;8:53."
)


@dataclass(frozen=True)
class TreatAll(Measure):
    """The net benefit of treating everyone. That of treating nobody is zero."""

    thresholds: tuple[float, ...]
    method: GroupMethod = "completed"
    takes_entry = True
    n_scores = 0

    def quantities(self) -> list[Quantity]:
        return _by_threshold("net_benefit_treat_all", self, compared=False)

    def compute(self, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats:
        risk = outcomes.observed_risk(self.method)[:, None]
        return _benefit(risk, 1 - risk, self.thresholds)


@dataclass(frozen=True)
class NetBenefit(Measure):
    """True positives less p / (1 - p) false positives, per subject, at each risk threshold p.

    Those with a risk of p or more are treated. By `km`, their Kaplan-Meier or Aalen-Johansen risk
    splits them into true and false positives (Vickers et al. 2008).
    """

    thresholds: tuple[float, ...]
    method: GroupMethod = "completed"
    needs_risk = takes_entry = True
    descriptions = described(
        "net_benefit",
        net_benefit=Description("Net benefit", "higher", sources=(_VICKERS,)),
        net_benefit_over_all=Description("Gain over treating all", "higher", headline=False),
        net_benefit_treat_all=Description("Net benefit of treating all", headline=False),
    )

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("completed", "km"))

    def quantities(self) -> list[Quantity]:
        # A gain counts only the events of those who are treated differently, which may be few.
        steps = [1 / (1 - threshold) for threshold in self.thresholds]
        own = zip(_by_threshold("net_benefit", self, compared=True), steps, strict=True)
        gains = zip(_by_threshold("net_benefit_over_all", self, compared=False), steps, strict=True)
        return [
            *(replace(quantity, difference_per_event=step) for quantity, step in own),
            *(replace(quantity, per_event=step) for quantity, step in gains),
        ]

    def compute(self, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats:
        own = predictions[0]
        reached = own.once(self, lambda: categorise(own.risk, np.array(self.thresholds)))
        tails = outcomes.in_tails(self.method, reached, len(self.thresholds) + 1)
        true, false = (part[:, 1:] / outcomes.block.total[:, None] for part in tails)
        benefit = _benefit(true, false, self.thresholds)
        gain = benefit - TreatAll(self.thresholds, self.method).compute(outcomes, ())
        # Where everyone is treated the two differ by rounding alone.
        return np.hstack([benefit, np.where(np.abs(gain) < 1e-12, 0.0, gain)])


def _benefit(true: Floats, false: Floats, thresholds: tuple[float, ...]) -> Floats:
    threshold = np.array(thresholds)
    return np.asarray(true - false * threshold / (1 - threshold))


def _by_threshold(name: str, measure: TreatAll | NetBenefit, *, compared: bool) -> list[Quantity]:
    labels = [(("threshold", p),) for p in measure.thresholds]
    return [
        Quantity(name, measure.method, labels=label, compared=compared, held_out="subject")
        for label in labels
    ]
