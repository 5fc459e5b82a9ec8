"""How estimates behave where the truth is known."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from survmark.analyses.arguments import Horizons, Scores, as_tuple
from survmark.analyses.calls import recorded
from survmark.analyses.catalogue import Family
from survmark.analyses.keywords import refusing, with_shared_help
from survmark.analyses.results.presentable import Presentable
from survmark.analyses.simulation.scenario import MAX_SUBJECTS, POPULATION, Scenario
from survmark.analyses.simulation.selection import Selection
from survmark.analyses.simulation.trials import (
    LABELS,
    MAX_DATASETS,
    Trial,
    portable_scores,
    summarise_datasets,
)
from survmark.analyses.simulation.truth import (
    ESTIMATOR_SUBJECTS,
    Estimand,
    large_sample_values,
    large_setups,
    populations_at,
)
from survmark.data.horizons import parse_horizons
from survmark.errors import InputError, check_count, collect_warnings, warn
from survmark.findings.rows import PLAIN
from survmark.measures.outcomes import Controls, Method
from survmark.measures.reclassification import NriMethod
from survmark.models.estimator import Estimator
from survmark.options import Inference, Interval, Options, Progress, Seed, Validations
from survmark.report.document import Document
from survmark.report.topics import simulation as topic

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_HORIZONS = 50  # each has a population of its own
ADDED_VALUE = ("likelihood_ratio", "auc", "nri")
_LEAST_POPULATION = 2**12  # for judging each data set's own fits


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
        return topic.draw_behaviour(self.table(), self.trial.options.confidence_level, ax)

    def _summary(self) -> Document:
        return topic.document(
            self.table(), self.trial.options, source=self.trial.source.describe(), n=self.trial.n,
            n_datasets=self.n_datasets, warnings=self.warnings, notes=self.notes,
        )  # fmt: skip


@refusing(by="Give each group its own scenario.", impute="A scenario has no gaps.")
@recorded
@with_shared_help
def simulate(
    scenario: Scenario,
    scores: Scores,
    horizons: Horizons,
    *,
    n: int,
    n_datasets: int = 1000,
    measures: str | Iterable[str] | None = None,
    thresholds: float | Iterable[float] | None = None,
    estimators: Family = "completed",
    method: Method | None = None,
    span: float | None = None,
    nri_method: NriMethod | None = None,
    controls: Controls = "non-cases",
    executor: Executor | None = None,
    inference: Inference = "bootstrap",
    validation: Validations = None,
    n_resamples: int = 200,
    confidence_level: float = 0.95,
    interval: Interval | None = None,
    rng: Seed = None,
    reference: str | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    leave_out: int | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = None,
    block_size: int | None = None,
) -> SimulationResult:
    """Analyse many cohorts from a scenario as `evaluate` would: bias, coverage and power.

    The truth is a measure's value in the whole population with nobody censored. For a fitted
    model's `apparent` rows, the model is the one that an endless cohort would give. For its
    validated rows, the truth is the mean over the models that the data sets gave; except in
    calibration, where each interval is about its own data set's model.

    Parameters
    ----------
    scenario : Scenario
        The population.
    scores : score, list or dict
        One score, a list, or a mapping of names to scores, on the scenario's columns.
    horizons : float or list of float
        The times by which risk is predicted, at most 50.
    n : int
        The number of subjects in each data set.
    n_datasets : int, default 1000
        How many data sets to draw, at most 100,000.
    measures : str or list of str, optional
        Any of `auc`, `likelihood_ratio`, `nri`, `category_free_nri`, `idi`, `concordance`, `brier`,
        `calibration` and `net_benefit`. By default the first three, as far as the scores allow.
    thresholds : float or list of float, optional
        The risks for the NRI and net benefit, as in `evaluate`.
    estimators : {"completed", "classical"}, default "completed"
        The default estimators, or those of the R packages, as in `evaluate`.
    method : {"completed", "conditional", "nne", "km", "ipcw"}, optional
        The estimator of the AUC, in place of that of `estimators`.
    span : float, optional
        That method's window, as in `roc`.
    nri_method : {"completed", "km", "prospective", "ipcw"}, optional
        The estimator of the NRI, in place of that of `estimators`.
    validation : {"apparent", "optimism", "cv", "jackknife"} or list, optional
        As in `roc`, but by default `"apparent"` alone.
    n_resamples : int, default 200
        The number of bootstrap resamples in each data set.
    confidence_level : float, default 0.95
        The level of the intervals. Tests reject at 1 - `confidence_level`.
    interval : {"adjusted", "wald", "percentile"}, optional
        As in `roc`. The default is `"adjusted"`, or `"wald"` with `estimators="classical"`.

    Returns
    -------
    SimulationResult
        `.table()` has each estimate's mean, `truth`, `bias`, `empirical_se`, `coverage` and
        `power`, with their Monte Carlo errors. `.datasets()` has every data set's estimates.

    Raises
    ------
    InputError
        If the scores cannot give a measure that is asked for, no data set can be analysed, or an
        argument is invalid or does not apply.

    Examples
    --------
    >>> import survmark as sm
    >>> scenario = sm.Scenario("x", censoring=0.2)
    >>> result = sm.simulate(scenario, "x", 1, n=200, n_datasets=20, n_resamples=20, rng=1)
    >>> result.table()[["measure", "truth", "n_used"]].round(2)
      measure  truth  n_used
    0     auc   0.82      20
    """
    if interval is None:
        interval = "wald" if estimators == "classical" else "adjusted"
    settings = Options.of(locals())
    if isinstance(leave_out, str):
        raise InputError(
            f"leave_out is {leave_out!r}, but a scenario has no centres, and so no true value for "
            "their pooled figures. Give a number of subjects."
        )
    if not isinstance(scenario, Scenario):
        raise InputError(f"scenario is a {type(scenario).__name__}, but must be a Scenario.")
    check_count("n", n, 2, MAX_SUBJECTS)
    check_count("n_datasets", n_datasets, 2, MAX_DATASETS)
    named, times = portable_scores(scores), parse_horizons(horizons, None)
    check_count("The number of horizons", times.size, 1, MAX_HORIZONS)
    wanted = ADDED_VALUE if measures is None else as_tuple(measures)
    selection = Selection.of(
        wanted, thresholds, method, span, nri_method, controls, estimators,
        influence=settings.inference == "influence",
    )  # fmt: skip
    with collect_warnings() as warnings:
        large = list(large_setups(scenario, named, times, settings.reference))
        _, fitted = large[0]
        asks_for_nri = thresholds is not None or nri_method is not None
        optional = ["likelihood_ratio"] if asks_for_nri else ["likelihood_ratio", "nri"]
        selection = selection.suited_to(fitted, optional if measures is None else ())
        limits, populations = large_sample_values(scenario, large, selection), {}
        refits = any(predictor.refits for predictor in fitted.predictors.values())
        if refits and settings.validation != ("apparent",):
            size = np.clip(2 ** int(np.log2(8 * n)), _LEAST_POPULATION, POPULATION)
            populations = populations_at(scenario, scenario.even_points()[:size], times)
        trial = Trial(scenario, named, times, n, selection, settings, populations)
        replicates = trial.run(range(n_datasets), "Simulating")
        notes, n_failed = replicates.notes(), replicates.failures.total()
        if n_failed == n_datasets:
            raise InputError(notes[0])
        if n_failed:
            warn(notes.pop(0))
    if any(isinstance(score, Estimator) for score in named.values()):
        notes.append(f"The truth in apparent rows is for fits to {ESTIMATOR_SUBJECTS:,} subjects.")
    tuned = {
        q.measure
        for task in selection.tasks(fitted)
        for q in task.measure.quantities()
        if q.tuned_by_fitting
    }
    datasets = _with_truth(replicates.table(), limits, tuned)
    return SimulationResult(trial, datasets, n_datasets, n_failed, tuple(notes), tuple(warnings))


def _with_truth(
    datasets: pd.DataFrame, limits: Mapping[Estimand, tuple[float, float]], tuned: set[str]
) -> pd.DataFrame:
    """Give each row the truth that it aims at. The `tuned` measures aim at their own fit's."""
    known = pd.DataFrame(
        [(*estimand, *values) for estimand, values in limits.items()],
        columns=[*Estimand._fields, "truth", "truth_mcse"],
    ).astype(dict.fromkeys(("horizon", "threshold", "truth", "truth_mcse"), float))
    table = datasets.merge(known, how="left", on=list(Estimand._fields))
    validated = ~table["validation"].isin(PLAIN)
    own = table["measure"].str.removeprefix("delta_").isin(tuned)
    fits = table.groupby(LABELS, sort=False, dropna=False)["own_truth"]
    aim, error = table["own_truth"].where(own, fits.transform("mean")), fits.transform("sem")
    table["truth"] = table["truth"].mask(validated, aim)
    table["truth_mcse"] = table["truth_mcse"].mask(validated, error.mask(own))
    return table
