"""One imputation for all of an analysis's scores, and fresh ones for its resamples."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeGuard

import numpy as np

from survmark.arrays import Floats
from survmark.data.columns import categories, column_name, missing_rows
from survmark.data.detection_limits import as_ranked
from survmark.data.entry import refuse_entry
from survmark.data.formulas.design import Design
from survmark.data.formulas.expressions import Node
from survmark.data.formulas.tokens import quote
from survmark.data.horizons import parse_horizons
from survmark.data.prediction import Forecast
from survmark.data.resampling import Resampling, Streams
from survmark.data.sample import FEWEST_SUBJECTS, Sample
from survmark.errors import InputError
from survmark.models.fixed import Marker, Risk
from survmark.models.imputation.sampler import Sampler
from survmark.models.imputation.scores import (
    ImputedColumn,
    ImputedEquation,
    ImputedFitter,
    ImputedHeldFixed,
    WithGaps,
)
from survmark.models.imputation.variables import (
    MAX_LEVELS,
    MOST_MISSING,
    Columns,
    Imputed,
    Variable,
    make_variable,
    spelled,
)
from survmark.models.published import AppliedEquation
from survmark.models.regression.bedside.points import Points
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fitted import FittedModel, HeldFixed
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import Model
from survmark.models.score import Predictor, Score, gaps_of, strata_of, time_scale_of
from survmark.options import Impute

FEWEST_IMPUTATIONS = 20
MAX_VARIABLES = 50
MAX_VALUES = 200_000_000
"""Imputations times rows times the columns of all the scores."""


class Refits(NamedTuple):
    """Scores that were fitted to a block of resamples, by name."""

    own: dict[str, Forecast]
    """Their predictions from each resample's own imputation."""
    second: dict[str, Forecast]
    """The same from its second imputation, if it has one."""
    original: dict[str, Forecast]
    """The same from the imputations of the whole sample, in rotation."""


class Imputation:
    """The imputations of a sample that was selected with its gaps.

    Args:
        resampling: The sample and its random streams.
        settings: The caller's.
        scores: All the scores by name.
        complete: The predictors of those that have no gaps.
        groups: Columns of subgroups, which the imputation must know of.

    Attributes:
        predictors: Those of the other scores.
        auxiliary: The columns that inform it beside the scores' own.
        imputed: The m completed data sets.
    """

    def __init__(
        self,
        resampling: Resampling,
        settings: Impute,
        scores: Mapping[str, Score],
        complete: Mapping[str, Predictor],
        groups: Sequence[str] = (),
    ) -> None:
        self.settings, self._sample = settings, resampling.sample
        if (sample := self._sample).entry is not None:
            remedy = "Leave out impute to analyse the complete rows, or use beyond_limit='limit'."
            refuse_entry("Imputation", sample.cohort.entry_name, remedy)
        sources = {
            name: _source(name, score, sample)
            for name, score in scores.items()
            if name not in complete
        }
        designs = [one.design for one in sources.values() if one.design]
        known = [p for p in complete.values() if _has_own_terms(p)]
        few = [c for c in groups if _n_levels(sample, c) <= MAX_LEVELS]
        bare = [column_name(sample.cohort.data, c) for c in (*settings.auxiliary_columns, *few)]
        self.auxiliary = tuple(dict.fromkeys(bare))
        bare += [c for name, one in sources.items() if not one.design for c in scores[name].columns]
        bare += [c for name, p in complete.items() if p not in known for c in scores[name].columns]
        strata = list(filter(None, map(strata_of, scores.values())))
        bare += [name for name in strata if _n_levels(sample, name) <= MAX_LEVELS]
        bare += filter(None, map(time_scale_of, scores.values()))
        bare = list(dict.fromkeys(column_name(sample.cohort.data, name) for name in bare))
        if sample.beyond and not settings.outcome:
            raise InputError(
                "Impute(outcome=False) does not work with beyond_limit='impute'. Use "
                "beyond_limit='limit'."
            )
        variables = _variables(sample, designs, bare)
        self.variables = [variable for variable in variables.values() if variable.rows.size]
        judged = {c for name in sources for c in gaps_of(scores[name], sample)}
        for column in groups if settings.outcome else ():
            _refuse_unmeasured_groups(sample, column, sorted(judged))
        own = {
            name: Columns.of_design(one.design, sample, self.variables)
            for name, one in sources.items()
            if one.design
        }
        terms = Columns.join(
            [
                *own.values(),
                *(Columns.of_values(_terms_of(predictor)) for predictor in known),
                *(Columns.of_variable(variables[name,]) for name in bare),
                *(
                    Columns.of_values(one.score.auxiliary_values(sample, one.design))
                    for one in sources.values()
                    if isinstance(one.score, Model) and one.design
                ),
                *(Columns.of_values(values) for values in _given_as_values(scores, complete)),
            ]
        )
        terms = _with_own_effects(terms, sample, groups)
        terms = Columns.join([terms, _of_clusters(sample, self.variables, [*groups, *strata])])
        lacking = np.logical_or.reduce([variable.lacks() for variable in self.variables])
        self.m = settings.m or max(FEWEST_IMPUTATIONS, int(np.ceil(100 * lacking.mean())))
        _refuse_too_large(self.m, len(sample), len(terms), len(self.variables))
        stratum = categories(sample.cohort.data, strata[0], sample.rows)[0] if strata else None
        ridge = max(getattr(score, "ridge", 0.0) for score in scores.values())
        ends = filter(None, (getattr(one.score, "until", None) for one in sources.values()))
        cuts = sorted(float(parse_horizons(end, sample.cohort.time_unit)[0]) for end in ends)
        self.sampler = Sampler(sample, self.variables, terms, stratum, ridge, cuts)
        streams = resampling.streams("imputation", range(self.m))
        self.imputed = self.sampler.impute(np.ones((self.m, len(sample))), streams, proper=True)
        self.predictors = {
            name: self._predictor(name, one, own.get(name), variables)
            for name, one in sources.items()
        }

    def refit(self, counts: Floats, streams: Sequence[Streams], first: int) -> Refits:
        """Impute once with each of the `streams` for each row of `counts`, and pool the fits.

        `first` is the number of the block's first resample.
        """
        chains = [self.sampler.impute(counts, own) for own in streams]
        fits = {name: one.forecaster(counts, chains) for name, one in self.predictors.items()}
        turn = (first + np.arange(len(counts))) % self.m
        originals: Imputed = {variable: codes[turn] for variable, codes in self.imputed.items()}
        own, second, original = (
            {name: predict(imputed) for name, predict in fits.items()}
            for imputed in (chains[0], chains[-1], originals)
        )
        return Refits(own, second, original)

    def _predictor(
        self,
        name: str,
        source: "_Source",
        columns: Columns | None,
        variables: Mapping[tuple[str, ...], Variable],
    ) -> WithGaps:
        sample, score, how = (
            self._sample,
            source.score,
            {"as_in_practice": not self.settings.outcome},
        )
        if isinstance(source.known, HeldFixed) and columns:
            encoding = source.known.fitted.encoding
            columns = replace(columns, centre=encoding.centre, spread=encoding.spread)
            rows = sample.cohort.data, sample.rows
            inputs = Inputs(np.empty(0), encoding.stratum_of(*rows), encoding.age_of(*rows))
            return ImputedHeldFixed(source.known, sample, inputs, columns, self.imputed, **how)
        if isinstance(source.known, AppliedEquation) and columns:
            return ImputedEquation(source.known, sample, columns, self.imputed, **how)
        if source.known is not None:
            variable = variables[spelled(sample, score.columns)]
            values = source.known.sign * variable.numbers()
            values = 1 - values if isinstance(score, Risk) and score.survival else values
            columns = Columns.of_table(variable, values[None])
            sides = sample.sides(variable.name) * score.takes_limits
            kept = source.known.sign * as_ranked(sample.column(variable.name), sides)
            kept[sides == 0] = np.nan
            return ImputedColumn(source.known, sample, columns, kept, self.imputed, **how)
        assert isinstance(score, Model)
        assert columns is not None
        assert source.design is not None
        columns = columns.standardised(self.imputed, sample.sampling)
        encoding = Encoding(source.design, np.asarray(columns.centre), np.asarray(columns.spread))
        if limited := [variables[c,] for c in score.columns if c in sample.beyond]:
            substitutes = {one.name: one.substitutes(self.imputed[one]) for one in limited}
            encoding = replace(encoding, substitutes=substitutes)
        encoding, stratum = encoding.with_strata(strata_of(score), sample)
        inputs = Inputs(np.empty(0), stratum)
        try:
            return ImputedFitter(score, sample, encoding, inputs, columns, self.imputed, **how)
        except InputError as error:
            raise InputError(f"In an imputed data set, for {name!r}: {error}") from None


def fit_imputed(model: Model, sample: Sample, settings: Impute, seed: int) -> Fitter:
    """One model, on its own imputations."""
    imputation = Imputation(Resampling(sample, seed), settings, {model.name: model}, {})
    fitter = imputation.predictors[model.name]
    assert isinstance(fitter, Fitter)
    return fitter


class _Source(NamedTuple):
    """A score with gaps."""

    score: Score
    design: Design | None
    known: Predictor | None
    """If it is not fitted here, the score on the subjects who have all its columns."""


def _source(name: str, score: Score, sample: Sample) -> _Source:
    if isinstance(score, Points):
        raise InputError(
            f"impute cannot fill the gaps of {name!r}, a points score, which needs every value. "
            "Leave impute out to judge it on the complete rows."
        )
    known = None
    if not isinstance(score, Model):
        if isinstance(score, Risk) and len(score.columns) > 1:
            raise InputError(
                f"impute cannot fill the gaps of {name!r}, a Risk with several horizons, and keep "
                "them in order. Analyse one horizon at a time."
            )
        gaps = [missing_rows(sample.cohort.data, column)[sample.rows] for column in score.columns]
        if (complete := np.flatnonzero(~np.logical_or.reduce(gaps))).size < 2:
            raise InputError(f"{name!r} is known for {complete.size} subjects, too few to impute.")
        known = score.prepare(sample.take(complete))
    if isinstance(known, HeldFixed):
        return _Source(score, known.fitted.encoding.design, known)
    if isinstance(known, AppliedEquation):
        return _Source(score, known.design, known)
    if isinstance(score, Marker | Risk):
        return _Source(score, None, known)
    model = score.model if isinstance(score, FittedModel) else score
    assert isinstance(model, Model)
    model.refuse_imputation(gaps_of(model, sample))
    return _Source(model, model.design(sample), None)


def _variables(
    sample: Sample, designs: Sequence[Design], bare: Sequence[str]
) -> dict[tuple[str, ...], Variable]:
    """One for each factor that reads a gap, and for each `bare` column, by their columns."""
    uses: dict[tuple[str, ...], list[tuple[Design, Node]]] = {}
    for design in designs:
        for factor in dict.fromkeys(node for term in design.formula.factors for node in term):
            if not {*sample.imputed, *sample.beyond}.isdisjoint(
                own := spelled(sample, factor.columns)
            ):
                if len(own) > 1 and not set(own).isdisjoint(sample.beyond):
                    raise InputError(
                        f"beyond_limit='impute' takes one column at a time, but {factor.label} has "
                        "several. Give them terms of their own, or use beyond_limit='limit'."
                    )
                uses.setdefault(own, []).append((design, factor))
    uses |= {(name,): [] for name in bare if (name,) not in uses}
    for name in sample.imputed:
        if len(sharing := [columns for columns in uses if name in columns]) > 1:
            factor = uses[max(sharing, key=len)][0][1]
            raise InputError(
                f"impute cannot keep {factor.label} in step with the other terms of {name!r}. "
                f"Write a product as {quote(name)}:other, and a logarithm of a ratio as two "
                "logarithms; or make the expression a column."
            )
    return {columns: make_variable(sample, columns, own) for columns, own in uses.items()}


def _has_own_terms(predictor: Predictor) -> TypeGuard[Fitter | HeldFixed | AppliedEquation]:
    """Whether it is a regression whose terms were chosen without these outcomes."""
    return isinstance(predictor, HeldFixed | AppliedEquation) or (
        isinstance(predictor, Fitter) and predictor.comparable
    )


def _terms_of(predictor: Fitter | HeldFixed | AppliedEquation) -> Floats:
    return predictor.x if isinstance(predictor, AppliedEquation) else predictor.inputs.x


def _given_as_values(
    scores: Mapping[str, Score], complete: Mapping[str, Predictor]
) -> list[Floats]:
    """The scores that are arrays, and so have no column to tell of them."""
    fixed = (p for name, p in complete.items() if not (scores[name].columns or p.refits))
    return [values for one in fixed if not callable(values := one.apparent.score)]


def _n_levels(sample: Sample, name: str) -> int:
    return len(categories(sample.cohort.data, name, sample.rows)[1])


def _with_own_effects(terms: Columns, sample: Sample, groups: Sequence[str]) -> Columns:
    """With its own effects of the imputed terms for each group that has events for an interval.

    One effect for all would be drawn into every group, even one in which a marker is useless.
    """
    codes = [categories(sample.cohort.data, name, sample.rows)[0] for name in groups]
    members = (own == k for own in codes for k in np.unique(own))
    large = (one for one in members if np.sum(sample.status[one] == 1) >= FEWEST_SUBJECTS)
    return Columns.join([terms, *map(terms.within, large)])


def _of_clusters(sample: Sample, variables: Sequence[Variable], groups: Sequence[str]) -> Columns:
    """Columns through which an imputed value comes to resemble the others in its cluster.

    A few clusters each get an indicator. Many get the mean of the other members' observed values,
    shrunk by one more at the overall mean; but not beside `groups` that are the clusters, whose
    indicators would turn that mean back into the subject's own value.
    """
    if (clusters := sample.clusters) is None:
        return Columns([])
    if len(clusters) <= MAX_LEVELS:
        return Columns.of_values(np.eye(len(clusters))[1:, clusters.codes])
    if any(_n_levels(sample, name) > len(clusters) / 2 for name in groups):
        return Columns([])
    means: list[Floats] = []
    for variable in variables:
        values = variable.working[:, variable.start]
        known = np.asarray(~variable.lacks()[None], np.float64)
        values = (values - (values * known).sum(axis=1, keepdims=True) / known.sum()) * known
        total, count = (clusters.sums(part)[:, clusters.codes] - part for part in (values, known))
        means += list(total / (count + 1))
    return Columns.of_values(means)


def _refuse_unmeasured_groups(sample: Sample, by: str, columns: Sequence[str]) -> None:
    """Values that are all drawn from their outcomes would only echo the other groups' figures."""
    codes, levels = categories(sample.cohort.data, by, sample.rows)
    sizes = np.bincount(codes)
    for name in columns:
        known = np.bincount(codes, ~missing_rows(sample.cohort.data, name)[sample.rows])
        for k in np.flatnonzero((sizes >= FEWEST_SUBJECTS) & (known < (1 - MOST_MISSING) * sizes)):
            raise InputError(
                f"{name!r} is known for only {known[k]:,.0f} of the {sizes[k]:,} subjects whose "
                f"{by!r} is {levels[k]!r}, but a group's own figures need {1 - MOST_MISSING:.0%}. "
                "Leave that group out with where, or judge the scores with gaps as in practice: "
                "Impute(outcome=False)."
            )


def _refuse_too_large(m: int, n: int, n_terms: int, n_variables: int) -> None:
    if n_variables > MAX_VARIABLES:
        raise InputError(
            f"{n_variables} columns have gaps, but impute takes at most {MAX_VARIABLES}. Leave "
            "some out."
        )
    if m * n * n_terms > MAX_VALUES:
        raise InputError(
            f"{m} imputations of {n:,} rows and {n_terms} terms are past the limit of "
            f"{MAX_VALUES:,} values. Give a smaller Impute(m=)."
        )
