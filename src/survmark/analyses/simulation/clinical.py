"""A scenario from the figures that a clinician can give."""

import numpy as np

from survmark.analyses.simulation.covariates import Covariates, even_points
from survmark.analyses.simulation.hazards import rate_for, solve
from survmark.analyses.simulation.scenario import Scenario, check_positive
from survmark.errors import InputError, check_fraction
from survmark.kernels.ranking import rank, roc_curve

_POINTS = 2**14
_LARGEST_EFFECT = 5.0  # log hazard ratio per SD


def clinical_scenario(
    *,
    hazard_ratio: float,
    event_risk: float,
    existing_auc: float,
    correlation: float = 0.0,
    dropout: float = 0.0,
    prevalence: float | None = None,
    horizon: float = 1.0,
) -> Scenario:
    """A study of a new `marker` beside an `existing` score, with follow-up to the horizon.

    Both are standard normal, and act on a constant hazard in proportion. The baseline hazard and
    the existing score's coefficient are solved for, to give `event_risk` and `existing_auc`.

    Parameters
    ----------
    hazard_ratio : float
        Per SD of the marker, adjusted for the existing score; between 1/12 and 12.
    event_risk : float
        The risk of the event by the horizon, in the whole cohort.
    existing_auc : float
        The AUC of the existing score alone, at the horizon.
    correlation : float, default 0
        Between the marker and the existing score.
    dropout : float, default 0
        The share lost to follow-up before the horizon, without an event.
    prevalence : float, optional
        Makes the marker binary, and `hazard_ratio` that of having it.
    horizon : float, default 1
        Only a label for the time scale; it changes no power.

    Returns
    -------
    Scenario
        For `power` or `simulate`, with the columns `existing` and `marker`.

    Raises
    ------
    InputError
        If a figure is out of range, or no population has all of them.

    Examples
    --------
    >>> import survmark as sm
    >>> plan = sm.clinical_scenario(hazard_ratio=1.8, event_risk=0.2, existing_auc=0.75)
    >>> plan.score
    '0.9397 * existing + 0.5878 * marker'
    """
    check_positive("hazard_ratio", hazard_ratio)
    check_positive("horizon", horizon)
    check_fraction("event_risk", event_risk)
    check_fraction("existing_auc", existing_auc, low=0.5)
    if dropout != 0:
        check_fraction("dropout", dropout)
    effect = float(np.log(hazard_ratio))
    if abs(effect) > _LARGEST_EFFECT / 2:
        raise InputError(f"hazard_ratio is {hazard_ratio!r}, but must lie between 1/12 and 12.")
    kinds = {"existing": "normal", "marker": "normal" if prevalence is None else prevalence}
    frame = Covariates.of(kinds, correlation).frame(even_points(2, _POINTS))
    existing, marker = (frame[name].to_numpy() for name in kinds)
    ranking = rank(existing[None].copy())

    def rate(slope: float) -> float:
        return rate_for("event_risk", event_risk, np.exp(slope * existing + effect * marker))

    def auc(slope: float) -> float:
        survival = np.exp(-rate(slope) * np.exp(slope * existing + effect * marker))[None]
        return float(roc_curve(ranking, 1 - survival, survival).area[0])

    slope = solve("existing_auc", existing_auc, auc, _LARGEST_EFFECT)
    return Scenario(
        f"{slope:.4f} * existing {'-' if effect < 0 else '+'} {abs(effect):.4f} * marker",
        covariates=kinds,
        correlation=correlation,
        rate=rate(slope) / horizon,
        censoring=dropout,
        follow_up=horizon,
    )
