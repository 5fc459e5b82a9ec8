"""Net benefit and decision curves."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from survmark.report.document import Block, Plot
from survmark.report.numbers import level
from survmark.report.references import Citations
from survmark.report.style import GUIDE, legend, line, percent_axis
from survmark.report.topic import Topic
from survmark.report.view import MOST_DETAILED_HORIZONS, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _tables(view: View, full: bool) -> list[Block]:
    """Unless `full`, differences take the place of the gain over treating all."""
    view = view.only(horizon=view.horizons(MOST_DETAILED_HORIZONS))
    gain = ["net_benefit_over_all"] if full or not view.rows("delta_net_benefit") else []
    columns = [view.column(name) for name in ("net_benefit", *gain, "delta_net_benefit")]
    note = "Net true positives per subject, if those at or above the threshold are treated."
    note += view.differences_note("delta_net_benefit", view.findings.risk_reference)
    keys = {"Threshold": lambda row: level(row.threshold), "Score": lambda row: row.score}
    return view.table("Net benefit", columns, note, keys)


def _methods(view: View, cite: Citations) -> str:
    source = view.cite("net_benefit", cite)
    return f"Clinical usefulness was the net benefit of decision curves {source}."


def _draw(ax: "Axes", view: View, horizon: float, names: list[str]) -> None:
    """As far as any score gains, or to the highest threshold of the table."""
    found, title = view.findings, f"Decision curves at {view.when(horizon)}"
    curves = pd.concat(found.decision_curve(n, horizon) for n in names if n in found.with_risks)
    top = max(curves["net_benefit"].max(), curves["treat_all"].max(), 1e-3)
    useful = curves.loc[curves["net_benefit"] > 0.05 * top, "threshold"].max()
    end = max(min(np.nan_to_num(useful) + 0.05, 0.8), 1.05 * view.frame["threshold"].max())
    for k, (score, curve) in enumerate(curves.groupby("score", sort=False)):
        ax.plot(curve["threshold"], curve["net_benefit"], label=score, **line(k))
    everyone = curves.drop_duplicates("threshold")
    ax.plot(
        everyone["threshold"], everyone["treat_all"], label="Treat all", **GUIDE, ls=(0, (7, 2))
    )
    ax.axhline(0, label="Treat none", **GUIDE)
    ax.set(xlim=(0, min(end, 1)), ylim=(-0.15 * top, 1.15 * top), title=title)
    ax.set(xlabel="Risk threshold", ylabel="Net benefit")
    percent_axis(ax.xaxis)
    legend(ax, "upper right")


def _plots(view: View) -> list[Plot]:
    caption = (
        "Decision curves for the risk by {}. At the risk at which one would act, the highest "
        "curve is the best policy."
    )
    return TOPIC.plots_by_horizon(view, caption, view.findings.with_risks)


TOPIC = Topic("net_benefit", "Net benefit", _tables, _methods, _draw, _plots)
