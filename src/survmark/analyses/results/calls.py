"""The Python code that repeats an analysis, written from its settings."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from survmark.data.cohort import Cohort
from survmark.inference.options import Options
from survmark.models.regression.fitted import FittedModel

_LONGEST_LIST = 1000


def python_call(function: str, *arguments: Any, **keywords: Any) -> str:
    """A script that calls `sm.<function>`, after making any cohort. It omits keywords of None."""
    lines = ["import survmark as sm", ""]
    for argument in arguments:
        if isinstance(argument, Cohort):
            settings = ", ".join(["data", *_keywords(argument.settings())])
            lines.append(f"cohort = sm.Cohort({settings})")
    given = [*map(code, arguments), *_keywords(keywords)]
    return "\n".join([*lines, f"result = sm.{function}(", *(f"    {g}," for g in given), ")"])


def option_keywords(options: Options) -> dict[str, Any]:
    """The common keywords that differ from their defaults and can change a number, and the seed."""
    skipped: tuple[str, ...] = ("seed", "n_jobs", "progress", "block_size", "adapts")
    skipped += ("validation", "folds") * options.adapts  # the same data lead to the same choice
    chosen = (
        {}
        if options.adapts or options.inference != "bootstrap"
        else {"validation": options.validation}
    )
    return (
        chosen
        | {
            field.name: getattr(options, field.name)
            for field in dataclasses.fields(options)
            if field.name not in skipped and getattr(options, field.name) != field.default
        }
        | {"rng": options.seed}
    )


def code(value: Any) -> str:
    """A setting as Python. What holds subjects' data or a fit is written as `...`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, Mapping):
        keys = (repr(key) if isinstance(key, tuple) else code(key) for key in value)
        pairs = (f"{key}: {code(item)}" for key, item in zip(keys, value.values(), strict=True))
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple) and len(value) <= _LONGEST_LIST:
        return f"[{', '.join(map(code, value))}]"
    if isinstance(value, Cohort):
        return "cohort"
    if isinstance(value, FittedModel):
        return "sm.load_model(...)"
    return _constructor(value) if dataclasses.is_dataclass(value) else "..."


def _constructor(value: Any) -> str:
    """A score or a scenario, with the settings that differ from their defaults."""
    given = []
    for parameter in inspect.signature(type(value)).parameters.values():
        text = code(getattr(value, parameter.name, parameter.default))
        required = parameter.default is parameter.empty
        if required and parameter.kind != parameter.KEYWORD_ONLY:
            given.append(text)
        elif required or text != code(parameter.default):
            given.append(f"{parameter.name}={text}")
    return f"sm.{type(value).__name__}({', '.join(given)})"


def _keywords(keywords: Mapping[str, Any]) -> list[str]:
    return [f"{name}={code(value)}" for name, value in keywords.items() if value is not None]
