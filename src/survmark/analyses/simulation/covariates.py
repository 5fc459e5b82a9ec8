"""Simulated covariates, and arithmetic on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from survmark.arrays import Floats
from survmark.data.formulas.design import Design
from survmark.data.formulas.formula import Formula
from survmark.errors import InputError, check_choice, check_fraction

Correlation: TypeAlias = float | Mapping[tuple[str, str], float] | ArrayLike
MAX_COVARIATES = 100


@lru_cache(maxsize=2)
def even_points(n_dimensions: int, n_points: int) -> Floats:
    """Sobol points in the unit cube. Each run of 2^k fills it far more evenly than chance."""
    from scipy.stats import qmc

    return np.asarray(qmc.Sobol(n_dimensions, scramble=False).random(n_points) + 0.5 / n_points)


class Expression:
    """Arithmetic on columns, such as `"x + 1.5 * x^2"`. It is read like a formula, never run."""

    def __init__(self, argument: str, text: str) -> None:
        self.argument, self.text, self.constant = argument, str(text), 0.0
        self._formula = Formula("1")
        self._design: Design | None = None
        try:
            self.constant = float(text)
        except (TypeError, ValueError):
            try:
                self._formula = Formula(f"I({text})")
            except InputError as error:
                raise InputError(f"In {argument}: {error}") from None
        if len(self._formula.terms) > 1 or not np.isfinite(self.constant):
            raise InputError(f"{argument} is {text!r}, but must be one sum, like 'x + 0.5 * z'.")

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return self._formula.columns

    def learn(self, frame: pd.DataFrame) -> Floats:
        """Its values in a population, which also fixes what `scale` means."""
        try:
            if self.columns:
                self._design = Design.learn(self._formula, frame, np.arange(len(frame)))
            return self(frame)
        except InputError as error:
            raise InputError(f"In {self.argument}: {error}") from None

    def __call__(self, frame: pd.DataFrame) -> Floats:
        if self._design is None:
            return np.full(len(frame), self.constant)
        return np.asarray(self._design.matrix(frame, np.arange(len(frame)))[0])


@dataclass(frozen=True, eq=False)
class Covariates:
    """Correlated standard normal variables, some of them cut to make them binary."""

    names: tuple[str, ...]
    prevalences: tuple[float | None, ...]
    root: Floats
    """The Cholesky factor of the correlation matrix."""

    @classmethod
    def of(
        cls, given: Iterable[str] | Mapping[str, str | float], correlation: Correlation
    ) -> "Covariates":
        """Check a scenario's `covariates` and `correlation`."""
        listed = [given] if isinstance(given, str) else given
        kinds: dict[str, Any] = (
            dict(listed) if isinstance(listed, Mapping) else dict.fromkeys(listed, "normal")
        )
        if not 0 < len(kinds) <= MAX_COVARIATES or not all(isinstance(k, str) for k in kinds):
            raise InputError(
                f"covariates is {list(kinds)!r:.80}, but needs 1 to {MAX_COVARIATES} names."
            )
        for name, kind in kinds.items():
            if kind != "normal":
                check_fraction(f"The prevalence of {name!r} (or else 'normal')", kind)
        prevalences = tuple(None if kind == "normal" else kind for kind in kinds.values())
        try:
            root = np.linalg.cholesky(_correlation_matrix(list(kinds), correlation))
        except np.linalg.LinAlgError:
            raise InputError(
                f"correlation is {correlation!r:.80}, which no {len(kinds)} distinct variables can "
                "have: the matrix must be positive definite. Move the values towards 0."
            ) from None
        return cls(tuple(kinds), prevalences, np.asarray(root, float))

    def frame(self, uniform: Floats) -> pd.DataFrame:
        """A subject for each row of uniform numbers, (n, covariates)."""
        values = np.einsum("jk,nk->jn", self.root, ndtri(uniform))
        for row, prevalence in zip(values, self.prevalences, strict=True):
            if prevalence is not None:
                row[:] = row > -ndtri(prevalence)
        return pd.DataFrame(values.T, columns=pd.Index(self.names, dtype=object))


def _correlation_matrix(names: list[str], given: Correlation) -> Floats:
    matrix = np.eye(len(names))
    try:
        if isinstance(given, Real):
            matrix[matrix == 0] = float(given)
        elif isinstance(given, Mapping):
            for (one, other), value in given.items():
                for name in (one, other):
                    check_choice("A name in correlation", name, names)
                j, k = names.index(one), names.index(other)
                matrix[j, k] = matrix[k, j] = value
        else:
            matrix = np.array(given, float).reshape(matrix.shape)
    except InputError:
        raise
    except (TypeError, ValueError):
        matrix[:] = np.nan
    if not (np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)):
        raise InputError(
            f"correlation is {given!r:.80}, but must be one number, a mapping such as "
            f"{{('x', 'z'): 0.3}}, or a symmetric {len(names)} by {len(names)} matrix with ones "
            "on its diagonal."
        )
    if len(names) == 1 and isinstance(given, Real) and given != 0:
        raise InputError(f"correlation is {given!r}, but {names[0]!r} is the only covariate.")
    return matrix
