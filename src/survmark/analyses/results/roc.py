"""The result of a ROC analysis."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

import pandas as pd

from survmark.analyses.results.base import Result
from survmark.analyses.results.curves import roc_points, stacked
from survmark.analyses.results.sections.roc import RocSection
from survmark.errors import InputError, check_choice
from survmark.measures.cumulative import CumulativeRoc
from survmark.measures.incident import IncidentRoc
from survmark.report.style import styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class RocResult(Result):
    """AUCs, their differences, and rates at cut-offs."""

    estimator: CumulativeRoc | IncidentRoc

    @cached_property
    def section(self) -> RocSection:
        return RocSection(self.setup, self.estimates, self.estimator)

    def curves(self) -> pd.DataFrame:
        """`score, horizon, cutoff, sensitivity, specificity, ppv, npv`, from all the rows used.

        A subject is test-positive above the cut-off (below it, for `direction="lower"`). Each
        curve starts where everyone is positive.
        """
        return stacked(partial(roc_points, estimator=self.estimator), self.setup, self.setup.scores)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        horizon: float | str | None = None,
        kind: Literal["curves", "time", "auc"] = "curves",
    ) -> "Axes":
        """Draw the ROC curves, as Figure 1 of French et al., and return the Axes.

        Args:
            ax: Where to draw. By default, on a new figure.
            horizon: Which horizon to show. By default the first, or of over three the middle one.
            kind: `"time"` draws the AUC over time instead, and `"auc"` its intervals at one
                horizon, by score and subgroup.
        """
        check_choice("kind", kind, ("curves", "time", "auc"))
        if kind == "time" and horizon is not None:
            raise InputError("horizon is given, but kind='time' shows them all. Leave it out.")
        section, names = self.section, list(self.setup.scores)
        time = section.pick(horizon)
        with styled(ax) as axes:
            if kind == "time":
                section.draw_over_time(axes, names)
            elif kind == "auc":
                section.draw_aucs(axes, time, names)
            else:
                section.draw(axes, time, names)
        return axes
