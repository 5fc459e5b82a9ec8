"""One job in a process of its own, so that its peak memory is its own."""

import os
import resource
import subprocess
import sys
import time
import warnings
from multiprocessing import get_context

from common import best_time

_MAXRSS_PER_MIB = 2**20 if sys.platform == "darwin" else 2**10


def in_library(prepare, sizes, *arguments, **keywords):
    """The warm seconds of the call that `prepare(n, ...)` returns for each n, and the peak MiB."""
    with get_context("spawn").Pool(1) as pool:
        return pool.apply(_measure, (prepare, sizes, arguments, keywords))


def _measure(prepare, sizes, arguments, keywords):
    warnings.simplefilter("ignore")
    prepare(min(*sizes, 1000), *arguments, **keywords)()
    times = [best_time(prepare(n, *arguments, **keywords), budget=0.5, most=5)[0] for n in sizes]
    return *times, _peak_mib()


def _peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _MAXRSS_PER_MIB


def on_command_line(*arguments, **environment):
    """The seconds and peak MiB of one `survmark` command."""
    command = [sys.executable, "-m", "survmark", *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    start = time.perf_counter()
    with subprocess.Popen(command, env=os.environ | environment, **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"This failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss / _MAXRSS_PER_MIB
