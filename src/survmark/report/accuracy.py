"""The tables of concordance, prediction error, calibration and net benefit."""

from functools import partial

from survmark.report.document import Block
from survmark.report.numbers import fixed, level
from survmark.report.view import Column, View

CONCORDANCES = {"c_harrell": "Harrell's C", "c_uno": "Uno's C"}
_TWO_DIGITS = partial(fixed, digits=2)


def concordance_tables(view: View, reference: str) -> list[Block]:
    """Each C, and then their differences."""
    own = [Column(measure, name) for measure, name in CONCORDANCES.items()]
    changes = [Column(f"delta_{c.measure}", c.label, test=True) for c in own]
    note = "Only events by the horizon count." if view.timed else ""
    return [
        *view.table("Concordance", own, note),
        *view.table(f"Difference in concordance from “{reference}”", changes),
    ]


def brier_tables(view: View, reference: str, horizons: list[float]) -> list[Block]:
    """At each horizon in `view`, and then averaged over all the `horizons`."""

    def columns(kind: str) -> list[Column]:
        return [
            Column(f"{kind}brier", "Brier score"),
            Column(f"delta_{kind}brier", "Difference", test=True),
            Column(f"{kind}ipa", "IPA", _TWO_DIGITS),
        ]

    note = (
        "Lower Brier scores are better. IPA is the share of the error removed, against giving "
        f"everyone the same risk.{view.differences_note('delta_brier', reference)}"
    )
    span = f"from {view.when(min(horizons))} to {view.when(max(horizons))}"
    return [
        *view.table("Prediction error", columns(""), note),
        *view.table(f"Prediction error, averaged {span}", columns("integrated_"), dated=False),
    ]


def calibration_tables(view: View, *, full: bool) -> list[Block]:
    """The ratio, the slope and ICI; if `full`, E50 and E90 too."""
    overall = [
        Column("oe_ratio", "Observed / expected", _TWO_DIGITS),
        Column("calibration_slope", "Slope", _TWO_DIGITS),
    ]
    gaps = [Column(name, name.upper()) for name in ("ici", "e50", "e90")]
    note = "The ratio and the slope should be 1"
    if "apparent" in view.distinct("validation"):
        note += (
            ". Fitting puts them near 1 on a model's own subjects, so there they have no interval: "
            "validation gives one"
        )
    meaning = "ICI is the mean gap between predicted and observed risk"
    if not full:
        return view.table("Calibration", [*overall, gaps[0]], f"{note}. {meaning}.")
    meaning += "; E50 is its median, and E90 its 90th percentile."
    return [
        *view.table("Calibration", overall, f"{note}."),
        *view.table("Calibration error", gaps, meaning),
    ]


def net_benefit_table(view: View, reference: str, *, full: bool) -> list[Block]:
    """By threshold. Unless `full`, differences take the place of the gain over treating all."""
    columns = [Column("net_benefit", "Net benefit")]
    if full or not view.rows("delta_net_benefit"):
        columns.append(Column("net_benefit_over_all", "Gain over treating all"))
    columns.append(Column("delta_net_benefit", "Difference", test=True))
    note = "Net true positives per subject, if those at or above the threshold are treated."
    note += view.differences_note("delta_net_benefit", reference)
    keys = {"Threshold": lambda row: level(row.threshold), "Score": lambda row: row.score}
    return view.table("Net benefit", columns, note, keys)
