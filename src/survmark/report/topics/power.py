"""Power curves in words, as a table and as a plot."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from survmark.report import style
from survmark.report.document import (
    Block,
    Document,
    Heading,
    Notice,
    Paragraph,
    Plot,
    Table,
    notices,
)
from survmark.report.numbers import interval, level, listing, percent

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TESTS = {
    "likelihood_ratio": "Likelihood-ratio test",
    "wald": "Wald test",
    "delta_auc": "AUC difference",
    "nri": "NRI",
}


def document(
    table: pd.DataFrame,
    sizes: pd.DataFrame,
    *,
    warnings: Sequence[str],
    notes: Sequence[str],
    source: str,
    scores: Mapping[str, str],
    horizon: float,
    alpha: float,
    nri_thresholds: Sequence[float] | None,
) -> Document:
    """The `source` and `scores` are in words. With no NRI, its thresholds are None."""
    described = "; ".join(f"{name}: {text}" for name, text in scores.items())
    method = (
        f"Power is the share of simulated studies with a two-sided p-value under {alpha:g} in the "
        f"new score's favour. The horizon is {horizon:g}."
    )
    if nri_thresholds is not None:
        cuts = f"has thresholds at {listing(map(level, nri_thresholds))}"
        method += f" The NRI {cuts if nri_thresholds else 'is category-free'}."
    draw = partial(draw_power, table, sizes["power"].iloc[0])
    blocks: list[Block] = [
        Heading("The answer"),
        *_answers(table, sizes),
        *notices(warnings, notes),
        Heading("Power curves"),
        Plot("power", "Power by sample size, with 95% Monte Carlo limits.", draw, (6, 4)),
        _curve_table(table),
        Heading("What was assumed"),
        *map(Paragraph, (source, f"Scores. {described}.", method)),
    ]
    return Document("Power to show added value", blocks)


def _answers(table: pd.DataFrame, sizes: pd.DataFrame) -> list[Notice]:
    """For each test, the subjects needed, or else the power where the curve comes nearest."""
    answers = []
    for (name, curve), size in zip(_curves(table).items(), sizes.to_dict("records"), strict=True):
        if pd.isna(size["n"]):
            point = curve.iloc[0 if curve["estimate"].min() >= size["power"] else -1]
            text = f"{_power(point)} power with {point['n']:,} subjects."
            if len(curve) > 1:
                text += f" The sizes tried do not settle how many give {level(size['power'])}."
        else:
            text = (
                f"about {size['n']:,} subjects, with {size['events']:,} events, give "
                f"{level(size['power'])} power (Monte Carlo limits {size['lower']:,} to "
                f"{size['upper']:,})."
            )
        answers.append(Notice(f"{name}: {text}", "answer"))
    return answers


def _curve_table(table: pd.DataFrame) -> Table:
    """A row for each sample size, and a column for each test."""
    cells = {
        name: {point["n"]: _power(point) for _, point in curve.iterrows()}
        for name, curve in _curves(table).items()
    }
    frame = pd.DataFrame(cells).sort_index().rename_axis("Subjects").reset_index()
    note = "In brackets: 95% Monte Carlo limits."
    if table["n_datasets"].nunique() > 1:
        note += " Sizes far below the target get fewer simulated studies."
    return Table("Power", frame, note, data=table)


def draw_power(table: pd.DataFrame, target: float, ax: "Axes | None" = None) -> "Axes":
    """Each test's power against n, on a logarithmic axis."""
    with style.styled(ax, (6, 4)) as ax:
        ax.axhline(target, **style.GUIDE)
        for k, (name, curve) in enumerate(_curves(table).items()):
            ax.fill_between(curve["n"], curve["lower"], curve["upper"], **style.band(k))
            ax.plot(curve["n"], curve["estimate"], label=name, **style.points(k) | style.line(k))
        sizes = sorted(set(table["n"]))
        ticks = sizes[:: 1 + len(sizes) // 11]
        ax.set(xscale="log", xlabel="Subjects", ylabel="Power", ylim=(0, 1.02))
        ax.set_xticks(ticks, [f"{size:,}" for size in ticks])
        ax.minorticks_off()
        style.percent_axis(ax.yaxis)
        style.legend(ax)
    return ax


def _curves(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    curves = {}
    for (measure, score), curve in table.groupby(["measure", "score"], sort=False):
        name = _TESTS[str(measure)]
        curves[f"{name}, {score}" if table["score"].nunique() > 1 else name] = curve
    return curves


def _power(point: "pd.Series[float]") -> str:
    return interval(point["estimate"], point["lower"], point["upper"], lambda p: percent(p, 0))
