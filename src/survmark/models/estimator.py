"""Any estimator in the style of scikit-survival, as a model."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from survmark.arguments import one_or_many
from survmark.arrays import Flags, Floats, Indices
from survmark.data.clusters import renumbered
from survmark.data.formulas.design import Design
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import quote, unquote
from survmark.data.horizons import latest_tie
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample
from survmark.errors import InputError, warn
from survmark.kernels.kaplan_meier import product_limit
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.fitted import FittedModel
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import Model
from survmark.models.regression.refusals import refuse_competing

_CURVES_AT_ONCE = 2000  # each holds a value for every time
_WEIGHTING_TOLERANCE = 0.1  # as a share of the weighted risk


class FittedEstimator(FittedModel):
    """A fitted `Estimator`. It has no coefficients, so its `table()` is empty."""

    def equation(self, digits: int = 6) -> str:
        return "M = the estimator's prediction"

    def __repr__(self) -> str:
        return f"{self.describe()} with {self.origin.n_events:,} events"

    def save(self, path: object, horizons: object = None, exact: object = False) -> None:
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
    gives risks, and is ranked by them unless `predict` orders them; without, it only ranks. A
    pipeline stands for its last step, and a search such as `GridSearchCV` for its best estimator.
    Every unset `random_state` is set to 0. Competing events are refused, and a fitted one cannot
    be saved.

    Parameters
    ----------
    estimator : object
        Such as `RandomSurvivalForest()`. It is never changed.
    columns : str or list of str
        The columns that it is given.

    Examples
    --------
    Any object with the two methods will do:

    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> class Ratio:
    ...     def fit(self, X, y):
    ...         return self
    ...
    ...     def predict(self, X):
    ...         return X["bili"] / X["albumin"]
    >>> model = sm.Estimator(Ratio(), ["bili", "albumin"])
    >>> sm.roc(pbc, model, 1826, inference="none").table()[["measure", "estimate"]].round(2)
      measure  estimate
    0     auc      0.86
    """

    estimator: Any
    fitted_type = FittedEstimator

    def __init__(self, estimator: Any, columns: str | Iterable[str]) -> None:
        # A wrapper's class has `predict`, which the object may hide until it is fitted.
        methods = [
            getattr(estimator, name, getattr(type(estimator), name, None))
            for name in ("fit", "predict")
        ]
        if isinstance(estimator, type) or not all(map(callable, methods)):
            raise InputError(
                f"estimator is {estimator!r:.60}, but must be an object with fit(X, y) and "
                "predict(X), such as RandomSurvivalForest()."
            )
        names = list(one_or_many(columns))
        if not names or not all(isinstance(name, str) for name in names):
            raise InputError(f"columns is {columns!r:.60}, but must be one or more column names.")
        formula = " + ".join(map(quote, names))
        template = deepcopy(_unfitted_copy(estimator))  # a clone may share parts with the original
        _configure(template)
        vars(self).update(estimator=template, formula=formula)

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    def describe(self) -> str:
        return f"{self.name} on {unquote(self.formula)}"

    def prepare(self, sample: Sample) -> "EstimatorFitter":
        refuse_competing(sample, "Estimator")
        return EstimatorFitter(self, sample)


def _unfitted_copy(estimator: Any) -> Any:
    """By scikit-learn's own protocol, where the estimator has it."""
    has_protocol = hasattr(estimator, "__sklearn_clone__")
    return estimator.__sklearn_clone__() if has_protocol else deepcopy(estimator)


def _configure(part: Any, clusters: Indices | None = None) -> None:
    """Seed `part` and all that is inside it, and make any search fold by subject or cluster."""
    if isinstance(part, SubjectFolds):
        part.clusters = clusters
    elif isinstance(part, list | tuple | dict):  # a pipeline's steps, or a search's candidates
        for item in part.values() if isinstance(part, dict) else part:
            _configure(item, clusters)
    elif hasattr(part, "get_params") and hasattr(part, "set_params") and not inspect.isclass(part):
        settings = part.get_params()
        settings = {name: value for name, value in settings.items() if "__" not in name}
        _configure(settings, clusters)
        if settings.get("random_state", 0) is None:
            part.set_params(random_state=0)
        is_search = "cv" in settings and ("scoring" in settings or "scorer" in settings)
        cv = settings.get("cv")
        if is_search and settings.get("refit") is False:
            raise InputError(
                f"{type(part).__name__} has refit=False, so it has no best estimator to predict "
                "with. Set refit=True."
            )
        if (is_search or hasattr(cv, "get_n_splits")) and not isinstance(cv, SubjectFolds):
            part.set_params(cv=SubjectFolds(cv))
    elif getattr(part, "random_state", 0) is None and not inspect.isclass(part):
        part.random_state = 0


class SubjectFolds:
    """A search's `cv`, applied to subjects so that no fold is tested on copies of its own rows.

    A number of folds shares the events out evenly. Copies are recognised as neighbouring rows with
    one outcome, since the earlier steps of a pipeline change X and drop its index. Two subjects
    who are such neighbours by chance merely share a fold.
    """

    shuffle = False  # tells scikit-learn that every call gives the same folds
    clusters: Indices | None = None
    """Of the rows that the estimator is fitted to, if whole clusters take the place of subjects."""

    def __init__(self, cv: Any) -> None:
        self.cv: Any = 5 if cv is None else cv
        is_splitter = hasattr(cv, "get_n_splits") and not hasattr(cv, "test_fold")
        if not (is_splitter or (isinstance(self.cv, int | np.integer) and self.cv > 1)):
            raise InputError(
                f"The estimator's cv is {cv!r:.60}, but must be a number of folds from 2 up, or a "
                "splitter such as KFold. Folds cannot list rows, which differ in every resample."
            )

    def get_n_splits(self, x: Any = None, y: Any = None, groups: Any = None) -> int:
        if y is not None:
            return sum(1 for _ in self.split(x, y))
        return int(self.cv.get_n_splits() if hasattr(self.cv, "split") else self.cv)

    def split(self, x: Any, y: Any, groups: Any = None) -> Iterator[tuple[Indices, Indices]]:
        units = np.cumsum(np.r_[True, y[1:] != y[:-1]]) if self.clusters is None else self.clusters
        if len(units) != len(y):
            raise InputError(
                "Under cluster, a search must be given all the rows, to keep each cluster in one "
                "fold. Make it the outermost step, and put no search inside another."
            )
        _, first, subject = np.unique(units, return_index=True, return_inverse=True)
        if hasattr(self.cv, "split"):
            kind = type(self.cv)
            takes_classes = kind.__module__.startswith("sklearn.") and "Stratified" in kind.__name__
            outcome = y["event"] if takes_classes else y
            folds = self.cv.split(getattr(x, "iloc", x)[first], outcome[first])
        else:
            order = np.argsort(np.bincount(subject, y["event"]) == 0, kind="stable")
            tests = (order[k :: self.cv] for k in range(min(self.cv, order.size)))
            folds = ((np.setdiff1d(order, test), test) for test in tests)
        for train, test in folds:
            yield np.flatnonzero(np.isin(subject, train)), np.flatnonzero(np.isin(subject, test))


def _unwrap(fitted: Any) -> tuple[tuple[Any, ...], Any]:
    """The transformers, and the estimator that predicts from their output.

    scikit-learn's wrappers hide its survival function, and whether it predicts a risk or a time.
    """
    transformers = []
    while getattr(fitted.predict, "__module__", "").startswith(("sklearn.", "sksurv.")):
        if hasattr(fitted, "best_estimator_"):  # a search
            fitted = fitted.best_estimator_
        elif hasattr(fitted, "steps"):  # a pipeline
            transformers += [step for _, step in fitted.steps[:-1] if hasattr(step, "transform")]
            fitted = fitted.steps[-1][1]
        elif hasattr(fitted, "ranking_"):  # recursive feature elimination
            transformers.append(fitted)
            fitted = fitted.estimator_
        elif hasattr(fitted, "_score_func"):  # as_concordance_index_ipcw_scorer and its like
            fitted = fitted.estimator_
        else:
            break
    return tuple(transformers), fitted


@dataclass(frozen=True, eq=False)
class EstimatorFit(Fit):
    """One fitted estimator, and the columns that it was given."""

    transformers: tuple[Any, ...]
    estimator: Any
    names: tuple[str, ...]
    used: Flags
    has_risk: bool
    score_orders_risks: bool

    def score(self, inputs: Inputs, horizon: float | None = None) -> Floats:
        if not inputs.x.size:
            return np.empty((1, 0))
        score = _finite(self.estimator.predict(self.features(inputs.x)), inputs.x.shape[1])
        last = getattr(self.estimator, "final_estimator_", self.estimator)  # of a `Stacking`
        # scikit-survival's mark on the few estimators that predict a time.
        return score if getattr(last, "_predict_risk_score", True) else -score

    def forecast(self, inputs: Inputs) -> Forecast:
        n, score = inputs.x.shape[1], self.score(inputs)
        if not self.has_risk:
            return Forecast(n, score)
        risk = _Risks(self, inputs.x)
        _finite([_survival(risk.curves(0)[0], 0.0)], 1)  # so that a faulty fit fails here
        return Forecast(n, score if self.score_orders_risks else risk, risk)

    def risk_formula(self) -> str:
        return "Risks come from the estimator's survival function, if it has one."

    def baseline(self, encoding: Encoding, horizons: Floats) -> pd.DataFrame:
        return pd.DataFrame({"horizon": horizons})

    def features(self, x: Floats) -> Any:
        """The subjects as the estimator takes them."""
        features = _frame(x, self.names, self.used)
        for transformer in self.transformers:
            features = transformer.transform(features)
        return features


def _frame(x: Floats, names: tuple[str, ...], used: Flags) -> pd.DataFrame:
    return pd.DataFrame(x[used].T, columns=np.array(names, object)[used])


class _Risks:
    """The risks of the subjects `x` by any horizon. The latest curves are kept, but not pickled."""

    def __init__(self, fit: EstimatorFit, x: Floats) -> None:
        self.fit, self.x = fit, x
        self._latest: tuple[int, list[Callable[[float], float]]] = (-1, [])

    def __reduce__(self) -> tuple[Any, ...]:
        return _Risks, (self.fit, self.x)

    def __call__(self, horizon: float) -> Floats:
        n = self.x.shape[1]
        starts = range(0, n, _CURVES_AT_ONCE)
        return 1 - _finite([_survival(f, horizon) for at in starts for f in self.curves(at)], n)

    def curves(self, start: int) -> list[Callable[[float], float]]:
        kept_start, curves = self._latest
        if kept_start != start:
            subjects = self.fit.features(self.x[:, start : start + _CURVES_AT_ONCE])
            curves = list(self.fit.estimator.predict_survival_function(subjects))
            self._latest = start, curves
        return curves


def _survival(curve: Callable[[float], float], horizon: float) -> float:
    """scikit-survival's step functions do not reach past their own times, `x`."""
    times = getattr(curve, "x", (-np.inf, np.inf))
    time = latest_tie(horizon)
    return 1.0 if time < times[0] else curve(min(time, times[-1]))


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
        design = Design.learn(Formula(model.formula), sample.cohort.data, sample.rows)
        encoding = Encoding(design, np.zeros(len(design.names)), np.ones(len(design.names)))
        self.sample, self._template, self._names = sample, model.estimator, design.names
        self.inputs = encoding.apply(sample.cohort.data, sample.rows)
        takes_weights = "sample_weight" in inspect.signature(model.estimator.fit).parameters
        if sample.weighted and not takes_weights:
            raise InputError(
                f"The cohort has sampling weights, but {model.name}.fit has no sample_weight. Use "
                "an estimator that has, or leave the weights out."
            )
        # Shuffled, as estimators expect, but the same whatever the order of the user's file.
        order = np.lexsort([sample.sampling, *self.inputs.x, sample.status, sample.time])
        self._order = np.random.default_rng(0).permutation(order)
        self._has_risk = self._orders_risks = False
        try:
            fit = self._probed(self.estimate(sample.ones()))
            fault = self._weighting_fault() if sample.weighted and fit.has_risk else None
            super().__init__(model, sample, encoding, self.inputs, fit)
        except Exception as error:  # the estimator's own code may raise anything
            raise InputError(f"{model.name} could not be fitted: {error!r}") from error
        if fault:
            raise InputError(f"The cohort has sampling weights, but {model.name} {fault}")

    def estimate(self, counts: Floats) -> EstimatorFit:
        """Fit to a block of one row.

        Rows are repeated by their counts: some estimators apply weights to part of the fit only.
        """
        sample, (count,) = self.sample, counts
        rows = self._order.repeat(count[self._order].astype(np.intp))
        weights = sample.sampling[rows] if sample.weighted else None
        clusters = None if sample.cluster is None else renumbered(sample.cluster[rows])
        return self._fit(
            self.inputs.x[:, rows], sample.status[rows] == 1, sample.time[rows], weights, clusters
        )

    def _fit(
        self, x: Floats, event: Flags, time: Floats, weights: Floats | None, cluster: Indices | None
    ) -> EstimatorFit:
        """A term that is constant in these rows is dropped."""
        outcome = np.empty(event.size, [("event", np.bool_), ("time", np.float64)])
        outcome["event"], outcome["time"] = event, time
        estimator, used = _unfitted_copy(self._template), np.ptp(x, axis=1) > 0
        if cluster is not None:
            _configure(estimator, cluster)
        keywords = {} if weights is None else {"sample_weight": weights}
        estimator.fit(_frame(x, self._names, used), outcome, **keywords)
        return EstimatorFit(
            np.zeros((1, len(x))), np.zeros(1, np.bool_), *_unwrap(estimator),
            self._names, used, self._has_risk, self._orders_risks,
        )  # fmt: skip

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

    def _weighting_fault(self) -> str | None:
        """Why the estimator's risks would be the sample's and not the population's, if they would.

        Taking `sample_weight` is no proof. A boosted model's baseline leaves it out, and a small
        leaf cancels it, since subjects who are all cases have a risk of 1 at any weight.
        """
        if self._synthetic_risk() > 0.2:
            return "leaves them out of its risks. Use another estimator, or Cox."
        sample = self.sample
        horizon = float(np.quantile(sample.time[sample.status == 1], 0.9))
        weights = np.stack([sample.sampling, np.ones(len(sample))])
        weighted, unweighted = (
            1 - product_limit(weights, sample.status == 1)[:, sample.stop(horizon)]
        )
        predicted = np.average(self._held_out_risks(horizon), weights=sample.sampling)
        # Only an error towards the unweighted risk can be blamed on the weights.
        error = np.median([weighted, predicted, unweighted]) - weighted
        se = np.sqrt(weighted * (1 - weighted) * np.sum(sample.sampling**2)) / len(sample)
        if abs(error) <= max(_WEIGHTING_TOLERANCE * weighted, se):
            return None
        return (
            f"follows them only in part: its mean cross-validated risk by {horizon:.4g} is "
            f"{predicted:.3f}, where the cohort's is {weighted:.3f} ({unweighted:.3f} unweighted). "
            "If it has trees, raise min_samples_leaf; or use Cox."
        )

    def _synthetic_risk(self) -> float:
        """The mean risk fitted to outcomes whose risk is 0.1 with weights, and 0.5 without.

        Each subject has three events, and is three times censored with nine times the weight.
        """
        x, end = self.inputs.x[:, self._order[:200]], self.sample.time[-1]
        event = np.repeat([True, False], 3 * x.shape[1])
        time = np.where(event, np.random.default_rng(0).uniform(0.01, 0.5, event.size) * end, end)
        fit = self._fit(np.tile(x, 6), event, time, np.where(event, 0.2, 1.8), None)
        return float(_Risks(fit, x)(end / 2).mean())

    def _held_out_risks(self, horizon: float) -> Floats:
        """By five-fold cross-validation, with the events shared out evenly."""
        order = self._order[np.argsort(self.sample.status[self._order], kind="stable")]
        risks = np.empty(len(order))
        for fold in range(5):
            held_out, counts = order[fold::5], self.sample.ones()
            counts[0, held_out] = 0
            risks[held_out] = _Risks(self.estimate(counts), self.inputs.x[:, held_out])(horizon)[0]
        return risks
