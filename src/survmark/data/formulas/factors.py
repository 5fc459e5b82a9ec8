"""The values of a formula's factors on some rows of a table."""

from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from survmark.arrays import Flags, Floats, Indices
from survmark.data.cells import distinct, label, plain, show
from survmark.data.columns import (
    categories,
    category_codes,
    describe_rows,
    get_column,
    is_categorical,
    missing_rows,
    numeric_column,
    unseen_category,
    usual_spellings,
)
from survmark.data.formulas.expressions import ARITHMETIC, Node
from survmark.data.spelling import spelling_keys
from survmark.data.splines import anonymous_knots, rcs_basis
from survmark.errors import InputError, warn


@dataclass
class Learned:
    """What a formula takes from its training rows, by the label of the expression.

    The first of each list of `levels` is the reference. `scaling` is a mean and an SD.
    `categories` has the values of each column that is compared with one, as in `sex == "m"`.
    """

    levels: dict[str, list[str]] = field(default_factory=dict)
    knots: dict[str, list[float]] = field(default_factory=dict)
    scaling: dict[str, list[float]] = field(default_factory=dict)
    categories: dict[str, list[str]] = field(default_factory=dict)


def cut_labels(node: Node) -> list[str]:
    """The names of all the groups of a `cut`, from low to high."""
    points, right = node.options
    edges = [label(point) for point in points]
    if right:
        return [f"<={edges[0]}", *(f">{a} to {b}" for a, b in pairwise(edges)), f">{edges[-1]}"]
    return [f"<{edges[0]}", *(f"{a} to <{b}" for a, b in pairwise(edges)), f">={edges[-1]}"]


@dataclass
class Interpreter:
    """Evaluates checked expressions with NumPy."""

    frame: pd.DataFrame
    rows: Indices
    learned: Learned

    def learn(self, factor: Node) -> None:
        """Add to `learned` what the factor needs, evaluating no more than that takes."""
        for node in factor.walk():
            if node.op == "scale":
                self._learn_scaling(node)
            elif node.op == "is":
                levels = categories(self.frame, node.columns[0], self.rows)[1]
                _require_level(node, node.options[0], levels)
                self.learned.categories[node.columns[0]] = levels
        if factor.op == "rcs":
            self._learn_knots(factor)
        elif factor.op == "cut":
            labels = cut_labels(factor)
            self._keep_levels(factor, [labels[group] for group in np.unique(self._groups(factor))])
        elif factor.op == "C" or (
            factor.op == "column" and is_categorical(self.frame, factor.options[0])
        ):
            levels = categories(self.frame, factor.columns[0], self.rows)[1]
            if factor.op == "C" and (reference := factor.options[0]) is not None:
                reference = _require_level(factor, reference, levels)
                levels.sort(key=lambda level: level != reference)
            self._keep_levels(factor, levels)

    def _learn_scaling(self, node: Node) -> None:
        values = self.numbers(node.args[0])
        with np.errstate(all="ignore"):
            spread = float(values.std(ddof=1)) if np.ptp(values) else 0.0
        if not 0 < spread < np.inf:
            raise InputError(
                f"{node.label} needs a standard deviation that is finite and above zero, but it is "
                f"{spread:g} in the rows used. Remove the term."
            )
        self.learned.scaling[node.label] = [float(values.mean()), spread]

    def _learn_knots(self, node: Node) -> None:
        knots = list(node.options)
        if len(knots) == 1:
            knots = anonymous_knots(self.numbers(node.args[0]), node.options[0]).tolist()
            if len(set(knots)) < max(3, len(knots)):
                raise InputError(
                    f"{node.label} needs at least 3 different values, but the rows used have only "
                    f"{show(sorted(set(knots)))}. Use {node.args[0].label} without a spline."
                )
            if len(knots) < node.options[0]:
                warn(f"{node.label} has only {len(knots)} knots, one at each different value.")
        self.learned.knots[node.label] = knots

    def _keep_levels(self, node: Node, levels: list[str]) -> None:
        if len(levels) < 2:
            raise InputError(
                f"{node.label} has only the category {show(levels)} in the rows used, but a term "
                "needs at least two. Remove it from the formula."
            )
        self.learned.levels[node.label] = levels

    def where_known(self, node: Node) -> tuple["Interpreter", Flags]:
        """The interpreter of the rows that have the node's columns, and which rows those are."""
        gaps = [missing_rows(self.frame, name)[self.rows] for name in node.columns]
        known = ~np.logical_or.reduce(gaps)
        return replace(self, rows=self.rows[known]), known

    def columns(self, factor: Node, *, with_gaps: bool = False) -> Floats:
        """A row for each of the factor's columns; for categories, an indicator of every level."""
        if with_gaps:
            interpreter, known = self.where_known(factor)
            values = interpreter.columns(factor)
            padded = np.full((len(values), known.size), np.nan)
            padded[:, known] = values
            return padded
        if (levels := self.learned.levels.get(factor.label)) is not None:
            codes = self.codes(factor, levels)
            return np.asarray(codes == np.arange(len(levels))[:, None], dtype=np.float64)
        if factor.op == "rcs":
            knots = np.array(self.learned.knots[factor.label])
            return rcs_basis(self.numbers(factor.args[0]), knots)
        return self.numbers(factor)[None]

    def _groups(self, node: Node) -> Indices:
        points, right = node.options
        return np.searchsorted(points, self.numbers(node.args[0]), "left" if right else "right")

    def codes(self, node: Node, levels: list[str]) -> Indices:
        """The position in `levels` of each row."""
        if node.op != "cut":
            codes = category_codes(self.frame, node.columns[0], self.rows, levels)
            self._refuse_gaps(node, codes < 0)
            return codes
        labels, groups = cut_labels(node), self._groups(node)
        codes = pd.Index(levels).get_indexer(pd.Index(labels))[groups]
        if (unseen := codes < 0).any():
            found = [labels[group] for group in np.unique(groups[unseen])]
            raise unseen_category(self.frame, node.label, found, self.rows[unseen], levels)
        return codes

    def numbers(self, node: Node) -> Floats:
        """The expression's value in each row. Every step must be finite."""
        values: Floats
        if node.op == "number":
            return np.full(len(self.rows), node.options[0])
        if node.op == "column":
            values = numeric_column(self.frame, node.options[0]).take(self.rows)
            self._refuse_gaps(node, np.isnan(values))
            return values
        if node.op == "is":
            level, equal = node.options
            levels = self.learned.categories.get(node.columns[0]) or self._likely_levels(node)
            holds = (
                self.codes(node, levels) == levels.index(find_level(level, levels) or level)
            ) == equal
            return np.asarray(holds, dtype=np.float64)
        args = [self.numbers(arg) for arg in node.args]
        with np.errstate(all="ignore"):
            if node.op == "scale":
                mean, spread = self.learned.scaling[node.label]
                values = (args[0] - mean) / spread
            else:
                function: Any = ARITHMETIC[node.op]
                result = function(args[0]) if len(args) == 1 else reduce(function, args)
                values = np.asarray(result, dtype=np.float64)
        if not np.isfinite(values).all():
            raise self.non_finite(node.label, node.columns, values)
        return values

    def _likely_levels(self, node: Node) -> list[str]:
        """For a comparison in a file of format 1, which did not list the column's categories.

        They are taken to be those here, except for numbers in place of a name and for other
        spellings of it: "M" or "male" for "m".
        """
        name, level = node.columns[0], node.options[0]
        if level in (known := self.learned.levels.get(name, [])):
            return known
        usual = usual_spellings(*distinct(get_column(self.frame, name)))
        found = list(dict.fromkeys(map(str, usual)))
        if find_level(level, found):
            return [other for other in found if other]

        def is_respelling(other: str) -> bool:
            short, long = sorted([level.casefold(), other.casefold()], key=len)
            if isinstance(plain(other), str) != isinstance(plain(level), str):
                return True
            return short == long or (short in ("m", "f", "y", "n") and long.startswith(short))

        return [level, *(other for other in found if other and not is_respelling(other))]

    def _refuse_gaps(self, node: Node, missing: Flags) -> None:
        if missing.any():
            rows = describe_rows(self.frame, self.rows[missing])
            raise InputError(
                f"Column {node.columns[0]!r} is missing in {rows}, but the formula needs a value. "
                "Fill in or remove these rows."
            )

    def non_finite(self, text: str, columns: tuple[str, ...], values: Floats) -> InputError:
        """The refusal of the rows where `values`, computed from `columns`, is not finite."""
        rows = np.sort(self.rows[~np.isfinite(values)])
        causes = "".join(
            f", where column {name!r} is "
            + show(get_column(self.frame, name).iloc[rows].unique().tolist(), 3)
            for name in columns[:3]
        )
        return InputError(
            f"{text} has no finite value in {describe_rows(self.frame, rows)}{causes}. A "
            "logarithm needs values above zero, a root zero or more, and a divisor cannot be zero. "
            "Correct the data, or change the term, as in log(x + 1)."
        )


def find_level(level: str, levels: list[str]) -> str | None:
    """The one of `levels` that a formula names, in whatever spelling."""
    keys = spelling_keys([*levels, level])
    same = [known for known in levels if keys[known] == keys[level]]
    return level if level in levels else next(iter(same), None)


def _require_level(node: Node, level: str, levels: list[str]) -> str:
    if (found := find_level(level, levels)) is None:
        raise InputError(
            f"{node.label} names the category {level!r}, but the rows used have only "
            f"{show(levels, 20)}. Use one of these."
        )
    return found
