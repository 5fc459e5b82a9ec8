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
    """Markers in rank order at each horizon, from `screen`.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> result = sm.screen(pbc, ["age", "bili", "albumin"], 1826, inference="none")
    >>> result.table()["score"].tolist()
    ['bili', 'albumin', 'age']
    """

    _findings: ScreenFindings
    fdr: float
    warnings: tuple[str, ...]

    @property
    def seed(self) -> int:
        """The seed that repeats this result."""
        return self._findings.options.seed

    def table(self) -> pd.DataFrame:
        """A row for each marker and horizon.

        Returns
        -------
        DataFrame
            The standard columns, and `n, n_cases, n_controls, q_value, discovery, problem, rank`.
            With `adjust_for`, `test` names each marker's test.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.screen(pbc, ["age", "bili", "albumin"], 1826, inference="none")
        >>> result.table()[["rank", "score", "estimate"]].round(2)
           rank    score  estimate
        0     1     bili      0.85
        1     2  albumin      0.28
        2     3      age      0.58
        """
        return self._findings.table.copy()

    def plot(self, ax: "Axes | None" = None, *, top: int = 25) -> "Axes":
        """Draw the leading markers at the first horizon, with their intervals.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, on a new figure.
        top : int, default 25
            How many markers, at most 500.

        Returns
        -------
        Axes
            Those drawn on.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.screen(pbc, ["age", "bili", "albumin"], 1826, inference="none")
        >>> result.plot(top=2).get_xlabel()
        'AUC at time 1826'
        """
        check_count("top", top, 1, _MOST_PLOTTED)
        when, table = next(iter(screen.by_horizon(self._findings).items()))
        return screen.plot_top(table, when, self.fdr, ax, top=top)

    def _summary(self) -> Document:
        return screen.document(self._findings, top=10, plots=False)

    def _report(self) -> Document:
        return screen.document(self._findings, top=25, plots=True)
