"""The words of a formula, replaced by placeholders so that no parser sees the user's text.

A column can then be called `lambda`, `ph.ecog` or `µg`, which Python's parser would refuse, split
or respell.
"""

import keyword
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from survmark.data.cells import UNSIGNED_NUMBER, label
from survmark.errors import InputError

MAX_LENGTH = 20_000
MAX_BRACKETS = 20
BACKTICK_HINT = (
    "A column name with spaces or symbols goes in backticks, like `NT-proBNP`, or on a command "
    "line in Q('NT-proBNP')."
)

_TOKEN = re.compile(
    rf"""(?P<quoted>`(?:[^`]|``)+`|Q\((?:'[^']+'|"[^"]+")\))
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<number>{UNSIGNED_NUMBER}(?![\w.]))
    | (?P<name>[\w.]+)
    | (?P<space>\s+)
    | (?P<symbol>.)""",
    re.VERBOSE,
)
_PLAIN_NAME = re.compile(r"[^\W\d][\w.]*")
_AFTER_OTHER_NAMES = re.compile(r"\s*(?:\(|=(?!=))")  # those of functions and of arguments
_PLACEHOLDER = re.compile(r"_\d+")


def quote(name: str) -> str:
    """The column's name as a formula needs it: in backticks unless it is one plain word."""
    if _PLAIN_NAME.fullmatch(name) and not keyword.iskeyword(name):
        return name
    return "`" + name.replace("`", "``") + "`"


def unquote(text: str) -> str:
    """A formula, or a part of one, as a reader wants it: without the backticks."""
    return _TOKEN.sub(lambda token: _bare(token[0]) if token["quoted"] else token[0], text)


def for_shell(text: str) -> str:
    """The formula with single quotes alone, which double ones can enclose in any shell."""

    def respelled(token: re.Match[str]) -> str:
        if "'" in token[0] or not (token["quoted"] or token["text"]):
            return token[0]
        return f"Q('{_bare(token[0])}')" if token["quoted"] else f"'{token[0][1:-1]}'"

    return _TOKEN.sub(respelled, text)


def _bare(quoted: str) -> str:
    """The name in `name`, or in Q('name'), which every shell passes on."""
    return quoted[3:-2] if quoted.startswith("Q") else quoted[1:-1].replace("``", "`")


def rename(text: str, names: Mapping[str, str]) -> str:
    """The formula with other names for some of its columns."""

    def renamed(token: re.Match[str]) -> str:
        name = _bare(token[0]) if token["quoted"] else token["name"]
        is_column = name in names and not _AFTER_OTHER_NAMES.match(text, token.end())
        return quote(names[name]) if is_column else token[0]

    return _TOKEN.sub(renamed, text)


class Word(NamedTuple):
    """A name, a number or a piece of quoted text."""

    kind: Literal["name", "number", "text"]
    value: str

    def __str__(self) -> str:
        if self.kind == "text":
            return f"'{self.value}'" if '"' in self.value else f'"{self.value}"'
        return quote(self.value) if self.kind == "name" else label(self.value)


def mask(text: str) -> tuple[str, dict[str, Word]]:
    """The formula with `_0`, `_1`, ... for its words, and the word behind each."""
    words: dict[str, Word] = {}
    pieces = []
    depth = 0
    for token in _TOKEN.finditer(text):
        piece = token[0]
        match token.lastgroup:
            case "space":
                pieces.append(" ")
                continue
            case "symbol":
                depth += (piece in "([") - (piece in ")]")
                _check_symbol(piece, depth)
                pieces.append(piece)
                continue
            case "quoted":
                word = Word("name", _bare(piece))
            case "text":
                word = Word("text", piece[1:-1])
            case "number":
                word = Word("number", piece)
            case _:
                word = Word("name", piece)
        if pieces and pieces[-1] in words:
            pieces.append(" ")
        pieces.append(f"_{len(words)}")
        words[pieces[-1]] = word
    if depth:
        raise InputError("A bracket is never closed.")
    return "".join(pieces), words


def unmask(masked: str, words: dict[str, Word]) -> str:
    """Put the words back, each in its standard spelling."""
    return _PLACEHOLDER.sub(lambda placeholder: str(words[placeholder[0]]), masked)


def _check_symbol(symbol: str, depth: int) -> None:
    if symbol == "~":
        raise InputError(
            "The outcome comes from the cohort, so give only the predictors: leave out '~' and "
            "what stands before it."
        )
    if symbol in "`'\"":
        raise InputError(f"The quote {symbol} is empty or never closed. {BACKTICK_HINT}")
    if symbol not in "+-*/^:()[],<>=!&|":
        raise InputError(f"{symbol!r} has no meaning in a formula. {BACKTICK_HINT}")
    if depth < 0:
        raise InputError(f"{symbol!r} closes a bracket that was never opened.")
    if depth > MAX_BRACKETS:
        raise InputError(f"Brackets are nested deeper than the limit of {MAX_BRACKETS}.")
