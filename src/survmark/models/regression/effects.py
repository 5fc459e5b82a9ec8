"""Contrasts and joint tests of a regression's coefficients, from its summary alone.

They need no subject's row, so a loaded model gives the same figures as the one that was saved.
"""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import chdtrc, stdtrit

from survmark.arrays import Flags, Floats, Indices
from survmark.data.cells import label, show
from survmark.data.clusters import hotelling_p_value, joined_df
from survmark.data.formulas.design import Design
from survmark.data.formulas.expressions import Node
from survmark.data.formulas.factors import Interpreter, find_level
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import quote, unquote
from survmark.data.sample import FEWEST_SUBJECTS
from survmark.errors import InputError
from survmark.models.regression.fit import Fit, Summary

Profile: TypeAlias = Mapping[str | Node, Any]
"""A made-up subject: values of columns by name, or of whole expressions."""

_EVENTS_PER_SANDWICH_DF = 5  # as found by simulation: see docs/evidence/marker.md
_CAUSE = re.compile(r" \(competing: .*\)$", re.DOTALL)


class JointTest(NamedTuple):
    """Wald's test that some coefficients are all zero."""

    chisq: float
    df: int
    p_value: float


class Contrast(NamedTuple):
    """A difference in the linear predictor, whose exponential is a ratio."""

    estimate: float
    lower: float = np.nan
    upper: float = np.nan
    p_value: float = np.nan


@dataclass(frozen=True, eq=False)
class Effects:
    """A summary's coefficients, tied to the terms of their design."""

    design: Design
    summary: Summary
    n_events: int
    penalised: bool = False
    """Whether a ridge penalty biases the coefficients, so that no test or interval holds."""
    by_time: Callable[[float], Floats] | None = None
    """If effects vary with time: what multiplies each of the event's coefficients then."""
    inherited: tuple[str, ...] = ()
    """The columns that also act through the score of an original model."""

    @classmethod
    def of(cls, model: Any, design: Design, fit: Fit, summary: Summary, n_events: int) -> "Effects":
        """Of a fit of this `Model`. An update's terms are the original's score and those added."""
        if inherited := getattr(model, "original_columns", ()):
            score = [quote(name) for name in summary.terms[:1] if name not in design.names]
            design = Design(
                Formula(" + ".join([*score, *model.added.terms]) or "1"), design.learned
            )
        varying = getattr(getattr(fit, "causes", [fit])[0], "effects", None)
        by_time = None if varying is None else partial(_time_factors, varying)
        return cls(design, summary, n_events, getattr(model, "ridge", 0) > 0, by_time, inherited)

    @property
    def obstacle(self) -> str | None:
        """Why there are no tests or intervals, if so."""
        if self.summary.shrinkage is not None:
            return "its markers were chosen and shrunken on the same outcomes"
        if self.penalised:
            return "a ridge penalty biases its coefficients"
        if not self.summary.terms or np.isnan(self.summary.covariance).any():
            return "it has no coefficients with standard errors"
        return None

    @cached_property
    def causes(self) -> list[str]:
        """For each coefficient, the end of its name if it is of a competing cause."""
        names = set(self.design.names)
        found = (None if term in names else _CAUSE.search(term) for term in self.summary.terms)
        return [match[0] if match else "" for match in found]

    @cached_property
    def columns(self) -> Indices:
        """For each coefficient, the design's column that it multiplies; -1 for none."""
        places = {name: j for j, name in enumerate(self.design.names)}

        def place(name: str) -> int:
            while name and name not in places:  # take off an interval or a function of time
                name = name.rpartition(" ")[0]
            return places.get(name, -1)

        terms = zip(self.summary.terms, self.causes, strict=True)
        found = np.array([place(term.removesuffix(cause)) for term, cause in terms], np.intp)
        found[found.size - self.summary.n_ancillary :] = -1
        return found

    def reading(self, columns: Collection[str]) -> Flags:
        """Which of the design's columns depend on any of these of the table."""
        return np.array([not own.isdisjoint(columns) for own in self._read], np.bool_)

    def partners(self, columns: Collection[str]) -> list[str]:
        """The table's other columns on which the effect of these depends."""
        shared = set().union(*(own for own in self._read if not own.isdisjoint(columns)))
        return [name for name in self.design.formula.columns if name in shared - set(columns)]

    def rows(self, chosen: Flags, cause: str = "") -> Flags:
        """Which of a cause's coefficients multiply the `chosen` columns of the design."""
        is_own = np.array([own == cause for own in self.causes], np.bool_)
        return np.asarray(np.append(chosen, False)[self.columns] & is_own)

    def varies(self, columns: Collection[str]) -> bool:
        """Whether their effect changes with time."""
        own = self.columns[self.rows(self.reading(columns))]
        return self.by_time is not None and np.unique(own).size < own.size

    def test(self, rows: Flags) -> JointTest:
        """Of these coefficients. With too few events or clusters for them, it has no p-value."""
        estimate, df = self.summary.estimate[rows], int(rows.sum())
        if self.obstacle or not df or not np.diag(self.summary.covariance)[rows].all():
            return JointTest(np.nan, df, np.nan)
        covariance = self.summary.covariance[np.ix_(rows, rows)]
        se = np.sqrt(np.diag(covariance))
        chisq = float(
            estimate / se @ np.linalg.lstsq(covariance / np.outer(se, se), estimate / se)[0]
        )
        return JointTest(chisq, df, self._p_value(chisq, df, rows))

    def contrast(
        self,
        columns: Collection[str],
        profile: Profile,
        reference: Profile,
        confidence_level: float,
        time: float | None = None,
    ) -> Contrast:
        """Of the event, between two subjects who differ only in these `columns`."""
        chosen = self.reading(columns)
        change = self._design_row(profile, chosen) - self._design_row(reference, chosen)
        weights = np.append(change, 0.0)[self.columns] * self.rows(chosen)
        if self.by_time is not None and time is not None:
            factors = self.by_time(time)
            width = len(self.design.names)
            factors = np.delete(factors, np.s_[width - len(self.design.formula.offsets) : width])
            weights[: factors.size] *= factors
        offsets = sum(change[self.design.terms[one]].sum() for one in self.design.formula.offsets)
        estimate, rows = float(weights @ self.summary.estimate + offsets), weights != 0
        if self.obstacle:
            return Contrast(estimate)
        if not rows.any():
            return Contrast(estimate, estimate, estimate)
        variance = float(weights @ self.summary.covariance @ weights)
        tail = (1 - confidence_level) / 2 / self._alternatives(rows)
        margin = float(np.sqrt(variance) * stdtrit(self._variance_df(rows)[0], 1 - tail))
        p_value = self._p_value(estimate**2 / variance, 1, rows)
        return Contrast(estimate, estimate - margin, estimate + margin, p_value)

    def anova(self) -> pd.DataFrame:
        """See `FittedModel.anova`."""
        lines = [
            (name + cause, *self.test(rows))
            for cause in dict.fromkeys(self.causes)
            for name, chosen in self._hypotheses()
            if (rows := self.rows(chosen, cause)).any()
        ]
        return pd.DataFrame(lines, columns=["term", *JointTest._fields])

    def of_term(self, term: str, *, with_interactions: bool = False) -> Flags:
        """The design's columns of a term, and if asked those of the terms that contain it."""
        own = np.zeros(len(self.design.names), np.bool_)
        own[self.design.terms[term]] = True
        first = self.design.terms[term].start
        read, size = self._read[first], len(self.design.recipes[first])
        recipes = zip(self._read, self.design.recipes, strict=True)
        wider = np.array([read < other and len(recipe) > size for other, recipe in recipes])
        return np.asarray(own | (wider & with_interactions))

    def _hypotheses(self) -> Iterator[tuple[str, Flags]]:
        """Each row of `anova`, with the design's columns that it sets to zero."""
        formula = self.design.formula
        for term in formula.terms:
            yield unquote(term), self.of_term(term, with_interactions=True)
        splines = (term[0] for term in formula.factors if len(term) == 1 and term[0].op == "rcs")
        for spline in splines:
            curved = [any(f == spline and k for f, k in recipe) for recipe in self.design.recipes]
            yield f"{unquote(spline.label)} (non-linear part)", np.array(curved)
        for name in formula.columns:
            if sum(len(term) == 1 and name in term[0].columns for term in formula.factors) > 1:
                yield f"{name} (all its terms)", self.reading([name])

    @cached_property
    def _read(self) -> list[set[str]]:
        """For each of the design's columns, those of the table that it reads."""
        return [{n for factor, _ in own for n in factor.columns} for own in self.design.recipes]

    def _design_row(self, profile: Profile, chosen: Flags) -> Floats:
        reader = _ProfileReader(pd.DataFrame(), np.arange(1), self.design.learned, profile)
        row = np.zeros(chosen.size)
        for j in np.flatnonzero(chosen):
            row[j] = np.prod([reader.columns(factor)[k, 0] for factor, k in self.design.recipes[j]])
        return row

    def _p_value(self, chisq: float, df: int, rows: Flags) -> float:
        variance_df, most = self._variance_df(rows, joint=df > 1)
        if df > 1 and (self.n_events < FEWEST_SUBJECTS or most < 2 * df):
            return np.nan
        if variance_df == np.inf:
            p_value = float(chdtrc(df, chisq))
        else:
            p_value = hotelling_p_value(chisq, df, variance_df)
        return float(np.minimum(p_value * self._alternatives(rows), 1.0))

    def _variance_df(self, rows: Flags, *, joint: bool = False) -> tuple[float, float]:
        """The degrees of freedom of these coefficients' covariance, and the most that their
        numbers of clusters, imputations and events allow.

        They are those of `Summary.table`. But a few subjects carry the sandwich variance of a
        spline, or of several numeric terms at once, which so has fewer.
        """
        summary, levels = self.summary, self.design.learned.levels
        units, events, subjects = (summary.n_clusters or np.inf) - 1, np.inf, np.inf
        if summary.pooling is not None:
            units = float(summary.pooling.df[rows].min())
        factors = {factor for j in self.columns[rows] for factor, _ in self.design.recipes[j]}
        numeric = [factor for factor in factors if factor.label not in levels]
        is_curved = any(factor.op == "rcs" for factor in numeric)
        if summary.robust and (is_curved or (joint and numeric)):
            events = self.n_events / _EVENTS_PER_SANDWICH_DF
        if summary.df is not None:
            own = summary.df[rows]  # together they have their harmonic mean, once for each
            subjects = own.size**2 * joined_df(*own) if joint or is_curved else own.min()
        most = joined_df(units, events)
        return min(most, max(joined_df(units, subjects), 1.0)), most

    def _alternatives(self, rows: Flags) -> int:
        """Bonferroni's factor, if a search chose any of them."""
        tries = self.summary.alternatives
        return 1 if tries is None else int(np.array(tries)[rows].max())


def _time_factors(varying: Any, time: float) -> Floats:
    """The factors of some `TimeEffects`, for coefficients of the plain functions of time."""
    return np.linalg.solve(varying.uncentring().T, varying.factors(np.array([time]))[:, 0])


@dataclass
class _ProfileReader(Interpreter):
    """Evaluates factors for a profile in place of a table's rows."""

    profile: Profile = field(default_factory=dict)

    def numbers(self, node: Node) -> Floats:
        if node in self.profile:
            return np.array([self.profile[node]], float)
        if node.op == "column":
            return np.array([self.profile[node.options[0]]], float)
        if node.op == "is":
            level, equal = node.options
            is_level = find_level(level, [label(self.profile[node.columns[0]])]) is not None
            return np.array([is_level == equal], float)
        return super().numbers(node)

    def codes(self, node: Node, levels: list[str]) -> Indices:
        if node in self.profile:
            return np.array([levels.index(self.profile[node])])
        if node.op == "cut":
            return super().codes(node, levels)
        return np.array([levels.index(known_level(node.columns[0], self.profile, levels))])

    def non_finite(self, text: str, columns: tuple[str, ...], values: Floats) -> InputError:
        given = ", ".join(f"{name} = {self.profile.get(name)}" for name in columns)
        return InputError(f"{unquote(text)} has no finite value at {given}. Give another value.")


def known_level(column: str, profile: Profile, levels: list[str]) -> str:
    """The one of `levels` that the profile has in this column, in whatever spelling."""
    if (level := find_level(label(profile[column]), levels)) is None:
        raise InputError(
            f"{column!r} has no category {profile[column]!r} in this model, which knows "
            f"{show(levels, 20)}. Give one of those."
        )
    return level
