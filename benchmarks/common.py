"""The benchmarks' data, clock and way of writing tables into the docs."""

import os
import platform
import re
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

EVIDENCE = Path(__file__).parent.parent / "docs" / "evidence"


def cohort_data(n, p, seed=0):
    """p standard normal covariates, an event rate of 0.1 exp(1.12 sum(x) / sqrt(p)), and
    censoring uniform on (0.5, 6)."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(p, n))
    event = rng.exponential(10 / np.exp(1.12 * x.sum(axis=0) / np.sqrt(p)))
    end = rng.uniform(0.5, 6, n)
    outcome = {"time": np.minimum(event, end), "event": (event <= end).astype(float)}
    return pd.DataFrame(outcome | {f"x{j + 1}": column for j, column in enumerate(x)})


def best_time(call, budget=2.0, most=20):
    """The shortest of as many calls as fit the budget in seconds, and the last result."""
    times = []
    while len(times) < most and sum(times) < budget:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_memory():
    """This process's, in MiB. For Linux."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def machine():
    """The hardware and the versions that the figures belong to."""
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "pandas"))
    processor = found[1] if found else platform.processor()
    return (
        f"{os.cpu_count()} cores of an {processor}, Python {platform.python_version()}, {packages}"
    )


def seconds(value):
    return f"{value:,.0f} s" if value >= 100 else f"{value:.3g} s"


def markdown(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def publish(name, text, page="performance.md"):
    """Replace what stands between the markers of that name in a page of docs/evidence."""
    page = EVIDENCE / page
    pattern = rf"(?<=<!-- {name} -->\n).*?(?=<!-- /{name} -->)"
    page.write_text(re.sub(pattern, lambda _: text + "\n", page.read_text(), flags=re.DOTALL))
