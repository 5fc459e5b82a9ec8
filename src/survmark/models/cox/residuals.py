"""Residuals of a Cox fit in the caller's units, and score tests made from them."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from survmark.arrays import Floats
from survmark.data.formulas.tokens import unquote
from survmark.errors import InputError
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.cox_residuals import CoxResiduals
from survmark.kernels.life_table import LifeTable
from survmark.kernels.risk_sets import risk_sets
from survmark.models.cox.hazard import CauseHazard, CoxFit, time_order
from survmark.models.cox.time_varying import VaryingFit

KINDS = ("martingale", "deviance", "score", "dfbeta", "schoenfeld", "scaled_schoenfeld")
TRANSFORMS = ("km", "rank", "identity", "log")
_EVENTS_PER_COEFFICIENT = 5
NO_UNPENALISED_FIT = (
    "Proportional hazards are not tested. Shrinkage alone can fail that test, so it needs the "
    f"model without its ridge penalty: a finite fit, with {_EVENTS_PER_COEFFICIENT} events for "
    "each coefficient."
)
_FEW_COEFFICIENTS, _SUBJECTS_PER_COEFFICIENT = 4, 30


class Residuals:
    """The residuals of one cause's fit, with subjects in the order of its likelihood."""

    def __init__(self, hazard: CauseHazard, fit: CoxFit) -> None:
        if isinstance(fit, VaryingFit):
            raise InputError(
                "Residuals and diagnostics are for constant effects, but this model has "
                "time_varying. Use them on the model without it; table() tests each time-varying "
                "coefficient."
            )
        self._hazard, self._fit, self._coefficients = hazard, fit, fit.coefficients[0, hazard.free]
        self._parts = parts = self._parts_of(hazard.likelihood)
        self.events = parts.events
        penalty = hazard.penalty * np.eye(len(parts.x))
        self._covariance = np.linalg.inv(_information(parts, 1.0) + penalty)

    @property
    def needs_robust(self) -> bool:
        """Whether the usual test of proportional hazards would not hold its size.

        That is so under weights or clusters, and where many coefficients overfit a small cohort.
        """
        sample, width = self._hazard.sample, self._coefficients.size
        crowded = width > _FEW_COEFFICIENTS and len(sample) < _SUBJECTS_PER_COEFFICIENT * width
        return sample.weighted or sample.cluster is not None or crowded

    def of_kind(self, kind: str) -> Floats:
        """(n,) or (p, n); the Schoenfeld kinds are NaN for subjects without the event."""
        parts, spread = self._parts, self._hazard.spread[self._hazard.free, None]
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

        `robust` takes the score's variance from the subjects' own parts.
        A penalised model is tested without its penalty, and if that cannot be, the tests are NaN.
        """
        parts, g = self._parts, self._transformed_times(transform)
        if not len(parts.x):
            raise InputError("The model has no terms, so there are no hazard ratios to test.")
        if self._hazard.penalty:
            if plain := self._unpenalised():
                return plain.ph_test(terms, transform, robust=robust)
            names = [*map(unquote, terms), "GLOBAL"]
            return pd.DataFrame({"term": names, "chisq": np.nan, "df": 0, "p_value": np.nan})
        score = parts.schoenfeld() @ (g * parts.sampling[self.events])
        cross, total = _information(parts, g), _information(parts, g * g)
        variance = total - cross @ self._covariance @ cross
        if robust:
            variance = self._sandwich(parts.score(g) - cross @ self._covariance @ parts.score())
        test = self._robust_chi_squared if robust else self._chi_squared
        rows = [
            (unquote(term), *test(score[columns], variance[columns, columns]))
            for term, columns in [*terms.items(), ("GLOBAL", slice(None))]
        ]
        table = pd.DataFrame(rows, columns=["term", "chisq", "df"])
        return table.assign(p_value=chdtrc(table["df"], table["chisq"]))

    def robust_test_of_adding(self, added: Floats) -> tuple[float, int]:
        """The robust score statistic of further standardised columns, and its df."""
        base, width = self._hazard.likelihood, len(self._coefficients)
        likelihood = replace(base, x=np.concatenate([base.x, added[None]], axis=1))
        parts = self._parts_of(likelihood)
        scores, cross = parts.score(), _information(parts, 1.0)[width:, :width]
        own = scores[width:] - cross @ self._covariance @ scores[:width]
        return self._robust_chi_squared(own @ parts.sampling, self._sandwich(own))

    def _parts_of(self, likelihood: PartialLikelihood) -> CoxResiduals:
        """At the fit, with no effect of any further columns. Offsets get no residuals."""
        further = 0, likelihood.x.shape[1] - self._hazard.free.size
        parts = CoxResiduals(likelihood, np.pad(self._fit.coefficients[0], further))
        if not (free := np.pad(self._hazard.free, further, constant_values=True)).all():
            parts.x, parts.means = parts.x[free], parts.means[free]
        return parts

    def _unpenalised(self) -> "Residuals | None":
        if self.events.size < _EVENTS_PER_COEFFICIENT * self._coefficients.size:
            return None
        hazard = copy(self._hazard)
        hazard.penalty = 0.0
        fit, maximum = hazard.estimate(hazard.sample.ones())
        return Residuals(hazard, fit) if maximum.regular[0] else None

    def _chi_squared(self, score: Floats, variance: Floats) -> tuple[float, int]:
        # Directions with no variance, such as a category with all its events at one time, drop.
        sizes, directions = np.linalg.eigh(variance)
        kept = sizes > 1e-9 * self.events.size
        chisq = np.sum((score @ directions[:, kept]) ** 2 / sizes[kept])
        return float(chisq) if kept.any() else np.nan, int(kept.sum())

    def _robust_chi_squared(self, score: Floats, variance: Floats) -> tuple[float, int]:
        statistic, df = self._chi_squared(score, variance)
        clusters = self._hazard.clusters
        return clusters.score_statistic(statistic, df) if clusters else statistic, df

    def _sandwich(self, own: Floats) -> Floats:
        """The variance of a weighted sum of the subjects' `own` scores, (k, n).

        The fit is drawn towards a subject by its leverage, which shrinks that subject's score.
        Dividing by one less the leverage undoes that, as a jackknife would.
        """
        own = own * (self._parts.sampling / (1 - self._leverage))
        if clusters := self._hazard.clusters:
            own = clusters.sums(own)
        return np.asarray(own @ own.T)

    @cached_property
    def _leverage(self) -> Floats:
        return self._parts.leverage(np.asarray(self._covariance, np.float64))

    def _transformed_times(self, transform: str) -> Floats:
        """g at each event, standardised. As in R, strata and weights play no part in it."""
        g = times = self._hazard.time[self.events]
        if transform == "km":
            g = 1 - _survival_before(self._hazard, times)
        elif transform == "rank":
            everyone = np.sort(self._hazard.time)
            g = (everyone.searchsorted(times) + everyone.searchsorted(times, "right")) / 2
        elif transform == "log":
            if times.min() == 0:
                raise InputError("transform is 'log', but an event is at time zero. Use 'km'.")
            g = np.log(times)
        return np.asarray((g - g.mean()) / g.std()) if np.ptp(g) else np.zeros_like(g)


def _survival_before(hazard: CauseHazard, times: Floats) -> Floats:
    """Kaplan-Meier's curve. It passes over a risk set that all fail: others may enter later."""
    status = hazard.sample.status[hazard.order]
    order = time_order(hazard.time, status)
    time, hit = hazard.time[order], status[order] == hazard.cause
    sets = risk_sets(time, hit, entry=None if hazard.entry is None else hazard.entry[order])
    table = LifeTable.of(sets, hazard.sample.ones(), hit)
    table = table._replace(events=table.events * (table.events < table.at_risk))
    return np.asarray(table.survival()[0, time[sets.begin].searchsorted(times)])


def _information(parts: CoxResiduals, factor: Floats | float) -> Floats:
    """The information with each event's part multiplied by `factor`."""
    expected = parts.relative * parts.sampling * parts.accumulate(parts.hazard * factor)
    means = parts.means * (parts.event_weight * factor)
    return np.asarray((parts.x * expected) @ parts.x.T - means @ parts.means.T)
