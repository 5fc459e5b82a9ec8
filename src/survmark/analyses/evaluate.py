"""The whole evaluation in one call."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from survmark.analyses.accuracy import calibration_tasks, net_benefit_tasks
from survmark.analyses.reclassification import make_nri
from survmark.analyses.results import accuracy
from survmark.analyses.results.base import Result
from survmark.analyses.results.reclassification import ReclassificationResult
from survmark.analyses.results.roc import RocResult
from survmark.analyses.results.study import Study
from survmark.analyses.roc import Numbers, cutoff_tasks, doubt_aucs, parse_rules
from survmark.analyses.setup import (
    Horizons,
    Scores,
    Setup,
    name_scores,
    parse_thresholds,
    point_only,
)
from survmark.data.cohort import Cohort
from survmark.data.formulas.tokens import quote
from survmark.errors import collect_warnings
from survmark.inference.estimates import Estimates, Row
from survmark.inference.options import CommonOptions, Options
from survmark.inference.plan import Task
from survmark.measures.auc import Auc
from survmark.measures.brier import Brier
from survmark.measures.concordance import Concordance
from survmark.measures.cumulative import CumulativeMethod, CumulativeRoc
from survmark.measures.dependent_censoring import dependence_p_value
from survmark.measures.measure import Quantity
from survmark.measures.outcomes import Controls
from survmark.measures.reclassification import Idi, Nri, NriMethod
from survmark.models.estimator import Estimator
from survmark.models.fixed import Marker
from survmark.models.nested import nested_tests
from survmark.models.regression.model import Model

MAX_ROWS_FOR_NNE = 50_000  # beside the default; its time grows faster than n log n


def evaluate(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons,
    *,
    thresholds: float | Iterable[float] | None = None,
    method: CumulativeMethod | None = None,
    span: float | None = None,
    nri_method: NriMethod | None = None,
    controls: Controls = "non-cases",
    censoring: str | None = None,
    cutoffs: Numbers | Mapping[str, Numbers] = None,
    sensitivity: Numbers = None,
    specificity: Numbers = None,
    **options: Unpack[CommonOptions],
) -> Study:
    """Does a marker add prognostic value? Every measure and test, from one set of resamples.

    Fitted models get apparent figures, and beside them optimism-corrected ones or those of the
    `validation` given; with an `Estimator`, cross-validated ones too. A bare marker has no risks,
    so only the measures of ranking use it.

    Args:
        cohort: The subjects and their outcomes.
        scores: One score, or a mapping of names to scores. The first is the reference.
        horizons: The times by which risk is predicted.
        thresholds: The risks that divide categories, and at which net benefit is reported.
        method: The cumulative AUC that gets intervals: `"conditional"` by default, and `"ipcw"`
            under `inference="influence"`. The `nne` and `ipcw` AUCs stand beside it.
        span: That method's window, as in `roc`.
        nri_method: The `method` of `reclassification`.
        controls: `"event-free"` leaves those with a competing event out of the controls.
        censoring: A formula for a Cox model of censoring, for the Brier score and `ipcw` methods.
        cutoffs: As in `roc`. Youden's cut-off is always reported.
        sensitivity: As in `roc`.
        specificity: As in `roc`.
        **options: The keywords common to all analyses.
    """
    settings = _with_default_validation(options, scores)
    default: CumulativeMethod = "ipcw" if settings.inference == "influence" else "conditional"
    estimator = CumulativeRoc(default if method is None else method, span, controls)
    nri = make_nri(parse_thresholds(thresholds), nri_method, controls)
    rules = parse_rules(sensitivity, specificity, youden=True)
    with collect_warnings() as warnings:
        setup = Setup(cohort, scores, horizons, settings, censoring=censoring)
        tasks = {
            "roc": _auc_tasks(setup, estimator) + cutoff_tasks(setup, estimator, cutoffs, rules),
            "concordance": setup.tasks(Concordance()),
        } | _risk_tasks(setup, nri)
        planned = [task for part in tasks.values() for task in part]
        if settings.inference == "influence":
            planned = [t if t.measure.has_influence else point_only([t])[0] for t in planned]
        run = setup.run(planned, bands=setup.horizons.size > 1 and settings.inference != "none")
        doubt_aucs(setup, run.estimates)
    notes = (*_omissions(setup, nri), *_dependent_censoring(setup), *run.notes)
    doubts = tuple(warnings)

    def part(name: str, kind: type[Result], *extra: Any) -> dict[str, Result]:
        if not tasks.get(name):
            return {}
        measures = {q.measure for task in tasks[name] for q in task.measure.quantities()}
        own = run.estimates.where(lambda row: _base_measure(row) in measures)
        return {name: kind(setup, own, notes, doubts, *extra)}

    parts = (
        part("roc", RocResult, estimator)
        | part("concordance", accuracy.ConcordanceResult)
        | part("reclassification", ReclassificationResult, nri.thresholds, controls)
        | part("brier", accuracy.BrierResult)
        | part("calibration", accuracy.CalibrationResult)
        | part("net_benefit", accuracy.NetBenefitResult)
    )
    estimates = Estimates.join([run.estimates, added_value(setup)])
    return Study(setup, estimates, notes, doubts, parts, nri.thresholds)


def added_value(setup: Setup) -> Estimates:
    """The likelihood-ratio and Wald tests of each model that is nested with the reference."""
    rows, numbers = [], []
    reference = setup.risk_reference if setup.with_risks else setup.reference
    for name, predictor in setup.predictors.items():
        for test in nested_tests(predictor, setup.predictors[reference]):
            labels = ((("group", ""),) if setup.groups else ()) + (("df", float(test.df)),)
            quantity = Quantity(test.measure, test.method, labels=labels)
            rows.append(Row(quantity, name, reference, np.inf, True, "apparent"))
            numbers.append((test.statistic, test.p_value))
    statistic, p_value = np.reshape(numbers, (-1, 2)).T
    return Estimates(tuple(rows), {"estimate": statistic, "p_value": p_value})


def _with_default_validation(given: CommonOptions, scores: Scores) -> Options:
    options = Options.of(given)
    if "validation" in given:
        return replace(options, validation=tuple(dict.fromkeys(("apparent", *options.validation))))
    if options.inference != "bootstrap":
        return options
    # A learner that memorises its rows, as a forest does, defeats the optimism correction.
    if any(isinstance(score, Estimator) for score in name_scores(scores).values()):
        return replace(options, validation=("apparent", "cv", "optimism"))
    return replace(options, validation=("apparent", "optimism"))


def _auc_tasks(setup: Setup, estimator: CumulativeRoc) -> list[Task]:
    tasks = setup.tasks(Auc(estimator))
    beside: list[CumulativeMethod] = ["nne"] if len(setup.sample) <= MAX_ROWS_FOR_NNE else []
    for method in (*beside, "ipcw"):
        if method != estimator.method:
            other = CumulativeRoc(method, None, estimator.controls)
            tasks += [replace(task, reference="") for task in point_only(setup.tasks(Auc(other)))]
    return tasks


def _risk_tasks(setup: Setup, nri: Nri) -> dict[str, list[Task]]:
    if not setup.with_risks:
        return {}
    reclassification = setup.tasks(nri) + setup.tasks(Idi(nri.controls))
    if nri.thresholds:
        method: NriMethod = "ipcw" if nri.method == "ipcw" else "prospective"
        reclassification += setup.tasks(Nri((), method, nri.controls, "category_free_nri"))
    return {
        "reclassification": reclassification,
        "brier": setup.tasks(Brier()),
        "calibration": calibration_tasks(setup),
        "net_benefit": net_benefit_tasks(setup, nri.thresholds),
    }


def _base_measure(row: Row) -> str:
    return row.quantity.measure.removeprefix("delta_").removeprefix("integrated_")


def _dependent_censoring(setup: Setup) -> list[str]:
    horizon = float(setup.horizons.max())
    outcomes = setup.outcomes(horizon)
    for name in setup.scores:
        if dependence_p_value(outcomes, setup.prediction(name, horizon)) < 0.001:
            return [
                f"Censoring before the horizon depends on {name!r} (p < 0.001). The conditional "
                "and nne AUCs allow for that, and so do the ipcw AUC and the Brier score if given "
                "a censoring model. The other measures assume that it does not, and may be biased."
            ]
    return []


def _omissions(setup: Setup, nri: Nri) -> list[str]:
    """What `evaluate` left out, and why."""
    notes = [
        f"{name!r} is a marker with no risks, so it is skipped in reclassification, the Brier "
        "score, calibration and net benefit."
        for name in setup.scores
        if name not in setup.with_risks
    ]
    modelled = {column for name in setup.with_risks for column in setup.scores[name].columns}
    if isinstance(reference := setup.scores[setup.reference], Model):
        notes += [
            f"{name!r} is judged on its own. To test what it adds to {setup.reference!r}, also "
            f"give the model {reference.formula} + {quote(score.columns[0])}."
            for name, score in setup.scores.items()
            if isinstance(score, Marker) and not modelled.issuperset(score.columns)
        ]
    if len(setup.with_risks) > 1 and setup.risk_reference != setup.reference:
        notes.append(f"Measures of risk are compared with {setup.risk_reference!r}.")
    if nri.thresholds and len(setup.with_risks) < 2:
        notes.append("Reclassification is skipped: it needs two scores with risks.")
    if len(setup.sample) > MAX_ROWS_FOR_NNE:
        notes.append(f"The nne AUC is not added beside the others above {MAX_ROWS_FOR_NNE:,} rows.")
    if setup.options.inference == "influence":
        notes.append("Only the ipcw AUC, concordance and the Brier score have influence intervals.")
    return notes
