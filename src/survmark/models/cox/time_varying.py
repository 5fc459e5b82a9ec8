"""Cox regression with effects that change with time (Therneau and Grambsch 2000, section 6.5)."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from survmark.arrays import Floats
from survmark.data.prediction import Forecast
from survmark.data.round_numbers import roundest
from survmark.data.sample import Sample
from survmark.errors import InputError
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.cox_varying import VaryingLikelihood
from survmark.kernels.linear import linear_predictor
from survmark.kernels.newton import Maximum
from survmark.models.cox.hazard import CauseHazard, CoxFit, risk_from_cloglog
from survmark.models.cox.panels import Panelling
from survmark.models.cox.time_effects import FUNCTIONS, TimeEffects, TimeVarying, apply_function
from survmark.models.regression.curves import Curve
from survmark.models.regression.describing import baseline_block, by_name
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Summary, TimeScale
from survmark.models.regression.printing import weighted_sum
from survmark.models.saving import schema

MAX_ROWS_BY_EVENTS = 50_000_000  # for a function of time under competing risks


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
        observed = x[effects.columns] * effects.factors(sample.time[self.order])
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
        covariance = matrix @ summary.covariance @ matrix.T
        return replace(summary, estimate=matrix @ summary.estimate, covariance=covariance)

    def terms_at_own_time(self, x: Floats) -> tuple[Floats, Floats]:
        """(q, n) terms, and the matrix from the table's coefficients to theirs."""
        terms = x[self.effects.columns] * self.effects.factors(self.sample.time)
        return terms, np.linalg.inv(self.effects.uncentring()) * self.spread

    def objective(self, likelihood: PartialLikelihood) -> VaryingLikelihood:
        return replace(self._varying, base=likelihood)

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
