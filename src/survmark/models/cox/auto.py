"""Cox regression that looks for transforms, curvature and interactions.

The search runs on a block of resamples. Those with the same choices so far share a design matrix.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import combinations
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy.special import chdtri

from survmark.arrays import Flags, Floats, Indices
from survmark.data.cohort import Cohort
from survmark.data.formulas.formula import Formula
from survmark.data.prediction import Forecast
from survmark.data.sample import Sample
from survmark.errors import InputError, collect_warnings
from survmark.kernels.cox_residuals import CoxResiduals
from survmark.kernels.newton import maximise
from survmark.kernels.score_tests import score_statistics
from survmark.models.cox.hazard import CauseHazard
from survmark.models.cox.model import Cox, CoxFitter, FittedCox
from survmark.models.regression.encoding import Encoding, interaction_columns, is_continuous
from survmark.models.regression.fit import Summary
from survmark.models.regression.model import Model
from survmark.models.stability import selection_of
from survmark.options import Impute, Seed

MAX_TERMS = 50
_KEPT_VALUES = 20_000_000  # over the designs of the choices that resamples have made
_MOST_ROWS_TO_PRINT_AGREEMENT = 10_000
LEVEL = 0.05
EVENTS_PER_COEFFICIENT = 10
TRANSFORM_MARGIN = 3.84  # on twice the log-likelihood
_TESTED_AT_ONCE = 16  # columns; the information between candidates is not needed


class Step(NamedTuple):
    """A "square" or "spline" of one term, or the "interaction" of two."""

    kind: str
    terms: tuple[int, ...]


@dataclass(frozen=True)
class Choice:
    """Each of the caller's terms, transformed or not, and the steps taken since."""

    forms: tuple[str, ...]
    steps: tuple[Step, ...] = ()

    def factor(self, term: int) -> str:
        """The term as it now stands."""
        form = self.forms[term]
        return _spline(form) if Step("spline", (term,)) in self.steps else form

    def label(self, step: Step) -> str:
        """The step as a term of a formula."""
        if step.kind == "square":
            return f"I({self.forms[step.terms[0]]}^2)"
        return ":".join(map(self.factor, step.terms))

    @property
    def terms(self) -> list[str]:
        """The model's terms, in an order that does not depend on the order of the steps."""
        added = [self.label(step) for step in sorted(self.steps) if step.kind != "spline"]
        return [*map(self.factor, range(len(self.forms))), *added]


class _Group(NamedTuple):
    """Members of the block with the same choice, and their fits."""

    choice: Choice
    members: Indices
    coefficients: Floats
    loglik: Floats
    faults: Floats
    """How many coefficients are aliased or infinite; infinity if the fit did not converge."""

    def where(self, kept: Flags | Indices) -> "_Group":
        choice, members, coefficients, loglik, faults = self
        return _Group(choice, members[kept], coefficients[kept], loglik[kept], faults[kept])

    def beats(self, other: "_Group", margin: float, inflation: Floats) -> Flags:
        """Which members gain `margin` in twice the log-likelihood, with no more `faults`."""
        gains = 2 * (self.loglik - other.loglik) > margin * inflation[self.members]
        return np.asarray(gains & (self.faults <= other.faults) & np.isfinite(self.faults))


def _spline(form: str) -> str:
    return f"rcs({form}, 4)"


class TermSearch:
    """The candidates, fixed from all the rows without the outcome, and the search among them."""

    def __init__(self, formula: Formula, sample: Sample, hazard: CauseHazard) -> None:
        self._sample, self._hazard, self._start = sample, hazard, Choice(formula.terms)
        self._columns: dict[str, Floats] = {}
        self._transforms: dict[int, str] = {}
        self._curvable: list[int] = []
        factors = [factor for (factor,) in formula.factors]
        pairs = list(combinations(range(len(factors)), 2))
        self._pairs = [
            (j, k) for j, k in pairs if not {*factors[j].columns} & {*factors[k].columns}
        ]
        shaped_by_hand = {term for pair in {*pairs} - {*self._pairs} for term in pair}
        for j, factor in enumerate(factors):
            x, forms = self._learn(factor.label), [factor.label]
            if len(x) > 1 or j in shaped_by_hand or not is_continuous(x[0]):
                continue
            if factor.op == "column" and (lowest := sample.column(factor.columns[0]).min()) >= 0:
                self._transforms[j] = f"{'log' if lowest else 'sqrt'}({factor.label})"
                self._learn(self._transforms[j])
                forms.append(self._transforms[j])
            self._curvable.append(j)
            for form in forms:
                self._learn(_spline(form))
        self._leverage = np.empty(len(sample))
        at_zero = CoxResiduals(hazard.likelihood, np.zeros(len(hazard.terms)))
        self._leverage[hazard.order] = at_zero.martingale() ** 2 + 1e-12
        self._design_effect = 1.0
        if clusters := hazard.clusters:
            residuals = at_zero.martingale() * at_zero.sampling
            self._design_effect = clusters.design_effect(residuals, hazard.centred_columns())

    def run(self, counts: Floats, start: Floats) -> dict[Choice, Indices]:
        """The members that end at each choice. `start` suits the formula as given."""
        weights = counts * self._sample.sampling
        # Clusters, weights and a resample's copies of a subject inflate a chi-squared by this much.
        moment = weights * self._leverage
        inflation = self._design_effect * (moment * weights).sum(axis=1) / moment.sum(axis=1)
        room = (counts * (self._sample.status == 1)).sum(axis=1) // EVENTS_PER_COEFFICIENT
        everyone = np.arange(len(counts))
        groups = [self._fit(self._start, everyone, start.repeat(len(counts), axis=0), counts)]
        for term in self._transforms:
            tried = (self._transform(group, term, counts, inflation) for group in groups)
            groups = [part for parts in tried for part in parts if part.members.size]
        ends: dict[Choice, list[Indices]] = {}
        while groups:
            group = groups.pop()
            extended, ended = self._extend(group, counts, inflation, room)
            groups += extended
            if ended.size:
                choice = replace(group.choice, steps=tuple(sorted(group.choice.steps)))
                ends.setdefault(choice, []).append(ended)
        return {choice: np.concatenate(parts) for choice, parts in ends.items()}

    def alternatives(self, choice: Choice) -> dict[str, int]:
        """For each term that the search added or could reshape, how many it was chosen from."""
        n_steps = len(list(self._steps(Choice(choice.forms))))
        counts = {choice.factor(term): 2 for term in self._transforms}
        return counts | {choice.label(step): max(n_steps, 2) for step in choice.steps}

    def _transform(
        self, group: _Group, term: int, counts: Floats, inflation: Floats
    ) -> tuple[_Group, _Group]:
        forms = list(group.choice.forms)
        forms[term] = self._transforms[term]
        other = self._fit(Choice(tuple(forms)), group.members, group.coefficients, counts)
        better = other.beats(group, TRANSFORM_MARGIN, inflation)
        return group.where(~better), other.where(better)

    def _extend(
        self, group: _Group, counts: Floats, inflation: Floats, room: Floats
    ) -> tuple[list[_Group], Indices]:
        """Take each member's best step. Returns those that moved, and those that have ended."""
        choice, members = group.choice, group.members
        steps, spare = list(self._steps(choice)), room[members] - group.coefficients.shape[1]
        if not steps or spare.max() < 1:
            return [], members
        statistic, df = self._test(group, steps, counts)
        statistic /= inflation[members, None]
        critical = chdtri(df, LEVEL / len(steps))
        passes = (statistic > critical) & (df <= spare[:, None])
        # Wilson and Hilferty's normal deviate orders p-values that are too small to hold.
        merit = np.where(passes, (np.cbrt(statistic / df) - 1 + 2 / (9 * df)) * df**0.5, -np.inf)
        extended, moved = [], np.zeros(members.size, np.bool_)
        while (waiting := (merit.max(axis=1) > -np.inf) & ~moved).any():
            best = merit.argmax(axis=1)
            index = best[waiting][0]
            taking = np.flatnonzero(waiting & (best == index))
            before = group.where(taking)
            start = np.pad(before.coefficients, ((0, 0), (0, df[index])))
            larger = replace(choice, steps=(*choice.steps, steps[index]))
            after = self._fit(larger, before.members, start, counts)
            # One outlier can make a score statistic huge, so the likelihood ratio must agree.
            moved[taking] = after.beats(before, critical[index], inflation)
            merit[taking, index] = -np.inf
            if moved[taking].any():
                extended.append(after.where(moved[taking]))
        return extended, members[~moved]

    def _steps(self, choice: Choice) -> Iterator[Step]:
        curved = {step.terms[0] for step in choice.steps if len(step.terms) == 1}
        paired = {term for step in choice.steps for term in step.terms}
        yield from (Step("square", (j,)) for j in self._curvable if j not in curved)
        yield from (Step("spline", (j,)) for j in self._curvable if j not in paired)
        taken = {step.terms for step in choice.steps}
        yield from (Step("interaction", pair) for pair in self._pairs if pair not in taken)

    def _test(self, group: _Group, steps: list[Step], counts: Floats) -> tuple[Floats, Indices]:
        """Each member's score statistic for each step, and the steps' degrees of freedom."""
        likelihood = self._hazard.weighted_by(counts[group.members])
        x, everyone = self._design(group.choice), np.arange(group.members.size)
        statistics, sizes, blocks = [], [], [x]
        for step in steps:
            blocks.append(self._added(group.choice, step))
            sizes.append(len(blocks[-1]))
            bounds = np.cumsum([len(block) for block in blocks])
            if bounds[-1] - len(x) >= max(_TESTED_AT_ONCE, len(x)) or step == steps[-1]:
                at = np.pad(group.coefficients, ((0, 0), (0, bounds[-1] - len(x))))
                wide = replace(likelihood, x=np.concatenate(blocks)[None])
                statistics.append(score_statistics(*wide(at, everyone)[1:], bounds))
                blocks = [x]
        return np.hstack(statistics), np.array(sizes)

    def _fit(self, choice: Choice, members: Indices, start: Floats, counts: Floats) -> _Group:
        likelihood = self._hazard.weighted_by(counts[members])
        maximum = maximise(replace(likelihood, x=self._design(choice)[None]), start)
        undefined = (maximum.aliased | maximum.diverging).sum(axis=1)
        faults = np.where(maximum.converged, undefined, np.inf)
        return _Group(choice, members, maximum.coefficients, maximum.loglik, faults)

    def _design(self, choice: Choice) -> Floats:
        """Columns that span the choice's formula, with each step's at the end."""
        added = [self._added(choice, step) for step in choice.steps]
        return np.concatenate([*(self._columns[form] for form in choice.forms), *added])

    def _added(self, choice: Choice, step: Step) -> Floats:
        form = choice.forms[step.terms[0]]
        if step.kind == "square":
            return self._columns[form] ** 2 - 1
        if step.kind == "spline":
            return self._columns[_spline(form)][1:]
        left, right = (self._columns[choice.factor(term)] for term in step.terms)
        return interaction_columns(left, right)

    def _learn(self, factor: str) -> Floats:
        x = Encoding.learn(Formula(factor), self._sample)[1].x
        self._columns[factor] = np.ascontiguousarray(x[:, self._hazard.order])
        return x


class FittedAutoCox(FittedCox):
    """The `FittedCox` that `AutoCox` chose. Its intervals and p-values allow for the search.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> fitted = sm.AutoCox("age + bili").fit(pbc)
    >>> fitted.table()["term"].tolist()
    ['age', 'log(bili)']
    """

    @property
    def formula(self) -> str:
        """The chosen terms, as a formula for `Cox`."""
        return self.encoding.design.formula.text

    def selection(
        self, n_resamples: int = 200, rng: int = 1, cohort: Cohort | None = None
    ) -> pd.DataFrame:
        """How often the search picks each term in bootstrap resamples.

        Parameters
        ----------
        n_resamples : int, default 200
            The number of resamples.
        rng : int, default 1
            The seed.
        cohort : Cohort, optional
            The cohort that it was fitted on, which a loaded model needs.

        Returns
        -------
        DataFrame
            `term, chosen, share`. The last row gives the share that pick exactly this model.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> fitted = sm.AutoCox("age + bili").fit(pbc)
        >>> fitted.selection(n_resamples=20).query("chosen")["term"].tolist()
        ['age', 'log(bili)', '(the whole model)']
        """
        fitter = self.bound_to(cohort)
        sample = Sample.select(fitter.sample.cohort, self.model.columns, for_resampling=True)
        with collect_warnings(quiet=True):
            search = cast(AutoCox, self.model).prepare(sample)
        return selection_of(search, n_resamples, rng)

    def __repr__(self) -> str:
        lines = [f"Chosen: {self.formula}", "Intervals and p-values allow for the search."]
        room = self.origin.n_events // EVENTS_PER_COEFFICIENT
        if room <= self.encoding.spread.size:
            lines.append(f"There are too few events for more than {room} coefficients.")
        if self.fitter is None or self.origin.n_subjects > _MOST_ROWS_TO_PRINT_AGREEMENT:
            lines.append(".selection() gives how often resamples agree.")
        else:
            shares = self.selection().query("chosen or share >= 0.05")
            lines.append("Share of 200 resamples that pick each term:")
            lines.append(shares.to_string(index=False, float_format="{:.0%}".format))
        return "\n".join([super().__repr__(), "", *lines])


@dataclass(frozen=True)
class AutoCox(Cox):
    """Cox regression with a search for the form of the terms, redone in every resample and fold.

    No term is dropped. First, each column that is never negative is replaced by its logarithm
    (its square root if it has zeros) if that raises twice the log-likelihood by 3.84. Then the
    best of the squares, four-knot splines and pairwise interactions is added, one at a time, while
    its score and likelihood-ratio tests both have p < 0.05 / (the number of candidates) and ten
    events remain for each coefficient. Under competing risks the search is on the event's hazard.

    Parameters
    ----------
    formula : str
        At most 50 main effects, such as `"age + bili + sex"`.
    ties : {"efron", "breslow"}, default "efron"
        As for `Cox`.
    strata : str, optional
        As for `Cox`.
    ridge : float, default 0
        Must stay 0. For a penalty, give the chosen `.formula` to `Cox`.
    time_varying : None
        Must stay None, likewise.
    until : float or str, optional
        As for `Cox`.
    time_scale : None
        Must stay None. For the age scale, give the chosen `.formula` to `Cox`.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> sm.AutoCox("age + bili + albumin").fit(pbc).formula
    'age + log(bili) + albumin'
    """

    fitted_type = FittedAutoCox
    takes_entry = True
    title = "Cox regression with a search for transforms, curvature and interactions"

    def __post_init__(self) -> None:
        super().__post_init__()
        formula = Formula(self.formula)
        if self.ridge or self.time_varying or self.time_scale is not None:
            raise InputError(
                "AutoCox takes no ridge or time_varying, and no time_scale. Use Cox on its "
                ".formula."
            )
        if not 0 < len(formula.terms) <= MAX_TERMS:
            raise InputError(
                f"AutoCox has {len(formula.terms)} terms, but takes 1 to {MAX_TERMS}. For many "
                "markers, use LassoCox."
            )
        if len(formula.factors[-1]) > 1:
            raise InputError(
                f"The formula has the interaction {formula.terms[-1]}, but AutoCox takes main "
                "effects and looks for interactions itself. Join the terms by +, or use Cox."
            )

    @property
    def name(self) -> str:
        return f"auto: {super().name}"

    def fit(
        self, cohort: Cohort, *, impute: bool | Impute = False, rng: Seed = None
    ) -> FittedAutoCox:
        return cast(FittedAutoCox, super().fit(cohort, impute=impute, rng=rng))

    def refuse_imputation(self, columns: Sequence[str]) -> None:
        Model.refuse_imputation(self, columns)

    def prepare(self, sample: Sample) -> "AutoCoxFitter":
        return AutoCoxFitter(self, sample)


class AutoCoxFitter(CoxFitter):
    """The Cox fitter of the chosen formula, except that `refit` searches again."""

    comparable = False

    def __init__(self, model: AutoCox, sample: Sample) -> None:
        self._auto, self.sample = model, sample
        formula = Formula(model.formula)
        self._start_cache()
        given = self._fitter_of(Choice(formula.terms))
        self._search = TermSearch(formula, given.sample, given.hazard)
        self._start = given.event_fit.coefficients
        (self.choice,) = self._search.run(sample.ones(), self._start)
        super().__init__(self._plain(self.choice), sample)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_fitter_of"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_cache()

    def summarise(self) -> Summary:
        summary, design = super().summarise(), self.encoding.design
        tries = np.ones(len(summary.terms), int)  # competing causes played no part in the search
        for term, count in self._search.alternatives(self.choice).items():
            tries[design.terms[design.formula.term_of(Formula(term).factors[0]) or term]] = count
        return replace(summary, alternatives=tuple(tries.tolist()))

    def refit(self, counts: Floats) -> Forecast:
        parts, chosen = [], [dict[str, int]()] * len(counts)
        for choice, members in self._search.run(counts, self._start).items():
            for member in members:
                chosen[member] = dict.fromkeys(choice.terms, 0)
            with suppress(InputError):  # a choice that all the rows cannot support has failed
                parts.append((members, self._fitter_of(choice).refit(counts[members])))
        forecast = self.gather(parts, len(counts))
        forecast.chosen = partial(list, chosen)
        return forecast

    @property
    def chosen(self) -> dict[str, int]:
        return dict.fromkeys(self.choice.terms, 0)

    @property
    def given(self) -> AutoCox:
        return self._auto

    def _start_cache(self) -> None:
        size = 8 * len(self.sample) * len(Formula(self._auto.formula).terms)
        self._fitter_of = lru_cache(max(1, _KEPT_VALUES // size))(self._make_fitter)

    def _plain(self, choice: Choice) -> Cox:
        auto = self._auto
        return Cox(" + ".join(choice.terms), ties=auto.ties, strata=auto.strata, until=auto.until)

    def _make_fitter(self, choice: Choice) -> CoxFitter:
        with collect_warnings(quiet=True):
            return self._plain(choice).prepare(self.sample)
