"""`survmark power`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

import survmark
from survmark.cli.options import Outcome, Output, Reading, Running, Values, given, numbers, split
from survmark.cli.scenario import ScenarioOptions
from survmark.cli.scores import ModelSettings, ScoreOptions
from survmark.errors import InputError


@Parameter(name="*", group="In a clinician's terms (with --correlation)")
@dataclass(frozen=True, kw_only=True)
class ClinicalTerms:
    """A new marker beside an existing score."""

    hazard_ratio: float | None = None
    """Per SD of the marker, adjusted for the existing score."""
    event_risk: float | None = None
    """The risk of the event by the horizon, such as 0.2."""
    existing_auc: float | None = None
    """The AUC of the existing score alone, such as 0.75."""
    dropout: float | None = None
    """The share lost to follow-up before the horizon."""
    prevalence: float | None = None
    """Makes the marker binary, and the hazard ratio that of having it."""


def power(
    *,
    clinical: ClinicalTerms = ClinicalTerms(),
    scenario: ScenarioOptions = ScenarioOptions(),
    pilot: Path | None = None,
    outcome: Outcome | None = None,
    horizon: str | None = None,
    scores: ScoreOptions = ScoreOptions(),
    settings: ModelSettings = ModelSettings(),
    n: Values = None,
    target: float | None = None,
    alpha: float | None = None,
    tests: Values = None,
    thresholds: Values = None,
    datasets: int | None = None,
    max_n: int | None = None,
    resamples: int | None = None,
    output: Output = Output(),
    running: Running = Running(),
    reading: Reading = Reading(),
) -> object:
    """How many subjects does it take to show that a marker adds value?

    Start from --hazard-ratio, --event-risk and --existing-auc;
    or from a --true-score or a --pilot cohort, with two --model options.

    Args:
        pilot: A file with a pilot cohort, or example:pbc. It needs --time and --event.
        horizon: The time by which risk is predicted.
        n: The sizes to try, such as 200,400,800. By default they rise until the target is passed.
        target: The power wanted; 0.8 by default.
        alpha: The significance level; 0.05 by default.
        tests: Any of likelihood_ratio, delta_auc and nri; all by default.
        thresholds: The NRI's risk thresholds. Without them it is category-free.
        datasets: Simulated studies at each size; 500 by default.
        max_n: Where the search gives up; 20000 by default.
        resamples: In each study; 100 by default.
    """
    terms = given(**vars(clinical))
    starts = {
        "--hazard-ratio and its like": terms,
        "--true-score and its like": given(**vars(scenario)).keys()
        - ({"correlation"} if terms else set()),
        "--pilot and its like": pilot or outcome or reading != Reading(),
    }
    if len(used := [name for name, value in starts.items() if value]) != 1:
        found = f"{' and '.join(used)} were given" if used else "none was given"
        raise InputError(f"Give one of --hazard-ratio, --true-score and --pilot, but {found}.")
    source: Any
    if terms:
        source = _clinical_scenario(terms, scenario, horizon)
    elif pilot and outcome:
        source = outcome.cohort(reading.table(pilot))
    elif scenario != ScenarioOptions():
        source = scenario.build()
    else:
        raise InputError("A pilot cohort needs all of --pilot, --time and --event.")
    named = None
    if not terms or (scores, settings) != (ScoreOptions(), ModelSettings()):
        named = scores.build(settings, source.data.columns if pilot else source.columns)
    keywords = given(
        n=[int(size) if size.is_integer() else size for size in numbers("--n", n)],
        target=target,
        alpha=alpha,
        tests=split(tests),
        thresholds=numbers("--thresholds", thresholds),
        n_datasets=datasets,
        max_n=max_n,
        n_resamples=resamples,
        reference=scores.reference,
    )
    return running.run(survmark.power, source, named, horizon, **keywords)


def _clinical_scenario(
    terms: dict[str, Any], scenario: ScenarioOptions, horizon: str | None
) -> object:
    for name in ("hazard_ratio", "event_risk", "existing_auc"):
        if name not in terms:
            raise InputError(
                f"--{name.replace('_', '-')} is missing. A plan in a clinician's terms needs "
                "--hazard-ratio, --event-risk and --existing-auc."
            )
    time = numbers("--horizon", [horizon or "1"])[0]
    return survmark.clinical_scenario(**terms, correlation=scenario.correlations(), horizon=time)
