"""A subgroup as a sample of its own, so that measuring it costs only its share."""

from dataclasses import dataclass, replace

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.data.sample import Sample
from survmark.measures.censoring import CensoringModel


@dataclass(frozen=True, eq=False)
class Subset:
    """Everyone, or a subgroup."""

    sample: Sample
    censoring_model: CensoringModel | None
    rows: Indices | None = None
    """Their positions among all the subjects; None for everyone."""

    def where(self, members: Flags) -> "Subset":
        """Of everyone, those who are `members`."""
        at, whole = np.flatnonzero(members), self.sample
        columns = {
            name: getattr(whole, name)[at] for name in ("rows", "time", "status", "sampling")
        }
        sample = replace(whole, **columns)
        return Subset(sample, self.censoring_model and self.censoring_model.among(sample, at), at)

    def take(self, values: Floats) -> Floats:
        """Their columns of a (B, n) array."""
        return values if self.rows is None else values.take(self.rows, axis=1)
