"""Internal-external validation: each centre is held out in turn, and the results are pooled.

A model is fitted once without each centre. In that centre it is then a fixed score, whose intervals
come from the centre's own subjects. docs/centres.md has the method.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.data.clusters import FEWEST_CLUSTERS
from survmark.data.prediction import Forecast
from survmark.data.resampling import Resampling, Split
from survmark.data.sample import FEWEST_SUBJECTS, Sample, effective_size
from survmark.errors import warn
from survmark.findings.centres import FEW_CASES
from survmark.findings.measures import base_name
from survmark.inference.blocks import run_jobs
from survmark.inference.estimates import (
    SCALES,
    Estimates,
    Row,
    Values,
    critical_value,
    mean_of_defined,
    t_quantile,
    wald,
)
from survmark.inference.intervals import (
    SmallSamples,
    Spread,
    adjustment_for,
    degrees_of_freedom,
    summarise,
)
from survmark.inference.own_parameters import refuse_parameters_of_centres
from survmark.inference.plan import EVERYONE, Evaluation, Plan, Task
from survmark.inference.predictions import HeldOut, Predictions, Taken, repeats_to_keep, take
from survmark.inference.random_effects import pool
from survmark.options import Options
from survmark.time_units import format_time

FEWEST_CASES = 5
"""And controls, for a centre to be measured on its own."""
_MOST_LOST_PER_FOLLOWED = 5
_MOST_IMPUTATIONS = 10
_MOST_SMOOTHING = 3  # the factor by which a small centre's variance may move
_LEAST_VARIANCE = 1 / 4  # of what is typical for a centre with as many cases
_MOST_NAMED = 8  # in a message
_VALIDATION = "jackknife"


class Validated(NamedTuple):
    """The results of an internal-external validation."""

    each: Estimates
    """Each centre's rows, with its name in the label `held_out`."""
    pooled: Estimates
    """One for each of the plan's rows."""
    spread: Spread
    """Of the pooled estimates."""
    values: Values
    held_out: list[HeldOut]
    """The predictions in the centres that were measured: once, or for the first imputations."""


class _Centre(NamedTuple):
    """One centre's figures, for each of the plan's rows."""

    estimates: Estimates
    allowance: Floats
    """What is added to each variance, for the events that resampling cannot show."""
    cases: Floats
    """NaN where the centre has too few events or too short a follow-up to be measured."""
    size: Floats
    """Its subjects' total weight."""
    groups: frozenset[str]
    """The subgroups that it has subjects of."""
    taken: list[Taken]
    """Its subjects' predictions by the first fits."""


def find_centres(resampling: Resampling, options: Options, horizon: float) -> Split | None:
    """The groups of `leave_out`, if it names a column and they are large enough to be measured.

    That takes two with enough cases by the horizon, and most of the cases in such groups.
    """
    if not isinstance(options.leave_out, str):
        return None
    sample, split = resampling.sample, resampling.groups_by(options.leave_out)
    stop = sample.stop(horizon)
    cases = np.bincount(split.set_of[:stop][sample.status[:stop] == 1])
    large = cases[cases >= FEWEST_CASES]
    return split if large.size > 1 and 2 * large.sum() >= cases.sum() else None


def centres_of(plan: Plan, notes: list[str]) -> Split | None:
    """The plan's centres, if it has any. Groups that are too small for that get a note."""
    if not isinstance(column := plan.options.leave_out, str):
        return None
    refuse_parameters_of_centres(plan, column, plan.resampling.groups_by(column))
    if (split := find_centres(plan.resampling, plan.options, max(plan.by_horizon))) is None:
        notes.append(
            f"The groups of {column!r} have too few events to be measured one by one, which takes "
            f"{FEWEST_CASES} each. So the figures do not show how they differ. Join them with "
            "recode to see that."
        )
    return split


def validate(
    plan: Plan, split: Split, wanted: Flags, notes: list[str], *, bands: bool
) -> Validated:
    """Measure the `wanted` rows in each centre, and pool them. Adds to `notes`."""
    as_fixed = [replace(row, refits=False) for row in plan.rows]
    tasks = {plan.task_of[column] for column in np.flatnonzero(wanted)}
    kept = [Predictions(plan, 1) for _ in range(min(repeats_to_keep(plan), _n_fits(plan)))]
    measure = partial(_measure_centre, plan, split, tasks, as_fixed, len(kept))
    # Threads share one centre's resamples. An executor's workers each take a whole centre.
    in_turn = replace(plan.options, n_jobs=1)
    centres = run_jobs(measure, len(split), 1, "Holding out centres", in_turn, lambda at: at.start)
    for centre in centres:
        for predictions, taken in zip(kept, centre.taken, strict=False):
            predictions.put(taken)
    values = np.array([centre.estimates.numbers["estimate"] for centre in centres])
    cases = np.array([centre.cases for centre in centres])
    _name_left_out(plan, split, values, cases, wanted, notes)
    pooled, spread = _pooled(plan, centres, values, cases, bands)
    each = [
        _labelled(plan.rows, centre, name, wanted)
        for centre, name in zip(centres, split.names, strict=True)
    ]
    by_centre = Values(_VALIDATION, plan.rows, values, sets=split.names)
    held_out = [predictions.held_out(split) for predictions in kept]
    return Validated(Estimates.join(each), pooled, spread, by_centre, held_out)


def _measure_centre(
    plan: Plan, split: Split, tasks: set[Task], as_fixed: list[Row], n_kept: int, k: int
) -> _Centre:
    """Every task in centre k, by the fits to the other centres."""
    members = split.set_of == k
    own, training = _centre_plan(plan, members, as_fixed, k), (~members)[None].astype(float)
    cases_for = cache(partial(_cases, own))
    cases = np.array(
        [cases_for(task, row.group) for task, row in zip(plan.task_of, plan.rows, strict=True)]
    )
    own = own.only(lambda task, group: task in tasks and cases_for(task, group) > 0)
    fits = list(_fits(plan, training, k)) if own.by_horizon else []
    taken = [take(plan, forecasts, np.flatnonzero(members)) for forecasts in fits[:n_kept]]
    estimates, spreads = [], []  # one for each imputation; the resamples take them in turn
    for j, forecasts in enumerate(fits):
        fixed = own.holding(
            {name: _among(one, np.flatnonzero(members)) for name, one in forecasts.items()},
            plan.chosen_on(forecasts, training),
        )
        if plan.options.inference == "influence":
            estimate, covariance = fixed.with_covariance()
            spreads.append(covariance)
        else:
            estimate = fixed.expand(fixed.apparent())[0]
            start, stop = (plan.options.n_resamples * at // len(fits) for at in (j, j + 1))
            spreads.append(_resampled(fixed, range(start, stop)))
        estimates.append(estimate)
    estimate, spread = np.full(len(as_fixed), np.nan), Spread()
    if fits:
        estimate, df = mean_of_defined(np.array(estimates)), degrees_of_freedom(own)
        spread = Spread(np.vstack(spreads), df=df)
        if plan.options.inference == "influence":
            spread = Spread(covariance=spreads[0], df=df)
    adjustment = adjustment_for(own)
    found = summarise(as_fixed, "", estimate, spread, own.options, adjustment=adjustment)
    added = adjustment.variance * (plan.options.interval == "adjusted" and spread.draws is not None)
    withheld = SmallSamples(own).too_few | _has_few_clusters(plan.sample, members, split)
    found = found.blank(withheld | (plan.options.inference == "none"), keep=["estimate", "se"])
    sizes = {group: subset.sample.sampling.sum() for group, subset in own.subsets.items()}
    size = np.array([sizes.get(row.group, np.nan) for row in plan.rows])
    return _Centre(found, added, cases, size, frozenset(own.subsets), taken)


def _centre_plan(plan: Plan, members: Flags, as_fixed: list[Row], k: int) -> Plan:
    """The plan for one centre's subjects, with draws of its own.

    Within a centre that is one cluster, or has only a few, subjects are drawn.
    """
    sample = plan.sample.take(np.flatnonzero(members))
    if (clusters := sample.clusters) and clusters.count < FEWEST_CLUSTERS:
        sample = replace(sample, cluster=None)
    (stream,) = plan.resampling.streams("centre", range(k, k + 1))
    own = plan.among(members, Resampling(sample, int(stream.integers(2**63))))
    own.rows, own.options = as_fixed, replace(plan.options, progress=False)
    return own


def _has_few_clusters(sample: Sample, members: Flags, split: Split) -> bool:
    """Whether a centre's own intervals would have to ignore the clusters within it."""
    if sample.clusters is None or len(sample.clusters) == len(split):
        return False
    own = sample.take(np.flatnonzero(members)).clusters
    return own is not None and own.count < FEWEST_CLUSTERS


def _fits(plan: Plan, training: Floats, k: int) -> Iterator[dict[str, Forecast]]:
    """The scores fitted without centre k: once, or if they have gaps once for each imputation.

    The training rows are imputed from themselves alone. The centre is judged on the whole sample's
    imputations, which know how it differs: the other centres' would make it look like them.
    """
    with_gaps = plan.imputation.predictors if plan.imputation else {}
    complete = {n: p.refit(training) for n, p in plan.predictors.items() if n not in with_gaps}
    if plan.imputation is None:
        yield complete
        return
    for j in range(_n_fits(plan)):
        streams = [plan.resampling.streams(f"centre {k} {c}", range(j, j + 1)) for c in range(2)]
        imputed = plan.imputation.refit(training, streams, j).original
        yield {name: (complete | imputed)[name] for name in plan.predictors}


def _n_fits(plan: Plan) -> int:
    m = plan.imputation.m if plan.imputation else 1
    return min(m, _MOST_IMPUTATIONS, plan.options.n_resamples)


def _among(forecast: Forecast, rows: Indices) -> Forecast:
    """The forecast for some rows, which no block of resamples works out again."""
    own = forecast.among(rows)
    own.cloglog = own.cloglog and cache(own.cloglog)
    return own


def _resampled(plan: Plan, numbers: range) -> Floats:
    """(numbers, columns): the bootstrap of a plan's fixed scores."""
    forecasts = plan.forecasts()

    def work(at: range) -> Floats:
        counts = plan.resampling.bootstrap(numbers[at.start : at.stop])
        return plan.expand(plan.measure(forecasts, Evaluation(counts))[0].values)

    return plan.run(work, (len(numbers), len(plan.rows)), "Resampling a centre")


def _cases(own: Plan, task: Task, group: str) -> float:
    """How many cases a centre has for a task; NaN if it cannot be measured on its own."""
    if group not in own.subsets or _ends_before(sample := own.subsets[group].sample, task.horizon):
        return np.nan
    evidence = task.measure.evidence(sample, task.horizon)
    sizes = {kind: effective_size(weights) for kind, weights in evidence.items()}
    if min(sizes.values()) < FEWEST_CASES:
        return np.nan
    return next(size for kind, size in sizes.items() if kind.startswith("events"))


def _ends_before(sample: Sample, horizon: float) -> bool:
    """Whether nearly everyone without an event is censored before the horizon."""
    stop = sample.stop(horizon)
    lost, followed = np.count_nonzero(sample.status[:stop] == 0), sample.n_followed(horizon)
    return bool(
        horizon < np.inf and followed < min(FEWEST_SUBJECTS, lost / _MOST_LOST_PER_FOLLOWED)
    )


def _pooled(
    plan: Plan, centres: Sequence[_Centre], values: Floats, cases: Floats, bands: bool
) -> tuple[Estimates, Spread]:
    """Pool the centres' (centres, columns) values on each column's scale."""
    options, scale = plan.options, np.array([row.quantity.scale for row in plan.rows])
    allowance = np.where(np.isnan(values), np.nan, [centre.allowance for centre in centres])
    errors = np.sqrt(np.square([centre.estimates.numbers["se"] for centre in centres]) + allowance)
    with np.errstate(all="ignore"):
        y, variance = _on_scale(scale, values, errors, cases)
        # By chance a small centre can seem to have almost no variance, and so take all the weight.
        per_case = np.where(variance > 1e-20, variance * cases, np.nan)
        typical, known = np.full(scale.size, np.nan), ~np.isnan(per_case).all(axis=0)
        typical[known] = np.nanmedian(per_case[:, known], axis=0)
        variance = np.fmax(variance, _LEAST_VARIANCE * typical / cases)
        small = 2 * (cases < FEW_CASES).sum(axis=0) > (cases > 0).sum(axis=0)
        size = np.where(np.isnan(y), np.nan, [centre.size for centre in centres])
        variance = np.where(small, _by_size(variance, size), variance)
        found = pool(y, np.where(np.isnan(typical), 1 / cases, variance))
        estimate, slope = found.mean.copy(), np.ones(scale.size)
        for name in ("logit", "log"):
            _, derivative, inverse = SCALES[name]
            estimate = np.where(scale == name, inverse(found.mean), estimate)
            slope = np.where(scale == name, derivative(estimate), slope)
        # With no variance in any centre, they are weighed by their cases, and there is no interval.
        unknown = np.where(np.isnan(typical), np.nan, 0.0)
        se = found.se / slope + unknown
        # Centres often seem not to differ, only because they are too few or small to show it.
        between = np.maximum(found.between, found.resolution)
        # Pooling takes the allowance out of the variance between centres, so it is put back.
        between += mean_of_defined(allowance)
        new_se = np.sqrt(between + found.se**2) / slope + unknown
        critical = t_quantile(critical_value(options.confidence_level), found.n_studies - 2)
    spread = Spread(errors=se, df=found.n_studies - 1)
    pooled = summarise(plan.rows, _VALIDATION, estimate, spread, options, bands=bands)
    new = wald(estimate, new_se, scale, np.nan, critical)
    numbers = {
        "prediction_lower": new["lower"],
        "prediction_upper": new["upper"],
        "i_squared": found.i_squared + unknown,
        "n_centres": found.n_studies,
    }
    rows = tuple(replace(row, validation=_VALIDATION) for row in plan.rows)
    withheld = _distances(plan.rows) | (options.inference == "none")
    kept = ["estimate", "se", "i_squared", "n_centres"]
    return Estimates(rows, {**pooled.numbers, **numbers}).blank(withheld, kept), spread


def _by_size(variance: Floats, size: Floats) -> Floats:
    """Variances that go by the centres' sizes, so that events by chance bring no more weight."""
    smooth = mean_of_defined(variance * size) / size
    return smooth.clip(variance / _MOST_SMOOTHING, variance * _MOST_SMOOTHING)


def _on_scale(scale: Floats, values: Floats, errors: Floats, cases: Floats) -> Floats:
    """The values and their variances: the logit of a proportion, and the logarithm of a ratio.

    A proportion of 0 or 1 moves by half a case, and gets the binomial variance.
    """
    on_edge = (scale == "logit") & (np.abs(values - 0.5) > 0.5 - 1e-9)
    values = np.where(on_edge, (values.clip(0, 1) * cases + 0.5) / (cases + 1), values)
    errors = np.where(on_edge, np.sqrt(values * (1 - values) / (cases + 1)), errors)
    for name in ("logit", "log"):
        forward, derivative, _ = SCALES[name]
        scaled = forward(values), errors * derivative(values)
        values, errors = np.where(scale == name, scaled, (values, errors))
    return np.array([np.where(np.isfinite(values), values, np.nan), errors**2])


def _distances(rows: Sequence[Row]) -> Flags:
    """The rows of a distance, such as the ICI. Noise adds to it in every centre, and pooling
    shrinks the interval but not that bias, so no pooled interval would hold."""
    names = {row.quantity.measure for row in rows if row.quantity.scale in ("root", "positive")}
    return np.array([base_name(row.quantity.measure) in names for row in rows])


def _labelled(rows: Sequence[Row], centre: _Centre, name: str, wanted: Flags) -> Estimates:
    shown = wanted & [row.group in centre.groups for row in rows]
    kept = Estimates(tuple(rows), centre.estimates.numbers).where(shown)
    labelled = (
        replace(
            row,
            quantity=replace(row.quantity, labels=(*row.quantity.labels, ("held_out", name))),
            validation=_VALIDATION,
        )
        for row in kept.rows
    )
    return Estimates(tuple(labelled), kept.numbers)


def _name_left_out(
    plan: Plan, split: Split, values: Floats, cases: Floats, wanted: Flags, notes: list[str]
) -> None:
    """Warn of the centres that everyone's pooled figures leave out, each with its first reason."""
    sample, reasons = plan.sample, dict[tuple[str, float], list[str]]()
    horizons = np.array([row.horizon for row in plan.rows])
    everyone = np.array([row.group == EVERYONE for row in plan.rows])
    asked_for = wanted & [task.asked_for for task in plan.task_of]
    lacking = np.isnan(cases) & wanted & everyone
    for k in np.flatnonzero(lacking.any(axis=1)):
        own = sample.take(np.flatnonzero(split.set_of == k))
        missed = np.unique(horizons[lacking[k]])
        events = [own.sampling[: own.stop(t)][own.status[: own.stop(t)] == 1] for t in missed]
        few = np.array([effective_size(weights) < FEWEST_CASES for weights in events])
        few &= [not _ends_before(own, horizon) for horizon in missed]
        if few.any():
            reasons.setdefault(("events", missed[few].max()), []).append(split.names[k])
        if not few.all():
            reasons.setdefault(("follow-up", missed[~few].min()), []).append(split.names[k])
    for (lack, horizon), names in reasons.items():
        when, them = format_time(horizon, sample.cohort.time_unit), "them" if names[1:] else "it"
        if lack == "follow-up":
            warn(
                f"Too few subjects in {_listed(names)} are followed to {when}, so from then on the "
                f"pooled figures leave {them} out."
            )
        else:
            warn(
                f"There are too few events in {_listed(names)}: under {FEWEST_CASES}"
                f"{f' by {when}' if horizon < np.inf else ''}, so the pooled figures leave {them} "
                "out there. Join small centres with recode to keep them."
            )
    failed = (np.isnan(values) & ~np.isnan(cases) & asked_for & ~np.isnan(values).all(axis=0)).any(
        1
    )
    if failed.any():
        warn(
            f"Some pooled figures leave out {_listed(np.compress(failed, split.names).tolist())}, "
            "where a measure is undefined or the fit to the other centres did not converge."
        )
    if (np.isnan(cases) & wanted & ~everyone).any():
        notes.append(
            f"A subgroup's pooled figures leave out the centres where it has under {FEWEST_CASES} "
            "events, or subjects followed to the horizon; the table's n_centres counts the rest."
        )


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + more
