"""The findings at several landmarks: their means, and the verdicts that rest on those."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import isnan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from survmark.analyses.arguments import as_tuple
from survmark.analyses.catalogue import Estimators, descriptions
from survmark.analyses.setup import Setup
from survmark.analyses.tables.subjects import follow_up, source, subjects
from survmark.data.cohort import Cohort
from survmark.data.formulas.tokens import unquote
from survmark.data.sample import FEWEST_SUBJECTS, Sample, effective_size
from survmark.data.visits import Visits
from survmark.findings.claims import Claim, Comparison
from survmark.findings.landmarks import LandmarkFindings, VisitFacts
from survmark.findings.rows import POOLED, Rows, for_lookup, main_horizon
from survmark.inference.engine import Run
from survmark.inference.estimates import Estimates
from survmark.inference.landmarks import mean_over_landmarks
from survmark.kernels.holm import holm
from survmark.measures.auc import Auc
from survmark.measures.cumulative import CumulativeRoc
from survmark.options import Options

AVERAGED = ("auc", "delta_auc", "brier", "delta_brier")
_CLEARLY_REVERSED = 0.01  # the p-value of an AUC under 0.5


class Landmark(NamedTuple):
    """The evaluation at one landmark."""

    time: float
    setup: Setup
    estimators: Estimators
    run: Run
    n_measured_again: int
    """Of the subjects used, those with a second value of a marker that has a twin."""
    median_age: float
    """Of each subject's oldest value in use."""


def has_enough(sample: Sample, horizon: float) -> bool:
    """Whether there are enough cases, and subjects followed to the horizon, for an interval."""
    evidence = Auc(CumulativeRoc()).evidence(sample, horizon)
    return min(map(effective_size, evidence.values())) >= FEWEST_SUBJECTS


def stacked(found: Sequence[Landmark], tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """A table for each landmark as one, with `landmark` before `horizon`."""
    table = pd.concat(tables, ignore_index=True)
    times = np.repeat([one.time for one in found], list(map(len, tables)))
    table.insert(list(table).index("horizon"), "landmark", times)
    return table.fillna({name: "" for name in ("group", "held_out") if name in table})


def find(
    found: Sequence[Landmark],
    cohort: Cohort,
    twins: Mapping[str, str],
    visits: Visits,
    markers: Sequence[str],
    typed: Mapping[float, str],
    options: Options,
    warnings: Sequence[str],
    notes: Sequence[str],
) -> tuple[LandmarkFindings, pd.DataFrame]:
    """All that the report shows, and the means under every validation."""
    setups, first = [one.setup for one in found], found[0]
    horizons = list(dict.fromkeys(h for setup in setups for h in setup.horizons.tolist()))
    averaged = {horizon: _to_average(found, horizon) for horizon in horizons}
    means = Estimates.join(
        [
            mean_over_landmarks([one.run for one in own], AVERAGED, horizon, options)
            for horizon, own in averaged.items()
        ]
    ).table()
    means["n_landmarks"] = [len(averaged[horizon]) for horizon in means["horizon"]]
    keys = ["measure", "score", "reference", "horizon", "group"]
    quoted = for_lookup(means).drop_duplicates(keys, keep="last")
    if any(setup.centres for setup in setups):
        quoted = quoted.replace({"validation": {"jackknife": POOLED}})
    each = stacked(found, [for_lookup(one.run.estimates.table()) for one in found])
    main, settings = main_horizon(horizons), visits.settings
    overfitted = {name for one in averaged[main] for name in one.setup.overfitted}
    varying = [name for name in markers if not visits.is_constant(name, found[-1].time)]
    facts = VisitFacts(
        visits.n_used, varying, visits.max_age, settings.same_day, as_tuple(settings.baseline),
        visits.age_column, visits.accept, list(settings.recode or ()),
    )  # fmt: skip
    findings = LandmarkFindings(
        Rows(each).best_validation(),
        Rows(quoted),
        {horizon: [one.time for one in own] for horizon, own in averaged.items()},
        pd.DataFrame([row for one in found for row in _follow_up(one)]),
        list(_comparisons(Rows(quoted).only(horizon=main, group=""), twins, overfitted, options)),
        {name: score.describe() for name, score in setups[-1].scores.items()},
        twins,
        setups[-1].fitted,
        {one.time: own for one in found if (own := one.setup.overfitted)},
        first.setup.reference,
        main,
        typed,
        descriptions(),
        first.estimators.roc.name,
        first.estimators.controls,
        first.setup.censoring and unquote(first.setup.censoring),
        replace(subjects(first.setup.sample), source=source(cohort)),
        facts,
        options,
        tuple(warnings),
        tuple(notes),
    )
    return findings, means


def _to_average(found: Sequence[Landmark], horizon: float) -> list[Landmark]:
    """Those with enough events, and by which someone was measured again; each if any is so."""
    chosen = [one for one in found if horizon in one.setup.horizons]
    chosen = [one for one in chosen if one.n_measured_again] or chosen
    return [one for one in chosen if has_enough(one.setup.sample, horizon)] or chosen


def _follow_up(one: Landmark) -> list[dict[Any, Any]]:
    sample, horizons = one.setup.sample, one.setup.horizons.tolist()
    counts = {
        "at_risk": int(sample.cohort.sampled.sum()),
        "used": len(sample),
        "measured_again": one.n_measured_again,
        "median_age": one.median_age,
    }
    rows = follow_up(sample, horizons).table.to_dict("records")
    return [{"landmark": one.time, "horizon": row["horizon"], **counts, **row} for row in rows]


def _comparisons(
    means: Rows, twins: Mapping[str, str], overfitted: set[str], options: Options
) -> Iterator[Comparison]:
    """Each score against its twin. Holm's method shares the error rate among their gains in AUC.

    The Brier score is called better or worse only once that gain is clear.
    """
    alpha = 1 - options.confidence_level
    rows: dict[Any, Any] = {
        (row.measure, row.score, row.reference): row for row in means.frame.itertuples(index=False)
    }
    leads = [rows["delta_auc", new, old] for new, old in twins.items()]
    adjusted = holm(np.array([row.p_value for row in leads]))
    for lead, p_value in zip(leads, adjusted.tolist(), strict=True):
        pair = [lead.score, lead.reference]
        obstacle = _obstacle(
            lead, [rows["auc", name, ""] for name in pair], bool(overfitted & {*pair})
        )
        gain = _judge(lead, 1).unless(bool(obstacle) or not p_value < alpha)
        claims = [gain._replace(p_adjusted=p_value, obstacle=obstacle)]
        if row := rows.get(("delta_brier", *pair)):
            claims.append(_judge(row, -1).unless(gain.finding == "unclear"))
        yield Comparison(lead.score, lead.reference, claims)


def _obstacle(gain: Any, aucs: list[Any], overfits: bool) -> str:
    if isnan(gain.lower):
        return "there is no interval"
    if gain.validation == "apparent":
        return "the figures are apparent, and flatter a fitted model"
    if overfits and gain.validation == "optimism":
        return "a model that overfits needs cross-validation"
    if any(row.upper < 0.5 and row.p_value < _CLEARLY_REVERSED for row in aucs):
        return "it ranks subjects the wrong way round, and needs its direction reversed"
    return ""


def _judge(row: Any, sign: int) -> Claim:
    """By the interval of a difference, of which `sign` is the good direction."""
    if not (row.lower > 0 or row.upper < 0):
        return Claim(row, "unclear")
    return Claim(row, "better" if sign * row.lower > 0 else "worse")
