"""A fitted Cox model: its residuals, and the test of proportional hazards."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd

from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.data.sample import Sample, check_cohort
from survmark.errors import InputError, check_choice, collect_warnings, warn
from survmark.models.cox.competing import CompetingFit
from survmark.models.cox.residuals import KINDS, NO_UNPENALISED_FIT, TRANSFORMS, Residuals
from survmark.models.cox.time_varying import VaryingFit
from survmark.models.regression.fitted import FittedModel
from survmark.models.regression.printing import weighted_sum

if TYPE_CHECKING:
    from survmark.models.cox.model import CoxFitter


@dataclass(frozen=True, eq=False, repr=False)
class FittedCox(FittedModel):
    """A fitted Cox model. Under competing risks, residuals are those of the event's hazard."""

    def residuals(self, kind: str = "martingale", cohort: Cohort | None = None) -> Floats:
        """Residuals as R's `survival` defines them, with a row for each row of the cohort.

        `"martingale"` and `"deviance"` are vectors. `"score"`, `"dfbeta"`, `"schoenfeld"` and
        `"scaled_schoenfeld"` have a column for each coefficient of the event. Dropped rows are NaN,
        and so, for the Schoenfeld kinds, are rows without the event.

        Args:
            kind: One of those six.
            cohort: The fitting cohort, which a loaded model needs.
        """
        check_choice("kind", kind, KINDS)
        fitter = self.bound_to(cohort)
        values = Residuals(fitter.hazard, fitter.event_fit).of_kind(kind)
        result = np.full((len(fitter.sample.cohort), *values.shape[:-1]), np.nan)
        result[fitter.sample.rows[fitter.hazard.order]] = values.T
        return result

    def ph_test(
        self, transform: str = "km", cohort: Cohort | None = None, *, robust: bool | None = None
    ) -> pd.DataFrame:
        """Score tests of proportional hazards: `term, chisq, df, p_value`, the global test last.

        Each tests whether a term's coefficients change linearly in g(t) (Grambsch and Therneau
        1994), as R's `cox.zph` does. A model with a ridge penalty is tested without it.

        Args:
            transform: g: `"km"` (one minus Kaplan-Meier), `"rank"`, `"identity"` or `"log"`.
            cohort: The fitting cohort, which a loaded model needs.
            robust: Whether the score's variance is a sandwich estimate. By default it is where
                R's test (`False`) does not hold its size: under sampling weights, and for five or
                more coefficients with under 30 subjects each.
        """
        check_choice("transform", transform, TRANSFORMS)
        if not isinstance(robust, bool | None):
            raise InputError(f"robust is {robust!r}, but must be True, False or None.")
        fitter = self.bound_to(cohort)
        residuals = Residuals(fitter.hazard, fitter.event_fit)
        robust = residuals.needs_robust if robust is None else robust
        table = residuals.ph_test(fitter.encoding.design.terms, transform, robust=robust)
        if fitter.hazard.penalty and not table["df"].any():
            warn(NO_UNPENALISED_FIT)
        return table

    def equation(self, digits: int = 6) -> str:
        fits = self.fit.causes if isinstance(self.fit, CompetingFit) else (self.fit,)
        event, *others = (
            fit.equation(self.encoding, digits)
            if isinstance(fit, VaryingFit)
            else f"M = {weighted_sum(self.encoding, fit.coefficients[0], digits)}"
            for fit in fits
        )
        lines = [f"For competing cause {k}: {text}" for k, text in enumerate(others, 1)]
        return "\n".join([event, *lines])

    def bound_to(self, cohort: Cohort | None) -> "CoxFitter":
        """The model with its fitting rows: those in memory, or else those of `cohort`."""
        if cohort is None:
            if self.fitter is None:
                raise InputError(
                    "A loaded model holds no patient rows, which residuals and diagnostics need. "
                    "Give the cohort that it was fitted on, as cohort=."
                )
            return cast("CoxFitter", self.fitter)
        check_cohort(cohort)
        self.check(cohort)
        sample = Sample.select(cohort, self.model.columns)
        if cohort.fingerprint(self.model.columns) != self.fingerprint:
            raise InputError(
                "cohort is not the one that the model was fitted on, which residuals and "
                "diagnostics need. To check the same terms here, fit them: model.model.fit(cohort)."
            )
        with collect_warnings(quiet=True):  # they were raised when it was first fitted
            return cast("CoxFitter", self.model.prepare(sample))
