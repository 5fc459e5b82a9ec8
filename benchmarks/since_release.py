"""The same work by this code and by the first release, each in a process of its own.

As a script, it does one job with whichever survmark is on the path, and prints its seconds.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from common import best_time, cohort_data, markdown, peak_memory, seconds
from isolated import on_command_line

RELEASE = "8f95fec"
ROOT = Path(__file__).parent.parent


def evaluate(n, n_terms, horizons=2, **options):
    """A call that compares the model of all the terms with that of all but the last."""
    import survmark as sm

    data = cohort_data(n, n_terms).assign(group=np.arange(n) % 4)
    terms = list(data.columns[2:-1])
    models = {"old": sm.Cox(" + ".join(terms[:-1])), "new": sm.Cox(" + ".join(terms))}

    def call(n_resamples=100):
        cohort = sm.Cohort(data, time="time", event="event")
        sm.evaluate(cohort, models, horizons, n_resamples=n_resamples, rng=1, **options).table()

    call(2)
    return call


def thousand_resamples(n, few, more):
    """On the straight line through the times of two smaller numbers of resamples."""
    call = evaluate(n, 10, horizons=1, thresholds=[0.1, 0.2, 0.5])
    short, long = (best_time(lambda k=k: call(k), most=2)[0] for k in (few, more))
    return short + (long - short) * (1000 - few) / (more - few)


JOBS = {
    "`evaluate`, n = 100,000, 9 and 10 terms, 1,000 resamples (from 20 and 120)": (
        lambda: thousand_resamples(100_000, 20, 120)
    ),
    "The same at n = 500,000 (from 4 and 24)": lambda: thousand_resamples(500_000, 4, 24),
    "`evaluate`, n = 10,000, 2 and 3 terms, 100 resamples": (
        lambda: best_time(evaluate(10_000, 3))[0]
    ),
    "The same with 50 horizons": lambda: best_time(evaluate(10_000, 3, np.linspace(0.5, 5, 50)))[0],
    "The same with 4 subgroups": lambda: best_time(evaluate(10_000, 3, by="group"))[0],
}


def figures(source):
    """Each job's seconds and peak MiB with the package in that folder."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": folder}
        for name in ("The demo on its very first run, which compiles", "The demo again"):
            yield name, on_command_line("demo", "--out", f"{folder}/demo", **environment)
        for name in JOBS:
            command = [sys.executable, __file__, name]
            printed = subprocess.check_output(command, env=os.environ | environment)
            yield name, tuple(map(float, printed.split()))


def table():
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        both = zip(figures(Path(folder, "src")), figures(ROOT / "src"), strict=True)
        for (name, (then, _)), (_, (now, memory)) in both:
            rows.append([name, seconds(then), seconds(now), f"{then / now:.1f}x", f"{memory:,.0f}"])
            print(*rows[-1], sep="\t", flush=True)
    return markdown(["Work", "0.1.0", "Now", "Ratio", "Peak MiB now"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(JOBS[sys.argv[1]](), peak_memory())
