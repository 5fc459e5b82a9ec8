"""The likely outcome of a table, from its columns' names and values. Only `check` guesses."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from survmark.data.cells import Value, distinct, label
from survmark.data.checks.outcome import DEATH, LAST_CONTACT, reversed_flag
from survmark.data.columns import find_column, missing_rows, usual_spellings
from survmark.data.dates import SECONDS_PER_DAY, date_readings
from survmark.data.spelling import fold, name_words

_UNIT = re.compile(r"(?<![a-z])(day|week|month|year|yr|mo)s?\b")
_UNITS = {"d": "days", "w": "weeks", "m": "months", "y": "years"}
# In each list, the likeliest first.
_TIMES = (
    r"^aval$|^(?:fu ?|surv\w* ?|os ?|follow ?up ?)?(?:time|days|months|years)$|^(?:os|tte)$",
    r"\b(?:os|overall|surv\w*|fu|follow ?up)\b|time to|^[dt] ?time$",
    r"^(?!pro ?time)\w*time\b|\b(?:time|days|weeks|months|years|duration|stop)\b|^t\d?$",
)
_EVENTS = (
    r"^(?:cnsr|event|status|fustat|delta|(?:vital|os|survival|fu) ?(?:status|event))$",
    rf"{DEATH.pattern}|alive|censor|^os$",
    r"\b(?:event|status|outcome|cens|relapse|recur\w*|progress\w*|failed)\b|^(?:d\d|surv)$",
)
_STARTS = (
    r"start|strt|random|\brand|index|baseline",
    r"enrol|entry|inclu|consent|accept|regist",
    r"diagnos|\bdx|surg|operat|admi",
)
_ENTRY_TIMES = (r"\bentry|\benrol|\bleft ?trunc|^t ?start$|^start ?time$",)
_ENTRY_DATES = _STARTS[1:2]
_SHORT_DELAY = 30 * SECONDS_PER_DAY
_NO_OUTCOME = re.compile(
    r"\b(?:age|birth\w*|dob|cause|smok\w*|marital|perform\w*|ecog|menop\w*|nod\w*|er|pr|her2)\b"
)
_EVENT_WORDS = re.compile(r"dead|died|death|deceased|event|relapsed?|recurred|progressed|failed")
_CENSORED_WORDS = re.compile(r"(?:still )?alive|living|censor(?:ed)?|no event|lost(?: to .*)?")
_YES, _NO = ("yes", "y", "x", "checked", "1", "true"), ("no", "n", "unchecked", "0", "false")
_MOST_STATUSES = 6


def likely_outcome(
    frame: pd.DataFrame, kinds: Mapping[str, str], labels: Mapping[str, str]
) -> dict[str, Any]:
    """Keywords of `Cohort`, as far as they can be told."""
    words = {name: name_words(name) for name in kinds}
    words = {name: text for name, text in words.items() if not _NO_OUTCOME.search(text)}

    def named(patterns: tuple[str, ...], *allowed: str) -> list[str]:
        """The columns of some kinds by the first pattern that fits their name, or else label."""
        own = [name for name in words if kinds[name] in allowed]
        described = {name: name_words(labels[name]) for name in own if name in labels}
        hits = [n for p in patterns for n in own if re.search(p, words[n])]
        hits += [n for p in patterns for n, text in described.items() if re.search(p, text)]
        return list(dict.fromkeys(hits))

    events = [name for name in named(_EVENTS, "number", "category") if _is_status(frame[name])]
    entries = named(_ENTRY_TIMES, "number")
    times = [name for name in named(_TIMES, "number", "duration") if name not in events]
    times.sort(key=entries.__contains__)
    start = next(iter(named(_STARTS, "date")), None)
    deaths = [name for name in named((DEATH.pattern, "event"), "date") if name != start]
    ends = named((LAST_CONTACT.pattern, r"\bend|exit|^adt$"), "date")
    ends = [name for name in ends if name not in (start, *deaths)]
    later = (n for n in named(_ENTRY_DATES, "date") if start and _is_well_after(frame, n, start))
    dated = {"start": start} | ({"entry": entry} if (entry := next(later, None)) else {})
    if times and events:
        prefix = words[times[0]].split()[0]  # os_months goes with os_status
        event = next((name for name in events if words[name].split()[0] == prefix), events[0])
        unit = likely_unit(frame, times[0], labels)
        outcome = {"time": times[0], "event": event, "time_unit": unit}
        outcome["entry"] = next(
            (name for name in entries if _is_within(frame, name, times[0])), None
        )
    elif start and deaths and ends and missing_rows(frame, deaths[0]).any():
        return dated | {"event_date": deaths[0], "last_contact": ends[0]}
    elif start and events and (ends or deaths):
        outcome = dated | {"time": (ends or deaths)[0], "event": events[0]}
    else:
        outcome = {"time": next(iter(times), None), "event": next(iter(events), None)}
    found: dict[str, Any] = {role: name for role, name in outcome.items() if name}
    if "event" in found:
        found |= likely_coding(frame, found["event"], labels.get(found["event"], ""))
    return found


def _is_within(frame: pd.DataFrame, entry: str, time: str) -> bool:
    """Whether a column could hold entry times: nearly all lie within follow-up, and they vary."""
    own, ends = (pd.to_numeric(frame[name], errors="coerce") for name in (entry, time))
    is_inside = ((own >= 0) & (own < ends))[own.notna() & ends.notna()]
    return bool(own.nunique() > _MOST_STATUSES and is_inside.astype(float).mean() > 0.9)


def _is_well_after(frame: pd.DataFrame, entry: str, start: str) -> bool:
    """Whether a tenth or more of these dates are over a month after the start."""
    dates = date_readings(frame, [start, entry], None)[0]
    return bool(np.mean(dates[entry] - dates[start] > _SHORT_DELAY) >= 0.1)


def statuses(column: "pd.Series[Any]") -> list[Value]:
    """The values of an event column, each in one spelling."""
    codes, cells = distinct(column)
    used = np.flatnonzero(np.bincount(codes + 1)[1:])
    usual = usual_spellings(codes, cells)
    return sorted({usual[code] for code in used} - {""}, key=str)


def status_counts(column: "pd.Series[Any]") -> dict[str, int]:
    """The rows of each value of an event column, with a blank last; none if it has too many."""
    codes, cells = distinct(column)
    if len(cells) > 2 * _MOST_STATUSES**2:
        return {}
    counts = Counter[str]()
    values = ["", *map(label, usual_spellings(codes, cells))]
    for value, count in zip(values, np.bincount(codes + 1).tolist(), strict=False):
        counts[value] += count
    return dict(sorted((+counts).items(), key=lambda item: (not item[0], item[0])))


def _is_status(column: "pd.Series[Any]") -> bool:
    return len(distinct(column.head(1000))[1]) <= 2 * _MOST_STATUSES and (
        0 < len(statuses(column)) <= _MOST_STATUSES
    )


def likely_coding(frame: pd.DataFrame, name: str, description: str) -> dict[str, list[Value]]:
    """The events and censorings, if every value says which it is. 1 and 2 never do."""
    values, flag = statuses(frame[name]), reversed_flag(name, description)
    texts = {value: re.sub(r"^\d+ ?[:,=] ?", "", fold(label(value))) for value in values}
    yes, no = (_YES, _NO) if flag is None else (_NO, _YES) if flag.mend else ((), ())
    events = [v for v, text in texts.items() if text in yes or _EVENT_WORDS.fullmatch(text)]
    censored = [v for v, text in texts.items() if text in no or _CENSORED_WORDS.fullmatch(text)]
    if len(events) != 1 or len(events) + len(censored) < len(values):
        return {}
    return {"event_values": events} | ({"censored_values": censored} if censored else {})


def likely_unit(frame: pd.DataFrame, name: str, labels: Mapping[str, str]) -> str | None:
    """The unit of a column of times, if its name or label has one."""
    hints = [name, labels.get(name, "")]
    if name.upper() == "AVAL":  # CDISC gives the unit in a column, or in the endpoint's name
        columns = filter(None, (find_column(frame, other) for other in ("AVALU", "PARAM")))
        hints += [" ".join(map(label, distinct(frame[other])[1][:20])) for other in columns]
    for hint in hints:
        if len(found := {_UNITS[unit[0]] for unit in _UNIT.findall(name_words(hint))}) == 1:
            return found.pop()
    return None
