"""Covariate-specific time-dependent ROC analysis: the curves, their differences and intervals."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from itertools import combinations, product
from typing import Any, Literal, TypeAlias

import numpy as np

from survmark.analyses.arguments import Horizons, Scores, as_tuple, name_scores
from survmark.analyses.calls import recorded
from survmark.analyses.covariate.checks import warn_of_misfit
from survmark.analyses.covariate.model import ADJUSTED, Cell, CovariateSetup
from survmark.analyses.covariate.result import CovariateRocResult
from survmark.analyses.keywords import refusing, with_shared_help
from survmark.analyses.roc import check_static_time, parse_static_time
from survmark.arrays import Flags, Floats
from survmark.data.cohort import Cohort
from survmark.data.entry import refuse_entry
from survmark.data.horizons import parse_horizons
from survmark.data.resampling import Resampling
from survmark.data.sample import FEWEST_SUBJECTS, check_cohort
from survmark.errors import InputError, check_choice, collect_warnings
from survmark.inference.blocks import block_size_for, resamples_per_block, run_blocks
from survmark.inference.engine import report_failures
from survmark.inference.estimates import Row
from survmark.inference.intervals import Spread, level_for_clusters, summarise
from survmark.inference.pointwise import PointwiseBands
from survmark.measures.covariate_roc import DEFINITIONS, Definition
from survmark.measures.measure import Quantity
from survmark.models.covariate.measured import SCALES, Scale
from survmark.models.covariate.transformation import LAW_POINTS, EventModel
from survmark.options import Interval, Options, Progress, Seed
from survmark.report.numbers import listing
from survmark.time_units import format_time

MAX_CURVES = 5_000
_CURVES_PER_BLOCK = 1_000  # more make blocks smaller, so that the bar and Ctrl-C stay prompt
_ALL_PAIRS = 8  # of markers or of profiles; with more, each is compared with the first
MAX_KEPT_CURVES = 1_000_000  # over all the resamples: about 0.8 GB


@refusing(
    by="Put that column in covariates instead.",
    impute="Its model of the marker is not the one that imputation assumes. It uses the "
    "complete rows.",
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
    executor: Executor | None = None,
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
    if cohort.enters_late:
        refuse_entry("covariate_roc", cohort.entry_name, "Use roc(..., by=column).")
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


class PercentileBands:
    """As `PointwiseBands`, but from the resampled curves themselves, which it must keep."""

    def __init__(self, estimate: Floats) -> None:
        self._shape = estimate.shape
        self._blocks: list[list[Floats]] = [[] for _ in estimate]

    def summary(self, curve: int, draws: Floats) -> Floats:
        """A block of resamples of one curve, (B, points), leaving out any with NaN."""
        return np.asarray(draws[~np.isnan(draws).any(axis=1)])

    def add(self, curve: int, summary: Floats) -> None:
        """Keep a block."""
        self._blocks[curve].append(summary)

    def limits(self, confidence_level: float) -> tuple[Floats, Floats]:
        """The lower and upper limits; NaN with fewer than two resamples."""
        ends, tail = np.full((2, *self._shape), np.nan), (1 - confidence_level) / 2
        for curve, blocks in enumerate(self._blocks):
            if len(draws := np.vstack(blocks)) > 1:
                ends[:, curve] = np.quantile(draws, [tail, 1 - tail], axis=0)
        return ends[0], ends[1]


Bands: TypeAlias = PointwiseBands | PercentileBands


def empty_bands(estimate: Floats, options: Options) -> Bands:
    """Bands around (curves, points), ready for their resamples."""
    if options.interval != "percentile":
        return PointwiseBands(estimate)
    if len(estimate) * options.n_resamples > MAX_KEPT_CURVES:
        raise InputError(
            f"interval='percentile' keeps every resampled curve, but {len(estimate):,} curves in "
            f"{options.n_resamples:,} resamples pass the limit of {MAX_KEPT_CURVES:,}. Ask for "
            "fewer, or use interval='wald'."
        )
    return PercentileBands(estimate)


def estimate_curves(setup: CovariateSetup) -> CovariateRocResult:
    """Every curve, area, difference and coefficient, from one set of resamples."""
    cells, options = setup.cells(setup.horizons), setup.options
    if len(cells) > MAX_CURVES:
        raise InputError(
            f"The markers, profiles, definitions and horizons make {len(cells):,} curves, past "
            f"the limit of {MAX_CURVES:,}. Ask for fewer."
        )
    areas, points = setup.curves()
    estimate = np.hstack(
        [areas[None], *(m.coefficients(m.apparent) for m in setup.models.values())]
    )
    warn_of_misfit(setup, areas)
    bands = empty_bands(points, options)
    draws = _bootstrap(setup, bands) if options.inference == "bootstrap" else None
    rows, new, old = _lay_out(setup, cells)
    rows += _coefficient_rows(setup)

    def expand(values: Floats) -> Floats:
        differences = values[:, new] - values[:, old]
        return np.hstack([values[:, : len(cells)], differences, values[:, len(cells) :]])

    estimate, draws = expand(estimate)[0], None if draws is None else expand(draws)
    level, df = options.confidence_level, None
    if clusters := setup.sample.clusters:
        df = np.full(len(rows), clusters.count - 1.0)
        level = float(level_for_clusters(level, df)[0])
    limits = bands.limits(level)
    notes: list[str] = []
    if draws is not None:
        few, notes = _too_few(setup, rows)
        notes += report_failures(rows, draws, ~np.isnan(estimate) & ~few)
        draws[:, few] = np.nan
        for limit in limits:
            limit[few[: len(cells)]] = np.nan
    estimates = summarise(rows, "apparent", estimate, Spread(draws, df=df), options)
    is_area = np.arange(len(rows)) < len(cells) + len(new)
    return CovariateRocResult(
        setup, estimates.where(is_area), estimates.where(~is_area), (points, *limits), tuple(notes)
    )


def _bootstrap(setup: CovariateSetup, bands: Bands) -> Floats:
    """Refit every step. Returns each resample's areas and coefficients, and fills `bands`."""
    options, n, moments = setup.options, len(setup.sample), setup.moments(setup.horizons)
    resampling, values = Resampling(setup.sample, options.seed), list[Floats]()

    def work(resamples: range) -> tuple[Floats, list[Any]]:
        counts = resampling.bootstrap(resamples)
        areas: list[Floats] = []
        coefficients, curves = [], []
        for model in setup.models.values():
            fit = model.fit(counts)
            coefficients.append(model.coefficients(fit))
            for area, points in model.curves(fit, moments):
                curves.append(bands.summary(len(areas), points))
                areas.append(area)
        return np.column_stack([*areas, *coefficients]), curves

    def keep(_: range, part: tuple[Floats, list[Any]]) -> None:
        values.append(part[0])
        for curve, summary in enumerate(part[1]):
            bands.add(curve, summary)

    widest = max(n, LAW_POINTS, len(setup.covariates.x) ** 2)
    load = 1 + len(setup.cells(setup.horizons)) // _CURVES_PER_BLOCK
    size = resamples_per_block(options.n_resamples, block_size_for(widest * load), options)
    run_blocks(work, keep, options.n_resamples, size, "Resampling", options)
    return np.vstack(values)


def _too_few(setup: CovariateSetup, rows: list[Row]) -> tuple[Flags, list[str]]:
    """The rows that rest on too few subjects for an interval or test, and a note on them."""
    lacking: set[tuple[object, float]] = {
        (definition, horizon)
        for definition, horizon in product(setup.definitions, setup.horizons.tolist())
        if setup.has_too_few(setup.moment(definition, horizon))
    }
    times = sorted({horizon for _, horizon in lacking})
    if setup.has_too_few():
        lacking.add((None, np.inf))  # the coefficients
    few = [(dict(row.quantity.labels).get("definition"), row.horizon) in lacking for row in rows]
    when = listing(format_time(time, setup.sample.cohort.time_unit) for time in times)
    note = (
        f"No interval, band or test is given where it would rest on under {FEWEST_SUBJECTS} cases "
        f"or controls{' (by effective number)' * int(setup.sample.weighted)}, as at {when}."
    )
    return np.array(few), [note] * bool(times)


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
