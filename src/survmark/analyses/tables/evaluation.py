"""Puts together the findings of an evaluation."""

from collections.abc import Callable, Mapping
from functools import cache, partial

import numpy as np
import pandas as pd

from survmark.analyses.catalogue import Estimators, descriptions
from survmark.analyses.setup import Setup
from survmark.analyses.tables import curves, missing, stability, subjects
from survmark.analyses.tables.bedside import bedside
from survmark.analyses.tables.checks import checks_of_models
from survmark.analyses.tables.claims import comparisons
from survmark.analyses.tables.crosstab import cross_tabulate
from survmark.analyses.tables.marker import MarkerStudy
from survmark.analyses.tables.models import (
    model_facts,
    nested_pairs,
    published_facts,
    risk_at_cutoff,
    score_facts,
)
from survmark.analyses.tables.sample_size import cohort_size
from survmark.analyses.tables.validated import ValidatedCurves
from survmark.analyses.tables.wording import wording
from survmark.data.formulas.tokens import unquote
from survmark.data.sample import FEWEST_SUBJECTS
from survmark.findings.centres import Centres
from survmark.findings.evaluation import Findings, Methods
from survmark.findings.models import ModelFacts
from survmark.findings.rows import Rows, for_lookup, main_horizon
from survmark.inference.centres import FEWEST_CASES
from survmark.inference.engine import Run
from survmark.measures.outcomes import default_span
from survmark.models.published import AppliedEquation
from survmark.models.regression.fitted import FittedModel


def find(
    setup: Setup,
    estimators: Estimators,
    measure: str,
    run: Run,
    models: Callable[[], Mapping[str, FittedModel]],
    warnings: tuple[str, ...],
) -> Findings:
    """A run's results table, with ways to work out all else that a report may show.

    `measure` is the main one, by its name in the catalogue.
    """
    whole, notes = run.estimates.table(), run.notes
    table = for_lookup(whole)
    horizons, roc, nri = tuple(setup.horizons.tolist()), estimators.roc, estimators.nri
    main = main_horizon(horizons)
    drawn = ValidatedCurves(setup, estimators, run, table)

    def facts_of(name: str, times: tuple[float, ...]) -> ModelFacts:
        if isinstance(predictor := setup.predictors[name], AppliedEquation):
            return published_facts(predictor, times)
        return model_facts(setup, name, models()[name], times)

    compared = cache(lambda: comparisons(setup, Rows(table), roc.name, main))
    marker = MarkerStudy(setup, Rows(table), compared, models, main, dict(estimators.cutoffs))
    return Findings(
        table,
        descriptions(),
        _methods(setup, estimators),
        setup.options,
        subjects.subjects_of(setup),
        {name: score_facts(setup, name) for name in setup.scores},
        setup.reference,
        setup.risk_reference if setup.with_risks else "",
        horizons,
        setup.typed_horizons,
        main,
        cases if (cases := setup.sample.n_events(main)) < FEWEST_SUBJECTS else None,
        len(setup.groups),
        warnings,
        notes,
        _centres(setup, whole, main),
        wording=cache(partial(wording, setup)),
        follow_up=cache(lambda: subjects.follow_up(setup.sample, horizons)),
        characteristics=cache(lambda: subjects.characteristics_by_outcome(setup, main)),
        cohorts=cache(lambda: subjects.cohorts_side_by_side(setup)),
        missing_data=cache(lambda: missing.missing_data(setup)),
        complete_cases=cache(lambda: missing.complete_cases(setup, estimators, measure, main)),
        model=cache(facts_of),
        overfitted=cache(lambda: setup.overfitted),
        nested=cache(lambda: nested_pairs(setup)),
        comparisons=compared,
        checks=cache(partial(checks_of_models, setup)),
        bedside=cache(lambda: bedside(setup, estimators, compared()[0].new, models(), main)),
        cohort_size=cache(partial(cohort_size, setup, Rows(table), estimators, main)),
        stability=cache(
            lambda: stability.stability(setup, drawn.first, main, estimators.thresholds)
        ),
        tuning=cache(partial(stability.tuning, setup)),
        auc_trend=cache(partial(curves.auc_trend, setup, roc)),
        ratios=cache(marker.ratios),
        marker=cache(marker.facts),
        marker_groups=cache(marker.groups),
        marker_associations=cache(marker.associations),
        marker_curves=cache(marker.curves),
        searched_cutoffs=cache(marker.searched_cutoffs),
        risk_at_cutoff=cache(partial(risk_at_cutoff, setup)),
        risk_groups=cache(drawn.risk_groups),
        roc_curves=drawn.roc,
        calibration_curves=drawn.calibration,
        decision_curves=drawn.decision,
        crosstab=cache(partial(cross_tabulate, setup, nri=nri)),
    )


def _centres(setup: Setup, table: pd.DataFrame, horizon: float) -> Centres | None:
    if (split := setup.centres) is None or "held_out" not in table:
        return None
    stop, count = setup.sample.stop(horizon), partial(np.bincount, minlength=len(split))
    cases = split.set_of[:stop][setup.sample.status[:stop] == 1]
    sizes = pd.DataFrame(
        {"subjects": count(split.set_of), "events": count(cases)}, list(split.names)
    )
    each = table[table["held_out"] != ""]
    each = for_lookup(each.drop(columns="held_out")).assign(held_out=each["held_out"])
    return Centres(str(setup.options.leave_out), sizes, each, FEWEST_CASES)


def _methods(setup: Setup, estimators: Estimators) -> Methods:
    roc, nri = estimators.roc, estimators.nri
    has_window = roc.name in ("completed", "conditional", "nne") and setup.sample.entry is None
    return Methods(
        getattr(roc, "definition", "cumulative/dynamic"),
        roc.name,
        roc.span,
        float(default_span(roc.name, len(setup.sample))) if has_window else None,
        getattr(roc, "static_time", None),
        estimators.controls,
        nri.method,
        nri.thresholds,
        setup.censoring and unquote(setup.censoring),
    )
