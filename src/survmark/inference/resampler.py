"""A plan with the settings for running its blocks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from survmark.arrays import Floats
from survmark.inference.blocks import block_size_for, run_blocks
from survmark.inference.options import Options, thread_count
from survmark.inference.plan import Plan


@dataclass(frozen=True, eq=False)
class Resampler:
    """Runs rows of weights through a plan."""

    plan: Plan
    options: Options

    def run(self, work: Callable[[range], Floats], n_items: int, width: int, label: str) -> Floats:
        """Stack the `width` values that `work` gives for each item."""
        options = self.options
        caps = [predictor.largest_block for predictor in self.plan.predictors.values()]
        per_thread = -(-n_items // thread_count(options.n_jobs))
        size = options.block_size or min(
            block_size_for(len(self.plan.sample)), per_thread, *filter(None, caps)
        )
        values = np.empty((n_items, width))

        def store(items: range) -> None:
            values[items.start : items.stop] = work(items)

        run_blocks(
            store, n_items, size, label=label, n_jobs=options.n_jobs, progress=options.progress
        )
        return values
