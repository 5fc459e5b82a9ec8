"""Reclassification on a page."""

from itertools import product
from typing import TYPE_CHECKING, Any

from survmark.analyses.results.crosstab import cross_tabulate
from survmark.analyses.results.sections.base import MOST_DETAILED_HORIZONS, Section
from survmark.analyses.results.sections.subjects import controls_definition, risk_estimator
from survmark.analyses.setup import Setup
from survmark.inference.estimates import Estimates
from survmark.measures.reclassification import Nri
from survmark.report.document import Block, Notice
from survmark.report.numbers import level, listing
from survmark.report.plots import draw_forest
from survmark.report.reclassification import improvement_table, reclassification_table
from survmark.report.references import Citations
from survmark.report.style import label, percent_axis
from survmark.report.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TABLES = 6  # on a page; a terminal gets half


class ReclassificationSection(Section):
    """The table of moves, NRI and IDI."""

    title = "Reclassification"
    function = "reclassification"

    def __init__(self, setup: Setup, estimates: Estimates, nri: Nri) -> None:
        super().__init__(setup, estimates)
        self.nri, self.thresholds, self.controls = nri, nri.thresholds, nri.controls

    def tables(self, view: View, *, full: bool) -> list[Block]:
        if not self.thresholds:
            return improvement_table(view, self.setup.risk_reference, categories=False)
        listed = improvement_table(view, self.setup.risk_reference, categories=True)
        return [*self._crosstabs(full=full), *listed]

    def draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        view = self.view.only(horizon=horizon, score=names).best_validation()
        measures = {"nri": "NRI", "nri_cases": "Cases", "nri_controls": "Controls"}
        draw_forest(ax, view, "Net reclassification", 0.0, measures)
        ax.set_title(label(f"At {view.when(horizon)}, against {self.setup.risk_reference}", 36))
        percent_axis(ax.xaxis)

    def methods(self, cite: Citations) -> str:
        method, risk = self.nri.method, risk_estimator(self.setup.sample)
        kind = "The category-free net reclassification improvement (NRI)"
        if self.thresholds:
            edges = listing(map(level, self.thresholds), 20)
            kind = f"The net reclassification improvement (NRI), with categories cut at {edges},"
        how = "the completed outcomes" if method == "completed" else "inverse-censoring weights"
        if method == "km":
            how = f"the {risk} risk in each cell of the table {cite('french')}"
        elif method == "prospective":
            how = f"the {risk} risks of those who moved up and down {cite('pencina 2011')}"
        free = ""
        if self.view.rows("category_free_nri"):
            free = f"the category-free NRI {cite('pencina 2011')} and "
        return (
            f"{kind} was estimated from {how}. We also give {free}the integrated discrimination "
            f"improvement (IDI) {cite('pencina 2008')}."
            f"{controls_definition(self.setup.sample, self.controls)}"
        )

    def keywords(self) -> dict[str, Any]:
        method = None if self.nri.method == "completed" else self.nri.method
        controls = None if self.controls == "non-cases" else self.controls
        return {"thresholds": self.thresholds or None, "method": method, "controls": controls}

    def _crosstabs(self, *, full: bool) -> list[Block]:
        """The table of moves for the first few scores and horizons."""
        setup = self.setup
        estimator = None if self.nri.method == "completed" else risk_estimator(setup.sample)
        names = [name for name in setup.with_risks if name != setup.risk_reference]
        pairs = list(product(self.horizons(MOST_DETAILED_HORIZONS), names))
        pairs.sort(key=lambda pair: pair[0] != self.main_horizon)
        blocks: list[Block] = []
        for time, name in pairs[: _MOST_TABLES if full else _MOST_TABLES // 2]:
            cells = cross_tabulate(setup, name, time, self.nri)
            blocks.append(reclassification_table(cells, self.view.when(time), estimator, full=full))
        if (total := len(names) * setup.horizons.size) > len(blocks):
            blocks.append(Notice(f"These are {len(blocks)} of {total} tables; crosstab() has all."))
        return blocks
