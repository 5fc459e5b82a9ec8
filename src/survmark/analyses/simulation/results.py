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
    """How the estimates behaved over the data sets, from `simulate`.

    Attributes
    ----------
    n_datasets : int
        How many data sets were drawn.
    n_failed : int
        How many of them could not be analysed, and are in no summary.

    Examples
    --------
    >>> import survmark as sm
    >>> result = sm.simulate(sm.Scenario("x"), "x", 1, n=100, n_datasets=2, inference="none")
    >>> result.n_datasets, result.n_failed
    (2, 0)
    """

    trial: Trial
    _datasets: pd.DataFrame
    n_datasets: int
    n_failed: int
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def seed(self) -> int:
        """The seed that repeats this result."""
        return self.trial.options.seed

    def table(self) -> pd.DataFrame:
        """A row for each estimate, over the `n_used` data sets in which it is defined.

        Returns
        -------
        DataFrame
            `estimate`, `se`, `lower` and `upper` are means. Then come `truth`, `bias`,
            `empirical_se`, `coverage` and `power`, and Monte Carlo standard errors in the columns
            ending in `_mcse`.

        Examples
        --------
        >>> import survmark as sm
        >>> result = sm.simulate(sm.Scenario("x"), "x", 1, n=100, n_datasets=2, inference="none")
        >>> result.table()[["measure", "truth", "n_used"]].round(2)
          measure  truth  n_used
        0     auc   0.82       2
        """
        return summarise_datasets(self._datasets, 1 - self.trial.options.confidence_level)

    def datasets(self) -> pd.DataFrame:
        """Every data set's own estimates.

        Returns
        -------
        DataFrame
            The results table of every `dataset`, with the `truth` that each row aims at. Under
            validation, `own_truth` is the value in the population of that data set's own fits.

        Examples
        --------
        >>> import survmark as sm
        >>> result = sm.simulate(sm.Scenario("x"), "x", 1, n=100, n_datasets=2, inference="none")
        >>> result.datasets()[["dataset", "measure", "truth"]].round(2)
           dataset measure  truth
        0        0     auc   0.82
        1        1     auc   0.82
        """
        return self._datasets.copy()

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the coverage of each interval; if there are none, the bias or the power.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, on a new figure.

        Returns
        -------
        Axes
            Those drawn on.

        Examples
        --------
        >>> import survmark as sm
        >>> result = sm.simulate(sm.Scenario("x"), "x", 1, n=100, n_datasets=2, inference="none")
        >>> result.plot().get_xlabel()
        'Bias'
        """
        return simulation.draw_behaviour(self.table(), self.trial.options.confidence_level, ax)

    def _summary(self) -> Document:
        return simulation.document(
            self.table(), self.trial.options, source=self.trial.source.describe(), n=self.trial.n,
            n_datasets=self.n_datasets, warnings=self.warnings, notes=self.notes,
        )  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class PowerResult(Presentable):
    """Power curves, and the sample sizes that reach the target, from `power`.

    Examples
    --------
    >>> import survmark as sm
    >>> plan = sm.clinical_scenario(hazard_ratio=1.8, event_risk=0.2, existing_auc=0.75)
    >>> result = sm.power(plan, n=[50, 400], tests="likelihood_ratio", n_datasets=10, rng=1)
    >>> result.target, result.alpha
    (0.8, 0.05)
    """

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
        """A row for each test and sample size.

        Returns
        -------
        DataFrame
            The standard columns, and `n, n_datasets, n_failed, events`. `estimate` is the power,
            with its 95% Monte Carlo interval.

        Examples
        --------
        >>> import survmark as sm
        >>> plan = sm.clinical_scenario(hazard_ratio=1.8, event_risk=0.2, existing_auc=0.75)
        >>> result = sm.power(plan, n=[50, 400], tests="likelihood_ratio", n_datasets=10, rng=1)
        >>> result.table()[["n", "estimate"]]
             n  estimate
        0   50       0.4
        1  400       1.0
        """
        return self._table.copy()

    def sample_sizes(self) -> pd.DataFrame:
        """What each test needs to reach the target power.

        Returns
        -------
        DataFrame
            `measure, score, power, n, lower, upper, events`. The limits are 95% Monte Carlo ones. A
            curve that does not cross the target has no `n`.

        Examples
        --------
        >>> import survmark as sm
        >>> plan = sm.clinical_scenario(hazard_ratio=1.8, event_risk=0.2, existing_auc=0.75)
        >>> result = sm.power(plan, n=[50, 400], tests="likelihood_ratio", n_datasets=10, rng=1)
        >>> result.sample_sizes()[["measure", "power", "n"]]
                    measure  power    n
        0  likelihood_ratio    0.8  205
        """
        return sample_sizes(self._table, self.target)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw power against the number of subjects.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, on a new figure.

        Returns
        -------
        Axes
            Those drawn on.

        Examples
        --------
        >>> import survmark as sm
        >>> plan = sm.clinical_scenario(hazard_ratio=1.8, event_risk=0.2, existing_auc=0.75)
        >>> result = sm.power(plan, n=[50, 400], tests="likelihood_ratio", n_datasets=10, rng=1)
        >>> result.plot().get_ylabel()
        'Power'
        """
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
    """The paper's tables and figure, with the published values alongside, from `reproduce`.

    `save` also writes `table2.csv`, `table3.csv`, `scales.csv` and `figure2.csv`.

    Attributes
    ----------
    table2 : DataFrame
        The mean estimate and the mean standard error. The NRI is a share, not a percentage.
    table3 : DataFrame
        The data sets by which of the two tests rejected.
    scales : DataFrame
        AUCs of multiplicative and additive fits, under each kind of true hazard.
    figure2 : DataFrame
        The mean ROC curves.
    seed : int
        The seed that repeats this result.

    Examples
    --------
    >>> import survmark as sm
    >>> result = sm.reproduce(n_datasets=2, n_resamples=10, rng=1)
    >>> result.scales["published"].tolist()
    [0.881, 0.871, 0.851, 0.762, 0.738, 0.729]
    """

    _table: pd.DataFrame
    table2: pd.DataFrame
    table3: pd.DataFrame
    scales: pd.DataFrame
    figure2: pd.DataFrame
    _design: Mapping[str, Any]
    notes: tuple[str, ...]
    seed: int

    def table(self) -> pd.DataFrame:
        """Every estimate in each setting.

        Returns
        -------
        DataFrame
            As a simulation's table, with `setting`, and without the truth.

        Examples
        --------
        >>> import survmark as sm
        >>> result = sm.reproduce(n_datasets=2, n_resamples=10, rng=1)
        >>> result.table()["setting"].unique().tolist()
        [1, 2]
        """
        unknown = self._table.filter(regex="^(truth|bias|coverage)").columns
        return self._table.drop(columns=unknown)

    def plot(self, ax: "Axes | None" = None, *, setting: int = 1) -> "Axes":
        """Draw one panel of the paper's Figure 2.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, on a new figure.
        setting : {1, 2}, default 1
            Which of the paper's settings.

        Returns
        -------
        Axes
            Those drawn on.

        Examples
        --------
        >>> import survmark as sm
        >>> result = sm.reproduce(n_datasets=2, n_resamples=10, rng=1)
        >>> result.plot(setting=2).get_title("left")
        'Setting 2'
        """
        return reproduction.draw_curves(self.figure2, self._table, setting, ax)

    def _own_files(self) -> dict[str, bytes]:
        return {f"{name}.csv": csv_bytes(getattr(self, name)) for name in _TABLES}

    def _summary(self) -> Document:
        tables = {name: getattr(self, name) for name in _TABLES}
        return reproduction.document(tables, self._table, self.notes, **self._design)
