"""Draws missing values so that they agree with a Cox model of the outcome.

It starts with chained equations that hold the event indicator and the Nelson-Aalen hazard (White
and Royston 2009). Those weaken effects, and know nothing of curves or interactions. So each later
cycle fits the Cox model, proposes values from a regression without the outcome, and accepts them
by the subject's own likelihood (Bartlett et al. 2015).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, ndtr, ndtri

from survmark.arrays import Flags, Floats, Indices
from survmark.data.horizons import latest_tie
from survmark.data.resampling import Streams
from survmark.data.sample import Sample, effective_size
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.imputation import (
    gram_matrices,
    metropolis,
    nearest_codes,
    predict_rows,
    renew_products,
)
from survmark.kernels.linear import linear_predictor, row_dots
from survmark.kernels.newton import MAX_ITERATIONS, Derivatives, Objective, maximise
from survmark.kernels.risk_sets import risk_sets
from survmark.models.imputation.variables import Columns, Imputed, Variable

_BLOCK_VALUES = 1_000_000  # data sets times rows times columns, so that a block stays in the cache
_TRIES = 4  # proposals for each value in a cycle
_LEFT_OF_START = 0.02  # the share of the start's error that the cycles may leave
_LONGER_FOR_ESTIMATES = 3
_FIRST_LATENT_DRAWS, _FURTHEST_SCORE = 4, 6.0
_LIGHT_RIDGE = 0.25  # on standardised columns: it only keeps a rare category's effect finite
_EVENTS_PER_COLUMN = 5  # with fewer, a cause's model gets a real penalty


class Sampler:
    """Completes a sample's data, for a block of rows of counts.

    Args:
        sample: The subjects.
        variables: Those with values to impute.
        terms: The terms of the Cox model, which holds every score's.
        stratum: Each subject's stratum in that model, if it has strata.
        ridge: The largest ridge penalty of any score.
        cuts: Rising times at which a score's follow-up ends. Effects may change there.
    """

    def __init__(
        self,
        sample: Sample,
        variables: Sequence[Variable],
        terms: Columns,
        stratum: Indices | None,
        ridge: float,
        cuts: Sequence[float] = (),
    ) -> None:
        self.sample, self.variables = sample, variables
        start = {variable: variable.start[None] for variable in variables}
        self.terms = terms.independent(start, sample.sampling)
        known = terms.complete().independent(start, sample.sampling)
        own = map(Columns.of_variable, variables)
        self.predictors = Columns.join([known, *own]).standardised(start, sample.sampling)
        x = self.predictors.values(start)[0, : len(known)]
        self.stand_ins = {one: _stand_ins(x, one.rows[one.side == 0]) for one in variables}
        # The events of each period count as a cause of their own, which gives them their effects.
        period = np.searchsorted([latest_tie(cut) for cut in cuts], sample.time)
        kinds = sample.status + period * (int(sample.status.max()) + 1)
        self.causes = [
            _Cause(sample, kinds == kind, stratum, len(self.terms), ridge)
            for kind in np.unique(kinds[sample.status > 0])
        ]
        # A cycle shrinks the error by about the share of the information that is missing.
        lacking = self.terms.lacking()
        share = max(lacking.mean(axis=1).max(), lacking[:, sample.status == 1].mean(axis=1).max())
        self.n_cycles = int(
            np.ceil(np.log(_LEFT_OF_START) / np.log(np.clip(share + 0.1, 0.3, 0.95)))
        )

    def impute(self, counts: Floats, streams: Streams, *, proper: bool = False) -> Imputed:
        """One completed data set for each row of `counts`, each from its own random stream.

        Only the subjects who count teach the models; the others are imputed from them. `proper`
        also draws the models' parameters, as Rubin's rules need. Resampling does that for itself.
        """
        codes = {one: np.empty(counts.shape, np.intp) for one in self.variables}
        size = max(_BLOCK_VALUES // (len(self.sample) * len(self.predictors)), 1)
        for block in (slice(first, first + size) for first in range(0, len(counts), size)):
            chain = _Chain(self, counts[block], streams[block], proper)
            with np.errstate(all="ignore"):
                chain.start()
                for _ in range(self.n_cycles * (_LONGER_FOR_ESTIMATES if proper else 1)):
                    chain.refine()
            for variable, own in chain.codes.items():
                codes[variable][block] = own
        return codes


class _Cause:
    """The Cox model of one cause, with Breslow's ties."""

    def __init__(
        self, sample: Sample, is_event: Flags, stratum: Indices | None, width: int, ridge: float
    ) -> None:
        self.is_event = is_event
        few = self.is_event.sum() < _EVENTS_PER_COLUMN * width
        self.ridge = max(ridge, float(width) ** 0.5) if few else _LIGHT_RIDGE
        self._order = None if stratum is None else np.argsort(stratum, kind="stable")
        stratum = np.zeros(len(sample), np.intp) if stratum is None else stratum
        time, is_event, sampling = map(self._sorted, (sample.time, self.is_event, sample.sampling))
        sets = risk_sets(time, is_event, np.r_[0, np.bincount(stratum).cumsum()])
        self._likelihood = PartialLikelihood(sets, np.empty(0), sample.ones(), sampling, False)
        place = np.arange(len(sample)) if self._order is None else np.argsort(self._order)
        # Each subject is in the risk sets from its stratum's first up to its own time.
        self._first, self._end = sets.set_bounds[stratum], sets.first.searchsorted(place, "right")

    def likelihood(self, x: Floats, counts: Floats) -> PartialLikelihood:
        """That of a block of data sets."""
        return replace(self._likelihood, x=self._sorted(x), counts=self._sorted(counts))

    def hazard(self, score: Floats, counts: Floats) -> Floats:
        """(B, n): the cumulative baseline hazard at each subject's own time."""
        likelihood = replace(self._likelihood, counts=self._sorted(counts))
        steps = likelihood.hazard_steps(self._sorted(score))
        total = np.pad(steps.cumsum(axis=1), ((0, 0), (1, 0)))
        return np.asarray(total.take(self._end, axis=1) - total.take(self._first, axis=1))

    def _sorted(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self._order is None else values.take(self._order, axis=-1)


class _Chain:
    """A block of data sets on their way to being completed."""

    def __init__(self, sampler: Sampler, counts: Floats, streams: Streams, proper: bool) -> None:
        self._sampler, self._counts, self._streams, self._proper = sampler, counts, streams, proper
        sample, size = sampler.sample, len(counts)
        self._weights = counts * sample.sampling
        # Unequal weights carry less information than their sum.
        self._inflation = np.sqrt(len(sample) / effective_size(sample.sampling))
        self.codes = {one: np.tile(one.start, (size, 1)) for one in sampler.variables}
        self._x, self._is_warm = np.empty(0), False
        self._z = self._gram = np.empty((size, 0, 0))
        """The columns of the variables' regressions, and their weighted cross-products."""
        self._cox = np.zeros((len(sampler.causes), size, len(sampler.terms)))
        self._logistic: dict[tuple[Variable, int, int], Floats] = {}
        self._latent: dict[tuple[Variable, int], tuple[Floats, Floats]] = {}

    def start(self) -> None:
        """Chained equations, each fitted to the subjects who have its variable."""
        sampler, nothing = self._sampler, np.zeros(self._counts.shape)
        outcomes = [
            column
            for cause in sampler.causes
            for column in (nothing + cause.is_event, cause.hazard(nothing, self._counts))
        ]
        self._z = _with_more(sampler.predictors.values(self.codes), [nothing + 1.0, *outcomes])
        self._gram = gram_matrices(self._z, self._weights)
        for variable in [*sampler.variables] * min(len(sampler.variables), 2):
            gaps = variable.rows[variable.side == 0]
            self.codes[variable][:, variable.rows] = self._propose(variable, 1, gaps)[:, 0]
            self._update(variable)
        width = len(sampler.predictors) + 1
        self._z, self._gram = self._z[:, :width].copy(), self._gram[:, :width, :width].copy()
        self._x = sampler.terms.values(self.codes)

    def refine(self) -> None:
        """One cycle with the Cox model."""
        sampler, causes = self._sampler, self._sampler.causes
        for k, cause in enumerate(causes):
            likelihood = cause.likelihood(self._x, self._counts)
            self._cox[k] = self._fit(likelihood, self._cox[k], cause.ridge)
        scores = [linear_predictor(own, self._x) for own in self._cox]
        hazards = [
            cause.hazard(own, self._counts) for cause, own in zip(causes, scores, strict=True)
        ]
        score, hazard = np.stack(scores, axis=1), np.stack(hazards, axis=1)
        is_event = np.array([cause.is_event for cause in causes])
        for variable in sampler.variables:
            proposals = self._propose(variable, _TRIES, variable.rows[:0])
            slack = self._draw(np.random.Generator.standard_exponential, proposals.shape[1:])
            coefficients = self._cox[:, :, sampler.terms.reading(variable)].transpose(1, 0, 2)
            metropolis(
                self.codes[variable], variable.rows, proposals, slack,
                *sampler.terms.factors(variable, self.codes), np.ascontiguousarray(coefficients),
                score, hazard, is_event,
            )  # fmt: skip
            sampler.terms.update(self._x, variable, self.codes)
            self._update(variable)
        self._is_warm = not self._proper  # a drawn start lies further off

    def _update(self, variable: Variable) -> None:
        """Bring `_z` and its cross-products up to date with a variable's new codes."""
        predictors = self._sampler.predictors
        predictors.update(self._z, variable, self.codes)
        for j in predictors.reading(variable):
            renew_products(self._gram, self._z, self._weights, j)

    def _propose(self, variable: Variable, tries: int, left_out: Indices) -> Indices:
        """(B, tries, rows): codes drawn from the variable's regression on the rest of `_z`."""
        z, weights, gram = self._z, self._weights, self._gram
        if left_out.size:
            weights = weights.copy()
            weights[:, left_out] = 0.0
        own = self._sampler.predictors.reading(variable)
        others = [j for j in range(z.shape[1]) if j not in own]
        shape = tries, variable.rows.size
        replaced, stand_ins = self._sampler.stand_ins[variable]
        if replaced.size:
            z = z.copy()
            z[:, replaced] = stand_ins
        if variable.is_category:
            return self._propose_categories(variable, z.take(others, axis=1), weights, shape)
        if variable.thresholds is None:
            if replaced.size:
                gram = gram_matrices(z, weights)
            elif left_out.size:
                lost = self._weights.take(left_out, axis=1)
                gram = gram - gram_matrices(z.take(left_out, axis=2), lost)
            coefficients, sd = self._regress(gram, own[0], weights)
            centre, spread = self._sampler.predictors.scaling(own[0])
        else:
            coefficients, sd = self._regress_latent(variable, z.copy(), own[0], weights)
            centre, spread = 0.0, 1.0
        mean = predict_rows(coefficients, z, variable.rows)[:, None]
        mean, sd = centre + spread * mean, spread * sd[:, None, None]
        errors = self._draw(np.random.Generator.standard_normal, shape)
        if (beyond := np.flatnonzero(variable.side)).size:  # Tobit: truncated at each one's limit
            side, limit = variable.side[beyond], variable.working[0, variable.start[variable.rows]]
            room = ndtr(-side * (limit[beyond] - mean[:, :, beyond]) / sd)
            errors[:, :, beyond] = -side * ndtri(ndtr(errors[:, :, beyond]) * room.clip(1e-300))
        return nearest_codes(mean + sd * errors, variable.edges, variable.allowed)

    def _regress(self, gram: Floats, j: int, weights: Floats) -> tuple[Floats, Floats]:
        """The coefficients and the residual SD of column `j` on the others; if `proper`, draws."""
        others, total = [k for k in range(gram.shape[1]) if k != j], weights.sum(axis=1)
        information = gram[:, others][:, :, others] + 1e-4 * np.eye(len(others))
        slopes = np.linalg.solve(information, gram[:, others, j, None])[:, :, 0]
        squares = np.maximum(gram[:, j, j] - (slopes * gram[:, others, j]).sum(axis=1), 1e-12)
        df = np.maximum(total - len(others), 1.0)
        sd = np.sqrt(squares / df)
        if self._proper:
            df = df / self._inflation**2
            sd *= np.sqrt(df / [own.chisquare(k) for own, k in zip(self._streams, df, strict=True)])
            slopes += sd[:, None] * self._error(information)
        coefficients = np.zeros(gram.shape[:2])
        coefficients[:, others] = slopes
        return coefficients, sd

    def _regress_latent(
        self, variable: Variable, z: Floats, j: int, weights: Floats
    ) -> tuple[Floats, Floats]:
        """The same for the latent normal behind tied values, which overwrites column `j`.

        It is drawn between each subject's thresholds, from the last regression: an ordered probit.
        """
        key, codes = (variable, z.shape[1]), self.codes[variable]
        bounds = np.r_[-_FURTHEST_SCORE, variable.edges, _FURTHEST_SCORE]
        low, high = bounds[codes], bounds[codes + 1]
        coefficients, sd = self._latent.get(key, (np.zeros(z.shape[:2]), np.ones(len(z))))
        for _ in range(1 if key in self._latent else _FIRST_LATENT_DRAWS):
            mean = linear_predictor(coefficients, z)
            below, above = (ndtr((bound - mean) / sd[:, None]) for bound in (low, high))
            share = below + (above - below) * self._draw(np.random.Generator.random, z.shape[2:])
            z[:, j] = np.clip(mean + sd[:, None] * ndtri(share), low, high)
            gram = gram_matrices(z, weights)
            self._latent[key] = coefficients, sd = self._regress(gram, j, weights)
        return coefficients, sd

    def _propose_categories(
        self, variable: Variable, z: Floats, weights: Floats, shape: tuple[int, int]
    ) -> Indices:
        """A logistic regression for each step from one category to any later one."""
        codes, uniform = self.codes[variable], self._draw(np.random.Generator.random, shape)
        proposals, later = np.zeros(uniform.shape, np.intp), np.ones(1)
        for level in range(len(variable.support) - 1):
            key = variable, level, z.shape[1]
            objective = _logistic(z, codes > level, weights * (codes >= level))
            start = self._logistic.get(key, np.zeros(z.shape[:2]))
            self._logistic[key] = coefficients = self._fit(objective, start, _LIGHT_RIDGE)
            later = later * expit(predict_rows(coefficients, z, variable.rows))
            proposals += uniform < later[:, None]
        return proposals

    def _fit(self, objective: Objective, start: Floats, ridge: float) -> Floats:
        """The coefficients at the maximum, or if `proper` a draw around it."""
        # A cycle changes the data little, so one step from the last maximum reaches the next.
        n_iterations = 2 if self._is_warm else MAX_ITERATIONS
        best = maximise(objective, start, ridge=ridge, n_iterations=n_iterations).coefficients
        if not self._proper:
            return best
        information = np.nan_to_num(objective(best, np.arange(len(best)))[2])
        return best + self._error(information + ridge * np.eye(best.shape[1]))

    def _error(self, information: Floats) -> Floats:
        """(B, p): a draw of the error of estimates with this information."""
        sizes, axes = np.linalg.eigh(information)
        normal = self._draw(np.random.Generator.standard_normal, sizes.shape[1:])
        # The symmetric root is the same whatever signs the linear algebra library gives the axes.
        along = (axes * normal[:, :, None]).sum(axis=1)
        scaled = self._inflation * along / np.sqrt(sizes.clip(1e-8))
        return np.asarray((axes * scaled[:, None]).sum(axis=2))

    def _draw(self, law: Callable[..., object], shape: tuple[int, ...]) -> Floats:
        values = np.empty((len(self._streams), *shape))
        for stream, out in zip(self._streams, values, strict=True):
            law(stream, out=out)
        return values


def _stand_ins(x: Floats, gaps: Indices) -> tuple[Indices, Floats]:
    """Which of the complete predictors `x` a variable's regression must replace, and by what.

    If a whole category, such as a centre, is among the `gaps`, nothing tells of its coefficient,
    and a draw of that would be wild. Its members stand in as an average of the other categories.
    """
    seen = np.delete(x, gaps, axis=1)
    centre = seen.mean(axis=1, keepdims=True)
    sizes, axes = np.linalg.eigh((seen - centre) @ (seen - centre).T)
    if not (unknown := axes[:, sizes < 1e-10 * seen.shape[1]]).size:
        return np.empty(0, np.intp), x[:0]
    replaced, contrasts = np.flatnonzero(abs(unknown).max(axis=1) > 1e-6), unknown.T @ (x - centre)
    slopes = np.linalg.lstsq(contrasts.T, (x - centre)[replaced].T)[0]
    return replaced, x[replaced] - slopes.T @ contrasts


def _with_more(z: Floats, columns: Sequence[Floats]) -> Floats:
    return np.concatenate([z, np.stack(columns, axis=1)], axis=1)


def _logistic(z: Floats, happened: Flags, weights: Floats) -> Objective:
    def derivatives(coefficients: Floats, members: Indices) -> Derivatives:
        own = slice(None) if len(members) == len(z) else members
        x, y, w = z[own], happened[own], weights[own]
        score = linear_predictor(coefficients, x)
        chance = expit(score)
        residual = w * (y - chance)
        gradient = np.column_stack([row_dots(residual, x[:, j].copy()) for j in range(x.shape[1])])
        loglik = row_dots(w, np.log(np.where(y, chance, 1 - chance).clip(1e-300)))
        return loglik, gradient, gram_matrices(x, w * chance * (1 - chance))

    return derivatives
