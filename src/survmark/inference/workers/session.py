"""The caller's executor, for the length of one analysis."""

from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from typing import Any, Protocol, TypeAlias

from survmark.options import thread_count


class Job(Protocol):
    """What is needed of a future."""

    def result(self) -> Any: ...

    def cancel(self) -> object: ...


Submit: TypeAlias = Callable[[Any], Job]
"""Starts a stage's work on one input."""


class Workers(Executor):
    """Any executor. With no way to keep data on its workers, each job takes them along.

    Once shut down it holds nothing, so a result that has it works on threads. The caller's
    executor is left running.
    """

    def __init__(self, executor: Any) -> None:
        self._executor = executor

    @property
    def is_open(self) -> bool:
        """Whether the analysis is still running."""
        return self._executor is not None

    @property
    def size(self) -> int:
        """How many jobs run at once."""
        return getattr(self._executor, "_max_workers", None) or thread_count(None)

    def share(self, work: Callable[[Any], Any]) -> Submit:
        """Start a stage. The one before it must be over."""
        from survmark.inference.workers.packing import pack

        packed, parcels = pack(work, [])
        return partial(self._executor.submit, run_packed, packed, *parcels)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Let go of the executor, and have its workers let go of the data."""
        vars(self).clear()
        self._executor = None


class Threads(Workers):
    """Threads share this process's memory, so nothing is packed."""

    def share(self, work: Callable[[Any], Any]) -> Submit:
        return partial(self._executor.submit, work)


def run_packed(packed: Any, *parcels_and_input: Any) -> Any:
    """On a worker: one job."""
    *parcels, given = parcels_and_input
    return packed.unpack(*parcels)(given)
