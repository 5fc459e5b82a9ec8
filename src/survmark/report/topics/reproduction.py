"""The tables and figure of French et al.'s simulation study, ours beside theirs."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import pandas as pd

from survmark.errors import check_count
from survmark.report.document import Block, Document, Heading, Notice, Paragraph, Plot, Table
from survmark.report.numbers import fixed, level, listing, percent
from survmark.report.plots import draw_roc
from survmark.report.style import styled
from survmark.report.topics.simulation import with_error

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMES = {"z": "Z alone", "linear": "Linear", "optimal": "Optimal"}
_CELLS = ("Neither", "NRI only", "AUC only", "Both")


def document(
    tables: Mapping[str, pd.DataFrame],
    estimates: pd.DataFrame,
    notes: Sequence[str],
    *,
    thresholds: Sequence[float],
    n_datasets: int,
    n_resamples: int,
) -> Document:
    """The paper's `table2`, `table3`, `figure2` and `scales`."""
    blocks = [
        *_added_value(tables["table2"], tables["table3"], thresholds),
        *_figure(tables["figure2"], estimates),
        *_scales(tables["scales"]),
        *map(Notice, notes),
    ]
    subtitle = (
        f"{n_datasets:,} data sets of 300 subjects in each setting, with {n_resamples:,} resamples"
    )
    return Document("The simulation study of French et al. (2016)", blocks, subtitle)


def _added_value(
    table2: pd.DataFrame, table3: pd.DataFrame, thresholds: Sequence[float]
) -> list[Block]:
    """Tables 2 and 3, and why they differ from the paper's."""
    means = {}
    for title, measure, form in (("AUC difference", "delta_auc", fixed), ("NRI", "nri", percent)):
        rows = table2[table2["measure"] == measure]
        means[title, "Here"] = with_error(rows["estimate"], rows["se"], form)
        means[title, "Published"] = with_error(rows["published"], rows["published_se"], form)
    panels = table3.iloc[:: len(_CELLS)]
    labels = {"Setting": panels["setting"].tolist(), "Combination": panels["combination"].tolist()}
    shares = with_error(table3["share"], table3["published_share"], percent)
    cells = {name: shares[k :: len(_CELLS)] for k, name in enumerate(_CELLS)}
    cuts = f"thresholds at {listing(map(level, thresholds))}" if thresholds else "no categories"
    return [
        Heading("Added value of the marker X over the clinical variable Z"),
        Table(
            "Improvement over Z alone (the paper's Table 2)",
            pd.DataFrame({("", name): values for name, values in labels.items()} | means),
            "Mean estimate (mean bootstrap standard error). The true score is X + 1.5 X^2 + Z in "
            "setting 1, and 0.5 X + 0.5 Z + 1.5 XZ in setting 2.",
            stub=2,
            data=table2,
        ),
        Table(
            "Which test rejects (the paper's Table 3)",
            pd.DataFrame(labels | {"Level": panels["alpha"].map(level).tolist()} | cells),
            "Share of the data sets here (published).",
            stub=2,
            data=table3,
        ),
        Paragraph(
            "The paper states neither the span of its nearest-neighbour AUC nor the thresholds of "
            f"its NRI, which here has {cuts}. The NRI depends strongly on them, so it and its "
            "rejections need not agree. Where our standard error of the AUC difference is "
            "smaller than the paper's, its test rejects more often."
        ),
    ]


def _figure(curves: pd.DataFrame, table: pd.DataFrame) -> list[Block]:
    """Figure 2, a plot for each setting."""
    return [
        Plot(
            f"figure2-setting{setting}",
            f"The paper's Figure 2, setting {setting}: mean ROC curves at t = 0.25, with the mean "
            "AUC (mean standard error).",
            partial(draw_curves, curves, table, setting),
        )
        for setting in (1, 2)
    ]


def _scales(table: pd.DataFrame) -> list[Block]:
    """The additive against the multiplicative hazard."""
    frame = {
        "True hazard": table["true_hazard"],
        "Score": table["score"].map(lambda name: name if name == "true score" else f"{name} fit"),
        "Here": table["auc"].map(fixed),
        "Published": table["published"].map(fixed),
    }
    note = "The true score is X + 0.5 Z + 2 XZ. For it, the true AUC; for a fit, the mean estimate."
    return [
        Heading("The scale of the interaction"),
        Table("AUC by true and fitted hazard", pd.DataFrame(frame), note, stub=2, data=table),
        Paragraph(
            "The published figures for the additive hazard do not follow from the formula as "
            "printed, so the paper probably ran another design. That formula's hazard, 2t + M, "
            "also starts below zero wherever M is negative."
        ),
    ]


def draw_curves(
    curves: pd.DataFrame, table: pd.DataFrame, setting: int, ax: "Axes | None" = None
) -> "Axes":
    """The mean ROC curves of one setting."""
    check_count("setting", setting, 1, 2)
    aucs = table[(table["setting"] == setting) & (table["measure"] == "auc")]
    texts = with_error(aucs["estimate"], aucs["se"], fixed)
    own = curves[curves["setting"] == setting]
    labelled = [
        (f"{_NAMES[name]}: {text}", own[own["combination"] == name])
        for name, text in zip(aucs["score"], texts, strict=True)
    ]
    with styled(ax) as ax:
        draw_roc(ax, labelled, f"Setting {setting}")
    return ax
