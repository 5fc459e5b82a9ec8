"""Harrell's and Uno's concordance."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.data.prediction import Prediction
from survmark.data.sample import Sample
from survmark.errors import check_choice
from survmark.findings.measures import Description
from survmark.kernels.linear import row_dots
from survmark.kernels.pairs import weight_below
from survmark.measures.measure import Measure, Quantity, described
from survmark.measures.outcomes import Outcomes

ConcordanceMethod: TypeAlias = Literal["harrell", "uno"]
_HARRELL = (
    "Harrell FE, Califf RM, Pryor DB, Lee KL, Rosati RA. Evaluating the yield of medical tests. "
    "JAMA 1982;247:2543-6."
)
_UNO = (
    "Uno H, Cai T, Pencina MJ, D'Agostino RB, Wei LJ. On the C-statistics for evaluating overall "
    "adequacy of risk prediction procedures with censored survival data. Stat Med "
    "2011;30:1105-17."
)


@dataclass(frozen=True)
class Concordance(Measure):
    """The share of comparable pairs in which the earlier event has the higher score.

    A pair is an event by the horizon and a subject who outlasts it, or who had a competing event
    before it (Wolbers et al. 2014). Harrell's C (1982) counts pairs equally; Uno's (2011) divides
    each by the chance that censoring left it comparable. Under late entry, the one who outlasts
    the event must have entered before it.
    """

    methods: tuple[ConcordanceMethod, ...] = ("harrell", "uno")
    last: float = 0.0
    """The analysis's last horizon. Pairs are counted up to it once, for the earlier ones too."""
    takes_entry = True
    descriptions = described(
        "concordance",
        c_harrell=Description("Harrell's C", "higher", sources=(_HARRELL,)),
        c_uno=Description("Uno's C", "higher", sources=(_UNO,), headline=False),
    )

    def __post_init__(self) -> None:
        for method in self.methods:
            check_choice("method", method, ("harrell", "uno"))

    def quantities(self) -> list[Quantity]:
        return [Quantity(f"c_{method}", method, "logit", 0.5) for method in self.methods]

    def compute(self, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats:
        pairs = _Pairs(outcomes, predictions[0], self.last)
        return np.stack([pairs.concordance(method) for method in self.methods], axis=1)

    def evidence(self, sample: Sample, horizon: float) -> dict[str, Floats]:
        return {"events by": super().evidence(sample, horizon)["events by"]}

    @property
    def has_influence(self) -> bool:
        return True

    def influence(self, outcomes: Outcomes, prediction: Prediction) -> Floats:
        pairs = _Pairs(outcomes, prediction, self.last)
        return np.stack([pairs.influence(method) for method in self.methods])


class _Pairs:
    """The comparable pairs of one block, counted from the side of the case."""

    def __init__(self, outcomes: Outcomes, prediction: Prediction, last: float) -> None:
        self.outcomes, self.ranking = outcomes, prediction.ranking
        self.cases = outcomes.once("cases", lambda: np.flatnonzero(outcomes.is_case))
        stop = max(outcomes.stop, outcomes.sample.stop(last) * prediction.is_steady)
        memo = outcomes.block if prediction.is_steady else outcomes
        cases, cuts = memo.once(("cuts", stop), lambda: cases_and_cuts(outcomes.sample, stop))
        counted = memo.once((prediction.forecast, stop), lambda: self._outlasting(cases, cuts))
        self.cuts, self.later = cuts[: self.cases.size], [c[:, : self.cases.size] for c in counted]

    def concordance(self, method: str) -> Floats:
        concordant, comparable = self._by_case(method)
        weight = self.outcomes.weights.take(self.cases, axis=1)
        return row_dots(weight, concordant) / row_dots(weight, comparable)

    def influence(self, method: str) -> Floats:
        """The infinitesimal jackknife with G held fixed, as in R's `concordance`."""
        weight, inverse = self.outcomes.weights[0], self._inverse(method)
        concordant, comparable = (part[0] for part in self._by_case(method))
        pairs = weight[self.cases] @ comparable
        estimate = weight[self.cases] @ concordant / pairs
        case_weight = self.outcomes.weights * self.outcomes.is_case
        rows = np.arange(weight.size)
        # A row outlasts the cases before it, but a case does not outlast those tied with it.
        cuts = rows.copy()
        cuts[self.cases] = np.maximum.accumulate(self.cases * (np.diff(self.cuts, prepend=0) > 0))
        below, total = self._count(case_weight * inverse**2, rows, cuts, later=False)
        slope = (total - below - estimate * total)[0]
        if (sample := self.outcomes.sample).entry is not None:  # less the cases before its entry
            order = np.argsort(sample.entry, kind="stable")
            missed = sample.time.searchsorted(sample.entry[order], "right")
            missed *= sample.entry[order] > 0
            below, total = self._count(case_weight * inverse**2, order, missed, later=False)
            slope[order] -= (total - below - estimate * total)[0]
        slope[self.cases] += concordant - estimate * comparable
        if (rivals := np.flatnonzero(self.outcomes.sample.status > 1)).size:
            below, total = self._count(case_weight * inverse, rivals, rivals, later=True)
            slope += np.bincount(rivals, (total - below - estimate * total)[0], rows.size) * (
                np.ravel(inverse)
            )
        return np.asarray(weight * slope / pairs)

    def _outlasting(self, cases: Indices, cuts: Indices) -> tuple[Floats, Floats]:
        """The weight of those who outlast each case and rank below it, and of them all."""
        sample, weights = self.outcomes.sample, self.outcomes.weights
        below, total = self._count(weights, cases, cuts, later=True)
        if sample.entry is None:
            return below, total
        order = np.argsort(sample.entry, kind="stable")
        entries = np.where(sample.entry > 0, sample.entry, -1.0)[order]
        level, _, n_levels = self.ranking
        absent_below, absent = weight_below(
            level.take(order, axis=1), n_levels, weights.take(order, axis=1),
            np.argsort(order)[cases], entries.searchsorted(sample.time[cases]), True,
        )  # fmt: skip
        has_partner = total - absent > 1e-12 * total
        return (below - absent_below) * has_partner, (total - absent) * has_partner

    def _by_case(self, method: str) -> tuple[Floats, Floats]:
        """The concordant and the comparable weight of each case's partners."""
        inverse = self._inverse(method)
        own = inverse.take(self.cases, axis=1) if method == "uno" else inverse
        concordant, comparable = (part * own**2 for part in self.later)
        if self.outcomes.sample.competing:
            rivals = self.outcomes.weights * inverse * (self.outcomes.sample.status > 1)
            below, total = self._count(rivals, self.cases, self.cases, later=False)
            return concordant + below * own, comparable + total * own
        return concordant, comparable

    def _inverse(self, method: str) -> Floats:
        """1 / G(V-) for Uno, and ones for Harrell."""
        if method == "harrell":
            return np.ones((1, 1))
        return self.outcomes.block.observation.inverse

    def _count(
        self, weights: Floats, subjects: Indices, cuts: Indices, *, later: bool
    ) -> tuple[Floats, Floats]:
        level, _, n_levels = self.ranking
        return weight_below(level, n_levels, weights, subjects, cuts, later)


def cases_and_cuts(sample: Sample, stop: int) -> tuple[Indices, Indices]:
    """The cases in the rows before `stop`, and for each the first row past those tied with it."""
    cases = np.flatnonzero(sample.status[:stop] == 1)
    time = sample.time[cases]
    last_of_time = np.append(time[1:] != time[:-1], True)[: cases.size]
    cuts = np.where(last_of_time, cases + 1, len(sample))
    return cases, np.minimum.accumulate(cuts[::-1])[::-1].copy()
