"""Columns that come with a type, and perhaps labels, as statistical packages keep them."""

import importlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from survmark.errors import InputError, warn
from survmark.files import source
from survmark.files.reading.layout import distinct_names
from survmark.files.reading.limits import refusing_damage
from survmark.files.reading.options import Options
from survmark.files.spellings import are_codes, as_text, is_bracketed_gap, tidy


@dataclass(frozen=True)
class Variable:
    name: str
    values: Any
    label: str | None = None
    value_labels: Mapping[Any, str] = field(default_factory=dict)


def library(name: str, kind: str) -> Any:
    """Import what reading this kind of file needs, or say how to get it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        if error.name in ("_bz2", "_lzma", "bz2", "lzma"):
            raise InputError(
                f"Reading {kind} needs the module {error.name.lstrip('_')}, which this Python was "
                "built without. Use another Python, or save the table as CSV."
            ) from None
        raise InputError(
            f"Reading {kind} needs survmark's 'formats' extra ({error}). Install it with "
            "`pip install 'survmark[formats]'`, or save the table as CSV."
        ) from None


def elapsed(counts: Any, seconds: float, epoch: str | None = None) -> Any:
    """Counts of a unit of so many `seconds` as durations, or as dates if they have an `epoch`.

    They are in microseconds, which reach 9999-12-31; nanoseconds end in 2262.
    """
    micro = np.round(np.asarray(counts, dtype=float) * (seconds * 1e6))
    durations = np.where(np.isfinite(micro), micro, np.nan).astype("timedelta64[us]")
    return np.datetime64(epoch) + durations if epoch else durations


def to_frame(variables: list[Variable], options: Options) -> pd.DataFrame:
    if not variables or not len(variables[0].values):
        raise InputError("It has no rows of data. Export the data again.")
    names = distinct_names(dict(enumerate(variable.name for variable in variables)))
    columns, labels, codes = {}, {}, options.missing.by_name(names)
    for name, variable in zip(names, variables, strict=True):
        with refusing_damage("a table"):
            columns[name] = _plain(pd.Series(variable.values), codes[name])
        if options.value_labels and variable.value_labels:
            columns[name] = _with_labels(name, columns[name], variable.value_labels, codes[name])
        if label := tidy(variable.label or ""):
            labels[name] = label
    return source.record(pd.DataFrame(columns), labels=labels)


def _is_gap(value: object, missing: frozenset[str]) -> bool:
    text = tidy(as_text(value))
    return not text or text in missing or is_bracketed_gap(text)


def _plain(column: "pd.Series[Any]", missing: frozenset[str]) -> "pd.Series[Any]":
    """Decimals as floats, and blank text and the user's codes as missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories(
            [c for c in column.cat.categories if _is_gap(c, missing)]
        )
    kind = pd.api.types.infer_dtype(column)
    if kind == "string":
        texts = {c: np.nan if _is_gap(c, missing) else tidy(c) for c in column.dropna().unique()}
        return column.map(texts)
    if kind in ("decimal", "floating", "mixed-integer-float"):
        column = column.astype(float)
    if kind == "integer" and not isinstance(column.dtype, np.dtype) and not column.hasnans:
        column = pd.Series(column.to_numpy())
    elif kind == "integer" and column.hasnans and not (column.abs() >= 2**53).any():
        column = column.astype(float)
    if column.dtype.kind in "iufM" and (coded := are_codes(column, missing)).any():
        is_long = column.dtype.kind in "iu" and (column.abs() >= 2**53).any()
        return (column.convert_dtypes() if is_long else column).mask(coded)
    return column


def _with_labels(
    name: str, column: "pd.Series[Any]", labels: Mapping[Any, str], missing: frozenset[str]
) -> "pd.Series[Any]":
    """Categories in the order of their codes, if every value has a label."""
    column = column.mask(
        column.isin([c for c, text in labels.items() if text and _is_gap(text, missing)])
    )
    codes = sorted(column.dropna().unique().tolist())
    named = {code: tidy(labels[code]) for code in codes if code in labels}
    if len(named) < len(codes):
        if named:
            listed = ", ".join(f"{as_text(code)} = {label}" for code, label in named.items())
            warn(
                f"Column {name!r} keeps its values, since only some have labels ({listed[:200]}). "
                "If these mean missing, give them as missing (--missing)."
            )
        return column
    uses = Counter(named.values())
    texts = {code: t if uses[t] == 1 else f"{t} ({as_text(code)})" for code, t in named.items()}
    return pd.Series(pd.Categorical(column, categories=codes).rename_categories(texts))
