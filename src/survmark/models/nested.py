"""Tests of added value between nested models."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from survmark.arrays import Floats
from survmark.models.cox.model import CoxFitter
from survmark.models.cox.time_varying import VaryingHazard
from survmark.models.fine_gray import FineGray
from survmark.models.regression.model import Fitter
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
    if not (isinstance(one, Fitter) and isinstance(other, Fitter) and _comparable(one, other)):
        return []
    (small, few, _), (large, many, scaling) = sorted(
        ((fitter, *_terms(fitter)) for fitter in (one, other)), key=lambda each: len(each[1])
    )
    contrasts = _added_directions(few, many)
    if contrasts is None:
        return []
    summary, reduced = large.summarise(), small.summarise()
    contrasts = contrasts @ scaling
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


def _comparable(one: Fitter, other: Fitter) -> bool:
    """Whether the two differ in their terms alone, and neither is penalised or searched for."""
    if not (one.comparable and other.comparable and type(one.model) is type(other.model)):
        return False
    terms = {"formula": None, "time_varying": None}
    settings = vars(one.model) | terms
    return settings == vars(other.model) | terms and not settings.get("ridge")


def _terms(fitter: Fitter) -> tuple[Floats, Floats]:
    """The standardised terms, and the matrix from the table's coefficients to theirs."""
    if isinstance(fitter, CoxFitter) and isinstance(fitter.hazard, VaryingHazard):
        return fitter.hazard.terms_at_own_time(fitter.inputs.x)
    return fitter.inputs.x, np.diag(fitter.encoding.spread)


def _added_directions(small: Floats, large: Floats) -> Floats | None:
    """The contrasts of the large model's coefficients that are zero in the small one."""
    if len(small) == len(large):
        return None
    cross = large @ small.T
    mix = np.linalg.lstsq(large @ large.T, cross)[0]
    unexplained = 1 - (mix * cross).sum(axis=0) / np.einsum("jn,jn->j", small, small)
    if unexplained.max(initial=0.0) > 1e-8:
        return None
    return np.asarray(np.linalg.svd(mix)[0][:, len(small) :].T)
