"""What every result of an evaluation has in common."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd

from survmark.analyses.results.calls import option_keywords, python_call
from survmark.analyses.results.presentable import Presentable
from survmark.analyses.results.sections.methods import methods_blocks
from survmark.analyses.results.sections.models import fitted_models, model_blocks
from survmark.analyses.results.sections.subjects import headcount, rows_used, subject_blocks
from survmark.analyses.setup import Setup
from survmark.data.horizons import parse_horizons
from survmark.errors import InputError
from survmark.inference.estimates import Estimates
from survmark.models.cox.auto import AutoCoxFitter
from survmark.models.regression.fitted import FittedModel
from survmark.report.document import Block, Document, Heading, Notice, Plot
from survmark.report.numbers import listing
from survmark.report.plots import forest_size
from survmark.report.references import Citations
from survmark.report.style import styled
from survmark.report.view import View, spaced

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# How much a summary or a page shows; `table()` always has everything.
MOST_HORIZONS, MOST_DETAILED_HORIZONS, MOST_CURVES = 6, 3, 6
_MOST_LINES = 36  # of a table, past which it shows fewer horizons


@dataclass(frozen=True, eq=False, repr=False)
class Result(Presentable):
    """The estimates of one analysis. A subclass says how to show its own measures."""

    setup: Setup
    estimates: Estimates
    notes: tuple[str, ...]
    """What was skipped, and how many resamples failed."""
    warnings: tuple[str, ...]
    title: ClassVar[str]
    function: ClassVar[str]
    """The name of the analysis that makes it."""

    @property
    def seed(self) -> int:
        """The seed that repeats this result."""
        return self.setup.options.seed

    @cached_property
    def models(self) -> dict[str, FittedModel]:
        """The scores that are models, by name: fitted on the rows used, or as given if fixed."""
        return fitted_models(self.setup)

    def table(self) -> pd.DataFrame:
        """Every estimate, one to a row."""
        return self.estimates.table()

    def selection(self, name: str) -> pd.DataFrame:
        """`term, chosen, share`: how often the resamples pick each term of an AutoCox."""
        searches = {n: p for n, p in self.setup.predictors.items() if isinstance(p, AutoCoxFitter)}
        if name not in searches:
            known = listing(map(repr, searches)) or "there is none"
            raise InputError(f"name is {name!r}, but must name an AutoCox fitted here: {known}.")
        return searches[name].selection(self.setup.options.n_resamples, self.seed)

    def plot(self, ax: "Axes | None" = None, *, horizon: float | str | None = None) -> "Axes":
        """Draw this result's main figure, and return its Axes.

        Args:
            ax: Where to draw. By default, on a new figure.
            horizon: Which horizon to show. By default the first, or of over three the middle one.
        """
        time = self._pick(horizon)
        with styled(ax) as axes:
            self._draw(axes, time, list(self.setup.scores))
        return axes

    @abstractmethod
    def _draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        """The main figure, of those of `names` that it suits."""

    @abstractmethod
    def _tables(self, view: View, *, full: bool) -> list[Block]:
        """The tables of the rows in `view`: for a page if `full`, and else for a terminal."""

    @abstractmethod
    def _methods(self, cite: Citations) -> str:
        """How the measures were estimated."""

    def _plots(self) -> list[Plot]:
        """The figures of a page."""
        time, names = self._main_horizon, list(self.setup.scores)
        draw = partial(self._draw, horizon=time, names=names)
        size = forest_size(len(names) * (1 + len(self.setup.groups)))
        return [Plot(self.function, f"{self.title} of each score.", draw, size)]

    def _keywords(self) -> dict[str, Any]:
        """The analysis's own keywords that repeat this result."""
        return {}

    @cached_property
    def _view(self) -> View:
        options, unit = self.setup.options, self.setup.sample.cohort.time_unit
        return View.of(self.table(), unit, options.confidence_level, options.by)

    @property
    def _main_horizon(self) -> float:
        horizons = self.setup.horizons.tolist()
        return spaced(horizons, 1 if len(horizons) > MOST_DETAILED_HORIZONS else len(horizons))[0]

    def _pick(self, horizon: float | str | None) -> float:
        """The horizon that the caller names."""
        if horizon is None:
            return self._main_horizon
        given = parse_horizons([horizon], self._view.time_unit)[0]
        matches = self.setup.horizons[np.isclose(self.setup.horizons, given, 1e-9, 0)]
        if not matches.size:
            known = listing(map(self._view.when, self.setup.horizons))
            raise InputError(f"horizon is {horizon!r}, but this result has only {known}.")
        return float(matches[0])

    def _horizons(self, most: int = MOST_HORIZONS) -> list[float]:
        """The horizons to show, which include the main one."""
        horizons, main = self.setup.horizons.tolist(), self._main_horizon
        lines = len(self.setup.scores) * (1 + len(self.setup.groups))
        chosen = spaced(horizons, max(1, min(most, _MOST_LINES // lines)))
        chosen[int(np.argmin(np.abs(np.nan_to_num(chosen) - np.nan_to_num(main))))] = main
        return chosen

    def _shown(self, most: int = MOST_HORIZONS) -> View:
        """The rows that tables show: some horizons, and the averages over them all."""
        frame = self._view.frame
        keep = frame["horizon"].isin([*self._horizons(most), np.inf])
        return replace(self._view, frame=frame[keep | frame["measure"].str.contains("integrated")])

    @staticmethod
    def _stack(
        make: Callable[[str, float], dict[str, Any]], names: list[str], horizons: list[float]
    ) -> pd.DataFrame:
        """The columns that `make` gives for each score and horizon, in one frame."""
        parts = [
            pd.DataFrame({"score": name, "horizon": horizon} | make(name, horizon))
            for name in names
            for horizon in horizons
        ]
        return pd.concat(parts, ignore_index=True)

    def _curves_by_horizon(self, caption: Callable[[str], str], names: list[str]) -> list[Plot]:
        """The main figure at each of a few horizons. `caption` takes the horizon in words."""
        cut = f" The first {MOST_CURVES} scores are shown." * (len(names) > MOST_CURVES)
        cut += " All subgroups are together." * bool(self.setup.groups)
        return [
            Plot(
                f"{self.function} {self._view.when(time)}",
                caption(self._view.when(time)) + cut,
                partial(self._draw, horizon=time, names=names[:MOST_CURVES]),
            )
            for time in self._horizons(MOST_DETAILED_HORIZONS)
        ]

    def _notices(self, fewest: int = MOST_DETAILED_HORIZONS) -> list[Block]:
        """Warnings and notes. `fewest` is how many horizons the shortest table has room for."""
        notes = list(self.notes)
        if self.setup.horizons.size > len(self._horizons(fewest)):
            notes.append(
                f"Some tables show only part of the {self.setup.horizons.size} horizons. All are "
                "in table() and estimates.csv."
            )
        return [*(Notice(text, "warning") for text in self.warnings), *map(Notice, notes)]

    def _opening(self) -> list[Block]:
        """The subjects and the models, for a page."""
        horizons, view = self._horizons(), self._view
        models = model_blocks(self.setup, self.models, view, [h for h in horizons if h < np.inf])
        subjects = subject_blocks(self.setup, view, horizons, self._main_horizon)
        return [*subjects, *[Heading("Models")] * bool(models), *models]

    def _summary(self) -> Document:
        sample, tables = self.setup.sample, self._tables(self._shown(), full=False)
        return Document(
            self.title, [rows_used(sample), *tables, *self._notices()], headcount(sample)
        )

    def _report(self) -> Document:
        blocks = [Heading("Results"), *self._notices(), *self._tables(self._shown(), full=True)]
        blocks += [*self._plots(), *self._opening()]
        blocks += methods_blocks(self.setup, self._view, [self._methods])
        return Document(self.title, blocks, headcount(self.setup.sample))

    def _python_call(self) -> str:
        setup = self.setup
        horizons = setup.horizons.tolist() if setup.horizons[0] < np.inf else None
        keywords = option_keywords(setup.options) | self._keywords()
        return python_call(
            self.function, setup.sample.cohort, setup.scores, horizons=horizons,
            censoring=setup.censoring, **keywords,
        )  # fmt: skip
