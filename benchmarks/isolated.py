"""One job in a process of its own, so that its peak memory is its own. For Linux."""

import os
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from common import best_time, peak_memory


def in_library(prepare, sizes, *arguments, **keywords):
    """The warm seconds of the call that `prepare(n, ...)` returns for each n, and the peak MiB."""
    return with_peak(_time_call, prepare, sizes, arguments, keywords)


def with_peak(function, *arguments):
    """The values that the function returns, and then the peak MiB."""
    return _in_new_process(_add_peak, function, arguments)


def on_command_line(*arguments, **environment):
    """The seconds and peak MiB of one `survmark` command."""
    # A child's peak starts at its parent's, so the parent must be small.
    return _in_new_process(_time_command, arguments, environment)


def _in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _add_peak(function, arguments):
    warnings.simplefilter("ignore")
    return *function(*arguments), peak_memory()


def _time_call(prepare, sizes, arguments, keywords):
    prepare(min(*sizes, 1000), *arguments, **keywords | _few(keywords))()
    return [best_time(prepare(n, *arguments, **keywords), budget=0.5, most=5)[0] for n in sizes]


def _few(keywords):
    return {"n_resamples": 2} if "n_resamples" in keywords else {}


def _time_command(arguments, environment):
    command = [sys.executable, "-m", "survmark", *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    with subprocess.Popen(command, env=os.environ | environment, **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"This failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024
