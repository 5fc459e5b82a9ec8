"""What an analysis will estimate, and its values for any block of weights."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from survmark.arrays import Flags, Floats
from survmark.data.horizons import format_time
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample
from survmark.errors import warn
from survmark.inference.blocks import block_size_for, run_blocks
from survmark.inference.estimates import Row
from survmark.measures.censoring import CensoringModel
from survmark.measures.measure import Measure
from survmark.measures.outcomes import Outcomes, Weights
from survmark.models.score import Predictor

EVERYONE = ""
"""The `group` of the whole cohort."""


@dataclass(frozen=True, eq=False)
class Task:
    """One measure of some scores at one horizon."""

    measure: Measure
    horizon: float
    scores: tuple[str, ...]
    reference: str = ""
    """The score whose values are subtracted to give the `delta_` rows."""
    point_only: bool = False


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A block of counts to evaluate on. `size` is the number of subjects that a row stands for."""

    counts: Floats
    size: int
    wanted: Callable[[Task], bool] = lambda task: not task.point_only
    use_censoring_model: bool = True


@dataclass(eq=False)
class _Pass:
    """An evaluation under way: its weights by group, and the values found so far."""

    blocks: dict[str, Weights]
    wanted: Callable[[Task], bool]
    values: Floats
    influence: Floats | None = None
    precision: Floats | None = None

    def finish(self) -> Floats:
        return np.where(np.isinf(self.values), np.nan, self.values)


class Plan:
    """Lays tasks out as columns: the measured ones, then integrals, then differences."""

    def __init__(
        self,
        sample: Sample,
        predictors: Mapping[str, Predictor],
        tasks: Sequence[Task],
        groups: Mapping[str, Flags],
        censoring_model: CensoringModel | None,
    ) -> None:
        self.sample, self.predictors, self.groups = sample, predictors, groups
        self.censoring_model = censoring_model
        self.rows: list[Row] = []
        self.owners: list[Task] = []
        self._jobs: dict[float, dict[str, list[tuple[Task, slice]]]] = {}
        for group in (EVERYONE, *groups):
            for task in tasks:
                self._add(task, group)
        self.n_measured = len(self.rows)
        self._integrals = self._add_integrals()
        self._differences = self._add_differences()

    def forecasts(self, counts: Floats | None) -> dict[str, Forecast]:
        """Every score, fitted to each row of `counts`, or to all the rows for None."""
        return {
            name: predictor.apparent if counts is None else predictor.refit(counts)
            for name, predictor in self.predictors.items()
        }

    def measure(self, forecasts: Mapping[str, Forecast], *evaluations: Evaluation) -> list[Floats]:
        """For each evaluation the measured columns, (B, n_measured); NaN where undefined."""
        size = max(len(part.failed) for part in forecasts.values())
        passes = [self._start(evaluation, size) for evaluation in evaluations]
        for horizon in self._jobs:
            self._fill(horizon, forecasts, passes)
        return [one.finish() for one in passes]

    def held_out(self, counts: Floats | float, held: Floats, size: int) -> tuple[Floats, Floats]:
        """Fit without the `held` subjects, and measure on them.

        Returns every column, and its weight in an average over held-out sets.
        """
        one = self._start(Evaluation(counts * held, size), len(held))
        one.precision = np.ones((len(held), len(self.rows)))
        forecasts = self.forecasts(counts * (1.0 - held))
        for horizon in self._jobs:
            self._fill(horizon, forecasts, [one])
        n_held = (held * self.sample.sampling).sum(axis=1, keepdims=True)
        return self.expand(one.finish()), one.precision * n_held

    def apparent(self, n_jobs: int | None, influence: Floats | None = None) -> Floats:
        """(1, n_measured): every task on all the rows. Fills `influence`, (n_measured, n), too."""
        everything = Evaluation(self.sample.ones(), len(self.sample), lambda task: True)
        one, horizons = self._start(everything, 1), list(self._jobs)
        one.influence = influence

        def work(block: range) -> None:
            for k in block:
                self._fill(horizons[k], self.forecasts(None), [one])

        size = block_size_for(len(self.sample))
        run_blocks(work, len(horizons), size, label="Estimating", n_jobs=n_jobs, progress=False)
        return one.finish()

    def expand(self, measured: Floats) -> Floats:
        """Add the derived columns, which are linear in the measured ones."""
        integrals = [(measured[:, at] * by).sum(axis=1) for at, by in self._integrals]
        values = np.column_stack([measured, *integrals])
        new, old = self._differences
        return np.hstack([values, values[:, new] - values[:, old]])

    def _fill(self, horizon: float, forecasts: Mapping[str, Forecast], passes: list[_Pass]) -> None:
        at_horizon = {name: forecast.at(horizon) for name, forecast in forecasts.items()}
        for one, (group, jobs) in product(passes, self._jobs[horizon].items()):
            outcomes = Outcomes(one.blocks[group], horizon)
            for task, columns in jobs:
                if one.wanted(task):
                    predictions = [at_horizon[name] for name in task.scores]
                    one.values[:, columns] = task.measure.compute(outcomes, predictions)
                    for name in task.scores:
                        one.values[forecasts[name].failed.nonzero()[0], columns] = np.nan
                    if one.precision is not None:
                        one.precision[:, columns] = task.measure.precision(outcomes, predictions)
                    if one.influence is not None and not task.point_only:
                        one.influence[columns] = task.measure.influence(outcomes, predictions[0])

    def _start(self, evaluation: Evaluation, n_fits: int) -> _Pass:
        model = self.censoring_model if evaluation.use_censoring_model else None
        counts, size = evaluation.counts, evaluation.size
        blocks = {EVERYONE: Weights(self.sample, counts, size, model)}
        for group, members in self.groups.items():
            share = max(round(size * members.mean()), 2)
            blocks[group] = Weights(self.sample, counts * members, share, model)
        values = np.full((max(n_fits, len(counts)), self.n_measured), np.nan)
        return _Pass(blocks, evaluation.wanted, values)

    def _add(self, task: Task, group: str) -> None:
        start = len(self.rows)
        score, reference = (*task.scores, "", "")[:2]
        refits = any(self.predictors[name].refits for name in task.scores)
        labels = (("group", group),) if self.groups else ()
        for quantity in task.measure.quantities():
            labelled = replace(quantity, labels=labels + quantity.labels) if labels else quantity
            self.rows.append(Row(labelled, score, reference, task.horizon, refits))
            self.owners.append(task)
        if group == EVERYONE or self._reaches(group, task.horizon):
            jobs = self._jobs.setdefault(task.horizon, {}).setdefault(group, [])
            jobs.append((task, slice(start, len(self.rows))))

    def _reaches(self, group: str, horizon: float) -> bool:
        members, stop = self.groups[group], self.sample.stop(horizon)
        has_case = (self.sample.status[:stop][members[:stop]] == 1).any()
        if has_case and (members[stop:].any() or horizon == np.inf):
            return True
        lack = "nobody followed to" if has_case else "no event by"
        when = format_time(horizon, self.sample.cohort.time_unit)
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
                self.owners.append(self.owners[columns[-1]])
        return integrals

    def _add_differences(self) -> tuple[list[int], list[int]]:
        found = {(r.quantity, r.score, r.horizon): k for k, r in enumerate(self.rows)}
        new, old = [], []
        for column, (row, task) in enumerate(list(zip(self.rows, self.owners, strict=True))):
            if row.quantity.compared and task.reference not in ("", row.score):
                new.append(column)
                old.append(found[row.quantity, task.reference, row.horizon])
                self.rows.append(row.minus(self.rows[old[-1]]))
                self.owners.append(task)
        return new, old
