"""The findings of a Cox model's checks, in words and as a table.

`findings` has `kind, term, test, statistic, df, p_value, p_adjusted, remedy`, with the global test
of proportional hazards last.
"""

from collections.abc import Callable
from typing import Any

import pandas as pd

from survmark.report.document import Block, Equation, Paragraph, Table
from survmark.report.numbers import fixed, level, p_clause, p_value, plural, sentence_case

_LEVEL = 0.05
_MOST_ROWS = 8  # of each kind
_MOST_REMEDIES = 5


def faults(findings: pd.DataFrame) -> pd.DataFrame:
    """The tests that fail, with their `fault`. The global one counts if no term explains it."""
    tests = _main_tests(findings)
    found = tests[tests["p_adjusted"] < _LEVEL]
    found = found[~(found.duplicated("kind") & (found["term"] == "GLOBAL"))]
    return found.assign(fault=found["kind"].replace("proportional", "non-proportional", regex=True))


def verdict(findings: pd.DataFrame, write_remedy: Callable[[Any], str]) -> list[Block]:
    """How many faults there are, and then the clearest, each with the model that would mend it."""
    found, overall = faults(findings), findings["p_value"].iloc[-1]
    blocks: list[Block] = [
        Paragraph(
            f"The checks find {plural(len(found), 'fault') if len(found) else 'no faults'} at the "
            f"{level(_LEVEL)} level, after allowing for the number of terms tested. The global "
            "test of proportional hazards gives "
            f"{'no result' if pd.isna(overall) else p_clause(overall)}."
        )
    ]
    for row in found.nsmallest(_MOST_REMEDIES, "p_adjusted").to_dict("records"):
        where = "the terms together" if row["term"] == "GLOBAL" else row["term"]
        text = f"{row['fault'].capitalize()} in {where} ({p_clause(row['p_adjusted'])})."
        if row["remedy"] is None:
            blocks.append(Paragraph(text))
        else:
            blocks += [Paragraph(f"{text} Try:"), Equation(write_remedy(row["remedy"]))]
    return blocks


def findings_table(findings: pd.DataFrame) -> Table:
    """The strongest few tests of each kind. The workbook gets all of `findings`."""
    tests = _main_tests(findings)
    place = tests.groupby("kind")["p_value"].rank(method="first", na_option="bottom")
    shown = tests[(place <= _MOST_ROWS) | (tests["term"] == "GLOBAL")]
    frame = pd.DataFrame(
        {
            "Check": shown["kind"].str.capitalize(),
            "Term": shown["term"].replace("GLOBAL", "All terms"),
            "Chi-squared": [fixed(value, 2) for value in shown["statistic"]],
            "df": shown["df"],
            "p": shown["p_value"].map(p_value),
            "Adjusted p": shown["p_adjusted"].map(p_value),
        }
    )
    kinds = tests.drop_duplicates("kind")[["kind", "test"]].to_numpy()
    note = "; ".join(f"{kind}: {test} test" for kind, test in kinds)
    note = f"{sentence_case(note)}. Adjusted by Holm's method within each check."
    if len(shown) < len(tests):
        note += f" The {_MOST_ROWS} smallest p-values of each check are shown."
    return Table("Checks of the model's form", frame, note, stub=2, data=findings)


def _main_tests(findings: pd.DataFrame) -> pd.DataFrame:
    """The first test of each term, which is the likelihood ratio if there is one."""
    return findings.drop_duplicates(["kind", "term"])
