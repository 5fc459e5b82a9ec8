"""Published and updated scores as they are typed on the command line and in TOML."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import survmark
from survmark.cli.options import split, split_name
from survmark.errors import InputError, check_choice

if TYPE_CHECKING:
    from survmark.models.published import Published
    from survmark.models.regression.fitted import FittedModel
    from survmark.models.updated import Updated

MAIN_SETTINGS = {"published": "equation", "updated": "model"}
"""For each option, the keyword of what stands before its first semicolon."""
_UPDATING = ("how", "add", "ties")
_PART = re.compile(r"""(?:`[^`]*`|"[^"]*"|'[^']*'|[^;])+""")


def originals(
    files: list[Path] | None, equations: list[str] | None
) -> list[tuple[str, FittedModel | Published]]:
    """The saved models, named after their files, and then the published scores."""
    saved = [(path.stem, survmark.load_model(path)) for path in files or ()]
    return [*saved, *map(parse_published, equations or ())]


def parse_published(text: str) -> tuple[str, Published]:
    """A score and its name, from "[name=]equation[; baseline=horizon:survival,...]"."""
    name, equation, settings = _parts("--published", text, ["baseline"])
    baseline: dict[str, Any] | None = None
    if "baseline" in settings:
        pairs = [re.split(r"\s*[:=]\s*", item) for item in split([settings["baseline"]])]
        if any(len(pair) != 2 for pair in pairs) or len(baseline := dict(pairs)) < len(pairs):
            raise InputError(
                f"baseline is {settings['baseline']!r}, but must give each horizon once with its "
                "survival, and a decimal point, as in baseline=5y:0.72,10y:0.55."
            )
    published = survmark.Published(equation, baseline)
    return name or published.name, published


def parse_updated(text: str, known: Mapping[str, Any]) -> tuple[str, Updated]:
    """From "[name=][original][; how=...][; add=...]". One `known` original need not be named."""
    name, original, settings = _parts("--updated", text, _UPDATING)
    if not original and len(known) == 1:
        (original,) = known
    if original not in known:
        choices = f"one of {', '.join(map(repr, known))}" if known else "one"
        raise InputError(
            f"--updated is {text!r}, but must name the score to update: {choices} that is given by "
            '--saved-model or --published, as in "new=old; how=slope".'
        )
    model = survmark.Updated(known[original], **settings)
    return name or f"{original}, {model.changes}", model


def from_table(option: str, name: str, table: object) -> str:
    """An entry of a TOML table as the command line has it: text already, or a table of keywords."""
    if not isinstance(table, dict):
        return f"{name}={table}"
    settings = dict(table)
    parts = [f"{name}={settings.pop(MAIN_SETTINGS[option], '')}"]
    for key, value in settings.items():
        if isinstance(value, dict):
            value = ",".join(f"{horizon}:{survival}" for horizon, survival in value.items())
        parts.append(f"{key}={value}")
    return "; ".join(parts)


def _parts(option: str, text: str, keys: Collection[str]) -> tuple[str | None, str, dict[str, Any]]:
    """The name, what follows it, and the settings."""
    first, *extras = [part.strip() for part in _PART.findall(text)] or [""]
    if first.partition("=")[0].strip() in keys and option == "--updated":
        first, extras = "", [first, *extras]
    settings = {}
    for key, _, value in (extra.partition("=") for extra in extras if extra):
        check_choice(f"A setting of {option}", key := key.strip(), keys)
        if key in settings:
            raise InputError(f"{option} has {key} twice. Give it once.")
        settings[key] = value.strip()
    return *split_name(first), settings
