"""Is a Cox model's form right: its curves, interactions and proportional hazards?"""

from survmark.analyses.calls import python_call
from survmark.analyses.results.diagnosis import Diagnosis
from survmark.data.cohort import Cohort
from survmark.errors import InputError, collect_warnings
from survmark.models.cox.model import Cox, FittedCox
from survmark.models.diagnostics import Diagnostics


def diagnose(model: Cox | FittedCox, cohort: Cohort | None = None) -> Diagnosis:
    """Check a Cox model for non-linearity, missing interactions and non-proportional hazards.

    Each continuous term is tested against a four-knot spline, and each pair of terms for an
    interaction, by likelihood-ratio and Wald tests. Proportional hazards get Grambsch and
    Therneau's score test. Under sampling weights, all get robust score tests. Each finding comes
    with the model that would mend it.

    Parameters
    ----------
    model : Cox or FittedModel
        A Cox model, fitted or not.
    cohort : Cohort, optional
        The cohort to fit it to, or that it was fitted on. Only a loaded or unfitted model needs it.

    Returns
    -------
    Diagnosis
        `.table()` has a row for each test, with Holm's `p_adjusted` and the `remedy`. `.plot()`
        draws the residuals.

    Raises
    ------
    InputError
        If the model is not a Cox model, or its cohort is needed and not given.

    Examples
    --------
    >>> import survmark as sm
    >>> pbc = sm.Cohort(sm.load_dataset("pbc"), time="time", event="status", event_values=[1, 2])
    >>> tests = sm.diagnose(sm.Cox("age + bili"), pbc).table()
    >>> tests.query("p_adjusted < 0.001")[["kind", "term", "test"]]
                kind  term              test
    2  non-linearity  bili  likelihood ratio
    3  non-linearity  bili              Wald
    """
    if not isinstance(model, Cox | FittedCox):
        raise InputError(
            f"model is a {type(getattr(model, 'model', model)).__name__}, but must be a Cox model, "
            "fitted or not: diagnose(sm.Cox('age + log2(bili)'), cohort)."
        )
    with collect_warnings() as warnings:
        if isinstance(model, FittedCox):
            fitter = model.bound_to(cohort)
        elif cohort is None:
            raise InputError(
                "The model is not fitted yet: give the cohort, diagnose(model, cohort)."
            )
        else:
            fitter = model.fit(cohort).bound_to(None)
    call = python_call("diagnose", model=fitter.model, cohort=fitter.sample.cohort)
    return Diagnosis(fitter, Diagnostics.of(fitter), tuple(warnings), call=call)
