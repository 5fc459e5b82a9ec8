"""Cross-validation and the jackknife.

Measures of ranking are averaged over the held-out sets: different fits have different scales, and
pooling them puts pure noise well under an AUC of 0.5. Risks share one scale, and a fold is too
small for their measures, so those take every subject's held-out risk together. Named groups, such
as centres, are each measured on their own.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Literal

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.data.columns import categories
from survmark.data.formulas.formula import Formula
from survmark.data.prediction import Forecast
from survmark.data.sample import FEWEST_SUBJECTS, Sample
from survmark.errors import InputError, warn
from survmark.inference.estimates import Row, mean_of_defined
from survmark.inference.plan import EVERYONE, Evaluation, Plan, Task
from survmark.inference.resampler import Resampler
from survmark.kernels.resampling import bootstrap_counts
from survmark.measures.outcomes import Outcomes, Weights
from survmark.models.regression.model import Fitter
from survmark.time_units import format_time

_CASES_PER_GROUP = 10  # for measures that one subject or one pair cannot give
_CASES_TO_STAND_ALONE, _CASES_FOR_A_SLOPE = 5, 3  # in the average set
_MOST_LOST_PER_FOLLOWED = 5
_MOST_GROUPS = 50
_MOST_NAMED = 5  # in a message
_PAIRS_PER_RESAMPLE = 10
_MOST_SINGLES = 20_000  # one fit for each subject is quadratic; past this, groups are held out
_INTERVAL_FOLDS = 10
_ENOUGH_SLOW_RESAMPLES = 100


def validate(resampler: Resampler, kind: str, notes: list[str]) -> tuple[Floats, Floats | None]:
    """The held-out estimate of every column, and its bootstrap draws if intervals are wanted."""
    plan, options = resampler.plan, resampler.options
    if kind == "cv":
        _refuse_too_many("folds", options.folds, plan.sample)
        streams = (np.random.default_rng([options.seed, 1 + k]) for k in range(options.repeats))
        splits = (_Split(plan, _deal(plan.sample, options.folds, stream)) for stream in streams)
    else:
        splits = (_jackknife_split(resampler) for _ in range(1))
    first = next(splits)
    measured, predictions = first.estimate(resampler, notes)
    repeats = [measured, *(split.estimate(resampler, [])[0] for split in splits)]
    estimate = plan.expand(mean_of_defined(np.array(repeats)))[0]
    if kind == "jackknife":
        if _holds_out_singles(resampler):
            estimate = _leave_one_out(resampler, estimate)
        notes.append(_describe_jackknife(resampler, first.n_sets))
        first = _Split(plan, first.set_of % _INTERVAL_FOLDS, first.stands_alone)
    if options.inference != "bootstrap":
        return estimate, None
    n_resamples = options.n_resamples
    slow = any(predictor.largest_block for predictor in plan.predictors.values())
    if slow and n_resamples > _ENOUGH_SLOW_RESAMPLES:
        n_resamples = max(n_resamples // first.n_sets, _ENOUGH_SLOW_RESAMPLES)
        notes.append(
            f"An outside estimator is slow to fit, and each resample of {kind} fits it once for "
            f"each fold, so those intervals use {n_resamples:,} resamples."
        )
    return estimate, first.bootstrap(resampler, predictions, n_resamples)


class _HeldOutPredictions:
    """Each subject's score and risk from the fit that did not see it, for a block of resamples."""

    def __init__(self, plan: Plan, size: int) -> None:
        self._plan, self._shape = plan, (size, len(plan.sample))
        self._fitted = [name for name, predictor in plan.predictors.items() if predictor.refits]
        self._failed = {name: np.zeros(size, np.bool_) for name in self._fitted}
        self._values: dict[tuple[str, str], dict[float, Floats]] = {}
        for name in self._fitted:
            apparent, horizons = plan.predictors[name].apparent, list(plan.jobs)
            times = {"score": horizons if callable(apparent.score) else horizons[:1]}
            times |= {"risk": [h for h in horizons if h < np.inf]} if apparent.risk else {}
            for kind, own in times.items():
                self._values[name, kind] = {horizon: np.zeros(self._shape) for horizon in own}

    def add(self, forecasts: Mapping[str, Forecast], rows: Indices, members: slice) -> None:
        """Take the predictions for `rows` from these `members` of a block of fits."""
        for (name, kind), by_horizon in self._values.items():
            self._failed[name][forecasts[name].failed[members]] = True
            for horizon, values in by_horizon.items():
                values[:, rows] = getattr(forecasts[name].at(horizon), kind)[members, rows]

    def forecasts(self) -> dict[str, Forecast]:
        """Every score, with the fixed ones as they are."""
        forecasts = self._plan.forecasts(None)
        for name in self._fitted:
            scores, risks = self._values[name, "score"], self._values.get((name, "risk"))
            score = scores.__getitem__ if len(scores) > 1 else next(iter(scores.values()))
            risk = None if risks is None else risks.__getitem__
            forecasts[name] = Forecast(self._shape[1], score, risk, None, self._failed[name])
        return forecasts


@dataclass(frozen=True, eq=False)
class _Split:
    """One division of the subjects into held-out sets."""

    plan: Plan
    set_of: Indices
    stands_alone: bool = False
    """Whether the sets are cohorts of their own, on which every measure is taken."""
    names: tuple[str, ...] = ()

    @cached_property
    def n_sets(self) -> int:
        return int(self.set_of.max()) + 1

    def estimate(
        self, resampler: Resampler, notes: list[str]
    ) -> tuple[Floats, dict[str, Forecast]]:
        """The measured columns, (1, n_measured), and the held-out predictions."""
        plan, predictions = self.plan, _HeldOutPredictions(self.plan, 1)
        measured = zip(plan.rows[: plan.n_measured], plan.owners, strict=False)
        pools = np.array([self._pools(row, task) for row, task in measured])
        apart, together = (
            {plan.owners[k] for k in np.flatnonzero(kind) if not plan.owners[k].point_only}
            for kind in (~pools, pools)
        )

        def work(sets: range) -> Floats:
            held = (self.set_of == np.array(sets)[:, None]).astype(float)
            forecasts = plan.forecasts(1.0 - held)
            for k, members in enumerate(held):
                predictions.add(forecasts, np.flatnonzero(members), slice(k, k + 1))
            each = self._of_each_set(held, apart)
            return np.hstack(plan.measure(forecasts, each, training=1.0 - held)[0])

        both = resampler.run(work, self.n_sets, 2 * plan.n_measured, "Holding out groups")
        values, weights = np.hsplit(both, 2)
        values[self._ends_early] = np.nan
        self._report_left_out(np.where(pools, np.nan, values), notes)
        pooled = predictions.forecasts()
        with np.errstate(all="ignore"):
            joint = self._together(pooled, plan.sample.ones(), together)
        return np.where(pools, joint, mean_of_defined(values, weights)), pooled

    def bootstrap(
        self, resampler: Resampler, predictions: Mapping[str, Forecast], n_resamples: int
    ) -> Floats:
        """The whole validation in each resample. A subject's copies stay in one set.

        Refitting would tune calibration and chosen cut-offs to each resample, and hide how far
        new subjects may depart from them. For those, the held-out `predictions` are held fixed.
        Folds are pooled for every measure here: a resample's copies overstate the noise in a fold.
        """
        plan, n = self.plan, len(self.plan.sample)
        measured = list(zip(plan.rows[: plan.n_measured], plan.owners, strict=False))
        tuned = np.array([row.quantity.tuned for row, _ in measured])
        validated = [
            (r, task) for r, task in measured if r.quantity.held_out and not task.point_only
        ]
        fixed = {task for row, task in validated if row.quantity.tuned}
        refitted = {task for row, task in validated if not row.quantity.tuned}
        sets = [self.set_of == k for k in range(self.n_sets)]

        def validation(counts: Floats) -> Floats:
            fits = ((held, plan.forecasts(counts * ~held)) for held in sets)
            if self.stands_alone:
                parts = [
                    plan.measure(forecasts, self._of_each_set(counts * held, refitted))[0]
                    for held, forecasts in fits
                ]
                values, weights = np.stack(parts, axis=1)
                return mean_of_defined(np.where(self._ends_early[:, None], np.nan, values), weights)
            pooled = _HeldOutPredictions(plan, len(counts))
            for held, forecasts in fits:
                pooled.add(forecasts, np.flatnonzero(held), slice(None))
            return self._together(pooled.forecasts(), counts, refitted)

        def work(resamples: range) -> Floats:
            counts = bootstrap_counts(resampler.options.seed, resamples, n)
            values = self._together(predictions, counts, fixed)
            return plan.expand(np.where(tuned, values, validation(counts)) if refitted else values)

        return resampler.run(work, n_resamples, len(plan.rows), "Resampling the validation")

    def _pools(self, row: Row, task: Task) -> bool:
        """Whether a row is measured on all the held-out predictions together."""
        if self.stands_alone or not task.measure.needs_risk:
            return False
        if not row.quantity.suffers_from_pooling:
            return True
        cases = self.plan.subsets[row.group].sample.n_events(row.horizon)
        return cases < _CASES_FOR_A_SLOPE * self.n_sets

    def _of_each_set(self, counts: Floats, tasks: set[Task]) -> Evaluation:
        weight: Literal["size", "cases"] = "size" if self.stands_alone else "cases"
        share = 1 / self.n_sets
        return Evaluation(counts, tasks.__contains__, share=share, held_out=True, weight=weight)

    def _together(self, pooled: Mapping[str, Forecast], counts: Floats, tasks: set[Task]) -> Floats:
        unseen = Evaluation(counts, tasks.__contains__, held_out=True)
        return self.plan.measure(pooled, unseen)[0].values

    def _is_short(self, horizon: float) -> Flags:
        """The sets that stand alone, but whose risk by then would rest on a handful of subjects."""
        sample, count = self.plan.sample, partial(np.bincount, minlength=self.n_sets)
        stop = sample.stop(horizon)
        lost, followed = (
            count(self.set_of[:stop][sample.status[:stop] == 0]),
            count(self.set_of[stop:]),
        )
        few = followed < np.minimum(FEWEST_SUBJECTS, lost / _MOST_LOST_PER_FOLLOWED)
        return np.asarray(few & (self.stands_alone and horizon < np.inf))

    @cached_property
    def _ends_early(self) -> Flags:
        """(sets, n_measured): where a set is left out for that."""
        is_short = cache(self._is_short)
        return np.column_stack(
            [is_short(row.horizon) for row in self.plan.rows[: self.plan.n_measured]]
        )

    def _report_left_out(self, values: Floats, notes: list[str]) -> None:
        """Name the sets that end before a horizon, and count others that are left out."""
        plan, short = self.plan, np.zeros(self.n_sets, np.bool_)
        for horizon in sorted(plan.jobs):
            if names := [
                repr(self.names[k]) for k in np.flatnonzero(self._is_short(horizon) & ~short)
            ]:
                more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
                warn(
                    f"Too few subjects in {', '.join(names[:_MOST_NAMED])}{more} are followed to "
                    f"{format_time(horizon, plan.sample.cohort.time_unit)}, so from then on the "
                    f"held-out figures leave {'that group' if len(names) == 1 else 'them'} out."
                )
                short |= self._is_short(horizon)
        undefined = np.isnan(values[~short])
        undefined &= [task.asked_for for task in plan.owners[: plan.n_measured]]
        if lost := (undefined & ~undefined.all(axis=0)).any(axis=1).sum():
            notes.append(
                f"{lost} of {self.n_sets} held-out groups are left out of some average, for lack "
                "of a case, of a subject followed to the horizon, or of a fit that converged."
            )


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


def _jackknife_split(resampler: Resampler) -> _Split:
    plan, leave_out = resampler.plan, resampler.options.leave_out
    sample = plan.sample
    if isinstance(leave_out, str):
        group, levels = categories(sample.cohort.data, leave_out, sample.rows)
        if len(levels) < 2:
            raise InputError(f"leave_out names {leave_out!r}, which has one group. It needs two.")
        _refuse_own_parameters(plan, leave_out, group)
        large = sample.n_events(max(plan.jobs)) >= _CASES_TO_STAND_ALONE * len(levels)
        return _Split(plan, group, large, tuple(levels))
    if leave_out == 1:
        n_groups = np.clip(sample.n_events(min(plan.jobs)) // _CASES_PER_GROUP, 2, _MOST_GROUPS)
        if plan.memorising:  # these groups then serve every measure
            n_groups = max(n_groups, min(_INTERVAL_FOLDS, sample.n_events()))
        return _Split(plan, _deal(sample, int(n_groups), None))
    if 2 * leave_out > len(sample):
        raise InputError(
            f"leave_out is {leave_out}, but can be at most half of the {len(sample)} rows used."
        )
    _refuse_too_many(f"leave_out={leave_out}", len(sample) // leave_out, sample)
    return _Split(plan, _deal(sample, len(sample) // leave_out, None))


def _refuse_own_parameters(plan: Plan, column: str, group: Indices) -> None:
    """Refuse a model with a baseline or a coefficient that only a held-out group could give."""
    n_groups = int(group.max()) + 1
    for name, predictor in plan.predictors.items():
        own = None
        if predictor.strata is not None:
            strata = np.unique(predictor.strata * n_groups + group) // n_groups
            own = "a stratum" if (np.bincount(strata) == 1).any() else None
        if isinstance(predictor, Fitter):
            for term, columns in predictor.encoding.design.terms.items():
                if (
                    Formula(term).columns == (column,)
                    and columns.stop - columns.start >= n_groups - 1
                ):
                    own = f"a coefficient of {term}"
        if own:
            raise InputError(
                f"leave_out holds out each {column!r} in turn, but {name!r} has {own} that "
                "belongs to one of those groups alone, so it cannot predict for that group unseen. "
                "Remove it from the model, or use validation='cv'."
            )


def _refuse_too_many(argument: str, n_groups: int, sample: Sample) -> None:
    if n_groups > (n_events := sample.n_events()):
        raise InputError(
            f"{argument} makes {n_groups} held-out groups, but each needs an event and there are "
            f"{n_events}. Use fewer, larger groups, or validation='jackknife' with leave_out=1."
        )


def _holds_out_singles(resampler: Resampler) -> bool:
    """That moves the apparent estimate, which a score that memorises leaves too far out."""
    plan = resampler.plan
    suits = len(plan.sample) <= _MOST_SINGLES and not plan.memorising
    return resampler.options.leave_out == 1 and suits


def _leave_one_out(resampler: Resampler, by_groups: Floats) -> Floats:
    """Replace each estimate that a single subject, or a case and a control, can give.

    The held-out sets have known outcomes and inverse-censoring weights, so their mean is the
    `ipcw` estimate. To keep each method's own estimate, it is moved by the mean change that
    holding a set out makes. That also cancels most of the error of taking only some pairs.
    """
    plan, sample = resampler.plan, resampler.plan.sample
    everyone = Weights(sample, sample.ones(), len(sample), plan.subsets[EVERYONE].censoring_model)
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
    evaluation = Evaluation(counts, tasks.__contains__, share=0.0, use_censoring_model=False)
    without, with_them = (
        plan.measure(plan.forecasts(fitted_to), evaluation)[0].values
        for fitted_to in (1.0 - counts, None)
    )
    return (without - with_them)[:, columns]


def _describe_jackknife(resampler: Resampler, n_groups: int) -> str:
    if not _holds_out_singles(resampler):
        return f"The jackknife held out each of {n_groups} groups in turn."
    return (
        "The jackknife held out the smallest set that each measure is defined on: one subject "
        "(Brier score, net benefit), a case and a control (cumulative AUC, NRI with categories, "
        f"IDI), or one of {n_groups} groups (the rest)."
    )
