"""From estimates and their spread to intervals, tests and bands, and which are withheld."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import exprel, ndtr

from survmark.arrays import Flags, Floats
from survmark.data.clusters import FEWEST_CLUSTERS
from survmark.data.sample import FEWEST_SUBJECTS, effective_size
from survmark.inference.estimates import (
    Estimates,
    Row,
    critical_value,
    mean_of_defined,
    t_quantile,
    wald,
)
from survmark.inference.plan import Plan, Task
from survmark.options import Options
from survmark.time_units import format_time

_MOST_NAMED = 4  # in a note
_MOST_GROWTH = 1 / 3  # the largest |a| in `_skew_factors`


@dataclass(frozen=True, eq=False)
class Spread:
    """The sampling variation of some estimates: resampled values, a covariance, or neither."""

    draws: Floats | None = None
    covariance: Floats | None = None
    errors: Floats | None = None
    """In place of those, the standard errors of estimates that are taken as independent."""
    df: Floats | None = None
    """Each column's degrees of freedom, K - 1, if it rests on K clusters or centres."""

    @property
    def factor(self) -> Floats | float:
        """sqrt(K / (K - 1)), by which the spread over K clusters falls short."""
        return 1.0 if self.df is None else np.sqrt(1 + 1 / np.maximum(self.df, 1))

    def se(self, n_columns: int) -> Floats:
        """Standard errors; NaN if nothing is known."""
        if self.draws is not None:
            return np.asarray(np.sqrt(_central_moment(self.draws, 2)) * self.factor)
        if self.covariance is not None:  # rounding can put a zero just below
            return np.asarray(np.sqrt(np.abs(np.diag(self.covariance))) * self.factor)
        return np.full(n_columns, np.nan) if self.errors is None else self.errors

    def covariance_of(self, columns: list[int]) -> Floats:
        """The covariance of some columns, up to a factor."""
        if self.errors is not None:
            return np.diag(self.errors[columns] ** 2)
        if self.draws is None:
            assert self.covariance is not None
            return self.covariance[np.ix_(columns, columns)]
        deviations = np.nan_to_num(self.draws[:, columns] - mean_of_defined(self.draws[:, columns]))
        return deviations.T @ deviations


def degrees_of_freedom(plan: Plan) -> Floats | None:
    """For each row, one less than the clusters of its group; None if there are no clusters."""
    counts = {g: own.count for g, one in plan.subsets.items() if (own := one.sample.clusters)}
    return np.array([counts.get(row.group, 1) - 1.0 for row in plan.rows]) if counts else None


def level_for_clusters(confidence_level: float, df: Floats) -> Floats:
    """The level at which to read the resamples of few clusters, to get `confidence_level`."""
    critical = t_quantile(critical_value(confidence_level), df) * Spread(df=df).factor
    return np.asarray(1 - 2 * ndtr(-critical))


class Adjustment(NamedTuple):
    """How `interval="adjusted"` departs from Wald's interval, for each row."""

    skewed: Flags
    """Whether the interval follows the skewness of the resamples."""
    variance: Floats
    """Added to the variance of the resamples."""

    def plus_error(self, error: Floats) -> "Adjustment":
        """With the square of `error` added to the variance."""
        return self._replace(variance=self.variance + np.nan_to_num(error) ** 2)


def adjustment_for(plan: Plan) -> Adjustment:
    """How each row's interval departs from Wald's.

    Resampling cannot show an event that did not happen, so a count of few events gets the variance
    of two more, as Agresti and Coull (1998) do for a proportion. A difference between refitted
    models gets none, as refitting already widens its interval.
    """
    share = {}
    for group, subset in plan.subsets.items():
        weights = subset.sample.sampling.compress(subset.sample.status == 1)
        share[group] = weights.sum() / max(weights.size, 1) / subset.sample.sampling.sum()
    skewed, variance = [], []
    for row in plan.rows:
        quantity, is_gain = row.quantity, row.refits and bool(row.reference)
        skewed.append(row.refits and quantity.scale == "linear" and not quantity.tuned)
        one_event = quantity.per_event * share.get(row.group, 0.0) if quantity.per_event else 0.0
        variance.append((0.0 if is_gain else 2 * one_event**2) + quantity.bias**2)
    return Adjustment(np.array(skewed), np.array(variance))


class SmallSamples:
    """Which rows of a plan have `too_few` events, subjects followed to the horizon or clusters."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self._options, self._shortages = plan, plan.options, dict[str, None]()
        self._few_clusters = {
            group: clusters.count
            for group, subset in plan.subsets.items()
            if (clusters := subset.sample.clusters) and clusters.count < FEWEST_CLUSTERS
        }
        is_small = cache(self._is_small)
        self.too_few = np.array(list(map(is_small, plan.task_of, (r.group for r in plan.rows))))
        self._tuned = np.array([row.quantity.tuned_by_fitting and row.refits for row in plan.rows])

    def withhold(self, estimates: Estimates, validation: str) -> Estimates:
        """Blank those rows' intervals and tests, and their optimism-corrected calibration."""
        estimates = estimates.blank(self.too_few, keep=["estimate", "se"])
        return estimates.blank(self.too_few & self._tuned & (validation == "optimism"))

    def notes(self) -> list[str]:
        """Notes on what is withheld, if anything is."""
        notes = []
        if self._few_clusters and self._options.inference != "none":
            groups = list(map(repr, self._few_clusters))
            named = ", ".join(groups[:_MOST_NAMED]) + " and others" * (len(groups) > _MOST_NAMED)
            notes.append(
                f"No interval or test is given in a subgroup of under {FEWEST_CLUSTERS} clusters: "
                f"{named}."
            )
        if not (shortages := list(self._shortages)):
            return notes
        more = len(shortages) - _MOST_NAMED
        text = "; ".join(shortages[:_MOST_NAMED]) + (f"; and {more} more" if more > 0 else "")
        lost = "interval or test"
        if "optimism" in self._options.validation and (self.too_few & self._tuned).any():
            lost = "interval, test or corrected calibration"
        return [
            *notes,
            f"No {lost} is given where it would rest on under {FEWEST_SUBJECTS} events, or "
            f"subjects followed to the horizon. There are: {text}.",
        ]

    def _is_small(self, task: Task, group: str) -> bool:
        if self._options.inference == "none" and "optimism" not in self._options.validation:
            return False
        if group in self._few_clusters or group not in self._plan.subsets:
            return True
        sample = self._plan.subsets[group].sample
        for kind, weights in task.measure.evidence(sample, task.horizon).items():
            size = effective_size(weights) if sample.weighted else weights.size
            if size < FEWEST_SUBJECTS:
                when = format_time(task.horizon, sample.cohort.time_unit)
                text = f"{kind} {when}" if task.horizon < np.inf else "events"
                text += f" in {group!r}" if group else ""
                self._shortages[f"{text}, {'worth ' * sample.weighted}{int(size)}"] = None
                return True
        return False


def summarise(
    rows: Sequence[Row],
    validation: str,
    estimate: Floats,
    spread: Spread,
    options: Options,
    *,
    shift: Floats | None = None,
    bands: bool = False,
    adjustment: Adjustment | None = None,
) -> Estimates:
    """Intervals and tests for `estimate`, all moved by `shift` (an optimism correction).

    With `bands`, the AUC and its differences also get limits that hold at all horizons at once.
    """
    scale = np.array([row.quantity.scale for row in rows])
    # A model's accuracy on its own data is above chance even for noise, so it gets no test.
    null = np.array([r.quantity.null if r.reference or not r.refits else None for r in rows], float)
    se = np.where(np.isnan(estimate), np.nan, spread.se(len(rows)))
    df = spread.df

    def allowing_for_df(z: Floats | float) -> Floats | float:
        return z if df is None else t_quantile(z, df)

    critical = allowing_for_df(z := critical_value(options.confidence_level))
    null -= 0.0 if shift is None else shift
    factor = np.ones((2, len(rows)))
    if options.interval == "adjusted" and adjustment is not None and spread.draws is not None:
        factor = np.where(adjustment.skewed, _skew_factors(spread.draws, se, z), 1.0)
        factor = np.sqrt(factor**2 + adjustment.variance / np.fmax(se, 1e-12) ** 2)

    def limits(critical: Floats | float) -> dict[str, Floats]:
        below = above = wald(estimate, se * factor[0], scale, null, critical, df)
        if (factor[0] != factor[1]).any():
            above = wald(estimate, se * factor[1], scale, null, critical, df)
        p_value = np.where(estimate > null, below["p_value"], above["p_value"])
        return below | {"se": se, "upper": above["upper"], "p_value": p_value}

    numbers = limits(critical)
    if options.interval == "percentile" and spread.draws is not None:
        ends = np.full((2, len(rows)), np.nan)
        levels = np.full(len(rows), options.confidence_level)
        levels = levels if df is None else level_for_clusters(options.confidence_level, df)
        for level in np.unique(levels[~np.isnan(se + levels)]):
            tail, known = (1 - level) / 2, (levels == level) & ~np.isnan(se)
            ends[:, known] = np.nanquantile(spread.draws[:, known], [tail, 1 - tail], axis=0)
        if validation in ("cv", "jackknife"):  # a resample trains on fewer distinct subjects
            ends += estimate - mean_of_defined(spread.draws)
        numbers["lower"], numbers["upper"] = ends
    if bands and not np.isnan(se).all():
        wide = limits(allowing_for_df(_band_criticals(rows, spread, options)))
        numbers["band_lower"], numbers["band_upper"] = wide["lower"], wide["upper"]
    if shift is not None:
        for name in numbers.keys() - {"se", "p_value"}:
            numbers[name] = numbers[name] + shift
    labelled = (replace(row, validation=validation if row.refits else "fixed") for row in rows)
    return Estimates(tuple(labelled), numbers)


def _skew_factors(draws: Floats, se: Floats, critical: float) -> Floats:
    """(2, columns): what the standard error is multiplied by below each estimate, and above.

    A fitted model's gain is less precise the larger it is, which skews its resamples. If the
    standard error at a value x is se + a (x - estimate), the limit for the normal quantile z is
    estimate + se (exp(a z) - 1) / a. Theory puts a between 1/3 and 2/3 of the skewness; this
    takes 1/2.
    """
    with np.errstate(all="ignore"):
        growth = np.nan_to_num(_central_moment(draws, 3) / se**3 / 2) * (se > 1e-12)
    growth = growth.clip(-_MOST_GROWTH, _MOST_GROWTH)
    return np.asarray(exprel(np.outer([-critical, critical], growth)))


def _band_criticals(rows: Sequence[Row], spread: Spread, options: Options) -> Floats:
    families: dict[Row, list[int]] = {}
    for column, row in enumerate(rows):
        if row.quantity.measure in ("auc", "delta_auc"):
            families.setdefault(replace(row, horizon=0.0), []).append(column)
    critical = np.full(len(rows), np.nan)
    for columns in families.values():
        critical[columns] = _band_critical_value(
            spread.covariance_of(columns), options.confidence_level
        )
    return critical


def _band_critical_value(covariance: Floats, confidence_level: float) -> float:
    """How many standard errors cover correlated normal estimates all at once."""
    varying = np.flatnonzero(np.diag(covariance) > 0)
    if varying.size < 2:
        return critical_value(confidence_level)
    part = np.nan_to_num(covariance[np.ix_(varying, varying)])
    values, vectors = np.linalg.eigh(part / np.sqrt(np.outer(np.diag(part), np.diag(part))))
    root = vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
    # Monte Carlo integration, not resampling, so the seed is fixed.
    normal = np.random.default_rng(0).standard_normal((20_000, varying.size)) @ root
    simulated = float(np.quantile(np.abs(normal).max(axis=1), confidence_level))
    return max(simulated, critical_value(confidence_level))


def _central_moment(draws: Floats, order: Literal[2, 3]) -> Floats:
    """Each column's sum of (x - mean) ** order over n - 1, leaving out failed resamples."""
    mean, count = mean_of_defined(draws), len(draws) - np.isnan(draws).sum(axis=0)
    total = np.zeros(draws.shape[1])
    for part in np.array_split(draws, 1 + draws.size // 50_000):  # no copy of all the draws
        error = part - mean
        total += np.nansum(error * error * (error if order == 3 else 1.0), axis=0)
    return np.asarray(total / np.where(count > 1, count - 1, np.nan))
