"""How often resamples choose each term, for any model that chooses its own."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from survmark.data.prediction import Choice, Forecast
from survmark.data.resampling import Resampling
from survmark.errors import check_count, collect_warnings
from survmark.models.regression.fitter import Fitter

WHOLE_MODEL = "(the whole model)"
_BLOCK_VALUES = 200_000


def selection_of(fitter: Fitter, n_resamples: int, seed: int) -> pd.DataFrame:
    """The `selection_table` of the first bootstrap resamples of a seed."""
    check_count("n_resamples", n_resamples, 1, 1_000_000)
    check_count("rng (the seed)", seed, 0, 2**64 - 1)
    resampling, choices = Resampling(fitter.sample, seed), list[Choice]()
    size = fitter.largest_block or max(1, _BLOCK_VALUES // len(fitter.sample))
    with np.errstate(all="ignore"), collect_warnings(quiet=True):
        for first in range(0, n_resamples, size):
            counts = resampling.bootstrap(range(first, min(first + size, n_resamples)))
            choices += choices_in(fitter.refit(counts))
    return selection_table(fitter.chosen or {}, choices)


def choices_in(forecast: Forecast) -> list[Choice]:
    """What each of a block's fits chose, unless it failed."""
    pairs = zip(forecast.chosen() if forecast.chosen else (), forecast.failed, strict=False)
    return [choice for choice, failed in pairs if not failed]


def selection_table(own: Choice, resampled: Sequence[Choice]) -> pd.DataFrame:
    """`term, chosen, share`: the model's `own` terms, then the others, then the whole model.

    Terms with signs get `share_positive` and `share_negative`, and stand by their share.
    """
    picks = Counter(term for choice in resampled for term in choice)
    signs = Counter(pair for choice in resampled for pair in choice.items())
    signed = any(own.values()) or any(sign for _, sign in signs) or not (own or picks)
    by_share = sorted(picks.keys() | own.keys(), key=lambda term: (-picks[term], term))
    terms = by_share if signed else list(dict.fromkeys([*own, *by_share]))
    counts = {"share": [picks[term] for term in terms]}
    if signed:
        counts["share_positive"] = [signs[term, 1] for term in terms]
        counts["share_negative"] = [signs[term, -1] for term in terms]
    else:
        counts["share"].append(sum(choice.keys() == own.keys() for choice in resampled))
        terms, own = [*terms, WHOLE_MODEL], {**own, WHOLE_MODEL: 0}
    table = pd.DataFrame({"term": terms, "chosen": np.array([term in own for term in terms], bool)})
    return table.assign(**{k: np.divide(v, len(resampled) or np.nan) for k, v in counts.items()})
