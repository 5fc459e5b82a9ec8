"""Every public name has complete help with an example that runs, and the API page is current."""

import doctest
import inspect
import warnings

import pytest
from matplotlib import pyplot
from numpydoc.validate import validate
from write_api import PAGE, current_page, is_called_by_users, is_property, parse, public_members

import survmark as sm

# An extended summary and See Also are optional, and a summary may be a question or a noun phrase.
OPTIONAL_CHECKS = {"ES01", "SA01", "SS03", "SS05"}

NAMES = {name: getattr(sm, name) for name in sm.__all__}
MEMBERS = {
    member: f"{name}.{label}"
    for name, public in NAMES.items()
    for label, member in public_members(public).items()
}
CALLABLES = NAMES | {name: member for member, name in MEMBERS.items() if not is_property(member)}
RETURNED = {value.type for it in CALLABLES.values() for value in parse(it)["Returns"]}


@pytest.mark.parametrize("name", CALLABLES)
def test_the_docstring_is_complete(name):
    documented, optional = CALLABLES[name], OPTIONAL_CHECKS
    if not is_called_by_users(documented):  # survmark makes it, so its constructor is not public
        assert any(base.__name__ in RETURNED or base is Exception for base in documented.__mro__)
        optional = optional | {"PR01"}
    errors = validate(f"{documented.__module__}.{documented.__qualname__}")["errors"]
    assert [message for code, message in errors if code not in optional] == []


def test_every_property_has_a_docstring():
    assert [name for member, name in MEMBERS.items() if not member.__doc__] == []


@pytest.mark.parametrize("name", CALLABLES)
def test_the_example_runs_as_shown(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = inspect.getdoc(CALLABLES[name])
    example = doctest.DocTestParser().get_doctest(text, {"__name__": "__main__"}, name, None, 0)
    with warnings.catch_warnings():
        result = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE).run(
            example
        )
    pyplot.close("all")
    assert result.attempted
    assert not result.failed


def test_the_api_page_is_current():
    assert PAGE.read_text("utf-8") == current_page(), "Run python scripts/write_api.py"
