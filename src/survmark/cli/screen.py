"""`survmark screen`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import survmark
from survmark.cli.options import (
    Data,
    Horizons,
    Intervals,
    Outcome,
    Output,
    Reading,
    Running,
    Validating,
    Values,
    given,
    split,
)

if TYPE_CHECKING:
    from survmark.data.cohort import Cohort


def screen(
    data: Data,
    /,
    *,
    outcome: Outcome = Outcome(),
    horizon: Horizons,
    markers: Values = None,
    exclude: Values = None,
    adjust_for: str | None = None,
    method: Literal["conditional", "completed", "nne", "km", "ipcw"] | None = None,
    span: float | None = None,
    controls: Literal["non-cases", "event-free"] | None = None,
    fdr: float | None = None,
    output: Output = Output(),
    validating: Validating = Validating(),
    intervals: Intervals = Intervals(),
    running: Running = Running(),
    reading: Reading = Reading(),
) -> object:
    """Rank many candidate markers, alone or as added value.

    Args:
        markers: Columns, or patterns such as "gene_*". By default, every column of numbers that
            is not in the outcome or in --adjust-for.
        exclude: Columns or patterns to leave out, such as an identifier.
        adjust_for: A formula for what is already known, such as "age + sex".
        method: The AUC; conditional by default. ipcw with --inference influence is the fastest.
        span: That method's window, as a share of the subjects.
        controls: event-free leaves those with a competing event out of the controls.
        fdr: The false-discovery rate; 0.05 by default.
    """
    cohort = outcome.cohort(reading.table(data))
    known = () if adjust_for is None else survmark.Cox(adjust_for).columns
    names = _choose(cohort, markers, exclude, known)
    keywords = given(adjust_for=adjust_for, method=method, span=span, controls=controls, fdr=fdr)
    keywords |= validating.keywords() | intervals.keywords()
    return running.run(survmark.screen, cohort, names, split(horizon), **keywords)


def _choose(
    cohort: Cohort, markers: list[str] | None, exclude: list[str] | None, known: tuple[str, ...]
) -> list[str]:
    from survmark.data.columns import column_name, find_column, is_categorical
    from survmark.data.panels import columns_in_a_role, expand_patterns

    table, columns = cohort.data, dict.fromkeys(cohort.data.columns)
    taken = columns_in_a_role(cohort) | {column_name(table, name) for name in known}

    def expand(option: str, patterns: list[str] | None) -> list[str]:
        return expand_patterns(table, split(patterns, columns), taken, option)

    excluded = set(expand("--exclude", exclude))
    named = {find_column(table, name) for name in split(markers, columns)}
    kinds = dict(zip(columns, (dtype.kind for dtype in table.dtypes), strict=True))

    def holds_numbers(name: str) -> bool:
        kind = kinds[name]
        return kind in "biuf" or (kind not in "mM" and not is_categorical(table, name))

    chosen = expand("--markers", markers) if markers else [c for c in columns if c not in taken]
    kept = (name for name in dict.fromkeys(chosen) if name not in excluded)
    return [name for name in kept if name in named or holds_numbers(name)]
