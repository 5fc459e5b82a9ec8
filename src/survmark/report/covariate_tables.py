"""The words and tables of covariate-specific ROC, from the result's frames."""

from collections.abc import Callable
from itertools import islice

import numpy as np
import pandas as pd

from survmark.report.document import Table
from survmark.report.numbers import Format, fixed, interval, p_value, significant

_MOST_MARKERS = 8  # in the answer
_MOST_COLUMNS = 4  # with more horizons, each gets a row


def answer(rows: pd.DataFrame, definition: str, when: str) -> str:
    """Each marker's adjusted AUC and its range, from the rows of one definition and horizon."""
    sentences = [f"These are {definition} AUCs at {when}."]
    markers = rows.dropna(subset="estimate").groupby("score", sort=False)
    for name, own in islice(markers, _MOST_MARKERS):
        for adjusted in _intervals(own[own["measure"] == "adjusted_auc"]):
            sentences.append(f"Adjusted for the covariates, the AUC of {name} is {adjusted}.")
        aucs = own[own["measure"] == "auc"].sort_values("estimate")
        if len(aucs) > 1:
            low, high = (
                f"{fixed(r.estimate)} ({r.profile})" for r in (aucs.iloc[0], aucs.iloc[-1])
            )
            sentences.append(f"Across the profiles it runs from {low} to {high}.")
    return " ".join(sentences)


def auc_table(rows: pd.DataFrame, when: Callable[[float], str], title: str, note: str) -> Table:
    """AUCs or their differences. In `rows`, all the horizons of a line follow one another."""
    marker, profile = rows["score"], rows["profile"].replace("", "adjusted")
    if (rows["measure"] == "profile_contrast").all():
        profile = "(" + profile + ") - (" + rows["reference"] + ")"
    elif rows["measure"].str.startswith("delta_").all():
        marker = marker + " - " + rows["reference"]
    labels = pd.DataFrame({"Marker": marker, "Profile": profile})
    horizons = rows["horizon"].unique()
    if horizons.size > _MOST_COLUMNS:
        frame = labels.assign(Horizon=rows["horizon"].map(when), Estimate=_intervals(rows))
        return Table(title, frame, note, stub=3, data=rows)
    cells = np.reshape(_intervals(rows), (-1, horizons.size))
    by_horizon = pd.DataFrame(cells, columns=[when(time) for time in horizons])
    frame = labels.iloc[:: horizons.size].reset_index(drop=True).join(by_horizon)
    return Table(title, frame, note, stub=2, data=rows)


def coefficient_table(coefficients: pd.DataFrame, title: str, model: str, scale: str) -> Table:
    """Alpha and beta of each marker."""
    frame = pd.DataFrame(
        {
            "Marker": coefficients["score"],
            "Part": coefficients["part"],
            "Term": coefficients["term"],
            "Estimate": _intervals(coefficients, significant),
        }
    )
    size = "is minus the log hazard" if model == "cox" else "has an SD of one"
    note = f"alpha gives the marker's mean. A larger beta'Z means a later event; it {size}."
    if scale == "normal-scores":
        note += " Each marker is in normal scores, whose SD is about one."
    return Table(title, frame, note, stub=3, data=coefficients)


def fit_table(check: pd.DataFrame, when: Callable[[float], str]) -> Table:
    """What the event-time model implies, beside the data."""
    columns = {("", "Marker"): check["score"], ("", "Horizon"): check["horizon"].map(when)}
    for measure in ("Risk", "AUC"):
        for source in ("Modelled", "Observed"):
            columns[measure, source] = check[f"{source}_{measure}".lower()].map(fixed)
    note = "For the whole cohort. The AUC is the cumulative one of the marker's residual."
    return Table("Does the event-time model fit?", pd.DataFrame(columns), note, stub=2, data=check)


def spread_table(check: pd.DataFrame) -> Table:
    """The tests of the location model."""
    frame = pd.DataFrame(
        {
            "Marker": check["score"],
            "Term": check["term"],
            "Spread ratio": check["spread_ratio"],
            "Chi-squared": check["chisq"],
            "df": check["df"],
            "p": check["p_value"].map(p_value),
        }
    )
    note = (
        "The location model takes the spread as constant. The ratio compares the mean absolute "
        "residual at the 95th and the 5th percentile of the term's effect on it."
    )
    title = "Does the marker's spread change with the covariates?"
    return Table(title, frame, note, stub=2, data=check)


def _intervals(rows: pd.DataFrame, form: Format = fixed) -> list[str]:
    values = rows[["estimate", "lower", "upper"]].to_numpy()
    return [interval(estimate, lower, upper, form) for estimate, lower, upper in values]
