"""Records the call of an analysis, as Python code that repeats it."""

import dataclasses
import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from survmark.analyses.arguments import name_scores
from survmark.data.cohort import Cohort
from survmark.data.conditions import WITHHELD
from survmark.inference.workers.choice import workers_of
from survmark.models.regression.fitted import FittedModel

Arguments = ParamSpec("Arguments")
Made = TypeVar("Made")

_LONGEST_LIST = 1000
_CHANGE_NO_NUMBER = ("n_jobs", "progress", "block_size", "executor")


def recorded(analysis: Callable[Arguments, Made]) -> Callable[Arguments, Made]:
    """Give an analysis's result its `call`: the arguments as given, and the seed that was used.

    Any `executor` serves this one call.
    """
    signature = inspect.signature(analysis)

    @wraps(analysis)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Made:
        given = signature.bind(*arguments, **keywords).arguments
        given = {name: list(v) if isinstance(v, Iterator) else v for name, v in given.items()}
        with ExitStack() as stack:
            if (executor := given.get("executor")) is not None:
                given["executor"] = stack.enter_context(workers_of(executor, given.get("n_jobs")))
            result: Any = analysis(**given)  # type: ignore[call-arg]
        shown = {
            name: _shown(name, value)
            for name, value in (given | {"rng": result.seed}).items()
            if value is not None and name not in _CHANGE_NO_NUMBER
        }
        made: Made = dataclasses.replace(result, call=python_call(analysis.__name__, **shown))
        return made

    return run


def python_call(function: str, /, **arguments: Any) -> str:
    """A script that calls `sm.<function>`, after making any cohort."""
    lines = ["import survmark as sm", ""]
    for cohort in (value for value in arguments.values() if isinstance(value, Cohort)):
        restart = cohort.restart
        settings = _keywords((restart.source if restart else cohort).shown_settings())
        lines.append(f"cohort = sm.Cohort({', '.join(['data', *settings])})")
        if restart is not None:
            linking = vars(restart.visits.settings)
            own = {name: _shown(name, value) for name, value in linking.items()}
            settings = [code(restart.time), "visits", *_keywords(own)]
            lines.append(f"cohort = cohort.landmark({', '.join(settings)})")
    given = (f"    {argument}," for argument in _keywords(arguments))
    return "\n".join([*lines, f"result = sm.{function}(", *given, ")"])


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
    is_ours = type(value).__module__.startswith("survmark.")
    return _constructor(value) if is_ours and dataclasses.is_dataclass(value) else "..."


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
    given = ((name, value) for name, value in keywords.items() if value is not None)
    return [f"{name}={name if name == 'visits' else code(value)}" for name, value in given]


def _shown(name: str, argument: Any) -> Any:
    """An argument as its analysis reads it, so that no subject's value becomes a plain list."""
    if name in ("scores", "marker"):
        return name_scores(argument)
    if name in ("visits", "recode") and argument is not None:
        return WITHHELD
    if name == "markers" and isinstance(argument, pd.DataFrame):
        return list(argument.columns)
    if name == "at" and isinstance(argument, pd.Series) and argument.index.dtype.kind != "i":
        return argument.to_dict()
    return _as_list(argument)


def _as_list(setting: Any) -> Any:
    """A setting that holds no subject's data, with its arrays and sets as lists."""
    if isinstance(setting, pd.DataFrame):
        return setting.to_dict("list")
    if isinstance(setting, Mapping):
        return {key: _as_list(value) for key, value in setting.items()}
    if isinstance(setting, np.ndarray | pd.Series | pd.Index):
        return setting.tolist()
    is_many = isinstance(setting, Collection) and not isinstance(setting, str | Cohort)
    return list(map(_as_list, setting)) if is_many else setting
