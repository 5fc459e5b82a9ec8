"""survmark beside the fastest peer found for each job, with both answers checked."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from common import best_time, cohort_data, markdown, seconds

import survmark as sm

HERE = Path(__file__).parent
FIVE = [1, 2, 3, 4, 5]
SAMPLED_DATA_SETS = 8  # of the paper's 2,000, for the peer
R_PACKAGES = ("survival", "riskregression", "survivalroc", "jsonlite", "mice", "rms")


def install_peers(folder):
    """R and its packages from conda-forge, and the Python peers in an environment of their own."""
    if not (folder / "r/bin/Rscript").exists():
        conda = next(filter(shutil.which, ["micromamba", "mamba", "conda"]), None)
        if conda is None:
            sys.exit("Installing R needs micromamba, mamba or conda on the PATH.")
        packages = [f"r-{name}" for name in R_PACKAGES]
        create = [conda, "create", "-y", "-p", folder / "r", "-c", "conda-forge"]
        subprocess.run([*create, *packages], check=True)
    if not any(folder.glob("py/lib/*/site-packages/sksurv")):
        subprocess.run([sys.executable, "-m", "venv", folder / "py"], check=True)
        pip = [folder / "py/bin/pip", "install", "-q"]
        subprocess.run([*pip, "scikit-survival", "survival"], check=True)


def cohort(data):
    return sm.Cohort(data, time="time", event="event")


def numbers(result, *columns):
    return result.table()[list(columns)].to_numpy().T.ravel()


def case_study(data):
    scores = {"marker": "x1", "old": sm.Cox("x2 + x3"), "new": sm.Cox("x1 + x2 + x3")}
    table = sm.roc(cohort(data), scores, 1, method="nne", rng=1).table()
    return np.r_[table["estimate"][:3], table["se"][:3]]


def paper_data_sets():
    """Some data sets from each setting of French et al., with the optimal term as a column."""
    rng, parts = np.random.default_rng(0), []
    for k in range(SAMPLED_DATA_SETS):
        x, z = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], 300).T
        term, rate = (x * x, 0.392) if k % 2 else (x * z, 0.230)
        event = rng.exponential(np.exp(-(x + z) * (1 if k % 2 else 0.5) - 1.5 * term))
        end = rng.exponential(1 / rate, 300)
        outcome = {"time": np.minimum(event, end), "event": 1.0 * (event <= end)}
        parts.append(pd.DataFrame(outcome | {"z": z, "x": x, "term": term}))
    return pd.concat(parts)


def paper_simulation():
    settings = {"x + 1.5*x^2 + z": "x + x^2 + z", "0.5*x + 0.5*z + 1.5*x*z": "x * z"}
    options = {"measures": ["auc", "nri"], "method": "nne", "thresholds": 0.5, "rng": 1}
    options["estimators"] = "classical"
    for truth, optimal in settings.items():
        scenario = sm.Scenario(truth, correlation=0.3, censoring=0.2)
        scores = {"z": sm.Cox("z"), "linear": sm.Cox("x + z"), "optimal": sm.Cox(optimal)}
        sm.simulate(scenario, scores, 0.25, n=300, n_resamples=200, **options).table()


def paper_aucs(data):
    scores = {"z": "z", "linear": sm.Cox("z + x"), "optimal": sm.Cox("z + x + term")}
    parts = (data.iloc[start : start + 300] for start in range(0, len(data), 300))
    results = (sm.roc(cohort(part), scores, 0.25, method="nne", inference="none") for part in parts)
    return np.concatenate([numbers(result, "estimate")[:3] for result in results])


def auc(data, horizons, method):
    return numbers(
        sm.roc(cohort(data), "x1", horizons, method=method, inference="none"), "estimate"
    )


def auc_with_errors(data):
    result = sm.roc(cohort(data), ["x1", "x2"], FIVE, method="ipcw", inference="influence")
    return numbers(result, "estimate", "se")


def cox_fit(data):
    return sm.Cox(" + ".join(data.columns[2:])).fit(cohort(data)).table()["estimate"]


def aged_data(n, p):
    """In years, with ages from 40 to 70 at baseline in the last column."""
    return cohort_data(n, p).assign(age=np.random.default_rng(1).uniform(40, 70, n))


def cox_fit_on_age(data):
    in_years = sm.Cohort(data, time="time", event="event", time_unit="years")
    model = sm.Cox(" + ".join(data.columns[2:-1]), time_scale="age")
    return model.fit(in_years).table()["estimate"]


def harrell(data):
    result = sm.concordance(cohort(data), "x1", method="harrell", inference="influence")
    return numbers(result, "estimate", "se")


def screen(data):
    markers = data.columns[2:]
    table = sm.screen(cohort(data), markers, 1, method="ipcw", inference="none").table()
    return table.set_index("score")["estimate"][markers]


def demo_data():
    return pbc_with_gaps().iloc[:, :6]


def demo(_):
    """The whole command. The answer is each model's `ipcw` AUC, and the likelihood ratio."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "survmark", "demo", "--out", folder]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        table = pd.read_csv(Path(folder, "estimates.csv")).query("validation == 'apparent'")
    wanted = "(measure == 'auc' and method == 'ipcw') or measure == 'likelihood_ratio'"
    return table.query(wanted)["estimate"]


def pbc_with_gaps():
    data = sm.load_dataset("pbc").assign(event=lambda pbc: 1.0 * (pbc["status"] > 0))
    logarithms = {name: np.log2(data[name]) for name in ("bili", "copper", "chol")}
    return data[["time", "event", "age", "edema", "albumin"]].assign(**logarithms).astype(float)


def imputed(data):
    known = "age + edema + albumin + bili"
    scores = {"old": sm.Cox(known), "new": sm.Cox(f"{known} + copper + chol")}
    study = sm.evaluate(cohort(data), scores, 1826, impute=True, rng=1)
    study.table()
    return study.models["new"].table()["estimate"]


def pbc_visits():
    data = sm.load_dataset("pbcseq")
    data = data.assign(time=data["futime"], event=data["status"] > 0, bili=np.log2(data["bili"]))
    return data[["time", "event", "id", "day", "age", "bili", "albumin"]].astype(float)


def at_landmarks(data, **keywords):
    first = sm.Cohort(data, time="time", event="event", where="day == 0")
    model = {"model": sm.Cox("age + bili + albumin", until=1095)}
    how = {"visits": data, "id": "id", "time": "day", "at": 365 * np.arange(6), "rng": 1}
    table = sm.landmarks(first, model, 1095, **how, **keywords).table()
    return table.query("score == 'model' and measure == 'auc'")["estimate"]


@dataclass
class Row:
    work: str
    peer: str
    data: Callable
    ours: Callable
    tolerance: float = 1e-6
    timed: Callable | None = None
    """What is timed, where the peer does only a sample of it."""
    peer_scale: float = 1.0
    checked_rows: int | None = None
    """Check the answers on this many rows, where the peer is wrong on them all."""


R_NNE = "R `coxph.fit` with `survivalROC.C`"
ROWS = {
    "A": Row(
        "The paper's case study: n = 1,125, a marker and two Cox models, `nne`, 1,000 resamples",
        R_NNE, lambda: cohort_data(1125, 3), case_study, 0.005,
    ),
    "B": Row(
        "The paper's simulation: 2,000 data sets x 200 resamples; ours with NRI, the peer without",
        f"the same, scaled up from {SAMPLED_DATA_SETS} data sets", paper_data_sets, paper_aucs,
        0.01, paper_simulation, 2000 / SAMPLED_DATA_SETS,
    ),
    "C": Row(
        "One `nne` AUC, n = 10,000", "`survivalROC.C`", lambda: cohort_data(10_000, 1),
        lambda data: auc(data, 1, "nne"), 0.005,
    ),
    "D": Row(
        "`ipcw` AUC with standard errors and differences, 2 markers x 5 horizons, n = 100,000",
        "`riskRegression::Score`", lambda: cohort_data(100_000, 2), auc_with_errors,
        checked_rows=40_000,
    ),
    "E": Row(
        "`ipcw` AUC alone, 5 horizons, n = 100,000", "Rust `survival`",
        lambda: cohort_data(100_000, 1), lambda data: auc(data, FIVE, "ipcw"),
    ),
    "F": Row(
        "The same, n = 1,000,000", "scikit-survival", lambda: cohort_data(1_000_000, 1),
        lambda data: auc(data, FIVE, "ipcw"),
    ),
    "G": Row(
        "Cox fit, n = 1,000,000, 10 terms", "R `coxph.fit`",
        lambda: cohort_data(1_000_000, 10), cox_fit,
    ),
    "H": Row(
        "Harrell's C with its standard error, n = 1,000,000", "R `concordancefit`",
        lambda: cohort_data(1_000_000, 1), harrell,
    ),
    "I": Row(
        "Screen of 20,000 markers, n = 1,000, AUC alone", "a loop over scikit-survival",
        lambda: cohort_data(1000, 20_000), screen, 1e-4,
    ),
    "J": Row(
        "`survmark demo` as a whole command, report included",
        "`rms::validate` and `calibrate` of both models, and `Score` with `bootcv`; scaled up from "
        "100 resamples", demo_data, demo, 1e-4, peer_scale=10,
    ),
    "K": Row(
        "`evaluate(impute=True)` on `pbc`, adding copper and cholesterol, 1,000 resamples",
        "`mice` twice in each resample with `coxph`, for coefficients only; scaled up from 100",
        pbc_with_gaps, imputed, 0.1, peer_scale=10,
    ),
    "N": Row(
        "Six landmarks of `pbcseq`, 1,000 refitted resamples; ours validated, and with the twin",
        "`coxph` and `Score`, scaled up from 10", pbc_visits,
        lambda data: at_landmarks(data, estimators="classical", inference="none"),
        timed=lambda: at_landmarks(pbc_visits()), peer_scale=100,
    ),
    "O": Row(
        "Cox fit with entry times, n = 1,000,000, 10 terms", "R `agreg.fit`",
        lambda: aged_data(1_000_000, 10), cox_fit_on_age,
    ),
}  # fmt: skip


def run_peer(name, data, peers):
    program = [peers / "r/bin/Rscript", HERE / "peer.R"]
    if name in "EFI":
        program = [peers / "py/bin/python", HERE / "peer.py"]
    with tempfile.NamedTemporaryFile() as file:
        data.to_numpy().T.tofile(file.name)
        command = [*program, name, file.name, str(data.shape[1])]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def measure(name, peers):
    row = ROWS[name]
    data = row.data()
    checked = data.iloc[: row.checked_rows]
    answer = row.ours(checked)  # also warms up
    ours, _ = best_time(row.timed or (lambda: row.ours(data)))
    peer = run_peer(name, data, peers)
    expected = run_peer(name, checked, peers) if row.checked_rows else peer
    gap = np.abs(np.asarray(answer) - expected["answer"]).max()
    if not gap <= row.tolerance:
        sys.exit(f"Row {name}: the answers differ by {gap:.2g}, more than {row.tolerance}.")
    theirs = peer["seconds"] * row.peer_scale
    ratio = f"{theirs / ours:,.{0 if theirs > 20 * ours else 1}f}x"
    line = [name, row.work, row.peer, seconds(theirs), seconds(ours), ratio, f"{gap:.0e}"]
    print(*line[:1], *line[3:], sep="\t", flush=True)
    return line


def table(names, peers):
    install_peers(peers)
    header = ["", "Work", "Peer", "Its time", "Ours", "Ratio", "Answers differ by"]
    return markdown(header, [measure(name, peers) for name in names])
