"""Which intervals and tests the data can bear."""

from functools import cache

import numpy as np

from survmark.data.sample import FEWEST_SUBJECTS, effective_size
from survmark.inference.estimates import Estimates
from survmark.inference.options import Options
from survmark.inference.plan import Plan, Task
from survmark.time_units import format_time

_MOST_NAMED = 4


class Evidence:
    """What each row of a plan rests on."""

    def __init__(self, plan: Plan, options: Options) -> None:
        self._plan, self._options, self._shortages = plan, options, dict[str, None]()
        lacks = cache(self._lacks)
        self.too_few = np.array(
            [lacks(task, row.group) for row, task in zip(plan.rows, plan.owners, strict=True)]
        )
        self._tuned = np.array([row.quantity.tuned_by_fitting and row.refits for row in plan.rows])

    def limit(self, estimates: Estimates, validation: str) -> Estimates:
        """The plan's rows under one validation, without what they cannot bear."""
        estimates = estimates.blank(self.too_few, keep=["estimate", "se"])
        return estimates.blank(self.too_few & self._tuned & (validation == "optimism"))

    def notes(self) -> list[str]:
        """Why something is left empty."""
        notes, options, shortages = [], self._options, list(self._shortages)
        if shortages:
            more = len(shortages) - _MOST_NAMED
            text = "; ".join(shortages[:_MOST_NAMED]) + (f"; and {more} more" if more > 0 else "")
            lost = "interval or test"
            if "optimism" in options.validation and (self.too_few & self._tuned).any():
                lost = "interval, test or corrected calibration"
            notes.append(
                f"No {lost} is given where it would rest on under {FEWEST_SUBJECTS} events, or "
                f"subjects followed to the horizon. There are: {text}."
            )
        return notes

    def _lacks(self, task: Task, group: str) -> bool:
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
