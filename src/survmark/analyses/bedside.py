"""A fitted model for use outside the study: as a file may hold it, and as a calculator."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from numpy.typing import ArrayLike

from survmark.data.cells import show
from survmark.errors import InputError
from survmark.files.writing import write_atomically
from survmark.models.calculator import calculator_of
from survmark.models.regression import sharing
from survmark.models.regression.bedside.variables import labels_of
from survmark.models.regression.fitted import FittedModel
from survmark.report.bedside.calculator import to_html


def calculator(
    model: FittedModel,
    path: str | os.PathLike[str],
    horizons: ArrayLike | str,
    *,
    labels: Mapping[str, str] | None = None,
) -> None:
    """Write a model's risk calculator: one page that works offline, and tells of no patient.

    Its risks are those of the model once it is saved at these horizons.

    Parameters
    ----------
    model : FittedModel
        From `model.fit(cohort)`, `study.models` or `load_model`.
    path : str or path-like
        The file, such as `"calculator.html"`.
    horizons : float, str or list
        Up to 20 times by which it gives the risk.
    labels : dict, optional
        Names to show for columns, with any unit in brackets, such as `{"bili": "Bilirubin
        (mg/dL)"}`. By default, the cohort's.

    Raises
    ------
    InputError
        If the model could not be saved for sharing, reads over 50 columns, runs on the age scale or
        is an `Estimator`.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> sm.calculator(sm.Cox("age + log2(bili)").fit(pbc), "calculator.html", [365, 1826])
    """
    if not isinstance(model, FittedModel):
        raise InputError(
            f"model is a {type(model).__name__}, but a calculator needs a fitted model, with the "
            "ranges of its columns. Use .fit(cohort), for a Published score through Updated."
        )
    times = model.parse_horizons(horizons).tolist()
    if not isinstance(labels, Mapping | None):
        raise InputError(f"labels is {labels!r:.60}, but must be a dict of columns to text.")
    for name, text in (labels or {}).items():
        if name not in model.columns or not (isinstance(text, str) and text.strip()):
            raise InputError(
                f"labels gives {name!r} {text!r:.60}, but must give text to the model's columns: "
                f"{show(list(model.columns))}."
            )
    write_atomically(path, to_html(calculator_of(as_shared(model, times, labels), times)))


def as_shared(
    model: FittedModel, horizons: Sequence[float], labels: Mapping[str, str] | None = None
) -> FittedModel:
    """With no patients, and the baseline that a default file has at these horizons."""
    if withheld := model.withheld():
        raise InputError(f"{withheld.reason}.")
    coarse, fit, origin = model.shareable(horizons), model.fit, model.origin
    if model.coarse is None:
        inputs = None if model.fitter is None else model.fitter.inputs
        if model.encoding.age is None:
            sharing.check_nodes(fit, model.encoding, inputs, coarse, horizons, origin.time_unit)
        fit = fit.with_curves(coarse.curves)
    origin = replace(
        origin,
        ranges=model.ranges,
        characteristics=model.characteristics,
        provenance={"labels": labels_of(model) | dict(labels or {})},
    )
    return replace(model, fit=fit, origin=origin, fitter=None, coarse=coarse)
