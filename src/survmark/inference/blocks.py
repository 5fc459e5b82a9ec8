"""The one loop that runs blocks of work, on threads or on any executor."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import ContextVar, copy_context
from functools import cache, partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from survmark.arrays import keep_freed_memory
from survmark.errors import collect_warnings, warn
from survmark.inference.workers.session import Job, Submit, Threads, Workers
from survmark.options import Options, thread_count

Part = TypeVar("Part")
Done: TypeAlias = tuple[Any, list[str]]
"""What a block gave, and its warnings."""

_BLOCK_VALUES = 100_000  # per (B, n) array: small enough for the processor's cache
_BAR_DELAY = 2.0  # seconds
_MOST_PENDING = 512  # jobs on an executor, unless it has more workers
_JOBS_PER_WORKER = 4  # at least, so that they finish together
_BLOCKS_PER_JOB = 8  # at most, so that the bar and Ctrl-C stay prompt
_on_worker = ContextVar("on_worker", default=False)


def block_size_for(n_values: int) -> int:
    """How many rows of `n_values` make a block."""
    return max(1, _BLOCK_VALUES // n_values)


def resamples_per_block(n_items: int, largest_block: int, options: Options) -> int:
    """Few enough to keep every thread, or every worker, busy."""
    workers = _workers(options)
    at_once = workers.size if workers else _thread_count(options)
    return options.block_size or min(largest_block, -(-n_items // at_once))


def run_jobs(
    work: Callable[[Any], Part],
    n_items: int,
    block_size: int,
    stage: str,
    options: Options,
    inputs: Callable[[range], object] = lambda block: block,
) -> list[Part]:
    """As `run_blocks`, but returns what the blocks gave, in order."""
    parts: list[Part] = []
    run_blocks(
        work, lambda _, part: parts.append(part), n_items, block_size, stage, options, inputs
    )
    return parts


def run_blocks(
    work: Callable[[Any], Part],
    take: Callable[[range, Part], object],
    n_items: int,
    block_size: int,
    stage: str,
    options: Options,
    inputs: Callable[[range], object] = lambda block: block,
) -> None:
    """Call `work` on the `inputs` of each consecutive range of items, and `take` what it gives.

    An item's result must depend on its number alone. `work` may run in another process, which gets
    it once with all that it refers to, so it must return what it finds and change nothing.
    `inputs`, `take` and `options.progress` are called on this thread, in the order of the blocks.
    An exception from any of them, or Ctrl-C, cancels the blocks not yet started.
    """
    blocks = [range(at, min(at + block_size, n_items)) for at in range(0, n_items, block_size)]
    n_threads, workers = min(_thread_count(options), len(blocks)), _workers(options)
    progress = False if _on_worker.get() else options.progress
    with ExitStack() as stack:
        if progress is None or progress is True:
            progress = _progress_bar(stack, forced=bool(progress))
        done: Iterator[Done] = (_run_block(work, inputs(block)) for block in blocks)
        if workers:
            at_once = workers.size
            size = int(np.clip(len(blocks) // (_JOBS_PER_WORKER * at_once), 1, _BLOCKS_PER_JOB))
            submit = workers.share(partial(_run_on_worker, work))
            done = _in_order(stack, submit, inputs, blocks, size, max(_MOST_PENDING, 2 * at_once))
        elif n_threads > 1:
            threads = ThreadPoolExecutor(n_threads, "survmark")
            stack.callback(threads.shutdown, wait=False)
            submit = Threads(threads).share(partial(_run_job, work))
            done = _in_order(stack, submit, inputs, blocks, 1, 8 * n_threads)
        for block, (part, warnings) in zip(blocks, done, strict=True):
            for message in warnings:
                warn(message)
            take(block, part)
            if callable(progress):
                progress(stage, block.stop, n_items)


def _workers(options: Options) -> Workers | None:
    """Those of the analysis that is running, unless this is one of them."""
    workers = options.executor
    assert isinstance(workers, Workers | None), "`recorded` wraps the caller's executor"
    return workers if workers and workers.is_open and not _on_worker.get() else None


def _thread_count(options: Options) -> int:
    return 1 if _on_worker.get() else thread_count(options.n_jobs)


def _in_order(
    stack: ExitStack,
    submit: Submit,
    inputs: Callable[[range], object],
    blocks: Sequence[range],
    per_job: int,
    most_pending: int,
) -> Iterator[Done]:
    """Submit the blocks a few to a job. Those pending when `stack` closes are cancelled."""
    jobs = [blocks[at : at + per_job] for at in range(0, len(blocks), per_job)]
    pending: deque[Job] = deque()
    stack.callback(lambda: [future.cancel() for future in pending])
    for finished in range(len(jobs)):
        for job in jobs[finished + len(pending) : finished + most_pending]:
            pending.append(submit(list(map(inputs, job))))
        done = pending[0].result()
        pending.popleft()
        yield from done


def _run_on_worker(work: Callable[[Any], object], inputs: list[object]) -> list[Done]:
    """The executor has a job for each of its threads, so any loop within a job runs in turn."""
    keep_freed_memory()
    context = copy_context()
    context.run(_on_worker.set, True)
    return context.run(_run_job, work, inputs)


def _run_job(work: Callable[[Any], object], inputs: list[object]) -> list[Done]:
    return [_run_block(work, given) for given in inputs]


def _run_block(work: Callable[[Any], object], given: object) -> Done:
    """An undefined estimate is a NaN, which is counted later."""
    with np.errstate(all="ignore"), collect_warnings(quiet=True) as warnings:
        return work(given), warnings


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
