"""Measure bias, coverage and type I error, and write the tables of docs/behaviour.md.

python benchmarks/behaviour.py [--datasets 400]
"""

import argparse
import time

import numpy as np
import pandas as pd
from behaviour_designs import AUC_DESIGNS, DESIGNS, N_RESAMPLES, auc_by_method
from common import markdown, publish

from survmark.report.numbers import fixed

COVERAGE, TYPE_I_ERROR = (0.93, 0.97), (0.0, 0.07)
KINDS = {"fixed": "Fixed scores", "apparent": "Fitted, apparent", "optimism": "Fitted, corrected"}
DISTANCES = ["ici", "e50", "e90"]
METHODS = ("conditional", "nne", "ipcw")


def with_effect(table):
    """For each measure, the row of a score that it has something to say about."""
    fixed_score = table["validation"] == "fixed"
    distance = table["measure"].str.removeprefix("delta_").isin(DISTANCES)
    calibration = table["measure"].isin(["oe_ratio", "calibration_slope", *DISTANCES])
    # The true risk is perfectly calibrated, and so is a right model in the limit.
    score = np.select([calibration & fixed_score, distance & fixed_score], ["old", "null"], "new")
    exempt = distance & ~fixed_score & ~(calibration & (table["validation"] == "optimism"))
    return table[((table["score"] == score) | (table["score"] == "")) & ~exempt]


def under_null(table):
    """The rows whose test has a true null hypothesis."""
    compared = table["reference"] != ""
    calibrated = (table["score"] == "new") & (table["measure"] == "calibration_slope")
    return table[(table["score"] == np.where(compared, "null", "noise")) | calibrated]


def judged(share, size, bounds):
    """A percentage, in bold if it is outside the bounds by over two Monte Carlo errors."""
    nearest = np.clip(share, *bounds)
    missed = abs(share - nearest) > 2 * np.sqrt(nearest * (1 - nearest) / size)
    return f"**{100 * share:.1f}**" if missed else f"{100 * share:.1f}"


def by_design(table, column, bounds=None):
    """A table for each kind of score: measures by designs, after the mean over the first seven."""
    sections = []
    for validation, title in KINDS.items():
        own = table[(table["validation"] == validation) & table[column].notna()]
        rows = []
        for measure, cells in own.groupby("measure", sort=False):
            scope = cells[cells["in_scope"]]
            cells = cells.set_index("design").reindex([design.name for design in DESIGNS])
            values = zip(
                [scope[column].mean(), *cells[column]],
                [scope["n_used"].sum(), *cells["n_used"]],
                strict=True,
            )
            texts = [judged(*cell, bounds) if bounds else fixed(cell[0]) for cell in values]
            rows.append([f"`{measure}`", *texts])
        header = ["Measure", "mean of 7", *(design.name for design in DESIGNS)]
        sections.append(f"### {title}\n\n{markdown(header, rows)}")
    return "\n\n".join(sections)


def footnotes(table):
    """Coverage of two other targets."""
    scope = table[table["in_scope"]]
    nested = under_null(scope).query("validation != 'fixed' and reference != ''")
    worst = nested.loc[nested["coverage"].idxmin()]
    own = with_effect(scope).query("validation == 'optimism'").groupby("measure")["own_coverage"]
    own = own.mean()
    return (
        "Between nested models under the null, the lowest coverage of any difference in the seven "
        f"designs is {worst['coverage']:.1%} (`{worst['measure']}`).\n"
        "Against the value of each data set's own fitted model, the corrected intervals cover "
        f"{own['auc']:.1%} for `auc` and {own['delta_auc']:.1%} for `delta_auc`, and range from "
        f"{own.min():.1%} (`{own.idxmin()}`) to {own.max():.1%} (`{own.idxmax()}`)."
    )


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


def sections(table):
    """The parts of the page that come from the designs' summaries."""
    return {
        "coverage": f"{by_design(with_effect(table), 'coverage', COVERAGE)}\n\n{footnotes(table)}",
        "tests": by_design(under_null(table), "power", TYPE_I_ERROR),
        "bias": by_design(with_effect(table), "bias"),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", type=int, default=400, help="in each design")
    parser.add_argument("--csv", help="also write every summary row to this file")
    options = parser.parse_args()
    summaries = []
    for seed, design in enumerate(DESIGNS):
        summaries.append(design.run(options.datasets, seed))
        print(f"{design.name}: {time.process_time():.0f} s of CPU so far", flush=True)
    table = pd.concat(summaries, ignore_index=True)
    if options.csv:
        table.to_csv(options.csv, index=False)
    parts = sections(table) | {"designs": design_table(), "auc": auc_table(2 * options.datasets)}
    parts["run"] = (
        f"Each design has {options.datasets:,} data sets of {N_RESAMPLES} resamples, so a "
        f"percentage near 95 or 5 has a Monte Carlo error of "
        f"{100 * np.sqrt(0.05 * 0.95 / options.datasets):.1f}. The run takes "
        f"{time.process_time() / 60:.0f} minutes of CPU."
    )
    for name, text in parts.items():
        publish(name, text, "behaviour.md")


if __name__ == "__main__":
    main()
