"""A whole evaluation on a page: the answer, and then the parts in reading order."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from survmark.analyses.results.diagnosis import Diagnosis
from survmark.analyses.results.sections.base import MOST_DETAILED_HORIZONS, Section
from survmark.analyses.results.sections.cautions import cautions
from survmark.analyses.results.sections.models import model_names, nestings
from survmark.analyses.results.sections.risk_groups import risk_group_blocks
from survmark.analyses.results.sections.roc import RocSection
from survmark.analyses.results.sections.subjects import headcount
from survmark.analyses.setup import Setup
from survmark.errors import collect_warnings
from survmark.inference.estimates import Estimates
from survmark.models.diagnostics.checks import Diagnostics
from survmark.report.added_value import added_value_blocks
from survmark.report.answer import consequences, over_horizons, verdicts
from survmark.report.document import Block, Heading, Items, Notice, Paragraph, Plot
from survmark.report.numbers import listing, plural
from survmark.report.references import Citations
from survmark.report.validation import validation_tables
from survmark.report.view import PLAIN, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_QUESTION = 89  # characters
_FEWEST_FOR_A_CLAIM = 10  # cases
_MOST_DIAGNOSED = 3
_DIAGNOSED_ROWS = 300_000  # over the models after the first
_AUC_MEANING = (
    "The AUC is the chance that a subject who has the event by then is ranked above one who does "
    "not: 0.5 is a coin toss, and 1 is perfect."
)


class StudySection(Section):
    """The sections of every measure, with the comparison that they are about."""

    title = "Evaluation of prognostic scores"
    function = "evaluate"

    def __init__(
        self,
        setup: Setup,
        estimates: Estimates,
        roc: RocSection,
        parts: Mapping[str, Section],
        thresholds: tuple[float, ...],
    ) -> None:
        super().__init__(setup, estimates)
        self._roc, self._parts, self._thresholds = roc, parts, thresholds
        self._nestings = nestings(setup, self.view)

    def question(self) -> str:
        """The title."""
        if len(self.setup.scores) == 1:
            return f"How well does “{self.setup.reference}” predict?"
        if not self._nestings:
            return self.title
        first = self._nestings[0]
        added = first.terms[0] if len(first.terms) == 1 else f"“{first.larger}”"
        question = f"What does {added} add to “{first.smaller}”?"
        return question if len(question) <= _LONGEST_QUESTION else self.title

    def subtitle(self) -> str:
        """The horizons and the subjects."""
        times = self.view.times(self.setup.horizons.tolist(), 4)
        return f"Prediction at {times}; {headcount(self.setup.sample)}"

    def verdicts(self) -> list[str]:
        """A few sentences on each comparison, the main one first."""
        first, *others = verdicts(self._headline, self._nestings)
        sample, when = self.setup.sample, self.view.when(self.main_horizon)
        cases = sample.n_events(self.main_horizon)
        if cases < _FEWEST_FOR_A_CLAIM:
            lack = f"With {plural(cases, 'event')} by {when}, no firm conclusion is possible."
            first = f"{lack}\n{first}"
        if self.setup.horizons.size > 1:
            aucs = self.view.only(group="", method=self._roc.estimator.name, validation=PLAIN)
            others[:0] = over_horizons(aucs, self._featured[-1], self._featured[0])
        return [first, *others]

    def answer(self) -> list[Block]:
        """The top of a page: the main verdict, what follows from it, and the cautions."""
        setup, view, (first, *others) = self.setup, self._headline, self.verdicts()
        new, old = self._featured[-1], self._featured[0]
        findings = consequences(view, new, old, "NRI" if self._thresholds else "category-free NRI")
        findings += others
        nested = bool(self._nestings)
        return [
            Heading("The answer"),
            Notice(first, "answer"),
            Paragraph(_AUC_MEANING),
            *self._roc.at_a_glance(),
            *([Items(findings)] if findings else []),
            Heading("What to be wary of", minor=True),
            Items(cautions(setup, view, self.main_horizon, self._diagnoses, nested=nested)),
        ]

    def tables(self, view: View, *, full: bool) -> list[Block]:
        """Every part under its heading; if `full`, with its figures."""
        roc, parts, every = self._roc, self._parts, view.only(validation=PLAIN)
        if not full:  # a terminal gives subgroups only the AUC, and other horizons the NRI too
            view = self.shown(1).only(group="")
        plain = view.only(validation=PLAIN)

        def tables(name: str, rows: View = plain) -> list[Block]:
            return parts[name].tables(rows, full=full) if name in parts else []

        def plots(name: str) -> list[Plot]:
            return parts[name].plots() if full and name in parts else []

        validated = view.only(
            group="", horizon=self.horizons(MOST_DETAILED_HORIZONS if full else 1)
        )
        sections: dict[str, list[Block]] = {
            "Added value": added_value_blocks(self._nestings),
            "Discrimination": [*plots("roc"), *roc.auc_tables(every), *tables("concordance")],
            "Cut-offs": roc.cutoff_tables(plain, full=full),
            "Outcome by risk group": self._risk_groups() if full else [],
            "Reclassification": tables("reclassification", every if full else every.only(group="")),
            "Calibration and clinical usefulness": [
                *plots("calibration"),
                *plots("net_benefit"),
                # Apparent calibration is near perfect by construction.
                *tables("calibration", view.best_validation()),
                *tables("brier"),
                *tables("net_benefit"),
            ],
            "Diagnostics": self._diagnostics() if full else [],
            "Apparent against corrected figures": validation_tables(
                validated, roc.estimator.name, full=full
            ),
        }
        return [b for name, blocks in sections.items() if blocks for b in (Heading(name), *blocks)]

    def draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        self._roc.draw(ax, horizon, names)

    def methods(self, cite: Citations) -> str:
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
        return " ".join([*texts, *(part.methods(cite) for part in self._parts.values())])

    def keywords(self) -> dict[str, Any]:
        roc, nri = self._roc.keywords(), self._parts.get("reclassification")
        kept = ("method", "span", "controls", "cutoffs", "sensitivity", "specificity")
        return {name: roc[name] for name in kept} | {
            "thresholds": self._thresholds or None,
            "nri_method": None if nri is None else nri.keywords()["method"],
            "validation": self.setup.options.validation,
        }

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
        frame = self.view.only(group="", horizon=self.main_horizon).frame
        beside = (frame["measure"] == "auc") & (frame["method"] != self._roc.estimator.name)
        return replace(self.view, frame=frame[~beside])

    def _risk_groups(self) -> list[Block]:
        time = self.main_horizon
        return risk_group_blocks(self.setup, self.view, self._featured, time, self._thresholds)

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
        if left := [f"“{name}”" for name in model_names(self.setup) if name not in self._diagnoses]:
            blocks.append(
                Notice(
                    f"The form of {listing(left)} is not checked here. sm.diagnose checks any Cox "
                    "model with constant effects, on the cohort that it was fitted on."
                )
            )
        return blocks
