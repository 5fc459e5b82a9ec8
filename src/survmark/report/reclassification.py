"""The reclassification table, laid out as Table 1 of French et al. (2016), and the NRI's."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import pandas as pd

from survmark.report.document import Block, Table
from survmark.report.numbers import count, fixed, level, percent
from survmark.report.view import View

_KINDS = (("All", "n", ""), ("Cases", "cases", "cases_"), ("Controls", "controls", "controls_"))
_MARK = "*"


def category_names(thresholds: tuple[float, ...]) -> list[str]:
    """Such as "10% to <20%"."""
    edges = [level(edge) for edge in (0, *thresholds)]
    return [f"{low} to <{high}" for low, high in pairwise(edges)] + [f"{edges[-1]} to 100%"]


def reclassification_table(
    cells: pd.DataFrame, when: str, estimator: str | None, *, full: bool
) -> Table:
    """One pair of scores at one horizon, from their rows of `crosstab()`; the total comes last.

    `estimator` names the risk in each cell; None for completed outcomes. Without `full`, cells
    have no percent, so that four categories fit a terminal.
    """
    score, reference = cells["score"].iloc[0], cells["reference"].iloc[0]
    grid: list[list[Any]] = [
        list(row.itertuples()) for _, row in cells.groupby("reference_category", sort=False)
    ]
    lines = [line for k in range(len(grid)) for line in _category_lines(grid, k, full=full)]
    top = f"Risk by “{score}”, n (%)" if full else f"Risk by “{score}”"
    header = [("", f"Risk by “{reference}”"), ("", "")]
    header += [(top, cell.category) for cell in grid[0][:-1]] + [(top, "Total")]
    header += [("Moved, %", way) for way in ("Down", "Up", "Any")]
    note = "A subject censored early is shared between cases and controls, by its estimated risk."
    if estimator:
        note = (
            f"Risk is the observed ({estimator}) risk in the cell, which gives its cases and "
            "controls; so they are not whole numbers, and need not add up to the totals."
        )
    if full:
        note += " Percent is of the row's total; in the total column, of everyone."
    if not cells["followed"].all():
        note += f" {_MARK} Nobody in the cell was followed to {when}"
        note += ": this is the last risk seen." if estimator else "."
    frame = pd.DataFrame(lines, columns=pd.MultiIndex.from_tuples(header))
    return Table(f"Reclassification of the risk by {when}", frame, note, stub=2)


def improvement_table(view: View, reference: str, *, categories: bool) -> list[Block]:
    """Each kind of NRI with its two parts, and the IDI."""
    kinds = {
        "nri": "NRI" if categories else "Category-free NRI",
        "category_free_nri": "Category-free NRI",
    }
    labels = {
        measure + part: label + among
        for measure, label in kinds.items()
        for part, among in (("", ""), ("_cases", " in cases"), ("_controls", " in controls"))
    }
    note = "The NRI adds the net shares of cases who move up and of controls who move down."
    return view.stacked(f"Improvement over “{reference}”", labels | {"idi": "IDI"}, percent, note)


def _category_lines(grid: list[list[Any]], k: int, *, full: bool) -> Iterator[list[str]]:
    """Everyone, the cases, the controls and the risk, in the reference's k-th category."""
    row, margin, everyone = grid[k], grid[k][-1], grid[-1][-1]
    name = "Total" if row is grid[-1] else margin.reference_category
    is_lowest, is_highest = k == 0, k == len(grid) - 2
    for kind, column, prefix in _KINDS:
        shown = [
            _cell(cell, column, getattr(everyone if cell is margin else margin, column), full=full)
            for cell in row
        ]
        down, up = (getattr(margin, f"{prefix}percent_{way}") for way in ("lower", "higher"))
        moved = ["" if is_lowest else fixed(down, 0), "" if is_highest else fixed(up, 0)]
        yield [name, kind, *shown, *moved, fixed(down + up, 0)]
    risks = [fixed(100 * cell.observed_risk, 1) + ("" if cell.followed else _MARK) for cell in row]
    yield [name, "Risk, %", *risks, "", "", ""]


def _cell(cell: Any, column: str, whole: float, *, full: bool) -> str:
    value = getattr(cell, column)
    text = count(value) if column == "n" or cell.n == 0 else fixed(value, 1)
    if full and whole > 1e-9 and cell.n > 0:
        text += f" ({fixed(100 * value / whole, 0)})"
    return text
