"""Event times under G(T) = beta'Z + error, with the error law unknown (Hu) or that of Cox."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import ndtri

from survmark.arrays import Flags, Floats, Indices
from survmark.data.sample import Sample
from survmark.errors import InputError
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.interpolation import interpolate
from survmark.kernels.kaplan_meier import product_limit
from survmark.kernels.linear import linear_predictor
from survmark.kernels.newton import maximise
from survmark.kernels.partial_rank import PartialRank, index_spread
from survmark.kernels.transformation import (
    Tabulated,
    chain_increments,
    evaluate,
    jump_points,
    smooth_density,
    time_grid,
)
from survmark.models.regression.refusals import refuse_failed_fit

EventModel: TypeAlias = Literal["transformation", "cox"]

_ROUNDS = 3
LAW_POINTS = 1024
_LAW_MARGIN = 0.15  # of the residuals' range at each end, for the tails of the density
_FEWEST_GRID_POINTS = 3
_END_INTERVALS = 4
_EXTREME_QUANTILE = 10.0  # a normal quantile that no sample reaches
_FEWEST_VALUES = 10  # in a column that counts as continuous


@dataclass(frozen=True, eq=False)
class CoxTimes:
    """A block of fits. Cox's model is the case G = log baseline hazard, S(w) = exp(-exp(w)).

    A time is given as the first row followed to it, and `u` is (B, m) values of beta'Z.
    """

    beta: Floats
    level: Floats
    """(B, n + 1): G before each row, and last."""
    failed: Flags

    def survival(self, stop: int, u: Floats) -> Floats:
        """The chance of outlasting a time."""
        return np.exp(-np.exp(self.level[:, stop, None] - u))

    def risk(self, stop: int, u: Floats) -> Floats:
        """The chance of the event by a time."""
        return -np.expm1(-np.exp(self.level[:, stop, None] - u))

    def density(self, stop: int, u: Floats) -> Floats:
        """The density of the error at G(t) - u: that of the event time, but for G'(t)."""
        error = self.level[:, stop, None] - u
        return np.asarray(np.exp(error - np.exp(error)))

    @property
    def errors(self) -> Floats:
        """Values that span the first fit's error law."""
        return np.linspace(-8.0, 3.0, LAW_POINTS)


@dataclass(frozen=True, eq=False)
class TransformedTimes(CoxTimes):
    """Fits whose error law is estimated too."""

    error_survival: Tabulated
    error_density: Tabulated

    def survival(self, stop: int, u: Floats) -> Floats:
        return evaluate(self.error_survival, self.level[:, stop].copy(), u)

    def risk(self, stop: int, u: Floats) -> Floats:
        return 1.0 - self.survival(stop, u)

    def density(self, stop: int, u: Floats) -> Floats:
        return evaluate(self.error_density, self.level[:, stop].copy(), u)

    @property
    def errors(self) -> Floats:
        origin, step, _ = self.error_survival
        return np.asarray(origin[0] + step[0] * np.arange(LAW_POINTS))


class EventTimes:
    """A model of the event time, bound to a sample and its standardised columns `z`, (p, n)."""

    def __init__(self, model: EventModel, sample: Sample, z: Floats, terms: Sequence[str]) -> None:
        self.model, self._sample, self._z = model, sample, z[None]
        self._sets = sets = sample.case_sets(len(sample))
        self._likelihood = PartialLikelihood(sets, self._z, sample.ones(), sample.sampling)
        maximum = maximise(self._likelihood, np.zeros((1, len(z))))
        refuse_failed_fit(maximum, terms, z)
        self._start = maximum.coefficients
        # Survival just before each subject's own event, and after it, stand at these rows.
        self._before, self._after = np.arange(len(sample)), np.arange(len(sample))
        self._before[sample.status == 1] = sets.begin.repeat(sets.end - sets.begin)
        self._after[sample.status == 1] = sets.end.repeat(sets.end - sets.begin)
        self.grid = np.quantile(sample.time[sample.status == 1], [0.05, 0.95], method="lower")
        """The times at which G is estimated; for Cox, two that span most of the events."""
        if model == "transformation":
            self.grid = self._check_identified()

    def fit(self, counts: Floats, covariance: Floats) -> CoxTimes:
        """Fit to each row of `counts`, under which the columns have `covariance`, (B, p, p)."""
        likelihood = replace(self._likelihood, counts=counts)
        maximum = maximise(likelihood, self._start.repeat(len(counts), axis=0))
        steps = np.zeros((len(counts), len(self._sample) + 1))
        score = linear_predictor(maximum.coefficients, self._z)
        steps[:, self._sets.end] = likelihood.hazard_steps(score)
        steps[:, 0] = 1e-100  # before its first event, a resample gives the limit of each rate
        cox = CoxTimes(-maximum.coefficients, np.log(steps.cumsum(axis=1)), ~maximum.converged)
        return cox if self.model == "cox" else self._estimate_error_law(cox, counts, covariance)

    def _estimate_error_law(
        self, cox: CoxTimes, counts: Floats, covariance: Floats
    ) -> TransformedTimes:
        sample, size, narrow = self._sample, len(counts), len(self._sample) ** (-1 / 3)
        weights, censored = counts * sample.sampling, sample.status == 0
        objective = PartialRank(self._sets, self._z, weights, covariance, 2 * narrow)
        beta = maximise(objective, cox.beta / index_spread(cox.beta, covariance)[0]).coefficients
        beta /= index_spread(beta, covariance)[0]
        u = linear_predictor(beta, self._z)

        probit, own_probit = self._probit_risks(weights)
        stops, n_points = self._grid(counts, probit)
        grid_probits = np.take_along_axis(probit, stops, axis=1)
        errors = np.linspace(-12.0, 4.0, LAW_POINTS)
        gumbel = np.tile(np.exp(-np.exp(errors)), (size, 1))
        survival = Tabulated(np.full(size, errors[0]), np.full(size, errors[1] - errors[0]), gumbel)
        old_u, level = linear_predictor(cox.beta, self._z), cox.level
        for _ in range(_ROUNDS):
            heights = chain_increments(
                u, weights, censored, stops, n_points, 0.75 * narrow, old_u, level, survival
            )
            line = _extend(grid_probits, heights, n_points)
            old_u, level = u, interpolate(probit, *line)
            survival = _error_survival(interpolate(own_probit, *line) - u, weights, censored)
        n_events = (counts * ~censored).sum(axis=1)
        density = survival._replace(values=smooth_density(survival, n_events))
        failed = cox.failed | (n_points < _FEWEST_GRID_POINTS) | ~(survival.step > 0)
        return TransformedTimes(beta, level, failed, survival, density)

    def _probit_risks(self, weights: Floats) -> tuple[Floats, Floats]:
        """The probit of the Kaplan-Meier risk before each row, and at its own time."""
        risk, edge = 1 - product_limit(weights, self._sample.status == 1), 0.5 / len(self._sample)
        own = (risk.take(self._before, axis=1) + risk.take(self._after, axis=1)) / 2
        return ndtri(risk.clip(edge, 1 - edge)), ndtri(own.clip(edge, 1 - edge))

    def _grid(self, counts: Floats, probit: Floats) -> tuple[Indices, Indices]:
        most = min(41, int(np.ceil(1.3 * len(self._sample) ** (1 / 3))))
        return time_grid(self._sets, counts, probit, self._margin, max(most, 2))

    @property
    def _margin(self) -> float:
        return max(10.0, float(np.sqrt(len(self._sample))) / 2)

    def _check_identified(self) -> Floats:
        sample = self._sample
        if not any(np.unique(column).size >= _FEWEST_VALUES for column in self._z[0][::-1]):
            raise InputError(
                "The transformation model needs the marker or a covariate to be continuous, but "
                f"none has {_FEWEST_VALUES} different values. Use model='cox'."
            )
        stops, (n_points,) = self._grid(sample.ones(), self._probit_risks(sample.sampling[None])[0])
        if n_points < _FEWEST_GRID_POINTS:
            raise InputError(
                f"The transformation model needs {_FEWEST_GRID_POINTS} different event times with "
                f"{np.ceil(self._margin):.0f} events on either side, but the "
                f"{np.count_nonzero(sample.status):,} events in {len(sample):,} rows give "
                f"{n_points}. Use model='cox', which needs fewer."
            )
        return sample.time[stops[0, :n_points] - 1]


def _extend(grid_probits: Floats, heights: Floats, n_points: Indices) -> tuple[Floats, Floats]:
    """G against the probit of the risk, extended in a straight line at each end."""
    rows, last = np.arange(len(grid_probits)), np.maximum(n_points - 1, 0)
    reach, ends = np.minimum(last, _END_INTERVALS), []
    for end, inner, far in (
        (0, reach, -_EXTREME_QUANTILE),
        (last, last - reach, _EXTREME_QUANTILE),
    ):
        grid_probit, height = grid_probits[rows, end], heights[rows, end]
        slope = (height - heights[rows, inner]) / (grid_probit - grid_probits[rows, inner])
        ends.append(height + slope * (far - grid_probit))
    knots = np.pad(
        grid_probits, ((0, 0), (1, 1)), constant_values=(-_EXTREME_QUANTILE, _EXTREME_QUANTILE)
    )
    return knots, np.column_stack([ends[0], heights, ends[1]])


def _error_survival(residuals: Floats, weights: Floats, censored: Flags) -> Tabulated:
    """The Kaplan-Meier curve of the residuals, joined by lines."""
    order = np.argsort(residuals + 1e-9 * censored, axis=1)  # events first at a tie
    ordered = np.take_along_axis(residuals, order, axis=1)
    weights, is_event = np.take_along_axis(weights, order, axis=1), ~censored[order]
    curve = np.vstack([product_limit(w[None], e) for w, e in zip(weights, is_event, strict=True)])
    knots, values = jump_points(ordered, curve)
    extent = knots[:, -1] - knots[:, 0]
    origin = knots[:, 0] - _LAW_MARGIN * extent
    step = extent * (1 + 2 * _LAW_MARGIN) / (LAW_POINTS - 1)
    points = origin[:, None] + step[:, None] * np.arange(LAW_POINTS)
    return Tabulated(origin, step, interpolate(points, knots, values))
