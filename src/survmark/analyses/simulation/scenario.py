"""A population whose truth is known, to draw cohorts from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Real
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from survmark.analyses.simulation.covariates import Correlation, Covariates, Expression, even_points
from survmark.analyses.simulation.hazards import Hazard, rate_for
from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.errors import InputError, check_choice, check_count, check_fraction, warn
from survmark.options import Seed, make_seed

MAX_SUBJECTS = 10_000_000
POPULATION = 2**17
_N_TIMES = 3  # to the event, to the competing event, and to censoring
_OWN_COLUMNS = ("time", "status", "weight")


class Subjects(NamedTuple):
    """Covariates, and the laws of the times that follow from them."""

    frame: pd.DataFrame
    event: Hazard
    competing: Hazard
    censoring: Hazard


@dataclass(frozen=True, eq=False)
class Scenario:
    """How covariates, events and censoring arise. Cohorts have the columns `time` and `status`.

    With M the true score, the cumulative hazard of the event is `rate * t^shape * exp(M)`, or
    `rate * t^shape + M * t` if additive. Competing events and censoring have constant hazards.

    Parameters
    ----------
    score : str
        M, as arithmetic on the covariates: `"x + 1.5 * x^2 + z"`. It is read, never run.
    covariates : list or dict, optional
        Their names, or a mapping of names to `"normal"` or to the prevalence of a binary one. By
        default every name that is used is standard normal.
    correlation : float, dict or matrix, default 0
        One number for all pairs, a mapping such as `{("x", "z"): 0.3}`, or a matrix. For a binary
        covariate it is that of the normal variable which is cut to make it.
    derived : dict, optional
        Further columns, as arithmetic on those before: `{"crp": "exp(x)"}`.
    hazard : {"multiplicative", "additive"}, default "multiplicative"
        How M acts on the hazard.
    rate : float, default 1
        The baseline cumulative hazard at time 1.
    shape : float, default 1
        Weibull's shape: 1 for a constant hazard. An additive hazard takes 1 or 2.
    competing_rate : float, optional
        The hazard of a competing event (status 2), at a `competing_score` of 0.
    competing_score : str, default "0"
        The log hazard ratio of the competing event.
    censoring : float, optional
        The share who drop out before any event and before `follow_up`.
    censoring_rate : float, optional
        The hazard of dropping out, in place of that share.
    censoring_score : str, default "0"
        The log hazard ratio of dropping out.
    follow_up : float, optional
        The time at which everyone left is censored.
    time_step : float, optional
        Times are rounded up to multiples of this, as by regular visits, and so are tied.

    Raises
    ------
    InputError
        If an expression cannot be read, a figure is out of range, or two settings conflict.

    Examples
    --------
    >>> import survmark as sm
    >>> scenario = sm.Scenario("0.5 * x + z", correlation=0.3, censoring=0.2, follow_up=3)
    >>> scenario.columns
    ('x', 'z')
    """

    score: str
    _: KW_ONLY
    covariates: Sequence[str] | Mapping[str, str | float] | None = None
    correlation: Correlation = 0.0
    derived: Mapping[str, str] | None = None
    hazard: Literal["multiplicative", "additive"] = "multiplicative"
    rate: float = 1.0
    shape: float = 1.0
    competing_rate: float | None = None
    competing_score: str = "0"
    censoring: float | None = None
    censoring_rate: float | None = None
    censoring_score: str = "0"
    follow_up: float | None = None
    time_step: float | None = None
    dropout_rate: float = field(init=False, default=0.0)
    """`censoring_rate`, or the rate that gives the share `censoring`."""
    _covariates: Covariates = field(init=False, repr=False)
    _derived: dict[str, Expression] = field(init=False, repr=False)
    _scores: list[Expression] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._check_settings()
        texts = dict(self.derived or {})
        derived = {name: Expression(repr(name), text) for name, text in texts.items()}
        if isinstance(self.correlation, np.ndarray | pd.DataFrame):
            vars(self)["correlation"] = np.asarray(self.correlation).tolist()
        arguments = ("score", "competing_score", "censoring_score")
        scores = [Expression(argument, getattr(self, argument)) for argument in arguments]
        used = [c for e in (*derived.values(), *scores) for c in e.columns if c not in derived]
        given = used if self.covariates is None else self.covariates
        covariates = Covariates.of(given, self.correlation)
        names = [*_OWN_COLUMNS, *covariates.names, *derived]
        if len(set(names)) < len(names):
            raise InputError(
                f"The column name {max(names, key=names.count)!r} is taken: covariates and derived "
                f"columns need distinct names, other than {', '.join(_OWN_COLUMNS)}."
            )
        vars(self).update(_covariates=covariates, _derived=derived, _scores=scores)
        uniform = self.even_points()[: POPULATION // 4]
        frame = covariates.frame(uniform[:, _N_TIMES:])
        for name, expression in derived.items():
            frame[name] = expression.learn(frame)
        for expression in scores:
            expression.learn(frame)
        vars(self)["dropout_rate"] = self._find_dropout_rate(uniform)

    @property
    def columns(self) -> tuple[str, ...]:
        """The covariates and the derived columns."""
        return (*self._covariates.names, *self._derived)

    def sample(self, n: int, rng: Seed = None) -> Cohort:
        """Draw a cohort.

        Parameters
        ----------
        n : int
            The number of subjects, from 2 to 10,000,000.
        rng : int or numpy.random.Generator, optional
            The seed; by default a fresh one.

        Returns
        -------
        Cohort
            With the scenario's columns, `time`, and `status`: 0 if censored, 1 for the event and 2
            for a competing event.

        Raises
        ------
        InputError
            If nobody in the cohort has the event.

        Examples
        --------
        >>> import survmark as sm
        >>> sm.Scenario("0.5 * x + z").sample(500, rng=1).data.columns.tolist()
        ['x', 'z', 'time', 'status']
        """
        check_count("n", n, 2, MAX_SUBJECTS)
        width = _N_TIMES + len(self._covariates.names)
        return self.cohort_at(np.random.default_rng(make_seed(rng)).random((n, width)))

    def even_points(self) -> Floats:
        """Uniform numbers that stand for the whole population, a row for each subject."""
        return even_points(_N_TIMES + len(self._covariates.names), POPULATION)

    def subjects_at(self, uniform: Floats) -> Subjects:
        """A subject for each row of uniform numbers. The first three are left for the times."""
        frame = self._covariates.frame(uniform[:, _N_TIMES:])
        for name, expression in self._derived.items():
            frame[name] = expression(frame)
        score, competing, censoring = (expression(frame) for expression in self._scores)
        return Subjects(
            frame,
            Hazard(self.rate, score, self.shape, self.hazard == "additive"),
            Hazard(self.competing_rate or 0.0, competing),
            Hazard(self.dropout_rate, censoring),
        )

    def cohort_at(self, uniform: Floats) -> Cohort:
        """The cohort that those subjects make, as it is observed."""
        frame, *hazards = self.subjects_at(uniform)
        event, competing, dropout = (h.quantile(uniform[:, k]) for k, h in enumerate(hazards))
        first = self.on_grid(np.minimum(event, competing))
        end = np.minimum(self.on_grid(dropout), self.follow_up or np.inf)
        status = np.where(first <= end, 1 + (competing < event), 0)
        return self.as_cohort(frame, time=np.minimum(first, end), status=status)

    def as_cohort(self, frame: pd.DataFrame, **outcome: Floats) -> Cohort:
        """Covariates with a `time`, a `status` and perhaps a `weight`."""
        if not (outcome["status"] == 1).any():
            raise InputError("Nobody has the event. Raise n, the scenario's rate or the horizon.")
        return Cohort(
            {name: frame[name].to_numpy() for name in frame} | outcome,
            time="time",
            event="status",
            event_values=1,
            competing_values=2 if (outcome["status"] == 2).any() else None,
            weights="weight" if "weight" in outcome else None,
        )

    def on_grid(self, time: Floats, rounding: Callable[[Floats], Floats] = np.ceil) -> Floats:
        """Times as they are recorded."""
        if self.time_step is None:
            return time
        # To twelve decimals, so that three steps of 0.1 are the horizon 0.3.
        with np.errstate(over="ignore"):
            return np.round(rounding(np.round(time / self.time_step, 12)) * self.time_step, 12)

    def describe(self) -> str:
        """The scenario in words.

        Returns
        -------
        str
            Its covariates and hazards, as a report gives them.

        Examples
        --------
        >>> import survmark as sm
        >>> sm.Scenario("x", rate=0.2).describe().split(". ")[1]
        'Cumulative hazard of the event: 0.2 t exp(x).'
        """
        covariates = self._covariates
        kinds = [
            f"{name} {'standard normal' if share is None else f'binary ({share:.0%})'}"
            for name, share in zip(covariates.names, covariates.prevalences, strict=True)
        ]
        baseline = f"{self.rate:.4g} t" + (f"^{self.shape:g}" if self.shape != 1 else "")
        effect = f"+ ({self.score}) t" if self.hazard == "additive" else f"exp({self.score})"
        parts = [f"Covariates: {', '.join(kinds)}; correlation {self.correlation}"]
        parts += [f"{name} = {column.text}" for name, column in self._derived.items()]
        parts += [f"Cumulative hazard of the event: {baseline} {effect}"]
        for name, rate, score in (
            ("a competing event", self.competing_rate, self._scores[1].text),
            ("dropout", self.dropout_rate, self._scores[2].text),
        ):
            ratio = "" if score == "0" else f" exp({score})"
            parts += [f"Hazard of {name}: {rate:.4g}{ratio}"] if rate else []
        parts += [f"Follow-up ends at {self.follow_up:g}"] if self.follow_up else []
        parts += [f"Times are recorded in steps of {self.time_step:g}"] if self.time_step else []
        return ". ".join(parts) + "."

    def _check_settings(self) -> None:
        check_choice("hazard", self.hazard, ("multiplicative", "additive"))
        for name in ("rate", "shape", "competing_rate", "censoring_rate", "follow_up", "time_step"):
            value = getattr(self, name)
            absent = (None, 0) if name.endswith("_rate") else (None,)
            if name in ("rate", "shape") or value not in absent:
                check_positive(name, value)
        if self.censoring not in (None, 0):
            check_fraction("censoring", self.censoring)
        if self.censoring is not None and self.censoring_rate is not None:
            raise InputError("censoring and censoring_rate say the same thing. Give one of them.")
        if self.hazard == "additive" and self.shape not in (1, 2):
            raise InputError(f"shape is {self.shape!r}, but an additive hazard takes 1 or 2.")
        if str(self.competing_score) != "0" and not self.competing_rate:
            raise InputError("competing_score needs a competing_rate above 0. Give one.")
        if str(self.censoring_score) != "0" and not (self.censoring or self.censoring_rate):
            raise InputError("censoring_score needs censoring or censoring_rate above 0. Give one.")

    def _find_dropout_rate(self, uniform: Floats) -> float:
        _, event, competing, censoring = self.subjects_at(uniform)
        first = np.minimum(event.quantile(uniform[:, 0]), competing.quantile(uniform[:, 1]))
        exposure = self.on_grid(np.minimum(first, self.follow_up or np.inf)) - (self.time_step or 0)
        if np.isinf(exposure).any() and not (self.censoring or self.censoring_rate):
            raise InputError("Some subjects never have an event. Give follow_up or censoring.")
        negative = np.mean(event.score < (-self.rate if self.shape == 1 else 0))
        if event.additive and negative > 0.01:
            warn(
                f"The additive hazard starts below zero for {negative:.0%} of subjects. They have "
                "no event until their cumulative hazard is positive, so the model is not additive."
            )
        if not self.censoring:
            return self.censoring_rate or 0.0
        with np.errstate(over="ignore"):
            exposure = np.maximum(exposure, 0) * censoring.relative
            return rate_for("censoring", self.censoring, exposure)


def check_positive(argument: str, value: object) -> None:
    """Refuse what is not a finite number above zero."""
    if isinstance(value, bool) or not (isinstance(value, Real) and 0 < float(value) < np.inf):
        raise InputError(f"{argument} is {value!r}, but must be a finite number above 0.")
