"""The result of a power analysis."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from survmark.analyses.results.presentable import Presentable
from survmark.analyses.simulation.power_curves import sample_sizes
from survmark.analyses.simulation.trials import Trial
from survmark.report.document import Document, notices
from survmark.report.topics import power

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class PowerResult(Presentable):
    """Power curves, and the sample sizes that reach the target."""

    trial: Trial
    _table: pd.DataFrame
    target: float
    alpha: float
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def seed(self) -> int:
        """The seed that repeats this result."""
        return self.trial.options.seed

    def table(self) -> pd.DataFrame:
        """A row for each test and `n`. `estimate` is the power, with its Monte Carlo interval."""
        return self._table.copy()

    def sample_sizes(self) -> pd.DataFrame:
        """`measure, score, power, n, lower, upper, events`: what each test needs for the target.

        The limits are 95% Monte Carlo ones. A curve that does not cross the target has no `n`.
        """
        return sample_sizes(self._table, self.target)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Power against the number of subjects."""
        return power.draw_power(self._table, self.target, ax)

    def _summary(self) -> Document:
        trial, selection = self.trial, self.trial.selection
        return power.document(
            self._table,
            self.sample_sizes(),
            notices(self.warnings, self.notes),
            source=trial.source.describe(),
            scores={name: score.describe() for name, score in trial.scores.items()},
            horizon=trial.horizons[0],
            alpha=self.alpha,
            nri_thresholds=selection.thresholds if "nri" in selection.measures else None,
        )
