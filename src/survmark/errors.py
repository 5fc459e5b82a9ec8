"""Refusals and doubts."""

import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class InputError(ValueError):
    """Refused input. The message names the cause, the rule and the remedy."""


class SurvmarkWarning(UserWarning):
    """A doubt about a result. Results keep these messages in `.warnings`."""


_collected: ContextVar[list[str] | None] = ContextVar("collected_warnings", default=None)


def warn(message: str) -> None:
    """Raise a doubt: to the innermost `collect_warnings`, or else straight to the user."""
    collected = _collected.get()
    if collected is None:
        warnings.warn(message, SurvmarkWarning, stacklevel=3)
    elif message not in collected:
        collected.append(message)


@contextmanager
def collect_warnings(*, quiet: bool = False) -> Iterator[list[str]]:
    """Gather this thread's doubts, and pass each on once at the end unless `quiet`."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
    if not quiet:
        for message in collected:
            warn(message)


def check_choice(argument: str, value: object, choices: Collection[str]) -> None:
    """Refuse an option that is not one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        allowed = ", ".join(repr(choice) for choice in choices)
        raise InputError(f"{argument} is {value!r}, but must be one of {allowed}.")
