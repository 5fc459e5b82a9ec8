"""The results of a simulation, of a power analysis, and of the paper's own simulation."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from survmark.analyses.results.presentable import Presentable
from survmark.analyses.simulation.power_curves import sample_sizes
from survmark.analyses.simulation.summary import summarise_datasets
from survmark.analyses.simulation.trials import Trial
from survmark.files.spreadsheets import csv_bytes
from survmark.report.document import Document, notices
from survmark.report.topics import power, reproduction, simulation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TABLES = ("table2", "table3", "scales", "figure2")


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


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction(Presentable):
    """The paper's tables and figure, with the published values alongside.

    `save` also writes `table2.csv`, `table3.csv`, `scales.csv` and `figure2.csv`.
    """

    _table: pd.DataFrame
    table2: pd.DataFrame
    """The mean estimate and the mean standard error. The NRI is a share, not a percentage."""
    table3: pd.DataFrame
    """The data sets by which of the two tests rejected."""
    scales: pd.DataFrame
    """AUCs of multiplicative and additive fits, under each kind of true hazard."""
    figure2: pd.DataFrame
    """The mean ROC curves."""
    _design: Mapping[str, Any]
    notes: tuple[str, ...]
    seed: int
    """The seed that repeats this result."""

    def table(self) -> pd.DataFrame:
        """Every estimate by `setting`, as in a simulation's table, though without the truth."""
        unknown = self._table.filter(regex="^(truth|bias|coverage)").columns
        return self._table.drop(columns=unknown)

    def plot(self, ax: "Axes | None" = None, *, setting: int = 1) -> "Axes":
        """One panel of Figure 2."""
        return reproduction.draw_curves(self.figure2, self._table, setting, ax)

    def _own_files(self) -> dict[str, bytes]:
        return {f"{name}.csv": csv_bytes(getattr(self, name)) for name in _TABLES}

    def _summary(self) -> Document:
        tables = {name: getattr(self, name) for name in _TABLES}
        return reproduction.document(tables, self._table, self.notes, **self._design)
