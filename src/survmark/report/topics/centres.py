"""Each centre in turn: how far the figures differ, and what to expect in a new centre."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import isnan
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from survmark.findings.centres import FEW_CASES, Centres
from survmark.findings.claims import Comparison, seen_from
from survmark.findings.rows import POOLED
from survmark.report import style
from survmark.report.document import Block, Paragraph, Plot, Table
from survmark.report.numbers import Format, interval, level, listing, percent, sentence_case
from survmark.report.references import Citations
from survmark.report.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAIN = ("auc", "delta_auc", "oe_ratio", "calibration_slope")
"""The measures that a study's answer speaks of."""
_OTHERS = (
    "c_harrell", "delta_c_harrell", "c_uno", "delta_c_uno", "nri", "idi", "brier", "delta_brier",
    "net_benefit", "delta_net_benefit",
)  # fmt: skip
_GUIDES = {"auc": 0.5, "oe_ratio": 1.0, "calibration_slope": 1.0, "nri": 0.0, "idi": 0.0}
_MOST_IN_A_PLOT, _MOST_SERIES, _MOST_PLOTS = 60, 3, 4
_FEWEST_TO_PREDICT = 3  # centres
_WELL_CALIBRATED = 1.25  # observed over expected, or its inverse
_SOURCES = (
    "Royston P, Parmar MKB, Sylvester R. Construction and validation of a prognostic model across "
    "several studies, with an application in superficial bladder cancer. Stat Med 2004;23:907-26.",
    "Debray TPA, Moons KGM, Ahmed I, Koffijberg H, Riley RD. A framework for developing, "
    "implementing, and evaluating clinical prediction models in an individual participant data "
    "meta-analysis. Stat Med 2013;32:3158-80.",
)


class _Series(NamedTuple):
    """One estimate: pooled, and in each centre that was measured."""

    pooled: Any
    each: list[Any]

    def name(self, view: View) -> str:
        text, threshold = view.names(self.pooled), getattr(self.pooled, "threshold", np.nan)
        return text if isnan(threshold) else f"{text} at {level(threshold)}"

    def seen_from(self, score: str) -> "_Series":
        """With the signs of a difference changed if `score` is its reference."""
        row = self.pooled
        if row.score == score:
            return self
        ends = {
            "prediction_lower": -row.prediction_upper,
            "prediction_upper": -row.prediction_lower,
        }
        turned = seen_from(score, row)._replace(score=score, reference=row.score, **ends)
        return _Series(turned, [seen_from(score, own) for own in self.each])

    def extremes(self, form: Format) -> list[str]:
        """Such as "0.38 in A", for the lowest centre and for the highest."""
        rows = sorted(self.each, key=lambda row: row.estimate)
        return [f"{form(row.estimate)} in “{row.held_out}”" for row in (rows[0], rows[-1])]

    def prediction(self, form: Format) -> str:
        """Such as "0.21 to 4.10"; empty if there is no such interval."""
        low, high = self.pooled.prediction_lower, self.pooled.prediction_upper
        return "" if isnan(low) else f"{form(low)} to {form(high)}"


def sentences(view: View, pair: Comparison) -> list[str]:
    """The spread of the main comparison's figures, for a study's answer."""
    if (centres := view.findings.centres) is None:
        return []
    found, names = view.findings, [pair.new, pair.old]
    column = view.variable(centres.column)
    named = "" if column.lower() in ("centre", "center") else f" ({column})"
    each = f"each of the {len(centres.sizes)} centres{named}"
    measured = max(len(one.each) for one in _series(view, "auc", [pair.new]))
    if measured < len(centres.sizes):
        each = f"each of {measured} centres{named} out of {len(centres.sizes)}"
    text = f"{sentence_case(each)} was measured on its own"
    if found.fitted:
        text = f"In internal-external validation, {each} was judged by models fitted to the others"
    texts = [f"{text}, and the figures were pooled."]

    def spread(measure: str, what: str, score: str) -> _Series | None:
        own = _series(
            view.only(reference=["", *names]), measure, names if "delta" in measure else [score]
        )
        if not own or len((one := own[0].seen_from(score)).each) < 2:
            return None
        form = view.form(measure)
        text = "{} runs from {} to {}".format(what, *one.extremes(form))
        if expected := one.prediction(form):
            text += f"; in a new centre, expect {expected} ({_pi(view)}"
            text += f", I² = {percent(one.pooled.i_squared, 0)})"
        texts.append(f"{text}.")
        return one

    spread("auc", f"The AUC of “{pair.new}”", pair.new)
    gain = spread("delta_auc", f"Its difference from “{pair.old}”", pair.new)
    if gain and gain.pooled.lower > 0 >= gain.pooled.prediction_lower:
        texts.append("So the gain holds on average, but could be nil in a given centre.")
    if measured < _FEWEST_TO_PREDICT:
        texts.append("So few centres cannot show what to expect in a new one.")
    ranking, texts[:] = " ".join(texts), []
    for score in [name for name in names if name in found.with_risks][:1]:
        ratio = spread("oe_ratio", f"For “{score}”, observed over expected", score)
        if ratio and _may_be_off(ratio.pooled):
            texts.append("So in a new centre its risks could be well off, and need checking there.")
        spread("calibration_slope", "The calibration slope", score)
    return list(filter(None, [ranking, " ".join(texts)]))


def spread_table(view: View, scores: Sequence[str] | None = None) -> list[Block]:
    """The pooled figures beside their range. With `scores`, the main ones of those alone."""
    lines = []
    for measure in _measures(view, MAIN if scores else (*MAIN, *_OTHERS)):
        form = view.form(measure)
        for one in (one for one in _series(view, measure, scores) if one.each):
            row, values = one.pooled, [own.estimate for own in one.each]
            pooled = interval(row.estimate, row.lower, row.upper, form)
            seen = f"{form(min(values))} to {form(max(values))}"
            figures = [pooled, seen, one.prediction(form), percent(row.i_squared, 0)]
            lines.append([_label(view, measure), one.name(view), *figures])
    if not lines:
        return []
    header = ["Measure", "Score", f"Pooled ({view.ci})", "Range", "In a new centre", "I²"]
    note = (
        f"The pooled figure is that of an average centre. For a new centre, read the {_pi(view)}, "
        "which needs three centres. I² is the share of the spread that is beyond chance."
    )
    title = f"Between the centres{_at(view, view.findings.main_horizon)}"
    return [Table(title, pd.DataFrame(lines, columns=header), note, stub=2)]


def blocks(view: View, scores: Sequence[str]) -> list[Block]:
    """A page's section: forest plots and a table of some `scores`, and the spread of them all."""
    if (centres := view.findings.centres) is None:
        return []
    horizon, measures = (
        view.findings.main_horizon,
        _measures(view, MAIN) or _measures(view, _OTHERS),
    )
    measures = [name for name in measures if _series(view, name, scores)][:_MOST_PLOTS]
    how = "by models fitted to the other centres" if view.findings.fitted else "on its own"
    text = f"Each level of {centres.column} is judged {how}, with intervals from its own subjects."
    plots = []
    for measure in measures:
        caption = (
            f"{_label(view, measure)} in each centre{_at(view, horizon)}, with its {view.ci}. The "
            f"last line is the {_pi(view)} for a new centre."
        )
        if len(centres.sizes) > _MOST_IN_A_PLOT:
            caption += f" The {_MOST_IN_A_PLOT} centres with the most events are shown."
        draw = partial(draw_forest, view=view, measure=measure, horizon=horizon, scores=scores)
        size = 4.4, _height(centres, len(_series(view, measure, scores)[:_MOST_SERIES]))
        plots.append(Plot(f"{_label(view, measure)} by centre", caption, draw, size))
    return [
        Paragraph(text),
        *plots,
        *spread_table(view),
        _by_centre(view, centres, measures, scores),
    ]


def draw_forest(
    ax: "Axes", view: View, measure: str, horizon: float, scores: Sequence[str] | None = None
) -> None:
    """Each centre's estimate and interval, then the pooled one, and that for a new centre."""
    centres, series = view.findings.centres, _series(view, measure, scores, horizon)[:_MOST_SERIES]
    assert centres is not None
    largest = centres.sizes["events"].nlargest(_MOST_IN_A_PLOT).index
    names = [name for name in centres.sizes.index if name in largest]
    place, pooled_at = {name: k for k, name in enumerate(names)}, len(names) + 0.4
    style.grow(ax, _height(centres, len(series)))
    if (guide := 0.0 if measure.startswith("delta_") else _GUIDES.get(measure)) is not None:
        ax.axvline(guide, **style.GUIDE)
    ax.axhline(len(names) - 0.3, **style.GUIDE | {"linewidth": 0.4})
    for k, one in enumerate(series):
        shift, colour = 0.7 * (k - (len(series) - 1) / 2) / len(series), style.line(k)["color"]
        rows, mean = [row for row in one.each if row.held_out in place], one.pooled
        y = [place[row.held_out] + shift for row in rows]
        ax.hlines(y, [row.lower for row in rows], [row.upper for row in rows], colour, lw=1)
        ax.plot([row.estimate for row in rows], y, label=one.name(view), **style.points(k))
        ax.hlines(pooled_at + shift, mean.lower, mean.upper, colour, lw=2.2)
        ax.plot(mean.estimate, pooled_at + shift, **style.points(k), markersize=7)
        ends = mean.prediction_lower, mean.prediction_upper
        ax.hlines(pooled_at + 1 + shift, *ends, colour, lw=4.5, alpha=0.45)
    measured = {row.held_out for one in series for row in one.each}
    ticks = [style.label(n, 24, 1) + " (left out)" * (n not in measured) for n in names]
    ax.set_yticks([*place.values(), pooled_at, pooled_at + 1], [*ticks, "Pooled", "A new centre"])
    ax.tick_params(axis="y", length=0, labelsize=8)
    ax.set(ylim=(pooled_at + 1.7, -0.7), xlabel=f"{_label(view, measure)}{_at(view, horizon)}")
    ax.set_title(f"By {style.label(centres.column, 36, 1)}")
    if measure == "oe_ratio":
        _ratio_axis(ax)
    else:
        ax.locator_params(axis="x", nbins=5)
    style.legend(ax, below=True, handlelength=1)


def drawable(view: View) -> list[str]:
    """The measures that have a forest plot, the main one first."""
    return _measures(view, (*MAIN, *_OTHERS))


def methods(view: View, cite: Citations) -> list[str]:
    """How the centres were measured and pooled."""
    if (centres := view.findings.centres) is None:
        return []
    options, first = (
        view.findings.options,
        f"Each level of {centres.column} was analysed on its own",
    )
    if view.findings.fitted:
        first = (
            f"In internal-external validation {cite.in_full(*_SOURCES)}, each level of "
            f"{centres.column} was held out in turn, and judged by models fitted to the others"
        )
    source = f"{options.n_resamples:,} bootstrap resamples"
    source = "influence functions" if options.inference == "influence" else source
    return [
        f"{first}, if it had {centres.fewest_cases} events and as many subjects followed to the "
        f"horizon. Its variances came from {source} within it, with the scores held fixed.",
        "The centres were pooled by random effects, with the variance between them by restricted "
        "maximum likelihood: proportions on the logit scale, and observed over expected on the log "
        "scale. Pooled intervals were Hartung and Knapp's, never narrower than the usual ones, and "
        "prediction intervals used t with two fewer degrees of freedom than there were centres, "
        "and took the variance between them as at least its own standard error. "
        f"Where most centres had under {FEW_CASES} events, their variances were taken from "
        "their sizes.",
    ]


def _measures(view: View, candidates: Sequence[str]) -> list[str]:
    present = view.only(validation=POOLED).distinct("measure")
    return [name for name in candidates if name in present]


def _series(
    view: View, measure: str, scores: Sequence[str] | None, horizon: float | None = None
) -> list[_Series]:
    """Everyone's pooled rows of a measure, by default at the main horizon, with the centres'."""
    found = view.findings
    assert found.centres is not None
    horizon = found.main_horizon if horizon is None else horizon
    labels: dict[str, Any] = {"group": "", "horizon": horizon, "measure": measure}
    labels |= {"method": found.methods.auc} if measure == "auc" else {}
    labels |= {"score": list(scores), "reference": ["", *scores]} if scores else {}
    each = replace(view, frame=found.centres.estimates.dropna(subset="estimate")).only(**labels)

    def in_centres(row: Any) -> list[Any]:
        own = {"threshold": row.threshold} if "net_benefit" in measure else {}
        return each.rows(measure, score=row.score, reference=row.reference, **own)

    pooled = view.only(validation=POOLED, **labels).rows(measure)
    return [_Series(row, in_centres(row)) for row in pooled]


def _by_centre(view: View, centres: Centres, measures: list[str], scores: Sequence[str]) -> Table:
    """Each centre's size, and each measure of the last score that has it."""
    columns: dict[str, Any] = {"Centre": centres.sizes.index}
    columns |= {name.capitalize(): own.to_numpy() for name, own in centres.sizes.items()}  # type: ignore[attr-defined]
    shown: dict[str, None] = {}
    for measure in measures:
        one = max(_series(view, measure, scores), key=lambda s: scores.index(s.pooled.score))
        cells = {
            r.held_out: interval(r.estimate, r.lower, r.upper, view.form(measure)) for r in one.each
        }
        columns[_label(view, measure)] = [cells.get(name, "n/a") for name in centres.sizes.index]
        shown[one.name(view)] = None
    note = f"Of {listing(shown)}, with {view.ci}s where there are 10 events. n/a: not measured."
    return Table(f"Each centre{_at(view, view.findings.main_horizon)}", pd.DataFrame(columns), note)


def _may_be_off(ratio: Any) -> bool:
    low, high = ratio.prediction_lower, ratio.prediction_upper
    return bool(low < 1 / _WELL_CALIBRATED or high > _WELL_CALIBRATED)


def _ratio_axis(ax: "Axes") -> None:
    """Logarithmic, with round ticks."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    ticks = next(
        (inside for inside in _round_ratios(low, high) if len(inside) <= 7), [low, 1.0, high]
    )
    ax.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    ax.minorticks_off()


def _round_ratios(low: float, high: float) -> Iterator[list[float]]:
    """Ever coarser sets of round numbers between two ratios."""
    decades = 10.0 ** np.arange(-9, 10)
    fine = (np.arange(step, 3, step) for step in (0.05, 0.1, 0.25))
    for ticks in (*(fine if high < 3 else ()), np.outer(decades, [1, 2, 5]).ravel(), decades):
        yield ticks[(low <= ticks) & (ticks <= high)].tolist()


def _height(centres: Centres, n_series: int) -> float:
    return 1.5 + (0.12 + 0.08 * n_series) * (min(len(centres.sizes), _MOST_IN_A_PLOT) + 3)


def _label(view: View, measure: str) -> str:
    name = view.label(measure)
    return sentence_case(
        f"{name.removesuffix(' score')} difference" if "delta" in measure else name
    )


def _at(view: View, horizon: float) -> str:
    return f" at {view.when(horizon)}" if horizon < np.inf else ""


def _pi(view: View) -> str:
    return f"{level(view.confidence_level)} prediction interval"
