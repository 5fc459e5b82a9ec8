"""Covariate-specific time-dependent ROC analysis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

from survmark.analyses.covariate.estimation import estimate_curves
from survmark.analyses.covariate.setup import CovariateSetup
from survmark.analyses.results.covariate_roc import CovariateRocResult
from survmark.analyses.roc import check_static_time, parse_static_time
from survmark.analyses.setup import Horizons, Scores, as_tuple, name_scores
from survmark.data.cohort import Cohort
from survmark.data.horizons import parse_horizons
from survmark.data.sample import check_cohort
from survmark.errors import InputError, check_choice, collect_warnings
from survmark.inference.options import CommonOptions, Options
from survmark.measures.covariate_roc import DEFINITIONS, Definition
from survmark.models.covariate.measured import SCALES, Scale
from survmark.models.covariate.transformation import EventModel


def covariate_roc(
    cohort: Cohort,
    marker: Scores,
    horizons: Horizons,
    *,
    covariates: str,
    at: object = None,
    model: EventModel = "transformation",
    scale: Scale = "normal-scores",
    definition: Definition | Sequence[Definition] = "cumulative/dynamic",
    static_time: float | str | None = None,
    **options: Unpack[CommonOptions],
) -> CovariateRocResult:
    """For whom and when does a marker work? ROC curves among subjects with given covariates.

    The marker is Y = alpha'X + e, and the event time obeys G(T) = beta'(X, Y) + eps, with G and
    both error laws unknown (Hu). Censoring may depend on X and Y. Hu's paper gives no estimator:
    this one is a reconstruction, supported by simulation and not by proof.

    Args:
        cohort: The subjects and their outcomes, without competing events.
        marker: A column, an expression such as `"log(upcr)"`, either of these in a `Marker` with
            its direction, or a mapping of names to several.
        horizons: The times at which cases are defined.
        covariates: A formula, such as `"age + sex"`.
        at: The profiles: a frame, a dict of columns, or a list or dict of dicts. A covariate that
            is left out takes each of its categories, or else its median.
        model: `"cox"` assumes proportional hazards (Song and Zhou 2008), and needs fewer events.
        scale: The Y of both models. By default it is the marker's normal scores, so only its ranks
            count. `"given"` fits the marker as it is written, as Hu does, which needs a scale on
            which it acts linearly. Cut-offs are in the marker's units either way.
        definition: One or several of `"cumulative/dynamic"`, `"incident/dynamic"` and
            `"incident/static"`.
        static_time: When static controls are event-free.
        **options: The keywords common to all analyses, but for validation and `by`.
    """
    check_cohort(cohort)
    check_choice("model", model, ("transformation", "cox"))
    check_choice("scale", scale, SCALES)
    for chosen in as_tuple(definition) or (definition,):
        check_choice("definition", chosen, DEFINITIONS)
    definitions = list(dict.fromkeys(as_tuple(definition)))
    static = parse_static_time(static_time, definitions, cohort)
    markers, times = name_scores(marker), parse_horizons(horizons, cohort.time_unit)
    settings = Options.of(options)
    _refuse_unsupported(cohort, settings, list(markers))
    with collect_warnings() as warnings:
        setup = CovariateSetup(
            cohort, markers, covariates, at, model, scale, definitions, times, static, settings
        )
        check_static_time(static, setup.sample, times)
        result = estimate_curves(setup)
    return replace(result, warnings=tuple(warnings))


def _refuse_unsupported(cohort: Cohort, options: Options, names: list[str]) -> None:
    if (cohort.status > 1).any():
        raise InputError(
            "covariate_roc does not support competing events: its models describe one event time "
            "that everyone would reach. Count them as events too (event_values), or use "
            "roc(..., by=column), which allows for them."
        )
    if options.inference == "influence":
        raise InputError("covariate_roc has no inference='influence'. Use 'bootstrap' or 'none'.")
    if options.validation != ("apparent",):
        raise InputError(
            f"validation is {list(options.validation)}, but covariate_roc judges markers as they "
            "were measured, so there is no fitted score to validate. Leave it out."
        )
    if options.by is not None:
        raise InputError(f"covariate_roc has no by. Put {options.by!r} in covariates instead.")
    if options.reference is not None:
        check_choice("reference", options.reference, names)
