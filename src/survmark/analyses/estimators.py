"""Which estimator each measure of a whole evaluation uses."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from survmark.analyses.accuracy import calibration_tasks, net_benefit_tasks
from survmark.analyses.reclassification import make_nri
from survmark.analyses.setup import Setup
from survmark.errors import check_choice
from survmark.inference.plan import Task
from survmark.measures.auc import Auc
from survmark.measures.brier import Brier
from survmark.measures.concordance import Concordance
from survmark.measures.cumulative import CumulativeRoc
from survmark.measures.outcomes import Controls, GroupMethod, Method
from survmark.measures.reclassification import Idi, Nri, NriMethod

Family: TypeAlias = Literal["completed", "classical"]


@dataclass(frozen=True)
class Estimators:
    """The measures of `evaluate` and `simulate`, with their settings."""

    family: Family
    roc: CumulativeRoc
    nri: Nri
    brier: Brier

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
            family,
            CumulativeRoc(method, span, controls),
            make_nri(thresholds, nri_method, controls),
            Brier("ipcw" if classical or influence or censoring else "completed"),
        )

    def keywords(self, *, influence: bool = False) -> dict[str, Any]:
        """As `evaluate` takes them; None for a default."""
        usual = Estimators.of(self.family, self.nri.thresholds, influence=influence)
        return {
            "thresholds": self.nri.thresholds or None,
            "estimators": None if self.family == "completed" else self.family,
            "method": None if self.roc.method == usual.roc.method else self.roc.method,
            "span": self.roc.span,
            "nri_method": None if self.nri.method == usual.nri.method else self.nri.method,
            "controls": None if self.roc.controls == usual.roc.controls else self.roc.controls,
        }

    def tasks(self, measure: str, setup: Setup) -> list[Task]:
        """The tasks of one measure; none if no score suits it."""
        completed, nri = self.family == "completed", self.nri
        observed: GroupMethod = "completed" if completed else "km"
        match measure:
            case "auc":
                return setup.tasks(Auc(self.roc))
            case "concordance":
                return setup.tasks(Concordance())
            case "nri":
                return setup.tasks(nri)
            case "category_free_nri":
                method: NriMethod = "prospective" if nri.method == "km" else nri.method
                return setup.tasks(Nri((), method, nri.controls, measure))
            case "idi":
                return setup.tasks(Idi("completed" if completed else "conditional", nri.controls))
            case "brier":
                return setup.tasks(self.brier)
            case "calibration":
                return calibration_tasks(setup, observed)
            case "net_benefit" if setup.with_risks:
                return net_benefit_tasks(setup, nri.thresholds, observed)
        return []
