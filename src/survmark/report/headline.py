"""The one table of a study's figures to quote."""

from collections.abc import Iterator, Sequence
from functools import partial
from math import isnan
from typing import Any

import pandas as pd

from survmark.report.answer import Claim, Comparison
from survmark.report.document import Table
from survmark.report.numbers import Format, brief, fixed, interval, level, percent
from survmark.report.view import CORRECTED, View

_MOST_SCORES_IN_FULL = 4
_TWO_DIGITS = partial(fixed, digits=2)
_MEASURES: dict[str, tuple[str, Format]] = {
    "c_harrell": ("Harrell's C", fixed),
    "brier": ("Brier score", fixed),
    "oe_ratio": ("Observed / expected", _TWO_DIGITS),
    "calibration_slope": ("Calibration slope", _TWO_DIGITS),
}


def headline_table(
    view: View, horizon: float, comparisons: Sequence[Comparison], *, thresholds: bool
) -> Table:
    """Each score's main measures at `horizon`, with the AUC at other horizons and in subgroups.

    Args:
        view: The rows in the validation to quote, with one kind of AUC.
        horizon: The one that the answer is about.
        comparisons: The pairs whose differences are shown.
        thresholds: Whether the user gave thresholds, at which to show net benefit and the NRI.
    """
    main, names = view.only(group="", horizon=horizon), view.only(measure="auc").distinct("score")
    pairs = [(pair.new, pair.old) for pair in comparisons]
    featured = names if len(names) <= _MOST_SCORES_IN_FULL else [*pairs[0][::-1]]
    lines = [*_lines(main, "auc", "AUC", fixed, names, pairs)]
    for other in (time for time in view.only(measure="auc").distinct("horizon") if time != horizon):
        rows = view.only(group="", horizon=other)
        lines += _lines(rows, "auc", f"AUC at {view.when(other)}", fixed, featured, pairs)
    for group in filter(None, view.distinct("group")):
        rows = view.only(group=group, horizon=horizon)
        lines += _lines(rows, "auc", f"AUC if {view.by} = {group}", fixed, featured, pairs)
    for measure, (label, form) in _MEASURES.items():
        lines += _lines(main, measure, label, form, featured, pairs)
    for threshold in dict.fromkeys(row.threshold for row in main.rows("net_benefit") * thresholds):
        label = f"Net benefit at {level(threshold)}"
        lines += _lines(
            main.only(threshold=threshold), "net_benefit", label, fixed, featured, pairs
        )
    for row in main.rows("nri", score=featured) * thresholds:
        new, old = row.score, row.reference
        if any(old == larger for larger, _ in pairs):  # the reference is the larger model
            new, old = old, new
        lines.append(["NRI", new, "", _cell(Claim(row, "unclear").of(new).row, percent), old])
    for rate in ("sensitivity", "specificity"):
        for row in (row for row in main.rows(rate) if row.rule != "youden"):
            label = f"{rate.capitalize()} at {brief(row.cutoff)}"
            lines.append([label, row.score, _cell(row, partial(percent, digits=0)), "", ""])
    ci = f" ({view.ci})" if view.frame["lower"].notna().any() else ""
    frame = pd.DataFrame(
        lines, columns=["Measure", "Score", f"Estimate{ci}", f"Difference{ci}", "From"]
    )
    if len(names) == 1:
        frame = frame.iloc[:, :3]
    kinds = main.only(measure="auc").distinct("validation")
    kind = next((f", {CORRECTED.get(k, k)}" for k in kinds if k != "fixed"), "")
    return Table(f"Figures at {view.when(horizon)}{kind}", frame, stub=2)


def _lines(
    view: View,
    measure: str,
    label: str,
    form: Format,
    names: list[str],
    pairs: list[tuple[str, str]],
) -> Iterator[list[str]]:
    """A line for each score, or for each score that it is compared with."""
    differences = {frozenset((r.score, r.reference)): r for r in view.rows(f"delta_{measure}")}
    for row in view.rows(measure, score=names):
        own = [pair for pair in pairs if pair[0] == row.score and frozenset(pair) in differences]
        for new, old in own:
            change = Claim(differences[frozenset((new, old))], "unclear").of(new).row
            yield [label, new, _cell(row, form), _cell(change, form), old]
        if not own:
            yield [label, row.score, _cell(row, form), "", ""]


def _cell(row: Any, form: Format) -> str:
    return "n/a" if isnan(row.estimate) else interval(row.estimate, row.lower, row.upper, form)
