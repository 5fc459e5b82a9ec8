"""The curves behind the estimates, from all the rows used: the mean over any imputations."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from survmark.analyses.setup import Setup
from survmark.arrays import Floats, thin
from survmark.data.small_groups import FEWEST_IN_A_MEAN, merge_small, round_grid
from survmark.errors import InputError, collect_warnings, warn
from survmark.inference.estimates import mean_of_defined
from survmark.inference.overfitting import memorising
from survmark.kernels.quantiles import weighted_quantiles
from survmark.kernels.ranking import categorise, tally
from survmark.measures.auc import RocEstimator
from survmark.measures.calibration import Calibration
from survmark.measures.cutoffs import RATES, OperatingPoints
from survmark.measures.net_benefit import NetBenefit, TreatAll
from survmark.measures.outcomes import GroupMethod

Columns: TypeAlias = dict[str, Any]
_CALIBRATION_POINTS = 200
_DRAWN_ROC_POINTS = 800
_FEW_HORIZONS = 3  # too few to show a trend
_TREND_WORK = 6_000_000  # rows times scores times points
_FEWEST_POINTS, _MOST_POINTS = 5, 24
_MOST_ROWS_FOR_SLOW_METHODS = 20_000
_MARGIN = 15  # events before a trend's first time, and subjects followed past its last
_DECISION_GRID = tuple(np.arange(1, 100) / 100)


def stacked(
    make: Callable[[Setup, str, float], Columns],
    setup: Setup,
    names: Iterable[str],
    horizons: Sequence[float] | None = None,
) -> pd.DataFrame:
    """The columns that `make` gives for each score and horizon (by default all), in one frame."""
    parts = [
        pd.DataFrame({"score": name, "horizon": horizon} | make(setup, name, horizon))
        for name in names
        for horizon in horizons or setup.horizons.tolist()
    ]
    return pd.concat(parts, ignore_index=True)


def roc_points(
    setup: Setup, name: str, horizon: float, estimator: RocEstimator, *, thinned: bool = False
) -> Columns:
    """The rates at every cut-off, or if `thinned` at enough of them to draw."""
    prediction = setup.prediction(name, horizon)
    with np.errstate(all="ignore"):
        curve = OperatingPoints(estimator, setup.outcomes(horizon, name), prediction)
        points = np.arange(prediction.ranking.n_levels + 1)[None]
        if thinned:
            cases, controls = curve.curve.cases[0], curve.curve.controls[0]
            points = thin(cases, controls, most=_DRAWN_ROC_POINTS)[None]
        found, wholes = curve.fractions(curve.at_first_cutoffs(points))
        rates = found.sum(axis=0) / wholes.sum(axis=0)
    if not thinned and np.abs(rates[:, :2] - 0.5).max() > 0.5 + 1e-9:
        warn(f"The {estimator.name!r} curve of {name!r} leaves [0, 1].")
    cutoff = setup.predictors[name].sign * curve.cutoff(points)[0]
    return {"cutoff": cutoff} | dict(zip(RATES, rates.T, strict=True))


def calibration_curve(setup: Setup, name: str, horizon: float) -> Columns:
    """The smooth observed risk, at round values of the predicted one."""
    prediction, outcomes = setup.prediction(name, horizon), setup.outcomes(horizon, name)
    grid = round_grid(prediction.risk[0], _CALIBRATION_POINTS)
    grid = grid[(grid > 0) & (grid < 1)]
    with np.errstate(all="ignore"):
        observed = Calibration.of(prediction).curve(outcomes, prediction, grid)
    return {"predicted": grid, "observed": mean_of_defined(observed)}


def calibration_groups(
    setup: Setup, name: str, horizon: float, method: GroupMethod, n_groups: int = 10
) -> Columns:
    """Predicted and observed risk, in groups of equal size."""
    outcomes, risk = setup.outcomes(horizon, name), setup.prediction(name, horizon).risk
    weights = outcomes.population(method)
    edges = weighted_quantiles(risk, weights, np.arange(1, n_groups) / n_groups)
    group = categorise(risk, edges[0])
    merged = merge_small(np.bincount(group[0, weights[0] > 0]), FEWEST_IN_A_MEAN, ordered=True)
    group = np.searchsorted([members[-1] for members in merged], group)
    cases = outcomes.in_groups(method, group, n_groups)[0].mean(axis=0)
    n = tally(group, weights, n_groups).mean(axis=0)
    expected = tally(group, risk * weights, n_groups).mean(axis=0)
    n, cases, expected = (values[n > 0] for values in (n, cases, expected))
    return {"n": n, "predicted": expected / n, "observed": cases / n}


def decision_curve(setup: Setup, name: str, horizon: float, method: GroupMethod) -> Columns:
    """Net benefit at thresholds from 1% to 99%."""
    outcomes, predictions = setup.outcomes(horizon, name), [setup.prediction(name, horizon)]
    values = NetBenefit(_DECISION_GRID, method).compute(outcomes, predictions).mean(axis=0)
    return {
        "threshold": _DECISION_GRID,
        "net_benefit": values[: len(_DECISION_GRID)],
        "treat_all": TreatAll(_DECISION_GRID, method).compute(outcomes, ()).mean(axis=0),
    }


def auc_trend(setup: Setup, estimator: RocEstimator, names: Sequence[str]) -> pd.DataFrame | None:
    """`score, horizon, estimate` at further times, if the horizons are too few to show a trend."""
    lines, own = [], memorising(setup.predictors, setup.sample)
    for time in _trend_times(setup, estimator, len(names)).tolist():
        unusable = [name for name in setup.scores if not _ranks_at(setup, name, time)]
        shared = setup.outcomes(time, without=unusable)
        for name in names:
            area = np.nan
            if name not in unusable:
                outcomes = setup.outcomes(time, name, without=unusable) if name in own else shared
                with np.errstate(all="ignore"):
                    area = estimator.area(outcomes, setup.prediction(name, time)).mean()
            lines.append((name, time, area))
    return pd.DataFrame(lines, columns=["score", "horizon", "estimate"]) if lines else None


def _trend_times(setup: Setup, estimator: RocEstimator, n_scores: int) -> Floats:
    """The horizons and the further times; none if they are not needed, or would be slow."""
    sample, horizons = setup.sample, setup.horizons
    slow = estimator.name in ("nne", "km") and len(sample) > _MOST_ROWS_FOR_SLOW_METHODS
    events = sample.time[sample.status == 1]
    if horizons.size > _FEW_HORIZONS or slow or events.size < 2 * _MARGIN:
        return np.empty(0)
    start = events[max(_MARGIN, events.size // 50)]
    end = min(events[-1], sample.time[-max(_MARGIN, len(sample) // 50)])
    end = min(end, getattr(estimator, "static_time", None) or end)
    size = int(np.clip(_TREND_WORK // (len(sample) * n_scores), _FEWEST_POINTS, _MOST_POINTS))
    return np.union1d(np.linspace(start, end, size), horizons) if start < end else np.empty(0)


def _ranks_at(setup: Setup, name: str, time: float) -> bool:
    """Outside risks, for one, exist at some horizons only."""
    try:
        with collect_warnings(quiet=True):
            if callable(setup.predictors[name].apparent.score):
                setup.predictors[name].check_horizons(np.array([time]))
    except InputError:
        return False
    return True
