"""The result of checking a Cox model."""

import shlex
from dataclasses import dataclass, fields
from functools import partial
from typing import TYPE_CHECKING, Literal

import pandas as pd

from survmark.analyses.results.calls import code, python_call
from survmark.analyses.results.presentable import Presentable
from survmark.errors import InputError, check_choice
from survmark.models.cox.model import Cox, CoxFitter
from survmark.models.cox.residuals import Residuals
from survmark.models.diagnostics.checks import Diagnostics, martingale_clouds, schoenfeld_clouds
from survmark.report import numbers
from survmark.report.diagnostic_plots import ResidualPanel, draw_grid, page_layout, show_grid
from survmark.report.document import Block, Document, Equation, Notice, Paragraph, Plot, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEVEL = 0.05
MAX_PANELS = 12  # of each kind
MAX_ROWS = 8  # of each kind, in the printed table
MAX_REMEDIES = 5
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

    def points(self, kind: Literal["martingale", "schoenfeld"] = "martingale") -> pd.DataFrame:
        """`term, x, residual`: each subject's point in the plots of that kind."""
        check_choice("kind", kind, _CAPTIONS)
        clouds = martingale_clouds if kind == "martingale" else schoenfeld_clouds
        residuals = Residuals(self.fitter.hazard, self.fitter.event_fit)
        frames = [
            pd.DataFrame({"term": term, "x": x, "residual": y})
            for term, x, y, _ in clouds(self.fitter, residuals)
        ]
        empty = pd.DataFrame(columns=["term", "x", "residual"])
        return pd.concat(frames or [empty], ignore_index=True)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        kind: Literal["martingale", "schoenfeld"] | None = None,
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

    def blocks(self) -> list[Block]:
        """The findings, their table and the plots, with no subject's point."""
        # The first test of a term is the likelihood ratio, if there is one.
        main = self.checks.findings.drop_duplicates(["kind", "term"])
        found = main[(main["p_adjusted"] < LEVEL) & (main["term"] != "GLOBAL")]
        overall = main["p_value"].iloc[-1]
        if found.empty and overall < LEVEL:
            found = main.tail(1)
        verdict = f"The checks find {numbers.plural(len(found), 'fault')}".replace(" 0 ", " no ")
        blocks: list[Block] = [
            Paragraph(
                f"{verdict} at the {numbers.level(LEVEL)} level, after allowing for the number of "
                f"terms tested. The global test of proportional hazards gives "
                f"{numbers.p_clause(overall) if overall >= 0 else 'no result'}."
            )
        ]
        for row in found.nsmallest(MAX_REMEDIES, "p_adjusted").to_dict("records"):
            fault = row["kind"].replace("proportional", "non-proportional").capitalize()
            where = "the terms together" if row["term"] == "GLOBAL" else row["term"]
            clause = numbers.p_clause(row["p_adjusted"])
            remedy = Paragraph(f"{fault} in {where} ({clause}).{' Try:' * bool(row['remedy'])}")
            blocks += [remedy, *_remedy(row["remedy"])]
        blocks += [_findings_table(main, self.table()), *map(Notice, self.checks.notes)]
        for kind, caption in _CAPTIONS.items():
            if panels := self._panels(kind, None, subjects=False):
                caption += " Curves are 4-df smoothing splines; points are group means (95% CI)."
                if len(self._terms(kind)) > MAX_PANELS:
                    caption += f" The first {MAX_PANELS} terms are shown."
                size, grid = page_layout(len(panels))
                blocks.append(Plot(kind, caption, partial(draw_grid, panels), size, grid))
        return blocks

    def _summary(self) -> Document:
        doubts = [Notice(text, "warning") for text in self.warnings]
        return Document("Diagnostics", [*doubts, *self.blocks()], self.fitter.model.describe())

    def _python_call(self) -> str:
        return python_call("diagnose", self.fitter.model, self.fitter.sample.cohort)

    def _terms(self, kind: str) -> list[str]:
        return list(dict.fromkeys(getattr(self.checks, kind).curves["term"]))

    def _panels(self, kind: str, only: str | None, *, subjects: bool) -> list[ResidualPanel]:
        fitter, trends, clouds = self.fitter, getattr(self.checks, kind), {}
        terms = [term for term in self._terms(kind) if only in (None, term)][:MAX_PANELS]
        if subjects and terms:
            make = martingale_clouds if kind == "martingale" else schoenfeld_clouds
            every = make(fitter, Residuals(fitter.hazard, fitter.event_fit))
            clouds = {term: (x, y) for term, x, y, _ in every if term in terms}
        estimates = fitter.event_fit.coefficients[0] / fitter.encoding.spread
        unit, panels = fitter.sample.cohort.time_unit, []
        for term in terms:
            labels, level = (term, "Martingale residual"), 0.0
            if kind == "schoenfeld":
                labels = ("Time" if unit is None else f"Time ({unit})", "Log hazard ratio")
                level = estimates[fitter.hazard.terms.index(term)]
            curve, bins = (frame[frame["term"] == term] for frame in (trends.curves, trends.bins))
            panels.append(ResidualPanel(term, *labels, level, curve, bins, clouds.get(term)))
        return panels


def _remedy(model: Cox | None) -> list[Block]:
    """The mended model as Python, and as the command line takes it."""
    if model is None:
        return []
    parts = [model.formula]
    for field in fields(model):
        if (
            field.name not in ("formula", "time_varying")
            and (value := getattr(model, field.name)) != field.default
        ):
            parts.append(f"{field.name}={value}")
    parts += [f"time-varying={term}:{shape}" for term, shape in (model.time_varying or {}).items()]
    return [Equation(f"{code(model)}\n--model {shlex.quote('; '.join(parts))}")]


def _findings_table(main: pd.DataFrame, table: pd.DataFrame) -> Table:
    place = main.groupby("kind")["p_value"].rank(method="first", na_option="bottom")
    shown = main[(place <= MAX_ROWS) | (main["term"] == "GLOBAL")]
    frame = pd.DataFrame(
        {
            "Check": shown["kind"].str.capitalize(),
            "Term": shown["term"].replace("GLOBAL", "All terms"),
            "Chi-squared": [numbers.fixed(value, 2) for value in shown["statistic"]],
            "df": shown["df"],
            "p": shown["p_value"].map(numbers.p_value),
            "Adjusted p": shown["p_adjusted"].map(numbers.p_value),
        }
    )
    tests = main.drop_duplicates("kind")
    note = "; ".join(f"{k}: {t} test" for k, t in zip(tests["kind"], tests["test"], strict=True))
    note = f"{note[0].upper()}{note[1:]}. Adjusted by Holm's method within each check."
    if len(shown) < len(main):
        note += f" The {MAX_ROWS} smallest p-values of each check are shown."
    return Table("Checks of the model's form", frame, note, stub=2, data=table)
