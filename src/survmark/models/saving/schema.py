"""Format 2 of a saved model: the mathematics, whatever classes compute it. It imports no model.

A released field never changes its name or meaning. A later addition is a new field whose default
means what files without it meant. A `Block` refuses fields that it does not know, so an older
survmark refuses a model that it would compute wrongly; an `OpenBlock` passes over them.
"""

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct

FORMAT = "survmark model"
FORMAT_VERSION = 2
LARGEST_NUMBER = 1e100

Number: TypeAlias = Annotated[float, Meta(gt=-LARGEST_NUMBER, lt=LARGEST_NUMBER)]
Positive: TypeAlias = Annotated[float, Meta(gt=1 / LARGEST_NUMBER, lt=LARGEST_NUMBER)]
Time: TypeAlias = Annotated[float, Meta(ge=0, lt=LARGEST_NUMBER)]
Count: TypeAlias = Annotated[int, Meta(ge=0, le=2**40)]
Several: TypeAlias = Annotated[int, Meta(ge=1, le=2**40)]
Status: TypeAlias = str | bool | int | float


class Block(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A part on which the model's numbers depend."""


class OpenBlock(Struct, omit_defaults=True):
    """A part that changes no risk."""


class Moments(Block):
    """Of one column of the design, in the fitting cohort. Scores are centred on the mean."""

    mean: Number
    sd: Positive


class Strata(Block):
    """The column whose levels each have a baseline."""

    column: str
    levels: Annotated[list[str], Meta(min_length=1)]


class Design(Block):
    """From a table to the named columns that coefficients multiply."""

    formula: str
    levels: dict[str, list[str]]
    knots: dict[str, list[Number]]
    scaling: dict[str, list[Number]]
    categories: dict[str, list[str]]
    columns: dict[str, Moments]
    strata: Strata | None = None
    markers: list[str] = []
    """Columns of numbers that follow the formula's as they are."""


class Varying(Block):
    """A part of a column's coefficient: times a function of t, or for `after` < t <= `until`."""

    column: str
    coefficient: Number
    function: Literal["linear", "log", "sqrt"] | None = None
    after: Time | None = None
    until: Time | None = None


class Nodes(Block):
    """Node j takes `shares[j]` of the rise to point `points[j]`, at `times[j]`, in equal parts."""

    points: list[Count]
    times: list[Time]
    shares: list[Annotated[float, Meta(ge=0, le=1.000001)]]
    parts: list[Annotated[int, Meta(ge=1, le=1000)]]


class Baseline(Block):
    """A cumulative function of time at M = 0. It starts from zero, and ends level."""

    follow_up: Time
    interpolation: Literal["step", "linear"]
    times: list[Time]
    """A time that stands twice is a jump."""
    values: list[Number]
    nodes: Nodes | None = None
    powers: list[Annotated[float, Meta(ge=0.01, le=100)]] | None = None
    """The rise to point k is linear in the time since the point before, to `powers[k]`."""
    exact_at: list[Time] = []
    """Where this baseline is exact, though others may not be."""
    start: Time = 0.0
    """On the age scale, the youngest age that it holds for. `follow_up` is the oldest."""


class Hazard(Block):
    """hazard(t) = baseline(t) exp(M(t)), with a baseline for each stratum."""

    coefficients: dict[str, Number]
    baselines: list[Baseline]
    time_varying: list[Varying] = []
    log_from: Positive | None = None
    """In log(t), earlier times count as this one."""


class ProportionalHazards(Hazard, tag="proportional_hazards", tag_field="kind"):
    """risk(t) = 1 - exp(-the cumulative hazard): Cox's and Fine and Gray's models."""


class CauseSpecificHazards(Block, tag="cause_specific_hazards", tag_field="kind"):
    """The cumulative incidence of the first cause, from a hazard for each."""

    causes: Annotated[list[Hazard], Meta(min_length=2, max_length=255)]


class ProportionalOdds(Block, tag="proportional_odds", tag_field="kind"):
    """odds(t) = baseline(t) exp(M)."""

    coefficients: dict[str, Number]
    baseline: Baseline


class AdditiveHazards(Block, tag="additive_hazards", tag_field="kind"):
    """The cumulative hazard is baseline(t) + t M + the sum of effect(t) (column - its mean)."""

    coefficients: dict[str, Number]
    baseline: Baseline
    cumulative_effects: dict[str, list[Number]] = {}
    """By column, at the baseline's times."""


class AcceleratedFailureTime(Block, tag="accelerated_failure_time", tag_field="kind"):
    """log T = location - M + scale error."""

    coefficients: dict[str, Number]
    distribution: Literal["weibull", "lognormal", "loglogistic"]
    location: Number
    scale: Positive


Prediction: TypeAlias = (
    ProportionalHazards
    | CauseSpecificHazards
    | ProportionalOdds
    | AdditiveHazards
    | AcceleratedFailureTime
)


class Clock(Block):
    """What t is, and where the baselines have their exact values."""

    scale: Literal["follow_up", "age"]
    """What the baselines run on. A horizon, and `follow_up` here, count from baseline."""
    unit: Literal["days", "weeks", "months", "years"] | None
    follow_up: Time
    exact: bool
    """Whether every step is kept."""
    exact_at: list[Time] = []
    age_column: str | None = None
    """On the age scale, the column of ages at baseline in years. The baselines are in `unit`."""


class Pooling(Block):
    """For each term of a table that was pooled over imputations."""

    n_imputations: Several
    df: list[Positive]
    missing_information: list[Number]


class Imputer(Block):
    """A design column with a gap gets its least-squares prediction from the subject's others."""

    columns: list[str]
    covariance: list[list[Number]]


class Substitute(Block):
    """A cell on this side of a detection limit stands for limit * factor + shift."""

    side: Literal["below", "above"]
    factor: Positive
    shift: Number


class Shrinkage(Block):
    """How a panel's coefficients were penalised."""

    penalties: Annotated[tuple[Positive, ...], Meta(min_length=1)]
    """By cause."""
    n_markers: Several
    n_varying: Several
    penalised: tuple[bool, ...]
    """For each term."""


class Estimates(Block):
    """The table of coefficients."""

    terms: list[str]
    values: list[Number]
    covariance: list[list[Number]] | None
    """None for a fit that has no standard errors."""
    log_likelihood: Number | None = None
    robust: bool = False
    n_ancillary: Count = 0
    alternatives: list[Several] | None = None
    pooling: Pooling | None = None
    shrinkage: Shrinkage | None = None
    n_clusters: Annotated[int, Meta(ge=2, le=10**12)] | None = None
    df: list[Annotated[float, Meta(ge=1, le=1e15)]] | None = None


class Stretches(Block):
    """One stratum's stretches of time, by cause and then by their `ends`.

    The log of a baseline's rise in stretch j errs by a_j - `means`[j] . b, where b is the error of
    that cause's coefficients.
    """

    causes: list[Count]
    ends: list[Time]
    means: list[list[Number]]
    covariance: list[list[Number]]
    """Of the a_j."""
    with_coefficients: list[list[Number]] | None = None
    """Their covariance with all the causes' b, unless that is zero."""
    df: Annotated[float, Meta(ge=1, le=1e12)] | None = None


class Uncertainty(Block):
    """What intervals of risks need. Columns are less `mean` and over `sd`, without offsets."""

    coefficients: list[list[Number]]
    """Their covariance, over all the causes."""
    strata: list[Stretches]


class Fitting(OpenBlock):
    """How to fit the model again. One with an unknown method or setting still predicts."""

    method: str
    formula: str
    settings: dict[str, Any]
    description: str | None = None
    ratio: str | None = None


class Updating(Block):
    """The `settings` of an updated model. The original's score is its terms times `coefficients`,
    plus `constant`."""

    original: str
    coefficients: dict[str, Number]
    constant: Number
    description: str
    how: Literal["level", "slope"]
    add: str | None
    ties: Literal["efron", "breslow"] | None
    """None for Fine and Gray's model."""


class Characteristic(OpenBlock):
    """A column among the `n` subjects who have it: the count of each value, or its quartiles."""

    n: Several
    counts: dict[str, Count] | None = None
    quartiles: Annotated[list[Number], Meta(min_length=3, max_length=3)] | None = None


class Range(OpenBlock):
    """A column in round numbers: its 5th, 50th and 95th percentiles, and near and far bounds."""

    low: Number
    middle: Number
    high: Number
    least: Number
    most: Number
    floor: Number
    ceiling: Number
    binary: bool = False


class Sketch(OpenBlock):
    """Counts of subjects by band of follow-up and by a hash of their row."""

    edges: list[Time]
    counts: list[Annotated[list[Count], Meta(min_length=1)]]


class EventCounts(OpenBlock):
    """The events behind one baseline, and the numbers at risk at and after them."""

    times: list[Time]
    events: list[Several]
    at_risk: list[Count]
    end: Time
    start: Time = 0.0


class Statuses(OpenBlock):
    """The part of a cohort's `settings` that is read again."""

    event_values: list[Status] | None = None
    competing_values: list[Status] | None = None
    censored_values: list[Status] | None = None
    accept: list[str] | None = None
    recode: dict[str, dict[str, Status | None]] | None = None


class Cohort(OpenBlock):
    """The fitting cohort in aggregate, against which new data are checked."""

    n_subjects: Several
    n_events: Several
    missing: dict[str, Count]
    settings: dict[str, Any]
    fingerprint: str | None = None
    sketch: Sketch | None = None
    ranges: dict[str, Range] | None = None
    imputed: dict[str, Count] = {}
    characteristics: dict[str, Characteristic] = {}
    landmark: Time = 0.0
    """The time from which its follow-up counted, if it was the cohort at a landmark."""
    # Only an exact file has these two, with which it can later be made fit to share.
    event_counts: list[EventCounts] | None = None
    rare: dict[str, list[str]] | None = None
    """What sets a few subjects apart, with the columns whose coefficients would tell of them."""


class SavedModel(Block):
    """A whole file, but for its checksum."""

    format: Literal["survmark model"]
    format_version: Literal[2]
    design: Design
    prediction: Prediction
    time: Clock
    estimates: Estimates
    fitting: Fitting
    cohort: Cohort
    provenance: dict[str, Any]
    """Any keys, such as labels or a citation. The checksum leaves it out."""
    imputer: Imputer | None = None
    beyond_limit: dict[str, list[Substitute]] | None = None
    uncertainty: Uncertainty | None = None
