"""Any estimator in the style of scikit-survival, as a model."""

import inspect
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from survmark.arrays import Flags, Floats
from survmark.data.arguments import one_or_many
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import quote, unquote
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample
from survmark.errors import InputError, warn
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.fitted import FittedModel
from survmark.models.regression.model import Fitter, Model
from survmark.models.regression.refusals import refuse_competing

_CURVES_AT_ONCE = 2000  # each holds a value for every time


class FittedEstimator(FittedModel):
    """A fitted `Estimator`. It has no coefficients, so its `table()` is empty."""

    def equation(self, digits: int = 6) -> str:
        return "M = the estimator's prediction"

    def __repr__(self) -> str:
        return f"{self.describe()} with {self.origin.n_events:,} events"

    def save(self, path: object) -> None:
        raise InputError(
            "A fitted Estimator cannot be saved: that takes a pickle, which can run code and hold "
            "patients' rows. Write its predictions to a column and use Risk or Marker, or fit it "
            "again where it is needed."
        )


@dataclass(frozen=True, init=False)
class Estimator(Model):
    """An estimator with scikit-survival's methods, cloned and refitted in every resample.

    It needs `fit(X, y)` and `predict(X)`. X is a DataFrame of the columns, with indicators for
    categories; y is a structured array of `event` and `time`. With `predict_survival_function` it
    gives risks, and is ranked by them unless `predict` orders them; without, it only ranks. An
    unset `random_state` is set to 0.

    Args:
        estimator: Such as `RandomSurvivalForest()`. It is never changed.
        columns: The name of a column, or several.
    """

    estimator: Any
    fitted_type = FittedEstimator

    def __init__(self, estimator: Any, columns: str | Iterable[str]) -> None:
        methods = [getattr(estimator, name, None) for name in ("fit", "predict")]
        if isinstance(estimator, type) or not all(map(callable, methods)):
            raise InputError(
                f"estimator is {estimator!r:.60}, but must be an object with fit(X, y) and "
                "predict(X), such as RandomSurvivalForest()."
            )
        names = list(one_or_many(columns))
        if not names or not all(isinstance(name, str) for name in names):
            raise InputError(f"columns is {columns!r:.60}, but must be one or more column names.")
        formula = " + ".join(map(quote, names))
        vars(self).update(estimator=_fresh_copy(estimator), formula=formula)

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    def describe(self) -> str:
        return f"{self.name} on {unquote(self.formula)}"

    def prepare(self, sample: Sample) -> "EstimatorFitter":
        refuse_competing(sample, "Estimator")
        return EstimatorFitter(self, sample)


def _fresh_copy(estimator: Any) -> Any:
    """An unfitted, seeded copy, by scikit-learn's own protocol where the estimator has it."""
    has_protocol = hasattr(estimator, "__sklearn_clone__")
    copy = estimator.__sklearn_clone__() if has_protocol else deepcopy(estimator)
    if hasattr(copy, "get_params") and hasattr(copy, "set_params"):
        unset = [name for name, value in copy.get_params().items() if value is None]
        copy.set_params(**{name: 0 for name in unset if name.split("__")[-1] == "random_state"})
    elif getattr(copy, "random_state", 0) is None:
        copy.random_state = 0
    return copy


@dataclass(frozen=True, eq=False)
class EstimatorFit(Fit):
    """One fitted estimator, and the columns that it was given."""

    estimator: Any
    names: tuple[str, ...]
    used: Flags
    has_risk: bool
    score_orders_risks: bool

    def score(self, inputs: Inputs, horizon: float | None = None) -> Floats:
        if not inputs.x.size:
            return np.empty((1, 0))
        score = _finite(self.estimator.predict(self.frame(inputs.x)), inputs.x.shape[1])
        # scikit-survival's mark on the few estimators that predict a time.
        return score if getattr(self.estimator, "_predict_risk_score", True) else -score

    def forecast(self, inputs: Inputs) -> Forecast:
        n, score = inputs.x.shape[1], self.score(inputs)
        if not self.has_risk:
            return Forecast(n, score)

        @lru_cache(maxsize=1)
        def curves(start: int) -> list[Callable[[float], float]]:
            subjects = self.frame(inputs.x[:, start : start + _CURVES_AT_ONCE])
            return list(self.estimator.predict_survival_function(subjects))

        def risk(horizon: float) -> Floats:
            starts = range(0, n, _CURVES_AT_ONCE)
            return 1 - _finite([_survival(f, horizon) for at in starts for f in curves(at)], n)

        _finite([_survival(curves(0)[0], 0.0)], 1)  # so that a faulty fit fails here
        return Forecast(n, score if self.score_orders_risks else risk, risk)

    def risk_formula(self) -> str:
        return "Risks come from the estimator's survival function, if it has one."

    def baseline(self, encoding: Encoding, horizons: Floats) -> pd.DataFrame:
        return pd.DataFrame({"horizon": horizons})

    def frame(self, x: Floats) -> pd.DataFrame:
        """The subjects as the estimator takes them."""
        return pd.DataFrame(x[self.used].T, columns=np.array(self.names, object)[self.used])


def _survival(curve: Callable[[float], float], horizon: float) -> float:
    """scikit-survival's step functions do not reach past their own times, `x`."""
    times = getattr(curve, "x", (-np.inf, np.inf))
    return 1.0 if horizon < times[0] else curve(min(horizon, times[-1]))


def _finite(predictions: Any, n: int) -> Floats:
    values = np.array(predictions, dtype=float).reshape(1, -1)
    if values.size != n or not np.isfinite(values).all():
        raise InputError(
            f"The estimator gave {np.isfinite(values).sum():,} finite predictions for {n:,} "
            "subjects, but must give one for each."
        )
    return values


class EstimatorFitter(Fitter):
    """An outside estimator on one sample."""

    largest_block = 1
    comparable = False
    flexible = True

    def __init__(self, model: Estimator, sample: Sample) -> None:
        design = Formula(model.formula).learn(sample.cohort.data, sample.rows)
        encoding = Encoding(design, np.zeros(len(design.names)), np.ones(len(design.names)))
        self.sample, self._template, self._names = sample, model.estimator, design.names
        self.inputs = encoding.apply(sample.cohort.data, sample.rows)
        self._takes_weights = "sample_weight" in inspect.signature(model.estimator.fit).parameters
        if sample.weighted and not self._takes_weights:
            raise InputError(
                f"The cohort has sampling weights, but {model.name}.fit has no sample_weight. Use "
                "an estimator that has, or leave the weights out."
            )
        self._has_risk = self._orders_risks = False
        try:
            fit = self._probed(self.estimate(sample.ones()))
            super().__init__(model, sample, encoding, self.inputs, fit)
        except Exception as error:  # the estimator's own code may raise anything
            raise InputError(f"{model.name} could not be fitted: {error!r}") from error

    def estimate(self, counts: Floats) -> EstimatorFit:
        """Fit to a block of one row. A term that is constant there is dropped."""
        sample, (count,) = self.sample, counts
        rows, keywords = np.flatnonzero(count), {}
        if not self._takes_weights:
            rows = rows.repeat(count[rows].astype(np.intp))
        elif sample.weighted or count.max() > 1:
            keywords["sample_weight"] = (count * sample.sampling)[rows]
        outcome = np.empty(rows.size, [("event", np.bool_), ("time", np.float64)])
        outcome["event"], outcome["time"] = sample.status[rows] == 1, sample.time[rows]
        x = self.inputs.x[:, rows]
        fit = EstimatorFit(
            np.zeros((1, len(x))), np.zeros(1, np.bool_), _fresh_copy(self._template),
            self._names, np.ptp(x, axis=1) > 0, self._has_risk, self._orders_risks,
        )  # fmt: skip
        fit.estimator.fit(fit.frame(x), outcome, **keywords)
        return fit

    def refit(self, counts: Floats) -> Forecast:
        parts = []
        for member, count in enumerate(counts):
            try:
                parts.append((np.array([member]), self.estimate(count[None]).forecast(self.inputs)))
            except Exception:  # counted, and reported, as a failed resample
                continue
        return self.gather(parts, len(counts))

    def summarise(self) -> Summary:
        return Summary((), np.empty(0), np.empty((0, 0)), None)

    def _probed(self, fit: EstimatorFit) -> EstimatorFit:
        """Find out whether the estimator gives risks, and whether `predict` orders them."""
        if not hasattr(fit.estimator, "predict_survival_function"):
            return fit
        some = Inputs(self.inputs.x[:, :: -(-len(self.sample) // _CURVES_AT_ONCE)])
        try:
            forecast = replace(fit, has_risk=True).forecast(some)
        except (ValueError, NotImplementedError) as error:  # refused under its settings
            warn(f"The estimator gives no survival function ({error}), so it only ranks.")
            return fit
        order = np.argsort(fit.score(some)[0])
        times = np.quantile(self.sample.time[self.sample.status == 1], [0.1, 0.5, 0.9])
        rises = [np.diff(forecast.at(time).risk[0, order]) for time in times]
        self._has_risk, self._orders_risks = True, bool(np.min(rises, initial=0) > -1e-12)
        return replace(fit, has_risk=True, score_orders_risks=self._orders_risks)
