"""The values behind the estimates: of each bootstrap resample, and of each held-out set."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from survmark.arrays import Floats
from survmark.inference.estimates import Estimates, Row


class Values(NamedTuple):
    """One validation's array, (resamples, columns) or (repeats x sets, columns). Never a copy."""

    validation: str
    array: Floats
    shift: Floats | float = 0.0
    """What the optimism correction adds to each column."""
    sets: tuple[str, ...] = ()
    """The held-out sets' names; none for the bootstrap."""


@dataclass(frozen=True, eq=False)
class Resampled:
    """The `values` behind some `estimates`. `columns` says what each column of an array is."""

    estimates: Estimates
    columns: tuple[Row, ...]
    values: tuple[Values, ...]

    def table(self) -> pd.DataFrame:
        """The columns that identify an estimate, then `resample`, `held_out` and `estimate`.

        Where `held_out` is empty, a row is one bootstrap resample, numbered from 1, of an estimate
        whose `se` is the standard deviation of those rows. Under `optimism` they include the
        correction. Otherwise a row is one held-out set of an estimate that averages over the
        sets, and `resample` is the repeat. A resample that failed, or a set left out, has NaN.
        """
        column_of = {row: k for k, row in enumerate(self.columns)}
        found = [column_of.get(replace(row, validation=""), -1) for row in self.estimates.rows]
        column, table = np.array(found, np.intp), self.estimates.table()
        labels = table.drop(columns=["estimate", "se", *self.estimates.numbers])
        frames = [labels[:0].assign(resample=0, held_out="", estimate=np.nan)]
        for validation, array, shift, sets in self.values:
            defined = ~np.all(np.isnan(array), axis=0)[column] if sets else table["se"].notna()
            at = np.flatnonzero(defined & (column >= 0) & (table["validation"] == validation))
            number, position = np.divmod(np.tile(np.arange(len(array)), at.size), len(sets) or 1)
            frame = labels.take(at.repeat(len(array))).assign(
                resample=number + 1,
                held_out=pd.Series(sets or [""]).array.take(position),
                estimate=(array + shift)[:, column[at]].ravel("F"),
            )
            frames.append(frame)
        return pd.concat(frames, ignore_index=True)
