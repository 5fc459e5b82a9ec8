"""The result of a ROC analysis."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from survmark.analyses.results.base import MOST_CURVES, MOST_DETAILED_HORIZONS, Result
from survmark.arrays import Floats
from survmark.errors import InputError, check_choice, collect_warnings, warn
from survmark.measures.cumulative import CumulativeRoc, default_span
from survmark.measures.cutoffs import RATES, OperatingPoints
from survmark.measures.incident import IncidentRoc
from survmark.report.document import Block, Plot
from survmark.report.numbers import fixed, level, listing
from survmark.report.plots import MOST_SETS, draw_forest, draw_over_time, draw_roc, forest_size
from survmark.report.references import Citations
from survmark.report.roc import auc_tables, cutoff_table
from survmark.report.style import label, styled, thin
from survmark.report.view import CORRECTED, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID_WORK = 6_000_000  # rows times scores times points of the AUC over time
_GRID_POINTS = (5, 24)
_MOST_ROWS_FOR_NNE_GRID = 20_000
_GRID_MARGIN = 15  # events before the grid starts, and subjects followed past its end
_METHODS = {
    "conditional": ("conditional-probability weights", "li"),
    "nne": ("the nearest-neighbour estimator", "heagerty 2000"),
    "km": ("the Kaplan-Meier estimator", "heagerty 2000"),
    "ipcw": ("inverse-probability-of-censoring weights", "blanche"),
    "rank": ("the mean rank of the cases near each time", "saha"),
    "cox": ("Cox-model weights on the risk set", "heagerty 2005"),
}


@dataclass(frozen=True, eq=False, repr=False)
class RocResult(Result):
    """AUCs, their differences, and rates at cut-offs."""

    estimator: CumulativeRoc | IncidentRoc
    title = "Time-dependent ROC analysis"
    function = "roc"

    def curves(self) -> pd.DataFrame:
        """`score, horizon, cutoff, sensitivity, specificity, ppv, npv`, from all the rows used.

        A subject is test-positive above the cut-off (below it, for `direction="lower"`). Each
        curve starts where everyone is positive.
        """
        return self._stack(self._curve, list(self.setup.scores), self.setup.horizons.tolist())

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
        time, names = self._pick(horizon), list(self.setup.scores)
        with styled(ax) as axes:
            if kind == "time":
                self._draw_over_time(axes, names)
            else:
                (self._draw if kind == "curves" else self._draw_aucs)(axes, time, names)
        return axes

    @property
    def _definition(self) -> str:
        return getattr(self.estimator, "definition", "cumulative/dynamic")

    @property
    def _aucs(self) -> View:
        return self._view.only(measure="auc", method=self.estimator.name).first_validation()

    def _curve(self, name: str, horizon: float, *, thinned: bool = False) -> dict[str, Any]:
        prediction = self.setup.prediction(name, horizon)
        with np.errstate(all="ignore"):
            curve = OperatingPoints(self.estimator, self.setup.outcomes(horizon), prediction)
            points = np.arange(prediction.ranking.n_levels + 1)[None]
            if thinned:
                points = thin(curve.curve.cases[0], curve.curve.controls[0], most=800)[None]
            rates = curve.rates(points)[0]
        if not thinned and np.abs(rates[:, :2] - 0.5).max() > 0.5 + 1e-9:
            warn(f"The {self.estimator.name!r} curve of {name!r} leaves [0, 1].")
        cutoff = self.setup.predictors[name].sign * curve.cutoff(points)[0]
        return {"cutoff": cutoff} | dict(zip(RATES, rates.T, strict=True))

    def _draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        curves = []
        for name in names:
            (row,) = self._aucs.rows("auc", group="", horizon=horizon, score=name)
            area = " ".join(
                filter(None, [CORRECTED.get(row.validation), "AUC", fixed(row.estimate)])
            )
            curve = pd.DataFrame(self._curve(name, horizon, thinned=True))
            curves.append((f"{label(name, 44, 1)} ({area})", curve))
        kind = "ROC" if self._definition.startswith("cumul") else f"{self._definition} ROC"
        title = f"{kind[0].upper()}{kind[1:]} at {self._view.when(horizon)}"
        draw_roc(ax, curves, title)

    def _at_a_glance(self) -> list[Plot]:
        """Everyone's AUCs and their differences at the main horizon, with their intervals."""
        view = self._view.only(group="", horizon=self._main_horizon, method=self.estimator.name)
        when, size = view.when(self._main_horizon), forest_size(len(self.setup.scores))
        kinds = [
            ("auc", "AUC", 0.5, f"The AUC at {when}."),
            ("delta_auc", "Difference in AUC", 0, f"Its difference from “{self.setup.reference}”."),
        ]
        return [
            Plot(
                name,
                caption,
                partial(draw_forest, view=view, name=name, guide=null, measures={measure: name}),
                size,
            )
            for measure, name, null, caption in kinds
            if view.rows("delta_auc")
        ]

    def _draw_aucs(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        view = self._aucs.only(horizon=horizon, score=names)
        draw_forest(ax, view, "AUC", 0.5, {"auc": "AUC"})
        ax.set_title(f"AUC at {view.when(horizon)}")

    def _draw_over_time(self, ax: "Axes", names: list[str]) -> None:
        view = self._aucs.only(group="", score=names)
        draw_over_time(ax, view, "AUC", 0.5, self._grid(names))

    def _grid(self, names: list[str]) -> pd.DataFrame | None:
        """Apparent AUCs at further times, where the horizons are too few to show a trend."""
        setup, times = self.setup, self._grid_times(names)
        if not times.size:
            return None
        lines = []
        for time in times.tolist():
            outcomes = setup.outcomes(time)
            for name in names:
                try:
                    with collect_warnings(quiet=True), np.errstate(all="ignore"):
                        if callable(setup.predictors[name].apparent.score):
                            setup.predictors[name].check_horizons(np.array([time]))
                        area = self.estimator.area(outcomes, setup.prediction(name, time))[0]
                except InputError:  # such as outside risks, which exist at some horizons only
                    area = np.nan
                lines.append((name, time, area))
        return pd.DataFrame(lines, columns=["score", "horizon", "estimate"])

    def _grid_times(self, names: list[str]) -> Floats:
        sample, horizons = self.setup.sample, self.setup.horizons
        slow = self.estimator.name in ("nne", "km") and len(sample) > _MOST_ROWS_FOR_NNE_GRID
        events = sample.time[sample.status == 1]
        if horizons.size > MOST_DETAILED_HORIZONS or slow or events.size < 2 * _GRID_MARGIN:
            return np.empty(0)
        start = events[max(_GRID_MARGIN, events.size // 50)]
        end = min(events[-1], sample.time[-max(_GRID_MARGIN, len(sample) // 50)])
        end = min(end, getattr(self.estimator, "static_time", None) or end)
        size = int(np.clip(_GRID_WORK // (len(sample) * len(names)), *_GRID_POINTS))
        return np.union1d(np.linspace(start, end, size), horizons) if start < end else np.empty(0)

    def _plots(self) -> list[Plot]:
        names, main = list(self.setup.scores), self._main_horizon
        caption = f"{self._definition.capitalize()} ROC curves at {{}}; the diagonal is chance."
        plots = self._curves_by_horizon(caption.format, names)
        first, caption = names[:MOST_CURVES], ""
        if self._grid_times(first).size:
            refits = any(self.setup.predictors[name].refits for name in first)
            caption = f"The {'apparent ' * refits}AUC over time. Points mark the "
            caption += f"horizons{f', with their {self._view.ci}' * self._has_intervals}."
        elif self.setup.horizons.size > 1:
            kind = "simultaneous" if "band_lower" in self._view.frame else "pointwise"
            shaded = f", with {kind} {level(self._view.confidence_level)} bands"
            shaded *= self._has_intervals and len(names) <= MOST_SETS
            caption = f"The AUC at each horizon{shaded}."
        if caption:
            caption += f" The first {MOST_CURVES} scores are shown." * (first != names)
            plots.append(Plot("auc over time", caption, partial(self._draw_over_time, names=first)))
        if self.setup.groups:
            some = names[: max(2, 100 // (1 + len(self.setup.groups)))]
            draw = partial(self._draw_aucs, horizon=main, names=some)
            size = forest_size(len(some) * (1 + len(self.setup.groups)))
            caption = f"The AUC by {self.setup.options.by}"
            caption += f", of the first {len(some)} scores." if len(some) < len(names) else "."
            plots.append(Plot("auc intervals", caption, draw, size))
        return plots

    @property
    def _has_intervals(self) -> bool:
        return self.setup.options.inference != "none"

    def _tables(self, view: View, *, full: bool) -> list[Block]:
        return [*self._auc_tables(view), *self._cutoff_tables(view, full=full)]

    def _auc_tables(self, view: View) -> list[Block]:
        return auc_tables(view, self._definition, self.estimator.name, self.setup.reference)

    def _cutoff_tables(self, view: View, *, full: bool) -> list[Block]:
        signs = {name: predictor.sign for name, predictor in self.setup.predictors.items()}
        by_risk = [n for n in self.models if callable(self.setup.predictors[n].apparent.score)]
        note = "A model's cut-off is on its score M. " * (len(by_risk) < len(self.models))
        note += f"That of {listing(by_risk, 4)} is on its ranking at the horizon. " * bool(by_risk)
        view = view.only(horizon=self._horizons(MOST_DETAILED_HORIZONS))
        return cutoff_table(view, signs, note, full=full)

    def _methods(self, cite: Citations) -> str:
        estimator, sample = self.estimator, self.setup.sample
        how, source = _METHODS[estimator.name]
        if estimator.span is not None:
            how += f" (span {estimator.span:g})"
        elif estimator.name in ("conditional", "nne"):
            how += f" (span {float(default_span(len(sample))):.3g})"
        text = f"{self._definition.capitalize()} ROC curves and their areas (AUC) were estimated "
        text += f"with {how} {cite(source)}."
        if (static := getattr(estimator, "static_time", None)) is not None:
            text += f" Controls were event-free at {self._view.when(static)}."
        if sample.competing:
            fate = "counted as" if estimator.controls == "non-cases" else "were not"
            text += f" Subjects with a competing event {fate} controls."
        methods = self._view.only(measure="auc").distinct("method")
        others = [_METHODS[method] for method in methods if method != estimator.name]
        if others:
            text += f" As a check, we also used {listing(f'{a} {cite(b)}' for a, b in others)}."
        if self._keywords()["youden"]:
            text += " Youden's cut-off maximised sensitivity plus specificity."
        return text

    def _keywords(self) -> dict[str, Any]:
        estimator, points = self.estimator, self._view.rows("sensitivity")
        rules = dict.fromkeys(row.rule for row in points)
        given: dict[str, dict[float, None]] = {}
        for row in (row for row in points if row.rule == "given"):
            given.setdefault(row.score, {})[row.cutoff] = None
        wanted = {
            rate: [float(rule.split()[-1]) for rule in rules if rule.startswith(rate)] or None
            for rate in RATES[:2]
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
            "bands": "band_lower" in self._view.frame or None,
        }
