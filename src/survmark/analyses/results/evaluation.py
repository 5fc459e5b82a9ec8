"""The results of the analyses that judge scores by one kind of measure."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
import pandas as pd

from survmark.analyses.catalogue import Estimators
from survmark.analyses.results.presentable import Presentable
from survmark.analyses.setup import Setup
from survmark.analyses.tables import curves
from survmark.analyses.tables.crosstab import cross_tabulate
from survmark.analyses.tables.evaluation import find
from survmark.analyses.tables.models import fitted_models
from survmark.data.horizons import parse_horizons
from survmark.data.small_groups import FEWEST_IN_EXACT_FIGURES
from survmark.errors import InputError, check_choice, check_count
from survmark.findings.evaluation import Findings
from survmark.inference.engine import Run
from survmark.models.cox.auto import AutoCoxFitter
from survmark.models.regression.model import FittedModel
from survmark.report.document import Document
from survmark.report.evaluation import TOPICS, topic_page, topic_summary
from survmark.report.numbers import listing
from survmark.report.style import styled
from survmark.report.topics import brier, roc
from survmark.report.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Result(Presentable):
    """The estimates of one analysis."""

    topic: ClassVar[str]
    setup: Setup
    estimators: Estimators
    run: Run
    warnings: tuple[str, ...]

    @property
    def notes(self) -> tuple[str, ...]:
        """What was skipped, and how many resamples failed."""
        return self.run.notes

    @property
    def seed(self) -> int:
        """The seed that repeats this result."""
        return self.setup.options.seed

    @cached_property
    def models(self) -> dict[str, FittedModel]:
        """The scores that are models, by name: fitted on the rows used, or as given if fixed."""
        return fitted_models(self.setup)

    def table(self) -> pd.DataFrame:
        """Every estimate, one to a row."""
        return self.run.estimates.table()

    def resamples(self) -> pd.DataFrame:
        """The values behind the intervals: of each bootstrap resample, and of each held-out set.

        Columns: those that tell the rows of `table()` apart, and `resample, held_out, estimate`.
        """
        return self.run.resampled.table()

    def follow_up(self) -> pd.DataFrame:
        """The subjects' outcomes by each horizon.

        Columns: `horizon, events, competing_events, censored, still_followed`, which are unweighted
        counts; `observed_risk`, by Kaplan-Meier or Aalen-Johansen; and `median_follow_up`, by
        reverse Kaplan-Meier, which is the same in every row.
        """
        found = self._findings.follow_up()
        horizons = found.table["horizon"].replace(np.inf, np.nan)
        return found.table.assign(horizon=horizons, median_follow_up=found.median)

    def characteristics(self) -> pd.DataFrame:
        """The columns used, in everyone and by the outcome at the main horizon, as on the page.

        Columns: `variable, level, group, count, share, median, lower_quartile, upper_quartile`.
        A category has the `share`, and a number the quartiles. They are unweighted.
        """
        return self._findings.characteristics().table.copy()

    def risk_groups(self) -> pd.DataFrame:
        """For each score and horizon, the subjects in groups of risk, and what happened to them.

        The groups follow up to five `thresholds`, and otherwise tertiles. Columns: `score, horizon,
        group, n, events, predicted_risk, observed_risk, followed`. `followed` is false where nobody
        was followed to the horizon, so that the observed risk is the last one seen.
        """
        found = self._findings
        if found.main_horizon == np.inf:
            raise InputError("Risk groups are at a horizon. Run the analysis with horizons.")
        groups = (found.risk_groups(name, t) for name in found.scores for t in found.horizons)
        return pd.concat([one.table for one in groups], ignore_index=True)

    def selection(self, name: str) -> pd.DataFrame:
        """`term, chosen, share`: how often the resamples pick each term of an AutoCox."""
        searches = {n: p for n, p in self.setup.predictors.items() if isinstance(p, AutoCoxFitter)}
        if name not in searches:
            known = listing(map(repr, searches)) or "there is none"
            raise InputError(f"name is {name!r}, but must name an AutoCox fitted here: {known}.")
        return searches[name].selection(self.setup.resampling, self.setup.options.n_resamples)

    def plot(self, ax: "Axes | None" = None, *, horizon: float | str | None = None) -> "Axes":
        """Draw this result's main figure, and return its Axes.

        Args:
            ax: Where to draw. By default, on a new figure.
            horizon: Which horizon to show. By default the first, or of over three the middle one.
        """
        view, time = View.of(self._findings), self._horizon(horizon)
        with styled(ax) as axes:
            TOPICS[self.topic].draw(axes, view, time, list(self.setup.scores))
        return axes

    @cached_property
    def _findings(self) -> Findings:
        given = self.setup, self.estimators, self.table()
        return find(*given, lambda: self.models, self.warnings, self.notes)

    def _horizon(self, horizon: float | str | None) -> float:
        """The horizon that the caller names, or else the main one."""
        view, known = View.of(self._findings), self.setup.horizons
        if horizon is None:
            return self._findings.main_horizon
        given = parse_horizons([horizon], view.time_unit)[0]
        if not (matches := known[np.isclose(known, given, rtol=1e-9, atol=0)]).size:
            only = listing(map(view.when, known))
            raise InputError(f"horizon is {horizon!r}, but this result has only {only}.")
        return float(matches[0])

    def _saved_table(self) -> pd.DataFrame:
        """A small subgroup's exact figures are enough equations to solve for its subjects' risks.

        They follow from the whole cohort's less the other subgroups', so those are rounded too.
        """
        table, sizes = self.table(), [members.sum() for members in self.setup.groups.values()]
        if self.setup.with_risks and min(sizes, default=np.inf) < FEWEST_IN_EXACT_FIGURES:
            rows, columns = table["group"] != "", list(self.run.estimates.numbers)
            table.loc[rows, columns] = table.loc[rows, columns].map(lambda x: float(f"{x:.3g}"))
        return table

    def _summary(self) -> Document:
        return topic_summary(self.topic, self._findings)

    def _report(self) -> Document:
        return topic_page(self.topic, self._findings)


@dataclass(frozen=True, eq=False, repr=False)
class RocResult(Result):
    """AUCs, their differences, and rates at cut-offs."""

    topic = "roc"

    def curves(self) -> pd.DataFrame:
        """`score, horizon, cutoff, sensitivity, specificity, ppv, npv`, from all the rows used.

        A subject is test-positive above the cut-off (below it, for `direction="lower"`). Each
        curve starts where everyone is positive.
        """
        points = partial(curves.roc_points, estimator=self.estimators.roc)
        return curves.stacked(points, self.setup, self.setup.scores)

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
        view, names, time = View.of(self._findings), list(self.setup.scores), self._horizon(horizon)
        with styled(ax) as axes:
            if kind == "time":
                roc.draw_trend(axes, view, names)
            else:
                (roc.draw_aucs if kind == "auc" else roc.draw_curves)(axes, view, time, names)
        return axes


@dataclass(frozen=True, eq=False, repr=False)
class ConcordanceResult(Result):
    """Harrell's and Uno's C, and their differences. It plots them with their intervals."""

    topic = "concordance"


@dataclass(frozen=True, eq=False, repr=False)
class BrierResult(Result):
    """Brier scores and IPA, at each horizon and averaged over them.

    It plots the Brier score over time, or with one horizon or subgroups, with its intervals.
    """

    topic = "brier"

    def plot(self, ax: "Axes | None" = None, *, horizon: float | str | None = None) -> "Axes":
        if horizon is not None or self.setup.horizons.size == 1 or self.setup.groups:
            return super().plot(ax, horizon=horizon)
        with styled(ax) as axes:
            brier.draw_all_horizons(axes, View.of(self._findings))
        return axes


@dataclass(frozen=True, eq=False, repr=False)
class CalibrationResult(Result):
    """Observed over expected, slope, ICI, E50 and E90. It plots observed against predicted risk."""

    topic = "calibration"

    def curves(self) -> pd.DataFrame:
        """`score, horizon, predicted, observed`: the smooth curve, on an even grid of risks."""
        return curves.stacked(curves.calibration_curve, self.setup, self.setup.with_risks)

    def groups(self, n_groups: int = 10) -> pd.DataFrame:
        """`score, horizon, n, predicted, observed` in groups of equal size by predicted risk."""
        check_count("n_groups", n_groups, 2, 100)
        method = self.estimators.observed
        grouped = partial(curves.calibration_groups, method=method, n_groups=n_groups)
        return curves.stacked(grouped, self.setup, self.setup.with_risks)


@dataclass(frozen=True, eq=False, repr=False)
class NetBenefitResult(Result):
    """Net benefit at each threshold: of each score, over treating all, and between scores.

    It plots the decision curves.
    """

    topic = "net_benefit"

    def curves(self) -> pd.DataFrame:
        """`score, horizon, threshold, net_benefit, treat_all`, at thresholds from 1% to 99%."""
        curve = partial(curves.decision_curve, method=self.estimators.observed)
        return curves.stacked(curve, self.setup, self.setup.with_risks)


@dataclass(frozen=True, eq=False, repr=False)
class ReclassificationResult(Result):
    """NRI and IDI of each score against the reference."""

    topic = "reclassification"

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
        if not self.estimators.nri.thresholds:
            raise InputError("The table needs risk categories. Run the analysis with thresholds.")
        parts = [
            cross_tabulate(self.setup, name, horizon, self.estimators.nri)
            for name in self.setup.with_risks
            if name != self.setup.risk_reference
            for horizon in self.setup.horizons.tolist()
        ]
        return pd.concat(parts, ignore_index=True)
