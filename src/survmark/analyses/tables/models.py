"""The scores and the fitted models: coefficients, equations and baseline risks."""

import re
from collections import Counter
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from survmark.analyses.setup import Setup
from survmark.arrays import Flags
from survmark.data.cohort import Cohort
from survmark.data.columns import column_name
from survmark.data.formulas.tokens import unquote
from survmark.findings.models import ModelFacts, NestedPair, ScoreFacts
from survmark.inference.overfitting import n_parameters
from survmark.models.additive import AdditiveHazards
from survmark.models.cox.auto import AutoCoxFitter
from survmark.models.cox.model import Cox
from survmark.models.fine_gray import FineGray
from survmark.models.lasso.fitted import panel_size
from survmark.models.lasso.fitter import lasso_of
from survmark.models.lasso.model import LassoCox
from survmark.models.published import AppliedEquation
from survmark.models.regression.effects import Effects
from survmark.models.regression.fitted import FittedModel, HeldFixed
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import fitted_from
from survmark.models.regression.printing import (
    LONGEST_EQUATION,
    RISK_FORMULA,
    baseline_table,
    shown_rows,
    shrinkage_text,
)
from survmark.models.score import Predictor
from survmark.models.updated import FittedUpdated, Updated

_SOURCES = {Cox: "cox", LassoCox: "simon", FineGray: "fine", AdditiveHazards: "lin"}


def score_facts(setup: Setup, name: str) -> ScoreFacts:
    """What kind of score it is."""
    score, predictor = setup.scores[name], setup.predictors[name]
    model = score.model if isinstance(score, FittedModel) else score
    is_fixed = isinstance(predictor, HeldFixed)
    return ScoreFacts(
        f"{score.describe()} and held fixed" if is_fixed else model.describe(),
        source=next((key for kind, key in _SOURCES.items() if isinstance(model, kind)), None),
        is_model=isinstance(predictor, Fitter | HeldFixed | AppliedEquation),
        refits=predictor.refits,
        has_risk=predictor.has_risk,
        sign=predictor.sign,
        by_cause=setup.sample.competing and predictor.refits and isinstance(model, Cox | LassoCox),
        searches=isinstance(predictor, AutoCoxFitter) or lasso_of(predictor) is not None,
        n_parameters=n_parameters(predictor),
        updates=isinstance(model, Updated),
        panel=panel_size(predictor),
    )


def nested_pairs(setup: Setup) -> list[NestedPair]:
    """The pairs of models of which one adds terms to the other."""
    return [
        NestedPair((one.smaller, one.larger), [unquote(term) for term in one.terms])
        for one in setup.nestings
    ]


def fitted_models(setup: Setup) -> dict[str, FittedModel]:
    """The scores that are models: fitted on the rows used, or as given if held fixed.

    Each knows the study's horizons, at which its `save` keeps the risks exact.
    """

    def fitted(fitter: Fitter) -> FittedModel:
        return fitted_from(fitter).filling_gaps() if setup.options.impute else fitted_from(fitter)

    horizons = tuple(setup.horizons[setup.horizons < np.inf].tolist())
    return {
        name: replace(p.fitted if isinstance(p, HeldFixed) else fitted(p), horizons=horizons)
        for name, p in setup.predictors.items()
        if isinstance(p, Fitter | HeldFixed)
    }


def model_facts(
    setup: Setup, name: str, model: FittedModel, horizons: tuple[float, ...]
) -> ModelFacts:
    """A model's table and equation, and its baseline at the horizons."""
    predictor, withheld = setup.predictors[name], model.withheld()
    origin = model.model.describe()
    if isinstance(predictor, HeldFixed):
        origin = f"{model.describe()} and held fixed here"
    table = model.table(setup.options.confidence_level)
    table["label"] = _labels(setup.sample.cohort, model, table["term"].tolist())
    hidden = withheld.rows if withheld else np.zeros(len(table), np.bool_)
    is_long = model.encoding.spread.size > LONGEST_EQUATION
    has_equation = not (hidden.any() or is_long)
    facts = ModelFacts(
        origin,
        _by_term(model.contrasts, table, ~hidden & shown_rows(model.summary), has_equation),
        model.model.ratio,
        model.summary.robust,
        equation=model.equation(6) if has_equation else None,
        search=_search(predictor, model),
        withheld=withheld.note() if withheld and (horizons or hidden.any()) else None,
    )
    if isinstance(model, FittedUpdated) and predictor.refits and not withheld:
        facts = replace(facts, steps=model.tested_steps)
    if withheld or not (horizons and predictor.has_risk):
        return facts
    rules = [model.fit.risk_formula().replace("\n", " "), *model.encoding.design.notes()]
    coarse, unit = model.shareable(model.horizons), model.origin.time_unit
    baseline = baseline_table(model.encoding, model.fit, coarse, horizons, unit)
    has_numbers = len(baseline) and baseline.columns.size > len(["horizon", "interpolated"])
    return replace(facts, risk_rules=rules, baseline=baseline if has_numbers else None)


def published_facts(applied: AppliedEquation, horizons: tuple[float, ...]) -> ModelFacts:
    """A published score's equation as it was read, and its baseline at the horizons."""
    published, unit = applied.published, applied.sample.cohort.time_unit
    equation, terms = f"M = {unquote(published.parts.text)}", pd.DataFrame()
    facts = ModelFacts("A published score, held fixed here", terms, None, False, equation, "", None)
    if not (horizons and applied.has_risk):
        return facts
    survival = [published.survival_at(horizon, unit) for horizon in horizons]
    baseline = pd.DataFrame({"horizon": horizons, "S0": survival, "interpolated": False})
    return replace(facts, risk_rules=[RISK_FORMULA], baseline=baseline, centred=False)


def _by_term(
    effects: Effects, table: pd.DataFrame, shown: Flags, has_equation: bool
) -> pd.DataFrame:
    """The `shown` rows, with a reference before categories and a joint test before several rows.

    A spline's own rows stay only if no equation holds them. No part of a curve has a ratio.
    """
    design, extra = effects.design, list[dict[str, Any]]()
    table = table.assign(kind=np.where(effects.columns < 0, "coefficient", "ratio"))
    table["place"], kept = np.arange(len(table), dtype=float), shown.copy()
    mains = (term[0] for term in design.formula.factors if len(term) == 1)
    alone = Counter(name for factor in mains for name in factor.columns)
    terms = zip(design.formula.terms, design.formula.factors, strict=True)
    for (term, factors), cause in product(terms, dict.fromkeys(effects.causes)):
        if not (rows := effects.rows(effects.of_term(term), cause)).any() or not shown[rows].all():
            continue
        first, levels = int(rows.argmax()), design.learned.levels.get(term)
        is_spline = any(factor.op == "rcs" for factor in factors)
        is_part = any(alone[name] > 1 for factor in factors for name in factor.columns)
        if is_spline or (is_part and not levels):
            table.loc[rows, "kind"] = "coefficient"
        line = {"label": table["label"].iloc[first], "place": first - 0.5}
        if rows.sum() > 1 and not effects.obstacle:
            test = effects.test(effects.rows(effects.of_term(term, with_interactions=True), cause))
            extra.append(
                line | {"term": unquote(term) + cause, "kind": "joint", "p_value": test[2]}
            )
            kept[rows] = not (is_spline and has_equation)
        if levels:
            name = design.names[design.terms[term].start].removesuffix(f"[{levels[1]}]")
            extra.append(line | {"term": f"{name}[{levels[0]}]{cause}", "kind": "reference"})
    whole = pd.DataFrame([*table[kept].to_dict("records"), *extra], columns=table.columns)
    return whole.sort_values("place", kind="stable", ignore_index=True).drop(columns="place")


def _labels(cohort: Cohort, model: FittedModel, terms: list[str]) -> list[str]:
    """For each coefficient, the labels of its columns; nothing if none of them has one."""
    design = model.encoding.design
    labels: dict[str, str] = {}
    for factors, place in zip(design.formula.factors, design.terms.values(), strict=True):
        columns = dict.fromkeys(name for node in factors for name in node.columns)
        labelled = any(column_name(cohort.data, name) in cohort.labels for name in columns)
        labels |= dict.fromkeys(
            design.names[place], ", ".join(map(cohort.label, columns)) * labelled
        )
    # A competing cause or a function of time adds words of its own to a coefficient's name.
    known = sorted(labels, key=len, reverse=True) if any(labels.values()) else []
    patterns = {name: rf"(?<!\w){re.escape(name)}(?!\w)" for name in known}
    return [next((labels[n] for n in known if re.search(patterns[n], term)), "") for term in terms]


def _search(predictor: Predictor, model: FittedModel) -> str:
    if not isinstance(predictor, AutoCoxFitter):
        return shrinkage_text(model.encoding, model.summary)
    return (
        f"The search chose {unquote(model.encoding.design.formula.text)}. The intervals and "
        "p-values allow for the search (Bonferroni)."
    )


def risk_at_cutoff(setup: Setup, name: str, horizon: float, cutoff: float) -> float:
    """The risk by the horizon of a subject whose score is at a model's cut-off.

    It is interpolated between subjects as log(-log(1 - risk)), which for proportional hazards is
    exact, and extrapolated beyond them.
    """
    prediction = setup.prediction(name, horizon)
    scores, first = np.unique(prediction.score[0], return_index=True)
    if scores.size < 2:
        return float(prediction.risk[0, 0])
    if prediction.score is prediction.risk:
        return float(np.clip(cutoff, 0, 1))
    hazards = prediction.cloglog[0, first]
    slope = (hazards[-1] - hazards[0]) / (scores[-1] - scores[0])
    beyond = cutoff - np.clip(cutoff, scores[0], scores[-1])
    with np.errstate(over="ignore"):
        return float(-np.expm1(-np.exp(np.interp(cutoff, scores, hazards) + slope * beyond)))
