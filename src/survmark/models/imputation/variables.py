"""What is imputed, and how imputed values become the columns of a design.

A variable takes its values from a table, its support: those that were observed, and for a
detection limit a grid beyond it. So an imputation is a code for each subject, every transform and
spline is looked up rather than computed, and no imputed value can be impossible.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import ndtri

from survmark.arrays import Codes, Flags, Floats, Indices
from survmark.data.columns import (
    categories,
    column_name,
    is_categorical,
    missing_rows,
    numeric_column,
)
from survmark.data.detection_limits import Substitute
from survmark.data.formulas.design import Design
from survmark.data.formulas.expressions import Node
from survmark.data.formulas.factors import Interpreter
from survmark.data.normal_scores import NormalScores
from survmark.data.sample import FEWEST_SUBJECTS, Sample
from survmark.errors import InputError

Imputed: TypeAlias = Mapping["Variable", Indices]
"""For each variable, (B, n) codes: a block of completed data sets."""

MOST_MISSING = 0.9
MAX_LEVELS = 20
_FEW_VALUES = 5  # a number with no more is imputed as a category
_MOST_SKEW = 1.0
_HEAVY_TIE = 0.1  # the share of the subjects at one value, such as zero
_GRID_POINTS, _GRID_SDS = 200, 5  # beyond a detection limit


@dataclass(frozen=True, eq=False)
class Variable:
    """A column, or the columns of one expression such as log(a / b), which are imputed together."""

    columns: tuple[str, ...]
    support: pd.DataFrame
    """The values that it can take; for a number, in the order of `working`."""
    working: Floats
    """(k, values), which its regression has: a number, or an indicator of each later category."""
    is_category: bool
    start: Indices
    """(n,) each subject's code. A gap has that of an arbitrary observed value."""
    rows: Indices
    """The subjects for whom it is imputed."""
    allowed: Indices
    """(2, rows): the lowest and highest code that each of them may get."""
    side: Codes
    """(rows,) -1 below a detection limit, 1 above one, and 0 for a gap."""
    thresholds: Floats | None = None
    """For a number with heavy ties, where a latent normal passes from one value to the next."""

    @property
    def name(self) -> str:
        """Its columns."""
        return " and ".join(self.columns)

    @property
    def edges(self) -> Floats:
        """A draw takes the code of the nearest value. These lie half-way between the values."""
        if self.thresholds is not None:
            return self.thresholds
        values = np.arange(len(self.support) * 1.0) if self.is_category else self.working[0]
        return np.asarray((values[1:] + values[:-1]) / 2)

    def numbers(self) -> Floats:
        """The support of one column, as numbers."""
        return numeric_column(self.support, self.columns[0])

    def substitutes(self, codes: Indices) -> list[Substitute]:
        """For each side that has limits, how far beyond its limit the mean imputed value lies."""
        found = []
        for side in np.unique(self.side[self.side != 0]).tolist():
            rows, numbers, working = self.rows[self.side == side], self.numbers(), self.working[0]
            values = np.interp(working[codes[:, rows]].mean(axis=0), working, numbers)
            limits = numbers[self.start[rows]]
            if numbers[0] > 0:
                found.append(Substitute(side, factor=float(np.exp(np.log(values / limits).mean()))))
            else:
                found.append(Substitute(side, shift=float((values - limits).mean())))
        return found

    def lacks(self) -> Flags:
        """(n,) whose value is imputed."""
        return np.bincount(self.rows, minlength=self.start.size) > 0


def spelled(sample: Sample, names: Iterable[str]) -> tuple[str, ...]:
    """The table's own names of some columns, in order."""
    return tuple(sorted(column_name(sample.cohort.data, name) for name in names))


def make_variable(
    sample: Sample, columns: tuple[str, ...], uses: Sequence[tuple[Design, Node]]
) -> Variable:
    """The variable of some `columns`, given the factors that use them."""
    sides = np.zeros(len(sample), np.int8)
    for column in set(columns).intersection(sample.beyond):
        sides = sample.sides(column)
    frame, name = sample.cohort.data, " and ".join(map(repr, columns))
    gap = np.logical_or.reduce([missing_rows(frame, column)[sample.rows] for column in columns])
    seen = np.flatnonzero(~gap)
    _refuse_too_little(sample, name, ~gap & (sides == 0))
    as_category = any(factor.op == "C" for _, factor in uses)
    is_category = len(columns) == 1 and (as_category or is_categorical(frame, columns[0]))
    if len(columns) == 1 and not is_category:
        is_category = np.unique(sample.column(columns[0])[seen]).size <= _FEW_VALUES
    if is_category and sides.any():
        raise InputError(
            f"{name} has categories, or at most {_FEW_VALUES} values, so no value can be drawn "
            "from beyond its limit. Give those cells a number with recode (--recode), or use "
            "beyond_limit='limit'."
        )
    if is_category:
        codes, levels = categories(frame, columns[0], sample.rows[seen])
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"{name} has {len(levels)} categories, but imputation takes at most {MAX_LEVELS}. "
                "Merge categories, or leave the column out."
            )
        first = sample.rows[seen][np.unique(codes, return_index=True)[1]]
        support, working = frame[list(columns)].iloc[first], np.eye(len(levels))[1:]
    else:
        support, working, codes = _numeric_support(sample, columns, uses, seen, sides[seen])
    if len(support) < 2 and gap.any():
        raise InputError(f"{name} has only one value, so it cannot be imputed. Leave it out.")
    start = np.empty(len(sample), np.intp)
    start[seen], start[gap] = codes, np.random.default_rng(0).choice(codes, gap.sum())
    rows = np.flatnonzero(gap | (sides != 0))
    side, last = sides[rows], len(support) - 1
    allowed = np.array([np.where(side > 0, start[rows], 0), np.where(side < 0, start[rows], last)])
    counts, thresholds = np.bincount(codes), None
    if counts.max() >= max(_HEAVY_TIE * seen.size, FEWEST_SUBJECTS):
        thresholds = None if is_category or sides.any() else ndtri(counts.cumsum()[:-1] / seen.size)
    return Variable(columns, support, working, is_category, start, rows, allowed, side, thresholds)


def _refuse_too_little(sample: Sample, name: str, known: Flags) -> None:
    if known.all():
        return
    if known.mean() < 1 - MOST_MISSING:
        raise InputError(
            f"{name} is known for only {known.sum():,} of {known.size:,} subjects, but imputation "
            f"needs {1 - MOST_MISSING:.0%}. Leave the column out, or analyse the complete rows."
        )
    for who, members in (("with", sample.status == 1), ("without", sample.status != 1)):
        if (count := np.count_nonzero(known & members)) < min(FEWEST_SUBJECTS, members.sum()):
            raise InputError(
                f"{name} cannot be imputed: it is known for only {count} subjects {who} the event, "
                f"and its link to the outcome needs {FEWEST_SUBJECTS}. Leave the column out."
            )


def _numeric_support(
    sample: Sample,
    columns: tuple[str, ...],
    uses: Sequence[tuple[Design, Node]],
    seen: Indices,
    sides: Codes,
) -> tuple[pd.DataFrame, Floats, Indices]:
    """The support, its values on the scale of the regression, and the codes of those `seen`."""
    frame, rows = sample.cohort.data, sample.rows[seen]
    if len(columns) > 1:
        values = _inner_values(*uses[0], frame, rows)
        distinct, first, codes = np.unique(values, return_index=True, return_inverse=True)
        return frame[list(columns)].iloc[rows[first]], _unskewed(distinct, codes)[None], codes
    raw = numeric_column(frame, columns[0])[rows]
    distinct = np.unique(np.r_[raw, _beyond_limits(raw, sides)])
    support, codes = pd.DataFrame({columns[0]: distinct}), distinct.searchsorted(raw)
    try:
        scales = [_inner_values(*use, support, np.arange(distinct.size)) for use in uses]
    except InputError:  # the observed values have passed already
        raise InputError(
            f"Beyond its detection limits, {columns[0]!r} may be drawn from {distinct[0]:.3g} to "
            f"{distinct[-1]:.3g}, and one of its terms has no value for some of that range. Change "
            "the term, or use beyond_limit='limit'."
        ) from None
    rising = (np.sign(scale[-1] - scale[0]) * scale for scale in scales)
    working = next((scale for scale in rising if (np.diff(scale) > 0).all()), distinct)
    if not sides.any():
        working = _unskewed(working, codes)
    elif distinct[0] > 0 and abs(_skew(np.log(raw))) < abs(_skew(working[codes])):
        working = np.log(distinct)
    return support, working[None], codes


def _inner_values(design: Design, factor: Node, frame: pd.DataFrame, rows: Indices) -> Floats:
    """The number that a factor is, or of which it is a spline or a cut."""
    node = factor.args[0] if factor.op in ("rcs", "cut") else factor
    return Interpreter(frame, rows, design.learned).numbers(node)


def _unskewed(distinct: Floats, codes: Indices) -> Floats:
    """The values, or if their regression would be far from normal, their normal scores."""
    if abs(_skew(distinct[codes])) <= _MOST_SKEW:
        return distinct
    scores = np.empty(distinct.size)
    scores[codes] = NormalScores(distinct[codes], np.ones(codes.size)).scores
    return scores


def _skew(values: Floats) -> float:
    deviations = values - values.mean()
    return float(np.mean(deviations**3) / max(np.mean(deviations**2) ** 1.5, 1e-300))


def _beyond_limits(values: Floats, sides: Codes) -> Floats:
    """A grid outwards from the innermost limit on each side.

    It is geometric if all the values are positive, and has no negative value if they have none.
    """
    positive = values.min() > 0
    scaled, grids = np.log(values) if positive else values, [np.empty(0)]
    for side in np.unique(sides[sides != 0]):
        limits = side * scaled[sides == side]
        reach = _GRID_SDS * scaled.std() / (1 - np.mean(sides != 0))
        end = 0.0 if side < 0 and values.min() == 0 < -limits.max() else limits.max() + reach
        grid = side * np.linspace(limits.min(), end, _GRID_POINTS)[1:] + 0.0  # never -0.0
        grids.append(np.exp(grid) if positive else grid)
    return np.concatenate(grids)


class _Product(NamedTuple):
    """A column before it is centred: `known`, (n,), times a looked-up value for each variable."""

    known: Floats
    tables: Mapping[Variable, Floats]


@dataclass(frozen=True, eq=False)
class Columns:
    """Columns of numbers, some of which depend on imputed values."""

    products: Sequence[_Product]
    centre: Floats | None = None
    spread: Floats | None = None

    @classmethod
    def of_design(cls, design: Design, sample: Sample, variables: Iterable[Variable]) -> "Columns":
        """A design's columns. Each factor that reads a gap must have its variable."""
        by_columns = {frozenset(variable.columns): variable for variable in variables}
        values: dict[Node, tuple[Variable | None, Floats]] = {}
        products = []
        for recipe in design.recipes:
            known, tables = np.ones(len(sample)), dict[Variable, Floats]()
            for factor, column in recipe:
                if factor not in values:
                    frame, rows = sample.cohort.data, sample.rows
                    if variable := by_columns.get(frozenset(spelled(sample, factor.columns))):
                        frame, rows = variable.support, np.arange(len(variable.support))
                    interpreter = Interpreter(frame, rows, design.learned)
                    values[factor] = variable, interpreter.columns(factor)
                variable, table = values[factor]
                if variable is None:
                    known = known * table[column]
                else:
                    tables[variable] = tables.get(variable, 1.0) * table[column]
            products.append(_Product(known, tables))
        return cls(products)

    @classmethod
    def of_variable(cls, variable: Variable) -> "Columns":
        """A variable on the scale of its regression."""
        if not variable.rows.size:
            return cls.of_values(variable.working[:, variable.start])
        return cls.of_table(variable, variable.working)

    @classmethod
    def of_table(cls, variable: Variable, table: Floats) -> "Columns":
        """Functions of a variable, given as (columns, values)."""
        return cls([_Product(np.ones(variable.start.size), {variable: own}) for own in table])

    @classmethod
    def of_values(cls, values: Iterable[Floats]) -> "Columns":
        """Complete columns."""
        return cls([_Product(column, {}) for column in values])

    @classmethod
    def join(cls, parts: Iterable["Columns"]) -> "Columns":
        """All the columns of some parts, not yet standardised."""
        return cls([product for part in parts for product in part.products])

    def __len__(self) -> int:
        return len(self.products)

    def values(self, imputed: Imputed) -> Floats:
        """(B, p, n)."""
        size, n = next(iter(imputed.values())).shape
        x = np.empty((size, len(self), n))
        for j, (known, tables) in enumerate(self.products):
            column = known
            for variable, table in tables.items():
                column = column * table[imputed[variable]]
            centre, spread = self.scaling(j)
            x[:, j] = (column - centre) / spread
        return x

    def standardised(self, imputed: Imputed, weights: Floats) -> "Columns":
        """With a weighted mean of 0 and a mean square of 1, over these data sets."""
        x = Columns(self.products).values(imputed)
        centre = (x @ weights).mean(axis=0) / weights.sum()
        x -= centre[:, None]
        spread = np.sqrt(np.einsum("bjn,bjn->j", x, x) / (x.shape[0] * x.shape[2]))
        return replace(self, centre=centre, spread=np.where(spread > 0, spread, 1.0))

    def independent(self, imputed: Imputed, weights: Floats) -> "Columns":
        """Standardised, without those that are constant or can be computed from earlier ones."""
        x = self.standardised(imputed, weights).values(imputed)[0]
        kept, basis = [], [np.full(weights.size, weights.size**-0.5)]
        for product, column in zip(self.products, x, strict=True):
            for axis in basis:
                column = column - axis * (axis @ column)
            if (length := np.linalg.norm(column)) > 1e-6 * np.sqrt(weights.size):
                kept.append(product)
                basis.append(column / length)
        return Columns(kept).standardised(imputed, weights)

    def within(self, members: Flags) -> "Columns":
        """A group's indicator, and its product with each column that reads a gap."""
        own = [_Product(known * members, tables) for known, tables in self.products if tables]
        return Columns([_Product(members.astype(np.float64), {}), *own])

    def complete(self) -> "Columns":
        """Those that read no gap."""
        return Columns([product for product in self.products if not product.tables])

    def lacking(self) -> Flags:
        """(p, n): which values are imputed."""
        mask = np.zeros((len(self), self.products[0].known.size), np.bool_)
        for j, product in enumerate(self.products):
            for variable in product.tables:
                mask[j, variable.rows] = True
        return mask

    def reading(self, variable: Variable) -> list[int]:
        """The positions of those that depend on a variable."""
        return [j for j, product in enumerate(self.products) if variable in product.tables]

    def factors(self, variable: Variable, imputed: Imputed) -> tuple[Floats, Floats]:
        """For those that depend on a variable: its own factor, and the rest where it is imputed.

        They are (values, columns) and (B, columns, rows), and their product is in standard units.
        """
        at, rows = self.reading(variable), variable.rows
        others = np.empty((len(imputed[variable]), len(at), rows.size))
        for k, j in enumerate(at):
            known, tables = self.products[j]
            others[:, k] = known[rows] / self.scaling(j)[1]
            for other in (other for other in tables if other is not variable):
                others[:, k] *= tables[other][imputed[other][:, rows]]
        own = np.empty((len(variable.support), len(at)))
        for k, j in enumerate(at):
            own[:, k] = self.products[j].tables[variable]
        return own, others

    def update(self, x: Floats, variable: Variable, imputed: Imputed) -> None:
        """Bring `x`, (B, p, n), up to date with a variable's new codes."""
        own, others = self.factors(variable, imputed)
        codes = imputed[variable][:, variable.rows]
        for k, j in enumerate(self.reading(variable)):
            centre, spread = self.scaling(j)
            x[:, j, variable.rows] = others[:, k] * own[codes, k] - centre / spread

    def scaling(self, j: int) -> tuple[float, float]:
        """The centre and the spread of one column."""
        if self.centre is None or self.spread is None:
            return 0.0, 1.0
        return self.centre[j], self.spread[j]
