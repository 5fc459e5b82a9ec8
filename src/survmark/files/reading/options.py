"""The options of `read_table`, checked once."""

import difflib
from collections.abc import Mapping
from dataclasses import dataclass, fields

from survmark.arguments import one_or_many
from survmark.errors import InputError, check_choice
from survmark.files.spellings import as_text, tidy


class MissingCodes:
    """The user's own codes for missing, as text: for every column, and for single ones."""

    def __init__(self, given: object) -> None:
        self._everywhere: frozenset[str] = frozenset()
        self._by_column: list[tuple[str, frozenset[str]]] = []
        for item in [given] if isinstance(given, Mapping) else one_or_many(given):
            if isinstance(item, Mapping):
                self._by_column += [(str(name), _codes(codes)) for name, codes in item.items()]
            else:
                self._everywhere |= _codes(item)

    def by_name(self, columns: list[str]) -> dict[str, frozenset[str]]:
        """Each column's codes. Capitals and spaces in a name matter only if they tell two apart."""
        found = dict.fromkeys(columns, self._everywhere)
        for name, codes in self._by_column:
            alike = [name] if name in found else [c for c in columns if tidy(c) == tidy(name)]
            alike = alike or [c for c in columns if tidy(c).casefold() == tidy(name).casefold()]
            if len(alike) != 1:
                near = alike or difflib.get_close_matches(name, columns, 5, cutoff=0)
                raise InputError(
                    f"missing has codes for {name!r}, but no single column has that name. The "
                    f"nearest are {', '.join(map(repr, near))}."
                )
            found[alike[0]] |= codes
        return found


def _codes(given: object) -> frozenset[str]:
    if isinstance(given, Mapping):
        raise InputError(f"missing has {given!r} for a column, but needs a value or a list.")
    return frozenset(tidy(as_text(code)) for code in one_or_many(given))


@dataclass(frozen=True)
class Options:
    missing: MissingCodes
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    value_labels: bool = True

    def __post_init__(self) -> None:
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        if self.delimiter is not None:
            check_choice("delimiter", self.delimiter, tuple(",;\t| :~^!$#"))
        row = self.header_row
        if row is not None and (type(row) is not int or row < 1):
            raise InputError(f"header_row is {row!r}, but must be a row number, counted from 1.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, TypeError, ValueError):
                raise InputError(
                    f"encoding is {self.encoding!r}, but must name one, such as 'cp1252'."
                ) from None

    def allow_only(self, kind: str, *names: str) -> None:
        """Refuse an option that means nothing for this kind of file."""
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name not in (*names, "missing") and value != field.default:
                raise InputError(f"{field.name}={value!r} does not apply to {kind}. Leave it out.")
