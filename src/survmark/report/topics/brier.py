"""Prediction error: the Brier score and IPA."""

from typing import TYPE_CHECKING

from survmark.report.document import Block
from survmark.report.plots import draw_forest, draw_over_time
from survmark.report.references import Citations
from survmark.report.topic import Topic
from survmark.report.view import Column, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_all_horizons(ax: "Axes", view: View) -> None:
    """Each score's Brier score over time."""
    draw_over_time(ax, view.only(measure="brier").first_validation(), view.label("brier"))


def _tables(view: View, full: bool) -> list[Block]:
    def columns(kind: str) -> list[Column]:
        return [view.column(name) for name in (f"{kind}brier", f"delta_{kind}brier", f"{kind}ipa")]

    reference, horizons = view.findings.risk_reference, view.findings.horizons
    note = (
        "Lower Brier scores are better. IPA is the share of the error removed, against giving "
        f"everyone the same risk.{view.differences_note('delta_brier', reference)}"
    )
    span = f"from {view.when(min(horizons))} to {view.when(max(horizons))}"
    return [
        *view.table("Prediction error", columns(""), note),
        *view.table(f"Prediction error, averaged {span}", columns("integrated_"), dated=False),
    ]


def _methods(view: View, cite: Citations) -> str:
    weights = " with inverse-censoring weights" if "ipcw" in view.distinct("method") else ""
    return (
        f"Overall error was the Brier score{weights} {view.cite('brier', cite)}, and its scaled "
        f"form, the index of prediction accuracy (IPA) {view.cite('ipa', cite)}."
    )


def _draw(ax: "Axes", view: View, horizon: float, names: list[str]) -> None:
    name = view.label("brier")
    draw_forest(ax, view.only(horizon=horizon, score=names), name, None, {"brier": name})
    ax.set_title(f"At {view.when(horizon)}")


TOPIC = Topic("brier", "Prediction error", _tables, _methods, _draw)
