"""The Cox proportional hazards model."""

from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Literal, cast

from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import unquote
from survmark.data.sample import Sample
from survmark.errors import InputError, check_choice
from survmark.models.cox.competing import CompetingCause, CompetingFit
from survmark.models.cox.fitted import FittedCox
from survmark.models.cox.hazard import CauseHazard, CoxFit
from survmark.models.cox.time_effects import TimeVarying, check_time_varying
from survmark.models.cox.time_varying import VaryingHazard, learn_effects
from survmark.models.regression.encoding import Encoding
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.model import Fitter, Model
from survmark.models.regression.refusals import refuse_failed_fit


@dataclass(frozen=True)
class Cox(Model):
    """Cox regression: hazard(t) = baseline(t) * exp(M), with M linear in the terms (Cox 1972).

    A model whose one term is an outside score recalibrates that score. Under competing risks,
    each cause gets such a model, and together they give the absolute risk of the event.

    Parameters
    ----------
    formula : str
        The terms, such as `"age + log2(bili)"`.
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
    fitted_type = FittedCox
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

    @property
    def columns(self) -> tuple[str, ...]:
        return super().columns + (() if self.strata is None else (self.strata,))

    def describe(self) -> str:
        settings = [f"{self.ties.capitalize()} ties"]
        settings += [f"stratified by {self.strata}"] * (self.strata is not None)
        settings += [f"ridge penalty {self.ridge:g}"] * (self.ridge > 0)
        for term, shape in (self.time_varying or {}).items():
            if isinstance(shape, str):
                settings.append(f"the effect of {unquote(term)} varying with {shape} time")
            else:
                cuts = " and ".join(f"{cut:g}" for cut in shape)
                settings.append(f"the effect of {unquote(term)} changing after time {cuts}")
        return f"{super().describe()} ({', '.join(settings)})"

    def fit(self, cohort: Cohort) -> FittedCox:
        return cast(FittedCox, super().fit(cohort))

    def prepare(self, sample: Sample) -> "CoxFitter":
        return CoxFitter(self, sample)


class CoxFitter(Fitter):
    """Cox regression on one sample: the `hazard` of the event, and any `competing` causes."""

    def __init__(self, model: Cox, sample: Sample) -> None:
        encoding, inputs = Encoding.learn(Formula(model.formula), sample, model.strata)
        effects = None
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
        fit = _combine([self.event_fit, *(cause.fit for cause in self.competing)])
        super().__init__(model, sample, encoding, inputs, fit)

    def estimate(self, counts: Floats) -> Fit:
        fit = self.hazard.estimate(counts, self.event_fit.coefficients)[0]
        return _combine([fit, *(cause.estimate(counts) for cause in self.competing)])

    def summarise(self) -> Summary:
        summary = self.hazard.summarise(self.maximum)
        for cause in self.competing:
            summary = cause.appended_to(summary)
        return summary


def _combine(fits: list[CoxFit]) -> Fit:
    return fits[0] if len(fits) == 1 else CompetingFit.of(fits)
