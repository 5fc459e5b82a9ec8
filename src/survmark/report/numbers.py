"""Numbers and lists as a journal prints them. A missing number is an empty string."""

import math
import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias

import numpy as np

from survmark.arrays import Floats

Format: TypeAlias = Callable[[float], str]
Z_95 = 1.96
"""The standard errors on each side of an error bar."""


def fixed(value: float, digits: int = 3) -> str:
    """Such as "0.843"; never "-0.000"."""
    if math.isnan(value):
        return ""
    return f"{value:z,.{digits}f}" if abs(value) < 1e9 else f"{value:.2e}"


def significant(value: float, digits: int = 3) -> str:
    """A number of any size, to `digits` significant digits or to the unit."""
    if math.isnan(value):
        return ""
    rounded = float(f"{value:.{digits}g}")
    if value == 0 or not 1e-4 <= abs(rounded) < 1e9:
        return f"{value:z.{digits}g}"
    return fixed(value, max(0, digits - 1 - math.floor(math.log10(abs(rounded)))))


def evenly(values: Floats) -> Format:
    """One format for numbers that stand together: three digits of the typical one, or of their
    range if that is far smaller. Whole numbers get no decimals."""
    known = values[np.isfinite(values) & (values != 0)]
    if (
        not known.size
        or not 1e-4 <= (size := min(np.median(abs(known)), 5 * np.ptp(known) or np.inf)) < 1e9
    ):
        return significant
    digits = 0 if (known % 1 == 0).all() else max(0, 2 - math.floor(math.log10(size)))
    return partial(fixed, digits=digits)


def brief(value: float, digits: int = 4) -> str:
    """As `significant`, without zeros at the end of the decimals."""
    text = significant(value, digits)
    return text.rstrip("0").removesuffix(".") if "." in text and "e" not in text else text


def count(value: float) -> str:
    """A count, to one decimal if it is weighted."""
    return fixed(value, 1).removesuffix(".0")


def percent(share: float, digits: int = 1) -> str:
    """0.125 as "12.5%"."""
    return "" if math.isnan(share) else f"{fixed(100 * share, digits)}%"


def level(share: float) -> str:
    """A threshold or a confidence level, with just the digits that it has: "97.5%"."""
    return f"{100 * share:.6g}%"


def interval(estimate: float, lower: float, upper: float, form: Format = fixed) -> str:
    """Such as "0.843 (0.790 to 0.885)", or the estimate alone if it has no interval."""
    if math.isnan(estimate) or math.isnan(lower) or math.isnan(upper):
        return form(estimate)
    return f"{form(estimate)} ({form(lower)} to {form(upper)})"


def p_value(p: float) -> str:
    """Such as "<0.001", "0.048" or "0.31"."""
    if p < 0.001:
        return "<0.001"
    return ">0.99" if p > 0.99 else fixed(p, 3 if p < 0.0995 else 2)


def p_clause(p: float) -> str:
    """For a sentence: "p < 0.001" or "p = 0.31"."""
    text = p_value(p)
    return f"p {text[0]} {text[1:]}" if text.startswith(("<", ">")) else f"p = {text}"


def plural(number: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[str], most: int = 8) -> str:
    """Such as "a, b and c", or "a, b and 7 more"."""
    words = list(items)
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def sentence_case(text: str) -> str:
    """With a capital at the start. Unlike `str.capitalize`, it keeps those of "robust Wald"."""
    return text[:1].upper() + text[1:]


def lowered(text: str) -> str:
    """Without the capital at its start, unless that is of an abbreviation such as "AUC"."""
    return text[0].lower() + text[1:] if text[1:2].islower() else text


def without_unit(label: str) -> str:
    """Such as "Bilirubin", from "Bilirubin (mg/dL)"."""
    return re.sub(r"(?<=\S) [(\[][^()\[\]]*[)\]]\Z", "", label)


def with_article(description: str) -> str:
    """A score's description within a sentence: "a Cox regression on age"."""
    if description.startswith("The "):
        return f"t{description[1:]}"
    return ("an " if description[0] in "AEIOU" else "a ") * description[0].isupper() + description
