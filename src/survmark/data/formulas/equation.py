"""A score's equation as a paper prints it, read as weights on a formula's terms. Never run."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache, reduce
from typing import NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from survmark.data.formulas.expressions import FUNCTIONS, Node, parse_expression
from survmark.data.formulas.factors import Interpreter, Learned
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import MAX_LENGTH, Word, mask, unmask
from survmark.errors import InputError

_Product: TypeAlias = tuple[float, tuple[Node, ...]]
"""A weight, and the factors that it multiplies: none for a constant."""

_DASHES = "\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}\N{FIGURE DASH}"
_SIGNS = {
    _DASHES: "-",
    "\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}\N{DOT OPERATOR}\N{ASTERISK OPERATOR}\N{BULLET}": "*",
    "\N{DIVISION SIGN}\N{DIVISION SLASH}": "/",
    "\N{GREATER-THAN OR EQUAL TO}\N{GREATER-THAN OR SLANTED EQUAL TO}": ">=",
    "\N{LESS-THAN OR EQUAL TO}\N{LESS-THAN OR SLANTED EQUAL TO}": "<=",
    "\N{NOT EQUAL TO}": "!=",
    "\N{ZERO WIDTH SPACE}": "",
    ":": "*",
    "[{": "(",
    "]}": ")",
}
_PLAIN_SIGNS = {ord(sign): plain for signs, plain in _SIGNS.items() for sign in signs}
_PLAIN_QUOTES = {0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"', 0x201E: '"'}
_SUPERSCRIPTS = "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"
_PLAIN_DIGITS = str.maketrans(_SUPERSCRIPTS + "₀₁₂", "-0123456789012")
_QUOTED = re.compile(r"""(`[^`]*`|Q\('[^']*'\)|"[^"]*"|'[^']*')""")
_CATEGORY = re.compile(
    r"(?P<times>[\d)\]]\s*[xX](?=\[))"  # not a column x
    r"|(?P<column>`[^`]*`|(?<![\w.])[^\W\d][\w.]*)\[(?P<level>[^][]+)\]|" + _QUOTED.pattern
)
_NAME_OF_SCORE = re.compile(r"^\s*[^\W\d][\w .-]*?=(?!=)")
# The decimal point of some journals; but not beside a name, a full stop or a power of ten.
_RAISED_POINT = (
    rf"(?<![\w.])(\d+)\N{{MIDDLE DOT}}(?!10(?:[{_SUPERSCRIPTS}]|\s*(?:\^|\*\*)))(?=\d++(?!\.))"
)
_RESPELLINGS = (
    (_RAISED_POINT, r"\1."),
    (rf"(?<=[\d.][eE])[{_DASHES}](?=\d)", "-"),
    (r"(?<![\w.])((?>\d*\.\d+(?:[eE][-+]?\d+)?|\d+[eE][-+]\d+))(?=[^\W\d])", r"\1 "),  # 0.04age
    (r"\N{SQUARE ROOT}\s*([\w.]+)", r" sqrt(\1)"),
    (r"\N{SQUARE ROOT}", " sqrt"),
    (r"(?<![<>=!])=(?!=)", "=="),
    (f"[{_SUPERSCRIPTS}]+", r"^(\g<0>)"),
)
_OTHER_FUNCTIONS = {"ln": "log", "loge": "log", "log_e": "log", "offset": "I"}
_LEARNT = ("scale", "C", "factor", "cut", "rcs")


class Equation(NamedTuple):
    """A score as `constant` plus the sum of `weights` times the terms of `formula`."""

    formula: Formula
    weights: tuple[float, ...]
    constant: float
    text: str
    """As it was typed, in the signs of the formula language."""


def read_equation(text: object) -> Equation:
    """The score that the text describes."""
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise InputError(
            f"equation is {text!r:.60}, but must be text of at most {MAX_LENGTH:,} characters, "
            "such as '0.04 * age + 0.9 * log(bili) - 2.6'."
        )
    try:
        return _read(text)
    except InputError as error:
        hint = ""
        if _has_comma_in_number(text):
            hint = " Write numbers with a decimal point, and no commas."
        elif re.search(r"\bif\b", text):
            hint = " Write a condition as a factor, as in 0.5 * (sex == 'male')."
        shown = text if len(text) <= 200 else text[:200] + "..."
        raise InputError(f"The equation {shown!r} is refused. {error}{hint}") from None


@lru_cache(maxsize=256)
def _read(text: str) -> Equation:
    masked, words = mask(_in_plain_signs(text))
    tokens = _with_every_product(re.findall(r"_\d+|\*\*|&&|\|\||[<>=!]=|\S", masked), words)
    summands = [parse_expression(" ".join(part), words) for part in _summands(tokens, words)]
    _refuse_shorthand(summands, written := _written(tokens, words))
    if _has_comma_in_number(text):
        _refuse_decimal_commas(summands)
    weights: dict[frozenset[Node], float] = {}
    labels: dict[frozenset[Node], str] = {}
    for weight, factors in (product for node in summands for product in _expand(node)):
        key = frozenset(factors)
        weights[key] = weights.get(key, 0.0) + weight
        labels.setdefault(key, ":".join(map(_as_factor, factors)))
    constant = weights.pop(frozenset(), 0.0)
    by_term = {labels[key]: weight for key, weight in weights.items()}
    if not any(by_term.values()):
        raise InputError("It uses no column. Write it as in '0.04 * age + 0.9 * log(bili) - 2.6'.")
    if not all(abs(weight) < 1e50 for weight in (constant, *by_term.values())):
        raise InputError("One of its numbers is too large, or divided by zero.")
    if len(weights) == 1:
        _refuse_whole_risk(*weights)
    formula, ordered = Formula(" + ".join(by_term)), dict[frozenset[Node], float]()
    for term, weight in by_term.items():
        key = frozenset(Formula(term).factors[0])
        ordered[key] = ordered.get(key, 0.0) + weight
    found = tuple(ordered[frozenset(factors)] for factors in formula.factors)
    return Equation(formula, found, constant, written)


def _in_plain_signs(text: str) -> str:
    """The text without a name such as "PI =", and with a keyboard's signs outside its quotes."""
    parts = re.split("(`[^`]*`)", _NAME_OF_SCORE.sub("", text))
    parts[::2] = (part.translate(_PLAIN_QUOTES) for part in parts[::2])
    parts = _QUOTED.split(_CATEGORY.sub(_as_comparison, "".join(parts)))
    for k in range(0, len(parts), 2):
        part = reduce(lambda own, rule: re.sub(rule[0], rule[1], own), _RESPELLINGS, parts[k])
        parts[k] = part.translate(_PLAIN_DIGITS).translate(_PLAIN_SIGNS)
    return "".join(parts)


def _as_comparison(found: re.Match[str]) -> str:
    """A category as a fitted model prints it, sex[f], as (sex == "f"); but not log[bili]."""
    column = found["column"]
    if not column or column.lower().translate(_PLAIN_DIGITS) in (*FUNCTIONS, *_OTHER_FUNCTIONS):
        return found[0]
    level = found["level"]
    return f"({column} == {level if _QUOTED.fullmatch(level) else Word('text', level)})"


def _with_every_product(tokens: list[str], words: dict[str, Word]) -> list[str]:
    """With `*` in "0.04 x age", "0.04 age" and "0.04 (age - 60)", and `log` for `ln`."""
    result: list[str] = []
    for token, following in zip(tokens, [*tokens[1:], ""], strict=False):
        last, word = result[-1] if result else "", words.get(token)
        if word and word.kind == "name" and last not in ("", "*") and word.value in ("x", "X"):
            is_between = (last in words or last == ")") and (following in words or following == "(")
            token, word = ("*", None) if is_between else (token, word)
        if word and word.kind == "name" and following == "(":
            name = _OTHER_FUNCTIONS.get(word.value.lower(), word.value.lower())
            if word.value in _LEARNT:
                raise InputError(
                    f"{word.value}() belongs to a model that is yet to be fitted. Write out the "
                    "paper's numbers, as in 0.3 * (age - 60) / 10, or 0.5 * (stage == 3)."
                )
            words[token] = Word("name", name) if name in FUNCTIONS and name not in _LEARNT else word
        is_number = last in words and words[last].kind == "number"
        if (is_number or last == ")") and (token == "(" or (word and word.kind == "name")):
            result.append("*")
        result.append(token)
    return result


def _summands(tokens: list[str], words: dict[str, Word]) -> Iterator[list[str]]:
    """The parts between the outermost signs, so that a long sum is no deep tree."""
    start = depth = 0
    for k, token in enumerate(tokens):
        depth += (token == "(") - (token == ")")
        if not depth and token[0] in "<>=!&|":
            raise InputError(
                f"{token!r} stands outside brackets, so it would compare the whole sum. Put each "
                "condition in brackets, as in 0.5 * (age >= 65)."
            )
        if not depth and k and token in "+-" and (tokens[k - 1] in words or tokens[k - 1] == ")"):
            yield tokens[start:k]
            start = k
    if tokens:
        yield tokens[start:]


def _expand(node: Node) -> list[_Product]:
    """The expression as a sum of products. Only numbers are multiplied into brackets."""
    if not node.columns:
        nobody = Interpreter(pd.DataFrame(index=[0]), np.zeros(1, np.intp), Learned())
        try:
            return [(float(nobody.numbers(node)[0]), ())]
        except InputError:
            raise InputError(f"{node.label} is not a finite number.") from None
    if node.op in ("Add", "Sub"):
        left, right = map(_expand, node.args)
        return left + _times(right, -1.0 if node.op == "Sub" else 1.0)
    weight, above, below = _factorised(node)
    if below or len(set(above)) < len(above):  # a ratio or a square is one term
        text = " * ".join(f"({factor.label})" for factor in above) or "1"
        text += "".join(f" / ({factor.label})" for factor in below)
        return [(weight, (Formula(f"I({text})").factors[0][0].args[0],))]
    if len(above) == 1 and above[0].op in ("Add", "Sub"):
        return _times(_expand(above[0]), weight)
    return [(weight, above)]


def _factorised(node: Node) -> tuple[float, tuple[Node, ...], tuple[Node, ...]]:
    """A product as its number, the factors that multiply it, and those that divide it."""
    if not node.columns:
        return _expand(node)[0][0], (), ()
    if node.op not in ("UAdd", "USub", "I", "Mult", "Div"):
        return 1.0, (node,), ()
    (weight, above, below), *others = map(_factorised, node.args)
    for number, up, down in others:
        if node.op == "Div":
            number, up, down = 1 / number if number else math.inf, down, up
        weight, above, below = weight * number, above + up, below + down
    return -weight if node.op == "USub" else weight, above, below


def _times(products: list[_Product], number: float) -> list[_Product]:
    return [(weight * number, factors) for weight, factors in products]


def _as_factor(node: Node) -> str:
    return node.label if node.op == "column" or node.op in FUNCTIONS else f"I({node.label})"


def _refuse_shorthand(summands: list[Node], written: str) -> None:
    """Refuse what is valid arithmetic, but means something else in a paper."""
    if power := re.search(r"[\d.] \* 10 - (\d+)(?![\d.])", written):
        raise InputError(
            f"It has 10 - {power[1]}, which looks like a power that has lost its superscript. "
            f"Write 10^-{power[1]}, or if it is a difference, multiply it out."
        )
    for summand in summands:
        summand.refuse_lists_of_values()


def _has_comma_in_number(text: str) -> bool:
    return bool(re.search(r"(?<![\w.])\d+,\d+(?![\d.])", _QUOTED.sub("", text)))


def _refuse_decimal_commas(summands: list[Node]) -> None:
    """Refuse min(x, 0,9), which is valid as the least of three."""
    for node in (node for summand in summands for node in summand.walk()):
        if node.op in FUNCTIONS and len(node.args) > 2:
            raise InputError(
                f"It reads as {node.label}. If that is meant, put a space after each comma."
            )


def _refuse_whole_risk(factors: frozenset[Node]) -> None:
    """Refuse 1 - 0.9^exp(...) and the like, of which only the inside is the score."""
    for factor in factors:
        if any(node.op == "exp" for node in factor.walk()) and (
            len(factor.columns) > 1 or factor.op == "Pow"
        ):
            raise InputError(
                "It looks like the whole formula of a risk or a hazard ratio. Of "
                "1 - S0^exp(M), give only M as the equation, and S0 as the baseline."
            )


def _written(tokens: list[str], words: dict[str, Word]) -> str:
    """The tokens as text, with a space on each side of a sign that joins two values."""
    pieces = []
    for last, token in zip(["", *tokens], tokens, strict=False):
        joins = token not in words and token not in "(),^" and (last in words or last == ")")
        pieces.append(f" {token} " if joins else ", " if token == "," else token)
    return unmask("".join(pieces), words)
