"""Each variable's ratio on its own, beside the one that is adjusted for the others."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from survmark.analyses.setup import Setup
from survmark.analyses.tables.variables import (
    Level,
    Steps,
    Variable,
    completed,
    variables_of,
    with_cohort,
)
from survmark.data.formulas.design import Design
from survmark.data.formulas.formula import Formula
from survmark.data.recoding import recoded_as_fitted
from survmark.data.round_numbers import FEWEST_SHARING, roundest
from survmark.errors import InputError, collect_warnings
from survmark.findings.marker import Ratio, RatioRow, Ratios, Source
from survmark.models.cox.model import Cox
from survmark.models.fine_gray import FineGray
from survmark.models.imputation.pooling import rubin
from survmark.models.published import AppliedEquation
from survmark.models.regression.effects import Effects, Profile
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Summary
from survmark.models.regression.fitted import FittedModel
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import Model
from survmark.models.regression.withholding import rare_groups
from survmark.models.updated import SCORE, Updated
from survmark.time_units import format_time

MOST_VARIABLES, MOST_MARKERS = 30, 10
_MOST_CONDITIONS = 10
_EVENTS_TO_REFIT = 5  # for each coefficient


class Condition(NamedTuple):
    """For whom, and when, a ratio holds."""

    words: str
    profile: Profile
    time: float | None = None


class _OriginalScore(Variable):
    """The score that an update builds on, which is no column of the table."""

    @property
    def label(self) -> str:
        return "Original score"

    @cached_property
    def steps(self) -> Steps:
        return Steps([self.at(0.0), self.at(1.0)], 0, "per increase of 1")


class ModelRatios:
    """The ratios of one score that is a regression. A model held fixed is also refitted here.

    Attributes:
        own: The model's own effects; None for a published score that gives no risks.
        ratio: What they are called.
    """

    def __init__(self, setup: Setup, name: str, model: FittedModel | None, horizon: float) -> None:
        self.setup, self.name, self.model, self._horizon = setup, name, model, horizon
        self._predictor = predictor = setup.predictors[name]
        self.held_fixed, self.own = not predictor.refits, model.contrasts if model else None
        self.ratio = str(model.model.ratio if model else Cox.ratio)
        self.sample = predictor.sample if isinstance(predictor, Fitter) else setup.sample
        if isinstance(predictor, AppliedEquation):
            self.design = design = predictor.design
            weights = np.array(predictor.published.parts.weights)
            summary = Summary(design.names, weights, np.full((weights.size,) * 2, np.nan), None)
            self.own = Effects(design, summary, 0) if predictor.has_risk else None
            return
        assert model is not None
        self.design = model.contrasts.design
        if self.held_fixed:
            self.sample = with_cohort(self.sample, model.recoded(self.sample.cohort))
            if isinstance(model.model, Updated):  # its equation is in the table's own columns
                self.own = _whole_equation(model)
                self.design = self.own.design

    @classmethod
    def of(
        cls, setup: Setup, name: str, models: Mapping[str, FittedModel], horizon: float
    ) -> "ModelRatios | None":
        """Nothing if the score has no ratios."""
        model, is_published = models.get(name), isinstance(setup.predictors[name], AppliedEquation)
        if is_published or (model is not None and model.model.ratio):
            return cls(setup, name, model, horizon)
        return None

    @cached_property
    def variables(self) -> list[Variable]:
        """Those that have a coefficient for the event."""
        found = [
            _OriginalScore(**vars(one)) if one.columns == (SCORE,) else one
            for one in variables_of(self.design, self.sample)
        ]
        if (own := self.own) is None:
            return found
        return [one for one in found if own.rows(own.reading(one.columns)).any()]

    @cached_property
    def adjusted(self) -> Effects | None:
        """The effects of all the terms together on these subjects, if they can be estimated."""
        if not self.held_fixed:
            return self.own
        if self.design.markers or self.sample.n_events() < _EVENTS_TO_REFIT * len(
            self.design.names
        ):
            return None
        return self._fit(self.design.formula.terms, stratified=True)

    def is_withheld(self, variable: Variable) -> bool:
        """Whether its ratios would tell of too few subjects."""
        return not self._withheld.isdisjoint(variable.columns)

    def conditions(self, variable: Variable, most: int = _MOST_CONDITIONS) -> list[Condition]:
        """Values of the variables that it interacts with, and times if its effect varies."""
        effects = self.own or self.adjusted
        names = set(effects.partners(variable.columns) if effects else ())
        partners = [one for one in variables_of(self.design, self.sample) if names & {*one.columns}]
        choices = [one.conditions[:most] for one in partners]
        for k in reversed(range(len(partners))):
            if prod(map(len, choices)) > most:
                choices[k] = [partners[k].usual]
        found = []
        for levels in product(*choices):
            parts = (f"{v.label} is {at.words}" for v, at in zip(partners, levels, strict=True))
            profile = {key: value for one in levels for key, value in one.profile.items()}
            found.append(Condition(f"if {' and '.join(parts)}" * bool(levels), profile))
        return [
            Condition(", ".join(filter(None, [one.words, when.words])), one.profile, when.time)
            for one, when in product(found, self._times(variable))
        ]

    def ratio_of(
        self, effects: Effects, variable: Variable, level: Level, given: Condition
    ) -> Ratio:
        """Of one of the variable's levels against its reference."""
        levels, reference, _ = variable.steps
        one, other = ({**given.profile, **at.profile} for at in (level, levels[reference]))
        confidence = self.setup.options.confidence_level
        *ends, p_value = effects.contrast(variable.columns, one, other, confidence, given.time)
        with np.errstate(over="ignore"):
            return Ratio._make([*np.exp(ends).tolist(), p_value])

    def table(self, first: Sequence[str] = ()) -> Ratios | None:
        """With room for the variable that has the columns `first`, however many there are."""
        allowed = [one for one in self.variables if not self.is_withheld(one)]
        markers = set(self.design.markers)
        shown = [one for one in allowed if one.columns[0] not in markers][:MOST_VARIABLES]
        shown += [one for one in allowed if one.columns[0] in markers][:MOST_MARKERS]
        shown += [one for one in allowed if one not in shown and {*one.columns} & {*first}]
        rows = [row for one in shown for row in self._rows(one)]
        rows += self._interactions(shown)
        if not rows:
            return None
        sources: list[Source] = ["original", "unadjusted", "adjusted"]
        fitted, encoding = self.adjusted, self.model.encoding if self.model else None
        label = self.sample.cohort.label
        return Ratios(
            self.name,
            self.ratio,
            [source for source in sources if any(source in row.cells for row in rows)],
            rows,
            self.held_fixed,
            robust=bool(fitted and fitted.summary.robust),
            pooled=bool(fitted and fitted.summary.pooling),
            searched=bool(fitted and max(fitted.summary.alternatives or [1]) > 1),
            shrunken=bool(self.own and (self.own.penalised or self.own.summary.shrinkage)),
            curved=any(one.is_curved and not one.steps.unit for one in shown),
            interacts=any(len(term) > 1 for term in self.design.formula.factors),
            strata=label(encoding.strata) if encoding and encoding.strata else None,
            time_scale=label(encoding.age.column) if encoding and encoding.age else None,
            n_left_out=len(allowed) - len(shown),
            n_withheld=len(self.variables) - len(allowed),
        )

    @property
    def is_alone(self) -> bool:
        """Whether the model has one variable, and nothing else that it allows for."""
        others = self.design.formula.offsets or (self.model and self.model.encoding.strata)
        return len(self.variables) == 1 and not others

    def _rows(self, variable: Variable) -> Iterator[RatioRow]:
        """The variable's joint test and its ratios: overall, and then under each condition."""
        found: dict[Source, Effects | None] = {
            "original": self.own if self.held_fixed else None,
            "unadjusted": self._unadjusted(variable),
            "adjusted": None if self._is_its_own_unadjusted else self.adjusted,
        }
        sources = {source: effects for source, effects in found.items() if effects}
        (levels, reference, unit), label = variable.steps, variable.label
        if self.own and not set(variable.columns).isdisjoint(self.own.inherited):
            label += ", beyond the original score"
        by_words: dict[str, dict[Source, Condition]] = {}
        for source in sorted(sources, key=lambda source: source != "unadjusted"):
            for one in (self._times if source == "unadjusted" else self.conditions)(variable):
                by_words.setdefault(one.words, {})[source] = one
        is_single = len(levels) == 2 and list(by_words) == [""] and not variable.is_curved
        if not is_single:
            tests = {
                source: Ratio(p_value=one.test(one.rows(one.reading(variable.columns))).p_value)
                for source, one in sources.items()
            }
            yield RatioRow(label, "", "test", tests)
        for words, conditions in by_words.items():
            for k, level in enumerate(levels):
                if k == reference:
                    if not (unit or words):
                        ones = dict.fromkeys(conditions, Ratio(1.0))
                        yield RatioRow(label, level.words, "reference", ones)
                    continue
                cells = {
                    source: self.ratio_of(sources[source], variable, level, given)
                    for source, given in conditions.items()
                }
                if not is_single:
                    cells = {source: one._replace(p_value=np.nan) for source, one in cells.items()}
                against = f" against {levels[reference].words}" * bool(words)
                text = ", ".join(filter(None, [unit or level.words + against, words]))
                yield RatioRow(label, text, "ratio", cells)

    def _interactions(self, shown: Sequence[Variable]) -> Iterator[RatioRow]:
        """A test for each set of variables that interact, with the wider interactions of them."""
        if (effects := self.adjusted) is None or effects.obstacle:
            return
        reading = np.array([effects.reading(one.columns) for one in shown], np.bool_)
        for members in dict.fromkeys(tuple(np.flatnonzero(own).tolist()) for own in reading.T):
            if len(members) > 1:
                test = effects.test(effects.rows(np.logical_and.reduce(reading[list(members)])))
                names = " \N{MULTIPLICATION SIGN} ".join(shown[k].label for k in members)
                yield RatioRow(names, "interaction", "test", {"adjusted": Ratio(p_value=test[2])})

    def _times(self, variable: Variable) -> list[Condition]:
        """Each interval of a step function; for a smooth one, an early time and the horizon."""
        if not (self.model and self.own and self.own.varies(variable.columns)):
            return [Condition("", {})]
        shapes = [
            shape
            for term, shape in getattr(self.model.model, "time_varying", {}).items()
            if not set(Formula(term).columns).isdisjoint(variable.columns)
        ]

        def when(time: float) -> str:
            return format_time(time, self.sample.cohort.time_unit)

        if any(isinstance(shape, str) for shape in shapes):
            early = self._horizon / 5
            early = early if "year" in when(early) else roundest(0.8 * early, 1.2 * early)
            return [Condition(f"at {when(time)}", {}, time) for time in (early, self._horizon)]
        cuts = sorted({cut for shape in shapes for cut in shape})
        return [
            Condition(f"up to {when(cuts[0])}", {}, cuts[0]),
            *(Condition(f"from {when(a)} to {when(b)}", {}, b) for a, b in pairwise(cuts)),
            Condition(f"after {when(cuts[-1])}", {}, 2 * cuts[-1]),
        ]

    @property
    def _is_its_own_unadjusted(self) -> bool:
        return self.is_alone and not (self.adjusted and self.adjusted.obstacle)

    def _unadjusted(self, variable: Variable) -> Effects | None:
        """Not of a marker that was chosen on these outcomes, whose ratio would be too large."""
        if not self.held_fixed and variable.columns[0] in self.design.markers:
            return None
        if self._is_its_own_unadjusted and self.adjusted:
            return self.adjusted
        alone = self._fit(variable.terms, stratified=False) if variable.terms else None
        if alone is None or self.held_fixed or not (self.own and self.own.summary.alternatives):
            return alone
        tries = dict(zip(self.own.summary.terms, self.own.summary.alternatives, strict=True))
        own = tuple(tries.get(term, 1) for term in alone.summary.terms)
        return replace(alone, summary=replace(alone.summary, alternatives=own))

    def _fit(self, terms: Sequence[str], *, stratified: bool) -> Effects | None:
        """The same kind of regression on some of the terms, pooled over any imputations."""
        design, sample = Design(Formula(" + ".join(terms)), self.design.learned), self.sample
        strata = self.model.encoding.strata if self.model and stratified else None
        with suppress(InputError), collect_warnings(quiet=True):
            model, fitters = self._regression(design.formula, strata), list[Fitter]()
            for x in self._matrices(design):
                if isinstance(model, Cox | FineGray):
                    encoded = Encoding.of(design, x, sample, strata)
                    fitters.append(model.prepare_encoded(sample, *encoded))
                else:  # these take no imputed values, and so refuse any gaps
                    fitters.append(model.prepare(sample))
            summaries, n_events = [one.summarise() for one in fitters], fitters[0].sample.n_events()
            summary = rubin(summaries, n_events) if len(summaries) > 1 else summaries[0]
            return Effects.of(model, fitters[0].encoding.design, fitters[0].fit, summary, n_events)
        return None

    def _regression(self, formula: Formula, strata: str | None) -> Model:
        """With the model's settings, but for any search or penalty."""
        if self.ratio == FineGray.ratio:
            return FineGray(formula.text)
        model: Any = self.model.model if self.model else None
        if self.ratio != Cox.ratio:
            other: Model = replace(model, formula=formula.text)
            return other
        shapes = getattr(model, "time_varying", None) or {}
        return Cox(
            formula.text,
            ties=getattr(model, "ties", None) or "efron",
            strata=strata,
            time_varying={term: shapes[term] for term in formula.terms if term in shapes},
            until=getattr(model, "until", None) if self.held_fixed else None,
            time_scale=getattr(model, "time_scale", None),
        )

    def _matrices(self, design: Design) -> Iterator[Any]:
        """The design's columns for the sample, in each imputation."""
        if SCORE in design.formula.columns:
            assert isinstance(self._predictor, Fitter)
            for one in self._predictor.completed or [self._predictor]:
                own = one.regression
                at = [own.encoding.design.names.index(name) for name in design.names]
                yield own.inputs.x[at] * own.encoding.spread[at, None]
            return
        recode = self.model.recode if self.model else {}
        for frame in completed(self.setup, design.formula.columns):
            own_recode = {name: recode[name] for name in design.formula.columns if name in recode}
            yield design.matrix(recoded_as_fitted(frame, own_recode), np.arange(len(frame)))

    @cached_property
    def _withheld(self) -> set[str]:
        """The table's columns with a group that is too small, here or where the model is from."""
        design, sample, names = self.design, self.sample, set[str]()
        if self.model and (withheld := self.model.withheld()):
            own = self.model.contrasts
            names |= {own.design.names[j] for j in own.columns[withheld.rows] if j >= 0}
        if self.held_fixed:
            if sample.n_events() < FEWEST_SHARING:
                return {name for one in self.variables for name in one.columns}
            terms = Design(design.formula, design.learned)
            x, ones = next(self._matrices(terms)), np.ones(len(terms.names))
            rare = rare_groups(Encoding(terms, ones, ones), sample, Inputs(x))
            names |= {name for own in rare.values() for name in own}
        recipes = (
            own for name, own in zip(design.names, design.recipes, strict=True) if name in names
        )
        return {name for recipe in recipes for factor, _ in recipe for name in factor.columns}


def _whole_equation(model: FittedModel) -> Effects:
    """An update's coefficients with the original's among them, which have no standard errors."""
    design, estimate = model.encoding.design, model.fit.coefficients[0] / model.encoding.spread
    size = len(design.names) - len(design.formula.offsets)
    summary = Summary(design.names[:size], estimate[:size], np.full((size, size), np.nan), None)
    return Effects(design, summary, model.origin.n_events)
