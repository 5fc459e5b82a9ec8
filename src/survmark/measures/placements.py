"""Where the cases of every event time stand among their controls, in O(n log n)."""

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.data.prediction import Memo, Prediction
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.newton import maximise
from survmark.kernels.outliers import narrow_gaps
from survmark.kernels.pairs import weight_below
from survmark.measures.outcomes import Controls, Outcomes, Weights


def control_weights(outcomes: Outcomes, controls: Controls) -> Floats:
    """(B, n): those followed to the horizon, and any competing events that count, over G."""
    return outcomes.inverse_censoring * ~outcomes.not_control(controls)


class Placements(Memo):
    """One score under one block of weights. Arrays by time are (B, distinct event times)."""

    def __init__(
        self, block: Weights, prediction: Prediction, controls: Controls, static_time: float | None
    ) -> None:
        super().__init__()
        self._block, self._prediction, self._controls = block, prediction, controls
        self._static_time, sample = static_time, block.sample
        self._sets = sets = sample.case_sets(len(sample))
        self._cases, self.times = np.flatnonzero(sample.status == 1), sample.time[sets.begin]
        self._starts = self._cases.searchsorted(sets.begin)
        # The first dynamic control of each time is the first row past all its events.
        ends = np.r_[0, np.cumsum(sample.status > 0)]
        past = sample.time.searchsorted(self.times, "right")
        self._stops = sets.first + ends[past] - ends[sets.first]
        self._rivals = None
        if sample.competing and controls == "non-cases":
            self._rivals = block.values * block.censoring_curve.inverse * (sample.status > 1)

    @property
    def static_controls(self) -> Floats:
        """(B, n) weights."""
        time = self._static_time
        assert time is not None
        return self.once(
            "static", lambda: control_weights(Outcomes(self._block, time), self._controls)
        )

    @property
    def n_cases(self) -> Floats:
        """(B,) the number of events."""
        counts = self._block.counts
        return np.asarray(self.once("n", lambda: counts.take(self._cases, axis=1).sum(axis=1)))

    @property
    def reached(self) -> Floats:
        """The weight of the cases that have controls, before each time and last."""
        return self._ranked[0]

    @property
    def rank_sums(self) -> Floats:
        """Likewise, their weight times the share of their controls that they outrank."""
        return self._ranked[1]

    def rank_areas(self) -> Floats:
        """By time, the cases' mean rank among their controls."""
        return np.diff(self.rank_sums, axis=1) / np.diff(self.reached, axis=1)

    def pool(self, shares: Floats) -> tuple[Floats, Floats]:
        """Case and control weights that mix the times, taking a share of each one's cases."""
        weights, sets = self._block.values, self._sets
        case = np.zeros((len(shares), weights.shape[1]))
        case[:, self._cases] = shares.repeat(sets.end - sets.begin, axis=1)
        case *= weights
        if self._static_time is not None:
            return case, self.static_controls
        each = shares * np.diff(self.reached, axis=1) / np.maximum(self._ranked[2], 1e-300)
        outlasted = self._stops.searchsorted(np.arange(weights.shape[1]), "right")
        control = weights * _sums_before(each)[:, outlasted]
        if self._rivals is not None:
            control += self._rivals * _sums_from(each * self._uncensored)[:, outlasted]
        return case, control

    @property
    def hazard_weights(self) -> Floats:
        """(B, n): weight times exp(gamma * score), with gamma from a Cox model of the score."""
        return self.once("hazard", self._fit_hazard)

    def cox_areas(self) -> Floats:
        """By time, the AUC when everyone at risk is a case by its `hazard_weights`."""
        hazard, first, stops = self.hazard_weights, self._sets.first, self._stops
        rows = np.arange(hazard.shape[1])
        # Each row meets the controls of the last event time that it reaches.
        own = np.maximum(first.searchsorted(rows, "right") - 1, 0)
        beaten, total = self._against_controls(rows, own)
        pairs = _sums_from(hazard * beaten)
        concordant = pairs[:, first]
        if self._static_time is None:
            concordant = concordant - pairs[:, stops] + self._pairs_among_survivors(hazard)
        return np.asarray(concordant / (_sums_from(hazard)[:, first] * total[:, self._sets.begin]))

    def pair_chances(self, outcomes: Outcomes) -> Floats:
        """By time up to a horizon, the chance of a case times that of a control, to a factor."""
        known = outcomes.inverse_censoring
        gone = _sums_before(known * outcomes.not_control(self._controls))[:, self._stops]
        chance = self._by_time(known.take(self._cases, axis=1))
        return np.asarray(chance * (self._block.total[:, None] - gone))

    @property
    def _ranked(self) -> tuple[Floats, Floats, Floats]:
        def rank_cases() -> tuple[Floats, Floats, Floats]:
            own = np.arange(self.times.size).repeat(self._sets.end - self._sets.begin)
            beaten, total = self._against_controls(self._cases, own)
            weight = self._block.values.take(self._cases, axis=1) * (total > 0)
            ranks = weight * beaten / np.maximum(total, 1e-300)
            reached, sums = (_sums_before(self._by_time(part)) for part in (weight, ranks))
            return reached, sums, total[:, self._starts]

        return self.once("ranked", rank_cases)

    @property
    def _uncensored(self) -> Floats:
        return self._block.censoring_curve.before[:, self._sets.first]

    def _against_controls(self, subjects: Indices, own: Indices) -> tuple[Floats, Floats]:
        """The controls that each subject outranks, and all of them, at its `own` event time."""
        if self._static_time is not None:
            return self._count(self.static_controls, subjects, np.zeros_like(subjects), later=True)
        beaten, total = self._count(self._block.values, subjects, self._stops[own], later=True)
        if self._rivals is not None:
            below, everyone = self._count(self._rivals, subjects, self._stops[own], later=False)
            seen = self._uncensored[:, own]
            return beaten + seen * below, total + seen * everyone
        return beaten, total

    def _pairs_among_survivors(self, hazard: Floats) -> Floats:
        """By time, the concordant pairs whose case outlasts it, summed back from the last row."""
        rows, weights = np.arange(hazard.shape[1]), self._block.values
        below, later = self._count(hazard, rows, rows + 1, later=True)
        as_case, above = self._count(weights, rows, rows, later=True)[0], later - below
        pairs = _sums_from(hazard * as_case + weights * above)[:, self._stops]
        if self._rivals is not None:
            as_case = self._count(self._rivals, rows, rows, later=False)[0]
            change = hazard * as_case - self._rivals * above
            pairs += self._uncensored * _sums_from(change)[:, self._stops]
        return pairs

    def _fit_hazard(self) -> Floats:
        block, score = self._block, self._prediction.score
        finite = np.isfinite(score)
        low = score.min(axis=1, keepdims=True, where=finite, initial=np.inf)
        high = score.max(axis=1, keepdims=True, where=finite, initial=-np.inf)
        x = (score.clip(low, high) - low) / np.where(high > low, high - low, 1.0)
        x -= x.mean(axis=1, keepdims=True)
        x /= np.maximum(x.std(axis=1, keepdims=True), 1e-300)
        likelihood = PartialLikelihood(self._sets, x[:, None], block.counts, block.sample.sampling)
        maximum = maximise(likelihood, np.zeros((max(len(x), len(block.counts)), 1)))
        relative = np.exp(narrow_gaps(maximum.coefficients * x))
        hazard = np.where(block.values > 0, block.values * relative, 0.0)
        # A score that orders the events perfectly has no finite gamma, but its weights settle.
        usable = maximum.converged[:, None] | maximum.diverging
        return np.where(usable, hazard, np.nan)

    def _count(
        self, weights: Floats, subjects: Indices, cuts: Indices, *, later: bool
    ) -> tuple[Floats, Floats]:
        level, _, n_levels = self._prediction.ranking
        return weight_below(level, n_levels, weights, subjects, cuts, later)

    def _by_time(self, of_cases: Floats) -> Floats:
        return np.add.reduceat(of_cases, self._starts, axis=1)


def _sums_before(values: Floats) -> Floats:
    """The sum of the columns before each, and of them all."""
    sums = np.zeros((len(values), values.shape[1] + 1))
    np.cumsum(values, axis=1, out=sums[:, 1:])
    return sums


def _sums_from(values: Floats) -> Floats:
    """The sum from each column on, and a last zero."""
    return _sums_before(values[:, ::-1])[:, ::-1]
