"""The docs' examples run, their links lead somewhere, and the references are complete."""

import re
import shlex
from pathlib import Path

import matplotlib as mpl
import pytest

import survmark as sm
from survmark.cli import app, main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(text):
    lines = text.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("survmark ")]


@pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning")
@every_page
def test_examples(page, tmp_path, monkeypatch):
    """Python and `sh` blocks run in order. Commands in other blocks need only parse."""
    mpl.use("agg")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": __name__}
    for language, text in blocks(page):
        if language == "python":
            exec(compile(text, page.name, "exec"), names)
        for arguments in commands(text):
            if language == "sh":
                assert main(arguments) == 0
            else:
                assert app.parse_args(arguments, exit_on_error=False)
    from matplotlib import pyplot

    pyplot.close("all")


def anchors(page):
    """Its headings, as GitHub turns them into anchors."""
    text = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.*)", text, re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links(page):
    links = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8"))
    for name, anchor in links:
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    paths = [page.relative_to(ROOT).as_posix() for page in PAGES[1:]]
    assert [path for path in paths if path not in readme] == []


def test_the_references_name_every_public_name_and_command():
    api, cli = ((ROOT / "docs" / name).read_text("utf-8") for name in ("api.md", "commands.md"))
    assert [name for name in sm.__all__ if f"`{name}" not in api] == []
    assert [name for name in app if name[0] != "-" and f"`{name}`" not in cli] == []
