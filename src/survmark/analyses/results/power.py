"""The result of a power analysis."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from survmark.analyses.results.calls import python_call
from survmark.analyses.results.presentable import Presentable
from survmark.analyses.simulation.power_curves import sample_sizes
from survmark.analyses.simulation.scenario import Scenario
from survmark.analyses.simulation.trials import Trial
from survmark.data.cohort import Cohort
from survmark.report import power
from survmark.report.document import Block, Document, Heading, Paragraph, Plot, notices
from survmark.report.numbers import level, listing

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
    _source: Scenario | Cohort
    _keywords: Mapping[str, Any]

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
        trial, thresholds = self.trial, self.trial.selection.thresholds
        scores = "; ".join(f"{name}: {score.describe()}" for name, score in trial.scores.items())
        method = (
            f"Power is the share of simulated studies with a two-sided p-value under {self.alpha:g}"
            f" in the new score's favour. The horizon is {trial.horizons[0]:g}."
        )
        if "nri" in trial.selection.measures:
            cuts = f"has thresholds at {listing(map(level, thresholds))}"
            method += f" The NRI {cuts if thresholds else 'is category-free'}."
        blocks: list[Block] = [
            Heading("The answer"),
            *power.answers(self._table, self.sample_sizes()),
            *notices(self.warnings, self.notes),
            Heading("Power curves"),
            Plot("power", "Power by sample size, with 95% Monte Carlo limits.", self.plot, (6, 4)),
            power.curve_table(self._table),
            Heading("What was assumed"),
            *map(Paragraph, (trial.source.describe(), f"Scores. {scores}.", method)),
        ]
        return Document("Power to show added value", blocks)

    def _python_call(self) -> str:
        horizon = float(self.trial.horizons[0])
        return python_call("power", self._source, self.trial.scores, horizon, **self._keywords)
