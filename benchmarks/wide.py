"""Every analysis, method, model, command and step of the app, on small, long and wide tables."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_time, cohort_data, markdown, seconds
from isolated import in_library, on_command_line, with_peak

import survmark as sm

SIZES = (300, 200_000)
WIDE = (500, 5000)  # rows and markers
FORMULA = "x1 + x2 + x3"
TWO = {"old": sm.Cox("x1 + x2"), "new": sm.Cox(FORMULA)}
FIFTY = sm.Cox(" + ".join(f"x{j}" for j in range(1, 51)))
FIVE_MARKERS = [f"x{j}" for j in range(1, 6)]
PAPER = sm.Published("0.5 * x1 + 0.5 * x2 + 0.4 * x3", {2: 0.8})
OUTCOMES = {
    "competing": {"competing_values": 2},
    "weights": {"weights": "w"},
    "clusters": {"cluster": "family"},
    "entry": {"entry": "enrolled"},
}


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
    if kind == "clusters":
        data["family"] = rng.integers(0, n // 3, n)
    if kind == "entry":
        data["enrolled"] = data["time"] * rng.random(n) * (rng.random(n) < 0.5)
    return data.assign(w=rng.uniform(0.2, 3, n)) if kind == "weights" else data


def visits_of(data):
    """The marker x1 at times 0, 1 and 2, while follow-up lasts."""
    noise = np.random.default_rng(3).normal(0, 0.3, (3, len(data)))
    visits = [data.assign(id=data.index, day=day, x1=data["x1"] + noise[day]) for day in range(3)]
    return pd.concat(visits).query("day < time")[["id", "day", "x1"]]


def job(n, name, scores, kind="", horizons=2, **options):
    data = table_of(n, kind)
    options |= {"n_resamples": resamples(n), "rng": 1}
    if name == "landmarks":
        options |= {"visits": visits_of(data), "id": "id", "time": "day"}
        data = data.drop(columns="x1").assign(id=data.index)

    def call():
        cohort = sm.Cohort(
            data, time="time", event="event", event_values=1, **OUTCOMES.get(kind, {})
        )
        if name == "diagnose":
            return sm.diagnose(scores, cohort)
        if name == "fit":
            return scores.fit(cohort)
        if name != "save":
            return getattr(sm, name)(cohort, scores, horizons, **options)
        with tempfile.TemporaryDirectory() as folder:
            return sm.evaluate(cohort, scores, horizons, **options).save(folder)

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
    "`roc` of `Published`": row("roc", PAPER),
    "`roc` of `Updated`": row("roc", sm.Updated(PAPER, how="slope", add="x4")),
    "`roc` of `MaxAuc`": row("roc", sm.MaxAuc(FORMULA, 2)),
    "One tuned fit of `LassoCox`, 5 markers": row("fit", sm.LassoCox("centre", "x*")),
    "The same as ridge": row("fit", sm.LassoCox("centre", "x*", l1_ratio=0)),
    "`landmarks`, three of them": row("landmarks", TWO["new"], at=[0, 1, 2]),
    "`roc` of `Cox`, `cv`": row("roc", TWO["new"], validation="cv"),
    "`roc` of `Cox`, `jackknife`": row("roc", TWO["new"], validation="jackknife"),
    "`evaluate`": row("evaluate", TWO),
    "`evaluate`, heavy ties": row("evaluate", TWO, kind="ties"),
    "`evaluate`, 95% censored": row("evaluate", TWO, kind="censored"),
    "`evaluate`, competing risks": row("evaluate", TWO, kind="competing"),
    "`evaluate`, sampling weights": row("evaluate", TWO, kind="weights"),
    "`evaluate`, clusters of three": row("evaluate", TWO, kind="clusters"),
    "`evaluate`, late entry": row("evaluate", TWO, kind="entry"),
    "`evaluate`, 4 held-out centres": row(
        "evaluate", TWO, validation="jackknife", leave_out="centre"
    ),
    "`evaluate` and `save`": row("save", TWO),
    "`evaluate`, 4 subgroups": row("evaluate", TWO, by="centre"),
    "`evaluate`, 20% gaps in a term, 5 imputations": row(
        "evaluate", TWO, kind="gaps", impute=sm.Impute(m=5)
    ),
    "`evaluate`, 50 terms": row("evaluate", FIFTY, kind="wide"),
    "`evaluate`, 50 horizons": row("evaluate", TWO["new"], horizons=np.linspace(0.5, 5, 50)),
}
COMMANDS = {
    "`check`": "check {data}",
    "`evaluate`": "evaluate {study} --model old=x1+x2 --model new=x1+x2+x3 --thresholds 0.2",
    "`run` of that": "run {folder}/results/analysis.toml --out {folder}/again",
    "`covariate-roc`": "covariate-roc {study} --marker x1 --covariates x2+centre",
    "`screen`": "screen {study} --markers x*",
    "`landmarks`": "landmarks {study} --visits {folder}/visits.csv --id id --visit-time day "
    "--at 0,1,2 --model latest+x2",
    "`fit`, with the bedside forms": "fit {cohort} --model x1+x2+x3 --horizon 2 --points --out "
    "{folder}/model.json --calculator {folder}/risk.html --nomogram {folder}/nomogram.svg",
    "`predict`": "predict {folder}/model.json {data} --horizon 2 --out {folder}/risks.csv",
    "`case-cohort-weights`": "case-cohort-weights {cohort} --subcohort drawn --out {folder}/w.csv",
}
WITHOUT_DATA = "sample-size --auc 0.75 --event-risk 0.2 --coefficients 10"
EDITS = [
    ("set_option", "time", "time"),
    ("set_option", "event", "event"),
    ("set_role", "x1", "known"),
    ("set_role", "x2", "known"),
    ("set_role", "x3", "new"),
    ("add_horizon", "1"),
    ("set_label", "x3", "Marker"),
    ("set_option", "by", "centre"),
]


def write_tables(folder, n, n_markers=5):
    """cohort.csv and visits.csv, as a user has them."""
    data = cohort_data(n, n_markers, seed=1).round(5)
    drawn = np.random.default_rng(4).random(n) < 0.3
    more = pd.DataFrame({"centre": table_of(n)["centre"], "id": data.index, "drawn": 1 * drawn})
    pd.concat([data, more], axis=1).to_csv(Path(folder, "cohort.csv"), index=False)
    visits = visits_of(data[["time", "x1"]]).rename(columns={"x1": "latest"})
    visits.round(5).to_csv(Path(folder, "visits.csv"), index=False)


def command_line(template, folder, n):
    cohort = f"{folder}/cohort.csv --time time --event event"
    study = f"{cohort} --horizon 2 --resamples {resamples(n)} --out {folder}/results"
    return template.format(
        study=study, cohort=cohort, data=cohort.split()[0], folder=folder
    ).split()


def app_steps(folder):
    """The seconds to open the table, and of the slowest edit and the slowest drawing of a step."""
    from survmark.app import fields, page, tab, workspace

    def clock(function, *arguments):
        return best_time(lambda: function(*arguments), most=1)[0]

    with tempfile.TemporaryDirectory() as own:
        shown = tab.Tab(workspace.Workspace(Path(own)), "data")
        shown.act("example", "pbc")  # loads the code
        upload = Path(shutil.copy(Path(folder, "cohort.csv"), own))
        opening = clock(shown.drop, [("cohort.csv", upload)])
        edit = max(clock(shown.act, *edit) for edit in EDITS)
        assert shown.workspace.refusal is None, shown.workspace.refusal
        tabs = (tab.Tab(shown.workspace, step) for step in fields.STEPS)
        return opening, edit, max(clock(page.to_html, one) for one in tabs)


def whole_runs(n, n_markers=5):
    """By name, the seconds and the peak MiB of each command and step of the app."""
    with tempfile.TemporaryDirectory() as folder:
        write_tables(folder, n, n_markers)
        runs = {
            f"Command: {name}": on_command_line(*command_line(template, folder, n))
            for name, template in COMMANDS.items()
        }
        *times, memory = with_peak(app_steps, folder)
    steps = ("opening the table", "the slowest edit", "the slowest step to draw")
    return runs | {f"App: {s}": (took, memory) for s, took in zip(steps, times, strict=True)}


def figures():
    for name, (arguments, options) in JOBS.items():
        small, long, memory = in_library(job, SIZES, *arguments, **options)
        yield name, (small, long, None, memory)
    small, long, wide = *map(whole_runs, SIZES), whole_runs(*WIDE)
    for name in small:
        yield name, (small[name][0], long[name][0], wide[name][0], long[name][1])
    took, memory = on_command_line(*WITHOUT_DATA.split())
    yield "Command: `sample-size`, which has no data", (took, None, None, memory)


def table():
    rows = []
    for name, (*times, memory) in figures():
        rows.append([name, *(seconds(took) if took else "" for took in times), f"{memory:,.0f}"])
        print(*rows[-1], sep="\t", flush=True)
    sizes = [*(f"n = {n:,}" for n in SIZES), "n = {:,}, {:,} columns".format(*WIDE)]
    return markdown(["Work", *sizes, "Peak MiB"], rows)
