"""What every measure has in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from survmark.arrays import Floats
from survmark.data.prediction import Prediction
from survmark.measures.outcomes import Outcomes

Scale: TypeAlias = Literal["linear", "logit", "log", "root", "positive"]
HeldOut: TypeAlias = Literal["subject", "pair", "group"]


@dataclass(frozen=True)
class Quantity:
    """One of the numbers that a measure gives."""

    measure: str
    method: str
    scale: Scale = "linear"
    """Where its Wald interval is symmetric. `positive` is linear, and stops at 0."""
    null: float | None = None
    """The value that it is tested against, if a test makes sense."""
    labels: tuple[tuple[str, float | str], ...] = ()
    """Further columns of the results table, such as a threshold."""
    compared: bool = True
    """Whether its difference between scores is reported."""
    held_out: HeldOut | None = "group"
    """The smallest held-out set that it is defined on; None if it is never validated."""
    tuned_by_fitting: bool = False
    """Whether fitting sets it near its ideal in every resample, which hides its uncertainty."""
    integral: str | None = None
    """The name of its average over the horizons, if that is reported."""


class Measure(ABC):
    """Turns predictions and outcomes at one horizon into numbers. It holds only settings."""

    needs_risk = False
    n_scores = 1
    """2 for a measure of a new score against a reference; 0 for one of the outcomes alone."""

    @abstractmethod
    def quantities(self) -> list[Quantity]:
        """What `compute` returns, in order."""

    @abstractmethod
    def compute(self, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats:
        """(B, quantities), with NaN where a row of weights leaves a quantity undefined."""

    def precision(self, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats | float:
        """How much each value counts, per subject, in an average over held-out sets."""
        return 1.0

    @property
    def has_influence(self) -> bool:
        """Whether `influence` is available."""
        return False

    def influence(self, outcomes: Outcomes, prediction: Prediction) -> Floats:
        """(quantities, n): how each subject moves the estimate. Squares sum to the variance."""
        raise NotImplementedError
