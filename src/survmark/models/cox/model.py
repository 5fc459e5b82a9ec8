"""The Cox proportional hazards model, with its residuals and the test of that assumption."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property, partial
from numbers import Real
from typing import Literal, cast

import numpy as np
import pandas as pd

from survmark.arrays import Floats
from survmark.data.ages import AgeScale
from survmark.data.cohort import Cohort
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import quote, unquote
from survmark.data.sample import Sample, check_cohort
from survmark.errors import InputError, check_choice, collect_warnings, warn
from survmark.models.cox.age import AgeCoarsening, AgeFit, event_counts
from survmark.models.cox.competing import FALLBACK_RIDGE, CompetingCause, CompetingFit, combined
from survmark.models.cox.hazard import CauseHazard, CoxFit
from survmark.models.cox.influence import CauseErrors, uncertainty
from survmark.models.cox.residuals import KINDS, NO_UNPENALISED_FIT, TRANSFORMS, Residuals
from survmark.models.cox.time_effects import TimeVarying, check_time_varying
from survmark.models.cox.time_varying import VaryingFit, VaryingHazard, learn_effects
from survmark.models.cox.until import Until, check_time
from survmark.models.imputation.imputation import fit_imputed
from survmark.models.regression.coarsening import Coarsening, EventCounts
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.fitted import FittedModel
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import Model
from survmark.models.regression.printing import weighted_sum
from survmark.models.regression.refusals import refuse_failed_fit
from survmark.models.regression.uncertainty import Errors
from survmark.options import Impute, Seed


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
        table = residuals.ph_test(fitter.encoding.design.estimated_terms, transform, robust=robust)
        if fitter.hazard.penalty and not table["df"].any():
            warn(NO_UNPENALISED_FIT)
        return table

    def equation(self, digits: int = 6) -> str:
        fits = self.fit.causes if isinstance(self.fit, CompetingFit | AgeFit) else (self.fit,)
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
        if self.summary.pooling is not None:
            raise InputError(
                "The model was fitted with impute, and values that were imputed under a model "
                "cannot check it. Check it on the complete rows: model.model.fit(cohort)."
            )
        if cohort is None:
            if self.fitter is None:
                raise InputError(
                    "A loaded model holds no patient rows, which residuals and diagnostics need. "
                    "Give the cohort that it was fitted on, as cohort=."
                )
            return cast("CoxFitter", self.fitter)
        check_cohort(cohort)
        self.check(cohort)
        cohort = self.recoded(cohort)
        sample = Sample.select(cohort, self.model.columns)
        if cohort.fingerprint(self.model.columns) != self.fingerprint:
            raise InputError(
                "cohort is not the one that the model was fitted on, which residuals and "
                "diagnostics need. To check the same terms here, fit them: model.model.fit(cohort)."
            )
        with collect_warnings(quiet=True):  # they were raised when it was first fitted
            return cast("CoxFitter", self.model.prepare(sample))

    @cached_property
    def _event_counts(self) -> tuple[EventCounts, ...] | None:
        if self.encoding.age is None or self.fitter is None:
            return super()._event_counts
        fitter = cast("CoxFitter", next(iter(self.fitter.completed), self.fitter))
        hazards = [fitter.hazard, *(cause.hazard for cause in fitter.competing)]
        return event_counts(hazards, self.encoding.age)

    @cached_property
    def _coarsening(self) -> Coarsening:
        if self.encoding.age is None:
            return super()._coarsening
        fit, end = cast(AgeFit, self.fit), self.origin.shareable_follow_up
        return AgeCoarsening(fit, self._event_counts, end, self.encoding.age)


@dataclass(frozen=True)
class Cox(Model):
    """Cox regression: hazard(t) = baseline(t) * exp(M), with M linear in the terms (Cox 1972).

    A model whose one term is an outside score recalibrates that score. Under competing risks,
    each cause gets such a model, and together they give the absolute risk of the event.

    Parameters
    ----------
    formula : str
        The terms, such as `"age + log2(bili)"`. The coefficient of `offset(x)` is held at 1.
    ties : {"efron", "breslow"}, default "efron"
        How tied event times enter the likelihood and the baseline hazard.
    strata : str, optional
        A column whose levels each get their own baseline hazard.
    ridge : float, default 0
        Takes `ridge / 2` times the sum of squared coefficients, each per standard deviation of its
        column, from the log-likelihood.
    time_varying : dict, optional
        Terms whose effect changes with time. `"linear"`, `"log"` or `"sqrt"` adds the term times
        that function of time; cut points give it a coefficient in each interval. For example,
        `{"log2(bili)": "log", "age": [365, 1000]}`.
    until : float or str, optional
        Fit on follow-up up to this time, such as `1826` or `"5y"`, so that later effects do not
        dilute the score for that horizon. The model has no later risks.
    time_scale : str, optional
        A column of ages at baseline, in years. The baseline hazard then runs on age, and each
        subject is at risk only from that age on. Horizons and `until` still count from baseline.
        The cohort needs a `time_unit`.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> sm.Cox("age + log2(bili)").fit(pbc).table()[["term", "estimate"]].round(2)
             term  estimate
    0         age      0.03
    1  log2(bili)      0.68
    """

    _: KW_ONLY
    ties: Literal["efron", "breslow"] = "efron"
    strata: str | None = None
    ridge: float = 0.0
    time_varying: TimeVarying | None = field(default=None, hash=False)
    until: float | str | None = None
    time_scale: str | None = None
    fitted_type = FittedCox
    takes_offsets = takes_entry = True
    title = "Cox regression"
    ratio = "hazard ratio"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("ties", self.ties, ("efron", "breslow"))
        if not isinstance(self.strata, str | None):
            raise InputError(
                f"strata is {self.strata!r}, but must be the name of one column. To stratify by "
                "several, join them into one."
            )
        if isinstance(self.ridge, bool) or not (
            isinstance(self.ridge, Real) and 0 <= self.ridge < 1e12
        ):
            raise InputError(f"ridge is {self.ridge!r}, but must be a number from 0 to 1e12.")
        shapes = check_time_varying(self.time_varying, Formula(self.formula))
        vars(self).update(ridge=float(self.ridge), time_varying=shapes)
        if self.until is not None:
            vars(self).update(until=check_time("until", self.until))
        if self.time_scale is not None:
            self._check_time_scale(self.time_scale)

    def _check_time_scale(self, age: object) -> None:
        if not isinstance(age, str):
            raise InputError(f"time_scale is {age!r}, but must name a column of ages in years.")
        formula = Formula(self.formula)
        for term, factors in zip(formula.terms, formula.factors, strict=True):
            if {name for factor in factors for name in factor.columns} == {age}:
                raise InputError(
                    f"The formula has the term {unquote(term)}, but {age!r} is the time_scale, so "
                    "the baseline hazard already allows for it, in any shape. Remove the term. "
                    "For age alone, the formula is '1'."
                )
        if self.time_varying is not None:
            raise InputError(
                "time_varying does not work with time_scale. For an effect that differs with age, "
                f"add its interaction with age at baseline, as in x + x:{quote(age)}."
            )

    @property
    def columns(self) -> tuple[str, ...]:
        others = (name for name in (self.strata, self.time_scale) if name is not None)
        return super().columns + tuple(others)

    def describe(self) -> str:
        settings = [f"{self.ties.capitalize()} ties"]
        settings += [f"stratified by {self.strata}"] * (self.strata is not None)
        settings += [f"ridge penalty {self.ridge:g}"] * (self.ridge > 0)
        settings += [f"with {self.time_scale} as the time scale"] * (self.time_scale is not None)
        if self.until is not None:
            settings.append(f"on follow-up up to {Until('until', self.until)}")
        for term, shape in (self.time_varying or {}).items():
            if isinstance(shape, str):
                settings.append(f"the effect of {unquote(term)} varying with {shape} time")
            else:
                cuts = " and ".join(f"{cut:g}" for cut in shape)
                settings.append(f"the effect of {unquote(term)} changing after time {cuts}")
        return f"{super().describe()} ({', '.join(settings)})"

    def fit(self, cohort: Cohort, *, impute: bool | Impute = False, rng: Seed = None) -> FittedCox:
        return cast(FittedCox, super().fit(cohort, impute=impute, rng=rng))

    def check_horizons(self, horizons: Floats, time_unit: str | None) -> None:
        if self.until is not None:
            Until("until", self.until).refuse_later(horizons, time_unit)

    def prepare(self, sample: Sample) -> "CoxFitter":
        return CoxFitter(self, sample)

    def refuse_imputation(self, columns: Sequence[str]) -> None:
        if self.time_varying is not None:
            super().refuse_imputation(columns)

    def prepare_encoded(self, sample: Sample, encoding: Encoding, inputs: Inputs) -> "CoxFitter":
        return CoxFitter(self, sample, (encoding, inputs))

    def prepare_imputed(self, sample: Sample, settings: Impute, seed: int) -> Fitter:
        return fit_imputed(self, sample, settings, seed)


class CoxFitter(Fitter):
    """Cox regression on one sample: the `hazard` of the event, and any `competing` causes.

    Under `until`, its `sample` is censored then.
    """

    def __init__(
        self, model: Cox, sample: Sample, encoded: tuple[Encoding, Inputs] | None = None
    ) -> None:
        if model.until is not None:
            sample = Until("until", model.until).censor(sample)
        encoding, inputs = encoded or Encoding.learn(Formula(model.formula), sample, model.strata)
        if model.time_scale is not None:
            encoding = replace(encoding, age=AgeScale.of(model.time_scale, sample))
            inputs = replace(inputs, age=encoding.age_of(sample.cohort.data, sample.rows))
        self._on_age, effects = model.time_scale is not None, None
        if model.time_varying is not None:
            effects = learn_effects(model.time_varying, encoding, sample)

        def hazard_of(cause: int) -> CauseHazard:
            given, efron = (sample, encoding, inputs, cause), model.ties == "efron"
            if effects is None:
                return CauseHazard(*given, efron=efron, ridge=model.ridge)
            return VaryingHazard(*given, effects, efron=efron, ridge=model.ridge)

        self.flexible = model.ridge > 0
        self.hazard = hazard_of(1)
        self.event_fit, self.maximum = self.hazard.estimate(sample.ones())
        refuse_failed_fit(self.maximum, self.hazard.terms, inputs.x)
        causes = [k for k in range(2, sample.status.max() + 1) if (sample.status == k).any()]
        self.competing = [CompetingCause(hazard_of(cause)) for cause in causes]
        fit = self._joined([self.event_fit, *(c.fit for c in self.competing)], sample.ones())
        super().__init__(model, sample, encoding, inputs, fit)

    def estimate(self, counts: Floats) -> Fit:
        fit = self.hazard.refit(counts, self.maximum)
        return self._joined([fit, *(cause.estimate(counts) for cause in self.competing)], counts)

    def estimate_on(self, counts: Floats, x: Floats) -> Fit:
        fit = self.hazard.on(x).estimate(counts, self.event_fit.coefficients)[0]
        return self._joined([fit, *(cause.estimate(counts, x) for cause in self.competing)], counts)

    def summarise(self) -> Summary:
        summary = self.hazard.summarise(self.maximum)
        for cause in self.competing:
            summary = cause.appended_to(summary)
        return summary

    def errors(self) -> Errors:
        causes = [CauseErrors(self.hazard, self.event_fit)]
        for own in self.competing:  # an infinite coefficient gets a finite variance
            penalty = own.hazard.penalty if own.maximum.regular[0] else FALLBACK_RIDGE
            causes.append(CauseErrors(own.hazard, own.fit, penalty))
        return partial(uncertainty, causes)

    def _joined(self, causes: list[CoxFit], counts: Floats) -> Fit:
        fit = combined(causes)
        return AgeFit.of(fit, self.hazard, counts) if self._on_age else fit
