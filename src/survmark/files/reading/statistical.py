"""SPSS, Stata, SAS and Parquet files, whose columns already have types."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from survmark.files.reading.limits import check_bytes, check_shape, refusing_damage
from survmark.files.reading.options import Options
from survmark.files.reading.rds import read_rds
from survmark.files.reading.variables import Variable, elapsed, library, to_frame

# The display formats that make a number a date or a duration: each pattern's unit in seconds, and
# its epoch. pyreadstat knows only the commonest by name.
_SPSS = {
    r"[AEJS]?DATE|YMDHMS|MOYR|QYR|WKYR": (1, "1582-10-14"),
    r"[DM]?TIME": (1, None),
}
_STATA = {r"%-?t?d": (86_400, "1960-01-01"), r"%-?t[cC]": (0.001, "1960-01-01")}
_SAS_DATETIMES = "DATETIME|DATEAMPM|MDYAMPM|NLDATM|EURDFDT|DTDATE|(E|B|IS)8601(D[NTXZ]|LX)"
_SAS_DATES = (
    "(NL|WORD|WEEK)?DAT[EX]|(DDMMYY|MMDDYY|YYMMDD|YYMM|MMYY|YYQ)[BCDNPS]?|MONYY|YYMON|JULIAN"
    "|EURDFD[DE]|(E|B|IS)8601DA"
)
_SAS = {  # whole names, since users name formats of their own, such as TIMEGRP
    rf"(?i)({_SAS_DATETIMES})[\d.]*$": (1, "1960-01-01"),
    rf"(?i)({_SAS_DATES})[\d.]*$": (86_400, "1960-01-01"),
    r"(?i)(TIME|TIMEAMPM|TOD|HHMM|MMSS|(E|B|IS)8601TM)[\d.]*$": (1, None),
}
_STATA_MONTHS = {"m": 1, "q": 3, "h": 6}
_READSTAT: dict[str, tuple[str, str, dict[str, Any]]] = {
    ".sav": ("an SPSS file", "read_sav", _SPSS),
    ".zsav": ("an SPSS file", "read_sav", _SPSS),
    ".dta": ("a Stata file", "read_dta", _STATA),
    ".sas7bdat": ("a SAS file", "read_sas7bdat", _SAS),
    ".xpt": ("a SAS transport file", "read_xport", _SAS),
}
STATISTICAL_SUFFIXES = (*_READSTAT, ".parquet", ".pq", ".rds")


def read_statistical(path: Path, options: Options) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in _READSTAT:
        return to_frame(_read_with_readstat(path, options), options)
    return to_frame((read_rds if suffix == ".rds" else _read_parquet)(path, options), options)


def _read_with_readstat(path: Path, options: Options) -> list[Variable]:
    kind, function, time_formats = _READSTAT[path.suffix.lower()]
    options.allow_only(kind, "encoding", "value_labels")
    pyreadstat = library("pyreadstat", kind)
    read = getattr(pyreadstat, function)
    with refusing_damage(kind):
        _, about = read(str(path), metadataonly=True, encoding=options.encoding)
        check_shape(about.number_rows or 0, about.number_columns)
        table, about = read(str(path), encoding=options.encoding, disable_datetime_conversion=True)
        labels = about.variable_value_labels
        catalogs = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
        catalog = next((file for file in catalogs if file.is_file()), None)
        if function == "read_sas7bdat" and catalog and options.value_labels:  # kept apart by SAS
            _, formats = pyreadstat.read_sas7bcat(str(catalog), encoding=options.encoding)
            labels = {c: formats.value_labels.get(f) for c, f in about.variable_to_label.items()}
        return [
            Variable(
                name,
                _as_displayed(column, about.original_variable_types.get(name) or "", time_formats),
                about.column_names_to_labels.get(name),
                labels.get(name) or {},
            )
            for name, column in table.items()
        ]


def _as_displayed(column: "pd.Series[Any]", display: str, time_formats: dict[str, Any]) -> Any:
    """Dates or durations if the column's format shows it so, and otherwise the column."""
    if pd.api.types.infer_dtype(column) == "string":
        return column
    for pattern, (seconds, epoch) in time_formats.items():
        if re.match(pattern, display):
            return elapsed(column, seconds, epoch)
    if period := re.match(r"%-?t([wmqh])", display):  # Stata's, each taken as its first day
        counts = column.to_numpy(float)
        years, weeks = np.divmod(counts, 52) if period[1] == "w" else (0, 0)
        months = np.floor(counts) * _STATA_MONTHS.get(period[1], 0) + 12 * years
        starts = np.datetime64("1960-01") + months.astype("timedelta64[M]")
        return starts + elapsed(weeks, 7 * 86_400)
    return column


def _read_parquet(path: Path, options: Options) -> list[Variable]:
    from pyarrow import parquet

    kind = "a Parquet file"
    options.allow_only(kind)
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}  # a gap would make floats
    with refusing_damage(kind), path.open("rb") as file:
        reader = parquet.ParquetFile(file)
        about = reader.metadata
        check_shape(about.num_rows, about.num_columns)
        check_bytes(sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups)))
        table = reader.read().to_pandas(
            ignore_metadata=True, date_as_object=False, types_mapper=exact.get
        )
    return [Variable(name, cells) for name, cells in table.items() if name != "__index_level_0__"]
