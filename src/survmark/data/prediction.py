"""What a model hands to a measure."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.kernels.ranking import Ranking, rank

Value = TypeVar("Value")
ByHorizon: TypeAlias = Callable[[float], Floats]
Choice: TypeAlias = Mapping[str, int]
"""The terms that a fit chose, each with the sign of its effect, or 0 if it has no single one."""

_KEPT_VALUES = 4_000_000  # per forecast, over the horizons that it remembers


class Memo:
    """Works things out once. `functools.cached_property` would make threads queue on 3.11."""

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        """What was remembered is left out of a pickle."""
        return vars(self) | {"_known": {}}

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """The value of `make()`, remembered under `key`."""
        if key not in self._known:
            self._known[key] = make()
        return cast(Value, self._known[key])


class Forecast(Memo):
    """The scores and risks of one block of fits, worked out for a horizon when asked.

    Arrays are (B, n), or (1, n) for a fixed score. A higher score means a higher risk.

    Args:
        n_subjects: The n of those arrays.
        score: One array if it orders the risks at every horizon, else a function of the horizon.
        risk: The probability of the event by a horizon; None for a bare marker.
        cloglog: log(-log(1 - risk)), where the model has it without rounding a risk to 0 or 1.
        failed: (B,) fits that failed. Their scores and risks may hold anything.
    """

    chosen: Callable[[], Sequence[Choice]] | None = None
    """Lists what each fit chose, if the model chooses its own terms."""

    def __init__(
        self,
        n_subjects: int,
        score: Floats | ByHorizon,
        risk: ByHorizon | None = None,
        cloglog: ByHorizon | None = None,
        failed: Flags | None = None,
    ) -> None:
        super().__init__()
        self.n_subjects, self.score, self.risk, self.cloglog = n_subjects, score, risk, cloglog
        self.failed = np.zeros(1, np.bool_) if failed is None else failed
        self._room = _KEPT_VALUES // (n_subjects * self.failed.size)
        self._by_horizon: dict[float, Memo] = {}
        self._latest: dict[float, Memo] = {}

    @classmethod
    def stacked(cls, parts: Sequence["Forecast"], n_subjects: int) -> "Forecast":
        """One block, from forecasts of one kind."""
        first, failed = parts[0], np.concatenate([part.failed for part in parts])
        score, risk, cloglog = (
            partial(_stack, parts, name) for name in ("score", "risk", "cloglog")
        )
        ranked = score if callable(first.score) else score(0.0)
        return cls(n_subjects, ranked, first.risk and risk, first.cloglog and cloglog, failed)

    def at(self, horizon: float) -> "Prediction":
        """The prediction for one horizon."""
        memo = self._by_horizon.get(horizon) or self._latest.get(horizon) or Memo()
        if len(self._by_horizon) < self._room:
            self._by_horizon[horizon] = memo
        self._latest = {horizon: memo}
        return Prediction(self, horizon, memo)

    def among(self, rows: Indices) -> "Forecast":
        """The forecast for some of the subjects."""

        def narrowed(name: str) -> ByHorizon:
            return lambda horizon: getattr(self.at(horizon), name).take(rows, axis=1)

        score = narrowed("score") if callable(self.score) else self.score.take(rows, axis=1)
        risk, cloglog = self.risk and narrowed("risk"), self.cloglog and narrowed("cloglog")
        return Forecast(rows.size, score, risk, cloglog, self.failed)

    def of_fits(self, fits: slice) -> "Forecast":
        """The forecast of some of the block's fits. A fixed score serves them all."""
        if self.failed.size == 1:
            return self

        def narrowed(function: ByHorizon) -> ByHorizon:
            return lambda horizon: self.at(horizon).value_of(function)[fits]

        score = narrowed(self.score) if callable(self.score) else self.score[fits]
        risk, cloglog = self.risk and narrowed(self.risk), self.cloglog and narrowed(self.cloglog)
        return Forecast(self.n_subjects, score, risk, cloglog, self.failed[fits])


def risk_from_cloglog(cloglog: ByHorizon, horizon: float) -> Floats:
    """The risk whose log cumulative hazard is `cloglog(horizon)`."""
    return risk_of(cloglog(horizon))


def risk_of(cloglog: Floats) -> Floats:
    """1 - exp(-exp(cloglog)), in one new array."""
    with np.errstate(over="ignore"):
        risk = np.exp(cloglog)
    return np.negative(np.expm1(np.negative(risk, out=risk), out=risk), out=risk)


def _stack(parts: Sequence[Forecast], name: str, horizon: float) -> Floats:
    values = (getattr(part, name) for part in parts)
    return np.vstack([own(horizon) if callable(own) else own for own in values])


class Prediction(Memo):
    """A forecast at one horizon. Through `once`, the evaluations of a block share work on it."""

    def __init__(self, forecast: Forecast, horizon: float, memo: Memo) -> None:
        super().__init__()
        self.forecast, self.horizon, self._memo = forecast, horizon, memo

    @property
    def score(self) -> Floats:
        """What the subjects are ranked by."""
        score = self.forecast.score
        return self.value_of(score) if callable(score) else score

    @property
    def is_steady(self) -> bool:
        """Whether the subjects are ranked alike at every horizon."""
        return not callable(self.forecast.score)

    @property
    def ranking(self) -> Ranking:
        """The score as ranks."""
        memo = self.forecast if self.is_steady else self._memo
        return memo.once("ranking", lambda: rank(self.score))

    @property
    def risk(self) -> Floats:
        """The probability of the event by the horizon."""
        assert self.forecast.risk is not None, "analyses refuse a bare marker before this"
        return self.value_of(self.forecast.risk)

    @property
    def cloglog(self) -> Floats:
        """log(-log(1 - risk)). A risk of 0 or 1 stands one unit beyond the others (and 0)."""
        if self.forecast.cloglog is not None:
            values = self.forecast.cloglog(self.horizon)
        else:
            with np.errstate(divide="ignore"):
                values = np.log(-np.log1p(-self.risk))
        finite = np.isfinite(values)
        if finite.all():
            return values
        low = values.min(axis=1, keepdims=True, where=finite, initial=0.0)
        high = values.max(axis=1, keepdims=True, where=finite, initial=0.0)
        return np.asarray(np.clip(values, low - 1, high + 1))

    def value_of(self, function: ByHorizon) -> Floats:
        """One of the forecast's functions at this horizon, worked out once."""
        return self._memo.once(function, lambda: function(self.horizon))
