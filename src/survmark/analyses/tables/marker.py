"""The marker that a study is about: its ratio, its groups, and its curves."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from survmark.analyses.setup import Setup
from survmark.analyses.tables.marker_curves import marker_curves
from survmark.analyses.tables.ratios import ModelRatios
from survmark.analyses.tables.subjects import characteristics
from survmark.analyses.tables.variables import (
    Level,
    Variable,
    column_variable,
    completed,
    variables_of,
)
from survmark.arrays import Floats, Indices, thin
from survmark.data.columns import column_name, is_categorical
from survmark.data.formulas.tokens import unquote
from survmark.data.recoding import recoded_as_fitted
from survmark.data.small_groups import FEWEST_IN_A_MEAN, FEWEST_IN_QUARTILES, merge_small
from survmark.errors import InputError, collect_warnings
from survmark.findings.claims import Comparison
from survmark.findings.marker import (
    Associations,
    Basis,
    MarkerCurves,
    MarkerFacts,
    MarkerGroups,
    Ratios,
    SearchedCutoff,
)
from survmark.findings.rows import Rows
from survmark.findings.subjects import RiskGroups
from survmark.measures.log_rank import log_rank, searched_log_ranks
from survmark.measures.observed_risk import observed_risk
from survmark.models.fixed import Marker
from survmark.models.regression.fitted import FittedModel
from survmark.report.numbers import brief

MOST_GROUPS = 6
_MOST_STANDARD_VARIABLES = 30
_DRAWN_POINTS = 600
_SEARCHED_SHARES = np.arange(2, 19) / 20  # the 10th to the 90th percentile, by fives


class _Grouping(NamedTuple):
    codes: Indices
    """(imputations, n): each subject's group, or -1 for a gap."""
    labels: list[str]
    basis: Basis
    merged: bool


class MarkerStudy:
    """The main comparison, seen as the study of one marker. Each part is worked out when asked.

    `cutoffs` are the caller's, by column: see `split_cutoffs`.
    """

    def __init__(
        self,
        setup: Setup,
        estimates: Rows,
        comparisons: Callable[[], Sequence[Comparison]],
        models: Callable[[], Mapping[str, FittedModel]],
        horizon: float,
        cutoffs: Mapping[str, tuple[float, ...]],
    ) -> None:
        self._setup, self._estimates, self._horizon = setup, estimates, horizon
        self._comparisons, self._models, self._cutoffs = comparisons, models, cutoffs

    def ratios(self) -> Ratios | None:
        """Of the newer model."""
        columns = self._variable.columns if self._variable else ()
        return self._model.table(columns) if self._model else None

    def facts(self) -> MarkerFacts | None:
        """Nothing unless the comparison turns on one variable."""
        if (variable := self._variable) is None:
            return None
        name, model = unquote(variable.core.label), self._model
        bare, effects = MarkerFacts(name, variable.label), model and model.adjusted
        if not (model and effects) or effects.obstacle or model.is_withheld(variable):
            return bare
        (levels, _, unit), (given, *others) = variable.steps, model.conditions(variable)
        is_partial = not set(variable.columns).isdisjoint(effects.inherited)
        if others or given.words or len(levels) != 2 or variable.is_curved or is_partial:
            return bare
        unit = unit or f"for {levels[1].words} against {levels[0].words}"
        ratio = model.ratio_of(effects, variable, levels[1], given)
        return MarkerFacts(name, variable.label, model.ratio, ratio, unit, not model.is_alone)

    def groups(self) -> list[MarkerGroups]:
        """By the marker, and then by each other column that the caller gave cut-offs for."""
        found = (self._outcomes(one) for one in self._grouped)
        return [one for one in found if one]

    def associations(self) -> Associations | None:
        """Of the comparison's other columns, among the subjects whose marker was measured."""
        setup, variable = self._setup, self._variable
        if variable is None or (grouping := self._grouping(variable, observed=True)) is None:
            return None
        sample, pair, (codes,), labels = variable.sample, self._pair, *grouping[:2]
        data, scores = sample.cohort.data, filter(None, (pair.old, pair.new))
        names = {column_name(data, c): None for one in scores for c in setup.scores[one].columns}
        own = {column_name(data, name) for name in variable.columns}
        if not (columns := [name for name in names if name not in own][:_MOST_STANDARD_VARIABLES]):
            return None
        groups = {label: sample.rows[codes == k] for k, label in enumerate(labels)}
        described = characteristics(data, columns, groups, sample.cohort.labels)
        correlations, values = {}, self._values(variable, observed=True)[0]
        for name in () if self._is_nominal(variable) else columns:
            if not is_categorical(data, name):
                both = pd.DataFrame({"marker": values, "other": sample.column(name)}).dropna()
                if len(both) >= FEWEST_IN_QUARTILES and both.nunique().min() > 1:
                    correlations[name] = float(np.corrcoef(both.rank().T)[0, 1])
        return Associations(described, correlations) if len(described.sizes) > 1 else None

    def searched_cutoffs(self) -> list[SearchedCutoff]:
        """The cut-off with the largest log-rank statistic, and those that the ROC curve chose."""
        variable = self._variable
        if variable is None or variable.categories or len(variable.few_values) == 2:
            return []
        values, chosen = self._values(variable), []
        for name, score in self._setup.scores.items():
            if isinstance(score, Marker) and score.columns == variable.columns:
                rows = self._estimates.rows("cutoff", score=name, group="", horizon=self._horizon)
                sign = self._setup.predictors[name].sign
                chosen += [(row.rule, row.cutoff, sign) for row in rows if np.isfinite(row.cutoff)]
        edges = {rule: (cutoff, _edge(cutoff, sign)) for rule, cutoff, sign in chosen}
        grid = np.array(variable.quantiles(*_SEARCHED_SHARES))
        tried = np.union1d(grid, [edge for _, edge in edges.values()])
        chisq, p_values = searched_log_ranks(self._setup.sample, values, tried)
        if np.isfinite(on_grid := chisq[tried.searchsorted(grid)]).any():
            best = float(grid[np.nanargmax(on_grid)])
            edges = {"log-rank": (best, best), **edges}
        found = []
        for rule, (cutoff, edge) in edges.items():
            k, n_above = tried.searchsorted(edge), round(np.sum(values > edge) / len(values))
            found.append(SearchedCutoff(rule, cutoff, n_above, chisq[k], p_values[k]))
        return found

    def curves(self) -> MarkerCurves | None:
        """The newer model's ratio and risk against a marker that is one numeric column."""
        variable, model = self._variable, self._model.model if self._model else None
        if not (variable and model and self._name(variable)) or model.withheld():
            return None
        if variable.categories or len(variable.few_values) == 2:
            return None
        with suppress(InputError), collect_warnings(quiet=True):  # `effect` may refuse the column
            return marker_curves(
                self._pair.new, model, variable, self._horizon, self._setup.options.confidence_level
            )
        return None

    @cached_property
    def _pair(self) -> Comparison:
        return self._comparisons()[0]

    @cached_property
    def _model(self) -> ModelRatios | None:
        return ModelRatios.of(self._setup, self._pair.new, self._models(), self._horizon)

    @cached_property
    def _variable(self) -> Variable | None:
        """The one variable that the newer score has and the older lacks, or that it reshapes."""
        setup, pair, data = self._setup, self._pair, self._setup.sample.cohort.data
        new, fitted = setup.scores[pair.new], self._models().get(pair.new)
        if isinstance(new, Marker):
            return self._of_column(*new.columns) if new.columns else None
        if (
            pair.recalibrates
            or (fitted and fitted.summary.shrinkage)
            or not (fitted or self._model)
        ):
            return None
        if self._model:
            variables = [one for one in self._model.variables if {*one.columns} <= {*new.columns}]
        else:
            assert fitted is not None
            variables = variables_of(fitted.encoding.design, setup.sample)
        old = (
            {column_name(data, name) for name in setup.scores[pair.old].columns} if pair.old else ()
        )
        added = [v for v in variables if any(column_name(data, c) not in old for c in v.columns)]
        if not added:
            added = [v for v in variables if any(unquote(f.label) in pair.terms for f in v.factors)]
        return added[0] if len(added) == 1 else None

    @cached_property
    def _grouped(self) -> list[Variable]:
        own = [self._variable] if self._variable else []
        return own + [self._of_column(c) for c in self._cutoffs if c not in map(self._name, own)]

    def _name(self, variable: Variable) -> str:
        """The table's name of its column; empty for an expression."""
        is_column = variable.core.op == "column"
        return column_name(self._setup.sample.cohort.data, variable.columns[0]) * is_column

    def _of_column(self, name: str) -> Variable:
        return column_variable(name, self._setup.sample)

    def _is_nominal(self, variable: Variable) -> bool:
        return bool(variable.categories) and self._name(variable) not in self._cutoffs

    def _values(self, variable: Variable, *, observed: bool = False) -> Floats:
        """(imputations, n); or the `observed` values alone, with NaN for gaps."""
        if variable.categories and not self._is_nominal(variable):
            variable = self._of_column(self._name(variable))
        if observed:
            return variable.observed[None]
        model = self._model.model if self._model else None
        recode = {
            c: own for c, own in (model.recode if model else {}).items() if c in variable.columns
        }
        frames = completed(self._setup, variable.columns)
        rows = np.arange(len(self._setup.sample))
        return np.array([variable.values(recoded_as_fitted(one, recode), rows) for one in frames])

    def _grouping(self, variable: Variable, *, observed: bool = False) -> _Grouping | None:
        """By the caller's cut-offs, or else by its few values, or else by tertiles."""
        values = self._values(variable, observed=observed)
        if cutoffs := self._cutoffs.get(self._name(variable)):
            return _by_cutoffs(values, cutoffs, self._sign(variable), "cut-offs")
        if variable.categories:
            return _by_level(values, variable.categories, ordered=False)
        if levels := variable.few_values:
            known = np.unique(variable.observed[~np.isnan(variable.observed)])
            codes = np.searchsorted((known[1:] + known[:-1]) / 2, values)
            return _by_level(np.where(np.isnan(values), np.nan, codes), levels, ordered=True)
        thirds = variable.quantiles(1 / 3, 2 / 3)
        is_at_top = thirds[-1] >= np.nanmax(values)  # so that nobody would be above it
        return _by_cutoffs(values, thirds, -1.0 if is_at_top else 1.0, "tertiles")

    def _sign(self, variable: Variable) -> float:
        """Negative if low values are bad, so that a value at a cut-off joins the higher group."""
        scores = self._setup.scores.items()
        own = (n for n, s in scores if isinstance(s, Marker) and s.columns == variable.columns)
        return next((self._setup.predictors[name].sign for name in own), 1.0)

    def _outcomes(self, variable: Variable) -> MarkerGroups | None:
        if (grouping := self._grouping(variable)) is None:
            return None
        (codes, labels, basis, merged), sample, horizon = (
            grouping,
            self._setup.sample,
            self._horizon,
        )
        m, stop, lines, curves, times = len(codes), sample.stop(horizon), [], {}, {}
        entries, is_early = {}, sample.entered_by(horizon)
        for k, label in enumerate(labels):
            members, level = codes == k, self._setup.options.confidence_level
            found = observed_risk(sample, members, horizon, level)
            rows = np.nonzero(members.T)[0]  # once for each imputation that puts a subject here
            times[label] = sample.time[rows][m // 2 :: m]
            if sample.entry is not None:
                entries[label] = np.sort(sample.entry[rows])[m // 2 :: m]
            last = rows[is_early[rows]][-1:]
            curve = pd.DataFrame(dict(zip(found._fields[:4], found[:4], strict=True)))
            kept = thin(found.time, found.risk, 1.0 * np.isnan(found.lower), most=_DRAWN_POINTS)
            curves[label] = curve.iloc[kept]
            line: dict[str, Any] = {
                "group": label,
                "n": times[label].size,
                "events": round(np.sum(sample.status[rows[rows < stop]] == 1) / m),
                "all_events": round(np.sum(sample.status[rows] == 1) / m),
                **dict(zip(("observed_risk", "lower", "upper"), found.by_horizon, strict=True)),
                "followed": bool(((last >= stop) | (sample.status[last] > 0)).any()),
            }
            if not sample.competing:
                means = horizon - np.array(found.time_lost)
                line |= dict(zip(("mean", "mean_upper", "mean_lower"), means, strict=True))
            lines.append(line)
        groups = RiskGroups(basis, pd.DataFrame(lines), curves, times, entries)
        test = log_rank(sample, codes)
        return MarkerGroups(variable.label, basis, groups, test, merged)


def _by_cutoffs(
    values: Floats, cutoffs: Sequence[float], sign: float, basis: Basis
) -> _Grouping | None:
    edges = np.array([_edge(cutoff, sign) for cutoff in cutoffs])
    merged = _merged(np.where(np.isnan(values), np.nan, edges.searchsorted(values)), ordered=True)
    if not (kept := [members[-1] for members in merged[:-1]]):
        return None
    codes = np.where(np.isnan(values), -1, edges[kept].searchsorted(values))
    labels = between([cutoffs[k] for k in kept], sign)
    return _Grouping(codes, labels, basis, max(map(len, merged)) > 1)


def _by_level(places: Floats, levels: Sequence[Level], *, ordered: bool) -> _Grouping | None:
    if not 2 <= len(merged := _merged(places, ordered=ordered)) <= MOST_GROUPS:
        return None
    codes = np.full(places.shape, -1)
    for k, members in enumerate(merged):
        codes[np.isin(places, members)] = k
    labels = [" or ".join(levels[k].words for k in members) for members in merged]
    return _Grouping(codes, labels, "categories", max(map(len, merged)) > 1)


def _merged(places: Floats, *, ordered: bool) -> list[list[int]]:
    """Groups of places, each large enough to show in every imputation."""
    size = int(np.nanmax(places)) + 1
    counts = [np.bincount(own[~np.isnan(own)].astype(np.intp), minlength=size) for own in places]
    sizes = np.maximum(np.min(counts, axis=0), np.any(counts, axis=0))
    return merge_small(sizes, FEWEST_IN_A_MEAN, ordered=ordered)


def _edge(cutoff: float, sign: float) -> float:
    """What values must exceed to be in the higher group."""
    return cutoff if sign > 0 else float(np.nextafter(cutoff, -np.inf))


def between(edges: Sequence[float], sign: float) -> list[str]:
    """The labels of the groups that some cut-offs make."""
    texts = [brief(edge, 10) for edge in edges]
    if sign > 0:
        return [f"≤{texts[0]}", *(f">{a} to {b}" for a, b in pairwise(texts)), f">{texts[-1]}"]
    return [f"<{texts[0]}", *(f"{a} to <{b}" for a, b in pairwise(texts)), f"≥{texts[-1]}"]
