"""Newton's method with step-halving, for a block of concave likelihoods at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from survmark.arrays import Flags, Floats, Indices
from survmark.kernels.compile import kernel

Derivatives: TypeAlias = tuple[Floats, Floats, Floats]
"""Log-likelihoods (B,), gradients (B, p) and information matrices (B, p, p)."""

Objective: TypeAlias = Callable[[Floats, Indices], Derivatives]
"""Takes coefficients, and the members of the block that they belong to."""

MAX_ITERATIONS = 60
# On the Newton decrement. One more step follows, which leaves an error near 1e-7 standard errors.
TOLERANCE = 1e-6
FOR_COEFFICIENTS, FOR_MEASURES = 1e-5, 1e-3
"""The `last_move` of a fit whose coefficients are reported, and of one that a measure reads."""
_SAME_POINT = 1e-7  # moves a standard error by about that share of itself
_SHORT_STEP = 3e-4  # under 1 / sqrt(n), the least that a diverging standardised term moves


@dataclass(frozen=True)
class Maximum:
    """Where each member of the block ended."""

    coefficients: Floats
    loglik: Floats
    converged: Flags
    aliased: Flags
    """(B, p): terms that are constant or that repeat earlier ones. They are held at zero."""
    diverging: Flags
    """(B, p): terms along which the likelihood rises for ever, as under separation."""
    last_trial: tuple[Floats, Derivatives]
    """The coefficients last tried, and the objective there."""

    def derivatives(self, objective: Objective) -> Derivatives:
        """The unpenalised objective at a single fit's maximum, which the last trial often is."""
        tried, derivatives = self.last_trial
        events = np.abs(derivatives[2]).max(initial=0.0)  # roughly
        near = FOR_COEFFICIENTS if events > 10_000 else _SAME_POINT
        if np.allclose(tried, self.coefficients, rtol=0, atol=near):
            return derivatives
        with np.errstate(all="ignore"):
            return objective(self.coefficients, np.arange(1))

    @property
    def regular(self) -> Flags:
        """Whether there is one finite maximum."""
        return np.asarray(self.converged & ~(self.aliased | self.diverging).any(axis=1))


def maximise(
    objective: Objective,
    start: Floats,
    *,
    free: Flags | None = None,
    ridge: Floats | float = 0.0,
    n_iterations: int = MAX_ITERATIONS,
    last_move: float = 0.0,
) -> Maximum:
    """Maximise `objective - sum(ridge * coefficients**2) / 2` from `start`, (B, p).

    Terms that are not `free` keep their starting value. Terms should be on a unit scale.
    A step that moves the linear predictor by less than `last_move` is also the last, which in a
    large sample saves a pass. Given the exact information, the error is near that move's square.
    """
    trial = np.array(start, order="C")
    size, width = trial.shape
    best, loglik, decrement = trial.copy(), np.full(size, -np.inf), np.full(size, np.inf)
    free = np.ones(trial.shape, np.bool_) if free is None else np.array(free, order="C")
    aliased, diverging = np.zeros_like(free), np.zeros_like(free)
    converged = np.zeros(size, np.bool_)
    penalty = np.zeros((size, width)) + ridge
    active = np.arange(size)
    with np.errstate(all="ignore"):
        for iteration in range(n_iterations):
            tried = trial[active]
            value, gradient, information = derivatives = objective(tried, active)
            _advance(
                value, gradient.copy(), information.copy(), active, penalty, iteration == 0,
                last_move, trial, best, loglik, decrement, free, aliased, diverging, converged,
            )  # fmt: skip
            active = active[~converged[active]]
            if not active.size:
                break
    stuck = np.abs(best[active])
    diverging[active] = stuck > 0.25 * stuck.max(axis=1, keepdims=True, initial=0.0)
    return Maximum(best, loglik, converged, aliased, diverging, (tried, derivatives))


@kernel
def _advance(
    value: Floats, gradient: Floats, information: Floats, active: Indices, penalty: Floats,
    first: bool, last_move: float, trial: Floats, best: Floats, loglik: Floats, decrement: Floats,
    free: Flags, aliased: Flags, diverging: Flags, converged: Flags,
) -> None:  # fmt: skip
    """Accept or halve each active member's trial, and set its next one."""
    width = trial.shape[1]
    step, flat = np.empty(width), np.empty(width, np.bool_)
    for k in range(active.size):
        b, reached, steepest = active[k], value[k], 0.0
        for j in range(width):
            steepest = max(steepest, information[k, j, j] * free[b, j])
            reached -= 0.5 * penalty[b, j] * trial[b, j] ** 2
            gradient[k, j] -= penalty[b, j] * trial[b, j]
            information[k, j, j] += penalty[b, j]
        noise = 1e-11 * (1.0 + abs(reached))
        sound = np.isfinite(reached + information[k].sum()) and reached >= loglik[b] - noise
        gain = solve_dropping(information[k], gradient[k], free[b], noise, step, flat)
        # A long step can rise and yet land far past the maximum, where the slope back is steep and
        # the curvature is lost. Under separation the slope never turns back.
        slope, lost = 0.0, False
        for j in range(width):
            moved = trial[b, j] - best[b, j]
            slope += gradient[k, j] * moved
            lost |= gradient[k, j] * moved < -1.0 and (flat[j] or abs(step[j]) > 10 * abs(moved))
        if not sound or (lost and slope < -1.0):
            for j in range(width):
                trial[b, j] = 0.5 * (trial[b, j] + best[b, j])
            continue
        restart = False
        for j in range(width):
            if flat[j] and first:
                restart |= trial[b, j] != 0.0
                aliased[b, j], free[b, j], trial[b, j] = True, False, 0.0
            best[b, j] = trial[b, j]
        if restart:
            continue
        largest = 0.0
        for j in range(width):
            trial[b, j] += step[j]
            largest = max(largest, abs(step[j]))
        loglik[b] = reached
        # Near a true maximum the decrement is squared at each step; towards infinity it only falls
        # by a constant factor. A long step for little gain needs another look to tell which.
        slow = gain > 0.1 * decrement[b]
        short = largest < _SHORT_STEP
        # `steepest` is about the number of events, and gain / steepest the mean squared move.
        # With few events passes are cheap, so the move must be shorter still.
        settled = gain / steepest < min(last_move**2, 3e-10 * steepest) and largest < 0.01
        if (gain < TOLERANCE and (slow or short)) or (settled and not slow):
            for j in range(width):
                best[b, j] = trial[b, j]
                diverging[b, j] = (flat[j] and not first) or (slow and abs(step[j]) > largest / 4)
            converged[b], loglik[b] = True, reached + gain / 2
        decrement[b] = gain


@kernel
def solve_dropping(
    matrix: Floats, vector: Floats, free: Flags, floor: float, solution: Floats, flat: Flags
) -> float:
    """Solve by Cholesky on the `free` terms, dropping those whose pivot is under `floor`.

    Overwrites `matrix`, fills `solution` and `flat`, and returns `vector @ solution`.
    """
    width, quadratic = vector.size, 0.0
    for j in range(width):
        pivot, rest = matrix[j, j], vector[j]
        for k in range(j):
            pivot -= matrix[j, k] ** 2
            rest -= matrix[j, k] * solution[k]
        flat[j] = free[j] and not pivot > floor
        inverse = 1.0 / np.sqrt(pivot) if free[j] and not flat[j] else 0.0
        matrix[j, j], solution[j] = inverse, rest * inverse
        quadratic += solution[j] ** 2
        for i in range(j + 1, width):
            entry = matrix[i, j]
            for k in range(j):
                entry -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = entry * inverse
    for j in range(width - 1, -1, -1):
        for i in range(j + 1, width):
            solution[j] -= matrix[i, j] * solution[i]
        solution[j] *= matrix[j, j]
    return quadratic
