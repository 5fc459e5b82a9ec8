"""What a covariate-specific ROC result prints and saves."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from survmark.analyses.covariate.setup import CovariateSetup
from survmark.data.columns import categories, get_column, missing_rows
from survmark.data.formulas.tokens import unquote
from survmark.errors import InputError
from survmark.report import covariate_plots, covariate_tables, numbers
from survmark.report.characteristics import characteristics
from survmark.report.document import (
    Block,
    Document,
    Heading,
    Notice,
    Paragraph,
    Plot,
    Table,
    notices,
)
from survmark.report.style import time_label
from survmark.report.view import spaced
from survmark.time_units import format_time

if TYPE_CHECKING:
    from survmark.analyses.results.covariate_roc import CovariateRocResult as Result

_TITLE = "Covariate-specific ROC"
_FEW_LEVELS, _MOST_LEVELS = 8, 12  # of a column that groups the subjects: by default, and at most
_MOST_PANELS, _MOST_HORIZONS, _MOST_FITS, _ROWS_PER_FIGURE = 12, 4, 8, 3
_AUC_TITLES = {
    "auc": "AUC",
    "delta_auc": "Differences in AUC between markers",
    "profile_contrast": "Differences in AUC between profiles",
}
_CASES = {
    "cumulative/dynamic": "Cases have the event by the horizon, and controls are event-free then.",
    "incident/dynamic": "Cases have the event at the horizon, and controls are event-free then.",
    "incident/static": "Cases have the event at the horizon, and controls are event-free at {}.",
}
_SCALES = {
    "normal-scores": "Each marker was replaced by its normal scores, which",
    "given": "Each marker",
}
_MODELS = {
    "cox": "a Cox model (Song and Zhou 2008)",
    "transformation": "a transformation model with an unknown transformation and error law (Hu), "
    "fitted by smoothed partial rank (Khan and Tamer 2007), chained rank increments (after Chen "
    "2002) and the Kaplan-Meier curve of the residuals. This estimator is a reconstruction, "
    "supported by simulation and not by proof",
}


def summary(result: "Result") -> Document:
    """The answer, the AUCs, and any doubts."""
    blocks = _opening(result)
    for definition in result.setup.definitions:
        blocks += _auc_tables(result, definition, ("auc", "delta_auc"))
    return Document(_TITLE, blocks, _subtitle(result.setup))


def report(result: "Result") -> Document:
    """The whole page."""
    setup, profiles = result.setup, result.setup.profiles.names[:_MOST_PANELS]
    blocks = [*_opening(result), Heading("Subjects"), characteristics_table(setup, None)]
    for definition in setup.definitions:
        tables = _auc_tables(result, definition, list(_AUC_TITLES))
        blocks += [Heading(f"Accuracy, {definition}"), tables[0], auc_grid(result, definition)]
        for first in range(0, len(profiles), _ROWS_PER_FIGURE):
            blocks.append(
                curve_grid(result, definition, profiles[first : first + _ROWS_PER_FIGURE])
            )
        blocks += tables[1:]
    blocks += [Heading("The fitted models"), *_model_tables(result)]
    blocks += [fit_grid(result, name) for name in list(setup.models)[:_MOST_FITS]]
    if len(setup.models) > _MOST_FITS:
        blocks.append(Notice(f"The fits of the first {_MOST_FITS} markers are drawn."))
    blocks += [Heading("Methods"), Paragraph(_methods(setup))]
    return Document(_TITLE, blocks, _subtitle(setup))


def characteristics_table(setup: CovariateSetup, by: str | None) -> Table:
    """The covariates and markers, for everyone and in each level of `by`."""
    data, rows = setup.sample.cohort.data, setup.sample.rows
    few = (c for c in setup.formula.columns if data[c].iloc[rows].nunique() <= _FEW_LEVELS)
    groups, by = {"All": rows}, next(few, None) if by is None else by
    if by is not None:
        if (count := get_column(data, by).iloc[rows].nunique()) > _MOST_LEVELS:
            raise InputError(f"by names {by!r}, with {count} levels; the limit is {_MOST_LEVELS}.")
        codes, levels = categories(data, by, rows)
        groups |= {f"{by} = {level}": rows[codes == k] for k, level in enumerate(levels)}
        if (gaps := missing_rows(data, by)[rows]).any():
            groups[f"{by} missing"] = rows[gaps]
    return characteristics(data, [name for name in setup.columns if name != by], groups)


def aucs(result: "Result", definition: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The AUCs at many times, and with their intervals at the horizons."""
    dense, table = result.auc_over_time(), result.table()
    table = table[(table["measure"] == "auc") & (table["definition"] == definition)]
    return dense[dense["definition"] == definition], table


def auc_grid(result: "Result", definition: str) -> Plot:
    """The AUC against time, with a panel for each profile."""
    setup, profiles = result.setup, result.setup.profiles.names[:_MOST_PANELS]
    columns = 2 if len(profiles) == 4 else min(len(profiles), 3)
    rows = -(-len(profiles) // columns)

    def draw(axes: object) -> None:
        dense, table = aucs(result, definition)
        shown = dense[dense["profile"].isin(profiles)]
        covariate_plots.draw_auc_grid(axes, shown, table, time_label(setup.sample.cohort.time_unit))

    caption = f"The {definition} AUC against time{_limits(setup, 'intervals at the horizons')}."
    if len(profiles) < len(setup.profiles):
        caption += f" Figures show the first {len(profiles)} profiles, and tables show them all."
    size = (1.8 + 2.4 * columns, 0.6 + 2.5 * rows)
    return Plot(f"auc-{definition}", caption, draw, size, (rows, columns))


def curve_grid(result: "Result", definition: str, profiles: Sequence[str]) -> Plot:
    """Curves with their bands, for some profiles at up to four of the horizons."""
    setup, profiles = result.setup, profiles[:_MOST_PANELS]
    horizons = spaced(sorted(setup.horizons.tolist()), _MOST_HORIZONS)
    titles = {time: _when(setup, time) for time in horizons}

    def draw(axes: object) -> None:
        curves = result.curves()
        shown = curves[(curves["definition"] == definition) & curves["profile"].isin(profiles)]
        covariate_plots.draw_curve_grid(axes, shown, titles)

    caption = f"The {definition} ROC curves{_limits(setup, 'pointwise bands')}."
    size = (1.0 + 2.0 * len(titles), 0.7 + 1.95 * len(profiles))
    return Plot(f"roc-{definition}", caption, draw, size, (len(profiles), len(titles)))


def fit_grid(result: "Result", marker: str) -> Plot:
    """One marker's fitted parts."""

    def draw(axes: object) -> None:
        parts = (result.coefficients, result.transformation, result.error_law)
        frames = [part() for part in (*parts, result.residual_spread)]
        alpha_beta, g, law, spread = (frame[frame["score"] == marker] for frame in frames)
        axis = time_label(result.setup.sample.cohort.time_unit)
        covariate_plots.draw_fit(axes, alpha_beta, g, law, spread, axis)

    caption = (
        f"The models for {marker}. The residuals' median, quartiles, and 10th and 90th percentiles "
        "should be alike at every fitted mean."
    )
    return Plot(f"fit-{marker}", caption, draw, (9.0, 5.4), (2, 3))


def _opening(result: "Result") -> list[Block]:
    setup, table = result.setup, result.table()
    horizon, definition = setup.horizons[-1], setup.definitions[0]
    rows = table[(table["horizon"] == horizon) & (table["definition"] == definition)]
    answer = Notice(covariate_tables.answer(rows, definition, _when(setup, horizon)), "answer")
    return [Heading("The answer"), answer, *notices(result.warnings, result.notes)]


def _auc_tables(result: "Result", definition: str, measures: Sequence[str]) -> list[Block]:
    setup, table = result.setup, result.table()
    table = table[table["definition"] == definition]
    cases = _CASES[definition].format(_when(setup, setup.static_time or 0))
    tables: list[Block] = []
    for measure in measures:
        rows = table[table["measure"].str.replace("adjusted_", "") == measure]
        if len(rows):
            title = f"{_AUC_TITLES[measure]}, {definition}{_limits(setup, 'intervals')}"
            note = cases if measure == "auc" else ""
            tables.append(covariate_tables.auc_table(rows, partial(_when, setup), title, note))
    return tables


def _model_tables(result: "Result") -> list[Block]:
    setup, spread = result.setup, result.location_check()
    title = f"Coefficients{_limits(setup, 'intervals')}"
    tables: list[Block] = [
        covariate_tables.coefficient_table(result.coefficients(), title, setup.model, setup.scale),
        covariate_tables.fit_table(result.fit_check(), partial(_when, setup)),
    ]
    if len(spread):
        tables.append(covariate_tables.spread_table(spread))
    return tables


def _methods(setup: CovariateSetup) -> str:
    options, weights = setup.options, setup.sample.cohort.weights_name
    markers = [f"{m.marker.text} ({m.marker.direction} is worse)" for m in setup.models.values()]
    text = (
        f"We estimated time-dependent ROC curves of {numbers.listing(markers, 100)} given "
        f"{unquote(setup.formula.text)}. {_SCALES[setup.scale]} followed a linear location model "
        "with an unknown error law, fitted by least squares. The event time followed "
        f"{_MODELS[setup.model]}. The adjusted curve averages the covariate-specific ones over the "
        "cases' covariates (Janes and Pepe 2009)."
    )
    if weights is not None:
        text += f" Subjects were weighted by {weights}."
    if options.inference == "bootstrap":
        kind = "Intervals and pointwise bands are percentiles of the resamples"
        if options.interval != "percentile":
            kind = (
                "Intervals are Wald, on the logit scale for one AUC; bands are pointwise Wald "
                "limits on the arcsine scale"
            )
        text += (
            f" Both models were refitted in {options.n_resamples:,} bootstrap resamples. {kind}. "
            "No p-value is corrected for multiple comparisons."
        )
    return text


def _subtitle(setup: CovariateSetup) -> str:
    sample = setup.sample
    gaps = numbers.listing(f"{count:,} lack {name}" for name, count in sample.missing.items())
    return (
        f"{len(sample):,} of {numbers.plural(len(sample.cohort), 'row')}"
        f"{f' ({gaps})' if gaps else ''}, with "
        f"{numbers.plural(int(np.count_nonzero(sample.status)), 'event')}; {setup.model} model "
        f"given {unquote(setup.formula.text)}"
    )


def _limits(setup: CovariateSetup, kind: str) -> str:
    level = numbers.level(setup.options.confidence_level)
    return f", with {level} {kind}" if setup.options.inference == "bootstrap" else ""


def _when(setup: CovariateSetup, time: float) -> str:
    return format_time(time, setup.sample.cohort.time_unit)
