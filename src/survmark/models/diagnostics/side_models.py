"""Tests of curvature and of interactions, each by a Cox model with a few more columns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from survmark.arrays import Floats
from survmark.data.formulas.expressions import Node
from survmark.data.splines import anonymous_knots, rcs_basis
from survmark.kernels.newton import maximise
from survmark.models.cox.model import CoxFitter
from survmark.models.cox.residuals import Residuals
from survmark.models.regression.encoding import interaction_columns, is_continuous

KNOTS = 4


@dataclass(frozen=True)
class Extension:
    """Columns that the model lacks: a spline in one factor, or the product of two."""

    factors: tuple[Node, ...]

    @property
    def term(self) -> str:
        """The factor, or the interaction."""
        return ":".join(factor.label for factor in self.factors)

    def formula(self, fitter: CoxFitter) -> str:
        """The model's formula with these columns."""
        formula = fitter.encoding.design.formula
        if len(self.factors) > 1:
            return " + ".join([*formula.terms, self.term])
        # The spline takes the factor's place in its interactions too, to keep the hierarchy.
        spline = f"rcs({self.term}, {KNOTS})"
        return " + ".join(
            ":".join(spline if factor in self.factors else factor.label for factor in factors)
            for factors in formula.factors
        )

    def columns(self, fitter: CoxFitter) -> Floats:
        """The added columns, standardised, in the likelihood's order."""
        x, terms = fitter.hazard.likelihood.x[0], fitter.encoding.design.terms
        first, *second = (x[terms[factor.label]] for factor in self.factors)
        if second:
            added = interaction_columns(first, second[0])
        else:
            added = rcs_basis(first[0], anonymous_knots(first[0], KNOTS))[1:]
        added = added - added.mean(axis=1, keepdims=True)
        return np.asarray(added / np.maximum(added.std(axis=1, keepdims=True), 1e-6))


def main_effects(fitter: CoxFitter) -> list[Node]:
    """The factors that stand alone in the formula."""
    return [factors[0] for factors in fitter.encoding.design.formula.factors if len(factors) == 1]


def continuous_effects(fitter: CoxFitter) -> list[Node]:
    """The main effects whose first column is continuous."""
    x, terms = fitter.inputs.x, fitter.encoding.design.terms
    return [each for each in main_effects(fitter) if is_continuous(x[terms[each.label].start])]


def curvatures(fitter: CoxFitter) -> list[Extension]:
    """A spline for each continuous main effect that is not one already."""
    return [Extension((factor,)) for factor in continuous_effects(fitter) if factor.op != "rcs"]


def interactions(fitter: CoxFitter) -> list[Extension]:
    """Each pair of main effects on different columns whose product the model lacks."""
    present = {frozenset(factors) for factors in fitter.encoding.design.formula.factors}
    return [
        Extension(pair)
        for pair in combinations(main_effects(fitter), 2)
        if frozenset(pair) not in present and set(pair[0].columns).isdisjoint(pair[1].columns)
    ]


def tests_of_adding(
    fitter: CoxFitter, residuals: Residuals, added: Floats, loglik: float | None
) -> Iterator[tuple[str, float, int]]:
    """The name, statistic and df of each test; the statistic is NaN where it is undefined.

    `loglik` is that of the model itself, or None under sampling weights. There the test is a score
    test, since the robust Wald test rejects several times too often with few events.
    """
    if loglik is None:
        yield "robust score", *residuals.robust_test_of_adding(added)
        return
    base, own = fitter.hazard.likelihood, fitter.event_fit.coefficients
    likelihood = replace(base, x=np.concatenate([base.x, added[None]], axis=1))
    maximum = maximise(likelihood, np.pad(own, ((0, 0), (0, len(added)))))
    kept = np.flatnonzero(~maximum.aliased[0])
    df, wald, gain = kept.size - own.size, np.nan, np.nan
    if df > 0 and maximum.converged[0]:
        gain = max(2 * (maximum.loglik[0] - loglik), 0.0)  # under separation too, it has a limit
        if not maximum.diverging.any():
            covariance = np.linalg.inv(maximum.derivatives(likelihood)[2][0][np.ix_(kept, kept)])
            new = maximum.coefficients[0, kept[-df:]]
            wald = float(new @ np.linalg.lstsq(covariance[-df:, -df:], new)[0])
    yield "likelihood ratio", gain, df
    yield "Wald", wald, df
