"""The result of a whole evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from survmark.analyses.results.accuracy import (
    BrierResult,
    CalibrationResult,
    ConcordanceResult,
    NetBenefitResult,
)
from survmark.analyses.results.base import MOST_DETAILED_HORIZONS, Result
from survmark.analyses.results.diagnosis import Diagnosis
from survmark.analyses.results.reclassification import ReclassificationResult
from survmark.analyses.results.roc import RocResult
from survmark.analyses.results.sections.cautions import cautions
from survmark.analyses.results.sections.methods import methods_blocks
from survmark.analyses.results.sections.models import added_value_blocks, model_blocks, nestings
from survmark.analyses.results.sections.risk_groups import risk_group_blocks
from survmark.analyses.results.sections.subjects import headcount, rows_used
from survmark.errors import InputError, collect_warnings
from survmark.models.diagnostics.checks import Diagnostics
from survmark.report import answer
from survmark.report.document import Block, Document, Heading, Items, Notice, Paragraph, Plot
from survmark.report.numbers import listing, plural
from survmark.report.references import Citations
from survmark.report.validation import validation_tables
from survmark.report.view import PLAIN, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Part = TypeVar("Part", bound=Result)
_FEWEST_FOR_A_CLAIM = 10  # cases
_MOST_DIAGNOSED = 3
_DIAGNOSED_ROWS = 300_000  # over the models after the first
_AUC_MEANING = (
    "The AUC is the chance that a subject who has the event by then is ranked above one who does "
    "not: 0.5 is a coin toss, and 1 is perfect."
)


@dataclass(frozen=True, eq=False, repr=False)
class Study(Result):
    """Every measure, from one set of resamples. It plots the ROC curves."""

    parts: Mapping[str, Result]
    """By analysis: `roc`, `concordance` and, as far as the scores have risks, `reclassification`,
    `brier`, `calibration` and `net_benefit`. Each is also an attribute."""
    thresholds: tuple[float, ...] = ()
    title = "Evaluation of prognostic scores"
    function = "evaluate"

    @property
    def roc(self) -> RocResult:
        """AUCs and cut-offs."""
        return self._part(RocResult)

    @property
    def concordance(self) -> ConcordanceResult:
        """Harrell's and Uno's C."""
        return self._part(ConcordanceResult)

    @property
    def reclassification(self) -> ReclassificationResult:
        """NRI and IDI."""
        return self._part(ReclassificationResult)

    @property
    def brier(self) -> BrierResult:
        """Brier scores and IPA."""
        return self._part(BrierResult)

    @property
    def calibration(self) -> CalibrationResult:
        """Predicted against observed risks."""
        return self._part(CalibrationResult)

    @property
    def net_benefit(self) -> NetBenefitResult:
        """Decision curves."""
        return self._part(NetBenefitResult)

    def curves(self) -> pd.DataFrame:
        """The ROC curves: `score, horizon, cutoff, sensitivity, specificity, ppv, npv`."""
        return self.roc.curves()

    def crosstab(self) -> pd.DataFrame:
        """The reclassification table, as `reclassification.crosstab()`."""
        if "reclassification" not in self.parts:
            raise InputError(self._lacks("reclassification"))
        return self.reclassification.crosstab()

    def _part(self, kind: type[Part]) -> Part:
        if isinstance(part := self.parts.get(kind.function), kind):
            return part
        raise AttributeError(self._lacks(kind.function))

    def _lacks(self, name: str) -> str:
        return (
            f"This study has no {name}, for which too few of its scores predict risks "
            f"({len(self.setup.with_risks)}). Use Cox on a marker to get risks."
        )

    @cached_property
    def _nestings(self) -> list[answer.Nesting]:
        return nestings(self.setup, self._view)

    @property
    def _featured(self) -> list[str]:
        """The scores of the main comparison, the newer one last."""
        if self._nestings:
            return [self._nestings[0].smaller, self._nestings[0].larger]
        others = [name for name in self.setup.scores if name != self.setup.reference]
        return [self.setup.reference, *others[:1]]

    @property
    def _headline(self) -> View:
        """Everyone at the main horizon, without the AUCs that only stand beside the main one."""
        view = self._view.only(group="", horizon=self._main_horizon)
        beside = (view.frame["measure"] == "auc") & (
            view.frame["method"] != self.roc.estimator.name
        )
        return replace(view, frame=view.frame[~beside])

    def _verdicts(self) -> list[str]:
        first, *others = answer.verdicts(self._headline, self._nestings)
        sample, when = self.setup.sample, self._view.when(self._main_horizon)
        cases = int((sample.status[: sample.stop(self._main_horizon)] == 1).sum())
        if cases < _FEWEST_FOR_A_CLAIM:
            lack = f"With {plural(cases, 'event')} by {when}, no firm conclusion is possible."
            first = f"{lack}\n{first}"
        return [first, *others]

    def _question(self) -> str:
        if self._nestings:
            first = self._nestings[0]
            added = first.terms[0] if len(first.terms) == 1 else f"“{first.larger}”"
            if len(question := f"What does {added} add to “{first.smaller}”?") < 90:
                return question
        return (
            f"How well does “{self.setup.reference}” predict?"
            if len(self.setup.scores) == 1
            else self.title
        )

    def _subtitle(self) -> str:
        times = self._view.times(self.setup.horizons.tolist(), 4)
        return f"Prediction at {times}; {headcount(self.setup.sample)}"

    def _summary(self) -> Document:
        view = self._shown()
        blocks: list[Block] = [*map(Paragraph, self._verdicts())]
        blocks += [
            Heading("Data and models" if self.models else "Data"),
            rows_used(self.setup.sample),
        ]
        blocks += model_blocks(self.setup, self.models, view, None)
        blocks += [*self._tables(view, full=False), *self._notices(1)]
        return Document(self._question(), blocks, self._subtitle())

    def _tables(self, view: View, *, full: bool) -> list[Block]:
        roc, parts, every = self.roc, self.parts, view.only(validation=PLAIN)
        if not full:  # a terminal gives subgroups only the AUC, and other horizons the NRI too
            view = self._shown(1).only(group="")
        plain = view.only(validation=PLAIN)

        def tables(*names: str, of: View = plain) -> list[Block]:
            return [b for n in names if n in parts for b in parts[n]._tables(of, full=full)]

        def plots(name: str) -> list[Block]:
            return [*parts[name]._plots()] if full and name in parts else []

        sections = {
            "Added value": added_value_blocks(self._nestings),
            "Discrimination": [*plots("roc"), *roc._auc_tables(every), *tables("concordance")],
            "Cut-offs": roc._cutoff_tables(plain, full=full),
            "Outcome by risk group": self._risk_groups() if full else [],
            "Reclassification": tables(
                "reclassification", of=every if full else every.only(group="")
            ),
            "Calibration and clinical usefulness": [
                *plots("calibration"),
                *plots("net_benefit"),
                # Apparent calibration is near perfect by construction.
                *tables("calibration", of=view.best_validation()),
                *tables("brier", "net_benefit"),
            ],
            "Diagnostics": self._diagnostics() if full else [],
            "Apparent against corrected figures": validation_tables(
                view.only(group="", horizon=self._horizons(MOST_DETAILED_HORIZONS if full else 1)),
                roc.estimator.name,
                full=full,
            ),
        }
        return [b for name, blocks in sections.items() if blocks for b in (Heading(name), *blocks)]

    def _report(self) -> Document:
        view, (first, *others) = self._headline, self._verdicts()
        new, old = self._featured[-1], self._featured[0]
        nri = "NRI" if self.thresholds else "category-free NRI"
        findings = [
            *answer.consequences(view, new, old, nri),
            *self._other_horizons(new, old),
            *others,
        ]
        doubts = cautions(
            self.setup, view, self._main_horizon, self._diagnoses, nested=bool(self._nestings)
        )
        blocks: list[Block] = [
            Heading("The answer"),
            Notice(first, "answer"),
            Paragraph(_AUC_MEANING),
        ]
        blocks += [*self.roc._at_a_glance(), *[Items(findings)] * bool(findings)]
        blocks += [Heading("What to be wary of", minor=True), Items(doubts), *self._notices()]
        blocks += [*self._opening(), *self._tables(self._shown(), full=True)]
        measures = [self._methods, *(part._methods for part in self.parts.values())]
        blocks += methods_blocks(self.setup, self._view, measures)
        return Document(self._question(), blocks, self._subtitle())

    def _other_horizons(self, new: str, old: str) -> list[str]:
        view = self._view.only(group="", method=self.roc.estimator.name, validation=PLAIN)
        return answer.over_horizons(view, new, old) if self.setup.horizons.size > 1 else []

    def _risk_groups(self) -> list[Block]:
        time = self._main_horizon
        return risk_group_blocks(self.setup, self._view, self._featured, time, self.thresholds)

    @cached_property
    def _diagnoses(self) -> dict[str, Diagnosis]:
        """The checks of the first few Cox models, the newer of the main comparison first."""
        names = dict.fromkeys([*self._featured[::-1], *self.setup.scores])
        suited = {n: p for n in names if Diagnostics.suits(p := self.setup.predictors[n])}
        most = min(_MOST_DIAGNOSED, 1 + _DIAGNOSED_ROWS // len(self.setup.sample))
        with collect_warnings(quiet=True):  # a page has no way to raise them
            return {name: Diagnosis.of(suited[name]) for name in list(suited)[:most]}

    def _diagnostics(self) -> list[Block]:
        blocks: list[Block] = []
        for k, (name, diagnosis) in enumerate(self._diagnoses.items()):
            own = [block for block in diagnosis.blocks() if k == 0 or not isinstance(block, Plot)]
            blocks += [Heading(name, minor=True), *own]
        if left := [f"“{name}”" for name in self.models if name not in self._diagnoses]:
            blocks.append(
                Notice(
                    f"The form of {listing(left)} is not checked here. sm.diagnose checks any Cox "
                    "model with constant effects, on the cohort that it was fitted on."
                )
            )
        return blocks

    def _draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        self.roc._draw(ax, horizon, names)

    def _methods(self, cite: Citations) -> str:
        texts = []
        if self._nestings:
            tests = listing(dict.fromkeys(pair.test_name for pair in self._nestings))
            texts.append(
                f"Added value between nested models was tested by the {tests}, since tests of the "
                "AUC difference and NRI are unreliable when a marker adds nothing "
                f"{cite('demler', 'vickers 2011', 'pepe')}."
            )
        if self._diagnoses:
            texts.append(
                "Cox models were checked for their form with martingale residuals, and for "
                f"proportional hazards with scaled Schoenfeld residuals {cite('grambsch')}."
            )
        return " ".join(texts)

    def _keywords(self) -> dict[str, Any]:
        roc = self.roc._keywords()
        kept = ("method", "span", "controls", "cutoffs", "sensitivity", "specificity")
        nri = self.parts.get("reclassification")
        return {name: roc[name] for name in kept} | {
            "thresholds": self.thresholds or None,
            "nri_method": nri and nri._keywords()["method"],
            "validation": self.setup.options.validation,
        }
