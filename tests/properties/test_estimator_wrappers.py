"""`Estimator` with searches, pipelines, weights and pickles.

The stand-ins behave as scikit-survival 0.28's estimators do in the respect that is tested.
"""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    PredefinedSplit,
    ShuffleSplit,
    StratifiedKFold,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from support import cohort_of, pick, random_columns

import survmark as sm

DATA = random_columns(3, 120, tied=False)
COHORT = cohort_of(**DATA)
COLUMNS = ["x", "z"]
QUICK = {"n_resamples": 4, "rng": 1, "n_jobs": 1}


class Rates(BaseEstimator):
    """Exponential times, with a rate for each third of the first column."""

    def __init__(self, prior=0.1, random_state=None):
        self.prior, self.random_state = prior, random_state

    def fit(self, x, y, sample_weight=None):
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        self.cuts_ = np.quantile(np.asarray(x)[:, 0], [1 / 3, 2 / 3])
        events, time = (np.bincount(self.third(x), weights * y[k], 3) for k in ("event", "time"))
        self.rates_ = (events + self.prior) / (time + self.prior)
        return self

    def third(self, x):
        return self.cuts_.searchsorted(np.asarray(x)[:, 0] - 1e-9)

    def predict(self, x):
        return self.rates_[self.third(x)]

    def predict_survival_function(self, x):
        return [lambda t, rate=rate: np.exp(-rate * t) for rate in self.predict(x)]

    def score(self, x, y):
        rate = self.predict(x)
        return np.mean(y["event"] * np.log(rate) - rate * y["time"])


class Times(BaseEstimator):
    """Predicts a time, as IPCRidge does."""

    _predict_risk_score = False

    def __init__(self, prior=0.1):
        self.prior = prior

    def fit(self, x, y):
        self.model_ = Rates(self.prior).fit(x, y)
        return self

    def predict(self, x):
        return 1 / self.model_.predict(x)

    def score(self, x, y):
        return self.model_.score(x, y)


class Unweighted(Rates):
    """Takes weights and leaves them out of its risks, as gradient boosting does."""

    def fit(self, x, y, sample_weight=None):
        return super().fit(x, y)


class Nearest(BaseEstimator):
    """A tree grown to the end: the weighted outcomes of the subjects at the nearest value."""

    def fit(self, x, y, sample_weight=None):
        self.x_, self.y_, self.weights_ = np.asarray(x)[:, 0], y, sample_weight
        return self

    def predict(self, x):
        return np.asarray(x)[:, 0]

    def predict_survival_function(self, x):
        def curve(value):
            leaf = np.abs(self.x_ - value) == np.abs(self.x_ - value).min()
            y, weights = self.y_[leaf], self.weights_[leaf]
            return lambda t: 1 - np.average(y["event"] & (y["time"] <= t), weights=weights)

        return list(map(curve, self.predict(x)))


def search(estimator, parameter="prior", **keywords):
    return GridSearchCV(estimator, {parameter: [1e4, 0.1]}, error_score="raise", **keywords)


def scaled(estimator):
    return Pipeline([("scale", StandardScaler()), ("skip", "passthrough"), ("last", estimator)])


WRAPPERS = {
    "search": search,
    "pipeline": scaled,
    "search in a pipeline": lambda estimator: scaled(search(estimator)),
    "search of a pipeline": lambda estimator: search(scaled(estimator), "last__prior"),
    "search of a search": lambda inner: search(search(inner, cv=2), "estimator__prior", cv=2),
}


def fitted(estimator, cohort=COHORT):
    return sm.Estimator(estimator, COLUMNS).fit(cohort)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
def test_a_wrapper_behaves_as_its_best_estimator(wrap):
    assert_allclose(fitted(wrap(Rates())).risk(DATA, [1, 2]), fitted(Rates()).risk(DATA, [1, 2]))
    turned = fitted(wrap(Times()))
    assert_allclose(turned.score(DATA), -1 / fitted(Rates()).score(DATA))
    with pytest.raises(sm.InputError, match="only ranks"):
        turned.risk(DATA, 1)


def inner_folds(cohort, cv, wrap=lambda estimator: estimator):
    """The times fitted on and the outcomes tested on, in each inner fold of each resample."""
    folds = []

    class Watched(Rates):
        def fit(self, x, y):
            self.times_ = y["time"]
            return super().fit(x, y)

        def score(self, x, y):
            folds.append((self.times_, y))
            return super().score(x, y)

    sm.concordance(cohort, sm.Estimator(wrap(search(Watched(), cv=cv)), COLUMNS), **QUICK)
    return folds


@pytest.mark.parametrize("wrap", [lambda estimator: estimator, scaled], ids=["alone", "pipeline"])
@pytest.mark.parametrize("cv", [None, 3, KFold(3), ShuffleSplit(2), StratifiedKFold(3)], ids=repr)
def test_copies_of_a_subject_stay_in_one_inner_fold(cv, wrap):
    folds = inner_folds(COHORT, cv, wrap)
    assert any(len(set(train)) < len(train) for train, _ in folds)
    assert not any(set(train) & set(test["time"]) for train, test in folds)


@pytest.mark.parametrize(("cv", "n_events"), [(5, 15), (StratifiedKFold(5), 15), (KFold(3), 50)])
def test_every_inner_fold_has_events_though_all_come_early(cv, n_events):
    early = DATA.assign(event=(DATA["time"].rank() <= n_events) * 1)
    assert all(test["event"].any() for _, test in inner_folds(cohort_of(**early), cv))


def test_splitters_and_candidates_are_seeded_and_the_originals_left_alone():
    splitter, candidate = KFold(3, shuffle=True), Rates()
    one, two = (inner_folds(COHORT, splitter) for _ in range(2))
    assert_array_equal(*(np.concatenate([test for _, test in folds]) for folds in (one, two)))
    choice = GridSearchCV(make_pipeline(Times()), {"times": [candidate]}, cv=splitter)
    assert fitted(choice).fit.estimator.random_state == 0
    assert (splitter.random_state, candidate.random_state, choice.cv) == (None, None, splitter)


def test_the_order_of_the_file_changes_nothing():
    tied = random_columns(3, 120)
    model = GridSearchCV(Rates(), {"prior": np.geomspace(0.1, 30, 20)}, cv=2)
    one, two = (fitted(model, cohort_of(**rows)).score(DATA) for rows in (tied, tied[::-1]))
    assert_array_equal(one, two)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cv": [([0, 1], [2, 3])]}, "cannot list rows"),
        ({"cv": PredefinedSplit([0, 1])}, "cannot list rows"),
        ({"cv": 1}, "from 2 up"),
        ({"refit": False}, "refit=True"),
    ],
)
def test_searches_that_cannot_work_are_refused(keywords, message):
    with pytest.raises(sm.InputError, match=message):
        sm.Estimator(search(Rates(), **keywords), COLUMNS)


def test_resamples_are_right_for_an_estimator_that_ignores_weights():
    right, other = (
        sm.brier(COHORT, {"m": sm.Estimator(e, COLUMNS)}, 1, validation="optimism", **QUICK).table()
        for e in (Rates(), Unweighted())
    )
    pd.testing.assert_frame_equal(right, other)


@pytest.fixture(scope="module")
def case_cohort():
    """All the cases and a fifth of the rest, where the risk by 1 is 0.1."""
    rng = np.random.default_rng(1)
    time, (x, z) = rng.exponential(-1 / np.log(0.9), 1500), rng.normal(size=(2, 1500))
    data = pd.DataFrame({"time": time.clip(max=1.5), "event": (time < 1.5) * 1, "x": x, "z": z})
    kept = data[(data["event"] == 1) | (rng.random(1500) < 0.2)]
    return cohort_of(**kept, w=np.where(kept["event"], 1, 5))


def test_weighted_risks_are_the_populations(case_cohort):
    assert fitted(Rates(), case_cohort).risk(DATA, 1).mean() == pytest.approx(0.1, abs=0.015)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (Unweighted(), "leaves them out of its risks"),
        (Nearest(), "follows them only in part"),
        (search(Rates()), "has no sample_weight"),
        (scaled(Rates()), "has no sample_weight"),
    ],
)
def test_weights_that_would_not_reach_the_risks_are_refused(case_cohort, estimator, message):
    with pytest.raises(sm.InputError, match=message):
        fitted(estimator, case_cohort)


def test_a_fitted_estimator_and_its_study_can_be_pickled():
    model = sm.Estimator(scaled(search(Rates(), cv=2)), COLUMNS)
    before = model.fit(COHORT)
    risks = before.risk(DATA, 1)
    assert_array_equal(pickle.loads(pickle.dumps(before)).risk(DATA, 1), risks)
    study = sm.evaluate(COHORT, model, 1, inference="none", rng=1)
    printed = str(study)
    after = pickle.loads(pickle.dumps(study))
    assert_array_equal(pick(after, "auc"), pick(study, "auc"))
    assert str(after) == printed
