"""The reclassification table, laid out as Table 1 of French et al. (2016), and the NRI's."""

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


def reclassification_table(cells: pd.DataFrame, when: str, estimator: str, *, full: bool) -> Table:
    """One pair of scores at one horizon, from their rows of `crosstab()`; the total comes last.

    Without `full`, cells have no percent, so that four categories fit a terminal.
    """
    score, reference = cells["score"].iloc[0], cells["reference"].iloc[0]
    grid: list[list[Any]] = [
        list(row.itertuples()) for _, row in cells.groupby("reference_category", sort=False)
    ]
    lines = []
    for k, row in enumerate(grid):
        name, margin = row[0].reference_category, row[-1]
        name = "Total" if row is grid[-1] else name
        for kind, column, prefix in _KINDS:
            wholes = [getattr(margin, column)] * (len(row) - 1) + [getattr(grid[-1][-1], column)]
            shown = [_cell(c, column, full * whole) for c, whole in zip(row, wholes, strict=True)]
            lower, higher = (
                getattr(margin, f"{prefix}percent_{way}") for way in ("lower", "higher")
            )
            moved = [fixed(lower, 0) * (k > 0), fixed(higher, 0) * (k != len(grid) - 2)]
            lines.append([name, kind, *shown, *moved, fixed(lower + higher, 0)])
        risks = [fixed(100 * c.observed_risk, 1) + _MARK * (not c.followed) for c in row]
        lines.append([name, "Risk, %", *risks, "", "", ""])
    top = f"Risk by “{score}”" + ", n (%)" * full
    header = [("", f"Risk by “{reference}”"), ("", "")]
    header += [(top, cell.category) for cell in grid[0][:-1]] + [(top, "Total")]
    header += [("Moved, %", way) for way in ("Down", "Up", "Any")]
    note = (
        f"Risk is the observed ({estimator}) risk in the cell, which gives its cases and controls"
    )
    note += "; so they are not whole numbers, and need not add up to the totals."
    note += " Percent is of the row's total; in the total column, of everyone." * full
    if not cells["followed"].all():
        note += f" {_MARK} Nobody in the cell was followed to {when}: this is the last risk seen."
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


def _cell(cell: Any, column: str, whole: float) -> str:
    value = getattr(cell, column)
    text = count(value) if column == "n" or cell.n == 0 else fixed(value, 1)
    return f"{text} ({fixed(100 * value / whole, 0)})" if whole > 1e-9 and cell.n > 0 else text
