"""A marker as it was measured: a column, an expression of columns, or values."""

import re
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.data.columns import find_column
from survmark.data.formulas.design import Design
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import unquote
from survmark.data.sample import Sample
from survmark.errors import InputError, warn
from survmark.models.fixed import Marker
from survmark.models.score import Score

Scale: TypeAlias = Literal["normal-scores", "given"]
SCALES = ("normal-scores", "given")

_FEWEST_VALUES = 5
_WARNED_HEAP, _REFUSED_HEAP = 0.25, 0.6  # shares of the subjects at one value
_INVERSES: dict[str, Callable[[Floats], Any]] = {
    "I": np.positive,
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda values: 10.0**values,
    "log1p": np.expm1,
    "sqrt": lambda values: values * np.abs(values),
}


class MeasuredMarker:
    """A `Marker` whose column may be an expression, such as `"log(upcr)"`."""

    def __init__(self, name: str, marker: Score, cohort: Cohort) -> None:
        if not isinstance(marker, Marker):
            raise InputError(
                f"In covariate_roc, {name!r} must be a measurement, and no "
                f"{type(marker).__name__}: give a column, an expression such as 'log(upcr)', or a "
                "Marker. To use a model's score, give its values."
            )
        self.name, self.direction = name, marker.direction
        self.sign = -1.0 if marker.direction == "lower" else 1.0
        self.given, self.columns = marker.check(cohort), marker.columns
        self.text = text = marker.columns[0] if marker.columns else name
        self._formula = None
        if self.columns and not find_column(cohort.data, text) and re.search(r"[(`*/^+]", text):
            self._formula = Formula(text if re.fullmatch(r"\w+\(.*\)", text) else f"I({text})")
            self._formula.check(cohort.data)
            self.columns, self.text = self._formula.columns, unquote(text)

    def values(self, sample: Sample) -> Floats:
        """Its value for each subject, on the scale given."""
        if self._formula is None:
            values = sample.column(self.text) if self.given is None else self.given[sample.rows]
        else:
            frame = sample.cohort.data
            matrix = Design.learn(self._formula, frame, sample.rows).matrix(frame, sample.rows)
            if len(matrix) != 1:
                raise InputError(
                    f"The marker {self.text!r} gives {len(matrix)} columns, but must give one. "
                    "Write a sum inside I(...), and give several markers as a mapping."
                )
            values = matrix[0]
        distinct, counts = np.unique(values, return_counts=True)
        if distinct.size < _FEWEST_VALUES:
            raise InputError(
                f"The marker {self.name!r} has {distinct.size} different value(s), but a location "
                f"model needs a measurement with at least {_FEWEST_VALUES}. For its accuracy "
                "within groups, use roc(..., by=column)."
            )
        if counts.max() > _WARNED_HEAP * values.size:
            message = (
                f"{counts.max() / values.size:.0%} of the values of {self.name!r} are "
                f"{distinct[counts.argmax()]:g}. The location model cannot hold such a heap in "
                "place as the covariates change; roc(..., by=column) needs no model."
            )
            accepted = any(name in sample.cohort.accept for name in self.columns)
            if counts.max() > _REFUSED_HEAP * values.size and not accepted:
                raise InputError(f"{message} To go on, name its column in accept (--accept).")
            warn(message)
        return values

    def untransform(self, values: Floats) -> Floats:
        """Undo logarithms, roots and added constants, from the outside in."""
        if self._formula is None:
            return values
        node, finite = self._formula.factors[0][0], np.isfinite(values)
        undone = values
        while True:
            if node.op in _INVERSES:
                undone, node = _INVERSES[node.op](undone), node.args[0]
            elif node.op == "Add" and "number" in (arg.op for arg in node.args):
                node, constant = sorted(node.args, key=lambda arg: arg.op == "number")
                undone = undone - constant.options[0]
            else:
                return np.where(finite, undone, values)
