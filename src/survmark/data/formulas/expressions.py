"""One factor of a formula, such as `log2(bili)`, as a tree of allowed operations.

Python's parser gives the syntax. Nothing is compiled or run: what is not listed here is refused.
"""

import ast
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from survmark.data.cells import label
from survmark.data.formulas.tokens import BACKTICK_HINT, Word, unmask
from survmark.errors import InputError

MAX_DEPTH = 100
MAX_KNOTS = 10

_UNARY: dict[str, Callable[..., Any]] = {
    "I": np.positive,
    "offset": np.positive,
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
}
_BINARY = {"min": np.minimum, "max": np.maximum, "pmin": np.minimum, "pmax": np.maximum}
# Keyed by the class names in `ast`.
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Sub": np.subtract,
    "Mult": np.multiply,
    "Div": np.divide,
    "Pow": np.power,
    "USub": np.negative,
    "UAdd": np.positive,
    "Lt": np.less,
    "LtE": np.less_equal,
    "Gt": np.greater,
    "GtE": np.greater_equal,
    "Eq": np.equal,
    "NotEq": np.not_equal,
    "And": np.logical_and,
    "Or": np.logical_or,
}
ARITHMETIC = _UNARY | _BINARY | _OPERATORS
_USAGE = {
    **{name: f"{name}(x)" for name in (*_UNARY, "scale")},
    **{name: f"{name}(x, 1.4)" for name in _BINARY},
    **{name: f'{name}(column) or {name}(column, ref="level")' for name in ("C", "factor")},
    "rcs": f"rcs(x, 4) with 3 to {MAX_KNOTS} knots, or rcs(x, [1, 2, 5]) with rising knots",
    "cut": "cut(x, [20, 50]) with rising cut points, and right=False if wanted",
}
FUNCTIONS = tuple(_USAGE)
_TRUTH = {"True": True, "TRUE": True, "False": False, "FALSE": False}


@dataclass(frozen=True)
class Node:
    """An operation on `args`. Two nodes are the same if they are spelled the same.

    `op` is a key of `ARITHMETIC`, or one of these, with its `options`:
    "column" (name), "number" (value), "is" (level, whether equal), "scale", "C" (reference level
    or None), "rcs" (the number of knots, or three or more knots), "cut" (points, right-closed).
    """

    label: str
    op: str = field(compare=False)
    args: tuple["Node", ...] = field(default=(), compare=False)
    options: tuple[Any, ...] = field(default=(), compare=False)

    def walk(self) -> Iterator["Node"]:
        """Every node of the tree, arguments first."""
        for arg in self.args:
            yield from arg.walk()
        yield self

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns used, in order."""
        return tuple(dict.fromkeys(node.options[0] for node in self.walk() if node.op == "column"))

    def refuse_lists_of_values(self) -> None:
        """Refuse stage == 2 | 3 and stage == 2-3, which are valid but not what is meant."""
        for node in self.walk():
            constants = [arg.op for arg in node.args if not arg.columns]
            is_range = node.op in ("Eq", "NotEq") and "Sub" in constants
            if is_range or (node.op in ("And", "Or") and constants):
                raise InputError(
                    f"In {node.label}, each value needs a comparison of its own. Write "
                    "(stage == 2 | stage == 3), or for a range (2 <= stage <= 3)."
                )


def parse_factor(masked: str, words: dict[str, Word]) -> Node:
    """The checked tree of one factor, given as `tokens.mask` leaves it."""
    factor = parse_expression(masked, words, outermost=True)
    if not factor.columns:
        raise InputError(
            f"{factor.label} uses no column, but every term must: the model itself takes care of "
            f"the intercept. {BACKTICK_HINT}"
        )
    return factor


def parse_expression(masked: str, words: dict[str, Word], *, outermost: bool = False) -> Node:
    """The checked tree of any arithmetic. Only an `outermost` one may give several columns."""
    # R's ^, & and | bind like Python's **, and, or.
    source = re.sub(r"\|\|?", " or ", re.sub("&&?", " and ", masked.replace("^", "**")))
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, RecursionError, MemoryError):
        raise InputError(f"{unmask(masked, words)} cannot be read. {BACKTICK_HINT}") from None
    level: list[ast.AST] = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise InputError(f"A term has more than the limit of {MAX_DEPTH} nested operations.")
    return _Reader(words).read(tree, outermost=outermost)


@dataclass
class _Reader:
    words: dict[str, Word]

    def spell(self, tree: ast.expr) -> str:
        source = ast.unparse(tree).replace(" ** ", "^").replace(" and ", " & ")
        return unmask(source.replace(" or ", " | "), self.words)

    def word(self, tree: ast.expr | None, kind: str) -> str | None:
        """The word's value, if the tree is one word of this kind."""
        if isinstance(tree, ast.Name) and self.words[tree.id].kind == kind:
            return self.words[tree.id].value
        return None

    def read(self, tree: ast.expr, *, outermost: bool = False) -> Node:
        text = self.spell(tree)
        operator: ast.AST
        match tree:
            case ast.Name() if name := self.word(tree, "name"):
                return Node(text, "column", options=(name,))
            case ast.Name() if math.isfinite(value := self.constant(tree)):
                return Node(text, "number", options=(value,))
            case ast.Call(func=function) if name := self.word(function, "name"):
                return self.read_call(name, tree, text, outermost)
            case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [right]) if (
                self.word(left, "name") and (level := self.word(right, "text")) is not None
            ):
                equal = isinstance(operator, ast.Eq)
                return Node(text, "is", (self.read(left),), (label(level), equal))
            case ast.Compare(left, [ast.Eq() | ast.NotEq()] as signs, [right]) if (
                self.word(right, "name") and self.word(left, "text") is not None
            ):
                return self.read(ast.Compare(right, signs, [left]))
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                operands = [left, right]
            case ast.Compare(
                left, [ast.Lt() | ast.LtE(), ast.Lt() | ast.LtE()] as signs, [x, high]
            ):
                operator = ast.And()  # a band, as in 20 < x <= 50
                operands = [ast.Compare(left, signs[:1], [x]), ast.Compare(x, signs[1:], [high])]
            case ast.UnaryOp(operator, operand):
                operands = [operand]
            case ast.BoolOp(operator, operands):
                pass
            case _:
                operator = tree
        if type(operator).__name__ not in _OPERATORS:
            raise InputError(f"{text} is not allowed in a formula. {BACKTICK_HINT}")
        return Node(text, type(operator).__name__, tuple(map(self.read, operands)))

    def read_call(self, name: str, call: ast.Call, text: str, outermost: bool) -> Node:
        if name not in _USAGE:
            hint = (
                "Give strata as the model's strata= option." if name == "strata" else BACKTICK_HINT
            )
            raise InputError(f"{name} is not one of the functions {', '.join(FUNCTIONS)}. {hint}")
        if name in ("C", "factor", "rcs", "cut") and not outermost:
            raise InputError(
                f"{text} gives several columns, so it cannot be used in a calculation."
            )
        if name == "offset" and not outermost:
            raise InputError(f"{text} must be a term of its own. Put any arithmetic inside it.")
        named = {self.words[k.arg].value if k.arg else "": k.value for k in call.keywords}
        if len(named) == len(call.keywords):
            options = self.read_options(name, call.args, named)
            if options is not None:
                args = call.args if name in _BINARY else call.args[:1]
                op = "C" if name == "factor" else name
                return Node(text, op, tuple(map(self.read, args)), options)
        raise InputError(f"{text} has the wrong arguments. Write {_USAGE[name]}.")

    def read_options(
        self, function: str, args: list[ast.expr], named: dict[str, ast.expr]
    ) -> tuple[Any, ...] | None:
        """What follows the variable in a call, or None if that is wrong."""
        if function in _BINARY:
            return () if len(args) > 1 and not named else None
        if not args:
            return None
        right: bool | None = True
        if function == "cut" and "right" in named:
            right = _TRUTH.get(self.word(named.pop("right"), "name") or "")
        keywords = {"C": ("ref",), "factor": ("ref",), "rcs": ("k", "knots"), "cut": ("breaks",)}
        extra = [*args[1:], *named.values()]
        if right is None or not set(named) <= set(keywords.get(function, ())):
            return None
        match function, extra:
            case "C" | "factor", [] | [ast.Name() | ast.UnaryOp()] if self.word(args[0], "name"):
                if not extra:
                    return (None,)
                given = self.word(extra[0], "text") or self.word(extra[0], "name")
                return (label(given or self.spell(extra[0])),)
            case "rcs", [count] if self.constant(count) in range(3, MAX_KNOTS + 1):
                return (int(self.constant(count)),)
            case "rcs", [listed] if 3 <= len(knots := self.rising(listed)) <= MAX_KNOTS:
                return knots
            case "cut", [listed] if points := self.rising(listed):
                return (points, right)
            case _, [] if function in _UNARY or function == "scale":
                return ()
        return None

    def constant(self, tree: ast.expr) -> float:
        """A number with its sign, or NaN if the tree is anything else."""
        if isinstance(tree, ast.UnaryOp) and isinstance(tree.op, ast.USub):
            return -self.constant(tree.operand)
        if self.word(tree, "name") in ("Inf", "inf"):
            return math.inf
        return float(self.word(tree, "number") or "nan")

    def rising(self, tree: ast.expr) -> tuple[float, ...]:
        """The finite numbers of `[1, 2]` or R's `c(1, 2)`; none unless they rise."""
        match tree:
            case ast.List(items) | ast.Tuple(items):
                pass
            case ast.Call(function, items, []) if self.word(function, "name") == "c":
                pass
            case _:
                return ()
        numbers = np.array([self.constant(item) for item in items])
        if np.isnan(numbers).any() or (numbers[1:] <= numbers[:-1]).any():
            return ()
        return tuple(numbers[np.isfinite(numbers)].tolist())
