"""From a table to the standardised numbers that a regression model sees."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from survmark.arrays import Floats, Indices
from survmark.data.columns import categories, category_codes, with_text_coded
from survmark.data.formulas.design import Design
from survmark.data.formulas.formula import Formula
from survmark.data.sample import Sample
from survmark.errors import InputError

_FEWEST_VALUES = 6


@dataclass(frozen=True, eq=False)
class Inputs:
    """Subjects as numbers."""

    x: Floats
    """(p, n) design columns, less their centre and over their spread."""
    stratum: Indices | None = None

    def thinned(self, most: int) -> "Inputs":
        """At most this many of the subjects, evenly spaced."""
        step = -(-self.x.shape[1] // most)
        stratum = None if self.stratum is None else self.stratum[::step]
        return Inputs(np.ascontiguousarray(self.x[:, ::step]), stratum)


@dataclass(frozen=True, eq=False)
class Encoding:
    """What was learnt from all the rows used, without looking at the outcome.

    Columns are standardised so that fitting and its diagnoses do not depend on their units.
    """

    design: Design
    centre: Floats
    spread: Floats
    strata: str | None = None
    stratum_levels: tuple[str, ...] = ()

    @classmethod
    def learn(
        cls, formula: Formula, sample: Sample, strata: str | None = None
    ) -> tuple["Encoding", Inputs]:
        """The encoding of a sample, and that sample's inputs."""
        frame = with_text_coded(sample.cohort.data, formula.columns)
        design = Design.learn(formula, frame, sample.rows)
        x = design.matrix(frame, sample.rows)
        centre = np.einsum("jn,n->j", x, sample.sampling) / len(sample)
        x -= centre[:, None]
        spread = np.sqrt(np.einsum("jn,jn->j", x, x) / len(sample))
        for name, mean, deviation in zip(design.names, centre, spread, strict=True):
            if not deviation > 1e-11 * abs(mean):
                raise InputError(
                    f"The term {name!r} is constant ({mean:g}) in the {len(sample)} rows used, so "
                    "its effect cannot be estimated. Remove it from the formula."
                )
        x /= spread[:, None]
        if strata is None:
            return cls(design, centre, spread), Inputs(x)
        stratum, levels = categories(frame, strata, sample.rows)
        return cls(design, centre, spread, strata, tuple(levels)), Inputs(x, stratum)

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that are read."""
        return self.design.formula.columns + (() if self.strata is None else (self.strata,))

    def apply(self, frame: pd.DataFrame, rows: Indices) -> Inputs:
        """The inputs for complete `rows` of any table."""
        x = self.design.matrix(frame, rows)
        x -= self.centre[:, None]
        x /= self.spread[:, None]
        if self.strata is None:
            return Inputs(x)
        return Inputs(x, category_codes(frame, self.strata, rows, list(self.stratum_levels)))


def is_continuous(column: Floats) -> bool:
    """Whether a design column has enough different values to show a curve."""
    return any(np.unique(part).size >= _FEWEST_VALUES for part in (column[:1000], column))


def interaction_columns(left: Floats, right: Floats) -> Floats:
    """The product of each of the columns `left`, (p, n), with each of `right`."""
    return (left[:, None] * right).reshape(-1, left.shape[1])
