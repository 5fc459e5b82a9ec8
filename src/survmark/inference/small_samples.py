"""Withholds the intervals and tests that would rest on too few subjects."""

from functools import cache

import numpy as np

from survmark.data.sample import FEWEST_SUBJECTS, effective_size
from survmark.inference.estimates import Estimates
from survmark.inference.options import Options
from survmark.inference.plan import Plan, Task
from survmark.time_units import format_time

_MOST_NAMED = 4


class SmallSamples:
    """Which rows of a plan have `too_few` events, or subjects followed to the horizon."""

    def __init__(self, plan: Plan, options: Options) -> None:
        self._plan, self._options, self._shortages = plan, options, dict[str, None]()
        is_small = cache(self._is_small)
        self.too_few = np.array(
            [is_small(task, row.group) for row, task in zip(plan.rows, plan.task_of, strict=True)]
        )
        self._tuned = np.array([row.quantity.tuned_by_fitting and row.refits for row in plan.rows])

    def withhold(self, estimates: Estimates, validation: str) -> Estimates:
        """Blank those rows' intervals and tests, and their optimism-corrected calibration."""
        estimates = estimates.blank(self.too_few, keep=["estimate", "se"])
        return estimates.blank(self.too_few & self._tuned & (validation == "optimism"))

    def notes(self) -> list[str]:
        """A note on what is withheld, if anything is."""
        if not (shortages := list(self._shortages)):
            return []
        more = len(shortages) - _MOST_NAMED
        text = "; ".join(shortages[:_MOST_NAMED]) + (f"; and {more} more" if more > 0 else "")
        lost = "interval or test"
        if "optimism" in self._options.validation and (self.too_few & self._tuned).any():
            lost = "interval, test or corrected calibration"
        return [
            f"No {lost} is given where it would rest on under {FEWEST_SUBJECTS} events, or "
            f"subjects followed to the horizon. There are: {text}."
        ]

    def _is_small(self, task: Task, group: str) -> bool:
        if self._options.inference == "none" and "optimism" not in self._options.validation:
            return False
        sample = self._plan.subsets[group].sample
        for kind, weights in task.measure.evidence(sample, task.horizon).items():
            size = effective_size(weights) if sample.weighted else weights.size
            if size < FEWEST_SUBJECTS:
                when = format_time(task.horizon, sample.cohort.time_unit)
                text = f"{kind} {when}" if task.horizon < np.inf else "events"
                text += f" in {group!r}" if group else ""
                self._shortages[f"{text}, {'worth ' * sample.weighted}{int(size)}"] = None
                return True
        return False
