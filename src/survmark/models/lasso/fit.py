"""A block of penalised fits, with a coefficient for every column of their panel."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pandas as pd

from survmark.arrays import Floats, Indices
from survmark.data.prediction import Choice, Forecast
from survmark.models.cox.competing import combined
from survmark.models.cox.hazard import CoxFit
from survmark.models.lasso.panel import Panel
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit


@dataclass(frozen=True, eq=False)
class PanelFit(Fit):
    """Fits that predict for one sample, from its clinical columns and the panel that they hold."""

    causes: tuple[CoxFit, ...]
    """With coefficients for the clinical columns, and then for all of `panel.columns`."""
    panel: Panel

    @classmethod
    def of(cls, causes: Sequence[CoxFit], panel: Panel) -> Self:
        """Join the causes' fits, of which the event's comes first."""
        failed = np.logical_or.reduce([fit.failed for fit in causes])
        return cls(causes[0].coefficients[:, : -len(panel.columns)], failed, tuple(causes), panel)

    @property
    def used(self) -> Indices:
        """The panel's columns that have a coefficient in any fit."""
        k = self.coefficients.shape[1]
        return np.flatnonzero(np.any([fit.coefficients[:, k:] for fit in self.causes], axis=(0, 1)))

    def forecast(self, inputs: Inputs) -> Forecast:
        k, panel, used = self.coefficients.shape[1], self.panel, self.used
        markers = np.broadcast_to(panel.columns[used], (*inputs.x.shape[:-2], used.size, self._n))
        inputs = replace(inputs, x=np.concatenate([inputs.x, markers], axis=-2))
        at = np.r_[:k, k + used]
        narrow = self.with_coefficients([fit.coefficients[:, at] for fit in self.causes])
        forecast = narrow.forecast(inputs)
        if not panel.rotates:
            names = [panel.names[j] for j in used]
            forecast.chosen = partial(_signs, names, self.causes[0].coefficients[:, k + used])
        return forecast

    def with_coefficients(self, by_cause: Sequence[Floats]) -> Fit:
        """An ordinary Cox fit that gives the same scores from other columns."""
        pairs = zip(self.causes, map(np.ascontiguousarray, by_cause), strict=True)
        return combined([replace(fit, coefficients=own) for fit, own in pairs])

    def mean_of(self, fits: Sequence[Self]) -> Self:
        by_cause = zip(*(fit.causes for fit in fits), strict=True)
        return self.of([own[0].mean_of(own) for own in by_cause], self.panel)

    def stratum_follow_up(self) -> Floats:
        return self.causes[0].follow_up

    def risk_formula(self) -> str:
        return combined(self.causes).risk_formula()

    def baseline(self, encoding: Encoding, horizons: Floats) -> pd.DataFrame:
        return combined(self.causes).baseline(encoding, horizons)

    @property
    def _n(self) -> int:
        return int(self.panel.x.shape[1])


def _signs(names: list[str], coefficients: Floats) -> list[Choice]:
    return [{names[j]: int(np.sign(row[j])) for j in np.flatnonzero(row)} for row in coefficients]
