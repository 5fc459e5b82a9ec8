"""The one loop that runs blocks of work, on threads or on any executor."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache, partial
from typing import TypeVar

import numpy as np

from survmark.errors import InputError
from survmark.options import Options, thread_count

Part = TypeVar("Part")

_BLOCK_VALUES = 100_000  # per (B, n) array: small enough for the processor's cache
_BAR_DELAY = 2.0  # seconds
_MOST_PENDING = 512


def block_size_for(n_values: int) -> int:
    """How many rows of `n_values` make a block."""
    return max(1, _BLOCK_VALUES // n_values)


def run_resamples(
    work: Callable[[range], Part], n_items: int, largest_block: int, options: Options, stage: str
) -> list[Part]:
    """Call `work` on consecutive ranges of items, small enough to keep every thread busy."""
    per_thread = -(-n_items // thread_count(options.n_jobs))
    size = options.block_size or min(largest_block, per_thread)
    return run_jobs(lambda block: partial(work, block), n_items, size, stage, options)


def run_jobs(
    job_for: Callable[[range], Callable[[], Part]],
    n_items: int,
    block_size: int,
    stage: str,
    options: Options,
    executor: Executor | None = None,
) -> list[Part]:
    """Run a job for each consecutive range of items, and return their results in order.

    An item's result must depend on its number alone. Each job is made on this thread, so it can
    carry only its own data to another process. After each block, `options.progress` is called with
    `(stage, done, n_items)`, also on this thread. An exception from it or from a job, or Ctrl-C,
    cancels the blocks not yet started.
    """
    if not isinstance(executor, Executor | None):
        raise InputError(
            f"executor is a {type(executor).__name__}, but must be a concurrent.futures.Executor. "
            "For Dask, use client.get_executor()."
        )
    _keep_freed_memory()
    blocks = [range(at, min(at + block_size, n_items)) for at in range(0, n_items, block_size)]
    n_threads, progress = min(thread_count(options.n_jobs), len(blocks)), options.progress
    most_pending = _MOST_PENDING if executor else 8 * n_threads
    parts: list[Part] = []
    with ExitStack() as stack:
        if progress is None or progress is True:
            progress = _progress_bar(stack, forced=bool(progress))
        if executor is None and n_threads > 1:
            executor = ThreadPoolExecutor(n_threads, "survmark")
            stack.callback(executor.shutdown, wait=False)
        pending: deque[Future[Part]] = deque()
        stack.callback(lambda: [future.cancel() for future in pending])
        for done, block in enumerate(blocks):
            if executor is None:
                parts.append(_without_float_warnings(job_for(block)))
            else:
                for ahead in blocks[done + len(pending) : done + most_pending]:
                    pending.append(executor.submit(_without_float_warnings, job_for(ahead)))
                parts.append(pending[0].result())
                pending.popleft()
            if callable(progress):
                progress(stage, block.stop, n_items)
    return parts


@cache
def _keep_freed_memory() -> None:
    """Spare each block the page faults of getting its arrays afresh: up to 40% of its time.

    glibc returns freed memory to the system unless it has seen a larger array freed (see
    M_MMAP_THRESHOLD in mallopt(3)). This one is never touched, so it costs nothing.
    """
    np.empty(31 << 20, np.uint8)


def _without_float_warnings(job: Callable[[], Part]) -> Part:
    """An undefined estimate is a NaN, which is counted later."""
    with np.errstate(all="ignore"):
        return job()


def _progress_bar(stack: ExitStack, *, forced: bool) -> Callable[[str, int, int], None]:
    """A callback that draws a bar until `stack` closes: if `forced`, or once the work is long."""
    started = time.monotonic()

    @cache
    def start(stage: str, total: int) -> Callable[..., None]:
        from rich import console, progress

        stderr = console.Console(stderr=True)
        hidden = not (forced or stderr.is_terminal or stderr.is_jupyter)
        bar = progress.Progress(console=stderr, transient=not forced, disable=hidden)
        return partial(bar.update, stack.enter_context(bar).add_task(stage, total=total))

    def show(stage: str, done: int, total: int) -> None:
        if forced or (time.monotonic() - started > _BAR_DELAY and done < total):
            start(stage, total)(completed=done)

    return show
