"""The start that all analyses share: scores named, rows chosen, models fitted."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from survmark.analyses.arguments import Horizons, Scores, name_scores
from survmark.analyses.entry_checks import dependence_notes
from survmark.arguments import one_or_many
from survmark.arrays import Flags, Floats
from survmark.data.cohort import Cohort
from survmark.data.columns import categories, column_name
from survmark.data.early_risk_sets import warn_of_thin_risk_sets
from survmark.data.entry import refuse_entry
from survmark.data.formulas.formula import Formula
from survmark.data.horizons import MAX_HORIZONS, as_typed, parse_horizons
from survmark.data.prediction import Prediction
from survmark.data.resampling import Resampling, Split, Units
from survmark.data.sample import Sample, check_cohort
from survmark.data.small_groups import FEWEST_IN_A_MEAN, merge_small
from survmark.errors import InputError, warn
from survmark.findings.rows import main_horizon
from survmark.inference.centres import find_centres
from survmark.inference.engine import Run, refuse_too_large, run_plan
from survmark.inference.overfitting import has_no_interval, is_learner, memorising, overfits
from survmark.inference.plan import EVERYONE, Plan, Subset, Task
from survmark.measures.censoring import CensoringModel
from survmark.measures.measure import Measure
from survmark.measures.outcomes import Outcomes, Weights
from survmark.models.imputation.imputation import Imputation
from survmark.models.lasso.fitter import lasso_of
from survmark.models.lasso.model import LassoCox
from survmark.models.nested import Nesting, find_nestings
from survmark.models.score import Predictor, gaps_of, imputable_columns
from survmark.options import Impute, Options

MAX_GROUPS = 50
_PANEL_FOLDS = 25


class Setup:
    """Scores bound to one common set of rows. `horizons=None` means the whole follow-up."""

    def __init__(
        self,
        cohort: Cohort,
        scores: Scores,
        horizons: Horizons | None,
        options: Options,
        *,
        censoring: str | None = None,
        whole_follow_up: bool = False,
        units: Units | None = None,
    ) -> None:
        check_cohort(cohort)
        self.options, self.censoring = options, censoring
        self.scores = {name: s.spelled_for(cohort) for name, s in name_scores(scores).items()}
        self.reference = next(iter(self.scores)) if options.reference is None else options.reference
        if self.reference not in self.scores:
            raise InputError(
                f"reference is {self.reference!r}, but must name a score: "
                f"{', '.join(map(repr, self.scores))}."
            )
        self.horizons, self.typed_horizons = np.array([np.inf]), dict[float, str]()
        if horizons is not None or not whole_follow_up:
            given = list(islice(one_or_many(horizons), MAX_HORIZONS + 1))
            self.horizons = parse_horizons(given, cohort.time_unit)
            self.typed_horizons = as_typed(given, self.horizons)
        self.sample = self._select(cohort)
        self.resampling = Resampling(self.sample, options.seed, units)
        timed = self.horizons[self.horizons < np.inf]
        self.sample.check_horizons(timed)
        self.imputation: Imputation | None = None
        self.predictors = self._prepare(timed)
        self.groups = self._groups()
        self.censoring_model = None
        if censoring is not None:
            self.censoring_model = CensoringModel(Formula(censoring), self.sample)
        if options.adapts and self.overfitted and self.sample.n_events() > 1:
            self.options = options.beside_apparent("cv")
        if options.usual_folds:
            folds, repeats = self._usual_folds()
            self.options = replace(self.options, folds=folds, repeats=repeats)

    @property
    def fitted(self) -> list[str]:
        """The scores that are fitted on these subjects."""
        return [name for name, predictor in self.predictors.items() if predictor.refits]

    @cached_property
    def overfitted(self) -> list[str]:
        """The scores that only held-out subjects can judge."""
        return [name for name in self.fitted if overfits(self.predictors[name], self.sample)]

    @property
    def with_risks(self) -> list[str]:
        """The scores that predict probabilities."""
        return [name for name, predictor in self.predictors.items() if predictor.has_risk]

    @property
    def risk_reference(self) -> str:
        """The reference for measures of risk: the first score with risks, if its own has none."""
        return self.reference if self.reference in self.with_risks else self.with_risks[0]

    @cached_property
    def nestings(self) -> list[Nesting]:
        """The pairs of models of which one adds terms to the other."""
        found = find_nestings(self.predictors, self.risk_reference) if self.with_risks else []
        return [replace(one, centres=self.tested_within) for one in found]

    @property
    def tested_within(self) -> str | None:
        """The column of the centres, unless they are the clusters, which tests allow for anyway."""
        if self.centres is None or len(self.centres) == self.resampling.n_units:
            return None
        return str(self.options.leave_out)

    @cached_property
    def centres(self) -> Split | None:
        """The groups of `leave_out`, if each is measured on its own."""
        return find_centres(self.resampling, self.options, self.horizons.max())

    @cached_property
    def panel_pairs(self) -> list[tuple[str, str]]:
        """Each panel that is fitted here, with the model of its clinical terms alone."""
        models = {name: getattr(self.predictors[name], "model", None) for name in self.fitted}
        return [
            (new, old)
            for new, panel in models.items()
            for old, model in models.items()
            if isinstance(panel, LassoCox) and panel.adds_to(model)
        ]

    def require_risks(self, analysis: str) -> None:
        """Refuse a bare marker."""
        for name in self.scores:
            if name not in self.with_risks:
                raise InputError(
                    f"{analysis} needs predicted risks, but {name!r} is a marker, which only "
                    "ranks. Use Cox on it to get risks, or Risk if it holds probabilities."
                )

    def tasks(self, measure: Measure) -> list[Task]:
        """The measure for each score that it suits, at each horizon."""
        names = self.with_risks if measure.needs_risk else list(self.scores)
        if not names:
            return []
        reference = self.risk_reference if measure.needs_risk else self.reference
        times = self.horizons.tolist()
        if measure.n_scores == 0:
            return [Task(measure, time, ()) for time in times]
        if measure.n_scores == 1:
            return [Task(measure, time, (name,), reference) for name in names for time in times]
        others = [name for name in names if name != reference]
        return [Task(measure, time, (name, reference)) for name in others for time in times]

    def at_first_horizon(self) -> "Setup":
        """The same scores and rows, at one horizon."""
        setup = copy(self)
        setup.horizons = self.horizons[:1]
        return setup

    def refuse_too_large(self, tasks: list[Task]) -> None:
        """Refuse tasks whose intervals would not fit in memory."""
        refuse_too_large(tasks, 1 + len(self.groups), len(self.sample), self.options)

    def run(
        self, tasks: list[Task], *, bands: bool = False, pairs: Iterable[tuple[str, str]] = ()
    ) -> Run:
        """Estimate the tasks from one set of resamples, with the differences of further `pairs`."""
        self.refuse_too_large(tasks)
        entry_notes = [] if self.sample.entry is None else self._check_entry(tasks)
        everyone = Subset(self.sample, self.censoring_model)
        subsets = {EVERYONE: everyone} | {g: everyone.where(m) for g, m in self.groups.items()}
        plan = Plan(
            subsets, self.predictors, tasks, self.resampling, self.options, pairs, self.imputation
        )
        run = run_plan(plan, bands=bands)
        overfitted = [name for name in self.fitted if is_learner(self.predictors[name])]
        if self.options.adapts and "cv" in self.options.validation:
            overfitted = self.overfitted
        estimates = run.estimates
        withheld = [has_no_interval(row, self.predictors, overfitted) for row in estimates.rows]
        if any(withheld):
            estimates = estimates.blank(np.array(withheld), keep=["estimate"])
        return replace(run, estimates=estimates, notes=(*entry_notes, *run.notes))

    def outcomes(self, horizon: float, *judged: str, without: Collection[str] = ()) -> Outcomes:
        """All the rows used, seen from a horizon, to judge some scores. `without` are not used.

        Its block has a row for each imputation.
        """
        ones = np.ones((self.imputation.m if self.imputation else 1, len(self.sample)))
        weights = Weights(self.sample, ones, len(self.sample), self.censoring_model)
        left_out = memorising(self.predictors, self.sample).difference(judged).union(without)
        scores = [self.prediction(name, horizon) for name in self.scores if name not in left_out]
        return Outcomes(weights, horizon, scores)

    def prediction(self, name: str, horizon: float) -> Prediction:
        """A score's prediction from all the rows used."""
        return self.predictors[name].apparent.at(horizon)

    def _usual_folds(self) -> tuple[int, int]:
        """The folds and repeats of cross-validation, where the caller gave no `folds`."""
        options, sample, n_units = self.options, self.sample, self.resampling.n_units
        folds, repeats = options.folds, options.repeats
        if options.adapts and "cv" in options.validation:
            folds = min(folds, sample.n_events())
        if sample.cluster is not None and n_units <= options.folds:
            # Each cluster is a fold of its own, which a repeat would not change.
            return min(folds, n_units), repeats if self.imputation else 1
        most = min(_PANEL_FOLDS, sample.n_events(self.horizons.min()) // 2, n_units - 1)
        if options.usual_repeats and most > folds and any(map(lasso_of, self.predictors.values())):
            # A panel learns so fast that nine tenths of the subjects would understate its gain.
            return most, -(-folds * repeats // most)
        return folds, repeats

    def _check_entry(self, tasks: list[Task]) -> list[str]:
        """Refuse a measure that cannot take late entry, and check what the others assume."""
        sample, span = self.sample, (self.horizons.min(), self.horizons.max())
        for measure in (task.measure for task in tasks if not task.measure.takes_entry):
            name = f"The measure {measure.quantities()[0].measure!r}"
            refuse_entry(name, sample.cohort.entry_name, "Use another measure.")
        groups = dict(self.groups)
        if self.centres is not None:
            groups |= {name: self.centres.set_of == k for k, name in enumerate(self.centres.names)}
        warn_of_thin_risk_sets(sample, span)
        for name, members in groups.items():
            warn_of_thin_risk_sets(sample.take(np.flatnonzero(members)), span, f" of {name!r}")
        horizon = main_horizon(tuple(self.horizons.tolist()))
        predictions = {name: self.prediction(name, horizon) for name in self.scores}
        allowed_for = any(q.method == "completed" for q in tasks[0].measure.quantities())
        return dependence_notes(sample, predictions, horizon, allowed_for=allowed_for)

    def _select(self, cohort: Cohort) -> Sample:
        given = {name: score.check(cohort) for name, score in self.scores.items()}
        options, others = self.options, list[str]()
        if self.censoring is not None:
            Formula(self.censoring).check(cohort.data)
            others += Formula(self.censoring).columns
        others += [name for name in (options.by, options.leave_out) if isinstance(name, str)]
        others = [column_name(cohort.data, name) for name in others]
        imputable = imputable_columns(cohort, self.scores.values(), options.impute)
        imputable = [name for name in imputable if name not in others]
        modelled = [
            c for score in self.scores.values() if not score.takes_limits for c in score.columns
        ]
        markers = (c for score in self.scores.values() if score.takes_limits for c in score.columns)
        ranked = set(markers) - {column_name(cohort.data, name) for name in [*modelled, *others]}
        arrays = {name: values for name, values in given.items() if values is not None}
        columns = [*(name for score in self.scores.values() for name in score.columns), *others]
        recoded = Counter(name for score in self.scores.values() for name in score.recoded_columns)
        unchecked = {name for name, count in recoded.items() if count == columns.count(name)}
        for name in (name for name in arrays if options.impute and np.isnan(arrays[name]).any()):
            if not self.scores[name].drops_gaps:
                raise InputError(
                    f"The score {name!r} is an array with gaps, but impute fills only columns. "
                    "Put it in the cohort's table."
                )
        sample = Sample.select(
            cohort.with_limits_read(ranked),
            columns,
            arrays,
            for_resampling=options.resamples
            or bool(options.impute)
            or cohort.beyond_limit == "impute",
            keep_gaps=imputable if options.impute else (),
            imputing=imputable,
            ranked=ranked,
            unchecked=unchecked,
        )
        if len(sample) < (n_sampled := int(cohort.sampled.sum())) / 2:
            worst = max(sample.missing, key=sample.missing.__getitem__)
            warn(
                f"Only {len(sample):,} of {n_sampled:,} rows are complete, mostly because of "
                f"{worst!r}. The results may not hold for the whole cohort."
                + " Consider impute=True (--impute)."
                * (options.impute is None and sample.entry is None)
            )
        return sample

    def _prepare(self, horizons: Floats) -> dict[str, Predictor]:
        """Bind the scores without gaps, and then impute for the others."""
        predictors = {}
        for name, score in self.scores.items():
            if not gaps_of(score, self.sample):
                with self._naming(name):
                    predictors[name] = score.prepare(self.sample)
        if len(predictors) < len(self.scores):
            groups = [c for c in (self.options.by, self.options.leave_out) if isinstance(c, str)]
            settings = self.options.impute or Impute()
            self.imputation = Imputation(self.resampling, settings, self.scores, predictors, groups)
            predictors |= self.imputation.predictors
        for name, predictor in predictors.items():
            with self._naming(name):
                predictor.check_horizons(horizons)
        return {name: predictors[name] for name in self.scores}

    @contextmanager
    def _naming(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if len(self.scores) == 1:
                raise
            raise InputError(f"In the score {name!r}: {error}") from None

    def _groups(self) -> dict[str, Flags]:
        if (by := self.options.by) is None:
            return {}
        codes, levels = categories(self.sample.cohort.data, by, self.sample.rows)
        if len(levels) > MAX_GROUPS:
            raise InputError(
                f"by names {by!r}, which has {len(levels)} levels; the limit is {MAX_GROUPS}."
            )
        groups = {}
        for members in merge_small(np.bincount(codes), FEWEST_IN_A_MEAN if self.with_risks else 1):
            name = " or ".join(levels[code] for code in members)
            groups[name] = np.isin(codes, members)
            if len(members) > 1:
                warn(
                    f"The subgroup {name!r} joins levels of {by!r}, since the figures of a level "
                    f"with under {FEWEST_IN_A_MEAN} subjects would give their risks away."
                )
        return groups


def point_only(tasks: list[Task]) -> list[Task]:
    """The tasks, without intervals or validation."""
    return [replace(task, point_only=True) for task in tasks]
