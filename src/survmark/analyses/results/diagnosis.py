"""The result of checking a Cox model."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TypeAlias

import pandas as pd

from survmark.analyses.results.presentable import Presentable
from survmark.analyses.tables.checks import checks
from survmark.analyses.tables.subjects import source
from survmark.errors import InputError, check_choice
from survmark.findings.models import Checks
from survmark.models.cox.model import CoxFitter
from survmark.models.cox.residuals import Residuals
from survmark.models.diagnostics import (
    CLOUDS,
    Cloud,
    Diagnostics,
)
from survmark.report.document import Document
from survmark.report.topics import diagnostics

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Kind: TypeAlias = Literal["martingale", "schoenfeld"]


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Presentable):
    """Tests of a Cox model's form, with plots of its residuals, from `diagnose`.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> result = sm.diagnose(sm.Cox("age + bili"), pbc)
    >>> result.table()["kind"].unique().tolist()
    ['non-linearity', 'interaction', 'proportional hazards']
    """

    fitter: CoxFitter
    checks: Diagnostics
    warnings: tuple[str, ...] = ()

    def table(self) -> pd.DataFrame:
        """A row for each test.

        Returns
        -------
        DataFrame
            `kind, term, test, statistic, df, p_value, p_adjusted, remedy`. `p_adjusted` is Holm's,
            among the terms with the same kind and test. `remedy` is the mended model, as Python.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.diagnose(sm.Cox("age + bili"), pbc)
        >>> result.table().query("p_adjusted < 0.001")[["kind", "term", "test"]]
                    kind  term              test
        2  non-linearity  bili  likelihood ratio
        3  non-linearity  bili              Wald
        """
        return self._findings.table.copy()

    def points(self, kind: Kind = "martingale") -> pd.DataFrame:
        """Each subject's point in the plots of residuals.

        Parameters
        ----------
        kind : {"martingale", "schoenfeld"}, default "martingale"
            Martingale residuals against markers, or scaled Schoenfeld residuals against time.

        Returns
        -------
        DataFrame
            `term, x, residual`.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.diagnose(sm.Cox("age + bili"), pbc)
        >>> result.points().groupby("term").size().to_dict()
        {'age': 418, 'bili': 418}
        """
        check_choice("kind", kind, CLOUDS)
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
        """Draw residuals with a 4-df smoothing spline: a grid of up to 12 terms of each kind.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw the first such panel alone.
        kind : {"martingale", "schoenfeld"}, optional
            Only martingale residuals against markers, or Schoenfeld residuals against time.
        term : str, optional
            Only this term.

        Returns
        -------
        Axes
            The first of the grid.

        Raises
        ------
        InputError
            If there is nothing to plot.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.diagnose(sm.Cox("age + bili"), pbc)
        >>> result.plot(kind="martingale", term="bili").get_ylabel()
        'Martingale residual'
        """
        if kind is not None:
            check_choice("kind", kind, CLOUDS)
        found, kinds = self._findings, list(CLOUDS) if kind is None else [kind]
        terms = [panel.term for each in kinds for panel in found.residuals[each]]
        if not terms:
            raise InputError(
                "There is nothing to plot: martingale residuals need a continuous term, and "
                "Schoenfeld residuals need events at several times."
            )
        if term is not None:
            check_choice("term", term, dict.fromkeys(terms))
        panels = []
        for each in kinds:
            shown = [panel for panel in found.residuals[each] if term in (None, panel.term)]
            clouds = {name: (x, y) for name, x, y, _ in self._clouds(each)} if shown else {}
            panels += [replace(p, cloud=clouds[p.term]) for p in shown[: diagnostics.MOST_PANELS]]
        if ax is None:
            return diagnostics.show_panels(panels, found.time_unit)
        diagnostics.draw_panel(ax, panels[0], found.time_unit)
        return ax

    @cached_property
    def _findings(self) -> Checks:
        return checks(self.fitter, self.checks)

    def _summary(self) -> Document:
        model, table = self.fitter.model.describe(), source(self.fitter.sample.cohort)
        return diagnostics.document(self._findings, model, table, self.warnings)

    def _clouds(self, kind: str) -> Iterator[Cloud]:
        return CLOUDS[kind](self.fitter, Residuals(self.fitter.hazard, self.fitter.event_fit))
