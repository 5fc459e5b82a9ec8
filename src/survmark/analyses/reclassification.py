"""Risk reclassification."""

from collections.abc import Iterable
from concurrent.futures import Executor

from survmark.analyses.arguments import Horizons, Scores, check_censoring, parse_thresholds
from survmark.analyses.calls import recorded
from survmark.analyses.catalogue import (
    Estimators,
    idi_tasks,
    make_nri,
)
from survmark.analyses.keywords import with_shared_help
from survmark.analyses.results.evaluation import ReclassificationResult
from survmark.analyses.setup import Setup
from survmark.data.cohort import Cohort
from survmark.errors import InputError, collect_warnings
from survmark.measures.outcomes import Controls
from survmark.measures.reclassification import NriMethod
from survmark.options import Impute, Inference, Interval, Options, Progress, Seed, Validations


@recorded
@with_shared_help
def reclassification(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons,
    *,
    thresholds: float | Iterable[float] | None = None,
    method: NriMethod | None = None,
    controls: Controls = "non-cases",
    censoring: str | None = None,
    inference: Inference = "bootstrap",
    validation: Validations = None,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    interval: Interval = "adjusted",
    rng: Seed = None,
    reference: str | None = None,
    by: str | None = None,
    folds: int | None = None,
    repeats: int | None = None,
    leave_out: int | str | None = None,
    impute: bool | Impute = False,
    n_jobs: int | None = None,
    progress: Progress = None,
    block_size: int | None = None,
    executor: Executor | None = None,
) -> ReclassificationResult:
    """Whether a score moves cases up and controls down from the reference: NRI and IDI.

    NRI = P(up | case) - P(down | case) + P(down | control) - P(up | control), where a move is to
    another category of risk, or without thresholds any change in risk. IDI is the change in the
    mean risk of cases less that of controls.

    The NRI can reward a miscalibrated model, and between nested models its test hardly ever
    rejects. To test for added value, use `evaluate`.

    Parameters
    ----------
    scores : list or dict
        Two or more scores with risks, such as models or `Risk` columns.
    thresholds : float or list of float, optional
        At most 20 risks that divide the categories. Without them the NRI is category-free.
    method : {"completed", "km", "prospective", "ipcw"}, optional
        `"completed"` (default) lets dropout depend on the scores. `"km"` needs thresholds. With the
        last three, the IDI is by each score's `conditional` weights.
    censoring : str, optional
        For `method="ipcw"`: a formula for a Cox model of censoring, in place of Kaplan-Meier.

    Returns
    -------
    ReclassificationResult
        `.table()` has `nri`, `nri_cases`, `nri_controls` and `idi`. `.crosstab()` has the moves
        between categories.

    Raises
    ------
    InputError
        If there are not two scores with risks, an argument is invalid or does not apply, follow-up
        does not reach a horizon, or a model cannot be fitted.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> models = {"old": sm.Cox("age + edema"), "new": sm.Cox("age + edema + log2(bili)")}
    >>> result = sm.reclassification(pbc, models, 1826, thresholds=0.3, n_resamples=50, rng=1)
    >>> result.table()[["measure", "estimate"]].round(2)
            measure  estimate
    0           nri      0.38
    1     nri_cases      0.27
    2  nri_controls      0.11
    3           idi      0.22
    """
    options = Options.of(locals(), "apparent")
    nri = make_nri(
        parse_thresholds(thresholds), "completed" if method is None else method, controls
    )
    completed = nri.method == "completed"
    chosen = Estimators(
        nri=nri,
        observed="completed" if completed else "km",
        controls=controls,
        thresholds=nri.thresholds,
    )
    check_censoring(censoring, nri.method)
    with collect_warnings() as warnings:
        setup = Setup(cohort, scores, horizons, options, censoring=censoring)
        setup.require_risks("Reclassification")
        if len(setup.scores) < 2:
            raise InputError("Reclassification compares scores, but one was given. Give two.")
        run = setup.run(setup.tasks(nri) + idi_tasks(setup, chosen))
    return ReclassificationResult(setup, chosen, run, tuple(warnings))
