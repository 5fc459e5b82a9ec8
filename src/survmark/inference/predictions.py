"""Fits' predictions as plain arrays: to pool over held-out sets, and to keep for the curves."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.data.prediction import Forecast
from survmark.data.resampling import Split
from survmark.inference.plan import Plan

_KEPT_VALUES = 10_000_000
_MOST_KEPT_REPEATS = 5
_FILLER = 0.5  # for a subject with no prediction, who has no weight


class HeldOut(NamedTuple):
    """One repeat of a validation: each subject's predictions by the fits that did not see it."""

    split: Split
    forecasts: Mapping[str, Forecast]
    known: Flags
    """Who has them: those whose set was held out, with no fit failing."""


class Taken(NamedTuple):
    """The predictions of some fits for some rows."""

    rows: Indices | slice
    values: dict[tuple[str, str, float], Floats]
    """By score, kind of prediction and horizon."""
    failed: dict[str, Flags]


def take(
    plan: Plan,
    forecasts: Mapping[str, Forecast],
    rows: Indices | slice,
    members: slice = slice(None),
    horizons: Collection[float] = (),
) -> Taken:
    """The predictions for `rows` by these `members` of a block of fits, for `Predictions.put`."""
    values = {
        (name, kind, horizon): getattr(forecasts[name].at(horizon), kind)[members, rows]
        for (name, kind), times in _times(plan, horizons).items()
        for horizon in times
    }
    fitted = filter(plan.varies, plan.predictors)
    return Taken(rows, values, {name: forecasts[name].failed[members] for name in fitted})


def _times(plan: Plan, horizons: Collection[float]) -> dict[tuple[str, str], list[float]]:
    """For each varying score and kind of prediction, the horizons at which it is kept."""
    horizons, times = list(horizons or plan.by_horizon), {}
    for name in filter(plan.varies, plan.predictors):
        apparent = plan.predictors[name].apparent
        times[name, "score"] = horizons if callable(apparent.score) else horizons[:1]
        if apparent.risk:
            times[name, "risk"] = [h for h in horizons if h < np.inf]
    return times


class Predictions:
    """Each subject's scores and risks at some horizons, for a block of `size` resamples."""

    def __init__(self, plan: Plan, size: int, horizons: Collection[float] = ()) -> None:
        self._plan, self._shape = plan, (size, len(plan.sample))
        fitted = filter(plan.varies, plan.predictors)
        self._failed = {name: np.zeros(size, np.bool_) for name in fitted}
        self._known = np.zeros(len(plan.sample), np.bool_)
        self._values = {
            key: {horizon: np.zeros(self._shape) for horizon in times}
            for key, times in _times(plan, horizons).items()
        }

    def put(self, taken: Taken) -> None:
        """Keep what was taken at the same horizons."""
        self._known[taken.rows] = not any(failed.any() for failed in taken.failed.values())
        for name, failed in taken.failed.items():
            self._failed[name] |= failed
        for (name, kind, horizon), values in taken.values.items():
            self._values[name, kind][horizon][:, taken.rows] = values

    def forecasts(self) -> dict[str, Forecast]:
        """Every score, with the fixed ones as they are."""
        return self._forecasts(self._values, self._failed)

    def held_out(self, split: Split) -> HeldOut:
        """The predictions of one repeat, in which a failed fit loses only its own set."""
        values = self._values
        if not self._known.all():
            values = {
                key: {time: np.where(self._known, one, _FILLER) for time, one in own.items()}
                for key, own in values.items()
            }
        return HeldOut(split, self._forecasts(values, dict.fromkeys(self._failed)), self._known)

    def _forecasts(
        self,
        values: Mapping[tuple[str, str], dict[float, Floats]],
        failures: Mapping[str, Flags | None],
    ) -> dict[str, Forecast]:
        forecasts = self._plan.forecasts()
        for name, failed in failures.items():
            scores, risks = values[name, "score"], values.get((name, "risk"))
            score = scores.__getitem__ if len(scores) > 1 else next(iter(scores.values()))
            risk = None if risks is None else risks.__getitem__
            forecasts[name] = Forecast(self._shape[1], score, risk, None, failed)
        return forecasts


def room_for(plan: Plan, n_horizons: int) -> int:
    """How many rows of every varying score's predictions may be kept."""
    n_scores = sum(map(plan.varies, plan.predictors))
    return _KEPT_VALUES // max(2 * n_scores * n_horizons * len(plan.sample), 1)


def repeats_to_keep(plan: Plan) -> int:
    """How many of a validation's repeats the curves are drawn from."""
    return min(max(room_for(plan, len(plan.by_horizon)), 1), _MOST_KEPT_REPEATS)
