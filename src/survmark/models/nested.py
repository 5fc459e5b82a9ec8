"""Which of an analysis's models are nested, and what each adds."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, cast

import numpy as np
from scipy.special import chdtrc, chdtri

from survmark.data.cells import distinct
from survmark.data.clusters import Clusters
from survmark.data.columns import categories, get_column
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import quote
from survmark.errors import InputError, collect_warnings
from survmark.models.cox.model import Cox
from survmark.models.nested_tests import NestedTest, is_testable, is_within, nested_tests, spans
from survmark.models.regression.fitter import Fitter, Settings
from survmark.models.score import Predictor
from survmark.models.updated import SCORE, Updated, is_original_of, new_level, step_of


@dataclass(frozen=True, eq=False)
class Nesting:
    """Two fitted models, of which the larger adds terms to the smaller."""

    smaller: str
    larger: str
    base: Fitter
    """The larger model without those terms: the smaller one, unless their forms also differ."""
    full: Fitter
    same_form: bool
    is_step: bool = True
    """Whether no other score lies between the two."""
    centres: str | None = None
    """The column of the centres within which the terms are tested, if they are."""

    @property
    def terms(self) -> list[str]:
        """The added terms; none if only the form of a term is richer."""
        design = self.base.encoding.design
        known = {
            *design.terms,
            *(term[0].args[0].label for term in design.formula.factors if term[0].op == "offset"),
        }
        return [term for term in self.full.encoding.design.terms if term not in known]

    @cached_property
    def tests(self) -> list[NestedTest]:
        """The tests, with the one to quote first."""
        return self._of_terms()

    def _of_terms(self) -> list[NestedTest]:
        if self.centres is None:
            return nested_tests(self.base, self.full)
        # Across centres, a marker that only differs between them would seem to predict.
        with suppress(InputError), collect_warnings(quiet=True):
            base, full = (within(one.regression, self.centres) for one in (self.base, self.full))
            if tests := nested_tests(base, full):
                return [test._replace(method=_named_within(test.method)) for test in tests]
        return [test._replace(p_value=np.nan) for test in nested_tests(self.base, self.full)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Recalibration(Nesting):
    """A model, and an update of it that adds no term. `base` has the original's slope."""

    changes: tuple[str, ...]
    """What is new: the level, the slope or both."""
    update: Fitter

    @property
    def terms(self) -> list[str]:
        return [f"new {' and '.join(self.changes)}"]

    @cached_property
    def tests(self) -> list[NestedTest]:
        tests, centres, sample = list[NestedTest](), None, self.update.sample
        if self.centres is not None:
            centres = Clusters(categories(sample.cohort.data, self.centres, sample.rows)[0])
        if "level" in self.changes and (level := new_level(self.update, centres)):
            tests.append(level[1])
        if "slope" in self.changes:
            tests.append(self._of_terms()[0])
        return [_combined(*tests)] if len(tests) > 1 else tests


def find_nestings(predictors: Mapping[str, Predictor], reference: str) -> list[Nesting]:
    """Each step of a ladder of models, and each model that is nested with the reference.

    Steps that only recalibrate come last.
    """
    fitters = {n: p for n, p in predictors.items() if isinstance(p, Fitter) and is_testable(p)}
    pairs = []
    for names in combinations(fitters, 2):
        small, large = sorted(names, key=lambda name: fitters[name].n_coefficients)
        if is_within(fitters[small], fitters[large]) or _new_columns(
            fitters[small], fitters[large]
        ):
            pairs.append((small, large))
        elif _new_columns(fitters[large], fitters[small]):
            pairs.append((large, small))
    pairs += [
        (name, large)
        for large, fitter in fitters.items()
        for name, predictor in predictors.items()
        if is_original_of(predictor, fitter)
    ]
    found, known = list[Nesting | None](), set(pairs)
    for small, large in pairs:
        is_step = not any({(small, name), (name, large)} <= known for name in fitters)
        if not (is_step or reference in (small, large)):
            continue
        if isinstance(fitters[large].model, Updated):
            found.append(_update(small, large, fitters.get(small), fitters[large], is_step))
        elif (base := _base(fitters[small], fitters[large])) is not None:
            same_form = base is fitters[small]
            found.append(Nesting(small, large, base, fitters[large], same_form, is_step))
    return sorted(filter(None, found), key=lambda one: isinstance(one, Recalibration))


def _update(
    smaller: str, larger: str, small: Fitter | None, large: Fitter, is_step: bool
) -> Nesting | None:
    """What an update adds to a lesser one, or without `small` to its original."""
    model, full = cast(Updated, large.model), large.regression
    old = small.regression.encoding.design.terms if small else {}
    kept, how = [term for term in model.added.terms if term in old], model.how or "level"
    if len(kept) < len(model.added.terms):
        base = step_of(large, how, kept)
        if not is_within(base, full):  # the added terms are all offsets
            return None
        same_form = small is not None and spans(small, base)
        return Nesting(smaller, larger, base, full, same_form, is_step)
    if small is None and new_level(large) is None:
        return None
    base = small or step_of(large, "level")
    changes = ("level",) * (small is None) + ("slope",) * (how == "slope")
    return Recalibration(smaller, larger, base, full, True, is_step, changes=changes, update=large)


def _combined(*tests: NestedTest) -> NestedTest:
    """The sum of the chi-squares that have their p-values. Level and slope are uncorrelated."""
    statistic = sum(float(chdtri(1, np.maximum(test.p_value, 1e-300))) for test in tests)
    return NestedTest(
        "wald", "combined", statistic, len(tests), float(chdtrc(len(tests), statistic))
    )


def matching_models(
    nestings: Iterable[Nesting], name: str, changed: Settings
) -> dict[str, Settings]:
    """By name, what the models nested with `name` must become if its form is `changed`."""
    models = {}
    for pair in (one for one in nestings if one.same_form and name in (one.smaller, one.larger)):
        if SCORE in pair.full.encoding.columns:  # an update keeps its form
            continue
        new = _new_columns(pair.base, pair.full)
        with suppress(InputError):  # the formula would pass a limit on size
            if new and name == pair.smaller:
                formula = " + ".join([changed.formula, *pair.terms])
                models[pair.larger] = replace(changed, formula=formula)
            elif new and _without(changed, new) != _without(pair.full.model, new):
                models[pair.smaller] = _without(changed, new)
    return models


def within(fitter: Fitter, column: str) -> Fitter:
    """The fit with a baseline for each centre, or else a coefficient. Those stand in for any terms
    that are constant in each centre."""
    model, sample = fitter.model, fitter.sample
    changes: dict[str, Any] = (
        {"strata": column} if isinstance(model, Cox) and model.strata is None else {}
    )
    if changes:
        with suppress(InputError):
            return _stratified(fitter, column)
    if fitter.completed:
        raise InputError("The imputed columns have no room for the centres.")
    centre, levels = categories(sample.cohort.data, column, sample.rows)

    def is_constant(name: str) -> bool:
        codes = distinct(get_column(sample.cohort.data, name))[0][sample.rows]
        return np.unique(codes * len(levels) + centre).size == len(levels)

    terms = Formula(model.formula).terms
    kept = [term for term in terms if not all(map(is_constant, Formula(term).columns))]
    kept = kept if changes else [f"C({quote(column)})", *kept]
    return replace(model, formula=" + ".join(kept) or "1", **changes).prepare(sample)


def _stratified(fitter: Fitter, column: str) -> Fitter:
    """A Cox fit's own columns, imputed or not, with a baseline for each level of `column`."""
    model = replace(cast(Cox, fitter.model), strata=column)
    encoding, stratum = fitter.encoding.with_strata(column, fitter.sample)
    inputs = (replace(one.inputs, stratum=stratum) for one in fitter.completed or [fitter])
    fits = [model.prepare_encoded(fitter.sample, encoding, own) for own in inputs]
    if not fitter.completed:
        return fits[0]
    pooled = copy(fitter)
    pooled.model, pooled.completed = model, fits
    return pooled


def _named_within(method: str) -> str:
    variance, comma, hazard = method.partition(", ")
    return f"{variance} within-centre{comma}{hazard}"


def _without(model: Settings, columns: set[str]) -> Settings:
    """The model less every term that uses one of these columns."""
    kept = [t for t in Formula(model.formula).terms if columns.isdisjoint(Formula(t).columns)]
    changes: dict[str, Any] = {"formula": " + ".join(kept) or "1"}
    if varying := getattr(model, "time_varying", None):
        own = [term for term in varying if term in kept]
        shaped = {term: varying[term] for term in own} if isinstance(varying, Mapping) else own
        changes["time_varying"] = shaped or type(varying)()
    return replace(model, **changes)


def _new_columns(small: Fitter, large: Fitter) -> set[str]:
    """The columns that only the larger formula has, if it has all those of the smaller."""
    if isinstance(large.model, Updated):
        return set()
    old, new = (set(fitter.encoding.design.formula.columns) for fitter in (small, large))
    return new - set(small.model.columns) if old <= new else set()


def _base(small: Fitter, large: Fitter) -> Fitter | None:
    """What to test the larger model against, so that a marker is credited with its own terms."""
    if not (new := _new_columns(small, large)):
        return small
    if any(new.intersection(Formula(t).columns) for t in Formula(large.model.formula).offsets):
        return small if is_within(small, large) else None  # an offset has no test
    model = _without(large.model, new)
    if type(small.model) is type(model) and model == _without(small.model, new):
        return small
    with suppress(InputError), collect_warnings(quiet=True):
        base = model.prepare(large.sample)
        if base.n_coefficients == small.n_coefficients and spans(base, small):
            return small
        if set(small.encoding.design.formula.columns) <= set(model.columns):
            return base
    return small if is_within(small, large) else None
