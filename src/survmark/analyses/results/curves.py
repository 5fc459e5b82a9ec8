"""The curves behind the estimates, each of one score at one horizon, from all the rows used."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from survmark.analyses.setup import Setup
from survmark.data.small_groups import FEWEST_IN_A_MEAN, merge_small, round_grid
from survmark.errors import warn
from survmark.kernels.ranking import categorise, tally, weighted_quantiles
from survmark.measures.auc import RocEstimator
from survmark.measures.calibration import Calibration
from survmark.measures.cutoffs import RATES, OperatingPoints
from survmark.measures.net_benefit import NetBenefit, TreatAll
from survmark.measures.outcomes import GroupMethod
from survmark.report.style import thin

Columns: TypeAlias = dict[str, Any]
_CALIBRATION_POINTS = 200
_DRAWN_ROC_POINTS = 800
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
            points = thin(curve.curve.cases[0], curve.curve.controls[0], most=_DRAWN_ROC_POINTS)[
                None
            ]
        rates = curve.rates(points)[0]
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
    return {"predicted": grid, "observed": observed[0]}


def calibration_groups(
    setup: Setup, name: str, horizon: float, method: GroupMethod, n_groups: int = 10
) -> Columns:
    """Predicted and observed risk, in groups of equal size."""
    outcomes, risk = setup.outcomes(horizon, name), setup.prediction(name, horizon).risk
    edges = weighted_quantiles(risk, outcomes.weights, np.arange(1, n_groups) / n_groups)
    group = categorise(risk, edges[0])
    merged = merge_small(np.bincount(group[0]), FEWEST_IN_A_MEAN, ordered=True)
    group = np.searchsorted([members[-1] for members in merged], group)
    cases, n = (
        outcomes.in_groups(method, group, n_groups)[0],
        tally(group, outcomes.weights, n_groups),
    )
    expected = tally(group, risk * outcomes.weights, n_groups)
    n, cases, expected = (values[n > 0] for values in (n, cases, expected))
    return {"n": n, "predicted": expected / n, "observed": cases / n}


def decision_curve(setup: Setup, name: str, horizon: float, method: GroupMethod) -> Columns:
    """Net benefit at thresholds from 1% to 99%."""
    outcomes, predictions = setup.outcomes(horizon, name), [setup.prediction(name, horizon)]
    values = NetBenefit(_DECISION_GRID, method).compute(outcomes, predictions)[0]
    return {
        "threshold": _DECISION_GRID,
        "net_benefit": values[: len(_DECISION_GRID)],
        "treat_all": TreatAll(_DECISION_GRID, method).compute(outcomes, ())[0],
    }
