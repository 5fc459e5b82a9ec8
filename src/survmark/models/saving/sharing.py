"""What a file holds: every step, or only what discloses no single patient."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from survmark.data.cells import show
from survmark.data.horizons import earliest_cut
from survmark.errors import InputError, warn
from survmark.models.regression.coarsening import Coarse
from survmark.models.regression.encoding import Inputs
from survmark.models.regression.fitted import FittedModel
from survmark.models.regression.printing import curve_name
from survmark.models.regression.refusals import past_follow_up
from survmark.models.saving.describing import describe
from survmark.models.saving.files import write

_LARGEST_ERROR = 0.01  # in the risks at a horizon, on average
_MOST_CHECKED = 500
_MOST_NAMED = 10
_EXACT_REMEDY = "or, for a file that stays inside the study, save with exact=True (--exact)."


def save_model(
    fitted: FittedModel, path: str | os.PathLike[str], horizons: Any, exact: bool
) -> None:
    """See `FittedModel.save`."""
    if not isinstance(exact, bool):
        raise InputError(f"exact is {exact!r}, but must be True or False.")
    times = fitted.horizons if horizons is None else fitted.parse_horizons(horizons).tolist()
    if exact and fitted.coarse is not None:
        raise InputError(
            "The model was loaded from a file that does not hold every step, and can be made no "
            "more exact. Fit it again, or save it without exact."
        )
    bare = fitted.without_rows()
    if exact:
        write(describe(bare, None), path)
        return
    if withheld := bare.withheld():
        raise InputError(f"{withheld.reason}; {_EXACT_REMEDY}")
    coarse = bare.shareable(times)
    _check_nodes(fitted, coarse, times)
    write(describe(bare, coarse), path)
    _warn_of_horizons(bare, coarse, times)
    migrated = (bare.origin.provenance or {}).get("migrated_from") == 1 and bare.coarse is None
    if migrated and bare.origin.n_subjects < 100 and bare.encoding.design.learned.knots:
        warn(
            "The model comes from a file of format 1, whose outer spline knots may be patients' "
            "values. Fit it again before you share it."
        )


def _check_nodes(fitted: FittedModel, coarse: Coarse, horizons: Sequence[float]) -> None:
    """Refuse a fit whose nodes cannot stand for its steps: few events, and extreme effects."""
    if fitted.coarse is not None or not any(curve.nodes for curve in coarse.curves):
        return
    if fitted.fitter is None:  # the average subject of each stratum
        count = len(fitted.encoding.stratum_levels)
        x = np.zeros((fitted.encoding.spread.size, count or 1))
        inputs = Inputs(x, np.arange(count) if count else None)
    else:
        inputs = fitted.fitter.inputs.thinned(_MOST_CHECKED)
    fits = fitted.fit, fitted.fit.with_curves(coarse.curves)
    exact, saved = (fit.forecast(inputs) for fit in fits)
    for time in sorted(set(horizons) & set(coarse.exact_at)):
        errors = np.abs(exact.at(time).risk - saved.at(time).risk)[0]
        if short := past_follow_up(fits[1], fitted.encoding, inputs, time, fitted.origin.time_unit):
            errors = errors[~short[0]]  # these strata get no risk
        if errors.size and (error := errors.mean()) > _LARGEST_ERROR:
            raise InputError(
                f"The model has too few events for its causes and time-varying effects: a file "
                f"that hides its patients would miss the risks at {time:g} by {error:.2f} on "
                f"average. Simplify it, or choose an earlier horizon; {_EXACT_REMEDY}"
            )


def _warn_of_horizons(fitted: FittedModel, coarse: Coarse, horizons: Sequence[float]) -> None:
    """Name the curves that are not exact at every horizon that they were followed to."""
    unit, found = fitted.origin.time_unit, []
    for k, (kept, whole) in enumerate(zip(coarse.curves, fitted.fit.curves(), strict=True)):
        name = curve_name(fitted.encoding, fitted.fit, k)
        if missed := [time for time in sorted(horizons) if kept.interpolates(time, unit)]:
            found.append(f"{name} is interpolated at {show(missed, 12)}")
        if any(kept.follow_up < earliest_cut(time, unit) <= whole.follow_up for time in horizons):
            found.append(f"{name} has no risks after {kept.follow_up:.10g}")
    if not found:
        return
    more = f"; and {len(found) - _MOST_NAMED:,} more" * (len(found) > _MOST_NAMED)
    reason = "So few events lie there that exact risks would tell of one patient"
    if fitted.coarse is not None:
        reason = "The file that the model was loaded from holds no more"
    warn(f"In the saved model, {'; '.join(found[:_MOST_NAMED])}{more}. {reason}.")
