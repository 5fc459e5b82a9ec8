"""The main part's results: a few paragraphs, three tables and the figures."""

from collections.abc import Callable, Mapping, Sequence
from math import isnan
from typing import Any

from survmark.report.document import Block, Paragraph, Plot, Table, exhibit_names
from survmark.report.numbers import listing, lowered, percent, plural, without_unit
from survmark.report.topic import Topic
from survmark.report.topics import flow, headline, subjects
from survmark.report.view import View


def blocks(
    quoted: View,
    topics: Mapping[Topic, View],
    ratios: Sequence[Block],
    survival: Sequence[Block],
    findings: Sequence[str],
) -> list[Block]:
    """`findings` are the answer's sentences after its first. `topics` give the curves."""
    found, when = quoted.findings, quoted.when(quoted.findings.main_horizon)
    diagram, people = flow.diagram(quoted), subjects.characteristics_table(found.characteristics())
    performance = headline.for_paper(quoted)
    curves = {
        topic.name: plot
        for topic, view in topics.items()
        for plot in topic.plots(view)
        if plot.name == f"{topic.name} {when}"
    }
    tables = [block for block in ratios if isinstance(block, Table)]
    groups = [block for block in survival if isinstance(block, Plot)][-1:]
    names = exhibit_names([diagram, people, *tables, performance, *groups, *curves.values()])

    def name(exhibit: Block) -> str:
        return names[id(exhibit)]

    shown = [f"{name(table)} gives the {lowered(table.title)}." for table in tables]
    marker = found.marker()
    basis = without_unit(marker.label) if marker and found.marker_groups() else "predicted risk"
    shown += [f"{name(plot)} shows the outcome by {basis}." for plot in groups]
    return [
        Paragraph(_subjects(quoted, name(diagram), name(people))),
        diagram,
        people,
        *([Paragraph(" ".join(shown))] if shown else []),
        *ratios,
        Paragraph(" ".join(_performance(quoted, name(performance), curves, name))),
        *(Paragraph(text.replace("\n", " ")) for text in findings),
        performance,
        *groups,
        *curves.values(),
    ]


def _subjects(view: View, diagram: str, table: str) -> str:
    found, used = view.findings, view.findings.subjects
    follow_up, when = found.follow_up(), view.when(found.main_horizon)
    (by_then,) = follow_up.table[follow_up.table["horizon"] == found.main_horizon].itertuples()
    counts = [plural(used.n_events, "event")]
    counts += [plural(used.n_competing, "competing event")] * bool(used.n_competing)
    median = "" if isnan(follow_up.median) else subjects.median_follow_up(view)
    row: Any = by_then
    return (
        f"We analysed {plural(used.n_used, 'subject')} ({diagram}), whom {table} describes. "
        f"{f'Over a median follow-up of {median}, there' if median else 'There'} were "
        f"{listing(counts)}. By {when}, {row.events:,} had the event, and its "
        f"{subjects.risk_estimator(used)} risk was {percent(row.observed_risk)}."
    )


def _performance(
    view: View, table: str, curves: Mapping[str, Plot], name: Callable[[Block], str]
) -> list[str]:
    found, new = view.findings, view.findings.comparisons()[0].new
    main = view.only(group="", horizon=found.main_horizon)

    def figure(topic: str) -> str:
        return f" ({name(curves[topic])})" if topic in curves else ""

    def quoted(measure: str, score: str) -> str:
        rows = [row for row in main.rows(measure, score=score) if not isnan(row.estimate)]
        return view.quote(rows[0], view.form(measure)) if rows else ""

    texts = [f"{table} gives the performance."]
    if auc := quoted("auc", new):
        texts.append(f"The AUC of “{new}” was {auc}{figure('roc')}.")
    score = new if new in found.with_risks else found.risk_reference
    if (ratio := quoted("oe_ratio", score)) and (slope := quoted("calibration_slope", score)):
        whose = "Its ratio" if auc and score == new else f"For “{score}”, the ratio"
        texts.append(
            f"{whose} of observed to expected risk was {ratio}, and the calibration slope "
            f"{slope}; both should be one{figure('calibration')}."
        )
    if "net_benefit" in curves:
        texts.append(f"{name(curves['net_benefit'])} shows the net benefit of acting on the risks.")
    return texts
