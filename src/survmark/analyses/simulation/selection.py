"""Which measures a simulation computes, as the tasks of the analyses themselves."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from survmark.analyses.arguments import as_tuple, parse_thresholds
from survmark.analyses.catalogue import CATALOGUE, USUAL_THRESHOLDS, Estimators, Family
from survmark.analyses.setup import Setup
from survmark.errors import InputError, check_choice
from survmark.inference.plan import Task
from survmark.measures.outcomes import Controls, Method
from survmark.measures.reclassification import NriMethod

_TEST = "likelihood_ratio"  # the one name that is no measure of the catalogue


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
            check_choice("A name in measures", name, (*CATALOGUE, _TEST))
        given: dict[str, object] = {
            "thresholds": thresholds,
            "method": method,
            "span": span,
            "nri_method": nri_method,
        }
        given["controls"] = None if controls == "non-cases" else controls
        for argument, value in given.items():
            users = [name for name, entry in CATALOGUE.items() if argument in entry.keywords]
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
            if setup.nestings if name == _TEST else CATALOGUE[name].tasks(setup, self.estimators):
                kept.append(name)
            elif name not in optional:
                need = "a model that is nested with the reference"
                if name != _TEST:
                    paired = CATALOGUE[name].measure.n_scores == 2
                    need = "two scores with risks" if paired else "a score with risks"
                raise InputError(f"{name} needs {need}. Leave it out, or change the scores.")
        return replace(self, measures=tuple(kept))

    def exact(self) -> "Selection":
        """The same quantities by estimators that are exact where nobody is censored."""
        controls = self.estimators.controls
        return replace(
            self, estimators=Estimators.of(thresholds=self.thresholds, controls=controls)
        )

    def tasks(self, setup: Setup) -> list[Task]:
        """What to estimate. The likelihood-ratio test needs no task."""
        entries = (CATALOGUE[name] for name in self.measures if name != _TEST)
        # Thresholds that followed each data set's risk could not be compared across them.
        chosen = replace(self.estimators, thresholds=self.estimators.thresholds or USUAL_THRESHOLDS)
        return [task for entry in entries for task in entry.tasks(setup, chosen)]
