"""SPSS, Stata, SAS, Parquet and RDS files, whose columns already have types."""

import importlib
import io
import warnings
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from survmark.errors import InputError, warn
from survmark.files import source
from survmark.files.reading.layout import distinct_names
from survmark.files.reading.limits import check_bytes, check_shape, expand, refusing_damage
from survmark.files.reading.options import Options
from survmark.files.reading.spellings import as_text, tidy, without_codes

_READSTAT = {
    ".sav": ("an SPSS file", "read_sav"),
    ".zsav": ("an SPSS file", "read_sav"),
    ".dta": ("a Stata file", "read_dta"),
    ".sas7bdat": ("a SAS file", "read_sas7bdat"),
    ".xpt": ("a SAS transport file", "read_xport"),
}
STATISTICAL_SUFFIXES = (*_READSTAT, ".parquet", ".pq", ".rds")
# Imported when needed: Python is often built without bz2 and lzma.
_DECOMPRESSORS = {b"\x1f\x8b": "gzip", b"BZ": "bz2", b"\xfd7": "lzma"}

Labelled = tuple[pd.DataFrame, Mapping[str, Mapping[Any, str]]]


def read_statistical(path: Path, options: Options) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in _READSTAT:
        table, labels = _read_with_readstat(path, options)
    elif suffix == ".rds":
        table, labels = _read_rds(path, options)
    else:
        table, labels = _read_parquet(path, options), {}
    if table.empty:
        raise InputError("It has no rows of data. Export the data again.")
    names = distinct_names({at: str(name) for at, name in enumerate(table.columns)})
    columns, codes = {}, options.missing.by_name(names)
    for name, (original, column) in zip(names, table.reset_index(drop=True).items(), strict=True):
        with refusing_damage("a table"):
            columns[name] = _plain(column, codes[name])
        if options.value_labels and labels.get(str(original)):
            columns[name] = _with_labels(name, columns[name], labels[str(original)])
    return source.record(pd.DataFrame(columns), labels=table.attrs.get("labels"))


def _library(name: str, kind: str) -> Any:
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


def _read_with_readstat(path: Path, options: Options) -> Labelled:
    kind, function = _READSTAT[path.suffix.lower()]
    options.allow_only(kind, "encoding", "value_labels")
    pyreadstat = _library("pyreadstat", kind)
    read = getattr(pyreadstat, function)
    with refusing_damage(kind):
        _, about = read(str(path), metadataonly=True, encoding=options.encoding)
        check_shape(about.number_rows or 0, about.number_columns)
        table, about = read(str(path), encoding=options.encoding)
        table.attrs["labels"] = {k: v for k, v in about.column_names_to_labels.items() if v}
        labels = about.variable_value_labels
        catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        catalog = next((file for file in catalogs if file.is_file()), None)
        if function == "read_sas7bdat" and catalog and options.value_labels:  # kept apart by SAS
            _, formats = pyreadstat.read_sas7bcat(str(catalog), encoding=options.encoding)
            labels = {c: formats.value_labels.get(f) for c, f in about.variable_to_label.items()}
    return table, labels


def _read_parquet(path: Path, options: Options) -> pd.DataFrame:
    from pyarrow import parquet

    kind = "a Parquet file"
    options.allow_only(kind)
    with refusing_damage(kind), path.open("rb") as file:
        reader = parquet.ParquetFile(file)
        about = reader.metadata
        check_shape(about.num_rows, about.num_columns)
        check_bytes(sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups)))
        table: pd.DataFrame = reader.read().to_pandas(ignore_metadata=True)
    return table.drop(columns="__index_level_0__", errors="ignore")


def _read_rds(path: Path, options: Options) -> Labelled:
    kind = "an RDS file"
    options.allow_only(kind, "encoding", "value_labels")
    rdata = _library("rdata", kind)
    labels: dict[str, Mapping[Any, str]] = {}

    def data_frame(columns: dict[str, Any], _: Any) -> pd.DataFrame:
        for name, column in columns.items():
            if isinstance(column, tuple):
                columns[name], labels[name] = column
            elif isinstance(column, np.ma.MaskedArray):
                columns[name] = np.ma.filled(column.astype(float), np.nan)
        return pd.DataFrame(columns)

    def labelled(values: Any, attributes: Mapping[str, Any]) -> tuple[Any, Mapping[Any, str]]:
        codes = attributes["labels"]  # a named vector, which rdata makes a DataArray
        names = next(iter(codes.coords.values())).to_numpy().tolist()
        return pd.Series(values), dict(zip(codes.to_numpy().tolist(), names, strict=True))

    constructors = {
        **rdata.conversion.DEFAULT_CLASS_MAP,
        "data.frame": data_frame,
        "haven_labelled": labelled,
        "Date": lambda days, _: pd.to_datetime(pd.Series(days).astype(float), unit="D"),
        "POSIXct": lambda seconds, _: pd.to_datetime(pd.Series(seconds).astype(float), unit="s"),
    }
    with refusing_damage(kind), warnings.catch_warnings(action="ignore"):  # of classes like tibble
        content = path.read_bytes()
        if decompressor := _DECOMPRESSORS.get(content[:2]):
            with _library(decompressor, kind).open(io.BytesIO(content)) as stream:
                content = expand(stream, len(content))
        parsed = rdata.parser.parse_data(content, extension=".rds")
        table = rdata.conversion.convert(
            parsed, constructors, default_encoding=options.encoding or "utf-8"
        )
    if not isinstance(table, pd.DataFrame):
        raise InputError("It holds an R object other than a data frame. Save one with saveRDS().")
    check_shape(*table.shape)
    return table, labels


def _plain(column: "pd.Series[Any]", missing: frozenset[str]) -> "pd.Series[Any]":
    """Dates as datetimes, decimals as floats, and blank text and the user's codes as missing."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_categories(
            [c for c in column.cat.categories if as_text(c) in missing]
        )
    kind = pd.api.types.infer_dtype(column)
    if kind in ("date", "datetime"):
        return pd.to_datetime(column)
    if kind == "string":
        text = column.map(tidy, na_action="ignore")
        return text.mask(text.isin({"", *missing}))
    if kind in ("decimal", "floating", "integer", "mixed-integer-float"):
        numbers = (
            column.to_numpy() if column.dtype.kind in "iu" else column.astype(float).to_numpy()
        )
        return pd.Series(without_codes(numbers, missing))
    return column


def _with_labels(
    name: str, column: "pd.Series[Any]", labels: Mapping[Any, str]
) -> "pd.Series[Any]":
    """Categories in the order of their codes, if every value has a label."""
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
