"""Findings as a page sees them: some of their rows, to put in words or lay out as a table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from survmark.findings.evaluation import Findings
from survmark.findings.measures import base_name
from survmark.findings.rows import CORRECTED, PLAIN, Rows, spaced
from survmark.options import Options
from survmark.report.document import Block, Table
from survmark.report.numbers import Format, fixed, interval, level, listing, p_value, percent
from survmark.report.references import Citations
from survmark.time_units import DAYS_PER_UNIT, format_time

# How much a summary or a page shows; `table()` always has everything.
MOST_HORIZONS, MOST_DETAILED_HORIZONS, MOST_CURVES = 6, 3, 6
_MOST_LINES = 36  # of a table, past which it shows fewer horizons


@dataclass(frozen=True)
class Column:
    """A measure as a column of a table; with `test`, its p-value follows."""

    measure: str
    label: str
    form: Format = fixed
    test: bool = False
    method: str | None = None


@dataclass(frozen=True, eq=False)
class View(Rows):
    """Some rows of the findings' estimates."""

    findings: Findings
    titles: Mapping[str, str] = field(default_factory=dict)
    """What to call some of the scores."""
    lead: str = ""
    """The score that a figure shows in full, if it has room for only one."""

    @classmethod
    def of(cls, findings: Findings) -> Self:
        """All the rows."""
        return cls(findings.estimates, findings)

    def horizons(self, most: int = MOST_HORIZONS) -> list[float]:
        """The horizons to show, which include the main one."""
        found, main = self.findings, self.findings.main_horizon
        lines = len(found.scores) * (1 + found.n_subgroups)
        chosen = spaced(found.horizons, max(1, min(most, _MOST_LINES // lines)))
        if main not in chosen:
            chosen[int(np.argmin(np.abs(np.subtract(chosen, main))))] = main
        return chosen

    def shown(self) -> Self:
        """The rows that tables show: some horizons, and the averages over them all."""
        keep = self.frame["horizon"].isin([*self.horizons(), np.inf])
        keep |= self.frame["measure"].str.contains("integrated")
        return replace(self, frame=self.frame[keep])

    def name(self, score: str) -> str:
        """What to call a score in a table or figure."""
        return self.titles.get(score, score)

    def names(self, row: Any) -> str:
        """A row's score, and for a difference what it is against."""
        return " against ".join(map(self.name, filter(None, [row.score, row.reference])))

    def variable(self, column: str) -> str:
        """A column's label, or else its name."""
        return self.findings.subjects.source.labels.get(column, column)

    def label(self, measure: str) -> str:
        """What the measure calls itself."""
        return self.findings.measures[base_name(measure)].label

    def form(self, measure: str) -> Format:
        """How the measure's numbers are printed."""
        own = self.findings.measures[base_name(measure)]
        return partial(percent if own.percent else fixed, digits=own.digits)

    def cite(self, measure: str, cite: Citations) -> str:
        """The numbers of the measure's sources, such as "[2, 5]"."""
        return cite.in_full(*self.findings.measures[measure].sources)

    def column(self, measure: str, label: str | None = None) -> Column:
        """The measure as it describes itself. A difference comes with its test."""
        is_difference = measure.startswith("delta_")
        usual = "Difference" if is_difference else self.label(measure)
        return Column(measure, label or usual, self.form(measure), test=is_difference)

    @property
    def by(self) -> str | None:
        """The column of the subgroups."""
        return self.findings.options.by

    @property
    def time_unit(self) -> str | None:
        """That of the horizons, if it is known."""
        return self.findings.subjects.outcome.unit

    @property
    def confidence_level(self) -> float:
        """That of the intervals."""
        return self.findings.options.confidence_level

    @property
    def ci(self) -> str:
        """Such as "95% CI"."""
        return ci_label(self.findings.options)

    def differences_note(self, measure: str, reference: str) -> str:
        """A sentence to end a table's note, if there are rows of this difference."""
        return f" Differences are from “{reference}”." if self.rows(measure) else ""

    def quote(self, row: Any, form: Format = fixed) -> str:
        """For a sentence: "0.843 (95% CI 0.790 to 0.885)"."""
        return quote(row, self.findings.options, form)

    def when(self, horizon: float) -> str:
        """Such as "5 years", in the unit that it was typed in."""
        if typed := self.findings.typed_horizons.get(horizon):
            return typed
        return format_time(horizon, self.time_unit) if horizon < np.inf else "all times"

    def times(self, horizons: Sequence[float], most: int) -> str:
        """The horizons in words, or their range if there are more than `most`."""
        if len(horizons) <= most:
            return listing(map(self.when, horizons), most)
        return (
            f"{len(horizons)} times from {self.when(min(horizons))} to {self.when(max(horizons))}"
        )

    def time_axis(self) -> tuple[float, str]:
        """What to multiply times by, and the axis label, in the longest unit of the horizons."""
        if self.time_unit is None:
            return 1.0, "Time"
        timed = " ".join(self.when(time) for time in self.distinct("horizon") if time < np.inf)
        unit = next((u for u in reversed(DAYS_PER_UNIT) if u[:-1] in timed), self.time_unit)
        return DAYS_PER_UNIT[self.time_unit] / DAYS_PER_UNIT[unit], unit.capitalize()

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

    def _stubs(self, keys: Mapping[str, Callable[[Any], str]]) -> dict[str, Callable[[Any], str]]:
        stubs: dict[str, Callable[[Any], str]] = {}
        if any(self.distinct("group")):
            stubs[f"Subgroup ({self.variable(str(self.by))})"] = lambda row: (
                row.group or "(everyone)"
            )
        if len(self.distinct("horizon")) > 1:
            stubs["Horizon"] = lambda row: self.when(row.horizon)
        stubs |= keys if "Score" in keys else {"Score": lambda row: self.name(row.score), **keys}
        if len(kinds := self.distinct("validation")) > 1 and set(kinds) - set(PLAIN):
            stubs["Estimate"] = lambda row: CORRECTED.get(row.validation, row.validation)
        return stubs


def _nested(keys: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Bring together the keys that start alike, and otherwise keep their order."""
    first: dict[tuple[str, ...], int] = {}
    places = {
        key: [first.setdefault(key[: k + 1], len(first)) for k in range(len(key))] for key in keys
    }
    return sorted(keys, key=places.__getitem__)


def ci_label(options: Options) -> str:
    """Such as "95% CI"."""
    return f"{level(options.confidence_level)} CI"


def quote(row: Any, options: Options, form: Format = fixed) -> str:
    """A row's estimate and its labelled interval."""
    return interval(row.estimate, row.lower, row.upper, form).replace("(", f"({ci_label(options)} ")
