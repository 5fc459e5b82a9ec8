"""How many subjects it takes to develop a model, or to validate one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import pandas as pd

from survmark.analyses.calls import python_call
from survmark.analyses.results.presentable import Presentable
from survmark.analyses.simulation.scenario import Scenario, check_positive
from survmark.analyses.simulation.size_inputs import (
    AUC,
    LEAST,
    PILOT,
    PLANS,
    R_SQUARED,
    SCENARIO,
    Plan,
)
from survmark.data.cohort import Cohort
from survmark.errors import InputError, check_choice, check_count, check_fraction, collect_warnings
from survmark.findings.sample_size import Assumed, Criterion, deciding
from survmark.inference import sample_size as criteria
from survmark.models.cox.model import Cox
from survmark.report.document import Document
from survmark.report.topics import sample_size as topic

MAX_COEFFICIENTS = 100_000
_NEEDS = {
    AUC: ("auc", "event_risk"),
    R_SQUARED: ("r_squared", "event_rate", "mean_follow_up", "horizon"),
    SCENARIO: ("source",),
    PILOT: ("source", "model", "horizon"),
}
_TAKES = {AUC: ("dropout", "competing_risk", "horizon", "follow_up"), SCENARIO: ("horizon",)}
_WIDTHS = {"slope_width": "calibration_slope", "oe_width": "oe_ratio", "auc_width": "auc"}
_SETTINGS = {"develop": ("coefficients", "shrinkage", "risk_margin"), "validate": tuple(_WIDTHS)}


@dataclass(frozen=True, eq=False, repr=False)
class SampleSizeResult(Presentable):
    """The subjects and events that a study needs, from `sample_size`.

    Examples
    --------
    >>> import survmark as sm
    >>> result = sm.sample_size(auc=0.75, event_risk=0.2, dropout=0.1, coefficients=10)
    >>> result.purpose, result.n, result.events, result.criterion
    ('develop', 663, 126, 'shrinkage')
    """

    purpose: str
    _criteria: tuple[Criterion, ...]
    _assumed: Assumed
    _basis: str
    warnings: tuple[str, ...]

    @property
    def n(self) -> int:
        """The subjects that meet every criterion."""
        return deciding(self._criteria).n

    @property
    def events(self) -> int:
        """The events to expect among them: to develop, in all; to validate, by the horizon."""
        return deciding(self._criteria).events

    @property
    def criterion(self) -> str:
        """The criterion that decides."""
        return deciding(self._criteria).name

    @property
    def n_cautious(self) -> int | None:
        """A safer size, for a model so strong that it overfits more than the criteria assume."""
        if self.purpose == "validate":
            return None
        return criteria.cautious_size(self._criteria, self.r_squared, self._assumed.max_r_squared)

    @property
    def r_squared(self) -> float:
        """Cox and Snell's, as given or worked out; NaN for a validation."""
        return self._assumed.r_squared

    def table(self) -> pd.DataFrame:
        """A row for each criterion.

        Returns
        -------
        DataFrame
            `criterion, target, n, events, decides`. To develop, the criteria are `shrinkage`,
            `optimism` and `overall_risk`; to validate, `calibration_slope`, `oe_ratio` and `auc`.

        Examples
        --------
        >>> import survmark as sm
        >>> sm.sample_size(auc=0.75, event_risk=0.2).table()["criterion"].tolist()
        ['calibration_slope', 'oe_ratio', 'auc']
        """
        table = pd.DataFrame(self._criteria).rename(columns={"name": "criterion"})
        return table.assign(decides=table["criterion"] == self.criterion)

    def _summary(self) -> Document:
        return topic.plan(
            self._criteria, self._assumed, self._basis, self.n_cautious, self.warnings
        )


def sample_size(
    source: Scenario | Cohort | None = None,
    model: str | Cox | None = None,
    *,
    purpose: Literal["develop", "validate"] | None = None,
    coefficients: int | None = None,
    auc: float | None = None,
    event_risk: float | None = None,
    dropout: float | None = None,
    competing_risk: float | None = None,
    horizon: float | str | None = None,
    follow_up: float | str | None = None,
    r_squared: float | None = None,
    event_rate: float | None = None,
    mean_follow_up: float | None = None,
    shrinkage: float | None = None,
    risk_margin: float | None = None,
    slope_width: float | None = None,
    oe_width: float | None = None,
    auc_width: float | None = None,
) -> SampleSizeResult:
    """How many subjects, and events, it takes to develop a model or to validate one.

    To develop, the size meets the three criteria of Riley et al. (2019). To validate, it makes the
    95% intervals of the calibration slope, O/E and the AUC narrow enough. Start from `auc` and
    `event_risk`, or from a scenario; to develop, also from `r_squared`, or from a pilot cohort.

    Parameters
    ----------
    source : Scenario or Cohort, optional
        A population, whose true score is the model; or a pilot cohort, with `model`.
    model : str or Cox, optional
        The formula to fit to a pilot. Its R² is shrunk to remove overfit.
    purpose : {"develop", "validate"}, optional
        By default, to develop if there are `coefficients`, an `r_squared` or a pilot, and otherwise
        to validate.
    coefficients : int, optional
        To develop: how many are candidates, counting each level of a category but the first, each
        column of a spline, and any that a search may drop. By default, those of a pilot's `model`.
    auc : float, optional
        The AUC at the horizon that the model should have in new subjects.
    event_risk : float, optional
        With `auc`: the risk of the event by the horizon, in the whole cohort.
    dropout : float, default 0
        With `auc`: the share lost to follow-up before the horizon, without an event.
    competing_risk : float, default 0
        With `auc`: the risk of a competing event by the horizon.
    horizon : float or str, optional
        The time by which risk is predicted; by default a scenario's `follow_up`. With `auc` it may
        have a unit, as in `"5y"`, and matters only beside `follow_up`.
    follow_up : float or str, optional
        With `auc`, to develop: when follow-up ends, if that is after the horizon.
    r_squared : float, optional
        Cox and Snell's R² that the model should have in new subjects, in place of `auc`.
    event_rate : float, optional
        With `r_squared`: the events per subject and unit of time.
    mean_follow_up : float, optional
        With `r_squared`: the mean time to an event or censoring, in the same unit.
    shrinkage : float, default 0.9
        To develop: the calibration slope to expect in new subjects.
    risk_margin : float, default 0.05
        To develop: the 95% margin of error of the overall risk.
    slope_width : float, default 0.2
        To validate: the width of the calibration slope's interval.
    oe_width : float, default 0.2
        To validate: that of observed over expected.
    auc_width : float, default 0.1
        To validate: that of the AUC.

    Returns
    -------
    SampleSizeResult
        `.n`, `.events` and the `.criterion` that decides. `.table()` has every criterion.

    Raises
    ------
    InputError
        If a figure is missing, out of range or does not apply, or no population has all of them.

    Examples
    --------
    >>> import survmark as sm
    >>> sm.sample_size(auc=0.73, event_risk=0.2, dropout=0.1).criterion
    'calibration_slope'
    >>> sm.sample_size(
    ...     r_squared=0.051, coefficients=30, event_rate=0.065, mean_follow_up=2.07, horizon=2
    ... ).n
    5143
    """
    given = {name: value for name, value in locals().items() if value is not None}
    start = _start_of(given)
    if purpose is None:
        develops = coefficients is not None or start in (R_SQUARED, PILOT)
        purpose = "develop" if develops else "validate"
    _check(given, start, purpose)
    with collect_warnings() as warnings:
        plan = PLANS[start](given)
    assumed = plan.assumed
    if purpose == "develop":
        targets = {name: given[name] for name in given.keys() & {"shrinkage", "risk_margin"}}
        found, assumed = _develop(plan, coefficients or assumed.coefficients or 0, targets)
    else:
        found = _validate(plan, {m: given[name] for name, m in _WIDTHS.items() if name in given})
    call = python_call("sample_size", **given)
    return SampleSizeResult(purpose, tuple(found), assumed, plan.basis, tuple(warnings), call=call)


def _develop(
    plan: Plan, coefficients: int, targets: Mapping[str, float]
) -> tuple[list[Criterion], Assumed]:
    assumed = plan.assumed
    if plan.whole is None or plan.to_horizon is None:
        r_squared, events = assumed.r_squared, assumed.event_rate * assumed.mean_follow_up
        informing = events  # at a constant rate, every event tells of the risk
    else:
        each = plan.whole.events()
        r_squared, events = plan.whole.population.r_squared(each), float(each.sum())
        informing = float(plan.to_horizon.events().sum())
    risk, largest = assumed.event_risk, criteria.max_r_squared(events)
    found = criteria.to_develop(coefficients, r_squared, events, risk, informing, **targets)
    return found, replace(
        assumed, coefficients=coefficients, r_squared=r_squared, max_r_squared=largest
    )


def _validate(plan: Plan, widths: Mapping[str, float]) -> list[Criterion]:
    assert plan.to_horizon is not None, "_check refuses the plans that have no population"
    (population, uncensored, _), events = plan.to_horizon, plan.to_horizon.events()
    variances = {
        "calibration_slope": 1 / population.slope_information(events),
        "oe_ratio": population.log_oe_variance(uncensored),
        "auc": population.auc_variance(uncensored),
    }
    return criteria.to_validate(variances, float(events.sum()), criteria.WIDTHS | dict(widths))


def _start_of(given: Mapping[str, Any]) -> str:
    """Which of the four kinds of input this is."""
    source = given.get("source")
    if not isinstance(source, Scenario | Cohort | None):
        raise InputError(
            f"source is a {type(source).__name__}, but must be a Scenario or Cohort. Give all else "
            "by name, as in auc=0.75."
        )
    starts = [name for name in (AUC, R_SQUARED) if name in given]
    starts += [] if source is None else [PILOT if isinstance(source, Cohort) else SCENARIO]
    if len(starts) != 1:
        found = f"{' and '.join(starts)} were given" if starts else "none was given"
        raise InputError(
            f"Give one of auc (with event_risk), r_squared, a scenario and a pilot cohort, but "
            f"{found}."
        )
    return starts[0]


def _check(given: Mapping[str, Any], start: str, purpose: str) -> None:
    """Refuse what is missing, would be ignored, or is out of range."""
    check_choice("purpose", purpose, _SETTINGS)
    if purpose == "validate" and start in (R_SQUARED, PILOT):
        raise InputError(f"A validation cannot be planned from {start}. Give auc and event_risk.")
    own = [name for name in (*_NEEDS[start], *_TAKES.get(start, ())) if name != "source"]
    for name in given:
        if name in _SETTINGS["develop"] or name == "follow_up":
            if purpose == "validate":
                raise InputError(
                    f"{name} applies to developing a model, but this plan is to validate one. "
                    "Leave it out, or give coefficients and purpose='develop'."
                )
        elif name in _WIDTHS and purpose == "develop":
            raise InputError(
                f"{name} applies to validating a model, but this plan is to develop one. Leave it "
                "out, or leave out coefficients."
            )
        if name not in (*own, *_SETTINGS[purpose], "source", "purpose"):
            raise InputError(
                f"{name} does not apply to a plan from {start}, which takes {', '.join(own)}. "
                "Leave it out, or start from other figures."
            )
    for name in (name for name in _NEEDS[start] if name not in given):
        needs = ", ".join(one for one in _NEEDS[start] if one not in ("source", start))
        raise InputError(f"{name} is missing. A plan from {start} needs {needs}.")
    if purpose == "develop" and start != PILOT and "coefficients" not in given:
        raise InputError("coefficients is missing. Give the number of candidate coefficients.")
    if "coefficients" in given:
        check_count("coefficients", given["coefficients"], 1, MAX_COEFFICIENTS)
    for name, value in given.items():
        low = 0.5 if name in ("auc", "shrinkage") else 0.0
        if name in ("event_rate", "mean_follow_up"):
            check_positive(name, value)
        elif name in ("dropout", "competing_risk"):
            if value != 0:
                check_fraction(name, value)
        elif name in ("auc", "event_risk", "r_squared", "shrinkage", "risk_margin", *_WIDTHS):
            check_fraction(name, value, low=low)
            if not low + LEAST <= value <= 1 - LEAST:
                raise InputError(
                    f"{name} is {value!r}, but must be at least {LEAST:f} from {low:g} and from 1."
                )
