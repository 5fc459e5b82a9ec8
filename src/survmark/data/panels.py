"""Thousands of marker columns at a time: found by pattern, and read as one matrix."""

import fnmatch
import re
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from survmark.arrays import Floats
from survmark.data.checks.codes import may_hold_codes, names_an_age
from survmark.data.cohort import Cohort
from survmark.data.columns import column_name, numeric_column
from survmark.errors import InputError

_WILDCARDS = frozenset("*?[")


def columns_in_a_role(cohort: Cohort) -> set[str]:
    """The columns that make the cohort, and so are no markers."""
    design = [cohort.weights_name, cohort.cluster_name, cohort.start_name, cohort.entry_name]
    return {*cohort.outcome_columns, *filter(None, design)}


def expand_patterns(
    frame: pd.DataFrame, texts: Iterable[str], taken: Collection[str], argument: str
) -> list[str]:
    """The columns that names and patterns such as "gene_*" stand for. No pattern fits one `taken`.

    A pattern counts as it is typed, or if that fits nothing, in any capitals.
    """
    known, names = dict.fromkeys(frame.columns.tolist()), []
    for text in texts:
        if text in known or _WILDCARDS.isdisjoint(text):
            names.append(text if text in known else column_name(frame, text))
            continue
        free = [name for name in known if name not in taken]
        found = list(filter(re.compile(fnmatch.translate(text)).match, free))
        found = found or [name for name in free if fnmatch.fnmatchcase(name.lower(), text.lower())]
        if not found:
            raise InputError(f"{argument} has {text!r}, which matches no column.")
        names += found
    return names


def marker_values(cohort: Cohort, columns: list[str]) -> Floats:
    """(markers, rows), checked. Plain columns convert at once, and the rest singly."""
    chosen = cohort.data[columns]
    plain = np.array([isinstance(t, np.dtype) and t.kind in "biuf" for t in chosen.dtypes.tolist()])
    if plain.all():
        values = chosen.to_numpy(float).T
    else:
        values = np.full((len(columns), len(chosen)), np.nan)
        values[plain] = chosen.loc[:, plain].to_numpy(float).T
    for j in np.flatnonzero(~plain | np.isinf(values).any(axis=1)):
        checked = numeric_column(cohort.data, columns[j])
        values[j] = checked
    suspects = zip(columns, may_hold_codes(values).tolist(), strict=True)
    cohort.guard(name for name, is_suspect in suspects if is_suspect or names_an_age(name))
    return values
