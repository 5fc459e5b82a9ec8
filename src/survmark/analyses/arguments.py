"""The arguments that several analyses take, checked and put in one form."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from survmark.arguments import one_or_many
from survmark.arrays import Floats
from survmark.errors import InputError, check_fraction
from survmark.models.fixed import Marker
from survmark.models.score import Score

Scores: TypeAlias = Score | str | Floats | Mapping[str, Any] | Iterable[Any]
Horizons: TypeAlias = float | str | Iterable[float | str]
MAX_SCORES = 100
MAX_THRESHOLDS = 200


def name_scores(scores: Scores) -> dict[str, Score]:
    """Scores by name. One without a name is called by its column or formula."""
    if isinstance(scores, Mapping):
        given = list(scores.items())
    else:
        several = isinstance(scores, list | tuple) and all(
            isinstance(score, Score | str) for score in scores
        )
        given = [(None, score) for score in (scores if several else [scores])]  # type: ignore[union-attr]
    if not 0 < len(given) <= MAX_SCORES:
        raise InputError(
            f"scores has {len(given)} entries, but needs 1 to {MAX_SCORES}. For more, use screen."
        )
    named: dict[str, Score] = {}
    for key, value in given:
        score = value if isinstance(value, Score) else Marker(value)
        name = score.name if key is None else str(key)
        if not name.strip() or name in named:
            raise InputError(
                f"The score name {name!r} is empty or used twice. Give a mapping of distinct "
                "names to scores."
            )
        named[name] = score
    return named


def as_tuple(values: Any) -> tuple[Any, ...]:
    """None, one value or several, as a tuple."""
    given = () if values is None else one_or_many(values)
    return tuple(value.item() if isinstance(value, np.generic) else value for value in given)


def parse_thresholds(thresholds: float | Iterable[float] | None) -> tuple[float, ...]:
    """Risk thresholds, in rising order."""
    values = as_tuple(thresholds)
    if len(values) > MAX_THRESHOLDS:
        raise InputError(f"thresholds has {len(values)} values; the limit is {MAX_THRESHOLDS}.")
    for value in sorted(values, key=lambda value: value == 1):  # 5 hints at percent better than 1
        check_fraction("A risk threshold", value)
    if len(set(values)) < len(values):
        raise InputError(f"thresholds is {list(values)}, with a value twice. Give each once.")
    return tuple(sorted(map(float, values)))


def check_censoring(censoring: str | None, method: str) -> None:
    """Refuse a model of censoring for a method that would not use it."""
    if censoring is not None and method != "ipcw":
        raise InputError(f"censoring applies only to method='ipcw', but it is {method!r}.")
