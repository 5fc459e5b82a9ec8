"""The tables of a ROC analysis."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from survmark.report.document import Block
from survmark.report.numbers import brief, fixed, level
from survmark.report.view import PLAIN, Column, View

_RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "ppv": "PPV", "npv": "NPV"}


def auc_tables(view: View, definition: str, method: str, reference: str) -> list[Block]:
    """AUCs and their differences, with other methods beside; then any bands and averages."""
    own = [Column("auc", "AUC", method=method), Column("delta_auc", "Difference", test=True)]
    note = f"{definition.capitalize()} AUC by the {method} method."
    blocks = view.table("AUC", own, note + view.differences_note("delta_auc", reference))
    if "band_lower" in view.frame:
        ends = {"lower": view.frame["band_lower"], "upper": view.frame["band_upper"]}
        bands = replace(view, frame=view.frame.assign(**ends))
        note = (
            f"All of a score's limits hold together with {level(view.confidence_level)} confidence."
        )
        columns = [replace(column, test=False) for column in own]
        blocks += bands.table("AUC with simultaneous limits", columns, note)
    averages = [
        Column("integrated_auc", "AUC"),
        Column("delta_integrated_auc", "Difference", test=True),
    ]
    last = view.when(view.frame["horizon"].max())
    return blocks + view.table(f"AUC averaged from time zero to {last}", averages, dated=False)


def other_aucs(view: View, method: str) -> list[Block]:
    """The apparent AUC by each estimator, if there are several."""
    methods = view.only(measure="auc").distinct("method")
    rows = view.only(measure="auc", validation=PLAIN)
    rows = replace(rows, frame=rows.frame.assign(lower=float("nan")))
    columns = [Column("auc", name, method=name) for name in dict.fromkeys([method, *methods])]
    note = (
        "Without correction for overfitting." if "apparent" in rows.distinct("validation") else ""
    )
    return rows.table("AUC by other estimators", columns, note) if len(columns) > 1 else []


def cutoff_table(
    view: View, signs: Mapping[str, float], note: str, *, full: bool, corrected: bool
) -> list[Block]:
    """Rates at cut-offs, in percent. A score whose sign is negative is positive below them."""
    if "rule" not in view.frame:
        return []

    def positive(row: Any) -> str:
        rule = "" if row.rule == "given" else f" ({_rule(row)})"
        if abs(row.cutoff) == float("inf"):
            return f"any value{rule}"
        return f"{'>' if signs[row.score] > 0 else '<'}{brief(row.cutoff)}{rule}"

    rates = [Column(m, f"{name}, %", lambda x: fixed(100 * x, 0)) for m, name in _RATES.items()]
    known = view.frame.dropna(subset="estimate")["measure"]
    columns = [column for column in rates if (known == column.measure).any()]
    if set(view.only(measure="sensitivity").distinct("rule")) - {"given"}:
        note += "Rates at a cut-off that was chosen on these subjects are "
        note += (
            "corrected for that choice."
            if corrected
            else "optimistic; the bootstrap corrects them."
        )
    blocks = view.as_quoted().table("Cut-offs", columns, note.strip(), {"Positive if": positive})
    if full and view.only(measure="cutoff").frame["lower"].notna().any():
        chosen = [Column("cutoff", "Cut-off", brief)]
        note = "The interval comes from choosing again in each resample."
        blocks += view.table("Precision of the chosen cut-offs", chosen, note, {"Rule": _rule})
    return blocks


def _rule(row: Any) -> str:
    return str(row.rule).replace("youden", "Youden")
