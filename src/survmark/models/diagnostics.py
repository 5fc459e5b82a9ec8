"""Checks of a Cox model's form, each with the model that would correct it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, compress
from math import prod
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import pandas as pd
from scipy.interpolate import BSpline
from scipy.optimize import brentq
from scipy.special import chdtrc

from survmark.arrays import Floats
from survmark.data.formulas.expressions import Node
from survmark.data.formulas.tokens import quote, unquote
from survmark.data.sample import FEWEST_SUBJECTS
from survmark.data.small_groups import FEWEST_IN_A_MEAN, round_grid
from survmark.data.splines import anonymous_knots, rcs_basis
from survmark.errors import InputError
from survmark.findings.models import Trend
from survmark.kernels.holm import holm
from survmark.kernels.newton import maximise
from survmark.models.added_marker import bartlett_factor
from survmark.models.cox.model import CoxFitter
from survmark.models.cox.residuals import NO_UNPENALISED_FIT, Residuals
from survmark.models.cox.time_varying import VaryingFit
from survmark.models.regression.encoding import interaction_columns, is_continuous
from survmark.models.regression.fit import Summary
from survmark.models.regression.fitter import Settings

DEGREES_OF_FREEDOM = 4
_CELLS = 20_000  # rows this close together, as a share of the range, are averaged first
_CURVE_POINTS = 101
_MAX_BINS = 20
_BIN_ROWS = 15  # aimed for
KNOTS = 4
Cloud: TypeAlias = tuple[str, Floats, Floats, Floats]
"""A term, x, the residuals and their sampling weights."""
Finding: TypeAlias = tuple[str, str, str, float, int, Settings | None]
MAX_EXTENSIONS = 100  # of each kind
MAX_ADDED_COLUMNS = 30
_FEW_EVENTS = 10  # for each coefficient
_WORK_BUDGET = 2e9  # for each kind, in rows times columns times (columns + 20)


def smoothing_spline(x: Floats, y: Floats, weights: Floats, at: Floats) -> Floats:
    """The cubic smoothing spline with four degrees of freedom, as R's `smooth.spline(df = 4)`.

    It minimises the weighted squared error plus a multiple of the integrated squared second
    derivative, with the multiple that gives the smoother that trace (Hastie and Tibshirani 1990).
    """
    start, span = x.min(), np.ptp(x)
    x, weights = (x - start) / span, weights / weights.sum()
    cell = (x * _CELLS).astype(np.intp)
    sums = np.array([np.bincount(cell, values) for values in (weights, weights * x, weights * y)])
    weights, x, y = sums[:, sums[0] > 0]
    x, y = np.minimum(x / weights, 1.0), y / weights
    # Knots where the data are and evenly across the range, but never so close as to lose digits.
    dense = np.interp(np.linspace(0, 1, 41), np.cumsum(weights), x)
    knots = np.unique(np.r_[dense, np.linspace(0, 1, 21)].round(3))
    basis = BSpline(np.pad(knots, 3, "edge"), np.eye(knots.size + 2), 3)
    values, widths = basis(x), np.diff(knots)
    gram = (values.T * weights) @ values
    # Two-point Gauss quadrature is exact for the squared second derivative.
    gauss = knots[:-1] + widths * (0.5 + np.array([[-0.5], [0.5]]) / np.sqrt(3))
    bends = basis(gauss.ravel(), 2)
    roughness = (bends.T * np.tile(widths / 2, 2)) @ bends

    def excess(log_penalty: float) -> float:
        smoother = np.linalg.solve(gram + np.exp(log_penalty) * roughness, gram)
        return float(np.trace(smoother)) - DEGREES_OF_FREEDOM - 1e-4

    lightest, heaviest = -32.0, -2.0
    log_penalty = (
        lightest if excess(lightest) <= 0 else brentq(excess, lightest, heaviest, xtol=1e-5)
    )
    fit = np.linalg.solve(gram + np.exp(log_penalty) * roughness, values.T @ (weights * y))
    return np.asarray(basis((at - start) / span) @ fit)


def _bins(x: Floats, y: Floats, weights: Floats) -> pd.DataFrame:
    n_bins = min(max(x.size // _BIN_ROWS, 1), _MAX_BINS)
    group = np.searchsorted(np.quantile(x, np.arange(1, n_bins) / n_bins), x)
    size = np.bincount(group)
    share = weights / np.bincount(group, weights)[group]
    centre, mean = np.bincount(group, share * x), np.bincount(group, share * y)
    variance = np.bincount(group, (share * (y - mean[group])) ** 2) * size / np.maximum(size - 1, 1)
    bins = pd.DataFrame({"x": centre, "mean": mean, "se": np.sqrt(variance), "n": size})
    return bins[size >= FEWEST_IN_A_MEAN]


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
    terms = fitter.encoding.design.formula.factors
    return [factor for factor, *others in terms if not others and factor.op != "offset"]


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

    `loglik` is that of the model itself, or None under weights or clusters. There it is a score
    test, since the robust Wald test rejects several times too often with few events.
    """
    if loglik is None:
        yield "robust score", *residuals.robust_test_of_adding(added)
        return
    base, own = fitter.hazard.likelihood, fitter.event_fit.coefficients
    likelihood = replace(base, x=np.concatenate([base.x, added[None]], axis=1))
    free = np.pad(fitter.hazard.free, (0, len(added)), constant_values=True)
    maximum = maximise(likelihood, np.pad(own, ((0, 0), (0, len(added)))), free=free[None])
    kept = np.flatnonzero(free & ~maximum.aliased[0])
    df, wald, gain = kept.size - fitter.n_coefficients, np.nan, np.nan
    if df > 0 and maximum.converged[0]:
        gain = max(2 * (maximum.loglik[0] - loglik), 0.0)  # under separation too, it has a limit
        if not maximum.diverging.any():
            covariance = np.linalg.inv(maximum.derivatives(likelihood)[2][0][np.ix_(kept, kept)])
            new = maximum.coefficients[0, kept[-df:]]
            wald = float(new @ np.linalg.lstsq(covariance[-df:, -df:], new)[0])
    yield "likelihood ratio", gain, df
    yield "Wald", wald, df


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """What the checks of one Cox fit found. It holds no subject's values."""

    findings: pd.DataFrame
    """`kind, term, test, statistic, df, p_value, p_adjusted, remedy`. `p_adjusted` is Holm's,
    among the terms that share a kind and a test, and `remedy` is a model."""
    notes: tuple[str, ...]
    trends: Mapping[str, Sequence[Trend]]
    """By kind of residual, as in `CLOUDS`."""

    @staticmethod
    def suits(predictor: object) -> TypeGuard[CoxFitter]:
        """Whether this is a Cox model with terms, all of them constant over time."""
        return (
            isinstance(predictor, CoxFitter)
            and not isinstance(predictor.event_fit, VaryingFit)
            and predictor.n_coefficients > 0
        )

    @classmethod
    def of(cls, fitter: CoxFitter) -> "Diagnostics":
        """Run every check."""
        residuals = Residuals(fitter.hazard, fitter.event_fit)
        proportional = list(_proportional_hazards(fitter, residuals))
        rows: list[Finding] = []
        notes = []
        if fitter.competing:
            notes.append("The checks are of the cause-specific hazard of the event of interest.")
        if fitter.encoding.age is not None:
            notes.append("On the age scale, proportional hazards means the same effect at any age.")
        if fitter.hazard.penalty:
            notes.append("Under a ridge penalty, non-linearity and interactions are not tested.")
            tested = any(df for *_, df, _ in proportional)
            plain = "Proportional hazards are tested in the model without its penalty."
            notes.append(plain if tested else NO_UNPENALISED_FIT)
        else:
            summary = fitter.hazard.summarise(fitter.maximum)
            for kind, extensions in (
                ("non-linearity", curvatures(fitter)),
                ("interaction", interactions(fitter)),
            ):
                chosen = _within_budget(fitter, summary, extensions)
                if len(chosen) < len(extensions):
                    notes.append(
                        f"Of {len(extensions):,} possible tests of {kind}, {len(chosen)} were run: "
                        f"the strongest terms first, and none of over {MAX_ADDED_COLUMNS} columns."
                    )
                for extension in chosen:
                    remedy = _remedy(fitter, formula=extension.formula(fitter))
                    added = extension.columns(fitter)
                    tests = tests_of_adding(fitter, residuals, added, summary.loglik)
                    rows += [(kind, unquote(extension.term), *test, remedy) for test in tests]
        findings = _table(rows + proportional, fitter)
        if fitter.sample.n_events() < FEWEST_SUBJECTS:
            notes.append(f"Under {FEWEST_SUBJECTS} events are too few for any of these p-values.")
        elif (_small_sample_factors(findings, fitter) > 1).any():
            notes.append(
                "With so few events, p-values of added terms have a small-sample correction."
            )
        if not fitter.hazard.penalty and findings["statistic"].isna().any():
            notes.append(
                "A test without a statistic could not be made: the columns that it adds are "
                "collinear with the model's, or separate the outcome."
                + " Or they are too many for so few clusters."
                * bool(fitter.sample.clusters)
            )
        return cls(findings, tuple(notes), {k: _trends(k, fitter, residuals) for k in CLOUDS})


def martingale_clouds(fitter: CoxFitter, residuals: Residuals) -> Iterator[Cloud]:
    """Martingale residuals against each continuous main effect, in the caller's units."""
    encoding, likelihood = fitter.encoding, fitter.hazard.likelihood
    martingale = residuals.of_kind("martingale")
    for factor in continuous_effects(fitter):
        j = encoding.design.terms[factor.label].start
        name = unquote(factor.args[0].label) if factor.op == "rcs" else encoding.design.names[j]
        x = likelihood.x[0, j] * encoding.spread[j] + encoding.centre[j]
        yield name, x, martingale, likelihood.sampling


def schoenfeld_clouds(fitter: CoxFitter, residuals: Residuals) -> Iterator[Cloud]:
    """Scaled Schoenfeld residuals of each coefficient against the event times, or ages."""
    hazard, events = fitter.hazard, residuals.events
    times, weights = hazard.time[events], hazard.likelihood.sampling[events]
    if (age := fitter.encoding.age) is not None:
        times = times / age.year
    terms = compress(hazard.terms, hazard.free)
    for term, values in zip(terms, residuals.of_kind("scaled_schoenfeld"), strict=True):
        yield term, times, values[events], weights


CLOUDS = {"martingale": martingale_clouds, "schoenfeld": schoenfeld_clouds}


def _trends(kind: str, fitter: CoxFitter, residuals: Residuals) -> list[Trend]:
    """The trend in each term's residuals, as numbers that hold no subject's own values."""
    estimates = fitter.event_fit.coefficients[0] / fitter.encoding.spread
    levels, trends = dict(zip(fitter.hazard.terms, estimates, strict=True)), []
    for term, x, y, weights in CLOUDS[kind](fitter, residuals):
        if np.ptp(x) and (grid := round_grid(x, _CURVE_POINTS)).size:
            curve = pd.DataFrame({"x": grid, "smooth": smoothing_spline(x, y, weights, grid)})
            level = levels[term] if kind == "schoenfeld" else 0.0
            trends.append(Trend(kind, term, level, curve, _bins(x, y, weights)))
    return trends


def _within_budget(
    fitter: CoxFitter, summary: Summary, extensions: list[Extension]
) -> list[Extension]:
    """As many extensions as the size of the data allows, strongest main effects first."""
    width, n = fitter.inputs.x.shape
    limit = int(np.clip(_WORK_BUDGET / (n * width * (width + 20)), 3, MAX_EXTENSIONS))
    z = np.abs(summary.estimate) / np.sqrt(np.diag(summary.covariance))
    strength = {}
    for extension in extensions:
        own = [z[fitter.encoding.design.terms[factor.label]] for factor in extension.factors]
        if prod(map(len, own)) <= MAX_ADDED_COLUMNS:
            strength[extension] = prod(map(max, own))
    chosen = set(sorted(strength, key=strength.__getitem__, reverse=True)[:limit])
    return [extension for extension in extensions if extension in chosen]


def _proportional_hazards(fitter: CoxFitter, residuals: Residuals) -> Iterator[Finding]:
    terms, robust = fitter.encoding.design.estimated_terms, residuals.needs_robust
    table = residuals.ph_test(terms, robust=robust)
    shape: object = "log"
    if fitter.competing:  # intervals have no limit on size there
        shape = [float(f"{np.median(fitter.hazard.times):.3g}") or 1.0]
    term_sets = [*([term] for term in terms), list(terms)]
    for (term, chisq, df, _), varied in zip(table.to_numpy(), term_sets, strict=True):
        if (age := fitter.encoding.age) is None:
            remedy = _remedy(fitter, time_varying=dict.fromkeys(varied, shape))
        else:
            products = (f"{own}:{quote(age.column)}" for own in varied)
            remedy = _remedy(fitter, formula=" + ".join([fitter.model.formula, *products]))
        yield "proportional hazards", term, "robust score" if robust else "score", chisq, df, remedy


def _remedy(fitter: CoxFitter, **changes: Any) -> Settings | None:
    try:
        return replace(fitter.model, **changes)
    except InputError:  # the formula would pass a limit on size
        return None


def _small_sample_factors(table: pd.DataFrame, fitter: CoxFitter) -> Floats:
    """What each statistic is divided by for its p-value. The score tests need nothing."""
    events, widths = fitter.sample.n_events(), fitter.n_coefficients + table["df"].to_numpy()
    few = table["test"].isin(["likelihood ratio", "Wald"]) & (events < _FEW_EVENTS * widths)
    return np.where(few, [bartlett_factor(width, events) for width in widths], 1.0)


def _table(rows: list[Finding], fitter: CoxFitter) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=["kind", "term", "test", "statistic", "df", "remedy"])
    p_values = chdtrc(table["df"], table["statistic"] / _small_sample_factors(table, fitter))
    table.insert(5, "p_value", p_values if fitter.sample.n_events() >= FEWEST_SUBJECTS else np.nan)
    table.insert(6, "p_adjusted", table["p_value"])
    # The last row is the global test, which stands alone.
    for _, family in table.iloc[:-1].groupby(["kind", "test"])["p_value"]:
        table.loc[family.index, "p_adjusted"] = holm(family.to_numpy(float))
    return table
