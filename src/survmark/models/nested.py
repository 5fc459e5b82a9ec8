"""Tests of added value between nested models."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from survmark.arrays import Floats
from survmark.models.cox import Cox
from survmark.models.fine_gray import FineGray
from survmark.models.regression import Fitter
from survmark.models.score import Predictor


@dataclass(frozen=True)
class NestedTest:
    """A chi-squared test of the terms that the larger model adds."""

    measure: str
    method: str
    statistic: float
    df: int

    @property
    def p_value(self) -> float:
        """The upper tail."""
        return float(chdtrc(self.df, self.statistic))


def nested_tests(one: Predictor, other: Predictor) -> list[NestedTest]:
    """The likelihood-ratio and Wald tests, as far as they are valid for this pair.

    Two models are nested if their settings agree and the columns of one span those of the other,
    so `x` is nested in `rcs(x, 4)`. Under competing risks the method names the hazard that is
    tested. Neither statistic is chi-squared under a ridge penalty, so that gives no test.
    """
    if not (isinstance(one, Fitter) and isinstance(other, Fitter)):
        return []
    small, large = sorted((one, other), key=lambda fitter: len(fitter.inputs.x))
    if replace(small.model, formula=large.model.formula) != large.model:
        return []
    if isinstance(large.model, Cox) and large.model.ridge:
        return []
    contrasts = _added_directions(small.inputs.x, large.inputs.x)
    if contrasts is None:
        return []
    summary, reduced = large.summarise(), small.summarise()
    contrasts = contrasts * large.encoding.spread
    df, width = contrasts.shape
    added = contrasts @ summary.estimate[:width]
    variance = contrasts @ summary.covariance[:width, :width] @ contrasts.T
    wald = float(added @ np.linalg.solve(variance, added))
    method = "robust" if summary.robust else "model-based"
    if large.sample.competing:
        hazard = "subdistribution" if isinstance(large.model, FineGray) else "cause-specific"
        method += f", {hazard} hazard"
    tests = [NestedTest("wald", method, wald, df)]
    if summary.loglik is not None and reduced.loglik is not None:
        gain = max(2 * (summary.loglik - reduced.loglik), 0.0)  # below zero only by rounding
        tests.insert(0, NestedTest("likelihood_ratio", method, gain, df))
    return tests


def _added_directions(small: Floats, large: Floats) -> Floats | None:
    """The contrasts of the large model's coefficients that are zero in the small one."""
    if len(small) == len(large):
        return None
    cross = large @ small.T
    mix = np.linalg.lstsq(large @ large.T, cross)[0]
    unexplained = 1 - (mix * cross).sum(axis=0) / small.shape[1]
    if unexplained.max() > 1e-8:
        return None
    return np.asarray(np.linalg.svd(mix)[0][:, len(small) :].T)
