"""Screening many candidate markers."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, stdtr

from survmark.analyses.arguments import Horizons
from survmark.analyses.calls import recorded
from survmark.analyses.keywords import refusing, with_shared_help
from survmark.analyses.results.screen import ScreenResult
from survmark.analyses.screen_jobs import FIELDS, Remark, Screening
from survmark.analyses.setup import Setup
from survmark.analyses.tables.subjects import source
from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.data.columns import column_name
from survmark.data.detection_limits import as_ranked
from survmark.data.horizons import parse_horizons
from survmark.data.panels import marker_values
from survmark.data.sample import FEWEST_SUBJECTS, Sample, check_cohort
from survmark.errors import InputError, check_fraction, collect_warnings, warn
from survmark.findings.screen import ScreenFindings
from survmark.inference.blocks import block_size_for, run_jobs
from survmark.inference.estimates import results_table
from survmark.measures.auc import Auc
from survmark.measures.cumulative import CumulativeRoc
from survmark.measures.outcomes import Controls, Method
from survmark.models.cox.model import Cox
from survmark.models.fixed import Marker
from survmark.models.lasso.model import LassoCox
from survmark.models.regression.model import Model
from survmark.models.updated import Updated
from survmark.options import Inference, Interval, Options, Progress, Seed, Validations

MAX_ESTIMATES = 5_000_000
_TOO_FEW = (
    f"It has under {FEWEST_SUBJECTS} cases or controls (by effective number, under weights), "
    "which is too few for an interval or a test."
)


@refusing(
    by="Screen each subgroup as a cohort of its own.",
    reference="To rank markers by what they add to a model, give it as adjust_for.",
    impute="Each marker is judged on the rows that have it. Give the leaders to evaluate, "
    "with impute.",
)
@recorded
@with_shared_help
def screen(
    cohort: Cohort,
    markers: str | Iterable[str | Marker] | Mapping[str, str | Marker],
    horizons: Horizons,
    *,
    adjust_for: str | Model | None = None,
    method: Method | None = None,
    span: float | None = None,
    controls: Controls = "non-cases",
    fdr: float = 0.05,
    executor: Executor | None = None,
    inference: Inference = "bootstrap",
    validation: Validations = None,
    n_resamples: int = 1000,
    confidence_level: float = 0.95,
    interval: Interval = "adjusted",
    rng: Seed = None,
    folds: int | None = None,
    repeats: int | None = None,
    leave_out: int | str | None = None,
    n_jobs: int | None = None,
    progress: Progress = None,
    block_size: int | None = None,
) -> ScreenResult:
    """Rank many markers by their cumulative AUC, alone or as added value.

    Each marker uses its own complete rows. Alone, markers rank by their distance from 0.5, either
    way, and are tested against it. With `adjust_for`, each is added to that model as a linear
    term, ranks by the gain in AUC, and is tested by the likelihood ratio; with few events for its
    outliers, or with weights, the test is of its normal scores. At each horizon, `q_value` controls
    the false-discovery rate (Benjamini and Hochberg 1995). A marker with under 10 cases or 10
    controls gets no interval or test.

    Parameters
    ----------
    markers : str, list or dict
        Column names or `Marker` objects, or a mapping of names to them.
    adjust_for : str or model, optional
        What is already known: a formula for a Cox model, or a model not yet fitted.
    method : {"conditional", "completed", "nne", "km", "ipcw"}, optional
        As in `roc`, but `"conditional"` by default, or under late entry `"completed"`. `"ipcw"`
        with `inference="influence"` needs no resampling.
    span : float, optional
        That method's window, as in `roc`.
    fdr : float, default 0.05
        The false-discovery rate at which a marker counts as a `discovery`.
    validation : {"apparent", "optimism", "cv", "jackknife"}, optional
        The one way in which the gain over `adjust_for` is judged; by default `"apparent"`.
    block_size : int, optional
        Markers per job, and resamples per kernel call. It never changes a number.

    Returns
    -------
    ScreenResult
        `.table()` has a row for each marker at each horizon, best first: its `auc` or `delta_auc`,
        with `rank`, `q_value`, `discovery`, and any `problem` that kept it from being judged.

    Raises
    ------
    InputError
        If a marker is not a numeric column or is named twice, markers times horizons exceed
        5,000,000, or an argument is invalid or does not apply.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> result = sm.screen(pbc, ["chol", "bili", "albumin"], 1826, n_resamples=50, rng=1)
    >>> result.table()[["rank", "score", "n", "estimate"]].round(2)
       rank    score    n  estimate
    0     1     bili  418      0.85
    1     2  albumin  418      0.28
    2     3     chol  284      0.61
    """
    settings = Options.of(locals())
    check_cohort(cohort)
    check_fraction("fdr", fdr)
    usual: Method = "completed" if cohort.enters_late else "conditional"
    measure = Auc(CumulativeRoc(usual if method is None else method, span, controls))
    base = Cox(adjust_for) if isinstance(adjust_for, str) else adjust_for
    _refuse_unsupported(settings, measure, base)
    names, columns, signs = _candidates(cohort, markers)
    times = parse_horizons(horizons, cohort.time_unit)
    if len(names) * times.size > MAX_ESTIMATES:
        raise InputError(
            f"{len(names):,} markers at {times.size} horizons are over the limit of "
            f"{MAX_ESTIMATES:,} estimates. Screen them in parts, or at fewer horizons."
        )
    if base is None:  # a marker that only ranks takes cells such as <0.01 as they are
        cohort = cohort.with_limits_read(
            cohort.data[columns].select_dtypes(exclude="number").columns
        )
    elif cohort.beyond_limit == "impute" and (
        limited := cohort.limits.keys() & {*columns, *base.columns}
    ):
        raise InputError(
            f"screen cannot impute the values of {min(limited)!r} that are beyond a detection "
            "limit. Give the cohort beyond_limit='limit'."
        )
    with collect_warnings() as warnings:
        screening = Screening(
            _shared_rows(cohort, base, times, settings), times, measure, base, settings
        )
        screening.check_entry()
        values = marker_values(cohort, columns)
        if base is None and cohort.limits:
            sides = (cohort.limits.get(name, np.zeros(len(cohort), np.int8)) for name in columns)
            values = as_ranked(values, np.array(list(sides)))

        def markers_of(block: range) -> tuple[list[str], Floats]:
            at = slice(block.start, block.stop)
            return columns[at], values[at] * signs[at, None]

        size = block_size_for(len(cohort) * (20 if screening.resamples_or_fits else 1))
        size = settings.block_size or size
        parts = run_jobs(
            lambda own: screening.run(*own), len(names), size, "Screening", settings, markers_of
        )
        numbers = np.concatenate([part for part, _ in parts])
        remarks = [remark for _, part in parts for remark in part]
        table = _ranked_table(screening, names, numbers, remarks, fdr)
        _warn_of_problems(table, len(names))
    found = ScreenFindings(
        table, times.tolist(), cohort.time_unit, source(cohort), int(cohort.sampled.sum()),
        measure.estimator.name, None if base is None else base.describe(), fdr, settings,
        warnings, cluster=cohort.cluster_name,
    )  # fmt: skip
    return ScreenResult(found, fdr, tuple(warnings))


def _refuse_unsupported(options: Options, measure: Auc, base: object) -> None:
    if not isinstance(base, Model | None):
        raise InputError("adjust_for must be a formula or a model that is not yet fitted.")
    if base is None and isinstance(options.leave_out, str):
        raise InputError(
            "In screen, leave_out validates the gain over adjust_for. To allow for centres in a "
            f"marker's own AUC, give the cohort cluster={options.leave_out!r}."
        )
    if isinstance(base, LassoCox):
        raise InputError(
            "screen cannot adjust for a LassoCox. Adjust for its clinical terms, or compare the "
            "panel with and without a marker in evaluate."
        )
    if isinstance(base, Updated):
        raise InputError(
            "screen cannot adjust for an Updated model. Put the original's .score(data) in a "
            "column, and name that in adjust_for."
        )
    if len(options.validation) > 1:
        raise InputError("screen ranks by one estimate, so it takes one validation.")
    if options.inference == "influence" and (base is not None or not measure.has_influence):
        raise InputError(
            "inference='influence' needs method='ipcw' and no adjust_for. Use those, or "
            "inference='bootstrap'."
        )


def _candidates(cohort: Cohort, markers: Any) -> tuple[list[str], list[str], Floats]:
    """Each marker's name, column and sign."""
    if isinstance(markers, str | Marker):
        markers = [markers]
    given = list(markers.values() if isinstance(markers, Mapping) else markers)
    columns: list[Any] = [m.column if isinstance(m, Marker) else m for m in given]
    if not given or not all(isinstance(column, str) for column in columns):
        raise InputError("markers must name one or more columns of the cohort.")
    known = set(cohort.data.columns.tolist())
    columns = [name if name in known else column_name(cohort.data, name) for name in columns]
    if outcome := set(cohort.outcome_columns).intersection(columns):
        raise InputError(f"markers includes {min(outcome)!r}, which is the outcome. Leave it out.")
    names = [str(name) for name in markers] if isinstance(markers, Mapping) else columns
    if len(set(names)) < len(names):
        twice = pd.Index(names)[pd.Index(names).duplicated()][0]
        raise InputError(f"markers has {twice!r} twice, which would count as two tests.")
    lower = [isinstance(marker, Marker) and marker.direction == "lower" for marker in given]
    return names, columns, np.where(lower, -1.0, 1.0)


def _shared_rows(cohort: Cohort, base: Model | None, times: Floats, options: Options) -> Sample:
    """The rows complete in all but the markers, in a cohort without them."""
    used = [options.leave_out] if isinstance(options.leave_out, str) else []
    if base is not None:
        base.check(cohort)
        used += base.columns
    cohort.guard(used)
    used += [*cohort.outcome_columns, *filter(None, [cohort.weights_name, cohort.start_name])]
    kept = dict.fromkeys(column_name(cohort.data, name) for name in used)
    slim = cohort.with_data(cohort.data[list(kept)])
    if base is not None:
        return Setup(slim, base, times, options).sample  # a fault in the base model stops all
    sample = Sample.select(slim)
    sample.check_horizons(times)
    return sample


def _ranked_table(
    screening: Screening, names: list[str], numbers: Floats, remarks: list[Remark], fdr: float
) -> pd.DataFrame:
    base, options, parts = screening.base, screening.options, []
    tests, problems = np.array(remarks, object).T
    for k, horizon in enumerate(screening.horizons):
        found = dict(zip(FIELDS, numbers[:, k].T, strict=True))
        estimate, chance_se, df = found["estimate"], found.pop("chance_se"), found.pop("df")
        if base is None:
            found["p_value"] = _against_chance(estimate, found["se"], chance_se, df)
        few = ~(found.pop("evidence") >= FEWEST_SUBJECTS)
        few &= base is not None or options.inference != "none"
        for name in ("lower", "upper", "p_value"):
            found[name] = np.where(few, np.nan, found[name])
        order = np.argsort(-(np.abs(estimate - 0.5) if base is None else estimate), kind="stable")
        q_value = _q_values(found["p_value"])
        problem = np.full(len(names), "", object)
        problem[few] = _TOO_FEW
        problem[np.isnan(estimate)] = "Its complete rows lack cases or controls."
        columns = found | {
            "measure": "auc" if base is None else "delta_auc",
            "score": names,
            "reference": "" if base is None else base.formula,
            "horizon": horizon,
            "method": screening.measure.estimator.name,
            "validation": "fixed" if base is None else options.validation[0],
            "q_value": q_value,
            "discovery": q_value <= fdr,
            "problem": np.where(problems == "", problem, problems).tolist(),
        }
        if base is not None:
            columns["test"] = np.where(few, "", tests).tolist()
        table = results_table(columns).iloc[order].astype(dict.fromkeys(FIELDS[5:8], int))
        parts.append(table.assign(rank=np.arange(1, len(names) + 1)))
    return pd.concat(parts, ignore_index=True)


def _warn_of_problems(table: pd.DataFrame, n_markers: int) -> None:
    lost = table["estimate"].isna()
    for lack, rows in (("estimate", lost), ("test", ~lost & (table["problem"] != ""))):
        if len(own := table[rows]):
            warn(
                f"{own['score'].nunique():,} of {n_markers:,} markers have no {lack} at some "
                f"horizon; see the table's `problem`. For {own['score'].iloc[0]!r}: "
                f"{own['problem'].iloc[0]}"
            )


def _against_chance(auc: Floats, se: Floats, chance_se: Floats, df: Floats) -> Floats:
    """Two-sided tests of 0.5, by the larger of the estimated spread and the spread under chance.

    Among thousands of tests the far tail decides, and there each alone is too small at times: the
    first when a rare marker happens to be absent from the cases, the second when it is frequent.
    Where clusters give `df`, they are t tests.
    """
    distance = np.abs(auc - 0.5)
    with np.errstate(all="ignore"):
        z = np.where(distance < 1e-12, 0 * se, distance / np.maximum(se, chance_se))
    return 2 * np.where(np.isnan(df), ndtr(-z), stdtr(df, -z))


def _q_values(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's. SciPy has them too, but takes half a second to import."""
    q_values, n_tested = p_values.copy(), np.count_nonzero(~np.isnan(p_values))
    falling = np.argsort(p_values)[:n_tested][::-1]
    scaled = p_values[falling] * (n_tested / np.arange(n_tested, 0, -1))
    q_values[falling] = np.minimum.accumulate(scaled)
    return q_values
