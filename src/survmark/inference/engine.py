"""Runs a plan under the chosen inference and validations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from scipy.special import expit, logit

from survmark.arrays import Flags, Floats, Indices
from survmark.data.prediction import Memo
from survmark.errors import InputError, warn
from survmark.findings.rows import POOLED
from survmark.inference import centres, holdout
from survmark.inference.estimates import Estimates, Resampled, Row, Values, mean_of_defined
from survmark.inference.intervals import (
    SmallSamples,
    Spread,
    adjustment_for,
    degrees_of_freedom,
    summarise,
)
from survmark.inference.overfitting import has_no_slope
from survmark.inference.own_parameters import refuse_parameters_of_clusters
from survmark.inference.plan import Evaluation, Plan, Task
from survmark.inference.predictions import HeldOut
from survmark.options import Options

MAX_KEPT_VALUES = 500_000_000
_TOLERATED_FAILURES = 0.01  # a larger share is a warning as well as a note
_DRAWS_AT_A_TIME = 256  # to keep temporary arrays small
_FURTHEST_GAP = 6  # interquartile ranges from the median


@dataclass(frozen=True, eq=False)
class Run:
    """The estimates of a plan, and what users should know about how they were made."""

    estimates: Estimates
    notes: tuple[str, ...]
    _values: tuple[Values, ...]
    columns: Sequence[Row]
    """The plan's rows."""
    spreads: Mapping[str, Spread]
    """The joint spread of those columns, by validation."""
    held_out: Mapping[str, Sequence[HeldOut]]
    """By validation, as `Rows` names it, the predictions of its first repeats."""
    memo: Memo = field(default_factory=Memo)
    """For what a study's parts work out later, and share."""

    @property
    def resampled(self) -> Resampled:
        """The bootstrap's and the held-out sets' values behind `estimates`."""
        return Resampled(self.estimates, self._values)


def run_plan(plan: Plan, *, bands: bool = False) -> Run:
    """Estimate every row of the plan, once for each validation that applies to it."""
    options, small, notes, values = plan.options, SmallSamples(plan), list[str](), list[Values]()
    by_centre = centres.centres_of(plan, notes)
    _refuse_unsupported(plan, bands, has_centres=by_centre is not None)
    refits, tuned, searched, can_hold_out = np.array(
        [(r.refits, r.quantity.tuned, r.quantity.searched, r.quantity.held_out) for r in plan.rows],
        np.bool_,
    ).T
    with_interval, asked_for = np.array([(not t.point_only, t.asked_for) for t in plan.task_of]).T
    validated = refits & can_hold_out & with_interval
    reported = with_interval & asked_for & ~small.too_few
    validations = options.validation if validated.any() or by_centre else ("apparent",)
    # Fixed scores are pooled over centres too, and so are measures with no influence function.
    pooled = can_hold_out & (with_interval | (options.inference == "influence")) & bool(by_centre)
    replaced = validated | (pooled & (validations == ("jackknife",)))
    shown = ~replaced | ("apparent" in validations)
    # A cut-off that was searched for is corrected for that, whether or not a validation was asked.
    corrected = validated & ("optimism" in validations)
    if options.inference == "bootstrap":
        corrected |= searched & shown & (~refits | (validations == ("apparent",)))
    if (corrected & refits).any() or (validated.any() and validations != ("apparent",)):
        refuse_parameters_of_clusters(plan)
    summary = partial(summarise, plan.rows, options=options, bands=bands)
    adjustment, df = adjustment_for(plan), degrees_of_freedom(plan)

    apparent, spread, between = _apparent(plan)
    to_correct = np.flatnonzero(corrected[: plan.n_measured])
    if (options.inference == "bootstrap" and (shown & ~(tuned & refits)).any()) or to_correct.size:
        spared = _judged_when_held_out(plan)
        resampled, gaps = _bootstrap(plan.without(spared), to_correct, between)
        drawn = [spared.isdisjoint((row.score, row.reference)) for row in plan.rows]
        notes += report_failures(plan.rows, resampled, reported & drawn & ~np.isnan(apparent))
        if options.inference == "bootstrap":
            spread = Spread(resampled)
            values += [Values(kind, plan.rows, resampled) for kind in ("fixed", "apparent")]
    spread = replace(spread, df=df)
    spreads = dict.fromkeys(("fixed", "apparent", "optimism"), spread)
    plain = summary("apparent", apparent, spread, adjustment=adjustment)
    # Fitting tunes these rows in every resample, so their apparent spread is too small. Influence
    # functions know nothing of fitting at all.
    too_narrow = refits & (tuned | (options.inference == "influence"))
    parts = {"apparent": plain.blank(too_narrow, keep=["estimate"])}

    if to_correct.size:
        optimism = _optimism(plan, apparent, spread, gaps, to_correct, tuned & corrected)
        shift = -optimism * ~tuned
        parts["optimism"] = summary(
            "optimism", apparent - optimism * tuned, spread, shift=shift,
            adjustment=adjustment.plus_error(optimism * searched),
        )  # fmt: skip
        parts["optimism"] = parts["optimism"].blank(_undefined_slopes(plan, corrected, notes))
        # A fixed score has one row for each estimate, so the correction replaces it.
        parts["apparent"] = parts["apparent"].replaced(corrected & ~refits, parts["optimism"])
        if spread.draws is not None:
            values.append(Values("optimism", plan.rows, spread.draws, shift))

    in_folds = ("cv",) if by_centre else ("cv", "jackknife")
    held_out = [kind for kind in validations if kind in in_folds and validated.any()]
    leak = holdout.imputation_leak(plan) if held_out else None
    repeats: dict[str, list[HeldOut]] = {kind: [] for kind in held_out}
    for kind in held_out:
        estimate, by_set, draws = holdout.validate(plan, kind, apparent, notes, repeats[kind])
        values.append(by_set)
        widened, spreads[kind] = adjustment, Spread(draws, df=df)
        if leak is not None:
            estimate = estimate - mean_of_defined(leak)
            widened = widened.plus_error(Spread(leak).se(len(plan.rows)) * tuned)
        if draws is not None:
            values.append(Values(kind, plan.rows, draws))
            notes += report_failures(plan.rows, draws, validated & reported & ~np.isnan(estimate))
            # The tuned rows' draws hold the predictions fixed, so their mean is a second estimate.
            # Its distance from the first is added to the error.
            widened = widened.plus_error((mean_of_defined(draws) - estimate) * tuned)
        parts[kind] = summary(kind, estimate, spreads[kind], adjustment=widened)

    kept = {"apparent": shown, "optimism": corrected & refits}
    tables = {k: small.withhold(part, k).where(kept.get(k, validated)) for k, part in parts.items()}
    if by_centre:
        found = centres.validate(plan, by_centre, pooled, notes, bands=bands)
        tables["jackknife"] = Estimates.join([found.each, found.pooled.where(pooled)])
        spreads["jackknife"], repeats[POOLED] = found.spread, found.held_out
        values.append(found.values)
    order = dict.fromkeys(["apparent", *validations, "optimism"])
    estimates = Estimates.join([tables[kind] for kind in order if kind in tables])
    return Run(estimates, (*small.notes(), *notes), tuple(values), plan.rows, spreads, repeats)


def refuse_too_large(tasks: Sequence[Task], n_groups: int, n: int, options: Options) -> None:
    """Refuse a run whose intervals would not fit in memory, before any of it is laid out."""
    n_rows = n_groups * sum(
        1 + (quantity.compared and task.reference not in ("", *task.scores))
        for task in tasks
        for quantity in task.measure.quantities()
    )
    kept = n_rows * options.n_resamples * options.resamples
    if options.inference == "influence":
        kept = n_rows * (n_rows + n // 2)
    if kept > MAX_KEPT_VALUES:
        raise InputError(
            f"Intervals for these {n_rows:,} estimates would keep {kept:,} numbers; the "
            f"limit is {MAX_KEPT_VALUES:,}. Use fewer resamples, scores, horizons or subgroups."
        )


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
        f"are left out of that estimate's interval. Most failures ({counts.max():,}) were of "
        f"measure={worst.quantity.measure!r}, score={worst.score!r}. A resample fails when a fit "
        "does not converge, or when it has too few cases or controls for a measure."
    )
    if counts.max() > _TOLERATED_FAILURES * len(draws):
        warn(message)
        return []
    return [message]


def _apparent(plan: Plan) -> tuple[Floats, Spread, Floats]:
    """The estimates on all the rows; their covariance under `inference="influence"`; and the
    variance that comes of having only so many imputations."""
    no_variance = np.zeros(len(plan.rows))
    if plan.imputation is not None:
        each = plan.apparent()
        between = Spread(plan.expand(each)).se(len(plan.rows)) ** 2
        return plan.expand(_pooled(plan.rows, each))[0], Spread(), between / len(each)
    if plan.options.inference != "influence":
        return plan.expand(plan.apparent())[0], Spread(), no_variance
    estimate, covariance = plan.with_covariance()
    return estimate, Spread(covariance=covariance), no_variance


def _pooled(rows: Sequence[Row], each: Floats) -> Floats:
    """The mean over the imputations, (1, n_measured): of a proportion, on the logit scale."""
    on_logits = np.array([row.quantity.scale == "logit" for row in rows[: each.shape[1]]])
    on_logits &= ((each > 0) & (each < 1)).all(axis=0) & (np.ptp(each, axis=0) > 0)
    mean = mean_of_defined(each)
    mean[on_logits] = expit(logit(each[:, on_logits]).mean(axis=0))
    return np.where(np.ptp(each, axis=0) == 0, each[:1], mean)


def _optimism(
    plan: Plan, apparent: Floats, spread: Spread, gaps: Floats, at: Indices, tuned: Flags
) -> Floats:
    """Each column's optimism (Harrell et al. 1996), from the `gaps` of the measured columns `at`.

    With A the apparent estimate, A_b resample b's fit measured on that resample, and T_b the same
    fit measured on the original rows:

        gap_b     = A_b - T_b
        optimism  = mean(gap_b), times the quantity's `gap_factor`
        corrected = A - optimism
        interval  = (L - optimism, U - optimism), where (L, U) is the apparent interval

    The `tuned` columns have no apparent interval, since fitting puts every A_b near the ideal.
    Their draws in `spread` are overwritten with A - gap_b, so that

        interval  = corrected +/- z sd(gap_b), on the quantity's scale

    At a cut-off that was searched for, `interval="adjusted"` adds optimism^2 to the variance.
    """
    for column in np.flatnonzero([plan.rows[k].quantity.tuned_by_fitting for k in at]):
        gaps[:, column] = winsorised(gaps[:, column])
    mean_gap = np.zeros((1, plan.n_measured))
    mean_gap[0, at] = mean_of_defined(gaps) * [plan.rows[k].quantity.gap_factor for k in at]
    optimism = plan.expand(mean_gap)[0]
    if spread.draws is not None and tuned.any():
        for start in range(0, len(gaps), _DRAWS_AT_A_TIME):
            draws, gap = (part[start : start + _DRAWS_AT_A_TIME] for part in (spread.draws, gaps))
            errors = (draws - apparent)[:, : plan.n_measured]
            errors[:, at] = gap
            draws[:, tuned] = (apparent - plan.expand(errors))[:, tuned]
    return np.asarray(optimism)


def _undefined_slopes(plan: Plan, corrected: Flags, notes: list[str]) -> Flags:
    """The calibration slopes that the optimism correction cannot give. Adds to `notes`."""
    slopes = corrected & [row.quantity.suffers_from_pooling for row in plan.rows]
    scores = dict.fromkeys(plan.rows[k].score for k in np.flatnonzero(slopes))
    flat = [name for name in scores if has_no_slope(plan.predictors[name], plan.sample)]
    notes += [
        f"The one coefficient of {name!r} is too uncertain for an optimism-corrected calibration "
        "slope, which divides by it."
        for name in flat
    ]
    return np.asarray(slopes & [row.score in flat for row in plan.rows])


def winsorised(gaps: Floats) -> Floats:
    """Winsorise the gaps: a ratio whose denominator is near zero would swamp their mean."""
    if not (known := gaps[~np.isnan(gaps)]).size:
        return gaps
    low, middle, high = np.quantile(known, [0.25, 0.5, 0.75])
    reach = _FURTHEST_GAP * (high - low) or np.inf
    return gaps.clip(middle - reach, middle + reach)


def _judged_when_held_out(plan: Plan) -> set[str]:
    """Tuned scores whose apparent figures get no interval: it would be slow, and mean nothing."""
    validations = plan.options.validation
    if "optimism" in validations or validations == ("apparent",):
        return set()
    return {name for name, predictor in plan.predictors.items() if predictor.tunes}


def _bootstrap(plan: Plan, to_correct: Indices, between: Floats) -> tuple[Floats, Floats]:
    """Each resample's estimates, and its gaps (see `_optimism`) in the columns `to_correct`."""
    corrected, n_rows = {plan.task_of[column] for column in to_correct}, len(plan.rows)
    varies, paired = any(map(plan.varies, plan.predictors)), plan.imputation is not None

    def work(resamples: range) -> Floats:
        counts = plan.resampling.bootstrap(resamples)
        fits = plan.refit(counts, "resample", resamples)
        everyone = np.ones((len(counts) if varies else 1, len(plan.sample)))
        evaluations = [Evaluation(counts), Evaluation(counts, forecasts=fits.second)][: 1 + paired]
        if corrected:
            evaluations.append(
                Evaluation(everyone, corrected.__contains__, forecasts=fits.original)
            )
        found = [one.values for one in plan.measure(fits.own, *evaluations, training=counts)]
        own = (found[0] + found[1]) / 2 if paired else found[0]
        parts = [plan.expand(own), (own - found[-1])[:, to_correct]]
        return np.hstack([*parts, plan.expand(found[0]) - parts[0]] if paired else parts)

    width = n_rows + to_correct.size
    values = plan.run(work, (plan.options.n_resamples, width + paired * n_rows), "Resampling")
    if paired:
        remove_imputation_noise(values[:, :n_rows], values[:, width:], between)
    return values[:, :n_rows], values[:, n_rows:width]


def remove_imputation_noise(means: Floats, half_differences: Floats, between: Floats) -> None:
    """Draw the means of pairs of imputations towards their centre, until their variance is

        max(0, var(means) - mean(half_differences^2)) + between

    The first term is the variance that endless imputations would leave (von Hippel and Bartlett
    2021), and `between` is what the estimate's own imputations add.
    """
    variance, centre = Spread(means).se(between.size) ** 2, mean_of_defined(means)
    noise = mean_of_defined(half_differences**2)
    noisy = (noise > 0) & (variance > 0)
    factor = np.sqrt((np.maximum(variance - noise, 0) + between)[noisy] / variance[noisy])
    means[:, noisy] = centre[noisy] + factor * (means[:, noisy] - centre[noisy])


def _refuse_unsupported(plan: Plan, bands: bool, *, has_centres: bool) -> None:
    if bands and plan.options.inference == "none":
        raise InputError("bands need inference='bootstrap' or 'influence', but it is 'none'.")
    if plan.options.inference != "influence":
        return
    if plan.imputation is not None:
        raise InputError(
            "inference='influence' treats imputed values as measured, so with impute its intervals "
            "would be too narrow. Use inference='bootstrap'."
        )
    # In a centre that is held out, a model is a fixed score.
    held_fixed = has_centres and set(plan.options.validation) <= {"apparent", "jackknife"}
    for name, predictor in plan.predictors.items():
        if predictor.refits and not held_fixed:
            raise InputError(
                f"inference='influence' treats scores as fixed, but {name!r} is fitted on this "
                "cohort, and its intervals would be too narrow. Use inference='bootstrap'."
            )
    for row, task in zip(plan.rows, plan.task_of, strict=True):
        if not (task.point_only or task.measure.has_influence):
            raise InputError(
                "inference='influence' covers the AUC and the Brier score by method='ipcw', and "
                f"concordance, but not {row.quantity.measure} by {row.quantity.method!r}. Use one "
                "of those, or inference='bootstrap'."
            )
