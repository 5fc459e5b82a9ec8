"""Concordance, prediction error, calibration and net benefit, on a page."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from survmark.analyses.results.curves import (
    calibration_curve,
    calibration_groups,
    decision_curve,
    stacked,
)
from survmark.analyses.results.sections.base import MOST_DETAILED_HORIZONS, Section
from survmark.report import accuracy
from survmark.report.document import Block, Plot
from survmark.report.plots import (
    MOST_SETS,
    draw_calibration,
    draw_decision,
    draw_forest,
    draw_over_time,
)
from survmark.report.references import Citations
from survmark.report.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SOURCES = {"c_harrell": "harrell 1982", "c_uno": "uno"}


class ConcordanceSection(Section):
    """Harrell's and Uno's C."""

    title = "Concordance"
    function = "concordance"

    def tables(self, view: View, *, full: bool) -> list[Block]:
        return accuracy.concordance_tables(view, self.setup.reference)

    def draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        view = self.view.only(horizon=horizon, score=names).best_validation()
        draw_forest(ax, view, "Concordance", 0.5, accuracy.CONCORDANCES)
        ax.set_title(f"Events by {view.when(horizon)}" if horizon < np.inf else "")

    def methods(self, cite: Citations) -> str:
        used = [
            f"{name} {cite(_SOURCES[measure])}"
            for measure, name in accuracy.CONCORDANCES.items()
            if self.view.rows(measure)
        ]
        text = f"Concordance was measured by {' and '.join(used)}"
        text += ", counting events up to the horizon." if self.view.timed else "."
        if self.setup.sample.competing:
            text += " Each event was also paired with the earlier competing events."
        return text

    def keywords(self) -> dict[str, Any]:
        methods = self.view.distinct("method")
        return {"method": methods[0] if len(methods) == 1 else None}


class BrierSection(Section):
    """Brier scores and IPA."""

    title = "Prediction error"
    function = "brier"

    def tables(self, view: View, *, full: bool) -> list[Block]:
        return accuracy.brier_tables(view, self.setup.risk_reference, self.setup.horizons.tolist())

    def draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        view = self.view.only(horizon=horizon, score=names)
        draw_forest(ax, view, "Brier score", None, {"brier": "Brier score"})
        ax.set_title(f"At {view.when(horizon)}")

    def draw_over_time(self, ax: "Axes") -> None:
        """Each score's Brier score at all the horizons."""
        draw_over_time(ax, self.view.only(measure="brier").first_validation(), "Brier score")

    def methods(self, cite: Citations) -> str:
        weights = " with inverse-censoring weights" if self.method == "ipcw" else ""
        return (
            f"Overall error was the Brier score{weights} {cite('graf')}, and its scaled form, the "
            f"index of prediction accuracy (IPA) {cite('kattan')}."
        )

    def keywords(self) -> dict[str, Any]:
        return {"method": self.method}


class CalibrationSection(Section):
    """Predicted against observed risk."""

    title = "Calibration"
    function = "calibration"

    def tables(self, view: View, *, full: bool) -> list[Block]:
        return accuracy.calibration_tables(view, full=full)

    def draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        names = [name for name in names if name in self.setup.with_risks]
        curves = stacked(calibration_curve, self.setup, names, [horizon])
        groups = stacked(
            partial(calibration_groups, method=self.method), self.setup, names, [horizon]
        )
        draw_calibration(ax, curves, groups, f"Calibration at {self.view.when(horizon)}")

    def plots(self) -> list[Plot]:
        caption = "Calibration at {}. Curves are smooth estimates"
        if len(self.setup.with_risks) <= MOST_SETS:
            caption += ", and points are tenths of the subjects by predicted risk"
        caption += ". On the diagonal, predicted and observed risks agree."
        return self.plots_by_horizon(caption, self.setup.with_risks)

    def methods(self, cite: Citations) -> str:
        model = "Fine-Gray" if self.setup.sample.competing else "Cox"
        return (
            f"Calibration was assessed by the ratio of observed to expected risk, and by {model} "
            "regression on the complementary log-log of the predicted risk: linear for the slope, "
            "and a three-knot spline for the curve and the integrated calibration index (ICI) "
            f"{cite('austin', 'mclernon')}."
        )

    def keywords(self) -> dict[str, Any]:
        return {"method": self.method}


class NetBenefitSection(Section):
    """Decision curves."""

    title = "Net benefit"
    function = "net_benefit"

    def tables(self, view: View, *, full: bool) -> list[Block]:
        view = view.only(horizon=self.horizons(MOST_DETAILED_HORIZONS))
        return accuracy.net_benefit_table(view, self.setup.risk_reference, full=full)

    def draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        names = [name for name in names if name in self.setup.with_risks]
        curves = stacked(partial(decision_curve, method=self.method), self.setup, names, [horizon])
        title = f"Decision curves at {self.view.when(horizon)}"
        draw_decision(ax, curves, title, self.view.frame["threshold"].max())

    def plots(self) -> list[Plot]:
        caption = (
            "Decision curves for the risk by {}. At the risk at which one would act, the highest "
            "curve is the best policy."
        )
        return self.plots_by_horizon(caption, self.setup.with_risks)

    def methods(self, cite: Citations) -> str:
        return f"Clinical usefulness was the net benefit of decision curves {cite('vickers 2008')}."

    def keywords(self) -> dict[str, Any]:
        return {"thresholds": self.view.distinct("threshold"), "method": self.method}
