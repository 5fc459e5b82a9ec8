"""A text file as UTF-8 with plain line ends."""

import gzip
import io
import re
from pathlib import Path

import chardet

from survmark.errors import InputError, warn
from survmark.files.reading.limits import MAX_BYTES, expand, refusing_damage

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WESTERN = ("cp1252", "mac-roman")
_ACCENTED = re.compile(r"\w{0,12}[^\x00-\x7f\xa0]\w{0,12}")
_MARKUP = re.compile(rb"\W{0,9}(<(\?xml|!doctype|html|table)|%PDF|[\[{]\s*[{\"][^\n]*\":)", re.I)
_REMEDY = "Save it as CSV in UTF-8, or give its encoding (--encoding)."


def utf8_lines(path: Path, encoding: str | None) -> bytes:
    """The file's text in UTF-8, each line ending in a line feed."""
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):
        with refusing_damage("a gzip file"), gzip.open(io.BytesIO(content)) as stream:
            content = expand(stream, len(content))
    content = content.removesuffix(b"\x1a")  # the end of a DOS file
    content = _decode(content, encoding, path.name).removeprefix("\ufeff").encode()
    if (nul := content.find(b"\0")) >= 0:
        line = content.count(b"\n", 0, nul) + 1
        raise InputError(f"Line {line} holds a NUL character, so this is not plain text. {_REMEDY}")
    if _MARKUP.match(content):
        raise InputError("It is HTML, XML, JSON or PDF, not a table. Save it as CSV or .xlsx.")
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if content.endswith(b"\n\n") or not content.endswith(b"\n"):
        content = content.rstrip(b"\n") + b"\n"
    return content


def _decode(content: bytes, given: str | None, file_name: str) -> str:
    encoding = given or chardet.detect(
        content, max_bytes=MAX_BYTES, include_encodings=_UNICODE + _WESTERN, compat_names=False
    )["encoding"]  # fmt: skip
    if encoding is None:
        raise InputError(f"It is not text in a usual encoding. {_REMEDY}")
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        raise InputError(f"It is not {encoding} text ({error}). {_REMEDY}") from None
    if not given and encoding in _WESTERN and (word := _ACCENTED.search(text)):
        warn(
            f"{file_name} does not state its encoding and was read as {encoding}, giving "
            f"{word[0]!r}. If that is misspelt, give the encoding (--encoding), such as cp1252, "
            "mac_roman or cp1250."
        )
    return text
