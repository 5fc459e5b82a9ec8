"""When two spellings are one value or one name, and when they only look as if they were."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

_ALLELE_PAIRS = re.compile(r"(?!ii$)(?:([a-z])[/|]?\1)+")  # "ii" is a stage
_TWO_LETTERS = re.compile(r"[a-z][/|]?[a-z]")
_TICKS = frozenset("fmnxy")
_JOINER = re.compile(r"(?<=[^\W\d_])[-_./ ]+(?=[^\W\d_])|\.$")
_ACCENT = re.compile(r"(?<=[a-z])[\u0300-\u036f]+")
_WORD = re.compile(r"[^\W\d_]+")
_GRADE = re.compile(r"[iv]+[a-d]?$")
_SHORTEST_WITH_A_SLIP = 5
_SYNONYMS = (
    ("female f fem woman women girl", "male m man men boy"),
    ("yes y true 1", "no n false 0"),
    ("positive pos + +ve", "negative neg - -ve"),
    ("left l lt", "right r rt"),
)
SYNONYMS = tuple(tuple(tuple(words.split()) for words in family) for family in _SYNONYMS)
"""Families of answers, each answer with its usual spellings in lower case."""


def fold(text: str) -> str:
    """The text without capitals and stray spaces."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def spelling_keys(values: Iterable[str]) -> dict[str, str]:
    """For each of one column's values, a key that its other spellings share.

    Capitals count only where they tell values apart: in genotypes (AA, Aa, aa), between two mixed
    spellings (CcDEe, ccDEe), and where the column is one letter in both cases (K, k).
    """
    groups: dict[str, list[str]] = defaultdict(list)
    for value in dict.fromkeys(values):
        groups[fold(value)].append(value)
    keys: dict[str, str] = {}
    for key, spellings in groups.items():
        apart = len(spellings) > 1 and _capitals_count(key, spellings, groups)
        keys |= {value: " ".join(value.split()) if apart else key for value in spellings}
    return keys


def _capitals_count(key: str, spellings: list[str], column: Iterable[str]) -> bool:
    others = [other for other in column if other not in (key, "")]
    if _ALLELE_PAIRS.fullmatch(key):  # beside AG, the letters are bases and not alleles
        return all(_ALLELE_PAIRS.fullmatch(v) for v in others if _TWO_LETTERS.fullmatch(v))
    if len(key) == 1:
        return not others and key not in _TICKS
    mixed = {s for s in spellings if s not in (s.lower(), s.upper(), s.capitalize(), s.title())}
    return len(mixed) > 1 and key.isalpha()


def without_joiners(text: str) -> str:
    """The folded text, less accents and what joins its words: "nonsmoker" for "Non-smoker"."""
    return _JOINER.sub("", _ACCENT.sub("", unicodedata.normalize("NFD", fold(text))))


def is_slip(typed: str, meant: str) -> bool:
    """Whether `typed` is `meant` with one letter of a word dropped, added, changed or moved.

    One letter often does tell medical terms apart, so these are no slips: a first letter
    (atypical), a changed last one (LuminalB), a grade (stageIII), acronyms (HFpEF) and macro-.
    """
    ours, theirs = _WORD.findall(typed), _WORD.findall(meant)
    if len(ours) != len(theirs) or _WORD.sub("", fold(typed)) != _WORD.sub("", fold(meant)):
        return False
    pairs = [(a, b) for a, b in zip(ours, theirs, strict=True) if fold(a) != fold(b)]
    if len(pairs) != 1:
        return False
    word, right = map(fold, pairs[0])
    is_acronym = len(right) < 7 and not pairs[0][1][1:].islower()
    if is_acronym or word[0] != right[0] or _GRADE.sub("", word) == _GRADE.sub("", right):
        return False
    at = next((k for k, (a, b) in enumerate(zip(word, right, strict=False)) if a != b), None)
    if at is not None and word[at:] == right[at : at + 2][::-1] + right[at + 2 :]:
        return len(right) >= _SHORTEST_WITH_A_SLIP - 1
    if len(right) < _SHORTEST_WITH_A_SLIP or {word[:5], right[:5]} == {"micro", "macro"}:
        return False
    if at is None:  # one is the start of the other
        return len(word) == len(right) - 1 or word == right + right[-1]
    changed = word[at + 1 :] == right[at + 1 :] != ""
    return changed or word[at + 1 :] == right[at:] or word[at:] == right[at + 1 :]


def name_words(name: str) -> str:
    """The words of a column's name, in lower case: "patient id" for PatientID or patient_id."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("#", " no "))
    return " ".join(re.findall(r"[^\W_]+", spaced.casefold()))
