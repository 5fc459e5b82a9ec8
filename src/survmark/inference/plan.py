"""What an analysis will estimate, and its values for any block of weights."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.data.prediction import Forecast, Memo, Prediction
from survmark.data.resampling import Resampling
from survmark.data.sample import Sample
from survmark.errors import warn
from survmark.inference.blocks import block_size_for, resamples_per_block, run_blocks, run_jobs
from survmark.inference.estimates import Row
from survmark.inference.overfitting import memorising
from survmark.measures.censoring import CensoringModel
from survmark.measures.measure import Measure, Quantity
from survmark.measures.outcomes import Outcomes, Weights
from survmark.models.imputation.imputation import Imputation, Refits
from survmark.models.score import Predictor
from survmark.options import Options
from survmark.time_units import format_time

EVERYONE = ""
"""The `group` of the whole cohort."""
_ROUNDING = 1e-12  # a smaller relative difference between two scores is set to zero
_INFLUENCE_CHUNK = 8192  # to keep temporary arrays small


@dataclass(frozen=True, eq=False)
class Task:
    """One measure of some scores at one horizon."""

    measure: Measure
    horizon: float
    scores: tuple[str, ...]
    reference: str = ""
    """The score whose values are subtracted to give the `delta_` rows."""
    point_only: bool = False
    asked_for: bool = True
    """If not, resamples that fail for it are not reported."""


@dataclass(frozen=True, eq=False)
class Subset:
    """Everyone, or a subgroup as a sample of its own, so that it costs only its share."""

    sample: Sample
    censoring_model: CensoringModel | None
    rows: Indices | None = None
    """Their positions among all the subjects; None for everyone."""

    def where(self, members: Flags) -> "Subset":
        """Of everyone, those who are `members`."""
        at = np.flatnonzero(members)
        sample = self.sample.take(at)
        return Subset(sample, self.censoring_model and self.censoring_model.among(sample, at), at)

    def take(self, values: Floats) -> Floats:
        """Their columns of a (B, n) array."""
        return values if self.rows is None else values.take(self.rows, axis=1)


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A block of counts, (B, n), on which to measure the `wanted` tasks."""

    counts: Floats
    wanted: Callable[[Task], bool] = lambda task: not task.point_only
    share: float = 1.0
    """The fraction of the subjects in a row of counts, such as 1/10 for one of ten folds."""
    held_out: bool = False
    """Whether no score was fitted to these subjects."""
    known: bool = False
    """Whether these subjects' outcomes are taken as they are, with no censoring model or entry."""
    weighted: bool = False
    """Whether each row is a held-out set, and needs its weight in their average."""
    forecasts: Mapping[str, Forecast] | None = None
    """The block's fits on other imputed values, in place of their own."""


class Measured(NamedTuple):
    """The measured columns of one evaluation, (B, n_measured); NaN where undefined."""

    values: Floats
    weights: Floats
    """The weight of each value in an average over held-out sets."""


class Plan:
    """Lays tasks out as columns: the measured ones, then integrals, then differences.

    Args:
        subsets: By group, `EVERYONE` and then any subgroups.
        predictors: The scores by name.
        tasks: What to measure in each group.
        resampling: The draws from everyone's sample.
        options: The inference and validations, and how blocks are run.
        pairs: Scores to compare, each with another than its task's reference.
        imputation: That of the scores with gaps, if any has them.
    """

    def __init__(
        self,
        subsets: Mapping[str, Subset],
        predictors: Mapping[str, Predictor],
        tasks: Sequence[Task],
        resampling: Resampling,
        options: Options,
        pairs: Iterable[tuple[str, str]] = (),
        imputation: Imputation | None = None,
    ) -> None:
        self.subsets, self.predictors, self.sample = subsets, predictors, resampling.sample
        self.resampling, self.options, self.imputation = resampling, options, imputation
        self.memorising = memorising(predictors, self.sample)
        self.rows: list[Row] = []
        self.task_of: list[Task] = []
        """The task of each of `rows`."""
        self.by_horizon: dict[float, dict[str, list[tuple[Task, slice]]]] = {}
        """By horizon and group, each task with its columns."""
        quantities = [task.measure.quantities() for task in tasks]
        for group in subsets:
            reached = {
                h: self._has_follow_up(group, h) for h in dict.fromkeys(t.horizon for t in tasks)
            }
            for task, own in zip(tasks, quantities, strict=True):
                columns = self._add(task, own, group)
                if reached[task.horizon]:
                    by_group = self.by_horizon.setdefault(task.horizon, {})
                    by_group.setdefault(group, []).append((task, columns))
        self.n_measured = len(self.rows)
        self._integrals = self._add_integrals()
        self._differences = self._add_differences(list(pairs))

    def forecasts(self) -> dict[str, Forecast]:
        """Every score, fitted to all the rows: once, or in each imputation."""
        return {name: predictor.apparent for name, predictor in self.predictors.items()}

    def refit(self, counts: Floats, purpose: str, draws: range, n_imputations: int = 2) -> Refits:
        """Every score, fitted to each row of `counts`, after imputing any gaps afresh.

        A fit to one imputation is noisier than the pooled one that is being judged, which would
        bias a validation downwards; so two are pooled. The `purpose` and the numbers of the
        `draws` pick their random streams.
        """
        with_gaps = Refits({}, {}, {})
        if self.imputation is not None:
            streams = [
                self.resampling.streams(f"{purpose} {k}", draws) for k in range(n_imputations)
            ]
            with_gaps = self.imputation.refit(counts, streams, draws.start)
        own = {
            name: with_gaps.own.get(name) or predictor.refit(counts)
            for name, predictor in self.predictors.items()
        }
        return Refits(*(own | part if part else own for part in with_gaps))

    def without(self, names: Collection[str]) -> "Plan":
        """The same columns, of which those of these scores are never fitted or measured."""
        plan = copy(self)
        plan.predictors = {k: p for k, p in self.predictors.items() if k not in names}
        plan.by_horizon = {
            horizon: {
                group: [own for own in tasks if {*own[0].scores}.isdisjoint(names)]
                for group, tasks in by_group.items()
            }
            for horizon, by_group in self.by_horizon.items()
        }
        if (imputation := self.imputation) is not None:
            plan.imputation = copy(imputation)
            kept = imputation.predictors.items()
            plan.imputation.predictors = {k: p for k, p in kept if k not in names}
        return plan

    def varies(self, name: str) -> bool:
        """Whether a score's predictions change from one resample to the next."""
        has_gaps = self.imputation is not None and name in self.imputation.predictors
        return has_gaps or self.predictors[name].refits

    def measure(
        self,
        forecasts: Mapping[str, Forecast],
        *evaluations: Evaluation,
        training: Floats | None = None,
    ) -> list[Measured]:
        """Measure a block of fits on each evaluation.

        Cut-offs are chosen again on the `training` counts. Without them, they stay as reported.
        """
        block = _Block(self, forecasts, evaluations, training)
        for horizon in self.by_horizon:
            block.fill(horizon)
        return block.finish()

    @property
    def largest_block(self) -> int:
        """How many fits are made at a time."""
        caps = [predictor.largest_block for predictor in self.predictors.values()]
        return min([block_size_for(len(self.sample)), *filter(None, caps)])

    def run(self, work: Callable[[range], Floats], shape: tuple[int, int], stage: str) -> Floats:
        """Fill an array of (items, values) with what `work` gives for each block of items."""
        values = np.empty(shape)

        def store(items: range, part: Floats) -> None:
            values[items.start : items.stop] = part

        run_blocks(work, store, len(values), self.block_size(len(values)), stage, self.options)
        return values

    def block_size(self, n_items: int) -> int:
        """How many of so many resamples or held-out sets make a block."""
        return resamples_per_block(n_items, self.largest_block, self.options)

    def apparent(self, influence: Floats | None = None) -> Floats:
        """Every task on all the rows, (imputations or 1, n_measured). Fills `influence` too."""
        ones = np.ones((self.imputation.m if self.imputation else 1, len(self.sample)))
        horizons, size, blocks = list(self.by_horizon), block_size_for(len(self.sample)), []
        for fits in (slice(first, first + size) for first in range(0, len(ones), size)):
            forecasts = {name: one.of_fits(fits) for name, one in self.forecasts().items()}
            blocks.append(_Block(self, forecasts, [Evaluation(ones[fits], lambda _: True)], None))

        def work(items: range) -> None:
            for k, block in product(items, blocks):
                block.fill(horizons[k], influence)

        here = replace(self.options, executor=None)  # it fills this process's arrays
        run_jobs(work, len(horizons), size, "Estimating", here)
        return np.vstack([block.finish()[0].values for block in blocks])

    def with_covariance(self) -> tuple[Floats, Floats]:
        """Every column on all the rows, and their covariance by influence functions."""
        # Single precision halves the memory, and leaves six digits in a standard error.
        influence: Any = np.full((self.n_measured, len(self.sample)), np.nan, np.float32)
        estimate = self.expand(self.apparent(influence))[0]
        if clusters := self.sample.clusters:
            influence = clusters.sums(influence)
        covariance = np.zeros((self.n_measured, self.n_measured))
        for start in range(0, influence.shape[1], _INFLUENCE_CHUNK):
            chunk = influence[:, start : start + _INFLUENCE_CHUNK].astype(float)
            covariance += chunk @ chunk.T
        return estimate, self.expand(self.expand(covariance).T)

    def among(self, members: Flags, resampling: Resampling) -> "Plan":
        """The same columns for some `members`, whose sample `resampling` draws from.

        It has only the subgroups that they are in, and needs their scores: see `holding`.
        """
        plan, at, sample = copy(self), np.flatnonzero(members), resampling.sample
        model = self.subsets[EVERYONE].censoring_model
        everyone = Subset(sample, model and model.among(sample, at))
        plan.subsets = {EVERYONE: everyone} | {
            group: everyone.where(own)
            for group, subset in self.subsets.items()
            if subset.rows is not None and (own := np.isin(at, subset.rows)).any()
        }
        plan.sample, plan.resampling, plan.predictors = sample, resampling, {}
        plan.imputation, plan.memorising = None, frozenset()
        return plan

    def only(self, keep: Callable[[Task, str], bool]) -> "Plan":
        """With only some tasks measured in each group. The other columns are NaN."""
        plan = copy(self)
        plan.by_horizon = {}
        for horizon, by_group in self.by_horizon.items():
            for group, tasks in by_group.items():
                if kept := [(task, columns) for task, columns in tasks if keep(task, group)]:
                    plan.by_horizon.setdefault(horizon, {})[group] = kept
        return plan

    def chosen_on(self, forecasts: Mapping[str, Forecast], training: Floats) -> dict[Task, Task]:
        """Each task that chooses cut-offs, with those that the `training` counts choose."""
        block, chosen = _Block(self, forecasts, [], training), {}
        for by_group in self.by_horizon.values():
            memo = Memo()
            for task in (task for task, _ in by_group[EVERYONE] if task.measure.searches):
                chosen[task] = replace(task, measure=block.measure_of(task, memo))
        return chosen

    def holding(self, forecasts: Mapping[str, Forecast], chosen: Mapping[Task, Task]) -> "Plan":
        """With these forecasts as fixed scores, and the cut-offs that were `chosen` with them."""
        plan = copy(self)
        plan.predictors = {name: Predictor(forecast) for name, forecast in forecasts.items()}
        plan.by_horizon = {
            horizon: {
                group: [(chosen.get(task, task), columns) for task, columns in tasks]
                for group, tasks in by_group.items()
            }
            for horizon, by_group in self.by_horizon.items()
        }
        return plan

    def expand(self, measured: Floats) -> Floats:
        """Add the derived columns, which are linear in the measured ones."""
        integrals = [(measured[:, at] * by).sum(axis=1) for at, by in self._integrals]
        values = np.column_stack([measured, *integrals])
        new, old = (values[:, columns] for columns in self._differences)
        differences = new - old
        differences[np.abs(differences) < _ROUNDING * np.abs(old)] = 0.0
        return np.hstack([values, differences])

    def _add(self, task: Task, quantities: Iterable[Quantity], group: str) -> slice:
        start = len(self.rows)
        score, reference = (*task.scores, "", "")[:2]
        refits = any(self.predictors[name].refits for name in task.scores)
        labels = (("group", group),) if len(self.subsets) > 1 else ()
        for quantity in quantities:
            labelled = replace(quantity, labels=labels + quantity.labels) if labels else quantity
            self.rows.append(Row(labelled, score, reference, task.horizon, refits))
            self.task_of.append(task)
        return slice(start, len(self.rows))

    def _has_follow_up(self, group: str, horizon: float) -> bool:
        sample = self.subsets[group].sample
        if group == EVERYONE:
            return True
        has_case = sample.n_events(horizon) > 0
        if has_case and (sample.n_followed(horizon) or horizon == np.inf):
            return True
        lack = "nobody followed to" if has_case else "no event by"
        when = format_time(horizon, sample.cohort.time_unit)
        warn(f"The subgroup {group!r} has {lack} {when}, so its estimates there are left empty.")
        return False

    def _add_integrals(self) -> list[tuple[list[int], Floats]]:
        """Average by the trapezoid rule from the first horizon to the last."""
        series: dict[Row, list[int]] = {}
        for column, row in enumerate(self.rows):
            if (name := row.quantity.integral) is not None:
                quantity = replace(row.quantity, measure=name, integral=None)
                series.setdefault(replace(row, quantity=quantity, horizon=0.0), []).append(column)
        integrals = []
        for row, columns in series.items():
            if len(columns) > 1:
                columns.sort(key=lambda column: self.rows[column].horizon)
                times = np.array([self.rows[column].horizon for column in columns])
                widths = np.diff(times, prepend=times[0]) + np.diff(times, append=times[-1])
                integrals.append((columns, widths / widths.sum()))
                self.rows.append(replace(row, horizon=float(times[-1])))
                self.task_of.append(self.task_of[columns[-1]])
        return integrals

    def _add_differences(self, pairs: list[tuple[str, str]]) -> tuple[list[int], list[int]]:
        found = {(r.quantity, r.score, r.horizon): k for k, r in enumerate(self.rows)}
        compared = [k for k, row in enumerate(self.rows) if row.quantity.compared]
        wanted = [(k, self.task_of[k].reference) for k in compared if self.task_of[k].reference]
        wanted += [(k, old) for new, old in pairs for k, _ in wanted if self.rows[k].score == new]
        new, old = [], []
        for column, reference in dict.fromkeys(wanted):
            row = self.rows[column]
            if reference != row.score and (row.quantity, reference, row.horizon) in found:
                new.append(column)
                old.append(found[row.quantity, reference, row.horizon])
                self.rows.append(row.minus(self.rows[old[-1]]))
                self.task_of.append(self.task_of[column])
        return new, old


class _Block(Memo):
    """One block of fits being measured. Its evaluations share what they have in common."""

    def __init__(
        self,
        plan: Plan,
        forecasts: Mapping[str, Forecast],
        evaluations: Sequence[Evaluation],
        training: Floats | None,
    ) -> None:
        super().__init__()
        self._plan, self._forecasts, self._evaluations = plan, forecasts, evaluations
        self._training = None if training is None else Evaluation(training)
        fits = [one.failed for one in forecasts.values()] if training is None else [training]
        n_fits = max(map(len, fits))
        shapes = [(2, max(n_fits, len(one.counts)), plan.n_measured) for one in evaluations]
        self._results = [Measured(*np.full(shape, np.nan)) for shape in shapes]

    def fill(self, horizon: float, influence: Floats | None = None) -> None:
        """Measure the tasks of one horizon."""
        memo = Memo()  # for this horizon alone
        for one, result in zip(self._evaluations, self._results, strict=True):
            for group, subset in self._plan.subsets.items():
                for task, columns in self._plan.by_horizon[horizon].get(group, ()):
                    if not one.wanted(task):
                        continue
                    measure = memo.once(task, partial(self.measure_of, task, memo))
                    outcomes, predictions = self._inputs(one, subset, task, memo)
                    result.values[:, columns] = measure.compute(outcomes, predictions)
                    for name in task.scores:  # one fit may serve every row of counts
                        failed = self._forecasts[name].failed[:, None]
                        np.copyto(result.values[:, columns], np.nan, where=failed)
                    if one.weighted:
                        result.values[~outcomes.reached, columns] = np.nan
                        result.weights[:, columns] = _weight(measure, outcomes, predictions)
                    if influence is not None and not task.point_only:
                        influence[columns] = 0.0
                        rows = slice(None) if subset.rows is None else subset.rows
                        influence[columns, rows] = measure.influence(outcomes, predictions[0])

    def finish(self) -> list[Measured]:
        """The values of each evaluation."""
        for result in self._results:
            result.values[np.isinf(result.values)] = np.nan
        return self._results

    def measure_of(self, task: Task, memo: Memo) -> Measure:
        """The task's measure, with its cut-offs chosen on any training counts."""
        if self._training is None or not task.measure.searches:
            return task.measure
        everyone = self._plan.subsets[EVERYONE]
        return task.measure.chosen_on(*self._inputs(self._training, everyone, task, memo))

    def _inputs(
        self, one: Evaluation, subset: Subset, task: Task, memo: Memo
    ) -> tuple[Outcomes, list[Prediction]]:
        """A subset's outcomes, and its predictions by the task's scores."""
        key, everyone = (id(one.counts), subset), one.forecasts or self._forecasts
        which = subset, id(everyone)
        left_out = frozenset() if one.held_out else self._plan.memorising.difference(task.scores)

        def make_weights() -> Weights:
            size = max(round(one.share * len(subset.sample)), 2)
            if one.known:
                return Weights(replace(subset.sample, entry=None), subset.take(one.counts), size)
            return Weights(subset.sample, subset.take(one.counts), size, subset.censoring_model)

        def subset_forecasts() -> Mapping[str, Forecast]:
            if (rows := subset.rows) is None:
                return everyone
            return {name: forecast.among(rows) for name, forecast in everyone.items()}

        def predict() -> dict[str, Prediction]:
            forecasts = self.once(which, subset_forecasts)
            return {name: forecast.at(task.horizon) for name, forecast in forecasts.items()}

        def make_outcomes() -> Outcomes:
            scores = [own for name, own in predictions.items() if name not in left_out]
            return Outcomes(self.once(key, make_weights), task.horizon, scores)

        predictions = memo.once(which, predict)
        outcomes = memo.once((key, which, left_out), make_outcomes)
        return outcomes, [predictions[name] for name in task.scores]


def _weight(measure: Measure, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats:
    """A held-out set's weight: its cases, unless the measure has its own."""
    if (own := measure.weight(outcomes, predictions)) is not None:
        return own
    return np.asarray((outcomes.weights * outcomes.is_case).sum(axis=1, keepdims=True))
