"""On Dask, the data are scattered to the workers, and the jobs depend on them.

So Dask copies them to a worker that joins late, and drops them when the analysis ends or its client
is gone. As the argument of a task, they would stay in the scheduler's log of messages.
"""

from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

from distributed import get_worker

from survmark.inference.workers.allocator import keeping_freed_memory
from survmark.inference.workers.packing import Parcel, pack
from survmark.inference.workers.session import Submit, Workers, run_packed

_MOST_LOSSES = 3  # in one stage, of every worker that holds the data


class DaskWorkers(Workers):
    """Those of `client.get_executor()`, with the options that it was given."""

    def __init__(self, executor: Any) -> None:
        super().__init__(executor)
        self._client, self._options = executor._client, executor._kwargs | {"pure": False}
        self._shared: dict[object, Any] = {}
        """The stage's work and then its parcels, each with its Dask future."""
        self._jobs: dict[_Job, Any] = {}
        """Those not yet collected, each with its Dask future."""
        self._losses = 0

    @property
    def size(self) -> int:
        return max(sum(self._client.nthreads().values()), 1)

    def share(self, work: Callable[[Any], Any]) -> Submit:
        packed, parcels = pack(work, [one for one in self._shared if isinstance(one, Parcel)])
        self._shared, self._losses = {one: self._shared.get(one) for one in (packed, *parcels)}, 0
        self._scatter()
        return lambda given: self._start(_Job(self, given))

    def collect(self, job: "_Job") -> Any:
        """Wait for a job's result. Dask cancels the jobs whose data are lost, so they restart."""
        while True:
            try:
                result = self._jobs[job].result()
            except CancelledError:
                if (losses := self._losses + 1) > _MOST_LOSSES:
                    raise
                self._shared, self._losses = dict.fromkeys(self._shared), losses
                self._scatter()
                for other in self._jobs:
                    self._start(other)
            else:
                self.forget(job)
                return result

    def forget(self, job: "_Job") -> None:
        """Dask drops a task, or its result, that no future refers to."""
        if (future := self._jobs.pop(job, None)) is not None:
            future.release()

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for future in filter(None, self._shared.values()):
            future.release()
        super().shutdown()

    def _scatter(self) -> None:
        """Send what the workers lack. A first task waits for one, or makes the cluster start it."""
        first = self._client.submit(_address, **self._options).result()
        restricted = self._options.keys() & {"workers", "resources"}
        where = {"workers": [first]} if restricted else {"broadcast": True}
        lacking = [
            one for one, sent in self._shared.items() if not (sent and sent.status == "finished")
        ]
        self._shared.update(
            zip(lacking, self._client.scatter(lacking, hash=False, **where), strict=True)
        )

    def _start(self, job: "_Job") -> "_Job":
        shared = self._shared.values()
        self._jobs[job] = self._client.submit(_run, *shared, job.given, **self._options)
        return job


class _Job:
    """Stands for a Dask future, which may be replaced."""

    def __init__(self, workers: DaskWorkers, given: object) -> None:
        self._workers, self.given = workers, given

    def result(self) -> Any:
        return self._workers.collect(self)

    def cancel(self) -> None:
        self._workers.forget(self)


def _run(*arguments: Any) -> Any:
    with keeping_freed_memory():
        return run_packed(*arguments)


def _address() -> str:
    return str(get_worker().address)
