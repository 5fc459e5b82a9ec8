"""The life of a regression model: a `Model` makes a `Fitter`, which makes a `FittedModel`."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from survmark.arrays import Floats, Indices
from survmark.data.cohort import Cohort
from survmark.data.columns import as_frame, missing_rows, require_columns
from survmark.data.formula import Formula
from survmark.data.horizons import format_time, parse_horizons
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample, check_cohort
from survmark.errors import InputError
from survmark.models import printing
from survmark.models.encoding import Encoding, Inputs
from survmark.models.fit import Fit, Summary
from survmark.models.score import Predictor, Score


@dataclass(frozen=True)
class Model(Score):
    """A regression model not yet fitted. Its fields are plain settings."""

    formula: str
    title: ClassVar[str]
    ratio: ClassVar[str | None] = None
    """What exp(coefficient) is called, if it means anything."""
    fitted_type: ClassVar[type["FittedModel"]]

    def __post_init__(self) -> None:
        Formula(self.formula)

    @property
    def columns(self) -> tuple[str, ...]:
        return Formula(self.formula).columns

    @property
    def name(self) -> str:
        return self.formula

    @abstractmethod
    def prepare(self, sample: Sample) -> "Fitter": ...

    def check(self, cohort: Cohort) -> None:
        Formula(self.formula).check(cohort.data)

    def describe(self) -> str:
        return f"{self.title} on {self.formula}"

    def fit(self, cohort: Cohort) -> "FittedModel":
        """Fit to the cohort's complete rows."""
        check_cohort(cohort)
        self.check(cohort)
        return self.prepare(Sample.select(cohort, self.columns)).fitted()


class Fitter(Predictor):
    """A model bound to a sample. A subclass fits the row of ones, then calls this constructor."""

    refits = True
    comparable = True
    """Whether the summary has every column, chosen in advance, as tests of nested models need."""

    def __init__(
        self, model: Model, sample: Sample, encoding: Encoding, inputs: Inputs, fit: Fit
    ) -> None:
        super().__init__(fit.forecast(inputs))
        self.model, self.sample, self.encoding = model, sample, encoding
        self.inputs, self.fit = inputs, fit

    @abstractmethod
    def estimate(self, counts: Floats) -> Fit:
        """Fit to each row of `counts`."""

    @abstractmethod
    def summarise(self) -> Summary:
        """The point estimate with its covariance."""

    def refit(self, counts: Floats) -> Forecast:
        return self.estimate(counts).forecast(self.inputs)

    def check_horizons(self, horizons: Floats) -> None:
        self.fit.doubt(self.inputs, horizons)

    def fitted(self) -> "FittedModel":
        """The point estimate as users get it."""
        return self.model.fitted_type.of(self)


@dataclass(frozen=True)
class Origin:
    """The cohort that a model was fitted on, in aggregate."""

    n_subjects: int
    n_events: int
    follow_up: float
    time_unit: str | None
    missing: dict[str, int]
    fingerprint: str | None = None
    """Set in a saved model; one in memory works it out when asked."""


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel(Score):
    """A fitted regression model.

    As a score it is held fixed, which is external validation. On the very cohort that it was
    fitted on, it is refitted in every resample like a model not yet fitted.
    """

    model: Model
    encoding: Encoding
    fit: Fit
    summary: Summary
    origin: Origin
    fitter: Fitter | None = None
    """The fitting data, which residuals need. Never saved."""

    @classmethod
    def of(cls, fitter: Fitter) -> "FittedModel":
        """Wrap a fitter's point estimate."""
        sample = fitter.sample
        origin = Origin(
            len(sample),
            int(np.count_nonzero(sample.status == 1)),
            float(sample.time[-1]),
            sample.cohort.time_unit,
            sample.missing,
        )
        return cls(fitter.model, fitter.encoding, fitter.fit, fitter.summarise(), origin, fitter)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.encoding.columns

    @property
    def name(self) -> str:
        return self.model.name

    @cached_property
    def fingerprint(self) -> str | None:
        """A hash of the fitting cohort's outcome and of the model's columns."""
        if self.fitter is None:
            return self.origin.fingerprint
        return self.fitter.sample.cohort.fingerprint(self.model.columns)

    def table(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """`term, estimate, se, lower, upper, p_value`, on the coefficient scale."""
        return self.summary.table(confidence_level)

    def score(self, data: Any, horizon: float | str | None = None) -> Floats:
        """The composite marker of `equation()` for each row; NaN where a value is missing.

        Only a model with time-varying effects needs `horizon`.
        """
        time = None if horizon is None else float(self._horizons(horizon)[0])
        n_rows, rows, inputs = self._inputs(data)
        result = np.full(n_rows, np.nan)
        result[rows] = self.fit.score(inputs, time)[0]
        return result

    def risk(self, data: Any, horizons: ArrayLike | str) -> Floats:
        """The probability of the event, as rows by horizons; NaN where a value is missing."""
        times = self._horizons(horizons)
        n_rows, rows, inputs = self._inputs(data)
        result = np.full((n_rows, times.size), np.nan)
        if rows.size:
            self.fit.doubt(inputs, times)
            forecast = self.fit.forecast(inputs)
            for k, time in enumerate(times):
                result[rows, k] = forecast.at(time).risk[0]
        return result

    def baseline(self, horizons: ArrayLike | str) -> pd.DataFrame:
        """The numbers that turn the score into a risk at each horizon."""
        return self.fit.baseline(self.encoding, self._horizons(horizons))

    def equation(self, digits: int = 6) -> str:
        """The composite marker written out. Its constant centres it on the fitting cohort."""
        return printing.equation(self.encoding, self.fit, digits)

    def describe(self) -> str:
        return f"{self.model.describe()}, fitted on {self.origin.n_subjects:,} subjects"

    def check(self, cohort: Cohort) -> None:
        self.encoding.design.formula.check(cohort.data)
        units = (self.origin.time_unit, cohort.time_unit)
        if None not in units and units[0] != units[1]:
            raise InputError(
                f"The model was fitted on times in {units[0]}, but this cohort's are in "
                f"{units[1]}. Convert {cohort.time_name!r} to {units[0]}."
            )

    def prepare(self, sample: Sample) -> Predictor:
        if sample.cohort.fingerprint(self.model.columns) == self.fingerprint:
            return self.model.prepare(sample)
        return HeldFixed(self, self.encoding.apply(sample.cohort.data, sample.rows))

    def __repr__(self) -> str:
        title = f"{self.describe()} with {self.origin.n_events:,} events"
        return printing.model_text(
            title, self.model.ratio, self.encoding, self.fit, self.summary, self.origin.follow_up
        )

    def _horizons(self, horizons: Any) -> Floats:
        times = parse_horizons(horizons, self.origin.time_unit)
        if times.max() > self.origin.follow_up:
            raise InputError(
                f"The horizon ({format_time(times.max(), self.origin.time_unit)}) is past the "
                "follow-up of the cohort that the model was fitted on. The usable range is 0 to "
                f"{self.origin.follow_up:g}, in that cohort's unit of time."
            )
        return times

    def _inputs(self, data: Any) -> tuple[int, Indices, Inputs]:
        frame = data.data if isinstance(data, Cohort) else as_frame(data)
        require_columns(frame, self.columns)
        gaps = np.logical_or.reduce([missing_rows(frame, name) for name in self.columns])
        rows = np.flatnonzero(~gaps)
        return len(frame), rows, self.encoding.apply(frame, rows)


Model.fitted_type = FittedModel


class HeldFixed(Predictor):
    """A model that was fitted elsewhere, bound to a validation sample."""

    def __init__(self, fitted: FittedModel, inputs: Inputs) -> None:
        super().__init__(fitted.fit.forecast(inputs))
        self.fitted, self.inputs = fitted, inputs

    def check_horizons(self, horizons: Floats) -> None:
        self.fitted.baseline(horizons)
        self.fitted.fit.doubt(self.inputs, horizons)
