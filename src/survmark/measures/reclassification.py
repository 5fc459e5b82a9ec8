"""Net reclassification improvement and integrated discrimination improvement."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from survmark.arrays import Floats, Indices
from survmark.data.entry import refuse_entry
from survmark.data.prediction import Prediction
from survmark.errors import InputError, check_choice
from survmark.findings.measures import Description
from survmark.kernels.linear import row_dots
from survmark.kernels.ranking import categorise
from survmark.measures.measure import HeldOut, Measure, Quantity, described
from survmark.measures.outcomes import CONTROLS, Controls, Method, Outcomes

NriMethod: TypeAlias = Literal["completed", "km", "prospective", "ipcw"]
_ROUNDING = 1e-10  # one model written two ways gives risks this close, and moves nobody
_PENCINA_2008 = (
    "Pencina MJ, D'Agostino RB Sr, D'Agostino RB Jr, Vasan RS. Evaluating the added predictive "
    "ability of a new marker: from area under the ROC curve to reclassification and beyond. Stat "
    "Med 2008;27:157-72."
)
_PENCINA_2011 = (
    "Pencina MJ, D'Agostino RB Sr, Steyerberg EW. Extensions of net reclassification improvement "
    "calculations to measure usefulness of new biomarkers. Stat Med 2011;30:11-21."
)
_GAIN = partial(Description, better="higher", digits=1, percent=True, headline=False)


@dataclass(frozen=True)
class Nri(Measure):
    """(up - down) among cases plus (down - up) among controls. Category-free without thresholds.

    - `completed`: proportions among the completed outcomes.
    - `km` (French et al. 2016): a Kaplan-Meier risk in each cell of the table.
    - `prospective` (Pencina, D'Agostino and Steyerberg 2011): one for all who move up, and one
      for all who move down.
    - `ipcw`: proportions among known cases and controls, weighted by 1 / G.
    """

    thresholds: tuple[float, ...]
    method: NriMethod
    controls: Controls = "non-cases"
    name: str = "nri"
    needs_risk = takes_entry = True
    n_scores = 2
    descriptions = described(
        "reclassification",
        nri=_GAIN("NRI", headline=True),
        nri_cases=_GAIN("NRI in cases"),
        nri_controls=_GAIN("NRI in controls"),
        category_free_nri=_GAIN("Category-free NRI", sources=(_PENCINA_2011,)),
        category_free_nri_cases=_GAIN("Category-free NRI in cases"),
        category_free_nri_controls=_GAIN("Category-free NRI in controls"),
    )

    def __post_init__(self) -> None:
        check_choice("method", self.method, ("completed", "km", "prospective", "ipcw"))
        check_choice("controls", self.controls, CONTROLS)
        if self.method == "km" and not self.thresholds:
            raise InputError(
                "method 'km' needs the cells of a table, but no thresholds were given. Give "
                "thresholds, or leave method out for the category-free NRI."
            )

    def quantities(self) -> list[Quantity]:
        parts = ("", "_cases", "_controls")
        # Without categories, the slightest change of the fit moves a held-out pair.
        held_out: HeldOut = "pair" if self.thresholds else "group"
        return [Quantity(self.name + p, self.method, null=0, held_out=held_out) for p in parts]

    def compute(self, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats:
        if self.method in ("km", "prospective") and outcomes.sample.entry is not None:
            column, remedy = outcomes.sample.cohort.entry_name, "Use 'completed' or 'ipcw'."
            refuse_entry(f"The NRI's method {self.method!r}", column, remedy)
        new, old = predictions
        group, move = new.once((self, old), lambda: self._groups(new.risk, old.risk))
        method: Method = "km" if self.method == "prospective" else self.method
        cases, controls = outcomes.in_groups(method, group, move.size, self.controls)
        all_cases, all_controls = outcomes.totals(method, self.controls)
        gain_cases = (cases * move).sum(axis=1) / all_cases
        gain_controls = (controls * -move).sum(axis=1) / all_controls
        return np.stack([gain_cases + gain_controls, gain_cases, gain_controls], axis=1)

    def _groups(self, new: Floats, old: Floats) -> tuple[Indices, Floats]:
        """Each subject's group, and each group's direction of movement."""
        if not self.thresholds:
            up, down = new > old * (1 + _ROUNDING), new < old * (1 - _ROUNDING)
            return up.astype(np.intp) + ~down, np.arange(-1.0, 2.0)
        to, start = (categorise(risk, np.array(self.thresholds)) for risk in (new, old))
        if self.method != "km":
            return np.sign(to - start) + 1, np.arange(-1.0, 2.0)
        steps = np.arange(len(self.thresholds) + 1.0)
        return start * steps.size + to, np.sign(steps - steps[:, None]).ravel()


@dataclass(frozen=True)
class Idi(Measure):
    """The change in the mean risk of cases less that of controls (Pencina et al. 2008).

    By `conditional`, each score's means use its own case and control weights.
    """

    method: Literal["completed", "conditional", "ipcw"] = "completed"
    controls: Controls = "non-cases"
    needs_risk = takes_entry = True
    n_scores = 2
    descriptions = described("reclassification", idi=_GAIN("IDI", sources=(_PENCINA_2008,)))

    def quantities(self) -> list[Quantity]:
        return [Quantity("idi", self.method, null=0, held_out="pair")]

    def compute(self, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats:
        new, old = (self._slope(outcomes, prediction) for prediction in predictions)
        return (new - old)[:, None]

    def _slope(self, outcomes: Outcomes, prediction: Prediction) -> Floats:
        weights = outcomes.weigh(self.method, self.controls, prediction)
        cases, controls = (row_dots(prediction.risk, w) / w.sum(axis=1) for w in weights)
        return np.asarray(cases - controls)
