"""`LassoCox`: its speed, and what it claims. For docs/evidence/panels.md.

python benchmarks/run.py panels
python benchmarks/panels.py large
python benchmarks/panels.py claims [--datasets 200] [--only NAME]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import EVIDENCE, best_time, markdown, publish, seconds

import survmark as sm

HERE = Path(__file__).parent
FILE = EVIDENCE / "behaviour" / "panels.csv"
HORIZON, N_FRESH, N_RESAMPLES = 3, 20_000, 25
SCORES = {"clinical": sm.Cox("z1 + z2"), "panel": sm.LassoCox("z1 + z2", "x*")}
# The log hazard ratio per SD of each of ten markers, and the share of the data sets.
DESIGNS = {"1,000 noise markers": (0.0, 1), "Ten true, 0.3 each": (0.3, 0.25)}
DESIGNS["Ten true, 0.5 each"] = 0.5, 0.4


def table_of(rng, n, p, effect, clinical=0.5):
    """Independent standard normal columns, an event rate of 0.2 at their mean, and censoring
    uniform on (1, 8)."""
    x, z = rng.normal(size=(n, p)), rng.normal(size=(2, n))
    event = rng.exponential(5 / np.exp(clinical * z.sum(axis=0) + effect * x[:, :10].sum(axis=1)))
    end = rng.uniform(1, 8, n)
    known = {"time": np.minimum(event, end), "event": 1 * (event <= end), "z1": z[0], "z2": z[1]}
    return pd.DataFrame(known).join(pd.DataFrame(x).add_prefix("x")), event


def cohort_of(table):
    return sm.Cohort(table, time="time", event="event")


def fresh_gain(rng, models, effect):
    """The gain in AUC on new subjects, none censored. Only the markers that matter are drawn."""
    table, event = table_of(rng, N_FRESH, 10, effect)
    others = [name for name in models["panel"].markers if name not in table]
    table = table.join(pd.DataFrame(rng.normal(size=(N_FRESH, len(others))), columns=others))
    ranks = (pd.Series(models[name].score(table)).rank().to_numpy() for name in SCORES)
    case = event <= HORIZON
    old, new = (own[case].mean() / np.sum(~case) for own in ranks)
    return new - old


def one_study(name, k):
    rng, (effect, _) = np.random.default_rng([list(DESIGNS).index(name), k]), DESIGNS[name]
    cohort = cohort_of(table_of(rng, 200, 1000, effect)[0])
    study = sm.evaluate(cohort, SCORES, HORIZON, n_resamples=N_RESAMPLES, rng=k, n_jobs=1)
    claims = study.claims()
    row = claims.iloc[0][["estimate", "lower", "upper"]].to_dict()
    row |= {"better": (claims["finding"] == "better").any()}
    row |= {"kept": len(study.models["panel"].markers)}
    return {"design": name, "k": k, "truth": fresh_gain(rng, study.models, effect)} | row


def claims(options):
    warnings.simplefilter("ignore", sm.SurvmarkWarning)
    for name, (_, share) in DESIGNS.items():
        if options.only in name:
            table = pd.DataFrame(one_study(name, k) for k in range(round(options.datasets * share)))
            known = pd.read_csv(FILE).query("design != @name") if FILE.exists() else None
            pd.concat([known, table]).to_csv(FILE, index=False, float_format="%.4g")
    rows = []
    for name, own in pd.read_csv(FILE).groupby("design", sort=False):
        error, covered = own["estimate"] - own["truth"], own.eval("lower <= truth <= upper")
        means = own[["kept", "truth", "estimate", "better"]].mean()
        rows.append(
            [
                name, len(own), f"{means['kept']:.0f}", f"{means['truth']:.3f}",
                f"{means['estimate']:.3f}", f"{error.mean():.3f} ({error.sem():.3f})",
                f"{covered.mean():.0%}", f"{means['better']:.1%}",
            ]
        )  # fmt: skip
    header = ["Design", "Data sets", "Markers kept", "Gain on fresh subjects", "Quoted gain"]
    header += ["Difference (Monte Carlo error)", "Interval covers", "Says “better”"]
    publish("claims", markdown(header, rows), "panels.md")


def faster_peer(table, fitted, peers):
    """Its seconds for the penalties that ours needed, its name, and how far the answers differ."""
    x, tuning = table.filter(regex="^x"), fitted.tuning()
    arrays = {"x": ((x - x.mean()) / x.std(ddof=0)).to_numpy(), "time": table["time"]}
    arrays |= {"event": 1.0 * table["event"], "penalties": tuning["penalty"]}
    ours = fitted.table().set_index("term")["estimate"].reindex(x.columns, fill_value=0.0)
    found = []
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, best=tuning["chosen"].argmax(), **arrays)
        for peer, folder in (("adelie", "adelie"), ("scikit-survival", "py")):
            if not (peers / folder).exists():  # adelie needs an older NumPy than the others
                subprocess.run([sys.executable, "-m", "venv", peers / folder], check=True)
                subprocess.run([peers / folder / "bin/pip", "install", "-q", peer], check=True)
            command = [peers / folder / "bin/python", HERE / "panel_peer.py", peer, file.name]
            own = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
            found.append((own["seconds"], peer, np.abs(ours * x.std(ddof=0) - own["answer"]).max()))
    if (gap := min(found)[2]) > 0.01:
        sys.exit(f"Row L: the answers differ by {gap:.2g}.")
    return min(found)


def speed(peers):
    """Rows L and M, as a table."""
    model, rows = sm.LassoCox("1", "x*", ties="breslow"), []

    def add(name, work, ours, theirs, peer, gap):
        ratio = f"{theirs / ours:,.1f}x"
        rows.append([name, work, peer, seconds(theirs), seconds(ours), ratio, f"{gap:.0e}"])
        print(name, *rows[-1][3:], sep="\t", flush=True)

    for n, p in ((5000, 100), (500, 1000)):
        table = table_of(np.random.default_rng(0), n, p, 0.35, clinical=0)[0]
        theirs, *peer = faster_peer(table, model.fit(cohort_of(table)), peers)
        ours = best_time(lambda: model.fit(cohort_of(table)).table())[0]  # noqa: B023
        add("L", f"Tuned by 10 folds, n = {n:,}, {p:,} markers", ours, theirs, *peer)
    validate = partial(sm.roc, scores=model, horizons=HORIZON, validation="optimism", rng=1)
    validate(cohort_of(table), n_resamples=2)  # to warm up
    ours = best_time(lambda: validate(cohort_of(table), n_resamples=200))[0]
    add(
        "M", "The last, tuned again in 200 resamples; the peer scaled up", ours, 200 * theirs, *peer
    )
    header = ["", "Work", "Faster peer", "Its time", "Ours", "Ratio", "Answers differ by"]
    return markdown(header, rows)


def processor_time(call):
    start, result = time.process_time(), call()
    return seconds(time.process_time() - start), result


def large(options):
    table = table_of(np.random.default_rng(0), 500, 20_000, 0.35)[0]
    evaluate = partial(sm.evaluate, horizons=HORIZON, rng=1)
    str(evaluate(cohort_of(table.iloc[:, :30]), SCORES, n_resamples=2))  # to warm up
    lasso, study = processor_time(lambda: evaluate(cohort_of(table), SCORES))
    with tempfile.TemporaryDirectory() as folder:
        report = processor_time(lambda: study.save(folder))[0]
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    scores = SCORES | {"panel": sm.LassoCox("z1 + z2", "x*", l1_ratio=0)}
    ridge = processor_time(lambda: evaluate(cohort_of(table), scores))[0]
    text = (
        f"With 20,000 markers at n = 500, `evaluate` with its defaults takes {lasso} of processor "
        f"time, which the cores share, and saving the report {report} more, in {memory:.2f} GiB. "
        f"With a ridge, `evaluate` takes {ridge}."
    )
    publish("large", text, "panels.md")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=["large", "claims"])
    parser.add_argument("--datasets", type=int, default=200, help="of noise; fewer of the others")
    parser.add_argument("--only", default="", help="redo the designs with this in their name")
    arguments = parser.parse_args()
    {"large": large, "claims": claims}[arguments.part](arguments)
