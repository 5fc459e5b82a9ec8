"""The checks' false alarms and their cost, for docs/evidence/checks.md.

Usage: python benchmarks/checks.py [r] [laboratory] [speed]
The first part needs Rscript on the PATH, with the packages survival and KMsurv.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import cohort_data, machine, markdown, publish

import survmark as sm
from survmark.data.checks import column_problems

EXPORT = """
for (package in c("survival", "KMsurv")) {
  found <- new.env()
  files <- unique(sub(".*[(](.*)[)]", "\\\\1", data(package = package)$results[, "Item"]))
  data(list = files, package = package, envir = found)
  for (name in ls(found)) if (is.data.frame(found[[name]]))
    write.csv(found[[name]], paste0(package, "--", name, ".csv"), row.names = FALSE)
}
"""
# From each data set's help page: why a patient has several rows.
REASONS = {
    "A row for each recurrence, or interval up to one": (
        "bladder bladder1 bladder2 cgd kidney rats2 rhDNase valveSeat"
    ),
    "A row for each endpoint": "colon mgus1 nafld3 udca2",
    "A row for each visit or test": "nafld2 pbcseq",
    "A row before and a row after the transplant": "heart jasa1",
    "A row for each eye, graft or twin": "diabetic retinopathy allograft twins",
}
SHAPES = [
    (7, 1.2, 99),
    (20, 0.6, 99),
    (7, 1.2, 999),
    (55, 1.0, 999),
    (150, 1.0, 999),
    (270, 0.35, 999),
]
PLANTED = (0, 1, 3, 13)


def r_data_sets():
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        Path(folder, "export.R").write_text(EXPORT)
        subprocess.run(["Rscript", "export.R"], cwd=folder, check=True)
        found = {f.stem: sm.check(f).table() for f in sorted(Path(folder).glob("*.csv"))}
    lines = {}
    for stem, table in found.items():
        name = stem.partition("--")[2]
        for column, problem in table[["column", "problem"]].to_numpy():
            known = (why for why, names in REASONS.items() if name in names.split())
            why = next(known, None) if problem.startswith("repeats") else None
            lines.setdefault(why or f"UNEXPLAINED: {column} {problem}", []).append(
                f"`{stem.replace('--', '::')}`"
            )
    n_survival = sum(stem.startswith("survival") for stem in found)
    return (
        f"Over every column of the {n_survival} data frames in `survival` and the "
        f"{len(found) - n_survival} in `KMsurv`, `check` finds "
        f"{sum(map(len, found.values()))} problems. Each is a repeated identifier:\n\n"
    ) + markdown(["Why it is real", "Data sets"], [[k, ", ".join(v)] for k, v in lines.items()])


def laboratory(n_columns=200):
    rng, lines = np.random.default_rng(1), []
    for median, sd, code in SHAPES:
        shares = []
        for n in (50, 400, 5000):
            values = np.ceil(rng.lognormal(np.log(median), sd, (n, n_columns)))
            counts = []
            for planted in PLANTED:
                values[:planted] = code
                frame = pd.DataFrame(values).rename(columns=str)
                counts.append(np.mean([bool(column_problems(frame, name)) for name in frame]))
            shares.append(", ".join(f"{count:.0%}" for count in counts))
        lines.append([median, sd, code, *shares])
    planted = ", ".join(map(str, PLANTED))
    header = ["Median", "SD of the log", "Code", f"n = 50: {planted} planted", "400", "5,000"]
    return markdown(header, lines)


def cpu_time(call, repeats=5):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def speed(n=1_000_000):
    rng = np.random.default_rng(1)
    data = cohort_data(n, 6).round(3)
    data["age"], data["sex"] = rng.integers(20, 90, n), rng.choice(["Female", "Male"], n)
    data["crp"] = np.ceil(rng.lognormal(3, 1.2, n))
    used = [name for name in data if name not in ("time", "event")]
    identifiers = {
        "Rising numbers": np.arange(n),
        "Shuffled text": [f"P{k:07}" for k in rng.permutation(n)],
        "None": None,
    }
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        for kind, values in identifiers.items():
            path = Path(folder, "cohort.csv")
            (data if values is None else data.assign(patient_id=values)).to_csv(path, index=False)
            table = sm.read_table(path)
            outcome = {"time": "time", "event": "event"}
            reading = cpu_time(lambda path=path: sm.read_table(path), 3)
            plain = cpu_time(lambda t=table, o=outcome: sm.Cohort.simulated(t, **o))
            guarded = cpu_time(lambda t=table, o=outcome: sm.Cohort(t, **o).guard(used)) - plain
            whole = cpu_time(lambda t=table: sm.check(t), 3)
            costs = (f"{cost:.3f} s ({cost / reading:.0%})" for cost in (guarded, whole))
            lines.append([kind, f"{reading:.2f} s", *costs])
    header = ["Identifier", "Reading", "The checks of an analysis", "`check`"]
    return (
        f"CPU time for a CSV file of {n:,} rows and {data.shape[1]} columns besides the "
        f"identifier, all of them used, on {machine()}:\n\n{markdown(header, lines)}"
    )


if __name__ == "__main__":
    parts = {"r": r_data_sets, "laboratory": laboratory, "speed": speed}
    for part in sys.argv[1:] or parts:
        print(text := parts[part]())
        publish(part, text, "checks.md")
