"""The result of a screen."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from survmark.analyses.results.calls import option_keywords, python_call
from survmark.analyses.results.presentable import Presentable
from survmark.analyses.screen_jobs import Screening
from survmark.data.cohort import Cohort
from survmark.errors import check_count
from survmark.report import screen as parts
from survmark.report.document import Document, Heading, Paragraph
from survmark.report.numbers import level, plural
from survmark.time_units import format_time

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PLOTTED_HORIZONS = 6
_MOST_PLOTTED = 500  # markers


@dataclass(frozen=True, eq=False, repr=False)
class ScreenResult(Presentable):
    """Markers in rank order at each horizon."""

    _cohort: Cohort
    _screening: Screening
    _table: pd.DataFrame
    fdr: float
    warnings: tuple[str, ...]

    @property
    def seed(self) -> int:
        """The seed that repeats this result."""
        return self._screening.options.seed

    def table(self) -> pd.DataFrame:
        """The standard columns, and `n, n_cases, n_controls, q_value, discovery, problem, rank`.

        With `adjust_for`, `test` names each marker's test.
        """
        return self._table.copy()

    def plot(self, ax: "Axes | None" = None, *, top: int = 25) -> "Axes":
        """The `top` markers at the first horizon, with their intervals."""
        check_count("top", top, 1, _MOST_PLOTTED)
        when, table = next(iter(self._by_horizon().items()))
        return parts.plot_top(table, when, self.fdr, ax, top=top)

    def _by_horizon(self) -> dict[str, pd.DataFrame]:
        unit = self._cohort.time_unit
        return {
            format_time(horizon, unit): self._table[self._table["horizon"] == horizon]
            for horizon in self._screening.horizons
        }

    def _summary(self) -> Document:
        return self._document(top=10, plots=False)

    def _report(self) -> Document:
        return self._document(top=25, plots=True)

    def _document(self, *, top: int, plots: bool) -> Document:
        options, tables = self._screening.options, self._by_horizon()
        blocks = parts.opening(tables, self.fdr, self.warnings)
        for k, (when, table) in enumerate(tables.items()):
            blocks.append(Heading(f"At {when}"))
            blocks.append(parts.top_table(table.head(top), when, options.confidence_level))
            if plots and k < _PLOTTED_HORIZONS:
                blocks += parts.plots(table, when, self.fdr, top=top)
        blocks += [Heading("Methods"), Paragraph(self._methods())]
        n_markers = len(self._table) // len(tables)
        return Document(f"A screen of {plural(n_markers, 'marker')}", blocks)

    def _methods(self) -> str:
        options, base = self._screening.options, self._screening.base
        sizes = " to ".join(f"{n:,}" for n in self._table["n"].agg(["min", "max"]).unique())
        text = (
            f"Each marker was assessed on its own complete rows ({sizes} "
            f"of {len(self._cohort):,}) by the cumulative/dynamic AUC "
            f"({self._screening.measure.estimator.name} method). "
        )
        if base is None:
            text += "Markers are ranked by their distance from 0.5, in either direction. "
        else:
            text += (
                f"It was added as a linear term to a {base.describe()}, and is ranked by the gain "
                f"in AUC (validation: {options.validation[0]}). "
            )
            tests = self._table.drop_duplicates(["score", "test"])["test"].value_counts()
            if used := [f"the {test} ({plural(n, 'marker')})" for test, n in tests.items() if test]:
                text += (
                    f"Each marker was tested, over the whole follow-up, by {' or '.join(used)}. "
                )
        if options.inference != "none":
            source = f"{options.n_resamples:,} bootstrap resamples"
            source = source if options.inference == "bootstrap" else "the influence function"
            text += f"The {level(options.confidence_level)} intervals come from {source}. "
        if self._table["q_value"].notna().any():
            text += "At each horizon, q-values follow Benjamini and Hochberg (1995)."
        return text.rstrip()

    def _python_call(self) -> str:
        screening = self._screening
        return python_call(
            "screen",
            self._cohort,
            ...,
            screening.horizons.tolist(),
            adjust_for=screening.base,
            **vars(screening.measure.estimator),
            fdr=self.fdr,
            **option_keywords(screening.options),
        )
