"""The penalised fit of one sample, tuned afresh for each resample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.data.prediction import Forecast
from survmark.data.resampling import Resampling
from survmark.data.sample import FEWEST_SUBJECTS
from survmark.errors import InputError
from survmark.kernels.lasso import Problem
from survmark.kernels.linear import linear_predictor
from survmark.models.cox.competing import CompetingFit
from survmark.models.cox.hazard import CauseHazard, CoxFit
from survmark.models.cox.model import CoxFitter
from survmark.models.lasso.panel import Panel
from survmark.models.lasso.path import Path, Penalty, follow_path
from survmark.models.regression.encoding import Inputs
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import Model

TUNING_FOLDS = 10
_ORDERING = 100  # markers


@dataclass(frozen=True, eq=False)
class PanelFit(Fit):
    """Fits that predict for one sample, from its clinical columns and the panel that they hold."""

    causes: tuple[CoxFit, ...]
    """With coefficients for the clinical columns, and then for all of `panel.columns`."""
    panel: Panel

    @classmethod
    def of(cls, causes: Sequence[CoxFit], panel: Panel) -> Self:
        """Join the causes' fits, of which the event's comes first."""
        failed = np.logical_or.reduce([fit.failed for fit in causes])
        return cls(causes[0].coefficients[:, : -len(panel.columns)], failed, tuple(causes), panel)

    @property
    def used(self) -> Indices:
        """The panel's columns that have a coefficient in any fit."""
        k = self.coefficients.shape[1]
        return np.flatnonzero(np.any([fit.coefficients[:, k:] for fit in self.causes], axis=(0, 1)))

    def forecast(self, inputs: Inputs) -> Forecast:
        k, panel, used = self.coefficients.shape[1], self.panel, self.used
        markers = np.broadcast_to(panel.columns[used], (*inputs.x.shape[:-2], used.size, self._n))
        inputs = replace(inputs, x=np.concatenate([inputs.x, markers], axis=-2))
        at = np.r_[:k, k + used]
        forecast = self.with_coefficients([fit.coefficients[:, at] for fit in self.causes])
        result = forecast.forecast(inputs)
        if not panel.rotates:
            result.chosen = [
                {panel.names[j]: int(np.sign(row[j])) for j in np.flatnonzero(row)}
                for row in self.causes[0].coefficients[:, k:]
            ]
        return result

    def with_coefficients(self, by_cause: Sequence[Floats]) -> Fit:
        """An ordinary Cox fit that gives the same scores from other columns."""
        pairs = zip(self.causes, map(np.ascontiguousarray, by_cause), strict=True)
        fits = [replace(fit, coefficients=own) for fit, own in pairs]
        return fits[0] if len(fits) == 1 else CompetingFit.of(fits)

    def mean_of(self, fits: Sequence[Self]) -> Self:
        by_cause = zip(*(fit.causes for fit in fits), strict=True)
        return self.of([own[0].mean_of(own) for own in by_cause], self.panel)

    def stratum_follow_up(self) -> Floats:
        return self.causes[0].follow_up

    def risk_formula(self) -> str:
        raise NotImplementedError("users get an ordinary fit: see `FittedLassoCox.of`")

    baseline = risk_formula  # type: ignore[assignment]

    @property
    def _n(self) -> int:
        return int(self.panel.x.shape[1])


class LassoFitter(Fitter):
    """A panel beside the terms of a `clinical` Cox model, which also lends its risk sets.

    Attributes:
        paths: Those of the point estimate, by cause.
    """

    comparable, flexible, largest_block = False, True, 1

    def __init__(
        self, model: Model, clinical: CoxFitter, panel: Panel, penalty: Penalty, seed: int | None
    ) -> None:
        self.clinical, self.panel, self.penalty, self._seed = clinical, panel, penalty, seed
        self.sample, self.tunes = clinical.sample, penalty.size is None
        if self.tunes and (n_events := self.sample.n_events()) < FEWEST_SUBJECTS:
            raise InputError(
                f"Tuning a penalty needs {FEWEST_SUBJECTS} events, but the rows used have "
                f"{n_events}. Give a penalty, or use Cox on very few terms."
            )
        self._hazards = [clinical.hazard, *(cause.hazard for cause in clinical.competing)]
        # Ties in time are put in an order that the file's has no part in.
        self._order = np.lexsort((np.round(panel.x[:_ORDERING].sum(axis=0), 9), self.sample.time))
        self._markers = panel.in_order(clinical.hazard.order)
        with np.errstate(all="ignore"):  # a fit that overflows is refused below
            causes, self.paths = self._fit(self.sample.ones()[0], clinical.inputs.x)
        fit = PanelFit.of(causes, panel)
        if fit.failed[0]:
            remedy = "Give a larger penalty, or none, to have it tuned."
            if self.tunes:
                remedy = "Leave out any marker that was worked out from the outcome."
            raise InputError(
                "The fit does not converge, since the markers all but reproduce the outcome. "
                + remedy
            )
        super().__init__(model, self.sample, clinical.encoding, clinical.inputs, fit)

    def estimate(self, counts: Floats) -> Fit:
        return self.estimate_on(counts, self.inputs.x[None])

    def estimate_on(self, counts: Floats, x: Floats) -> Fit:
        rows = [self._fit(own, x[b % len(x)])[0] for b, own in enumerate(counts)]
        return PanelFit.of([_stacked(own) for own in zip(*rows, strict=True)], self.panel)

    def summarise(self) -> Summary:
        raise NotImplementedError("the table is that of `FittedLassoCox.of`")

    def _fit(self, counts: Floats, clinical: Floats) -> tuple[list[CoxFit], list[Path]]:
        """Each cause's fit to one row of counts, and its path."""
        fold, fits, paths = self._folds(counts), [], []
        # Coordinate descent crawls along correlated columns, such as a spline's.
        squares, axes = np.linalg.eigh(clinical @ clinical.T / counts.size)
        whitening = axes / np.sqrt(np.maximum(squares, 1e-10))
        for hazard in self._hazards:
            order, likelihood = hazard.order, hazard.likelihood
            whitened = np.ascontiguousarray((whitening.T @ clinical)[:, order])
            problem = Problem(
                likelihood.sets, likelihood.sampling, likelihood.efron, whitened,
                float(hazard.penalty), *self._markers,
            )  # fmt: skip
            penalty = self.penalty
            if hazard.cause > 1 and np.sum(self.sample.status == hazard.cause) < FEWEST_SUBJECTS:
                penalty = penalty._replace(size=1e12)  # too rare a cause to choose markers for
            path = follow_path(problem, np.ascontiguousarray(counts[order]), fold[order], penalty)
            fits.append(_with_baseline(hazard, problem, counts, path.coefficients, whitening))
            paths.append(path)
        return fits, paths

    def _folds(self, counts: Floats) -> Indices:
        """Each subject's fold, so that its copies stay together."""
        fold, present = np.zeros(counts.size, np.intp), self._order[counts[self._order] > 0]
        if self.tunes:
            resampling = Resampling(self.sample.take(present), self._seed or 0)
            fold[present] = resampling.for_tuning(TUNING_FOLDS, shuffled=self._seed is not None)
        return fold


def _with_baseline(
    hazard: CauseHazard, problem: Problem, counts: Floats, found: Floats, whitening: Floats
) -> CoxFit:
    k, failed = len(whitening), np.array([np.isnan(found).any()])
    found = np.nan_to_num(found)[None]
    score = linear_predictor(found[:, :k].copy(), problem.clinical[None])
    score += linear_predictor(found[:, k:].copy(), problem.markers[None])
    steps = hazard.weighted_by(counts[None]).hazard_steps(score)
    found[0, :k] = whitening @ found[0, :k]
    bounds = hazard.likelihood.sets.set_bounds
    return CoxFit(found, failed, hazard.times, bounds, steps, hazard.follow_up)


def _stacked(fits: Sequence[CoxFit]) -> CoxFit:
    return replace(
        fits[0],
        coefficients=np.vstack([fit.coefficients for fit in fits]),
        failed=np.hstack([fit.failed for fit in fits]),
        hazard_steps=np.vstack([fit.hazard_steps for fit in fits]),
    )
