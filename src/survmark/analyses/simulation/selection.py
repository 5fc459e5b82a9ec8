"""Which measures a simulation computes, as the tasks of the analyses themselves."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from survmark.analyses.accuracy import calibration_tasks, net_benefit_tasks
from survmark.analyses.evaluate import added_value
from survmark.analyses.reclassification import make_nri
from survmark.analyses.setup import Setup, as_tuple, parse_thresholds
from survmark.errors import InputError, check_choice
from survmark.inference.plan import Task
from survmark.measures.auc import Auc
from survmark.measures.brier import Brier
from survmark.measures.concordance import Concordance
from survmark.measures.cumulative import CumulativeMethod, CumulativeRoc
from survmark.measures.outcomes import Controls
from survmark.measures.reclassification import Idi, Nri, NriMethod

MEASURES = (
    "auc", "likelihood_ratio", "nri", "category_free_nri", "idi", "concordance", "brier",
    "calibration", "net_benefit",
)  # fmt: skip
_PAIRED = ("nri", "category_free_nri", "idi")
_NEEDS = {
    "likelihood_ratio": "a model that is nested with the reference",
    **dict.fromkeys(_PAIRED, "two scores with risks"),
}


@dataclass(frozen=True)
class Selection:
    """Measures, and the settings of `evaluate` that they use."""

    measures: tuple[str, ...]
    estimator: CumulativeRoc
    thresholds: tuple[float, ...]
    nri_method: NriMethod | None

    @classmethod
    def of(
        cls,
        measures: str | Iterable[str],
        thresholds: float | Iterable[float] | None = None,
        method: CumulativeMethod | None = None,
        span: float | None = None,
        nri_method: NriMethod | None = None,
        controls: Controls = "non-cases",
    ) -> "Selection":
        """Check the caller's choices. A setting that no chosen measure uses is refused."""
        names = tuple(dict.fromkeys(as_tuple(measures)))
        for name in names or [None]:
            check_choice("A name in measures", name, MEASURES)
        for argument, value, users in (
            ("thresholds", thresholds, ("nri", "net_benefit")),
            ("method", method, ("auc",)),
            ("span", span, ("auc",)),
            ("nri_method", nri_method, ("nri",)),
            ("controls", None if controls == "non-cases" else controls, ("auc", *_PAIRED)),
        ):
            if value is not None and not set(users) & set(names):
                raise InputError(
                    f"{argument} applies to {' or '.join(users)}, but only {', '.join(names)} is "
                    "asked for. Leave it out, or add that measure."
                )
        estimator = CumulativeRoc(method or "conditional", span, controls)
        return cls(names, estimator, parse_thresholds(thresholds), nri_method)

    def suited_to(self, setup: Setup, optional: Iterable[str] = ()) -> "Selection":
        """Without the `optional` measures that these scores cannot give. Any other is refused."""
        kept = []
        for name in self.measures:
            nested = name == "likelihood_ratio" and added_value(setup).rows
            if nested or self._tasks_for(name, setup):
                kept.append(name)
            elif name not in optional:
                need = _NEEDS.get(name, "a score with risks")
                raise InputError(f"{name} needs {need}. Leave it out, or change the scores.")
        return replace(self, measures=tuple(kept))

    def keywords(self) -> dict[str, Any]:
        """As `simulate` takes them; None for a default."""
        estimator = self.estimator
        return {
            "measures": self.measures,
            "thresholds": self.thresholds or None,
            "method": None if estimator.method == "conditional" else estimator.method,
            "span": estimator.span,
            "nri_method": self.nri_method,
            "controls": None if estimator.controls == "non-cases" else estimator.controls,
        }

    def exact(self) -> "Selection":
        """The same quantities by estimators that are exact where nobody is censored."""
        return replace(self, estimator=CumulativeRoc(controls=self.estimator.controls))

    def tasks(self, setup: Setup) -> list[Task]:
        """What to estimate. The likelihood-ratio test needs no task."""
        return [task for name in self.measures for task in self._tasks_for(name, setup)]

    def _tasks_for(self, measure: str, setup: Setup) -> list[Task]:
        """The tasks of one measure; none if no score suits it."""
        controls = self.estimator.controls
        match measure:
            case "auc":
                return setup.tasks(Auc(self.estimator))
            case "nri":
                return setup.tasks(make_nri(self.thresholds, self.nri_method, controls))
            case "category_free_nri":
                method: NriMethod = "ipcw" if self.nri_method == "ipcw" else "prospective"
                return setup.tasks(Nri((), method, controls, measure))
            case "idi":
                return setup.tasks(Idi(controls))
            case "concordance":
                return setup.tasks(Concordance())
            case "brier":
                return setup.tasks(Brier())
            case "calibration":
                return calibration_tasks(setup)
            case "net_benefit" if setup.with_risks:
                return net_benefit_tasks(setup, self.thresholds)
        return []
