"""Cumulative/dynamic ROC curves."""

from dataclasses import dataclass

from survmark.arrays import Floats
from survmark.data.prediction import Prediction
from survmark.errors import InputError, check_choice, check_fraction
from survmark.measures.auc import RocEstimator
from survmark.measures.outcomes import CONTROLS, METHODS, Controls, Method, Outcomes

_SMALLEST_SPAN = 1e-6  # anchors stand half a span apart, so this bounds their number


@dataclass(frozen=True)
class CumulativeRoc(RocEstimator):
    """Cases have the event by the horizon, and controls do not."""

    method: Method = "completed"
    span: float | None = None
    controls: Controls = "non-cases"

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("controls", self.controls, CONTROLS)
        if self.span is None:
            return
        if self.method in ("km", "ipcw"):
            raise InputError(
                f"span is {self.span!r}, but method {self.method!r} has no window. Leave span "
                "out, or use 'completed', 'conditional' or 'nne'."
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
        return outcomes.weigh(self.method, self.controls, prediction, self.span)
