"""Command lines that bash, PowerShell and cmd all read alike."""

import re
import shlex
from collections.abc import Iterable

_BARE = re.compile(r"[\w./:=+-]+")
_READ_IN_DOUBLE_QUOTES = re.compile(r'["$`]|!(?![= ])|\\(?:\\|$)')


def shell_line(words: Iterable[str]) -> str:
    """The words, in double quotes where needed. What those cannot hold is quoted for bash."""

    def quoted(word: str) -> str:
        if _BARE.fullmatch(word):
            return word
        return shlex.quote(word) if _READ_IN_DOUBLE_QUOTES.search(word) else f'"{word}"'

    return " ".join(map(quoted, words))
