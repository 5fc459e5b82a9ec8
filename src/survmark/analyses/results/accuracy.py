"""The results of concordance, Brier, calibration and net benefit analyses."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from survmark.analyses.results.base import MOST_DETAILED_HORIZONS, Result
from survmark.errors import check_count
from survmark.kernels.ranking import categorise, tally, weighted_quantiles
from survmark.measures.calibration import Calibration
from survmark.measures.net_benefit import NetBenefit, TreatAll
from survmark.report.document import Block, Plot
from survmark.report.numbers import fixed, level
from survmark.report.plots import (
    MOST_SETS,
    draw_calibration,
    draw_decision,
    draw_forest,
    draw_over_time,
)
from survmark.report.references import Citations
from survmark.report.style import styled
from survmark.report.view import Column, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CURVE_POINTS = 200
_DECISION_GRID = tuple(np.arange(1, 100) / 100)
_TWO = partial(fixed, digits=2)
_CONCORDANCES = {"c_harrell": "Harrell's C", "c_uno": "Uno's C"}


@dataclass(frozen=True, eq=False, repr=False)
class ConcordanceResult(Result):
    """Harrell's and Uno's C, and their differences. It plots them with their intervals."""

    title = "Concordance"
    function = "concordance"

    def _tables(self, view: View, *, full: bool) -> list[Block]:
        own = [Column(measure, name) for measure, name in _CONCORDANCES.items()]
        changes = [Column(f"delta_{c.measure}", c.label, test=True) for c in own]
        note = "Only events by the horizon count." * bool(self.setup.horizons[0] < np.inf)
        return [
            *view.table("Concordance", own, note),
            *view.table(f"Difference in concordance from “{self.setup.reference}”", changes),
        ]

    def _draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        view = self._view.only(horizon=horizon, score=names).best_validation()
        draw_forest(ax, view, "Concordance", 0.5, _CONCORDANCES)
        ax.set_title(f"Events by {view.when(horizon)}" if horizon < np.inf else "")

    def _methods(self, cite: Citations) -> str:
        sources = {"c_harrell": "harrell 1982", "c_uno": "uno"}
        used = [
            f"{_CONCORDANCES[m]} {cite(key)}" for m, key in sources.items() if self._view.rows(m)
        ]
        cut = ", counting events up to the horizon" * bool(self.setup.horizons[0] < np.inf)
        return f"Concordance was measured by {' and '.join(used)}{cut}."

    def _keywords(self) -> dict[str, Any]:
        methods = self._view.distinct("method")
        return {"method": methods[0] if len(methods) == 1 else None}


@dataclass(frozen=True, eq=False, repr=False)
class BrierResult(Result):
    """Brier scores and IPA, at each horizon and averaged over them.

    It plots the Brier score over time, or with one horizon or subgroups, with its intervals.
    """

    title = "Prediction error"
    function = "brier"

    def plot(self, ax: "Axes | None" = None, *, horizon: float | str | None = None) -> "Axes":
        if horizon is not None or self.setup.horizons.size == 1 or self.setup.groups:
            return super().plot(ax, horizon=horizon)
        with styled(ax) as axes:
            draw_over_time(axes, self._view.only(measure="brier").first_validation(), "Brier score")
        return axes

    def _tables(self, view: View, *, full: bool) -> list[Block]:
        def columns(kind: str) -> list[Column]:
            change = Column(f"delta_{kind}brier", "Difference", test=True)
            return [
                Column(f"{kind}brier", "Brier score"),
                change,
                Column(f"{kind}ipa", "IPA", _TWO),
            ]

        note = "Lower Brier scores are better. IPA is the share of the error removed, against "
        note += "giving everyone the same risk."
        if len(self.setup.with_risks) > 1:
            note += f" Differences are from “{self.setup.risk_reference}”."
        start, end = (view.when(pick(self.setup.horizons)) for pick in (min, max))
        averaged = f"Prediction error, averaged from {start} to {end}"
        return [
            *view.table("Prediction error", columns(""), note),
            *view.table(averaged, columns("integrated_"), dated=False),
        ]

    def _draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        view = self._view.only(horizon=horizon, score=names)
        draw_forest(ax, view, "Brier score", None, {"brier": "Brier score"})
        ax.set_title(f"At {view.when(horizon)}")

    def _methods(self, cite: Citations) -> str:
        return (
            f"Overall error was the Brier score with inverse-censoring weights {cite('graf')}, and "
            f"its scaled form, the index of prediction accuracy (IPA) {cite('kattan')}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class CalibrationResult(Result):
    """Observed over expected, slope, ICI, E50 and E90. It plots observed against predicted risk."""

    title = "Calibration"
    function = "calibration"

    def curves(self) -> pd.DataFrame:
        """`score, horizon, predicted, observed`: the smooth curve, at percentiles of risk."""
        return self._stack(self._curve, self.setup.with_risks, self.setup.horizons.tolist())

    def groups(self, n_groups: int = 10) -> pd.DataFrame:
        """`score, horizon, n, predicted, observed` in groups of equal size by predicted risk."""
        check_count("n_groups", n_groups, 2, 100)
        grouped = partial(self._groups, n_groups=n_groups)
        return self._stack(grouped, self.setup.with_risks, self.setup.horizons.tolist())

    def _curve(self, name: str, horizon: float) -> dict[str, Any]:
        prediction = self.setup.prediction(name, horizon)
        with np.errstate(all="ignore"):
            measure = Calibration.of(prediction)
            observed = measure.regress(self.setup.outcomes(horizon), prediction)[1][0]
        order = np.argsort(prediction.risk[0])
        at = order[np.unique(np.linspace(0, order.size - 1, _CURVE_POINTS).astype(int))]
        return {"predicted": prediction.risk[0, at], "observed": observed[at]}

    def _groups(self, name: str, horizon: float, n_groups: int = 10) -> dict[str, Any]:
        outcomes, risk = self.setup.outcomes(horizon), self.setup.prediction(name, horizon).risk
        edges = weighted_quantiles(risk, outcomes.weights, np.arange(1, n_groups) / n_groups)
        group = categorise(risk, edges[0])
        cases, n = outcomes.in_windows(group, group + 1, n_groups)
        expected = tally(group, risk * outcomes.weights, n_groups)
        n, cases, expected = (values[n > 0] for values in (n, cases, expected))
        return {"n": n, "predicted": expected / n, "observed": cases / n}

    def _tables(self, view: View, *, full: bool) -> list[Block]:
        overall = [Column("oe_ratio", "Observed / expected", _TWO)]
        overall += [Column("calibration_slope", "Slope", _TWO)]
        gaps = [Column(name, name.upper()) for name in ("ici", "e50", "e90")]
        note = "The ratio and the slope should be 1"
        if "apparent" in view.distinct("validation"):
            note += ", and nearly always are on the subjects that a model was fitted on"
        meaning = "ICI is the mean gap between predicted and observed risk"
        if not full:
            return view.table("Calibration", [*overall, gaps[0]], f"{note}. {meaning}.")
        meaning += "; E50 is its median, and E90 its 90th percentile."
        return [
            *view.table("Calibration", overall, f"{note}."),
            *view.table("Calibration error", gaps, meaning),
        ]

    def _draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        names = [name for name in names if name in self.setup.with_risks]
        curves, groups = (self._stack(f, names, [horizon]) for f in (self._curve, self._groups))
        draw_calibration(ax, curves, groups, f"Calibration at {self._view.when(horizon)}")

    def _plots(self) -> list[Plot]:
        dots = ", and points are tenths of the subjects by predicted risk"
        dots *= len(self.setup.with_risks) <= MOST_SETS
        caption = f"Calibration at {{}}. Curves are smooth estimates{dots}."
        caption += " On the diagonal, predicted and observed risks agree."
        return self._curves_by_horizon(caption.format, self.setup.with_risks)

    def _methods(self, cite: Citations) -> str:
        model = "Fine-Gray" if self.setup.sample.competing else "Cox"
        return (
            f"Calibration was assessed by the ratio of observed to expected risk, and by {model} "
            "regression on the complementary log-log of the predicted risk: linear for the slope, "
            "and a three-knot spline for the curve and the integrated calibration index (ICI) "
            f"{cite('austin', 'mclernon')}."
        )


@dataclass(frozen=True, eq=False, repr=False)
class NetBenefitResult(Result):
    """Net benefit at each threshold: of each score, over treating all, and between scores.

    It plots the decision curves.
    """

    title = "Net benefit"
    function = "net_benefit"

    def curves(self) -> pd.DataFrame:
        """`score, horizon, threshold, net_benefit, treat_all`, at thresholds from 1% to 99%."""
        return self._stack(self._curve, self.setup.with_risks, self.setup.horizons.tolist())

    def _curve(self, name: str, horizon: float) -> dict[str, Any]:
        outcomes, predictions = self.setup.outcomes(horizon), [self.setup.prediction(name, horizon)]
        values = NetBenefit(_DECISION_GRID).compute(outcomes, predictions)[0]
        return {
            "threshold": _DECISION_GRID,
            "net_benefit": values[: len(_DECISION_GRID)],
            "treat_all": TreatAll(_DECISION_GRID).compute(outcomes, ())[0],
        }

    def _tables(self, view: View, *, full: bool) -> list[Block]:
        columns = [Column("net_benefit", "Net benefit")]
        if full or len(self.setup.with_risks) == 1:
            columns.append(Column("net_benefit_over_all", "Gain over treating all"))
        columns.append(Column("delta_net_benefit", "Difference", test=True))
        note = "Net true positives per subject, if those at or above the threshold are treated."
        if len(self.setup.with_risks) > 1:
            note += f" Differences are from “{self.setup.risk_reference}”."
        keys = {"Threshold": lambda row: level(row.threshold), "Score": lambda row: row.score}
        view = view.only(horizon=self._horizons(MOST_DETAILED_HORIZONS))
        return view.table("Net benefit", columns, note, keys)

    def _draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        names = [name for name in names if name in self.setup.with_risks]
        title = f"Decision curves at {self._view.when(horizon)}"
        highest = self._view.frame["threshold"].max()
        draw_decision(ax, self._stack(self._curve, names, [horizon]), title, highest)

    def _plots(self) -> list[Plot]:
        caption = (
            "Decision curves for the risk by {}. At the risk at which one would act, the highest "
            "curve is the best policy."
        )
        return self._curves_by_horizon(caption.format, self.setup.with_risks)

    def _methods(self, cite: Citations) -> str:
        return f"Clinical usefulness was the net benefit of decision curves {cite('vickers 2008')}."

    def _keywords(self) -> dict[str, Any]:
        return {"thresholds": self._view.distinct("threshold")}
