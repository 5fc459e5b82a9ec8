"""Arguments that callers give in more than one form."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from survmark.errors import InputError


def one_or_many(given: Any) -> Iterable[Any]:
    """The values of an argument that takes one or several. Text is one value."""
    if isinstance(given, np.ndarray) and given.ndim == 0:
        return [given[()]]
    if isinstance(given, set | frozenset):  # whose order changes from run to run
        return sorted(given, key=str)
    return given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]


def as_path(path: object) -> Path:
    """The name of a file or folder, with ~ standing for the home folder."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path is a {type(path).__name__}, but must be a file or folder name.")
    # Path.expanduser raises on a name such as ~$cohort.xlsx, which is no user's home.
    return Path(os.path.expanduser(path))  # noqa: PTH111
