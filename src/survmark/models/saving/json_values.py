"""Dataclasses to JSON values and back. Their type annotations say what a file may hold."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.data.formulas.design import Design
from survmark.models.additive import AdditiveFit, AdditiveHazards
from survmark.models.aft import AFT, AftFit
from survmark.models.cox.auto import AutoCox
from survmark.models.cox.competing import CompetingFit
from survmark.models.cox.hazard import CoxFit
from survmark.models.cox.model import Cox
from survmark.models.cox.time_varying import VaryingFit
from survmark.models.fine_gray import FineGray
from survmark.models.proportional_odds import OddsFit, ProportionalOdds

LARGEST_NUMBER = 1e100
# Besides the class that an annotation names, a file can name only these subclasses of it.
_MODELS = (AdditiveHazards, AFT, AutoCox, Cox, FineGray, ProportionalOdds)
_FITS = (AdditiveFit, AftFit, CompetingFit, CoxFit, OddsFit, VaryingFit)
_ELEMENTS: dict[Any, type] = {Floats: float, Indices: int, Flags: bool}


def to_json(value: Any) -> Any:
    """Plain lists, dicts, text and numbers. A dataclass is named by its `type`."""
    if isinstance(value, Design):
        return value.to_dict()
    if is_dataclass(value):
        own = {field.name: to_json(getattr(value, field.name)) for field in fields(value)}
        return {"type": type(value).__name__, **own}
    if isinstance(value, np.ndarray):
        return {"shape": list(value.shape), "values": value.ravel().tolist()}
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def from_json(value: Any, kind: Any, place: str) -> Any:
    """The inverse of `to_json`, or a `ValueError` that names the `place` that is no `kind`."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Design:
        return Design.from_dict(value)
    if origin in (Union, UnionType):
        for option in arguments:
            with suppress(ValueError):
                return from_json(value, option, place)
    elif origin is Literal:
        if value in arguments:
            return value
    elif kind in (str, bool, int, float, NoneType):
        if _are_all([value], kind):
            return float(value) if kind is float else value
    elif origin in (tuple, Sequence) and isinstance(value, list):
        return tuple(from_json(item, arguments[0], place) for item in value)
    elif not isinstance(value, dict):
        pass
    elif kind in _ELEMENTS:
        return _array(value, _ELEMENTS[kind], place)
    elif origin in (dict, Mapping):
        return {key: from_json(item, arguments[1], place) for key, item in value.items()}
    elif isinstance(kind, type) and is_dataclass(kind):
        return _instance(value, kind, place)
    raise _invalid(place)


def _are_all(values: list[Any], kind: type) -> bool:
    if not set(map(type, values)) <= ({int, float} if kind is float else {kind}):
        return False
    limit = 2**63 if kind is int else LARGEST_NUMBER
    return kind not in (int, float) or all(abs(value) < limit for value in values)


def _array(value: dict[str, Any], element: type, place: str) -> Any:
    if value.keys() == {"shape", "values"} and isinstance(value["values"], list):
        shape = from_json(value["shape"], tuple[int, ...], place)
        if min(shape, default=-1) >= 0 and _are_all(value["values"], element):
            with suppress(ValueError):
                return np.array(value["values"], element).reshape(shape)
    raise _invalid(place)


def _instance(value: dict[str, Any], base: type[Any], place: str) -> Any:
    for kind in (base, *_MODELS, *_FITS):
        if not issubclass(kind, base) or inspect.isabstract(kind):
            continue
        names = [field.name for field in fields(kind)]
        if kind.__name__ == value.get("type") and value.keys() == {"type", *names}:
            hints = get_type_hints(kind)
            return kind(
                **{key: from_json(value[key], hints[key], f"{place}.{key}") for key in names}
            )
    raise _invalid(place)


def _invalid(place: str) -> ValueError:
    return ValueError(f"{place} is not valid")
