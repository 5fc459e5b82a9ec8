"""The table of the tests of nested models."""

import pandas as pd

from survmark.report.answer import test_name
from survmark.report.document import Block, Paragraph, Table
from survmark.report.numbers import fixed, listing, p_value, sentence_case
from survmark.report.view import View


def added_value_blocks(tests: View, terms: dict[frozenset[str], list[str]]) -> list[Block]:
    """Each pair's test, and why it stands for the others. `terms` holds what each pair adds."""
    lines, names = [], dict[str, None]()
    for pair, added in terms.items():
        own = tests.only(score=list(pair), reference=list(pair))
        for row in own.rows("likelihood_ratio") or own.rows("wald"):
            cause = getattr(row, "cause", "")
            names |= {} if cause else {test_name(row): None}
            numbers = [fixed(row.estimate, 2), int(row.df), p_value(row.p_value) or "n/a"]
            models = f"{row.score} vs {row.reference}"
            lines.append([models, listing(added, 4) or "form", cause or "all", *numbers])
    if not lines:
        return []
    frame = pd.DataFrame(lines, columns=["Models", "Added", "Cause", "Chi-squared", "df", "p"])
    note = "n/a: too few events for so many coefficients." if (frame["p"] == "n/a").any() else ""
    if (frame["Cause"] == "all").all():
        del frame["Cause"]
    reason = (
        "For nested models, this is the test of added value. Tests of the differences in AUC, NRI "
        "and the like do not hold their level when a marker adds nothing (Demler 2012; Vickers "
        "2011; Pepe 2015), so those measures have no p-value: they give the size of a gain."
    )
    return [Table(sentence_case(listing(names)), frame, note, stub=2), Paragraph(reason)]
