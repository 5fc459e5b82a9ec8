"""Descriptions of parameters that several public functions share."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

Documented = TypeVar("Documented", bound=Callable[..., Any])

_ENTRY = re.compile(r"^(\w+) : .*\n(?:    .*\n)+", re.MULTILINE)
_SECTION = re.compile(r"^(?:Parameters\n-+\n(?:.+\n)+\n|(?=Returns\n-))", re.MULTILINE)


def shared_parameters(text: str) -> Callable[[Documented], Documented]:
    """A decorator that completes a docstring's Parameters from the numpydoc entries in `text`.

    Each parameter in the signature keeps the docstring's own entry, or else gets the shared one.
    """
    shared = _entries(text)

    def complete(function: Documented) -> Documented:
        doc = inspect.cleandoc(function.__doc__ or "")  # there is none under python -OO
        if section := _SECTION.search(doc):
            entries = shared | _entries(section[0])
            listed = "".join(
                entries.get(name, "") for name in inspect.signature(function).parameters
            )
            before, after = doc[: section.start()], doc[section.end() :]
            function.__doc__ = f"{before}Parameters\n----------\n{listed}\n{after}\n"
        return function

    return complete


def _entries(text: str) -> dict[str, str]:
    return {entry[1]: entry[0] for entry in _ENTRY.finditer(text)}
