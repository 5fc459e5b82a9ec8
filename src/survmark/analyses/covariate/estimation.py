"""From the fitted models to curves, their differences and their intervals."""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np

from survmark.analyses.covariate.bands import Bands, empty_bands
from survmark.analyses.covariate.checks import warn_of_misfit
from survmark.analyses.covariate.result import CovariateRocResult
from survmark.analyses.covariate.setup import ADJUSTED, Cell, CovariateSetup
from survmark.arrays import Flags, Floats
from survmark.data.resampling import Resampling
from survmark.data.sample import FEWEST_SUBJECTS
from survmark.errors import InputError
from survmark.inference.blocks import block_size_for, run_resamples
from survmark.inference.engine import report_failures
from survmark.inference.estimates import Row
from survmark.inference.intervals import Spread, summarise
from survmark.measures.measure import Quantity
from survmark.models.covariate.transformation import LAW_POINTS
from survmark.report.numbers import listing
from survmark.time_units import format_time

MAX_CURVES = 5_000
_CURVES_PER_BLOCK = 1_000  # more make blocks smaller, so that the bar and Ctrl-C stay prompt
_ALL_PAIRS = 8  # of markers or of profiles; with more, each is compared with the first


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
    limits = bands.limits(options.confidence_level)
    notes: list[str] = []
    if draws is not None:
        few, notes = _too_few(setup, rows)
        notes += report_failures(rows, draws, ~np.isnan(estimate) & ~few)
        draws[:, few] = np.nan
        for limit in limits:
            limit[few[: len(cells)]] = np.nan
    estimates = summarise(rows, "apparent", estimate, Spread(draws), options)
    is_area = np.arange(len(rows)) < len(cells) + len(new)
    return CovariateRocResult(
        setup, estimates.where(is_area), estimates.where(~is_area), (points, *limits), tuple(notes)
    )


def _bootstrap(setup: CovariateSetup, bands: Bands) -> Floats:
    """Refit every step. Returns each resample's areas and coefficients, and fills `bands`."""
    options, n, moments = setup.options, len(setup.sample), setup.moments(setup.horizons)
    resampling = Resampling(setup.sample, options.seed)

    def work(resamples: range) -> Floats:
        counts = resampling.bootstrap(resamples)
        areas: list[Floats] = []
        coefficients = []
        for model in setup.models.values():
            fit = model.fit(counts)
            coefficients.append(model.coefficients(fit))
            for area, points in model.curves(fit, moments):
                bands.add(len(areas), points)
                areas.append(area)
        return np.column_stack([*areas, *coefficients])

    widest = max(n, LAW_POINTS, len(setup.covariates.x) ** 2)
    load = 1 + len(setup.cells(setup.horizons)) // _CURVES_PER_BLOCK
    largest = block_size_for(widest * load)
    return np.vstack(run_resamples(work, options.n_resamples, largest, options, "Resampling"))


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
