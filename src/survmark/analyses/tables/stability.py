"""Each fitted model in bootstrap resamples: its choice of terms, and its risks.

After Riley and Collins (2023).
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survmark.analyses.setup import Setup
from survmark.analyses.tables.validated import plan_for
from survmark.arrays import Floats
from survmark.data.formulas.tokens import unquote
from survmark.data.prediction import Choice, Forecast
from survmark.data.small_groups import FEWEST_IN_QUARTILES
from survmark.errors import InputError
from survmark.findings.stability import Movement, Stability, Tuning
from survmark.inference.refits import FirstResamples
from survmark.models.imputation.imputation import Refits
from survmark.models.lasso.fitted import path_table, tuning_table
from survmark.models.lasso.fitter import lasso_of
from survmark.models.regression.fitter import Fitter
from survmark.models.stability import choices_in, selection_table

_MOST_SUBJECTS = 10_000
_MOST_GROUPS = 10
_MOST_PATHS = 60


class _Refit(NamedTuple):
    """One model in those of some resamples whose fit did not fail."""

    kept: Floats
    choices: list[Choice]


def stability(
    setup: Setup, first: FirstResamples, horizon: float, thresholds: Sequence[float]
) -> dict[str, Stability]:
    """Of every model that is fitted here, in the first of the analysis's own resamples."""
    options, sample = setup.options, setup.sample
    if options.inference != "bootstrap" or not setup.fitted:
        return {}
    some = slice(None, None, -(-len(sample) // _MOST_SUBJECTS))
    risks = {
        name: setup.prediction(name, horizon).risk[:, some]
        for name in setup.fitted
        if name in setup.with_risks and horizon < np.inf and len(sample) >= FEWEST_IN_QUARTILES
    }

    def changes(name: str, forecast: Forecast, resamples: range) -> Floats:
        if name not in risks:
            return np.empty((len(resamples), 0))
        # Each resample predicts for one imputation, in rotation.
        own = risks[name][np.array(resamples) % len(risks[name])]
        return np.asarray(forecast.at(horizon).risk[:, some] - own)

    found, weights = {}, sample.sampling[some]
    for name, (moved, choices) in _refits(first, setup.fitted, first.count, changes).items():
        movement = table = None
        if moved.size:
            movement = _movement(risks[name].mean(axis=0), moved, weights, thresholds)
        if (chosen := _chosen(setup, name)) is not None:
            table = selection_table(chosen, choices)
            table["term"] = table["term"].map(unquote)
        found[name] = Stability(len(moved), movement, table)
    return found


def selection(setup: Setup, name: str) -> pd.DataFrame:
    """See `Result.selection`."""
    if name not in setup.fitted or (chosen := _chosen(setup, name)) is None:
        known = [repr(other) for other in setup.fitted if _chosen(setup, other) is not None]
        raise InputError(
            f"name is {name!r}, but must name an AutoCox or a lasso fitted here: "
            f"{', '.join(known) or 'there is none'}."
        )
    alone = plan_for(setup, []).without(setup.scores.keys() - {name})
    first = FirstResamples(alone, setup.horizons[:1].tolist())
    refits = _refits(first, [name], setup.options.n_resamples, lambda _, f, __: f.failed[:, None])
    return selection_table(chosen, refits[name].choices)


def _chosen(setup: Setup, name: str) -> Choice | None:
    return own.chosen if isinstance(own := setup.predictors[name], Fitter) else None


def _refits(
    first: FirstResamples, names: Sequence[str], n_resamples: int,
    keep: Callable[[str, Forecast, range], NDArray[Any]],
) -> dict[str, _Refit]:  # fmt: skip
    """What these models choose in the resamples, and what `keep` takes from each fit."""

    def work(resamples: range, _: Floats, fits: Refits) -> dict[str, _Refit]:
        return {
            name: _Refit(keep(name, own, resamples)[~own.failed], choices_in(own))
            for name, own in fits.original.items()
            if name in names
        }

    parts = first.each_block(work, n_resamples, "Checking stability")
    return {
        name: _Refit(
            np.vstack([part[name].kept for part in parts]),
            [choice for part in parts for choice in part[name].choices],
        )
        for name in names
    }


def _movement(
    risk: Floats, changes: Floats, weights: Floats, thresholds: Sequence[float]
) -> Movement:
    def mean(values: Floats) -> float:
        return float(np.average(values.mean(axis=0), weights=weights))

    n_groups = min(risk.size // FEWEST_IN_QUARTILES, _MOST_GROUPS)
    groups = [
        (
            own := risk[at].mean(),
            *(own + np.quantile(changes[:, at], [0.025, 0.975])).clip(0, 1),
            at.size,
        )
        for at in np.array_split(np.argsort(risk, kind="stable"), n_groups)
    ]
    return Movement(
        mean(np.abs(changes)),
        {cut: mean((risk + changes >= cut) != (risk >= cut)) for cut in thresholds},
        pd.DataFrame(groups, columns=["risk", "lower", "upper", "n"]),
    )


def tuning(setup: Setup, name: str) -> Tuning | None:
    """The path and tuning curve, if the score is a panel that is fitted here."""
    if (lasso := lasso_of(setup.predictors[name])) is None:
        return None
    path = path_table(lasso, _MOST_PATHS)
    return Tuning(lasso.paths[0].penalty, path, tuning_table(lasso) if lasso.tunes else None)
