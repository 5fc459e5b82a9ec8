"""From a fitted model to the blocks of a file."""

from collections.abc import Sequence
from dataclasses import fields
from importlib import metadata
from typing import Any

import numpy as np

from survmark.arrays import Floats
from survmark.data.round_numbers import roundest
from survmark.models.additive import AdditiveFit
from survmark.models.aft import AftFit
from survmark.models.cox.competing import CompetingFit
from survmark.models.cox.hazard import CoxFit
from survmark.models.cox.time_varying import VaryingFit
from survmark.models.proportional_odds import OddsFit
from survmark.models.regression.coarsening import Coarse
from survmark.models.regression.curves import Curve
from survmark.models.regression.encoding import Encoding
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.fitted import FittedModel
from survmark.models.regression.model import Model
from survmark.models.regression.origin import Origin
from survmark.models.saving import schema
from survmark.models.saving.building import UnknownMethod


def describe(fitted: FittedModel, coarse: Coarse | None) -> schema.SavedModel:
    """The file of a model `without_rows`: with these coarse curves, or else exact."""
    origin, exact = fitted.origin, coarse is None
    curves = fitted.fit.curves() if coarse is None else coarse.curves
    unit: Any = origin.time_unit
    if coarse is None:
        clock = schema.Clock("follow_up", unit, origin.follow_up, True)
    else:
        clock = schema.Clock("follow_up", unit, coarse.follow_up, False, list(coarse.exact_at))
    return schema.SavedModel(
        "survmark model",
        2,
        _design(fitted.encoding),
        _prediction(fitted.fit, fitted.encoding, curves, exact or fitted.coarse is not None),
        clock,
        _estimates(fitted.summary),
        _fitting(fitted.model),
        _cohort(origin, exact),
        {**(origin.provenance or {}), "written_by": f"survmark {metadata.version('survmark')}"},
    )


def _design(encoding: Encoding) -> schema.Design:
    moments = map(schema.Moments, encoding.centre.tolist(), encoding.spread.tolist())
    strata = None
    if encoding.strata is not None:
        strata = schema.Strata(encoding.strata, list(encoding.stratum_levels))
    columns = dict(zip(encoding.design.names, moments, strict=True))
    return schema.Design(**encoding.design.to_dict(), columns=columns, strata=strata)


def _prediction(
    fit: Fit, encoding: Encoding, curves: Sequence[Curve], as_is: bool
) -> schema.Prediction:
    if isinstance(fit, CompetingFit):
        size = len(curves) // len(fit.causes)
        return schema.CauseSpecificHazards(
            [
                schema.Hazard(*_hazard(cause, encoding, curves[k * size : (k + 1) * size], as_is))
                for k, cause in enumerate(fit.causes)
            ]
        )
    if isinstance(fit, CoxFit):
        return schema.ProportionalHazards(*_hazard(fit, encoding, curves, as_is))
    coefficients = _by_name(encoding, fit.coefficients[0])
    if isinstance(fit, OddsFit):
        return schema.ProportionalOdds(coefficients, _baseline(curves[0]))
    if isinstance(fit, AdditiveFit):
        effects = {
            encoding.design.names[j]: (values / encoding.spread[j]).tolist()
            for j, values in zip(fit.varying, curves[0].values[1:], strict=True)
        }
        return schema.AdditiveHazards(coefficients, _baseline(curves[0]), effects)
    assert isinstance(fit, AftFit), "a new kind of fit needs its block in the schema"
    return schema.AcceleratedFailureTime(
        coefficients, fit.distribution, fit.location.item(), fit.scale.item()
    )


def _by_name(encoding: Encoding, standardised: Floats) -> dict[str, float]:
    return dict(zip(encoding.design.names, (standardised / encoding.spread).tolist(), strict=True))


def _hazard(
    fit: CoxFit, encoding: Encoding, curves: Sequence[Curve], as_is: bool
) -> tuple[dict[str, float], list[schema.Baseline], list[schema.Varying], float | None]:
    baselines = [_baseline(curve) for curve in curves]
    if not isinstance(fit, VaryingFit):
        return _by_name(encoding, fit.coefficients[0]), baselines, [], None
    constant, varying, effects = np.zeros(encoding.spread.size), [], fit.effects
    for effect, value in zip(
        effects.effects, effects.uncentring() @ fit.coefficients[0], strict=True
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
        log_from = effects.earliest if as_is else roundest(effects.earliest / 2, effects.earliest)
    return _by_name(encoding, constant), baselines, varying, log_from


def _baseline(curve: Curve) -> schema.Baseline:
    nodes = None
    if (own := curve.nodes) is not None:
        nodes = schema.Nodes(*(a.tolist() for a in (own.points, own.times, own.shares, own.parts)))
    times, values = curve.times.tolist(), curve.values[0].tolist()
    powers = None if curve.powers is None else curve.powers.tolist()
    return schema.Baseline(
        curve.follow_up, "linear" if curve.linear else "step", times, values, nodes, powers,
        list(curve.exact_at),
    )  # fmt: skip


def _estimates(summary: Summary) -> schema.Estimates:
    return schema.Estimates(
        list(summary.terms),
        summary.estimate.tolist(),
        None
        if summary.terms and np.isnan(summary.covariance).all()
        else summary.covariance.tolist(),
        summary.loglik,
        summary.robust,
        summary.n_ancillary,
        None if summary.alternatives is None else list(summary.alternatives),
    )


def _fitting(model: Model) -> schema.Fitting:
    if isinstance(model, UnknownMethod):
        return model.fitting
    settings = {field.name: getattr(model, field.name) for field in fields(model)}
    formula = settings.pop("formula")
    return schema.Fitting(type(model).__name__, formula, settings, model.describe(), model.ratio)


def _cohort(origin: Origin, exact: bool) -> schema.Cohort:
    cohort = schema.Cohort(
        origin.n_subjects, origin.n_events, origin.missing, origin.settings, origin.fingerprint
    )
    if (sketch := origin.sketch) is not None:
        cohort.sketch = schema.Sketch(list(sketch.edges), list(map(list, sketch.counts)))
    cohort.ranges = {
        name: schema.Range(
            own.low, own.middle, own.high, own.least, own.most, own.floor, own.ceiling, own.binary
        )
        for name, own in origin.ranges.items()
    }
    cohort.rare = dict(origin.rare) if exact else None
    if exact and origin.event_counts is not None:
        cohort.event_counts = [
            schema.EventCounts(
                own.times.tolist(), own.events.tolist(), own.at_risk.tolist(), own.end
            )
            for own in origin.event_counts
        ]
    return cohort
