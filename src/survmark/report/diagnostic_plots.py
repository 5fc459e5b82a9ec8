"""Residuals against a marker or time, with their trend."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from survmark.arrays import Floats
from survmark.report.document import Plot
from survmark.report.figures import show
from survmark.report.numbers import Z_95
from survmark.report.style import GREY, GUIDE, label, line, points, styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS = 4
_PANEL = (2.25, 2.1)  # inches
_MOST_IN_HALF_A_PAGE = 8
_MOST_POINTS = 3000
_DOTS: dict[str, Any] = points(0) | {"color": GREY, "markersize": 2.5}


@dataclass(frozen=True, eq=False)
class ResidualPanel:
    """One term's residuals."""

    term: str
    x_label: str
    y_label: str
    level: float
    """Where the trend lies if the model is right."""
    curve: pd.DataFrame
    """`x, smooth`."""
    bins: pd.DataFrame
    """`x, mean, se`."""
    cloud: tuple[Floats, Floats] | None = None
    """Each subject's point, which a saved page must not have."""

    def draw(self, ax: "Axes") -> None:
        """The smooth, over the subjects or else over binned means with 95% intervals."""
        with styled(ax):
            ax.axhline(self.level, **GUIDE)
            if self.cloud is None:
                x, mean, se = (self.bins[name].to_numpy(float) for name in ("x", "mean", "se"))
                ax.vlines(x, mean - Z_95 * se, mean + Z_95 * se, color=GREY, linewidth=0.7)
                ax.plot(x, mean, **_DOTS)
            else:
                x, y = self.cloud
                shown = np.argsort(x)[:: -(-x.size // _MOST_POINTS)]
                ax.plot(x[shown], y[shown], markeredgewidth=0, alpha=0.5, **_DOTS)
            ax.plot(self.curve["x"], self.curve["smooth"], **line(0))
            ax.locator_params(nbins=4)
            ax.set_title(label(self.term, 20))
            ax.set(xlabel=label(self.x_label, 20), ylabel=self.y_label)


def layout(n_panels: int) -> tuple[tuple[float, float], tuple[int, int]]:
    """The size in inches, and the rows and columns, of a grid of panels."""
    rows = -(-n_panels // _COLUMNS)
    columns = -(-n_panels // rows)
    scale = 1.3 if columns < _COLUMNS else 1.0
    return (_PANEL[0] * scale * columns, _PANEL[1] * scale * rows), (rows, columns)


def page_layout(n_panels: int) -> tuple[tuple[float, float], tuple[int, int]]:
    """As `layout`, but half a page wide for a few panels, so that it also fits a phone."""
    if n_panels > _MOST_IN_HALF_A_PAGE:
        return layout(n_panels)
    rows = -(-n_panels // 2)
    return (4.4, 3.2 if n_panels == 1 else _PANEL[1] * rows), (rows, min(n_panels, 2))


def draw_grid(panels: Sequence[ResidualPanel], axes: Any) -> None:
    """One panel on each Axes of a grid; the rest are hidden."""
    for panel, ax in zip(panels, axes.flat, strict=False):
        panel.draw(ax)
    for ax in axes.flat[len(panels) :]:
        ax.set_visible(False)


def show_grid(panels: Sequence[ResidualPanel]) -> "Axes":
    """Draw the panels on a new pyplot figure, and return its first Axes."""
    axes = show(Plot("residuals", "", partial(draw_grid, panels), *layout(len(panels))))
    first: Axes = axes[0, 0]
    return first
