"""What every score has in common: markers, fixed risks and models."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import partial

from survmark.arrays import Floats, Indices
from survmark.data.cohort import Cohort
from survmark.data.columns import column_name
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample
from survmark.errors import InputError
from survmark.options import Impute


class Predictor:
    """A score bound to a sample. This base is held fixed; a model's overrides `refit`."""

    refits = False
    n_coefficients = 0
    """How many effects are estimated from the sample's outcomes."""
    flexible = False
    """Whether it is penalised or a learner, so that `n_coefficients` does not bound its overfit."""
    tunes = False
    """Whether each fit runs a cross-validation of its own."""
    strata: Indices | None = None
    """Each subject's stratum, where each has a baseline that is fitted here."""
    largest_block: int | None = None
    """A cap on resamples per block where each is slow, so that Ctrl-C and the bar stay prompt."""
    sign = 1.0
    """-1 where the caller's units are minus the score that is ranked."""

    def __init__(self, apparent: Forecast) -> None:
        self.apparent = apparent

    @property
    def has_risk(self) -> bool:
        """Whether the score predicts probabilities."""
        return self.apparent.risk is not None

    @property
    def source(self) -> "Predictor":
        """What is fitted to give it: itself, unless it only rounds a model."""
        return self

    def refit(self, counts: Floats) -> Forecast:
        """Fit to each row of `counts` (whole numbers, (B, n)), and predict for every subject.

        Runs on many threads at once. A failed fit is marked, never raised or warned of.
        """
        return self.apparent

    def check_horizons(self, horizons: Floats) -> None:
        """Refuse, or warn of, horizons that this score cannot predict at."""


class Score(ABC):
    """Anything that ranks the subjects of a cohort."""

    takes_limits = False
    """Whether it takes cells such as <0.01 as they are."""
    drops_gaps = False
    """Whether rows that lack the values of its `check` are dropped even under `impute`."""

    @property
    @abstractmethod
    def columns(self) -> tuple[str, ...]:
        """The columns that must be complete."""

    @property
    def name(self) -> str:
        """What it is called when the caller gives no name."""
        return ", ".join(self.columns) or "score"

    @abstractmethod
    def prepare(self, sample: Sample) -> Predictor:
        """Bind to the rows used, fitting if this is a model."""

    @abstractmethod
    def describe(self) -> str:
        """A phrase for a methods section."""

    @property
    def recoded_columns(self) -> tuple[str, ...]:
        """The columns that it recodes itself, and so checks itself."""
        return ()

    def spelled_for(self, cohort: Cohort) -> "Score":
        """The same score, naming its columns as the cohort's table does."""
        return self

    def check(self, cohort: Cohort) -> Floats | None:
        """Refuse a cohort that lacks what is needed; return any values given outside it."""
        return None


def imputable_columns(
    cohort: Cohort, scores: Iterable[Score], settings: Impute | None
) -> list[str]:
    """The table's names of the columns that imputation may fill. Never strata or a time scale."""
    scores, auxiliary = list(scores), settings.auxiliary_columns if settings else ()
    spelled = partial(column_name, cohort.data)
    outcome = {*cohort.outcome_columns, cohort.start_name}
    if named := outcome.intersection(map(spelled, auxiliary)):
        raise InputError(
            f"auxiliary has {named.pop()!r}, but the imputation has the outcome already. "
            "Leave it out."
        )
    fixed = [*map(strata_of, scores), *map(time_scale_of, scores)]
    never = outcome | {cohort.weights_name, *map(spelled, filter(None, fixed))}
    columns = map(spelled, [*(name for score in scores for name in score.columns), *auxiliary])
    return [name for name in dict.fromkeys(columns) if name not in never]


def strata_of(score: Score) -> str | None:
    """The column of a model's strata, whether it is fitted or not."""
    return getattr(
        score if hasattr(score, "strata") else getattr(score, "model", None), "strata", None
    )


def time_scale_of(score: Score) -> str | None:
    """The column of ages that a model's hazard runs on, whether it is fitted or not."""
    return getattr(getattr(score, "model", score), "time_scale", None)


def gaps_of(score: Score, sample: Sample) -> list[str]:
    """The score's columns that have values to impute, by the table's names."""
    lacking = {*sample.imputed, *(() if score.takes_limits else sample.beyond)}
    columns = (column_name(sample.cohort.data, name) for name in score.columns) if lacking else ()
    return [name for name in columns if name in lacking]
