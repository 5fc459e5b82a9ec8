"""The analyses spell out their keywords, and ignore none."""

import inspect

import pytest

import survmark as sm
from survmark.analyses.keywords import with_shared_help

FUNCTIONS = [name for name in sm.__all__ if inspect.isfunction(getattr(sm, name))]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_keyword_is_in_the_signature(name):
    parameters = inspect.signature(getattr(sm, name)).parameters.values()
    assert all(parameter.kind != parameter.VAR_KEYWORD for parameter in parameters)


@pytest.mark.parametrize("keywords", [{"folds": 10}, {"repeats": 5}, {"leave_out": 1}])
def test_a_setting_of_another_validation_is_refused_even_at_its_default(pbc, keywords):
    with pytest.raises(sm.InputError, match="applies only to validation="):
        sm.roc(pbc, "bili", 1826, **keywords)


def test_a_common_keyword_that_an_analysis_lacks_gets_a_remedy(pbc):
    with pytest.raises(sm.InputError, match=r"screen has no reference.*adjust_for"):
        sm.screen(pbc, "bili", 1826, reference="bili")
    with pytest.raises(sm.InputError, match=r"simulate has no by.*own scenario"):
        sm.simulate(sm.Scenario("x"), "x", 1, n=50, by="x")
    with pytest.raises(TypeError, match="n_resample"):
        sm.screen(pbc, "bili", 1826, n_resample=10)


def test_shared_help_leaves_a_stripped_docstring_alone():
    def as_under_python_oo(cohort): ...

    assert with_shared_help(as_under_python_oo).__doc__ is None
