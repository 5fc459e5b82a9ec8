"""Hu's two models for one marker, bound to a sample: from a block of counts to its curves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from survmark.arrays import Floats
from survmark.data.normal_scores import NormalScores
from survmark.data.sample import Sample
from survmark.kernels.linear import linear_predictor
from survmark.kernels.ranking import tally
from survmark.measures.covariate_roc import (
    MOST_ANCHORS,
    ConditionalRoc,
    Moment,
    anchors,
    sensitivities,
)
from survmark.models.covariate.location import Location
from survmark.models.covariate.measured import MeasuredMarker, Scale
from survmark.models.covariate.transformation import CoxTimes, EventModel, EventTimes
from survmark.models.regression.encoding import Encoding


class Covariates:
    """The standardised covariates of the subjects (`x`) and of the profiles (`at`), as columns."""

    def __init__(self, encoding: Encoding, x: Floats, profiles: Floats) -> None:
        self.encoding, self.x = encoding, x
        self.at = (profiles - encoding.centre[:, None]) / encoding.spread[:, None]
        # Subjects with equal covariates share a curve, which spares work if there are few kinds.
        self.patterns, self.pattern = x, np.arange(x.shape[1])
        if all(np.unique(column).size <= MOST_ANCHORS for column in x):
            kind = np.zeros(x.shape[1], np.intp)
            for column in x:
                kind = kind * MOST_ANCHORS + np.unique(column, return_inverse=True)[1]
                kind = np.unique(kind, return_inverse=True)[1]
            self.patterns = x.take(np.unique(kind, return_index=True)[1], axis=1)
            self.pattern = kind


@dataclass(frozen=True, eq=False)
class MarkerFit:
    """The two models under a block of weights."""

    weights: Floats
    location: Location
    times: CoxTimes
    roc: ConditionalRoc

    def shifts(self, x: Floats) -> Floats:
        """(B, m): the index beta'Z at the covariates `x` and the marker's mean there."""
        beta = self.times.beta
        direct = linear_predictor(np.ascontiguousarray(beta[:, :-1]), x[None])
        return np.where(
            self.times.failed[:, None], np.nan, direct + beta[:, -1:] * self.location.expected(x)
        )


class MarkerModel:
    """A marker's location model, and the event time's model given it and the covariates."""

    def __init__(
        self,
        marker: MeasuredMarker,
        model: EventModel,
        scale: Scale,
        sample: Sample,
        covariates: Covariates,
    ) -> None:
        self.marker, self.sample, self.covariates = marker, sample, covariates
        values = marker.values(sample)
        self.normal_scores = None
        if scale == "normal-scores":
            self.normal_scores = NormalScores(values, sample.sampling)
            values = self.normal_scores.scores
        self.centre, self.spread = np.average(values, weights=sample.sampling), values.std()
        self._z = np.vstack([covariates.x, (values - self.centre) / self.spread])
        self.terms = (*covariates.encoding.design.names, marker.text)
        self.times = EventTimes(model, sample, self._z, self.terms)
        with np.errstate(all="ignore"):
            self.apparent = self.fit(sample.ones())

    def fit(self, counts: Floats) -> MarkerFit:
        """Fit both models to each row of `counts`."""
        weights, sign = counts * self.sample.sampling, self.marker.sign
        location = Location.fit(self._z, weights)
        times = self.times.fit(counts, location.covariance)
        roc = ConditionalRoc(times, sign * location.residuals, sign * times.beta[:, -1:], weights)
        return MarkerFit(weights, location, times, roc)

    def curves(self, fit: MarkerFit, moments: Sequence[Moment]) -> Iterator[tuple[Floats, Floats]]:
        """Areas and sensitivities at each moment: for each profile, then adjusted."""
        covariates, failed = self.covariates, np.where(fit.times.failed, np.nan, 0.0)
        for shift in fit.shifts(covariates.at).T:
            for moment in moments:
                curve = fit.roc.curve(shift, moment)
                yield curve.area + failed, sensitivities(curve) + failed[:, None]
        shares = tally(covariates.pattern[None], fit.weights, covariates.patterns.shape[1])
        shifts, shares = anchors(fit.shifts(covariates.patterns), shares)
        for moment in moments:
            area, points = fit.roc.adjusted(shifts, shares, moment)
            yield area + failed, points + failed[:, None]

    def profile_areas(self, moments: Sequence[Moment]) -> list[float]:
        """From all the rows, each profile's area at each moment. None is adjusted."""
        fit = self.apparent
        with np.errstate(all="ignore"):
            shifts = fit.shifts(self.covariates.at).T
            return [fit.roc.curve(shift, at).area.item() for shift in shifts for at in moments]

    def coefficients(self, fit: MarkerFit) -> Floats:
        """(B, 2p): the intercept, alpha and beta, in the units of the modelled columns."""
        encoding = self.covariates.encoding
        alpha = fit.location.alpha * self.spread / encoding.spread
        intercept = self.centre + self.spread * fit.location.intercept[:, 0]
        intercept -= (alpha * encoding.centre).sum(axis=1)
        beta = fit.times.beta / np.r_[encoding.spread, self.spread]
        return np.column_stack(
            [intercept, alpha, np.where(fit.times.failed[:, None], np.nan, beta)]
        )

    def cutoffs_and_risk(self, profile: int, moment: Moment) -> tuple[Floats, float]:
        """A profile's cut-offs in the marker's units, and its risk if the cases are cumulative."""
        fit, x = self.apparent, self.covariates.at.take([profile], axis=1)
        with np.errstate(all="ignore"):
            curve = fit.roc.curve(fit.shifts(x)[:, 0], moment)
            standard = fit.location.expected(x)[0] + self.marker.sign * fit.roc.cutoffs(curve)
            cutoffs = self.centre + self.spread * standard
            if self.normal_scores is not None:
                cutoffs = self.normal_scores.cutoffs(cutoffs)
            cutoffs = self.marker.untransform(cutoffs)
        cumulative = moment.definition == "cumulative/dynamic"
        return cutoffs, float(curve.cases[0, -1] / len(self.sample)) if cumulative else np.nan
