"""What a fitted model remembers of the cohort that it was fitted on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from survmark.data.arguments import one_or_many
from survmark.data.cohort import Cohort
from survmark.data.columns import categories
from survmark.data.formulas.factors import Interpreter
from survmark.data.formulas.tokens import unquote
from survmark.data.round_numbers import FEWEST_SHARING
from survmark.data.sample import Sample
from survmark.models.regression.coarsening import EventCounts
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.overlap import Sketch
from survmark.models.regression.ranges import Range


@dataclass(frozen=True)
class Origin:
    """The cohort that a model was fitted on, in aggregate."""

    n_subjects: int
    n_events: int
    follow_up: float
    shareable_follow_up: float
    """The same, rounded up if it is one subject's."""
    time_unit: str | None
    missing: dict[str, int]
    settings: dict[str, Any]
    """The keywords of `Cohort` that defined the outcome."""

    # A model that still has its rows works these out when they are needed.
    fingerprint: str | None = None
    sketch: Sketch | None = None
    ranges: Mapping[str, Range] = field(default_factory=dict)
    event_counts: tuple[EventCounts, ...] | None = None
    rare: tuple[str, ...] = ()
    """The categories and terms that set one or two subjects apart."""

    provenance: Mapping[str, Any] | None = None
    """That block of the file, if the model was loaded."""

    def other_events(self, cohort: Cohort) -> list[Any] | None:
        """The event values, if `cohort` has the same statuses but counts others as events."""
        kinds = ("event_values", "competing_values", "censored_values")
        events, *others = (list(one_or_many(self.settings.get(kind) or ())) for kind in kinds)
        statuses = {*cohort.event_values, *cohort.competing_values, *cohort.censored_values}
        differ = set(events).union(*others) == statuses and set(events) != set(cohort.event_values)
        return events if differ else None


def rare_groups(encoding: Encoding, sample: Sample, inputs: Inputs) -> Iterator[str]:
    """The categories and terms that set one or two subjects apart.

    A file would name such a category, and its coefficient's covariances give the subject's row.
    """
    design, frame = encoding.design, sample.cohort.data
    for name in (*design.learned.categories, *filter(None, [encoding.strata])):
        codes, levels = categories(frame, name, sample.rows)
        yield from (f"{name} = {levels[k]}" for k in _few(np.bincount(codes)))
    interpreter = Interpreter(frame, sample.rows, design.learned)
    for factors, (term, columns) in zip(design.formula.factors, design.terms.items(), strict=True):
        cells, named = np.zeros(len(sample), np.intp), []
        for factor in factors:
            if levels := design.learned.levels.get(factor.label, []):
                codes = interpreter.codes(factor, levels)
                cells = np.unique(cells * len(levels) + codes, return_inverse=True)[1]
                name = unquote((factor.args or [factor])[0].label)
                named += [f"{name} = {levels[k]}" for k in _few(np.bincount(codes))]
        yield from named
        # If all values but two are alike, the median of any five is that value.
        apart = [np.count_nonzero(x != np.median(x[:5])) for x in inputs.x[columns]]
        if not named and (min(apart) < FEWEST_SHARING or _few(np.bincount(cells))):
            yield f"the term {unquote(term)}"


def rare_indicators(encoding: Encoding, n_subjects: int) -> Iterator[str]:
    """`rare_groups` for a file of format 1, as far as its means and SDs show them."""
    for name, mean, sd in zip(encoding.design.names, encoding.centre, encoding.spread, strict=True):
        count = min(mean, 1 - mean) * n_subjects
        if np.isclose(sd**2, mean * (1 - mean), 1e-9, 0) and count < FEWEST_SHARING - 0.5:
            yield f"the term {name}"


def _few(counts: Any) -> list[int]:
    return [int(k) for k in np.flatnonzero((counts > 0) & (counts < FEWEST_SHARING))]
