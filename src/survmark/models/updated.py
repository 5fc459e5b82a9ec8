"""Updating a model for another cohort: a new level, a new slope, and further terms."""

from collections.abc import Sequence
from copy import copy
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias, cast

import msgspec
import numpy as np
import pandas as pd

from survmark.arrays import Floats
from survmark.data.cells import show
from survmark.data.clusters import Clusters
from survmark.data.cohort import Cohort
from survmark.data.columns import find_column, missing_rows
from survmark.data.entry import refuse_entry
from survmark.data.formulas.design import MAX_COLUMNS, Design
from survmark.data.formulas.factors import Learned
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import MAX_LENGTH, quote, rename, unquote
from survmark.data.sample import Sample
from survmark.errors import InputError, check_choice, collect_warnings, warn
from survmark.models.cox.hazard import CoxFit
from survmark.models.cox.model import Cox, CoxFitter
from survmark.models.fine_gray import FineGray, FineGrayFitter
from survmark.models.imputation.imputation import fit_imputed
from survmark.models.imputation.scores import with_imputations
from survmark.models.level_test import level_test
from survmark.models.nested_tests import NestedTest, nested_tests
from survmark.models.published import AppliedEquation, Published
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.fitted import FittedModel, HeldFixed
from survmark.models.regression.fitter import Fitter, PointFit
from survmark.models.regression.model import Model
from survmark.models.saving import schema
from survmark.models.score import Predictor
from survmark.options import Impute, Seed

How: TypeAlias = Literal["level", "slope"]
SCORE = "original score"
"""The name of the original's M among the estimated terms."""


class Original(NamedTuple):
    """What updating needs of a model: M is `constant` plus `weights` times the design's columns."""

    design: Design
    weights: Floats
    constant: float
    strata: str | None
    description: str


@dataclass(frozen=True, eq=False, repr=False)
class FittedUpdated(FittedModel):
    """A `FittedModel` from `Updated`, with the test of each step.

    Its equation is in the table's own columns, so it needs the original no longer.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> paper = sm.Published("0.04 * age + 0.9 * log(bili) - 2.6", {1826: 0.72})
    >>> isinstance(sm.Updated(paper).fit(pbc), sm.FittedUpdated)
    True
    """

    tested_steps: pd.DataFrame | None = None

    @classmethod
    def of(cls, fitter: PointFit) -> "FittedUpdated":
        assert isinstance(fitter, Fitter)
        return replace(cast(FittedUpdated, super().of(fitter)), tested_steps=_steps(fitter))

    def steps(self) -> pd.DataFrame:
        """Each step of the update, tested against the one before.

        Returns
        -------
        DataFrame
            `step, against, estimate, test, method, statistic, df, p_value`. The `estimate` of
            `level` is the ratio of the new baseline hazard to the original's, and that of `slope`
            is the slope before any term is added. An original with no baseline has no `level` row.

        Raises
        ------
        InputError
            If the model was loaded from a file, which does not hold the tests.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> paper = sm.Published("0.04 * age + 0.9 * log(bili) - 2.6", {1826: 0.72})
        >>> sm.Updated(paper, add="albumin").fit(pbc).steps()[["step", "against", "df"]]
                  step   against  df
        0        level  original   1
        1        slope     level   1
        2  added terms     slope   1
        """
        if self.tested_steps is None:
            raise InputError(
                "A saved model does not hold the tests of its steps. Update the original again: "
                "Updated(original, ...).fit(cohort).steps()."
            )
        return self.tested_steps.copy()

    def __repr__(self) -> str:
        if self.tested_steps is None or self.tested_steps.empty or self.withheld():
            return super().__repr__()
        table = self.tested_steps.to_string(index=False, float_format="{:.4g}".format, na_rep="")
        return f"{super().__repr__()}\n\nEach step against the one before:\n{table}"


@dataclass(frozen=True)
class Updated(Model):
    """A fitted or published model, recalibrated to the cohort, with further terms if wanted.

    It is a Cox model on the original's score M, or under competing risks a Fine-Gray model. So it
    is refitted in every resample, and its figures are no longer an external validation.

    Parameters
    ----------
    model : Published or FittedModel
        The original, such as one from `load_model`. Any strata of it get new baselines.
    how : {"level", "slope"}, optional
        `"level"` keeps M as it is under a new baseline, and `"slope"` also estimates M's
        coefficient. The default is `"level"`, or with `add` it is `"slope"`, so that a marker is
        not credited with mending the slope.
    add : str, optional
        A formula of further terms. For a term of the original, it estimates a correction.
    ties : {"efron", "breslow"}, optional
        As in `Cox`. By default those of the original, or else Efron's.

    Raises
    ------
    InputError
        If the original has no linear score, or for `"level"` no proportional hazards.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> paper = sm.Published("0.04 * age + 0.9 * log(bili) - 2.6", {1826: 0.72})
    >>> sm.Updated(paper, "slope", add="albumin").fit(pbc).table()[["term", "estimate"]].round(1)
                 term  estimate
    0  original score       0.9
    1         albumin      -1.0
    """

    formula: str = field(init=False, repr=False)
    """All the terms: the original's, and those added."""
    model: Published | FittedModel | Original
    how: How | None = None
    add: str | None = None
    _: KW_ONLY
    ties: Literal["efron", "breslow"] | None = None
    competing: bool = field(default=False, init=False, repr=False)
    """Whether it is bound to a cohort with competing risks."""
    fitted_type = FittedUpdated
    takes_offsets = takes_entry = True
    title = "Cox regression"
    ratio = "hazard ratio"

    def __post_init__(self) -> None:
        if self.how is None:
            vars(self).update(how="level" if self.add is None else "slope")
        check_choice("how", self.how, ("level", "slope"))
        if self.ties is not None:
            check_choice("ties", self.ties, ("efron", "breslow"))
        _refuse_unsuited(self.model, self.how)
        if self.add is not None and not Formula(self.add).terms:
            raise InputError(f"add is {self.add!r}, which has no term. Leave it out.")
        own = self._original().design.formula
        more = [t for t in self.added.terms if not own.term_of(Formula(t).factors[0])]
        vars(self).update(formula=" + ".join([*own.terms, *more]))
        super().__post_init__()

    @property
    def added(self) -> Formula:
        """The further terms."""
        return Formula(self.add or "1")

    @property
    def original_columns(self) -> tuple[str, ...]:
        """Those of the original's terms."""
        return self._original().design.formula.columns

    @property
    def strata(self) -> str | None:
        """The original's column of strata."""
        return self._original().strata

    @property
    def columns(self) -> tuple[str, ...]:
        return super().columns + (() if self.strata is None else (self.strata,))

    @property
    def recoded_columns(self) -> tuple[str, ...]:
        return self.model.recoded_columns if isinstance(self.model, FittedModel) else ()

    @property
    def name(self) -> str:
        original = "original" if isinstance(self.model, Original) else self.model.name
        return f"{original}, {self.changes}"

    @property
    def changes(self) -> str:
        """What is new, in brief."""
        return f"new {self.how}" + (f" + {unquote(self.add)}" if self.add else "")

    def describe(self) -> str:
        changes = "a new baseline" + " and slope" * (self.how == "slope")
        changes += f", and with {unquote(self.add)} added" if self.add else ""
        return f"{self.title} that updates {self._original().description}, with {changes}"

    def spelled_for(self, cohort: Cohort) -> Self:
        """Also with the kind of regression that the cohort's outcome calls for."""
        found = ((name, find_column(cohort.data, name)) for name in self.added.columns)
        add = self.add and rename(self.add, {name: own for name, own in found if own})
        model = self.model if isinstance(self.model, Original) else self.model.spelled_for(cohort)
        updated = replace(self, model=cast(Any, model), add=add)
        return updated._under_competing_risks() if cohort.competing_values else updated

    def check(self, cohort: Cohort) -> Floats | None:
        gaps = None if isinstance(self.model, Original) else self.model.check(cohort)
        self.added.check(cohort.data)
        super().check(cohort)
        return gaps

    def check_entry(self, cohort: Cohort) -> None:
        if cohort.competing_values and cohort.enters_late:
            what = "Under competing risks, Updated is a Fine-Gray model, which"
            refuse_entry(what, cohort.entry_name, "Use Cox with the original's score as a column.")

    def fit(
        self, cohort: Cohort, *, impute: bool | Impute = False, rng: Seed = None
    ) -> FittedUpdated:
        if isinstance(cohort, Cohort) and isinstance(self.model, FittedModel):
            self.check(cohort)
            cohort = self.model.recoded(cohort)
        return cast(FittedUpdated, super().fit(cohort, impute=impute, rng=rng))

    def design(self, sample: Sample) -> Design:
        frame, original = sample.cohort.data, self._original().design
        gaps = [missing_rows(frame, name)[sample.rows] for name in original.formula.columns]
        complete = sample.take(np.flatnonzero(~np.logical_or.reduce(gaps)))
        if isinstance(self.model, Published):
            original = self.model.design(frame, complete.rows, sample.cohort.accept)
        elif isinstance(self.model, FittedModel):
            _check_as_new_cohort(self.model, complete)
        design = original.extended(Formula(self.formula), frame, sample.rows, with_gaps=True)
        needed = {*original.names, *Design(self.added, design.learned).names}
        if lost := sorted(needed - set(design.names)):
            raise InputError(
                f"With add={self.add!r}, the categories in {show(lost)} would be coded in two "
                "ways. Give add the main effects of its interactions, as in x * sex, and leave out "
                "those that the original has only in an interaction."
            )
        return design

    def prepare(self, sample: Sample) -> "UpdatedFitter":
        if isinstance(self.model, FittedModel):
            sample = replace(sample, cohort=self.model.recoded(sample.cohort))
        bound = self.spelled_for(sample.cohort)
        design = bound.design(sample)
        given = set(design.names) - set(Design(bound.added, design.learned).names)
        x = design.matrix(sample.cohort.data, sample.rows)
        return bound.prepare_encoded(
            sample, *Encoding.of(design, x, sample, bound.strata, given=given)
        )

    def refuse_imputation(self, columns: Sequence[str]) -> None:
        """It takes imputed values."""

    def prepare_encoded(
        self, sample: Sample, encoding: Encoding, inputs: Inputs
    ) -> "UpdatedFitter":
        return UpdatedFitter(self, self._original(), sample, encoding, inputs)

    def prepare_imputed(self, sample: Sample, settings: Impute, seed: int) -> Fitter:
        return fit_imputed(self, sample, settings, seed)

    def regression(self, formula: str) -> Cox | FineGray:
        """The model that is fitted to the original score and any added terms."""
        if self.competing:
            return FineGray(formula)
        return Cox(formula, ties=self._ties, strata=self.strata)

    def to_schema(self) -> schema.Fitting:
        design, weights, constant, _, description = self._original()
        coefficients = dict(zip(design.names, weights.tolist(), strict=True))
        settings = schema.Updating(
            design.formula.text, coefficients, constant, description, self.how or "level", self.add,
            None if self.competing else self._ties,
        )  # fmt: skip
        content = msgspec.to_builtins(settings)
        return schema.Fitting("Updated", self.formula, content, self.describe(), self.ratio)

    @classmethod
    def from_schema(cls, saved: schema.Updating, encoding: Encoding) -> "Updated":
        """The model that `to_schema` wrote, in a file with this encoding."""
        design = Design(Formula(saved.original), encoding.design.learned)
        if saved.coefficients.keys() != set(design.names):
            raise InputError("The original's coefficients do not match its formula.")
        weights = np.array([saved.coefficients[name] for name in design.names])
        original = Original(design, weights, saved.constant, encoding.strata, saved.description)
        updated = cls(original, saved.how, saved.add, ties=saved.ties)
        return updated._under_competing_risks() if saved.ties is None else updated

    @property
    def _ties(self) -> Literal["efron", "breslow"]:
        settings = self.model.model if isinstance(self.model, FittedModel) else None
        theirs = (
            settings._ties if isinstance(settings, Updated) else getattr(settings, "ties", None)
        )
        return self.ties or theirs or "efron"

    def _under_competing_risks(self) -> Self:
        if self.strata is not None or self.ties == "efron":
            has = f"the strata {self.strata!r}" if self.strata else "ties='efron'"
            raise InputError(
                f"Under competing risks, Updated is a Fine-Gray model, which cannot have {has}. "
                "Leave that out, or use Cox with the original's .score() as a column."
            )
        bound = copy(self)
        vars(bound).update(competing=True, title=FineGray.title, ratio=FineGray.ratio)
        return bound

    def _original(self) -> Original:
        model = self.model
        if isinstance(model, Published):
            formula, weights, constant, _ = model.parts
            design = Design(formula, Learned())
            return Original(design, np.array(weights), constant, None, model.describe())
        if isinstance(model, Original):
            return model
        encoding = model.encoding
        own = model.fit.coefficients[0] / encoding.spread
        constant = -float(own @ encoding.centre)
        design = encoding.design
        if design.markers:  # those that a panel kept become terms
            by_name = dict(zip(design.names, own, strict=True))
            kept = [quote(name) for name in design.markers if by_name[name]]
            text, width = " + ".join([*design.terms, *kept]), np.count_nonzero(own)
            if width > MAX_COLUMNS or len(text) > MAX_LENGTH:
                raise InputError(
                    f"The original keeps {len(kept):,} markers, but Updated writes out at most "
                    f"{MAX_COLUMNS} terms, in {MAX_LENGTH:,} characters. Put its .score(data) in a "
                    "column, and update Published('that column')."
                )
            design = Design(Formula(text or "1"), design.learned)
            own = np.array([by_name[name] for name in design.names])
        return Original(design, own, constant, encoding.strata, f"the {model.describe()}")


class UpdatedFitter(Fitter):
    """A regression on the original score and the added terms, as a fit to the table's columns."""

    def __init__(
        self, model: Updated, original: Original, sample: Sample, encoding: Encoding, inputs: Inputs
    ) -> None:
        self.model, self.sample, self.encoding, self.inputs = model, sample, encoding, inputs
        self._weights = np.zeros(len(encoding.design.names))
        at = [encoding.design.names.index(name) for name in original.design.names]
        self._weights[at] = original.weights
        self.mean_score = float(self._weights @ encoding.centre + original.constant)
        """The original's M where the standardised columns are zero."""
        self._regression, self._mixing = self._fit_step(model.how or "level", model.added.terms)
        super().__init__(model, sample, encoding, inputs, self._unmixed(self._regression.fit))
        self.n_coefficients = self._regression.n_coefficients

    @property
    def regression(self) -> Fitter:
        return self._regression

    def step(self, how: How, terms: Sequence[str] = ()) -> CoxFitter | FineGrayFitter:
        """The regression of an update in that way, with these of the added terms."""
        return self._fit_step(how, terms)[0]

    def estimate(self, counts: Floats) -> Fit:
        return self._unmixed(self._regression.estimate(counts))

    def estimate_on(self, counts: Floats, x: Floats) -> Fit:
        return self._unmixed(self._regression.estimate_on(counts, _mixed(self._mixing, x)))

    def summarise(self) -> Summary:
        return self._regression.summarise()

    def _fit_step(
        self, how: How, terms: Sequence[str]
    ) -> tuple[CoxFitter | FineGrayFitter, Floats]:
        """The regression, and the matrix from the standardised columns to its own."""
        encoding, names = self.encoding, self.encoding.design.names
        score = quote(SCORE) if how == "slope" else f"offset({quote(SCORE)})"
        design = Design(Formula(" + ".join([score, *terms])), encoding.design.learned)
        weights = self._weights * encoding.spread
        rows, spread = np.zeros((len(design.names), len(names))), np.empty(len(design.names))
        for k, name in enumerate(design.names):
            if k == design.terms[score].start:
                spread[k] = np.linalg.norm(weights) or 1.0
                rows[k] = weights / spread[k]
            else:
                rows[k, names.index(name)], spread[k] = 1.0, encoding.spread[names.index(name)]
        own = replace(encoding, design=design, centre=np.zeros(spread.size), spread=spread)
        model = cast(Updated, self.model).regression(design.formula.text)
        inputs = replace(self.inputs, x=_mixed(rows, self.inputs.x))
        return model.prepare_encoded(self.sample, own, inputs), rows

    def _unmixed(self, fit: Fit) -> Fit:
        return replace(fit, coefficients=np.einsum("bq,qp->bp", fit.coefficients, self._mixing))


def _mixed(rows: Floats, x: Floats) -> Floats:
    return np.asarray(np.einsum("qp,...pn->...qn", rows, x, order="C"))


def step_of(fitter: Fitter, how: How, terms: Sequence[str] = ()) -> Fitter:
    """`UpdatedFitter.step`, in each imputation if there are any."""
    steps = [cast(UpdatedFitter, one).step(how, terms) for one in fitter.completed or [fitter]]
    return with_imputations(steps) if fitter.completed else steps[0]


def new_level(fitter: Fitter, centres: Clusters | None = None) -> tuple[float, NestedTest] | None:
    """An update's baseline hazard over the original's, and its test; None if it has none here."""
    original = cast(Updated, fitter.model).model
    if isinstance(original, Original):
        return None
    fitters = cast(Sequence[UpdatedFitter], fitter.completed or [fitter])
    levels = [one.step("level") for one in fitters]
    return level_test(original, levels, fitters[0].mean_score, centres)


def is_original_of(predictor: Predictor, fitter: Fitter) -> bool:
    """Whether the fitter updates the score that the predictor holds fixed."""
    original = fitter.model.model if isinstance(fitter.model, Updated) else None
    if isinstance(predictor, HeldFixed) and isinstance(original, FittedModel):
        ours, theirs = ((m.fingerprint, m.equation(12)) for m in (predictor.fitted, original))
        return ours == theirs
    return isinstance(predictor, AppliedEquation) and predictor.published == original


def _steps(fitter: Fitter) -> pd.DataFrame:
    model, found = cast(Updated, fitter.model), []
    how = model.how or "level"
    if level := new_level(fitter):
        found.append(("level", "original", *level))
    if how == "slope":
        slope = step_of(fitter, "slope")
        estimate = np.mean([one.summarise().estimate[0] for one in slope.completed or [slope]])
        found.append(("slope", "level", estimate, nested_tests(step_of(fitter, "level"), slope)[0]))
    for test in nested_tests(step_of(fitter, how), fitter)[:1] if model.add else ():
        found.append(("added terms", how, np.nan, test))
    return pd.DataFrame(
        [(*step, t.measure, t.method, t.statistic, t.df, t.p_value) for *step, t in found],
        columns=["step", "against", "estimate", "test", "method", "statistic", "df", "p_value"],
    )


def _refuse_unsuited(model: object, how: object) -> None:
    if isinstance(model, Published | Original):
        return
    if not isinstance(model, FittedModel):
        remedy = "Fit it first" if isinstance(model, Model) else "Read a file with load_model(path)"
        raise InputError(
            f"Updated was given {model!r:.60}, but takes a Published score or a fitted model. "
            f"{remedy}; for a score in a column, give Published('that column')."
        )
    if model.fit.varies or not model.fit.coefficients.any():
        raise InputError(
            f"Updated needs a score that is a sum of terms with constant effects, which "
            f"{model.describe()} lacks. Put its .score() in a column, and fit Cox to that."
        )
    if model.encoding.age is not None:
        raise InputError(
            f"Updated cannot take {model.describe()}, whose score leaves out age. Put its .score() "
            "in a column, and fit Cox to that with the same time_scale."
        )
    if how == "level" and not isinstance(model.fit, CoxFit):
        raise InputError(
            f"how='level' needs risks of the form 1 - S0^exp(M), which {model.describe()} does "
            "not give, being another kind of model or one of several causes. Use how='slope'."
        )
    if withheld := model.withheld():
        raise InputError(
            f"An updated model holds all the original's coefficients. {withheld.reason}."
        )


def _check_as_new_cohort(original: FittedModel, sample: Sample) -> None:
    """Make the checks of an external validation, and refuse the original's own subjects."""
    with collect_warnings(quiet=True) as warnings:
        is_new = isinstance(original.prepare(sample), HeldFixed)
    if not is_new:
        raise InputError(
            f"These subjects largely are those that {original.name!r} was fitted on, so an update "
            "could not be validated. To add terms here, compare Cox with and without them."
        )
    for message in warnings:
        warn(message)
