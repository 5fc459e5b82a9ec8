"""Tests of what a model adds to one that is nested in it."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import chdtrc, fdtrc

from survmark.arrays import Floats, Indices
from survmark.data.clusters import hotelling_p_value, joined_df, sandwich_df
from survmark.data.sample import FEWEST_SUBJECTS, effective_size
from survmark.kernels.newton import Derivatives, maximise
from survmark.models.cox.hazard import CauseHazard
from survmark.models.cox.model import CoxFitter
from survmark.models.cox.time_varying import VaryingHazard
from survmark.models.fine_gray import FineGrayFitter
from survmark.models.imputation.pooling import d1, d4
from survmark.models.regression.fitter import Fitter
from survmark.models.score import Predictor

# Where each test stops holding its size; docs/evidence/behaviour.md has the rates.
_EVENTS_PER_ROBUST_DF = 50
_EVENTS_PER_KURTOSIS = 6
_CLUSTERS_PER_FURTHER_DF = 100
_MOST_CROWDING = 0.4  # sqrt(added coefficients) * the two models' coefficients / events


_Result: TypeAlias = tuple[float, float, float | None]
"""A statistic, its p-value, and for F the degrees of freedom of its denominator."""


class NestedTest(NamedTuple):
    """A test of the terms that the larger model adds. With too few events, it has no p-value."""

    measure: str
    method: str
    statistic: float
    df: int
    p_value: float
    cause: str = ""
    """Under competing risks, the one cause that is tested; empty for the test over them all."""
    denominator_df: float | None = None
    """If the test is pooled over imputations. Its statistic is then F."""


def nested_tests(one: Predictor, other: Predictor) -> list[NestedTest]:
    """The likelihood-ratio and Wald tests of two models, if one is within the other.

    It is within if their settings agree and the other's columns span its own, so `x` is nested in
    `rcs(x, 4)`. A Cox model under competing risks is tested over all the causes, then for each.
    """
    if not (isinstance(one, Fitter) and isinstance(other, Fitter)):
        return []
    small, large = sorted((one, other), key=lambda fitter: fitter.n_coefficients)
    if not (is_testable(small) and is_testable(large) and is_within(small, large)):
        return []
    pair = (_PooledPair if large.completed else _Pair)(small.regression, large.regression)
    causes = list(pair.causes())
    joint = [causes[0], *(cause for cause in causes[1:] if cause.n_events >= FEWEST_SUBJECTS)]
    usual = all(map(pair.suits_chi_squared, joint)) and pair.has_enough_clusters(len(joint))
    tests = list(pair.tests(joint, "", usual=usual))
    for cause in causes if len(causes) > 1 else ():
        tests += pair.tests([cause], cause.label, usual=usual)
    return tests


class _Cause(NamedTuple):
    """The two models' fits to one cause."""

    position: int
    """In the summary, which has one cause after another."""
    label: str
    n_events: float
    likelihood_ratio: float | None
    design_effects: Callable[[], Floats] | None = None


class _Pair:
    """A model within another."""

    def __init__(self, small: Fitter, large: Fitter) -> None:
        self._small, self._large, self._summary = small, large, large.summarise()
        (few, _, held), (many, self._scaling, own) = _terms(small), _terms(large)
        self._embedding = _embedding(few, many)
        self._shift = _embedding((held - own)[None], many)[:, 0]
        """The larger model's coefficients for the event that stand for the smaller's offsets."""
        self._added = np.linalg.svd(self._embedding)[0][:, len(few) :].T
        """The contrasts of the larger model's coefficients that are zero in the smaller."""

    def suits_chi_squared(self, cause: _Cause) -> bool:
        """Whether the usual tests hold their size with this many events."""
        df, width = self._added.shape
        robust = self._large.sample.weighted or (self._n_clusters and cause.design_effects)
        if robust and cause.n_events < _EVENTS_PER_ROBUST_DF * df:
            return False
        if self._summary.loglik is None and cause.n_events < _EVENTS_PER_KURTOSIS * self._kurtosis:
            return False
        return bool(np.sqrt(df) * (2 * width - df) <= _MOST_CROWDING * cause.n_events)

    def has_enough_clusters(self, n_causes: int) -> bool:
        """Whether Wald's test of that many causes holds its size with them."""
        further = n_causes * len(self._added) - 1
        return not self._n_clusters or self._n_clusters > _CLUSTERS_PER_FURTHER_DF * further

    @property
    def _n_clusters(self) -> int | None:
        return self._summary.n_clusters

    @cached_property
    def _kurtosis(self) -> float:
        """The added terms' kurtosis, given the others. A few outliers mislead Wald's test."""
        many = _terms(self._large)[0]
        squares = (np.linalg.lstsq(many @ many.T, self._added.T)[0].T @ many) ** 2
        return float(((squares * squares).mean(axis=1) / squares.mean(axis=1) ** 2).max())

    def causes(self) -> Iterator[_Cause]:
        """The event's, and then each competing cause that needed no penalty."""
        hazards, sample = _hazards(self._large), self._large.sample
        if not hazards:
            full, reduced = self._summary.loglik, self._small.summarise().loglik
            ratio = None if full is None or reduced is None else max(2 * (full - reduced), 0.0)
            n_events = effective_size(sample.sampling[sample.status == 1])
            yield _Cause(0, "", n_events, ratio)
        for k, (label, hazard, fit) in enumerate(hazards):
            _, lesser, own = _hazards(self._small)[k]
            if not (hazard.penalty or lesser.penalty):
                null = fit.copy()
                null[hazard.free] = self._embedding @ own[lesser.free] + self._shift * (k == 0)
                loglik, _, information = _derivatives(hazard, null)
                ratio = max(2 * (_derivatives(hazard, fit)[0] - loglik).item(), 0.0)
                n_events = effective_size(sample.sampling[sample.status == hazard.cause])
                effects = partial(_design_effects, hazard, null, information[0], self._added)
                # A small weighted sample overstates a strong effect, such as an offset's slope.
                is_biased = sample.weighted and not np.allclose(self._shift, 0)
                yield _Cause(k, label, n_events, ratio, None if is_biased else effects)

    def tests(self, causes: list[_Cause], label: str, *, usual: bool) -> Iterator[NestedTest]:
        """The statistics of the causes add up, since their likelihoods multiply.

        Unless the `usual` tests hold, the likelihood ratio is adjusted where that is possible.
        """
        df, robust, hazard = len(causes) * len(self._added), self._summary.robust, ""
        if isinstance(self._large, FineGrayFitter):
            hazard = ", subdistribution hazard" * self._large.sample.competing
        elif self._large.sample.competing:
            hazard = ", cause-specific hazard" + "s" * (len(causes) > 1)

        def test(measure: str, method: str, result: _Result, *, holds: bool = True) -> NestedTest:
            statistic, p_value, denominator_df = result
            p_value = p_value if holds and causes[0].n_events >= FEWEST_SUBJECTS else np.nan
            method += "" if denominator_df is None else " pooled"
            return NestedTest(
                measure, method + hazard, statistic, df, p_value, label, denominator_df
            )

        if not usual and causes[0].design_effects:
            scales = np.concatenate([one.design_effects() for one in causes if one.design_effects])
            yield test("likelihood_ratio", "Rao-Scott", self._likelihood_ratio(causes, scales))
        elif not robust and causes[0].likelihood_ratio is not None:
            result = self._likelihood_ratio(causes, np.ones(df))
            yield test("likelihood_ratio", "model-based", result, holds=usual)
        method = "cluster-robust" if self._n_clusters else "robust" if robust else "model-based"
        yield test("wald", method, self._wald(causes), holds=usual)

    def _likelihood_ratio(self, causes: list[_Cause], scales: Floats) -> _Result:
        """With Satterthwaite's allowance for the design effects, `scales`."""
        ratio = sum(cause.likelihood_ratio or 0.0 for cause in causes)
        factor = (scales @ scales) / scales.sum()
        df = scales.sum() / factor
        p_value = chdtrc(df, ratio / factor)
        if self._n_clusters:
            p_value = fdtrc(df, df * (self._n_clusters - 1), ratio / scales.sum())
        return ratio / scales.mean(), float(p_value), None

    def _wald(self, causes: list[_Cause]) -> _Result:
        estimate, variance, df = self._effects(self._large, causes)
        statistic = float(estimate @ np.linalg.lstsq(variance, estimate)[0])
        if df < np.inf:
            return statistic, hotelling_p_value(statistic, estimate.size, df), None
        return statistic, float(chdtrc(estimate.size, statistic)), None

    def _effects(self, fitter: Fitter, causes: list[_Cause]) -> tuple[Floats, Floats, float]:
        """The added effects on these causes, their covariance, and its degrees of freedom."""
        summary = self._summary if fitter is self._large else fitter.summarise()
        own, (df, width) = self._added @ self._scaling, self._added.shape
        contrasts = np.zeros((len(causes), df, summary.estimate.size))
        for part, cause in zip(contrasts, causes, strict=True):
            part[:, cause.position * width : (cause.position + 1) * width] = own
        joined = np.vstack(list(contrasts))
        null = np.concatenate([self._added @ self._shift * (c.position == 0) for c in causes])
        variance = joined @ summary.covariance @ joined.T
        variance_df = self._n_clusters - 1 if self._n_clusters else np.inf
        # A cluster ties the causes together, and a heavy weight draws the fit towards its subject.
        if (len(causes) > 1 if self._n_clusters else fitter.sample.weighted) and _hazards(fitter):
            hazards = (_hazards(fitter)[cause.position][1:] for cause in causes)
            influence = np.vstack([self._added @ _influence(*one) for one in hazards])
            variance = influence @ influence.T
            variance_df = variance_df if self._n_clusters else sandwich_df(influence)
        return joined @ summary.estimate - null, variance, variance_df


class _PooledPair(_Pair):
    """The same, where the larger model is fitted to several imputations."""

    def __init__(self, small: Fitter, large: Fitter) -> None:
        self._fitters = small.completed or [small] * len(large.completed), large.completed
        super().__init__(self._fitters[0][0], large.completed[0])

    def causes(self) -> Iterator[_Cause]:
        """With the mean likelihood ratio, for those that no imputation had to penalise."""
        each = [
            {c.position: c for c in _Pair(*pair).causes()}
            for pair in zip(*self._fitters, strict=True)
        ]
        for k, cause in each[0].items():
            if all(k in own for own in each):
                ratio = np.mean([own[k].likelihood_ratio or 0.0 for own in each])
                yield cause._replace(likelihood_ratio=float(ratio))

    def _likelihood_ratio(self, causes: list[_Cause], scales: Floats) -> _Result:
        factor, mean = (
            (scales @ scales) / scales.sum(),
            sum(c.likelihood_ratio or 0.0 for c in causes),
        )
        small, large = (
            sum(_stacked_loglik(own, c.position) for c in causes) for own in self._fitters
        )
        stacked, m = max(2 * (large - small), 0.0), len(self._fitters[1])
        test = d4(mean / factor, stacked / factor, scales.sum() / factor, m)
        if self._n_clusters:
            df = joined_df(test.denominator_df, self._n_clusters - 1)
            test = test._replace(denominator_df=df)
        return test.statistic, test.p_value, test.denominator_df

    def _wald(self, causes: list[_Cause]) -> _Result:
        effects = (self._effects(fitter, causes) for fitter in self._fitters[1])
        estimates, variances, dfs = map(np.array, zip(*effects, strict=True))
        test = d1(estimates, variances)
        if dfs.mean() < np.inf:
            df = joined_df(test.denominator_df, dfs.mean())
            p_value = hotelling_p_value(test.statistic * test.df, int(test.df), df)
            return test.statistic, p_value, df - test.df + 1
        return test.statistic, test.p_value, test.denominator_df


def _stacked_loglik(fitters: Sequence[Fitter], position: int) -> float:
    """The largest mean log-likelihood of a cause, with one set of coefficients for all."""
    hazards = [_hazards(fitter)[position] for fitter in fitters]

    def mean(coefficients: Floats, members: Indices) -> Derivatives:
        parts = zip(
            *(hazard.likelihood(coefficients, members) for _, hazard, _ in hazards), strict=True
        )
        loglik, gradient, information = (np.mean(part, axis=0) for part in parts)
        return loglik, gradient, information

    best = maximise(mean, hazards[0][2][None], free=hazards[0][1].free[None]).coefficients
    return float(mean(best, np.arange(1))[0][0])


def _derivatives(hazard: CauseHazard, coefficients: Floats) -> Derivatives:
    with np.errstate(all="ignore"):  # an outlying score may overflow; the likelihood handles it
        return hazard.objective(hazard.likelihood)(coefficients[None], np.arange(1))


def _influence(hazard: CauseHazard, coefficients: Floats) -> Floats:
    """(estimated coefficients, clusters or subjects), on the standardised scale.

    Under weights, a subject's is divided by one less its leverage, as a jackknife would.
    """
    information = _derivatives(hazard, coefficients)[2][0] * np.outer(hazard.free, hazard.free)
    covariance = np.linalg.pinv(information, hermitian=True)
    influence: Floats = (covariance @ hazard.scores(coefficients))[hazard.free]
    if hazard.sample.weighted:
        influence /= 1 - hazard.leverage(coefficients, covariance)
    clusters = hazard.clusters
    return clusters.influence(influence, hazard.centred_columns()) if clusters else influence


def _design_effects(
    hazard: CauseHazard, null: Floats, information: Floats, added: Floats
) -> Floats:
    """How the variance of the added effects compares with the model's (Rao and Scott 1984).

    It is taken at the smaller model's fit, where overfitting has not shrunk the residuals. Chance
    can still make it too small, so its mean is at least what the events' weights alone would give.
    """
    free = hazard.free
    directions = added @ np.linalg.pinv(information[np.ix_(free, free)], hermitian=True)
    influence = directions @ hazard.scores(null)[free]
    if clusters := hazard.clusters:
        # A real effect adds to the score of every cluster, and with few would pass for variance.
        events = (hazard.sample.sampling * (hazard.sample.status == hazard.cause))[hazard.order]
        influence -= np.outer(influence.sum(axis=1), events / events.sum())
        influence = clusters.sums(influence) * np.sqrt(clusters.count / (clusters.count - 1))
    scales = np.linalg.eigvals(
        np.linalg.lstsq(directions @ added.T, influence @ influence.T)[0]
    ).real
    weights = hazard.sample.sampling[hazard.sample.status == hazard.cause]
    least = weights @ weights / weights.sum()
    return np.asarray(scales * max(least / scales.mean(), 1.0))


def _hazards(fitter: Fitter) -> list[tuple[str, CauseHazard, Floats]]:
    """For a Cox or Fine-Gray model, each cause's label, hazard and standardised coefficients."""
    if not isinstance(fitter, CoxFitter | FineGrayFitter):
        return []
    cohort = fitter.sample.cohort
    label = f"{cohort.event_name} = {' or '.join(map(str, cohort.event_values))}"
    others = fitter.competing if isinstance(fitter, CoxFitter) else []
    return [
        (label, fitter.hazard, fitter.fit.coefficients[0]),
        *((cause.label, cause.hazard, cause.fit.coefficients[0]) for cause in others),
    ]


def is_testable(fitter: Fitter) -> bool:
    """No statistic is chi-squared under a penalty, or after a search for terms."""
    return fitter.comparable and not fitter.flexible


def is_within(small: Fitter, large: Fitter) -> bool:
    """Whether the larger model `spans` the smaller, and has more."""
    return small.n_coefficients < large.n_coefficients and spans(large, small)


def spans(large: Fitter, small: Fitter) -> bool:
    """Whether the two differ in their terms alone, and the larger's can give the smaller's."""
    small, large = small.regression, large.regression
    terms = {"formula": None, "time_varying": None}
    if type(small.model) is not type(large.model):
        return False
    if vars(small.model) | terms != vars(large.model) | terms:
        return False
    (few, _, held), (many, _, own) = _terms(small), _terms(large)
    if not np.allclose(held, own, rtol=0, atol=1e-8):
        few = np.vstack([few, held - own])
    explained = (_embedding(few, many) * (many @ few.T)).sum(axis=0)
    return bool((1 - explained / np.einsum("jn,jn->j", few, few)).max(initial=0.0) <= 1e-8)


def _terms(fitter: Fitter) -> tuple[Floats, Floats, Floats]:
    """The standardised terms, the matrix from the table's coefficients to theirs, and the sum of
    any offsets."""
    x, scaling = fitter.inputs.x, np.diag(fitter.encoding.spread)
    if isinstance(fitter, CoxFitter) and isinstance(fitter.hazard, VaryingHazard):
        x, scaling = fitter.hazard.terms_at_own_time(x)
    if not fitter.encoding.design.formula.offsets:
        return x, scaling, np.zeros(x.shape[1])
    hazard = _hazards(fitter)[0][1]
    free = hazard.free
    return x[free], scaling[np.ix_(free, free)], hazard.spread[~free] @ x[~free]


def _embedding(few: Floats, many: Floats) -> Floats:
    """The least-squares matrix from the smaller model's coefficients to the larger's."""
    return np.asarray(np.linalg.lstsq(many @ many.T, many @ few.T)[0])
