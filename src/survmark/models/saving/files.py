"""Reading and writing the JSON of a saved model."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from survmark.arguments import as_path
from survmark.errors import InputError
from survmark.files.writing import write_atomically
from survmark.models.saving import schema
from survmark.models.saving.format_1 import migrated
from survmark.models.saving.schema import FORMAT, FORMAT_VERSION, LARGEST_NUMBER, SavedModel

T = TypeVar("T")
MAX_BYTES = 256 * 2**20
_MOST_STEPS = 50_000_000
_INVALID = (ValueError, msgspec.ValidationError)


def write(saved: SavedModel, path: str | os.PathLike[str]) -> None:
    """Write a line for each block, if the file would load."""
    document = msgspec.to_builtins(saved)
    try:
        _validated(document)
    except _INVALID as error:
        raise InputError(
            f"The model cannot be saved ({error}): every number must be under "
            f"{LARGEST_NUMBER:g}. Rescale the variables, or remove terms with too few events."
        ) from None
    document["checksum"] = checksum(document)
    lines = (f"{json.dumps(name)}: {json.dumps(part)}" for name, part in document.items())
    content = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    if len(content) > MAX_BYTES:
        raise InputError(
            f"The model would pass the limit of {MAX_BYTES >> 20} MiB. Save it without exact=True, "
            "or at fewer horizons."
        )
    write_atomically(path, content)


def read(path: str | os.PathLike[str], build: Callable[[SavedModel], T]) -> T:
    """What `build` makes of a file of any format so far. Its `ValueError` means a damaged file."""
    file = as_path(path)
    remedy = "Use a file as .save() or `survmark fit` wrote it, or fit and save the model again."
    try:
        document = json.loads(_content(file))
        msgspec.json.encode(document)  # refuses half of a surrogate pair, which is no text
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError("it is JSON of another kind")
        version = document.get("format_version")
        if type(version) is not int or version < 1:
            raise ValueError("its format_version is not valid")
        if version <= FORMAT_VERSION:
            if document.pop("checksum", None) != checksum(document):
                raise ValueError("it does not match its checksum")
            remedy = f"If a newer survmark wrote it, upgrade. {remedy}"
            return build(_validated(migrated(document) if version == 1 else document))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (*_INVALID, OverflowError, RecursionError) as error:
        unreadable = isinstance(error, json.JSONDecodeError | UnicodeError | RecursionError)
        fault = "it cannot be read as JSON" if unreadable else str(error).rstrip(".")
        raise InputError(
            f"{path} is not a saved model, or has been damaged or edited: {fault}. {remedy}"
        ) from None
    raise InputError(
        f"{path} has format version {version}, from a newer survmark; this one reads up to version "
        f"{FORMAT_VERSION}. Upgrade survmark."
    )


def require(condition: object, part: str) -> None:
    if not condition:
        raise ValueError(f"its {part} and the rest of the model do not agree")


def _validated(document: dict[str, Any]) -> SavedModel:
    """The blocks, if they fit the schema and their numbers are possible."""
    saved = msgspec.convert(document, SavedModel)
    block = saved.prediction
    if isinstance(block, schema.CauseSpecificHazards):
        baselines = [baseline for cause in block.causes for baseline in cause.baselines]
    elif isinstance(block, schema.ProportionalHazards):
        baselines = block.baselines
    else:
        baselines = [] if isinstance(block, schema.AcceleratedFailureTime) else [block.baseline]
    for baseline in baselines:
        gaps, rises = np.diff(baseline.times), np.diff(baseline.values, prepend=0.0)
        linear = baseline.interpolation == "linear"
        require((gaps >= 0 if linear else gaps > 0).all(), "baseline's times")
        require(
            isinstance(block, schema.AdditiveHazards) or (rises >= 0).all(), "baseline's values"
        )
    require(sum(sum(own.nodes.parts) for own in baselines if own.nodes) <= _MOST_STEPS, "nodes")
    variances = (
        v for k, row in enumerate(saved.estimates.covariance or ()) for v in row[k : k + 1]
    )
    require(min(variances, default=0) >= 0, "covariance")
    return saved


def checksum(document: dict[str, Any]) -> str:
    """SHA-256 of all but the provenance, whatever the layout, order, or spelling of numbers."""
    entries = {k: part for k, part in document.items() if k not in ("checksum", "provenance")}
    return hashlib.sha256(json.dumps(_with_floats(entries), sort_keys=True).encode()).hexdigest()


def _with_floats(value: Any) -> Any:
    """The JSON value with 1.0 for 1, since editors write either."""
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) is float else _with_floats(item) for item in value]
    return float(value) if type(value) is int else value


def _content(file: Path) -> bytes:
    if file.stat().st_size > MAX_BYTES or not file.is_file():
        raise ValueError(f"it must be a file of at most {MAX_BYTES >> 20} MiB")
    return file.read_bytes()
