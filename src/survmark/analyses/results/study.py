"""The result of a whole evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass

from survmark.analyses.results.base import Result


@dataclass(frozen=True, eq=False, repr=False)
class Study(Result):
    """Every measure, from one set of resamples."""

    parts: Mapping[str, Result]
    """By analysis: `roc`, `concordance` and, as far as the scores have risks, `reclassification`,
    `brier`, `calibration` and `net_benefit`."""
