"""A panel's markers as a standardised matrix, and the rows that have them all."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from survmark.arrays import Floats
from survmark.data.cells import show
from survmark.data.cohort import Cohort
from survmark.data.columns import column_name
from survmark.data.panels import columns_in_a_role, expand_patterns
from survmark.data.round_numbers import FEWEST_SHARING
from survmark.data.sample import Sample
from survmark.errors import InputError, warn
from survmark.models.lasso.outliers import check_outliers

MAX_MARKERS = 50_000
MAX_VALUES = 250_000_000
"""Markers times rows."""
_COMPONENTS, _PROXIES = 5, 3  # in an imputation: for all columns, and for each with gaps
_SUBJECTS_PER_COMPONENT = 40
_COPY = 0.995  # the correlation with the outcome from which a marker is taken for a copy of it


def marker_names(
    cohort: Cohort, markers: str | Sequence[str], clinical: Sequence[str]
) -> list[str]:
    """The table's names of the markers, in an order that does not depend on the table's."""
    known = {column_name(cohort.data, name) for name in clinical}
    roles, texts = columns_in_a_role(cohort), [markers] if isinstance(markers, str) else markers
    names = sorted({*expand_patterns(cohort.data, texts, known | roles, "markers")})
    if used := roles.intersection(names):
        raise InputError(
            f"markers includes {min(used)!r}, which defines the cohort's outcome or design. "
            "Leave it out."
        )
    if used := known.intersection(names):
        raise InputError(
            f"{min(used)!r} is among the markers, which are penalised, and also among the terms "
            "and strata, which are not. Give it once."
        )
    if len(names) > MAX_MARKERS or len(names) * len(cohort) > MAX_VALUES:
        raise InputError(
            f"{len(names):,} markers of {len(cohort):,} rows are past the limits of "
            f"{MAX_MARKERS:,} markers and {MAX_VALUES:,} values. Leave some out by a rule that "
            "ignores the outcome, such as a low variance."
        )
    if cohort.beyond_limit == "impute" and (limited := cohort.limits.keys() & names):
        raise InputError(
            f"The marker {min(limited)!r} has values beyond a detection limit, but a panel's "
            "markers are never imputed. Give the cohort beyond_limit='limit'."
        )
    return names


def row_keys(names: list[str], values: Floats) -> Floats:
    """For each row, a number that depends on its markers alone; NaN if it lacks any.

    A few gaps in each marker can cost nearly every row, which is refused.
    """
    keys: Floats = np.einsum("j,jn->n", np.sqrt(np.arange(2.0, len(names) + 2)), values)
    gaps = np.isnan(values[:, np.isnan(keys)])
    gaps = gaps[:, ~gaps.all(axis=0)]  # those with no marker at all were simply not assayed
    if lost := gaps.shape[1]:
        counts, assayed = gaps.sum(axis=1), lost + np.count_nonzero(~np.isnan(keys))
        worst = [names[j] for j in np.argsort(-counts, kind="stable") if counts[j]]
        text = (
            f"{lost:,} of the {assayed:,} rows with markers lack some of them. {len(worst):,} of "
            f"the {len(names):,} markers have gaps, most of all {show(worst)}."
        )
        remedy = "Leave those markers out, or fill their gaps by a rule that ignores the outcome."
        if lost > assayed / 2:
            raise InputError(f"{text} Too few rows would be left. {remedy}")
        warn(f"{text} Those rows are left out. To keep them: {remedy[0].lower()}{remedy[1:]}")
    return keys


@dataclass(frozen=True, eq=False)
class Panel:
    """The markers of one sample, less any that are the same in nearly every subject.

    The coefficient of such a marker would rest on one or two patients, and tell of them.
    """

    names: list[str]
    n_given: int
    centre: Floats
    spread: Floats
    x: Floats
    """(markers, n), standardised."""
    rotates: bool
    """Whether the fit uses principal components. A ridge is the same on them, and n suffice."""
    weighted_sd: Floats
    """Of each row of `x` under the sampling weights, which its `spread` leaves out."""

    @classmethod
    def of(cls, sample: Sample, names: list[str], values: Floats, *, rotates: bool) -> "Panel":
        """The panel of these columns, whose `values` are those of the whole cohort."""
        x = values.take(sample.rows, axis=1)
        if (gaps := np.isnan(x).any(axis=1)).any():
            raise InputError(f"The marker {names[gaps.argmax()]!r} has gaps in the rows used.")
        # If all values but two are alike, the median of any five is that value.
        usual = np.median(x[:, :5], axis=1, keepdims=True)
        if not (varies := np.count_nonzero(x != usual, axis=1) >= FEWEST_SHARING).any():
            raise InputError(
                f"Every marker, such as {names[0]!r}, has one value in nearly all of the "
                f"{len(sample):,} rows used. Use Cox on the other terms."
            )
        x = np.ascontiguousarray(x if varies.all() else x[varies])
        centre = np.einsum("jn,n->j", x, sample.sampling) / len(sample)
        x -= centre[:, None]
        spread = np.sqrt(np.einsum("jn,jn->j", x, x) / len(sample))
        kept = [name for name, own in zip(names, varies.tolist(), strict=True) if own]
        if not (in_range := (spread > 0) & (spread < np.inf)).all():
            raise InputError(
                f"The marker {kept[in_range.argmin()]!r} has values too large or too small to be "
                "squared. Take its logarithm, or change its unit."
            )
        x /= spread[:, None]
        _refuse_copies_of_outcome(sample, kept, x)
        check_outliers(kept, x, sample.cohort.accept)
        weighted_sd = np.sqrt(np.einsum("jn,jn,n->j", x, x, sample.sampling) / len(sample))
        return cls(kept, len(names), centre, spread, x, rotates, weighted_sd)

    @property
    def columns(self) -> Floats:
        """What the fit gives coefficients to."""
        return self._components if self.rotates else self.x

    def of_markers(self, coefficients: Floats) -> Floats:
        """The markers' coefficients, from those of the `columns` in the last axis."""
        if not self.rotates:
            return coefficients
        squares = np.einsum("jn,jn->j", self._components, self._components)
        by_subject = coefficients / squares @ self._components
        return np.asarray(by_subject @ self.x.T / self.weighted_sd**2)

    @cached_property
    def rounded(self) -> NDArray[np.float32]:
        """The `columns` in single precision."""
        return self.columns.astype(np.float32)

    def summaries(self, clinical: Floats) -> Floats:
        """What an imputation of the `clinical` columns, (k, n) with gaps, must know of the panel.

        Imputed without the markers that go with it, a column would leave its own part of the
        prognosis for them to claim. These are the leading components, and the markers that most
        clearly go with each column. The outcome has no part in the choice.
        """
        n_few = self.x.shape[1] // _SUBJECTS_PER_COMPONENT
        leading = self._components[: min(_COMPONENTS, n_few)]
        proxies = []
        for column in clinical[np.isnan(clinical).any(axis=1)]:
            known = ~np.isnan(column)
            centred = np.where(known, column - column[known].mean(), 0.0)
            z = np.abs(self.x @ centred) / (np.linalg.norm(centred) or 1.0)
            clear = z > -ndtri(0.025 / z.size)
            proxies += [j for j in np.argsort(-z, kind="stable")[:_PROXIES] if clear[j]]
        return np.vstack([leading / leading.std(axis=1, keepdims=True), self.x[sorted({*proxies})]])

    @cached_property
    def _components(self) -> Floats:
        """(rank, n), the largest first, of the markers per weighted SD."""
        x, is_wide = self.x, len(self.x) > self.x.shape[1]
        if not np.allclose(self.weighted_sd, 1.0, 1e-12, 0):  # a large panel is spared the copy
            x = x / self.weighted_sd[:, None]
        squares, axes = np.linalg.eigh(x.T @ x if is_wide else x @ x.T)
        kept = np.flatnonzero(squares > 1e-11 * squares[-1])[::-1]
        axes = axes[:, kept]
        return np.ascontiguousarray((axes * np.sqrt(squares[kept])).T if is_wide else axes.T @ x)


def _refuse_copies_of_outcome(sample: Sample, names: list[str], x: Floats) -> None:
    """A pattern easily takes in the status, or the time in another unit, and a penalty hides it."""
    cohort = sample.cohort
    sd = np.sqrt(1 - x.mean(axis=1) ** 2)  # `x` has a mean square of 1 about its weighted mean
    for role, outcome in (
        (cohort.time_name, sample.time),
        (cohort.time_name, np.log(sample.time + 1e-9)),
        (cohort.event_name, sample.status == 1),
        (cohort.event_name, sample.status > 0),
    ):
        centred = outcome - outcome.mean()
        is_copy = np.abs(x @ centred) > _COPY * sd * len(sample) * centred.std()
        if found := [names[j] for j in np.flatnonzero(is_copy) if names[j] not in cohort.accept]:
            raise InputError(
                f"The marker {found[0]!r} all but copies the outcome's {role!r}, so it would seem "
                "to predict it. Leave it out; or if it was known at baseline, give "
                f"accept={found[0]!r} (--accept)."
            )
