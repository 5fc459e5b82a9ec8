"""Round numbers to publish in place of values that belong to one subject."""

import math

FEWEST_SHARING = 3
"""A value or a sum that fewer subjects share is one subject's: of two, each can take off theirs."""


def roundest(low: float, high: float) -> float:
    """The number from `low` to `high` with the fewest digits, preferably ending in 5 or even."""
    if low <= 0 <= high:
        return 0.0
    if not 1e-13 * abs(low) < high - low < math.inf:
        return float(low)
    top = math.ceil(math.log10(high - low))
    for digit, exponent in ((1, top), (5, top - 1), (2, top - 1), (1, top - 1)):
        above = math.ceil(low / (digit * 10.0**exponent))
        for multiple in (above - 1, above):  # the division may have rounded up
            if low <= (candidate := float(f"{multiple * digit}e{exponent}")) <= high:
                return candidate
    return float(low)


def rounded_up(time: float) -> float:
    """A length of follow-up, made round by adding at most 4%."""
    return roundest(time, 1.04 * time)
