"""A fitted model as users hold it: its table, predictions and print-out."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api.types import is_scalar

from survmark.arrays import Floats, Indices
from survmark.data.arguments import one_or_many
from survmark.data.cells import show
from survmark.data.cohort import Cohort
from survmark.data.columns import as_frame, describe_rows, missing_rows, require_columns
from survmark.data.horizons import format_time, parse_horizons
from survmark.data.sample import Sample
from survmark.errors import InputError, check_fraction, warn
from survmark.models.regression import printing
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary
from survmark.models.score import Predictor, Score

if TYPE_CHECKING:
    from survmark.models.regression.model import Fitter, Model

Setting: TypeAlias = str | bool | int | float | None


@dataclass(frozen=True)
class Origin:
    """The cohort that a model was fitted on, in aggregate."""

    n_subjects: int
    n_events: int
    follow_up: float
    time_unit: str | None
    missing: dict[str, int]
    settings: dict[str, Setting | tuple[Setting, ...]]
    """The keywords of `Cohort` that defined the outcome."""
    fingerprint: str | None = None
    """Set in a saved model; one in memory works it out when asked."""

    def other_events(self, cohort: Cohort) -> list[Setting] | None:
        """The event values, if `cohort` has the same statuses but counts others as events."""
        kinds = ("event_values", "competing_values", "censored_values")
        events, *others = (list(one_or_many(self.settings.get(kind) or ())) for kind in kinds)
        statuses = {*cohort.event_values, *cohort.competing_values, *cohort.censored_values}
        differ = set(events).union(*others) == statuses and set(events) != set(cohort.event_values)
        return events if differ else None


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel(Score):
    """A fitted regression model.

    As a score it is held fixed, which is external validation. On the very cohort that it was
    fitted on, it is refitted in every resample like a model not yet fitted.
    """

    model: "Model"
    encoding: Encoding
    fit: Fit
    summary: Summary
    origin: Origin
    fitter: "Fitter | None" = None
    """The fitting data, which residuals need. Never saved."""

    @classmethod
    def of(cls, fitter: "Fitter") -> "FittedModel":
        """Wrap a fitter's point estimate."""
        sample, settings = fitter.sample, fitter.sample.cohort.settings()
        origin = Origin(
            len(sample),
            sample.n_events(),
            float(sample.time[-1]),
            sample.cohort.time_unit,
            sample.missing,
            {name: tuple(v) if isinstance(v, list) else v for name, v in settings.items()},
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
        check_fraction("confidence_level", confidence_level)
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
            if forecast.risk is None:
                raise InputError(f"{self.name} only ranks subjects, with no risks. Use score().")
            for k, time in enumerate(times):
                result[rows, k] = forecast.at(time).risk[0]
                if 0 < time * 365.25 <= self.origin.follow_up and not result[rows, k].any():
                    warn(
                        f"The horizon {time:g} is before the first event, so every risk is 0. If "
                        f"you mean years and the times are days, use {time * 365.25:g}."
                    )
        return result

    def predict(self, data: Any, horizons: ArrayLike | str) -> pd.DataFrame:
        """The table's own columns, then `score`, and `risk_1826` and so on for each horizon.

        A score that changes with time has a column for each horizon too. Rows with a gap get
        empty cells, and are counted in a warning.
        """
        frame = _frame_of(data)
        times, risks = self._horizons(horizons), self.risk(frame, horizons)
        if getattr(self.model, "time_varying", None):
            columns = {f"score_{time:.10g}": self.score(frame, time) for time in times}
        else:
            columns = {"score": self.score(frame)}
        columns |= {f"risk_{time:.10g}": risk for time, risk in zip(times, risks.T, strict=True)}
        if (gaps := np.flatnonzero(np.isnan(risks[:, 0]))).size:
            lacking = ", ".join(repr(c) for c in self.columns if missing_rows(frame, c).any())
            warn(
                f"{gaps.size:,} of {len(frame):,} rows have no prediction, as they lack a value in "
                f"{lacking} ({describe_rows(gaps)})."
            )
        for name, values in columns.items():
            while name in frame.columns:
                name = f"new_{name}"
            frame = frame.assign(**{name: values})
        return frame.set_axis(data.index) if isinstance(data, pd.DataFrame) else frame

    def baseline(self, horizons: ArrayLike | str) -> pd.DataFrame:
        """The numbers that turn the score into a risk at each horizon."""
        return self.fit.baseline(self.encoding, self._horizons(horizons))

    def equation(self, digits: int = 6) -> str:
        """The composite marker written out. Its constant centres it on the fitting cohort."""
        return f"M = {printing.weighted_sum(self.encoding, self.fit.coefficients[0], digits)}"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, without patient rows, for `load_model`."""
        from survmark.models.saving import save_model  # which imports every model

        save_model(self, path)

    def describe(self) -> str:
        return f"{self.model.describe()}, fitted on {self.origin.n_subjects:,} subjects"

    def check(self, cohort: Cohort) -> None:
        self.encoding.design.formula.check(cohort.data)
        units = (self.origin.time_unit, cohort.time_unit)
        if None not in units and units[0] != units[1]:
            raise InputError(
                f"The model was fitted on times in {units[0]}, but this cohort's are in "
                f"{units[1]}. Convert {cohort.time_name!r} to {units[0]}, or for dates, set "
                "time_unit (--time-unit) to that."
            )

    def prepare(self, sample: Sample) -> Predictor:
        if sample.cohort.fingerprint(self.model.columns) == self.fingerprint:
            return self.model.prepare(sample)
        inputs = self.encoding.apply(sample.cohort.data, sample.rows)
        self._doubt_validation(sample, inputs)
        return HeldFixed(self, inputs)

    def __repr__(self) -> str:
        title = f"{self.describe()} with {self.origin.n_events:,} events"
        if self.origin.missing:
            gaps = ", ".join(f"{name} ({count:,})" for name, count in self.origin.missing.items())
            title += f"\nRows were left out for gaps in: {gaps}."
        return printing.model_text(
            title, self.equation(8), self.model.ratio, self.encoding, self.fit, self.summary,
            self.origin.follow_up,
        )  # fmt: skip

    def _doubt_validation(self, sample: Sample, inputs: Inputs) -> None:
        """Warn of a sample that is not external after all, or whose outcome is another."""
        origin = self.origin
        counts = len(sample), sample.n_events()
        if counts == (origin.n_subjects, origin.n_events) and len(inputs.x):
            means = np.average(inputs.x, axis=1, weights=sample.sampling)
            if np.abs(means).max() < 1e-6:  # the encoding centred them on the fitting rows
                warn(
                    f"The model {self.name!r} is held fixed, but these {len(sample):,} subjects "
                    "match those that it was fitted on in number, events and means. If they are "
                    "the same, this is no external validation: give the model unfitted."
                )
        if (events := origin.other_events(sample.cohort)) is not None:
            warn(
                f"The model {self.name!r} was fitted with the event_values {show(events)}, but "
                f"this cohort's are {show(list(sample.cohort.event_values))}, of the same "
                "statuses. The model may predict another outcome."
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
        frame = _frame_of(data)
        require_columns(frame, self.columns)
        gaps = np.zeros(len(frame), np.bool_)
        for name in self.columns:
            gaps |= missing_rows(frame, name)
        rows = np.flatnonzero(~gaps)
        return len(frame), rows, self.encoding.apply(frame, rows)


def _frame_of(data: object) -> pd.DataFrame:
    """A cohort's table, any other table, or one subject's values by name."""
    if isinstance(data, Mapping | pd.Series) and all(map(is_scalar, dict(data).values())):
        data = {name: [value] for name, value in data.items()}
    return data.data if isinstance(data, Cohort) else as_frame(data)


class HeldFixed(Predictor):
    """A model that was fitted elsewhere, bound to a validation sample."""

    def __init__(self, fitted: FittedModel, inputs: Inputs) -> None:
        super().__init__(fitted.fit.forecast(inputs))
        self.fitted, self.inputs = fitted, inputs

    def check_horizons(self, horizons: Floats) -> None:
        if horizons.size:  # concordance may have none
            self.fitted.baseline(horizons)
        self.fitted.fit.doubt(self.inputs, horizons)
