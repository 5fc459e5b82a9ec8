"""The words, tables and plots of an evaluation at several landmarks."""

from collections.abc import Iterator, Sequence
from functools import partial
from importlib.metadata import version
from math import inf, isnan
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from survmark.findings.claims import Comparison
from survmark.findings.landmarks import LandmarkFindings
from survmark.findings.measures import base_name
from survmark.findings.rows import POOLED, Rows, spaced
from survmark.report import style
from survmark.report.document import (
    Block,
    Document,
    Heading,
    Items,
    Notice,
    Paragraph,
    Plot,
    Table,
    notices,
)
from survmark.report.numbers import (
    brief,
    fixed,
    interval,
    level,
    listing,
    p_clause,
    percent,
    plural,
)
from survmark.report.references import Citations
from survmark.report.topic import VALIDATIONS, qualifier
from survmark.report.topics.subjects import outcome_definition, preparation
from survmark.report.view import ci_label, quote
from survmark.time_units import DAYS_PER_UNIT, format_time

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LANDMARKS, _MOST_HORIZONS, _MOST_SCORES = 12, 3, 4  # that are shown in full
_MANY_DROPPED, _FEW_CASES = 0.05, 100


def document(found: LandmarkFindings, *, whole: bool) -> Document:
    """The answer and its figures; the `whole` page adds plots, further tables and the methods."""
    main = found.main_horizon
    others = spaced([h for h in found.averaged if h != main], _MOST_HORIZONS - 1) if whole else []
    blocks: list[Block] = [Notice(text, "answer") for text in _answers(found)]
    blocks += notices(found.warnings, found.notes)
    for horizon in (main, *others):
        blocks.append(Heading(f"Predicting {_next(found, horizon)}"))
        blocks += _plots(found, horizon) if whole else []
        for measure in _measures(found) if whole else ["auc"]:
            blocks += _tables(found, measure, horizon)
        blocks += _subgroups(found, horizon)
    blocks += [Heading("Subjects at each landmark"), _subjects(found)]
    blocks += [Heading("What to be wary of"), Items(list(_cautions(found)))]
    if whole:
        cite = Citations()
        blocks += [Heading("Methods"), *(Paragraph(" ".join(t)) for t in _methods(found, cite))]
        blocks += [Heading("References", minor=True), Items(cite.papers(), numbered=True)]
    times = found.estimates.distinct("landmark")
    title = "Does measuring again help?" if found.twins else "Prediction at landmarks"
    subtitle = f"{plural(found.visits.n_visits, 'visit')}, {plural(len(times), 'landmark')}"
    return Document(title, blocks, subtitle)


def _answers(found: LandmarkFindings) -> list[str]:
    if found.comparisons:
        return [_verdict(found, pair) for pair in found.comparisons]
    rows = found.means.rows("auc", horizon=found.main_horizon, group="")
    aucs = [f"{quote(row, found.options)} for “{row.score}”" for row in rows]
    return [
        "No score has a twin on the first values, so this does not say whether measuring again "
        f"helps.\n{_over(found)}, the AUC for {_next(found)} is {listing(aucs)}."
    ]


def _verdict(found: LandmarkFindings, pair: Comparison) -> str:
    gain, *brier = pair.claims
    name, row = f"“{pair.new}”", gain.row
    if not found.follow_up["measured_again"].any():
        return f"Nobody was measured again by the last landmark, so there is no verdict on {name}."
    lead = {
        "better": f"Measuring again helps: {name} ranks subjects better with the latest values.",
        "unclear": f"There is no clear evidence that measuring again helps {name} rank subjects.",
        "worse": f"{name} ranks subjects worse with the latest values than with the first.",
    }[gain.finding]
    if gain.obstacle:
        lead = f"There is no verdict on measuring again for {name}, as {gain.obstacle}."
    means = found.means.only(horizon=row.horizon, group="")
    latest, first = (fixed(means.rows("auc", score=n)[0].estimate) for n in (pair.new, pair.old))
    text = (
        f"{lead}\n{_over(found)}, the {qualifier(row)}AUC for {_next(found)} is {latest} with the "
        f"latest values and {first} with the first: a difference of "
        f"{quote(row, found.options)}"
    )
    text += "" if isnan(row.p_value) else f", {p_clause(row.p_value)}"
    if row.p_value < 1 - found.options.confidence_level <= gain.p_adjusted:
        text += f", but {p_clause(gain.p_adjusted)} after allowing for the other scores"
    each = _rows(found, "delta_auc", row.horizon).only(score=pair.new, reference=pair.old)
    each = each.only(landmark=list(found.averaged[row.horizon]))
    if len(rows := sorted(each.rows("delta_auc"), key=lambda one: one.estimate)) > 1:
        low, high = (
            f"{fixed(r.estimate)} at {_when(found, r.landmark)}" for r in rows[:: len(rows) - 1]
        )
        text += f". It runs from {low} to {high}"
    for claim in brier:
        side = {"better": ", so the risks are more accurate", "worse": ", so the risks are worse"}
        text += f". The Brier score changes by {quote(claim.row, found.options)}"
        text += side.get(claim.finding, "")
    is_open = gain.finding == "unclear" and not gain.obstacle
    return f"{text}." + " That does not prove that it is useless." * is_open


def _over(found: LandmarkFindings) -> str:
    first, *later = (_when(found, time) for time in found.averaged[found.main_horizon])
    if not later:
        return f"At the landmark {first}"
    return f"On average over {1 + len(later)} landmarks from {first} to {later[-1]}"


def _measures(found: LandmarkFindings) -> list[str]:
    names = found.estimates.distinct("measure")
    return [name for name in names if name in found.measures and found.measures[name].headline]


def _rows(found: LandmarkFindings, measure: str, horizon: float) -> Rows:
    return found.estimates.only(measure=measure, horizon=horizon, group="")


def _tables(found: LandmarkFindings, measure: str, horizon: float) -> Iterator[Table]:
    """Each score beside its twin, and then the differences from the reference."""
    about, difference = found.measures[measure], f"delta_{measure}"
    every = found.estimates.only(measure=[measure, difference], horizon=horizon, group="").frame
    means = found.means.only(measure=[measure, difference], horizon=horizon, group="").frame
    shown = spaced(list(dict.fromkeys(every["landmark"])), _MOST_LANDMARKS)
    data = pd.concat([every, *([means] if len(means) and len(shown) > 1 else [])])
    rows = data[data["landmark"].isin(shown) | data["landmark"].isna()]
    form = partial(percent if about.percent else fixed, digits=about.digits)
    cells: dict[tuple[str, str], dict[str, Any]] = {}
    for row in rows.itertuples(index=False):
        cells.setdefault((str(row.score), str(row.reference)), {})[_place(found, row)] = row

    def cell(score: str, reference: str, place: str) -> str:
        row = cells.get((score, reference), {}).get(place)
        return "" if row is None else interval(row.estimate, row.lower, row.upper, form)

    ci = f" ({ci_label(found.options)})" * bool(rows["lower"].notna().any())
    own = [name for name in found.scores if (name, "") in cells]
    own = [name for name in own if name not in found.twins.values()]
    twins = {name: twin for name, twin in found.twins.items() if name in own}
    lines = [
        [name, place, cell(name, "", place)]
        + [cell(twins.get(name, ""), "", place), cell(name, twins.get(name, "?"), place)]
        * bool(twins)
        for name in own
        for place in cells[name, ""]
    ]
    header = [f"Latest values{ci}", "First values", "Difference"] if twins else [about.label + ci]
    if lines:
        frame = pd.DataFrame(lines, columns=["Score", "Landmark", *header])
        title = f"{about.label} for {_next(found, horizon)}"
        yield Table(title, frame, _note(found, rows, horizon), stub=2, data=data)
    rivals = [pair for pair in cells if pair[1] and pair[0] in own and pair not in twins.items()]
    lines = [
        [score, place, cell(score, reference, place)]
        for score, reference in rivals
        for place in cells[score, reference]
    ]
    if lines:
        frame = pd.DataFrame(lines, columns=["Score", "Landmark", f"Difference{ci}"])
        yield Table(f"{about.label}, less that of “{rivals[0][1]}”", frame, stub=2)


def _place(found: LandmarkFindings, row: Any) -> str:
    place = "Mean" if isnan(row.landmark) else _when(found, row.landmark)
    threshold = getattr(row, "threshold", np.nan)
    return place if isnan(threshold) else f"{place}, risk {level(threshold)}"


def _note(found: LandmarkFindings, rows: pd.DataFrame, horizon: float) -> str:
    texts, each = [], rows.dropna(subset="landmark")
    kinds = {
        k: own for k, own in each.groupby("validation", sort=False)["landmark"] if k != "fixed"
    }
    for kind, times in kinds.items():
        where = f" at {_times(found, times.unique().tolist())}" if len(kinds) > 1 else ""
        texts.append(f"{VALIDATIONS[str(kind)]}{where}")
    fitted = "Fitted models'" if set(kinds) != {POOLED} else "The"
    note = f"{fitted} figures are {', and '.join(texts)}." if texts else ""
    every = _rows(found, "auc", horizon).distinct("landmark")
    if rows["landmark"].isna().any() and (left := sorted({*every} - {*found.averaged[horizon]})):
        note += (
            f" The mean leaves out {_times(found, left)}, where nobody was yet measured again or "
            "events are too few."
        )
    if len(every) > _MOST_LANDMARKS:
        note += f" Of {len(every)} landmarks, {_MOST_LANDMARKS} are shown."
    return note.strip()


def _subgroups(found: LandmarkFindings, horizon: float) -> list[Block]:
    means, lines = found.means.only(horizon=horizon), []
    for row in (row for row in means.rows("auc") if row.group):
        if row.score in found.twins.values():
            continue
        twin = found.twins.get(row.score, "?")
        gains = means.rows("delta_auc", score=row.score, reference=twin, group=row.group)
        cells = [interval(one.estimate, one.lower, one.upper) for one in (row, *gains)]
        lines.append([row.group, row.score, *cells, ""][:4])
    auc = f"AUC ({ci_label(found.options)})"
    header = [str(found.options.by), "Score", auc, "Gain over the first values"]
    note = "A subgroup with too few events at one of the landmarks has no interval."
    title = f"Subgroups: the mean over the landmarks, for {_next(found, horizon)}"
    return [Table(title, pd.DataFrame(lines, columns=header), note, stub=2)] if lines else []


def _subjects(found: LandmarkFindings) -> Table:
    table = found.follow_up[found.follow_up["horizon"] == found.main_horizon]
    shown = table[table["landmark"].isin(spaced(table["landmark"].tolist(), _MOST_LANDMARKS))]
    columns = {
        "Landmark": [_when(found, time) for time in shown["landmark"]],
        "At risk": shown["at_risk"].tolist(),
        "Used": shown["used"].tolist(),
        "Measured again": shown["measured_again"].tolist(),
        "Age of value": [brief(age, 2) for age in shown["median_age"]],
        "Events": shown["events"].tolist(),
        "Competing": shown["competing_events"].tolist(),
        "Censored": shown["censored"].tolist(),
        "Risk": [percent(risk) for risk in shown["observed_risk"]],
    }
    if not table["competing_events"].any():
        del columns["Competing"]
    unit = found.subjects.outcome.unit
    note = (
        "Age of value: the median time since a subject's oldest value in use was measured"
        f"{f', in {unit}' if unit else ''}. Counts are unweighted."
    )
    return Table(f"Subjects, and their outcomes over {_next(found)}", pd.DataFrame(columns), note)


def _cautions(found: LandmarkFindings) -> Iterator[str]:
    table = found.follow_up[found.follow_up["horizon"] == found.main_horizon]
    yield (
        "Each landmark has its own subjects, those still event-free, so an AUC that rises or falls "
        "over the landmarks need not mean that the marker changes in worth."
    )
    if found.twins:
        yield (
            "The gain is for visits timed as these were. If patients came because they felt worse, "
            "scheduled visits may gain less."
        )
    if found.fitted:
        yield (
            "The models are fitted here, so the figures do not allow for a later period or another "
            "assay, nor for landmarks or terms chosen after seeing these data."
        )
    if (dropped := 1 - table["used"] / table["at_risk"]).max() > _MANY_DROPPED:
        worst = _when(found, float(table["landmark"].to_numpy()[dropped.argmax()]))
        yield (
            f"At {worst}, {percent(dropped.max(), 0)} of those at risk are dropped for want of a "
            f"{'recent ' * (found.visits.max_age < inf)}value. The results may not hold for such "
            "subjects." + " To keep them, use impute=True (--impute)." * (not found.options.impute)
        )
    averaged = table[table["landmark"].isin(found.averaged[found.main_horizon])]
    if (fewest := int(averaged["events"].min())) < _FEW_CASES:
        yield f"A landmark in the mean has as few as {plural(fewest, 'event')}."
    if found.options.inference == "none":
        yield "There are no intervals, so any difference may be chance."
    else:
        yield "The verdict rests on the mean. The other intervals do not allow for being many."
    if found.options.by:
        yield "There is no test of whether the subgroups differ, so they may do so by chance."


def _methods(found: LandmarkFindings, cite: Citations) -> Iterator[list[str]]:
    subjects, visits, options = found.subjects, found.visits, found.options
    texts = [*preparation(subjects.source), outcome_definition(subjects)]
    texts.append(
        f"The landmarks were {_times(found, found.estimates.distinct('landmark'))} "
        f"{cite('van houwelingen')}. At each, we took the subjects under observation and "
        "event-free, counted time from there, and predicted the event within "
        f"{_times(found, list(found.averaged))}."
    )
    if visits.markers:
        texts.append(
            f"For {listing(visits.markers)}, we used the latest value measured at or before the "
            "landmark."
        )
    if visits.max_age < inf:
        texts.append(f"A value older than {_span(found, visits.max_age)} counted as missing.")
    if visits.same_day:
        texts.append(f"Of several values on one day, we took the {visits.same_day}.")
    if visits.baseline:
        texts.append(f"The cohort's table gave {listing(visits.baseline)} at time 0.")
    if visits.age_column:
        texts.append(f"The column {visits.age_column} was the age at the landmark.")
    if visits.recoded:
        texts.append(f"In the visits, values of {listing(visits.recoded)} were recoded.")
    if visits.accepted:
        texts.append(f"The checks of the visits were waived for {listing(visits.accepted)}.")
    texts.append(
        f"At each landmark, gaps were imputed afresh in every resample {cite('bartlett')}."
        if options.impute
        else "At each landmark, subjects who lacked a value were left out for all the scores."
    )
    if subjects.weights:
        texts.append(f"Subjects had the sampling weights {subjects.weights}.")
    yield texts
    texts = [f"“{name}” was {text}." for name, text in found.scores.items()]
    texts += ["Each model was fitted anew at each landmark."] * bool(found.fitted)
    source = cite("li") if found.auc_method in ("completed", "conditional") else ""
    texts.append(f"The AUC was cumulative/dynamic, by the method {found.auc_method} {source}")
    texts[-1] = f"{texts[-1].strip()}."
    if subjects.n_competing:
        fate = "counted as" if found.controls == "non-cases" else "were not"
        texts.append(f"Subjects with a competing event {fate} controls.")
    if found.censoring:
        texts.append(f"Inverse-censoring weights came from a Cox model on {found.censoring}.")
    yield [*texts, *_inference(found, cite), f"We used survmark {version('survmark')}."]


def _inference(found: LandmarkFindings, cite: Citations) -> Iterator[str]:
    options, used = found.options, found.estimates.distinct("validation")
    yield (
        "Means gave equal weight to each landmark by which someone had been measured again, and "
        "that had enough events for an interval."
    )
    if options.inference == "bootstrap":
        units = f"clusters of {found.subjects.cluster}" if found.subjects.cluster else "subjects"
        yield (
            f"The {level(options.confidence_level)} intervals ({options.interval}) came from "
            f"{options.n_resamples:,} bootstrap resamples of {units}, the same at every landmark"
            f"{', with the models refitted in each' * bool(found.fitted)}."
        )
    if "optimism" in used:
        yield f"Optimism was estimated from those resamples, and subtracted {cite('harrell 1996')}."
    if "cv" in used:
        times = found.estimates.only(validation="cv").distinct("landmark")
        why = ", as a model overfitted," if options.adapts else ""
        yield (
            f"At {_times(found, times)}{why} the models were cross-validated in up to "
            f"{options.folds} folds, with {plural(options.repeats, 'repeat')}."
        )
    if POOLED in used:
        yield (
            f"Each level of {options.leave_out} was held out in turn, and the results were pooled "
            "by random effects. A mean over landmarks was given the mean of their standard errors, "
            "which is an upper bound."
        )
    if "jackknife" in used:
        yield "The jackknife held out subjects, or groups of them, in turn."
    if len(found.comparisons) > 1:
        yield "The verdicts allowed for the several scores by Holm's method."


def drawable(found: LandmarkFindings) -> list[str]:
    """The measures that have a plot."""
    names = [name for name in ("auc", "brier") if found.estimates.rows(name)]
    gains = [f"delta_{n}" for n in names if found.estimates.rows(n, score=list(found.twins))]
    return [*names, *gains]


def _plots(found: LandmarkFindings, horizon: float) -> list[Block]:
    ahead, plots = _next(found, horizon), list[Block]()
    bars = f" Bars are {ci_label(found.options)}s." * (found.options.inference != "none")
    for measure in (name for name in drawable(found) if "auc" in name):
        caption = f"The AUC for {ahead}, among those still event-free at each landmark."
        if measure != "auc":
            caption = "The AUC with the latest values, less that with the first."
        name = f"{measure}-over-landmarks-{_span(found, horizon)}"
        plots.append(Plot(name, caption + bars, partial(draw, found, measure, horizon)))
    return plots


def draw(found: LandmarkFindings, measure: str, horizon: float, ax: "Axes") -> None:
    """A line for each score over the landmarks. A twin is dashed and hollow, in its colour."""
    rows, label = _rows(found, measure, horizon), found.measures[base_name(measure)].label
    is_gain, twins = measure.startswith("delta_"), found.twins
    own = [name for name in found.scores if name not in twins.values()]
    series = []
    for k, name in enumerate(own[: 2 * _MOST_SCORES]):
        look: dict[str, Any] = style.points(k) | {"linestyle": "-"}
        series.append((name, rows.only(score=name, reference=twins.get(name, "?") * is_gain), look))
        if name in twins and not is_gain:
            dashed = look | {"linestyle": (0, (3, 2)), "markerfacecolor": "white", "linewidth": 1.1}
            series.append((twins[name], rows.only(score=twins[name]), dashed))
    series = [one for one in series if len(one[1].frame)]
    times = np.array(rows.distinct("landmark"))
    scale, unit = _axis(found, times.tolist())
    step = min(0.014 * np.ptp(times), 0.4 * np.diff(times).min(initial=inf) / max(len(series), 1))
    if is_gain:
        ax.axhline(0, **style.GUIDE)
    for k, (name, part, look) in enumerate(series):
        table = part.frame.sort_values("landmark")
        x = scale * (table["landmark"] + step * (k - (len(series) - 1) / 2))
        if times.size > _MOST_LANDMARKS:
            look = look | {"marker": "none"}
        if len(series) <= 2 * _MOST_SCORES:
            ax.vlines(x, table["lower"], table["upper"], look["color"], linewidth=0.9, alpha=0.55)
        ax.plot(x, table["estimate"], label=name, **look)
    if times.size <= 8:
        ax.set_xticks(scale * times, [brief(time) for time in scale * times])
    title = f"{label} for {_next(found, horizon)}"
    if is_gain:
        title, label = "Latest values against the first", f"Difference in {label}"
    ax.set(xlabel=f"Landmark ({unit})" if unit else "Landmark", ylabel=label, title=title)
    style.legend(ax, below=True)


def _axis(found: LandmarkFindings, times: list[float]) -> tuple[float, str | None]:
    """What to multiply times by, and their unit: the smallest in which a landmark is named."""
    unit = found.subjects.outcome.unit
    words = [_when(found, time) for time in times if time]
    named = [own for own in DAYS_PER_UNIT if any(own[:-1] in text for text in words)]
    return (
        (DAYS_PER_UNIT[unit] / DAYS_PER_UNIT[named[0]], named[0]) if unit and named else (1.0, unit)
    )


def _when(found: LandmarkFindings, time: float) -> str:
    return found.typed.get(time) or format_time(time, found.subjects.outcome.unit if time else None)


def _span(found: LandmarkFindings, time: float) -> str:
    text = found.typed.get(time) or format_time(time, found.subjects.outcome.unit)
    return text if found.subjects.outcome.unit else f"{text.removeprefix('time ')} units of time"


def _next(found: LandmarkFindings, horizon: float | None = None) -> str:
    span = _span(found, found.main_horizon if horizon is None else horizon)
    return f"the next {span.removeprefix('1 ')}"


def _times(found: LandmarkFindings, times: Sequence[float]) -> str:
    return listing((_when(found, time) for time in times), _MOST_LANDMARKS)
