"""The characteristics of the subjects, by group."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from survmark.arrays import Floats, Indices
from survmark.data.columns import categories, is_categorical, numeric_column
from survmark.data.small_groups import FEWEST_IN_QUARTILES, anonymous, merge_small
from survmark.report.document import Table
from survmark.report.numbers import interval, percent, significant

_MOST_LEVELS = 12
_FEW_VALUES = 4


def characteristics(
    data: pd.DataFrame,
    columns: Iterable[str],
    groups: Mapping[str, Indices],
    title: str = "Characteristics of the subjects",
) -> Table:
    """Median and quartiles, or count and percent, of each column in all and in each group.

    Args:
        data: The cohort's table.
        columns: The columns to describe. They must be complete in the rows of the groups.
        groups: For each group's name, the positions of its rows in `data`. They do not overlap.
        title: The table's title.
    """
    names, members = list(groups), list(groups.values())
    merged = merge_small(np.array([rows.size for rows in members]), FEWEST_IN_QUARTILES)
    shown = {"All": np.concatenate(members)}
    for group in merged if len(merged) > 1 else ():
        first, *others = (names[k] for k in group)
        name = " or ".join([first, *map(str.lower, others)])
        shown[name] = np.concatenate([members[k] for k in group])
    lines = [["Subjects", "", *(f"{rows.size:,}" for rows in shown.values())]]
    for name in dict.fromkeys(columns) if shown["All"].size >= FEWEST_IN_QUARTILES else ():
        lines += [
            [name, *cells] for cells in _describe(data, name, shown["All"], [*shown.values()])
        ]
    note = "Median (quartiles), or count (percent); unweighted."
    if any(0 < rows.size < FEWEST_IN_QUARTILES for rows in members):
        note += f" For privacy, no group of under {FEWEST_IN_QUARTILES} is described on its own."
    return Table(title, pd.DataFrame(lines, columns=["Variable", "", *shown]), note, stub=2)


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
    median, lower, upper = (anonymous(values, q) for q in np.quantile(values, [0.5, 0.25, 0.75]))
    return interval(median, lower, upper, significant)
