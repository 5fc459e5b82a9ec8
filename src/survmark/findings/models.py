"""The scores, the fitted models, and the checks of their form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from survmark.arrays import Floats

FAULT_LEVEL = 0.05
"""A check fails if its adjusted p-value is smaller."""


@dataclass(frozen=True)
class ScoreFacts:
    """What kind of score one of an analysis's is."""

    description: str
    source: str | None
    """The key of the paper behind its model, in `report.references`."""
    is_model: bool
    refits: bool
    """Whether it was fitted on these subjects."""
    has_risk: bool
    sign: float
    """Negative if low values are bad."""
    by_cause: bool
    """Whether it joins a Cox model of each competing cause."""
    searches: bool
    """Whether it chooses its own terms, or shrinks a panel."""
    n_parameters: int
    updates: bool = False
    """Whether it is an update of an earlier model."""
    panel: tuple[int, int] | None = None
    """If it is a panel that is fitted here: how many markers stay, and of how many."""


@dataclass(frozen=True, eq=False)
class ModelFacts:
    """All that rebuilds a model's risks by hand, less what would tell of too few subjects."""

    origin: str
    coefficients: pd.DataFrame
    """`term, estimate, se, lower, upper, p_value`; the `label` of a term's columns, if they have
    one; and the `kind` of row. That is "ratio", "coefficient" if its exponential means nothing,
    "reference" for a category, or "joint" for a term's test."""
    ratio: str | None
    """What the exponential of a coefficient is called."""
    robust: bool
    equation: str | None
    search: str
    """What its search for terms, or its penalty, came to; empty if it has neither."""
    withheld: str | None
    """Why some of it is not given."""
    risk_rules: Sequence[str] = ()
    baseline: pd.DataFrame | None = None
    """By `horizon` and any `stratum`, the numbers in those rules, and `interpolated`."""
    centred: bool = True
    """Whether M has a mean of zero in a cohort that it was fitted on."""
    steps: pd.DataFrame | None = None
    """If it was updated here, `FittedUpdated.steps`."""


@dataclass(frozen=True, eq=False)
class Trend:
    """The trend in one term's residuals, against its values or against time."""

    kind: str
    """`martingale` or `schoenfeld`."""
    term: str
    level: float
    """Where the trend lies if the model is right."""
    curve: pd.DataFrame
    """`x, smooth`: a smoothing spline, at round values of all but the most extreme x."""
    bins: pd.DataFrame
    """`x, mean, se, n`: means in groups by quantile of x, of five rows or more."""
    cloud: tuple[Floats, Floats] | None = None
    """Each subject's point, which a saved page must not have."""


@dataclass(frozen=True, eq=False)
class Checks:
    """The checks of a Cox model's form."""

    table: pd.DataFrame
    """`kind, term, test, statistic, df, p_value, p_adjusted, remedy`, with the global test of
    proportional hazards last."""
    faults: pd.DataFrame
    """The rows that fail, with their `fault`, and as `advice` the mended model in full."""
    notes: Sequence[str]
    residuals: Mapping[str, Sequence[Trend]]
    """For `martingale` and for `schoenfeld`."""
    time_unit: str | None


@dataclass(frozen=True)
class NestedPair:
    """Two models, of which one adds terms to the other."""

    names: tuple[str, str]
    terms: Sequence[str]
