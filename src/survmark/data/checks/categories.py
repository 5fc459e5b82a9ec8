"""One category under several names: F beside Female, or one "adneo" among "adeno"."""

from collections import Counter

import numpy as np
import pandas as pd

from survmark.arrays import Indices
from survmark.data.cells import show
from survmark.data.columns import describe_rows, usual_spellings
from survmark.data.problem import Problem, or_accept
from survmark.data.spelling import SYNONYMS, fold, is_slip, without_joiners

_MOST_LEVELS = 200  # more are identifiers or free text
_RARE = 5  # a slip is at least this many times rarer than the word meant


def stray_spellings(
    frame: pd.DataFrame, name: str, codes: Indices, cells: list[object]
) -> Problem | None:
    """Levels that are another level's short form, synonym or misspelling."""
    if not 1 < len(cells) <= _MOST_LEVELS:
        return None
    levels = [str(value) for value in usual_spellings(codes, cells)]
    rows: Counter[str] = Counter()
    for level, count in zip(levels, np.bincount(codes + 1)[1:].tolist(), strict=False):
        if level and count:
            rows[level] += count
    ranked = sorted(rows, key=lambda level: (-rows[level], level))
    changes = _synonyms(ranked) or _initials(ranked)
    for k, level in enumerate(ranked):
        for usual in (other for other in ranked[:k] if level not in changes):
            joined = without_joiners(level) == without_joiners(usual) and fold(level) != fold(usual)
            if joined or (rows[level] * _RARE <= rows[usual] and is_slip(level, usual)):
                changes[level] = changes.get(usual, usual)
    changes = {old: new for old, new in changes.items() if old != new}
    if not changes:
        return None
    found = np.flatnonzero(np.array([*(level in changes for level in levels), False])[codes])
    options = " ".join(f'--recode "{name}:{old}={new}"' for old, new in changes.items())
    return Problem(
        name,
        f"has {show(list(changes), 10)} beside {show(list(dict.fromkeys(changes.values())), 10)} "
        f"({describe_rows(frame, found)}), and each would count as a category of its own",
        found.size,
        f"If they mean the same, give recode={ {name: changes} } ({options}). "
        + or_accept(name, "If they differ"),
        {"recode": {name: changes}},
    )


def _synonyms(levels: list[str]) -> dict[str, str]:
    """The fullest spelling of each answer, if the column holds little but one family of answers."""
    for family in SYNONYMS:
        answers = [[level for level in levels if fold(level) in words] for words in family]
        others = set(levels).difference(*answers)
        # Beside other letters or numbers, such as T and M, an N or a 1 is no short form.
        if len(others) <= 2 and not any(
            o.isdigit() or (len(o) == 1 and o not in "Uu?") for o in others
        ):
            found = {level: max(same, key=_fullness) for same in answers for level in same}
            if len(set(found.values())) < len(found):
                return found
    return {}


def _initials(levels: list[str]) -> dict[str, str]:
    """The word for each letter, in any language, if every letter begins one: J, Ja, N, Nein."""
    letters = [level for level in levels if len(level) == 1 and level.isalpha()]
    words = [level for level in levels if len(level) > 1 and level.isalpha()]
    found = {letter: [w for w in words if fold(w[0]) == fold(letter)] for letter in letters}
    if len(found) < 2 or any(len(own) != 1 for own in found.values()):
        return {}
    return {letter: own[0] for letter, own in found.items()}


def _fullness(level: str) -> tuple[bool, int]:
    return level not in ("True", "False"), len(level)
