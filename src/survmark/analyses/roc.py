"""Time-dependent ROC analysis."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import lru_cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from survmark.analyses.arguments import MAX_THRESHOLDS, Horizons, Scores, as_tuple, check_censoring
from survmark.analyses.calls import recorded
from survmark.analyses.catalogue import (
    Estimators,
)
from survmark.analyses.keywords import with_shared_help
from survmark.analyses.results.evaluation import RocResult
from survmark.analyses.setup import Setup
from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.data.entry import refuse_entry
from survmark.data.horizons import parse_horizons
from survmark.data.life_table import EntryTable
from survmark.data.prediction import Prediction
from survmark.data.round_numbers import FEWEST_SHARING, roundest
from survmark.data.sample import Sample, check_cohort
from survmark.errors import InputError, check_choice, check_fraction, collect_warnings, warn
from survmark.inference.estimates import Estimates
from survmark.inference.overfitting import memorising
from survmark.inference.plan import Task
from survmark.measures.auc import Auc, RocEstimator
from survmark.measures.covariate_roc import DEFINITIONS, Definition
from survmark.measures.cumulative import CumulativeRoc
from survmark.measures.cutoffs import Cutoffs, OperatingPoints, Rule
from survmark.measures.incident import IncidentRoc, IntegratedAuc
from survmark.measures.outcomes import METHODS, Controls
from survmark.options import Impute, Inference, Interval, Options, Progress, Seed, Validations

Numbers: TypeAlias = float | Iterable[float] | None
_FEWEST_TO_WARN = 5  # cases


@recorded
@with_shared_help
def roc(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons,
    *,
    definition: Definition = "cumulative/dynamic",
    method: str | None = None,
    span: float | None = None,
    static_time: float | str | None = None,
    controls: Controls = "non-cases",
    censoring: str | None = None,
    cutoffs: Numbers | Mapping[str, Numbers] = None,
    sensitivity: Numbers = None,
    specificity: Numbers = None,
    youden: bool = False,
    bands: bool = False,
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
) -> RocResult:
    """How well each score tells cases from controls: ROC curves, AUCs and their differences.

    For a score M and a cut-off c, sensitivity is P(M > c | case) and specificity is
    P(M <= c | control). The AUC is the chance that a case scores above a control, with half credit
    for ties. A score is never flipped, so an AUC can be under 0.5.

    The default method for cumulative cases lets dropout depend on any score in the call.
    `"conditional"` and `"nne"` let it depend on the score being judged. The others take it to be
    independent of the score, unless `censoring` models it.

    Parameters
    ----------
    horizons : float, str or list
        The times at which cases and controls are defined: numbers, or text such as `"5y"` if the
        cohort has a `time_unit`.
    definition : {"cumulative/dynamic", "incident/dynamic", "incident/static"}, optional
        Cases have the event by the horizon (cumulative, the default) or at it (incident). Controls
        are event-free at the horizon (dynamic) or at `static_time` (static).
    method : str, optional
        For cumulative cases `"completed"` (default), `"conditional"`, `"nne"`, `"km"` or `"ipcw"`;
        for incident cases `"rank"` (default) or `"cox"`.
    span : float, optional
        The half-width of a method's window, as a share of the subjects; for `"rank"`, of the
        events. By default it narrows as they grow in number.
    static_time : float or str, optional
        For `"incident/static"`: when the controls are event-free.
    censoring : str, optional
        For `method="ipcw"`: a formula for a Cox model of censoring, in place of Kaplan-Meier.
    cutoffs : float, list or dict, optional
        Where to report sensitivity, specificity, PPV and NPV, in the score's units. With several
        scores, a mapping of their names to cut-offs.
    sensitivity : float or list of float, optional
        Also report the most specific cut-off that reaches each such sensitivity.
    specificity : float or list of float, optional
        Also report the most sensitive cut-off that reaches each such specificity.
    youden : bool, default False
        Also report the cut-off that maximises sensitivity plus specificity.
    bands : bool, default False
        Add limits for the AUC and its differences that hold at all horizons at once.

    Returns
    -------
    RocResult
        `.table()` has `auc`; at each cut-off `sensitivity`, `specificity`, `ppv` and `npv`, and a
        chosen `cutoff` itself; and for incident cases `integrated_auc`, the average from time zero
        to the last horizon. `.curves()` has the ROC curves.

    Raises
    ------
    InputError
        If an argument is invalid or does not apply, follow-up does not reach a horizon, or a model
        cannot be fitted.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> markers = ["bili", sm.Marker("albumin", direction="lower")]
    >>> result = sm.roc(pbc, markers, 1826, n_resamples=50, rng=1)
    >>> result.table()[["measure", "score", "estimate"]].round(2)
         measure    score  estimate
    0        auc     bili      0.84
    1        auc  albumin      0.72
    2  delta_auc  albumin     -0.13
    """
    options = Options.of(locals(), "apparent")
    check_choice("definition", definition, DEFINITIONS)
    check_cohort(cohort)
    static = parse_static_time(static_time, [definition], cohort)
    chosen: Any = method
    estimator: CumulativeRoc | IncidentRoc
    if definition == "cumulative/dynamic":
        estimator = CumulativeRoc("completed" if method is None else chosen, span, controls)
    else:
        estimator = IncidentRoc("rank" if method is None else chosen, span, controls, static)
    check_censoring(censoring, estimator.name)
    rules = parse_rules(sensitivity, specificity, youden=youden)
    with collect_warnings() as warnings:
        setup = Setup(cohort, scores, horizons, options, censoring=censoring)
        if isinstance(estimator, IncidentRoc) and setup.sample.entry is not None:
            remedy = "Use the cumulative AUC, or concordance."
            refuse_entry(f"definition={definition!r}", cohort.entry_name, remedy)
        check_static_time(static, setup.sample, setup.horizons)
        tasks = setup.tasks(Auc(estimator)) + cutoff_tasks(setup, estimator, cutoffs, rules)
        if isinstance(estimator, IncidentRoc):
            last = setup.horizons.max()
            tasks += [t for t in setup.tasks(IntegratedAuc(estimator)) if t.horizon == last]
        run = setup.run(tasks, bands=bands)
        warn_of_odd_aucs(setup, run.estimates)
    if estimator.whole_cohort() is None:  # nobody's chance of an event at one instant is above zero
        defined = run.estimates.where(lambda row: row.quantity.measure not in ("ppv", "npv"))
        run = replace(run, estimates=defined)
    return RocResult(setup, Estimators(estimator, controls=controls), run, tuple(warnings))


def parse_rules(sensitivity: Numbers, specificity: Numbers, *, youden: bool) -> list[Rule]:
    """The rules that choose cut-offs."""
    rules = [Rule("youden")] if youden else []
    rules += [Rule("sensitivity", wanted) for wanted in as_tuple(sensitivity)]
    rules += [Rule("specificity", wanted) for wanted in as_tuple(specificity)]
    for rule in rules:
        if rule.kind != "youden" and rule.wanted != 1:
            check_fraction(rule.kind, rule.wanted)
    return list(dict.fromkeys(rules))


def cutoff_tasks(
    setup: Setup,
    estimator: RocEstimator,
    cutoffs: Numbers | Mapping[str, Numbers],
    rules: list[Rule],
    *,
    asked_for: bool = True,
) -> list[Task]:
    """The rates at the given cut-offs, and at those that the rules choose on all the rows."""
    given, tasks, outcomes = cutoffs_by_score(setup, cutoffs), [], lru_cache(2)(setup.outcomes)
    own = memorising(setup.predictors, setup.sample)  # the other scores share their outcomes
    for horizon in setup.horizons.tolist():
        for name, predictor in setup.predictors.items():
            points: list[tuple[float, Rule | None]] = [(c, None) for c in given.get(name, ())]
            if rules:
                with np.errstate(all="ignore"):
                    prediction = setup.prediction(name, horizon)
                    seen = outcomes(horizon, *own.intersection([name]))
                    curve = OperatingPoints(estimator, seen, prediction)
                    found = [_to_publish(prediction, *curve.gap(rule)) for rule in rules]
                points += zip((predictor.sign * c + 0.0 for c in found), rules, strict=True)
            if points:
                measure = Cutoffs(estimator, predictor.sign, tuple(points))
                tasks.append(Task(measure, horizon, (name,), asked_for=asked_for))
    return sorted(tasks, key=lambda task: list(setup.scores).index(task.scores[0]))


def _to_publish(prediction: Prediction, lows: Floats, highs: Floats) -> float:
    """A cut-off from low up to high that is no subject's own value; of imputations, the median."""
    middle = np.argsort(lows)[lows.size // 2]
    low, high, scores = lows[middle].item(), highs[middle].item(), prediction.score
    if low == -np.inf or (len(scores) == 1 and np.count_nonzero(scores == low) >= FEWEST_SHARING):
        return float(low)
    margin = (high - low) / 10
    return roundest(low + margin, high - margin)


def cutoffs_by_score(
    setup: Setup, cutoffs: Numbers | Mapping[str, Numbers]
) -> dict[str, tuple[float, ...]]:
    """The caller's cut-offs, checked, under their scores' names."""
    if cutoffs is None:
        return {}
    if not isinstance(cutoffs, Mapping):
        if len(setup.scores) > 1:
            raise InputError(
                "Each score has its own units, so with several scores cutoffs must map names to "
                f"values, such as {{{setup.reference!r}: {cutoffs!r}}}."
            )
        cutoffs = {setup.reference: cutoffs}
    checked = {}
    for name, given in cutoffs.items():
        check_choice("A score named in cutoffs", name, setup.scores)
        values = as_tuple(given)
        finite = all(isinstance(value, Real) and np.isfinite(float(value)) for value in values)
        if not finite or len(values) > MAX_THRESHOLDS:
            raise InputError(
                f"cutoffs for {name!r} is {given!r:.80}, but must be at most {MAX_THRESHOLDS} "
                "finite numbers."
            )
        checked[name] = tuple(dict.fromkeys(map(float, values)))
    return checked


def warn_of_odd_aucs(setup: Setup, estimates: Estimates) -> None:
    """Warn of a cumulative AUC that points the wrong way, and of rates outside [0, 1]."""
    for row, value in zip(estimates.rows, estimates.numbers["estimate"], strict=True):
        measure, method = row.quantity.measure, row.quantity.method
        if method == "km" and row.quantity.scale == "logit" and abs(value - 0.5) > 0.5 + 1e-9:
            warn(
                f"The {measure} of {row.score!r} by method 'km' is {value:.3f}, outside [0, 1]. "
                "That method can do so in small samples; the default one cannot."
            )
        cumulative = measure == "auc" and method in METHODS
        # Only a marker has a direction to choose. Reversed risks were refused, or accepted.
        if cumulative and not (
            row.group or row.held_out or row.refits or row.score in setup.with_risks
        ):
            sign = setup.predictors[row.score].sign
            warn_of_direction(setup.sample, row.score, sign, row.horizon, value)


def warn_of_direction(sample: Sample, name: str, sign: float, horizon: float, auc: float) -> None:
    """Warn of a marker whose cumulative AUC is under 0.5 by more than chance."""
    if sample.n_events(horizon) < _FEWEST_TO_WARN:
        return
    if auc < 0.48 and auc < 0.5 - min(3 * null_se(sample, horizon), 0.3):
        bad, remedy = ("high", "higher") if sign < 0 else ("low", "lower")
        warn(
            f"The AUC of {name!r} is clearly under 0.5: its {bad} values go with the "
            f"event. If that is expected, use Marker(..., direction={remedy!r}), or on the command "
            f"line --marker COLUMN:{remedy}."
        )


def null_se(sample: Sample, horizon: float) -> float:
    """Roughly, the standard error of the cumulative AUC of a useless marker."""
    stop, weights = sample.stop(horizon), sample.sampling
    if sample.entry is not None:
        weights = EntryTable(sample, weights[None]).known_at(horizon)[0]
    cases, controls = weights[:stop][sample.status[:stop] == 1], weights[stop:]
    return float(np.sqrt(sum((w**2).sum() / w.sum() ** 2 for w in (cases, controls)) / 12))


def parse_static_time(
    static_time: float | str | None, definitions: Sequence[str], cohort: Cohort
) -> float | None:
    """When static controls are event-free, if any of the definitions has them."""
    if "incident/static" not in definitions:
        if static_time is not None:
            raise InputError(
                "static_time applies only to definition='incident/static'. Leave it out."
            )
        return None
    if static_time is None or np.ndim(static_time):
        raise InputError(
            f"static_time is {static_time!r}, but definition='incident/static' needs one time at "
            "which the controls are event-free, usually late in follow-up."
        )
    try:
        return float(parse_horizons(static_time, cohort.time_unit)[0])
    except InputError as error:
        raise InputError(str(error).replace("horizons has", "static_time is")) from None


def check_static_time(static_time: float | None, sample: Sample, horizons: Floats) -> None:
    """Refuse a time that follow-up does not reach, and doubt one before a horizon."""
    if static_time is None:
        return
    sample.check_horizons(np.array([static_time]), "static_time")
    if horizons.max() > static_time:
        warn(
            f"The horizon {horizons.max():g} is after static_time ({static_time:g}), so its cases "
            "also count as controls. Usually static_time is at or after the last horizon."
        )
