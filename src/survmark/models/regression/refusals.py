"""Why a model cannot be fitted, in words."""

from collections.abc import Sequence

import numpy as np

from survmark.arrays import Floats
from survmark.data.sample import Sample
from survmark.errors import InputError
from survmark.kernels.newton import Maximum


def refuse_irregular(maximum: Maximum, terms: Sequence[str], x: Floats) -> None:
    """Name the terms that leave the point estimate without one finite value."""
    if maximum.regular[0]:
        return
    if maximum.aliased[0].any():
        j = int(np.argmax(maximum.aliased[0]))
        raise InputError(_collinearity(terms, x, j))
    outlying = [j for j in range(len(x)) if maximum.diverging[0, j] and _has_outlier(x[j])]
    if outlying:
        raise InputError(
            f"The term {terms[outlying[0]]!r} has values so far from its others that the fit "
            "overflows, or it separates the subjects with an event from those without. Correct "
            "its extreme values, declare them missing if they are codes, or take its logarithm."
        )
    named = [repr(terms[j]) for j in np.flatnonzero(maximum.diverging[0]).tolist()] or ["the model"]
    raise InputError(
        f"Separation: {' and '.join(named)} separates the subjects with an event from those "
        "without, so the likelihood has no maximum and a coefficient would be infinite. Merge "
        "categories that have no events, remove the term, or use a ridge penalty."
    )


def refuse_competing(sample: Sample, model: str) -> None:
    """For a model of one kind of event, whose risks would be too high."""
    if sample.competing:
        raise InputError(
            f"{model} does not support competing events, and the cohort has competing_values "
            f"{list(sample.cohort.competing_values)}. Use Cox, which fits a model for each cause, "
            "or FineGray; or put these values in event_values for a combined outcome."
        )


def _has_outlier(column: Floats) -> bool:
    """Whether a value lies 100 times as far from the median as the distinct values typically do."""
    distances = np.abs(np.unique(column) - np.median(column))
    return bool(distances.max() > 100 * np.median(distances))


def _collinearity(terms: Sequence[str], x: Floats, j: int) -> str:
    if 0 < j < len(x):
        mix = np.linalg.lstsq(x[:j].T, x[j])[0]
        if np.mean((mix @ x[:j] - x[j]) ** 2) < 1e-6:
            others = " and ".join(repr(terms[k]) for k in range(j) if abs(mix[k]) > 1e-4)
            return (
                f"The term {terms[j]!r} is collinear with {others}: it can be computed from "
                "them, so their effects cannot be told apart. Remove one from the formula."
            )
    return (
        f"The term {terms[j]!r} is constant, or collinear with earlier terms, among the subjects "
        "at risk at each event (within strata, if any), so its effect cannot be estimated. "
        "Remove it, or use fewer terms for this number of events."
    )
