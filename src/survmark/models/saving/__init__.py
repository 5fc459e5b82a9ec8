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

    As a score it is held fixed, unless it is handed much the same cohort as it was fitted on.
    """
    from survmark.models.saving.files import read

    return read(path)
