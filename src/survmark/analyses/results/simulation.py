"""The result of a simulation."""

from dataclasses import dataclass

import pandas as pd

from survmark.analyses.simulation.summary import summarise_datasets
from survmark.analyses.simulation.trials import Trial


@dataclass(frozen=True, eq=False, repr=False)
class SimulationResult:
    """How the estimates behaved over the data sets."""

    trial: Trial
    _datasets: pd.DataFrame
    n_datasets: int
    n_failed: int
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    def table(self) -> pd.DataFrame:
        return summarise_datasets(self._datasets, 1 - self.trial.options.confidence_level)

    def datasets(self) -> pd.DataFrame:
        return self._datasets.copy()
