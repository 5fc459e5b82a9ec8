"""The tests of nested models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from survmark.report.document import Block, Paragraph, Table
from survmark.report.numbers import fixed, listing, p_value, sentence_case

_TEST_NAMES = {"likelihood_ratio": "likelihood-ratio", "wald": "Wald"}


@dataclass(frozen=True)
class Nesting:
    """Two models, of which the larger adds `terms`, and the row of their test."""

    smaller: str
    larger: str
    terms: Sequence[str]
    test: Any

    @property
    def test_name(self) -> str:
        """Such as "robust Wald test on the cause-specific hazard"."""
        variance, _, hazard = self.test.method.partition(", ")
        name = f"{_TEST_NAMES[self.test.measure]} test"
        name = f"robust {name}" if variance == "robust" else name
        return f"{name} on the {hazard}" if hazard else name


def added_value_blocks(pairs: list[Nesting]) -> list[Block]:
    """The table of the pairs' tests, and why they come before the others."""
    if not pairs:
        return []
    lines = [
        [
            f"{pair.larger} vs {pair.smaller}",
            listing(pair.terms, 4),
            fixed(pair.test.estimate, 2),
            int(pair.test.df),
            p_value(pair.test.p_value),
        ]
        for pair in pairs
    ]
    kinds = listing(dict.fromkeys(pair.test_name for pair in pairs))
    frame = pd.DataFrame(lines, columns=["Models", "Added", "Chi-squared", "df", "p"])
    faults = (
        "For nested models, this is the test of added value. When a marker adds nothing, the "
        "Wald p-value of the AUC difference is too conservative, and that of the NRI can be too "
        "small (Demler 2012; Vickers 2011; Pepe 2015): use those measures for the size of a gain."
    )
    return [Table(sentence_case(kinds), frame), Paragraph(faults)]
