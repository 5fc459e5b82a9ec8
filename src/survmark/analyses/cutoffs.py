"""Which of `evaluate`'s cut-offs are a score's, and which divide the subjects by a column."""

from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np

from survmark.analyses.arguments import as_tuple
from survmark.analyses.roc import cutoffs_by_score
from survmark.analyses.setup import Setup
from survmark.analyses.tables.marker import MOST_GROUPS, between
from survmark.analyses.tables.subjects import columns_of
from survmark.data.columns import find_column, is_categorical
from survmark.data.sample import Sample
from survmark.data.small_groups import FEWEST_IN_A_MEAN
from survmark.errors import InputError
from survmark.models.fixed import Marker


def split_cutoffs(setup: Setup, cutoffs: Any) -> tuple[Any, dict[str, tuple[float, ...]]]:
    """`evaluate`'s cut-offs of scores; and by column, those that divide the subjects into groups.

    The latter are those of a bare marker, if they suit, and any that name a model's column.
    """
    data, columns = setup.sample.cohort.data, columns_of(setup)
    named: dict[str, str] = {}
    by_score = cutoffs
    if isinstance(cutoffs, Mapping):
        others = (key for key in cutoffs if key not in setup.scores and isinstance(key, str))
        named = {key: name for key in others if (name := find_column(data, key) or "") in columns}
        by_score = {key: given for key, given in cutoffs.items() if key not in named}
    found = {}
    for name, given in cutoffs_by_score(setup, by_score).items():
        score = setup.scores[name]
        if isinstance(score, Marker) and score.columns and given:
            with suppress(InputError):  # they still have their rates
                found[score.columns[0]] = _dividing(setup.sample, score.columns[0], given)
    found |= {name: _dividing(setup.sample, name, cutoffs[key]) for key, name in named.items()}
    return by_score, found


def _dividing(sample: Sample, column: str, given: Any) -> tuple[float, ...]:
    """Cut-offs of a column in rising order, if they make groups that can be shown."""
    cutoffs = as_tuple(given)
    finite = all(isinstance(value, Real) and np.isfinite(float(value)) for value in cutoffs)
    if is_categorical(sample.cohort.data, column):
        raise InputError(f"cutoffs names {column!r}, which holds categories. Leave it out.")
    if not (finite and 0 < len(cutoffs) < MOST_GROUPS):
        raise InputError(
            f"cutoffs for the column {column!r} is {given!r:.80}, but must be 1 to "
            f"{MOST_GROUPS - 1} finite numbers."
        )
    edges, values = np.unique(np.array(cutoffs, float)), sample.column(column)
    sizes = np.bincount(edges.searchsorted(values[~np.isnan(values)]), minlength=edges.size + 1)
    if sizes.min() < FEWEST_IN_A_MEAN:
        raise InputError(
            f"cutoffs for the column {column!r} leave {sizes.min()} subjects in the group "
            f"{between(edges.tolist(), 1.0)[sizes.argmin()]}, but each needs {FEWEST_IN_A_MEAN}. "
            "Give values in the column's own unit, such as its median."
        )
    return tuple(edges.tolist())
