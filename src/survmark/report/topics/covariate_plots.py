"""Figures for covariate-specific ROC, drawn from the result's frames."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from survmark.report.style import GUIDE, band, label, legend, line, points

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def draw_curve_grid(axes: Any, curves: pd.DataFrame, titles: Mapping[float, str]) -> None:
    """A row for each profile, a column for each horizon in `titles`, and a line per marker."""
    for row, (profile, of_profile) in zip(axes, curves.groupby("profile", sort=False), strict=True):
        for ax, horizon in zip(row, titles, strict=True):
            ax.plot([0, 1], [0, 1], **GUIDE)
            shown = of_profile[of_profile["horizon"] == horizon]
            for k, (name, curve) in enumerate(shown.groupby("score", sort=False)):
                rate = 1 - curve["specificity"]
                ax.fill_between(rate, curve["lower"], curve["upper"], **band(k))
                ax.plot(rate, curve["sensitivity"], label=name, **line(k))
            ticks = [0, 0.5, 1]
            ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xticks=ticks, yticks=ticks)
            ax.label_outer()
        row[0].set_ylabel(f"{label(profile, 24, 3)}\nSensitivity")
    for top, bottom, title in zip(axes[0], axes[-1], titles.values(), strict=True):
        top.set_title(title)
        bottom.set_xlabel("1 - specificity")
    legend(axes[0, 0], "lower right")


def draw_aucs(ax: "Axes", dense: pd.DataFrame, table: pd.DataFrame, time_label: str) -> None:
    """A line for each marker and profile, with intervals at the horizons in `table`."""
    varying = [key for key in ("score", "profile") if dense[key].nunique() > 1] or ["score"]
    groups = dense.groupby(varying, sort=False)
    at_horizons = dict(list(table.groupby(varying, sort=False)))
    gap = np.ptp(dense["horizon"].to_numpy()) * min(0.008, 0.06 / len(groups))
    for k, (key, series) in enumerate(groups):
        name, marks = ", ".join(map(str, key)), at_horizons[key]
        ax.plot(series["horizon"], series["estimate"], label=name, **line(k))
        times = marks["horizon"] + gap * (k - (len(groups) - 1) / 2)
        ax.vlines(times, marks["lower"], marks["upper"], color=line(k)["color"], linewidth=0.9)
        ax.plot(times, marks["estimate"], **points(k))
    ax.axhline(0.5, **GUIDE)
    ax.set(xlabel=label(time_label), ylabel="AUC")
    ax.set_ylim(min(ax.get_ylim()[0], 0.48), 1.01)
    legend(ax)


def draw_auc_grid(axes: Any, dense: pd.DataFrame, table: pd.DataFrame, time_label: str) -> None:
    """A panel for each profile, on one scale."""
    panels = list(axes.flat)
    for k, (profile, series) in enumerate(dense.groupby("profile", sort=False)):
        ax = panels.pop(0)
        draw_aucs(ax, series, table[table["profile"] == profile], time_label)
        ax.set_title(label(profile, 34))
        if k:
            ax.get_legend().remove()
    lowest = min(ax.get_ylim()[0] for ax in axes.flat if ax not in panels)
    for ax in axes.flat:
        ax.set_ylim(bottom=lowest)
    for ax in panels:
        ax.set_axis_off()


def draw_fit(
    axes: Any,
    coefficients: pd.DataFrame,
    transformation: pd.DataFrame,
    law: pd.DataFrame,
    spread: pd.DataFrame,
    time_label: str,
) -> None:
    """One marker's fitted parts, on two rows of three Axes."""
    (for_alpha, for_beta, for_spread), (for_g, for_survival, for_density) = axes
    slopes = coefficients[coefficients["term"] != "(intercept)"]
    _draw_coefficients(for_alpha, slopes[slopes["part"] == "alpha"], "Marker's mean (alpha)")
    _draw_coefficients(for_beta, slopes[slopes["part"] == "beta"], "Later events (beta)")
    colour = line(0)["color"]
    for_spread.axhline(0, **GUIDE)
    for low, high, width in (("p10", "p90", 1), ("p25", "p75", 4)):
        for_spread.vlines(spread["fitted"], spread[low], spread[high], color=colour, lw=width)
    for_spread.plot(spread["fitted"], spread["p50"], "_", color="black", markersize=9)
    for_spread.set(title="Marker's spread", xlabel="Fitted mean", ylabel="Residual")
    for_spread.locator_params("x", nbins=4)
    for_g.plot(transformation["time"], transformation["G"], **line(0))
    for_g.set(title="Transformation", xlabel=label(time_label, 30), ylabel="G(t)")
    for ax, part in ((for_survival, "survival"), (for_density, "density")):
        ax.plot(law["error"], law[part], **line(0))
        ax.set(title=f"Error law: {part}", xlabel="G(T) - beta'Z", ylim=(0, None))


def _draw_coefficients(ax: "Axes", table: pd.DataFrame, title: str) -> None:
    places = -np.arange(len(table))
    ax.axvline(0, **GUIDE)
    ax.hlines(places, table["lower"], table["upper"], color=line(0)["color"], linewidth=1)
    ax.plot(table["estimate"], places, **points(0))
    ax.set_yticks(places, [label(term, 16) for term in table["term"]])
    ax.set(title=title, ylim=(0.5 - max(len(table), 1), 0.5))
    ax.locator_params("x", nbins=4)
