"""The result of a screen."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from survmark.analyses.results.presentable import Presentable
from survmark.errors import check_count
from survmark.findings.screen import ScreenFindings
from survmark.report.document import Document
from survmark.report.topics import screen

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_PLOTTED = 500  # markers


@dataclass(frozen=True, eq=False, repr=False)
class ScreenResult(Presentable):
    """Markers in rank order at each horizon."""

    _findings: ScreenFindings
    fdr: float
    warnings: tuple[str, ...]

    @property
    def seed(self) -> int:
        """The seed that repeats this result."""
        return self._findings.options.seed

    def table(self) -> pd.DataFrame:
        """The standard columns, and `n, n_cases, n_controls, q_value, discovery, problem, rank`.

        With `adjust_for`, `test` names each marker's test.
        """
        return self._findings.table.copy()

    def plot(self, ax: "Axes | None" = None, *, top: int = 25) -> "Axes":
        """The `top` markers at the first horizon, with their intervals."""
        check_count("top", top, 1, _MOST_PLOTTED)
        when, table = next(iter(screen.by_horizon(self._findings).items()))
        return screen.plot_top(table, when, self.fdr, ax, top=top)

    def _summary(self) -> Document:
        return screen.document(self._findings, top=10, plots=False)

    def _report(self) -> Document:
        return screen.document(self._findings, top=25, plots=True)
