"""A model's ratio and risk against a marker, with the other variables at their usual values."""

from contextlib import suppress

import numpy as np
import pandas as pd

from survmark.analyses.tables.variables import Level, Variable, column_variable
from survmark.errors import InputError
from survmark.findings.marker import MarkerCurves
from survmark.models.regression.fitted import FittedModel

_MOST_CURVES = 4


def marker_curves(
    score: str, model: FittedModel, marker: Variable, horizon: float, confidence_level: float
) -> MarkerCurves | None:
    """A curve for each value of the first column that it interacts with; None for a lone point."""
    (name,), effects, age = marker.columns, model.contrasts, model.encoding.age
    numbers = {*model.encoding.design.numeric_columns, age.column if age else None}
    others = {
        column: column_variable(column, marker.sample, as_categories=column not in numbers)
        for column in model.columns
        if column != name
    }
    usual = {column: one.usual for column, one in others.items()}
    partners, reference = effects.partners([name]), marker.usual.profile[name]
    conditions: list[dict[str, Level]] = [{}]
    if partners:
        conditions = [{partners[0]: at} for at in others[partners[0]].conditions[:_MOST_CURVES]]
    time, ratios, risks = horizon if effects.varies([name]) else None, [], []
    for given in conditions:
        words = "".join(f"{others[column].label}: {at.words}" for column, at in given.items())
        subject = {column: at.profile[column] for column, at in (usual | given).items()}
        curve = model.effect(
            name, reference=reference, at={column: subject[column] for column in partners},
            horizon=time, confidence_level=confidence_level,
        )  # fmt: skip
        if len(curve) < 2:
            return None
        rows = pd.DataFrame({name: curve["value"], **subject})
        own = _risks(model, rows, horizon, confidence_level)
        ratios.append(curve[["value", "ratio", "lower", "upper"]].assign(condition=words))
        risks.append(own.assign(value=curve["value"], condition=words))
    fixed = [f"{others[c].label}, {at.words}" for c, at in usual.items() if c not in partners[:1]]
    all_risks = pd.concat(risks)
    return MarkerCurves(
        score, str(model.model.ratio), reference, pd.concat(ratios),
        all_risks if all_risks["risk"].notna().any() else None, fixed, time is not None,
    )  # fmt: skip


def _risks(model: FittedModel, rows: pd.DataFrame, horizon: float, level: float) -> pd.DataFrame:
    """With limits, unless the model is of a kind that has none."""
    accept = [name for name in model.columns if name not in model.encoding.baseline_columns]
    with suppress(InputError):
        return model.risk_interval(rows, horizon, confidence_level=level, accept=accept)
    risk = model.risk(rows, horizon, accept=accept)[:, 0]
    return pd.DataFrame({"risk": risk, "lower": np.nan, "upper": np.nan})
