"""Does measuring again help? The scores at several landmarks, from a table of visits."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from survmark.analyses.arguments import (
    MAX_SCORES,
    Horizons,
    Scores,
    as_tuple,
    name_scores,
    parse_thresholds,
)
from survmark.analyses.calls import recorded
from survmark.analyses.catalogue import CATALOGUE, USUAL_THRESHOLDS, Estimators, Family
from survmark.analyses.keywords import with_shared_help
from survmark.analyses.results.landmarks import LandmarkResult
from survmark.analyses.setup import Setup
from survmark.analyses.tables.landmarks import Landmark, find, has_enough
from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.data.columns import column_name, find_column, missing_rows
from survmark.data.formulas.formula import Formula
from survmark.data.horizons import as_typed, earliest_cut, latest_tie, parse_horizons
from survmark.data.panels import columns_in_a_role, expand_patterns
from survmark.data.resampling import Units
from survmark.data.sample import FEWEST_SUBJECTS, check_cohort
from survmark.data.visit_rows import SameDay, VisitSettings, with_visit_help
from survmark.data.visits import CHANGE, FIRST, Visits
from survmark.errors import InputError, check_choice, collect_warnings, warn
from survmark.measures.outcomes import Controls, Method
from survmark.models.first_values import OnFirstValues, columns_of, first_value_twin
from survmark.models.fixed import Marker
from survmark.models.lasso.model import LassoCox
from survmark.models.regression.fitted import FittedModel, has_seen
from survmark.models.regression.model import Model
from survmark.models.score import Score, time_scale_of
from survmark.options import Impute, Interval, Options, Progress, Seed, Validations
from survmark.report.numbers import listing
from survmark.time_units import format_time

MAX_LANDMARKS = 100
MEASURES = ("auc", "brier", "concordance", "calibration", "net_benefit")


@recorded
@with_shared_help
@with_visit_help
def landmarks(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons,
    *,
    visits: object,
    id: str | Iterable[str],
    time: str,
    at: Horizons,
    max_age: float | str | None = None,
    same_day: SameDay | None = None,
    baseline: str | Iterable[str] | None = None,
    age_column: str | None = None,
    visit_unit: str | None = None,
    visit_start: str | None = None,
    date_order: str | None = None,
    recode: Mapping[str, Mapping[Any, Any]] | None = None,
    accept: str | Iterable[str] | None = None,
    measures: str | Iterable[str] | None = None,
    thresholds: float | Iterable[float] | None = None,
    estimators: Family = "completed",
    method: Method | None = None,
    span: float | None = None,
    controls: Controls = "non-cases",
    censoring: str | None = None,
    inference: Literal["bootstrap", "none"] = "bootstrap",
    validation: Validations = None,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    interval: Interval | None = None,
    rng: Seed = None,
    reference: str | None = None,
    by: str | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    leave_out: int | str | None = None,
    impute: bool | Impute = False,
    n_jobs: int | None = None,
    progress: Progress = None,
    block_size: int | None = None,
    executor: Executor | None = None,
) -> LandmarkResult:
    """Does measuring again help? Each score at several landmarks, against its first values.

    At each landmark, the scores are fitted and judged on `cohort.landmark(...)`: those still
    followed, with each marker's latest value. A score that uses the visits gets a twin that knows
    only the first values. A subject is drawn equally often at every landmark of a resample, so the
    mean over the landmarks has an interval, and the answer rests on that.

    Parameters
    ----------
    scores : score, list or dict
        As in `evaluate`. Beside a marker `x` of the visits, they may use `first_x` and `change_x`.
    horizons : float, str or list
        The times by which risk is predicted, counted from each landmark.
    at : float, str or list
        The landmarks (at most 100), in the cohort's unit of time or as text such as `"2y"`.
    age_column : str, optional
        A column of the cohort with the age at time 0 in years, which then moves with the landmark.
        A model's `time_scale` always does.
    measures : str or list of str, optional
        Any of `concordance`, `calibration` and `net_benefit`, beside the AUC and the Brier score.
    thresholds : float or list of float, optional
        The risks at which net benefit is reported.
    estimators : {"completed", "classical"}, default "completed"
        The default estimators, or those of the R packages, as in `evaluate`.
    method : {"completed", "conditional", "nne", "km", "ipcw"}, optional
        The estimator of the AUC, in place of that of `estimators`.
    span : float, optional
        That method's window, as in `roc`.
    censoring : str, optional
        A formula for a Cox model of censoring, as in `evaluate`.
    inference : {"bootstrap", "none"}, default "bootstrap"
        Whether there are intervals. Influence functions are refused.
    validation : {"apparent", "optimism", "cv", "jackknife"} or list, optional
        As in `evaluate`. The default is `"optimism"`, or `"cv"` at a landmark where a model
        overfits.
    interval : {"adjusted", "wald", "percentile"}, optional
        As in `evaluate`.

    Returns
    -------
    LandmarkResult
        `.table()` has each estimate with its `landmark`, `.summary()` the means over the landmarks,
        and `.claims()` the verdicts. The twin of a score `s` is named `s, first values`.

    Raises
    ------
    InputError
        If the visits cannot be matched or read without a guess, or no landmark has an event and
        follow-up to a horizon. A single such landmark is left out, with a warning.

    See Also
    --------
    Cohort.landmark : The cohort at one landmark, for any other analysis.

    Examples
    --------
    >>> import survmark as sm
    >>> visits = sm.load_dataset("pbcseq")
    >>> outcome = {"time": "futime", "event": "status", "event_values": [1, 2]}
    >>> cohort = sm.Cohort(visits, **outcome, time_unit="days", where="day == 0")
    >>> how = {"visits": visits, "id": "id", "time": "day", "n_resamples": 100, "rng": 1}
    >>> result = sm.landmarks(cohort, "bili", "3y", at=["1y", "3y", "5y"], **how)
    >>> result.claims()[["score", "reference", "measure", "finding"]]
      score           reference    measure finding
    0  bili  bili, first values  delta_auc  better
    """
    check_cohort(cohort)
    if interval is None:
        interval = "wald" if estimators == "classical" else "adjusted"
    options, linking = Options.of(locals(), "optimism"), VisitSettings.of(locals())
    options = options.beside_apparent(*options.validation)
    if options.inference == "influence":
        raise InputError(
            "landmarks has no inference='influence', since the mean over the landmarks gets its "
            "interval from shared resamples. Use inference='bootstrap'."
        )
    wanted = _measures(measures, thresholds)
    chosen = Estimators.of(estimators, (), method, span, None, controls, censoring=bool(censoring))
    # The landmarks are compared at the same thresholds, whatever the risk at each.
    chosen = replace(chosen, thresholds=parse_thresholds(thresholds) or USUAL_THRESHOLDS)
    times = parse_horizons(at, cohort.time_unit, "at")
    if times.size > MAX_LANDMARKS:
        raise InputError(f"at has {times.size:,} landmarks; the limit is {MAX_LANDMARKS}.")
    ahead, named = parse_horizons(horizons, cohort.time_unit), name_scores(scores)
    with collect_warnings() as warnings:
        history = cohort.with_visits(visits, _with_time_scale(linking, cohort, named))
        typed = as_typed(as_tuple(at), times) | as_typed(as_tuple(horizons), ahead)
        typed |= as_typed([max_age], np.array([history.max_age]))
        study = _Study.of(cohort, history, named, np.sort(times), ahead, typed, options, censoring)
        found, notes = study.run(wanted, chosen)
    findings, means = find(
        found, cohort, study.twins, history, study.markers, typed, options, warnings, notes
    )
    return LandmarkResult(tuple(found), findings, means, tuple(warnings), tuple(notes))


@dataclass(frozen=True, eq=False)
class _Study:
    """What is the same at every landmark."""

    cohort: Cohort
    visits: Visits
    scores: dict[str, Score]
    """The caller's."""
    twins: dict[str, str]
    """By the name of a score, that of its twin, which may be one of the caller's."""
    columns: list[str]
    markers: list[str]
    """Those of the visits that the columns come from."""
    times: Floats
    horizons: Floats
    typed: Mapping[float, str]
    """In words, the times that were given with a unit."""
    options: Options
    censoring: str | None

    @classmethod
    def of(
        cls,
        cohort: Cohort,
        visits: Visits,
        named: Mapping[str, Score],
        times: Floats,
        horizons: Floats,
        typed: Mapping[float, str],
        options: Options,
        censoring: str | None,
    ) -> "_Study":
        """Find the columns that are needed, check them, and name the twins."""
        own = list(dict.fromkeys([*cohort.data.columns, *visits.markers]))
        made = [prefix + name for name in visits.markers for prefix in (FIRST, CHANGE)]
        names = pd.DataFrame(columns=list(dict.fromkeys([*own, *made])))
        scores = {name: _spelled(score, cohort, names, own) for name, score in named.items()}
        columns = [name for score in scores.values() for name in columns_of(score)]
        columns += [name for name in (options.by, options.leave_out) if isinstance(name, str)]
        columns += Formula(censoring or "1").columns
        columns += options.impute.auxiliary_columns if options.impute else ()
        columns = list(dict.fromkeys(column_name(names, name) for name in columns))
        if used := set(cohort.outcome_columns).intersection(columns):
            raise InputError(f"{min(used)!r} is the outcome itself, which no landmark knows yet.")
        markers = list(dict.fromkeys(filter(None, map(visits.marker_of, columns))))
        visits.check(markers, times[-1], cohort.accept)
        recoded = {name for score in scores.values() for name in score.recoded_columns}
        cohort.guard(n for n in columns if not visits.marker_of(n) and n not in recoded)
        study = cls(
            cohort, visits, scores, {}, columns, markers, times, horizons, typed, options, censoring
        )
        for name, score in scores.items():
            if isinstance(score, FittedModel) and has_seen(score, cohort, visits):
                warn(
                    f"The model {name!r} was fitted on these subjects, so this is no external "
                    "validation: it is refitted at each landmark."
                )
                scores[name] = score.model
        study.twins.update(study._name_twins())
        return study

    def run(self, measures: list[str], chosen: Estimators) -> tuple[list[Landmark], list[str]]:
        """Every landmark that can be analysed, and the notes. Warnings name their landmarks."""
        cohort = self.cohort
        known = cohort.sampled & ~np.logical_or.reduce([*cohort.outcome_gaps().values()])
        drawn = self.visits.rank if cohort.cluster is None else cohort.cluster
        found, warnings, notes = [], dict[str, list[float]](), dict[str, list[float]]()
        for time in self.times.tolist():
            with collect_warnings(quiet=True) as messages:
                try:
                    one = self._at(time, Units.of(drawn, known), measures, chosen)
                except InputError as error:
                    raise InputError(f"{self._where([time])}: {error}") from None
            for message in messages:
                warnings.setdefault(message, []).append(time)
            if one is not None:
                found.append(one)
                for note in one.run.notes:
                    notes.setdefault(note, []).append(time)
        texts = [f"{self._where(times)}: {text}" for text, times in warnings.items()]
        if not found:
            raise InputError("\n".join(["No landmark can be analysed.", *texts[:5]]))
        for text in texts:
            warn(text)
        texts = [f"{self._where(times)}: {text}" for text, times in notes.items()]
        return found, [*self._notes_on_changes(), *texts]

    def _notes_on_changes(self) -> Iterator[str]:
        for name in self.twins:
            used = set(columns_of(self.scores[name]))
            for marker in self._markers_of(self.scores[name]):
                if used.isdisjoint((marker, FIRST + marker)):
                    yield (
                        f"{name!r} has the change in {marker!r} but not its level, and is set "
                        f"against the first value. To see what the change adds, also give it "
                        f"{FIRST + marker!r}."
                    )

    def _at(
        self, time: float, units: Units, measures: list[str], chosen: Estimators
    ) -> Landmark | None:
        """The evaluation at one landmark; None, with a warning, if it has too few subjects."""
        known = self.visits.known_at(time, self.markers)
        cohort, rows = self.cohort.restarted(time, known, self.visits, checked=True)
        if lacking := [name for name in self.columns if name not in cohort.data.columns]:
            raise InputError(
                f"There is no {lacking[0]!r}, since a change needs plain numbers. For cells beyond "
                "a detection limit, give beyond_limit='limit'. Or use the first and latest values."
            )
        horizons, is_small = self._usable_horizons(cohort)
        if not horizons:
            return None
        options = self.options
        if callable(options.progress):
            options = replace(options, progress=partial(_report, options.progress, time))
        try:
            setup = Setup(
                cohort, self._scores_at(cohort), horizons, options,
                censoring=self.censoring, units=units.take(rows),
            )  # fmt: skip
        except InputError as error:
            if not is_small:
                raise
            warn(f"There are too few subjects or events, so it is left out. {error}")
            return None
        tasks = [task for name in measures for task in CATALOGUE[name].tasks(setup, chosen)]
        tasks = [
            task if {*task.scores} <= self.scores.keys() else replace(task, reference="")
            for task in tasks
        ]
        setup.refuse_too_large(tasks * self.times.size)
        run = setup.run(tasks, pairs=self.twins.items())
        for horizon in (h for h in horizons if not has_enough(setup.sample, h)):
            warn(
                f"Too few subjects have the event in the next {self._when(horizon)}, or are "
                f"followed that long, for a firm figure: it takes {FEWEST_SUBJECTS} of each."
            )
        used = rows[setup.sample.rows]
        changing = {name for score in self.twins for name in self._markers_of(self.scores[score])}
        again = [own[used] for name, own in known.measured_again.items() if name in changing]
        ages = np.fmax.reduce([np.full(used.size, np.nan), *(a[used] for a in known.ages.values())])
        return Landmark(
            time,
            setup,
            chosen,
            run,
            int(np.count_nonzero(np.logical_or.reduce(again))),
            float(np.median(ages[~np.isnan(ages)])) if (~np.isnan(ages)).any() else np.nan,
        )

    def _usable_horizons(self, cohort: Cohort) -> tuple[list[float], bool]:
        """Those with an event before them and follow-up to them, and whether any has few."""
        used = cohort.sampled & ~np.logical_or.reduce([*cohort.outcome_gaps().values()])
        for name in self.columns:
            gaps = missing_rows(cohort.data, name)
            if used.any() and gaps[used].all():
                warn(f"Nobody has a value of {name!r} to use, so it is left out.")
                return [], True
            used &= ~gaps | bool(self.options.impute)
        time, status, usable, fewest = cohort.time[used], cohort.status[used], [], np.inf
        for horizon in self.horizons.tolist():
            by_then = time <= latest_tie(horizon)
            reached = time >= earliest_cut(horizon, cohort.time_unit)
            counts = (by_then & (status == 1)).sum(), (~by_then | (reached & (status == 0))).sum()
            if min(counts):
                usable.append(horizon)
                fewest = min(fewest, *counts)
            else:
                lack = "Nobody is followed for" if counts[1] == 0 else "There is no event in"
                warn(f"{lack} the next {self._when(horizon)}, so it is left out for that horizon.")
        return usable, fewest < FEWEST_SUBJECTS

    def _scores_at(self, cohort: Cohort) -> dict[str, Score]:
        """The scores and their twins. Where nothing has changed yet, the two are one."""
        data, scores = cohort.data, {}
        for name, score in self.scores.items():
            scores[name] = score
            if name not in self.twins:
                continue
            markers, used = self._markers_of(score), set(columns_of(score))
            changed = [own for own in markers if not data[own].equals(data[FIRST + own])]
            twice = [own for own in markers if used & {FIRST + own, CHANGE + own}]
            twin = self.scores.get(self.twins[name]) or first_value_twin(
                score, list(dict.fromkeys([*changed, *twice]))
            )
            if not (changed or isinstance(twin, OnFirstValues)):
                scores[name] = twin
            if self.twins[name] not in self.scores:
                scores[self.twins[name]] = twin
        return scores

    def _markers_of(self, score: Score) -> list[str]:
        """The markers of which it uses more than the first value."""
        pairs = ((name, self.visits.marker_of(name)) for name in columns_of(score))
        return list(dict.fromkeys(own for name, own in pairs if own and name != FIRST + own))

    def _name_twins(self) -> Iterator[tuple[str, str]]:
        if 2 * len(self.scores) > MAX_SCORES:
            raise InputError(
                f"scores has {len(self.scores)} entries; the limit is 50 at landmarks."
            )
        if self.options.reference is not None:
            check_choice("reference", self.options.reference, self.scores)
        is_constant = partial(self.visits.is_constant, landmark=self.times[-1])
        for name, score in self.scores.items():
            markers = [own for own in self._markers_of(score) if not is_constant(own)]
            if _is_same(twin := first_value_twin(score, markers), score):
                continue
            imputes = self.options.impute or self.cohort.beyond_limit == "impute"
            if imputes and isinstance(twin, OnFirstValues):
                raise InputError(
                    f"Imputation does not work at landmarks with {name!r}, whose terms cannot be "
                    "rewritten for the first values. Leave it out, or give the score as Published."
                )
            given = [other for other, own in self.scores.items() if _is_same(own, twin)]
            if not given and f"{name}, first values" in self.scores:
                raise InputError(f"'{name}, first values' is the name of a twin. Choose another.")
            yield name, given[0] if given else f"{name}, first values"

    def _when(self, time: float) -> str:
        return self.typed.get(time) or format_time(time, self.cohort.time_unit).removeprefix(
            "time "
        )

    def _where(self, times: list[float]) -> str:
        if len(times) == self.times.size > 1:
            return "At every landmark"
        return f"At the landmark{'s' * (len(times) > 1)} {listing(map(self._when, times), 12)}"


def _measures(measures: object, thresholds: object) -> list[str]:
    wanted = list(dict.fromkeys(["auc", "brier", *as_tuple(measures)]))
    for name in wanted:
        if name in [*CATALOGUE] and name not in MEASURES:
            raise InputError(
                f"landmarks has no measure {name!r}. For that, give evaluate one landmark at a "
                "time, from cohort.landmark."
            )
        check_choice("A name in measures", name, MEASURES)
    return wanted + ["net_benefit"] * (thresholds is not None and "net_benefit" not in wanted)


def _with_time_scale(
    settings: VisitSettings, cohort: Cohort, scores: Mapping[str, Score]
) -> VisitSettings:
    """With the models' `time_scale` as the column of ages."""
    given = filter(None, [settings.age_column, *map(time_scale_of, scores.values())])
    names = sorted({find_column(cohort.data, name) or name for name in given})
    if len(names) > 1:
        raise InputError(
            f"age_column and time_scale name {names[0]!r} and {names[1]!r}, but one column of ages "
            "moves with the landmark. Use the same one."
        )
    return replace(settings, age_column=names[0]) if names else settings


def _spelled(score: Score, cohort: Cohort, names: pd.DataFrame, own: list[str]) -> Score:
    """The score in the spelling of `names`. A panel's patterns match only the tables' `own`."""
    if isinstance(score, Model):
        Formula(score.formula).check(names)
    score = score.spelled_for(cohort.with_data(names))
    if not isinstance(score, LassoCox):
        return score
    markers, taken = [], columns_in_a_role(cohort) | set(score.columns)
    for text in as_tuple(score.markers):
        is_made = text.startswith((FIRST, CHANGE))
        frame = names if is_made else pd.DataFrame(columns=own)
        markers += expand_patterns(frame, [text], taken, "markers")
    return replace(score, markers=markers)


def _is_same(one: Score, other: Score) -> bool:
    if isinstance(one, Marker) and isinstance(other, Marker) and one.columns:
        return (one.columns, one.direction) == (other.columns, other.direction)
    return one is other or (isinstance(one, Model) and one == other)


def _report(
    progress: Callable[[str, int, int], object], time: float, stage: str, done: int, total: int
) -> None:
    progress(f"{stage}, landmark {time:g}", done, total)
