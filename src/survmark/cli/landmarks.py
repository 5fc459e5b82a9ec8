"""`survmark landmarks`."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

import survmark
from survmark.cli.by_column import parse_missing, parse_recode
from survmark.cli.options import (
    EXAMPLE,
    Data,
    Horizons,
    Imputing,
    Intervals,
    Outcome,
    Output,
    Reading,
    Running,
    Validating,
    Values,
    given,
    numbers,
    split,
)
from survmark.cli.scores import ModelSettings, ScoreOptions
from survmark.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


@Parameter(name="*", group="File of visits")
@dataclass(frozen=True, kw_only=True)
class VisitsFile:
    """Where the visits are, and how to read them. --missing and --keep-codes serve both files."""

    visits: Path | None = None
    """The file with a row for each visit. By default DATA itself, whose first visits --where
    picks, or another of its sheets."""
    visits_sheet: str | None = None
    """As --sheet, for the visits."""
    visits_encoding: str | None = None
    """As --encoding."""
    visits_delimiter: str | None = None
    """As --delimiter."""
    visits_decimal: str | None = None
    """As --decimal."""
    visits_header_row: int | None = None
    """As --header-row."""

    def tables(self, data: Path, reading: Reading) -> tuple[pd.DataFrame, pd.DataFrame]:
        """The cohort's table, and the visits."""
        from survmark.data.columns import find_column

        own = {name.removeprefix("visits_"): value for name, value in given(**vars(self)).items()}
        path = own.pop("visits", data)
        if path == data and not own:
            return (table := reading.table(data)), table
        shared = Reading(missing=reading.missing, keep_codes=reading.keep_codes)
        if str(path).startswith(EXAMPLE):
            shared = Reading()
        files = [(reading, data), (replace(shared, **own), path)]
        everywhere, by_column = parse_missing(reading.missing or [])
        if by_column:  # each file gets the codes of its own columns
            plain = [replace(how, missing=None) for how, _ in files]
            tables = plain[0].table(data), _read_visits(plain[1], path)
            in_visits = {n: c for n, c in by_column.items() if find_column(tables[1], n)}
            others = {
                name: codes
                for name, codes in by_column.items()
                if find_column(tables[0], name) or name not in in_visits
            }
            files = [
                (replace(how, missing=[*everywhere, *_as_option(codes)] or None), file)
                for (how, file), codes in zip(files, (others, in_visits), strict=True)
            ]
        return files[0][0].table(data), _read_visits(*files[1])


def landmarks(
    data: Data,
    /,
    *,
    outcome: Outcome = Outcome(),
    id: list[str],
    visit_time: str,
    at: list[str],
    horizon: Horizons,
    file: VisitsFile = VisitsFile(),
    scores: ScoreOptions = ScoreOptions(),
    settings: ModelSettings = ModelSettings(),
    max_age: str | None = None,
    same_day: Literal["mean", "first", "last"] | None = None,
    baseline: Values = None,
    age_column: str | None = None,
    visit_unit: Literal["days", "weeks", "months", "years"] | None = None,
    visit_start: str | None = None,
    measures: Values = None,
    thresholds: Values = None,
    by: str | None = None,
    estimators: Literal["completed", "classical"] | None = None,
    method: Literal["completed", "conditional", "nne", "km", "ipcw"] | None = None,
    span: float | None = None,
    controls: Literal["non-cases", "event-free"] | None = None,
    censoring: str | None = None,
    output: Output = Output(),
    imputing: Imputing = Imputing(),
    validating: Validating = Validating(),
    intervals: Intervals = Intervals(),
    running: Running = Running(),
    reading: Reading = Reading(),
) -> object:
    """Does measuring again help? Judge scores at landmarks, from a table of visits.

    Args:
        id: The column of identifiers; or if the tables differ, the cohort's and the visits'.
        visit_time: The visits' column of times or dates.
        at: The landmarks, such as 1y,2y,3y. Horizons count from each.
        max_age: A value that is older at a landmark counts as missing, such as 18m.
        same_day: What to take of a subject's different values on one day.
        baseline: Columns of both tables whose value in the cohort was measured at time 0.
        age_column: The cohort's column of ages in years, to move with the landmark.
        visit_unit: The unit of --visit-time, if it is not that of the follow-up.
        visit_start: For visits by date and follow-up as a number: the cohort's date of time 0.
        measures: Any of concordance, calibration and net_benefit, beside the AUC and Brier score.
        thresholds: The risks at which net benefit is reported, such as 0.1,0.2.
        by: A column within whose levels the evaluation is repeated.
        estimators: classical gives the figures of the R packages; completed by default.
        method: The AUC's estimator, in place of that of --estimators.
        span: That method's window, as a share of the subjects.
        controls: event-free leaves those with a competing event out of the controls.
        censoring: A formula for a Cox model of censoring, for the Brier score and ipcw.
    """
    table, visits = file.tables(data, reading)
    outcome, keywords = _for_each_table(outcome, table, visits)
    columns = [*table.columns, *visits.columns]
    keywords |= given(
        max_age=max_age,
        same_day=same_day,
        baseline=split(baseline, columns),
        age_column=age_column,
        visit_unit=visit_unit,
        visit_start=visit_start,
        measures=split(measures),
        thresholds=numbers("--thresholds", thresholds),
        reference=scores.reference,
        by=by,
        estimators=estimators,
        method=method,
        span=span,
        controls=controls,
        censoring=censoring,
    )
    keywords |= validating.keywords() | intervals.keywords()
    return running.run(
        survmark.landmarks,
        outcome.cohort(table),
        scores.build(settings, columns),
        split(horizon),
        visits=visits,
        id=split(id, columns),
        time=visit_time,
        at=split(at),
        **keywords | imputing.keywords(columns),
    )


def _for_each_table(
    outcome: Outcome, table: pd.DataFrame, visits: pd.DataFrame
) -> tuple[Outcome, dict[str, Any]]:
    """The cohort's options, and as keywords those that only the visits have a use for."""
    from survmark.data.columns import find_column

    def is_theirs(name: str) -> bool:
        return not find_column(table, name) and bool(find_column(visits, name))

    columns = [*table.columns, *visits.columns]
    recode, accept = parse_recode(outcome.recode or [], columns), split(outcome.accept, columns)
    keywords = given(
        recode={name: own for name, own in recode.items() if is_theirs(name)} or None,
        accept=list(filter(is_theirs, accept)),
        date_order=None if outcome.start else outcome.date_order,
    )
    ours = replace(
        outcome,
        recode=_as_option({name: own for name, own in recode.items() if not is_theirs(name)}),
        accept=[name for name in accept if not is_theirs(name)],
        date_order=outcome.date_order if outcome.start else None,
    )
    return ours, keywords


def _as_option(by_column: dict[str, Any]) -> list[str]:
    return [json.dumps(by_column)] if by_column else []


def _read_visits(reading: Reading, path: Path) -> pd.DataFrame:
    try:
        return reading.table(path)
    except InputError as error:
        raise InputError(
            f"{error}\nThe options for the file of visits are --visits-sheet and the like."
        ) from None
