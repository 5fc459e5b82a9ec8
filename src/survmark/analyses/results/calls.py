"""The Python code that repeats an analysis, written from its settings."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from survmark.data.cohort import Cohort
from survmark.inference.options import Options


def python_call(function: str, cohort: Cohort | None, *arguments: Any, **keywords: Any) -> str:
    """A script that calls `sm.<function>`, on the cohort if given. It omits keywords of None."""
    lines = ["import survmark as sm", ""]
    given = [code(argument) for argument in arguments] + _keywords(keywords)
    if cohort is not None:
        lines.append(f"cohort = sm.Cohort({', '.join(['data', *_keywords(cohort.settings())])})")
        given.insert(0, "cohort")
    return "\n".join([*lines, f"result = sm.{function}(", *(f"    {g}," for g in given), ")"])


def option_keywords(options: Options) -> dict[str, Any]:
    """The common keywords that differ from their defaults and can change a number, and the seed."""
    skipped = ("seed", "n_jobs", "progress", "block_size")
    return {
        field.name: getattr(options, field.name)
        for field in dataclasses.fields(options)
        if field.name not in skipped and getattr(options, field.name) != field.default
    } | {"rng": options.seed}


def code(value: Any) -> str:
    """A setting as Python. What holds subjects' data or a fit is written as `...`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    if isinstance(value, Mapping):
        return (
            "{"
            + ", ".join(
                f"{repr(k) if isinstance(k, tuple) else code(k)}: {code(v)}"
                for k, v in value.items()
            )
            + "}"
        )
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(code, value))}]" if len(value) <= 1000 else "..."
    if dataclasses.is_dataclass(value):
        if hasattr(value, "origin"):
            return "sm.load_model(...)"
        parameters = inspect.signature(type(value)).parameters.values()
        settings = [(p, code(getattr(value, p.name, p.default))) for p in parameters]
        given = [
            text if p.default is p.empty and p.kind != p.KEYWORD_ONLY else f"{p.name}={text}"
            for p, text in settings
            if p.default is p.empty or text != code(p.default)
        ]
        return f"sm.{type(value).__name__}({', '.join(given)})"
    return "..."


def _keywords(keywords: Mapping[str, Any]) -> list[str]:
    return [f"{name}={code(value)}" for name, value in keywords.items() if value is not None]
