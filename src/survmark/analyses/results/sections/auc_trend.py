"""Apparent AUCs at further times, for a figure whose horizons are too few to show a trend."""

import numpy as np
import pandas as pd

from survmark.analyses.results.sections.base import MOST_DETAILED_HORIZONS
from survmark.analyses.setup import Setup
from survmark.arrays import Floats
from survmark.errors import InputError, collect_warnings
from survmark.inference.overfitting import memorising
from survmark.measures.auc import RocEstimator

_WORK = 6_000_000  # rows times scores times points
_FEWEST_POINTS, _MOST_POINTS = 5, 24
_MOST_ROWS_FOR_SLOW_METHODS = 20_000
_MARGIN = 15  # events before the first time, and subjects followed past the last


def trend_times(setup: Setup, estimator: RocEstimator, n_scores: int) -> Floats:
    """The horizons and the further times; none if they are not needed, or would be slow."""
    sample, horizons = setup.sample, setup.horizons
    slow = estimator.name in ("nne", "km") and len(sample) > _MOST_ROWS_FOR_SLOW_METHODS
    events = sample.time[sample.status == 1]
    if horizons.size > MOST_DETAILED_HORIZONS or slow or events.size < 2 * _MARGIN:
        return np.empty(0)
    start = events[max(_MARGIN, events.size // 50)]
    end = min(events[-1], sample.time[-max(_MARGIN, len(sample) // 50)])
    end = min(end, getattr(estimator, "static_time", None) or end)
    size = int(np.clip(_WORK // (len(sample) * n_scores), _FEWEST_POINTS, _MOST_POINTS))
    return np.union1d(np.linspace(start, end, size), horizons) if start < end else np.empty(0)


def auc_trend(setup: Setup, estimator: RocEstimator, names: list[str]) -> pd.DataFrame | None:
    """`score, horizon, estimate` at the `trend_times`, if there are any."""
    lines, own = [], memorising(setup.predictors, setup.sample)
    for time in trend_times(setup, estimator, len(names)).tolist():
        unusable = [name for name in setup.scores if not _ranks_at(setup, name, time)]
        shared = setup.outcomes(time, without=unusable)
        for name in names:
            area = np.nan
            if name not in unusable:
                outcomes = setup.outcomes(time, name, without=unusable) if name in own else shared
                with np.errstate(all="ignore"):
                    area = estimator.area(outcomes, setup.prediction(name, time))[0]
            lines.append((name, time, area))
    return pd.DataFrame(lines, columns=["score", "horizon", "estimate"]) if lines else None


def _ranks_at(setup: Setup, name: str, time: float) -> bool:
    """Outside risks, for one, exist at some horizons only."""
    try:
        with collect_warnings(quiet=True):
            if callable(setup.predictors[name].apparent.score):
                setup.predictors[name].check_horizons(np.array([time]))
    except InputError:
        return False
    return True
