"""A plan with the settings for running its blocks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from survmark.arrays import Floats
from survmark.inference.blocks import block_size_for, run_resamples
from survmark.inference.options import Options
from survmark.inference.plan import Plan


@dataclass(frozen=True, eq=False)
class Resampler:
    """Runs rows of weights through a plan."""

    plan: Plan
    options: Options

    def run(self, work: Callable[[range], Floats], n_items: int, width: int, label: str) -> Floats:
        """Stack the `width` values that `work` gives for each item."""
        caps = [predictor.largest_block for predictor in self.plan.predictors.values()]
        largest = min([block_size_for(len(self.plan.sample)), *filter(None, caps)])
        values = np.empty((n_items, width))

        def store(items: range) -> None:
            values[items.start : items.stop] = work(items)

        run_resamples(store, n_items, largest, self.options, label)
        return values
