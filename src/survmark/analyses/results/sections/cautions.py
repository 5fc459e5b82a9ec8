"""What a reader should be wary of, from the design of the study and its numbers."""

from collections.abc import Mapping

import numpy as np

from survmark.analyses.results.diagnosis import Diagnosis
from survmark.analyses.setup import Setup
from survmark.inference.overfitting import EVENTS_PER_COEFFICIENT, n_parameters
from survmark.report.answer import miscalibration
from survmark.report.diagnostics import faults
from survmark.report.numbers import listing, percent, plural
from survmark.report.view import View

_FEW_CASES = 100  # the usual minimum for a validation study
_MANY_DROPPED = 0.05
_MANY_CENSORED = 1 / 3


def cautions(
    setup: Setup, view: View, horizon: float, diagnoses: Mapping[str, Diagnosis]
) -> list[str]:
    """The doubts that apply. `view` has everyone's rows at `horizon`."""
    texts = [*_validation(setup), *miscalibration(view)]
    found = [
        f"“{name}” shows {listing(kinds, 3)}"
        for name, diagnosis in diagnoses.items()
        if (kinds := faults(diagnosis.checks.findings)["fault"].unique().tolist())
    ]
    if found:
        texts.append(f"A model may have the wrong form: {'; '.join(found)}. See the diagnostics.")
    if len(setup.scores) > 1 and not setup.nestings:
        text = "No test of nested models applies, so the scores are compared as rivals."
        if len(setup.with_risks) < len(setup.scores):
            text += " To test what a marker adds, fit the same model with and without it."
        texts.append(text)
    texts += _data(setup, view, horizon)
    looks = {"horizons": setup.horizons.size > 1, "subgroups": bool(setup.groups)}
    several = [name for name, applies in looks.items() if applies]
    if setup.options.inference == "none":
        texts.append("The measures of accuracy have no intervals, so any of them may be chance.")
    elif several:
        texts.append(f"The intervals do not allow for looking at several {listing(several)}.")
    return texts


def _validation(setup: Setup) -> list[str]:
    kinds = set(setup.options.validation)
    fitted, overfitted = (
        listing((f"“{name}”" for name in names), 4) for names in (setup.fitted, setup.overfitted)
    )
    if not fitted:
        return [
            "No score was fitted here. The figures are an external validation only if these "
            "subjects had no part in making or choosing the scores."
        ]
    texts = [
        "The validation is internal: it allows for overfitting, but not for another hospital, "
        "period or assay, nor for choices made after seeing these data."
    ]
    if kinds == {"apparent"}:
        texts = [
            f"The figures of {fitted} are apparent: fitted and judged on the same subjects, so "
            "they flatter, and a larger model more."
        ]
    if overfitted and kinds.isdisjoint({"cv", "jackknife"}):
        texts.append(
            f"Only held-out subjects can judge {overfitted}, so no verdict rests on these figures. "
            "Use validation='cv'."
        )
    elif overfitted and setup.options.adapts:
        texts.append(
            f"The figures are cross-validated, as the correction for optimism is too weak for "
            f"{overfitted}."
        )
    return texts


def _data(setup: Setup, view: View, horizon: float) -> list[str]:
    sample, when, texts = setup.sample, view.when(horizon), []
    early = sample.status[: sample.stop(horizon)]
    cases, events = sample.n_events(horizon), sample.n_events()
    if cases < _FEW_CASES:
        texts.append(f"The estimates at {when} rest on only {plural(cases, 'event')}.")
    if (followed := len(sample) - early.size) < _FEW_CASES:
        texts.append(f"Follow-up reaches {when} for only {plural(followed, 'subject')}.")
    widths = {name: n_parameters(predictor) for name, predictor in setup.predictors.items()}
    if max(widths.values()) * EVENTS_PER_COEFFICIENT > events:
        widest = max(widths, key=widths.__getitem__)
        texts.append(
            f"“{widest}” has {plural(widths[widest], 'parameter')} for "
            f"{plural(events, 'event')}, under {EVENTS_PER_COEFFICIENT} events each, so it may "
            "be overfitted."
        )
    if (dropped := 1 - len(sample) / len(sample.cohort)) > _MANY_DROPPED:
        worst = max(sample.missing, key=sample.missing.__getitem__)
        texts.append(
            f"{percent(dropped, 0)} of the rows were dropped for missing values, most often of "
            f"{worst}. The results may not hold for such subjects."
        )
    if (censored := np.count_nonzero(early == 0) / len(sample)) > _MANY_CENSORED:
        texts.append(
            f"{percent(censored, 0)} of the subjects were censored before {when}. The estimates "
            "assume that they fared like similar subjects who stayed."
        )
    if len(sample.cohort.censored_values) > 1:
        values = listing(map(str, sample.cohort.censored_values))
        texts.append(
            f"The values {values} of {sample.cohort.event_name} all count as censoring. If one of "
            "them rules out the event, it is a competing event, and risks are overstated."
        )
    return texts
