"""Help for the arguments that the analyses share, and refusals of those that one lacks."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from survmark.docstrings import shared_parameters
from survmark.errors import InputError

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

SHARED = """
cohort : Cohort
    The subjects and their outcomes.
scores : score, list or dict
    One score, a list, or a mapping of names to scores (at most 100). A score is a column name, an
    array in the cohort's row order, a `Marker`, a `Risk`, a model such as `Cox`, or a
    `FittedModel`. All are judged on the rows that are complete for all of them.
horizons : float, str or list
    The times by which risk is predicted (at most 1,000), in the cohort's time unit. If the cohort
    has a `time_unit`, text such as `"90d"`, `"18m"` or `"5y"` works too.
controls : {"non-cases", "event-free"}, default "non-cases"
    Whether a subject with a competing event by the horizon is a control, or is left out.
inference : {"bootstrap", "influence", "none"}, default "bootstrap"
    Where standard errors come from. The bootstrap refits each model in every resample. Influence
    functions need no resampling, and serve the `ipcw` AUC, concordance and the Brier score of fixed
    scores only, or of models in held-out centres.
validation : {"apparent", "optimism", "cv", "jackknife"} or list, optional
    How models that are fitted here are judged: on their own subjects, with the bootstrap's
    correction for optimism, by cross-validation, or by leaving out subjects or groups. The default
    is `"apparent"`; under the bootstrap, `"cv"` is added if a model overfits.
n_resamples : int, default 1000
    The number of bootstrap resamples: at most 1,000,000, and resamples times estimates at most
    500,000,000.
confidence_level : float, default 0.95
    The level of the intervals.
interval : {"adjusted", "wald", "percentile"}, default "adjusted"
    `"wald"` is the estimate plus or minus z standard errors, on a scale that suits the measure.
    `"adjusted"` also allows for skewed resamples and few events. `"percentile"` takes quantiles of
    the resamples.
rng : int or numpy.random.Generator, optional
    The seed; by default a fresh one. The result's `.seed` repeats the run.
reference : str, optional
    The name of the score that the others are compared with; by default the first.
by : str, optional
    A column of at most 50 subgroups. Every measure is repeated within each, with the models fitted
    on everyone.
folds : int, optional
    For `validation="cv"`: the number of folds: 10 by default, and with a `LassoCox` up to 25.
repeats : int, optional
    For `validation="cv"`: how often the folds are drawn: 5 by default, and fewer with more folds.
leave_out : int or str, optional
    For `validation="jackknife"`: how many subjects to hold out at a time (1 by default), or a
    column of centres. Each is then held out in turn, with its name in the table's `held_out`, and
    they are pooled by random effects: internal-external validation.
impute : bool or Impute, default False
    Impute the scores' gaps, afresh in every resample and fold. Without it, a row with a gap is
    dropped and counted.
n_jobs : int, optional
    The number of threads; by default all usable cores. It never changes a number.
progress : bool or callable, optional
    Whether to show a bar; by default one appears when the work is long and a terminal or notebook
    shows it. A callable gets `(stage, done, total)` instead, on the calling thread. It cancels the
    run by raising any exception, which reaches the caller.
block_size : int, optional
    Resamples per kernel call; by default as many as fit the processor's cache. It never changes a
    number.
executor : concurrent.futures.Executor or distributed.Client, optional
    A process pool or Dask cluster that does any resampling, in place of `n_jobs` threads. Its
    workers get the columns used, until the call returns. It never changes a number.
"""

with_shared_help = shared_parameters(SHARED)


def refusing(
    **remedies: str,
) -> Callable[[Callable[Arguments, Returned]], Callable[Arguments, Returned]]:
    """A decorator that explains why an analysis lacks keywords that the others take."""

    def decorate(analysis: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
        @wraps(analysis)
        def checked(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
            for name, remedy in remedies.items():
                if (given := keywords.pop(name, None)) is not None and given is not False:
                    raise InputError(f"{analysis.__name__} has no {name}. {remedy}")
            return analysis(*arguments, **keywords)

        return checked

    return decorate
