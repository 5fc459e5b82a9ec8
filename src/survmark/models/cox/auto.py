"""Cox regression that looks for transforms, curvature and interactions."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, cast

import numpy as np
import pandas as pd

from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.data.formulas.formula import Formula
from survmark.data.prediction import Forecast
from survmark.data.resampling import Resampling
from survmark.data.sample import Sample
from survmark.errors import InputError, check_count, collect_warnings
from survmark.models.cox.model import Cox, CoxFitter, FittedCox
from survmark.models.cox.term_search import EVENTS_PER_COEFFICIENT, Choice, TermSearch
from survmark.models.regression.fit import Summary

MAX_TERMS = 50
WHOLE_MODEL = "(the whole model)"
_KEPT_VALUES = 20_000_000  # over the designs of the choices that resamples have made
_BLOCK_VALUES = 200_000
_MOST_ROWS_TO_PRINT_AGREEMENT = 10_000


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
        check_count("n_resamples", n_resamples, 1, 1_000_000)
        check_count("rng (the seed)", rng, 0, 2**64 - 1)
        fitter = self.bound_to(cohort)
        sample = Sample.select(fitter.sample.cohort, self.model.columns, for_resampling=True)
        with collect_warnings(quiet=True):
            search = cast(AutoCox, self.model).prepare(sample)
            return search.selection(Resampling(sample, rng), n_resamples)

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

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> sm.AutoCox("age + bili + albumin").fit(pbc).formula
    'age + log(bili) + albumin'
    """

    fitted_type = FittedAutoCox
    title = "Cox regression with a search for transforms, curvature and interactions"

    def __post_init__(self) -> None:
        super().__post_init__()
        formula = Formula(self.formula)
        if self.ridge or self.time_varying:
            raise InputError("AutoCox takes no ridge or time_varying. Use Cox on its .formula.")
        if not 0 < len(formula.terms) <= MAX_TERMS:
            raise InputError(
                f"AutoCox has {len(formula.terms)} terms, but takes 1 to {MAX_TERMS}. For many "
                "markers, use Cox with ridge."
            )
        if len(formula.factors[-1]) > 1:
            raise InputError(
                f"The formula has the interaction {formula.terms[-1]}, but AutoCox takes main "
                "effects and looks for interactions itself. Join the terms by +, or use Cox."
            )

    @property
    def name(self) -> str:
        return f"auto: {super().name}"

    def fit(self, cohort: Cohort) -> FittedAutoCox:
        return cast(FittedAutoCox, super().fit(cohort))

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
        self._search = TermSearch(formula, sample, given.hazard)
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
        parts = []
        for choice, members in self._search.run(counts, self._start).items():
            with suppress(InputError):  # a choice that all the rows cannot support has failed
                parts.append((members, self._fitter_of(choice).refit(counts[members])))
        return self.gather(parts, len(counts))

    def fitted(self) -> FittedAutoCox:
        return cast(FittedAutoCox, replace(FittedAutoCox.of(self), model=self._auto))

    def selection(self, resampling: Resampling, n_resamples: int) -> pd.DataFrame:
        """`term, chosen, share`, over the first `n_resamples` bootstrap resamples."""
        size, picks = max(1, _BLOCK_VALUES // len(self.sample)), Counter[str]()
        for first in range(0, n_resamples, size):
            counts = resampling.bootstrap(range(first, min(first + size, n_resamples)))
            with np.errstate(all="ignore"):
                ends = self._search.run(counts, self._start)
            for choice, members in ends.items():
                terms = choice.terms + [WHOLE_MODEL] * (choice == self.choice)
                picks.update(dict.fromkeys(terms, members.size))
        chosen = [*self.choice.terms, WHOLE_MODEL]
        others = sorted(picks.keys() - chosen, key=lambda term: (-picks[term], term))
        terms = [*chosen[:-1], *others, WHOLE_MODEL]
        rows = [(term, term in chosen, picks[term] / n_resamples) for term in terms]
        return pd.DataFrame(rows, columns=["term", "chosen", "share"])

    def _start_cache(self) -> None:
        size = 8 * len(self.sample) * len(Formula(self._auto.formula).terms)
        self._fitter_of = lru_cache(max(1, _KEPT_VALUES // size))(self._make_fitter)

    def _plain(self, choice: Choice) -> Cox:
        return Cox(" + ".join(choice.terms), ties=self._auto.ties, strata=self._auto.strata)

    def _make_fitter(self, choice: Choice) -> CoxFitter:
        with collect_warnings(quiet=True):
            return self._plain(choice).prepare(self.sample)
