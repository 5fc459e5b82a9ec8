"""Residuals of a Cox fit in the caller's units, and score tests of proportional hazards."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from survmark.arrays import Floats
from survmark.data.formulas.tokens import unquote
from survmark.errors import InputError
from survmark.kernels.cox_residuals import CoxResiduals
from survmark.kernels.kaplan_meier import product_limit
from survmark.models.cox.hazard import CauseHazard, CoxFit
from survmark.models.cox.time_varying import VaryingFit

KINDS = ("martingale", "deviance", "score", "dfbeta", "schoenfeld", "scaled_schoenfeld")
TRANSFORMS = ("km", "rank", "identity", "log")


class Residuals:
    """The residuals of one cause's fit, with subjects in the order of its likelihood."""

    def __init__(self, hazard: CauseHazard, fit: CoxFit) -> None:
        if isinstance(fit, VaryingFit):
            raise InputError(
                "Residuals and diagnostics are for constant effects, but this model has "
                "time_varying. Use them on the model without it; table() tests each time-varying "
                "coefficient."
            )
        self._hazard, self._coefficients = hazard, fit.coefficients[0]
        self._parts = parts = CoxResiduals(hazard.likelihood, self._coefficients)
        self.events = parts.events
        penalty = hazard.penalty * np.eye(len(parts.x))
        self._covariance = np.linalg.inv(self._information(1.0) + penalty)

    def of_kind(self, kind: str) -> Floats:
        """(n,) or (p, n); the Schoenfeld kinds are NaN for subjects without the event."""
        parts, spread = self._parts, self._hazard.spread[:, None]
        if kind in ("martingale", "deviance"):
            martingale = parts.martingale()
            if kind == "martingale":
                return martingale
            deviance = -2 * martingale
            deviance[self.events] -= 2 * np.log1p(-martingale[self.events])
            return np.asarray(np.sign(martingale) * np.sqrt(np.abs(deviance)))
        if kind == "score":
            return parts.score() * spread
        if kind == "dfbeta":
            return self._covariance @ parts.score() * parts.sampling / spread
        result = np.full(parts.x.shape, np.nan)
        if kind == "schoenfeld":
            result[:, self.events] = parts.schoenfeld() * spread
        else:
            scaled = self.events.size * self._covariance @ parts.schoenfeld()
            result[:, self.events] = (scaled + self._coefficients[:, None]) / spread
        return result

    def ph_test(
        self, terms: Mapping[str, slice], transform: str = "km", *, robust: bool = False
    ) -> pd.DataFrame:
        """The score test of adding g(t) times each term, and then times all of them.

        `robust` takes the score's variance from the subjects' own parts, as sampling weights need.
        """
        parts, g = self._parts, self._transformed_times(transform)
        if not len(parts.x):
            raise InputError("The model has no terms, so there are no hazard ratios to test.")
        score = parts.schoenfeld() @ (g * parts.sampling[self.events])
        cross, total = self._information(g), self._information(g * g)
        variance = total - cross @ self._covariance @ cross
        if robust:
            own = (parts.score(g) - cross @ self._covariance @ parts.score()) * parts.sampling
            variance = own @ own.T
        rows = []
        for term, columns in [*terms.items(), ("GLOBAL", slice(None))]:
            # Directions with no variance, such as a category with all its events at one time, drop.
            sizes, directions = np.linalg.eigh(variance[columns, columns])
            kept = sizes > 1e-9 * self.events.size
            chisq = np.sum((score[columns] @ directions[:, kept]) ** 2 / sizes[kept])
            rows.append((unquote(term), chisq if kept.any() else np.nan, int(kept.sum())))
        table = pd.DataFrame(rows, columns=["term", "chisq", "df"])
        return table.assign(p_value=chdtrc(table["df"], table["chisq"]))

    def _information(self, factor: Floats | float) -> Floats:
        """The information with each event's part multiplied by `factor`."""
        parts = self._parts
        expected = parts.relative * parts.sampling * parts.accumulate(parts.hazard * factor)
        means = parts.means * (parts.event_weight * factor)
        return np.asarray((parts.x * expected) @ parts.x.T - means @ parts.means.T)

    def _transformed_times(self, transform: str) -> Floats:
        """g at each event, standardised. As in R, strata and weights play no part in it."""
        sample = self._hazard.sample
        g = times = sample.time[self._hazard.order][self.events]
        if transform == "km":
            curve = product_limit(sample.ones(), sample.status == self._hazard.cause)[0]
            g = 1 - curve[sample.time.searchsorted(times)]
        elif transform == "rank":
            g = (sample.time.searchsorted(times) + sample.time.searchsorted(times, "right")) / 2
        elif transform == "log":
            if times.min() == 0:
                raise InputError("transform is 'log', but an event is at time zero. Use 'km'.")
            g = np.log(times)
        return np.asarray((g - g.mean()) / g.std()) if np.ptp(g) else np.zeros_like(g)
