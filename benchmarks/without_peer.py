"""Time and memory of the work that has no peer."""

import tempfile

import numpy as np
import pandas as pd
from common import best_time, cohort_data, markdown, seconds
from isolated import in_library, on_command_line
from tenfold import MODELS

import survmark as sm


def analysis(n, name, scores, **options):
    data = cohort_data(n, 5)
    function = getattr(sm, name)
    return lambda: function(sm.Cohort(data, time="time", event="event"), scores, 1, **options)


def kidney_trial(_):
    cohort = sm.Cohort(sm.load_dataset("kidney_simulated"), time="time", event="esrd")
    marker = sm.Marker("egfr", "lower")
    return lambda: sm.covariate_roc(cohort, marker, [12, 24, 36, 48], covariates="bp + drug", rng=1)


def evaluation(n, **options):
    return in_library(
        analysis, [n], "evaluate", MODELS, thresholds=[0.1, 0.2, 0.5], rng=1, **options
    )


def hospital_export(n):
    """Identifiers, dates, words, gaps and a detection limit."""
    rng = np.random.default_rng(0)
    crp = pd.Series(rng.lognormal(2, 1, n).round(1))
    return (
        cohort_data(n, 1)
        .round(4)
        .assign(
            id=[f"P{number:07}" for number in rng.permutation(n)],
            admitted=np.datetime64("2005-01-01") + rng.integers(0, 5000, n),
            centre=rng.choice(["St Mary", "General Hospital", "Zürich"], n),
            stage=rng.choice(["I", "II", "III", "NA"], n),
            albumin=np.where(rng.random(n) < 0.2, np.nan, rng.normal(3.5, 0.4, n).round(1)),
            crp=crp.astype(str).mask(crp < 2, "<2"),
        )
    )


def reading(table):
    with tempfile.NamedTemporaryFile(suffix=".csv") as file:
        table.to_csv(file.name, index=False)
        ours, theirs = (
            best_time(lambda read=read: read(file.name), most=3)[0]
            for read in (sm.read_table, pd.read_csv)
        )
    return f"{seconds(ours)}, {ours / theirs:.2f} times `pandas.read_csv`"


def lines():
    """Each piece of work, and its figure."""
    took = min(on_command_line("--help")[0] for _ in range(5))
    yield "`survmark --help`", seconds(took)
    yield "`read_table`, 1,000,000 rows of 12 numbers", reading(cohort_data(10**6, 10).round(4))
    yield "The same of a hospital's mixed columns", reading(hospital_export(10**6))
    yield "The same of 500 rows and 20,000 markers", reading(cohort_data(500, 20_000).round(3))

    default, ipcw, nne = (
        in_library(analysis, [10**6], "roc", "x1", method=method, inference="none")[0]
        for method in ("completed", "ipcw", "nne")
    )
    figure = f"{seconds(default)}, {default / ipcw:.2f} times `ipcw`'s"
    yield "Default AUC at n = 1,000,000", figure
    yield "One `nne` AUC at n = 1,000,000", seconds(nne)

    took = in_library(kidney_trial, [1094])[0]
    work = "Covariate-specific ROC, n = 1,094, 6 profiles x 4 horizons, 1,000 resamples"
    yield work, seconds(took)
    took = on_command_line("reproduce")[0]
    work = "`survmark reproduce`: row B, and 2,000 more data sets on hazard scales"
    yield work, seconds(took)
    took = in_library(analysis, [1125], "evaluate", sm.AutoCox("x1 + x2 + x3 + x4 + x5"), rng=1)[0]
    yield "`evaluate` of `AutoCox`, 5 variables, n = 1,125", seconds(took)

    few, many = (evaluation(1125, n_resamples=count)[1] for count in (1000, 10_000))
    stored = 9000 * len(analysis(300, "evaluate", MODELS, thresholds=[0.1, 0.2, 0.5])().table())
    yield (
        "From 1,000 to 10,000 resamples (`evaluate`, n = 1,125)",
        f"{many - few:.0f} MiB more; the stored estimates are {8 * stored / 2**20:.0f} MiB",
    )
    for n, count in ((1125, 2000), (100_000, 100)):
        one, two = (evaluation(n, n_resamples=count, n_jobs=j)[0] for j in (1, 2))
        yield f"Two threads against one (`evaluate`, n = {n:,})", f"{one / two:.2f}x"


def table():
    rows = []
    for line in lines():
        rows.append(line)
        print(*line, sep="\t", flush=True)
    return markdown(["Work", "Measured"], rows)
