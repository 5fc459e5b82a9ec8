"""The long table of estimates, looked up by row or laid out for reading."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from survmark.report.document import Block, Table
from survmark.report.numbers import Format, fixed, interval, level, listing, p_value
from survmark.time_units import DAYS_PER_UNIT, format_time

PLAIN = ("apparent", "fixed")
CORRECTED = {
    "cv": "cross-validated",
    "jackknife": "jackknifed",
    "optimism": "optimism-corrected",
}
"""The kinds of internal validation, with the one to quote first."""
_NOT_LABELS = {
    "validation",
    "estimate",
    "se",
    "lower",
    "upper",
    "p_value",
    "band_lower",
    "band_upper",
}


@dataclass(frozen=True)
class Column:
    """A measure as a column of a table; with `test`, its p-value follows."""

    measure: str
    label: str
    form: Format = fixed
    test: bool = False
    method: str | None = None


@dataclass(frozen=True, eq=False)
class View:
    """Some rows of a results table, and what is needed to put them in words."""

    frame: pd.DataFrame
    """It always has a `group`, empty for everyone; the whole follow-up is an infinite horizon."""
    time_unit: str | None
    confidence_level: float
    by: str | None

    @classmethod
    def of(
        cls, table: pd.DataFrame, time_unit: str | None, confidence_level: float, by: str | None
    ) -> "View":
        """From a result's `table()`."""
        frame = table.assign(horizon=table["horizon"].fillna(np.inf), group=table.get("group", ""))
        return cls(frame, time_unit, confidence_level, by)

    def only(self, **labels: Any) -> "View":
        """The rows with these labels. A list or tuple allows any of its values."""
        keep = np.ones(len(self.frame), np.bool_)
        for name, value in labels.items():
            keep &= self.frame[name].isin(value if isinstance(value, list | tuple) else [value])
        return replace(self, frame=self.frame[keep])

    def ordered(self, measures: list[str]) -> "View":
        """The rows of these measures, in this order."""
        rows = self.only(measure=measures).frame
        order = np.argsort([measures.index(name) for name in rows["measure"]], kind="stable")
        return replace(self, frame=rows.iloc[order])

    def rows(self, measure: str, **labels: Any) -> list[Any]:
        """The matching rows, with their columns as attributes."""
        return list(self.only(measure=measure, **labels).frame.itertuples(index=False))

    def first_validation(self) -> "View":
        """One row for each estimate: the apparent one, or else the first kind of validation."""
        used = self.distinct("validation")
        kinds = PLAIN if "apparent" in used else ("fixed", *(v for v in used if v != "fixed"))[:2]
        return self.only(validation=kinds)

    def best_validation(self) -> "View":
        """One row for each estimate: validated if it can be."""
        frame = self.frame
        order = (
            frame["validation"].map([*CORRECTED, *PLAIN].index).to_numpy().argsort(kind="stable")
        )
        keys = [name for name in frame if name not in _NOT_LABELS]
        estimate = frame.groupby(keys, sort=False, dropna=False).ngroup().to_numpy()
        return replace(
            self, frame=frame.iloc[order[np.unique(estimate[order], return_index=True)[1]]]
        )

    def as_quoted(self) -> "View":
        """`best_validation` under one name, since a fixed score's figures need no correction."""
        frame = self.best_validation().frame
        if not (used := [kind for kind in CORRECTED if (frame["validation"] == kind).any()]):
            return replace(self, frame=frame)
        return replace(self, frame=frame.replace({"validation": {"fixed": used[0]}}))

    def distinct(self, column: str) -> list[Any]:
        """A column's values, in order of appearance."""
        return list(dict.fromkeys(self.frame[column].tolist()))

    @property
    def ci(self) -> str:
        """Such as "95% CI"."""
        return f"{level(self.confidence_level)} CI"

    @property
    def timed(self) -> bool:
        """Whether any row is at a horizon, and not over the whole follow-up."""
        return bool((self.frame["horizon"] < np.inf).any())

    def differences_note(self, measure: str, reference: str) -> str:
        """A sentence to end a table's note, if there are rows of this difference."""
        return f" Differences are from “{reference}”." if self.rows(measure) else ""

    def quote(self, row: Any, form: Format = fixed) -> str:
        """For a sentence: "0.843 (95% CI 0.790 to 0.885)"."""
        return interval(row.estimate, row.lower, row.upper, form).replace("(", f"({self.ci} ")

    def when(self, horizon: float) -> str:
        """Such as "5 years"."""
        return format_time(horizon, self.time_unit) if horizon < np.inf else "all times"

    def times(self, horizons: Sequence[float], most: int) -> str:
        """The horizons in words, or their range if there are more than `most`."""
        if len(horizons) <= most:
            return listing(map(self.when, horizons), most)
        return (
            f"{len(horizons)} times from {self.when(min(horizons))} to {self.when(max(horizons))}"
        )

    def time_axis(self) -> tuple[float, str]:
        """What to multiply times by, and the axis label. Horizons in years get an axis in years."""
        timed = [self.when(time) for time in self.distinct("horizon") if time < np.inf]
        if self.time_unit is None:
            return 1.0, "Time"
        if timed and all("year" in text for text in timed):
            return DAYS_PER_UNIT[self.time_unit] / DAYS_PER_UNIT["years"], "Years"
        return 1.0, self.time_unit.capitalize()

    def table(
        self,
        title: str,
        columns: Sequence[Column],
        note: str = "",
        keys: Mapping[str, Callable[[Any], str]] | None = None,
        *,
        dated: bool = True,
    ) -> list[Block]:
        """A line for each score, or nothing if no column has an estimate.

        Lines are split by group, horizon and validation where those vary. `keys` gives further
        labels, each as a function of the row; one called "Score" sets the score's place. A `form`
        column in the frame overrides the columns' formats.
        """
        view = self.only(measure=[column.measure for column in columns])
        stubs = view._stubs(keys or {})
        lines: dict[tuple[str, ...], dict[int, str]] = {}
        header: dict[int, str] = {}
        for k, column in enumerate(columns):
            rows = view.rows(column.measure, **({"method": column.method} if column.method else {}))
            if not rows:
                continue
            bounded = any(not np.isnan(row.lower) for row in rows)
            header[2 * k] = column.label + (f" ({self.ci})" if bounded else "")
            for row in rows:
                cells = lines.setdefault(tuple(stub(row) for stub in stubs.values()), {})
                form = getattr(row, "form", column.form)
                cells[2 * k] = interval(row.estimate, row.lower, row.upper, form) or "n/a"
                if column.test and not np.isnan(row.p_value):
                    header[2 * k + 1], cells[2 * k + 1] = "p", p_value(row.p_value)
        if not lines:
            return []
        body = [[*key, *(lines[key].get(k, "") for k in header)] for key in _nested(list(lines))]
        if any("n/a" in line[len(stubs) :] for line in body):
            note = f"{note} n/a: cannot be estimated from these subjects.".strip()
        if dated and len(horizons := view.distinct("horizon")) == 1 and horizons[0] < np.inf:
            title += f" at {self.when(horizons[0])}"
        if len(kinds := view.distinct("validation")) == 1 and kinds[0] in CORRECTED:
            title += f", {CORRECTED[kinds[0]]}"
        frame = pd.DataFrame(body, columns=[*stubs, *header.values()])
        return [Table(title, frame, note, stub=len(stubs))]

    def stacked(
        self, title: str, labels: Mapping[str, str], form: Format = fixed, note: str = ""
    ) -> list[Block]:
        """As `table`, with a line for each of the measures that `labels` names."""
        rows = self.ordered(list(labels)).frame
        view = replace(self, frame=rows.assign(label=rows["measure"].map(labels), measure=""))
        column = Column("", "Value", form, test=True)
        return view.table(title, [column], note, {"Measure": lambda row: row.label})

    def _stubs(self, keys: Mapping[str, Callable[[Any], str]]) -> dict[str, Callable[[Any], str]]:
        stubs: dict[str, Callable[[Any], str]] = {}
        if any(self.distinct("group")):
            stubs[f"Subgroup ({self.by})"] = lambda row: row.group or "(everyone)"
        if len(self.distinct("horizon")) > 1:
            stubs["Horizon"] = lambda row: self.when(row.horizon)
        stubs |= keys if "Score" in keys else {"Score": lambda row: row.score, **keys}
        if len(kinds := self.distinct("validation")) > 1 and set(kinds) - set(PLAIN):
            stubs["Estimate"] = lambda row: CORRECTED.get(row.validation, row.validation)
        return stubs


def spaced(horizons: Sequence[float], most: int) -> list[float]:
    """All the horizons, or `most` of them from the earliest to the latest; one is the middle."""
    if len(horizons) <= most:
        return list(horizons)
    places = np.linspace(0, 1, most) if most > 1 else np.array([0.5])
    return [sorted(horizons)[k] for k in np.rint(places * (len(horizons) - 1)).astype(int)]


def _nested(keys: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Bring together the keys that start alike, and otherwise keep their order."""
    first: dict[tuple[str, ...], int] = {}
    places = {
        key: [first.setdefault(key[: k + 1], len(first)) for k in range(len(key))] for key in keys
    }
    return sorted(keys, key=places.__getitem__)
