"""How many subjects it takes to show that a marker adds value."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtri

from survmark.analyses.arguments import Horizons, Scores, as_tuple, name_scores
from survmark.analyses.calls import recorded
from survmark.analyses.keywords import refusing, with_shared_help
from survmark.analyses.results.presentable import Presentable
from survmark.analyses.setup import Setup
from survmark.analyses.simulation.pilot import Pilot
from survmark.analyses.simulation.scenario import MAX_SUBJECTS, Scenario
from survmark.analyses.simulation.selection import Selection
from survmark.analyses.simulation.trials import (
    MAX_DATASETS,
    Trial,
    portable_scores,
)
from survmark.analyses.simulation.truth import large_setups
from survmark.analyses.tables.subjects import source as source_of
from survmark.data.cohort import Cohort
from survmark.data.horizons import parse_horizons
from survmark.errors import InputError, check_choice, check_count, check_fraction, collect_warnings
from survmark.inference.estimates import critical_value, results_table
from survmark.inference.overfitting import n_parameters
from survmark.models.cox.auto import AutoCoxFitter
from survmark.models.cox.model import Cox
from survmark.models.lasso.model import LassoCox
from survmark.options import Options, Progress, Seed, make_seed
from survmark.report.document import Document
from survmark.report.topics import power as topic
from survmark.report.topics.subjects import preparation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_SIZES = 100
_SEARCHED_SIZES = [size * 10**k for k in range(6) for size in (20, 30, 45, 70, 100, 140)]
_DEFAULT_MAX_N = 20_000
_FEWEST_EVENTS = 12  # where the search starts
SERIES = ["measure", "score", "reference", "horizon", "method", "validation"]
_Z = critical_value(0.95)
TESTS = {"likelihood_ratio": "likelihood_ratio", "delta_auc": "auc", "nri": "nri"}
"""Each test, and the measure that gives it."""
_MEASURES = TESTS | {"wald": "likelihood_ratio"}
_FIRST_BATCH = 100  # data sets that show whether a size is worth the rest


@dataclass(frozen=True, eq=False, repr=False)
class PowerResult(Presentable):
    """Power curves, and the sample sizes that reach the target, from `power`.

    Examples
    --------
    >>> import survmark as sm
    >>> plan = sm.clinical_scenario(hazard_ratio=1.8, event_risk=0.2, existing_auc=0.75)
    >>> result = sm.power(plan, n=[50, 400], tests="likelihood_ratio", n_datasets=10, rng=1)
    >>> result.target, result.alpha
    (0.8, 0.05)
    """

    trial: Trial
    _table: pd.DataFrame
    target: float
    alpha: float
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def seed(self) -> int:
        """The seed that repeats this result."""
        return self.trial.options.seed

    def table(self) -> pd.DataFrame:
        """A row for each test and sample size.

        Returns
        -------
        DataFrame
            The standard columns, and `n, n_datasets, n_failed, events`. `estimate` is the power,
            with its 95% Monte Carlo interval.

        Examples
        --------
        >>> import survmark as sm
        >>> plan = sm.clinical_scenario(hazard_ratio=1.8, event_risk=0.2, existing_auc=0.75)
        >>> result = sm.power(plan, n=[50, 400], tests="likelihood_ratio", n_datasets=10, rng=1)
        >>> result.table()[["n", "estimate"]]
             n  estimate
        0   50       0.4
        1  400       1.0
        """
        return self._table.copy()

    def sample_sizes(self) -> pd.DataFrame:
        """What each test needs to reach the target power.

        Returns
        -------
        DataFrame
            `measure, score, power, n, lower, upper, events`. The limits are 95% Monte Carlo ones. A
            curve that does not cross the target has no `n`.

        Examples
        --------
        >>> import survmark as sm
        >>> plan = sm.clinical_scenario(hazard_ratio=1.8, event_risk=0.2, existing_auc=0.75)
        >>> result = sm.power(plan, n=[50, 400], tests="likelihood_ratio", n_datasets=10, rng=1)
        >>> result.sample_sizes()[["measure", "power", "n"]]
                    measure  power    n
        0  likelihood_ratio    0.8  205
        """
        return sample_sizes(self._table, self.target)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw power against the number of subjects.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, on a new figure.

        Returns
        -------
        Axes
            Those drawn on.

        Examples
        --------
        >>> import survmark as sm
        >>> plan = sm.clinical_scenario(hazard_ratio=1.8, event_risk=0.2, existing_auc=0.75)
        >>> result = sm.power(plan, n=[50, 400], tests="likelihood_ratio", n_datasets=10, rng=1)
        >>> result.plot().get_ylabel()
        'Power'
        """
        return topic.draw_power(self._table, self.target, ax)

    def _summary(self) -> Document:
        trial, selection = self.trial, self.trial.selection
        return topic.document(
            self._table,
            self.sample_sizes(),
            warnings=self.warnings,
            notes=self.notes,
            source=trial.source.describe(),
            scores={name: score.describe() for name, score in trial.scores.items()},
            horizon=trial.horizons[0],
            alpha=self.alpha,
            nri_thresholds=selection.thresholds if "nri" in selection.measures else None,
        )


@refusing(impute="It plans a study without gaps, from the complete rows of any pilot.")
@recorded
@with_shared_help
def power(
    source: Scenario | Cohort,
    scores: Scores | None = None,
    horizons: Horizons | None = None,
    *,
    n: int | Iterable[int] | None = None,
    target: float = 0.8,
    alpha: float = 0.05,
    tests: str | Iterable[str] | None = None,
    thresholds: float | Iterable[float] | None = None,
    n_datasets: int = 500,
    max_n: int | None = None,
    n_resamples: int = 100,
    reference: str | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
    executor: Executor | None = None,
) -> PowerResult:
    """Power curves over n for the tests of added value, and the n that gives a wanted power.

    Power is the share of simulated studies with a two-sided p-value under `alpha` and an estimate
    in the new score's favour. A study that cannot be analysed counts against it.

    Parameters
    ----------
    source : Scenario or Cohort
        A scenario, perhaps from `clinical_scenario`, or a pilot cohort. A pilot is resampled, with
        its added effect shrunk to remove overfit.
    scores : list or dict, optional
        The reference and the new scores. A `clinical_scenario` needs none.
    horizons : float or str, optional
        The one time by which risk is predicted; by default a scenario's `follow_up`.
    n : int or list of int, optional
        At most 100 sample sizes to try. By default they rise until each test passes the target.
    target : float, default 0.8
        The power wanted.
    alpha : float, default 0.05
        The significance level.
    tests : str or list of str, optional
        Any of `likelihood_ratio`, `delta_auc` and `nri`; by default all that the scores allow. The
        first needs no resamples, and is by far the quickest. It alone is given for a model that
        fits more than one coefficient beyond the reference, since the others test apparent figures.
    thresholds : float or list of float, optional
        The NRI's risk thresholds. Without them it is category-free.
    n_datasets : int, default 500
        The number of simulated studies at each n.
    max_n : int, optional
        Where the search for n gives up: 20,000 by default.
    n_resamples : int, default 100
        The number of bootstrap resamples in each study.

    Returns
    -------
    PowerResult
        `.table()` has the power of each test at each n. `.sample_sizes()` has the n that reaches
        the target, with its Monte Carlo limits and the number of events.

    Raises
    ------
    InputError
        If there are not two scores and one horizon, a pilot shows no effect beyond chance, or an
        argument is invalid or does not apply.

    Examples
    --------
    >>> import survmark as sm
    >>> plan = sm.clinical_scenario(hazard_ratio=1.8, event_risk=0.2, existing_auc=0.75)
    >>> result = sm.power(plan, n=[100, 400], tests="likelihood_ratio", n_datasets=50, rng=1)
    >>> result.table()[["n", "estimate"]].round(1)
         n  estimate
    0  100       0.6
    1  400       1.0
    """
    check_fraction("alpha", alpha)
    check_fraction("target", target, low=alpha)
    check_count("n_datasets", n_datasets, 10, MAX_DATASETS)
    if scores is not None and any(isinstance(s, LassoCox) for s in name_scores(scores).values()):
        raise InputError(
            "power tests apparent figures, in which a LassoCox gains even from noise. Use "
            "simulate with validation='cv', which gives the power at one n."
        )
    sizes = _sizes(n, max_n)
    names = tuple(TESTS) if tests is None else as_tuple(tests)
    for name in names or [None]:
        check_choice("A name in tests", name, TESTS)
    selection = Selection.of([TESTS[name] for name in names], thresholds)
    options = Options(
        make_seed(rng), n_resamples=n_resamples, interval="wald", reference=reference,
        n_jobs=n_jobs, progress=progress, executor=executor,
    )  # fmt: skip
    with collect_warnings() as warnings:
        setup = _setup(source, scores, horizons, options)
        optional = ["likelihood_ratio", "nri"] if thresholds is None else ["likelihood_ratio"]
        selection = selection.suited_to(setup, optional if tests is None else ())
        drawn = source if isinstance(source, Scenario) else Pilot.of(setup)
        by_default = tests is None and thresholds is None
        selection, withheld = _without_overfit(selection, setup, by_default=by_default)
        trial = Trial(drawn, setup.scores, setup.horizons, sizes[0], selection, options)
        counter = RejectionCounter(trial, alpha)
        if n is None:
            fewest = _FEWEST_EVENTS / np.mean(setup.sample.status == 1)
            counter.search([s for s in sizes if s >= fewest] or sizes[-1:], n_datasets, target)
        else:
            for size in sizes:
                counter.add(size, range(n_datasets), selection.measures)
    if counter.counts.empty:
        raise InputError(counter.notes[0])
    notes = (*(drawn.notes() if isinstance(drawn, Pilot) else ()), *withheld, *counter.notes)
    if isinstance(source, Cohort):
        notes += tuple(preparation(source_of(source)))
    table = power_table(counter.counts)
    return PowerResult(trial, table, target, alpha, notes, tuple(warnings))


def _without_overfit(
    selection: Selection, setup: Setup, *, by_default: bool
) -> tuple[Selection, list[str]]:
    """The tests that hold their level on apparent figures, and a note on any that do not.

    What noise gains in the AUC or NRI, in standard errors, grows with the number of its
    coefficients and does not fall with n. The tests are known to hold for one.
    """
    references = [setup.reference, *([setup.risk_reference] if setup.with_risks else [])]
    fewest = min(n_parameters(setup.predictors[name]) for name in references)
    names = [
        repr(name)
        for name, own in setup.predictors.items()
        if name != setup.reference
        and (own.flexible or isinstance(own, AutoCoxFitter) or n_parameters(own) > fewest + 1)
    ]
    if not names or not (
        unfit := [t for t in ("delta_auc", "nri") if TESTS[t] in selection.measures]
    ):
        return selection, []
    reason = (
        f"No power is given for {' or '.join(unfit)}. It would be that of apparent figures, in "
        f"which {', '.join(names)} would gain even from noise, by fitting more than one "
        "coefficient beyond the reference. Use simulate with validation='cv', which gives the "
        "power at one n"
    )
    if "likelihood_ratio" not in selection.measures or not by_default:
        other = "; or tests='likelihood_ratio'" * bool(setup.nestings)
        raise InputError(f"{reason}{other}.")
    return replace(selection, measures=("likelihood_ratio",)), [f"{reason}."]


def _sizes(n: int | Iterable[int] | None, max_n: int | None) -> list[int]:
    if n is None:
        limit = _DEFAULT_MAX_N if max_n is None else max_n
        check_count("max_n", limit, _SEARCHED_SIZES[1], MAX_SUBJECTS)
        return [size for size in _SEARCHED_SIZES if size < limit] + [limit]
    if max_n is not None:
        raise InputError("max_n limits the search for n, but n is given. Leave one out.")
    sizes = as_tuple(n)
    check_count("The number of sizes in n", len(sizes), 1, MAX_SIZES)
    for size in sizes:
        check_count("n", size, 2, MAX_SUBJECTS)
    return sorted(set(sizes))


def _setup(
    source: Scenario | Cohort, scores: Scores | None, horizons: Horizons | None, options: Options
) -> Setup:
    """The scores fitted to the pilot or to the population, which checks them."""
    if not isinstance(source, Scenario | Cohort):
        raise InputError(f"source is a {type(source).__name__}, but must be a Scenario or Cohort.")
    if isinstance(source, Scenario):
        horizons = source.follow_up if horizons is None else horizons
        if scores is None and source.columns == ("existing", "marker"):
            scores = {"existing": Cox("existing"), "with marker": Cox("existing + marker")}
    if scores is None or len(named := portable_scores(scores)) < 2:
        raise InputError("scores must hold a reference and a score to compare with it. Give both.")
    if horizons is None:
        raise InputError("horizons is missing. Give the time by which risk is predicted.")
    times = parse_horizons(horizons, source.time_unit if isinstance(source, Cohort) else None)
    if times.size > 1:
        raise InputError(f"horizons has {times.size} values, but power is for one. Give one.")
    if isinstance(source, Cohort):
        return Setup(source, named, times, options)
    return next(large_setups(source, named, times, options.reference))[1]


def power_table(counts: pd.DataFrame) -> pd.DataFrame:
    """The share of `rejections` in `n_datasets`, with Wilson's 95% interval."""
    counts = counts.reset_index(drop=True)
    size = counts["n_datasets"]
    power = counts["rejections"] / size
    variance, prior = power * (1 - power) / size, _Z**2 / size
    middle = (power + prior / 2) / (1 + prior)
    reach = _Z * np.sqrt(variance + prior / (4 * size)) / (1 + prior)
    numbers = {"estimate": power, "se": variance**0.5, "lower": middle - reach}
    numbers["upper"] = middle + reach
    kept = {name: counts[name] for name in (*SERIES, "n", "n_datasets", "n_failed")}
    return results_table(kept | numbers | {"events": counts["events"] / size})


def sample_sizes(table: pd.DataFrame, target: float) -> pd.DataFrame:
    """For each test of a `power_table`: the n for the target, with 95% Monte Carlo limits."""
    rows = []
    for (measure, score), curve in table.groupby(["measure", "score"], sort=False):
        n, lower, upper = np.ceil(_crossing(curve, target))
        events = np.ceil(n * (curve["events"] / curve["n"]).iloc[-1])
        rows.append((measure, score, target, n, lower, upper, events))
    columns = ["measure", "score", "power", "n", "lower", "upper", "events"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(columns[3:], "Int64"))


def _crossing(curve: pd.DataFrame, target: float) -> tuple[float, float, float]:
    """Probit power is nearly linear in sqrt(n): fit it to two points on each side of the target.

    Nothing is extrapolated, so a curve that does not cross the target gives NaN.
    """
    below = np.flatnonzero(curve["estimate"] < target)
    if not below.size or below[-1] == len(curve) - 1:
        return np.nan, np.nan, np.nan
    near = curve.iloc[max(below[-1] - 1, 0) : below[-1] + 3]
    size, root = near["n_datasets"].to_numpy(), np.sqrt(near["n"].to_numpy())
    power = (near["estimate"].to_numpy() * size + 0.5) / (size + 1)
    probit = ndtri(power)
    weight = size * np.exp(-(probit**2)) / (2 * np.pi * power * (1 - power))
    centre, level = np.average(root, weights=weight), np.average(probit, weights=weight)
    spread = weight @ (root - centre) ** 2
    slope = weight @ ((root - centre) * probit) / spread
    if slope <= 0:
        return np.nan, np.nan, np.nan
    offset = (ndtri(target) - level) / slope
    margin = _Z * np.sqrt(1 / weight.sum() + offset**2 / spread) / slope
    found = centre + offset
    return found**2, max(found - margin, 0) ** 2, (found + margin) ** 2


class RejectionCounter:
    """Rejections by test and sample size."""

    def __init__(self, trial: Trial, alpha: float) -> None:
        self._trial, self._alpha = trial, alpha
        self._parts: list[pd.DataFrame] = []
        self.notes: list[str] = []
        """On the failures at the largest size that had any."""

    @property
    def counts(self) -> pd.DataFrame:
        """`rejections`, `n_datasets`, `n_failed` and their `events`, for each test and `n`."""
        if not self._parts:
            return pd.DataFrame(columns=[*SERIES, "n", "rejections", "n_datasets"])
        groups = pd.concat(self._parts).groupby([*SERIES, "n"], sort=False, dropna=False)
        counts, order = groups.sum().reset_index(), list(TESTS.values())
        return counts.iloc[counts["measure"].map(_MEASURES).map(order.index).argsort(kind="stable")]

    def add(self, n: int, datasets: range, measures: Iterable[str]) -> None:
        """Run more studies of `n` subjects."""
        selection = replace(self._trial.selection, measures=tuple(measures))
        trial = replace(self._trial, n=n, selection=selection)
        replicates = trial.run(datasets, f"n = {n:,}")
        if replicates.failures:
            self.notes = [f"At n = {n:,}, {replicates.notes()[0]}"]
        rows = replicates.table()
        # Each data set gives the test of added value that suits it. All go by the usual one's name.
        rows["test"] = rows["measure"].map(_MEASURES)
        usual = rows[rows["measure"] == "wald"].groupby("score")["method"].first()
        rows = rows.dropna(subset="test").drop_duplicates(["dataset", "test", "score"])
        for score, method in usual.items():
            own = (rows["test"] == "likelihood_ratio") & (rows["score"] == score)
            rows.loc[own, "method"] = method
            if method.startswith("robust"):
                rows.loc[own, "measure"] = "wald"
        rows["shown"] = (rows["p_value"] < self._alpha) & (rows["estimate"] > 0)
        groups = rows.groupby(["measure", "score"], sort=False)
        part = groups[SERIES[2:]].first().assign(n=n, n_datasets=len(datasets))
        part["rejections"] = groups["shown"].sum()
        part["n_failed"] = len(datasets) - groups["p_value"].count()
        part["events"] = sum(one.n_events for one in replicates.each)
        if len(part):
            self._parts.append(part.reset_index())

    def search(self, sizes: list[int], n_datasets: int, target: float) -> None:
        """Try rising sizes. A test gets few studies far below the target, and none well past it."""
        measures, first = list(self._trial.selection.measures), min(_FIRST_BATCH, n_datasets)
        for n in sizes:
            self.add(n, range(first), measures)
            near = [name for name in measures if max(self._powers(n, name)) > target / 2]
            if near and first < n_datasets:
                self.add(n, range(first, n_datasets), near)
            past = target + (1 - target) / 4
            if not (measures := [name for name in measures if min(self._powers(n, name)) < past]):
                return

    def _powers(self, n: int, measure: str) -> list[float]:
        counts = self.counts
        own = counts[(counts["n"] == n) & (counts["measure"].map(_MEASURES) == measure)]
        return (own["rejections"] / own["n_datasets"]).tolist() or [0.0]
