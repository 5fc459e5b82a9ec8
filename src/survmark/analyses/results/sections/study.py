"""A whole evaluation on a page: the answer, and then the parts in reading order."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from survmark.analyses.estimators import Estimators
from survmark.analyses.results.claims import comparisons
from survmark.analyses.results.diagnosis import Diagnosis
from survmark.analyses.results.sections.base import MOST_DETAILED_HORIZONS, Section
from survmark.analyses.results.sections.cautions import cautions
from survmark.analyses.results.sections.models import model_names
from survmark.analyses.results.sections.risk_groups import risk_group_blocks
from survmark.analyses.results.sections.roc import RocSection
from survmark.analyses.results.sections.subjects import headcount
from survmark.analyses.setup import Setup
from survmark.data.formulas.tokens import unquote
from survmark.data.sample import FEWEST_SUBJECTS
from survmark.errors import collect_warnings
from survmark.inference.estimates import Estimates
from survmark.models.diagnostics.checks import Diagnostics
from survmark.models.nested import matching_models
from survmark.report.added_value import added_value_blocks
from survmark.report.answer import Comparison, consequences, over_horizons, test_name, verdicts
from survmark.report.document import Block, Heading, Items, Notice, Paragraph, Plot, Table
from survmark.report.headline import headline_table
from survmark.report.numbers import listing, plural
from survmark.report.references import Citations
from survmark.report.validation import validation_tables
from survmark.report.view import View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LONGEST_QUESTION = 89  # characters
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
        estimators: Estimators,
    ) -> None:
        super().__init__(setup, estimates)
        self._roc, self._parts, self._estimators = roc, parts, estimators
        self._tests = self.view.only(measure=["likelihood_ratio", "wald"])

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """The pairs of scores that the answer is about, with its claims; the main one first."""
        return comparisons(self.setup, self._tests, self._headline)

    def question(self) -> str:
        """The title."""
        main = self.comparisons[0]
        if not main.old:
            return f"How well does “{main.new}” predict?"
        if not main.terms:
            return self.title
        added = main.terms[0] if len(main.terms) == 1 else f"“{main.new}”"
        question = f"What does {added} add to “{main.old}”?"
        return question if len(question) <= _LONGEST_QUESTION else self.title

    def subtitle(self) -> str:
        """The horizons and the subjects."""
        times = self.view.times(self.setup.horizons.tolist(), 4)
        return f"Prediction at {times}; {headcount(self.setup.sample)}"

    def verdicts(self) -> list[str]:
        """The main verdict, what follows from it, and then the other comparisons."""
        view, main = self._headline, self.comparisons[0]
        first, *others = verdicts(view, self.comparisons)
        if (cases := self.setup.sample.n_events(self.main_horizon)) < FEWEST_SUBJECTS:
            when = view.when(self.main_horizon)
            first = (
                f"With {plural(cases, 'event')} by {when}, no firm conclusion is possible.\n{first}"
            )
        trend = over_horizons(self._quoted.only(group=""), main) * (self.setup.horizons.size > 1)
        return [first, *consequences(view, main), *trend, *others]

    def cautions(self) -> list[Block]:
        """What to be wary of."""
        texts = cautions(self.setup, self._headline, self.main_horizon, self._diagnoses)
        return [Heading("What to be wary of", minor=True), Items(texts)]

    def headline_table(self) -> Table:
        """The figures to quote."""
        return headline_table(
            self._quoted.only(horizon=self.horizons()),
            self.main_horizon,
            self.comparisons,
            thresholds=bool(self._estimators.nri.thresholds),
        )

    def answer(self) -> list[Block]:
        """The top of a page: the verdicts, the figures that they rest on, and the cautions."""
        first, *others = self.verdicts()
        return [
            Heading("The answer"),
            Notice(first, "answer"),
            Paragraph(_AUC_MEANING),
            *self._roc.at_a_glance(),
            *([Items(others)] if others else []),
            self.headline_table(),
            *self.cautions(),
        ]

    def tables(self, view: View, *, full: bool) -> list[Block]:
        """Every part under its heading, with its figures."""
        roc, parts = self._roc, self._parts

        def tables(name: str) -> list[Block]:
            if name not in parts:
                return []
            return parts[name].tables(parts[name].shown().as_quoted(), full=full)

        def plots(name: str) -> list[Plot]:
            return parts[name].plots() if name in parts else []

        terms = {
            frozenset((one.smaller, one.larger)): [unquote(term) for term in one.terms]
            for one in self.setup.nestings
        }
        rows = pd.concat([part.view.frame for part in parts.values()], ignore_index=True)
        detailed = self.horizons(MOST_DETAILED_HORIZONS)
        validated = replace(view, frame=rows).only(group="", horizon=detailed)
        sections: dict[str, list[Block]] = {
            "Added value": added_value_blocks(self._tests, terms),
            "Discrimination": [
                *plots("roc"),
                *roc.auc_tables(roc.shown(), quoted=True),
                *tables("concordance"),
            ],
            "Cut-offs": roc.cutoff_tables(roc.shown(), full=full),
            "Outcome by risk group": self._risk_groups(),
            "Reclassification": tables("reclassification"),
            "Calibration and clinical usefulness": [
                *plots("calibration"),
                *plots("net_benefit"),
                *tables("calibration"),
                *tables("brier"),
                *tables("net_benefit"),
            ],
            "Diagnostics": self._diagnostics(),
            "Corrected against apparent figures": validation_tables(validated, roc.estimator.name),
        }
        return [b for name, blocks in sections.items() if blocks for b in (Heading(name), *blocks)]

    def draw(self, ax: "Axes", horizon: float, names: list[str]) -> None:
        self._roc.draw(ax, horizon, names)

    def methods(self, cite: Citations) -> str:
        texts = []
        if tested := [pair.tests[0] for pair in self.comparisons if pair.is_tested]:
            tests = listing(dict.fromkeys(map(test_name, tested)))
            texts.append(
                f"Added value between nested models was tested by the {tests}, since tests of the "
                "AUC difference and NRI are unreliable when a marker adds nothing "
                f"{cite('demler', 'vickers 2011', 'pepe')}."
            )
        if len(self.comparisons) > 1:
            texts.append(
                f"The verdicts on the {len(self.comparisons)} comparisons allowed for their number "
                "by Holm's method."
            )
        if self._diagnoses:
            texts.append(
                "Cox models were checked for their form with martingale residuals, and for "
                f"proportional hazards with scaled Schoenfeld residuals {cite('grambsch')}."
            )
        return " ".join([*texts, *(part.methods(cite) for part in self._parts.values())])

    def keywords(self) -> dict[str, Any]:
        roc, options = self._roc.keywords(), self.setup.options
        kept = {name: roc[name] for name in ("cutoffs", "sensitivity", "specificity")}
        interval = options.interval if self._estimators.family == "classical" else None
        return (
            self._estimators.keywords(influence=options.inference == "influence")
            | kept
            | ({"interval": interval} if interval else {})
        )

    @property
    def _featured(self) -> list[str]:
        """The scores of the main comparison, the newer one last."""
        return [name for name in (self.comparisons[0].old, self.comparisons[0].new) if name]

    @cached_property
    def _quoted(self) -> View:
        """Each estimate in its best validation, without the AUCs that stand beside the main one."""
        frame = self.view.frame
        beside = (frame["measure"] == "auc") & (frame["method"] != self._roc.estimator.name)
        return replace(self.view, frame=frame[~beside]).best_validation()

    @cached_property
    def _headline(self) -> View:
        """Those of everyone at the main horizon."""
        return self._quoted.only(group="", horizon=self.main_horizon)

    def _risk_groups(self) -> list[Block]:
        time, thresholds = self.main_horizon, self._estimators.nri.thresholds
        return risk_group_blocks(self.setup, self.view, self._featured, time, thresholds)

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
            found = diagnosis.blocks(partial(matching_models, self.setup.nestings, name))
            own = [block for block in found if k == 0 or not isinstance(block, Plot)]
            blocks += [Heading(name, minor=True), *own]
        if left := [f"“{name}”" for name in model_names(self.setup) if name not in self._diagnoses]:
            blocks.append(
                Notice(
                    f"The form of {listing(left)} is not checked here. sm.diagnose checks any Cox "
                    "model with constant effects, on the cohort that it was fitted on."
                )
            )
        return blocks
