"""The one plot style: safe for colour-blind readers, and legible in grey.

Draw inside `with styled(ax) as ax:`, give each series `**line(k)` or `**points(k)`, and end with
`legend(ax)`. Users' text then stays text: no `$x$` is typeset, and no `_a` is dropped.
"""

import os
import re
import sys
import textwrap
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from survmark.report.document import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.legend import Legend

OWN_FIGURE = "survmark"
"""The id of a figure that we made, and so may resize."""
INK, GREY = "#1d2329", "#7a838c"
GUIDE: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "zorder": 1}
"""For a diagonal, a zero line or another guide."""

# From the palette of Okabe and Ito, without its yellow.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
# From light blue to dark red. Each is darker than the last, so that grey keeps their order.
_RAMP = ((0x62, 0xB0, 0xDE), (0x6F, 0x6F, 0xC6), (0xB0, 0x2A, 0x50), (0x45, 0x08, 0x12))
_DASHES = ("-", (0, (4.5, 1.6)), (0, (1, 1.2)), (0, (5, 1.3, 1, 1.3)), (0, (2.2, 2.2)))
_MARKERS = "os^DvP"
_UNLABELLED = re.compile(r"(_child\d+|_container\d+|_nolegend_)?")
_LEGEND_WIDTH, _LEGEND_ROWS = 44, 6
_LEGEND_LINE = 0.16  # inches
_DRAWING = threading.RLock()  # Matplotlib has one set of settings for all threads
_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.7,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # else every drawing measures the axes, to find this same place
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handlelength": 2.8,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
    "svg.fonttype": "none",
    "svg.hashsalt": "survmark",
} | dict.fromkeys(
    ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), INK
)


def line(k: int) -> dict[str, Any]:
    """The colour and dashes of the k-th series; the first 35 differ."""
    return {"color": _COLOURS[k % len(_COLOURS)], "linestyle": _DASHES[k % len(_DASHES)]}


def ordered(k: int, n: int) -> dict[str, Any]:
    """As `line`, for the k-th of n series that have an order, such as groups of rising risk."""
    place = (len(_RAMP) - 1) * (k / (n - 1) if n > 1 else 1.0)
    place *= 1.0 if n > 2 else 0.75  # of two, the darker is still red
    channels = (np.interp(place, range(len(_RAMP)), own) for own in zip(*_RAMP, strict=True))
    return line(k) | {"color": "#" + "".join(f"{round(one):02x}" for one in channels)}


def points(k: int) -> dict[str, Any]:
    """The k-th series as markers with no line. `points(k) | line(k)` gives both."""
    return line(k) | {"marker": _MARKERS[k % len(_MARKERS)], "linestyle": "none"}


def band(k: int) -> dict[str, Any]:
    """For `fill_between` around the k-th series."""
    return {"color": line(k)["color"], "alpha": 0.14, "linewidth": 0}


@contextmanager
def settings(*, from_defaults: bool = False, with_pyplot: bool = False) -> Iterator[None]:
    """Our Matplotlib settings, for one thread at a time. Import Matplotlib only inside this.

    Args:
        from_defaults: Ignore the user's own settings, as saved figures do.
        with_pyplot: A pyplot figure is to be made.
    """
    with _DRAWING:
        _import_matplotlib()
        import matplotlib.style

        if with_pyplot:
            from matplotlib import pyplot

            pyplot.get_backend()  # a notebook's backend sets rcParams as it loads: let those last
        with matplotlib.style.context(_SETTINGS, after_reset=from_defaults):
            yield


def _import_matplotlib() -> None:
    """Pass over an MPLBACKEND that is not installed here, on which the import would fail.

    Jupyter sets one for every program that it starts, in whatever environment.
    """
    if "matplotlib" in sys.modules or "MPLBACKEND" not in os.environ:
        return
    backend = os.environ.pop("MPLBACKEND")
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = backend


@contextmanager
def styled(ax: "Axes | None" = None, size: tuple[float, float] = (5.0, 4.4)) -> "Iterator[Axes]":
    """Draw on `ax`, or on a new pyplot figure of `size` inches."""
    with settings(with_pyplot=ax is None):
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(figsize=size, layout="constrained")[1]
            ax.figure.set_gid(OWN_FIGURE)
        yield ax
        keep_text_plain(ax)


def keep_text_plain(ax: "Axes") -> None:
    """Stop any text on `ax` from being typeset, whenever it is drawn."""
    from matplotlib.text import Text
    from matplotlib.ticker import FuncFormatter, LogFormatterMathtext, NullFormatter

    for axis in (ax.xaxis, ax.yaxis):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axis.set_minor_formatter(NullFormatter())
    for text in ax.findobj(Text):
        text.set_parse_math(False)
        text.set_usetex(False)
        text.set_text(printable(text.get_text()))


def label(text: object, width: int = 48, lines: int = 2) -> str:
    """A user's text, wrapped and if need be cut in the middle, for a title, an axis or a tick."""
    plain = printable(str(text))
    for kept in range(min(len(plain), width * lines), 0, -2):  # names often differ at their ends
        cut = plain if kept == len(plain) else f"{plain[: kept // 2]}…{plain[-kept // 2 :]}"
        if len(wrapped := textwrap.wrap(cut, width, break_on_hyphens=False)) <= lines:
            return "\n".join(wrapped)
    return plain[:width]


def time_label(unit: str | None) -> str:
    """For an axis in the cohort's own unit of time."""
    return f"Time ({unit})" if unit else "Time"


def grow(ax: "Axes", height: float) -> None:
    """Make the figure at least `height` inches tall, unless it is the user's own or a grid."""
    figure: Any = ax.figure
    if figure.get_gid() == OWN_FIGURE and len(figure.axes) == 1:
        figure.set_figheight(max(height, figure.get_figheight()))


def legend(ax: "Axes", loc: Any = "best", *, below: bool = False, **keywords: Any) -> None:
    """A legend of all that has a label. It goes `below` if long, or if it would cover a line."""
    shown, names = _labelled(ax)
    n_lines, place = sum(name.count("\n") + 1 for name in names), partial(_place, ax, shown, names)
    if not shown:
        return
    if not below and n_lines <= _LEGEND_ROWS:
        inside = place(loc=loc, **keywords)
        if len(ax.figure.axes) > 1 or not _covers_a_line(ax, inside):
            return
    from matplotlib.transforms import offset_copy

    figure: Any = ax.figure
    under = offset_copy(ax.transAxes, figure, y=-32, units="points")
    columns = keywords.get("ncols", max(1, min(len(names), 56 // (max(map(len, names)) + 7))))
    where = {"bbox_to_anchor": (0.5, 0), "bbox_transform": under, "borderaxespad": 0.5}
    place(loc="upper center", **keywords | where | {"ncols": columns})
    grow(ax, figure.bbox.height / figure.dpi + _LEGEND_LINE * max(0, n_lines / columns - 2))


def legend_above(ax: "Axes", title: str) -> None:
    """A legend between the title and the plot, where the space below is taken."""
    shown, names = _labelled(ax)
    widths = [len(name) + 7 for name in names]  # in letters
    columns = len(names) if sum(widths) <= 60 else max(1, 60 // max(widths))
    _place(
        ax, shown, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, borderaxespad=0.1,
        borderpad=0.1, columnspacing=1, handlelength=2.2, handletextpad=0.5,
    )  # fmt: skip
    n_lines = -(-sum(name.count("\n") + 1 for name in names) // columns)
    ax.set_title(title, pad=5 + 12.5 * n_lines)


def _labelled(ax: "Axes") -> tuple[list[Any], list[str]]:
    artists: list[Any] = [*ax.lines, *ax.collections, *ax.patches, *ax.containers]
    shown = [a for a in artists if not _UNLABELLED.fullmatch(str(a.get_label()))]
    return shown, [label(artist.get_label(), _LEGEND_WIDTH) for artist in shown]


def _place(ax: "Axes", shown: list[Any], names: list[str], **where: Any) -> "Legend":
    made = ax.legend(shown, ["-"] * len(shown), **where)
    for text, name in zip(made.get_texts(), names, strict=True):
        text.set_text(name)
    return made


def _covers_a_line(ax: "Axes", made: "Legend") -> bool:
    ax.autoscale_view()
    box = made.get_window_extent()
    for drawn in ax.lines:
        path = drawn.get_transform().transform_path(drawn.get_path())
        joined = drawn.get_linestyle() != "None" and len(path) > 1
        if path.intersects_bbox(box, filled=False) if joined else box.count_contains(path.vertices):
            return True
    return False


def percent_axis(axis: Any) -> None:
    """Show shares as percent."""
    axis.set_major_formatter(lambda share, _: f"{100 * share:z.4g}%")
