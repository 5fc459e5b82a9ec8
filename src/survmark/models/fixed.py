"""Scores that are not fitted: a marker, and risks from an outside model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.data.columns import as_frame, describe_rows, numeric_column
from survmark.data.horizons import parse_horizons
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample
from survmark.errors import InputError, check_choice
from survmark.models.score import Predictor, Score


@dataclass(frozen=True, eq=False)
class Marker(Score):
    """A fixed ranking with no risks.

    Args:
        column: A column name, or one value for each row of the cohort, in its order.
        direction: `"lower"` when low values are bad, as for eGFR. Cut-offs stay in the marker's
            units: a subject is then test-positive below the cut-off.
    """

    column: str | ArrayLike
    direction: Literal["higher", "lower"] = "higher"

    def __post_init__(self) -> None:
        check_choice("direction", self.direction, ("higher", "lower"))
        if not isinstance(self.column, str):
            if np.ndim(self.column) != 1:
                raise InputError(
                    f"A score is {self.column!r:.60}, but must be a column name, one value for "
                    "each row, or a survmark score such as Marker, Risk or Cox."
                )
            values = numeric_column(as_frame({"score": self.column}), "score")
            object.__setattr__(self, "column", values.copy())

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if isinstance(self.column, str) else ()

    def check(self, cohort: Cohort) -> Floats | None:
        if isinstance(self.column, str):
            return None
        values = np.asarray(self.column, float)
        if values.size != len(cohort):
            raise InputError(
                f"A score has {values.size} values, but the cohort has {len(cohort)} rows. "
                "Give one value for each row, with NaN where it is missing."
            )
        return values

    def prepare(self, sample: Sample) -> Predictor:
        given = self.check(sample.cohort)
        values = sample.column(self.columns[0]) if given is None else given[sample.rows]
        sign = -1.0 if self.direction == "lower" else 1.0
        predictor = Predictor(Forecast(len(sample), sign * values[None]))
        predictor.sign = sign
        return predictor

    def describe(self) -> str:
        name = self.column if isinstance(self.column, str) else "a given score"
        return f"{name} as measured, with {self.direction} values indicating higher risk"


@dataclass(frozen=True, eq=False)
class Risk(Score):
    """Predicted probabilities of the event from an outside model, held fixed.

    Args:
        column: The column of risks at the one horizon, or a mapping of horizons to columns.
    """

    column: str | Mapping[float, str] | Mapping[str, str]

    def __post_init__(self) -> None:
        named = self.column.values() if isinstance(self.column, Mapping) else [self.column]
        if not named or not all(isinstance(name, str) for name in named):
            raise InputError(
                f"Risk was given {self.column!r:.60}, but takes a column name, or a mapping of "
                "horizons to column names."
            )

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if isinstance(self.column, str) else tuple(self.column.values())

    def prepare(self, sample: Sample) -> Predictor:
        horizons = None
        if not isinstance(self.column, str):
            horizons = parse_horizons(list(self.column), sample.cohort.time_unit)
        risks = [_probabilities(sample, name)[None] for name in self.columns]
        return _RiskPredictor(len(sample), _RiskTable(self.columns, horizons, risks))

    def describe(self) -> str:
        return f"risks from an outside model ({', '.join(self.columns)})"


@dataclass(frozen=True, eq=False)
class _RiskTable:
    columns: tuple[str, ...]
    horizons: Floats | None
    risks: list[Floats]

    def __call__(self, horizon: float) -> Floats:
        if self.horizons is None:
            return self.risks[0]
        matches = np.flatnonzero(np.isclose(self.horizons, horizon, rtol=1e-9, atol=0))
        if not matches.size:
            given = ", ".join(f"{time:g}" for time in self.horizons)
            raise InputError(
                f"Risk has columns for the horizons {given}, and none for {horizon:g}. "
                "Add that horizon to its mapping, or choose one of those."
            )
        return self.risks[int(matches[0])]


class _RiskPredictor(Predictor):
    def __init__(self, n_subjects: int, table: _RiskTable) -> None:
        score = table.risks[0] if table.horizons is None else table
        super().__init__(Forecast(n_subjects, score, table))
        self._table = table

    def check_horizons(self, horizons: Floats) -> None:
        if self._table.horizons is None and horizons.size > 1:
            raise InputError(
                f"The column {self._table.columns[0]!r} holds the risk by one time, but "
                f"{horizons.size} horizons were given. Use Risk({{horizon: column, ...}}), or "
                "Marker to use it as a ranking only."
            )
        for horizon in horizons:
            self._table(horizon)


def _probabilities(sample: Sample, name: str) -> Floats:
    values = sample.column(name)
    outside = (values < 0) | (values > 1)
    if outside.any():
        percent = values.min() >= 0 and values.max() <= 100
        remedy = "If they are in percent, divide by 100." if percent else "For a score, use Marker."
        raise InputError(
            f"The risks in {name!r} must lie between 0 and 1, but run from {values.min():g} to "
            f"{values.max():g} ({describe_rows(np.sort(sample.rows[outside]))}). {remedy}"
        )
    return values
