"""The characteristics of the subjects, by group."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from survmark.arrays import Floats, Indices
from survmark.data.columns import categories, is_categorical, numeric_column
from survmark.report.document import Table
from survmark.report.numbers import interval, percent, significant

_MOST_LEVELS = 12
_FEW_VALUES = 4
_FEWEST_DESCRIBED = 5  # the medians of one subject are that subject's row


def characteristics(
    data: pd.DataFrame,
    columns: Iterable[str],
    groups: Mapping[str, Indices],
    title: str = "Characteristics of the subjects",
) -> Table:
    """Median and quartiles, or count and percent, of each column in each group.

    Args:
        data: The cohort's table.
        columns: The columns to describe. They must be complete in the rows of the groups.
        groups: For each group's name, the positions of its rows in `data`.
        title: The table's title.
    """
    used = np.zeros(len(data), np.bool_)
    for rows in groups.values():
        used[rows] = True
    lines = [["Subjects", "", *(f"{rows.size:,}" for rows in groups.values())]]
    small = [rows.size < _FEWEST_DESCRIBED for rows in groups.values()]
    for name in dict.fromkeys(columns):
        described = _describe(data, name, np.flatnonzero(used), list(groups.values()))
        lines += [
            [name, level, *np.where(small, "", cells).tolist()] for level, *cells in described
        ]
    frame = pd.DataFrame(lines, columns=["Variable", "", *groups])
    note = "Median (quartiles), or count (percent); unweighted."
    if any(small):
        note += f" A group of under {_FEWEST_DESCRIBED} is not described, for privacy."
    return Table(title, frame, note, stub=2)


def _describe(
    data: pd.DataFrame, name: str, used: Indices, groups: list[Indices]
) -> Iterator[list[str]]:
    codes = np.zeros(len(data), np.intp)
    if not is_categorical(data, name):
        values = numeric_column(data, name)
        if any(pd.unique(values[rows]).size > _FEW_VALUES for rows in (used[:1000], used)):
            yield ["", *(_quartiles(values[rows]) for rows in groups)]
            return
    codes[used], levels = categories(data, name, used)
    if len(levels) > _MOST_LEVELS:
        common = np.sort(np.argsort(-np.bincount(codes[used]), kind="stable")[: _MOST_LEVELS - 1])
        recode = np.full(len(levels), common.size)
        recode[common] = np.arange(common.size)
        codes, levels = recode[codes], [*(levels[k] for k in common), "all others"]
    counts = [np.bincount(codes[rows], minlength=len(levels)) for rows in groups]
    for k, level in enumerate(levels):
        yield [level, *(f"{n[k]:,} ({percent(n[k] / n.sum())})" if n.any() else "" for n in counts)]


def _quartiles(values: Floats) -> str:
    if not values.size:
        return ""
    median, lower, upper = np.quantile(values, [0.5, 0.25, 0.75]).tolist()
    return interval(median, lower, upper, significant)
