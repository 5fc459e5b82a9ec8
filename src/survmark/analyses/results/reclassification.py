"""The result of a reclassification analysis."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from survmark.analyses.results.base import Result
from survmark.analyses.results.crosstab import cross_tabulate
from survmark.analyses.results.sections.reclassification import ReclassificationSection
from survmark.errors import InputError
from survmark.measures.reclassification import Nri


@dataclass(frozen=True, eq=False, repr=False)
class ReclassificationResult(Result):
    """NRI and IDI of each score against the reference."""

    nri: Nri

    @cached_property
    def section(self) -> ReclassificationSection:
        return ReclassificationSection(self.setup, self.estimates, self.nri)

    def crosstab(self) -> pd.DataFrame:
        """Table 1 of French et al., with a row for each cell and each margin (`"total"`).

        Columns: `score, reference, horizon, reference_category, category, n, cases, controls,
        observed_risk, followed`. Cases and controls are sums of the completed outcomes; under any
        other `method`, they come from the Kaplan-Meier risk in that cell or margin. `followed` is
        false where nobody was followed to the horizon. Rows whose `category` is the total add the
        percent moved: `percent_lower` and `percent_higher`, and the same with `cases_` and
        `controls_` in front.
        With sampling weights, counts are weighted and sum to the rows used.
        """
        if not self.nri.thresholds:
            raise InputError("The table needs risk categories. Run the analysis with thresholds.")
        parts = [
            cross_tabulate(self.setup, name, horizon, self.nri)
            for name in self.setup.with_risks
            if name != self.setup.risk_reference
            for horizon in self.setup.horizons.tolist()
        ]
        return pd.concat(parts, ignore_index=True)
