"""How coefficients change with time: the `time_varying` option, and its functions of time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import lgamma, log
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.data.formulas.design import Design
from survmark.data.formulas.formula import Formula
from survmark.errors import InputError
from survmark.kernels.cox_varying import Panel, lagrange_weights

Function: TypeAlias = Literal["linear", "log", "sqrt"]
TimeVarying: TypeAlias = Mapping[str, Function | Sequence[float]]

MAX_CUTS = 20
_MAX_NODES = 26
_ERROR = 1e-8  # relative, in any subject's interpolated hazard
# Each function of time, its inverse, and how it is written.
_FUNCTIONS: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats], str]] = {
    "linear": (np.positive, np.positive, "t"),
    "log": (np.log, np.exp, "log(t)"),
    "sqrt": (np.sqrt, np.square, "sqrt(t)"),
}


def check_time_varying(given: object, formula: Formula) -> TimeVarying | None:
    """The option in one spelling: terms as the formula labels them, and cut points as tuples."""
    if given is None:
        return None
    if not isinstance(given, Mapping):
        raise InputError(
            f"time_varying is {given!r}, but must map terms to a function of time or to cut "
            "points, as in {'age': 'log', 'bili': [365, 1000]}."
        )
    checked = {}
    for key, shape in given.items():
        term = _find_term(key, formula)
        if term in checked:
            raise InputError(f"time_varying names the term {term!r} twice. Give it once.")
        checked[term] = _check_shape(key, shape)
    return {term: checked[term] for term in formula.terms if term in checked} or None


def _find_term(key: object, formula: Formula) -> str:
    for term, factors in zip(formula.terms, formula.factors, strict=True):
        if [(factor.op, factor.columns) for factor in factors] == [("column", (key,))]:
            return term
    try:
        (wanted,) = Formula(str(key)).factors
        return formula.terms[[set(factors) for factors in formula.factors].index(set(wanted))]
    except ValueError:
        raise InputError(
            f"time_varying names {key!r}, but must name a term of the formula: "
            f"{', '.join(map(repr, formula.terms))}."
        ) from None


def _check_shape(key: object, shape: object) -> Function | tuple[float, ...]:
    if isinstance(shape, str) and shape in _FUNCTIONS:
        return shape  # type: ignore[return-value]
    cuts = np.atleast_1d(np.asarray(shape, object)).tolist()
    if (
        0 < len(cuts) <= MAX_CUTS
        and all(isinstance(cut, Real) and not isinstance(cut, bool) for cut in cuts)
        and all(low < high for low, high in pairwise([0, *cuts, 1e300]))
    ):
        return tuple(map(float, cuts))
    raise InputError(
        f"time_varying has {shape!r} for {key!r}, but needs 'linear', 'log', 'sqrt', or up to "
        f"{MAX_CUTS} rising times above zero that divide follow-up, such as [365, 1000]."
    )


@dataclass(frozen=True)
class Effect:
    """One coefficient: it multiplies a design column, and a function of time or an interval."""

    column: int
    function: Function | None = None
    after: float | None = None
    until: float | None = None
    centre: float = 0.0
    spread: float = 1.0
    """The function is standardised over the event times."""

    @property
    def when(self) -> str:
        """The function or interval as text; empty for a constant effect."""
        if self.function is not None:
            return _FUNCTIONS[self.function][2]
        if self.until is None:
            return "" if self.after is None else f"t > {self.after:.10g}"
        return ("" if self.after is None else f"{self.after:.10g} < ") + f"t <= {self.until:.10g}"


@dataclass(frozen=True)
class TimeEffects:
    """A model's coefficients: one for each design column, and then those that vary with time."""

    effects: tuple[Effect, ...]
    earliest: float
    """The first event time above zero. Under a logarithm, earlier times count as this one."""

    @classmethod
    def learn(cls, shapes: TimeVarying, design: Design, event_times: Floats) -> "TimeEffects":
        """The effects that `shapes` asks for."""
        earliest = float(event_times[event_times > 0].min(initial=event_times.max() or 1.0))
        effects = [Effect(column) for column in range(len(design.names))]
        for term, shape in shapes.items():
            for column in range(len(design.names))[design.terms[term]]:
                if isinstance(shape, str):
                    values = _apply(shape, event_times, earliest)
                    centre, spread = float(values.mean()), float(values.std()) or 1.0
                    effects.append(Effect(column, shape, centre=centre, spread=spread))
                else:
                    effects[column] = Effect(column, until=shape[0])
                    effects += [Effect(column, None, *ends) for ends in pairwise([*shape, None])]
        return cls(tuple(effects), earliest)

    @property
    def columns(self) -> Indices:
        """The design column of each coefficient."""
        return np.array([effect.column for effect in self.effects])

    @property
    def cuts(self) -> Floats:
        """The times after which an interval starts."""
        return np.array(sorted({e.after for e in self.effects if e.after is not None}), float)

    @property
    def functions(self) -> set[str]:
        """The functions of time in use."""
        return {effect.function for effect in self.effects if effect.function is not None}

    def names(self, design: Design) -> tuple[str, ...]:
        """The name of each coefficient."""
        return tuple(
            design.names[e.column] + (f" * {e.when}" if e.function else e.when and f" ({e.when})")
            for e in self.effects
        )

    def factors(self, times: Floats) -> Floats:
        """(q, times): what multiplies each coefficient."""
        factors = np.ones((len(self.effects), times.size))
        for row, effect in zip(factors, self.effects, strict=True):
            if effect.function is not None:
                values = _apply(effect.function, times, self.earliest)
                row[:] = (values - effect.centre) / effect.spread
            if effect.after is not None:
                row *= times > effect.after
            if effect.until is not None:
                row *= times <= effect.until
        return factors

    def uncentring(self) -> Floats:
        """The matrix that turns coefficients of standardised functions into those of plain ones."""
        matrix = np.diag([1 / effect.spread for effect in self.effects])
        for k, effect in enumerate(self.effects):
            matrix[effect.column, k] -= effect.centre / effect.spread
        return matrix

    def panelling(self, times: Floats, x: Floats) -> Callable[[Floats], Iterator[Panel]]:
        """A function from coefficients to the panels that cover `times` for the subjects `x`."""
        return _Panelling(self, times, np.maximum(x.max(axis=1), -x.min(axis=1))[self.columns])


def _apply(function: str, times: Floats, earliest: float) -> Floats:
    return _FUNCTIONS[function][0](np.maximum(times, earliest) if function == "log" else times)


class _Panelling:
    """Halves each interval until Chebyshev interpolation is accurate for the most extreme subject.

    A panel with no more times than it would need nodes is worked out at those times.
    """

    def __init__(self, effects: TimeEffects, times: Floats, extremes: Floats) -> None:
        self.effects, self.extremes = effects, extremes
        self.moments, self.place = np.unique(times, return_inverse=True)
        self.factors = effects.factors(self.moments)
        ends = self.moments.searchsorted(effects.cuts, "right")
        self.intervals = list(pairwise(np.unique(np.r_[0, ends, self.moments.size]).tolist()))
        # One function is interpolated on its own scale; a mixture, on time itself.
        self.mixed = len(effects.functions) > 1
        self.scale = next(iter(effects.functions)) if len(effects.functions) == 1 else "linear"
        self.scaled = _apply(self.scale, self.moments, effects.earliest)

    def __call__(self, coefficients: Floats) -> Iterator[Panel]:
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
            if bound < log(_ERROR / 4):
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
        factors = self.effects.factors(_FUNCTIONS[self.scale][1](nodes))
        return Panel(members, factors, lagrange_weights(nodes, barycentric, self.scaled[place]))
