"""A model's settings, and their binding to a sample, which fits each resample."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.data.cells import show
from survmark.data.cohort import Cohort
from survmark.data.columns import (
    find_column,
)
from survmark.data.entry import refuse_entry
from survmark.data.formulas.design import Design
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import rename, unquote
from survmark.data.prediction import Choice, Forecast
from survmark.data.sample import Sample
from survmark.errors import InputError
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.refusals import refuse_short_strata
from survmark.models.regression.uncertainty import Errors
from survmark.models.saving import schema
from survmark.models.score import Predictor, Score
from survmark.options import Impute, Seed


@dataclass(frozen=True)
class Settings(Score):
    """What fitters and fitted models know of a `Model`, which they are all given."""

    formula: str
    title: ClassVar[str]
    ratio: ClassVar[str | None] = None
    """What exp(coefficient) is called, if it means anything."""
    takes_offsets: ClassVar[bool] = False
    """Each class must say so itself: a subclass may fit in another way."""
    takes_entry: ClassVar[bool] = False
    """Likewise, whether its fit allows for late entry."""

    def __post_init__(self) -> None:
        formula = Formula(self.formula)
        if not vars(type(self)).get("takes_offsets"):
            formula.refuse_offsets(type(self).__name__)

    @property
    def columns(self) -> tuple[str, ...]:
        return Formula(self.formula).columns

    @property
    def name(self) -> str:
        return unquote(self.formula)

    @abstractmethod
    def prepare(self, sample: Sample) -> "Fitter": ...

    @abstractmethod
    def fit(self, cohort: Cohort, *, impute: bool | Impute = False, rng: Seed = None) -> Any: ...

    def spelled_for(self, cohort: Cohort) -> Self:
        found = ((name, find_column(cohort.data, name)) for name in self.columns)
        if not (names := {name: own for name, own in found if own and own != name}):
            return self
        changes: dict[str, Any] = {"formula": rename(self.formula, names)}
        for setting in ("strata", "time_scale"):
            if (column := getattr(self, setting, None)) in names:
                changes[setting] = names[column]
        if varying := getattr(self, "time_varying", None):
            terms = [rename(term, names) for term in varying]
            is_shaped = isinstance(varying, Mapping)
            changes["time_varying"] = (
                dict(zip(terms, varying.values(), strict=True)) if is_shaped else terms
            )
        return replace(self, **changes)

    def check(self, cohort: Cohort) -> Floats | None:
        Formula(self.formula).check(cohort.data)
        self.check_entry(cohort)
        return None

    def check_entry(self, cohort: Cohort) -> None:
        """Refuse late entry, unless the model takes it."""
        if not vars(type(self)).get("takes_entry") and cohort.enters_late:
            remedy = "Use Cox, which also gives absolute risks under competing events."
            refuse_entry(type(self).__name__, cohort.entry_name, remedy)

    def describe(self) -> str:
        return f"{self.title} on {unquote(self.formula)}"

    def to_schema(self) -> schema.Fitting:
        """What a saved model needs in order to be fitted again."""
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        formula = settings.pop("formula")
        return schema.Fitting(type(self).__name__, formula, settings, self.describe(), self.ratio)

    def check_horizons(self, horizons: Floats, time_unit: str | None) -> None:
        """Refuse horizons that its settings rule out."""

    def refuse_imputation(self, columns: Sequence[str]) -> None:
        """Refuse gaps in these columns. A model that takes them also has the next two methods."""
        raise InputError(
            f"impute works with Cox and FineGray models whose effects are constant over time, but "
            f"{type(self).__name__}, here {self.describe()}, has gaps in {show(list(columns))}. "
            "Use one of those, or leave impute out to analyse the complete rows."
        )

    def auxiliary_values(self, sample: Sample, design: Design) -> Iterable[Floats]:
        """Columns beside the design's that an imputation must know of."""
        return ()

    def design(self, sample: Sample) -> Design:
        """Its columns for a sample that may have gaps."""
        return Design.learn(Formula(self.formula), sample.cohort.data, sample.rows, with_gaps=True)

    def prepare_encoded(self, sample: Sample, encoding: Encoding, inputs: Inputs) -> "Fitter":
        """As `prepare`, for one imputation's columns."""
        raise NotImplementedError

    def prepare_imputed(self, sample: Sample, settings: Impute, seed: int) -> "Fitter":
        """As `prepare`, for a sample with gaps."""
        raise NotImplementedError


class PointFit(ABC):
    """A model's fit to all the rows of a sample, from which a fitted model is made."""

    comparable = True
    """Whether the summary has every column, chosen in advance, as tests of nested models need."""
    completed: Sequence["Fitter"] = ()
    """If the model has gaps, an ordinary fitter for each imputation."""

    def __init__(
        self, model: Settings, sample: Sample, encoding: Encoding, inputs: Inputs, fit: Fit
    ) -> None:
        self.model, self.sample, self.encoding = model, sample, encoding
        self.inputs, self.fit = inputs, fit

    @property
    def given(self) -> Settings:
        """The model as the user gave it, which a search turns into another `model`."""
        return self.model

    @abstractmethod
    def summarise(self) -> Summary:
        """The point estimate with its covariance."""


class Fitter(Predictor, PointFit):
    """A model bound to a sample. A subclass fits all the rows, then calls this constructor."""

    refits = True

    def __init__(
        self, model: Settings, sample: Sample, encoding: Encoding, inputs: Inputs, fit: Fit
    ) -> None:
        model.check_entry(sample.cohort)
        PointFit.__init__(self, model, sample, encoding, inputs, fit)
        Predictor.__init__(self, fit.forecast(inputs))
        self.n_coefficients = fit.coefficients.shape[1] - len(encoding.design.formula.offsets)
        self.strata = inputs.stratum

    @property
    def regression(self) -> "Fitter":
        """The model on the columns whose effects it estimates, which tests of nesting compare."""
        return self

    @property
    def chosen(self) -> Choice | None:
        """The point estimate's terms, if the model chooses its own."""
        choices = self.fit.forecast(self.inputs).chosen
        return None if choices is None else choices()[0]

    @abstractmethod
    def estimate(self, counts: Floats) -> Fit:
        """Fit to each row of `counts`."""

    def errors(self) -> Errors:
        """The sampling errors of a proportional hazards fit."""
        raise NotImplementedError

    def estimate_on(self, counts: Floats, x: Floats) -> Fit:
        """As `estimate`, with imputed columns for each row, if the model takes them."""
        raise NotImplementedError

    def refit(self, counts: Floats) -> Forecast:
        return self.estimate(counts).forecast(self.inputs)

    def gather(self, parts: Sequence[tuple[Indices, Forecast]], size: int) -> Forecast:
        """Join forecasts that each cover some resamples of a block. Any others count as failed."""
        n, apparent, failed = len(self.sample), self.apparent, np.ones(size, np.bool_)
        for members, part in parts:
            failed[members] = part.failed

        def joined(name: str, horizon: float) -> Floats:
            values = np.zeros((size, n))
            for members, part in parts:
                own = getattr(part, name)
                values[members] = own(horizon) if callable(own) else own
            return values

        risk = apparent.risk and partial(joined, "risk")
        score = partial(joined, "score") if callable(apparent.score) else joined("score", 0.0)
        if apparent.score is apparent.risk and risk:
            score = risk  # the same function, so that it is worked out once
        return Forecast(n, score, risk, apparent.cloglog and partial(joined, "cloglog"), failed)

    def check_horizons(self, horizons: Floats) -> None:
        cohort = self.sample.cohort
        self.model.check_horizons(horizons, cohort.time_unit)
        refuse_short_strata(
            self.fit, self.encoding, self.inputs, horizons, cohort.time_unit, cohort.accept
        )
        self.fit.warn_of_risks(self.inputs, horizons)
