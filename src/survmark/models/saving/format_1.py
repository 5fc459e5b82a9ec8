"""Files of format 1, which named the classes of that release, as exact files of format 2."""

from itertools import pairwise
from math import prod
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct

from survmark.arrays import Floats
from survmark.data.formulas.design import Design
from survmark.models.saving.schema import FORMAT, Count, Number, Positive, Time


class _Array(Struct):
    shape: list[Count]
    values: list[Number]

    def shaped(self, *shape: int) -> Floats:
        """The values, if they have this shape, in which -1 stands for any one length."""
        if len(self.values) != prod(self.shape) or len(shape) != len(self.shape):
            raise ValueError("an array does not match its shape")
        if any(size not in (-1, own) for size, own in zip(shape, self.shape, strict=True)):
            raise ValueError("an array does not suit the model")
        return np.array(self.values, float).reshape(self.shape)


class _Effect(Struct):
    column: Count
    function: Literal["linear", "log", "sqrt"] | None
    after: Time | None
    until: Time | None
    centre: Number
    spread: Positive


class _Effects(Struct):
    effects: list[_Effect]
    earliest: Positive


class _Fit(Struct, tag_field="type"):
    coefficients: _Array
    """On the standardised columns."""


class _CoxFit(_Fit, tag="CoxFit"):
    times: _Array
    bounds: _Array
    hazard_steps: _Array
    follow_up: _Array


class _VaryingFit(_CoxFit, tag="VaryingFit"):
    effects: _Effects


class _CompetingFit(_Fit, tag="CompetingFit"):
    causes: list[_CoxFit | _VaryingFit]


class _OddsFit(_Fit, tag="OddsFit"):
    times: _Array
    odds: _Array


class _AdditiveFit(_Fit, tag="AdditiveFit"):
    varying: _Array
    times: _Array
    jumps: _Array
    slopes: _Array


class _AftFit(_Fit, tag="AftFit"):
    distribution: str
    location: _Array
    scale: _Array


class _Encoding(Struct):
    design: dict[str, Any]
    centre: _Array
    spread: _Array
    strata: str | None
    stratum_levels: list[str]


class _Summary(Struct):
    terms: list[str]
    estimate: _Array
    covariance: _Array
    loglik: Number | None
    robust: bool
    n_ancillary: int


class _Origin(Struct):
    n_subjects: int
    n_events: int
    follow_up: Time
    time_unit: str | None
    missing: dict[str, int]
    settings: dict[str, Any]
    fingerprint: str | None


class _File(Struct):
    written_by: str
    model: Annotated[dict[str, Any], Meta(min_length=2)]
    encoding: _Encoding
    fit: _CoxFit | _VaryingFit | _CompetingFit | _OddsFit | _AdditiveFit | _AftFit
    summary: _Summary
    origin: _Origin


def migrated(document: dict[str, Any]) -> dict[str, Any]:
    """The same model as JSON values of format 2, which the caller validates."""
    old = msgspec.convert(document, _File)
    encoding, summary, origin, settings = old.encoding, old.summary, old.origin, dict(old.model)
    design: dict[str, Any] = encoding.design | {"categories": {}}
    names = Design.from_dict(design).names
    centre, spread = encoding.centre.shaped(len(names)), encoding.spread.shaped(len(names))
    design["columns"] = {
        name: {"mean": mean, "sd": sd}
        for name, mean, sd in zip(names, centre.tolist(), spread.tolist(), strict=True)
    }
    if encoding.strata is not None:
        design["strata"] = {"column": encoding.strata, "levels": encoding.stratum_levels}
    with np.errstate(all="ignore"):
        prediction = _prediction(old.fit, names, spread, origin.follow_up)
    method, formula = settings.pop("type", None), settings.pop("formula", None)
    kept = ("n_subjects", "n_events", "missing", "settings", "fingerprint")
    return {
        "format": FORMAT,
        "format_version": 2,
        "design": design,
        "prediction": prediction,
        "time": {
            "scale": "follow_up",
            "unit": origin.time_unit,
            "follow_up": origin.follow_up,
            "exact": True,
        },
        "estimates": {
            "terms": summary.terms,
            "values": summary.estimate.shaped(-1).tolist(),
            "covariance": summary.covariance.shaped(-1, -1).tolist(),
            "log_likelihood": summary.loglik,
            "robust": summary.robust,
            "n_ancillary": summary.n_ancillary,
        },
        "fitting": {"method": method, "formula": formula, "settings": settings},
        "cohort": {name: getattr(origin, name) for name in kept},
        "provenance": {"written_by": old.written_by, "migrated_from": 1},
    }


def _prediction(fit: _Fit, names: tuple[str, ...], spread: Floats, end: float) -> dict[str, Any]:
    if isinstance(fit, _CompetingFit):
        causes = [_hazard(cause, names, spread) for cause in fit.causes]
        return {"kind": "cause_specific_hazards", "causes": causes}
    if isinstance(fit, _CoxFit):
        return {"kind": "proportional_hazards", **_hazard(fit, names, spread)}
    values = fit.coefficients.shaped(1, len(names))[0] / spread
    named = {"coefficients": dict(zip(names, values.tolist(), strict=True))}
    if isinstance(fit, _OddsFit):
        baseline = _baseline(fit.times.shaped(-1), fit.odds.shaped(1, -1)[0], end, "step")
        return {"kind": "proportional_odds", **named, "baseline": baseline}
    if isinstance(fit, _AdditiveFit):
        return {"kind": "additive_hazards", **named, **_additive(fit, names, spread, end)}
    assert isinstance(fit, _AftFit)
    return {
        "kind": "accelerated_failure_time",
        **named,
        "distribution": fit.distribution,
        "location": fit.location.shaped(1).item(),
        "scale": fit.scale.shaped(1).item(),
    }


def _hazard(fit: _CoxFit, names: tuple[str, ...], spread: Floats) -> dict[str, Any]:
    times, bounds = fit.times.shaped(-1), [int(bound) for bound in fit.bounds.shaped(-1)]
    steps, ends = fit.hazard_steps.shaped(1, times.size)[0], fit.follow_up.shaped(-1).tolist()
    if bounds[:1] + bounds[-1:] != [0, times.size] or bounds != sorted(bounds):
        raise ValueError("its strata do not divide its baseline")
    hazard: dict[str, Any] = {
        "baselines": [
            _baseline(times[start:stop], steps[start:stop].cumsum(), end, "step")
            for (start, stop), end in zip(pairwise(bounds), ends, strict=True)
        ]
    }
    effects = [_Effect(column, None, None, None, 0.0, 1.0) for column in range(len(names))]
    if isinstance(fit, _VaryingFit):
        effects, hazard["log_from"] = fit.effects.effects, fit.effects.earliest
    constant, varying = dict.fromkeys(names, 0.0), []
    for effect, coefficient in zip(effects, fit.coefficients.shaped(1, -1)[0], strict=True):
        if effect.column >= len(names):
            raise ValueError("an effect has no column")
        # It multiplied (f(t) - centre) / spread.
        name, value = (
            names[effect.column],
            float(coefficient / effect.spread / spread[effect.column]),
        )
        when = {"function": effect.function, "after": effect.after, "until": effect.until}
        if any(part is not None for part in when.values()):
            varying.append({"column": name, "coefficient": value, **when})
            constant[name] -= value * effect.centre
        else:
            constant[name] += value
    return hazard | {"coefficients": constant, "time_varying": varying}


def _additive(
    fit: _AdditiveFit, names: tuple[str, ...], spread: Floats, end: float
) -> dict[str, Any]:
    """Each function ran at `slopes` up to each time, and then jumped."""
    times, varying = fit.times.shaped(-1), [int(column) for column in fit.varying.shaped(-1)]
    if not set(varying) <= set(range(len(names))):
        raise ValueError("an effect has no column")
    jumps, slopes = (a.shaped(1, 1 + len(varying), times.size)[0] for a in (fit.jumps, fit.slopes))
    rises = np.stack([slopes * np.diff(times, prepend=0.0), jumps], axis=-1)
    baseline, *effects = rises.reshape(len(jumps), -1).cumsum(axis=1)
    return {
        "baseline": _baseline(times.repeat(2), baseline, end, "linear"),
        "cumulative_effects": {
            names[j]: (effect / spread[j]).tolist()
            for j, effect in zip(varying, effects, strict=True)
        },
    }


def _baseline(times: Floats, values: Floats, end: float, interpolation: str) -> dict[str, Any]:
    points = {"times": times.tolist(), "values": values.tolist()}
    return {"follow_up": end, "interpolation": interpolation, **points}
