"""The result of a simulation."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from survmark.analyses.results.calls import option_keywords, python_call
from survmark.analyses.results.presentable import Presentable
from survmark.analyses.simulation.summary import summarise_datasets
from survmark.analyses.simulation.trials import Trial
from survmark.report import simulation
from survmark.report.document import Block, Document, Notice, Paragraph, Plot, notices
from survmark.report.numbers import level

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TRUTH = (
    "The truth is the measure in the whole population, with nobody censored. In apparent rows it "
    "is for the models that an endless cohort would give. In validated rows it is the mean for the "
    "models that the data sets gave, though a calibration interval must cover its own model's "
    "value. In brackets: Monte Carlo standard errors."
)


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
        trial, table = self.trial, self.table()
        confidence = trial.options.confidence_level
        inference = f"The confidence level is {level(confidence)}"
        if trial.options.inference == "bootstrap":
            inference += f", from {trial.options.n_resamples:,} resamples"
        draw = partial(simulation.draw_behaviour, table, confidence)
        caption = "Over all data sets, with 95% Monte Carlo limits."
        blocks: list[Block] = [
            Paragraph(f"{trial.source.describe()} {inference}."),
            *notices(self.warnings),
            *simulation.behaviour_tables(table, self.n_datasets),
            Paragraph(_TRUTH),
            *map(Notice, self.notes),
            Plot("behaviour", caption, draw, simulation.behaviour_size(table)),
        ]
        subtitle = f"{self.n_datasets:,} data sets of {trial.n:,} subjects"
        return Document("Simulation", blocks, subtitle)

    def _python_call(self) -> str:
        trial = self.trial
        return python_call(
            "simulate", trial.source, trial.scores, trial.horizons.tolist(), n=trial.n,
            n_datasets=self.n_datasets,
            **trial.selection.keywords(influence=trial.options.inference == "influence"),
            **option_keywords(trial.options) | {"n_resamples": trial.options.n_resamples},
        )  # fmt: skip
