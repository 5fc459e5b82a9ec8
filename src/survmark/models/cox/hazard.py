"""The proportional hazard of one cause: its estimation, and the fit that predicts."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress, pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from survmark.arrays import Codes, Flags, Floats, Indices
from survmark.data.ages import ages_at_risk, attained
from survmark.data.clusters import Clusters
from survmark.data.horizons import latest_tie
from survmark.data.prediction import Forecast, Memo, risk_from_cloglog
from survmark.data.sample import Sample
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.cox_residuals import CoxResiduals
from survmark.kernels.linear import linear_predictor, row_dots
from survmark.kernels.newton import FOR_COEFFICIENTS, FOR_MEASURES, Maximum, Objective, maximise
from survmark.kernels.ranking import tally
from survmark.kernels.risk_sets import RiskSets, risk_sets
from survmark.kernels.sorting import sort_rows
from survmark.models.regression.curves import Curve
from survmark.models.regression.describing import baseline_block, by_name
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.printing import RISK_FORMULA
from survmark.models.saving import schema

_LEAST_MULTIPLE = 1e-3  # of a score with a standard deviation of one: it keeps only the order
_FURTHEST_START = 3.0  # from the point fit, in any subject's score
_THINNING, _FEWEST_THINNED = 20, 2000  # for a start from a subsample


class Spans(NamedTuple):
    """In a coarse baseline, each step builds up from its start to its end."""

    starts: Floats
    ends: Floats
    parts: Indices
    """How many equal steps it stands for."""
    powers: Floats
    """As in `Curve`."""


@dataclass(frozen=True, eq=False)
class CoxFit(Fit):
    """Coefficients and a step-function baseline hazard for each stratum."""

    times: Floats
    """Event times, in order within each stratum."""
    bounds: Indices
    """Stratum s has the times from `bounds[s]` to `bounds[s + 1]`."""
    hazard_steps: Floats
    """(B, times), at M = 0."""
    follow_up: Floats
    """The longest follow-up in each stratum."""
    spans: Spans | None = None

    def steps_by(self, horizon: float) -> tuple[Flags, Floats]:
        """Which steps have begun by the horizon, and (B, times) how much of each one counts."""
        if self.spans is None:
            return self.times <= latest_tie(horizon), self.hazard_steps
        starts, ends, _, powers = self.spans
        shares = (ends <= latest_tie(horizon)).astype(float)
        rising = (starts < horizon) & (shares == 0)
        shares[rising] = ((horizon - starts[rising]) / (ends - starts)[rising]) ** powers[rising]
        return shares > 0, self.hazard_steps * shares

    def cumulative_hazard(self, horizon: float) -> Floats:
        """(B, strata), at M = 0."""
        stratum = np.arange(self.bounds.size - 1).repeat(self.bounds[1:] - self.bounds[:-1])
        later = self.bounds.size - 1  # a group of its own, which is dropped
        begun, steps = self.steps_by(horizon)
        return tally(np.where(begun, stratum, later)[None], steps, later + 1)[:, :later]

    def changes(self) -> Floats:
        """The times after which M takes another value."""
        return np.empty(0)

    def forecast(self, inputs: Inputs) -> Forecast:
        score = self.score(inputs)
        cloglog = partial(self._cloglog, score, inputs.stratum)
        # Across strata the linear predictor does not order the risks.
        ranked = score if inputs.stratum is None else cloglog
        return Forecast(
            score.shape[1], ranked, partial(risk_from_cloglog, cloglog), cloglog, self.failed
        )

    def risk_formula(self) -> str:
        return RISK_FORMULA

    def baseline(self, encoding: Encoding, horizons: Floats) -> pd.DataFrame:
        survival = np.exp([-self.cumulative_hazard(horizon)[0] for horizon in horizons])
        table = pd.DataFrame({"horizon": horizons.repeat(self.bounds.size - 1)})
        if encoding.strata is not None:
            table["stratum"] = encoding.stratum_levels * horizons.size
        return table.assign(S0=survival.ravel())

    def stratum_follow_up(self) -> Floats:
        return self.follow_up

    def curves(self) -> list[Curve]:
        return [
            Curve(self.times[start:stop], self.hazard_steps[:1, start:stop].cumsum(axis=1), end)
            for (start, stop), end in zip(
                pairwise(self.bounds), self.follow_up.tolist(), strict=True
            )
        ]

    def mean_of(self, fits: Sequence[Self]) -> Self:
        return replace(
            self,
            coefficients=np.mean([fit.coefficients for fit in fits], axis=0),
            failed=np.any([fit.failed for fit in fits], axis=0),
            hazard_steps=np.mean([fit.hazard_steps for fit in fits], axis=0),
        )

    def with_curves(self, curves: Sequence[Curve]) -> Self:
        times, steps, *spans = map(np.concatenate, zip(*map(_steps, curves), strict=True))
        sizes = [(curve.nodes or curve).times.size for curve in curves]
        return replace(
            self,
            times=times,
            bounds=np.cumsum([0, *sizes]),
            hazard_steps=steps[None],
            follow_up=np.array([curve.follow_up for curve in curves]),
            spans=Spans(*spans) if any(curve.linear for curve in curves) else None,
        )

    def _cloglog(self, score: Floats, stratum: Indices | None, horizon: float) -> Floats:
        with np.errstate(divide="ignore"):
            offset = np.log(self.cumulative_hazard(horizon))
        return np.add(score, offset if stratum is None else offset[:, stratum], order="C")

    def to_schema(
        self, encoding: Encoding, curves: Sequence[Curve], exact: bool
    ) -> schema.ProportionalHazards:
        baselines = [baseline_block(curve) for curve in curves]
        return schema.ProportionalHazards(by_name(encoding, self.coefficients[0]), baselines)


def _steps(curve: Curve) -> tuple[Any, ...]:
    """A cumulative hazard as steps: their times, sizes and `Spans`."""
    rises, ends = np.diff(curve.values[0], prepend=0.0), curve.times
    starts = np.append(0.0, ends)[:-1] if curve.linear else ends
    powers = np.ones(ends.size) if curve.powers is None else curve.powers
    if (nodes := curve.nodes) is None:
        return ends, rises, starts, ends, np.ones(ends.size, np.intp), powers
    at = nodes.points
    return nodes.times, rises[at] * nodes.shares, starts[at], ends[at], nodes.parts, powers[at]


def time_at_risk(sample: Sample, inputs: Inputs) -> tuple[Floats | None, Floats]:
    """When each subject enters and leaves, on the hazard's clock. None is from the start."""
    if inputs.age is None:
        return sample.entry, sample.time
    entry, time = ages_at_risk(inputs.age, sample.time)
    return entry if sample.entry is None else attained(inputs.age, sample.entry), time


def time_order(time: Floats, status: Codes) -> Indices:
    """The order by time, and at a tied time that of a `Sample`."""
    by_status = np.argsort((status - 1).view(np.uint8), kind="stable")
    return np.asarray(by_status[sort_rows(time[by_status][None])[0][0]])


class CauseHazard:
    """Cox regression of one cause on one sample; every other outcome ends the time at risk.

    Attributes:
        order: Puts the sample's rows by stratum, and then by time, as `likelihood` has them.
        entry, time: Each row's `time_at_risk`, in that order.
        terms: The name of each coefficient.
        spread: What each coefficient is divided by to be in the caller's units.
        free: Which coefficients are estimated. An offset's is held at 1 for the event, and at 0
            for a competing cause.
        penalty: The ridge penalty on the standardised coefficients.
    """

    def __init__(
        self,
        sample: Sample,
        encoding: Encoding,
        inputs: Inputs,
        cause: int = 1,
        *,
        efron: bool = True,
        ridge: float = 0.0,
    ) -> None:
        self.sample, self.cause, self._memo = sample, cause, Memo()
        self.terms, self.spread = encoding.design.names, encoding.spread
        width = len(self.terms)
        self.free = np.arange(width) < width - len(encoding.design.formula.offsets)
        # `ridge` is per sample variance, as in R; the columns have a population variance of one.
        self.penalty = ridge * len(sample) / max(len(sample) - 1, 1)
        self.order: Indices | slice = slice(None)
        bounds, (entry, time) = None, time_at_risk(sample, inputs)
        if time is not sample.time:
            self.order = time_order(time, sample.status)
        if inputs.stratum is not None:
            rows = np.arange(len(sample))[self.order]
            self.order = rows[np.argsort(inputs.stratum[rows], kind="stable")]
            bounds = np.r_[0, np.cumsum(np.bincount(inputs.stratum))]
        self.entry = None if entry is None else entry[self.order]
        self.time = time = time[self.order]
        sets = risk_sets(time, sample.status[self.order] == cause, bounds, self.entry)
        self.times, self.follow_up = time[sets.begin], time[sets.row_bounds[1:] - 1]
        x = inputs.x if isinstance(self.order, slice) else inputs.x.take(self.order, axis=1)
        x = np.ascontiguousarray(x[None])
        self.likelihood = PartialLikelihood(
            sets, x, sample.ones(), sample.sampling[self.order], efron
        )

    def on(self, x: Floats) -> Self:
        """The same hazard on a block of imputed columns, (B, p, n)."""
        hazard = copy(self)
        hazard.likelihood = replace(self.likelihood, x=np.ascontiguousarray(x[:, :, self.order]))
        return hazard

    def sets_among(self, rows: Indices) -> RiskSets:
        """The risk sets of some subjects alone, given their rising places in `order`."""
        is_event = self.sample.status[self.order][rows] == self.cause
        bounds = rows.searchsorted(self.likelihood.sets.row_bounds)
        entry = None if self.entry is None else self.entry[rows]
        return risk_sets(self.time[rows], is_event, bounds, entry)

    def weighted_by(self, counts: Floats) -> PartialLikelihood:
        """The likelihood of each row of `counts`, which are in the sample's order."""
        return replace(self.likelihood, counts=np.ascontiguousarray(counts[:, self.order]))

    def estimate(
        self, counts: Floats, start: Floats | None = None, penalty: Floats | None = None,
        *, last_move: float = FOR_COEFFICIENTS,
    ) -> tuple[CoxFit, Maximum]:  # fmt: skip
        """Fit each row of `counts`. One with separation is kept: its risks have finite limits."""
        likelihood = self.weighted_by(counts)
        start = self._rough_start() if start is None else start
        shape = len(counts), len(self.terms)
        maximum = maximise(
            self.objective(likelihood),
            np.broadcast_to(np.where(self.free, start, self.spread * (self.cause == 1)), shape),
            free=np.broadcast_to(self.free, shape),
            ridge=self.penalty if penalty is None else penalty,
            last_move=last_move,
        )
        with np.errstate(all="ignore"):
            return self._fit(likelihood, maximum), maximum

    def refit(self, counts: Floats, point: Maximum) -> CoxFit:
        """As `estimate`, from where the subjects' influence on the `point` fit says that it ends.

        That saves one of Newton's passes, which in a large sample leaves one.
        """
        influence, reach = self._memo.once("influence", lambda: self._influence(point))
        change = np.subtract(counts[:, self.order], 1.0, order="C")
        shift = np.zeros((len(counts), len(self.terms)))
        for j, own in zip(np.flatnonzero(self.free), influence, strict=True):
            shift[:, j] = row_dots(change, own[None])
        furthest = row_dots(np.abs(shift), reach[None]).clip(min=_FURTHEST_START)
        start = point.coefficients + shift * (_FURTHEST_START / furthest)[:, None]
        return self.estimate(counts, start, last_move=FOR_MEASURES)[0]

    def _influence(self, point: Maximum) -> tuple[Floats, Floats]:
        """Each subject's influence on the free coefficients, and each column's furthest value."""
        information = point.last_trial[1][2][0][np.ix_(self.free, self.free)]
        inverse = np.linalg.pinv(information + self.penalty * np.eye(len(information)))
        scores, x = self.scores(point.coefficients[0])[self.free], self._columns()
        reach = np.maximum(x.max(axis=1), -x.min(axis=1))
        return np.nan_to_num(inverse @ scores, copy=False), reach

    def estimate_along(self, counts: Floats, direction: Floats) -> tuple[CoxFit, Maximum]:
        """Fit a positive multiple of each row of `direction`. The maximum is that multiple's."""
        likelihood = self.weighted_by(counts)
        score = linear_predictor(direction, likelihood.x)
        scale = maximise(replace(likelihood, x=score[:, None]), np.zeros((len(counts), 1)))
        coefficients = np.maximum(scale.coefficients, _LEAST_MULTIPLE) * direction
        with np.errstate(all="ignore"):
            return self._fit(likelihood, replace(scale, coefficients=coefficients)), scale

    def summarise(self, maximum: Maximum) -> Summary:
        """The point estimate with its covariance, robust under sampling weights or clusters."""
        loglik, _, information = maximum.derivatives(self.objective(self.likelihood))
        estimate, free, scores = maximum.coefficients[0], self.free, None
        identity, leverage = np.eye(int(free.sum())), None
        information = information[0][np.ix_(free, free)] + self.penalty * identity
        if self.robust:
            scores = self.scores(estimate)[free]
            leverage = np.zeros(len(self.sample))  # without weights, t alone holds the size
            if self.sample.weighted:
                covariance = np.zeros((free.size, free.size))
                covariance[np.ix_(free, free)] = np.linalg.inv(information)
                leverage = self.leverage(estimate, covariance)
            # The penalty counts as data here too, or an unseen effect has no variance.
            scores = np.c_[scores, np.sqrt(self.penalty) * identity]
        return Summary.from_information(
            list(compress(self.terms, free)),
            estimate[free],
            information,
            self.spread[free],
            loglik=None if self.penalty else float(loglik[0]),
            scores=scores,
            clusters=self.clusters,
            x=self.centred_columns() if self.clusters else None,
            leverage=leverage,
        )

    def leverage(self, estimate: Floats, covariance: Floats) -> Floats:
        """(n,) how far the fit is drawn towards each subject, which shrinks its score."""
        return CoxResiduals(self.likelihood, estimate).leverage(covariance)

    @property
    def clusters(self) -> Clusters | None:
        """The subjects' clusters, in the likelihood's order."""
        return None if self.sample.cluster is None else Clusters(self.sample.cluster[self.order])

    def centred_columns(self) -> Floats:
        """(estimated coefficients, n): the column of each, less its mean in each stratum."""
        x, bounds = self._columns()[self.free], self.likelihood.sets.row_bounds
        means = np.add.reduceat(x, bounds[:-1], axis=1) / np.diff(bounds)
        return np.asarray(x - means.repeat(np.diff(bounds), axis=1))

    def _columns(self) -> Floats:
        return np.asarray(self.likelihood.x[0])

    @property
    def robust(self) -> bool:
        """Whether variances are sandwich estimates."""
        return self.sample.weighted or self.sample.cluster is not None

    def objective(self, likelihood: PartialLikelihood) -> Objective:
        """What is maximised, given the risk sets and weights of `likelihood`."""
        return likelihood

    def scores(self, estimate: Floats) -> Floats:
        """(p, n): each subject's weighted part of the gradient."""
        return CoxResiduals(self.likelihood, estimate).score() * self.likelihood.sampling

    def _rough_start(self) -> Floats:
        """In a large sample, the fit to a few of its rows, which saves Newton's first passes."""
        whole, rows = self.likelihood, np.arange(0, len(self.sample), _THINNING)
        if rows.size < _FEWEST_THINNED or type(self) is not CauseHazard:
            return np.zeros(len(self.terms))
        thin = copy(self)
        thin.sample = self.sample.take(np.arange(len(self.sample))[self.order][rows])
        thin.order, thin.time, thin.penalty = slice(None), self.time[rows], self.penalty / _THINNING
        thin.entry = None if self.entry is None else self.entry[rows]
        sets = self.sets_among(rows)
        x, ones = whole.x.take(rows, axis=2), thin.sample.ones()
        thin.likelihood = PartialLikelihood(sets, x, ones, thin.sample.sampling, whole.efron)
        maximum = thin.estimate(ones)[1]
        return np.where(maximum.converged[0] & ~maximum.diverging[0], maximum.coefficients[0], 0.0)

    def _fit(self, likelihood: PartialLikelihood, maximum: Maximum) -> CoxFit:
        steps = likelihood.hazard_steps(linear_predictor(maximum.coefficients, likelihood.x))
        return self._with_steps(maximum, steps)

    def _with_steps(self, maximum: Maximum, steps: Floats) -> CoxFit:
        failed, bounds = ~maximum.converged, self.likelihood.sets.set_bounds
        return CoxFit(maximum.coefficients, failed, self.times, bounds, steps, self.follow_up)
