"""Age as the clock of a hazard: years in the table, and the cohort's unit of time inside."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from survmark.arrays import Floats, Indices
from survmark.data.checks.codes import OLDEST
from survmark.data.cohort import Cohort
from survmark.data.columns import column_name, describe_rows, numeric_column
from survmark.data.sample import Sample
from survmark.errors import InputError
from survmark.time_units import DAYS_PER_UNIT

# Ages that are equal but for rounding must tie, so they are put on a fine grid. It holds whole
# days, weeks and months in any unit of time.
_STEPS_PER_UNIT = 7 * 365.25 * 24 * 3600


@dataclass(frozen=True)
class AgeScale:
    """A column of ages at baseline, in years."""

    column: str
    time_unit: str

    @classmethod
    def of(cls, column: str, sample: Sample) -> "AgeScale":
        """For a sample, if its follow-up can be added to these ages."""
        cohort = sample.cohort
        if cohort.time_unit is None:
            raise InputError(
                f"time_scale adds follow-up to {column!r}, which is in years, but the unit of "
                f"{cohort.time_name!r} is not known. Give the cohort a time_unit (--time-unit)."
            )
        check_age_at_landmark(column, cohort)
        scale = cls(column, cohort.time_unit)
        reached = (scale.read(cohort.data, sample.rows) + sample.time).max() / scale.year
        if reached > OLDEST:
            raise InputError(
                f"With {cohort.time_name!r} in {cohort.time_unit}, follow-up takes {column!r} to "
                f"{reached:,.0f} years, and the limit is {OLDEST}. Check time_unit, and that "
                f"{cohort.time_name!r} counts from baseline and not from birth."
            )
        return scale

    @property
    def year(self) -> float:
        """A year in the unit of time."""
        return DAYS_PER_UNIT["years"] / DAYS_PER_UNIT[self.time_unit]

    def in_time(self, years: Floats) -> Floats:
        """Ages in the unit of time."""
        return attained(years * self.year, 0.0)

    def read(self, frame: pd.DataFrame, rows: Indices) -> Floats:
        """The ages of these rows, in the unit of time."""
        years = numeric_column(frame, self.column)[rows]
        if (wrong := ~((years >= 0) & (years <= OLDEST))).any():
            raise InputError(
                f"The column {self.column!r} has {years[wrong][0]:g} "
                f"({describe_rows(frame, np.sort(rows[wrong]))}), but time_scale needs ages in "
                f"years, from 0 to {OLDEST}. Convert it, or declare such a code missing."
            )
        return years * self.year


def check_age_at_landmark(column: str, cohort: Cohort) -> None:
    """Refuse ages that stayed behind when the clock was reset."""
    if (restart := cohort.restart) is None or not restart.time or column in cohort.accept:
        return
    if column_name(cohort.data, column) != restart.visits.age_column:
        raise InputError(
            f"time_scale needs the age at the landmark, but {column!r} did not move with it. Give "
            f"cohort.landmark the column of ages at time 0 as age_column; or if {column!r} is the "
            f"age at the landmark already, give accept={column!r}."
        )


def attained(age: Floats, time: Floats | float) -> Floats:
    """The age after this much follow-up."""
    return np.asarray(np.rint((age + time) * _STEPS_PER_UNIT) / _STEPS_PER_UNIT)


def ages_at_risk(age: Floats, time: Floats) -> tuple[Floats, Floats]:
    """At entry and at exit. An end at time zero falls just after entry, when all are at risk."""
    entry, reached = attained(age, 0.0), attained(age, time)
    at_once = reached == entry
    reached[at_once] = attained(entry[at_once], 1e-6 * (entry[at_once] + 1))
    return entry, reached
