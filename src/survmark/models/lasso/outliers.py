"""Single values that would decide a panel's penalty.

Held out, such a subject gets an absurd risk from any fit that uses the marker. Kept in, it inflates
the marker's SD. So the tuning drops the marker, or the whole panel, or all but drops the penalty.
"""

from collections.abc import Collection

import numpy as np

from survmark.arrays import Floats
from survmark.data.cells import show
from survmark.data.problem import or_accept
from survmark.errors import InputError, warn

_OUTLYING_SHARE = 0.9  # of a marker's variance
_FAR, _FAR_IN_LOGS = 30.0, 8.0  # SDs of the other values
_LEAST_LOG_SD, _FEWEST_OTHERS, _MOST_SKEW = 0.2, 30, 1.0
_MOST_ALIKE = 2  # outliers in one marker, which could hide one another


def check_outliers(names: list[str], x: Floats, accept: Collection[str]) -> None:
    """Refuse gross outliers in the standardised markers `x`, and warn of extreme skew."""
    n, high, low = x.shape[1], x.max(axis=1), -x.min(axis=1)
    farthest, least = np.maximum(high, low) ** 2, 1 / (_MOST_ALIKE / n + 1 / _FAR**2)
    suspects = [j for j in np.flatnonzero(farthest > least / 2) if names[j] not in accept]
    gross = [names[j] for j in suspects if _is_gross(x[j] if high[j] > low[j] else -x[j])]
    if gross:
        others = f" The same holds for {show(gross[1:], 50)}." * (len(gross) > 1)
        raise InputError(
            f"The marker {gross[0]!r} has a value over {_FAR:g} SDs from the others, which no skew "
            f"explains, and that one subject could decide the penalty.{others} Correct the value, "
            f"or make it a gap. {or_accept(gross[0])}"
        )
    if skewed := [names[j] for j in suspects if farthest[j] > _OUTLYING_SHARE * n]:
        warn(
            f"In {len(skewed):,} of the markers ({show(skewed, 3)}), one subject's value makes "
            "nearly all of the spread, which distorts the penalty. Correct that value, or take "
            "logarithms."
        )


def _is_gross(values: Floats) -> bool:
    """Whether the largest is far from others that are not skewed, and so too in logarithms.

    The logarithms are of the distances from the smallest value, which may be a heap of zeros. Their
    lower quartile is added, so that the shortest do not make the spread.
    """
    values = np.sort(values)
    top, others = values[-1] - values[0], values[:-_MOST_ALIKE] - values[0]
    if (above := others[others > 0]).size < _FEWEST_OTHERS:
        return False
    if np.mean((others - others.mean()) ** 3) > _MOST_SKEW * others.std() ** 3:
        return False
    offset = above[above.size // 4]
    logs = np.log(above + offset)
    reach = logs.mean() + _FAR_IN_LOGS * max(logs.std(), _LEAST_LOG_SD)
    return bool(top > others.mean() + _FAR * others.std() and np.log(top + offset) > reach)
