"""The options of `read_table`, checked once."""

from dataclasses import dataclass, fields

from survmark.errors import InputError, check_choice


@dataclass(frozen=True)
class Options:
    sheet: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    missing: frozenset[str] = frozenset()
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
