"""The penalised fit of one sample, tuned afresh for each resample."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.data.resampling import Resampling
from survmark.data.sample import FEWEST_SUBJECTS
from survmark.errors import InputError
from survmark.kernels.lasso import Columns, Problem
from survmark.kernels.linear import linear_predictor
from survmark.models.cox.hazard import CauseHazard, CoxFit
from survmark.models.cox.model import CoxFitter
from survmark.models.lasso.fit import PanelFit
from survmark.models.lasso.panel import Panel
from survmark.models.lasso.path import Path, Penalty, follow_path
from survmark.models.regression.fit import Fit, Shrinkage, Summary
from survmark.models.regression.fitter import Fitter, PointFit
from survmark.models.regression.model import Model

TUNING_FOLDS = 10
_ORDERING = 100  # markers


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
        return ChosenMarkers(self).summarise()

    def _fit(self, counts: Floats, clinical: Floats) -> tuple[list[CoxFit], list[Path]]:
        """Each cause's fit to one row of counts, and its path."""
        fold, fits, paths = self._folds(counts), [], []
        # Coordinate descent crawls along correlated columns, such as a spline's.
        squares, axes = np.linalg.eigh(clinical @ clinical.T / counts.size)
        whitening = axes / np.sqrt(np.maximum(squares, 1e-10))
        whitened = whitening.T @ clinical
        for hazard in self._hazards:
            rows, problem = _among_present(hazard, counts, whitened, self.panel.rounded)
            exactly = partial(_exactly, problem, rows, whitened, self.panel.columns)
            penalty = self.penalty
            if hazard.cause > 1 and np.sum(self.sample.status == hazard.cause) < FEWEST_SUBJECTS:
                penalty = penalty._replace(size=1e12)  # too rare a cause to choose markers for
            path = follow_path(problem, exactly, counts[rows], fold[rows], penalty)
            found = path.coefficients
            fits.append(_with_baseline(hazard, counts, found, whitening, clinical, self.panel))
            paths.append(path)
        return fits, paths

    def _folds(self, counts: Floats) -> Indices:
        """Each subject's fold, so that its copies stay together."""
        fold, present = np.zeros(counts.size, np.intp), self._order[counts[self._order] > 0]
        if self.tunes:
            resampling = Resampling(self.sample.take(present), self._seed or 0)
            fold[present] = resampling.for_tuning(TUNING_FOLDS, shuffled=self._seed is not None)
        return fold


class ChosenMarkers(PointFit):
    """A panel's point estimate on the markers that it keeps, the weightiest first."""

    def __init__(self, source: PointFit) -> None:
        self.lasso = cast(LassoFitter, lasso_of(source))
        fit, panel, k = cast(PanelFit, source.fit), self.lasso.panel, len(source.inputs.x)
        whole = np.vstack([cause.coefficients for cause in fit.causes])
        markers = panel.of_markers(whole[:, k:])
        order = np.lexsort(-np.abs(markers[::-1]))[: np.count_nonzero(markers.any(axis=0))]
        self._by_cause = np.hstack([whole[:, :k], markers[:, order]])
        self.completed, known = source.completed or [self.lasso], source.encoding
        encoding = replace(
            known,
            design=replace(known.design, markers=tuple(panel.names[j] for j in order)),
            centre=np.r_[known.centre, panel.centre[order]],
            spread=np.r_[known.spread, panel.spread[order]],
        )
        inputs = replace(source.inputs, x=np.vstack([source.inputs.x, panel.x[order]]))
        narrow = fit.with_coefficients(list(self._by_cause[:, None]))
        super().__init__(source.model, source.sample, encoding, inputs, narrow)

    def summarise(self) -> Summary:
        design, lasso = self.encoding.design, self.lasso
        labels = ["", *(cause.suffix for cause in lasso.clinical.competing)]
        is_marker = np.arange(len(design.names)) >= len(design.names) - len(design.markers)
        causes, columns = np.nonzero((self._by_cause != 0) | ~is_marker)
        terms = tuple(design.names[j] + labels[c] for c, j in zip(causes, columns, strict=True))
        fitters = cast("list[LassoFitter]", self.completed)
        penalties = np.median([[path.penalty for path in one.paths] for one in fitters], axis=0)
        shrinkage = Shrinkage(
            tuple(penalties.tolist()), lasso.panel.n_given, len(lasso.panel.names),
            tuple(is_marker[columns].tolist()),
        )  # fmt: skip
        estimate = (self._by_cause / self.encoding.spread)[causes, columns]
        return Summary.shrunken(terms, estimate, shrinkage)


def lasso_of(predictor: object) -> LassoFitter | None:
    """The fitter of a panel, if this is one; with imputations, the first one's."""
    first = (getattr(predictor, "completed", ()) or [predictor])[0]
    return first if isinstance(first, LassoFitter) else None


def _among_present(
    hazard: CauseHazard, counts: Floats, clinical: Floats, markers: Columns
) -> tuple[Indices, Problem]:
    """The subjects who count, in the hazard's order, and their problem in single precision."""
    order, whole = np.arange(counts.size)[hazard.order], hazard.likelihood
    present = np.flatnonzero(counts[order])
    rows, sets = order[present], hazard.sets_among(present)
    if not np.array_equal(rows, np.arange(counts.size)):
        markers = markers.take(rows, axis=1)
    rounded = clinical.take(rows, axis=1).astype(np.float32)
    ridge = float(hazard.penalty)
    return rows, Problem(sets, whole.sampling[present], whole.efron, rounded, ridge, markers)


def _exactly(
    problem: Problem, rows: Indices, clinical: Floats, markers: Floats, used: Indices
) -> Problem:
    own = markers[used].take(rows, axis=1)
    return problem._replace(clinical=clinical.take(rows, axis=1), markers=own)


def _with_baseline(
    hazard: CauseHazard, counts: Floats, found: Floats, whitening: Floats, clinical: Floats,
    panel: Panel,
) -> CoxFit:  # fmt: skip
    k, failed = len(whitening), np.array([np.isnan(found).any()])
    found = np.nan_to_num(found)[None]
    found[0, :k] = whitening @ found[0, :k]
    score = linear_predictor(found[:, :k].copy(), np.ascontiguousarray(clinical[None]))
    score += linear_predictor(found[:, k:].copy(), panel.columns[None])
    steps = hazard.weighted_by(counts[None]).hazard_steps(score[0, hazard.order][None])
    bounds = hazard.likelihood.sets.set_bounds
    return CoxFit(found, failed, hazard.times, bounds, steps, hazard.follow_up)


def _stacked(fits: Sequence[CoxFit]) -> CoxFit:
    return replace(
        fits[0],
        coefficients=np.vstack([fit.coefficients for fit in fits]),
        failed=np.hstack([fit.failed for fit in fits]),
        hazard_steps=np.vstack([fit.hazard_steps for fit in fits]),
    )
