"""What an estimate aims at: its measure in the whole population, with nobody censored.

The population is a weighted cohort, so the measures' own code gives their true values. Each of its
subjects stands in it as a case, as a competing event and as event-free, weighted by the known
chance of each. With evenly spread covariates, little Monte Carlo error is left.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from survmark.analyses.setup import Setup
from survmark.analyses.simulation.scenario import Scenario
from survmark.analyses.simulation.selection import Selection
from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.errors import check_choice, collect_warnings
from survmark.inference.estimates import Row
from survmark.models.estimator import Estimator
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import fitted_from
from survmark.models.score import Score
from survmark.options import Options

ESTIMATOR_SUBJECTS = 1024
"""What stands for an endless cohort with an outside estimator: a forest's memory is quadratic."""
_N_PARTS = 4


class Estimand(NamedTuple):
    """What a row estimates, by whatever method."""

    measure: str
    score: str
    reference: str
    horizon: float
    threshold: float | None

    @classmethod
    def of(cls, row: Row) -> "Estimand":
        """Of a row of results."""
        threshold = dict(row.quantity.labels).get("threshold")
        threshold = None if threshold is None else float(threshold)
        return cls(row.quantity.measure, row.score, row.reference, row.horizon, threshold)


def populations_at(scenario: Scenario, uniform: Floats, horizons: Floats) -> dict[float, Cohort]:
    """The subjects of `uniform`, followed to each horizon with no dropout."""
    return {horizon: _population(scenario, uniform, horizon) for horizon in horizons.tolist()}


def _population(scenario: Scenario, uniform: Floats, horizon: float) -> Cohort:
    frame, event, competing, _ = scenario.subjects_at(uniform)
    end = float(scenario.on_grid(np.array(horizon), np.floor))
    times, weights = [np.full(len(frame), horizon)], [event.survival(end) * competing.survival(end)]
    causes = [(event, competing), (competing, event)][: 1 + bool(scenario.competing_rate)]
    for k, (own, other) in enumerate(causes):
        risk = 1 - own.survival(end)
        time = np.minimum(own.quantile(uniform[:, k] * risk), end)
        times.append(scenario.on_grid(time))
        weights.append(risk * other.survival(time))
    return scenario.as_cohort(
        pd.concat([frame] * len(times)),
        time=np.concatenate(times),
        status=np.arange(len(times), dtype=float).repeat(len(frame)),
        weight=np.concatenate(weights),
    )


def true_values(
    fitted: Setup, populations: Mapping[float, Cohort], selection: Selection
) -> dict[Estimand, float]:
    """How the scores do in the population at each horizon, with their fits held fixed."""
    scores = {
        name: fitted_from(predictor) if isinstance(predictor, Fitter) else fitted.scores[name]
        for name, predictor in fitted.predictors.items()
    }
    options = Options(
        seed=0, inference="none", reference=fitted.reference, n_jobs=1, progress=False
    )
    values: dict[Estimand, float] = {}
    for horizon, population in populations.items():
        with collect_warnings(quiet=True):
            setup = Setup(population, scores, horizon, options)
        if tasks := selection.exact().tasks(setup):
            estimates = setup.run(tasks).estimates
            estimands = map(Estimand.of, estimates.rows)
            values.update(zip(estimands, estimates.numbers["estimate"].tolist(), strict=True))
    return values


def large_setups(
    scenario: Scenario, scores: Mapping[str, Score], horizons: Floats, reference: str | None
) -> Iterator[tuple[Floats, Setup]]:
    """Each quarter of the population: its uniform numbers, and the scores fitted to it."""
    for name, score in scores.items():
        for column in score.columns:
            check_choice(f"A column of the score {name!r}", column, scenario.columns)
    points, options = scenario.even_points(), Options(seed=0, inference="none", reference=reference)
    if any(isinstance(score, Estimator) for score in scores.values()):
        points = points[: _N_PARTS * ESTIMATOR_SUBJECTS]
    for uniform in np.split(points, _N_PARTS):
        with collect_warnings(quiet=True):  # the data sets raise their own
            setup = Setup(scenario.cohort_at(uniform), scores, horizons, options)
        yield uniform, setup


def large_sample_values(
    scenario: Scenario, setups: Iterable[tuple[Floats, Setup]], selection: Selection
) -> dict[Estimand, tuple[float, float]]:
    """The mean of the true values over `large_setups`, and its Monte Carlo error."""
    parts = [
        true_values(setup, populations_at(scenario, uniform, setup.horizons), selection)
        for uniform, setup in setups
    ]
    by_estimand = {key: [part.get(key, np.nan) for part in parts] for key in parts[0]}
    return {
        key: (float(np.mean(values)), float(np.std(values, ddof=1) / np.sqrt(len(parts))))
        for key, values in by_estimand.items()
    }
