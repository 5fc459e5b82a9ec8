"""Survival, or cumulative incidence, by risk group."""

from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from survmark.analyses.results.sections.subjects import incidence_curve, risk_estimator
from survmark.analyses.setup import Setup
from survmark.arrays import Indices
from survmark.kernels.ranking import categorise
from survmark.report.document import Block, Plot, Table
from survmark.report.numbers import brief, percent
from survmark.report.plots import draw_survival
from survmark.report.reclassification import category_names
from survmark.report.style import thin
from survmark.report.view import View

_MOST_GROUPS = 6


def risk_group_blocks(
    setup: Setup, view: View, names: list[str], horizon: float, thresholds: tuple[float, ...]
) -> list[Block]:
    """For each score a figure with numbers at risk, and one table of the groups."""
    from matplotlib.ticker import MaxNLocator

    sample, (scale, unit), when = setup.sample, view.time_axis(), view.when(horizon)
    last, stop = sample.time[-1] * scale, sample.stop(horizon)
    ticks = np.array(
        MaxNLocator(7 if len(sample) < 100_000 else 5, steps=[1, 2, 5, 10]).tick_values(0, last)
    )
    ticks = ticks[(ticks >= 0) & (ticks <= last)]
    quantity = "Cumulative incidence" if sample.competing else "Event-free"
    panels, lines, highest = [], [], 0.01
    for name in names:
        group, labels, basis = _groups(setup, name, horizon, thresholds)
        curves, at_risk = {}, {}
        for k in np.flatnonzero(np.bincount(group)):
            rows = np.flatnonzero(group == k)
            time, weights = np.r_[0, sample.time[rows] * scale], sample.sampling[rows]
            risk = incidence_curve(sample.status[rows], weights)
            shown = thin(time, risk, most=600)
            value = risk[shown] if sample.competing else 1 - risk[shown]
            curves[labels[k]] = pd.DataFrame({"time": time[shown], "value": value})
            highest = max(highest, value.max())
            at_risk[labels[k]] = rows.size - time[1:].searchsorted(ticks * (1 - 1e-12))
            early, expected = rows[rows < stop], np.nan
            if name in setup.with_risks:
                expected = np.average(setup.prediction(name, horizon).risk[0, rows], None, weights)
            unfollowed = early.size == rows.size and not sample.status[rows[-1]]
            observed = percent(risk[early.size]) + "*" * unfollowed
            events = np.count_nonzero(sample.status[early] == 1)
            lines.append([name, labels[k], rows.size, events, percent(expected), observed])
        numbers = pd.DataFrame.from_dict(at_risk, "index").set_axis(ticks, axis=1)
        panels.append((name, curves, numbers, basis.format(when)))
    kind = "Cumulative incidence of the event" if sample.competing else "Event-free survival"
    plots = [
        Plot(
            f"risk groups {name}",
            f"{kind} ({risk_estimator(sample)}) by {basis} “{name}”.",
            partial(
                draw_survival,
                curves=curves,
                at_risk=numbers,
                labels=(name, unit, quantity),
                highest=highest,
            ),
            (4.4, 4.1 + 0.2 * len(curves)),
        )
        for name, curves, numbers, basis in panels
    ]
    header = ["Score", "Group", "Subjects", "Events", "Mean predicted risk", "Observed risk"]
    frame = pd.DataFrame(lines, columns=header)
    note = "* Nobody was followed that long: this is the last risk seen."
    note *= any(str(line[-1]).endswith("*") for line in lines)
    frame = frame if frame[header[4]].any() else frame.drop(columns=header[4])
    return [*plots, Table(f"Events and risk by {when} in each group", frame, note, stub=2)]


def _groups(
    setup: Setup, name: str, horizon: float, thresholds: tuple[float, ...]
) -> tuple[Indices, list[str], str]:
    """Each subject's group, the groups' labels, and what they are groups of."""
    prediction, has_risk = setup.prediction(name, horizon), name in setup.with_risks
    if has_risk and 0 < len(thresholds) < _MOST_GROUPS:
        group = categorise(prediction.risk, np.array(thresholds))[0]
        return group, category_names(thresholds), "the risk by {} that is predicted by"
    values = prediction.risk[0] if has_risk else setup.predictors[name].sign * prediction.score[0]
    if not (below_top := values[values < values.max()]).size:
        return np.zeros(values.size, np.intp), ["Everyone"], "the one value of"
    thirds = np.quantile(values, [1 / 3, 2 / 3], method="lower")
    edges = np.unique(np.minimum(thirds, below_top.max()))
    texts = [f"{brief(100 * edge, 3)}%" if has_risk else brief(edge) for edge in edges]
    labels = [f"≤{texts[0]}", *(f">{a} to {b}" for a, b in pairwise(texts)), f">{texts[-1]}"]
    basis = "tertiles of the risk by {} that is predicted by" if has_risk else "tertiles of"
    return edges.searchsorted(values), labels, basis
