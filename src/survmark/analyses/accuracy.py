"""Concordance, Brier score, calibration and net benefit."""

from collections.abc import Iterable
from concurrent.futures import Executor

from survmark.analyses.arguments import Horizons, Scores, check_censoring, parse_thresholds
from survmark.analyses.calls import recorded
from survmark.analyses.catalogue import (
    Estimators,
    calibration_tasks,
    concordance_tasks,
    follow_up_slope_tasks,
    net_benefit_tasks,
)
from survmark.analyses.keywords import with_shared_help
from survmark.analyses.results.evaluation import (
    BrierResult,
    CalibrationResult,
    ConcordanceResult,
    NetBenefitResult,
)
from survmark.analyses.setup import Setup
from survmark.data.cohort import Cohort
from survmark.errors import InputError, collect_warnings
from survmark.measures.brier import Brier, BrierMethod
from survmark.measures.concordance import Concordance, ConcordanceMethod
from survmark.measures.outcomes import GroupMethod
from survmark.options import Impute, Inference, Interval, Options, Progress, Seed, Validations


@recorded
@with_shared_help
def concordance(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons | None = None,
    *,
    method: ConcordanceMethod | None = None,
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
) -> ConcordanceResult:
    """How often the earlier event has the higher score: Harrell's and Uno's C.

    A pair is an event and a subject who outlasts it. Harrell's C is the share of pairs in which
    the event has the higher score, with half credit for ties; its value depends on the censoring.
    Uno's C weights each pair by 1 / G(t-)^2, where G is the Kaplan-Meier curve of censoring and t
    the event's time. That removes the dependence if censoring is independent of the score.

    Parameters
    ----------
    horizons : float, str or list, optional
        Only events by these times count. By default, all do.
    method : {"harrell", "uno"}, optional
        One of them alone. By default, both.

    Returns
    -------
    ConcordanceResult
        `.table()` has `c_harrell` and `c_uno`.

    Raises
    ------
    InputError
        If a model ranks by its risk at a horizon and none is given, an argument is invalid or does
        not apply, or a model cannot be fitted.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> result = sm.concordance(pbc, "bili", inference="influence")
    >>> result.table()[["measure", "estimate", "lower", "upper"]].round(2)
         measure  estimate  lower  upper
    0  c_harrell      0.78   0.74   0.81
    1      c_uno      0.76   0.72   0.79
    """
    options = Options.of(locals(), "apparent")
    measure = Concordance() if method is None else Concordance((method,))
    with collect_warnings() as warnings:
        setup = Setup(cohort, scores, horizons, options, whole_follow_up=True)
        for name, predictor in setup.predictors.items():
            if horizons is None and callable(predictor.apparent.score):
                raise InputError(
                    f"{name!r} ranks subjects by their risk at a horizon (as stratified, "
                    "competing-risk, time-varying and age-scale models do), so its concordance "
                    "needs horizons. Give one."
                )
        run = setup.run(concordance_tasks(setup, measure))
    return ConcordanceResult(setup, Estimators(), run, tuple(warnings))


@recorded
@with_shared_help
def brier(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons,
    *,
    method: BrierMethod | None = None,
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
) -> BrierResult:
    """The mean squared error of predicted risks, and its scaled form (IPA).

    The Brier score is the mean of W (1 - risk)^2 + (1 - W) risk^2. W is 1 for a case, 0 for a
    control, and for a subject censored before the horizon the chance of being a case, given all
    the scores. IPA is 1 - Brier / Brier0, where Brier0 gives everyone the observed risk. A lower
    Brier score and a higher IPA are better.

    Parameters
    ----------
    method : {"completed", "ipcw"}, optional
        `"ipcw"` weights the known outcomes by the inverse chance of staying uncensored, in place of
        completing the censored ones. It is the default with `censoring` or `inference="influence"`.
    censoring : str, optional
        For `"ipcw"`: a formula for a Cox model of censoring, in place of Kaplan-Meier.

    Returns
    -------
    BrierResult
        `.table()` has `brier` and `ipa`. With several horizons, `integrated_brier` and
        `integrated_ipa` average them from the first horizon to the last.

    Raises
    ------
    InputError
        If a score is a bare marker with no risks, an argument is invalid or does not apply,
        follow-up does not reach a horizon, or a model cannot be fitted.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> result = sm.brier(pbc, sm.Cox("age + log2(bili)"), 1826, n_resamples=50, rng=1)
    >>> result.table()[["measure", "estimate"]].round(2)
      measure  estimate
    0   brier      0.14
    1     ipa      0.35
    """
    options = Options.of(locals(), "apparent")
    if method is None:
        needs_weights = censoring is not None or inference == "influence"
        method = "ipcw" if needs_weights else "completed"
    measure = Brier(method)
    check_censoring(censoring, method)
    with collect_warnings() as warnings:
        setup = Setup(cohort, scores, horizons, options, censoring=censoring)
        setup.require_risks("The Brier score")
        run = setup.run(setup.tasks(measure))
    return BrierResult(setup, Estimators(brier=method), run, tuple(warnings))


@recorded
@with_shared_help
def calibration(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons,
    *,
    method: GroupMethod = "completed",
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
) -> CalibrationResult:
    """Whether predicted risks match observed ones: their ratio, the slope, ICI, E50 and E90.

    O/E is the observed risk over the mean predicted risk. The slope is the coefficient of
    log(-log(1 - risk)) in a Cox model with follow-up cut at the horizon. Both are ideally 1. ICI,
    E50 and E90 are the mean, median and 90th percentile of the distance between the predicted
    risks and a smooth curve of the observed ones.

    Fitting tunes a model's calibration to its own subjects, so its apparent figures get no
    interval. Give a `validation`, or judge a fitted model on another cohort.

    Parameters
    ----------
    method : {"completed", "km"}, default "completed"
        How observed risks are estimated. `"km"` takes dropout to be independent of the scores.

    Returns
    -------
    CalibrationResult
        `.table()` has `oe_ratio`, `calibration_slope`, `ici`, `e50` and `e90`. `.curves()` has the
        smooth curves, and `.groups()` the observed risk in groups of predicted risk.

    Raises
    ------
    InputError
        If a score is a bare marker with no risks, an argument is invalid or does not apply,
        follow-up does not reach a horizon, or a model cannot be fitted.

    Examples
    --------
    A model from one half of the patients, judged on the other half:

    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> outcome = {"time": "time", "event": "status", "event_values": [1, 2]}
    >>> fitted = sm.Cox("age + log2(bili)").fit(sm.Cohort(data[::2], **outcome))
    >>> others = sm.Cohort(data[1::2], **outcome)
    >>> result = sm.calibration(others, fitted, 1826, n_resamples=50, rng=1)
    >>> result.table()[["measure", "validation", "estimate"]].round(2).head(3)
                 measure validation  estimate
    0           oe_ratio      fixed      0.92
    1  calibration_slope      fixed      1.11
    2                ici      fixed      0.07
    """
    options = Options.of(locals(), "apparent")
    chosen = Estimators(observed=method)
    with collect_warnings() as warnings:
        setup = Setup(cohort, scores, horizons, options)
        setup.require_risks("Calibration")
        run = setup.run(calibration_tasks(setup, chosen) + follow_up_slope_tasks(setup))
    return CalibrationResult(setup, chosen, run, tuple(warnings))


@recorded
@with_shared_help
def net_benefit(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons,
    *,
    thresholds: float | Iterable[float] | None = None,
    method: GroupMethod = "completed",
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
) -> NetBenefitResult:
    """Decision curves: the net benefit of treating by each score, against treating all or none.

    At a threshold p, those with a risk of p or more are treated. With P their share and F their
    observed risk, net benefit is P F - P (1 - F) p / (1 - p): true positives per subject, less
    false positives weighted by the odds of the threshold. Treating nobody gives 0.

    Parameters
    ----------
    thresholds : float or list of float, optional
        At most 200 risks at which one would treat. By default, six round ones around the risk that
        is observed by each horizon.
    method : {"completed", "km"}, default "completed"
        How the risk of those treated is estimated. `"km"` takes dropout to be independent of the
        scores.

    Returns
    -------
    NetBenefitResult
        `.table()` has `net_benefit`, `net_benefit_treat_all`, and `net_benefit_over_all`, which is
        their difference. `.curves()` has the decision curves.

    Raises
    ------
    InputError
        If a score is a bare marker with no risks, an argument is invalid or does not apply,
        follow-up does not reach a horizon, or a model cannot be fitted.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> model = sm.Cox("age + log2(bili)")
    >>> result = sm.net_benefit(pbc, model, 1826, thresholds=0.3, n_resamples=50, rng=1)
    >>> result.table()[["measure", "threshold", "estimate"]].round(2)
                     measure  threshold  estimate
    0            net_benefit        0.3      0.21
    1   net_benefit_over_all        0.3      0.16
    2  net_benefit_treat_all        0.3      0.05
    """
    options = Options.of(locals(), "apparent")
    chosen = Estimators(observed=method, thresholds=parse_thresholds(thresholds))
    with collect_warnings() as warnings:
        setup = Setup(cohort, scores, horizons, options)
        setup.require_risks("Net benefit")
        run = setup.run(net_benefit_tasks(setup, chosen))
    return NetBenefitResult(setup, chosen, run, tuple(warnings))
