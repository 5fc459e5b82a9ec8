"""A ROC analysis on a page."""

from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from survmark.analyses.results.curves import roc_points
from survmark.analyses.results.sections.auc_trend import auc_trend, trend_times
from survmark.analyses.results.sections.base import MOST_CURVES, MOST_DETAILED_HORIZONS, Section
from survmark.analyses.results.sections.models import model_names
from survmark.analyses.results.sections.subjects import controls_definition
from survmark.analyses.setup import Setup
from survmark.inference.estimates import Estimates
from survmark.measures.cumulative import CumulativeRoc
from survmark.measures.incident import IncidentRoc
from survmark.measures.outcomes import default_span
from survmark.report.document import Block, Plot
from survmark.report.numbers import fixed, level, listing, sentence_case
from survmark.report.plots import MOST_SETS, draw_forest, draw_over_time, draw_roc, forest_size
from survmark.report.references import Citations
from survmark.report.roc import auc_tables, cutoff_table, other_aucs
from survmark.report.style import label
from survmark.report.view import CORRECTED, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_FOREST_LINES = 100
_METHODS = {
    "completed": ("the completed outcomes", "li"),
    "conditional": ("conditional-probability weights", "li"),
    "nne": ("the nearest-neighbour estimator", "heagerty 2000"),
    "km": ("the Kaplan-Meier estimator", "heagerty 2000"),
    "ipcw": ("inverse-probability-of-censoring weights", "blanche"),
    "rank": ("the mean rank of the cases near each time", "saha"),
    "cox": ("Cox-model weights on the risk set", "heagerty 2005"),
}


class RocSection(Section):
    """ROC curves, AUCs, and rates at cut-offs."""

    title = "Time-dependent ROC analysis"
    function = "roc"

    def __init__(
        self, setup: Setup, estimates: Estimates, estimator: CumulativeRoc | IncidentRoc
    ) -> None:
        super().__init__(setup, estimates)
        self.estimator = estimator
        self._definition: str = getattr(estimator, "definition", "cumulative/dynamic")
        self._aucs = self.view.only(measure="auc", method=estimator.name).first_validation()

    def tables(self, view: View, *, full: bool) -> list[Block]:
        return [*self.auc_tables(view), *self.cutoff_tables(view, full=full)]

    def auc_tables(self, view: View, *, quoted: bool = False) -> list[Block]:
        """The AUCs and their differences, if `quoted` in that validation alone."""
        own = view.only(method=self.estimator.name)
        own = own.as_quoted() if quoted else own
        tables = auc_tables(own, self._definition, self.estimator.name, self.setup.reference)
        return [*tables, *other_aucs(view, self.estimator.name)]

    def cutoff_tables(self, view: View, *, full: bool) -> list[Block]:
        """The rates at cut-offs, with a note on what a model's cut-off is of."""
        predictors, models = self.setup.predictors, model_names(self.setup)
        by_risk = [name for name in models if callable(predictors[name].apparent.score)]
        note = "A model's cut-off is on its score M. " if by_risk != models else ""
        if by_risk:
            note += f"That of {listing(by_risk, 4)} is on its ranking at the horizon. "
        signs = {name: predictor.sign for name, predictor in predictors.items()}
        view = view.only(horizon=self.horizons(MOST_DETAILED_HORIZONS))
        return cutoff_table(view, signs, note, full=full, corrected=self._corrects_cutoffs)

    def draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        curves = []
        for name in names:
            (row,) = self._aucs.rows("auc", group="", horizon=horizon, score=name)
            area = f"{CORRECTED.get(row.validation, '')} AUC {fixed(row.estimate)}".strip()
            points = roc_points(self.setup, name, horizon, self.estimator, thinned=True)
            curves.append((f"{label(name, 44, 1)} ({area})", pd.DataFrame(points)))
        kind = "ROC" if isinstance(self.estimator, CumulativeRoc) else f"{self._definition} ROC"
        draw_roc(ax, curves, f"{sentence_case(kind)} at {self.view.when(horizon)}")

    def draw_aucs(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        """The AUCs with their intervals, by score and subgroup."""
        view = self._aucs.only(horizon=horizon, score=names)
        draw_forest(ax, view, "AUC", 0.5, {"auc": "AUC"})
        ax.set_title(f"AUC at {view.when(horizon)}")

    def draw_over_time(self, ax: "Axes", names: list[str]) -> None:
        """Everyone's AUCs against time."""
        view = self._aucs.only(group="", score=names)
        draw_over_time(ax, view, "AUC", 0.5, auc_trend(self.setup, self.estimator, names))

    def plots(self) -> list[Plot]:
        names = list(self.setup.scores)
        caption = f"{self._definition.capitalize()} ROC curves at {{}}; the diagonal is chance."
        curves = self.plots_by_horizon(caption, names)
        return [*curves, *self._plot_over_time(names), *self._plot_by_group(names)]

    def at_a_glance(self) -> list[Plot]:
        """Everyone's AUCs and their differences at the main horizon, if scores are compared."""
        view = self.view.only(group="", horizon=self.main_horizon, method=self.estimator.name)
        view = view.as_quoted()
        if not view.rows("delta_auc"):
            return []

        def forest(measure: str, name: str, null: float, caption: str) -> Plot:
            draw = partial(draw_forest, view=view, name=name, guide=null, measures={measure: name})
            return Plot(name, caption, draw, forest_size(len(self.setup.scores)))

        when, reference = view.when(self.main_horizon), self.setup.reference
        return [
            forest("auc", "AUC", 0.5, f"The AUC at {when}."),
            forest("delta_auc", "Difference in AUC", 0, f"Its difference from “{reference}”."),
        ]

    def methods(self, cite: Citations) -> str:
        estimator, sample = self.estimator, self.setup.sample
        how, source = _METHODS[estimator.name]
        if estimator.span is not None:
            how += f" (span {estimator.span:g})"
        elif estimator.name in ("completed", "conditional", "nne"):
            how += f" (span {float(default_span(estimator.name, len(sample))):.3g})"
        text = f"{self._definition.capitalize()} ROC curves and their areas (AUC) were estimated "
        text += f"with {how} {cite(source)}."
        if (static := getattr(estimator, "static_time", None)) is not None:
            text += f" Controls were event-free at {self.view.when(static)}."
        text += controls_definition(sample, estimator.controls)
        methods = self.view.only(measure="auc").distinct("method")
        others = [_METHODS[method] for method in methods if method != estimator.name]
        if others:
            text += f" As a check, we also used {listing(f'{a} {cite(b)}' for a, b in others)}."
        if self.keywords()["youden"]:
            text += " Youden's cut-off maximised sensitivity plus specificity."
        if self._corrects_cutoffs and self.view.rows("cutoff"):
            text += " Rates at a chosen cut-off were corrected for that choice by resampling."
        return text

    def keywords(self) -> dict[str, Any]:
        estimator, points = self.estimator, self.view.rows("sensitivity")
        rules = dict.fromkeys(row.rule for row in points)
        given: dict[str, dict[float, None]] = {}
        for row in (row for row in points if row.rule == "given"):
            given.setdefault(row.score, {})[row.cutoff] = None
        wanted = {
            rate: [float(rule.split()[-1]) for rule in rules if rule.startswith(rate)] or None
            for rate in ("sensitivity", "specificity")
        }
        return {
            "definition": self._definition,
            "method": estimator.name,
            "span": estimator.span,
            "static_time": getattr(estimator, "static_time", None),
            "controls": None if estimator.controls == "non-cases" else estimator.controls,
            "cutoffs": {name: list(values) for name, values in given.items()} or None,
            **wanted,
            "youden": "youden" in rules or None,
            "bands": "band_lower" in self.view.frame or None,
        }

    @property
    def _corrects_cutoffs(self) -> bool:
        return self.setup.options.inference == "bootstrap"

    def _plot_over_time(self, names: list[str]) -> list[Plot]:
        first, has_intervals = names[:MOST_CURVES], self.setup.options.inference != "none"
        if trend_times(self.setup, self.estimator, len(first)).size:
            refits = any(self.setup.predictors[name].refits for name in first)
            caption = f"The {'apparent ' if refits else ''}AUC over time. Points mark the horizons"
            if kinds := [CORRECTED[v] for v in self._aucs.distinct("validation") if v in CORRECTED]:
                caption += f", and are {kinds[0]}"
            if has_intervals:
                caption += f", with their {self.view.ci}"
        elif self.setup.horizons.size > 1:
            caption = "The AUC at each horizon"
            if has_intervals and len(names) <= MOST_SETS:
                kind = "simultaneous" if "band_lower" in self.view.frame else "pointwise"
                caption += f", with {kind} {level(self.view.confidence_level)} bands"
        else:
            return []
        caption += "." if first == names else f". The first {MOST_CURVES} scores are shown."
        return [Plot("auc over time", caption, partial(self.draw_over_time, names=first))]

    def _plot_by_group(self, names: list[str]) -> list[Plot]:
        if not self.setup.groups:
            return []
        lines = 1 + len(self.setup.groups)
        some = names[: max(2, _MOST_FOREST_LINES // lines)]
        draw = partial(self.draw_aucs, horizon=self.main_horizon, names=some)
        caption = f"The AUC by {self.setup.options.by}"
        caption += "." if some == names else f", of the first {len(some)} scores."
        return [Plot("auc intervals", caption, draw, forest_size(len(some) * lines))]
