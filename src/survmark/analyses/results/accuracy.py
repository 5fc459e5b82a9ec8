"""The results of concordance, Brier, calibration and net benefit analyses."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import pandas as pd

from survmark.analyses.results.base import Result
from survmark.analyses.results.curves import (
    calibration_curve,
    calibration_groups,
    decision_curve,
    stacked,
)
from survmark.analyses.results.sections.accuracy import (
    BrierSection,
    CalibrationSection,
    ConcordanceSection,
    NetBenefitSection,
)
from survmark.errors import check_count
from survmark.report.style import styled

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class ConcordanceResult(Result):
    """Harrell's and Uno's C, and their differences. It plots them with their intervals."""

    @cached_property
    def section(self) -> ConcordanceSection:
        return ConcordanceSection(self.setup, self.estimates)


@dataclass(frozen=True, eq=False, repr=False)
class BrierResult(Result):
    """Brier scores and IPA, at each horizon and averaged over them.

    It plots the Brier score over time, or with one horizon or subgroups, with its intervals.
    """

    @cached_property
    def section(self) -> BrierSection:
        return BrierSection(self.setup, self.estimates)

    def plot(self, ax: "Axes | None" = None, *, horizon: float | str | None = None) -> "Axes":
        if horizon is not None or self.setup.horizons.size == 1 or self.setup.groups:
            return super().plot(ax, horizon=horizon)
        with styled(ax) as axes:
            self.section.draw_over_time(axes)
        return axes


@dataclass(frozen=True, eq=False, repr=False)
class CalibrationResult(Result):
    """Observed over expected, slope, ICI, E50 and E90. It plots observed against predicted risk."""

    @cached_property
    def section(self) -> CalibrationSection:
        return CalibrationSection(self.setup, self.estimates)

    def curves(self) -> pd.DataFrame:
        """`score, horizon, predicted, observed`: the smooth curve, on an even grid of risks."""
        return stacked(calibration_curve, self.setup, self.setup.with_risks)

    def groups(self, n_groups: int = 10) -> pd.DataFrame:
        """`score, horizon, n, predicted, observed` in groups of equal size by predicted risk."""
        check_count("n_groups", n_groups, 2, 100)
        grouped = partial(calibration_groups, method=self.section.method, n_groups=n_groups)
        return stacked(grouped, self.setup, self.setup.with_risks)


@dataclass(frozen=True, eq=False, repr=False)
class NetBenefitResult(Result):
    """Net benefit at each threshold: of each score, over treating all, and between scores.

    It plots the decision curves.
    """

    @cached_property
    def section(self) -> NetBenefitSection:
        return NetBenefitSection(self.setup, self.estimates)

    def curves(self) -> pd.DataFrame:
        """`score, horizon, threshold, net_benefit, treat_all`, at thresholds from 1% to 99%."""
        curve = partial(decision_curve, method=self.section.method)
        return stacked(curve, self.setup, self.setup.with_risks)
