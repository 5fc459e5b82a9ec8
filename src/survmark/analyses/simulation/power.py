"""How many subjects it takes to show that a marker adds value."""

from collections.abc import Iterable
from concurrent.futures import Executor

import numpy as np

from survmark.analyses.calls import recorded
from survmark.analyses.keywords import with_shared_help
from survmark.analyses.setup import Horizons, Scores, Setup, as_tuple
from survmark.analyses.simulation.pilot import Pilot
from survmark.analyses.simulation.power_curves import power_table
from survmark.analyses.simulation.results import PowerResult
from survmark.analyses.simulation.scenario import MAX_SUBJECTS, Scenario
from survmark.analyses.simulation.selection import Selection
from survmark.analyses.simulation.tally import TESTS, Tally
from survmark.analyses.simulation.trials import MAX_DATASETS, Trial, portable_scores
from survmark.analyses.simulation.truth import large_setups
from survmark.data.cohort import Cohort
from survmark.data.horizons import parse_horizons
from survmark.errors import InputError, check_choice, check_count, check_fraction, collect_warnings
from survmark.models.cox.model import Cox
from survmark.options import Options, Progress, Seed, make_seed

MAX_SIZES = 100
_LADDER = [size * 10**k for k in range(6) for size in (20, 30, 45, 70, 100, 140)]
_DEFAULT_MAX_N = 20_000
_FEWEST_EVENTS = 12  # where the search starts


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
        first needs no resamples, and is by far the quickest.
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
    sizes = _sizes(n, max_n)
    names = tuple(TESTS) if tests is None else as_tuple(tests)
    for name in names or [None]:
        check_choice("A name in tests", name, TESTS)
    selection = Selection.of([TESTS[name] for name in names], thresholds)
    options = Options(
        make_seed(rng), n_resamples=n_resamples, interval="wald", reference=reference,
        n_jobs=n_jobs, progress=progress,
    )  # fmt: skip
    with collect_warnings() as warnings:
        setup = _setup(source, scores, horizons, options)
        optional = ["likelihood_ratio", "nri"] if thresholds is None else ["likelihood_ratio"]
        selection = selection.suited_to(setup, optional if tests is None else ())
        drawn = source if isinstance(source, Scenario) else Pilot.of(setup)
        trial = Trial(drawn, setup.scores, setup.horizons, sizes[0], selection, options)
        tally = Tally(trial, alpha, executor)
        if n is None:
            fewest = _FEWEST_EVENTS / np.mean(setup.sample.status == 1)
            tally.search([s for s in sizes if s >= fewest] or sizes[-1:], n_datasets, target)
        else:
            for size in sizes:
                tally.add(size, range(n_datasets), selection.measures)
    if tally.counts.empty:
        raise InputError(tally.remarks[0])
    notes = (*(drawn.remarks() if isinstance(drawn, Pilot) else ()), *tally.remarks)
    table = power_table(tally.counts)
    return PowerResult(trial, table, target, alpha, notes, tuple(warnings))


def _sizes(n: int | Iterable[int] | None, max_n: int | None) -> list[int]:
    if n is None:
        limit = _DEFAULT_MAX_N if max_n is None else max_n
        check_count("max_n", limit, _LADDER[1], MAX_SUBJECTS)
        return [size for size in _LADDER if size < limit] + [limit]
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
