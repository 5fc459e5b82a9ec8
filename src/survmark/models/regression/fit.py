"""A model's estimates: the block that predicts, and the coefficient table."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from survmark.arrays import Flags, Floats
from survmark.data.clusters import Clusters, joined_df, sandwich_df
from survmark.data.prediction import Forecast
from survmark.kernels.linear import linear_predictor
from survmark.models.regression.curves import Curve
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.saving import schema


class TimeScale(NamedTuple):
    """A rising function of time, and its inverse."""

    forward: Callable[[Floats], Floats]
    inverse: Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Fit(ABC):
    """All that prediction needs, for a block of fits. It holds no table of subjects."""

    coefficients: Floats
    """(B, p), on the standardised columns, signed so that a higher score is a higher risk."""
    failed: Flags
    drifts: ClassVar[bool] = False
    """Whether its curves also move between events."""

    @abstractmethod
    def forecast(self, inputs: Inputs) -> Forecast:
        """Scores and risks for these subjects."""

    @abstractmethod
    def risk_formula(self) -> str:
        """How a reader gets a risk from the score M and the `baseline` table."""

    @abstractmethod
    def baseline(self, encoding: Encoding, horizons: Floats) -> pd.DataFrame:
        """The first fit's numbers that `risk_formula` names, in rows by `horizon`."""

    def score(self, inputs: Inputs, horizon: float | None = None) -> Floats:
        """The composite marker M, (B, n). Only time-varying effects need the horizon."""
        return linear_predictor(
            self.coefficients, inputs.x if inputs.x.ndim == 3 else inputs.x[None]
        )

    def warn_of_risks(self, inputs: Inputs, horizons: Floats) -> None:  # noqa: B027
        """Warn if these subjects' risks are suspect. Never called on a resample."""

    @property
    def varies(self) -> bool:
        """Whether the score depends on the horizon."""
        return False

    @property
    def n_causes(self) -> int:
        """How many causes have curves of their own."""
        return 1

    def stratum_follow_up(self) -> Floats:
        """How far each stratum's risks reach."""
        return np.array([np.inf])

    def beyond_ages(self, inputs: Inputs, horizon: float) -> Flags:
        """On the age scale: whose time up to the horizon leaves the ages that the fit has seen."""
        raise NotImplementedError

    def curves(self) -> list[Curve]:
        """The first fit's functions of time, by cause and then by stratum."""
        return []

    def with_curves(self, curves: Sequence[Curve]) -> "Fit":
        """This one fit with other `curves`."""
        return self

    def mean_of(self, fits: Sequence[Self]) -> Self:
        """One fit from those of several imputations, this among them."""
        raise NotImplementedError

    def cuts(self) -> Floats:
        """The times at which an effect changes abruptly."""
        return np.empty(0)

    def time_scale(self) -> TimeScale | None:
        """If an effect is a function of time, the scale of time on which that is smoothest."""
        return None

    def to_schema(
        self, encoding: Encoding, curves: Sequence[Curve], exact: bool
    ) -> schema.Prediction:
        """Its block of a saved model, with these curves. Unless `exact`, it hides event times."""
        raise NotImplementedError


class Pooling(NamedTuple):
    """How a table of coefficients was pooled over imputations."""

    n_imputations: int
    df: Floats
    missing_information: Floats
    """For each term, the share of the information that the gaps cost."""


class Shrinkage(NamedTuple):
    """How a panel's coefficients were penalised."""

    penalties: tuple[float, ...]
    """By cause."""
    n_markers: int
    n_varying: int
    """Those of them that were not the same in nearly every subject, and so could be chosen."""
    penalised: tuple[bool, ...]
    """For each term."""


@dataclass(frozen=True, eq=False)
class Summary:
    """The point estimate in the caller's units. The design's come first, but no offset."""

    terms: tuple[str, ...]
    estimate: Floats
    covariance: Floats
    loglik: float | None
    """None where a likelihood-ratio test would not be valid."""
    robust: bool = False
    """Whether `covariance` is a sandwich estimate."""
    n_ancillary: int = 0
    """How many of the last terms are no effect of a variable, such as an intercept."""
    alternatives: tuple[int, ...] | None = None
    """If a search chose the terms: for each, how many it was chosen from."""
    pooling: Pooling | None = None
    shrinkage: Shrinkage | None = None
    """If set, there are no standard errors, and `covariance` is empty."""
    n_clusters: int | None = None
    """If `covariance` allows for clusters, their number."""
    df: Floats | None = None
    """If `covariance` is empirical: about how many subjects carry each coefficient's variance."""

    @classmethod
    def shrunken(cls, terms: Sequence[str], estimate: Floats, shrinkage: Shrinkage) -> "Summary":
        """The table of a panel model."""
        return cls(tuple(terms), estimate, np.empty((0, 0)), None, shrinkage=shrinkage)

    @classmethod
    def from_information(
        cls,
        terms: Sequence[str],
        estimate: Floats,
        information: Floats,
        spread: Floats,
        *,
        loglik: float | None,
        scores: Floats | None = None,
        clusters: Clusters | None = None,
        x: Floats | None = None,
        leverage: Floats | None = None,
    ) -> "Summary":
        """Undo the standardisation. Given `scores`, each subject's gradient, make a sandwich.

        `clusters` of the subjects need `scores` and the columns `x`: see `Clusters.influence`.
        The subjects' `leverage` allows for the few who carry most of the variance: in their
        scores, and by t. Any scores after the subjects' stay on their own.
        """
        covariance, df = np.asarray(np.linalg.inv(information), np.float64), None
        if scores is not None:
            influence = covariance @ scores
            if leverage is not None:
                influence[:, : leverage.size] /= 1 - leverage
                df = np.array([sandwich_df(own[None, : leverage.size]) for own in influence])
            if clusters and x is not None:
                subjects, others = np.hsplit(influence, [clusters.codes.size])
                influence = np.hstack([clusters.influence(subjects, x), others])
            covariance, loglik = influence @ influence.T, None
        covariance = covariance / np.outer(spread, spread)
        return cls(
            tuple(terms), estimate / spread, covariance, loglik, scores is not None,
            n_clusters=clusters.count if clusters else None, df=df,
        )  # fmt: skip

    @property
    def t_df(self) -> Floats:
        """The degrees of freedom of each coefficient's t, but for any imputation; inf if normal."""
        subjects = np.full(self.estimate.size, np.inf) if self.df is None else self.df
        return joined_df(subjects, np.array(self.n_clusters or np.inf) - 1).clip(1.0)

    def table(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """Coefficients with Wald intervals and tests, with Bonferroni's allowance for a search."""
        if self.shrinkage is not None:
            unknown = dict.fromkeys(("se", "lower", "upper", "p_value"), np.nan)
            table = pd.DataFrame({"term": self.terms, "estimate": self.estimate} | unknown)
            return table.assign(penalised=np.array(self.shrinkage.penalised, np.bool_))
        se, tries = np.sqrt(np.diag(self.covariance)), np.array(self.alternatives or 1)
        level, z = 1 - (1 - confidence_level) / 2 / tries, -np.abs(self.estimate / se)
        margin, tail, pooled = se * ndtri(level), ndtr(z), {}
        if self.pooling is not None:
            _, df, information = self.pooling
            margin, tail = se * stdtrit(df, level), stdtr(df, z)
            pooled = {"df": df, "missing_information": information}
        elif self.n_clusters or self.df is not None:
            margin, tail = se * stdtrit(self.t_df, level), stdtr(self.t_df, z)
        return pd.DataFrame(
            {
                "term": self.terms,
                "estimate": self.estimate,
                "se": se,
                "lower": self.estimate - margin,
                "upper": self.estimate + margin,
                "p_value": np.minimum(2 * tries * tail, 1.0),
            }
            | pooled
        )
