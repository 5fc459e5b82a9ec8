"""Profiles: the covariate values at which a covariate-specific estimate is wanted."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from survmark.arrays import Floats
from survmark.data.cells import label
from survmark.data.columns import (
    as_frame,
    categories,
    find_column,
    get_column,
    is_categorical,
    missing_rows,
    numeric_column,
)
from survmark.data.formulas.design import Design
from survmark.data.sample import Sample
from survmark.data.small_groups import anonymous
from survmark.errors import InputError, warn
from survmark.kernels.quantiles import weighted_quantiles

MAX_PROFILES = 100


@dataclass(frozen=True, eq=False)
class Profiles:
    """A row for each profile and a column for each covariate, with a name for each row."""

    frame: pd.DataFrame
    names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def choose(cls, at: object, design: Design, sample: Sample) -> "Profiles":
        """Check `at`, and fill in each covariate that it leaves out.

        One with categories (or only two values) takes each in turn; any other, its median.
        """
        columns = design.formula.columns
        given, titles = _read(at)
        covariates = pd.DataFrame(columns=list(columns))
        given = as_frame(given.rename(columns=lambda name: find_column(covariates, name) or name))
        for name in given.columns:
            if name not in columns:
                raise InputError(
                    f"at has the column {name!r}, which is not among the covariates "
                    f"({', '.join(columns) or 'none'}). Add it to covariates, or leave it out."
                )
            given[name] = _checked(given, name, sample)
        choices = {name: _usual(name, design, sample) for name in columns if name not in given}
        if (count := len(given) * prod(map(len, choices.values()))) > MAX_PROFILES:
            raise InputError(
                f"The covariates give {count:,} profiles, past the limit of {MAX_PROFILES}. Choose "
                "some with at, giving a value for each covariate that has categories."
            )
        frame = given
        for name, values in choices.items():
            frame = frame.iloc[np.arange(len(frame)).repeat(len(values))]
            frame = frame.assign(**{name: values * (len(frame) // len(values))})
        origins, frame = frame.index, frame[list(columns)].reset_index(drop=True)
        named = [name for name in (choices if titles else columns) if frame[name].nunique() > 1]
        named = named or ([] if titles else list(columns))
        parts = [[f"{name}={_brief(value)}" for value in frame[name]] for name in named]
        if titles:
            parts.insert(0, [titles[origin] for origin in origins])
        names = tuple(map(", ".join, zip(*parts, strict=True))) or ("everyone",)
        if len(set(names)) < len(names):
            raise InputError(
                f"at has the profile {max(names, key=names.count)} twice. Give it once."
            )
        return cls(frame, names)

    def matrix(self, design: Design) -> Floats:
        """Their design columns, (p, profiles)."""
        try:
            return design.matrix(self.frame, np.arange(len(self)))
        except InputError as error:
            raise InputError(f"In at: {error}") from None


def _read(at: object) -> tuple[pd.DataFrame, list[str]]:
    """The profiles as a frame, and their names if they were given any."""
    if at is None:
        return pd.DataFrame(index=range(1)), []
    titles: list[str] = []
    if isinstance(at, pd.Series):
        at = at.to_dict()
    if isinstance(at, Mapping) and at and all(isinstance(row, Mapping) for row in at.values()):
        titles, at = list(map(str, at)), list(at.values())
    if isinstance(at, list | tuple) and all(isinstance(row, Mapping) for row in at):
        at = pd.DataFrame(list(at))
    elif isinstance(at, Mapping):
        lists = {k: [v] if np.ndim(v) == 0 else list(v) for k, v in at.items()}
        most = max(map(len, lists.values()), default=0)
        at = {name: values * most if len(values) == 1 else values for name, values in lists.items()}
    try:
        frame = as_frame(at).copy()
    except InputError as error:
        raise InputError(f"at must be a table with a row for each profile: {error}") from None
    if frame.empty:
        raise InputError("at is empty. Give at least one profile, or leave at out.")
    return frame, titles


def _checked(given: pd.DataFrame, name: str, sample: Sample) -> Any:
    """A column of `at`, as numbers if the cohort's is, with a warning outside their range."""
    if missing_rows(given, name).any():
        raise InputError(f"at has a gap in {name!r}. Give it a value in every profile, or in none.")
    if is_categorical(sample.cohort.data, name):
        return given[name].astype(object)
    try:
        values, seen = numeric_column(given, name), sample.column(name)
    except InputError as error:
        raise InputError(f"In at: {error}") from None
    for value in values[(values < seen.min()) | (values > seen.max())][:1]:
        warn(f"at has {name}={value:g}, outside the data, so its estimates are extrapolated.")
    return given[name] if given[name].dtype.kind in "biuf" else values.copy()


def _usual(name: str, design: Design, sample: Sample) -> list[Any]:
    frame = sample.cohort.data
    nodes = (node for term in design.formula.factors for node in term)
    grouped = any(node.op == "C" and node.columns == (name,) for node in nodes)
    if not (grouped or is_categorical(frame, name)):
        values = sample.column(name)
        if ((values > values.min()) & (values < values.max())).any():
            median = weighted_quantiles(values[None], sample.sampling[None], np.array([0.5]))
            return [anonymous(values, median.item())]
    first = np.unique(categories(frame, name, sample.rows)[0], return_index=True)[1]
    cells = get_column(frame, name).iloc[sample.rows[first]].tolist()
    return [label(cell) if isinstance(cell, str) else cell for cell in cells]


def _brief(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else label(value)
