"""The result of checking a Cox model."""

import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import pandas as pd

from survmark.analyses.results.calls import code, python_call
from survmark.analyses.results.presentable import Presentable
from survmark.errors import InputError, check_choice
from survmark.models.cox.model import Cox, CoxFitter
from survmark.models.cox.residuals import Residuals
from survmark.models.diagnostics.checks import (
    Cloud,
    Diagnostics,
    martingale_clouds,
    schoenfeld_clouds,
)
from survmark.report import diagnostics
from survmark.report.diagnostic_plots import ResidualPanel, draw_grid, page_layout, show_grid
from survmark.report.document import Block, Document, Notice, Plot, notices
from survmark.report.style import time_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Kind: TypeAlias = Literal["martingale", "schoenfeld"]
_MOST_PANELS = 12  # of each kind
_CLOUDS = {"martingale": martingale_clouds, "schoenfeld": schoenfeld_clouds}
_CAPTIONS = {
    "martingale": "Martingale residuals against each continuous term. If a term's form is right, "
    "its curve is flat at zero.",
    "schoenfeld": "Scaled Schoenfeld residuals, which trace each coefficient over time. Under "
    "proportional hazards, a curve is flat at the coefficient.",
}


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Presentable):
    """Tests of a Cox model's form, with plots of its residuals."""

    fitter: CoxFitter
    checks: Diagnostics
    """The findings and notes, and the plots' numbers in `martingale` and `schoenfeld`."""
    warnings: tuple[str, ...] = ()

    @classmethod
    def of(cls, fitter: CoxFitter, warnings: tuple[str, ...] = ()) -> "Diagnosis":
        """Run the checks."""
        return cls(fitter, Diagnostics.of(fitter), warnings)

    def table(self) -> pd.DataFrame:
        """`kind, term, test, statistic, df, p_value, p_adjusted, remedy`, a row for each test.

        `p_adjusted` is Holm's, among the terms with the same kind and test. `remedy` is Python.
        """
        findings = self.checks.findings
        return findings.assign(
            remedy=[code(model) if model else "" for model in findings["remedy"]]
        )

    def points(self, kind: Kind = "martingale") -> pd.DataFrame:
        """`term, x, residual`: each subject's point in the plots of that kind."""
        check_choice("kind", kind, _CAPTIONS)
        frames = [
            pd.DataFrame({"term": term, "x": x, "residual": y})
            for term, x, y, _ in self._clouds(kind)
        ]
        empty = pd.DataFrame(columns=["term", "x", "residual"])
        return pd.concat(frames or [empty], ignore_index=True)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        kind: Kind | None = None,
        term: str | None = None,
    ) -> "Axes":
        """Residuals with a 4-df smoothing spline: a grid of up to 12 terms of each kind.

        Args:
            ax: Where to draw the first such panel alone. A grid returns its first Axes.
            kind: Only martingale residuals against markers, or Schoenfeld residuals against time.
            term: Only this term.
        """
        if kind is not None:
            check_choice("kind", kind, _CAPTIONS)
        kinds = list(_CAPTIONS) if kind is None else [kind]
        terms = [name for each in kinds for name in self._terms(each)]
        if not terms:
            raise InputError(
                "There is nothing to plot: martingale residuals need a continuous term, and "
                "Schoenfeld residuals need events at several times."
            )
        if term is not None:
            check_choice("term", term, dict.fromkeys(terms))
        panels = [panel for each in kinds for panel in self._panels(each, term, subjects=True)]
        if ax is None:
            return show_grid(panels)
        panels[0].draw(ax)
        return ax

    def blocks(
        self, matching: Callable[[Any], Mapping[str, Any]] = lambda model: {}
    ) -> list[Block]:
        """The findings, their table and the plots, with no subject's point.

        `matching` gives, by name, the other models that must change along with a mended one.
        """

        def write(model: Cox) -> str:
            others = matching(model).items()
            also = (
                f"# and, to compare like with like, for “{n}”:\n{_write_remedy(m)}"
                for n, m in others
            )
            return "\n".join([_write_remedy(model), *also])

        blocks = diagnostics.verdict(self.checks.findings, write)
        blocks += [diagnostics.findings_table(self.table()), *map(Notice, self.checks.notes)]
        for kind, caption in _CAPTIONS.items():
            if panels := self._panels(kind, None, subjects=False):
                caption += " Curves are 4-df smoothing splines; points are group means (95% CI)."
                if len(self._terms(kind)) > _MOST_PANELS:
                    caption += f" The first {_MOST_PANELS} terms are shown."
                size, grid = page_layout(len(panels))
                blocks.append(Plot(kind, caption, partial(draw_grid, panels), size, grid))
        return blocks

    def _summary(self) -> Document:
        blocks = [*notices(self.warnings), *self.blocks()]
        return Document("Diagnostics", blocks, self.fitter.model.describe())

    def _python_call(self) -> str:
        return python_call("diagnose", self.fitter.model, self.fitter.sample.cohort)

    def _terms(self, kind: str) -> list[str]:
        return list(dict.fromkeys(getattr(self.checks, kind).curves["term"]))

    def _clouds(self, kind: str) -> Iterator[Cloud]:
        return _CLOUDS[kind](self.fitter, Residuals(self.fitter.hazard, self.fitter.event_fit))

    def _panels(self, kind: str, only: str | None, *, subjects: bool) -> list[ResidualPanel]:
        fitter, trends, clouds = self.fitter, getattr(self.checks, kind), {}
        terms = [term for term in self._terms(kind) if only in (None, term)][:_MOST_PANELS]
        if subjects and terms:
            clouds = {term: (x, y) for term, x, y, _ in self._clouds(kind) if term in terms}
        estimates, panels = fitter.event_fit.coefficients[0] / fitter.encoding.spread, []
        for term in terms:
            labels, level = (term, "Martingale residual"), 0.0
            if kind == "schoenfeld":
                labels = (time_label(fitter.sample.cohort.time_unit), "Log hazard ratio")
                level = estimates[fitter.hazard.terms.index(term)]
            curve, bins = (frame[frame["term"] == term] for frame in (trends.curves, trends.bins))
            panels.append(ResidualPanel(term, *labels, level, curve, bins, clouds.get(term)))
        return panels


def _write_remedy(model: Cox) -> str:
    """The mended model as Python, and as the command line takes it."""
    parts = [model.formula]
    for field in fields(model):
        value = getattr(model, field.name)
        if field.name not in ("formula", "time_varying") and value != field.default:
            parts.append(f"{field.name}={value}")
    parts += [f"time-varying={term}:{shape}" for term, shape in (model.time_varying or {}).items()]
    return f"{code(model)}\n--model {shlex.quote('; '.join(parts))}"
