"""A study's model in its forms for the bedside, and the performance of its points score."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import replace
from typing import TypeVar

import pandas as pd

from survmark.analyses.bedside import as_shared
from survmark.analyses.catalogue import CATALOGUE, Estimators
from survmark.analyses.setup import Setup
from survmark.errors import InputError, collect_warnings
from survmark.findings.bedside import Bedside, PointsCard
from survmark.findings.rows import spaced
from survmark.models.calculator import calculator_of
from survmark.models.regression.fitted import FittedModel
from survmark.models.score import gaps_of

Form = TypeVar("Form")

_MOST_IN_CALCULATOR, _MOST_ON_PAPER, _MOST_RISKS = 6, 3, 6  # horizons; and times the strata
_FEWEST, _MOST, _WORK = 10, 200, 500_000  # resamples, and resamples times rows
_MEASURES = ("auc", "brier", "calibration")


def bedside(
    setup: Setup, estimators: Estimators, name: str, models: Mapping[str, FittedModel], main: float
) -> Bedside:
    """The forms of the score of that name, which hold no more than a default file of it."""
    if name not in models:
        return Bedside(name, *["It is no model that survmark has fitted."] * 3)

    model = models[name]

    def some(most: int) -> list[float]:
        times = spaced(model.horizons, most)
        return sorted(times if main in times else [*times[1:], main])

    labels = {c: text for c in model.columns if (text := setup.sample.cohort.label(c)) != c}
    with collect_warnings(quiet=True):
        shared = _or_why_not(lambda: as_shared(model, model.horizons, labels))
        if isinstance(shared, str):
            return Bedside(name, shared, shared, shared)
        room = _MOST_RISKS // (len(model.encoding.stratum_levels) or 1)
        times = some(max(min(room, _MOST_ON_PAPER), 1))

        def points() -> PointsCard:
            score = shared.points()
            if not room:
                raise InputError(f"A page has room for the risks of {_MOST_RISKS} strata.")
            performance = _performance(setup, estimators, name, model, main)
            return PointsCard(score.table(), score.risks(times), *performance)

        return Bedside(
            name,
            _or_why_not(lambda: shared.nomogram(times).scales),
            _or_why_not(points),
            _or_why_not(lambda: calculator_of(shared, some(_MOST_IN_CALCULATOR))),
        )


def _or_why_not(make: Callable[[], Form]) -> Form | str:
    try:
        return make()
    except InputError as error:
        return str(error)


def _performance(
    setup: Setup, estimators: Estimators, name: str, model: FittedModel, horizon: float
) -> tuple[pd.DataFrame, int]:
    """The model beside its points, validated as the study is, or else by cross-validation."""
    options, n = setup.options, len(setup.sample)
    by_optimism = set(options.validation) - {"apparent"} == {"optimism"}
    options = replace(
        options, inference="none", interval="wald", reference=None, by=None, leave_out=1,
        validation=("apparent", "optimism" if by_optimism else "cv"), impute=None, adapts=False,
        n_resamples=min(options.n_resamples, _MOST, max(_WORK // n, _FEWEST)), progress=False,
        folds=max(min(options.folds, setup.sample.n_events()), 2),
        repeats=min(options.repeats, max(_WORK // n // options.folds, 1)),
    )  # fmt: skip
    if gaps_of(model, setup.sample):  # points need every value
        scores = {"model": setup.scores[name], "points": model.points()}
        own = Setup(setup.sample.cohort, scores, horizon, options, censoring=setup.censoring)
    else:
        own, predictor = copy(setup), setup.predictors[name]
        own.predictors = {"model": predictor}
        own.predictors["points"] = (points := model.points()).beside(predictor, setup.sample)
        own.scores, own.reference = {"model": model, "points": points}, "model"
        own.options, own.groups, own.imputation = options, {}, None
        own.horizons = setup.horizons[setup.horizons == horizon]
    tasks = [task for measure in _MEASURES for task in CATALOGUE[measure].tasks(own, estimators)]
    table = own.run([replace(task, reference="") for task in tasks]).estimates.table()
    return table[["measure", "score", "validation", "estimate"]], len(own.sample)
