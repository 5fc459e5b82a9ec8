"""Fine and Gray's model for the cumulative incidence of one cause."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from survmark.arrays import Floats
from survmark.data.formulas.formula import Formula
from survmark.data.sample import Sample
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.cox_residuals import CoxResiduals
from survmark.kernels.kaplan_meier import product_limit
from survmark.models.cox.hazard import CauseHazard, CoxFit
from survmark.models.cox.influence import CauseErrors, uncertainty
from survmark.models.imputation.imputation import fit_imputed
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Summary
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import Model
from survmark.models.regression.refusals import refuse_failed_fit
from survmark.models.regression.uncertainty import Errors
from survmark.options import Impute


@dataclass(frozen=True)
class FineGray(Model):
    """Proportional subdistribution hazards: risk(t) = 1 - S0(t) ^ exp(M) (Fine and Gray 1999).

    A subject with a competing event at V stays at risk with the weight G(t-) / G(V-), where G is
    the Kaplan-Meier curve of censoring, so censoring must not depend on the terms. Ties follow
    Breslow, and the variance is a sandwich that allows for G being estimated.

    Parameters
    ----------
    formula : str
        The terms, such as `"age + log2(bili)"`.

    Examples
    --------
    Death, with transplant as a competing event:

    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=2, competing_values=1)
    >>> sm.FineGray("age + log2(bili)").fit(pbc).table()[["term", "estimate"]].round(2)
             term  estimate
    0         age      0.05
    1  log2(bili)      0.66
    """

    takes_offsets = True
    title = "Fine-Gray regression"
    ratio = "subdistribution hazard ratio"

    def prepare(self, sample: Sample) -> "FineGrayFitter":
        return self.prepare_encoded(sample, *Encoding.learn(Formula(self.formula), sample))

    def refuse_imputation(self, columns: Sequence[str]) -> None:
        """It takes imputed values."""

    def prepare_encoded(
        self, sample: Sample, encoding: Encoding, inputs: Inputs
    ) -> "FineGrayFitter":
        return FineGrayFitter(self, sample, encoding, inputs)

    def prepare_imputed(self, sample: Sample, settings: Impute, seed: int) -> Fitter:
        return fit_imputed(self, sample, settings, seed)


class FineGrayFitter(Fitter):
    """Fine-Gray regression on one sample."""

    def __init__(self, model: FineGray, sample: Sample, encoding: Encoding, inputs: Inputs) -> None:
        self.hazard = SubdistributionHazard(sample, encoding, inputs)
        fit, self._maximum = self.hazard.estimate(sample.ones())
        refuse_failed_fit(self._maximum, self.hazard.terms, inputs.x)
        super().__init__(model, sample, encoding, inputs, fit)

    def estimate(self, counts: Floats) -> CoxFit:
        return self.hazard.refit(counts, self._maximum)

    def estimate_on(self, counts: Floats, x: Floats) -> CoxFit:
        return self.hazard.on(x).estimate(counts, self.fit.coefficients)[0]

    def summarise(self) -> Summary:
        return self.hazard.summarise(self._maximum)

    def errors(self) -> Errors:
        return partial(uncertainty, [CauseErrors(self.hazard, cast(CoxFit, self.fit))])


class SubdistributionHazard(CauseHazard):
    """The hazard of the event among all who have not had it."""

    def __init__(self, sample: Sample, encoding: Encoding, inputs: Inputs) -> None:
        super().__init__(sample, encoding, inputs, efron=False)
        new = np.r_[True, sample.time[1:] != sample.time[:-1]]
        self._moment, self._starts = np.cumsum(new) - 1, np.flatnonzero(new)
        # As in R's crr, an event is still at risk of censoring at its own time: reverse each tie.
        self._tie_start = self._starts[self._moment]
        tie_end = np.r_[self._starts[1:], len(sample)][self._moment]
        self._reversed = self._tie_start + tie_end - 1 - np.arange(len(sample))
        self.likelihood = self.weighted_by(sample.ones())

    def weighted_by(self, counts: Floats) -> PartialLikelihood:
        status, weights = self.sample.status, counts * self.sample.sampling
        curve = product_limit(weights.take(self._reversed, axis=1), status[self._reversed] == 0)
        uncensored = curve.take(self._tie_start, axis=1)
        # After a competing event at V, the weight at t is G(t-) / G(V-). The kernel takes
        # 1 / G(V-) as `competing_ipcw`, and G(t-) as `uncensored`.
        inverse = np.zeros_like(uncensored)
        np.divide(1.0, uncensored, out=inverse, where=(status > 1) & (counts > 0))
        return replace(super().weighted_by(counts), competing_ipcw=inverse, uncensored=uncensored)

    @property
    def robust(self) -> bool:
        return True

    def scores(self, estimate: Floats) -> Floats:
        """Fine and Gray's eta + psi. Psi integrates q / (number at risk) over censoring."""
        likelihood, weights = self.likelihood, self.sample.sampling
        residuals = CoxResiduals(likelihood, estimate)
        censored = self.sample.status == 0

        def by_moment(values: Floats) -> Floats:
            return np.asarray(np.add.reduceat(values, self._starts))

        def before(values: Floats) -> Floats:
            return np.append(0.0, np.cumsum(by_moment(values))[:-1])

        def onward(values: Floats) -> Floats:
            return np.cumsum(by_moment(values)[::-1])[::-1]

        competing_weight = weights * residuals.relative * likelihood.competing_ipcw[0]
        steps, mean = np.zeros((2, len(weights)))
        steps[residuals.events] = residuals.hazard * likelihood.uncensored[0, residuals.events]
        at_risk, competing_total, all_steps = (
            onward(weights),
            before(competing_weight),
            onward(steps),
        )
        censoring_hazard = by_moment(weights * censored) / at_risk
        scores = residuals.score()
        for score, column, means in zip(scores, residuals.x, residuals.means, strict=True):
            mean[residuals.events] = means
            q = (
                before(competing_weight * column) * all_steps
                - competing_total * onward(steps * mean)
            ) / at_risk
            score += censored * q[self._moment] - np.cumsum(q * censoring_hazard)[self._moment]
        return np.asarray(scores * weights)
