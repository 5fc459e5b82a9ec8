"""Cox regression with effects that change with time (Therneau and Grambsch 2000, section 6.5)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from math import lgamma, log

import numpy as np

from survmark.arrays import Floats
from survmark.data.clusters import leverage_of_scores
from survmark.data.prediction import Forecast, risk_from_cloglog
from survmark.data.round_numbers import roundest
from survmark.data.sample import Sample
from survmark.errors import InputError
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.cox_varying import Panel, VaryingLikelihood, lagrange_weights
from survmark.kernels.linear import linear_predictor
from survmark.kernels.newton import Maximum
from survmark.models.cox.hazard import CauseHazard, CoxFit
from survmark.models.cox.time_effects import (
    FUNCTIONS,
    Function,
    TimeEffects,
    TimeVarying,
    apply_function,
)
from survmark.models.regression.curves import Curve
from survmark.models.regression.describing import baseline_block, by_name
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Summary, TimeScale
from survmark.models.regression.printing import weighted_sum
from survmark.models.saving import schema

MAX_ROWS_BY_EVENTS = 50_000_000  # for a function of time under competing risks
RELATIVE_ERROR = 1e-8  # in any subject's interpolated hazard
_MAX_NODES = 26


@dataclass(frozen=True, eq=False)
class VaryingFit(CoxFit):
    """A Cox fit with a coefficient for each of its `effects`."""

    effects: TimeEffects = field(kw_only=True)

    def changes(self) -> Floats:
        return self.times if self.effects.functions else self.effects.cuts

    def score(self, inputs: Inputs, horizon: float | None = None) -> Floats:
        if horizon is None:
            raise InputError(
                "The model has time-varying effects, so its score depends on the time. Give a "
                "horizon, as in score(data, horizon=365)."
            )
        return linear_predictor(self._slopes(horizon), inputs.x[None])

    def forecast(self, inputs: Inputs) -> Forecast:
        cloglog = partial(self._log_hazard, inputs)
        return Forecast(
            inputs.x.shape[1], cloglog, partial(risk_from_cloglog, cloglog), None, self.failed
        )

    def risk_formula(self) -> str:
        return (
            "Risk by time t = 1 - exp(-H), where H sums exp(M(s)) times the step in -log S0(s)\n"
            "over the event times s <= t. .baseline(times) gives S0, the survival at M = 0."
        )

    def equation(self, encoding: Encoding, digits: int) -> str:
        """M(t), with a line for each interval."""
        effects, lines = self.effects, []
        plain = effects.uncentring() @ self.coefficients[0]
        for after, until in zip([None, *effects.cuts], [*effects.cuts, None], strict=True):
            inside = effects.factors(np.array([2 * (after or 0) if until is None else until]))[:, 0]
            groups: dict[str, Floats] = {}
            for effect, value, applies in zip(effects.effects, plain, inside, strict=True):
                if effect.function or applies:
                    key = f" + {effect.when} * " if effect.function else ""
                    groups.setdefault(key, np.zeros(encoding.spread.size))[effect.column] += value
            sums = {key: weighted_sum(encoding, group, digits) for key, group in groups.items()}
            text = sums.pop("") + "".join(f"{key}({total})" for key, total in sums.items())
            when = replace(effects.effects[0], after=after, until=until).when
            lines.append(f"M(t) = {text}" + (when and f", for {when}"))
        if "log" in effects.functions:
            lines.append("In log(t), a time before the first event after 0 counts as that event's.")
        return "\n".join(lines)

    @property
    def varies(self) -> bool:
        return True

    def cuts(self) -> Floats:
        return self.effects.cuts

    def time_scale(self) -> TimeScale | None:
        for function in ("log", "sqrt", "linear"):
            if function in self.effects.functions:
                forward = partial(apply_function, function, earliest=self.effects.earliest)
                return TimeScale(forward, FUNCTIONS[function].inverse)
        return None

    def _slopes(self, time: float) -> Floats:
        """(B, p): each design column's coefficient at one time."""
        columns = self.effects.columns
        slopes = np.zeros((len(self.failed), columns.max() + 1))
        np.add.at(slopes.T, columns, self.coefficients.T * self.effects.factors(np.array([time])))
        return slopes

    def _log_hazard(self, inputs: Inputs, horizon: float) -> Floats:
        """(B, n): the log of each subject's cumulative hazard."""
        begun, hazard_steps = self.steps_by(horizon)
        n_strata, reached = self.bounds.size - 1, np.flatnonzero(begun)
        strata = np.repeat(np.arange(n_strata), np.diff(self.bounds))[reached]
        panels = Panelling(self.effects, self.times[reached], inputs.x)
        hazard = np.zeros((len(self.failed), inputs.x.shape[1]))
        for member in np.flatnonzero(~self.failed):
            coefficients = self.coefficients[member]
            for panel in panels(coefficients):
                steps = panel.weights * hazard_steps[member, reached[panel.members]]
                relative = panel.relative(coefficients, self.effects.columns, inputs.x)
                for at_node, share in zip(relative, steps, strict=True):
                    totals = np.bincount(strata[panel.members], share, n_strata)
                    hazard[member] += (
                        at_node * totals[0 if inputs.stratum is None else inputs.stratum]
                    )
        with np.errstate(divide="ignore"):
            return np.log(hazard)

    def to_schema(
        self, encoding: Encoding, curves: Sequence[Curve], exact: bool
    ) -> schema.ProportionalHazards:
        constant, varying, effects = np.zeros(encoding.spread.size), [], self.effects
        for effect, value in zip(
            effects.effects, effects.uncentring() @ self.coefficients[0], strict=True
        ):
            j = effect.column
            if effect.when:
                when = effect.function, effect.after, effect.until
                name, coefficient = encoding.design.names[j], float(value / encoding.spread[j])
                varying.append(schema.Varying(name, coefficient, *when))
            else:
                constant[j] += value
        log_from = None
        if "log" in effects.functions:  # it is the time of the first event
            log_from = (
                effects.earliest if exact else roundest(effects.earliest / 2, effects.earliest)
            )
        baselines = [baseline_block(curve) for curve in curves]
        return schema.ProportionalHazards(by_name(encoding, constant), baselines, varying, log_from)


class VaryingHazard(CauseHazard):
    """Cox regression of one cause, with time-varying `effects`."""

    def __init__(
        self,
        sample: Sample,
        encoding: Encoding,
        inputs: Inputs,
        cause: int,
        effects: TimeEffects,
        *,
        efron: bool,
        ridge: float,
    ) -> None:
        super().__init__(sample, encoding, inputs, cause, efron=efron, ridge=ridge)
        self.effects, x = effects, self.likelihood.x[0]
        self.terms, self.spread = effects.names(encoding.design), encoding.spread[effects.columns]
        self.free = self.free[effects.columns]
        observed = x[effects.columns] * effects.factors(self.time)
        observed *= sample.status[self.order] == cause
        self._varying = VaryingLikelihood(
            self.likelihood,
            effects.columns,
            effects.factors(self.times),
            observed,
            Panelling(effects, self.times, x),
        )

    def summarise(self, maximum: Maximum) -> Summary:
        # A function of time shares its column's spread, so the two changes of scale commute.
        summary, matrix = super().summarise(maximum), self.effects.uncentring()
        matrix = matrix[np.ix_(self.free, self.free)]
        covariance = matrix @ summary.covariance @ matrix.T
        return replace(summary, estimate=matrix @ summary.estimate, covariance=covariance)

    def _columns(self) -> Floats:
        return np.asarray(self.likelihood.x[0, self.effects.columns])

    def terms_at_own_time(self, x: Floats) -> tuple[Floats, Floats]:
        """(q, n) terms, and the matrix from the table's coefficients to theirs."""
        terms = x[self.effects.columns] * self.effects.factors(self.sample.time)
        return terms, np.linalg.inv(self.effects.uncentring()) * self.spread

    def objective(self, likelihood: PartialLikelihood) -> VaryingLikelihood:
        return replace(self._varying, base=likelihood)

    def leverage(self, estimate: Floats, covariance: Floats) -> Floats:
        """From the scores, since a subject's columns change with time."""
        return leverage_of_scores(self.scores(estimate)[self.free])

    def scores(self, estimate: Floats) -> Floats:
        return self._varying.scores(estimate)

    def _fit(self, likelihood: PartialLikelihood, maximum: Maximum) -> VaryingFit:
        steps = self.objective(likelihood).hazard_steps(maximum.coefficients)
        return VaryingFit(**vars(self._with_steps(maximum, steps)), effects=self.effects)


def learn_effects(shapes: TimeVarying, encoding: Encoding, sample: Sample) -> TimeEffects:
    """The effects for this sample, if it can support them."""
    event_times = sample.time[sample.status > 0]
    effects = TimeEffects.learn(shapes, encoding.design, event_times)
    own = sample.time[sample.status == 1]
    for effect, factor in zip(effects.effects, effects.factors(own), strict=True):
        if not (effect.function or factor.any()):
            raise InputError(
                f"time_varying gives {encoding.design.names[effect.column]!r} the interval "
                f"{effect.when}, which holds no event. Events run from {own[0]:g} to {own[-1]:g}: "
                "move or remove that cut point."
            )
    work = len(sample) * np.unique(event_times).size
    if sample.competing and effects.functions and work > MAX_ROWS_BY_EVENTS:
        raise InputError(
            "Under competing risks, a function of time in time_varying is limited to "
            f"{MAX_ROWS_BY_EVENTS:,} rows times distinct event times, and this cohort has "
            f"{work:,}. Give cut points instead, such as [365, 1000], or round the times."
        )
    return effects


class Panelling:
    """Halves each interval until Chebyshev interpolation is accurate for the most extreme subject.

    A panel with no more times than it would need nodes is worked out at those times.
    """

    def __init__(self, effects: TimeEffects, times: Floats, x: Floats) -> None:
        self.effects = effects
        self.extremes = np.maximum(x.max(axis=1), -x.min(axis=1))[effects.columns]
        self.moments, self.place = np.unique(times, return_inverse=True)
        self.factors = effects.factors(self.moments)
        ends = self.moments.searchsorted(effects.cuts, "right")
        self.intervals = list(pairwise(np.unique(np.r_[0, ends, self.moments.size]).tolist()))
        # One function is interpolated on its own scale; a mixture, on time itself.
        self.mixed = len(effects.functions) > 1
        self.scale: Function = "linear" if self.mixed else min(effects.functions, default="linear")
        self.scaled = apply_function(self.scale, self.moments, effects.earliest)

    def __call__(self, coefficients: Floats) -> Iterator[Panel]:
        """Panels that cover the times, fine enough for these coefficients."""
        pull, pending = np.abs(coefficients) * self.extremes, self.intervals.copy()
        while pending:
            low, high = pending.pop()
            count = self._count_nodes(pull, low, high)
            if count <= _MAX_NODES:
                yield self._panel(low, high, count)
                continue
            middle = self.scaled.searchsorted((self.scaled[low] + self.scaled[high - 1]) / 2)
            middle = min(max(middle, low + 1), high - 1)
            pending += [(low, middle), (middle, high)]

    def _count_nodes(self, pull: Floats, low: int, high: int) -> int:
        change = np.abs(self.factors[:, high - 1] - self.factors[:, low])
        if not change.any():
            return 1
        if self.mixed and self.moments[high - 1] > 2 * self.moments[low]:
            return high - low  # too near zero, where log and sqrt are not smooth
        swing = float(pull @ change) / 2 + 1e-9  # a log hazard strays this far from its middle
        fewest = 14 if self.mixed else 3
        swing *= 1.5 if self.mixed else 1.0
        for count in range(fewest, min(high - low, _MAX_NODES + 1)):
            # Chebyshev's bound for exp, with two nodes spare for the information's squared factor.
            degree = count - 2
            bound = degree * log(swing / 2) - lgamma(degree + 1) + swing + swing * swing / 4 / count
            if bound < log(RELATIVE_ERROR / 4):
                return count
        return high - low

    def _panel(self, low: int, high: int, count: int) -> Panel:
        members = np.flatnonzero((low <= self.place) & (self.place < high))
        place = self.place[members]
        if count in (1, high - low):
            weights = (place - low) % count == np.arange(count)[:, None]
            return Panel(members, self.factors[:, low : low + count].copy(), weights.astype(float))
        angles = (np.arange(count) + 0.5) * (np.pi / count)
        start, end = self.scaled[low], self.scaled[high - 1]
        nodes = (start + end) / 2 + (end - start) / 2 * np.cos(angles)
        barycentric = np.sin(angles) * (-1.0) ** np.arange(count)
        factors = self.effects.factors(FUNCTIONS[self.scale].inverse(nodes))
        return Panel(members, factors, lagrange_weights(nodes, barycentric, self.scaled[place]))
