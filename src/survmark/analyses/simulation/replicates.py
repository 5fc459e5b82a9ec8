"""What simulated data sets gave, kept small enough to travel between machines."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from survmark.analyses.simulation.truth import Estimand
from survmark.arrays import Floats

LABELS = [*Estimand._fields, "method", "validation"]
NUMBERS = ["estimate", "se", "lower", "upper", "p_value"]


class Replicate(NamedTuple):
    """What one data set gave. If it failed, its one message says why."""

    labels: list[tuple[object, ...]]
    numbers: Floats
    messages: list[str]
    n_events: int = 0
    curves: Floats | None = None

    @property
    def failed(self) -> bool:
        """Whether it could not be analysed."""
        return not self.labels


@dataclass(frozen=True, eq=False)
class Replicates:
    """What consecutive data sets gave."""

    each: list[Replicate]

    @property
    def failures(self) -> Counter[str]:
        """How many data sets could not be analysed, by cause."""
        return Counter(one.messages[0] for one in self.each if one.failed)

    def table(self) -> pd.DataFrame:
        """A row for each estimate of each data set. `own_truth` is that of the data set's fits."""
        known: dict[tuple[object, ...], int] = {}
        kinds = [known.setdefault(row, len(known)) for one in self.each for row in one.labels]
        table = pd.DataFrame(list(known), columns=LABELS).astype({"threshold": float})
        table["horizon"] = table["horizon"].replace(np.inf, np.nan)
        table = table.take(kinds).reset_index(drop=True)
        sizes = [len(one.labels) for one in self.each]
        table.insert(0, "dataset", np.arange(len(sizes)).repeat(sizes))
        table[[*NUMBERS, "own_truth"]] = np.vstack([one.numbers for one in self.each])
        return table

    def remarks(self) -> list[str]:
        """How many data sets failed or drew a warning, with an example of each."""
        doubted = [one.messages[0] for one in self.each if one.messages and not one.failed]
        return [
            f"{counts.total():,} of {len(self.each):,} data sets {what}, such as: "
            f"{counts.most_common(1)[0][0]}"
            for what, counts in (
                ("could not be analysed", self.failures),
                ("drew a warning", Counter(doubted)),
            )
            if counts
        ]
