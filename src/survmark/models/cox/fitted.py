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
    """A `FittedModel` from `Cox`, with its residuals and the test of proportional hazards.

    Under competing risks, both are those of the event's own hazard.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> fitted = sm.Cox("age + log2(bili)").fit(pbc)
    >>> isinstance(fitted, sm.FittedCox)
    True
    """

    def residuals(self, kind: str = "martingale", cohort: Cohort | None = None) -> Floats:
        """Residuals as R's `survival` defines them.

        Parameters
        ----------
        kind : str, default "martingale"
            `"martingale"` and `"deviance"` are vectors. `"score"`, `"dfbeta"`, `"schoenfeld"` and
            `"scaled_schoenfeld"` have a column for each coefficient of the event.
        cohort : Cohort, optional
            The cohort that it was fitted on, which a loaded model needs.

        Returns
        -------
        ndarray
            A row for each row of the cohort, in its order. Dropped rows are NaN, and so, for the
            Schoenfeld kinds, are rows without the event.

        Raises
        ------
        InputError
            If the model was loaded and `cohort` is missing, or `cohort` is another one.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> fitted = sm.Cox("age + log2(bili)").fit(pbc)
        >>> fitted.residuals()[:3].round(2)
        array([ 0.53, -1.01,  0.79])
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
        """Score tests of proportional hazards, as R's `cox.zph`.

        Each tests whether a term's coefficients change linearly in g(t) (Grambsch and Therneau
        1994). A model with a ridge penalty is tested without it.

        Parameters
        ----------
        transform : {"km", "rank", "identity", "log"}, default "km"
            The function g. `"km"` is one minus the Kaplan-Meier curve.
        cohort : Cohort, optional
            The cohort that it was fitted on, which a loaded model needs.
        robust : bool, optional
            Whether the score's variance is a sandwich estimate. By default it is where R's test
            (`False`) does not hold its size: under sampling weights, and for five or more
            coefficients with under 30 subjects each.

        Returns
        -------
        DataFrame
            `term, chisq, df, p_value`, with the global test last.

        Raises
        ------
        InputError
            If the model was loaded and `cohort` is missing, or `cohort` is another one.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> fitted = sm.Cox("age + log2(bili)").fit(pbc)
        >>> fitted.ph_test().round(2)
                 term  chisq  df  p_value
        0         age   1.33   1     0.25
        1  log2(bili)   0.04   1     0.84
        2      GLOBAL   1.40   2     0.50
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
