"""R's data frames. rdata parses the file; what each class of column means is decided here."""

import io
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from survmark.errors import InputError, warn
from survmark.files.reading.limits import check_shape, expand, refusing_damage
from survmark.files.reading.options import Options
from survmark.files.reading.variables import Variable, elapsed, library

_KIND = "an RDS file"
# Imported when needed: Python is often built without bz2 and lzma.
_DECOMPRESSORS = {b"\x1f\x8b": "gzip", b"BZ": "bz2", b"\xfd7": "lzma"}
_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}
_VECTORS = ("LGL", "INT", "REAL", "STR")


def read_rds(path: Path, options: Options) -> list[Variable]:
    options.allow_only(_KIND, "encoding", "value_labels")
    rdata = library("rdata", _KIND)
    convert = rdata.conversion.SimpleConverter(
        {}, default_encoding=options.encoding or "utf-8"
    ).convert

    def attributes(item: Any) -> dict[str, Any]:
        found, pair = {}, item.attributes
        while pair and pair.tag:  # a linked list
            key = convert(pair.tag)
            found[key] = convert(replace(pair.value[0], attributes=None))
            if key == "labels":
                found["label names"] = attributes(pair.value[0]).get("names", ())
            pair = pair.value[1]
        return found

    variables: list[Variable] = []
    others = []
    with refusing_damage(_KIND), warnings.catch_warnings(action="ignore"):  # of each class it meets
        content = path.read_bytes()
        if decompressor := _DECOMPRESSORS.get(content[:2]):
            with library(decompressor, _KIND).open(io.BytesIO(content)) as stream:
                content = expand(stream, len(content))
        frame = rdata.parser.parse_data(content, extension=".rds").object
        about = attributes(frame)
        if "data.frame" not in about.get("class", ()):
            raise InputError(
                "It holds an R object other than a data frame. Save one with saveRDS()."
            )
        # foreign::read.spss keeps the labels with the frame, and haven with each column.
        labels = np.asarray(about.get("variable.labels", about.get("var.labels", []))).tolist()
        for at, (name, column) in enumerate(zip(about["names"], frame.value, strict=True)):
            if column.info.type.name not in _VECTORS:
                others.append(str(name))
                continue
            own = {"label": labels[at]} if len(labels) == len(frame.value) else {}
            values = convert(replace(column, attributes=None))
            variables += _variables(str(name), values, own | attributes(column))
    if others:
        warn(f"Left out the columns {others}, which hold lists and not one value for each row.")
    check_shape(len(variables[0].values) if variables else 0, len(variables))
    return variables


def _variables(name: str, values: Any, about: dict[str, Any]) -> Iterator[Variable]:
    """A vector, or each column of a matrix such as `Surv` and `scale` make."""
    rows = int(about["dim"][0]) if "dim" in about else len(values)
    count = len(values) // max(rows, 1)
    headings = np.asarray([*about.get("dimnames", [None])][-1]).reshape(-1).tolist()
    if len(headings) != count or None in headings:
        headings = list(range(1, count + 1))
    label = np.asarray(about.get("label", "")).reshape(-1)[:1].tolist()
    for at, heading in enumerate(headings):
        yield Variable(
            name if count == 1 else f"{name}.{heading}",
            _column(values[at * rows : (at + 1) * rows], about),
            "".join(map(str, label)),
            _value_labels(about),
        )


def _column(values: Any, about: dict[str, Any]) -> Any:
    classes = set(about.get("class", ()))
    if isinstance(values, np.ma.MaskedArray):
        values = np.ma.filled(values.astype(float), np.nan)
    if "factor" in classes:
        levels = about["levels"].tolist()
        known = list(dict.fromkeys(level for level in levels if level is not None))  # not addNA's
        codes = np.append(-1, pd.Index(known, dtype=object).get_indexer(pd.Index(levels)))
        positions = np.nan_to_num(values).astype(int)
        return pd.Categorical.from_codes(codes[positions], pd.Index(known), "ordered" in classes)
    if "integer64" in classes:  # kept in the bits of a double
        whole = values.astype(float).view(np.int64)
        return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)
    if "Date" in classes:
        return elapsed(values, _SECONDS["days"], "1970-01-01")
    if "difftime" in classes:
        return elapsed(values, _SECONDS[about["units"][0]])
    if "POSIXct" in classes:  # as the clock showed it. With no zone, R too takes this computer's.
        zone = str(about.get("tzone", [""])[0]) or "tzlocal()"
        moments = pd.DatetimeIndex(elapsed(values, 1, "1970-01-01"), tz="UTC")
        return moments.tz_convert(zone).tz_localize(None)
    column = pd.Series(values)
    if "na_range" in about:  # SPSS's own missing values, as haven keeps them
        column = column.mask(column.between(*about["na_range"]))
    return column.mask(column.isin(about["na_values"])) if "na_values" in about else column


def _value_labels(about: dict[str, Any]) -> dict[Any, str]:
    if not len(about.get("label names", ())):
        return {}
    return dict(zip(about["labels"].tolist(), about["label names"].tolist(), strict=True))
