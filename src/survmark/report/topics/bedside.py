"""The newer model for the bedside: its nomogram, its points score and its calculator."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from survmark.findings.bedside import Bedside, PointsCard
from survmark.findings.rows import CORRECTED, PLAIN
from survmark.report.bedside import nomogram
from survmark.report.bedside.calculator import FILE_NAME
from survmark.report.document import Block, Paragraph, Table
from survmark.report.numbers import listing, percent
from survmark.report.view import View

_MEASURES = ("auc", "brier", "oe_ratio", "calibration_slope")
_MOST_COLUMNS, _FEWEST_LINES = 8, 6
_CERTAIN = 0.99


def blocks(view: View) -> list[Block]:
    """Each form, or why there is none."""
    found, shown = view.findings.bedside(), list[Block]()
    if not isinstance(found.calculator, str):
        text = (
            f"{FILE_NAME}, beside this report, gives one patient's risk by “{found.name}”. It "
            "works offline, and holds no patient's data."
        )
        shown.append(Paragraph(text))
    shown += map(Paragraph, _reasons(found))
    if not isinstance(found.nomogram, str):
        caption = (
            f"Nomogram of “{found.name}”. Read each variable's points on the top scale, add them "
            "up, and read the risk under the total. The scales reach a little beyond the values "
            "seen."
        )
        shown.append(nomogram.figure(found.nomogram, caption))
    if not isinstance(card := found.points, str):
        shown += [
            _points(found.name, card),
            _risks(view, card),
            _performance(view, found.name, card),
        ]
    return shown


def _reasons(found: Bedside) -> Iterator[str]:
    """Forms that are lacking for the same reason share a sentence."""
    forms = {"nomogram": found.nomogram, "points score": found.points}
    lacking: dict[str, list[str]] = {}
    for form, reason in (forms | {"calculator": found.calculator}).items():
        if isinstance(reason, str):
            general = reason.replace(f"has no {form}, as", "has none, as")
            lacking.setdefault(general, []).append(form)
    for reason, names in lacking.items():
        yield f"“{found.name}” has no {listing(names).replace(' and ', ' or ')}. {reason}"


def _points(name: str, card: PointsCard) -> Table:
    frame = card.points.set_axis(["Variable", "Value", "Points"], axis=1)
    note = "Add one line's points for each variable. The bands were set without the outcome."
    return Table(f"Points score from “{name}”", frame, note, stub=2)


def _risks(view: View, card: PointsCard) -> Table:
    """A line for each total, folded into further columns where there is room."""
    risks = card.risks.dropna(subset="risk")
    titles = [f"By {view.when(time)}" for time in risks["horizon"]]
    if "stratum" in risks:
        titles = [f"{title}, {own}" for title, own in zip(titles, risks["stratum"], strict=True)]
    wide = risks.assign(title=titles).pivot_table("risk", "total", "title", sort=False)
    lines = [
        [str(total), *map(_risk, row)]
        for total, row in zip(wide.index, wide.to_numpy(), strict=True)
    ]
    if (certain := np.flatnonzero((wide > _CERTAIN).all(axis=1))).size > 1:
        lines[certain[0] :] = [[f"≥{lines[certain[0]][0]}", *lines[certain[0]][1:]]]
    header = ["Total", *wide.columns]
    folds = max(min(_MOST_COLUMNS // len(header), len(lines) // _FEWEST_LINES), 1)
    height = -(-len(lines) // folds)
    columns = pd.Index(header)
    if folds > 1:  # a heading over each fold, or a risk would be read with the total after it
        totals = [line[0] for line in lines]
        spans = [totals[k : k + height] for k in range(0, len(lines), height)]
        columns = pd.MultiIndex.from_product([[f"{s[0]} to {s[-1]} points" for s in spans], header])
    lines += [[""] * len(header)] * (height * folds - len(lines))
    rows = [[cell for line in lines[k::height] for cell in line] for k in range(height)]
    frame = pd.DataFrame(rows, columns=columns)
    note = "The highest and lowest totals may be rarer than any that was seen."
    return Table("Risk by total points", frame, note, data=card.risks)


def _risk(risk: float) -> str:
    if risk > _CERTAIN or risk < 0.001:
        return ">99%" if risk > _CERTAIN else "<0.1%"
    return percent(risk, 1 if risk < 0.0995 else 0)


def _performance(view: View, name: str, card: PointsCard) -> Table:
    table, found = card.performance, view.findings
    kind = next((kind for kind in CORRECTED if (table["validation"] == kind).any()), None)
    rows = table[table["validation"].isin([kind] if kind else PLAIN)]
    values = dict(
        zip(zip(rows["measure"], rows["score"], strict=True), rows["estimate"], strict=True)
    )
    lines = [
        [view.label(measure)]
        + [
            view.form(measure)(values.get((measure, s), np.nan)) or "n/a"
            for s in ("points", "model")
        ]
        for measure in _MEASURES
    ]
    title = f"The points score beside its model at {view.when(found.main_horizon)}"
    note = "Both were held fixed here."
    if kind:
        title += f", {CORRECTED[kind]}"
        unit = "resample" if kind == "optimism" else "fold"
        note = f"In every {unit}, the model was fitted and rounded to points again."
    if card.n_subjects < found.subjects.n_used:
        note += f" Points need every value, so these are the {card.n_subjects:,} complete subjects."
    note += " The two were measured on their own, so the model's figures can differ a little from "
    note += "those in other tables."
    frame = pd.DataFrame(lines, columns=["Measure", "Points score", view.name(name)])
    return Table(title, frame, note, data=table)
