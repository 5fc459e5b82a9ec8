"""Runs a plan under the chosen inference and validations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.errors import InputError, warn
from survmark.inference import holdout
from survmark.inference.estimates import Estimates, Row, mean_of_defined
from survmark.inference.intervals import Spread, summarise
from survmark.inference.options import Options
from survmark.inference.plan import Evaluation, Plan
from survmark.inference.resampler import Resampler
from survmark.kernels.resampling import bootstrap_counts

MAX_KEPT_VALUES = 500_000_000
_TOLERATED_FAILURES = 0.01  # a larger share is a warning as well as a note
_INFLUENCE_CHUNK, _DRAWS_AT_A_TIME = 8192, 256  # to keep temporary arrays small


@dataclass(frozen=True, eq=False)
class Run:
    """The estimates of a plan, and what users should know about how they were made."""

    estimates: Estimates
    notes: tuple[str, ...]


def run_plan(plan: Plan, options: Options, *, bands: bool = False) -> Run:
    """Estimate every row of the plan, once for each validation that applies to it."""
    _refuse_unsupported(plan, options, bands)
    resampler, notes = Resampler(plan, options), list[str]()
    validated = np.array(
        [
            row.refits and row.quantity.held_out is not None and not task.point_only
            for row, task in zip(plan.rows, plan.owners, strict=True)
        ]
    )
    validations = options.validation if validated.any() else ("apparent",)
    apparent, spread = _apparent(plan, options)
    shown = ~validated | ("apparent" in validations)
    to_correct = np.flatnonzero(validated[: plan.n_measured] & ("optimism" in validations))
    if (options.inference == "bootstrap" and shown.any()) or to_correct.size:
        resampled, gaps = _bootstrap(resampler, to_correct)
        with_interval = np.array([not task.point_only for task in plan.owners])
        notes += report_failures(plan.rows, resampled, with_interval & ~np.isnan(apparent))
        spread = Spread(resampled) if options.inference == "bootstrap" else spread
    parts = [summarise(plan.rows, "apparent", apparent, spread, options, bands=bands).where(shown)]
    for validation in validations:
        if validation == "optimism":
            part = _corrected(resampler, apparent, spread, gaps, to_correct, bands)
        elif validation != "apparent":
            estimate, draws = holdout.validate(resampler, validation, notes)
            if draws is not None:
                notes += report_failures(plan.rows, draws, validated & ~np.isnan(estimate))
            part = summarise(plan.rows, validation, estimate, Spread(draws), options, bands=bands)
        else:
            continue
        parts.append(part.where(validated))
    return Run(Estimates.join(parts), tuple(notes))


def report_failures(rows: list[Row], draws: Floats, expected: Flags) -> list[str]:
    """A note on the resamples that left an `expected` column undefined; a warning if many did."""
    failed = np.isnan(draws)
    failed &= expected
    if not failed.any():
        return []
    counts = failed.sum(axis=0)
    worst = rows[int(np.argmax(counts))]
    message = (
        f"{failed.any(axis=1).sum():,} of {len(draws):,} resamples failed for some estimate, and "
        f"are left out of that estimate's interval; most often ({counts.max():,}) for "
        f"{worst.quantity.measure} of {worst.score!r}. A resample fails when a fit does not "
        "converge, or when it has too few cases or controls for a measure."
    )
    if counts.max() > _TOLERATED_FAILURES * len(draws):
        warn(message)
        return []
    return [message]


def _apparent(plan: Plan, options: Options) -> tuple[Floats, Spread]:
    """The estimates on all the rows, with their covariance under `inference="influence"`."""
    if options.inference != "influence":
        return plan.expand(plan.apparent(options.n_jobs))[0], Spread()
    # Single precision halves the memory, and leaves six digits in a standard error.
    influence: Any = np.full((plan.n_measured, len(plan.sample)), np.nan, np.float32)
    estimate = plan.expand(plan.apparent(options.n_jobs, influence))[0]
    covariance = np.zeros((plan.n_measured, plan.n_measured))
    for start in range(0, influence.shape[1], _INFLUENCE_CHUNK):
        chunk = influence[:, start : start + _INFLUENCE_CHUNK].astype(float)
        covariance += chunk @ chunk.T
    return estimate, Spread(covariance=plan.expand(plan.expand(covariance).T))


def _corrected(
    resampler: Resampler, apparent: Floats, spread: Spread, gaps: Floats, at: Indices, bands: bool
) -> Estimates:
    """Subtract the mean gap from the measured columns `at`, and move the apparent interval with it.

    A model is well calibrated on every resample that it is fitted to, so that interval says
    nothing about its calibration elsewhere. There the gaps' own spread gives the interval; it
    overwrites those columns of `spread`.
    """
    plan, options = resampler.plan, resampler.options
    mean_gap = np.zeros((1, plan.n_measured))
    mean_gap[0, at] = mean_of_defined(gaps)
    optimism = plan.expand(mean_gap)[0]
    tuned = np.array([row.quantity.tuned_by_fitting for row in plan.rows])
    if spread.draws is not None and tuned.any():
        for start in range(0, len(gaps), _DRAWS_AT_A_TIME):
            draws, gap = (part[start : start + _DRAWS_AT_A_TIME] for part in (spread.draws, gaps))
            errors = (draws - apparent)[:, : plan.n_measured]
            errors[:, at] = gap
            draws[:, tuned] = (apparent - plan.expand(errors))[:, tuned]
    estimate, shift = apparent - optimism * tuned, -optimism * ~tuned
    return summarise(plan.rows, "optimism", estimate, spread, options, shift=shift, bands=bands)


def _bootstrap(resampler: Resampler, to_correct: Indices) -> tuple[Floats, Floats]:
    """Each resample's estimates, and for `to_correct` how its fit differs on the original rows."""
    plan, options, n = resampler.plan, resampler.options, len(resampler.plan.sample)
    corrected = {plan.owners[column] for column in to_correct}

    def work(resamples: range) -> Floats:
        counts = bootstrap_counts(options.seed, resamples, n)
        evaluations = [Evaluation(counts, n)]
        if corrected:
            evaluations.append(Evaluation(np.ones_like(counts), n, corrected.__contains__))
        own, *original = plan.measure(plan.forecasts(counts), *evaluations)
        return np.hstack([plan.expand(own), *((own - other)[:, to_correct] for other in original)])

    width = len(plan.rows) + to_correct.size
    values = resampler.run(work, options.n_resamples, width, "Resampling")
    return values[:, : len(plan.rows)], values[:, len(plan.rows) :]


def _refuse_unsupported(plan: Plan, options: Options, bands: bool) -> None:
    kept = len(plan.rows) * options.n_resamples * options.resamples
    if options.inference == "influence":
        kept = len(plan.rows) * (len(plan.rows) + len(plan.sample) // 2)
    if kept > MAX_KEPT_VALUES:
        raise InputError(
            f"Intervals for these {len(plan.rows):,} estimates would keep {kept:,} numbers; the "
            f"limit is {MAX_KEPT_VALUES:,}. Use fewer resamples, scores, horizons or subgroups."
        )
    if bands and options.inference == "none":
        raise InputError("bands need inference='bootstrap' or 'influence', but it is 'none'.")
    if options.inference != "influence":
        return
    for name, predictor in plan.predictors.items():
        if predictor.refits:
            raise InputError(
                f"inference='influence' treats scores as fixed, but {name!r} is fitted on this "
                "cohort, and its intervals would be too narrow. Use inference='bootstrap'."
            )
    for row, task in zip(plan.rows, plan.owners, strict=True):
        if not (task.point_only or task.measure.has_influence):
            raise InputError(
                "inference='influence' covers the AUC with method='ipcw', the Brier score and "
                f"concordance, but not {row.quantity.measure} by {row.quantity.method!r}. Use one "
                "of those, or inference='bootstrap'."
            )
