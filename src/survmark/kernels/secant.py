"""Second derivatives from changes in the gradient, for objectives that have no cheap ones."""

import numpy as np

from survmark.arrays import Floats, Indices


class Secant:
    """A block of BFGS estimates of the information, which improve with each point tried.

    Powell's damping keeps them positive where the objective is not concave.
    """

    def __init__(self, information: Floats) -> None:
        """Start from `information`, (B, p, p)."""
        self._information = information.copy()
        self._point, self._gradient = np.full((2, *information.shape[:2]), np.nan)

    def update(self, coefficients: Floats, gradient: Floats, members: Indices) -> Floats:
        """The members' information, given their gradient at a new point."""
        step, change = coefficients - self._point[members], self._gradient[members] - gradient
        information = self._information[members]
        expected = (information * step[:, None]).sum(axis=2)
        predicted, seen = inner(step, expected), inner(step, change)
        trust = np.where(seen < 0.2 * predicted, 0.8 * predicted / (predicted - seen), 1.0)
        change = trust * change + (1 - trust) * expected
        update = change[:, None] * (change / inner(step, change))[..., None]
        update -= expected[:, None] * (expected / predicted)[..., None]
        information += np.where((predicted[..., None] > 0) & np.isfinite(update), update, 0.0)
        self._information[members] = information
        self._point[members], self._gradient[members] = coefficients, gradient
        return information


def inner(left: Floats, right: Floats) -> Floats:
    """(B, 1): the inner product of each pair of rows."""
    return np.asarray((left * right).sum(axis=1, keepdims=True))
