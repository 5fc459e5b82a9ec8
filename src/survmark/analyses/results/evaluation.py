"""The results of the analyses that judge scores by one kind of measure."""

from collections.abc import Callable, Mapping, Sequence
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
from survmark.analyses.tables.missing import imputed_values
from survmark.analyses.tables.models import fitted_models
from survmark.analyses.tables.stability import selection
from survmark.data.horizons import parse_horizons
from survmark.data.small_groups import FEWEST_IN_EXACT_FIGURES
from survmark.errors import InputError, check_choice, check_count
from survmark.findings.curves import validation_of
from survmark.findings.evaluation import Findings
from survmark.findings.rows import POOLED
from survmark.inference.engine import Run
from survmark.models.regression.fitted import FittedModel
from survmark.report.document import Document
from survmark.report.evaluation import TOPICS, topic_page, topic_summary
from survmark.report.numbers import listing
from survmark.report.style import styled
from survmark.report.topics import brier, centres, roc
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
        """Every estimate, one to a row.

        Returns
        -------
        DataFrame
            `measure, score, reference, horizon, method, validation, estimate, se, lower, upper,
            p_value`, and any further labels that the analysis needs. With centres in `leave_out`,
            `held_out` names each; the pooled rows have it empty, and add `prediction_lower`,
            `prediction_upper`, `i_squared` (0 to 1) and `n_centres`.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.roc(pbc, "bili", 1826, inference="none")
        >>> result.table()[["measure", "score", "estimate"]].round(2)
          measure score  estimate
        0     auc  bili      0.85
        """
        return self.run.estimates.table()

    def resamples(self) -> pd.DataFrame:
        """The values behind the intervals: of each bootstrap resample, and of each held-out set.

        Returns
        -------
        DataFrame
            The columns that tell the rows of `table()` apart, and `resample, held_out, estimate`.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.roc(pbc, "bili", 1826, n_resamples=20, rng=1)
        >>> len(result.resamples())
        20
        """
        return self.run.resampled.table()

    def follow_up(self) -> pd.DataFrame:
        """The subjects' outcomes by each horizon.

        Returns
        -------
        DataFrame
            `horizon, events, competing_events, censored, still_followed`, which are unweighted
            counts; `observed_risk`, by Kaplan-Meier or Aalen-Johansen; and `median_follow_up`, by
            reverse Kaplan-Meier, which is the same in every row.
            With no horizons, its one row is of the whole follow-up. Under late entry,
            `entered_later` counts those who enter after the horizon, and the median is from entry.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.roc(pbc, "bili", 1826, inference="none")
        >>> result.follow_up()[["events", "censored", "observed_risk"]].round(2)
           events  censored  observed_risk
        0     132        89           0.34
        """
        found = self._findings.follow_up()
        horizons = found.table["horizon"].replace(np.inf, np.nan)
        return found.table.assign(horizon=horizons, median_follow_up=found.median)

    def characteristics(self) -> pd.DataFrame:
        """The columns used, in everyone and by the outcome at the main horizon, as on the page.

        Returns
        -------
        DataFrame
            `variable, label, level, group, count, share, median, lower_quartile, upper_quartile`.
            A category has the `share`, and a number the quartiles. They are unweighted.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.roc(pbc, "bili", 1826, inference="none")
        >>> result.characteristics()[["group", "count", "median"]]
                        group  count  median
        0                 All    418    1.40
        1  Event by time 1826    132    3.95
        2          Event-free    197    0.90
        3    Censored earlier     89    1.10
        """
        return self._findings.characteristics().table.copy()

    def risk_groups(self) -> pd.DataFrame:
        """For each score and horizon, the subjects in groups of risk, and what happened to them.

        The groups follow up to five `thresholds`, and otherwise unweighted tertiles. A model that
        overfits is grouped by its held-out risks, if the validation has any.

        Returns
        -------
        DataFrame
            `score, horizon, group, n, events, predicted_risk, observed_risk, followed`. `followed`
            is false where nobody was followed to the horizon, so that the observed risk is the last
            one seen.

        Raises
        ------
        InputError
            If the analysis had no horizons.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.roc(pbc, "bili", 1826, inference="none")
        >>> result.risk_groups()[["n", "events", "observed_risk"]].round(2)
             n  events  observed_risk
        0  142      10           0.08
        1  140      31           0.25
        2  136      91           0.70
        """
        found = self._findings
        if found.main_horizon == np.inf:
            raise InputError("Risk groups are at a horizon. Run the analysis with horizons.")
        groups = (found.risk_groups(name, t) for name in found.scores for t in found.horizons)
        return pd.concat([one.table for one in groups], ignore_index=True)

    def imputed_values(self) -> pd.DataFrame:
        """Every value that was imputed.

        Returns
        -------
        DataFrame
            `row, column, imputation, value`, where `row` is the label in the cohort's table. An
            expression of several columns, such as `log(a / b)`, is imputed whole and not listed.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.roc(pbc, "copper", 1826, impute=sm.Impute(m=2), inference="none", rng=1)
        >>> result.imputed_values().groupby("imputation").size().tolist()
        [108, 108]
        """
        return imputed_values(self.setup)

    def selection(self, name: str) -> pd.DataFrame:
        """How often the resamples pick each term of an `AutoCox`, or marker of a `LassoCox`.

        Parameters
        ----------
        name : str
            The name of that score.

        Returns
        -------
        DataFrame
            `term, chosen, share`: whether all the rows choose it, and the share of resamples that
            do. Markers also get `share_positive` and `share_negative`.

        Raises
        ------
        InputError
            If no such model of that name was fitted here.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> scores = {"auto": sm.AutoCox("age + albumin")}
        >>> result = sm.roc(pbc, scores, 1826, validation="apparent", n_resamples=10, rng=1)
        >>> result.selection("auto").columns.tolist()
        ['term', 'chosen', 'share']
        """
        return selection(self.setup, name)

    def plot(self, ax: "Axes | None" = None, *, horizon: float | str | None = None) -> "Axes":
        """Draw this result's main figure.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, on a new figure.
        horizon : float or str, optional
            Which horizon to show. By default the first, or of over three the middle one.

        Returns
        -------
        Axes
            Those drawn on.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> model = sm.Cox("age + log2(bili)")
        >>> result = sm.calibration(pbc, model, 1826, inference="none")
        >>> result.plot().get_xlabel()
        'Predicted risk'
        """
        view, time = View.of(self._findings), self._horizon(horizon)
        with styled(ax) as axes:
            TOPICS[self.topic].draw(axes, view, time, list(self.setup.scores))
        return axes

    def plot_centres(
        self,
        ax: "Axes | None" = None,
        *,
        measure: str | None = None,
        horizon: float | str | None = None,
    ) -> "Axes":
        """Draw a forest plot of the centres in `leave_out`, for up to three scores.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, on a new figure.
        measure : str, optional
            Such as `"delta_auc"` or `"oe_ratio"`. By default, the analysis's main one.
        horizon : float or str, optional
            Which horizon to show. By default the first, or of over three the middle one.

        Returns
        -------
        Axes
            Those drawn on.

        Raises
        ------
        InputError
            If no centres were measured, or the measure has no such plot.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("rotterdam")
        >>> cohort = sm.Cohort(data, time="rtime", event="recur", where="year > 1989")
        >>> how = {"validation": "jackknife", "leave_out": "year", "n_resamples": 20, "rng": 1}
        >>> sm.roc(cohort, "nodes", 1826, **how).plot_centres().get_title("left")
        'By year'
        """
        view = View.of(self._findings)
        if not (measures := centres.drawable(view)):
            raise InputError(
                "No centres were measured one by one. Run the analysis with "
                "validation='jackknife', and their column as leave_out."
            )
        check_choice("measure", measure := measures[0] if measure is None else measure, measures)
        time = self._horizon(horizon)
        with styled(ax) as axes:
            centres.draw_forest(axes, view, measure, time)
        return axes

    @cached_property
    def _findings(self) -> Findings:
        measure = {"roc": "auc", "reclassification": "nri"}.get(self.topic, self.topic)
        given = self.setup, self.estimators, measure, self.run
        return find(*given, lambda: self.models, self.warnings)

    def _validated(
        self,
        measure: str,
        curves_at: Callable[[Sequence[str], float], Mapping[str, pd.DataFrame]],
    ) -> pd.DataFrame:
        """The curves of every score and horizon, each with the validation of its `measure`."""
        found, parts = self._findings, []
        names = list(found.scores) if measure == "auc" else found.with_risks
        for name in names:
            for horizon in found.horizons:
                kind = validation_of(found.estimates, measure, name, horizon)
                kind = "jackknife" if kind == POOLED else kind
                labels = {"score": name, "horizon": horizon, "validation": kind}
                parts.append(pd.DataFrame(labels | dict(curves_at(names, horizon)[name])))
        return pd.concat(parts, ignore_index=True)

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
        So it is with a small centre.
        """
        table, sizes = self.table(), [members.sum() for members in self.setup.groups.values()]
        rows = np.zeros(len(table), np.bool_)
        if min(sizes, default=np.inf) < FEWEST_IN_EXACT_FIGURES:
            rows |= table["group"] != ""
        if split := self.setup.centres:
            parts = [split.set_of, *(split.set_of[own] for own in self.setup.groups.values())]
            if any(
                np.unique(own, return_counts=True)[1].min() < FEWEST_IN_EXACT_FIGURES
                for own in parts
            ):
                rows |= table["validation"] == "jackknife"
        if self.setup.with_risks and rows.any():
            columns = list(self.run.estimates.numbers)
            table.loc[rows, columns] = table.loc[rows, columns].map(lambda x: float(f"{x:.3g}"))
        return table

    def _summary(self) -> Document:
        return topic_summary(self.topic, self._findings)

    def _report(self) -> Document:
        return topic_page(self.topic, self._findings)


@dataclass(frozen=True, eq=False, repr=False)
class RocResult(Result):
    """AUCs, their differences, and rates at cut-offs, from `roc`.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> result = sm.roc(pbc, "bili", 1826, inference="none")
    >>> result.table()[["measure", "estimate"]].round(2)
      measure  estimate
    0     auc      0.85
    """

    topic = "roc"

    def curves(self, *, validated: bool = False) -> pd.DataFrame:
        """The ROC curves, from all the rows used.

        A subject is test-positive above the cut-off (below it, for `direction="lower"`). Each curve
        starts where everyone is positive.

        Parameters
        ----------
        validated : bool, default False
            Whether to give the curves of the figure, which are validated as the quoted AUC is.

        Returns
        -------
        DataFrame
            `score, horizon, cutoff, sensitivity, specificity, ppv, npv`. If `validated`, `score,
            horizon, validation, sensitivity, specificity`: each fit has its own cut-offs.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.roc(pbc, "bili", 1826, inference="none")
        >>> result.curves().query("cutoff == 2")[["sensitivity", "specificity"]].round(2)
            sensitivity  specificity
        18         0.77         0.81
        """
        if _is_true("validated", validated):
            return self._validated("auc", self._findings.roc_curves)
        points = partial(curves.roc_points, estimator=self.estimators.roc)
        return curves.stacked(points, self.setup, self.setup.scores)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        horizon: float | str | None = None,
        kind: Literal["curves", "time", "auc"] = "curves",
    ) -> "Axes":
        """Draw the ROC curves, as Figure 1 of French et al., or their areas.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, on a new figure.
        horizon : float or str, optional
            Which horizon to show. By default the first, or of over three the middle one.
        kind : {"curves", "time", "auc"}, default "curves"
            `"time"` draws the AUC over time instead, and `"auc"` its intervals at one horizon, by
            score and subgroup.

        Returns
        -------
        Axes
            Those drawn on.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.roc(pbc, "bili", 1826, inference="none")
        >>> result.plot().get_ylabel()
        'Sensitivity'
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
    """Harrell's and Uno's C, and their differences, from `concordance`.

    It plots them with their intervals.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> result = sm.concordance(pbc, "bili", inference="none")
    >>> result.table()[["measure", "estimate"]].round(2)
         measure  estimate
    0  c_harrell      0.78
    1      c_uno      0.76
    """

    topic = "concordance"


@dataclass(frozen=True, eq=False, repr=False)
class BrierResult(Result):
    """Brier scores and IPA, at each horizon and averaged over them, from `brier`.

    It plots the Brier score over time, or with one horizon or subgroups, with its intervals.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> model = sm.Cox("age + log2(bili)")
    >>> result = sm.brier(pbc, model, 1826, inference="none")
    >>> result.table()[["measure", "estimate"]].round(2)
      measure  estimate
    0   brier      0.14
    1     ipa      0.35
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
    """Observed over expected, slope, ICI, E50 and E90, from `calibration`.

    It plots observed against predicted risk.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> model = sm.Cox("age + log2(bili)")
    >>> result = sm.calibration(pbc, model, 1826, inference="none")
    >>> result.table()["measure"].unique().tolist()
    ['oe_ratio', 'calibration_slope', 'ici', 'e50', 'e90']
    """

    topic = "calibration"

    def curves(self, *, validated: bool = False) -> pd.DataFrame:
        """The smooth calibration curves, on an even grid of risks.

        Parameters
        ----------
        validated : bool, default False
            Whether to give the curves of the figure, which are validated as the quoted O/E is.

        Returns
        -------
        DataFrame
            `score, horizon, predicted, observed`. If `validated`, also `validation`, and the
            pointwise band as `lower` and `upper`.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> model = sm.Cox("age + log2(bili)")
        >>> result = sm.calibration(pbc, model, 1826, inference="none")
        >>> result.curves().columns.tolist()
        ['score', 'horizon', 'predicted', 'observed']
        """
        if _is_true("validated", validated):
            return self._validated("oe_ratio", partial(self._part_of_figure, "shown", 10))
        return curves.stacked(curves.calibration_curve, self.setup, self.setup.with_risks)

    def groups(self, n_groups: int = 10, *, validated: bool = False) -> pd.DataFrame:
        """Predicted and observed risks, in groups of equal size by predicted risk.

        Parameters
        ----------
        n_groups : int, default 10
            How many groups, from 2 to 100.
        validated : bool, default False
            Whether to validate them as the quoted O/E is, as the figure does.

        Returns
        -------
        DataFrame
            `score, horizon, n, predicted, observed`. If `validated`, also `validation`, and the
            observed risk's interval as `lower` and `upper`.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> model = sm.Cox("age + log2(bili)")
        >>> result = sm.calibration(pbc, model, 1826, inference="none")
        >>> result.groups(3)[["predicted", "observed"]].round(2)
           predicted  observed
        0       0.11      0.07
        1       0.25      0.21
        2       0.65      0.73
        """
        check_count("n_groups", n_groups, 2, 100)
        if _is_true("validated", validated):
            return self._validated("oe_ratio", partial(self._part_of_figure, "groups", n_groups))
        method = self.estimators.observed
        grouped = partial(curves.calibration_groups, method=method, n_groups=n_groups)
        return curves.stacked(grouped, self.setup, self.setup.with_risks)

    def _part_of_figure(
        self, part: str, n_groups: int, names: Sequence[str], horizon: float
    ) -> dict[str, pd.DataFrame]:
        drawn = self._findings.calibration_curves(names, horizon, n_groups)
        return {name: getattr(one, part) for name, one in drawn.items()}


@dataclass(frozen=True, eq=False, repr=False)
class NetBenefitResult(Result):
    """Net benefit at each threshold, from `net_benefit`.

    It is of each score, over treating all, and between scores. It plots the decision curves.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> model = sm.Cox("age + log2(bili)")
    >>> result = sm.net_benefit(pbc, model, 1826, thresholds=0.3, inference="none")
    >>> result.table()["measure"].unique().tolist()
    ['net_benefit', 'net_benefit_over_all', 'net_benefit_treat_all']
    """

    topic = "net_benefit"

    def curves(self, *, validated: bool = False) -> pd.DataFrame:
        """The decision curves, at thresholds from 1% to 99%.

        Parameters
        ----------
        validated : bool, default False
            Whether to give the curves of the figure, which are validated as the quoted net benefit
            is. Their thresholds follow the cohort's risk, and include those of `table()`.

        Returns
        -------
        DataFrame
            `score, horizon, threshold, net_benefit, treat_all`. If `validated`, also `validation`.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> model = sm.Cox("age + log2(bili)")
        >>> result = sm.net_benefit(pbc, model, 1826, thresholds=0.3, inference="none")
        >>> result.curves().query("threshold == 0.3")[["net_benefit", "treat_all"]].round(2)
            net_benefit  treat_all
        29         0.21       0.05
        """
        if _is_true("validated", validated):
            return self._validated("net_benefit", self._findings.decision_curves)
        curve = partial(curves.decision_curve, method=self.estimators.observed)
        return curves.stacked(curve, self.setup, self.setup.with_risks)


@dataclass(frozen=True, eq=False, repr=False)
class ReclassificationResult(Result):
    """NRI and IDI of each score against the reference, from `reclassification`.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> scores = {"old": sm.Cox("age"), "new": sm.Cox("age + log2(bili)")}
    >>> result = sm.reclassification(pbc, scores, 1826, thresholds=0.3, inference="none")
    >>> result.table()["measure"].unique().tolist()[:3]
    ['nri', 'nri_cases', 'nri_controls']
    """

    topic = "reclassification"

    def crosstab(self) -> pd.DataFrame:
        """Table 1 of French et al., with a row for each cell and each margin (`"total"`).

        Cases and controls are sums of the completed outcomes; under any other `method`, they come
        from the Kaplan-Meier risk in that cell or margin. With sampling weights, counts are
        weighted and sum to the rows used.

        Returns
        -------
        DataFrame
            `score, reference, horizon, reference_category, category, n, cases, controls,
            observed_risk, followed`. `followed` is false where nobody was followed to the horizon.
            Rows whose `category` is the total add the percent moved: `percent_lower` and
            `percent_higher`, and the same with `cases_` and `controls_` in front.

        Raises
        ------
        InputError
            If the analysis had no `thresholds`.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> scores = {"old": sm.Cox("age"), "new": sm.Cox("age + log2(bili)")}
        >>> result = sm.reclassification(pbc, scores, 1826, thresholds=0.3, inference="none")
        >>> result.crosstab()[["reference_category", "category", "n"]].head(3)
          reference_category     category      n
        0         0% to <30%   0% to <30%   90.0
        1         0% to <30%  30% to 100%   44.0
        2         0% to <30%        total  134.0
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


def _is_true(argument: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{argument} is {value!r:.60}, but must be True or False.")
    return bool(value)
