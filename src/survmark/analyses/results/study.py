"""The result of a whole evaluation."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import pandas as pd

from survmark.analyses.estimators import Estimators
from survmark.analyses.results.accuracy import (
    BrierResult,
    CalibrationResult,
    ConcordanceResult,
    NetBenefitResult,
)
from survmark.analyses.results.base import Result
from survmark.analyses.results.reclassification import ReclassificationResult
from survmark.analyses.results.roc import RocResult
from survmark.analyses.results.sections.methods import methods_blocks
from survmark.analyses.results.sections.study import StudySection
from survmark.analyses.results.sections.subjects import rows_used
from survmark.errors import InputError
from survmark.report.answer import claims_table
from survmark.report.document import Document, Paragraph, notices

Part = TypeVar("Part", bound=Result)
_THE_REST = (
    "The report has the rest: .save(folder), or --out on the command line. In Python, see also "
    ".claims(), .table(), .models and each part, such as .roc."
)


@dataclass(frozen=True, eq=False, repr=False)
class Study(Result):
    """Every measure, from one set of resamples. It plots the ROC curves."""

    parts: Mapping[str, Result]
    """By analysis: `roc`, `concordance` and, as far as the scores have risks, `reclassification`,
    `brier`, `calibration` and `net_benefit`. Each is also an attribute."""
    estimators: Estimators

    @cached_property
    def section(self) -> StudySection:
        parts = {name: part.section for name, part in self.parts.items()}
        return StudySection(self.setup, self.estimates, self.roc.section, parts, self.estimators)

    def claims(self) -> pd.DataFrame:
        """One row for each verdict in the answer, with the figure that it rests on.

        Columns: `score, reference, measure, validation, finding, horizon, threshold, estimate,
        lower, upper, p_value, p_adjusted`. All but `finding` and `p_adjusted` are as in that row of
        `table()`. `finding` says how the score compares with the reference, or without one with
        chance: `better`, `worse` or `unclear`. A test of added value has the measure
        `likelihood_ratio`. `p_adjusted` is Holm's, over the comparisons.
        """
        return claims_table(self.section.comparisons)

    @property
    def roc(self) -> RocResult:
        """AUCs and cut-offs."""
        return self._part("roc", RocResult)

    @property
    def concordance(self) -> ConcordanceResult:
        """Harrell's and Uno's C."""
        return self._part("concordance", ConcordanceResult)

    @property
    def reclassification(self) -> ReclassificationResult:
        """NRI and IDI."""
        return self._part("reclassification", ReclassificationResult)

    @property
    def brier(self) -> BrierResult:
        """Brier scores and IPA."""
        return self._part("brier", BrierResult)

    @property
    def calibration(self) -> CalibrationResult:
        """Predicted against observed risks."""
        return self._part("calibration", CalibrationResult)

    @property
    def net_benefit(self) -> NetBenefitResult:
        """Decision curves."""
        return self._part("net_benefit", NetBenefitResult)

    def curves(self) -> pd.DataFrame:
        """The ROC curves: `score, horizon, cutoff, sensitivity, specificity, ppv, npv`."""
        return self.roc.curves()

    def crosstab(self) -> pd.DataFrame:
        """The reclassification table, as `reclassification.crosstab()`."""
        if "reclassification" not in self.parts:
            raise InputError(self._lacks("reclassification"))
        return self.reclassification.crosstab()

    def _part(self, name: str, kind: type[Part]) -> Part:
        if isinstance(part := self.parts.get(name), kind):
            return part
        raise AttributeError(self._lacks(name))

    def _lacks(self, name: str) -> str:
        return (
            f"This study has no {name}, for which too few of its scores predict risks "
            f"({len(self.setup.with_risks)}). Use Cox on a marker to get risks."
        )

    def _summary(self) -> Document:
        section, sample = self.section, self.setup.sample
        blocks = [
            *map(Paragraph, section.verdicts()),
            section.headline_table(),
            *([rows_used(sample)] if sample.missing or sample.weighted else []),
            *section.cautions(),
            *notices(self.warnings, self.notes),
            Paragraph(_THE_REST),
        ]
        return Document(section.question(), blocks, section.subtitle())

    def _report(self) -> Document:
        section = self.section
        blocks = [
            *section.answer(),
            *self._notices(),
            *self._subjects_and_models(),
            *section.tables(section.shown(), full=True),
            *methods_blocks(self.setup, section.view, section.methods),
        ]
        return Document(section.question(), blocks, section.subtitle())
