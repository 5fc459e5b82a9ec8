"""The four kinds of input to `sample_size`, each read into a `Plan`."""

from collections.abc import Mapping
from dataclasses import replace
from math import exp, expm1, nan
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from survmark.analyses.setup import Setup
from survmark.analyses.simulation.scenario import Scenario, check_positive
from survmark.analyses.tables.subjects import source as source_of
from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.data.formulas.formula import Formula
from survmark.data.horizons import parse_horizons
from survmark.errors import InputError
from survmark.findings.sample_size import Assumed
from survmark.inference import sample_size as criteria
from survmark.inference.population import Population, normal_population, solve, time_grid
from survmark.models.cox.model import Cox
from survmark.options import Options
from survmark.report.topics.subjects import preparation
from survmark.time_units import DAYS_PER_UNIT

LEAST = 1e-6  # of a risk, an R², a margin or the AUC's lead over chance
_LEAST_FOLLOWED = 0.001  # of the chance to stay in the study until the horizon
_HIGHEST_AUC = 0.99
_SCENARIO_SUBJECTS = 2**13
AUC, R_SQUARED, SCENARIO, PILOT = "auc", "r_squared", "a scenario", "a pilot cohort"


class Followed(NamedTuple):
    """A population at some `times`, with the chance of not having dropped out by each."""

    population: Population
    uncensored: Floats
    times: Floats

    def until(self, time: float) -> "Followed":
        end = int(self.times.searchsorted(time, "right"))
        return Followed(self.population.until(end - 1), self.uncensored[:end], self.times[:end])

    def events(self) -> Floats:
        return self.population.events(self.uncensored)


class Plan(NamedTuple):
    """Without a population, `assumed` has the R², the event rate and the mean follow-up."""

    assumed: Assumed
    basis: str
    whole: Followed | None = None
    to_horizon: Followed | None = None


def _from_auc(given: Mapping[str, Any]) -> Plan:
    risk, competing, dropout = (
        float(given.get(name, 0)) for name in ("event_risk", "competing_risk", "dropout")
    )
    if risk + competing > 1 - LEAST:
        raise InputError(
            f"event_risk and competing_risk add up to {risk + competing:g}, but must leave some "
            "subjects free of both. Choose an earlier horizon."
        )
    horizon, end, unit = _times(given)
    times = time_grid(1.0, end / horizon if "follow_up" in given else 1.0)
    population = normal_population(given["auc"], risk, competing, times)
    early, rate = Followed(population, np.ones_like(times), times).until(1.0), 0.0
    if dropout:

        def lost(rate: float) -> float:
            return early.population.dropout(np.exp(-rate * early.times))

        fastest = -np.log(_LEAST_FOLLOWED)
        if dropout >= lost(fastest):
            raise InputError(
                f"dropout is {dropout!r}, which leaves hardly anybody followed to the horizon. At "
                f"these risks it must be below {lost(fastest):.3g}. Choose an earlier horizon."
            )
        rate = solve("dropout", dropout, lambda at: lost(max(at, 0)), fastest)
    whole = Followed(population, np.exp(-rate * times), times)
    assumed = Assumed(
        horizon, unit, auc=given["auc"], event_risk=risk, competing_risk=competing or nan,
        dropout=dropout, follow_up=end,
    )  # fmt: skip
    basis = "The model's score is normal, and acts in proportion on a constant hazard. Dropout"
    basis += " and competing events come" if competing else " comes"
    return Plan(assumed, f"{basis} at a constant rate, whatever the score.", whole, whole.until(1))


def _times(given: Mapping[str, Any]) -> tuple[float, float, str | None]:
    """The horizon and the end of follow-up, each NaN if not given, and the horizon's unit."""
    if "horizon" not in given:
        if "follow_up" in given:
            raise InputError("follow_up needs horizon, the time at which auc and event_risk hold.")
        return nan, nan, None
    typed = given["horizon"].lower() if isinstance(given["horizon"], str) else ""
    letters = typed.lstrip("0123456789.+ ")[:1]
    unit = next((name for name in DAYS_PER_UNIT if name[0] == letters), None)
    horizon = _time("horizon", given["horizon"], unit)
    end = _time("follow_up", given["follow_up"], unit) if "follow_up" in given else nan
    if end < horizon or end > 1000 * horizon:
        raise InputError(
            f"follow_up is {given['follow_up']!r}, but must be from 1 to 1,000 times the horizon "
            f"({given['horizon']!r}). For subjects who leave before the horizon, give dropout."
        )
    return horizon, end, unit


def _time(name: str, value: object, unit: str | None) -> float:
    try:
        (time,) = parse_horizons(value, unit).tolist()
    except ValueError:
        form = "such as 5 or '5y'" if unit else "as a plain number in the unit of the other times"
        raise InputError(f"{name} is {value!r}, but must be one time above 0, {form}.") from None
    check_positive(name, time)
    return float(time)


def _from_r_squared(given: Mapping[str, Any]) -> Plan:
    rate, mean = given["event_rate"], given["mean_follow_up"]
    if not LEAST <= rate * mean <= 1:
        raise InputError(
            f"event_rate times mean_follow_up is {rate * mean:.3g}, but as the share of subjects "
            f"with an event it must be from {LEAST:f} to 1. Give the rate per subject, not per "
            "100, and both in one unit of time."
        )
    horizon = _time("horizon", given["horizon"], None)
    assumed = _at_a_constant_rate(given["r_squared"], rate, mean, horizon, None)
    return Plan(assumed, "The event rate is constant, and there are no competing risks.")


def _at_a_constant_rate(
    r_squared: float, rate: float, mean_follow_up: float, horizon: float, unit: str | None
) -> Assumed:
    if not LEAST < exp(-rate * horizon) < 1 - LEAST:
        raise InputError(
            f"At an event_rate of {rate:.3g}, {'all' if rate * horizon > 1 else 'no'} subjects "
            f"have the event by the horizon ({horizon:g}). Give both in one unit of time."
        )
    return Assumed(
        horizon, unit, event_risk=-expm1(-rate * horizon), event_rate=rate,
        mean_follow_up=mean_follow_up, r_squared=r_squared,
    )  # fmt: skip


def _from_scenario(given: Mapping[str, Any]) -> Plan:
    scenario: Scenario = given["source"]
    plain = {"hazard": "multiplicative", "censoring_score": 0, "time_step": None}
    for name, usual in plain.items():
        if str(value := getattr(scenario, name)) != str(usual):
            raise InputError(
                f"The scenario has {name}={value!r}, but sample_size needs proportional hazards, "
                "exact times and dropout at random. Leave it out, or try a size with simulate."
            )
    if "horizon" not in given and scenario.follow_up is None:
        raise InputError("horizon is missing. Give the time by which risk is predicted.")
    horizon = _time("horizon", given.get("horizon", scenario.follow_up), None)
    uniform = scenario.even_points()[:_SCENARIO_SUBJECTS]
    end = scenario.follow_up or max(horizon, float(scenario.cohort_at(uniform).time.max()))
    if horizon > end or exp(-scenario.dropout_rate * horizon) < _LEAST_FOLLOWED:
        raise InputError(
            f"horizon is {horizon:g}, but the scenario follows nobody, or hardly anybody, so long. "
            "Choose an earlier one."
        )
    times, (_, event, competing, _) = time_grid(horizon, end), scenario.subjects_at(uniform)
    hazards = (np.outer(one.rate * one.relative, times**one.shape) for one in (event, competing))
    population = Population(np.full(len(uniform), 1 / len(uniform)), *hazards)
    whole = Followed(population, np.exp(-scenario.dropout_rate * times), times)
    early, uncensored, _ = to_horizon = whole.until(horizon)
    event_free = float(early.share @ early.event_free[:, -1])
    if min(early.risk, event_free) < LEAST:
        raise InputError(
            f"By the horizon ({horizon:g}), the scenario leaves no cases or nobody event-free. "
            "Change the horizon or the rate."
        )
    if np.ptp(event.score) == 0 or early.auc < 0.5 + LEAST:
        raise InputError(
            f"The scenario's score, {scenario.score!r}, is no better than chance, so no size is "
            "enough. Give it an effect."
        )
    if early.auc > _HIGHEST_AUC:
        raise InputError(
            f"The scenario's score has an AUC of {early.auc:.4f}, but the criteria need one below "
            f"{_HIGHEST_AUC}. Give it smaller effects."
        )
    assumed = Assumed(
        horizon, None, auc=early.auc, event_risk=early.risk, dropout=early.dropout(uncensored),
        competing_risk=1 - early.risk - event_free if scenario.competing_rate else nan,
    )  # fmt: skip
    return Plan(assumed, f"{scenario.describe()} The model is the true one.", whole, to_horizon)


def _from_pilot(given: Mapping[str, Any]) -> Plan:
    pilot: Cohort = given["source"]
    model = Cox(given["model"]) if isinstance(given["model"], str) else given["model"]
    remedy = "Give the validated auc and the event_risk that evaluate finds."
    if (
        type(model) is not Cox
        or model.to_schema() != Cox(model.formula, ties=model.ties).to_schema()
        or Formula(model.formula).offsets
    ):
        raise InputError(f"model must be a formula, or a Cox with no offset or settings. {remedy}")
    horizon = _time("horizon", given["horizon"], pilot.time_unit)
    setup = Setup(pilot, model, horizon, Options(seed=0, inference="none"))
    sample, (fitter,) = setup.sample, setup.predictors.values()
    features = {
        "sampling weights": sample.weighted,
        "clusters": sample.cluster is not None,
        "competing risks": sample.competing,
        "late entry": sample.entry is not None,
        "values to impute": setup.imputation is not None,
    }
    for feature in (name for name, has in features.items() if has):
        raise InputError(f"The pilot has {feature}, under which it gives no R². {remedy}")
    full, empty = (
        one.summarise().loglik  # type: ignore[attr-defined]
        for one in (fitter, Cox("1", ties=model.ties).prepare(sample))
    )
    chi_squared, df = 2 * (full - empty), fitter.n_coefficients
    if not (df and chi_squared > df and chdtrc(df, chi_squared) < 0.05):
        raise InputError(
            f"In the pilot, the model is not clearly better than chance (chi-squared "
            f"{chi_squared:.1f} on {df} df). Plan for the smallest auc that would matter."
        )
    apparent, shrinkage = criteria.shrunken_r_squared(chi_squared, df, len(sample))
    mean = float(sample.time.mean())
    rate = sample.n_events() / len(sample) / mean
    assumed = _at_a_constant_rate(apparent * shrinkage, rate, mean, horizon, pilot.time_unit)
    texts = [
        *preparation(source_of(pilot)),
        f"In the pilot's {len(sample):,} complete rows, the model has a chi-squared of "
        f"{chi_squared:.1f} on {df} df. Its R² of {apparent:.3f} was shrunk by {shrinkage:.3f}, "
        "which does not allow for choosing its terms on these subjects. The event rate is taken "
        "to be constant, and follow-up to be like the pilot's.",
    ]
    return Plan(replace(assumed, coefficients=df), " ".join(texts))


PLANS = {
    AUC: _from_auc, R_SQUARED: _from_r_squared, SCENARIO: _from_scenario, PILOT: _from_pilot
}  # fmt: skip
