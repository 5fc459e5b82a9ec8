"""The result of a simulation."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from survmark.analyses.results.presentable import Presentable
from survmark.analyses.simulation.summary import summarise_datasets
from survmark.analyses.simulation.trials import Trial
from survmark.report.document import Document
from survmark.report.topics import simulation

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class SimulationResult(Presentable):
    """How the estimates behaved over the data sets."""

    trial: Trial
    _datasets: pd.DataFrame
    n_datasets: int
    n_failed: int
    """Data sets that could not be analysed, and are in no summary."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def seed(self) -> int:
        """The seed that repeats this result."""
        return self.trial.options.seed

    def table(self) -> pd.DataFrame:
        """A row for each estimate, over the `n_used` data sets in which it is defined.

        `estimate`, `se`, `lower` and `upper` are means. Then come `truth`, `bias`, `empirical_se`,
        `coverage` and `power`, and Monte Carlo standard errors in the columns ending in `_mcse`.
        """
        return summarise_datasets(self._datasets, 1 - self.trial.options.confidence_level)

    def datasets(self) -> pd.DataFrame:
        """The results table of every `dataset`, with the `truth` that each row aims at.

        Under validation, `own_truth` is the value in the population of that data set's own fits.
        """
        return self._datasets.copy()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The coverage of each interval; if there are none, the bias or the power."""
        return simulation.draw_behaviour(self.table(), self.trial.options.confidence_level, ax)

    def _summary(self) -> Document:
        return simulation.document(
            self.table(), self.trial.options, source=self.trial.source.describe(), n=self.trial.n,
            n_datasets=self.n_datasets, warnings=self.warnings, notes=self.notes,
        )  # fmt: skip
