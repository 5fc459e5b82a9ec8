"""Cross-validation and the jackknife.

Measures of ranking are averaged over the held-out sets: different fits have different scales, and
pooling them puts pure noise well under an AUC of 0.5. Risks share one scale, and a fold is too
small for their measures, so those take every subject's held-out risk together. Groups that are
large enough to be measured on their own, such as centres, are left to `centres`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.data.prediction import Forecast
from survmark.data.resampling import Split
from survmark.inference.blocks import run_jobs
from survmark.inference.estimates import Row, Values, mean_of_defined
from survmark.inference.plan import EVERYONE, Evaluation, Plan, Task
from survmark.inference.predictions import HeldOut, Predictions, Taken, repeats_to_keep, take
from survmark.measures.outcomes import Outcomes, Weights

_CASES_PER_GROUP = 10  # for measures that one subject or one pair cannot give
_CASES_PER_SLOPE = 3  # the fewest, in the average set
_MOST_GROUPS = 50
_PAIRS_PER_RESAMPLE = 10
_MOST_SINGLES = 20_000  # one fit for each subject is quadratic; past this, groups are held out
_INTERVAL_FOLDS = 10
_ENOUGH_SLOW_RESAMPLES = 100
_ENOUGH_FOR_LEAK = 500


def validate(
    plan: Plan, kind: str, apparent: Floats, notes: list[str], kept: list[HeldOut]
) -> tuple[Floats, Values, Floats | None]:
    """Validate by `"cv"` or `"jackknife"`, and add to `notes`, and its first repeats to `kept`.

    Returns:
        The held-out estimate of every column; each set's values, which are NaN in the columns that
        are no average over the sets; and the bootstrap's draws, if intervals are wanted.
    """
    options, folds = plan.options, partial(plan.resampling.folds, plan.options.folds)
    first = _Validation(plan, folds(0)) if kind == "cv" else _jackknife(plan)
    *result, predictions = first.estimate(notes, 0, kept)
    repeats = range(1, options.repeats if kind == "cv" or plan.imputation else 1)
    again = (_Validation(plan, folds(repeat)) if kind == "cv" else first for repeat in repeats)
    others = (one.estimate([], repeat, kept)[:2] for repeat, one in enumerate(again, 1))
    means, each_set = (np.vstack(part) for part in zip(result, *others, strict=True))
    estimate = plan.expand(mean_of_defined(means)[None])[0]
    by_set = Values(kind, plan.rows, plan.expand(each_set), sets=first.split.names)
    if kind == "jackknife":
        note = f"The jackknife held out each of {len(first.split)} groups in turn."
        # Leaving one out corrects the apparent estimate, which a memorising score inflates too far.
        singly = len(plan.sample) <= _MOST_SINGLES and not (plan.memorising or plan.imputation)
        if options.leave_out == 1 and singly and plan.sample.cluster is None:
            smaller = np.array([row.quantity.held_out != "group" for row in plan.rows])
            estimate[smaller] = _leave_one_out(plan, apparent)[smaller]
            by_set.array[:, smaller] = np.nan
            note = (
                "The jackknife held out the smallest set that each measure is defined on: one "
                "subject (Brier score, net benefit), a case and a control (cumulative AUC, NRI "
                f"with categories, IDI), or one of {len(first.split)} groups (the rest)."
            )
        notes.append(note)
    if kind == "jackknife" or any(predictor.tunes for predictor in plan.predictors.values()):
        first = replace(first, split=first.split.merged(_INTERVAL_FOLDS))
    if options.inference != "bootstrap":
        return estimate, by_set, None
    n_resamples = options.n_resamples
    if (slow := _slow_scores(plan)) and n_resamples > _ENOUGH_SLOW_RESAMPLES:
        n_resamples = max(n_resamples // len(first.split), _ENOUGH_SLOW_RESAMPLES)
        notes.append(
            f"{slow[0]!r} is slow to fit, and each resample of {kind} fits it once for each fold, "
            f"so those intervals use {n_resamples:,} resamples."
        )
    return estimate, by_set, first.bootstrap(predictions, n_resamples)


def _slow_scores(plan: Plan) -> list[str]:
    return [name for name, predictor in plan.predictors.items() if predictor.largest_block]


def imputation_leak(plan: Plan) -> Floats | None:
    """(resamples, columns): how much held-out figures gain from the way that gaps are filled.

    A held-out subject's gaps are imputed from its own outcome, by models fitted to the training
    subjects. So they agree with a fit to those subjects better than measured values would. The
    bootstrap shows by how much: each resample's fit is measured on everyone twice, with values
    imputed by that resample's models, and with those of the whole sample, which stands for the
    truth. None if no imputed value is ever judged.
    """
    if plan.imputation is None or not plan.imputation.settings.outcome:
        return None

    def work(resamples: range) -> Floats:
        counts = plan.resampling.bootstrap(resamples)
        fits, everyone = plan.refit(counts, "leak", resamples), np.ones(counts.shape)
        each = (
            Evaluation(everyone, held_out=True, forecasts=forecasts)
            for forecasts in (fits.own, fits.original)
        )
        own, original = plan.measure(fits.own, *each)
        return plan.expand(own.values - original.values)

    enough = _ENOUGH_SLOW_RESAMPLES if _slow_scores(plan) else _ENOUGH_FOR_LEAK
    n_resamples = min(plan.options.n_resamples, enough)
    return plan.run(work, (n_resamples, len(plan.rows)), "Checking the imputation")


@dataclass(frozen=True, eq=False)
class _Validation:
    """A plan validated on one split: fitted without each set in turn, and measured on that set."""

    plan: Plan
    split: Split

    def estimate(
        self, notes: list[str], repeat: int, kept: list[HeldOut]
    ) -> tuple[Floats, Floats, dict[str, Forecast]]:
        """The measured columns; each set's values, NaN if pooled; and the held-out predictions."""
        plan, predictions = self.plan, Predictions(self.plan, 1)
        measured = zip(plan.rows[: plan.n_measured], plan.task_of, strict=False)
        pooled = np.array([self._is_pooled(row, task) for row, task in measured])
        averaged_tasks, pooled_tasks = (
            {plan.task_of[k] for k in np.flatnonzero(kind) if not plan.task_of[k].point_only}
            for kind in (~pooled, pooled)
        )

        def work(sets: range) -> tuple[Floats, list[Taken]]:
            held = self.split.members(sets).astype(float)
            forecasts = plan.refit(1.0 - held, f"repeat {repeat}", sets).own
            taken = [
                take(plan, forecasts, np.flatnonzero(members), slice(k, k + 1))
                for k, members in enumerate(held)
            ]
            each = self._on_each_set(held, averaged_tasks)
            return np.hstack(plan.measure(forecasts, each, training=1.0 - held)[0]), taken

        stage = "Holding out groups" + (f", repeat {repeat + 1}" if repeat else "")
        n_sets = len(self.split)
        parts = run_jobs(work, n_sets, plan.block_size(n_sets), stage, plan.options)
        for taken in chain.from_iterable(own for _, own in parts):
            predictions.put(taken)
        values, weights = np.hsplit(np.vstack([both for both, _ in parts]), 2)
        values[:, pooled] = np.nan
        self._report_left_out(values, notes)
        held_out = predictions.forecasts()
        if repeat < repeats_to_keep(plan):
            kept.append(predictions.held_out(self.split))
        with np.errstate(all="ignore"):
            joint = self._measure_pooled(held_out, plan.sample.ones(), pooled_tasks)
        return np.where(pooled, joint, mean_of_defined(values, weights)), values, held_out

    def bootstrap(self, predictions: Mapping[str, Forecast], n_resamples: int) -> Floats:
        """The whole validation in each resample. A subject's copies stay in one set.

        Refitting would tune calibration and chosen cut-offs to each resample, and hide how far
        new subjects may depart from them. For those, the held-out `predictions` are held fixed.
        Folds are pooled for every measure here: a resample's copies overstate the noise in a fold.
        """
        plan, sets = self.plan, self.split.members(range(len(self.split)))
        measured = list(zip(plan.rows[: plan.n_measured], plan.task_of, strict=False))
        tuned = np.array([row.quantity.tuned for row, _ in measured])
        validated = [(row, t) for row, t in measured if row.quantity.held_out and not t.point_only]
        fixed = {task for row, task in validated if row.quantity.tuned}
        refitted = {task for row, task in validated if not row.quantity.tuned}

        def refit(counts: Floats, resamples: range) -> Floats:
            pooled = Predictions(plan, len(counts))
            for k, held in enumerate(sets):
                fits = plan.refit(counts * ~held, f"resample without set {k}", resamples, 1)
                pooled.put(take(plan, fits.own, np.flatnonzero(held)))
            return self._measure_pooled(pooled.forecasts(), counts, refitted)

        def work(resamples: range) -> Floats:
            counts = plan.resampling.bootstrap(resamples)
            values = self._measure_pooled(predictions, counts, fixed)
            if refitted:
                values = np.where(tuned, values, refit(counts, resamples))
            return plan.expand(values)

        return plan.run(work, (n_resamples, len(plan.rows)), "Resampling the validation")

    def _is_pooled(self, row: Row, task: Task) -> bool:
        """Whether a row is measured on all the held-out predictions together."""
        if not task.measure.needs_risk:
            return False
        if not row.quantity.suffers_from_pooling:
            return True
        cases = self.plan.subsets[row.group].sample.n_events(row.horizon)
        return cases < _CASES_PER_SLOPE * len(self.split)

    def _on_each_set(self, counts: Floats, tasks: set[Task]) -> Evaluation:
        share = 1 / len(self.split)
        return Evaluation(counts, tasks.__contains__, share=share, held_out=True, weighted=True)

    def _measure_pooled(
        self, predictions: Mapping[str, Forecast], counts: Floats, tasks: set[Task]
    ) -> Floats:
        evaluation = Evaluation(counts, tasks.__contains__, held_out=True)
        return self.plan.measure(predictions, evaluation)[0].values

    def _report_left_out(self, values: Floats, notes: list[str]) -> None:
        """Count the sets that are left out of an average."""
        plan, undefined = self.plan, np.isnan(values)
        undefined &= [task.asked_for for task in plan.task_of[: plan.n_measured]]
        if lost := (undefined & ~undefined.all(axis=0)).any(axis=1).sum():
            notes.append(
                f"{lost} of {len(values)} held-out groups are left out of some average, for lack "
                "of a case, of a subject followed to the horizon, or of a fit that converged."
            )


def _jackknife(plan: Plan) -> _Validation:
    """The groups that `leave_out` asks for; for 1, those for the measures that need a group."""
    sample, resampling, leave_out = plan.sample, plan.resampling, plan.options.leave_out
    if leave_out == 1:
        n_cases = sample.n_events(min(plan.by_horizon))
        n_groups = int(np.clip(n_cases // _CASES_PER_GROUP, 2, _MOST_GROUPS))
        if plan.memorising or plan.imputation:  # these groups then serve every measure
            n_groups = max(n_groups, min(_INTERVAL_FOLDS, sample.n_events()))
        return _Validation(plan, resampling.groups(n_groups))
    return _Validation(plan, resampling.groups_by(leave_out))


def _leave_one_out(plan: Plan, apparent: Floats) -> Floats:
    """The jackknife's estimates of what a single subject, or a case and a control, can give.

        estimate = apparent + mean(a set's value by the fit without it - by the fit to everyone)

    The sets are those with known outcomes, and the mean has inverse-censoring weights. A mean of
    the held-out values alone would be the `ipcw` estimate, whatever the method. The difference
    keeps each method's own, and cancels most of the error of taking only some pairs.
    """
    sample, measured = plan.sample, apparent[None, : plan.n_measured].copy()
    everyone = Weights(sample, sample.ones(), len(sample), plan.subsets[EVERYONE].censoring_model)
    kinds = [(row.quantity.held_out, row.horizon) for row in plan.rows[: plan.n_measured]]
    for unit, horizon in dict.fromkeys(kind for kind in kinds if kind[0] in ("subject", "pair")):
        columns = [column for column, kind in enumerate(kinds) if kind == (unit, horizon)]
        outcomes = Outcomes(everyone, horizon)
        weights = outcomes.inverse_censoring[0]
        held = plan.resampling.singles(known := weights != 0)
        if unit == "pair":
            most = _PAIRS_PER_RESAMPLE * plan.options.n_resamples
            held = plan.resampling.pairs(known & outcomes.is_case, known & ~outcomes.is_case, most)
        work = partial(_change_when_held_out, plan, held, columns)
        changes = plan.run(work, (len(held), len(columns)), f"Holding out each {unit}")
        measured[0, columns] += mean_of_defined(changes, weights[held].prod(axis=1, keepdims=True))
    return np.asarray(plan.expand(measured)[0])


def _change_when_held_out(plan: Plan, held: Indices, columns: list[int], items: range) -> Floats:
    counts = np.zeros((len(items), len(plan.sample)))
    np.put_along_axis(counts, held[items.start : items.stop], 1.0, axis=1)
    tasks = {plan.task_of[column] for column in columns}
    # Their outcomes are known; the censoring weights enter the average over the sets.
    evaluation = Evaluation(counts, tasks.__contains__, share=0.0, known=True)
    without, with_them = (
        plan.measure(forecasts, evaluation)[0].values
        for forecasts in (plan.refit(1.0 - counts, "", items).own, plan.forecasts())
    )
    return (without - with_them)[:, columns]
