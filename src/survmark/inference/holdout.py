"""Cross-validation and the jackknife.

Each measure is averaged over the held-out sets. Predictions are never pooled: different fits
have different baselines, and pooling them puts pure noise well under an AUC of 0.5.
"""

from functools import partial

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.data.columns import categories
from survmark.data.sample import Sample
from survmark.errors import InputError
from survmark.inference.estimates import mean_of_defined
from survmark.inference.plan import Evaluation, Plan
from survmark.inference.resampler import Resampler
from survmark.kernels.resampling import bootstrap_counts
from survmark.measures.outcomes import Outcomes, Weights

_CASES_PER_GROUP = 10  # for measures that one subject or one pair cannot give
_MOST_GROUPS = 50
_PAIRS_PER_RESAMPLE = 10
_MOST_SINGLES = 20_000  # one fit for each subject is quadratic; past this, groups are held out
_INTERVAL_FOLDS = 10
_ENOUGH_SLOW_RESAMPLES = 100


def validate(resampler: Resampler, kind: str, notes: list[str]) -> tuple[Floats, Floats | None]:
    """The held-out estimate of every column, and its bootstrap draws if intervals are wanted."""
    sample, options = resampler.plan.sample, resampler.options
    if kind == "cv":
        _refuse_too_many("folds", options.folds, sample)
        streams = (np.random.default_rng([options.seed, 1 + k]) for k in range(options.repeats))
        splits = np.stack([_deal(sample, options.folds, stream) for stream in streams])
    else:
        splits = _jackknife_groups(resampler)[None]
    estimate = _average_over_groups(resampler, splits, notes)
    if any(row.quantity.measure == "ici" and row.refits for row in resampler.plan.rows):
        notes.append(
            f"Under {kind}, ICI, E50 and E90 are averages over small held-out groups, whose noise "
            "adds to them: they are too high even for a model that is well calibrated."
        )
    if kind == "jackknife":
        if options.leave_out == 1 and len(sample) <= _MOST_SINGLES:
            estimate = _leave_one_out(resampler, estimate)
        notes.append(_describe_jackknife(resampler, int(splits.max()) + 1))
        splits = splits % _INTERVAL_FOLDS
    if options.inference != "bootstrap":
        return estimate, None
    n_resamples = options.n_resamples
    slow = any(predictor.largest_block for predictor in resampler.plan.predictors.values())
    if slow and n_resamples > _ENOUGH_SLOW_RESAMPLES:
        n_resamples = max(n_resamples // (int(splits.max()) + 1), _ENOUGH_SLOW_RESAMPLES)
        notes.append(
            f"An outside estimator is slow to fit, and each resample of {kind} fits it once for "
            f"each fold, so those intervals use {n_resamples:,} resamples."
        )
    return estimate, _bootstrap(resampler, splits, n_resamples)


def _deal(sample: Sample, n_groups: int, stream: np.random.Generator | None) -> Indices:
    """Deal the subjects out like cards, by status and then by time, so the groups are alike."""
    n = len(sample)
    rounds = np.tile(np.arange(n_groups), (-(-n // n_groups), 1))
    if stream is None:
        rounds[1::2] = rounds[1::2, ::-1]
    else:
        rounds = stream.permuted(rounds, axis=1)
    group = np.empty(n, np.intp)
    group[np.argsort((sample.status - 1).view(np.uint8), kind="stable")] = rounds.ravel()[:n]
    return group


def _jackknife_groups(resampler: Resampler) -> Indices:
    sample, leave_out = resampler.plan.sample, resampler.options.leave_out
    if isinstance(leave_out, str):
        group, levels = categories(sample.cohort.data, leave_out, sample.rows)
        if len(levels) < 2:
            raise InputError(f"leave_out names {leave_out!r}, which has one group. It needs two.")
        return group
    if leave_out == 1:
        first = min(task.horizon for task in resampler.plan.owners)
        n_cases = sample.n_events(first)
        return _deal(sample, min(max(n_cases // _CASES_PER_GROUP, 2), _MOST_GROUPS), None)
    if 2 * leave_out > len(sample):
        raise InputError(
            f"leave_out is {leave_out}, but can be at most half of the {len(sample)} rows used."
        )
    _refuse_too_many(f"leave_out={leave_out}", len(sample) // leave_out, sample)
    return _deal(sample, len(sample) // leave_out, None)


def _refuse_too_many(argument: str, n_groups: int, sample: Sample) -> None:
    if n_groups > (n_events := sample.n_events()):
        raise InputError(
            f"{argument} makes {n_groups} held-out groups, but each needs an event and there are "
            f"{n_events}. Use fewer, larger groups, or validation='jackknife' with leave_out=1."
        )


def _average_over_groups(resampler: Resampler, splits: Indices, notes: list[str]) -> Floats:
    plan, n_groups = resampler.plan, int(splits.max()) + 1

    def work(items: range) -> Floats:
        repeat, group = np.divmod(np.array(items), n_groups)
        held = (splits[repeat] == group[:, None]).astype(float)
        return np.hstack(plan.held_out(1.0, held, len(plan.sample) // n_groups))

    both = resampler.run(work, len(splits) * n_groups, 2 * len(plan.rows), "Holding out groups")
    values, weights = np.hsplit(both, 2)
    undefined = np.isnan(values)
    if lost := undefined[:, ~undefined.all(axis=0)].any(axis=1).sum():
        notes.append(
            f"{lost} of {len(values)} held-out groups failed for some estimate (too few cases or "
            "controls, or a fit that did not converge), and are left out of its average."
        )
    return mean_of_defined(values, weights)


def _bootstrap(resampler: Resampler, splits: Indices, n_resamples: int) -> Floats:
    """The whole validation in each resample. A subject's copies stay in one group."""
    plan, seed = resampler.plan, resampler.options.seed
    n, n_groups = len(plan.sample), int(splits.max()) + 1

    def work(resamples: range) -> Floats:
        counts = bootstrap_counts(seed, resamples, n)
        split = splits[np.array(resamples) % len(splits)]
        held = ((split == group).astype(float) for group in range(n_groups))
        values, weights = np.stack([plan.held_out(counts, part, n // n_groups) for part in held], 1)
        return mean_of_defined(values, weights)

    return resampler.run(work, n_resamples, len(plan.rows), "Resampling the validation")


def _leave_one_out(resampler: Resampler, by_groups: Floats) -> Floats:
    """Replace each estimate that a single subject, or a case and a control, can give.

    The held-out sets have known outcomes and inverse-censoring weights, so their mean is the
    `ipcw` estimate. To keep each method's own estimate, it is moved by the mean change that
    holding a set out makes. That also cancels most of the error of taking only some pairs.
    """
    plan, sample = resampler.plan, resampler.plan.sample
    everyone = Weights(sample, sample.ones(), len(sample), plan.censoring_model)
    measured = plan.apparent(resampler.options.n_jobs)
    kinds = [(row.quantity.held_out, row.horizon) for row in plan.rows[: plan.n_measured]]
    for kind in dict.fromkeys(kind for kind in kinds if kind[0] in ("subject", "pair")):
        columns = [column for column, other in enumerate(kinds) if other == kind]
        outcomes = Outcomes(everyone, kind[1])
        known = outcomes.inverse_censoring[0]
        held = np.flatnonzero(known)[:, None]
        if kind[0] == "pair":
            most = _PAIRS_PER_RESAMPLE * resampler.options.n_resamples
            held = _pairs(held[outcomes.is_case[held]], held[~outcomes.is_case[held]], most)
        work = partial(_change_when_held_out, plan, held, columns)
        values = resampler.run(work, len(held), len(columns), f"Holding out each {kind[0]}")
        measured[0, columns] += mean_of_defined(values, known[held].prod(axis=1, keepdims=True))
    by_unit = np.array([row.quantity.held_out != "group" for row in plan.rows])
    return np.where(by_unit, plan.expand(measured)[0], by_groups)


def _pairs(cases: Indices, controls: Indices, most: int) -> Indices:
    """All pairs, or `most` or so of them in which everyone appears about equally often."""
    few, many = sorted((cases, controls), key=len)
    n_rounds = min(max(most // many.size, 1), few.size)
    shifts = np.arange(n_rounds) * few.size // n_rounds
    partners = few[(np.arange(many.size) + shifts[:, None]) % few.size]
    return np.column_stack([np.tile(many, n_rounds), partners.ravel()])


def _change_when_held_out(plan: Plan, held: Indices, columns: list[int], items: range) -> Floats:
    counts = np.zeros((len(items), len(plan.sample)))
    np.put_along_axis(counts, held[items.start : items.stop], 1.0, axis=1)
    tasks = {plan.owners[column] for column in columns}
    # Their outcomes are known; the censoring weights enter the average over the sets.
    evaluation = Evaluation(counts, 2, tasks.__contains__, use_censoring_model=False)
    without = plan.measure(plan.forecasts(1.0 - counts), evaluation)[0]
    return (without - plan.measure(plan.forecasts(None), evaluation)[0])[:, columns]


def _describe_jackknife(resampler: Resampler, n_groups: int) -> str:
    if resampler.options.leave_out != 1:
        return f"The jackknife held out each of {n_groups} groups in turn."
    if len(resampler.plan.sample) > _MOST_SINGLES:
        return f"With over {_MOST_SINGLES:,} rows, the jackknife held out {n_groups} groups."
    return (
        "The jackknife held out the smallest set that each measure is defined on: one subject "
        "(Brier score, net benefit), a case and a control (cumulative AUC, NRI, IDI), or one of "
        f"{n_groups} groups (the rest)."
    )
