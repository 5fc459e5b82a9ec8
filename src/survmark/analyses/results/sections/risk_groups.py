"""Survival, or cumulative incidence, by risk group."""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from survmark.analyses.results.sections.subjects import incidence_curve, risk_estimator
from survmark.analyses.setup import Setup
from survmark.arrays import Floats, Indices
from survmark.data.sample import Sample
from survmark.data.small_groups import FEWEST_IN_A_MEAN, anonymous, merge_small
from survmark.kernels.ranking import categorise
from survmark.report.document import Block, Plot, Table
from survmark.report.numbers import brief, percent
from survmark.report.plots import draw_survival
from survmark.report.reclassification import category_names
from survmark.report.style import round_ticks, thin
from survmark.report.view import View

_MOST_GROUPS = 6
_DRAWN_POINTS = 600


class _Group(NamedTuple):
    """The subjects of one risk group, and what happened to them."""

    label: str
    curve: pd.DataFrame
    """`time, risk`, thinned for drawing."""
    times: Floats
    """Each subject's, in order."""
    n_events: int
    predicted: float
    observed: float
    followed: bool
    """Whether anyone's outcome settles the risk at the horizon."""


def risk_group_blocks(
    setup: Setup, view: View, names: list[str], horizon: float, thresholds: tuple[float, ...]
) -> list[Block]:
    """For each score a figure with numbers at risk, and one table of the groups."""
    when, groups, bases = view.when(horizon), {}, {}
    for name in names:
        codes, labels, basis = _assign(setup, name, horizon, thresholds)
        bases[name] = basis.format(when)
        groups[name] = [
            _follow(setup, name, horizon, labels[k], np.flatnonzero(codes == k))
            for k in np.flatnonzero(np.bincount(codes))
        ]
    highest = 1.0
    if setup.sample.competing:
        highest = max(0.01, *(g.curve["risk"].max() for own in groups.values() for g in own))
    plots = [_plot(setup.sample, view, name, bases[name], groups[name], highest) for name in names]
    return [*plots, _table(groups, when)]


def _follow(setup: Setup, name: str, horizon: float, label: str, rows: Indices) -> _Group:
    sample = setup.sample
    status, weights, time = sample.status[rows], sample.sampling[rows], np.r_[0, sample.time[rows]]
    risk, stop = incidence_curve(status, weights), int(rows.searchsorted(sample.stop(horizon)))
    shown, predicted = thin(time, risk, most=_DRAWN_POINTS), np.nan
    if name in setup.with_risks:
        predicted = np.average(setup.prediction(name, horizon).risk[0, rows], weights=weights)
    return _Group(
        label,
        pd.DataFrame({"time": time[shown], "risk": risk[shown]}),
        time[1:],
        n_events=int(np.count_nonzero(status[:stop] == 1)),
        predicted=predicted,
        observed=risk[stop],
        followed=stop < rows.size or status[-1] > 0,
    )


def _plot(
    sample: Sample, view: View, name: str, basis: str, groups: list[_Group], highest: float
) -> Plot:
    scale, unit = view.time_axis()
    last, n_ticks = sample.time[-1] * scale, 7 if len(sample) < 100_000 else 5
    ticks = round_ticks(last, n_ticks)
    curves, at_risk = {}, {}
    for group in groups:
        time, risk = group.curve["time"] * scale, group.curve["risk"]
        value = risk if sample.competing else 1 - risk
        curves[group.label] = pd.DataFrame({"time": time, "value": value})
        gone = group.times.searchsorted(ticks / scale * (1 - 1e-12))
        at_risk[group.label] = group.times.size - gone
    kind, axis = "Event-free survival", "Event-free"
    if sample.competing:
        kind, axis = "Cumulative incidence of the event", "Cumulative incidence"
    draw = partial(
        draw_survival,
        curves=curves,
        at_risk=pd.DataFrame.from_dict(at_risk, "index").set_axis(ticks, axis=1),
        labels=(name, unit, axis),
        highest=highest,
    )
    caption = f"{kind} ({risk_estimator(sample)}) by {basis} “{name}”."
    return Plot(f"risk groups {name}", caption, draw, (4.4, 4.1 + 0.2 * len(groups)))


def _table(groups: dict[str, list[_Group]], when: str) -> Table:
    frame = pd.DataFrame(
        {
            "Score": name,
            "Group": group.label,
            "Subjects": group.times.size,
            "Events": group.n_events,
            "Mean predicted risk": percent(group.predicted),
            "Observed risk": percent(group.observed) + ("" if group.followed else "*"),
        }
        for name, own in groups.items()
        for group in own
    )
    if (frame["Mean predicted risk"] == "").all():
        del frame["Mean predicted risk"]
    note = ""
    if not all(group.followed for own in groups.values() for group in own):
        note = "* Nobody was followed that long: this is the last risk seen."
    return Table(f"Events and risk by {when} in each group", frame, note, stub=2)


def _assign(
    setup: Setup, name: str, horizon: float, thresholds: tuple[float, ...]
) -> tuple[Indices, list[str], str]:
    """Each subject's group, the groups' labels, and what they are groups of."""
    prediction, has_risk = setup.prediction(name, horizon), name in setup.with_risks
    if has_risk and 0 < len(thresholds) < _MOST_GROUPS:
        group, edges = categorise(prediction.risk, np.array(thresholds))[0], list(thresholds)
        kept, group = _without_small_groups(group)
        labels = category_names(tuple(edges[k] for k in kept))
        return group, labels, "the risk by {} that is predicted by"
    values = prediction.risk[0] if has_risk else setup.predictors[name].sign * prediction.score[0]
    if not (below_top := values[values < values.max()]).size:
        return np.zeros(values.size, np.intp), ["Everyone"], "the one value of"
    thirds = np.unique(
        np.minimum(np.quantile(values, [1 / 3, 2 / 3], method="lower"), below_top.max())
    )
    kept, group = _without_small_groups(thirds.searchsorted(values))
    edges = [anonymous(values, thirds[k]) for k in kept]
    texts = [f"{brief(100 * edge, 3)}%" if has_risk else brief(edge) for edge in edges]
    basis = "tertiles of the risk by {} that is predicted by" if has_risk else "tertiles of"
    if not texts:
        return group, ["Everyone"], basis
    return (
        group,
        [f"≤{texts[0]}", *(f">{a} to {b}" for a, b in pairwise(texts)), f">{texts[-1]}"],
        basis,
    )


def _without_small_groups(group: Indices) -> tuple[list[int], Indices]:
    """Which edges between the ordered groups stay, and each subject's group then."""
    merged = merge_small(np.bincount(group), FEWEST_IN_A_MEAN, ordered=True)
    kept = [members[-1] for members in merged[:-1]]
    return kept, np.searchsorted(kept, group)
