"""`Model`, the base of the regression models that users write: from settings to a fitted model."""

from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np

from survmark.data.cohort import Cohort
from survmark.data.early_risk_sets import warn_of_thin_risk_sets
from survmark.data.sample import Sample, check_cohort
from survmark.errors import InputError
from survmark.models.regression.fitted import FittedModel
from survmark.models.regression.fitter import Fitter, Settings
from survmark.models.score import gaps_of, imputable_columns, time_scale_of
from survmark.options import Impute, Seed, make_seed


@dataclass(frozen=True)
class Model(Settings):
    """A regression model not yet fitted. Its fields are plain settings."""

    fitted_type: ClassVar[type[FittedModel]] = FittedModel

    def fit(
        self, cohort: Cohort, *, impute: bool | Impute = False, rng: Seed = None
    ) -> FittedModel:
        """Fit to the cohort's complete rows, or with `impute` to all that have an outcome.

        Parameters
        ----------
        cohort : Cohort
            The subjects, with every column that the formula uses.
        impute : bool or Impute, default False
            Impute the gaps several times, and pool the fits. The model then also predicts for a
            subject with gaps.
        rng : int or numpy.random.Generator, optional
            With `impute`, the seed; by default a fresh one. Without, `LassoCox` takes it as `seed`.

        Returns
        -------
        FittedModel
            From `Cox` a `FittedCox`, and likewise from `AutoCox` and `LassoCox`.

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
        panel, model = self.check(cohort), self.spelled_for(cohort)
        arrays = {} if panel is None else {"the markers": panel}
        settings, limits = Impute.of(impute), cohort.beyond_limit == "impute"
        if settings is None and not limits:
            if rng is not None:
                raise InputError("rng applies only with impute. Leave it out.")
            sample = Sample.select(cohort, model.columns, arrays)
            if time_scale_of(model) is None:
                warn_of_thin_risk_sets(sample, (np.inf, np.inf))
            return fitted_from(model.prepare(sample))
        if settings and not settings.outcome:
            raise InputError(
                "Impute(outcome=False) says how to judge a model, but a fit always imputes with "
                "the outcome, and always predicts without it. Leave it out."
            )
        imputable = imputable_columns(cohort, [model], settings)
        sample = Sample.select(
            cohort, model.columns, arrays, for_resampling=True,
            keep_gaps=imputable if settings else (), imputing=imputable,
        )  # fmt: skip
        if gaps := gaps_of(model, sample):
            model.refuse_imputation(gaps)
            fitter = model.prepare_imputed(sample, settings or Impute(), make_seed(rng))
        else:
            fitter = model.prepare(sample)
        return fitted_from(fitter).filling_gaps() if settings else fitted_from(fitter)


def fitted_from(fitter: Fitter) -> FittedModel:
    """The fitter's point estimate as users get it."""
    return cast(Model, fitter.given).fitted_type.of(fitter)
