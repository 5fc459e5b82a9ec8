"""Concordance, Brier score, calibration and net benefit."""

from collections.abc import Iterable
from itertools import product
from typing import Unpack

from survmark.analyses.results.accuracy import (
    BrierResult,
    CalibrationResult,
    ConcordanceResult,
    NetBenefitResult,
)
from survmark.analyses.setup import Horizons, Scores, Setup, check_censoring, parse_thresholds
from survmark.data.cohort import Cohort
from survmark.errors import InputError, collect_warnings
from survmark.inference.options import CommonOptions, Options
from survmark.inference.plan import Task
from survmark.measures.brier import Brier, BrierMethod
from survmark.measures.calibration import Calibration
from survmark.measures.concordance import Concordance, ConcordanceMethod
from survmark.measures.net_benefit import NetBenefit, TreatAll
from survmark.measures.outcomes import GroupMethod

DEFAULT_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)


def concordance(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons | None = None,
    *,
    method: ConcordanceMethod | None = None,
    **options: Unpack[CommonOptions],
) -> ConcordanceResult:
    """How often the earlier event has the higher score: Harrell's and Uno's C.

    Args:
        cohort: The subjects and their outcomes.
        scores: One score, or a mapping of names to scores.
        horizons: Only events by these times count. By default, all do.
        method: `"harrell"` or `"uno"` alone. By default, both.
        **options: The keywords common to all analyses.
    """
    measure = Concordance() if method is None else Concordance((method,))
    with collect_warnings() as warnings:
        setup = Setup(
            cohort, scores, horizons, Options.of(options, "apparent"), whole_follow_up=True
        )
        for name, predictor in setup.predictors.items():
            if horizons is None and callable(predictor.apparent.score):
                raise InputError(
                    f"{name!r} ranks subjects by their risk at a horizon (as stratified, "
                    "competing-risk and time-varying models do), so its concordance needs "
                    "horizons. Give one."
                )
        run = setup.run(setup.tasks(measure))
    return ConcordanceResult(setup, run.estimates, run.notes, tuple(warnings))


def brier(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons,
    *,
    method: BrierMethod | None = None,
    censoring: str | None = None,
    **options: Unpack[CommonOptions],
) -> BrierResult:
    """The mean squared error of predicted risks, and its scaled form (IPA).

    With several horizons, both are also averaged from the first horizon to the last.

    Args:
        cohort: The subjects and their outcomes.
        scores: One score with risks, or a mapping of names to such scores.
        horizons: The times by which risk is predicted.
        method: `"completed"`, or `"ipcw"`, which is the default with `censoring` or under
            `inference="influence"`.
        censoring: For `"ipcw"`, a formula for a Cox model of censoring. By default, Kaplan-Meier.
        **options: The keywords common to all analyses.
    """
    if method is None:
        needs_weights = censoring is not None or options.get("inference") == "influence"
        method = "ipcw" if needs_weights else "completed"
    measure = Brier(method)
    check_censoring(censoring, method)
    with collect_warnings() as warnings:
        setup = Setup(
            cohort, scores, horizons, Options.of(options, "apparent"), censoring=censoring
        )
        setup.require_risks("The Brier score")
        run = setup.run(setup.tasks(measure))
    return BrierResult(setup, run.estimates, run.notes, tuple(warnings))


def calibration(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons,
    *,
    method: GroupMethod = "completed",
    **options: Unpack[CommonOptions],
) -> CalibrationResult:
    """Whether predicted risks match observed ones: their ratio, the slope, ICI, E50 and E90.

    Args:
        cohort: The subjects and their outcomes.
        scores: One score with risks, or a mapping of names to such scores.
        horizons: The times by which risk is predicted.
        method: How observed risks are estimated: `"completed"` or `"km"`.
        **options: The keywords common to all analyses.
    """
    with collect_warnings() as warnings:
        setup = Setup(cohort, scores, horizons, Options.of(options, "apparent"))
        setup.require_risks("Calibration")
        run = setup.run(calibration_tasks(setup, method))
    return CalibrationResult(setup, run.estimates, run.notes, tuple(warnings))


def net_benefit(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons,
    *,
    thresholds: float | Iterable[float] | None = None,
    method: GroupMethod = "completed",
    **options: Unpack[CommonOptions],
) -> NetBenefitResult:
    """Decision curves: the net benefit of treating by each score, against treating all or none.

    Args:
        cohort: The subjects and their outcomes.
        scores: One score with risks, or a mapping of names to such scores.
        horizons: The times by which risk is predicted.
        thresholds: The risks at which one would treat; by default 5%, and 10% to 50% by tens.
        method: How the risk of those treated is estimated: `"completed"` or `"km"`.
        **options: The keywords common to all analyses.
    """
    chosen = parse_thresholds(thresholds)
    with collect_warnings() as warnings:
        setup = Setup(cohort, scores, horizons, Options.of(options, "apparent"))
        setup.require_risks("Net benefit")
        run = setup.run(net_benefit_tasks(setup, chosen, method))
    return NetBenefitResult(setup, run.estimates, run.notes, tuple(warnings))


def calibration_tasks(setup: Setup, method: GroupMethod) -> list[Task]:
    """Calibration of each score with risks, with knots from its own predictions."""
    tasks = []
    widens = setup.options.inference == "bootstrap" and method == "completed"
    for name, time in product(setup.with_risks, setup.horizons.tolist()):
        prediction = setup.prediction(name, time)
        measure = Calibration.of(prediction, method)
        if widens and name not in setup.fitted:
            measure = measure.allowing_for_dropout(setup.outcomes(time), prediction)
        tasks.append(Task(measure, time, (name,), setup.risk_reference))
    return tasks


def net_benefit_tasks(
    setup: Setup, thresholds: tuple[float, ...], method: GroupMethod
) -> list[Task]:
    """Net benefit of each score with risks, and of treating everyone."""
    chosen = thresholds or DEFAULT_THRESHOLDS
    return setup.tasks(NetBenefit(chosen, method)) + setup.tasks(TreatAll(chosen, method))
