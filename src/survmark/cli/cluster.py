"""Running on a Dask cluster from the command line."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from survmark.errors import InputError

if TYPE_CHECKING:
    from concurrent.futures import Executor

PATIENCE = 10.0
"""Seconds to wait for the scheduler, and again for its first worker."""


@contextmanager
def open_executor(address: str | None) -> Iterator[Executor | None]:
    """The executor of the Dask scheduler at `address`; None, for threads, without an address."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'survmark[cluster]'.") from None
    try:
        # An empty address would make Dask start a cluster of its own.
        client = Client(address, timeout=PATIENCE, set_as_default=False) if address else None
    except (OSError, ValueError, RuntimeError):
        client = None
    if client is None:
        raise InputError(
            f"--scheduler is {address!r}, but no Dask scheduler answers there. Give the address "
            "that `dask scheduler` prints, such as tcp://10.0.0.5:8786."
        )
    with client:
        try:
            client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {address!r} has no workers. Start one with `dask worker "
                f"{address}`, where this version of survmark is installed."
            ) from None
        yield client.get_executor()
