"""Patients who have more than one row. docs/checks.md states the rules."""

import json
import re
from collections.abc import Collection
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from survmark.arrays import Indices
from survmark.data.cells import distinct, holds_plain_numbers, label, plain, show
from survmark.data.columns import describe_rows
from survmark.data.formulas.tokens import quote
from survmark.data.problem import Problem, or_accept
from survmark.data.spelling import fold, name_words
from survmark.errors import InputError

_MOST_LEFT_OUT = 50
_MOST_OTHER_PICKS = 3
_NUMBER = r"(?:id|identifier|no|nr|num|number|nummer|numero|code|key|barcode)"
_PERSON = r"(?:patients?|patienten|paciente|subject|participant|person|individual)"
_ID_NAMES = [  # the surest first: only the first kind that a table has is looked at
    re.compile(pattern)
    for pattern in (
        r"usubjid",
        rf"(?:\w+ )?(?:{_PERSON}|pat|pt|subj) ?{_NUMBER}"
        rf"|{_NUMBER} ?(?:of )?(?:{_PERSON}|pat)(?<!patients)"
        rf"|{_PERSON}|subj|mrn|(?:nhs|medical record) ?{_NUMBER}",
        r"id|pid|eid|uid|id ?(?:no|nr|num|number|code)|identifier",
        rf"(?:record|unique) ?{_NUMBER}",
        # These can as well number the studies or hospitals of a pooled table.
        rf"(?:case|fall|study|trial|registry|hospital|screening|randomi[sz]ation) ?{_NUMBER}",
    )
]
_MAY_NAME_AN_ID = re.compile(r"id|n[our]|#|code|key|pa[tcr]|subj|person|mrn", re.IGNORECASE)
_SITE = re.compile(
    r"(?:\w+ )?(?:site|cent(?:re|er)|hospital|inst|institution|clinic|cohort|trial|country)"
    r" ?(?:id|no)?"
)
_TRAIT = re.compile(r"\b(?:age|sex|gender|dob|birth\w*)\b")
_OCCASION = re.compile(r"param|visit|event name|repeat|endpoint|\b(?:day|date|week|month|seq)")
_VISIT = re.compile(r"visit|event name|repeat|\b(?:day|date|week|month|year|time|seq)")
_FIRST_CHOICES = re.compile(r"os|overall survival|(?:baseline|enrol+ment|screening)(?:[ _].*)?")
_FEWEST_PATIENTS = 5
_MOST_COLUMNS = 60  # compared with one another; identifiers stand early
_MOST_ROWS = 5000
_MOST_PAIRS = 500
_MOST_OCCASIONS = 50
_MOST_AGEING = 12  # years between a patient's rows
_MOST_VISITS = (
    15  # of the average patient, where the name leaves doubt that a column is an identifier
)


def id_columns(frame: pd.DataFrame) -> list[str]:
    """The columns that are named like a patient's identifier, of the surest kind."""
    names = frame.columns.tolist()
    words = {name: name_words(name) for name in filter(_MAY_NAME_AN_ID.search, names)}
    for pattern in _ID_NAMES:
        named = [name for name, text in words.items() if pattern.fullmatch(text)]
        most_rows = _MOST_VISITS if pattern is _ID_NAMES[-1] else len(frame)
        if found := [name for name in named if _could_identify(frame[name], most_rows)]:
            return found
    return []


def without_rows(frame: pd.DataFrame, rows: Indices) -> list[dict[str, str]]:
    """The remedy that leaves these rows out, if they are few and an identifier tells them apart."""
    for name in id_columns(frame) if rows.size <= _MOST_LEFT_OUT else ():
        codes, cells = distinct(frame[name])
        if codes[rows].min() >= 0 and np.isin(codes, codes[rows]).sum() == rows.size:
            parts = (_comparison(name, "!=", cells[code]) for code in np.unique(codes[rows]))
            return [{"where": " & ".join(parts)}]
    return []


def _comparison(name: str, sign: str, cell: object) -> str:
    value = plain(cell)
    column = name if quote(name) == name else f"Q({name!r})"
    return f"{column} {sign} {value if type(value) in (int, float) else str(value)!r}"


def names_a_site(name: str) -> bool:
    """Whether the column is named like a centre, whose numbers are mere labels."""
    return bool(_SITE.fullmatch(name_words(name)))


def repeated_patients(
    frame: pd.DataFrame,
    rows: Indices,
    outcome: Collection[str] = (),
    accept: Collection[str] = (),
    cluster: Indices | None = None,
) -> Problem | None:
    """A patient who stands in more than one of `rows`, by an identifier of any name.

    That is right if each `cluster` is one patient, and no patient is in two of them.
    """
    problem = _repeats(frame, rows, outcome, accept)
    if problem is None or cluster is None:
        return problem
    rows = rows[cluster[rows] >= 0]
    firsts, own = np.unique(cluster[rows], return_index=True, return_inverse=True)[1:]
    patient = _patients(frame[problem.column].take(rows))
    if ((patient != patient[firsts][own]) & (patient >= 0) & (patient[firsts][own] >= 0)).any():
        return problem
    return _repeats(frame, np.sort(rows[firsts]), outcome, accept)


def _repeats(
    frame: pd.DataFrame, rows: Indices, outcome: Collection[str], accept: Collection[str]
) -> Problem | None:
    if not (named := id_columns(frame)):
        return _by_content(frame, rows, outcome, accept)
    for name in (name for name in named if name not in accept):
        column = frame[name] if rows.size == len(frame) else frame[name].take(rows)
        if _is_plainly_unique(column):
            continue
        patient = _patients(column)
        if np.bincount(patient + 1)[1:].max(initial=0) > 1:
            pairs = _Pairs(frame, rows[patient >= 0], patient[patient >= 0], name)
            if _ID_NAMES[-1].fullmatch(name_words(name)) and pairs.differ_in_traits(_MOST_AGEING):
                return _by_content(frame, rows, outcome, accept)  # it numbers hospitals or sets
            if not pairs.are_numbered_by_site():
                return pairs.problem(pairs.occasion(outcome))
    return None


def copied_rows(frame: pd.DataFrame) -> Problem | None:
    """Rows that are equal in every column, though several columns are measurements.

    No analysis refuses these: without an identifier, they may be meant as counts or a resample.
    """
    names, ranks = _ranks(frame, _some(np.arange(len(frame))))
    levels = ranks.max(axis=1) * (ranks.min(axis=1) >= 0)  # gaps agree too easily
    if np.count_nonzero(levels >= 20) < 3 or not pd.DataFrame(ranks.T).duplicated().any():
        return None
    name, rows = names[int(levels.argmax())], np.arange(len(frame))
    for k in np.argsort(-levels)[:3]:  # each pass leaves far fewer rows to compare
        column = frame[names[k]].take(rows)
        rows = rows[(column.duplicated(keep=False) & column.notna()).to_numpy()]
    rows = rows[frame[names].take(rows).duplicated().to_numpy()]
    by_chance = len(frame) ** 2 / 2 * np.prod([_chance_of_agreeing(r) for r in ranks[levels > 0]])
    if rows.size < max(5, len(frame) / 100, 100 * by_chance):
        return None
    return Problem(
        name,
        f"repeats in {describe_rows(frame, rows)}, along with every other column. If these are "
        "copies, intervals will be too narrow",
        rows.size,
        "Remove the copies. With no identifier to go by, analyses let them through.",
    )


def _could_identify(column: "pd.Series[Any]", most_rows: int) -> bool:
    """Not a flag such as `patient` = yes or no, nor with over `most_rows` to each value."""
    if column.dtype.kind in "bmM":
        return False
    needed = max(2, min(_FEWEST_PATIENTS, len(column) // 3), len(column) / most_rows)
    parts = (column.head(200), column)
    return any(len(distinct(part)[1]) >= needed for part in parts)


def _is_plainly_unique(column: "pd.Series[Any]") -> bool:
    """A proof that no value repeats, by sorting numbers: several times quicker than hashing."""
    if column.dtype.kind in "iuf":
        keys = column.to_numpy(np.float64, na_value=np.nan)
    elif isinstance(column.dtype, pd.StringDtype) and len(column) > _MOST_ROWS:
        keys = _last_bytes(column.str.strip())
    else:
        return False
    keys = np.sort(keys)
    return not (keys[1:] == keys[:-1]).any()


def _last_bytes(column: "pd.Series[Any]") -> Any:
    """A number from the last 16 bytes of each text, so that equal texts get equal numbers."""
    import pyarrow as pa

    texts = pa.table({"": column})[0].cast(pa.large_string()).combine_chunks()
    offsets = np.frombuffer(texts.buffers()[1], np.int64)[texts.offset :][: len(texts) + 1]
    content = bytes(16) + bytes(texts.buffers()[2])
    words = np.ndarray(len(content) - 7, "<u8", content, strides=1)  # one from every byte on
    ends, lengths = offsets[1:] + 16, np.diff(offsets)
    # A shift drops the bytes that belong to the text before.
    last, before = (
        words[ends - 8 - skip] >> (8 * (8 - (lengths - skip).clip(0, 8))).astype(np.uint64)
        for skip in (0, 8)
    )
    return last + before * np.uint64(0x9E3779B97F4A7C15)


def _patients(column: "pd.Series[Any]") -> Indices:
    """A number for each identifier, and -1 for a gap. Stray spaces make no new patient."""
    if isinstance(column.dtype, pd.StringDtype):
        column = column.str.strip()
        return np.where(column.eq("").to_numpy(bool, na_value=True), -1, column.factorize()[0])
    if column.dtype.kind in "iuf":
        return pd.factorize(column.to_numpy(na_value=np.nan) if column.hasnans else column)[0]
    codes, cells = distinct(column)
    texts = np.array([str(cell).strip() or None for cell in cells] + [None], dtype=object)
    return pd.factorize(texts)[0][codes]


def _by_content(
    frame: pd.DataFrame, rows: Indices, outcome: Collection[str], accept: Collection[str]
) -> Problem | None:
    """With no column named as an identifier: rows that agree on too much to be two people.

    They must also differ in a visit, an endpoint or the like. Wholly equal rows are left alone,
    as tables of counts and resamples have them.
    """
    if rows.size < 20 or frame.shape[1] < 4:
        return None
    some = _some(rows)
    if not any(_could_be_key(column, some) for _, column in islice(frame.items(), _MOST_COLUMNS)):
        return None
    names, ranks = _ranks(frame, some)
    levels = ranks.max(axis=1) + 1
    for k in np.argsort(-levels, kind="stable"):
        known = ranks[k] >= 0
        if not max(10, known.sum() / _MOST_VISITS) <= levels[k] <= known.sum() - 10:
            continue
        order = np.flatnonzero(known)[np.argsort(ranks[k, known], kind="stable")]
        same = np.diff(ranks[k, order]) == 0
        sizes = np.bincount(ranks[k, order])
        # The larger groups may join two patients who share the value by chance.
        paired = same & (sizes[ranks[k, order[1:]]] <= np.median(sizes[sizes > 1]))
        paired &= paired.cumsum() <= _MOST_PAIRS
        earlier, later = ranks[:, order[:-1][paired]], ranks[:, order[1:][paired]]
        compared = ((earlier >= 0) & (later >= 0)).sum(axis=1)  # two gaps are no agreement
        agree = ((earlier == later) & (later >= 0)).sum(axis=1) / np.maximum(compared, 1)
        agree[compared < max(10, paired.sum() / 2)] = np.nan
        fixed = [j for j in np.flatnonzero(agree >= 0.9) if j != k]
        if len(fixed) < 2:
            continue
        # What merely follows from the column, such as an age group, rises and falls with it.
        traits = [j for j in fixed if _zigzags(ranks[j, order[np.r_[True, ~same]]])]
        chance = np.prod([_chance_of_agreeing(ranks[j]) for j in traits])
        personal = any(_TRAIT.search(name_words(names[j])) for j in (k, *traits))
        occasions = sorted(
            (not is_named, names[j].upper() != "PARAMCD", names[j] in outcome, levels[j], names[j])
            for j in np.flatnonzero(agree <= 0.1)
            if (is_named := _OCCASION.search(name_words(names[j]))) or levels[j] <= _MOST_OCCASIONS
        )
        if len(traits) > 1 and chance < (1 / 200 if personal else 1e-6) and occasions:
            if names[k] in accept:
                return None
            patient = _patients(frame[names[k]].take(rows))
            pairs = _Pairs(frame, rows[patient >= 0], patient[patient >= 0], names[k])
            return pairs.problem(
                occasions[0][-1], [names[j] for j in traits if names[j] not in outcome]
            )
    return None


def _could_be_key(column: "pd.Series[Any]", rows: Indices) -> bool:
    """A quick test, which spares the search a table of only grades and exact measurements."""
    if not holds_plain_numbers(column):
        return True
    values = np.sort(column.to_numpy()[rows])
    known = np.count_nonzero(values == values)
    levels = known - np.count_nonzero(values[1:] == values[:-1])
    return bool(max(10, known / _MOST_VISITS) <= levels <= known - 10)


def _some(rows: Indices) -> Indices:
    """The rows; or of many, enough at random that 100 pairs would stay if all were doubled."""
    size = max(_MOST_ROWS, int(15 * np.sqrt(rows.size)))
    if rows.size <= size:
        return rows
    return rows[np.unique(np.random.default_rng(0).integers(rows.size, size=size))]


def _ranks(frame: pd.DataFrame, rows: Indices) -> tuple[list[str], Indices]:
    """The first columns that can be compared, and each row's rank in each; -1 for a gap."""
    found = {}
    for name in frame.columns[:_MOST_COLUMNS]:
        column = frame[name]
        if holds_plain_numbers(column):  # several times quicker than by pandas
            values = column.to_numpy()[rows]
            found[name] = np.where(values == values, np.unique(values, return_inverse=True)[1], -1)
            continue
        try:
            found[name] = pd.factorize(column.take(rows), sort=True)[0]
        except (TypeError, NotImplementedError):  # lists, or numbers among text
            continue
    return list(found), np.array(list(found.values())).reshape(-1, rows.size)


def _zigzags(ranks: Indices) -> bool:
    steps = np.sign(np.diff(ranks))
    return bool(np.count_nonzero(np.diff(steps[steps != 0])) > ranks.size / 10)


def _chance_of_agreeing(ranks: Indices) -> float:
    counts = np.bincount(ranks[ranks >= 0])
    return float(((counts / counts.sum()) ** 2).sum())


class _Pairs:
    """Each row that repeats an identifier, with that patient's row before it."""

    def __init__(self, frame: pd.DataFrame, rows: Indices, patient: Indices, name: str) -> None:
        self.frame, self.name, self.rows, self.patient = frame, name, rows, patient
        order = np.argsort(patient, kind="stable")
        same = np.diff(patient[order]) == 0
        self.earlier, self.later = rows[order[:-1][same]], rows[order[1:][same]]
        self.others = [other for other in frame.columns[:_MOST_COLUMNS] if other != name]
        self.traits = [other for other in self.others if _TRAIT.search(name_words(other))]

    def are_numbered_by_site(self) -> bool:
        """Whether each site counts its own patients from 1, so that these are different people."""
        if not any(self._left_by(site)[0] == 0 for site in filter(names_a_site, self.others)):
            return False
        return not self.traits or self.differ_in_traits(0)

    def differ_in_traits(self, years: float) -> bool:
        """Whether many pairs differ in sex, in birth, or by more than `years` in age."""
        for trait in self.traits:
            column = self.frame[trait]
            codes = distinct(column)[0]
            earlier, later = codes[self.earlier], codes[self.later]
            differ = (earlier != later) & (earlier >= 0) & (later >= 0)
            if column.dtype.kind in "iuf" and "age" in name_words(trait).split():
                ages = column.to_numpy(np.float64, na_value=np.nan)
                differ &= np.abs(ages[self.earlier] - ages[self.later]) > years
            if differ.mean() > 0.2:
                return True
        return False

    def problem(self, occasion: str | None, traits: list[str] | None = None) -> Problem:
        """The finding, with the column that tells a patient's rows apart if one does."""
        name, n_patients = self.name, self.rows.size - self.later.size
        first = np.flatnonzero(self.patient == self.patient[self.rows == self.later[0]])
        text = (
            f"repeats: {self.rows.size:,} rows hold only {n_patients:,} different values "
            f"({show([self.frame[name].iloc[self.later[0]]])} is in "
            f"{describe_rows(self.frame, self.rows[first])})"
        )
        if traits:
            text += f", and rows that share one also agree in {show(traits)}"
        text += ". A patient with several rows would count as several, making intervals too narrow"
        accept = (
            f"If each row should count, as for two eyes, give cluster={name!r} (--cluster). "
            + or_accept(name, "If each row is a different patient")
        )
        if occasion is None:
            remedy = f"Keep one row for each patient, as with where (--where). {accept}"
            return Problem(name, text, self.later.size, remedy, alternatives=[{"cluster": name}])
        (condition, *others), values, is_usual = self._choice(occasion)
        picks = [{"where": one} for one in (condition, *others[:_MOST_OTHER_PICKS])]
        typed = json.dumps(condition, ensure_ascii=False)  # quoted as Python and shells take it
        if _VISIT.search(name_words(occasion)):
            accept = (
                "If the rows are visits, `landmarks` (`survmark landmarks`) then takes the whole "
                f"table, and tells whether measuring again helps. {accept}"
            )
        return Problem(
            name,
            f"{text}. The column {occasion!r} tells the rows apart ({values})",
            self.later.size,
            f"Pick one row for each patient, as with where={typed} (--where). {accept}",
            picks.pop(0) if is_usual else {},
            [*picks, {"cluster": name}],
        )

    def _left_by(self, other: str) -> tuple[int, int]:
        """How many rows still repeat within the levels of a column, and how many levels it has."""
        try:
            codes, cells = distinct(self.frame[other].take(self.rows))
        except InputError:
            return self.later.size, 0
        joint = self.patient.astype(np.int64) * (len(cells) + 1) + codes + 1
        return joint.size - pd.unique(joint).size, len(cells)

    def occasion(self, outcome: Collection[str]) -> str | None:
        """The column with the fewest levels that separates most repeats, best no outcome's."""
        ranked = []
        for other in self.others:
            left, levels = self._left_by(other)
            is_named = bool(_OCCASION.search(name_words(other)))
            few = levels <= min(_MOST_OCCASIONS, self.later.size + 1)
            if left <= self.later.size / 10 and (is_named or few):
                is_code = other.upper() == "PARAMCD"
                ranked.append(
                    (other in outcome, not is_code, not is_named, not few, left, levels, other)
                )
        return min(ranked)[-1] if ranked else None

    def _choice(self, occasion: str) -> tuple[list[str], str, bool]:
        """A condition for each occasion, all in words, and whether the first one is usual."""
        codes, cells = distinct(self.frame[occasion].take(self.rows))
        counts = np.bincount(codes + 1, minlength=len(cells) + 1)
        values = ["", *cells]
        present = [values[k] for k in np.argsort(-counts, kind="stable") if counts[k]]
        usual = [value for value in present if _FIRST_CHOICES.fullmatch(fold(label(value)))]
        if counts[0] and "repeat" in occasion.lower():  # REDCap leaves it blank in the main row
            usual = [""]
        conditions = (_comparison(occasion, "==", value) for value in (*usual, *present))
        return list(dict.fromkeys(conditions)), show(present), bool(usual)
