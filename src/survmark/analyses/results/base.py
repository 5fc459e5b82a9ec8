"""What every result has in common."""

from dataclasses import dataclass

import pandas as pd

from survmark.analyses.setup import Setup
from survmark.inference.estimates import Estimates


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The estimates of one analysis."""

    setup: Setup
    estimates: Estimates
    notes: tuple[str, ...]
    """What was skipped, and how many resamples failed."""
    warnings: tuple[str, ...]

    @property
    def seed(self) -> int:
        """The seed that repeats this result."""
        return self.setup.options.seed

    def table(self) -> pd.DataFrame:
        """Every estimate, one to a row."""
        return self.estimates.table()
