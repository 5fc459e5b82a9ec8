"""Runs a plan under the chosen inference and validations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from survmark.arrays import Flags, Floats
from survmark.errors import InputError, warn
from survmark.inference import holdout
from survmark.inference.estimates import Estimates, Row, mean_of_defined
from survmark.inference.intervals import Spread, summarise
from survmark.inference.options import Options
from survmark.inference.plan import Evaluation, Plan
from survmark.inference.resampler import Resampler
from survmark.kernels.resampling import bootstrap_counts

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
    if options.inference == "bootstrap" or "optimism" in validations:
        resampled, gaps = _bootstrap(resampler, with_optimism="optimism" in validations)
        with_interval = np.array([not task.point_only for task in plan.owners])
        notes += report_failures(plan.rows, resampled, with_interval & ~np.isnan(apparent))
        spread = Spread(resampled) if options.inference == "bootstrap" else spread
    shown = ~validated | ("apparent" in validations)
    parts = [summarise(plan.rows, "apparent", apparent, spread, options, bands=bands).where(shown)]
    for validation in validations:
        if validation == "optimism":
            part = _corrected(resampler, apparent, spread, gaps, bands)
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
    failed = np.isnan(draws) & expected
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
    resampler: Resampler, apparent: Floats, spread: Spread, gaps: Floats, bands: bool
) -> Estimates:
    """Subtract the mean gap, and move the apparent interval with it.

    A model is well calibrated on every resample that it is fitted to, so that interval says
    nothing about its calibration elsewhere. There the gaps' own spread gives the interval; it
    overwrites those columns of `spread`.
    """
    plan, options = resampler.plan, resampler.options
    refits = np.array([row.refits for row in plan.rows[: plan.n_measured]])
    optimism = plan.expand(np.where(refits, mean_of_defined(gaps), 0.0)[None])[0]
    tuned = np.array([row.quantity.tuned_by_fitting for row in plan.rows])
    if spread.draws is not None and tuned.any():
        for at in range(0, len(gaps), _DRAWS_AT_A_TIME):
            draws, gap = (part[at : at + _DRAWS_AT_A_TIME] for part in (spread.draws, gaps))
            errors = np.where(refits, gap, (draws - apparent)[:, : plan.n_measured])
            draws[:, tuned] = (apparent - plan.expand(errors))[:, tuned]
    estimate, shift = apparent - optimism * tuned, -optimism * ~tuned
    return summarise(plan.rows, "optimism", estimate, spread, options, shift=shift, bands=bands)


def _bootstrap(resampler: Resampler, *, with_optimism: bool) -> tuple[Floats, Floats]:
    """Each resample's estimates, and how far its fit does worse on the original rows."""
    plan, options, n = resampler.plan, resampler.options, len(resampler.plan.sample)

    def work(resamples: range) -> Floats:
        counts = bootstrap_counts(options.seed, resamples, n)
        evaluations = [Evaluation(counts, n)]
        if with_optimism:
            evaluations.append(
                Evaluation(np.ones_like(counts), n, lambda t: plan.refits(t) and not t.point_only)
            )
        own, *original = plan.measure(plan.forecasts(counts), *evaluations)
        return np.hstack([plan.expand(own), *(own - values for values in original)])

    width = len(plan.rows) + with_optimism * plan.n_measured
    values = resampler.run(work, options.n_resamples, width, "Resampling")
    return values[:, : len(plan.rows)], values[:, len(plan.rows) :]


def _refuse_unsupported(plan: Plan, options: Options, bands: bool) -> None:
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
