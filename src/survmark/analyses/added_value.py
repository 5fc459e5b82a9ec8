"""The tests of nested models, as rows of the results table."""

import numpy as np

from survmark.analyses.setup import Setup
from survmark.inference.estimates import Estimates, Row
from survmark.measures.measure import Quantity
from survmark.models.nested import Nesting


def added_value(setup: Setup) -> Estimates:
    """The likelihood-ratio and Wald tests of each pair of nested models."""
    rows, numbers = [], []
    for nesting in setup.nestings:
        for test in nesting.tests:
            labels = [("group", "")] * bool(setup.groups) + [("df", float(test.df))]
            if test.denominator_df is not None:
                labels.append(("denominator_df", test.denominator_df))
            labels += [("cause", test.cause)] * bool(test.cause)
            quantity = Quantity(test.measure, test.method, labels=tuple(labels))
            rows.append(Row(quantity, *oriented(setup, nesting), np.inf, True, "apparent"))
            numbers.append((test.statistic, test.p_value))
    statistic, p_value = np.reshape(numbers, (-1, 2)).T
    return Estimates(tuple(rows), {"estimate": statistic, "p_value": p_value})


def oriented(setup: Setup, nesting: Nesting) -> tuple[str, str]:
    """A nested pair's `score` and `reference`: the larger first, unless it is the reference."""
    if nesting.larger in (setup.reference, setup.risk_reference):
        return nesting.smaller, nesting.larger
    return nesting.larger, nesting.smaller
