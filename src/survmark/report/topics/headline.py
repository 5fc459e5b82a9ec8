"""The one table of a study's figures to quote."""

from collections.abc import Iterator
from dataclasses import replace
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from survmark.findings.claims import seen_from
from survmark.findings.rows import CORRECTED
from survmark.report.document import Table
from survmark.report.numbers import Format, brief, interval, level, listing, p_clause, sentence_case
from survmark.report.topics import other_measures
from survmark.report.topics.added_value import test_name
from survmark.report.view import View

_MOST_SCORES_IN_FULL, _MOST_COLUMNS = 4, 3
_AUC_MEANING = (
    "AUC: the area under the ROC curve, which is the chance that a subject who has the event by "
    "then is ranked above one who does not; 0.5 is a coin toss, and 1 is perfect."
)
_LAID_OUT_HERE = ("auc", "net_benefit", "nri")


def table(quoted: View) -> Table:
    """Each score's main measures at the main horizon, with the AUC at others and in subgroups."""
    found, view = quoted.findings, quoted.only(horizon=quoted.horizons())
    horizon, thresholds = found.main_horizon, bool(found.methods.thresholds)
    main, names = view.only(group="", horizon=horizon), view.only(measure="auc").distinct("score")
    pairs = [(pair.new, pair.old) for pair in found.comparisons()]
    featured = names if len(names) <= _MOST_SCORES_IN_FULL else [*pairs[0][::-1]]
    lines = [*_lines(main, "auc", "AUC", names, pairs)]
    for other in (time for time in view.only(measure="auc").distinct("horizon") if time != horizon):
        rows = view.only(group="", horizon=other)
        lines += _lines(rows, "auc", f"AUC at {view.when(other)}", featured, pairs)
    for group in filter(None, view.distinct("group")):
        rows = view.only(group=group, horizon=horizon)
        lines += _lines(
            rows, "auc", f"AUC if {view.variable(str(view.by))} = {group}", featured, pairs
        )
    for measure, own in found.measures.items():
        if own.headline and own.topic and measure not in _LAID_OUT_HERE:
            lines += _lines(main, measure, own.label, featured, pairs)
    for threshold in dict.fromkeys(row.threshold for row in main.rows("net_benefit") * thresholds):
        label = f"{view.label('net_benefit')} at {level(threshold)}"
        lines += _lines(main.only(threshold=threshold), "net_benefit", label, featured, pairs)
    for row in main.rows("nri", score=featured) * thresholds:
        new, old = row.score, row.reference
        if any(old == larger for larger, _ in pairs):  # the reference is the larger model
            new, old = old, new
        gain = _cell(seen_from(new, row), view.form("nri"))
        lines.append([view.label("nri"), new, "", gain, old])
    for rate in ("sensitivity", "specificity"):
        for row in (row for row in main.rows(rate) if row.rule != "youden"):
            label = f"{view.label(rate)} at {brief(row.cutoff)}"
            lines.append([label, row.score, _cell(row, view.form(rate)), "", ""])
    for measure in (name for name in other_measures.names(main) if found.measures[name].headline):
        rows = main.only(measure=[measure, f"delta_{measure}"])
        settings = np.array([other_measures.setting(r) for r in rows.frame.itertuples(index=False)])
        for setting in dict.fromkeys(settings):
            label = ", ".join(filter(None, [view.label(measure), setting]))
            alike = replace(rows, frame=rows.frame[settings == setting])
            lines += _lines(alike, measure, label, ["", *featured], pairs)
    ci = f" ({view.ci})" if view.frame["lower"].notna().any() else ""
    frame = pd.DataFrame(
        lines, columns=["Measure", "Score", f"Estimate{ci}", f"Difference{ci}", "From"]
    )
    if len(names) == 1:
        frame = frame.iloc[:, :3]
    kinds = main.only(measure="auc").distinct("validation")
    kind = next((f", {CORRECTED.get(k, k)}" for k in kinds if k != "fixed"), "")
    return Table(f"Figures at {view.when(horizon)}{kind}", frame, stub=2)


def for_paper(quoted: View) -> Table:
    """The same with a column for each of a few scores, and with the test of added value."""
    found, long = quoted.findings, table(quoted)
    lines, main = long.frame.to_numpy().tolist(), found.comparisons()[0]
    if main.is_tested:
        test = main.tests[0]
        lines.append(
            [sentence_case(test_name(test)), main.new, "", p_clause(test.p_value), main.old]
        )
    notes = [_AUC_MEANING, "NRI: net reclassification improvement."]
    notes = [note for note in notes if any(line[0].startswith(note[:3]) for line in lines)]
    if any(cell.endswith(")") for line in lines for cell in line[2:4]):
        notes.insert(0, f"In brackets are {quoted.ci}s.")
    fixed = [f"“{name}”" for name in found.scores if name not in found.fitted]
    if found.fitted and fixed and not found.centres:
        notes.append(f"Not fitted here, and so in no need of correction: {listing(fixed, 4)}.")
    title = long.title.replace("Figures", "Performance", 1)
    if len(found.scores) > _MOST_COLUMNS:
        lines = [[what, quoted.name(new), a, b, quoted.name(old)] for what, new, a, b, old in lines]
        return Table(
            title, pd.DataFrame(lines, columns=long.frame.columns), " ".join(notes), stub=2
        )
    cells: dict[str, dict[str | None, str]] = {}
    for what, score, estimate, change, old in ([*line, "", ""][:5] for line in lines):
        cells.setdefault(what, {})[score or main.new] = estimate
        if change and (score, old) == (main.new, main.old):
            cells[what][None] = change
    keys: list[str | None] = [*found.scores]
    if main.old:  # beside its own pair, or it would be read as the last score's
        keys.insert(max(keys.index(main.old), keys.index(main.new)) + 1, None)
    body = [[what, *(own.get(key, "") for key in keys)] for what, own in cells.items()]
    header = ["Measure", *("Difference" if key is None else quoted.name(key) for key in keys)]
    notes += [f"The difference is “{main.new}” less “{main.old}”."] * bool(main.old)
    notes += ["It is pooled over the centres on its own."] * bool(main.old and found.centres)
    return Table(
        title, pd.DataFrame([b for b in body if any(b[1:])], columns=header), " ".join(notes)
    )


def _lines(
    view: View, measure: str, label: str, names: list[str], pairs: list[tuple[str, str]]
) -> Iterator[list[str]]:
    """A line for each score, or for each score that it is compared with."""
    form = view.form(measure)
    if view.findings.measures[measure].topic in ("roc", "concordance"):  # which no update changes
        same = [(pair.new, pair.old) for pair in view.findings.comparisons() if pair.recalibrates]
        pairs = [pair for pair in pairs if pair not in same]
    differences = {frozenset((r.score, r.reference)): r for r in view.rows(f"delta_{measure}")}
    for row in view.rows(measure, score=names):
        own = [pair for pair in pairs if pair[0] == row.score and frozenset(pair) in differences]
        for new, old in own:
            change = seen_from(new, differences[frozenset((new, old))])
            yield [label, new, _cell(row, form), _cell(change, form), old]
        if not own:
            cells = ["", _cell(row, form)] if row.reference else [_cell(row, form), ""]
            yield [label, row.score, *cells, row.reference]


def _cell(row: Any, form: Format) -> str:
    return "n/a" if isnan(row.estimate) else interval(row.estimate, row.lower, row.upper, form)
