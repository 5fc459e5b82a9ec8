"""Incident ROC: cases have the event at the horizon."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from survmark.arrays import Floats
from survmark.data.horizons import earliest_tie, latest_tie
from survmark.data.prediction import Prediction
from survmark.errors import InputError, check_choice, check_fraction
from survmark.kernels.interpolation import interpolate
from survmark.kernels.linear import row_dots
from survmark.measures.auc import RocEstimator
from survmark.measures.measure import HeldOut, Measure, Quantity
from survmark.measures.outcomes import CONTROLS, Controls, Outcomes
from survmark.measures.placements import Placements, control_weights

IncidentMethod: TypeAlias = Literal["rank", "cox"]
_SMALLEST_SPAN = 1e-6
_SPAN_FACTOR = 0.4  # by simulation: a wider window is more precise, but more biased
_EDGE_REACH = 2 / 3  # of the way to the first or last event, near which the AUC can bend sharply
_EDGE_SHARE = 1 / 3  # of the span, that a window keeps at either end of follow-up


@dataclass(frozen=True)
class IncidentRoc(RocEstimator):
    """Cases have the event at the horizon. Controls are free of it then, or at `static_time`.

    - `rank` (Saha-Chaudhuri and Heagerty 2013): each case's rank among its own controls, averaged
      over the events within `span` of the horizon, as a share of all the events.
    - `cox` (Heagerty and Zheng 2005): everyone at risk is a case with weight exp(gamma * score),
      where gamma is fitted by a Cox model.

    With competing risks, cases and gamma are cause-specific (Saha and Heagerty 2010). Both
    methods take censoring to be independent of the score.
    """

    method: IncidentMethod = "rank"
    span: float | None = None
    controls: Controls = "non-cases"
    static_time: float | None = None
    held_out: HeldOut = "group"
    uses_later_events = True

    def __post_init__(self) -> None:
        check_choice("For incident cases, method", self.method, ("rank", "cox"))
        check_choice("controls", self.controls, CONTROLS)
        if self.span is not None and self.method == "cox":
            raise InputError(
                f"span is {self.span!r}, but method 'cox' has no window. Leave span out, or use "
                "'rank'."
            )
        if self.span is not None:
            check_fraction("span", self.span, low=_SMALLEST_SPAN)

    @property
    def name(self) -> str:
        return self.method

    @property
    def definition(self) -> str:
        """Who the cases and controls are."""
        return "incident/dynamic" if self.static_time is None else "incident/static"

    def placements(self, outcomes: Outcomes, prediction: Prediction) -> Placements:
        """The work that all horizons share, unless the score itself changes with them."""
        memo = outcomes if callable(prediction.forecast.score) else outcomes.block
        return memo.once(
            (self, prediction.forecast),
            lambda: Placements(outcomes.block, prediction, self.controls, self.static_time),
        )

    def weigh(self, outcomes: Outcomes, prediction: Prediction) -> tuple[Floats, Floats]:
        placed = self.placements(outcomes, prediction)
        if self.method == "rank":
            low, high = np.hsplit(self._window(placed, outcomes.horizon), 2)
            inside = np.diff(placed.reached.clip(low, high), axis=1)
            return placed.pool(inside / np.maximum(np.diff(placed.reached, axis=1), 1e-300))
        case = placed.hazard_weights.copy()
        case[:, : outcomes.sample.time.searchsorted(earliest_tie(outcomes.horizon))] = 0.0
        if self.static_time is None:
            return case, control_weights(outcomes, self.controls)
        return case, placed.static_controls

    def area(self, outcomes: Outcomes, prediction: Prediction) -> Floats:
        if self.method == "cox":
            return super().area(outcomes, prediction)
        placed = self.placements(outcomes, prediction)
        ends = self._window(placed, outcomes.horizon)
        sums = interpolate(ends, placed.reached, placed.rank_sums)
        return np.asarray((sums[:, 1] - sums[:, 0]) / (ends[:, 1] - ends[:, 0]))

    def _window(self, placed: Placements, horizon: float) -> Floats:
        """(B, 2): its ends, as the weight of the cases so far. A time on an end counts in part.

        Near the first or last event it narrows, so that it stays centred and a trend cancels.
        """
        before = placed.times.searchsorted(earliest_tie(horizon))
        sides = [before, placed.times.searchsorted(latest_tie(horizon), "right")]
        centre, total = placed.reached[:, sides].mean(axis=1), placed.reached[:, -1]
        span = total * (self.span or default_span(placed.n_cases))
        reach = (_EDGE_REACH * np.minimum(centre, total - centre)).clip(_EDGE_SHARE * span, span)
        return np.column_stack([np.maximum(centre - reach, 0), np.minimum(centre + reach, total)])


def default_span(n_cases: Floats) -> Floats:
    """The half-width of the window of `rank`, as a share of the events."""
    return np.asarray(_SPAN_FACTOR * np.maximum(n_cases, 1) ** -0.2)


@dataclass(frozen=True)
class IntegratedAuc(Measure):
    """The mean incident AUC over the event times up to the horizon (Heagerty and Zheng 2005).

    Time t has weight f(t) S(t): the chance of a case then, times that of a dynamic control.
    """

    estimator: IncidentRoc

    def quantities(self) -> list[Quantity]:
        return [Quantity("integrated_auc", self.estimator.name, "logit", 0.5)]

    def compute(self, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats:
        placed = self.estimator.placements(outcomes, predictions[0])
        areas = placed.rank_areas() if self.estimator.method == "rank" else placed.cox_areas()
        known = np.isfinite(areas) & (placed.times <= outcomes.horizon)
        # In row order, or the order of the sums would depend on the size of the block.
        weights, areas = (
            np.ascontiguousarray(np.where(known, part, 0.0))
            for part in (placed.pair_chances(outcomes), areas)
        )
        return np.asarray(row_dots(weights, areas) / weights.sum(axis=1))[:, None]
