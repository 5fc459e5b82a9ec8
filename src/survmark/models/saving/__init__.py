"""Fitted models as JSON files. docs/saved-models.md describes the format."""

import hashlib
import json
import os
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

from survmark.data.arguments import as_path
from survmark.data.horizons import DAYS_PER_UNIT
from survmark.data.writing import write_atomically
from survmark.errors import InputError
from survmark.models.regression.encoding import Encoding
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.fitted import FittedModel, Origin
from survmark.models.regression.model import Model
from survmark.models.saving.json_values import LARGEST_NUMBER, from_json, to_json

FORMAT = "survmark model"
FORMAT_VERSION = 1
MAX_BYTES = 256 * 2**20
_PARTS = {"model": Model, "encoding": Encoding, "fit": Fit, "summary": Summary, "origin": Origin}


def save_model(fitted: FittedModel, path: str | os.PathLike[str]) -> None:
    """See `FittedModel.save`."""
    fitted = replace(fitted, origin=replace(fitted.origin, fingerprint=fitted.fingerprint))
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "written_by": f"survmark {metadata.version('survmark')}",
        **{name: to_json(getattr(fitted, name)) for name in _PARTS},
    }
    try:
        _build(document)
    except ValueError as error:
        raise InputError(
            f"The model cannot be saved, as {error}: every number must be under "
            f"{LARGEST_NUMBER:g}. Rescale the variables, or remove terms with too few events."
        ) from None
    document["checksum"] = checksum(document)
    lines = (f"{json.dumps(name)}: {json.dumps(part)}" for name, part in document.items())
    content = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    if len(content) > MAX_BYTES:
        raise InputError(
            f"The model would pass the limit of {MAX_BYTES >> 20} MiB. Round the follow-up times, "
            "which shortens its baseline."
        )
    write_atomically(path, content)


def load_model(path: str | os.PathLike[str]) -> FittedModel:
    """Read a model written by `.save(path)` or `survmark fit`. Nothing in the file is run.

    As a score it is held fixed, unless it is handed the very cohort that it was fitted on.
    """
    file = as_path(path)
    remedy = "Use a file as .save() or `survmark fit` wrote it, or fit and save the model again."
    try:
        document = json.loads(_read(file))
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError("it is JSON of another kind")
        version = from_json(document.get("format_version"), int, "format_version")
        if version <= FORMAT_VERSION:
            if document.get("checksum") != checksum(document):
                raise ValueError("it does not match its checksum")
            return _build(document)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from None
    except (ValueError, OverflowError, RecursionError) as error:
        unreadable = isinstance(error, json.JSONDecodeError | UnicodeError | RecursionError)
        fault = "it cannot be read as JSON" if unreadable else str(error).rstrip(".")
        raise InputError(
            f"{path} is not a saved model, or has been damaged or edited: {fault}. {remedy}"
        ) from None
    raise InputError(
        f"{path} has format version {version}, from a newer survmark; this one reads version "
        f"{FORMAT_VERSION}. Upgrade survmark."
    )


def checksum(document: dict[str, Any]) -> str:
    """SHA-256 of the other entries, whatever their layout, order, or spelling of numbers."""
    entries = {name: part for name, part in document.items() if name != "checksum"}
    return hashlib.sha256(json.dumps(_with_floats(entries), sort_keys=True).encode()).hexdigest()


def _with_floats(value: Any) -> Any:
    """The JSON value with 1.0 for 1, since editors write either."""
    if isinstance(value, dict):
        return {key: _with_floats(item) for key, item in value.items()}
    if isinstance(value, list):
        return [item if type(item) is float else _with_floats(item) for item in value]
    return float(value) if type(value) is int else value


def _read(file: Path) -> bytes:
    if file.stat().st_size > MAX_BYTES or not file.is_file():
        raise ValueError(f"it must be a file of at most {MAX_BYTES >> 20} MiB")
    return file.read_bytes()


def _build(document: dict[str, Any]) -> FittedModel:
    """The model, if every part has its type and the parts agree."""
    if document["format_version"] != FORMAT_VERSION:
        raise ValueError("format_version is not valid")
    parts = {name: from_json(document.get(name), kind, name) for name, kind in _PARTS.items()}
    fitted: FittedModel = parts["model"].fitted_type(**parts)
    if not _encoding_is_sound(fitted.encoding, fitted.model):
        raise ValueError("its encoding does not suit its model")
    if not fitted.fit.is_sound(fitted.encoding):
        raise ValueError("its fit does not suit its encoding")
    if not _summary_is_sound(fitted.summary):
        raise ValueError("its summary is not valid")
    origin = fitted.origin
    known_unit = origin.time_unit in (None, *DAYS_PER_UNIT)
    if not (known_unit and origin.follow_up >= 0 and 0 < origin.n_events <= origin.n_subjects):
        raise ValueError("its origin is not valid")
    return fitted


def _encoding_is_sound(encoding: Encoding, model: Model) -> bool:
    levels = encoding.stratum_levels
    return (
        set(encoding.columns) == set(model.columns)
        and encoding.centre.shape == encoding.spread.shape == (len(encoding.design.names),)
        and bool((encoding.spread > 1 / LARGEST_NUMBER).all())
        and (encoding.strata is None) == (not levels)
        and len(set(levels)) == len(levels)
    )


def _summary_is_sound(summary: Summary) -> bool:
    size = len(summary.terms)
    return (
        (summary.estimate.shape, summary.covariance.shape) == ((size,), (size, size))
        and bool((summary.covariance.diagonal() >= 0).all())
        and 0 <= summary.n_ancillary <= size
    )
