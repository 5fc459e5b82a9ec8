"""What happens around every command: parsing, messages, printing and saving."""

import dataclasses
import inspect
import io
import os
import re
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from cyclopts import App, UnknownOptionError

from survmark.cli.analysis_file import FILE_NAME, analysis_toml
from survmark.cli.messages import option_at_fault, progress, tell
from survmark.cli.options import Arguments
from survmark.errors import InputError, SurvmarkWarning
from survmark.shell import shell_line

_FORMULA = re.compile(r"--(?:model|published|updated|where|adjust-for|covariates)(?:=|$)")
_LONGEST_LINE = 4000  # with its quotes, still within the 8,191 characters that cmd takes


def run_command(app: App, tokens: list[str]) -> None:
    """Call the command that `tokens` name, print its result, and save it if it has an `Output`."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a column's name may not fit the console's code
    try:
        command, bound, _ = app.parse_args(tokens, exit_on_error=False, print_error=False)
    except UnknownOptionError as error:
        if (error.token.keyword or error.token.value).partition("=")[0] != "--scheduler":
            raise
        raise InputError(
            f"{tokens[0]} runs on this machine alone, so leave --scheduler out. It is for "
            f"{', '.join(_cluster_commands(app))}, and for their analysis files."
        ) from None
    if not command.__module__.startswith("survmark"):  # --help or --version
        command(*bound.args, **bound.kwargs)
        return
    bound.apply_defaults()
    settings = flatten(bound.arguments)
    folder = settings["out"] if "output" in bound.arguments else None
    with _messages(settings):
        if folder is not None:
            from survmark.files.writing import check_folder

            check_folder(
                folder,
                ("report.html", "manuscript.docx", "estimates.csv", "tables.xlsx", FILE_NAME)
                + ("calculator.html",) * (command.__name__ == "evaluate"),
            )
        result = command(*bound.args, **bound.kwargs)
        if result is not None and not isinstance(result, Arguments):
            progress("Writing the report")
            say(str(result))
            if folder is not None:
                extra = {FILE_NAME: analysis_toml(tokens[0], settings, folder)}
                result.save(folder, command=_line(tokens, result.call), extra_files=extra)
                say(f"\nThe report is {folder / 'report.html'}")
    if isinstance(result, Arguments):
        run_command(app, result)


def _cluster_commands(app: App) -> list[str]:
    """The commands that take --scheduler."""
    commands = {name: app[name].default_command for name in app}
    return [
        n for n, own in commands.items() if own and "running" in inspect.signature(own).parameters
    ]


def _line(tokens: list[str], call: str) -> str:
    """The command for the report, unless it is long or names patients."""
    from survmark.data.conditions import WITHHELD
    from survmark.data.formulas.tokens import for_shell

    if WITHHELD in call or sum(map(len, tokens)) > _LONGEST_LINE:
        return f"survmark run {FILE_NAME} --out again"
    words = ["survmark"]
    for before, token in pairwise(["", *tokens]):
        if "--scheduler" in (before, token.partition("=")[0]):
            continue  # whoever repeats the command must not send their data there
        is_formula = _FORMULA.fullmatch(words[-1]) or _FORMULA.match(token)
        words.append(for_shell(token) if is_formula else token)
    return shell_line(words)


def say(text: str) -> None:
    """Print. A reader that stops early, such as `head`, must not cost the saved results."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def flatten(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Every option by name, with the groups of options opened up."""
    flat: dict[str, Any] = {}
    for name, value in arguments.items():
        flat |= vars(value) if dataclasses.is_dataclass(value) else {name: value}
    return flat


@contextmanager
def _messages(settings: Mapping[str, Any]) -> Iterator[None]:
    """Plain warnings, a line when compiling starts, and refusals in the command line's terms."""
    from numba.core import event

    class Compiling(event.Listener):  # type: ignore[misc]
        announced = False

        def on_start(self, _: object) -> None:
            if not self.announced:
                self.announced = True
                tell("Compiling for this machine, and caching that if possible.", compiling=True)

        def on_end(self, _: object) -> None: ...

    def show(message: Warning | str, *_: object, **__: object) -> None:
        tell(f"survmark: warning: {message}", warning=str(message))

    with warnings.catch_warnings(), event.install_listener("numba:compile", Compiling()):
        warnings.simplefilter("default", SurvmarkWarning)
        warnings.showwarning = show
        try:
            yield
        except InputError as error:
            refusal = InputError(f"{error}{_spellings(str(error), settings)}")
            refusal.option = option_at_fault(str(error), settings)
            raise refusal from None


def _spellings(message: str, settings: Mapping[str, Any]) -> str:
    """How to type the library's keywords that a message names."""
    flags = {name: f"--{name.replace('_', '-')}" for name in settings if "_" in name}
    flags |= {"n_resamples": "--resamples", "n_jobs": "--jobs"}
    named = [
        f"{name} is {flag}"
        for name, flag in flags.items()
        if re.search(rf"(?<!['\w]){name}\b", message) and flag not in message
    ]
    return f"\nOn the command line, {' and '.join(named)}." if named else ""
