"""What every result of an evaluation has in common."""

from abc import abstractmethod
from dataclasses import dataclass, fields
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from survmark.analyses.results.calls import option_keywords, python_call
from survmark.analyses.results.presentable import Presentable
from survmark.analyses.results.sections.base import MOST_DETAILED_HORIZONS, Section
from survmark.analyses.results.sections.methods import methods_blocks
from survmark.analyses.results.sections.models import fitted_models, model_blocks
from survmark.analyses.results.sections.subjects import headcount, rows_used, subject_blocks
from survmark.analyses.setup import Setup
from survmark.data.small_groups import FEWEST_IN_EXACT_FIGURES
from survmark.errors import InputError
from survmark.inference.estimates import Estimates
from survmark.models.cox.auto import AutoCoxFitter
from survmark.models.regression.fitted import FittedModel
from survmark.report.document import Block, Document, Heading, notices
from survmark.report.numbers import listing
from survmark.report.style import styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Result(Presentable):
    """The estimates of one analysis."""

    setup: Setup
    estimates: Estimates
    notes: tuple[str, ...]
    """What was skipped, and how many resamples failed."""
    warnings: tuple[str, ...]

    @property
    @abstractmethod
    def section(self) -> Section:
        """Its tables, figures and methods, for the summary and the page."""

    @property
    def seed(self) -> int:
        """The seed that repeats this result."""
        return self.setup.options.seed

    @cached_property
    def models(self) -> dict[str, FittedModel]:
        """The scores that are models, by name: fitted on the rows used, or as given if fixed."""
        return fitted_models(self.setup)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out what printing worked out and kept."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def table(self) -> pd.DataFrame:
        """Every estimate, one to a row."""
        return self.estimates.table()

    def selection(self, name: str) -> pd.DataFrame:
        """`term, chosen, share`: how often the resamples pick each term of an AutoCox."""
        searches = {n: p for n, p in self.setup.predictors.items() if isinstance(p, AutoCoxFitter)}
        if name not in searches:
            known = listing(map(repr, searches)) or "there is none"
            raise InputError(f"name is {name!r}, but must name an AutoCox fitted here: {known}.")
        return searches[name].selection(self.setup.resampling, self.setup.options.n_resamples)

    def plot(self, ax: "Axes | None" = None, *, horizon: float | str | None = None) -> "Axes":
        """Draw this result's main figure, and return its Axes.

        Args:
            ax: Where to draw. By default, on a new figure.
            horizon: Which horizon to show. By default the first, or of over three the middle one.
        """
        time = self.section.pick(horizon)
        with styled(ax) as axes:
            self.section.draw(axes, time, list(self.setup.scores))
        return axes

    def _saved_table(self) -> pd.DataFrame:
        """A small subgroup's exact figures are enough equations to solve for its subjects' risks.

        They follow from the whole cohort's less the other subgroups', so those are rounded too.
        """
        table, sizes = self.table(), [members.sum() for members in self.setup.groups.values()]
        if self.setup.with_risks and min(sizes, default=np.inf) < FEWEST_IN_EXACT_FIGURES:
            rows, columns = table["group"] != "", list(self.estimates.numbers)
            table.loc[rows, columns] = table.loc[rows, columns].map(lambda x: float(f"{x:.3g}"))
        return table

    def _notices(self) -> list[Block]:
        """Warnings and notes."""
        notes = list(self.notes)
        if self.setup.horizons.size > len(self.section.horizons(MOST_DETAILED_HORIZONS)):
            notes.append(
                f"Some tables show only part of the {self.setup.horizons.size} horizons. All are "
                "in table() and estimates.csv."
            )
        return notices(self.warnings, notes)

    def _subjects_and_models(self) -> list[Block]:
        setup, view, horizons = self.setup, self.section.view, self.section.horizons()
        blocks = subject_blocks(setup, view, horizons, self.section.main_horizon)
        if self.models:
            timed = [horizon for horizon in horizons if horizon < np.inf]
            blocks += [Heading("Models"), *model_blocks(setup, self.models, view, timed)]
        return blocks

    def _summary(self) -> Document:
        section, sample = self.section, self.setup.sample
        blocks = [rows_used(sample), *section.tables(section.shown(), full=False), *self._notices()]
        return Document(section.title, blocks, headcount(sample))

    def _report(self) -> Document:
        section = self.section
        blocks = [
            Heading("Results"),
            *self._notices(),
            *section.tables(section.shown(), full=True),
            *section.plots(),
            *self._subjects_and_models(),
            *methods_blocks(self.setup, section.view, section.methods),
        ]
        return Document(section.title, blocks, headcount(self.setup.sample))

    def _python_call(self) -> str:
        setup, section = self.setup, self.section
        return python_call(
            section.function,
            setup.sample.cohort,
            setup.scores,
            horizons=setup.horizons.tolist() if section.view.timed else None,
            censoring=setup.censoring,
            **option_keywords(setup.options) | section.keywords(),
        )
