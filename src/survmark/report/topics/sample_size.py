"""The size that a study needs: as a plan, and beside the cohort of an evaluation."""

from collections.abc import Mapping, Sequence
from math import isnan

import pandas as pd

from survmark.findings.rows import CORRECTED
from survmark.findings.sample_size import (
    Assumed,
    CohortSize,
    Criterion,
    Development,
    Obstacle,
    Validation,
    deciding,
)
from survmark.report.document import Block, Document, Heading, Notice, Paragraph, Table, notices
from survmark.report.numbers import (
    brief,
    fixed,
    interval,
    listing,
    plural,
    sentence_case,
    significant,
)
from survmark.report.view import View
from survmark.time_units import format_time

_RILEY = (
    "Riley RD, Snell KIE, Ensor J, et al. Minimum sample size for developing a multivariable "
    "prediction model: part II. Stat Med 2019;38:1276-96"
)
_MEASURES = {
    "calibration_slope": "the calibration slope",
    "oe_ratio": "observed over expected",
    "auc": "the AUC",
}
_SUBJECTS = {
    "shrinkage": "overfitting",
    "optimism": "the optimism of R²",
    "overall_risk": "the precision of the overall risk",
    **{name: f"the precision of {words}" for name, words in _MEASURES.items()},
}
_AIMS = {
    "shrinkage": "a calibration slope of about {} in new subjects",
    "optimism": "an optimism of {} in Nagelkerke's R²",
    "overall_risk": "a margin of {} on the overall risk",
    **{name: f"a 95% interval {{}} wide for {words}" for name, words in _MEASURES.items()},
}
_OBSTACLES: dict[Obstacle, str] = {
    "chooses": "the criteria are for a regression on set terms, with no penalty, search or tuning",
    "inherits": "part of its accuracy comes from an earlier score, an offset or the time scale, "
    "and not from the coefficients that were fitted here",
    "weights": "the criteria do not allow for sampling weights",
    "controls": "its AUC leaves out the subjects with a competing event",
    "unvalidated": "its AUC is not validated well enough to plan from",
    "no interval": "its figures have no intervals",
    "chance": "it is not clearly better than chance, and the weaker a model is, the more subjects "
    "it takes",
    "fades": "its risks say little about the events of the whole follow-up",
    "extreme": "its AUC is too near perfect for the criteria",
}


def plan(
    criteria: Sequence[Criterion],
    assumed: Assumed,
    basis: str,
    n_cautious: int | None,
    warnings: Sequence[str],
) -> Document:
    """The result of `sample_size`. `basis` says in words where the figures came from."""
    most = deciding(criteria)
    size = f"{plural(most.n, 'subject')}, with about {plural(most.events, 'event')}"
    if assumed.coefficients:
        candidates = plural(assumed.coefficients, "candidate coefficient")
        purpose, answer = "develop", f"To develop a model with {candidates} takes {size} in all."
        method = f"The criteria are those of {_RILEY}."
    else:
        purpose, answer = "validate", f"To validate the model takes {size} by the horizon."
        method = "The widths are those to expect if the model is well calibrated."
    answer += f" What decides is {_SUBJECTS[most.name]}: it takes that many for {_aim(most)}."
    notes = [_caution(n_cautious)] if n_cautious else []
    rows = [
        (sentence_case(_aim(one)), one.n, one.events, "yes" * (one is most)) for one in criteria
    ]
    blocks = [
        Heading("The answer"),
        Notice(answer, "answer"),
        *notices(warnings, notes),
        Table(
            "What each criterion takes",
            pd.DataFrame(rows, columns=["Criterion", "Subjects", "Events", "Decides"]),
            method,
        ),
        Heading("What was assumed"),
        _assumptions(assumed),
        Paragraph(f"{basis} Subjects are independent, and have no missing values."),
    ]
    return Document(f"Sample size to {purpose} a model", blocks)


def _aim(criterion: Criterion) -> str:
    return _AIMS[criterion.name].format(f"{criterion.target:g}")


def _caution(n: int) -> str:
    return f"So strong a model overfits more than the criteria assume: {n:,} subjects are safer."


def _assumptions(assumed: Assumed) -> Table:
    def time(value: float) -> str:
        unit = assumed.time_unit
        return format_time(float(f"{value:.6g}"), unit) if unit and value > 0 else brief(value, 6)

    def share(value: float) -> str:
        return "" if isnan(value) else f"{brief(100 * value, 3)}%"

    rows = {
        "Candidate coefficients": f"{assumed.coefficients:,}" if assumed.coefficients else "",
        "Horizon": time(assumed.horizon),
        "AUC at the horizon": brief(assumed.auc),
        "Risk of the event by the horizon": share(assumed.event_risk),
        "Risk of a competing event by the horizon": share(assumed.competing_risk),
        "Lost to follow-up before the horizon": share(assumed.dropout),
        "End of follow-up": time(assumed.follow_up),
        "Events per subject and unit of time": brief(assumed.event_rate),
        "Mean follow-up": time(assumed.mean_follow_up),
        "Cox and Snell's R²": brief(assumed.r_squared, 3),
        "Its largest possible value": brief(assumed.max_r_squared, 3),
    }
    known = [row for row in rows.items() if row[1]]
    return Table("Assumptions", pd.DataFrame(known, columns=["Figure", "Value"]))


def blocks(view: View, scores: Sequence[str]) -> list[Block]:
    """What these scores need, beside what the cohort has."""
    found = view.findings
    sizes = {name: found.cohort_size(name) for name in scores}
    section: list[Block] = []
    for refits, table in ((True, _development_table), (False, _validation_table)):
        if own := {n: size for n, size in sizes.items() if found.scores[n].refits == refits}:
            alike: dict[tuple[str, ...], list[str]] = {}  # scores with one verdict share its words
            for name, size in own.items():
                alike.setdefault(tuple(_verdict(view, [], size)), []).append(name)
            texts = [t for names in alike.values() for t in _verdict(view, names, own[names[0]])]
            if refits and any(isinstance(size.needs, Development) for size in own.values()):
                texts += _beyond_the_criteria(view)
            section += [Paragraph(" ".join(texts)), table(view, own)]
    return section


def _verdict(view: View, names: Sequence[str], size: CohortSize) -> list[str]:
    subjects, needs = view.findings.subjects, size.needs
    title = " or ".join(f"“{name}”" for name in names)
    if isinstance(needs, str):
        return [f"No size is given for {title}: {_OBSTACLES[needs]}."]
    most, develops = deciding(needs.criteria), isinstance(needs, Development)
    is_met = subjects.n_used >= most.n
    verdict = "which meets the criteria" if is_met else "which falls short"
    if isinstance(needs, Development):
        if subjects.cluster and is_met:
            verdict = "but they are clustered, and so may count for fewer"
        elif is_met and subjects.n_used < needs.n_range[1]:
            verdict += " at the model's AUC, though not at its lower limit"
        elif not is_met and subjects.n_used >= (needs.n_range[0] or most.n):
            verdict += " at the model's AUC, though not at its upper limit"
    elif needs.lacking and is_met:
        verdict = "which is enough for the measures that have an interval"
    texts = [
        f"To {'develop a model like' if develops else 'validate'} {title} takes about "
        f"{plural(most.n, 'subject')}, with {plural(most.events, 'event')}; what decides is "
        f"{_SUBJECTS[most.name]}. This cohort has {plural(subjects.n_used, 'subject')} and "
        f"{plural(size.events, 'event')}, {verdict}."
    ]
    if isinstance(needs, Development) and (needs.n_cautious or 0) > subjects.n_used and is_met:
        texts.append(_caution(needs.n_cautious or 0))
    if isinstance(needs, Validation) and needs.lacking:
        lacking = listing(_MEASURES[measure] for measure in needs.lacking)
        texts.append(f"More may be needed for {lacking}, for which there is no interval here.")
    return texts


def _beyond_the_criteria(view: View) -> list[str]:
    texts = ["Any terms that were tried and dropped would raise the need."]
    if view.findings.subjects.imputation:
        texts.append("So do missing values: the criteria count every subject as complete.")
    return texts


def _development_table(view: View, sizes: Mapping[str, CohortSize]) -> Table:
    columns = {}
    for name, size in sizes.items():
        cells = _what_there_is(view, size, "Events")
        if isinstance(needs := size.needs, Development):
            fewest, most = needs.n_range
            span = f"{fewest:,} to {most:,}" if fewest else f"up to {most:,}"
            cells |= {
                "Coefficients": f"{needs.coefficients:,}",
                f"AUC at {view.when(view.findings.main_horizon)}, {CORRECTED[needs.validation]} "
                f"({view.ci})": interval(*needs.auc),
                "Cox and Snell's R², corrected": significant(needs.r_squared, 2),
                **_needed(needs.criteria),
                "Subjects needed at the AUC's limits": f"{most:,}" if fewest == most else span,
            }
            if needs.n_cautious:
                cells["Subjects that are safer for so strong a model"] = f"{needs.n_cautious:,}"
        columns[view.name(name)] = cells
    note = ""
    if any(isinstance(size.needs, Development) for size in sizes.values()):
        note = (
            f"By the criteria of {_RILEY}. R² is that of a normal score with this AUC and "
            "proportional hazards, given this cohort's events over all the follow-up that the "
            "model uses; or the shrunken R² of the likelihood ratio, if that is lower. Subjects "
            "are taken to be independent."
        )
        if view.findings.subjects.n_competing:
            note += " Coefficients and events are those of the event of interest alone."
    return _side_by_side("Subjects needed to develop a model", columns, note)


def _validation_table(view: View, sizes: Mapping[str, CohortSize]) -> Table:
    columns = {}
    for name, size in sizes.items():
        cells = _what_there_is(view, size, f"Events by {view.when(view.findings.main_horizon)}")
        if isinstance(needs := size.needs, Validation):
            for one, width in zip(needs.criteria, needs.widths, strict=True):
                cells[f"Width of the 95% interval of {_MEASURES[one.name]}"] = fixed(width)
            cells |= _needed(needs.criteria)
        columns[view.name(name)] = cells
    note = ""
    if any(isinstance(size.needs, Validation) for size in sizes.values()):
        note = (
            "From this study's own intervals, which narrow with the square root of the number of "
            "subjects, if they are sampled and followed like these."
        )
        if any("observed over" in row for cells in columns.values() for row in cells):
            note += " The width of observed over expected is relative to its estimate."
        if view.findings.subjects.cluster:
            note += " Further subjects must come in further clusters."
    return _side_by_side("Subjects needed to validate a score", columns, note)


def _what_there_is(view: View, size: CohortSize, events: str) -> dict[str, str]:
    n = view.findings.subjects.n_used
    return {"Subjects in this cohort": f"{n:,}", f"{events} in this cohort": f"{size.events:,}"}


def _needed(criteria: Sequence[Criterion]) -> dict[str, str]:
    most = deciding(criteria)
    cells = {f"Subjects for {_aim(one)}": f"{one.n:,}" for one in criteria}
    return cells | {"Subjects needed": f"{most.n:,}", "Events needed": f"{most.events:,}"}


def _side_by_side(title: str, columns: Mapping[str, Mapping[str, str]], note: str) -> Table:
    """A column for each score, and the rows in the order of the fullest."""
    fullest_first = sorted(columns.values(), key=len, reverse=True)
    labels = dict.fromkeys(label for cells in fullest_first for label in cells)
    rows = [[label, *(cells.get(label, "") for cells in columns.values())] for label in labels]
    return Table(title, pd.DataFrame(rows, columns=["Figure", *columns]), note)
