"""Measure bias, coverage and type I error, for docs/evidence/behaviour.md and its data file.

python benchmarks/behaviour.py [--datasets 400] [--only NAME]
"""

import argparse
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from behaviour_designs import (
    AUC_DESIGNS,
    DESIGNS,
    FITTED,
    auc_by_method,
    rates_at_youden,
    size_with_few_cases,
)
from common import EVIDENCE, markdown, publish

FILE = EVIDENCE / "behaviour" / "intervals.csv"
COLUMNS = ["design", "validation", "measure", "score", "reference", "method", "role", "n_used"]
NUMBERS = ["truth", "bias", "empirical_se", "se", "coverage", "own_coverage", "power"]
KINDS = ("fixed", "apparent", "optimism", "cv", "jackknife")
DISTANCES = ["ici", "e50", "e90"]
METHODS = ("completed", "conditional", "nne", "ipcw")


def with_effect(table):
    """For each measure, the row of a score that it has something to say about."""
    fixed_score = table["validation"] == "fixed"
    distance = table["measure"].str.removeprefix("delta_").isin(DISTANCES)
    calibration = table["measure"].isin(["oe_ratio", "calibration_slope", *DISTANCES])
    # The true risk is perfectly calibrated, and so is a right model in the limit.
    score = np.select([calibration & fixed_score, distance & fixed_score], ["old", "null"], "new")
    exempt = distance & ~fixed_score & ~calibration
    return table[((table["score"] == score) | (table["score"] == "")) & ~exempt]


def under_null(table):
    """The rows whose test has a true null hypothesis."""
    compared = table["reference"] != ""
    calibrated = (table["score"] == "new") & (table["measure"] == "calibration_slope")
    return table[(table["score"] == np.where(compared, "null", "noise")) | calibrated]


def summarise(seed, n_datasets):
    """One design's rows of the data file."""
    design = DESIGNS[seed]
    table = design.run(n_datasets, seed)
    print(design.name, flush=True)
    parts = [with_effect(table).assign(role="effect"), under_null(table).assign(role="null")]
    return pd.concat(parts)[[*COLUMNS, *NUMBERS]]


def cell(rows, column, pick):
    """The percentage that `pick` finds, with its measure and design."""
    if rows.empty:
        return ""
    row = rows.loc[pick(rows[column])]
    return f"{100 * row[column]:.1f} (`{row['measure']}`, {row['design']})"


def worst_cells(table):
    """For each validation, the range of coverage and the largest type I error."""
    scope = table[table["design"].isin([design.name for design in DESIGNS if design.in_scope])]
    rows = []
    for kind in KINDS:
        own = scope[scope["validation"] == kind]
        intervals = own.query("role == 'effect'").dropna(subset="coverage")
        tests = own.query("role == 'null'").dropna(subset="power")
        ends = [cell(intervals, "coverage", pick) for pick in (pd.Series.idxmin, pd.Series.idxmax)]
        mean = f"{100 * intervals['coverage'].mean():.1f}"
        rows.append(
            [f"`{kind}`", len(intervals), mean, *ends, cell(tests, "power", pd.Series.idxmax)]
        )
    header = [
        "Validation",
        "Cells",
        "Mean coverage, %",
        "Lowest",
        "Highest",
        "Largest type I error, %",
    ]
    return markdown(header, rows)


def by_design(table):
    """The mean and the lowest coverage in each design."""
    intervals, rows = table.query("role == 'effect'").dropna(subset="coverage"), []
    for design in DESIGNS:
        own = intervals[intervals["design"] == design.name].groupby("validation")["coverage"]
        found = {kind: f"{100 * part.mean():.1f} ({100 * part.min():.1f})" for kind, part in own}
        rows.append([design.name, *(found.get(kind, "") for kind in KINDS)])
    return markdown(["Design", *(f"`{kind}`" for kind in KINDS)], rows)


def by_measure(table):
    """The coverage of the main measures, averaged over the designs that must reach the bounds."""
    names = [design.name for design in DESIGNS if design.in_scope]
    own = table[(table["role"] == "effect") & table["design"].isin(names)]
    means = own.groupby(["measure", "validation"])["coverage"].mean().dropna()
    measures = ["auc", "delta_auc", "brier", "delta_brier", "oe_ratio", "calibration_slope", "ici"]
    rows = [
        [f"`{name}`", *(f"{100 * means[name, k]:.1f}" if (name, k) in means else "" for k in KINDS)]
        for name in [*measures, "net_benefit", "nri", "idi"]
    ]
    return markdown(["Measure", *(f"`{kind}`" for kind in KINDS)], rows)


def design_table():
    rows = []
    for design in DESIGNS:
        risk, cases, lost = design.facts()
        numbers = f"{design.n:,}", f"{risk:.0%}", f"{cases:.0f}", f"{lost:.0%}"
        rows.append([design.name, *numbers, f"{design.threshold:.0%}"])
    return markdown(["Design", "n", "Risk", "Cases seen", "Censored early", "Threshold"], rows)


def auc_table(n_datasets):
    rows = []
    for design in AUC_DESIGNS:
        results = [auc_by_method(*design, method, n_datasets) for method in METHODS]
        cells = [f"{row['bias']:+.4f} ({row['coverage']:.0%})" for row in results]
        errors = max(row["bias_mcse"] for row in results)
        rows.append([str(design)[1:-1], f"{results[0]['truth']:.4f}", *cells, f"{errors:.4f}"])
    header = ["b, h, g, c", "True AUC", *(f"`{name}`" for name in METHODS), "Error of a bias"]
    return markdown(header, rows)


def youden_table(n_datasets):
    rows = []
    for name, score, validation in (
        ("Noise", "noise", "apparent"),
        ("The marker x", "x", "apparent"),
        ("The fitted model, `optimism`", FITTED["new"], "optimism"),
        ("The fitted model, `cv`", FITTED["new"], "cv"),
    ):
        table = rates_at_youden(score, validation, n_datasets)
        both = table[table["measure"].isin(["sensitivity", "specificity"])]
        biases = [f"{2 * (both[c] - both['truth']).mean():+.3f}" for c in ("apparent", "estimate")]
        table = table.dropna(subset="lower")
        covers = table["truth"].between(table["lower"], table["upper"])
        shares = covers.groupby(table["measure"], sort=False).mean()
        rows.append([name, *biases, *(f"{100 * share:.1f}" for share in shares)])
    header = ["Score", "Bias, uncorrected", "Corrected", "Sensitivity", "Specificity", "PPV", "NPV"]
    return markdown(header, rows)


def few_cases_table(n_datasets):
    counts = (1, 2, 3, 5, 10, 15, 30)
    sizes = [f"{100 * size_with_few_cases(count, n_datasets):.1f}" for count in counts]
    return markdown(["Cases", *counts], [["Type I error, %", *sizes]])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=400, help="in each design")
    parser.add_argument("--only", default="", help="redo the designs and tables with this name")
    options = parser.parse_args()
    n_datasets, others = options.datasets, {"auc": auc_table, "youden": youden_table}
    others["few"] = few_cases_table
    with ProcessPoolExecutor() as pool:
        chosen = [k for k, design in enumerate(DESIGNS) if options.only in design.name]
        jobs = [pool.submit(summarise, k, n_datasets) for k in chosen]
        tables = {n: pool.submit(f, 2 * n_datasets) for n, f in others.items() if options.only in n}
    parts = [job.result() for job in jobs]
    if options.only:
        kept = pd.read_csv(FILE, keep_default_na=False, na_values=dict.fromkeys(NUMBERS, ""))
        parts.insert(0, kept[~kept["design"].isin([DESIGNS[k].name for k in chosen])])
    table = pd.concat(parts, ignore_index=True)
    table.to_csv(FILE, index=False, float_format="%.4g")
    texts = {
        "worst": worst_cells(table),
        "coverage": by_design(table),
        "measures": by_measure(table),
    }
    texts |= {"designs": design_table()} | {name: job.result() for name, job in tables.items()}
    for name, text in texts.items():
        publish(name, text, "behaviour.md")


if __name__ == "__main__":
    main()
