"""Fitted models as JSON files. docs/saved-models.md describes the format.

The schema's library, and every model, are imported only when a file is written or read.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from survmark.models.regression.fitted import FittedModel


def load_model(path: str | os.PathLike[str]) -> FittedModel:
    """Read a model written by `.save(path)` or `survmark fit`. Nothing in the file is run.

    Parameters
    ----------
    path : str or path-like
        The JSON file, of this release or an earlier one.

    Returns
    -------
    FittedModel
        As a score it is held fixed, unless it is handed much the same cohort as it was fitted on.

    Raises
    ------
    InputError
        If the file cannot be read, is damaged, or needs a later release.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> sm.Cox("age + log2(bili)").fit(pbc).save("model.json", horizons=1826)
    >>> sm.load_model("model.json").risk({"age": 50, "bili": 2.0}, 1826).round(2)
    array([[0.3]])
    """
    from survmark.models.saving.files import read

    return read(path)
