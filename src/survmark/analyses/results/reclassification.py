"""The result of a reclassification analysis."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from survmark.analyses.results.base import Result
from survmark.analyses.results.crosstab import cross_tabulate
from survmark.analyses.results.sections.reclassification import ReclassificationSection
from survmark.errors import InputError
from survmark.measures.outcomes import Controls


@dataclass(frozen=True, eq=False, repr=False)
class ReclassificationResult(Result):
    """NRI and IDI of each score against the reference."""

    thresholds: tuple[float, ...]
    controls: Controls

    @cached_property
    def section(self) -> ReclassificationSection:
        return ReclassificationSection(self.setup, self.estimates, self.thresholds, self.controls)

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
        parts = [
            cross_tabulate(self.setup, name, horizon, self.thresholds, self.controls)
            for name in self.setup.with_risks
            if name != self.setup.risk_reference
            for horizon in self.setup.horizons.tolist()
        ]
        return pd.concat(parts, ignore_index=True)
