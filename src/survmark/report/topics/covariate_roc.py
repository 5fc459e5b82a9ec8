"""The words, tables and figures of covariate-specific ROC."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from survmark.findings.covariate import CovariateFindings
from survmark.findings.rows import spaced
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
from survmark.report.numbers import (
    Format,
    fixed,
    interval,
    level,
    listing,
    p_value,
    plural,
    significant,
)
from survmark.report.style import time_label
from survmark.report.topics import covariate_plots
from survmark.report.topics.subjects import characteristics_table
from survmark.time_units import format_time

_TITLE = "Covariate-specific ROC"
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
_MOST_MARKERS = 8  # in the answer
_MOST_COLUMNS = 4  # with more horizons, each gets a row


def summary(found: CovariateFindings) -> Document:
    """The answer, the AUCs, and any doubts."""
    blocks = _opening(found)
    for definition in found.definitions:
        blocks += _auc_tables(found, definition, ("auc", "delta_auc"))
    return Document(_TITLE, blocks, _subtitle(found))


def page(found: CovariateFindings) -> Document:
    """The whole page."""
    profiles = found.profiles[:_MOST_PANELS]
    blocks = [*_opening(found), Heading("Subjects"), characteristics_table(found.characteristics())]
    for definition in found.definitions:
        tables = _auc_tables(found, definition, list(_AUC_TITLES))
        blocks += [Heading(f"Accuracy, {definition}"), tables[0], auc_grid(found, definition)]
        for first in range(0, len(profiles), _ROWS_PER_FIGURE):
            blocks.append(curve_grid(found, definition, profiles[first : first + _ROWS_PER_FIGURE]))
        blocks += tables[1:]
    blocks += [Heading("The fitted models"), *_model_tables(found)]
    blocks += [fit_grid(found, name) for name in list(found.markers)[:_MOST_FITS]]
    if len(found.markers) > _MOST_FITS:
        blocks.append(Notice(f"The fits of the first {_MOST_FITS} markers are drawn."))
    blocks += [Heading("Methods"), Paragraph(_methods(found))]
    return Document(_TITLE, blocks, _subtitle(found))


def aucs(found: CovariateFindings, definition: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The AUCs at many times, and with their intervals at the horizons."""
    dense, table = found.auc_over_time(), found.estimates
    table = table[(table["measure"] == "auc") & (table["definition"] == definition)]
    return dense[dense["definition"] == definition], table


def auc_grid(found: CovariateFindings, definition: str) -> Plot:
    """The AUC against time, with a panel for each profile."""
    profiles = found.profiles[:_MOST_PANELS]
    columns = 2 if len(profiles) == 4 else min(len(profiles), 3)
    rows = -(-len(profiles) // columns)

    def draw(axes: object) -> None:
        dense, table = aucs(found, definition)
        shown = dense[dense["profile"].isin(profiles)]
        covariate_plots.draw_auc_grid(axes, shown, table, time_label(found.subjects.outcome.unit))

    caption = f"The {definition} AUC against time{_limits(found, 'intervals at the horizons')}."
    if len(profiles) < len(found.profiles):
        caption += f" Figures show the first {len(profiles)} profiles, and tables show them all."
    size = (1.8 + 2.4 * columns, 0.6 + 2.5 * rows)
    return Plot(f"auc-{definition}", caption, draw, size, (rows, columns))


def curve_grid(found: CovariateFindings, definition: str, profiles: Sequence[str]) -> Plot:
    """Curves with their bands, for some profiles at up to four of the horizons."""
    profiles = profiles[:_MOST_PANELS]
    horizons = spaced(sorted(found.horizons), _MOST_HORIZONS)
    titles = {time: _when(found, time) for time in horizons}

    def draw(axes: object) -> None:
        curves = found.curves()
        shown = curves[(curves["definition"] == definition) & curves["profile"].isin(profiles)]
        covariate_plots.draw_curve_grid(axes, shown, titles)

    caption = f"The {definition} ROC curves{_limits(found, 'pointwise bands')}."
    size = (1.0 + 2.0 * len(titles), 0.7 + 1.95 * len(profiles))
    return Plot(f"roc-{definition}", caption, draw, size, (len(profiles), len(titles)))


def fit_grid(found: CovariateFindings, marker: str) -> Plot:
    """One marker's fitted parts."""

    def draw(axes: object) -> None:
        parts = (found.coefficients, found.transformation, found.error_law)
        frames = [part() for part in (*parts, found.residual_spread)]
        alpha_beta, g, law, spread = (frame[frame["score"] == marker] for frame in frames)
        axis = time_label(found.subjects.outcome.unit)
        covariate_plots.draw_fit(axes, alpha_beta, g, law, spread, axis)

    caption = (
        f"The models for {marker}. The residuals' median, quartiles, and 10th and 90th percentiles "
        "should be alike at every fitted mean."
    )
    return Plot(f"fit-{marker}", caption, draw, (9.0, 5.4), (2, 3))


def _opening(found: CovariateFindings) -> list[Block]:
    table = found.estimates
    horizon, definition = found.horizons[-1], found.definitions[0]
    rows = table[(table["horizon"] == horizon) & (table["definition"] == definition)]
    answer = Notice(_answer(rows, definition, _when(found, horizon)), "answer")
    return [Heading("The answer"), answer, *notices(found.warnings, found.notes)]


def _auc_tables(found: CovariateFindings, definition: str, measures: Sequence[str]) -> list[Block]:
    table = found.estimates
    table = table[table["definition"] == definition]
    cases = _CASES[definition].format(_when(found, found.static_time or 0))
    tables: list[Block] = []
    for measure in measures:
        rows = table[table["measure"].str.replace("adjusted_", "") == measure]
        if len(rows):
            title = f"{_AUC_TITLES[measure]}, {definition}{_limits(found, 'intervals')}"
            note = cases if measure == "auc" else ""
            tables.append(_auc_table(rows, partial(_when, found), title, note))
    return tables


def _model_tables(found: CovariateFindings) -> list[Block]:
    spread = found.location_check()
    title = f"Coefficients{_limits(found, 'intervals')}"
    tables: list[Block] = [
        _coefficient_table(found.coefficients(), title, found.model, found.scale),
        _fit_table(found.fit_check(), partial(_when, found)),
    ]
    if len(spread):
        tables.append(_spread_table(spread))
    return tables


def _methods(found: CovariateFindings) -> str:
    options, weights = found.options, found.subjects.weights
    text = (
        f"We estimated time-dependent ROC curves of {listing(found.markers.values(), 100)} given "
        f"{found.covariates}. {_SCALES[found.scale]} followed a linear location model "
        "with an unknown error law, fitted by least squares. The event time followed "
        f"{_MODELS[found.model]}. The adjusted curve averages the covariate-specific ones over the "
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


def _subtitle(found: CovariateFindings) -> str:
    subjects = found.subjects
    gaps = listing(f"{n:,} lack {name}" for name, n in subjects.missing.items())
    return (
        f"{subjects.n_used:,} of {plural(subjects.n_rows, 'row')}"
        f"{f' ({gaps})' if gaps else ''}, with "
        f"{plural(subjects.n_events, 'event')}; {found.model} model "
        f"given {found.covariates}"
    )


def _limits(found: CovariateFindings, kind: str) -> str:
    coverage = level(found.options.confidence_level)
    return f", with {coverage} {kind}" if found.options.inference == "bootstrap" else ""


def _when(found: CovariateFindings, time: float) -> str:
    return format_time(time, found.subjects.outcome.unit)


def _answer(rows: pd.DataFrame, definition: str, when: str) -> str:
    """Each marker's adjusted AUC and its range, from the rows of one definition and horizon."""
    sentences = [f"These are {definition} AUCs at {when}."]
    markers = rows.dropna(subset="estimate").groupby("score", sort=False)
    for name, own in islice(markers, _MOST_MARKERS):
        for adjusted in _intervals(own[own["measure"] == "adjusted_auc"]):
            sentences.append(f"Adjusted for the covariates, the AUC of {name} is {adjusted}.")
        aucs = own[own["measure"] == "auc"].sort_values("estimate")
        if len(aucs) > 1:
            low, high = (
                f"{fixed(r.estimate)} ({r.profile})" for r in (aucs.iloc[0], aucs.iloc[-1])
            )
            sentences.append(f"Across the profiles it runs from {low} to {high}.")
    return " ".join(sentences)


def _auc_table(rows: pd.DataFrame, when: Callable[[float], str], title: str, note: str) -> Table:
    """AUCs or their differences. In `rows`, all the horizons of a line follow one another."""
    marker, profile = rows["score"], rows["profile"].replace("", "adjusted")
    if (rows["measure"] == "profile_contrast").all():
        profile = "(" + profile + ") - (" + rows["reference"] + ")"
    elif rows["measure"].str.startswith("delta_").all():
        marker = marker + " - " + rows["reference"]
    labels = pd.DataFrame({"Marker": marker, "Profile": profile})
    horizons = rows["horizon"].unique()
    if horizons.size > _MOST_COLUMNS:
        frame = labels.assign(Horizon=rows["horizon"].map(when), Estimate=_intervals(rows))
        return Table(title, frame, note, stub=3, data=rows)
    cells = np.reshape(_intervals(rows), (-1, horizons.size))
    by_horizon = pd.DataFrame(cells, columns=[when(time) for time in horizons])
    frame = labels.iloc[:: horizons.size].reset_index(drop=True).join(by_horizon)
    return Table(title, frame, note, stub=2, data=rows)


def _coefficient_table(coefficients: pd.DataFrame, title: str, model: str, scale: str) -> Table:
    """Alpha and beta of each marker."""
    frame = pd.DataFrame(
        {
            "Marker": coefficients["score"],
            "Part": coefficients["part"],
            "Term": coefficients["term"],
            "Estimate": _intervals(coefficients, significant),
        }
    )
    size = "is minus the log hazard" if model == "cox" else "has an SD of one"
    note = f"alpha gives the marker's mean. A larger beta'Z means a later event; it {size}."
    if scale == "normal-scores":
        note += " Each marker is in normal scores, whose SD is about one."
    return Table(title, frame, note, stub=3, data=coefficients)


def _fit_table(check: pd.DataFrame, when: Callable[[float], str]) -> Table:
    """What the event-time model implies, beside the data."""
    columns = {("", "Marker"): check["score"], ("", "Horizon"): check["horizon"].map(when)}
    for measure in ("Risk", "AUC"):
        for source in ("Modelled", "Observed"):
            columns[measure, source] = check[f"{source}_{measure}".lower()].map(fixed)
    note = "For the whole cohort. The AUC is the cumulative one of the marker's residual."
    return Table("Does the event-time model fit?", pd.DataFrame(columns), note, stub=2, data=check)


def _spread_table(check: pd.DataFrame) -> Table:
    """The tests of the location model."""
    frame = pd.DataFrame(
        {
            "Marker": check["score"],
            "Term": check["term"],
            "Spread ratio": check["spread_ratio"],
            "Chi-squared": check["chisq"],
            "df": check["df"],
            "p": check["p_value"].map(p_value),
        }
    )
    note = (
        "The location model takes the spread as constant. The ratio compares the mean absolute "
        "residual at the 95th and the 5th percentile of the term's effect on it."
    )
    title = "Does the marker's spread change with the covariates?"
    return Table(title, frame, note, stub=2, data=check)


def _intervals(rows: pd.DataFrame, form: Format = fixed) -> list[str]:
    values = rows[["estimate", "lower", "upper"]].to_numpy()
    return [interval(estimate, lower, upper, form) for estimate, lower, upper in values]
