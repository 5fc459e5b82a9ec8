"""Every analysis, method, model and validation, at three sizes, and on awkward data."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import cohort_data, markdown, seconds
from isolated import in_library, on_command_line

import survmark as sm

SIZES = (300, 10_000, 1_000_000)
FORMULA = "x1 + x2 + x3"
TWO = {"old": sm.Cox("x1 + x2"), "new": sm.Cox(FORMULA)}
FIFTY = sm.Cox(" + ".join(f"x{j}" for j in range(1, 51)))
FIVE_MARKERS = [f"x{j}" for j in range(1, 6)]


def resamples(n):
    return 100 if n < 100_000 else 4


def table_of(n, kind=""):
    data, rng = cohort_data(n, 50 if kind == "wide" else 5, seed=1), np.random.default_rng(2)
    data["centre"] = pd.Categorical.from_codes(rng.integers(0, 4, n), list("abcd"))
    if kind == "ties":
        data = data.round(dict.fromkeys(FIVE_MARKERS, 0)).assign(time=np.ceil(data["time"] * 2) / 2)
    if kind == "censored":
        data["event"] *= rng.random(n) < 0.05 / data["event"].mean()
    if kind == "gaps":
        data["x3"] = data["x3"].mask(rng.random(n) < 0.2)
    if kind == "competing":
        data["event"] *= rng.integers(1, 3, n)
    return data.assign(w=rng.uniform(0.2, 3, n)) if kind == "weights" else data


def job(n, name, scores, kind="", horizons=2, **options):
    data = table_of(n, kind)
    outcome = {"competing_values": 2} if kind == "competing" else {}
    outcome |= {"weights": "w"} if kind == "weights" else {}

    def call():
        cohort = sm.Cohort(data, time="time", event="event", event_values=1, **outcome)
        if name == "diagnose":
            return sm.diagnose(scores, cohort)
        return getattr(sm, name)(
            cohort, scores, horizons, n_resamples=resamples(n), rng=1, **options
        )

    return call


def row(name, scores, **options):
    return (name, scores), options


JOBS = {
    "`roc`, `completed`": row("roc", "x1"),
    "`roc`, `conditional`": row("roc", "x1", method="conditional"),
    "`roc`, `ipcw`": row("roc", "x1", method="ipcw"),
    "`roc`, `ipcw` with a censoring model": row("roc", "x1", method="ipcw", censoring="x1 + x2"),
    "`roc`, `nne`, no resamples": row("roc", "x1", method="nne", inference="none"),
    "`roc`, `km`, no resamples": row("roc", "x1", method="km", inference="none"),
    "`roc`, incident `rank`": row("roc", "x1", definition="incident/dynamic"),
    "`roc`, incident `cox`": row("roc", "x1", definition="incident/dynamic", method="cox"),
    "`roc`, incident/static": row("roc", "x1", definition="incident/static", static_time=4),
    "`covariate_roc`": row("covariate_roc", "x1", covariates="x2 + centre"),
    "`covariate_roc`, Cox": row("covariate_roc", "x1", covariates="x2 + centre", model="cox"),
    "`reclassification`": row("reclassification", TWO, thresholds=[0.1, 0.2, 0.5]),
    "`concordance`": row("concordance", TWO),
    "`brier`": row("brier", TWO),
    "`calibration`": row("calibration", TWO),
    "`net_benefit`": row("net_benefit", TWO),
    "`screen`, 5 markers": row("screen", FIVE_MARKERS),
    "`screen`, 3 markers, adjusted": row("screen", FIVE_MARKERS[2:], adjust_for="x1 + x2"),
    "`diagnose`": row("diagnose", TWO["new"]),
    "`roc` of `Cox`": row("roc", TWO["new"]),
    "`roc` of `Cox`, strata": row("roc", sm.Cox(FORMULA, strata="centre")),
    "`roc` of `Cox`, intervals of time": row("roc", sm.Cox(FORMULA, time_varying={"x1": [1]})),
    "`roc` of `Cox`, log time": row("roc", sm.Cox(FORMULA, time_varying={"x1": "log"})),
    "`roc` of `AutoCox`": row("roc", sm.AutoCox(FORMULA)),
    "`roc` of `AdditiveHazards`": row("roc", sm.AdditiveHazards(FORMULA)),
    "`roc` of `ProportionalOdds`": row("roc", sm.ProportionalOdds(FORMULA)),
    "`roc` of `AFT`": row("roc", sm.AFT(FORMULA)),
    "`roc` of `FineGray`": row("roc", sm.FineGray(FORMULA), kind="competing"),
    "`roc` of `Cox`, `cv`": row("roc", TWO["new"], validation="cv"),
    "`roc` of `Cox`, `jackknife`": row("roc", TWO["new"], validation="jackknife"),
    "`evaluate`": row("evaluate", TWO),
    "`evaluate`, heavy ties": row("evaluate", TWO, kind="ties"),
    "`evaluate`, 95% censored": row("evaluate", TWO, kind="censored"),
    "`evaluate`, competing risks": row("evaluate", TWO, kind="competing"),
    "`evaluate`, sampling weights": row("evaluate", TWO, kind="weights"),
    "`evaluate`, 4 subgroups": row("evaluate", TWO, by="centre"),
    "`evaluate`, 20% gaps in a term, 5 imputations": row(
        "evaluate", TWO, kind="gaps", impute=sm.Impute(m=5)
    ),
    "`evaluate`, 50 terms": row("evaluate", FIFTY, kind="wide"),
    "`evaluate`, 50 horizons": row("evaluate", TWO["new"], horizons=np.linspace(0.5, 5, 50)),
}
COMMANDS = {
    "evaluate": "{data} {outcome} --model old=x1+x2 --model new=x1+x2+x3 --thresholds 0.2 {run}",
    "covariate-roc": "{data} {outcome} --marker x1 --covariates x2+centre {run}",
    "screen": "{data} {outcome} {run}",
    "fit": "{data} --time time --event event --model x1+x2+x3 --out {folder}/model.json",
    "predict": "{folder}/model.json {data} --horizon 2 --out {folder}/risks.csv",
}


def command_figures():
    """For each command: seconds at each size, from a CSV file to the report, and the peak MiB."""
    figures = {name: [] for name in COMMANDS}
    for n in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            table_of(n).round(5).to_csv(data := Path(folder, "cohort.csv"), index=False)
            for name, template in COMMANDS.items():
                arguments = template.format(
                    data=data,
                    folder=folder,
                    outcome="--time time --event event --horizon 2",
                    run=f"--resamples {resamples(n)} --out {folder}/{name}",
                )
                figures[name].append(on_command_line(name, *arguments.split()))
    for name, runs in figures.items():
        yield f"`survmark {name}`", (*(took for took, _ in runs), runs[-1][1])


def figures():
    for name, (arguments, options) in JOBS.items():
        yield name, in_library(job, SIZES, *arguments, **options)
    yield from command_figures()


def table():
    rows = []
    for name, (*times, memory) in figures():
        rows.append([name, *map(seconds, times), f"{memory:,.0f}"])
        print(*rows[-1], sep="\t", flush=True)
    return markdown(["Work", *(f"n = {n:,}" for n in SIZES), "Peak MiB"], rows)
