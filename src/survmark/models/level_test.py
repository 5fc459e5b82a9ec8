"""The test that a cohort has the baseline hazard of a model from elsewhere."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from survmark.arrays import Floats
from survmark.data.clusters import FEWEST_CLUSTERS, Clusters
from survmark.data.horizons import latest_tie
from survmark.data.sample import FEWEST_SUBJECTS, effective_size
from survmark.kernels.cox_residuals import MOST_LEVERAGE, CoxResiduals
from survmark.models.cox.hazard import CoxFit
from survmark.models.cox.model import CoxFitter
from survmark.models.fine_gray import FineGrayFitter
from survmark.models.imputation.pooling import FTest, d1
from survmark.models.nested_tests import NestedTest
from survmark.models.published import Published
from survmark.models.regression.curves import Curve
from survmark.models.regression.fitted import FittedModel


class _Ratio(NamedTuple):
    """The cohort's baseline hazard over the original's."""

    logarithm: float
    influence: Floats
    """Each subject's, on the logarithm."""
    n_events: float
    deviance: float | None = None
    """Poisson's, if the events are an unweighted count."""


def level_test(
    original: Published | FittedModel,
    fitters: Sequence[CoxFitter | FineGrayFitter],
    mean_score: float,
    centres: Clusters | None = None,
) -> tuple[float, NestedTest] | None:
    """The ratio of the two baseline hazards and its test, if they can be compared.

    Args:
        original: The model that is updated.
        fitters: For each imputation, a fit whose one term is the original's M as an offset.
        mean_score: The M at which their baselines stand.
        centres: In place of the sample's clusters, to test the level of the average centre.
    """
    found = [
        _at_last_horizon(original, fitter, mean_score)
        if isinstance(original, Published)
        else _over_follow_up(original, fitter, mean_score)
        for fitter in fitters
    ]
    if not (ratios := [ratio for ratio in found if ratio]):
        return None
    logarithms = np.array([[ratio.logarithm] for ratio in ratios])
    influences = [ratio.influence[None] for ratio in ratios]
    sample, variance_df = fitters[0].sample, np.inf
    if clusters := centres or sample.clusters:
        factors, variance_df = _by_events(clusters, sample.sampling * (sample.status == 1))
        influences = [clusters.sums(own) * factors for own in influences]
    variances = np.array([own @ own.T for own in influences])
    if (deviance := ratios[0].deviance) is not None and len(ratios) == 1 and not clusters:
        test = NestedTest("likelihood_ratio", "Poisson", deviance, 1, float(chdtrc(1, deviance)))
    else:
        f = FTest(logarithms[0, 0] ** 2 / variances[0, 0, 0], 1, np.inf)
        f = d1(logarithms, variances) if len(ratios) > 1 else f
        f = f._replace(denominator_df=min(f.denominator_df, variance_df))
        method, df = ("robust pooled", f.denominator_df) if len(ratios) > 1 else ("robust", None)
        test = NestedTest("wald", method, f.statistic, 1, f.p_value, "", df)
    if ratios[0].n_events < FEWEST_SUBJECTS or (centres and centres.count < FEWEST_CLUSTERS):
        test = test._replace(p_value=np.nan)
    return float(np.exp(logarithms.mean())), test


def _by_events(clusters: Clusters, events: Floats) -> tuple[Floats, float]:
    """The jackknife's factor for each cluster's influence, and the variance's degrees of freedom.

    A cluster draws the level towards its own by its share of the events.
    """
    shares = clusters.sums(events[None])[0] / events.sum()
    count = float(np.clip(1 / (shares @ shares), 2, max(clusters.count, 2)))
    return np.sqrt(1 - 1 / count) / (1 - shares.clip(0, MOST_LEVERAGE)), count - 1


def _over_follow_up(
    original: FittedModel, fitter: CoxFitter | FineGrayFitter, mean_score: float
) -> _Ratio | None:
    """The events observed, over those that the original expects in each subject's own follow-up."""
    if not isinstance(original.fit, CoxFit):
        return None
    sample, likelihood = fitter.sample, fitter.hazard.likelihood
    stratum = original.encoding.stratum_of(sample.cohort.data, sample.rows)
    baseline, events = np.zeros(len(sample)), sample.status == 1
    for k, curve in enumerate(original.fit.curves()):
        own = np.ones(len(sample), np.bool_) if stratum is None else stratum == k
        baseline[own] = _cumulative_hazard(curve, sample.time[own])
        if sample.entry is not None:
            baseline[own] -= _cumulative_hazard(curve, sample.entry[own]) * (sample.entry[own] > 0)
        events[own] &= sample.time[own] <= latest_tie(curve.follow_up)
    if isinstance(fitter, FineGrayFitter):  # a competing event leaves a subject partly at risk
        steps = likelihood.uncensored[0] * np.diff(baseline, prepend=0.0)
        baseline = baseline + likelihood.competing_ipcw[0] * (steps.sum() - steps.cumsum())
    with np.errstate(over="ignore", invalid="ignore"):
        relative = np.exp(fitter.fit.score(fitter.inputs)[0] + mean_score)
        observed, expected = sample.sampling * events, sample.sampling * baseline * relative
    count, total = observed.sum(), expected.sum()
    if not (count and 0 < total < np.inf):
        return None
    logarithm, deviance = float(np.log(count / total)), None
    if not (sample.weighted or isinstance(fitter, FineGrayFitter)):
        deviance = max(2 * float(count * logarithm - count + total), 0.0)
    influence = observed / count - expected / total
    return _Ratio(logarithm, influence, effective_size(sample.sampling[events]), deviance)


def _at_last_horizon(
    original: Published, fitter: CoxFitter | FineGrayFitter, mean_score: float
) -> _Ratio | None:
    """Breslow's estimate over the paper's, at the latest horizon to which enough are followed."""
    sample, fit = fitter.sample, fitter.fit
    assert isinstance(fit, CoxFit), "an update has one hazard"
    survival = original.survival(sample.cohort.time_unit)
    reached = [time for time in survival if sample.n_followed(time) >= FEWEST_SUBJECTS]
    if not (reached and sample.n_events(horizon := max(reached))):
        return None
    ratio = fit.cumulative_hazard(horizon).item() / -np.log(survival[horizon])
    parts = CoxResiduals(fitter.hazard.likelihood, fit.coefficients[0])
    counted = parts.events < sample.stop(horizon)
    influence = -parts.relative * parts.accumulate(counted * parts.hazard / parts.at_risk)
    influence[parts.events] += counted / parts.at_risk
    influence *= sample.sampling / parts.hazard[counted].sum()
    n_events = effective_size(sample.sampling[parts.events[counted]])
    return _Ratio(float(np.log(ratio) - mean_score), influence, n_events)


def _cumulative_hazard(curve: Curve, times: Floats) -> Floats:
    """`Curve.at` for many times."""
    passed = curve.times.searchsorted(times * latest_tie(1.0), "right")
    starts, levels = np.append(0.0, curve.times), np.append(0.0, curve.values[0])
    values, rising = levels[passed], (passed < curve.times.size) & curve.linear
    at = passed[rising]
    share = ((times[rising] - starts[at]) / (starts[at + 1] - starts[at])).clip(0, 1)
    share **= 1.0 if curve.powers is None else curve.powers[at]
    values[rising] += share * (levels[at + 1] - levels[at])
    return np.asarray(values)
