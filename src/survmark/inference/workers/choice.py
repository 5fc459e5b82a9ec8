"""Which kind of workers an executor has. Each is imported only if it is used."""

import sys
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

from survmark.errors import InputError, warn
from survmark.inference.workers.session import Threads, Workers


def workers_of(executor: object, n_jobs: int | None) -> Workers:
    """For the keyword `executor`."""
    if n_jobs is not None:
        warn("n_jobs sets the threads, but executor has its own workers, which do the resampling.")
    if isinstance(executor, ThreadPoolExecutor):
        return Threads(executor)
    if isinstance(executor, ProcessPoolExecutor):
        from survmark.inference.workers.processes import Processes

        return Processes(executor)
    if "distributed" in sys.modules:
        from distributed import Client
        from distributed.cfexecutor import ClientExecutor

        from survmark.inference.workers.dask import DaskWorkers

        if isinstance(executor, Client | ClientExecutor):
            return DaskWorkers(
                executor.get_executor() if isinstance(executor, Client) else executor
            )
    if not isinstance(executor, Executor):
        raise InputError(
            f"executor is a {type(executor).__name__}, but must be a concurrent.futures.Executor "
            "or a Dask Client."
        )
    return Workers(executor)
