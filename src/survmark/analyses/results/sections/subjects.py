"""Who was studied: the rows used, their characteristics, and their follow-up."""

import numpy as np
import pandas as pd

from survmark.analyses.setup import Setup
from survmark.arrays import Codes, Floats
from survmark.data.sample import Sample
from survmark.kernels.kaplan_meier import product_limit
from survmark.measures.outcomes import Controls
from survmark.report.characteristics import characteristics
from survmark.report.document import Block, Heading, Paragraph, Table
from survmark.report.numbers import listing, percent, plural, significant
from survmark.report.view import View


def incidence_curve(status: Codes, weights: Floats) -> Floats:
    """The risk of the event before each row in time order, and after the last (Aalen-Johansen)."""
    falls = -np.diff(product_limit(weights[None], status > 0)[0])
    return np.concatenate([[0.0], np.cumsum(falls * (status == 1))])


def risk_estimator(sample: Sample) -> str:
    """The name of the estimator of observed risk."""
    return "Aalen-Johansen" if sample.competing else "Kaplan-Meier"


def controls_definition(sample: Sample, controls: Controls) -> str:
    """Under competing risks, a sentence to follow another on who the controls were."""
    fate = "counted as" if controls == "non-cases" else "were not"
    return f" Subjects with a competing event {fate} controls." if sample.competing else ""


def headcount(sample: Sample) -> str:
    """Such as "418 subjects, 186 events"."""
    return ", ".join(_counts(sample))


def rows_used(sample: Sample) -> Paragraph:
    """The rows used and dropped, in a sentence."""
    total, dropped = len(sample.cohort), len(sample.cohort) - len(sample)
    text = f"All {total:,} rows are used."
    if dropped:
        gaps = ", ".join(f"{name} {number:,}" for name, number in sample.missing.items())
        text = f"Of {total:,} rows, {len(sample):,} are used and {dropped:,} dropped"
        text += f" for missing values (by column: {gaps})."
    if sample.weighted:
        text += f" Estimates are weighted by {sample.cohort.weights_name}."
    return Paragraph(text)


def outcome_definition(sample: Sample) -> str:
    """What counts as the event, in the cohort's own terms."""
    cohort = sample.cohort
    events, competing = (
        " or ".join(map(str, values)) for values in (cohort.event_values, cohort.competing_values)
    )
    text = f"The event was {cohort.event_name} = {events}"
    text += f", with {competing} as a competing event" if competing else ""
    span = f"from {cohort.start_name} to" if cohort.start_name else "in the column"
    unit = f", in {cohort.time_unit}" if cohort.time_unit else ""
    return f"{text}; follow-up was {span} {cohort.time_name}{unit}."


def subject_blocks(setup: Setup, view: View, horizons: list[float], main: float) -> list[Block]:
    """The flow of rows, characteristics by the outcome at `main`, and events by each horizon."""
    sample = setup.sample
    columns = [column for score in setup.scores.values() for column in score.columns]
    columns += filter(None, [setup.options.by])
    stop, when = sample.stop(main), f" by {view.when(main)}" if main < np.inf else ""
    rows, status = sample.rows[:stop], sample.status[:stop]
    groups = {
        f"Event{when}": rows[status == 1],
        "Competing event": rows[status > 1],
        "Event-free": sample.rows[stop:],
        "Censored earlier" if when else "Censored": rows[status == 0],
    }
    return [
        Heading("Subjects and follow-up"),
        rows_used(sample),
        *([_flow(sample)] if sample.missing else []),
        characteristics(sample.cohort.data, columns, groups),
        Paragraph(f"{outcome_definition(sample)} {_follow_up(sample)}"),
        _events(sample, view, horizons),
    ]


def _counts(sample: Sample) -> list[str]:
    _, events, competing = np.bincount(np.minimum(sample.status, 2), minlength=3).tolist()
    counts = [plural(len(sample), "subject"), plural(events, "event")]
    return [*counts, plural(competing, "competing event")] if competing else counts


def _flow(sample: Sample) -> Table:
    total = len(sample.cohort)
    steps = [("In the data", total)]
    steps += [(f"Missing {name}", number) for name, number in sample.missing.items()]
    steps += [("Dropped", total - len(sample)), ("Used", len(sample))]
    lines = [(step, number, percent(number / total)) for step, number in steps]
    frame = pd.DataFrame(lines, columns=["Rows", "Number", "Share"])
    return Table("Flow of rows and missing data", frame, "A row can lack more than one value.")


def _follow_up(sample: Sample) -> str:
    """The median by reverse Kaplan-Meier, which is the time at which half would be censored."""
    still_followed = product_limit(sample.sampling[None], sample.status == 0)[0, 1:]
    reached, unit = np.flatnonzero(still_followed <= 0.5 + 1e-12), sample.cohort.time_unit or ""
    median = f"{significant(sample.time[reached[0]])} {unit}" if reached.size else "not reached"
    text = f"Median follow-up was {median.strip()} (reverse Kaplan-Meier)."
    return f"{text} In all there were {listing(_counts(sample))}."


def _events(sample: Sample, view: View, horizons: list[float]) -> Table:
    risk, lines = incidence_curve(sample.status, sample.sampling), []
    for horizon in horizons:
        stop = sample.stop(horizon)
        counts = np.bincount(np.minimum(sample.status[:stop], 2), minlength=3).tolist()
        outcomes = [counts[1], counts[2], counts[0], len(sample) - stop]
        lines.append([view.when(horizon), *outcomes, percent(risk[stop])])
    header = ["By", "Events", "Competing events", "Censored", "Still followed", "Observed risk"]
    frame = pd.DataFrame(lines, columns=header)
    note = f"The risk is the {risk_estimator(sample)} estimate"
    note += ", weighted; the counts are not." if sample.weighted else "."
    return Table("Events", frame if sample.competing else frame.drop(columns=header[2]), note)
