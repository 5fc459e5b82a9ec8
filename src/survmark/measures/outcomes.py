"""Who is a case at a horizon, and who a control: every way round censoring, for every measure."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.data.entry import refuse_entry
from survmark.data.life_table import EntryTable
from survmark.data.prediction import Memo, Prediction
from survmark.data.sample import Sample
from survmark.kernels.kaplan_meier import conditional_risk, neighbour_windows, window_cases
from survmark.kernels.linear import row_dots
from survmark.kernels.ranking import look_up, mid_ranks, subject_mid_ranks, tally, tally_both
from survmark.measures.censoring import CensoringCurve, CensoringModel, CoxCensoring
from survmark.measures.completion import complete
from survmark.measures.prognostic_index import PrognosticIndex, prognostic_index

Controls: TypeAlias = Literal["non-cases", "event-free"]
CONTROLS = ("non-cases", "event-free")
Method: TypeAlias = Literal["completed", "conditional", "nne", "km", "ipcw"]
"""What is made of a subject who is censored before the horizon.

- `completed`: its risk among those still followed who are like it in an index of all the scores.
- `conditional` (Li, Greene and Hu 2018): the same, among those who are like it in one score.
- `nne` (Heagerty, Lumley and Pepe 2000): everyone has the Kaplan-Meier risk of its neighbours.
- `km` (same paper): each group, such as those above a cut-off, has its own Kaplan-Meier risk.
- `ipcw` (Blanche, Dartigues and Jacqmin-Gadda 2013): known outcomes alone, weighted by 1 / G.

Under late entry, `completed` also counts those who had an event before they could enter, `ipcw`
takes its weights from the life table, and the others are refused.
"""
GroupMethod: TypeAlias = Literal["completed", "km"]
"""The methods that give the observed risk of any group of subjects."""
METHODS = ("completed", "conditional", "nne", "km", "ipcw")


def default_span(method: str, n_subjects: int | Floats) -> float | Floats:
    """The half-width of a method's window, as a share of the subjects."""
    return (0.125 if method == "completed" else 0.25) * np.maximum(n_subjects, 1) ** -0.2


class Weights(Memo):
    """How often each subject counts in each evaluation of a block.

    Args:
        sample: The subjects.
        counts: (B, n) whole numbers.
        size: The number of subjects that a row stands for (or each row), which sets default spans.
        censoring_model: Gives inverse-censoring weights in place of the Kaplan-Meier curve.
    """

    def __init__(
        self,
        sample: Sample,
        counts: Floats,
        size: int | Floats,
        censoring_model: CensoringModel | None = None,
    ) -> None:
        super().__init__()
        self.sample, self.counts, self.size = sample, counts, size
        self.values = counts * sample.sampling if sample.weighted else counts
        self._censoring_model = censoring_model

    @property
    def censoring_curve(self) -> CensoringCurve:
        """The marginal censoring curve, without late entry."""
        assert self.sample.entry is None, "a measure that takes late entry asks `observation`"
        return self.once("curve", lambda: CensoringCurve(self.sample, self.values))

    @property
    def entry_table(self) -> EntryTable:
        """What takes its place under late entry."""
        return self.once("entry", lambda: EntryTable(self.sample, self.values))

    @property
    def observation(self) -> CensoringCurve | EntryTable:
        """Either of the two: the chance of being under observation at each event."""
        return self.censoring_curve if self.sample.entry is None else self.entry_table

    @property
    def censoring(self) -> CensoringCurve | CoxCensoring:
        """The source of inverse-censoring weights."""
        if (model := self._censoring_model) is None:
            return self.censoring_curve
        return self.once("model", lambda: CoxCensoring(model, self.counts))

    @property
    def total(self) -> Floats:
        """(B,) the weight of each row."""
        return self.once("total", lambda: np.asarray(self.values.sum(axis=1)))


class Outcomes(Memo):
    """A block of weights seen from one horizon. Measures share work through `once`.

    Args:
        block: The subjects and their weights.
        horizon: The time by which a case has the event.
        scores: The predictions given which outcomes are `completed`.
    """

    def __init__(
        self, block: Weights, horizon: float, scores: Sequence[Prediction] | None = None
    ) -> None:
        super().__init__()
        self.block, self.horizon, self._scores = block, horizon, scores
        self.sample, self.weights = block.sample, block.values
        self.stop = self.sample.stop(horizon)
        """Rows from here on are event-free at the horizon, though they may enter after it."""
        self.is_case: Flags = self.sample.status == 1
        self.is_case[self.stop :] = False

    @property
    def censored(self) -> Flags:
        """Whose follow-up ends without any event, at whatever time."""
        return self.block.once("censored", lambda: np.equal(self.sample.status, 0))

    def not_control(self, controls: Controls) -> Flags:
        """Whose event keeps them from being a control. It is `is_case` where the two agree."""
        if controls == "non-cases" or not self.sample.competing:
            return self.is_case
        return (self.sample.status > 0) & (np.arange(len(self.sample)) < self.stop)

    @property
    def inverse_censoring(self) -> Floats:
        """(B, n): weight / G where the outcome at the horizon is known, else 0."""
        return self.once("inverse", self._inverse_censoring)

    @property
    def reached(self) -> Flags:
        """(B,) whether follow-up settles the risk: someone reaches the horizon, or none is lost."""
        followed = self.weights[:, self.sample.followed(self.horizon)].any(axis=1)
        return np.asarray(followed | (self.horizon == np.inf) | ~self._loses_anyone)

    @property
    def marginal(self) -> Method:
        """The method whose totals are the Kaplan-Meier or Aalen-Johansen risk."""
        return "km" if self.sample.entry is None else "ipcw"

    def population(self, method: Method) -> Floats:
        """(B, n): how many of those who started at time zero each subject stands for.

        Late entrants are survivors, so an average over the subjects needs these weights.
        """
        if self.sample.entry is None:
            return self.weights
        return self.once(("population", method), lambda: np.add(*self.weigh(method)))

    def weigh(
        self,
        method: Method,
        controls: Controls = "non-cases",
        score: Prediction | None = None,
        span: float | None = None,
    ) -> tuple[Floats, Floats]:
        """How much each subject counts as a case and as a control, each (B, n).

        `conditional`, `nne` and `km` need the `score` that is being judged.
        """
        own = None if method in ("completed", "ipcw") else score
        if self.sample.entry is not None and method != "ipcw":
            return self._with_the_unseen(method, controls, span)

        def weigh() -> tuple[Floats, Floats]:
            weights = self.inverse_censoring if method == "ipcw" else self.weights
            case = weights * self._probability(method, self.is_case, own, span)
            if (excluded := self.not_control(controls)) is self.is_case:
                return case, weights - case
            return case, weights * (1.0 - self._probability(method, excluded, own, span))

        return self.once((method, controls, own, span), weigh)

    def in_groups(
        self, method: Method, group: Indices, n_groups: int, controls: Controls = "non-cases"
    ) -> tuple[Floats, Floats]:
        """The cases and the controls in each group, (B, n_groups)."""
        if method != "km" or self.sample.entry is not None:
            return tally_both(group, *self.weigh(method, controls), n_groups)
        cases, everyone = self._in_windows(group, group + 1, n_groups, self.is_case)
        if (excluded := self.not_control(controls)) is self.is_case:
            return cases, everyone - cases
        return cases, everyone - self._in_windows(group, group + 1, n_groups, excluded)[0]

    def in_tails(self, method: Method, level: Indices, n_levels: int) -> tuple[Floats, Floats]:
        """The cases and the non-cases at or above each level, (B, n_levels)."""
        if method == "km" and self.sample.entry is None:
            lowest = np.zeros((1, level.shape[1]), np.intp)
            cases, everyone = self._in_windows(lowest, level + 1, n_levels, self.is_case)
            return cases, everyone - cases
        cases, others = (
            np.cumsum(part[:, ::-1], axis=1)[:, ::-1]
            for part in self.in_groups(method, level, n_levels)
        )
        return cases, others

    def totals(self, method: Method, controls: Controls = "non-cases") -> tuple[Floats, Floats]:
        """(B,) all the cases, and all the controls."""

        def add_up() -> tuple[Floats, Floats]:
            if method == "km" and self.sample.entry is None:
                everyone = np.zeros((1, len(self.sample)), np.intp)
                cases, others = self.in_groups(method, everyone, 1, controls)
            else:
                cases, others = self.weigh(method, controls)
            return cases.sum(axis=1), others.sum(axis=1)

        return self.once(("totals", method, controls), add_up)

    def observed_risk(self, method: Method | None = None) -> Floats:
        """(B,) everyone's risk; by default, Kaplan and Meier's or Aalen and Johansen's."""
        return np.asarray(self.totals(method or self.marginal)[0] / self.block.total)

    def influence(self, gradient: Floats, *, direct: Floats) -> Floats:
        """The influence of inverse-censoring estimates, (K, n).

        `gradient` holds their derivatives in the log of each `inverse_censoring` weight, and
        `direct` their derivatives in the log of each subject's weight with G held fixed.
        """
        if self.sample.entry is None:
            through_censoring = self.block.censoring.influence(gradient, self.stop)
        else:
            through_censoring = self.block.entry_table.influence(gradient, self.horizon)
        # The n - 1 of a sample variance, as timeROC and riskRegression have it.
        size = np.reshape(self.block.size, (-1, 1))
        correction = np.sqrt(size / (size - 1.0))
        return np.asarray((direct + through_censoring) * correction)

    def _with_the_unseen(
        self, method: Method, controls: Controls, span: float | None
    ) -> tuple[Floats, Floats]:
        sample, scores = self.sample, self._scores
        if method != "completed":
            remedy = "Leave method out: the default, 'completed', allows for it."
            refuse_entry(f"The method {method!r}", sample.cohort.entry_name, remedy)
        if span is not None:
            remedy = "The completed outcomes then have no window: leave span out."
            refuse_entry("span", sample.cohort.entry_name, remedy)
        assert scores is not None, "outcomes are completed given the scores of the analysis"
        case, competing, free = self.once(
            "unseen", lambda: complete(sample, self.block.counts, self.horizon, scores)
        )
        return case, free if self.not_control(controls) is not self.is_case else free + competing

    def _inverse_censoring(self) -> Floats:
        if self.sample.entry is not None:
            return self.block.entry_table.known_at(self.horizon)
        early, late = self.block.censoring.until(self.stop)
        known = self.weights[:, : self.stop] * ~self.censored[: self.stop]
        result, floor = np.empty_like(self.weights), np.finfo(float).tiny  # G is 0 only if w is
        np.divide(known, np.maximum(early, floor), out=result[:, : self.stop])
        np.divide(self.weights[:, self.stop :], np.maximum(late, floor), out=result[:, self.stop :])
        return result

    @property
    def _loses_anyone(self) -> Flags:
        """(B,) whether anyone is censored before the horizon."""

        def find() -> Flags:
            lost = np.zeros((1, len(self.sample)))
            lost[0, : self.stop] = self.censored[: self.stop]
            return row_dots(self.weights, lost) > 0

        return self.once("loses", find)

    @property
    def _index(self) -> PrognosticIndex:
        scores = self._scores
        assert scores is not None, "outcomes are completed given the scores of the analysis"

        def fit() -> PrognosticIndex:
            sets = self.sample.case_sets(self.stop)
            return prognostic_index(scores, sets, self.weights, self.block)

        return self.once("index", fit)

    def _probability(
        self, method: Method, hit: Flags, score: Prediction | None, span: float | None
    ) -> Floats | Flags:
        """Each subject's probability of a `hit` event by the horizon."""
        if method == "ipcw" or (method == "completed" and not self._loses_anyone.any()):
            return hit
        width = span or default_span(method, self.block.size)
        if score is None:
            return self._given(hit, *self._index, width)
        if method == "conditional":
            mid_rank = subject_mid_ranks(score.ranking, self.weights)
            return self._given(hit, mid_rank, np.empty((0, 0)), width)
        level, _, n_levels = score.ranking
        mass = tally(level, self.weights, n_levels)
        if method == "km":
            # Window k is everyone from level k up; differences give each level's own cases.
            above, _ = self._in_windows(np.zeros_like(level), level + 1, n_levels, hit)
            return look_up(_share(-np.diff(above, append=0.0), mass), level)
        widths = np.full(len(mass), width, float)
        own, low, high, count = neighbour_windows(level, mass, mid_ranks(mass), widths)
        return look_up(_share(*self._in_windows(low, high, count, hit)), own)

    def _given(
        self, hit: Flags, mid_rank: Floats, relative_hazard: Floats, span: float | Floats
    ) -> Floats:
        return conditional_risk(
            self.sample.time, self.censored, hit, self.stop, self.weights, mid_rank,
            np.full(len(mid_rank), span, float), relative_hazard,
        )  # fmt: skip

    def _in_windows(
        self, low: Indices, high: Indices, n_windows: int, hit: Flags
    ) -> tuple[Floats, Floats]:
        """Kaplan-Meier's `hit` events, and the whole weight, in overlapping groups.

        Subject i is in the groups from `low[:, i]` to `high[:, i]`.
        """
        return window_cases(self.censored, hit, self.stop, self.weights, low, high, n_windows)


def _share(part: Floats, whole: Floats) -> Floats:
    """`part / whole`, and 0 where there is nobody."""
    return np.asarray(part / (whole + (whole == 0)))
