"""What a file holds: every step, or only what tells of no single patient."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from survmark.data.cells import show
from survmark.data.round_numbers import FEWEST_SHARING
from survmark.errors import InputError, warn
from survmark.models.regression.coarsening import EXACT_REMEDY, Coarse
from survmark.models.regression.encoding import Inputs
from survmark.models.regression.fitted import FittedModel
from survmark.models.saving.describing import describe
from survmark.models.saving.files import write

_LARGEST_ERROR = 0.01  # in the risks at a horizon, on average
_MOST_CHECKED = 500


def save_model(
    fitted: FittedModel, path: str | os.PathLike[str], horizons: Any, exact: bool
) -> None:
    """See `FittedModel.save`."""
    if not isinstance(exact, bool):
        raise InputError(f"exact is {exact!r}, but must be True or False.")
    times = None if horizons is None else fitted.parse_horizons(horizons).tolist()
    bare, coarse = fitted.without_rows(), fitted.coarse
    if coarse is not None:
        _check_no_more_is_asked(coarse, times or [], exact)
    elif not exact:
        coarse = _coarse(bare, times)
        _check_nodes(fitted, coarse, fitted.horizons if times is None else times)
    write(describe(bare, coarse), path)


def _check_no_more_is_asked(coarse: Coarse, horizons: Sequence[float], exact: bool) -> None:
    if exact or (coarse.curves and not set(horizons) <= set(coarse.exact_at)):
        raise InputError(
            "The model was loaded from a file that is exact only at the times "
            f"[{show(list(coarse.exact_at), 12)}], and can be made no more so. Fit it again, or "
            "save it without horizons and exact."
        )


def _check_nodes(fitted: FittedModel, coarse: Coarse, horizons: Sequence[float]) -> None:
    """Refuse a fit whose nodes cannot stand for its steps: few events, and extreme effects."""
    if not any(curve.nodes for curve in coarse.curves):
        return
    if fitted.fitter is None:  # the average subject of each stratum
        count = len(fitted.encoding.stratum_levels)
        x = np.zeros((fitted.encoding.spread.size, count or 1))
        inputs = Inputs(x, np.arange(count) if count else None)
    else:
        inputs = fitted.fitter.inputs.some(_MOST_CHECKED)
    fits = fitted.fit, fitted.fit.with_curves(coarse.curves)
    exact, saved = (fit.forecast(inputs) for fit in fits)
    for time in sorted(set(horizons) & set(coarse.exact_at)):
        if (error := np.abs(exact.at(time).risk - saved.at(time).risk).mean()) > _LARGEST_ERROR:
            raise InputError(
                f"The model has too few events for its causes and time-varying effects: a file "
                f"that hides its patients would miss the risks at {time:g} by {error:.2f} on "
                f"average. Simplify it, or choose an earlier horizon; {EXACT_REMEDY}"
            )


def _coarse(fitted: FittedModel, horizons: list[float] | None) -> Coarse:
    origin, coarsening = fitted.origin, fitted.coarsening()
    if origin.rare:
        raise InputError(
            f"Fewer than {FEWEST_SHARING} subjects stand apart by {show(list(origin.rare))}, so "
            "the file would give away their values. Merge such categories with others, or leave "
            f"out those rows or terms; {EXACT_REMEDY}"
        )
    if origin.n_events < FEWEST_SHARING:
        raise InputError(
            f"The model rests on fewer than {FEWEST_SHARING} events, so the file would give away "
            f"those patients' values. Fit it to more; {EXACT_REMEDY}"
        )
    kept = coarsening.safe(fitted.horizons) if horizons is None else horizons
    coarsening.check(kept)
    if horizons is None and (dropped := sorted(set(fitted.horizons) - set(kept))):
        warn(
            f"The saved risks are interpolated at the study's horizons {show(dropped, 12)}: so few "
            "events lie between these and the others that exact risks would tell of one patient."
        )
    migrated = (origin.provenance or {}).get("migrated_from") == 1
    if migrated and origin.n_subjects < 100 and fitted.encoding.design.learned.knots:
        warn(
            "The model comes from a file of format 1, whose outer spline knots may be patients' "
            "values. Fit it again before you share it."
        )
    return coarsening.coarse(kept)
