"""Faults in the columns of an outcome: its events and its dates. docs/checks.md has the rules."""

import re
import time
from collections.abc import Collection

import numpy as np
import pandas as pd

from survmark.arrays import Codes, Flags, Floats, Indices
from survmark.data.cells import distinct, label, show
from survmark.data.checks.repeats import without_rows
from survmark.data.columns import describe_rows, missing_rows
from survmark.data.dates import SECONDS_PER_DAY, read_dates
from survmark.data.problem import Problem, or_accept
from survmark.data.spelling import name_words
from survmark.errors import InputError

DEATH = re.compile(r"death|dead|died|deceased|\bdod\b|\bdth|mortality")
LAST_CONTACT = re.compile(r"last|\blst|contact|seen|follow ?up|\bfu\b|\blfu|\bcens")
_CENSORING = re.compile(r"cnsr|censor|censur|zensiert")
_LIVING = re.compile(
    r"alive|\bliving|\blives\b|surviv(?:e|or|ing)|^survival$|free$|^not? "
    r"|\b(?:viv[oa]s?|vivante?|en vie|(?:über|ueber)?leb(?:t|end?)|levend)\b"
)
_EITHER_WAY = re.compile(r"\bcens\b|^surv$")  # in R's GBSG2, cens is 1 for the event
_VITAL_STATUS = re.compile(r"vital|(?:os |fu ?)?stat(?:us)?$|event$|outcome$")

_YEAR = 365.25 * SECONDS_PER_DAY
_PLACEHOLDERS = np.array(
    [
        *("1582-10-14", "1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01"),
        *("1901-01-01", "1904-01-01", "2099-01-01", "2099-09-09", "2099-12-31", "2100-01-01"),
    ],
    dtype="datetime64[s]",
).astype(np.float64)
_EARLIEST, _LATEST = np.array(["1600", "2300"], dtype="datetime64[s]").astype(np.float64)
_FEWEST_TO_JUDGE = 10


def reversed_flag(name: str, description: str, rows: int = 0) -> Problem | None:
    """A 0/1 column whose name, or label in its file, says that 1 is not the event."""
    words, is_plain = name_words(name), True
    if _CENSORING.search(words):
        reason = (
            "has a name that suggests that 1 means censored and 0 the event, as in CDISC's CNSR"
        )
    elif _LIVING.search(words) or re.match(
        r"(?:patient |still |is )?alive", name_words(description)
    ):
        reason = "has a name that suggests that 1 means alive and 0 the event"
    elif _EITHER_WAY.search(words):
        reason = "has a name under which 1 means the event in some studies, and no event in others"
        is_plain = False
    else:
        return None
    return Problem(
        name,
        reason,
        rows,
        "Say which is the event with event_values (--event-values).",
        {"event_values": [0]} if is_plain and not DEATH.search(words) else {},
    )


def blank_events(frame: pd.DataFrame, name: str, blank: Flags, n_censored: int) -> Problem | None:
    """An event column that is ticked for the event, and otherwise mostly left blank."""
    rows = np.flatnonzero(blank)
    if not rows.size or (n_censored and rows.size <= max(n_censored, _FEWEST_TO_JUDGE)):
        return None
    return Problem(
        name,
        f"is blank in {describe_rows(frame, rows)}, and has a value for censoring in "
        f"{f'only {n_censored:,}' if n_censored else 'no row'}. Dropping the blanks would "
        "overstate every risk",
        rows.size,
        'If a blank means no event, name it in censored_values, as censored_values="" '
        f"(--censored-values=). {or_accept(name, 'If it means unknown')}",
        {} if n_censored else {"censored_values": [""]},
        [{"censored_values": [""]}] if n_censored else [],
    )


def impossible_dates(frame: pd.DataFrame, name: str, seconds: Floats) -> Problem | None:
    """Placeholders such as 1900-01-01, and dates that lie decades from all the others."""
    low, high = np.fmin.reduce(seconds), np.fmax.reduce(seconds)
    plausible = _PLACEHOLDERS[7] < low <= high < _PLACEHOLDERS[8]
    if np.isnan(low) or (plausible and high - low < 5 * _YEAR):
        return None
    days = seconds[~np.isnan(seconds)] // SECONDS_PER_DAY
    counts = np.bincount((days - days.min()).astype(np.intp))
    levels = (np.flatnonzero(counts) + days.min()) * SECONDS_PER_DAY
    bad = levels[_stand_apart(levels, counts[counts > 0])]
    if not bad.size:
        return None
    rows = np.flatnonzero(np.isin(seconds // SECONDS_PER_DAY * SECONDS_PER_DAY, bad))
    cells = [label(cell).removesuffix(" 00:00:00") for cell in frame[name].iloc[rows].unique()]
    is_placeholder = np.isin(bad, _PLACEHOLDERS) | (bad < _EARLIEST) | (bad > _LATEST)
    blanked = {"recode": {name: dict.fromkeys(cells, "")}}
    return Problem(
        name,
        f"has the date {show(cells)} in {describe_rows(frame, rows)}, which cannot be right",
        rows.size,
        f"Correct it, or if it stands for no date give recode={ {name: dict.fromkeys(cells[:5])} } "
        f'(--recode "{name}:{cells[0]}="). {or_accept(name)}',
        blanked if is_placeholder.all() else {},
        without_rows(frame, rows) + [blanked] * (not is_placeholder.all()),
    )


def _stand_apart(levels: Floats, counts: Indices) -> Flags:
    """Which of the sorted days are impossible."""
    bad: Flags = (levels < _EARLIEST) | (levels > _LATEST)
    usual = np.isin(levels, _PLACEHOLDERS)
    for k in np.flatnonzero(usual):  # among births, or dates shifted for privacy, one may be real
        bad[k] |= not (np.abs(levels[~usual] - levels[k]) < 5 * _YEAR).any()
    kept = np.flatnonzero(~bad)
    if counts[kept].sum() < _FEWEST_TO_JUDGE:
        return bad
    days, share = levels[kept], counts[kept].cumsum() / counts[kept].sum()
    for k in np.flatnonzero(np.diff(days) > 5 * _YEAR):
        gap = days[k + 1] - days[k]
        early, late = days[k] - days[0], days[-1] - days[k + 1]
        if share[k] <= 0.1 and gap > max(20 * _YEAR, late):
            bad[kept[: k + 1]] = True
        is_future = days[k] < time.time() < days[k + 1]
        if share[k] >= 0.9 and gap > (early / 2 if is_future else max(20 * _YEAR, early)):
            bad[kept[k + 1 :]] = True
    return bad


def unused_event_date(
    frame: pd.DataFrame,
    start: str,
    end: str,
    event: str,
    status: Codes,
    date_order: str | None,
) -> Problem | None:
    """Follow-up that ends at the last contact, while another column has the date of the event."""
    words = name_words(event)
    ending = name_words(end)
    if DEATH.search(ending) or not (status == 1).any():
        return None
    # A date of any name will do if every event has it, unless `end` is named for the event.
    is_open = (status == 1).sum() >= _FEWEST_TO_JUDGE and not {*words.split()} & {*ending.split()}
    is_death = DEATH.search(words) or _LIVING.search(words) or _VITAL_STATUS.match(words)
    numbers = frame.take(np.flatnonzero(status == 0)[:_FEWEST_TO_JUDGE]).select_dtypes("number")
    measured = numbers.columns[numbers.notna().mean() == 1]  # spares a search of every marker
    for name in frame.columns.difference([start, end, event, *measured], sort=False):
        own = name_words(name)
        is_named = LAST_CONTACT.search(ending) and (
            (is_death and DEATH.search(own)) or set(words.split()) < set(own.split())
        )
        filled = ~missing_rows(frame, name)
        share = filled[status == 1].mean()
        is_whole = is_open and share == 1 and (status == 0).any()
        if not (is_whole or (is_named and share >= 0.5)):
            continue
        if filled[status == 0].sum() > 0.05 * filled.sum():
            continue
        try:
            dates = read_dates(frame, [start, end, name], date_order)
        except InputError:  # such as the cause of death
            continue
        differs = (status == 1) & (np.abs(dates[name] - dates[end]) >= SECONDS_PER_DAY)
        if (rows := np.flatnonzero(differs)).size:
            return Problem(
                end,
                f"ends follow-up, but {name!r} gives the event another date in "
                f"{describe_rows(frame, rows)}",
                rows.size,
                f"To use both, give event_date={name!r} and last_contact={end!r} (--event-date, "
                f"--last-contact) in place of time and event. {or_accept(end)}",
                alternatives=[{"start": start, "event_date": name, "last_contact": end}],
            )
    return None


def undated_deaths(
    frame: pd.DataFrame, name: str, status: Codes, outcome: Collection[str]
) -> Problem | None:
    """Subjects who are dead by a status column, but would be censored for want of a date."""
    if not DEATH.search(name_words(name)):
        return None
    for other in frame.columns.difference(list(outcome), sort=False):
        words = name_words(other)
        if not re.fullmatch(rf"{DEATH.pattern}|alive|(?:vital |os |death )?status", words):
            continue
        codes, cells = distinct(frame[other])
        dead = np.unique(codes[(status == 1) & (codes >= 0)])
        if dead.size != 1 or len(cells) > 5:
            continue
        rows = np.flatnonzero((codes == dead[0]) & (status == 0))
        if 0 < rows.size < (status == 0).sum() / 2:
            return Problem(
                name,
                f"is blank in {describe_rows(frame, rows)}, where {other!r} is "
                f"{show([cells[dead[0]]])} as for those who died. They would count as alive",
                rows.size,
                "Fill in these dates, or leave the rows out with where (--where). "
                + or_accept(name, "To censor them at their last contact"),
                alternatives=without_rows(frame, rows),
            )
    return None
