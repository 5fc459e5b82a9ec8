"""Who was studied: the rows used, their follow-up, and their characteristics."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from survmark.analyses.setup import Setup
from survmark.arrays import Floats, Indices
from survmark.data.cells import distinct, label
from survmark.data.cohort import Cohort
from survmark.data.columns import (
    categories,
    column_name,
    get_column,
    is_categorical,
    missing_rows,
    numeric_column,
)
from survmark.data.formulas.factors import find_level
from survmark.data.life_table import incidence_curve
from survmark.data.round_numbers import FEWEST_SHARING
from survmark.data.sample import Sample
from survmark.data.small_groups import FEWEST_IN_QUARTILES, anonymous, merge_small
from survmark.findings.subjects import (
    Characteristics,
    FollowUp,
    Imputing,
    Outcome,
    Source,
    Subjects,
)
from survmark.kernels.kaplan_meier import product_limit
from survmark.models.regression.characteristics import FEW_VALUES, MOST_LEVELS
from survmark.models.regression.fitted import FittedModel, HeldFixed
from survmark.models.saving.schema import Characteristic
from survmark.models.score import imputable_columns
from survmark.models.updated import Updated
from survmark.options import Impute
from survmark.time_units import format_time

_QUARTILES = {"median": 0.5, "lower_quartile": 0.25, "upper_quartile": 0.75}
_COLUMNS = ["variable", "label", "level", "group", "count", "share", *_QUARTILES]
_MOST_MARKERS = 30
_THEIRS, _OURS = "Development cohort", "This cohort"


def source(cohort: Cohort) -> Source:
    """What was done to the cohort's table."""
    where, recoded, unsampled = (
        cohort.shown_where,
        list(cohort.recode),
        int((~cohort.sampled).sum()),
    )
    found = Source(*cohort.flow, where, recoded, cohort.accept, cohort.labels, unsampled)
    if (restart := cohort.restart) is None:
        return found
    when = format_time(restart.time, cohort.time_unit)
    return replace(found, landmark=when, n_not_at_risk=len(restart.source) - len(cohort))


def subjects(sample: Sample, columns: Iterable[str] = ()) -> Subjects:
    """The rows used, the definition of their outcome, and any limits in the `columns` used."""
    cohort = sample.cohort
    outcome = Outcome(
        cohort.time_name, cohort.start_name, cohort.time_unit, cohort.event_name,
        cohort.event_values, cohort.competing_values, cohort.censored_values, cohort.from_dates,
        cohort.entry_name,
    )  # fmt: skip
    limited = [n for n in columns if n in cohort.limits and n not in sample.beyond]
    return Subjects(
        source(cohort),
        outcome,
        n_rows=int(cohort.sampled.sum()),
        n_used=len(sample),
        missing=sample.missing,
        n_events=sample.n_events(),
        n_competing=int(np.count_nonzero(sample.status > 1)),
        weights=cohort.weights_name,
        last_time=sample.time[-1],
        n_late=0 if sample.entry is None else int(np.count_nonzero(sample.entry)),
        cluster=cohort.cluster_name,
        n_clusters=len(sample.clusters or ()),
        at_limit={name: n for name in limited if (n := int(np.count_nonzero(sample.sides(name))))},
    )


def subjects_of(setup: Setup) -> Subjects:
    """The same, with what was imputed or could have been."""
    found, imputation = subjects(setup.sample, columns_of(setup)), setup.imputation
    if imputation is None:
        columns = imputable_columns(setup.sample.cohort, setup.scores.values(), Impute())
        has_gaps = not found.missing.keys().isdisjoint(columns)
        return replace(found, could_impute=has_gaps and not found.n_late)
    variables, settings = imputation.variables, imputation.settings
    imputing = Imputing(
        {variable.name: variable.rows.size for variable in variables},
        np.unique(np.concatenate([variable.rows for variable in variables])).size,
        imputation.m,
        settings.outcome,
        imputation.auxiliary,
        tuple(variable.name for variable in variables if not variable.side.all()),
        tuple(variable.name for variable in variables if variable.side.any()),
        tuple(imputation.predictors),
    )
    return replace(found, imputation=imputing)


def columns_of(setup: Setup) -> list[str]:
    """The table's names of the columns that the scores use."""
    names = (name for score in setup.scores.values() for name in score.columns)
    return list(dict.fromkeys(column_name(setup.sample.cohort.data, name) for name in names))


def described_columns(setup: Setup) -> list[str]:
    """`columns_of`, but of a fitted panel's markers only the weightiest."""
    designs = (s.encoding.design for s in setup.scores.values() if isinstance(s, FittedModel))
    left_out = {name for design in designs for name in design.markers[_MOST_MARKERS:]}
    return [name for name in columns_of(setup) if name not in left_out]


def follow_up(sample: Sample, horizons: Sequence[float]) -> FollowUp:
    """The median follow-up, at which half would be censored, and the outcomes by each horizon.

    Under late entry, that median counts from each subject's entry.
    """
    length, order = sample.time, np.arange(len(sample))
    if sample.entry is not None:
        length = (sample.time - sample.entry).round(9)
        order = np.lexsort([sample.status == 0, length])
    still_followed = product_limit(sample.sampling[None, order], sample.status[order] == 0)[0, 1:]
    reached = np.flatnonzero(still_followed <= 0.5 + 1e-12)
    status, stops = sample.status, np.array([sample.stop(horizon) for horizon in horizons])
    kinds = {"events": status == 1, "competing_events": status > 1, "censored": status == 0}
    table = pd.DataFrame(
        {"horizon": horizons}
        | {name: np.flatnonzero(rows).searchsorted(stops) for name, rows in kinds.items()}
    )
    table["still_followed"] = [sample.n_followed(horizon) for horizon in horizons]
    if sample.entry is not None:
        table["entered_later"] = len(sample) - stops - table["still_followed"]
    table["observed_risk"] = incidence_curve(sample)[stops]
    return FollowUp(length[order[reached[0]]] if reached.size else np.nan, table)


def characteristics_by_outcome(setup: Setup, horizon: float) -> Characteristics:
    """The columns that the scores and subgroups use, by the outcome at a horizon."""
    sample = setup.sample
    columns = described_columns(setup)
    columns += filter(None, [setup.options.by])
    words = setup.typed_horizons.get(horizon) or format_time(horizon, sample.cohort.time_unit)
    when = f" by {words}" if horizon < np.inf else ""
    stop = sample.stop(horizon)
    rows, status = sample.rows[:stop], sample.status[:stop]
    groups = {
        f"Event{when}": rows[status == 1],
        "Competing event": rows[status > 1],
        "Event-free": sample.rows[sample.followed(horizon)],
        "Censored earlier" if when else "Censored": rows[status == 0],
        "Entered later": sample.rows[stop:][~sample.entered_by(horizon)[stop:]],
    }
    return characteristics(sample.cohort.data, columns, groups, sample.cohort.labels)


def cohorts_side_by_side(setup: Setup) -> dict[str, Characteristics]:
    """For each model that is held fixed or updated, its own subjects beside these."""
    found, seen = {}, set()
    for name, predictor in setup.predictors.items():
        model: object = predictor.fitted if isinstance(predictor, HeldFixed) else None
        if isinstance(score := setup.scores[name], Updated):
            model = score.model
        if isinstance(model, FittedModel) and (model.fingerprint, model.columns) not in seen:
            seen.add((model.fingerprint, model.columns))
            found[name] = _beside(model, setup.sample)
    return found


def _beside(model: FittedModel, sample: Sample) -> Characteristics:
    cohort, origin = model.recoded(sample.cohort), model.origin
    sizes = {_THEIRS: origin.n_subjects, _OURS: len(sample)}
    events = {_THEIRS: origin.n_events, _OURS: sample.n_events()}
    lines: list[dict[str, Any]] = [
        {"variable": " events", "label": "Events", "level": "", "group": group}
        | {"count": events[group], "share": events[group] / size}
        for group, size in sizes.items()
    ]
    for name, theirs in model.characteristics.items():
        rows = sample.rows[~missing_rows(cohort.data, name)[sample.rows]]
        if rows.size >= FEWEST_IN_QUARTILES:
            named = {"variable": name, "label": cohort.label(name)}
            lines += [named | line for line in _in_both(cohort.data, name, rows, theirs)]
    return Characteristics(sizes, pd.DataFrame(lines, columns=_COLUMNS), None)


def _in_both(
    data: pd.DataFrame, name: str, rows: Indices, theirs: Characteristic
) -> Iterator[dict[str, Any]]:
    """A column in the terms in which the model knows it."""
    if theirs.quartiles:
        (low, middle, high), values = theirs.quartiles, numeric_column(data, name)[rows]
        known = dict(zip(_QUARTILES, (middle, low, high), strict=True))
        yield {"level": "", "group": _THEIRS, "count": theirs.n} | known
        yield {"level": "", "group": _OURS, "count": rows.size} | _quartiles(values, values)
        return
    counts, (codes, cells) = dict(theirs.counts or {}), distinct(get_column(data, name))
    ours = dict.fromkeys(counts, 0)
    for code, count in zip(*np.unique(codes[rows], return_counts=True), strict=True):
        is_named = len(ours) < MOST_LEVELS and count >= FEWEST_SHARING
        own_name = label(cells[code]) if is_named else "all others"
        level = find_level(label(cells[code]), list(ours)) or own_name
        ours[level] = ours.get(level, 0) + int(count)
    for level in ours:
        for group, own, n in ((_THEIRS, counts, theirs.n), (_OURS, ours, rows.size)):
            count = own.get(level, 0)
            yield {"level": level, "group": group, "count": count, "share": count / n}


def characteristics(
    data: pd.DataFrame,
    columns: Iterable[str],
    groups: Mapping[str, Indices],
    labels: Mapping[str, str] | None = None,
    *,
    copied_from: str | None = None,
) -> Characteristics:
    """Median and quartiles, or count and share, of each column in all and in each group.

    Args:
        data: The cohort's table.
        columns: The columns to describe. Each is described in the rows that have it.
        groups: For each group's name, the positions of its rows in `data`. They do not overlap.
        labels: The names to show for columns.
        copied_from: The group whose subjects' values the other groups copy, as imputation does.
    """
    columns, labels = [column_name(data, name) for name in columns], labels or {}
    names, members = list(groups), list(groups.values())
    merged = merge_small(np.array([rows.size for rows in members]), FEWEST_IN_QUARTILES)
    shown = {"All": np.concatenate(members)}
    for group in merged if len(merged) > 1 else ():
        first, *others = (names[k] for k in group)
        name = " or ".join([first, *map(str.lower, others)])
        shown[name] = np.concatenate([members[k] for k in group])
    described = dict.fromkeys(columns) if shown["All"].size >= FEWEST_IN_QUARTILES else ()
    table = pd.DataFrame(
        [
            {"variable": name, "label": labels.get(name, name)} | line
            for name in described
            for line in _describe(data, name, shown, copied_from)
        ],
        columns=_COLUMNS,
    )
    has_small = any(0 < rows.size < FEWEST_IN_QUARTILES for rows in members)
    sizes = {name: rows.size for name, rows in shown.items()}
    return Characteristics(sizes, table, FEWEST_IN_QUARTILES if has_small else None)


def _describe(
    data: pd.DataFrame, name: str, groups: Mapping[str, Indices], copied_from: str | None
) -> Iterator[dict[str, Any]]:
    gaps = missing_rows(data, name)
    known = {group: rows[~gaps[rows]] for group, rows in groups.items()}
    if known["All"].size:
        yield from _describe_known(data, name, known, copied_from)
    for group, rows in groups.items() if known["All"].size < groups["All"].size else ():
        count = rows.size - known[group].size
        yield {"level": "(missing)", "group": group, "count": count, "share": count / rows.size}


def _describe_known(
    data: pd.DataFrame, name: str, groups: Mapping[str, Indices], copied_from: str | None
) -> Iterator[dict[str, Any]]:
    codes, used = np.zeros(len(data), np.intp), groups["All"]
    if not is_categorical(data, name):
        values = numeric_column(data, name)
        if any(pd.unique(values[rows]).size > FEW_VALUES for rows in (used[:1000], used)):
            for group, rows in groups.items():
                line = {"level": "", "group": group, "count": rows.size}
                if rows.size >= FEWEST_IN_QUARTILES:
                    line |= _quartiles(values[rows], values[groups[copied_from or group]])
                yield line
            return
    codes[used], levels = categories(data, name, used)
    if len(levels) > MOST_LEVELS:
        common = np.sort(np.argsort(-np.bincount(codes[used]), kind="stable")[: MOST_LEVELS - 1])
        recode = np.full(len(levels), common.size)
        recode[common] = np.arange(common.size)
        codes, levels = recode[codes], [*(levels[k] for k in common), "all others"]
    counts = {g: np.bincount(codes[rows], minlength=len(levels)) for g, rows in groups.items()}
    for k, level in enumerate(levels):
        for group, n in counts.items():
            yield {"level": level, "group": group, "count": n[k], "share": n[k] / max(n.sum(), 1)}


def _quartiles(values: Floats, subjects: Floats) -> dict[str, float]:
    found = np.quantile(values, list(_QUARTILES.values()))
    return {name: anonymous(subjects, value) for name, value in zip(_QUARTILES, found, strict=True)}
