"""Faults in a table that would give a wrong answer: `check` lists them; analyses refuse them."""

import numpy as np
import pandas as pd

from survmark.data.cells import distinct, number
from survmark.data.checks.categories import stray_spellings
from survmark.data.checks.codes import unknown_codes
from survmark.data.checks.repeats import names_a_site
from survmark.data.problem import Problem


def column_problems(frame: pd.DataFrame, name: str, *, is_time: bool = False) -> list[Problem]:
    """What is wrong with a column as a marker, a covariate or a grouping."""
    column = frame[name]
    if column.dtype.kind in "bmM" or (column.dtype.kind in "iuf" and names_a_site(name)):
        return []
    if column.dtype.kind in "iuf":
        found = [
            unknown_codes(
                frame, name, column.to_numpy(np.float64, na_value=np.nan), is_time=is_time
            )
        ]
    else:
        codes, cells = distinct(column)
        found = [stray_spellings(frame, name, codes, cells)]
        if not isinstance(column.dtype, pd.CategoricalDtype):  # numbers may be kept as text
            numbers = np.array([*map(number, cells), np.nan])
            if np.isnan(numbers).mean() <= 0.5:
                found.append(unknown_codes(frame, name, numbers[codes], is_time=is_time))
    return [problem for problem in found if problem is not None]
