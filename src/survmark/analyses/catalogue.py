"""The measures that `evaluate` and `simulate` compute, and that the report describes."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product
from math import inf
from typing import Literal, TypeAlias

from survmark.analyses.setup import Setup
from survmark.errors import InputError, check_choice
from survmark.findings.measures import Description
from survmark.inference.plan import Task
from survmark.measures.auc import Auc
from survmark.measures.brier import Brier, BrierMethod
from survmark.measures.calibration import Calibration
from survmark.measures.concordance import Concordance
from survmark.measures.cumulative import CumulativeRoc
from survmark.measures.cutoffs import Cutoffs
from survmark.measures.follow_up_slope import FollowUpSlope
from survmark.measures.incident import IncidentRoc
from survmark.measures.measure import Measure
from survmark.measures.net_benefit import NetBenefit, TreatAll
from survmark.measures.outcomes import Controls, GroupMethod, Method
from survmark.measures.reclassification import Idi, Nri, NriMethod
from survmark.models.cox.hazard import CoxFit
from survmark.models.published import AppliedEquation
from survmark.models.regression.fitted import HeldFixed
from survmark.models.score import Predictor

Family: TypeAlias = Literal["completed", "classical"]
USUAL_THRESHOLDS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)
"""Of net benefit, where the observed risk is from 10% to 40%."""
_THRESHOLDS_FROM = {
    0.85: (0.7, 0.8, 0.85, 0.9, 0.95, 0.98),
    0.6: (0.4, 0.5, 0.6, 0.7, 0.8, 0.9),
    0.4: (0.2, 0.3, 0.4, 0.5, 0.6, 0.7),
    0.1: USUAL_THRESHOLDS,
    0.04: (0.02, 0.04, 0.06, 0.1, 0.15, 0.2),
}
MAX_CATEGORY_THRESHOLDS = 20


@dataclass(frozen=True)
class Estimators:
    """The settings of the measures."""

    roc: CumulativeRoc | IncidentRoc = field(default_factory=CumulativeRoc)
    nri: Nri = field(default_factory=lambda: Nri((), "completed"))
    brier: BrierMethod = "completed"
    observed: GroupMethod = "completed"
    """Of the observed risk in calibration and net benefit. If `km`, the IDI is `conditional`."""
    controls: Controls = "non-cases"
    thresholds: tuple[float, ...] = ()
    """Of net benefit and of risk groups."""
    cutoffs: tuple[tuple[str, tuple[float, ...]], ...] = ()
    """By column, the caller's values that divide the subjects into groups."""

    @classmethod
    def of(
        cls,
        family: Family = "completed",
        thresholds: tuple[float, ...] = (),
        method: Method | None = None,
        span: float | None = None,
        nri_method: NriMethod | None = None,
        controls: Controls = "non-cases",
        *,
        influence: bool = False,
        censoring: bool = False,
    ) -> "Estimators":
        """From `evaluate`'s keywords. Influence functions and a censoring model need `ipcw`."""
        check_choice("estimators", family, ("completed", "classical"))
        classical = family == "classical"
        if method is None:
            method = "ipcw" if classical or influence else "completed"
        if nri_method is None:
            nri_method = ("km" if thresholds else "prospective") if classical else "completed"
        return cls(
            CumulativeRoc(method, span, controls),
            make_nri(thresholds, nri_method, controls),
            "ipcw" if classical or influence or censoring else "completed",
            "km" if classical else "completed",
            controls,
            thresholds,
        )


@dataclass(frozen=True)
class Entry:
    """A measure in the catalogue."""

    measure: type[Measure]
    make_tasks: Callable[[Setup, Estimators], list[Task]] | None = None
    """Only a measure with settings needs this."""
    keywords: tuple[str, ...] = ()
    """Those of `evaluate` that are its settings."""

    def tasks(self, setup: Setup, chosen: Estimators) -> list[Task]:
        """What to estimate; nothing if no score suits it."""
        return self.make_tasks(setup, chosen) if self.make_tasks else setup.tasks(self.measure())


def make_nri(thresholds: tuple[float, ...], method: NriMethod, controls: Controls) -> Nri:
    """The NRI, unless there are too many categories."""
    if len(thresholds) > MAX_CATEGORY_THRESHOLDS:
        raise InputError(
            f"thresholds has {len(thresholds)} values, but a reclassification table takes at most "
            f"{MAX_CATEGORY_THRESHOLDS}. For a decision curve over many, use net_benefit."
        )
    return Nri(thresholds, method, controls)


def calibration_tasks(setup: Setup, chosen: Estimators) -> list[Task]:
    """Calibration of each score with risks, with knots from its own predictions."""
    tasks, method = [], chosen.observed
    widens = setup.options.inference == "bootstrap" and method == "completed"
    for name, time in product(setup.with_risks, setup.horizons.tolist()):
        prediction = setup.prediction(name, time)
        measure = Calibration.of(prediction, method)
        if widens and name not in setup.fitted:
            measure = measure.allowing_for_dropout(setup.outcomes(time), prediction)
        tasks.append(Task(measure, time, (name,), setup.risk_reference))
    return tasks


def concordance_tasks(setup: Setup, measure: Concordance | None = None) -> list[Task]:
    """By default, of both kinds."""
    return setup.tasks(replace(measure or Concordance(), last=setup.horizons.max()))


def follow_up_slope_tasks(setup: Setup) -> list[Task]:
    """The slope of each fixed model whose risks have the form 1 - S0 ^ exp(M), with one S0."""

    def suits(one: Predictor) -> bool:
        if isinstance(one, HeldFixed):
            return isinstance(one.fitted.fit, CoxFit) and not callable(one.apparent.score)
        return isinstance(one, AppliedEquation) and one.has_risk

    names = [name for name, one in setup.predictors.items() if suits(one)]
    return [Task(FollowUpSlope(), inf, (name,)) for name in names]


def net_benefit_tasks(setup: Setup, chosen: Estimators) -> list[Task]:
    """Net benefit of each score with risks, and of treating everyone."""
    names, method = setup.with_risks, chosen.observed
    thresholds = {
        time: chosen.thresholds or default_thresholds(setup.outcomes(time).observed_risk()[0])
        for time in (setup.horizons.tolist() if names else ())
    }
    tasks = [
        Task(NetBenefit(own, method), time, (name,), setup.risk_reference)
        for name, (time, own) in product(names, thresholds.items())
    ]
    return tasks + [Task(TreatAll(own, method), time, ()) for time, own in thresholds.items()]


def default_thresholds(risk: float) -> tuple[float, ...]:
    """Six round risks around the cohort's own. Under 4%, a tenth of those of ten times it."""
    for lowest, thresholds in _THRESHOLDS_FROM.items():
        if risk >= lowest:
            return thresholds
    if not risk > 0:
        return USUAL_THRESHOLDS
    return tuple(float(f"{threshold / 10:.3g}") for threshold in default_thresholds(10 * risk))


def idi_tasks(setup: Setup, chosen: Estimators) -> list[Task]:
    """The IDI of each score against the reference."""
    if chosen.observed == "completed":
        return setup.tasks(Idi("completed", chosen.controls))
    return setup.tasks(
        Idi("conditional" if setup.sample.entry is None else "ipcw", chosen.controls)
    )


def _category_free_tasks(setup: Setup, chosen: Estimators) -> list[Task]:
    method = "prospective" if chosen.nri.method == "km" else chosen.nri.method
    return setup.tasks(Nri((), method, chosen.controls, "category_free_nri"))


CATALOGUE = {
    "auc": Entry(Auc, lambda s, by: s.tasks(Auc(by.roc)), ("method", "span", "controls")),
    "concordance": Entry(Concordance, lambda setup, _: concordance_tasks(setup)),
    "nri": Entry(Nri, lambda s, by: s.tasks(by.nri), ("thresholds", "nri_method", "controls")),
    "idi": Entry(Idi, idi_tasks, ("controls",)),
    "category_free_nri": Entry(Nri, _category_free_tasks, ("controls",)),
    "brier": Entry(Brier, lambda s, by: s.tasks(Brier(by.brier))),
    "calibration": Entry(Calibration, calibration_tasks),
    "net_benefit": Entry(NetBenefit, net_benefit_tasks, ("thresholds",)),
}


def descriptions() -> dict[str, Description]:
    """What every measure says of its numbers, by their names in the results table."""
    measures: list[type[Measure]] = [entry.measure for entry in CATALOGUE.values()]
    measures += [Cutoffs, FollowUpSlope]
    return {name: one for measure in measures for name, one in measure.descriptions.items()}
