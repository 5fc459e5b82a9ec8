"""From a table to the standardised numbers that a regression model sees."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from survmark.arrays import Flags, Floats, Indices
from survmark.data.ages import AgeScale
from survmark.data.columns import categories, category_codes, with_text_coded
from survmark.data.detection_limits import Substitute
from survmark.data.formulas.design import Design
from survmark.data.formulas.formula import Formula
from survmark.data.sample import Sample
from survmark.errors import InputError

_FEWEST_VALUES = 6


@dataclass(frozen=True, eq=False)
class Inputs:
    """Subjects as numbers."""

    x: Floats
    """(p, n) design columns, less their centre and over their spread. If they are imputed, a Cox
    fit also takes (B, p, n)."""
    stratum: Indices | None = None
    age: Floats | None = None
    """At baseline and in the unit of time, if the hazard runs on age."""

    def thinned(self, most: int) -> "Inputs":
        """At most this many of the subjects, evenly spaced."""
        step = -(-self.x.shape[1] // most)
        stratum = None if self.stratum is None else self.stratum[::step]
        age = None if self.age is None else self.age[::step]
        return Inputs(np.ascontiguousarray(self.x[:, ::step]), stratum, age)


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
    covariance: Floats | None = None
    """Of the standardised columns but a panel's, if the model fills gaps."""
    substitutes: Mapping[str, Sequence[Substitute]] | None = None
    """By column, if the model takes cells beyond a detection limit."""
    age: AgeScale | None = None

    @classmethod
    def learn(
        cls, formula: Formula, sample: Sample, strata: str | None = None
    ) -> tuple["Encoding", Inputs]:
        """The encoding of a sample, and that sample's inputs."""
        frame = with_text_coded(sample.cohort.data, formula.columns)
        design = Design.learn(formula, frame, sample.rows)
        return cls.of(design, design.matrix(frame, sample.rows), sample, strata)

    @classmethod
    def of(
        cls, design: Design, x: Floats, sample: Sample, strata: str | None,
        *, given: Collection[str] = (),
    ) -> tuple["Encoding", Inputs]:  # fmt: skip
        """As `learn`, from the design's matrix, which is overwritten.

        Columns whose coefficients are `given` may be constant.
        """
        centre, spread = np.empty((2, len(x)))
        for j, column in enumerate(x):  # one at a time, so that a long one stays in the cache
            centre[j] = np.einsum("n,n", column, sample.sampling) / len(sample)
            column -= centre[j]
            spread[j] = np.sqrt(np.einsum("n,n", column, column) / len(sample))
            if not spread[j] > 1e-11 * abs(centre[j]):
                if design.names[j] not in given:
                    raise InputError(
                        f"The term {design.names[j]!r} is constant ({centre[j]:g}) in the "
                        f"{len(sample)} rows used, so its effect cannot be estimated. Remove it "
                        "from the formula."
                    )
                column[:], spread[j] = 0.0, 1.0
            column /= spread[j]
        encoding, stratum = cls(design, centre, spread).with_strata(strata, sample)
        return encoding, Inputs(x, stratum)

    def with_strata(self, strata: str | None, sample: Sample) -> tuple["Encoding", Indices | None]:
        """With the levels of a column of strata, if one is named; and each subject's stratum."""
        if strata is None:
            return self, None
        stratum, levels = categories(sample.cohort.data, strata, sample.rows)
        return replace(self, strata=strata, stratum_levels=tuple(levels)), stratum

    @property
    def columns(self) -> tuple[str, ...]:
        """The table's columns that are read."""
        own = self.design.formula.columns + self.design.markers
        return own + self.baseline_columns

    @property
    def baseline_columns(self) -> tuple[str, ...]:
        """Those that say which baseline hazard a subject meets: the strata, and then age."""
        names = self.strata, None if self.age is None else self.age.column
        return tuple(name for name in names if name is not None)

    def apply(self, frame: pd.DataFrame, rows: Indices) -> Inputs:
        """The inputs for `rows` of any table. They must be complete, unless it fills gaps."""
        x = self.design.matrix(frame, rows, with_gaps=self.covariance is not None)
        x -= self.centre[:, None]
        x /= self.spread[:, None]
        if self.covariance is not None:
            own = x[: len(self.covariance)]
            own[:] = fill_with_means(own[None], np.isnan(own), self.covariance[None])[0]
        return Inputs(x, self.stratum_of(frame, rows), self.age_of(frame, rows))

    def age_of(self, frame: pd.DataFrame, rows: Indices) -> Floats | None:
        """The age of each of these rows, if the hazard runs on age."""
        return None if self.age is None else self.age.read(frame, rows)

    def stratum_of(self, frame: pd.DataFrame, rows: Indices) -> Indices | None:
        """The stratum of each of these rows, if there are strata."""
        if self.strata is None:
            return None
        return category_codes(frame, self.strata, rows, list(self.stratum_levels))


def fill_with_means(x: Floats, lacking: Flags, covariance: Floats) -> Floats:
    """Centred columns, (B, p, n), with each value that is `lacking`, (p, n), predicted by least
    squares from the subject's others. `covariance` is (B or 1, p, p)."""
    x, rows = x.copy(), np.flatnonzero(lacking.any(axis=0))
    patterns, pattern_of = np.unique(lacking[:, rows], axis=1, return_inverse=True)
    order = np.argsort(pattern_of.ravel(), kind="stable")
    members = np.split(rows[order], np.bincount(pattern_of.ravel()).cumsum()[:-1])
    for pattern, own in zip(patterns.T, members, strict=False):
        gaps, known = np.flatnonzero(pattern)[:, None], np.flatnonzero(~pattern)[:, None]
        among_known = covariance[:, known, known.T] + 1e-9 * np.eye(known.size)
        slopes = np.linalg.solve(among_known, covariance[:, known, gaps.T])
        x[:, gaps, own] = np.einsum("...kg,...kn->...gn", slopes, x[:, known, own])
    return x


def is_continuous(column: Floats) -> bool:
    """Whether a design column has enough different values to show a curve."""
    return any(np.unique(part).size >= _FEWEST_VALUES for part in (column[:1000], column))


def interaction_columns(left: Floats, right: Floats) -> Floats:
    """The product of each of the columns `left`, (p, n), with each of `right`."""
    return (left[:, None] * right).reshape(-1, left.shape[1])
