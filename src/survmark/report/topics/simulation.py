"""How estimates behaved in a simulation, as tables and a plot."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from survmark.findings.rows import PLAIN
from survmark.options import Options
from survmark.report import style
from survmark.report.document import Block, Document, Notice, Paragraph, Plot, Table, notices
from survmark.report.numbers import Z_95, Format, fixed, level, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DRAWN = 60
_TRUTH = (
    "The truth is the measure in the whole population, with nobody censored. In apparent rows it "
    "is for the models that an endless cohort would give. In validated rows it is the mean for the "
    "models that the data sets gave, though a calibration interval must cover its own model's "
    "value. In brackets: Monte Carlo standard errors."
)


def document(
    table: pd.DataFrame,
    options: Options,
    *,
    source: str,
    n: int,
    n_datasets: int,
    warnings: Sequence[str],
    notes: Sequence[str],
) -> Document:
    """The summary of data sets of `n` subjects, from a `source` that is given in words."""
    inference = f"The confidence level is {level(options.confidence_level)}"
    if options.inference == "bootstrap":
        inference += f", from {options.n_resamples:,} resamples"
    draw = partial(draw_behaviour, table, options.confidence_level)
    blocks: list[Block] = [
        Paragraph(f"{source} {inference}."),
        *notices(warnings),
        *_tables(table, n_datasets),
        Paragraph(_TRUTH),
        *map(Notice, notes),
        Plot("behaviour", "Over all data sets, with 95% Monte Carlo limits.", draw, _size(table)),
    ]
    return Document("Simulation", blocks, f"{n_datasets:,} data sets of {n:,} subjects")


def with_error(values: "pd.Series[float]", errors: "pd.Series[float]", form: Format) -> list[str]:
    """Such as "0.038 (0.028)"."""
    return [
        form(value) + ("" if np.isnan(value + error) else f" ({form(error)})")
        for value, error in zip(values, errors, strict=True)
    ]


def _tables(table: pd.DataFrame, n_datasets: int) -> list[Table]:
    """The estimates against the truth, and then their intervals and tests."""
    precise = partial(fixed, digits=4)

    def cells(name: str, form: Format = precise) -> list[str]:
        return with_error(table[name], table[f"{name}_mcse"], form)

    estimates: dict[str, Any] = {
        "Truth": table["truth"].map(precise),
        "Mean": table["estimate"].map(precise),
        "Bias": cells("bias"),
        "Empirical SE": cells("empirical_se"),
    }
    if (table["n_used"] < n_datasets).any():
        estimates["Data sets"] = table["n_used"]
    inference = {
        "Mean SE": cells("se"),
        "Coverage": cells("coverage", percent),
        "Power": cells("power", percent),
    }
    tables = []
    for title, columns, shown in (
        ("Estimates", estimates, table["truth"].notna() | table["power"].isna()),
        ("Intervals and tests", inference, table["se"].notna() | table["power"].notna()),
    ):
        frame = pd.DataFrame({"Measure": table["measure"], "Score": _details(table), **columns})
        frame = frame[shown].sort_values("Measure", key=_first_seen, kind="stable")
        if shown.any():
            tables.append(Table(title, frame, stub=2, data=table[shown]))
    return tables


def _size(table: pd.DataFrame) -> tuple[float, float]:
    """In inches."""
    return 7.0, 1.0 + 0.24 * len(_drawn(table)[1])


def draw_behaviour(table: pd.DataFrame, confidence: float, ax: "Axes | None" = None) -> "Axes":
    """A point for each estimate's coverage, or failing that its bias or power."""
    column, rows = _drawn(table)
    with style.styled(ax, _size(table)) as ax:
        places = np.arange(len(rows))
        ax.axvline(
            {"coverage": confidence, "bias": 0, "power": 1 - confidence}[column], **style.GUIDE
        )
        ax.errorbar(rows[column], places, xerr=Z_95 * rows[f"{column}_mcse"], **style.points(0))
        names = (rows["measure"] + ", " + _details(table)[rows.index]).str.removesuffix(", ")
        ax.set_yticks(places, [style.label(name, 60, 1) for name in names])
        ax.set(ylim=(len(rows) - 0.4, -0.6), xlabel=column.capitalize())
        if column != "bias":
            style.percent_axis(ax.xaxis)
    return ax


def _drawn(table: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    column = next((name for name in ("coverage", "bias") if table[name].notna().any()), "power")
    rows = table[table[column].notna()].sort_values("measure", key=_first_seen, kind="stable")
    return column, rows.head(_MOST_DRAWN)


def _first_seen(names: "pd.Series[str]") -> "pd.Series[int]":
    return pd.Series(names.factorize()[0], names.index)


def _details(table: pd.DataFrame) -> "pd.Series[str]":
    """Each row's score, with whatever else tells it from the others."""
    several = table["horizon"].nunique() > 1
    validated = not table["validation"].isin(PLAIN).all()

    def describe(row: "pd.Series[float]") -> str:
        parts = [str(row["score"])]
        parts += [f"t = {row['horizon']:g}"] if several and pd.notna(row["horizon"]) else []
        parts += [f"at {level(row['threshold'])}"] if pd.notna(row.get("threshold")) else []
        parts += [str(row["validation"])] if validated else []
        return ", ".join(filter(None, parts))

    return pd.Series([describe(row) for _, row in table.iterrows()], table.index)
