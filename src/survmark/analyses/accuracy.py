"""Concordance, Brier score, calibration and net benefit."""

from collections.abc import Iterable
from typing import Unpack

from survmark.analyses.results.accuracy import (
    BrierResult,
    CalibrationResult,
    ConcordanceResult,
    NetBenefitResult,
)
from survmark.analyses.setup import Horizons, Scores, Setup, parse_thresholds
from survmark.data.cohort import Cohort
from survmark.errors import InputError, collect_warnings
from survmark.inference.options import CommonOptions, Options
from survmark.inference.plan import Task
from survmark.measures.brier import Brier
from survmark.measures.calibration import Calibration
from survmark.measures.concordance import Concordance, ConcordanceMethod
from survmark.measures.net_benefit import NetBenefit, TreatAll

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
        setup = Setup(cohort, scores, horizons, Options.of(options), whole_follow_up=True)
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
    censoring: str | None = None,
    **options: Unpack[CommonOptions],
) -> BrierResult:
    """The mean squared error of predicted risks, and its scaled form (IPA).

    With several horizons, both are also averaged from the first horizon to the last.

    Args:
        cohort: The subjects and their outcomes.
        scores: One score with risks, or a mapping of names to such scores.
        horizons: The times by which risk is predicted.
        censoring: A formula for a Cox model of censoring. By default, Kaplan-Meier.
        **options: The keywords common to all analyses.
    """
    with collect_warnings() as warnings:
        setup = Setup(cohort, scores, horizons, Options.of(options), censoring=censoring)
        setup.require_risks("The Brier score")
        run = setup.run(setup.tasks(Brier()))
    return BrierResult(setup, run.estimates, run.notes, tuple(warnings))


def calibration(
    cohort: Cohort, scores: Scores, horizons: Horizons, **options: Unpack[CommonOptions]
) -> CalibrationResult:
    """Whether predicted risks match observed ones: their ratio, the slope, ICI, E50 and E90.

    Args:
        cohort: The subjects and their outcomes.
        scores: One score with risks, or a mapping of names to such scores.
        horizons: The times by which risk is predicted.
        **options: The keywords common to all analyses.
    """
    with collect_warnings() as warnings:
        setup = Setup(cohort, scores, horizons, Options.of(options))
        setup.require_risks("Calibration")
        run = setup.run(calibration_tasks(setup))
    return CalibrationResult(setup, run.estimates, run.notes, tuple(warnings))


def net_benefit(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons,
    *,
    thresholds: float | Iterable[float] | None = None,
    **options: Unpack[CommonOptions],
) -> NetBenefitResult:
    """Decision curves: the net benefit of treating by each score, against treating all or none.

    Args:
        cohort: The subjects and their outcomes.
        scores: One score with risks, or a mapping of names to such scores.
        horizons: The times by which risk is predicted.
        thresholds: The risks at which one would treat; by default 5%, and 10% to 50% by tens.
        **options: The keywords common to all analyses.
    """
    chosen = parse_thresholds(thresholds)
    with collect_warnings() as warnings:
        setup = Setup(cohort, scores, horizons, Options.of(options))
        setup.require_risks("Net benefit")
        run = setup.run(net_benefit_tasks(setup, chosen))
    return NetBenefitResult(setup, run.estimates, run.notes, tuple(warnings))


def calibration_tasks(setup: Setup) -> list[Task]:
    """Calibration of each score with risks, with knots from its own predictions."""
    return [
        Task(Calibration.of(setup.prediction(name, time)), time, (name,), setup.risk_reference)
        for name in setup.with_risks
        for time in setup.horizons.tolist()
    ]


def net_benefit_tasks(setup: Setup, thresholds: tuple[float, ...]) -> list[Task]:
    """Net benefit of each score with risks, and of treating everyone."""
    chosen = thresholds or DEFAULT_THRESHOLDS
    return setup.tasks(NetBenefit(chosen)) + setup.tasks(TreatAll(chosen))
