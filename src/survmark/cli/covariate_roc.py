"""`survmark covariate-roc`."""

import re
from typing import Literal

import survmark
from survmark.cli.options import (
    Data,
    Horizons,
    Intervals,
    Outcome,
    Output,
    Reading,
    Running,
    Values,
    given,
    split,
)
from survmark.cli.scores import parse_marker
from survmark.errors import InputError

_BEFORE_A_NAME = re.compile(r",(?=[^,=]*=)")


def covariate_roc(
    data: Data,
    /,
    *,
    outcome: Outcome = Outcome(),
    horizon: Horizons,
    marker: list[str],
    covariates: str,
    at: list[str] | None = None,
    model: Literal["transformation", "cox"] | None = None,
    scale: Literal["normal-scores", "given"] | None = None,
    definition: Values = None,
    static_time: str | None = None,
    reference: str | None = None,
    output: Output = Output(),
    intervals: Intervals = Intervals(),
    running: Running = Running(),
    reading: Reading = Reading(),
) -> object:
    """For whom and when does a marker work? ROC curves at given covariate values.

    Args:
        marker: [NAME=]COLUMN, or an expression such as log(upcr); add :lower if low values are
            bad. Repeat it for each marker.
        covariates: A formula, such as "age + sex".
        at: A profile, such as age=60,sex=f. Repeat it for each. A covariate that is left out
            takes each of its categories, or else its median.
        model: The event time's model; transformation by default.
        scale: Model each marker's normal scores (the default), or its values as given.
        definition: Any of cumulative/dynamic (the default), incident/dynamic, incident/static.
        static_time: When the controls of incident/static are event-free.
        reference: The marker that the others are compared with; by default, all pairs are.
    """
    cohort = outcome.cohort(reading.table(data))
    markers = dict(parse_marker(text, cohort.data.columns) for text in marker)
    if len(markers) < len(marker):
        raise InputError("Two markers have the same name. Name each, as in NAME=COLUMN.")
    keywords = given(
        at=[_profile(text) for text in at or ()],
        model=model,
        scale=scale,
        definition=split(definition),
        static_time=static_time,
        reference=reference,
    )
    keywords |= intervals.keywords()
    return running.run(
        survmark.covariate_roc, cohort, markers, split(horizon), covariates=covariates, **keywords
    )


def _profile(text: str) -> dict[str, str]:
    pairs = [item.partition("=") for item in _BEFORE_A_NAME.split(text)]
    profile = {name.strip(): value.strip() for name, _, value in pairs}
    if len(profile) < len(pairs) or not all(profile.values()) or re.search(r"=[\d.]+,[\d.]", text):
        raise InputError(
            f"--at is {text!r}, but must give each covariate one value, as in age=60.5,sex=f. "
            "Repeat --at for each profile."
        )
    return profile
