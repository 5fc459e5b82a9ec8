"""The result of a reclassification analysis."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from survmark.analyses.results.base import Result
from survmark.arrays import Indices
from survmark.errors import InputError
from survmark.kernels.ranking import categorise, tally
from survmark.measures.outcomes import Controls, Outcomes
from survmark.measures.reclassification import cases_and_controls

TOTAL = "total"


@dataclass(frozen=True, eq=False, repr=False)
class ReclassificationResult(Result):
    """NRI and IDI of each score against the reference."""

    thresholds: tuple[float, ...]
    controls: Controls

    def crosstab(self) -> pd.DataFrame:
        """Table 1 of French et al., with a row for each cell and each margin (`"total"`).

        Columns: `score, reference, horizon, reference_category, category, n, cases, controls,
        observed_risk, followed`. Cases and controls come from the Kaplan-Meier risk in that cell
        or margin. `followed` is false where nobody was followed to the horizon, so that the risk
        is the last one seen. Rows whose `category` is the total add the percent moved:
        `percent_lower` and `percent_higher`, and the same with `cases_` and `controls_` in front.
        With sampling weights, counts are weighted and sum to the rows used.
        """
        if not self.thresholds:
            raise InputError("The table needs risk categories. Run the analysis with thresholds.")
        reference = self.setup.risk_reference
        parts = [
            self._crosstab(name, reference, horizon)
            for name in self.setup.with_risks
            if name != reference
            for horizon in self.setup.horizons.tolist()
        ]
        return pd.concat(parts, ignore_index=True)

    def _crosstab(self, name: str, reference: str, horizon: float) -> pd.DataFrame:
        outcomes, size = self.setup.outcomes(horizon), len(self.thresholds) + 2
        new, old = (
            categorise(self.setup.prediction(score, horizon).risk, np.array(self.thresholds))
            for score in (name, reference)
        )
        margin = np.full_like(new, size - 1)
        groups = (start * size + to for start in (old, margin) for to in (new, margin))
        counts = sum(self._count(outcomes, group, size * size) for group in groups)
        cases, controls, n, followed = np.reshape(counts, (4, size, size))
        labels = [*category_names(self.thresholds), TOTAL]
        with np.errstate(invalid="ignore"):
            columns = {"n": n, "cases": cases, "controls": controls, "observed_risk": cases / n}
            columns["followed"] = (followed > 0) | (n == 0)
            for prefix, cells in (("", n), ("cases_", cases), ("controls_", controls)):
                inner = cells[:-1, :-1]
                for way, moved in (("lower", np.tril(inner, -1)), ("higher", np.triu(inner, 1))):
                    percent = np.full((size, size), np.nan)
                    percent[:, -1] = 100 * np.append(moved.sum(axis=1), moved.sum()) / cells[:, -1]
                    columns[f"{prefix}percent_{way}"] = percent
        return pd.DataFrame(
            {
                "score": name,
                "reference": reference,
                "horizon": horizon,
                "reference_category": np.repeat(labels, size),
                "category": labels * size,
            }
            | {column: values.ravel() for column, values in columns.items()}
        )

    def _count(self, outcomes: Outcomes, group: Indices, n_groups: int) -> np.ndarray:
        """Cases, controls, everyone, and those whose outcome at the horizon settles the risk."""
        last_seen = np.zeros(n_groups, np.intp)
        np.maximum.at(last_seen, group[0], np.arange(group.shape[1]))
        settled = (last_seen >= outcomes.stop) | ~outcomes.censored[last_seen]
        present = tally(group, outcomes.weights, n_groups) > 0
        counts = cases_and_controls(outcomes, group, n_groups, self.controls)
        return np.vstack([*counts, settled & present])


def category_names(thresholds: tuple[float, ...]) -> list[str]:
    """Such as "10% to <20%"."""
    edges = [f"{100 * edge:.6g}%" for edge in (0, *thresholds)]
    return [f"{low} to <{high}" for low, high in pairwise(edges)] + [f"{edges[-1]} to 100%"]
