"""Options that give something for each of several columns: missing, recode and labels.

Each value is typed as COLUMN=..., or is a JSON object, as which a TOML file's table arrives.
"""

import json
import re
from collections.abc import Collection
from typing import Any

from survmark.errors import InputError

BY_COLUMN = ("missing", "recode", "labels")
_EQUALS = re.compile(r"(?<![<>!=])=(?!=)")  # not that of a value such as <=20


def as_table(text: str) -> dict[str, Any] | None:
    """The JSON object, if the text is one."""
    try:
        return dict(json.loads(text)) if text.startswith('{"') else None
    except (ValueError, RecursionError):
        return None


def parse_missing(texts: list[str]) -> tuple[list[str], dict[str, list[Any]]]:
    """The codes for every column, as in -99,ND, and those of single ones, as in hb=999,888."""
    everywhere: list[str] = []
    by_column: dict[str, list[Any]] = {}
    for text in texts:
        if (table := as_table(text)) is None:
            *names, values = _EQUALS.split(text)
            codes = [code.strip() for code in values.split(",") if code.strip()]
            if not any(names):
                everywhere += [code.strip() for code in text.split(",") if code.strip()]
                continue
            if not codes or any(re.fullmatch(r"[-\d.]+,.*", name) for name in names[1:]):
                raise InputError(
                    f"--missing is {text!r}, but must give one column its codes, as in hb=999,888. "
                    "Repeat --missing for each column."
                )
            table = {"=".join(names).strip(): codes}
        for name, given in table.items():
            by_column.setdefault(name, []).extend(given if isinstance(given, list) else [given])
    return everywhere, by_column


def parse_recode(texts: list[str], columns: Collection[str]) -> dict[str, dict[str, Any]]:
    """From COLUMN:OLD=NEW. With nothing for NEW, the value is missing."""
    recode: dict[str, dict[str, Any]] = {}
    for text in texts:
        if (table := as_table(text)) is None:
            name, change = _split(text, ":", columns)
            parts = _EQUALS.split(change)
            table = {name: dict([parts]) if len(parts) == 2 else None}
        for name, changes in table.items():
            if not isinstance(changes, dict):
                raise InputError(
                    f"--recode is {text!r:.80}, but must be COLUMN:OLD=NEW, as in sex:F=Female. "
                    "Repeat --recode for each value."
                )
            own = recode.setdefault(name, {})
            for old, new in changes.items():
                if own.setdefault(old, new) != new:
                    raise InputError(f"--recode gives {old!r} of {name!r} two values. Keep one.")
    return recode


def parse_labels(texts: list[str], columns: Collection[str]) -> dict[str, str]:
    """From COLUMN=LABEL."""
    labels: dict[str, str] = {}
    for text in texts:
        if (table := as_table(text)) is None and "=" not in text:
            raise InputError(f"--labels is {text!r}, but must be COLUMN=LABEL. Repeat it for each.")
        labels |= dict([_split(text, "=", columns)]) if table is None else table
    return labels


def _split(text: str, sign: str, columns: Collection[str]) -> tuple[str, str]:
    """At the sign that follows a column's name, which may itself hold that sign."""
    places = [at for at, letter in enumerate(text) if letter == sign] or [len(text)]
    at = next((at for at in reversed(places) if text[:at] in columns), places[0])
    return text[:at].strip(), text[at + 1 :]
