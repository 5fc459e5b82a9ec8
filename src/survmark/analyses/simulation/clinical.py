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

    Both are standard normal, and act on a constant hazard in proportion.

    Args:
        hazard_ratio: Per SD of the marker, adjusted for the existing score.
        event_risk: The risk of the event by the horizon, in the whole cohort.
        existing_auc: The AUC of the existing score alone, at the horizon.
        correlation: Between the marker and the existing score.
        dropout: The share lost to follow-up before the horizon, without an event.
        prevalence: Makes the marker binary, and `hazard_ratio` that of having it.
        horizon: Only a label for the time scale; it changes no power.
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
