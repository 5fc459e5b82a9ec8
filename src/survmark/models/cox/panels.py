"""Which event times share a panel of `kernels.cox_varying`, and how many nodes each needs."""

from collections.abc import Iterator
from itertools import pairwise
from math import lgamma, log

import numpy as np

from survmark.arrays import Floats
from survmark.kernels.cox_varying import Panel, lagrange_weights
from survmark.models.cox.time_effects import FUNCTIONS, Function, TimeEffects, apply_function

RELATIVE_ERROR = 1e-8  # in any subject's interpolated hazard
_MAX_NODES = 26


class Panelling:
    """Halves each interval until Chebyshev interpolation is accurate for the most extreme subject.

    A panel with no more times than it would need nodes is worked out at those times.
    """

    def __init__(self, effects: TimeEffects, times: Floats, x: Floats) -> None:
        self.effects = effects
        self.extremes = np.maximum(x.max(axis=1), -x.min(axis=1))[effects.columns]
        self.moments, self.place = np.unique(times, return_inverse=True)
        self.factors = effects.factors(self.moments)
        ends = self.moments.searchsorted(effects.cuts, "right")
        self.intervals = list(pairwise(np.unique(np.r_[0, ends, self.moments.size]).tolist()))
        # One function is interpolated on its own scale; a mixture, on time itself.
        self.mixed = len(effects.functions) > 1
        self.scale: Function = "linear" if self.mixed else min(effects.functions, default="linear")
        self.scaled = apply_function(self.scale, self.moments, effects.earliest)

    def __call__(self, coefficients: Floats) -> Iterator[Panel]:
        """Panels that cover the times, fine enough for these coefficients."""
        pull, pending = np.abs(coefficients) * self.extremes, self.intervals.copy()
        while pending:
            low, high = pending.pop()
            count = self._count_nodes(pull, low, high)
            if count <= _MAX_NODES:
                yield self._panel(low, high, count)
                continue
            middle = self.scaled.searchsorted((self.scaled[low] + self.scaled[high - 1]) / 2)
            middle = min(max(middle, low + 1), high - 1)
            pending += [(low, middle), (middle, high)]

    def _count_nodes(self, pull: Floats, low: int, high: int) -> int:
        change = np.abs(self.factors[:, high - 1] - self.factors[:, low])
        if not change.any():
            return 1
        if self.mixed and self.moments[high - 1] > 2 * self.moments[low]:
            return high - low  # too near zero, where log and sqrt are not smooth
        swing = float(pull @ change) / 2 + 1e-9  # a log hazard strays this far from its middle
        fewest = 14 if self.mixed else 3
        swing *= 1.5 if self.mixed else 1.0
        for count in range(fewest, min(high - low, _MAX_NODES + 1)):
            # Chebyshev's bound for exp, with two nodes spare for the information's squared factor.
            degree = count - 2
            bound = degree * log(swing / 2) - lgamma(degree + 1) + swing + swing * swing / 4 / count
            if bound < log(RELATIVE_ERROR / 4):
                return count
        return high - low

    def _panel(self, low: int, high: int, count: int) -> Panel:
        members = np.flatnonzero((low <= self.place) & (self.place < high))
        place = self.place[members]
        if count in (1, high - low):
            weights = (place - low) % count == np.arange(count)[:, None]
            return Panel(members, self.factors[:, low : low + count].copy(), weights.astype(float))
        angles = (np.arange(count) + 0.5) * (np.pi / count)
        start, end = self.scaled[low], self.scaled[high - 1]
        nodes = (start + end) / 2 + (end - start) / 2 * np.cos(angles)
        barycentric = np.sin(angles) * (-1.0) ** np.arange(count)
        factors = self.effects.factors(FUNCTIONS[self.scale].inverse(nodes))
        return Panel(members, factors, lagrange_weights(nodes, barycentric, self.scaled[place]))
