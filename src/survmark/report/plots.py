"""The figures of an evaluation. Each draws on Axes that are already `styled`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from survmark.report import style
from survmark.report.numbers import count
from survmark.report.style import GUIDE, label, legend, line, percent_axis, points
from survmark.report.view import CORRECTED, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_SETS = 3  # of bands or points: more would hide each other


def draw_roc(ax: "Axes", curves: Sequence[tuple[str, pd.DataFrame]], title: str) -> None:
    """Figure 1 of French et al. Each curve has a label, and `sensitivity` and `specificity`."""
    ax.plot([0, 1], [0, 1], **GUIDE)
    for k, (name, curve) in enumerate(curves):
        ax.plot(1 - curve["specificity"], curve["sensitivity"], label=name, **line(k))
    ax.margins(0.015)
    ax.set(xlabel="1 \N{MINUS SIGN} specificity", ylabel="Sensitivity", title=title)
    legend(ax, "lower right")


def draw_over_time(
    ax: "Axes", view: View, name: str, guide: float | None = None, grid: pd.DataFrame | None = None
) -> None:
    """One measure against time: with bands, or as intervals on the curves of a finer `grid`."""
    (scale, unit), scores = view.time_axis(), view.distinct("score")
    if guide is not None:
        ax.axhline(guide, **GUIDE)
    for k, score in enumerate(scores):
        rows = view.only(score=score).frame.sort_values("horizon")
        time = rows["horizon"] * scale
        if grid is None:
            marks = points(k) if len(rows) <= 12 else {}
            ax.plot(time, rows["estimate"], label=score, **marks | line(k))
            if len(scores) <= MOST_SETS:
                low, high = [rows.get(f"band_{end}", rows[end]) for end in ("lower", "upper")]
                ax.fill_between(time, low, high, **style.band(k))
            continue
        fine = grid[grid["score"] == score]
        ax.plot(fine["horizon"] * scale, fine["estimate"], **line(k))
        ax.plot([], [], label=score, **points(k) | line(k))
        time += (k - (len(scores) - 1) / 2) * 0.014 * scale * np.ptp(grid["horizon"].to_numpy())
        ax.vlines(time, rows["lower"], rows["upper"], color=line(k)["color"], linewidth=1)
        ax.plot(time, rows["estimate"], **points(k))
    ax.set(xlabel=unit, ylabel=name)
    ax.set_ylim(top=min(ax.get_ylim()[1], max(1.0, view.frame["estimate"].max()) + 0.005))
    ax.set_title(f"{name} over time")
    legend(ax, "lower right", below=guide is None, borderaxespad=1.8)


def forest_size(n_lines: int) -> tuple[float, float]:
    """The inches that a forest plot of so many lines needs."""
    return 4.4, min(1.35 + 0.33 * n_lines, 40.0)


def draw_forest(
    ax: "Axes", view: View, name: str, guide: float | None, measures: Mapping[str, str]
) -> None:
    """Estimates with their intervals: a line for each score, and a marker for each measure."""
    rows = [row for measure in measures for row in view.rows(measure)]
    several = len({row.score for row in rows}) > 1
    corrected = any(row.validation in CORRECTED for row in rows)

    def place(row: Any) -> str:
        if not row.group:
            return str(row.score)
        return f"{row.score}, {view.by} = {row.group}" if several else f"{view.by} = {row.group}"

    def series(row: Any) -> str:
        measure = measures[row.measure] if len(measures) > 1 else ""
        kind = CORRECTED.get(row.validation, "uncorrected" if corrected else "")
        return ", ".join(filter(None, [measure, kind]))

    places, kinds = (list(dict.fromkeys(map(key, rows))) for key in (place, series))
    present = {(place(row), series(row)) for row in rows}

    def height(where: str, kind: str) -> float:
        beside = [other for other in kinds if (where, other) in present]
        return places.index(where) + 0.6 * (beside.index(kind) - (len(beside) - 1) / 2) / len(kinds)

    style.grow(ax, forest_size(len(places))[1])
    if guide is not None:
        ax.axvline(guide, **GUIDE)
    for k, kind in enumerate(kinds):
        own = [row for row in rows if series(row) == kind]
        y = [height(place(row), kind) for row in own]
        ax.hlines(y, [r.lower for r in own], [r.upper for r in own], line(k)["color"], lw=1.2)
        ax.plot([row.estimate for row in own], y, label=kind, **points(k))
    ax.set_yticks(range(len(places)), [label(text, 26) for text in places])
    ax.tick_params(axis="y", length=0, labelsize=8)
    bounded = any(not np.isnan(row.lower) for row in rows)
    ax.set(ylim=(len(places) - 0.5, -0.5), xlabel=name + (f" ({view.ci})" if bounded else ""))
    ax.locator_params(axis="x", nbins=5)
    columns = 2 if sum(map(len, kinds[:2])) < 32 else 1
    legend(ax, below=True, ncols=columns, columnspacing=1, handlelength=1)


def draw_calibration(ax: "Axes", curves: pd.DataFrame, groups: pd.DataFrame, title: str) -> None:
    """Observed against predicted risk: a smooth curve, and points for groups of subjects."""
    top = min(1.0, 1.1 * pd.concat([curves, groups])[["predicted", "observed"]].max().max()) or 1.0
    ax.plot([0, top], [0, top], **GUIDE)
    for k, score in enumerate(dict.fromkeys(groups["score"])):
        curve, own = curves[curves["score"] == score], groups[groups["score"] == score]
        ax.plot(curve["predicted"], curve["observed"], **line(k))
        marks = points(k) if groups["score"].nunique() <= MOST_SETS else {}
        if marks:
            ax.plot(own["predicted"], own["observed"], **marks, mec="white", mew=0.4, ms=5.5)
        ax.plot([], [], label=score, **marks | line(k))
    ax.margins(0.015)
    ax.set(xlabel="Predicted risk", ylabel="Observed risk", title=title)
    percent_axis(ax.xaxis)
    percent_axis(ax.yaxis)
    legend(ax, "upper left")


def draw_decision(ax: "Axes", curves: pd.DataFrame, title: str, highest: float) -> None:
    """Net benefit against the threshold, as far as any score gains, or to `highest`."""
    top = max(curves["net_benefit"].max(), curves["treat_all"].max(), 1e-3)
    useful = curves.loc[curves["net_benefit"] > 0.05 * top, "threshold"].max()
    end = max(min(np.nan_to_num(useful) + 0.05, 0.8), 1.05 * highest)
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


def draw_survival(
    ax: "Axes",
    curves: Mapping[str, pd.DataFrame],
    at_risk: pd.DataFrame,
    labels: Sequence[str],
    highest: float,
) -> None:
    """Step curves (`time`, `value`), over the numbers at risk: a row a group, a column a time.

    `labels` are the title and the names of the axes; `highest` is the top of the scale.
    """
    for k, (name, curve) in enumerate(curves.items()):
        ax.step(curve["time"], curve["value"], where="post", label=name, **line(k))
    times = at_risk.columns.to_numpy(float)
    ax.set_xticks(times)
    ax.set(title=label(labels[0], 36), xlabel=labels[1], ylabel=labels[2], xlim=(0, None))
    ax.set_ylim(-0.015 * highest, 1.03 * highest)
    percent_axis(ax.yaxis)
    legend(ax, below=True, ncols=2)
    under: dict[str, Any] = {"textcoords": "offset points", "va": "top", "fontsize": 7.5}
    left = {"xy": (0, 0), "xycoords": "axes fraction", "ha": "right", **under}
    top = -42 - 13 * np.ceil(len(curves) / 2)
    clear = -8 - 2.5 * len(count(at_risk.to_numpy().max()))
    ax.annotate("At risk", xytext=(clear, top), weight="bold", **left)
    for k, (name, numbers) in enumerate(zip(at_risk.index, at_risk.to_numpy(), strict=True), 1):
        ax.annotate(name, xytext=(clear, top - 11 * k), **left)
        for time, number in zip(times, numbers, strict=True):
            spot: dict[str, Any] = {
                "xy": (time, 0),
                "xycoords": ax.get_xaxis_transform(),
                "ha": "center",
            }
            ax.annotate(count(number), xytext=(0, top - 11 * k), **spot, **under)
