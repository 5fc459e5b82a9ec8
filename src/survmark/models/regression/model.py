"""The classes that every regression model is made of.

- `Model`: the settings that a user gives, such as the formula.
- `Fitter`: a model with the design matrix of one sample, which it fits to each resample.
- `Fit`: the coefficients and baselines of a block of resamples, which predict.
- `FittedModel`: the fit to all the rows, as a user gets it.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.data.cohort import Cohort
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import unquote
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample, check_cohort
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.fitted import FittedModel
from survmark.models.regression.refusals import refuse_short_strata
from survmark.models.score import Predictor, Score


@dataclass(frozen=True)
class Model(Score):
    """A regression model not yet fitted. Its fields are plain settings."""

    formula: str
    title: ClassVar[str]
    ratio: ClassVar[str | None] = None
    """What exp(coefficient) is called, if it means anything."""
    fitted_type: ClassVar[type[FittedModel]] = FittedModel

    def __post_init__(self) -> None:
        Formula(self.formula)

    @property
    def columns(self) -> tuple[str, ...]:
        return Formula(self.formula).columns

    @property
    def name(self) -> str:
        return unquote(self.formula)

    @abstractmethod
    def prepare(self, sample: Sample) -> "Fitter": ...

    def check(self, cohort: Cohort) -> None:
        Formula(self.formula).check(cohort.data)

    def describe(self) -> str:
        return f"{self.title} on {unquote(self.formula)}"

    def fit(self, cohort: Cohort) -> FittedModel:
        """Fit to the cohort's complete rows.

        Parameters
        ----------
        cohort : Cohort
            The subjects, with every column that the formula uses.

        Returns
        -------
        FittedModel
            From `Cox` a `FittedCox`, and from `AutoCox` a `FittedAutoCox`.

        Raises
        ------
        InputError
            If a column is missing, or a term is collinear or separates the outcome.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> fitted = sm.Cox("age + log2(bili)").fit(pbc)
        >>> fitted.equation(3)
        'M = 0.0286 * age + 0.678 * log2(bili) - 2.01'
        """
        check_cohort(cohort)
        self.check(cohort)
        return self.prepare(Sample.select(cohort, self.columns)).fitted()


class Fitter(Predictor):
    """A model bound to a sample. A subclass fits all the rows, then calls this constructor."""

    refits = True
    comparable = True
    """Whether the summary has every column, chosen in advance, as tests of nested models need."""

    def __init__(
        self, model: Model, sample: Sample, encoding: Encoding, inputs: Inputs, fit: Fit
    ) -> None:
        super().__init__(fit.forecast(inputs))
        self.model, self.sample, self.encoding = model, sample, encoding
        self.inputs, self.fit = inputs, fit
        self.n_coefficients, self.strata = fit.coefficients.shape[1], inputs.stratum

    @abstractmethod
    def estimate(self, counts: Floats) -> Fit:
        """Fit to each row of `counts`."""

    @abstractmethod
    def summarise(self) -> Summary:
        """The point estimate with its covariance."""

    def refit(self, counts: Floats) -> Forecast:
        return self.estimate(counts).forecast(self.inputs)

    def gather(self, parts: Sequence[tuple[Indices, Forecast]], size: int) -> Forecast:
        """Join forecasts that each cover some resamples of a block. Any others count as failed."""
        n, apparent, failed = len(self.sample), self.apparent, np.ones(size, np.bool_)
        for members, part in parts:
            failed[members] = part.failed

        def joined(name: str, horizon: float) -> Floats:
            values = np.zeros((size, n))
            for members, part in parts:
                own = getattr(part, name)
                values[members] = own(horizon) if callable(own) else own
            return values

        risk = apparent.risk and partial(joined, "risk")
        score = partial(joined, "score") if callable(apparent.score) else joined("score", 0.0)
        if apparent.score is apparent.risk and risk:
            score = risk  # the same function, so that it is worked out once
        return Forecast(n, score, risk, apparent.cloglog and partial(joined, "cloglog"), failed)

    def check_horizons(self, horizons: Floats) -> None:
        cohort = self.sample.cohort
        refuse_short_strata(
            self.fit, self.encoding, self.inputs, horizons, cohort.time_unit, cohort.accept
        )
        self.fit.warn_of_risks(self.inputs, horizons)

    def fitted(self) -> FittedModel:
        """The point estimate as users get it."""
        return self.model.fitted_type.of(self)
