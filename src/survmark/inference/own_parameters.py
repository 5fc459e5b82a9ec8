"""Refusing a model whose parameter belongs to the centre or cluster that is held out."""

from collections.abc import Iterator

import numpy as np

from survmark.arrays import Indices
from survmark.data.formulas.formula import Formula
from survmark.data.resampling import Split
from survmark.errors import InputError
from survmark.inference.plan import Plan
from survmark.models.regression.fitter import Fitter

_MOST_LACKING = 0.01  # of the resamples of clusters, that have nobody of a stratum


def refuse_parameters_of_clusters(plan: Plan) -> None:
    """Refuse to validate a model that cannot predict for the clusters that a resample lacks."""
    if (cluster := plan.sample.cluster) is None:
        return
    column, count = str(plan.sample.cohort.cluster_name), plan.resampling.n_units
    # A stratum in m of K clusters is missing from (1 - m / K)^K of the resamples.
    fewest = count * (1 - _MOST_LACKING ** (1 / count))
    for name, own in _own_parameters(plan, column, cluster, fewest):
        raise InputError(
            f"Validation draws and holds out whole clusters of {column!r}, but {name!r} has {own} "
            "that rests on too few of them, so it cannot predict for those that are left out. "
            "Remove it from the model, or leave cluster out."
        )


def refuse_parameters_of_centres(plan: Plan, column: str, split: Split) -> None:
    """Refuse a model with a baseline or a coefficient that only a held-out group could give."""
    for name, own in _own_parameters(plan, column, split.set_of, 2):
        raise InputError(
            f"leave_out holds out each {column!r} in turn, but {name!r} has {own} that belongs to "
            "one of those groups alone, so it cannot predict for that group unseen. Remove it from "
            "the model, or use validation='cv'."
        )


def _own_parameters(
    plan: Plan, column: str, groups: Indices, fewest: float
) -> Iterator[tuple[str, str]]:
    """Each score with a stratum in under `fewest` of a column's groups, or a term for each."""
    count = int(groups.max()) + 1
    for name, predictor in plan.predictors.items():
        if isinstance(predictor, Fitter):
            for term, columns in predictor.encoding.design.terms.items():
                one_for_each = columns.stop - columns.start >= count - 1
                if one_for_each and Formula(term).columns == (column,):
                    yield name, f"a coefficient of {term}"
        if predictor.strata is not None:
            strata = np.unique(predictor.strata * count + groups) // count
            if np.unique(strata, return_counts=True)[1].min() < fewest:
                yield name, "a stratum"
