"""Covariate-specific time-dependent ROC analysis."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import Unpack

import numpy as np

from survmark.analyses.covariate_checks import raise_doubts
from survmark.analyses.covariate_setup import ADJUSTED, Cell, CovariateSetup
from survmark.analyses.results.covariate_roc import CovariateRocResult
from survmark.analyses.roc import check_static_time, parse_static_time
from survmark.analyses.setup import Horizons, Scores, as_tuple, name_scores
from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.data.horizons import parse_horizons
from survmark.data.sample import check_cohort
from survmark.errors import InputError, check_choice, collect_warnings
from survmark.inference.blocks import block_size_for, run_blocks
from survmark.inference.engine import report_failures
from survmark.inference.estimates import Row
from survmark.inference.intervals import Spread, summarise
from survmark.inference.options import CommonOptions, Options, thread_count
from survmark.inference.pointwise import PointwiseBands
from survmark.kernels.resampling import bootstrap_counts
from survmark.measures.covariate_roc import DEFINITIONS, Definition
from survmark.measures.measure import Quantity
from survmark.models.covariate.transformation import LAW_POINTS, EventModel

MAX_CURVES = 5_000
_CURVES_PER_BLOCK = 1_000  # more make blocks smaller, so that the bar and Ctrl-C stay prompt
_ALL_PAIRS = 8  # of markers or of profiles; with more, each is compared with the first


def covariate_roc(
    cohort: Cohort,
    marker: Scores,
    horizons: Horizons,
    *,
    covariates: str,
    at: object = None,
    model: EventModel = "transformation",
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
        definition: One or several of `"cumulative/dynamic"`, `"incident/dynamic"` and
            `"incident/static"`.
        static_time: When static controls are event-free.
        **options: The keywords common to all analyses, but for validation and `by`.
    """
    check_cohort(cohort)
    check_choice("model", model, ("transformation", "cox"))
    for chosen in as_tuple(definition) or (definition,):
        check_choice("definition", chosen, DEFINITIONS)
    definitions = list(dict.fromkeys(as_tuple(definition)))
    static = parse_static_time(static_time, definitions, cohort)
    markers, times = name_scores(marker), parse_horizons(horizons, cohort.time_unit)
    settings = Options.of(options)
    _refuse_unsupported(cohort, settings, list(markers))
    with collect_warnings() as warnings:
        setup = CovariateSetup(
            cohort, markers, covariates, at, model, definitions, times, static, settings
        )
        check_static_time(static, setup.sample, times)
        result = _estimate(setup)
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


def _estimate(setup: CovariateSetup) -> CovariateRocResult:
    cells, options = setup.cells(setup.horizons), setup.options
    if len(cells) > MAX_CURVES:
        raise InputError(
            f"The markers, profiles, definitions and horizons make {len(cells):,} curves, past "
            f"the limit of {MAX_CURVES:,}. Ask for fewer."
        )
    areas, points = (
        np.concatenate(part) for part in zip(*setup.curves(setup.horizons), strict=True)
    )
    estimate = np.hstack(
        [areas[None], *(m.coefficients(m.apparent) for m in setup.models.values())]
    )
    raise_doubts(setup, areas)
    bands = PointwiseBands(points)
    draws = _bootstrap(setup, bands) if options.inference == "bootstrap" else None
    rows, new, old = _lay_out(setup, cells)
    rows += _coefficient_rows(setup)

    def expand(values: Floats) -> Floats:
        differences = values[:, new] - values[:, old]
        return np.hstack([values[:, : len(cells)], differences, values[:, len(cells) :]])

    estimate, draws = expand(estimate)[0], None if draws is None else expand(draws)
    notes = [] if draws is None else report_failures(rows, draws, ~np.isnan(estimate))
    estimates = summarise(rows, "apparent", estimate, Spread(draws), options)
    is_area = np.arange(len(rows)) < len(cells) + len(new)
    limits = bands.limits(options.confidence_level)
    return CovariateRocResult(
        setup, estimates.where(is_area), estimates.where(~is_area), (points, *limits), tuple(notes)
    )


def _bootstrap(setup: CovariateSetup, bands: PointwiseBands) -> Floats:
    """Refit every step. Returns each resample's areas and coefficients, and fills `bands`."""
    options, n, moments = setup.options, len(setup.sample), setup.moments(setup.horizons)

    def work(resamples: range) -> Floats:
        counts = bootstrap_counts(options.seed, resamples, n)
        areas: list[Floats] = []
        coefficients = []
        for model in setup.models.values():
            fit = model.fit(counts)
            coefficients.append(model.coefficients(fit))
            for area, points in model.curves(fit, moments):
                bands.add(len(areas), points)
                areas.append(area)
        return np.column_stack([*areas, *coefficients])

    per_thread = -(-options.n_resamples // thread_count(options.n_jobs))
    widest = max(n, LAW_POINTS, len(setup.covariates.x) ** 2)
    load = 1 + len(setup.cells(setup.horizons)) // _CURVES_PER_BLOCK
    size = min(block_size_for(widest * load), per_thread)
    parts = run_blocks(
        work, options.n_resamples, options.block_size or size,
        label="Resampling", n_jobs=options.n_jobs, progress=options.progress,
    )  # fmt: skip
    return np.vstack(parts)


def _lay_out(setup: CovariateSetup, cells: list[Cell]) -> tuple[list[Row], list[int], list[int]]:
    """A row for each curve and then for each difference, with the columns to subtract."""
    rows, column = [], {cell: k for k, cell in enumerate(cells)}
    for cell in cells:
        measure = "adjusted_auc" if cell.profile == ADJUSTED else "auc"
        labels = (("definition", cell.definition), ("profile", cell.profile))
        quantity = Quantity(measure, setup.model, "logit", 0.5, labels)
        rows.append(Row(quantity, cell.score, "", cell.horizon, refits=False))
    new, old = [], []
    for first, second in _pairs(list(setup.models), setup.options.reference):
        for cell in (cell for cell in cells if cell.score == second):
            new.append(column[cell])
            old.append(column[cell._replace(score=first)])
            rows.append(rows[new[-1]].minus(rows[old[-1]]))
    for first, second in _pairs(setup.profiles.names, None):
        for cell in (cell for cell in cells if cell.profile == second):
            new.append(column[cell])
            old.append(column[cell._replace(profile=first)])
            labels = (("definition", cell.definition), ("profile", second))
            quantity = Quantity("profile_contrast", setup.model, null=0.0, labels=labels)
            rows.append(Row(quantity, cell.score, first, cell.horizon, refits=False))
    return rows, new, old


def _coefficient_rows(setup: CovariateSetup) -> list[Row]:
    # With its scale fixed, beta cannot be zero as a whole, so it gets no tests.
    nulls = {"alpha": 0.0, "beta": 0.0 if setup.model == "cox" else None}
    rows = []
    for name, model in setup.models.items():
        for part, terms in (("alpha", ("(intercept)", *model.terms[:-1])), ("beta", model.terms)):
            for term in terms:
                quantity = Quantity(part, setup.model, null=nulls[part], labels=(("term", term),))
                rows.append(Row(quantity, name, "", np.inf, refits=False))
    return rows


def _pairs(names: Sequence[str], reference: str | None) -> list[tuple[str, str]]:
    if reference is None and len(names) <= _ALL_PAIRS:
        return list(combinations(names, 2))
    first = reference or names[0]
    return [(first, name) for name in names if name != first]
