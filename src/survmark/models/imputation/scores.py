"""Scores whose columns have gaps, as predictors over a block of completed data sets."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from survmark.arrays import Floats
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample
from survmark.errors import collect_warnings
from survmark.kernels.imputation import gram_matrices
from survmark.models.imputation.pooling import rubin
from survmark.models.imputation.variables import Columns, Imputed
from survmark.models.published import AppliedEquation
from survmark.models.regression.encoding import Encoding, Inputs, fill_with_means
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.fitted import HeldFixed
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import Model
from survmark.models.score import Predictor


class WithGaps(Predictor, ABC):
    """A score that reads imputed values. Its `apparent` has a row for each imputation."""

    sample: Sample
    _columns: Columns
    _as_in_practice: bool

    def forecaster(
        self, counts: Floats, chains: Sequence[Imputed]
    ) -> Callable[[Imputed], Forecast]:
        """Fit to each block of data sets, and pool. The result predicts for any such block.

        As in practice, a prediction does not use imputed values, which know the outcome: each gap
        gets its mean given the subject's other values.
        """
        xs = {id(imputed): self._columns.values(imputed) for imputed in chains}
        predict = self._fit(counts, list(xs.values()))
        if self._as_in_practice:
            filled = predict(self._filled(counts * self.sample.sampling, xs[id(chains[0])]))
            return lambda _: filled
        return lambda one: predict(xs[id(one)] if id(one) in xs else self._columns.values(one))

    @abstractmethod
    def _fit(self, counts: Floats, xs: Sequence[Floats]) -> Callable[[Floats], Forecast]:
        """Fit to each of the columns `xs`, (B, p, n), and give the forecast for any such."""

    def _filled(self, weights: Floats, x: Floats) -> Floats:
        total = weights.sum(axis=1)[:, None, None]
        mean = (x * weights[:, None]).sum(axis=2, keepdims=True) / total
        covariance = gram_matrices(x - mean, weights) / total
        return np.asarray(mean + fill_with_means(x - mean, self._columns.lacking(), covariance))

    def _bind(self, sample: Sample, columns: Columns, as_in_practice: bool) -> None:
        self.sample, self._columns, self._as_in_practice = sample, columns, as_in_practice

    def _forecast_of(self, imputed: Imputed) -> Forecast:
        return self.forecaster(np.ones(next(iter(imputed.values())).shape), [imputed])(imputed)


class ImputedFitter(WithGaps, Fitter):
    """A model fitted to each imputation. Its `fit` and its summary are the pooled ones."""

    def __init__(
        self,
        model: Model,
        sample: Sample,
        encoding: Encoding,
        stratum: Inputs,
        columns: Columns,
        imputed: Imputed,
        *,
        as_in_practice: bool,
    ) -> None:
        self._bind(sample, columns, as_in_practice)
        x = columns.values(imputed)
        inputs = [replace(stratum, x=own) for own in x]
        first = model.prepare_encoded(sample, encoding, inputs[0])
        with collect_warnings(quiet=True):  # the first has raised them
            others = [model.prepare_encoded(sample, encoding, own) for own in inputs[1:]]
        self.completed = [first, *others]
        fit = first.fit.mean_of([one.fit for one in self.completed])
        Fitter.__init__(self, model, first.sample, first.encoding, first.inputs, fit)
        self.flexible, self.apparent = first.flexible, self._forecast_of(imputed)
        self.n_coefficients, self.largest_block = first.n_coefficients, first.largest_block
        self.comparable, self.tunes = first.comparable, first.tunes

    @property
    def regression(self) -> Fitter:
        return with_imputations([one.regression for one in self.completed])

    def estimate(self, counts: Floats) -> Fit:
        raise NotImplementedError("a resample needs its own imputation: see `forecaster`")

    def summarise(self) -> Summary:
        return rubin([one.summarise() for one in self.completed], self.sample.n_events())

    def _fit(self, counts: Floats, xs: Sequence[Floats]) -> Callable[[Floats], Forecast]:
        fits = [self.completed[0].estimate_on(counts, x) for x in xs]
        fit = fits[0].mean_of(fits)
        return lambda x: fit.forecast(replace(self.inputs, x=x))


def with_imputations(fitters: Sequence[Fitter]) -> Fitter:
    """The first imputation's fitter, with all of them as `completed`, for tests of nesting."""
    first = copy(fitters[0])
    first.completed = fitters
    return first


class ImputedHeldFixed(WithGaps, HeldFixed):
    """A model that was fitted elsewhere, on a validation sample with gaps."""

    def __init__(
        self, held: HeldFixed, sample: Sample, inputs: Inputs, columns: Columns, imputed: Imputed,
        *, as_in_practice: bool,
    ) -> None:  # fmt: skip
        self._bind(sample, columns, as_in_practice)
        first = {variable: codes[:1] for variable, codes in imputed.items()}
        inputs = replace(inputs, x=columns.values(first)[0])
        HeldFixed.__init__(self, held.fitted, inputs, sample.cohort.accept)
        self.apparent = self._forecast_of(imputed)

    def _fit(self, counts: Floats, xs: Sequence[Floats]) -> Callable[[Floats], Forecast]:
        def predict(x: Floats) -> Forecast:
            parts = [self.fitted.fit.forecast(replace(self.inputs, x=own)) for own in x]
            return Forecast.stacked(parts, len(self.sample))

        return predict

    def _filled(self, weights: Floats, x: Floats) -> Floats:
        """By the model's own rule, if it has one."""
        if (own := self.fitted.encoding.covariance) is None or len(own) < x.shape[1]:
            return super()._filled(weights, x)
        return fill_with_means(x, self._columns.lacking(), own[None])


class ImputedEquation(WithGaps, AppliedEquation):
    """A published score, on a sample with gaps."""

    def __init__(
        self, known: AppliedEquation, sample: Sample, columns: Columns, imputed: Imputed,
        *, as_in_practice: bool,
    ) -> None:  # fmt: skip
        self._bind(sample, columns, as_in_practice)
        first = {variable: codes[:1] for variable, codes in imputed.items()}
        x = columns.values(first)[0]
        AppliedEquation.__init__(self, known.published, sample, known.design, x)
        self.apparent = self._forecast_of(imputed)

    def _fit(self, counts: Floats, xs: Sequence[Floats]) -> Callable[[Floats], Forecast]:
        return self.forecast


class ImputedColumn(WithGaps):
    """A marker, or risks from an outside model, with gaps.

    Args:
        known: The score on the subjects who have it.
        columns: Its one column, as it is ranked.
        kept: (n,) the values beyond a limit, which it takes as they are; NaN for the others.
    """

    def __init__(
        self, known: Predictor, sample: Sample, columns: Columns, kept: Floats, imputed: Imputed,
        *, as_in_practice: bool,
    ) -> None:  # fmt: skip
        self._bind(sample, columns, as_in_practice)
        self._known, self._kept, self.sign = known, kept, known.sign
        super().__init__(self._forecast_of(imputed))

    def check_horizons(self, horizons: Floats) -> None:
        self._known.check_horizons(horizons)

    def _fit(self, counts: Floats, xs: Sequence[Floats]) -> Callable[[Floats], Forecast]:
        def predict(x: Floats) -> Forecast:
            values = np.where(np.isnan(self._kept), x[:, 0], self._kept)
            risk = partial(_at_any_horizon, values) if self._known.has_risk else None
            return Forecast(values.shape[1], values, risk, failed=np.zeros(len(x), np.bool_))

        return predict


def _at_any_horizon(risks: Floats, horizon: float) -> Floats:
    return risks
