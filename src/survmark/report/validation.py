"""Apparent figures beside their internally validated ones."""

from dataclasses import replace

import pandas as pd

from survmark.report.document import Block
from survmark.report.numbers import fixed, level, percent
from survmark.report.view import CORRECTED, Column, View

_NAMES = {
    "auc": "AUC",
    "delta_auc": "AUC difference",
    "c_harrell": "Harrell's C",
    "nri": "NRI",
    "brier": "Brier score",
    "calibration_slope": "Calibration slope",
    "c_uno": "Uno's C",
    "idi": "IDI",
    "delta_brier": "Brier difference",
    "ipa": "IPA",
    "oe_ratio": "Observed / expected",
    "ici": "ICI",
    "net_benefit": "Net benefit",
}


def validation_tables(view: View, method: str) -> list[Block]:
    """A column for each kind of validation, or nothing if there was none. `method` is the AUC's."""
    kinds = [kind for kind in view.only(measure="auc").distinct("validation") if kind in CORRECTED]
    if not kinds:
        return []
    rows = view.only(validation=["apparent", *kinds]).ordered(list(_NAMES)).frame
    rows = rows[(rows["measure"] != "auc") | (rows["method"] == method)]
    at = rows.get("threshold", pd.Series(float("nan"), rows.index))
    labels = [
        _NAMES[measure] if pd.isna(threshold) else f"{_NAMES[measure]} at {level(threshold)}"
        for measure, threshold in zip(rows["measure"], at, strict=True)
    ]
    turned = rows.assign(label=labels, measure=rows["validation"], validation="apparent")
    turned["form"] = rows["measure"].map(lambda name: percent if name in ("nri", "idi") else fixed)
    columns = [Column(kind, name.capitalize()) for kind, name in CORRECTED.items() if kind in kinds]
    columns.append(Column("apparent", "Apparent"))
    keys = {"Measure": lambda row: row.label, "Score": lambda row: row.score}
    note = "Apparent figures judge a model on the subjects that it was fitted on. Corrected ones "
    note += "estimate how it would do on new, similar subjects."
    return replace(view, frame=turned).table("Internal validation", columns, note, keys)
