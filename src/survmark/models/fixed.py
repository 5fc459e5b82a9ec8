"""Scores that are not fitted: a marker, and risks from an outside model."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.data.columns import as_frame, describe_rows, find_column, numeric_column
from survmark.data.detection_limits import as_ranked
from survmark.data.horizons import earliest_tie, latest_tie, parse_horizons
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample
from survmark.errors import InputError, check_choice
from survmark.models.reversed_risks import falls_with_time, sign_of_reversal
from survmark.models.score import Predictor, Score

Column: TypeAlias = str | ArrayLike
"""A column's name, or one value for each row of the cohort."""


@dataclass(frozen=True, eq=False)
class Marker(Score):
    """A fixed ranking with no risks.

    A bare column name or array among the scores stands for a `Marker` of it. The measures of risk
    refuse a marker, and `evaluate` skips it there.

    Parameters
    ----------
    column : str or array-like
        A column name, or one value for each row of the cohort, in its order. A Series with the
        data's index in another order is refused.
    direction : {"higher", "lower"}, default "higher"
        Which values go with the event: `"lower"` when low values are bad, as for eGFR. Cut-offs
        stay in the marker's units, so a subject is then test-positive below the cut-off.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> albumin = sm.Marker("albumin", direction="lower")
    >>> sm.roc(pbc, albumin, 1826, inference="none").table()[["measure", "estimate"]].round(2)
      measure  estimate
    0     auc      0.72
    """

    column: Column
    direction: Literal["higher", "lower"] = "higher"
    takes_limits = True

    def __post_init__(self) -> None:
        check_choice("direction", self.direction, ("higher", "lower"))
        if not isinstance(self.column, str) and np.ndim(self.column) != 1:
            raise InputError(
                f"A score is {self.column!r:.60}, but must be a column name, one value for "
                "each row, or a survmark score such as Marker, Risk or Cox."
            )
        vars(self).update(column=_own_copy(self.column))

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,) if isinstance(self.column, str) else ()

    def spelled_for(self, cohort: Cohort) -> "Marker":
        found = isinstance(self.column, str) and find_column(cohort.data, self.column)
        return replace(self, column=found) if found else self

    def check(self, cohort: Cohort) -> Floats | None:
        return None if isinstance(self.column, str) else _by_row(self.column, cohort)

    def prepare(self, sample: Sample) -> Predictor:
        values = _in_sample(self.column, sample)
        if isinstance(self.column, str) and self.column in sample.cohort.limits:
            values = as_ranked(values, sample.sides(self.column))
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

    Parameters
    ----------
    column : str, array-like or dict
        The risks at the one horizon, as a column name or one value for each row of the cohort; or a
        mapping of horizons to such.
    survival : bool, default False
        Whether the values are probabilities of not having the event, so that each risk is one minus
        its value. Values that clearly run the other way are refused, unless the cohort names their
        column in `accept`.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> risk = sm.Risk(data["bili"] / (data["bili"] + 4))
    >>> sm.brier(pbc, risk, 1826, inference="none").table()[["measure", "estimate"]].round(2)
      measure  estimate
    0   brier      0.15
    1     ipa      0.32
    """

    column: Column | Mapping[float, Column] | Mapping[str, Column]
    _: KW_ONLY
    survival: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.survival, bool | np.bool_):
            raise InputError(f"survival is {self.survival!r}, but must be True or False.")
        parts = self._parts
        if not parts or not all(isinstance(part, str) or _is_one_column(part) for part in parts):
            raise InputError(
                f"Risk was given {self.column!r:.60}, but takes a column name, or a mapping of "
                "horizons to column names. One value for each row can stand for a name."
            )
        if isinstance(self.column, Mapping):
            vars(self).update(column=dict(zip(self.column, map(_own_copy, parts), strict=True)))
        else:
            vars(self).update(column=_own_copy(self.column))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(part for part in self._parts if isinstance(part, str))

    def check(self, cohort: Cohort) -> Floats | None:
        given = [_by_row(part, cohort) for part in self._parts if not isinstance(part, str)]
        return np.sum(given, axis=0) if given else None  # NaN wherever one of them is

    def prepare(self, sample: Sample) -> Predictor:
        horizons = None
        if isinstance(self.column, Mapping):
            horizons = parse_horizons(list(self.column), sample.cohort.time_unit)
        risks = [_probabilities(part, sample)[None] for part in self._parts]
        risks = [1 - values for values in risks] if self.survival else risks
        return _RiskPredictor(sample, _RiskTable(self._parts, horizons, risks), self.survival)

    def describe(self) -> str:
        source = ", ".join(self.columns) or "given as values"
        return (
            f"risks from an outside model ({'one minus survival: ' * int(self.survival)}{source})"
        )

    @property
    def _parts(self) -> list[Column]:
        return list(self.column.values()) if isinstance(self.column, Mapping) else [self.column]


@dataclass(frozen=True, eq=False)
class _RiskTable:
    columns: list[Column]
    horizons: Floats | None
    risks: list[Floats]

    def __call__(self, horizon: float) -> Floats:
        return self.risks[self.position(horizon)]

    def position(self, horizon: float) -> int:
        """Which column holds the risks by `horizon`."""
        if self.horizons is None:
            return 0
        tied = (earliest_tie(horizon) <= self.horizons) & (self.horizons <= latest_tie(horizon))
        matches = np.flatnonzero(tied)
        if not matches.size:
            given = ", ".join(f"{time:g}" for time in self.horizons)
            raise InputError(
                f"Risk has columns for the horizons {given}, and none for {horizon:g}. "
                "Add that horizon to its mapping, or choose one of those."
            )
        return int(matches[0])


class _RiskPredictor(Predictor):
    def __init__(self, sample: Sample, table: _RiskTable, survival: bool) -> None:
        score = table.risks[0] if table.horizons is None else table
        super().__init__(Forecast(len(sample), score, table))
        self._sample, self._table, self._survival = sample, table, survival

    def check_horizons(self, horizons: Floats) -> None:
        table = self._table
        if table.horizons is None and horizons.size > 1:
            raise InputError(
                f"Risk has {_title(table.columns[0])}, which holds the risk by one time, but "
                f"{horizons.size} horizons were given. Use Risk({{horizon: column, ...}}), or "
                "Marker to use it as a ranking only."
            )
        falling = table.horizons is not None and falls_with_time(table.risks, table.horizons)
        for horizon in horizons.tolist() or [np.inf] * (table.horizons is None):
            column = table.columns[table.position(horizon)]
            if isinstance(column, str) and column in self._sample.cohort.accept:
                continue
            if falling:
                self._refuse_reversed(column, "the risks fall as the horizon lengthens")
            if evidence := sign_of_reversal(table(horizon)[0], self._sample, horizon):
                self._refuse_reversed(column, evidence)

    def _refuse_reversed(self, column: Column, evidence: str) -> None:
        fault = f"The values in {_title(column)} look like survival probabilities, not risks"
        remedy = "use Risk(..., survival=True), or --risk COLUMN:survival"
        if self._survival:
            fault = f"The values in {_title(column)} look like risks, not survival probabilities"
            evidence, remedy = f"taken as survival, {evidence}", "leave out survival"
        accept = "put them in a column and name it in the cohort's accept"
        if isinstance(column, str):
            accept = f"give the cohort accept={column!r} (--accept)"
        raise InputError(
            f"{fault}: {evidence}. If so, {remedy}. If not, check the cohort's event_values; to "
            f"judge the values as they stand, {accept}."
        )


def _probabilities(column: Column, sample: Sample) -> Floats:
    values = _in_sample(column, sample)
    outside = (values < 0) | (values > 1)
    if outside.any():
        percent = values.min() >= 0 and values.max() <= 100
        remedy = "If they are in percent, divide by 100." if percent else "For a score, use Marker."
        raise InputError(
            f"The risks in {_title(column)} must lie between 0 and 1, but run from "
            f"{values.min():g} to {values.max():g} "
            f"({describe_rows(sample.cohort.data, sample.rows[outside])}). {remedy}"
        )
    return values


def _title(column: Column) -> str:
    return repr(column) if isinstance(column, str) else "an array"


def _is_one_column(values: Any) -> bool:
    return np.ndim(values) > 0 and np.shape(values)[1:] in ((), (1,))


def _own_copy(column: Any) -> Any:
    """A name as it is, and values as checked floats that keep any pandas index."""
    if isinstance(column, str):
        return column
    flat = column if np.ndim(column) == 1 else np.ravel(column)
    values = numeric_column(as_frame({"score": flat}), "score").copy()
    is_labelled = isinstance(column, pd.Series | pd.DataFrame)
    return pd.Series(values, column.index) if is_labelled else values


def _by_row(given: ArrayLike, cohort: Cohort) -> Floats:
    """Values that pair by position with the cohort's rows, or with its table's before `where`."""
    values, rows = np.asarray(given, float), cohort.row_labels
    if cohort.picked is not None and values.size == len(rows):
        values = values[cohort.picked]
    elif cohort.picked is not None:
        rows = rows[cohort.picked]
    if values.size != len(cohort):
        raise InputError(
            f"A score has {values.size} values, but the cohort has {len(cohort)} rows. "
            "Give one value for each row, with NaN where it is missing."
        )
    if isinstance(given, pd.Series):
        own = given.index
        if not own.equals(rows) and set(own) == set(rows):
            raise InputError(
                "A score is a Series with the index of the cohort's data, but in another order. "
                "Pair them by index with .reindex(data.index), or by position with .to_numpy()."
            )
    return values


def _in_sample(column: Column, sample: Sample) -> Floats:
    if isinstance(column, str):
        return sample.column(column)
    return _by_row(column, sample.cohort)[sample.rows]
