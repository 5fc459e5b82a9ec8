"""All that a covariate-specific ROC analysis found."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from survmark.findings.subjects import Characteristics, Subjects
from survmark.options import Options


@dataclass(frozen=True, eq=False)
class CovariateFindings:
    """The estimates and their setting. The functions are those of `CovariateRocResult`."""

    estimates: pd.DataFrame
    options: Options
    subjects: Subjects
    markers: Mapping[str, str]
    """By name, each in words."""
    covariates: str
    profiles: Sequence[str]
    model: str
    scale: str
    definitions: Sequence[str]
    horizons: Sequence[float]
    static_time: float | None
    warnings: Sequence[str]
    notes: Sequence[str]

    characteristics: Callable[[], Characteristics]
    curves: Callable[[], pd.DataFrame]
    auc_over_time: Callable[[], pd.DataFrame]
    coefficients: Callable[[], pd.DataFrame]
    transformation: Callable[[], pd.DataFrame]
    error_law: Callable[[], pd.DataFrame]
    residual_spread: Callable[[], pd.DataFrame]
    location_check: Callable[[], pd.DataFrame]
    fit_check: Callable[[], pd.DataFrame]
