"""What a measure's topic gives to a summary and to a page."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

from survmark.findings.curves import validation_of
from survmark.findings.landmarks import MIXED
from survmark.findings.rows import CORRECTED, POOLED
from survmark.report.document import Block, Plot
from survmark.report.numbers import listing
from survmark.report.plots import forest_size
from survmark.report.references import Citations
from survmark.report.style import label
from survmark.report.view import MOST_CURVES, MOST_DETAILED_HORIZONS, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

VALIDATIONS = CORRECTED | {MIXED: "validated", "apparent": "apparent", "fixed": ""}

Draw: TypeAlias = Callable[["Axes", View, float, list[str]], None]
"""Draws a figure at a horizon, of those of some scores that it suits."""


@dataclass(frozen=True)
class Topic:
    """One analysis, whether it has a page to itself or is a part of a study."""

    name: str
    """That of the analysis, and the `topic` in its measures' descriptions."""
    title: str
    tables: Callable[[View, bool], list[Block]]
    """Of the rows in view: in full for a page, or else for a terminal."""
    methods: Callable[[View, Citations], str]
    draw: Draw
    """The main figure."""
    own_plots: Callable[[View], list[Plot]] | None = None

    def plots(self, view: View) -> list[Plot]:
        """The figures of a page: by default the main one, as a forest plot."""
        if self.own_plots:
            return self.own_plots(view)
        found, names = view.findings, list(view.findings.scores)
        draw = partial(_draw, self.draw, view, found.main_horizon, names)
        size = forest_size(len(names) * (1 + found.n_subgroups))
        return [Plot(self.name, f"{self.title} of each score.", draw, size)]

    def plots_by_horizon(
        self, view: View, caption: Callable[[float, list[str]], str], names: list[str]
    ) -> list[Plot]:
        """The main figure at a few horizons, each with the `caption` of it and its scores."""
        in_view, closing = view.distinct("horizon"), ""
        if len(names) > MOST_CURVES:
            closing += f" The first {MOST_CURVES} scores are shown."
        if view.findings.n_subgroups:
            closing += " All subgroups are together."
        return [
            Plot(
                f"{self.name} {view.when(time)}",
                caption(time, names[:MOST_CURVES]) + closing,
                partial(_draw, self.draw, view, time, names[:MOST_CURVES]),
            )
            for time in view.horizons(MOST_DETAILED_HORIZONS)
            if time in in_view
        ]


def validations(view: View, measure: str, horizon: float, names: list[str]) -> dict[str, str]:
    """By score, the validation of the curve that goes with a measure."""
    return {name: validation_of(view.findings.estimates, measure, name, horizon) for name in names}


def qualifier(row: Any) -> str:
    """Such as "cross-validated ", to stand before a row's measure."""
    return f"{VALIDATIONS[row.validation]} ".lstrip()


def curve_title(subject: str, view: View, horizon: float, kinds: Mapping[str, str]) -> str:
    """Such as "Calibration at 5 years, cross-validated"."""
    used = [kind for kind in dict.fromkeys(kinds.values()) if kind != "fixed"]
    words = CORRECTED | {POOLED: "across centres", "apparent": "apparent"}
    ending = f", {words[used[0]]}" if len(used) == 1 else ""
    return label(f"{subject} at {view.when(horizon)}{ending}", 46)


def how_validated(view: View, kinds: Mapping[str, str], centres: str) -> str:
    """Sentences to end a caption. `centres` says what the curves make of centres."""
    if POOLED in kinds.values():
        refitted = not kinds.keys().isdisjoint(view.findings.fitted)
        return f" {centres}" + " Each centre is judged by models fitted without it." * refitted
    text = ""
    for kind in (kind for kind in dict.fromkeys(kinds.values()) if kind != "fixed"):
        own = [f"“{name}”" for name in kinds if kinds[name] == kind]
        whose = "" if len(own) == len(kinds) else f" of {listing(own)}"
        text += f" The curves{whose} are " if len(own) > 1 else f" The curve{whose} is "
        text += f"{CORRECTED.get(kind, 'apparent, with no correction for overfitting')}."
    return text + " A fixed score needs no correction." * (bool(text) and "fixed" in kinds.values())


def _draw(draw: Draw, view: View, horizon: float, names: list[str], ax: "Axes") -> None:
    draw(ax, view, horizon, names)
