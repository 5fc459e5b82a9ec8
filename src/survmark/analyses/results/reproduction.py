"""The simulation study of French et al., beside what they published."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from survmark.analyses.results.presentable import Presentable
from survmark.files.spreadsheets import csv_bytes
from survmark.report.document import Document
from survmark.report.topics import reproduction

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TABLES = ("table2", "table3", "scales", "figure2")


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
