"""The one loop that runs blocks of work, on threads or on any executor."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import TypedDict, TypeVar, Unpack

import numpy as np

from survmark.errors import InputError
from survmark.inference.options import Options, Progress, thread_count

Part = TypeVar("Part")

_BLOCK_VALUES = 100_000  # per (B, n) array: small enough for the processor's cache
_PATIENCE = 2.0  # seconds before a bar appears
_MOST_PENDING = 512


def block_size_for(n_values: int) -> int:
    """How many rows of `n_values` make a block."""
    return max(1, _BLOCK_VALUES // n_values)


class Execution(TypedDict, total=False):
    """Where blocks run, and whether a bar shows it."""

    n_jobs: int | None
    progress: Progress
    executor: Executor | None


def run_blocks(
    work: Callable[[range], Part],
    n_items: int,
    block_size: int,
    *,
    label: str,
    **execution: Unpack[Execution],
) -> list[Part]:
    """Call `work` on consecutive ranges of items, and return its results in order.

    What `work` gives for an item must depend on the item's number alone. An error or Ctrl-C
    cancels the blocks not yet started. For another process, `work` must pickle.
    """
    return run_jobs(lambda block: partial(work, block), n_items, block_size, label, **execution)


def run_resamples(
    work: Callable[[range], Part], n_items: int, largest_block: int, options: Options, label: str
) -> list[Part]:
    """`run_blocks` as the common keywords ask, in blocks small enough to keep every thread busy."""
    per_thread = -(-n_items // thread_count(options.n_jobs))
    size = options.block_size or min(largest_block, per_thread)
    return run_blocks(
        work, n_items, size, label=label, n_jobs=options.n_jobs, progress=options.progress
    )


def run_jobs(
    job_for: Callable[[range], Callable[[], Part]],
    n_items: int,
    block_size: int,
    label: str,
    *,
    n_jobs: int | None = None,
    progress: Progress = None,
    executor: Executor | None = None,
) -> list[Part]:
    """As `run_blocks`, with each job made here, so that it travels with its own data alone."""
    if not isinstance(executor, Executor | None):
        raise InputError(
            f"executor is a {type(executor).__name__}, but must be a concurrent.futures.Executor. "
            "For Dask, use client.get_executor()."
        )
    _keep_freed_memory()
    blocks = [range(at, min(at + block_size, n_items)) for at in range(0, n_items, block_size)]
    n_threads = min(thread_count(n_jobs), len(blocks))
    most_pending = _MOST_PENDING if executor else 8 * n_threads
    parts: list[Part] = []
    with ExitStack() as stack:
        advance = stack.enter_context(_progress(label, n_items, progress))
        if executor is None and n_threads > 1:
            executor = ThreadPoolExecutor(n_threads, "survmark")
            stack.callback(executor.shutdown, wait=False)
        pending: deque[Future[Part]] = deque()
        stack.callback(lambda: [future.cancel() for future in pending])
        for done, block in enumerate(blocks):
            if executor is None:
                parts.append(_quietly(job_for(block)))
            else:
                for ahead in blocks[done + len(pending) : done + most_pending]:
                    pending.append(executor.submit(_quietly, job_for(ahead)))
                parts.append(pending[0].result())
                pending.popleft()
            advance(block.stop)
    return parts


@cache
def _keep_freed_memory() -> None:
    """Spare each block the page faults of getting its arrays afresh: up to 40% of its time.

    glibc returns freed memory to the system unless it has seen a larger array freed (see
    M_MMAP_THRESHOLD in mallopt(3)). This one is never touched, so it costs nothing.
    """
    np.empty(31 << 20, np.uint8)


def _quietly(job: Callable[[], Part]) -> Part:
    """An undefined estimate is a NaN, which is counted later."""
    with np.errstate(all="ignore"):
        return job()


@contextmanager
def _progress(label: str, total: int, wanted: Progress) -> Iterator[Callable[[int], None]]:
    started, update = time.monotonic(), None
    with ExitStack() as stack:

        def advance(done: int) -> None:
            nonlocal update
            waited = time.monotonic() - started > _PATIENCE and done < total
            if update is None and (wanted or (wanted is None and waited)):
                update = _start_bar(stack, label, total, forced=bool(wanted))
            if update is not None:
                update(done)

        yield advance


def _start_bar(stack: ExitStack, label: str, total: int, *, forced: bool) -> Callable[[int], None]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    hidden = not (forced or console.is_terminal or console.is_jupyter)
    bar = stack.enter_context(Progress(console=console, transient=not forced, disable=hidden))
    task = bar.add_task(label, total=total)
    return lambda done: bar.update(task, completed=done)
