"""The whole evaluation in one call."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from survmark.analyses.added_value import added_value, oriented
from survmark.analyses.arguments import Horizons, Scores, as_tuple, name_scores, parse_thresholds
from survmark.analyses.calls import recorded
from survmark.analyses.catalogue import CATALOGUE, Estimators, Family, follow_up_slope_tasks
from survmark.analyses.cutoffs import split_cutoffs
from survmark.analyses.keywords import with_shared_help
from survmark.analyses.results.study import Study
from survmark.analyses.roc import Numbers, cutoff_tasks, parse_rules, warn_of_odd_aucs
from survmark.analyses.setup import Setup, point_only
from survmark.data.cohort import Cohort
from survmark.data.entry import refuse_entry
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import quote
from survmark.data.prediction import Forecast
from survmark.errors import collect_warnings
from survmark.findings.rows import main_horizon
from survmark.inference.estimates import Estimates
from survmark.inference.plan import Task
from survmark.inference.subgroups import subgroup_tests
from survmark.measures.auc import Auc
from survmark.measures.cumulative import CumulativeRoc
from survmark.measures.dependent_censoring import dependence_p_value
from survmark.measures.outcomes import Controls, Method
from survmark.measures.reclassification import NriMethod
from survmark.models.fixed import Marker
from survmark.models.lasso.model import LassoCox
from survmark.models.published import Published
from survmark.models.regression.fitted import FittedModel
from survmark.models.regression.model import Model
from survmark.models.score import time_scale_of
from survmark.models.updated import Updated
from survmark.options import Impute, Inference, Interval, Options, Progress, Seed, Validations
from survmark.time_units import format_time

_FEW_HORIZONS = 5
MAX_ROWS_FOR_NNE = 50_000  # beside the default; its time grows faster than n log n


@recorded
@with_shared_help
def evaluate(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons,
    *,
    thresholds: float | Iterable[float] | None = None,
    estimators: Family = "completed",
    method: Method | None = None,
    span: float | None = None,
    nri_method: NriMethod | None = None,
    controls: Controls = "non-cases",
    censoring: str | None = None,
    cutoffs: Numbers | Mapping[str, Numbers] = None,
    sensitivity: Numbers = None,
    specificity: Numbers = None,
    inference: Inference = "bootstrap",
    validation: Validations = None,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    interval: Interval | None = None,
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
) -> Study:
    """Does a marker add prognostic value? Every measure and test, from one set of resamples.

    This runs `roc`, `concordance`, `reclassification`, `brier`, `calibration` and `net_benefit`,
    compares each score with the reference, and tests each pair of nested models for added value.
    Between nested models that test stands for all: their differences get intervals, but no
    p-values. A bare marker has no risks, so only the measures of ranking use it.

    By default, the outcome of a subject who is censored before the horizon is estimated from all
    the scores in the call. So dropout may depend on them, but on nothing outside them.

    Parameters
    ----------
    thresholds : float or list of float, optional
        At most 20 risks that divide the NRI's categories, and at which net benefit is reported.
        Without them the NRI is category-free, and net benefit is at six round risks around the one
        that is observed by each horizon.
    estimators : {"completed", "classical"}, default "completed"
        `"completed"` allows for dropout that depends on the scores. `"classical"` gives the figures
        of the R packages: the `ipcw` AUC and Brier score; O/E, net benefit and the NRI by
        Kaplan-Meier; and plain Wald intervals.
    method : {"completed", "conditional", "nne", "km", "ipcw"}, optional
        The cumulative AUC that gets intervals, in place of that of `estimators`; `"ipcw"` under
        `inference="influence"`. The `nne` (up to 50,000 rows) and `ipcw` AUCs stand beside it as
        point estimates.
    span : float, optional
        That method's window, as in `roc`.
    nri_method : {"completed", "km", "prospective", "ipcw"}, optional
        The `method` of `reclassification`, in place of that of `estimators`.
    censoring : str, optional
        A formula for a Cox model of censoring, for the `ipcw` methods. The Brier score is then by
        `ipcw`.
    cutoffs : float, list or dict, optional
        Where to report sensitivity, specificity, PPV and NPV, as in `roc`. Youden's cut-off is
        always reported. A key may also name a column of a model, as in `{"bili": 2}`: the report
        then compares the groups that its cut-offs make, as it does for a bare marker's.
    sensitivity : float or list of float, optional
        Also report the most specific cut-off that reaches each such sensitivity.
    specificity : float or list of float, optional
        Also report the most sensitive cut-off that reaches each such specificity.
    validation : {"apparent", "optimism", "cv", "jackknife"} or list, optional
        As in `roc`, but the apparent figures are always given too. Under the bootstrap the default
        adds `"optimism"`, or `"cv"` if a model overfits.
    interval : {"adjusted", "wald", "percentile"}, optional
        As in `roc`. The default is `"adjusted"`, or `"wald"` with `estimators="classical"`.

    Returns
    -------
    Study
        `.table()` has the measures of all six analyses, and `likelihood_ratio` and `wald` for
        nested models. With `by`, `subgroup_difference` tests whether the gain in AUC differs.
        `.claims()` has a row for each verdict. `.roc`, `.brier` and so on are the single analyses;
        there are also `.models`, `.curves()` and `.crosstab()`.

    Raises
    ------
    InputError
        If an argument is invalid or does not apply, follow-up does not reach a horizon, or a model
        cannot be fitted.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> models = {"old": sm.Cox("age + edema"), "new": sm.Cox("age + edema + log2(bili)")}
    >>> study = sm.evaluate(pbc, models, 1826, thresholds=[0.1, 0.3], n_resamples=50, rng=1)
    >>> study.claims()[["score", "reference", "measure", "finding"]].head(2)
      score reference           measure finding
    0   new       old  likelihood_ratio  better
    1   new       old         delta_auc  better
    """
    if interval is None:
        interval = "wald" if estimators == "classical" else "adjusted"
    settings = Options.of(locals(), "optimism")
    settings = settings.beside_apparent(*settings.validation)
    chosen = Estimators.of(
        estimators, parse_thresholds(thresholds), method, span, nri_method, controls,
        influence=settings.inference == "influence", censoring=censoring is not None,
    )  # fmt: skip
    rules, nri = parse_rules(sensitivity, specificity, youden=True), chosen.nri
    with collect_warnings() as warnings:
        setup = Setup(cohort, _with_clinical_model(scores), horizons, settings, censoring=censoring)
        of_scores, of_columns = split_cutoffs(setup, cutoffs)
        chosen = replace(chosen, cutoffs=tuple(of_columns.items()))
        asks_for_cutoffs = len(rules) > 1 or bool(
            of_scores if isinstance(of_scores, Mapping) else as_tuple(of_scores)
        )

        if estimators == "classical" and setup.sample.entry is not None:
            remedy = "Leave it out. For the AUC by the life table's weights, give method='ipcw'."
            refuse_entry("estimators='classical'", cohort.entry_name, remedy)

        def tasks_of(setup: Setup) -> list[Task]:
            rates = cutoff_tasks(setup, chosen.roc, of_scores, rules, asked_for=asks_for_cutoffs)
            return _tasks(setup, chosen, rates)

        if setup.horizons.size > _FEW_HORIZONS:  # laying out many takes a while
            setup.refuse_too_large(tasks_of(setup.at_first_horizon()) * setup.horizons.size)
        planned = tasks_of(setup)
        if settings.inference == "influence":
            planned = [t if t.measure.has_influence else point_only([t])[0] for t in planned]
        run = setup.run(
            planned,
            bands=setup.horizons.size > 1 and settings.inference != "none",
            pairs=[oriented(setup, nesting) for nesting in setup.nestings]
            + [pair for pair in setup.panel_pairs if setup.reference not in pair],
        )
        warn_of_odd_aucs(setup, run.estimates)
        estimates = [_without_nested_p_values(setup, run.estimates), added_value(setup)]
        if setup.groups:
            estimates.append(subgroup_tests(run, "delta_auc" if len(setup.scores) > 1 else "auc"))
    notes = (*_omissions(setup, nri.thresholds), *_dependent_censoring(setup, chosen), *run.notes)
    notes = (*_age_alone(setup, chosen), *notes)
    run = replace(run, estimates=Estimates.join(estimates), notes=notes)
    return Study(setup, chosen, run, tuple(warnings))


def _with_clinical_model(scores: Scores) -> Scores:
    """A panel that stands alone is set against its clinical terms."""
    (name, score), *others = (named := name_scores(scores)).items()
    if others or not isinstance(score, LassoCox) or not Formula(score.formula).terms:
        return named
    name = "clinical + panel" if name == score.name else name
    return {"clinical terms" if name == "clinical" else "clinical": score.clinical, name: score}


def _without_nested_p_values(setup: Setup, estimates: Estimates) -> Estimates:
    """Between nested models, tests of differences hardly ever reject; one test stands for all."""
    tested = (one for one in setup.nestings if not np.isnan(one.tests[0].p_value))
    nested = [{one.smaller, one.larger} for one in tested]
    rows = [bool(row.reference) and {row.score, row.reference} in nested for row in estimates.rows]
    return estimates.blank(np.array(rows), keep=estimates.numbers.keys() - {"p_value"})


def _tasks(setup: Setup, chosen: Estimators, rates: list[Task]) -> list[Task]:
    """Every measure in the catalogue. The AUC has other estimators and the `rates` beside it."""
    tasks = {name: entry.tasks(setup, chosen) for name, entry in CATALOGUE.items()}
    beside: list[Method] = ["nne"] * (len(setup.sample) <= MAX_ROWS_FOR_NNE)
    beside *= setup.sample.entry is None
    for method in (*beside, "ipcw"):
        if method != chosen.roc.method:
            others = point_only(setup.tasks(Auc(CumulativeRoc(method, None, chosen.controls))))
            tasks["auc"] += [replace(task, reference="") for task in others]
    tasks["auc"] += rates
    tasks["calibration"] += follow_up_slope_tasks(setup)
    if not chosen.nri.thresholds:  # the NRI itself is then category-free
        del tasks["category_free_nri"]
    return [task for own in tasks.values() for task in own]


def _age_alone(setup: Setup, chosen: Estimators) -> Iterator[str]:
    """A model on the age scale ranks by age too, though no term shows it. Say what that gives."""
    horizon = main_horizon(tuple(setup.horizons.tolist()))
    for column in dict.fromkeys(filter(None, map(time_scale_of, setup.scores.values()))):
        names = [name for name, score in setup.scores.items() if time_scale_of(score) == column]
        if any(set(setup.scores[name].columns) == {column} for name in names):
            continue
        outcomes = setup.outcomes(horizon, *names)
        ages = np.tile(setup.sample.column(column), (len(outcomes.weights), 1))
        with np.errstate(all="ignore"):
            by_age = Forecast(len(setup.sample), ages).at(horizon)
            auc = Auc(chosen.roc).compute(outcomes, [by_age])[:, 0].mean()
        yield (
            f"Age alone has an AUC of {auc:.3f} at "
            f"{format_time(horizon, setup.sample.cohort.time_unit)}, and the risks of "
            f"{' and '.join(map(repr, names))} include it. To test what the terms add to age, also "
            f"give the model Cox('1', time_scale={column!r})."
        )


def _dependent_censoring(setup: Setup, chosen: Estimators) -> list[str]:
    """A note if the caller chose estimators whose assumption these data contradict."""
    methods = {chosen.roc.method, chosen.nri.method, chosen.brier, chosen.observed}
    sound = {"completed", "conditional", "nne", *["ipcw"] * (setup.censoring is not None)}
    if methods <= sound:
        return []
    horizon = float(setup.horizons.max())
    outcomes = setup.outcomes(horizon)
    for name in setup.scores:
        if dependence_p_value(outcomes, setup.prediction(name, horizon)) < 0.001:
            return [
                f"Censoring before the horizon depends on {name!r} (p < 0.001). That biases the "
                "estimators that rest on Kaplan-Meier curves or their inverse weights. The default "
                "ones, with the bootstrap, allow for it."
            ]
    return []


def _omissions(setup: Setup, thresholds: tuple[float, ...]) -> list[str]:
    """What `evaluate` left out, and why."""
    notes = [
        f"{name!r} is a marker with no risks, so it is skipped in reclassification, the Brier "
        "score, calibration and net benefit."
        for name in setup.scores
        if name not in setup.with_risks
    ]
    modelled = {column for name in setup.with_risks for column in setup.scores[name].columns}
    if isinstance(reference := setup.scores[setup.reference], Model | Published | FittedModel):
        larger = "an Updated model that adds"
        if isinstance(reference, Model) and not isinstance(reference, Updated):
            larger = f"the model {reference.formula} +"
        notes += [
            f"{name!r} is judged on its own. To test what it adds to {setup.reference!r}, also "
            f"give {larger} {quote(score.columns[0])}."
            for name, score in setup.scores.items()
            if isinstance(score, Marker) and not modelled.issuperset(score.columns)
        ]
    notes += [
        f"To measure what {one.larger!r} gains from its added terms alone, also give the same "
        f"update without them, with how={update.how!r}."
        for one in setup.nestings
        if one.is_step and not one.same_form
        if isinstance(update := setup.scores[one.larger], Updated)
    ]
    if len(setup.with_risks) > 1 and setup.risk_reference != setup.reference:
        notes.append(f"Measures of risk are compared with {setup.risk_reference!r}.")
    if thresholds and len(setup.with_risks) < 2:
        notes.append("Reclassification is skipped: it needs two scores with risks.")
    if len(setup.sample) > MAX_ROWS_FOR_NNE and setup.sample.entry is None:
        notes.append(f"The nne AUC is not added beside the others above {MAX_ROWS_FOR_NNE:,} rows.")
    if setup.options.inference == "influence":
        notes.append("Only the ipcw AUC, concordance and the Brier score have influence intervals.")
    return notes
