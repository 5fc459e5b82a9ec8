"""Groups of options that commands share. A field's docstring is its help."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

from cyclopts import Parameter

from survmark.cli.by_column import parse_labels, parse_missing, parse_recode
from survmark.cli.cluster import open_executor
from survmark.cli.messages import as_json, progress
from survmark.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

    from survmark.data.cohort import Cohort

DEFAULT_SEED = 1
EXAMPLE = "example:"
# A name ends at the first "=" that is outside brackets and backticks, and is no comparison.
_NAMED = re.compile(r"((?:[^=`()]|\([^()`]*\))+?)(?<![<>!])=(?!=)(.*)", re.DOTALL)

Values: TypeAlias = Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)]
"""An option that takes a comma-separated list, and may be repeated. Read it with `split`."""
Data: TypeAlias = Annotated[
    Path,
    Parameter(help="A CSV, Excel, SPSS, Stata, SAS, Parquet or RDS file, or example:pbc."),
]
Horizons: TypeAlias = Annotated[
    list[str],
    Parameter(
        name=["--horizon", "--horizons"],
        help="The times to predict to, such as 1826, or 1y,5y with --time-unit.",
    ),
]


class Arguments(list[str]):
    """What a command returns when it stands for another command line."""


def split(values: list[str] | None, whole: Collection[str] = ()) -> list[str]:
    """The items of a list option. A value in `whole` keeps its commas."""
    parts = [[value] if value in whole else value.split(",") for value in values or ()]
    return [item.strip() for items in parts for item in items if item.strip()]


def split_name(text: str, columns: Collection[str] = ()) -> tuple[str | None, str]:
    """Split "name=value". A column's name is taken whole, whatever it holds."""
    match = None if text in columns else _NAMED.fullmatch(text[:20_000])
    return (match[1].strip(), text[match.start(2) :].strip()) if match else (None, text)


def numbers(option: str, values: list[str] | None) -> list[float]:
    """The items of a list option, as numbers."""
    try:
        return [float(item) for item in split(values)]
    except ValueError:
        raise InputError(
            f"{option} is {','.join(values or ())!r}, but must be numbers with commas between "
            "them and a decimal point, such as 0.1,0.25. Give percentages as fractions."
        ) from None


def given(**keywords: Any) -> dict[str, Any]:
    """The keywords that were set, so that the library's own defaults serve for the rest."""
    return {name: value for name, value in keywords.items() if value not in (None, [])}


@Parameter(name="*", group="File")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read a table."""

    sheet: str | None = None
    """The workbook's sheet, if several hold data."""
    encoding: str | None = None
    """The text encoding, such as cp1250."""
    delimiter: str | None = None
    """The character between cells, or tab."""
    decimal: str | None = None
    """The decimal mark: a point or a comma."""
    header_row: int | None = None
    """The row with the column names, counted from 1."""
    missing: Values = None
    """Further values that mean missing, such as -99,ND; or in one column, such as hb=999,888."""
    keep_codes: bool = False
    """Keep the codes of labelled SPSS, Stata, SAS and R columns."""

    def table(self, path: Path) -> pd.DataFrame:
        """Read the file, or the example data that it names."""
        from survmark.data.datasets import load_dataset

        if str(path).startswith(EXAMPLE):
            if self != Reading():
                raise InputError(f"{path} is example data, which needs no options for reading.")
            return load_dataset(str(path).removeprefix(EXAMPLE))
        from survmark.files.reading import read_table

        everywhere, by_column = parse_missing(self.missing or [])
        options: dict[str, Any] = vars(self) | {"missing": [*everywhere, by_column]}
        return read_table(path, value_labels=not options.pop("keep_codes"), **options)


@Parameter(name="*", group="Outcome")
@dataclass(frozen=True, kw_only=True)
class Outcome:
    """Which rows count, and which columns hold their outcome."""

    time: str | None = None
    """The column of follow-up times; with --start, of the dates on which follow-up ended."""
    event: str | None = None
    """The column that says how follow-up ended."""
    event_values: Values = None
    """Its values that are events, such as 1,2. Only 0/1 and true/false can do without."""
    competing_values: Values = None
    """Its values that are competing events."""
    censored_values: Values = None
    """Its values that mean censoring, if more than one is left over. With nothing after it,
    --censored-values= names a blank."""
    weights: str | None = None
    """The column of sampling weights."""
    cluster: str | None = None
    """The column that says which rows belong together, such as a centre or a family."""
    start: str | None = None
    """The column of dates from which time counts. If observation began later, give --entry too."""
    entry: str | None = None
    """For late enrolment: the column of times from which each subject is under observation; with
    --start, of dates."""
    event_date: Values = None
    """In place of --time and --event: the column with the date of the event, if there was one."""
    last_contact: str | None = None
    """With --event-date: the column of dates on which the others are censored."""
    competing_date: Values = None
    """With --event-date: columns with the dates of competing events."""
    time_unit: Literal["days", "weeks", "months", "years"] | None = None
    """The unit of the times, which lets horizons such as 5y be used."""
    date_order: Literal["dmy", "mdy"] | None = None
    """How to read a date such as 03/04/2020."""
    where: str | None = None
    """A condition that picks rows, such as "PARAMCD == 'OS' & age >= 18"."""
    recode: list[str] | None = None
    """COLUMN:OLD=NEW, such as sex:F=Female; with no NEW it is missing. Repeat it for each value."""
    labels: list[str] | None = None
    """COLUMN=LABEL, a name to show in the report. Repeat it for each column."""
    accept: Values = None
    """Columns that are right as they stand, whatever a check suspects of them."""
    beyond_limit: Literal["limit", "impute"] | None = None
    """What a model does with cells such as <0.01: take the limit, or impute a value beyond it."""

    def cohort(self, table: pd.DataFrame) -> Cohort:
        """The cohort in a table."""
        from survmark.data.cells import distinct
        from survmark.data.cohort import Cohort
        from survmark.data.columns import find_column
        from survmark.data.spelling import fold

        settings, columns = dict(vars(self)), table.columns
        settings["recode"] = recode = parse_recode(self.recode or [], columns)
        settings["labels"] = parse_labels(self.labels or [], columns)
        for name in ("event_values", "competing_values", "censored_values"):
            whole = [value for value in settings[name] or () if "," in value]
            if whole and self.event and (event := find_column(table, self.event)):
                made = (new for changes in recode.values() for new in changes.values())
                statuses = {fold(str(cell)) for cell in (*distinct(table[event])[1], *made)}
                whole = [value for value in whole if fold(value) in statuses]
            blank = [value for value in settings[name] or () if not value.strip()]
            settings[name] = split(settings[name], whole) + blank[:1] or None
        for name in ("event_date", "competing_date", "accept"):
            settings[name] = split(settings[name], columns) or None
        return Cohort(table, **settings)


@Parameter(name="*", group="Missing values")
@dataclass(frozen=True, kw_only=True)
class Imputing:
    """Whether and how gaps are imputed."""

    impute: bool = False
    """Impute missing predictors, in place of dropping their rows."""
    imputations: int | None = None
    """How many; by default the percentage of incomplete rows, and at least 20."""
    auxiliary: Values = None
    """Further columns that tell of the missing values."""
    no_impute_outcome: bool = False
    """Judge the scores with gaps as in practice, not as if everything were measured."""

    def keywords(self, columns: Collection[str]) -> dict[str, Any]:
        """As the library's keywords."""
        from survmark.options import Impute

        if not self.impute:
            if self != Imputing():
                raise InputError(
                    "--imputations, --auxiliary and --no-impute-outcome say how to impute, so they "
                    "need --impute."
                )
            return {}
        auxiliary = split(self.auxiliary, columns) or None
        return {"impute": Impute(self.imputations, auxiliary, not self.no_impute_outcome)}


@Parameter(name="*", group="Running")
@dataclass(frozen=True, kw_only=True)
class Running:
    """Randomness and cores."""

    seed: int = DEFAULT_SEED
    """The same seed gives the same numbers."""
    jobs: int | None = None
    """Threads to use; all cores by default."""
    scheduler: str | None = None
    """The address of a Dask scheduler, such as tcp://10.0.0.5:8786, whose workers do the
    resampling in place of threads. They get the columns used."""
    no_progress: bool = False
    """Never show a progress bar."""

    def run(self, analysis: Callable[..., object], /, *arguments: Any, **keywords: Any) -> object:
        """Call an analysis with these options too."""
        callback = progress if as_json() else None
        keywords |= given(
            rng=self.seed, n_jobs=self.jobs, progress=not self.no_progress and callback
        )
        with open_executor(self.scheduler) as executor:
            return analysis(*arguments, executor=executor, **keywords)


@Parameter(name="*", group="Intervals")
@dataclass(frozen=True, kw_only=True)
class Intervals:
    """How uncertainty is measured."""

    inference: Literal["bootstrap", "influence", "none"] | None = None
    """Resampling, formulas for fixed scores, or no intervals."""
    resamples: int | None = None
    """Bootstrap resamples; 1000 by default."""
    confidence_level: float | None = None
    """0.95 by default."""
    interval: Literal["adjusted", "wald", "percentile"] | None = None
    """By default adjusted: Wald, allowing for skewed resamples."""

    def keywords(self) -> dict[str, Any]:
        """As the library's keywords."""
        settings = dict(vars(self))
        return given(n_resamples=settings.pop("resamples"), **settings)


@Parameter(name="*", group="Validation")
@dataclass(frozen=True, kw_only=True)
class Validating:
    """How fitted models are validated."""

    validation: Values = None
    """Any of apparent, optimism, cv and jackknife. By default, one that suits the models."""
    folds: int | None = None
    """For cv: 10 by default."""
    repeats: int | None = None
    """For cv: 5 by default."""
    leave_out: str | None = None
    """For the jackknife: how many subjects at a time (1 by default), or a column of centres."""

    def keywords(self) -> dict[str, Any]:
        """As the library's keywords."""
        settings = {field.name: getattr(self, field.name) for field in fields(self)}
        if self.leave_out is not None and self.leave_out.isdecimal():
            settings["leave_out"] = int(self.leave_out)
        return given(**settings | {"validation": split(self.validation)})


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Output:
    """A command with `output: Output` has the result that it returns saved."""

    out: Path | None = None
    """The folder for report.html, manuscript.docx, estimates.csv, the tables and the figures."""
