"""Covariate-specific time-dependent ROC analysis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from survmark.analyses.calls import recorded
from survmark.analyses.covariate.estimation import estimate_curves
from survmark.analyses.covariate.result import CovariateRocResult
from survmark.analyses.covariate.setup import CovariateSetup
from survmark.analyses.keywords import refusing, with_shared_help
from survmark.analyses.roc import check_static_time, parse_static_time
from survmark.analyses.setup import Horizons, Scores, as_tuple, name_scores
from survmark.data.cohort import Cohort
from survmark.data.horizons import parse_horizons
from survmark.data.sample import check_cohort
from survmark.errors import InputError, check_choice, collect_warnings
from survmark.measures.covariate_roc import DEFINITIONS, Definition
from survmark.models.covariate.measured import SCALES, Scale
from survmark.models.covariate.transformation import EventModel
from survmark.options import Interval, Options, Progress, Seed


@refusing(
    by="Put that column in covariates instead.",
    **dict.fromkeys(
        ("validation", "folds", "repeats", "leave_out"),
        "It judges markers as they were measured, so there is no fitted score to validate. "
        "Leave it out.",
    ),
)
@recorded
@with_shared_help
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
    inference: Literal["bootstrap", "none"] = "bootstrap",
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    interval: Interval = "adjusted",
    rng: Seed = None,
    reference: str | None = None,
    n_jobs: int | None = None,
    progress: Progress = None,
    block_size: int | None = None,
) -> CovariateRocResult:
    """For whom and when does a marker work? ROC curves among subjects with given covariates.

    The marker is Y = alpha'X + e, and the event time obeys G(T) = beta'(X, Y) + eps, with G and
    both error laws unknown (Hu). Censoring may depend on X and Y. Hu's paper gives no estimator:
    this one is a reconstruction, supported by simulation and not by proof.

    Parameters
    ----------
    cohort : Cohort
        The subjects and their outcomes, without competing events.
    marker : str, Marker, list or dict
        A column, an expression such as `"log(upcr)"`, either of these in a `Marker` with its
        direction, or a mapping of names to several.
    horizons : float, str or list
        The times at which cases are defined.
    covariates : str
        A formula, such as `"age + sex"`.
    at : DataFrame, dict or list, optional
        The profiles: a frame, a dict of columns, or a list or dict of dicts. A covariate that is
        left out takes each of its categories, or else its median.
    model : {"transformation", "cox"}, default "transformation"
        `"cox"` assumes proportional hazards (Song and Zhou 2008), and needs fewer events.
    scale : {"normal-scores", "given"}, default "normal-scores"
        The Y of both models. With the marker's normal scores, only its ranks count. `"given"` fits
        the marker as it is written, as Hu does, which needs a scale on which it acts linearly.
        Cut-offs are in the marker's units either way.
    definition : str or list of str, default "cumulative/dynamic"
        One or several of `"cumulative/dynamic"`, `"incident/dynamic"` and `"incident/static"`, as
        in `roc`.
    static_time : float or str, optional
        For `"incident/static"`: when the controls are event-free.
    inference : {"bootstrap", "none"}, default "bootstrap"
        Whether to give intervals, by refitting both models in every resample.
    reference : str, optional
        The marker that the others are compared with. By default, every pair is compared, or
        with more than 8 markers each with the first.

    Returns
    -------
    CovariateRocResult
        `.table()` has the `auc` of each profile and the covariate-adjusted AUC, with their
        differences. `.curves()` has the ROC curves, `.coefficients()` the models, and
        `.fit_check()` and `.location_check()` their checks.

    Raises
    ------
    InputError
        If the cohort has competing events, a marker is not continuous or is among the covariates,
        there are too few events for the model, or an argument is invalid or does not apply.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> result = sm.covariate_roc(
    ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
    ... )
    >>> result.table().query("measure == 'auc'")[["age", "estimate"]].round(2)
        age  estimate
    0  40.0      0.82
    1  60.0      0.83
    """
    settings = Options.of(locals())
    check_cohort(cohort)
    check_choice("model", model, ("transformation", "cox"))
    check_choice("scale", scale, SCALES)
    for chosen in as_tuple(definition) or (definition,):
        check_choice("definition", chosen, DEFINITIONS)
    definitions = list(dict.fromkeys(as_tuple(definition)))
    static = parse_static_time(static_time, definitions, cohort)
    markers, times = name_scores(marker), parse_horizons(horizons, cohort.time_unit)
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
    if options.reference is not None:
        check_choice("reference", options.reference, names)
