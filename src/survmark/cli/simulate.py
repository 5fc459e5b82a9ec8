"""`survmark simulate`."""

from typing import Literal

import survmark
from survmark.cli.options import (
    Horizons,
    Intervals,
    Output,
    Running,
    Validating,
    Values,
    given,
    numbers,
    split,
)
from survmark.cli.scenario import ScenarioOptions
from survmark.cli.scores import ModelSettings, ScoreOptions


def simulate(
    *,
    n: int,
    horizon: Horizons,
    scenario: ScenarioOptions = ScenarioOptions(),
    scores: ScoreOptions = ScoreOptions(),
    settings: ModelSettings = ModelSettings(),
    datasets: int | None = None,
    measures: Values = None,
    thresholds: Values = None,
    estimators: Literal["completed", "classical"] | None = None,
    method: Literal["completed", "conditional", "nne", "km", "ipcw"] | None = None,
    span: float | None = None,
    nri_method: Literal["completed", "km", "prospective", "ipcw"] | None = None,
    controls: Literal["non-cases", "event-free"] | None = None,
    output: Output = Output(),
    validating: Validating = Validating(),
    intervals: Intervals = Intervals(),
    running: Running = Running(),
) -> object:
    """Measure bias, coverage and power where the truth is known.

    Unlike in evaluate, the defaults are 200 resamples and apparent figures alone.

    Args:
        n: The subjects in each data set.
        datasets: How many data sets to draw; 1000 by default.
        measures: Any of auc, likelihood_ratio, nri, category_free_nri, idi, concordance, brier,
            calibration and net_benefit; by default the first three.
        thresholds: Risks that divide the categories, such as 0.1,0.2,0.5.
        estimators: classical gives the estimators of the R packages; completed by default.
        method: The AUC's estimator, in place of that of --estimators.
        span: That method's window, as a share of the subjects.
        nri_method: The NRI's estimator, in place of that of --estimators.
        controls: event-free leaves those with a competing event out of the controls.
    """
    population = scenario.build()
    named = scores.build(settings, population.columns)
    keywords = given(
        n_datasets=datasets,
        measures=split(measures),
        thresholds=numbers("--thresholds", thresholds),
        reference=scores.reference,
        estimators=estimators,
        method=method,
        span=span,
        nri_method=nri_method,
        controls=controls,
    )
    keywords |= validating.keywords() | intervals.keywords()
    return running.run(survmark.simulate, population, named, split(horizon), n=n, **keywords)
