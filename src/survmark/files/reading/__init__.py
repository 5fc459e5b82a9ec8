"""Read a table from a file, as people really save it. docs/files.md states the rules."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from survmark.arguments import as_path
from survmark.errors import InputError
from survmark.files.reading.delimited import read_delimited
from survmark.files.reading.limits import check_bytes
from survmark.files.reading.options import MissingCodes, Options
from survmark.files.reading.statistical import STATISTICAL_SUFFIXES, read_statistical
from survmark.files.reading.workbooks import WORKBOOK_SIGNATURES, read_workbook


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    missing: str | float | Iterable[Any] | Mapping[str, Any] | None = None,
    value_labels: bool = True,
) -> pd.DataFrame:
    r"""Read a local CSV, TSV, Excel, ODS, SPSS, Stata, SAS, Parquet or RDS file.

    The layout and the spelling of numbers are worked out from the file. Cells such as ``<5``, and
    dates written as text, stay text. docs/files.md states the rules.

    Parameters
    ----------
    path : str or path-like
        The file, with one row for each patient.
    sheet : str, optional
        The name of a workbook's sheet; needed if several hold data.
    encoding : str, optional
        The text encoding, such as ``"cp1250"``. Unicode and Western text need none.
    delimiter : str, optional
        The character between cells, or ``"tab"``.
    decimal : {".", ","}, optional
        The decimal mark. The other then separates thousands.
    header_row : int, optional
        The line or sheet row with the column names, counted from 1.
    missing : str, float, list or dict, optional
        Further values that mean missing: in every column, as ``[-99, "ND"]``; by column, as
        ``{"hb": 999, "stage": [8, 9]}``; or both, as ``[-99, {"hb": 999}]``.
    value_labels : bool, default True
        False keeps the codes of labelled SPSS, Stata, SAS and R columns.

    Returns
    -------
    pandas.DataFrame
        The table, without titles, units, totals and notes.

    Raises
    ------
    InputError
        If the file is damaged, past a limit or open to two readings, or an option does not apply
        to it. The message names the place, and the option that settles it.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import survmark as sm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "export.csv")
    ...     _ = path.write_text("Registry export\n\ndays;dead;bili\n1.200;1;1,5\n30;0;-99\n")
    ...     table = sm.read_table(path, missing=-99)
    >>> table
       days  dead  bili
    0  1200     1   1.5
    1    30     0   NaN
    """
    file = as_path(path)
    if "://" in str(path):
        raise InputError(f"{path} is an address. Only local files are read: download it first.")
    options = Options(
        sheet=sheet,
        encoding=encoding,
        delimiter="\t" if delimiter in ("tab", "\\t") else delimiter,
        decimal=decimal,
        header_row=header_row,
        missing=MissingCodes(missing),
        value_labels=value_labels,
    )
    try:
        return _read(file, options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except MemoryError:
        raise InputError(f"{path} does not fit in memory. Save only the columns needed.") from None


def _read(path: Path, options: Options) -> pd.DataFrame:
    if not path.is_file():
        problem = "This is not a file" if path.exists() else "There is no such file"
        raise InputError(f"{problem}. Check the name and the folder.")
    check_bytes(path.stat().st_size)
    if path.suffix.lower() in STATISTICAL_SUFFIXES:
        return read_statistical(path, options)
    with path.open("rb") as file:  # by content, since many an ".xls" export is really text
        is_workbook = file.read(8).startswith(WORKBOOK_SIGNATURES)
    return read_workbook(path, options) if is_workbook else read_delimited(path, options)
