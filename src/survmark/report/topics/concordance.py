"""Harrell's and Uno's C."""

from typing import TYPE_CHECKING

import numpy as np

from survmark.report.document import Block
from survmark.report.plots import draw_forest
from survmark.report.references import Citations
from survmark.report.topic import Topic
from survmark.report.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MEASURES = ("c_harrell", "c_uno")


def _tables(view: View, full: bool) -> list[Block]:
    own = [view.column(measure) for measure in _MEASURES]
    changes = [view.column(f"delta_{column.measure}", column.label) for column in own]
    note = "Only events by the horizon count." if view.timed else ""
    return [
        *view.table("Concordance", own, note),
        *view.table(f"Difference in concordance from “{view.findings.reference}”", changes),
    ]


def _methods(view: View, cite: Citations) -> str:
    used = [f"{view.label(one)} {view.cite(one, cite)}" for one in _MEASURES if view.rows(one)]
    text = f"Concordance was measured by {' and '.join(used)}"
    text += ", counting events up to the horizon." if view.timed else "."
    if view.findings.subjects.n_competing:
        text += " Each event was also paired with the earlier competing events."
    return text


def _draw(ax: "Axes", view: View, horizon: float, names: list[str]) -> None:
    view = view.only(horizon=horizon, score=names).best_validation()
    draw_forest(ax, view, "Concordance", 0.5, {one: view.label(one) for one in _MEASURES})
    ax.set_title(f"Events by {view.when(horizon)}" if horizon < np.inf else "")


TOPIC = Topic("concordance", "Concordance", _tables, _methods, _draw)
