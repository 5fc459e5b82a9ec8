"""The keywords that every analysis shares."""

import os
import secrets
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, TypeAlias

import numpy as np

from survmark.arguments import one_or_many
from survmark.errors import InputError, check_choice, check_count, check_fraction

Inference: TypeAlias = Literal["bootstrap", "influence", "none"]
Validation: TypeAlias = Literal["apparent", "optimism", "cv", "jackknife"]
Interval: TypeAlias = Literal["adjusted", "wald", "percentile"]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None
Validations: TypeAlias = Validation | Sequence[Validation] | None
Progress: TypeAlias = bool | Callable[[str, int, int], object] | None
"""Whether to show a bar (None: if the work is long and watched), or a callback.

The callback gets (stage, done, total) on the calling thread. It cancels the run by raising any
exception, which reaches the caller.
"""
MAX_RESAMPLES = 1_000_000
_NONE_MEANS_DEFAULT = ("validation", "folds", "repeats", "leave_out")


@dataclass(frozen=True)
class Impute:
    """Multiple imputation of missing predictors. `impute=True` is `Impute()`.

    Values are drawn to agree with a Cox model that holds every score's terms, and are drawn again
    in every resample and fold. It assumes that they are missing at random, given the outcome and
    the other columns. Outcomes, weights, strata and subgroups are never imputed.

    Parameters
    ----------
    m : int, optional
        The number of imputations, 2 to 1,000. By default the percentage of rows that are
        incomplete, and at least 20.
    auxiliary : str or list of str, optional
        Further columns that tell of the missing values, or of why they are missing. They may have
        gaps, and are not needed to predict.
    outcome : bool, default True
        Whether to judge the scores as if everything were measured. With False, they are judged with
        gaps as in practice: a gap gets its mean given the subject's other values. Models are
        fitted and tested in the same way under both.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> impute = sm.Impute(m=5, auxiliary="albumin")
    >>> fitted = sm.Cox("age + log2(copper)").fit(pbc, impute=impute, rng=1)
    >>> fitted.predict({"age": [50, 50], "copper": [80, None]}, 1826)["imputed"].tolist()
    ['', 'copper']
    """

    m: int | None = None
    auxiliary: str | Sequence[str] | None = None
    outcome: bool = True

    def __post_init__(self) -> None:
        if self.m is not None:
            check_count("m", self.m, 2, 1000)
        if not isinstance(self.outcome, bool | np.bool_):
            raise InputError(f"outcome is {self.outcome!r}, but must be True or False.")
        if self.auxiliary is not None and not isinstance(self.auxiliary, str):
            vars(self).update(auxiliary=tuple(one_or_many(self.auxiliary)))
        if not all(isinstance(name, str) for name in self.auxiliary_columns):
            raise InputError(f"auxiliary is {self.auxiliary!r:.60}, but must name columns.")

    @classmethod
    def of(cls, impute: object) -> "Impute | None":
        """The settings that the keyword `impute` stands for; None if it is off."""
        if isinstance(impute, Impute):
            return impute
        if not isinstance(impute, bool | np.bool_ | None):
            raise InputError(f"impute is {impute!r:.60}, but must be True, False or an Impute.")
        return cls() if impute else None

    @property
    def auxiliary_columns(self) -> tuple[str, ...]:
        """`auxiliary`, as a tuple."""
        return () if self.auxiliary is None else tuple(one_or_many(self.auxiliary))


@dataclass(frozen=True)
class Options:
    """Checked settings, with the seed that was really used."""

    seed: int
    inference: Inference = "bootstrap"
    validation: tuple[Validation, ...] = ("apparent",)
    n_resamples: int = 1000
    confidence_level: float = 0.95
    interval: Interval = "adjusted"
    reference: str | None = None
    """The score that the others are compared with; the first by default."""
    by: str | None = None
    """A column within whose levels the evaluation is repeated."""
    folds: int = 10
    repeats: int = 5
    leave_out: int | str = 1
    """For the jackknife: how many subjects to hold out at a time, or a column of groups."""
    impute: Impute | None = None
    n_jobs: int | None = None
    progress: Progress = None
    block_size: int | None = None
    """Resamples per kernel call. It changes memory and speed, never a result."""
    executor: Executor | None = None
    """Where blocks run in place of threads, until the analysis returns."""
    adapts: bool = False
    """Whether `validation` is a default, which becomes cross-validation if a score overfits."""
    usual_folds: bool = True
    usual_repeats: bool = True
    """Whether `folds`, and `repeats`, are defaults, which `Setup` suits to the sample."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any], usual: Validation | None = None) -> "Options":
        """Pick the common keywords out of an analysis's `locals()`, and check them.

        Under the bootstrap, `usual` is the validation beside the apparent figures unless one is
        given or a score overfits.
        """
        given = {
            name: arguments[name]
            for name in (field.name for field in fields(cls))
            if name in arguments and not (name in _NONE_MEANS_DEFAULT and arguments[name] is None)
        }
        chosen = given.get("validation", "apparent")
        many = isinstance(chosen, list | tuple) and len(chosen) > 0
        validation = tuple(dict.fromkeys(chosen)) if many else (chosen,)
        values: dict[str, Any] = given | {"validation": validation}
        values["impute"] = Impute.of(given.get("impute"))
        values |= {f"usual_{name}": name not in given for name in ("folds", "repeats")}
        options = cls(make_seed(arguments["rng"]), **values)
        for name, needed in (("folds", "cv"), ("repeats", "cv"), ("leave_out", "jackknife")):
            if name in given and needed not in validation:
                raise InputError(f"{name} applies only to validation={needed!r}. Leave it out.")
        if usual and "validation" not in given and options.inference == "bootstrap":
            return replace(options.beside_apparent(usual), adapts=True)
        return options

    def beside_apparent(self, *validations: Validation) -> "Options":
        """With these validations after the apparent one."""
        return replace(self, validation=tuple(dict.fromkeys(("apparent", *validations))))

    def __post_init__(self) -> None:
        check_choice("inference", self.inference, ("bootstrap", "influence", "none"))
        check_choice("interval", self.interval, ("adjusted", "wald", "percentile"))
        for validation in self.validation:
            check_choice("validation", validation, ("apparent", "optimism", "cv", "jackknife"))
        check_count("n_resamples", self.n_resamples, 2, MAX_RESAMPLES)
        check_fraction("confidence_level", self.confidence_level)
        check_count("folds", self.folds, 2, 1000)
        check_count("repeats", self.repeats, 1, 1000)
        if not isinstance(self.leave_out, str):
            check_count("leave_out", self.leave_out, 1, 10**9)
        if self.block_size is not None:
            check_count("block_size", self.block_size, 1, MAX_RESAMPLES)
        thread_count(self.n_jobs)
        if not (isinstance(self.progress, bool | None) or callable(self.progress)):
            raise InputError(f"progress is {self.progress!r}. Use True, False or a function.")
        if self.interval == "percentile" and self.inference != "bootstrap":
            raise InputError(
                f"interval='percentile' needs resamples, but inference is {self.inference!r}. "
                "Use inference='bootstrap'."
            )

    def __getstate__(self) -> dict[str, Any]:
        """An executor and a callback stay behind: they are for the calling thread alone."""
        progress = None if callable(self.progress) else self.progress
        return vars(self) | {"executor": None, "progress": progress}

    @property
    def resamples(self) -> bool:
        """Whether subjects are drawn or split, so that their order must be settled."""
        return self.inference == "bootstrap" or self.validation != ("apparent",)


def make_seed(rng: Seed) -> int:
    """One whole number that repeats the run."""
    if rng is None:
        return secrets.randbits(32)
    if isinstance(rng, np.random.Generator | np.random.SeedSequence | np.random.BitGenerator):
        return int(np.random.default_rng(rng).integers(2**32))
    check_count("rng (the seed)", rng, 0, 2**64 - 1)
    return int(rng)


def thread_count(n_jobs: int | None) -> int:
    """The threads to use: all usable cores for None or -1."""
    if n_jobs is None or n_jobs == -1:
        affinity = getattr(os, "sched_getaffinity", None)  # Linux alone has it
        return len(affinity(0)) if affinity else os.cpu_count() or 1
    check_count("n_jobs", n_jobs, 1, 1024)
    return n_jobs
