"""How the estimates of one analysis are shown: its tables, its figures and its methods."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from survmark.analyses.setup import Setup
from survmark.data.horizons import parse_horizons
from survmark.errors import InputError
from survmark.inference.estimates import Estimates
from survmark.report.document import Block, Plot
from survmark.report.numbers import listing
from survmark.report.plots import forest_size
from survmark.report.references import Citations
from survmark.report.view import CORRECTED, View, spaced

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# How much a summary or a page shows; `table()` always has everything.
MOST_HORIZONS, MOST_DETAILED_HORIZONS, MOST_CURVES = 6, 3, 6
_MOST_LINES = 36  # of a table, past which it shows fewer horizons


class Section(ABC):
    """One analysis, whether it has a page to itself or is a part of an evaluation."""

    title: ClassVar[str]
    function: ClassVar[str]
    """The name of the analysis."""

    def __init__(self, setup: Setup, estimates: Estimates) -> None:
        options, unit = setup.options, setup.sample.cohort.time_unit
        self.setup = setup
        self.view = View.of(estimates.table(), unit, options.confidence_level, options.by)

    @abstractmethod
    def draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        """The main figure, of those of `names` that it suits."""

    @abstractmethod
    def tables(self, view: View, *, full: bool) -> list[Block]:
        """The tables of the rows in `view`: for a page if `full`, and else for a terminal."""

    @abstractmethod
    def methods(self, cite: Citations) -> str:
        """How the measures were estimated."""

    def plots(self) -> list[Plot]:
        """The figures of a page."""
        names = list(self.setup.scores)
        draw = partial(self.draw, horizon=self.main_horizon, names=names)
        size = forest_size(len(names) * (1 + len(self.setup.groups)))
        return [Plot(self.function, f"{self.title} of each score.", draw, size)]

    def keywords(self) -> dict[str, Any]:
        """The analysis's own keywords that repeat it; None for a default."""
        return {}

    @property
    def method(self) -> Any:
        """The estimator of its first measure."""
        return self.view.frame["method"].iloc[0]

    @property
    def main_horizon(self) -> float:
        """The first horizon, or of many the middle one."""
        horizons = self.setup.horizons.tolist()
        return (spaced(horizons, 1) if len(horizons) > MOST_DETAILED_HORIZONS else horizons)[0]

    def pick(self, horizon: float | str | None) -> float:
        """The horizon that the caller names, or else the main one."""
        if horizon is None:
            return self.main_horizon
        given = parse_horizons([horizon], self.view.time_unit)[0]
        matches = self.setup.horizons[np.isclose(self.setup.horizons, given, rtol=1e-9, atol=0)]
        if not matches.size:
            known = listing(map(self.view.when, self.setup.horizons))
            raise InputError(f"horizon is {horizon!r}, but this result has only {known}.")
        return float(matches[0])

    def horizons(self, most: int = MOST_HORIZONS) -> list[float]:
        """The horizons to show, which include the main one."""
        lines, main = len(self.setup.scores) * (1 + len(self.setup.groups)), self.main_horizon
        chosen = spaced(self.setup.horizons.tolist(), max(1, min(most, _MOST_LINES // lines)))
        if main not in chosen:
            chosen[int(np.argmin(np.abs(np.subtract(chosen, main))))] = main
        return chosen

    def shown(self, most: int = MOST_HORIZONS) -> View:
        """The rows that tables show: some horizons, and the averages over them all."""
        frame = self.view.frame
        keep = frame["horizon"].isin([*self.horizons(most), np.inf])
        return replace(self.view, frame=frame[keep | frame["measure"].str.contains("integrated")])

    def plots_by_horizon(self, caption: str, names: list[str]) -> list[Plot]:
        """The main figure at each of a few horizons, which fill the `{}` in `caption`."""
        if any(kind in CORRECTED for kind in self.view.distinct("validation")):
            caption += " The curves are apparent, with no correction for overfitting."
        if len(names) > MOST_CURVES:
            caption += f" The first {MOST_CURVES} scores are shown."
        if self.setup.groups:
            caption += " All subgroups are together."
        return [
            Plot(
                f"{self.function} {self.view.when(time)}",
                caption.format(self.view.when(time)),
                partial(self.draw, horizon=time, names=names[:MOST_CURVES]),
            )
            for time in self.horizons(MOST_DETAILED_HORIZONS)
        ]
