"""Which measures a simulation computes, as the tasks of the analyses themselves."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from survmark.analyses.estimators import Estimators, Family
from survmark.analyses.setup import Setup, as_tuple, parse_thresholds
from survmark.errors import InputError, check_choice
from survmark.inference.plan import Task
from survmark.measures.outcomes import Controls, Method
from survmark.measures.reclassification import NriMethod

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
    estimators: Estimators

    @classmethod
    def of(
        cls,
        measures: str | Iterable[str],
        thresholds: float | Iterable[float] | None = None,
        method: Method | None = None,
        span: float | None = None,
        nri_method: NriMethod | None = None,
        controls: Controls = "non-cases",
        family: Family = "completed",
        *,
        influence: bool = False,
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
        settings = (family, parse_thresholds(thresholds), method, span, nri_method, controls)
        return cls(names, Estimators.of(*settings, influence=influence))

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The risks that divide categories."""
        return self.estimators.nri.thresholds

    def suited_to(self, setup: Setup, optional: Iterable[str] = ()) -> "Selection":
        """Without the `optional` measures that these scores cannot give. Any other is refused."""
        kept = []
        for name in self.measures:
            nested = name == "likelihood_ratio" and setup.nestings
            if nested or self.estimators.tasks(name, setup):
                kept.append(name)
            elif name not in optional:
                need = _NEEDS.get(name, "a score with risks")
                raise InputError(f"{name} needs {need}. Leave it out, or change the scores.")
        return replace(self, measures=tuple(kept))

    def keywords(self, *, influence: bool) -> dict[str, Any]:
        """As `simulate` takes them; None for a default."""
        keywords = {"measures": self.measures} | self.estimators.keywords(influence=influence)
        unused = [
            key
            for key, name in (("method", "auc"), ("nri_method", "nri"))
            if name not in self.measures
        ]
        return keywords | dict.fromkeys(unused)

    def exact(self) -> "Selection":
        """The same quantities by estimators that are exact where nobody is censored."""
        controls = self.estimators.roc.controls
        return replace(
            self, estimators=Estimators.of(thresholds=self.thresholds, controls=controls)
        )

    def tasks(self, setup: Setup) -> list[Task]:
        """What to estimate. The likelihood-ratio test needs no task."""
        return [task for name in self.measures for task in self.estimators.tasks(name, setup)]
