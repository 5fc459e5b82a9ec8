"""Cumulative/dynamic ROC: four ways to say how much each subject is a case and a control."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from survmark.arrays import Flags, Floats
from survmark.data.prediction import Prediction
from survmark.errors import InputError, check_choice, check_fraction
from survmark.kernels.kaplan_meier import conditional_risk, neighbour_windows
from survmark.kernels.ranking import Ranking, look_up, mid_ranks, tally
from survmark.measures.auc import RocEstimator
from survmark.measures.outcomes import CONTROLS, Controls, Outcomes

CumulativeMethod: TypeAlias = Literal["conditional", "nne", "km", "ipcw"]
_SMALLEST_SPAN = 1e-6  # anchors stand half a span apart, so this bounds their number


@dataclass(frozen=True)
class CumulativeRoc(RocEstimator):
    """Cases have the event by the horizon, and controls do not.

    - `conditional` (Li, Greene and Hu 2018): the known outcome, or for a subject censored early
      the risk among those of a similar score who are still followed.
    - `nne` (Heagerty, Lumley and Pepe 2000): the Kaplan-Meier risk among neighbours in rank.
    - `km` (same paper): Bayes' rule with a Kaplan-Meier risk above each cut-off.
    - `ipcw` (Blanche, Dartigues and Jacqmin-Gadda 2013): known outcomes, weighted by 1 / G.
    """

    method: CumulativeMethod = "conditional"
    span: float | None = None
    controls: Controls = "non-cases"

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("conditional", "nne", "km", "ipcw"))
        check_choice("controls", self.controls, CONTROLS)
        if self.span is None:
            return
        if self.method in ("km", "ipcw"):
            raise InputError(
                f"span is {self.span!r}, but method {self.method!r} has no window. Leave span "
                "out, or use 'conditional' or 'nne'."
            )
        check_fraction("span", self.span, low=_SMALLEST_SPAN)

    @property
    def name(self) -> str:
        return self.method

    @property
    def has_influence(self) -> bool:
        return self.method == "ipcw"

    def whole_cohort(self) -> "CumulativeRoc":
        return CumulativeRoc(self.method, self.span, "non-cases")

    def weigh(self, outcomes: Outcomes, prediction: Prediction) -> tuple[Floats, Floats]:
        ranking = None if self.method == "ipcw" else prediction.ranking
        key = (self, None if ranking is None else prediction)
        return outcomes.once(key, lambda: self._weigh(outcomes, ranking))

    def _weigh(self, outcomes: Outcomes, ranking: Ranking | None) -> tuple[Floats, Floats]:
        weights = outcomes.inverse_censoring if ranking is None else outcomes.weights
        case = weights * self._probability(outcomes, ranking, outcomes.is_case)
        excluded = outcomes.not_control(self.controls)
        if excluded is outcomes.is_case:
            return case, weights - case
        return case, weights * (1.0 - self._probability(outcomes, ranking, excluded))

    def _probability(
        self, outcomes: Outcomes, ranking: Ranking | None, hit: Flags
    ) -> Floats | Flags:
        """Each subject's probability of a `hit` event by the horizon."""
        if ranking is None:
            return hit
        mass = tally(ranking.level, outcomes.weights, ranking.n_levels)
        if self.method == "km":
            # Window k is everyone from level k up; differences give each level's own cases.
            lowest = np.zeros_like(ranking.level)
            above, _ = outcomes.in_windows(lowest, ranking.level + 1, ranking.n_levels, hit)
            return look_up(_share(-np.diff(above, append=0.0), mass), ranking.level)
        span = np.full(len(mass), self.span or default_span(outcomes.block.size), float)
        if self.method == "nne":
            own, low, high, count = neighbour_windows(ranking.level, mass, mid_ranks(mass), span)
            return look_up(_share(*outcomes.in_windows(low, high, count, hit)), own)
        return conditional_risk(
            outcomes.sample.time, outcomes.censored, hit, outcomes.stop, outcomes.weights,
            ranking.level, mid_ranks(mass), span,
        )  # fmt: skip


def default_span(n_subjects: int | Floats) -> float | Floats:
    """The half-width of a window, as a share of the subjects."""
    return 0.25 * np.maximum(n_subjects, 1) ** -0.2


def _share(part: Floats, whole: Floats) -> Floats:
    """`part / whole`, and 0 where there is nobody."""
    return np.asarray(part / (whole + (whole == 0)))
