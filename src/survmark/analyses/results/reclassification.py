"""The result of a reclassification analysis."""

from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from survmark.analyses.results.base import MOST_DETAILED_HORIZONS, Result
from survmark.analyses.results.sections.subjects import risk_estimator
from survmark.arrays import Indices
from survmark.errors import InputError
from survmark.kernels.ranking import categorise, tally
from survmark.measures.outcomes import Controls, Outcomes
from survmark.measures.reclassification import cases_and_controls
from survmark.report.document import Block, Notice
from survmark.report.numbers import level, listing, percent
from survmark.report.plots import draw_forest
from survmark.report.reclassification import category_names, reclassification_table
from survmark.report.references import Citations
from survmark.report.style import label, percent_axis
from survmark.report.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TOTAL = "total"
_MOST_TABLES = 6


@dataclass(frozen=True, eq=False, repr=False)
class ReclassificationResult(Result):
    """NRI and IDI of each score against the reference."""

    thresholds: tuple[float, ...]
    controls: Controls
    title = "Reclassification"
    function = "reclassification"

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
        reference = self.setup.risk_reference
        parts = [
            self._crosstab(name, reference, horizon)
            for name in self.setup.with_risks
            if name != reference
            for horizon in self.setup.horizons.tolist()
        ]
        return pd.concat(parts, ignore_index=True)

    def _crosstab(self, name: str, reference: str, horizon: float) -> pd.DataFrame:
        outcomes, size = self.setup.outcomes(horizon), len(self.thresholds) + 2
        new, old = (
            categorise(self.setup.prediction(score, horizon).risk, np.array(self.thresholds))
            for score in (name, reference)
        )
        margin = np.full_like(new, size - 1)
        groups = (start * size + to for start in (old, margin) for to in (new, margin))
        counts = sum(self._count(outcomes, group, size * size) for group in groups)
        cases, controls, n, followed = np.reshape(counts, (4, size, size))
        labels = [*category_names(self.thresholds), TOTAL]
        with np.errstate(invalid="ignore"):
            columns = {"n": n, "cases": cases, "controls": controls, "observed_risk": cases / n}
            columns["followed"] = (followed > 0) | (n == 0)
            for prefix, cells in (("", n), ("cases_", cases), ("controls_", controls)):
                inner = cells[:-1, :-1]
                for way, moved in (("lower", np.tril(inner, -1)), ("higher", np.triu(inner, 1))):
                    share = np.full((size, size), np.nan)
                    share[:, -1] = 100 * np.append(moved.sum(axis=1), moved.sum()) / cells[:, -1]
                    columns[f"{prefix}percent_{way}"] = share
        return pd.DataFrame(
            {
                "score": name,
                "reference": reference,
                "horizon": horizon,
                "reference_category": np.repeat(labels, size),
                "category": labels * size,
            }
            | {column: values.ravel() for column, values in columns.items()}
        )

    def _count(self, outcomes: Outcomes, group: Indices, n_groups: int) -> np.ndarray:
        """Cases, controls, everyone, and those whose outcome at the horizon settles the risk."""
        last_seen = np.zeros(n_groups, np.intp)
        np.maximum.at(last_seen, group[0], np.arange(group.shape[1]))
        settled = (last_seen >= outcomes.stop) | ~outcomes.censored[last_seen]
        present = tally(group, outcomes.weights, n_groups) > 0
        counts = cases_and_controls(outcomes, group, n_groups, self.controls)
        return np.vstack([*counts, settled & present])

    def _crosstabs(self, *, full: bool) -> list[Block]:
        """Table 1 for the first few scores and horizons."""
        if not self.thresholds:
            return []
        reference, estimator = self.setup.risk_reference, risk_estimator(self.setup.sample)
        names = [name for name in self.setup.with_risks if name != reference]
        pairs = list(product(self._horizons(MOST_DETAILED_HORIZONS), names))
        pairs.sort(key=lambda pair: pair[0] != self._main_horizon)
        most = _MOST_TABLES if full else _MOST_TABLES // 2
        blocks: list[Block] = [
            reclassification_table(
                self._crosstab(name, reference, time), self._view.when(time), estimator, full=full
            )
            for time, name in pairs[:most]
        ]
        if (total := len(names) * self.setup.horizons.size) > len(blocks):
            blocks.append(Notice(f"These are {len(blocks)} of {total} tables; crosstab() has all."))
        return blocks

    def _tables(self, view: View, *, full: bool) -> list[Block]:
        kind = "NRI" if self.thresholds else "Category-free NRI"
        labels = {"nri": kind, "category_free_nri": "Category-free NRI"}
        labels = {
            measure + part: label + among
            for measure, label in labels.items()
            for part, among in (("", ""), ("_cases", " in cases"), ("_controls", " in controls"))
        } | {"idi": "IDI"}
        title = f"Improvement over “{self.setup.risk_reference}”"
        note = "The NRI adds the net shares of cases who move up and of controls who move down."
        listed = view.stacked(title, labels, percent, note)
        return [*self._crosstabs(full=full), *listed]

    def _draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        view = self._view.only(horizon=horizon, score=names).best_validation()
        measures = {"nri": "NRI", "nri_cases": "Cases", "nri_controls": "Controls"}
        draw_forest(ax, view, "Net reclassification", 0.0, measures)
        ax.set_title(label(f"At {view.when(horizon)}, against {self.setup.risk_reference}", 36))
        percent_axis(ax.xaxis)

    def _methods(self, cite: Citations) -> str:
        method, risk = self._keywords()["method"], risk_estimator(self.setup.sample)
        kind = "The category-free net reclassification improvement (NRI)"
        if self.thresholds:
            edges = listing(map(level, self.thresholds), 20)
            kind = f"The net reclassification improvement (NRI), with categories cut at {edges},"
        how = "inverse-censoring weights"
        if method == "km":
            how = f"the {risk} risk in each cell of the table {cite('french')}"
        elif method == "prospective":
            how = f"the {risk} risks of those who moved up and down {cite('pencina 2011')}"
        free = ""
        if self._view.rows("category_free_nri"):
            free = f"the category-free NRI {cite('pencina 2011')} and "
        return (
            f"{kind} was estimated from {how}. We also give {free}the integrated discrimination "
            f"improvement (IDI) {cite('pencina 2008')}."
        )

    def _keywords(self) -> dict[str, Any]:
        method = self._view.rows("nri")[0].method
        controls = None if self.controls == "non-cases" else self.controls
        return {"thresholds": self.thresholds or None, "method": method, "controls": controls}
