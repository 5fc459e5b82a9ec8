"""Numbers such as 999 and -9 that stand for "unknown". docs/checks.md states the rules."""

import re

import numpy as np
import pandas as pd

from survmark.arrays import Flags, Floats, Indices
from survmark.data.cells import plain, show
from survmark.data.columns import describe_rows
from survmark.data.problem import Problem, or_accept
from survmark.data.spelling import name_words

_NINES = [10.0**digits - 1 for digits in range(2, 10)]
_NINES += [99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 88.8, 888.8]
_BESIDE_NINES = [  # 98 and 88, 997 and 777: "refused", "not asked" and the like
    code for nines in _NINES[:5] for code in (nines - 1, nines - 2, nines * 8 / 9, nines * 7 / 9)
]
_BESIDE_NINES += [555, 666, 995, 996, 5555, 6666, 9995, 9996]
_LONG = np.array([*_NINES, *_BESIDE_NINES])
_CODES = np.sort(np.concatenate([_LONG, -_LONG, [8, 9, -1, -7, -8, -9]]).astype(np.float32))
_WITHIN_RANGE = (99.0, 999.0, 9999.0, 99999.0)

OLDEST = 130  # years
_AGE = re.compile(r"(?:(?:patient|baseline) )?age(?: ?(?:in )?(?:years?|yrs?)| dx| at .*)?")
_OTHER_UNIT = re.compile(r"hour|day|week|month")
_MOST_AGE_CODES = 3  # on each side; more are centred ages, or another unit

_TAIL = 20  # the largest values, from which the tail is extended
_FEWEST_OTHERS = 20
_CHANCE = 1e-4
_LARGEST = 1e300  # beyond which differences overflow
_HEAP = 5


def may_hold_codes(values: Floats) -> Flags:
    """A quick test of each row of a matrix, which most measurements pass."""
    if not values.size:
        return np.zeros(len(values), np.bool_)
    low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    suspect = _is_code(low) | _is_code(high)
    for code in _WITHIN_RANGE:
        if (passed := high > code).any():
            suspect |= passed & (np.count_nonzero(values == code, axis=1) >= _HEAP)
    return suspect


def names_an_age(name: str) -> bool:
    """Whether the column is named like an age in years."""
    words = name_words(name) if "age" in name.lower() else ""
    return bool(_AGE.fullmatch(words) and not _OTHER_UNIT.search(words))


def unknown_codes(
    frame: pd.DataFrame, name: str, values: Floats, *, is_time: bool = False
) -> Problem | None:
    """The usual codes for unknown, where the column's other values cannot account for them."""
    has_odd_ages = names_an_age(name) and ((values < 0) | (values > OLDEST)).any()
    if not (has_odd_ages or may_hold_codes(values[None])[0]):
        return None
    levels, counts = np.unique(values[np.abs(values) < _LARGEST], return_counts=True)
    coded = np.zeros(levels.size, np.bool_)
    coded[: _negative_codes(levels, counts)] = True
    if above := _codes_above(levels[~coded], counts[~coded], single_digits=not is_time):
        coded[-above:] = True
    for code in _WITHIN_RANGE:
        coded |= _is_heap(levels, counts, code)
    if has_odd_ages:
        coded[~coded] = _impossible_ages(levels[~coded], counts[~coded])
    if coded.all() or not coded.any():
        return None
    codes = [plain(f"{code:.6g}" if code % 1 else code) for code in levels[coded]]
    rows, others = np.flatnonzero(np.isin(values, levels[coded])), levels[~coded]
    given = codes[0] if len(codes) == 1 else codes
    return Problem(
        name,
        f"has {show(codes)} in {describe_rows(frame, rows)}, which looks like a code for unknown: "
        f"its other values run from {others[0]:.6g} to {others[-1]:.6g}",
        rows.size,
        f"If so, read the file with missing={ {name: given} } "
        f'(--missing "{name}={",".join(map(str, codes))}"), or give the cohort '
        f"recode={ {name: dict.fromkeys(codes)} }. {or_accept(name)}",
        {"missing": {name: codes}},
    )


def _is_code(values: Floats) -> Flags:
    with np.errstate(over="ignore"):  # in single precision, as some files keep 99.9
        single = values.astype(np.float32)
    return np.asarray(_CODES.take(_CODES.searchsorted(single), mode="clip") == single)


def _negative_codes(levels: Floats, counts: Indices) -> int:
    """How many of the lowest levels are codes."""
    n = int(np.count_nonzero(levels < 0))
    if not n or n == levels.size or not _is_code(levels[:n]).all():
        return _codes_above(-levels[::-1], counts[::-1], single_digits=False) if n else 0
    others, rows = levels[n:], counts[:n].sum()
    if counts[n:].sum() < (_FEWEST_OTHERS if rows == 1 else _FEWEST_OTHERS / 2):
        return 0
    if levels[n - 1] == -1 and not (others.size >= (10 if others[0] else 20) and rows > 1):
        return n - 1 if n > 1 and levels[n - 2] <= -77 else 0  # -1, 0, 1 is a scale
    return n if rows > 1 or levels[0] <= -77 or others[0] > 0 else 0


def _codes_above(levels: Floats, counts: Indices, *, single_digits: bool) -> int:
    """How many of the highest levels are codes: the most that stand apart from the rest."""
    candidates = _is_code(levels) & (levels > 1)
    for first in range(levels.size - int(np.cumprod(candidates[::-1]).sum()), levels.size):
        rows, others = int(counts[first:].sum()), counts[:first]
        if others.sum() < (_FEWEST_OTHERS if rows == 1 else _FEWEST_OTHERS / 2):
            continue
        if levels[first] < 10:
            apart = single_digits and 9 in levels and _is_short_scale(levels[:first], others, rows)
        else:
            apart = _is_beyond_tail(levels[:first], others, levels[first], rows)
        if apart:
            return int(levels.size - first)
    return 0


def _impossible_ages(levels: Floats, counts: Indices) -> Flags:
    """The few whole numbers that are no age in years, and stand apart from those that are."""
    low, high = levels < 0, levels > OLDEST
    others, odd = ~(low | high), levels[low | high]
    are_few = max(low.sum(), high.sum()) <= _MOST_AGE_CODES and not (odd % 1).any()
    if not (are_few and counts[others].sum() >= _FEWEST_OTHERS and others.sum() > 1):
        return np.zeros(levels.size, np.bool_)
    ages = levels[others]
    low &= ages[0] - levels[low].max(initial=-np.inf) > 2 * np.diff(ages).max()
    if high.any():
        high &= _is_beyond_tail(ages, counts[others], levels[high][0], int(counts[high].sum()))
    return np.asarray(low | high)


def _is_short_scale(levels: Floats, counts: Indices, n_coded: int) -> bool:
    """Whether these are grades such as 0 to 4. A count's highest values are rare; a grade's not."""
    is_run = levels.size > 1 and levels[0] in (0, 1) and (np.diff(levels) == 1).all()
    ends_abruptly = counts[-1] >= max(10, counts.sum() / (20 if levels.size == 2 else 10))
    return bool(is_run and levels[-1] <= 5 and (ends_abruptly or n_coded >= 3 + (levels[-1] > 3)))


def _is_beyond_tail(levels: Floats, counts: Indices, code: float, rows: int) -> bool:
    """Whether so many rows at `code` are too unlikely, were the tail as heavy as Pareto's."""
    from scipy.special import pdtrc

    if code < (1.1 if rows > 2 else 1.5) * levels[-1]:
        return False  # a limit of the assay, or of follow-up
    if levels.size == 1:
        return True
    size = int(min(_TAIL, counts.sum() // 2))
    largest = np.repeat(levels[-size - 1 :], np.minimum(counts[-size - 1 :], size + 1))[-size - 1 :]
    shift = np.diff(levels[-size - 1 :]).min() - min(largest[0], 0)  # so that each has a logarithm
    logs = np.log(np.append(largest, code) + shift) - np.log(largest[0] + shift)
    scale = max(logs[1:-1].mean(), 0.02)
    # The number expected past the code, allowing for the error in `scale`.
    expected = size * (1 + logs[-1] / (size * scale)) ** -size
    # Were the code a limit that the values past it were set to, the gap below it would be short.
    gap, spacings = rows * (logs[-1] - logs[-2]), size * scale + rows * logs[-2]
    return bool(pdtrc(rows - 1, expected) < _CHANCE and (1 + gap / spacings) ** -size < 0.2)


def _is_heap(levels: Floats, counts: Indices, code: float) -> Flags:
    """The level `code`, if it lies within the range but is far commoner than its neighbours."""
    from scipy.special import pdtrc

    at = levels == code
    if at.any() and levels[-1] > max(code, 100):  # 99 is a favourite among percentages
        k = int(at.argmax())
        near = slice(max(k - _TAIL // 2, 0), k + _TAIL // 2 + 1)
        neighbours = counts[near][~at[near]]
        expected = neighbours.sum() / max(neighbours.size, np.ptp(levels[near]))
        stands_out = counts[k] >= max(_HEAP * np.median(neighbours), 2 * neighbours.max())
        if stands_out and pdtrc(counts[k] - 1, expected) < _CHANCE**2:
            return np.asarray(at)
    return np.zeros(levels.size, np.bool_)
