"""Checks of a Cox model's form, each with the model that would mend it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import prod
from typing import Any, TypeAlias, TypeGuard

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from survmark.arrays import Floats
from survmark.data.formulas.tokens import unquote
from survmark.data.sample import FEWEST_SUBJECTS
from survmark.errors import InputError
from survmark.kernels.holm import holm
from survmark.models.added_marker import bartlett_factor
from survmark.models.cox.model import CoxFitter
from survmark.models.cox.residuals import NO_UNPENALISED_FIT, Residuals
from survmark.models.cox.time_varying import VaryingFit
from survmark.models.diagnostics import side_models
from survmark.models.diagnostics.side_models import Extension
from survmark.models.diagnostics.smoothing import Trends
from survmark.models.regression.fit import Summary
from survmark.models.regression.model import Model

Cloud: TypeAlias = tuple[str, Floats, Floats, Floats]
"""A term, x, the residuals and their sampling weights."""
Finding: TypeAlias = tuple[str, str, str, float, int, Model | None]

MAX_SIDE_MODELS = 100  # of each kind
MAX_ADDED_COLUMNS = 30
_FEW_EVENTS = 10  # for each coefficient
_WORK_BUDGET = 2e9  # for each kind, in rows times columns times (columns + 20)


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """What the checks of one Cox fit found. It holds no subject's values."""

    findings: pd.DataFrame
    """`kind, term, test, statistic, df, p_value, p_adjusted, remedy`. `p_adjusted` is Holm's,
    among the terms that share a kind and a test, and `remedy` is a model."""
    notes: tuple[str, ...]
    martingale: Trends
    """Martingale residuals against each continuous marker: flat at zero if its form is right."""
    schoenfeld: Trends
    """Scaled Schoenfeld residuals against time: they trace each coefficient over follow-up."""

    @staticmethod
    def suits(predictor: object) -> TypeGuard[CoxFitter]:
        """Whether this is a Cox model with terms, all of them constant over time."""
        return (
            isinstance(predictor, CoxFitter)
            and not isinstance(predictor.event_fit, VaryingFit)
            and len(predictor.inputs.x) > 0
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
        if fitter.hazard.penalty:
            notes.append("Under a ridge penalty, non-linearity and interactions are not tested.")
            tested = any(df for *_, df, _ in proportional)
            plain = "Proportional hazards are tested in the model without its penalty."
            notes.append(plain if tested else NO_UNPENALISED_FIT)
        else:
            summary = fitter.hazard.summarise(fitter.maximum)
            for kind, extensions in (
                ("non-linearity", side_models.curvatures(fitter)),
                ("interaction", side_models.interactions(fitter)),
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
                    tests = side_models.tests_of_adding(fitter, residuals, added, summary.loglik)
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
            )
        return cls(
            findings,
            tuple(notes),
            Trends.of(martingale_clouds(fitter, residuals)),
            Trends.of(schoenfeld_clouds(fitter, residuals)),
        )


def martingale_clouds(fitter: CoxFitter, residuals: Residuals) -> Iterator[Cloud]:
    """Martingale residuals against each continuous main effect, in the caller's units."""
    encoding, likelihood = fitter.encoding, fitter.hazard.likelihood
    martingale = residuals.of_kind("martingale")
    for factor in side_models.continuous_effects(fitter):
        j = encoding.design.terms[factor.label].start
        name = unquote(factor.args[0].label) if factor.op == "rcs" else encoding.design.names[j]
        x = likelihood.x[0, j] * encoding.spread[j] + encoding.centre[j]
        yield name, x, martingale, likelihood.sampling


def schoenfeld_clouds(fitter: CoxFitter, residuals: Residuals) -> Iterator[Cloud]:
    """Scaled Schoenfeld residuals of each coefficient against the event times."""
    hazard, events = fitter.hazard, residuals.events
    times, weights = fitter.sample.time[hazard.order][events], hazard.likelihood.sampling[events]
    for term, values in zip(hazard.terms, residuals.of_kind("scaled_schoenfeld"), strict=True):
        yield term, times, values[events], weights


def _within_budget(
    fitter: CoxFitter, summary: Summary, extensions: list[Extension]
) -> list[Extension]:
    """As many extensions as the size of the data allows, strongest main effects first."""
    width, n = fitter.inputs.x.shape
    limit = int(np.clip(_WORK_BUDGET / (n * width * (width + 20)), 3, MAX_SIDE_MODELS))
    z = np.abs(summary.estimate) / np.sqrt(np.diag(summary.covariance))
    strength = {}
    for extension in extensions:
        own = [z[fitter.encoding.design.terms[factor.label]] for factor in extension.factors]
        if prod(map(len, own)) <= MAX_ADDED_COLUMNS:
            strength[extension] = prod(map(max, own))
    chosen = set(sorted(strength, key=strength.__getitem__, reverse=True)[:limit])
    return [extension for extension in extensions if extension in chosen]


def _proportional_hazards(fitter: CoxFitter, residuals: Residuals) -> Iterator[Finding]:
    terms, robust = fitter.encoding.design.terms, residuals.needs_robust
    table = residuals.ph_test(terms, robust=robust)
    shape: object = "log"
    if fitter.competing:  # intervals have no limit on size there
        shape = [float(f"{np.median(fitter.hazard.times):.3g}") or 1.0]
    term_sets = [*([term] for term in terms), list(terms)]
    for (term, chisq, df, _), varied in zip(table.to_numpy(), term_sets, strict=True):
        remedy = _remedy(fitter, time_varying=dict.fromkeys(varied, shape))
        yield "proportional hazards", term, "robust score" if robust else "score", chisq, df, remedy


def _remedy(fitter: CoxFitter, **changes: Any) -> Model | None:
    try:
        return replace(fitter.model, **changes)
    except InputError:  # the formula would pass a limit on size
        return None


def _small_sample_factors(table: pd.DataFrame, fitter: CoxFitter) -> Floats:
    """What each statistic is divided by for its p-value. The score tests need nothing."""
    events, widths = fitter.sample.n_events(), len(fitter.inputs.x) + table["df"].to_numpy()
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
