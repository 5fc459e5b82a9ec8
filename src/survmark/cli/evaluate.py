"""`survmark evaluate`."""

from typing import Any, Literal, cast

import survmark
from survmark.cli.options import (
    Data,
    Horizons,
    Imputing,
    Intervals,
    Outcome,
    Output,
    Reading,
    Running,
    Validating,
    Values,
    given,
    numbers,
    split,
)
from survmark.cli.scores import ModelSettings, ScoreOptions
from survmark.errors import InputError


def evaluate(
    data: Data,
    /,
    *,
    outcome: Outcome = Outcome(),
    horizon: Horizons,
    scores: ScoreOptions = ScoreOptions(),
    settings: ModelSettings = ModelSettings(),
    points: list[str] | None = None,
    max_points: int | None = None,
    thresholds: Values = None,
    by: str | None = None,
    estimators: Literal["completed", "classical"] | None = None,
    method: Literal["completed", "conditional", "nne", "km", "ipcw"] | None = None,
    span: float | None = None,
    nri_method: Literal["completed", "km", "prospective", "ipcw"] | None = None,
    controls: Literal["non-cases", "event-free"] | None = None,
    censoring: str | None = None,
    cutoffs: Values = None,
    sensitivity: Values = None,
    specificity: Values = None,
    output: Output = Output(),
    imputing: Imputing = Imputing(),
    validating: Validating = Validating(),
    intervals: Intervals = Intervals(),
    running: Running = Running(),
    reading: Reading = Reading(),
) -> object:
    """Does a marker add prognostic value? Compare markers and models, and write the report.

    Args:
        points: The name of a model or saved model, whose score in whole points is judged too.
        max_points: For --points, those of the variable that matters most; 10 by default.
        thresholds: Risks that divide the categories, such as 0.1,0.2,0.5.
        by: A column within whose levels the evaluation is repeated.
        estimators: classical gives the figures of the R packages; completed by default.
        method: The AUC that gets intervals, in place of that of --estimators.
        span: That method's window, as a share of the subjects.
        nri_method: The NRI's estimator, in place of that of --estimators.
        controls: event-free leaves those with a competing event out of the controls.
        censoring: A formula for a Cox model of censoring, for the Brier score and ipcw.
        cutoffs: Where to report sensitivity and specificity, as SCORE=1.2,3; or as
            COLUMN=2, where to divide the subjects by a column of a model.
        sensitivity: Also find the cut-off with this sensitivity, such as 0.9.
        specificity: Also find the cut-off with this specificity.
    """
    cohort = outcome.cohort(reading.table(data))
    named = scores.build(settings, cohort.data.columns)
    for name, score in named.items():
        if used := set(cohort.outcome_columns).intersection(score.spelled_for(cohort).columns):
            raise InputError(f"The score {name!r} uses {min(used)!r}, which is the outcome itself.")
    if max_points is not None and not points:
        raise InputError("--max-points applies only with --points. Leave it out.")
    for name in points or ():
        if not hasattr(model := named.get(name), "fit"):
            raise InputError(f"--points is {name!r}, but must name a model among {list(named)}.")
        fitted = model if isinstance(model, survmark.FittedModel) else cast(Any, model).fit(cohort)
        named[f"points: {name}"] = fitted.points(**given(max_points=max_points))
    keywords = given(
        thresholds=numbers("--thresholds", thresholds),
        reference=scores.reference,
        by=by,
        estimators=estimators,
        method=method,
        span=span,
        nri_method=nri_method,
        controls=controls,
        censoring=censoring,
        cutoffs=_cutoffs(cutoffs or [], list(named)),
        sensitivity=numbers("--sensitivity", sensitivity),
        specificity=numbers("--specificity", specificity),
    )
    keywords |= validating.keywords() | intervals.keywords()
    keywords |= imputing.keywords(cohort.data.columns)
    return running.run(survmark.evaluate, cohort, named, split(horizon), **keywords)


def _cutoffs(texts: list[str], names: list[str]) -> dict[str, list[float]]:
    cutoffs: dict[str, list[float]] = {}
    for text in texts:
        name, _, values = text.rpartition("=")
        if not name and len(names) > 1:
            raise InputError(f"--cutoffs needs the score's name, as in {names[-1]}={values}.")
        cutoffs.setdefault(name.strip() or names[0], []).extend(numbers("--cutoffs", [values]))
    return cutoffs
