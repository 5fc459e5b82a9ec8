"""A study's claims in plain words. No sentence gives a verdict that is not one of them."""

from collections.abc import Sequence
from math import isnan

from survmark.findings.claims import SUBGROUP_TEST, Claim, Comparison, seen_from
from survmark.report.numbers import fixed, level, listing, p_clause, plural, without_unit
from survmark.report.topic import qualifier
from survmark.report.topics import centres, ratios
from survmark.report.topics.added_value import test_name
from survmark.report.view import View

_MOST_IN_FULL = 4  # comparisons
_STRONG = 0.001
_MOST_IN_A_TITLE = 2
_LONGEST_QUESTION = 130  # characters
_TITLE = "Evaluation of prognostic scores"


def question(view: View) -> str:
    """A study's title, which has no formula in it."""
    main, outcome = view.findings.comparisons()[0], view.findings.wording().outcome
    phrases, added = view.findings.wording().phrases, _added_terms(view, main)
    new, old = (phrases.get(name, f"“{name}”") for name in (main.new, main.old))
    if not main.old:
        text = f"How well does {new} predict {outcome}?"
    elif main.recalibrates:
        text = f"Does {old} need updating to predict {outcome}?"
    elif added:
        what = (
            listing(map(without_unit, added))
            if len(added) <= _MOST_IN_A_TITLE
            else f"{len(added)} markers"
        )
        text = (
            f"What {'does' if len(added) == 1 else 'do'} {what} add to the prediction of {outcome}?"
        )
    else:
        text = f"Which score best predicts {outcome}?"
    return text if len(text) <= _LONGEST_QUESTION else _TITLE


def _added_terms(view: View, pair: Comparison) -> Sequence[str]:
    return view.findings.wording().added.get((pair.new, pair.old)) or pair.terms


def _outcome(view: View) -> str:
    """A sentence that names the outcome, with the marker's ratio if one number can give it."""
    outcome, marker = view.findings.wording().outcome, view.findings.marker()
    if marker is None or marker.ratio is None:
        return "" if outcome == "the event" else f"The outcome is {outcome}."
    kind = "adjusted " * marker.adjusted + ratios.name_of(marker.ratio_name, view)
    size = f"{ratios.text(marker.ratio, view.ci)} {marker.unit}"
    return f"For {outcome}, the {kind} of {without_unit(marker.label)} is {size}."


def sentences(quoted: View) -> list[str]:
    """The main verdict, what follows from it, and then the other comparisons."""
    found, everyone = quoted.findings, quoted.only(group="")
    view, pairs = everyone.only(horizon=found.main_horizon), found.comparisons()
    first, *others = _verdicts(view, pairs)
    claim, _, rest = first.rpartition("\n")
    parts = [_outcome(view), rest] if pairs[0].is_tested else [rest, _outcome(view)]
    first = f"{claim}\n{' '.join(filter(None, parts))}".lstrip("\n")
    if (cases := found.too_few_cases) is not None:
        few = f"With {plural(cases, 'event')} by {view.when(found.main_horizon)}"
        first = f"{few}, no firm conclusion is possible.\n{first}"
    trend = _over_horizons(everyone, pairs[0]) if len(found.horizons) > 1 else []
    subgroups = _between_subgroups(quoted.only(horizon=found.main_horizon), pairs[0])
    spread = centres.sentences(view, pairs[0])
    return [first, *spread, *subgroups, *_consequences(view, pairs[0]), *trend, *others]


def _between_subgroups(view: View, pair: Comparison) -> list[str]:
    """Whether the gain differs between the subgroups, and how large it is in them."""
    if not view.findings.n_subgroups > 1:
        return []
    what = "gain in AUC" if pair.is_tested else "difference in AUC" if pair.old else "AUC"
    differs = f"the {what} differs between the subgroups of {view.variable(str(view.by))}"
    claim = next((one for one in pair.claims if one.row.measure == SUBGROUP_TEST), None)
    if claim is None:
        return [f"There is no test of whether {differs}, so their figures may differ by chance."]
    test, measure = claim.row, "delta_auc" if pair.old else "auc"
    rows = view.rows(measure, score=test.score, reference=test.reference)
    tested = (seen_from(pair.new, row) for row in rows if row.group and row.upper > row.lower)
    low, *between, high = (
        f"{view.quote(row)} in “{row.group}”" for row in sorted(tested, key=lambda r: r.estimate)
    )
    p_value = p_clause(test.p_value)
    if claim.finding == "unclear" and test.p_value < 1 - view.confidence_level:
        p_value += ", which is too weak when nothing is found in everyone"
    text = f"There is {'no clear ' * (claim.finding == 'unclear')}evidence that {differs}"
    sizes = f"It runs from {low} to {high}" if between else f"It is {low} and {high}"
    return [f"{text} ({p_value}). {sizes}."]


def _verdicts(view: View, comparisons: Sequence[Comparison]) -> list[str]:
    """A few sentences for each comparison. A line break ends its claim.

    `view` holds everyone's rows at one horizon, in the validation to quote, with one kind of AUC.
    """
    if not comparisons[0].old:
        return [_alone(view, comparisons[0].claims[0])]
    texts = [
        _added(view, pair) if pair.is_tested else _compared(view, pair)
        for pair in comparisons[:_MOST_IN_FULL]
    ]
    if rest := comparisons[_MOST_IN_FULL:]:
        texts.append(_in_brief(rest))
    return texts


def _consequences(view: View, pair: Comparison) -> list[str]:
    """What using the new score in place of the old would do to risks and decisions."""
    texts = []
    for claim in pair.claims_on("delta_brier"):
        side = {"better": "smaller", "worse": "larger", "unclear": "not clearly different"}
        texts.append(
            f"With “{pair.new}”, the {qualifier(claim.row)}Brier score changes by "
            f"{view.quote(claim.row)}, so the error of the risks is {side[claim.finding]}."
        )
    if claims := pair.claims_on("delta_net_benefit"):
        side = {"better": "higher", "worse": "lower", "unclear": "not clearly different"}
        found: dict[str, list[str]] = {}
        for claim in claims:
            found.setdefault(side[claim.finding], []).append(level(claim.row.threshold))
        sides = "; ".join(
            f"{way} at {listing(thresholds, 20)}" for way, thresholds in found.items()
        )
        texts.append(
            f"If decisions follow a threshold of risk, the {qualifier(claims[0].row)}net benefit "
            f"of “{pair.new}” is {sides}."
        )
    return texts


def _over_horizons(view: View, pair: Comparison) -> list[str]:
    """The range of the difference in AUC, or with one score of the AUC, over all the horizons."""
    names = [pair.new, pair.old]
    rows = view.rows("delta_auc" if pair.old else "auc", score=names, reference=names)
    turned = (seen_from(pair.new, row) for row in rows if not isnan(row.estimate))
    if not (known := sorted(turned, key=lambda row: row.estimate)):
        return []
    low, high = (f"{fixed(r.estimate)} at {view.when(r.horizon)}" for r in (known[0], known[-1]))
    what = f"{qualifier(known[0])}{'difference in AUC' if pair.old else 'AUC'}"
    return [f"Over the {len(rows)} horizons, the {what} ranges from {low} to {high}."]


def _alone(view: View, claim: Claim) -> str:
    row, when = claim.row, view.when(claim.row.horizon)
    if isnan(row.estimate):
        return f"The AUC of “{row.score}” at {when} cannot be estimated from these subjects."
    closing = "With one score, this does not say what it adds to anything else."
    if claim.obstacle:
        return (
            f"At {when}, the {qualifier(row)}AUC of “{row.score}” is {view.quote(row)}.\nIt is not "
            f"judged against chance, as {claim.obstacle}. {closing}"
        )
    verdict = {
        "better": f"predicts who has the event by {when} better than chance",
        "unclear": f"is not clearly better than chance at predicting who has the event by {when}",
        "worse": f"ranks subjects the wrong way round for the event by {when}",
    }[claim.finding]
    return f"“{row.score}” {verdict}.\nIts {qualifier(row)}AUC is {view.quote(row)}. {closing}"


def _added(view: View, pair: Comparison) -> str:
    test, (_, *by_cause) = pair.claims[0], pair.tests
    adds = test.finding != "unclear"
    strength = "no clear " if not adds else "strong " if test.p_adjusted < _STRONG else ""
    if pair.recalibrates:
        return (
            f"There is {strength}evidence that “{pair.old}” needs a {pair.terms[0]}, as in "
            f"“{pair.new}” ({test_name(test.row)}, {p_clause(test.row.p_value)}"
            f"{_adjustment(view, test)}).\nRecalibration changes the size of the risks, and brings "
            "no new information on who is at risk."
        )
    added = _added_terms(view, pair)
    terms = f"{listing(added, 4)} {'adds' if len(added) == 1 else 'add'}"
    base = f"“{pair.old}”" if pair.same_form else f"the other terms of “{pair.new}”"
    is_update = not pair.same_form and view.findings.scores[pair.new].updates
    if is_update:
        base = f"“{pair.old}”, once recalibrated"
    text = (
        f"There is {strength}evidence that {terms} prognostic information to {base} "
        f"({test_name(test.row)}, {p_clause(test.row.p_value)}{_adjustment(view, test)}).\n"
    )
    tested = (row for row in by_cause if not isnan(row.p_value))
    if causes := [f"{p_clause(row.p_value)} for {_cause(row.cause)}" for row in tested]:
        text += f"By cause, {listing(causes)}. "
    text += _change(view, pair)
    if is_update:  # recalibration moves no rank, so the change is that of the added terms
        return text
    if not pair.same_form:
        return (
            f"{text} But the two models also differ in form, so that is not due to "
            f"{listing(added, 4)} alone. To measure its part, give both the same form."
        )
    (auc,) = pair.claims_on("delta_auc")
    if auc.finding == "worse":
        return f"{text} So the larger model ranks subjects worse at this horizon."
    if not adds:
        return f"{text} That does not prove that nothing is added."
    if auc.finding == "better" or auc.obstacle:
        return text
    if auc.row.estimate <= 0:
        return f"{text} So it is not shown to improve the ranking of subjects at this horizon."
    return f"{text} So the gain in ranking subjects is uncertain, and could be nil."


def _cause(label: str) -> str:
    """From "status = Dead", “Dead”; and from "status = 2", "status 2"."""
    column, _, value = label.rpartition(" = ")
    return f"{column} {value}" if value[0].isdigit() else f"“{value}”"


def _compared(view: View, pair: Comparison) -> str:
    new, old, lead, change = pair.new, pair.old, pair.claims[0], _change(view, pair)
    if lead.row.measure == "auc":
        return (
            f"“{lead.row.score}” ranks subjects the wrong way round, so “{new}” cannot be compared "
            f"fairly with “{old}” until its direction is reversed.\n{change}"
        )
    if pair.tests:
        lack = "there are too few events for a test of added value"
        if view.findings.centres or view.findings.subjects.cluster:
            lack = "no test of added value can allow for the centres or clusters here"
        change += f" The models are nested, but {lack}."
    if lead.obstacle:
        return f"There is no verdict on “{new}” against “{old}”, as {lead.obstacle}.\n{change}"
    verdict = {
        "better": f"“{new}” ranks subjects better than “{old}”.",
        "unclear": f"There is no clear difference in how well “{new}” and “{old}” rank subjects.",
        "worse": f"“{new}” ranks subjects worse than “{old}”.",
    }[lead.of(new).finding]
    if lead.row.validation == "apparent":
        verdict = f"Before any correction for overfitting: {verdict[0].lower()}{verdict[1:]}"
    if adjustment := _adjustment(view, lead):
        change += f" For that, {p_clause(lead.row.p_value)}{adjustment}."
    return f"{verdict}\n{change}{_panel(view, new)}"


def _panel(view: View, name: str) -> str:
    """A sentence to add if the score is a panel."""
    if (size := view.findings.scores[name].panel) is None:
        return ""
    text = f" Fitted to everyone, “{name}” keeps {f'{size[0]:,}' if size[0] else 'none'} of its"
    text += f" {plural(size[1], 'marker')}"
    held_out = any(row.validation in ("cv", "jackknife") for row in view.rows("auc", score=name))
    return text + (
        "; its figures are of subjects who had no part in the choice." if held_out else "."
    )


def _in_brief(comparisons: Sequence[Comparison]) -> str:
    """The lead claim of each, with those that found something named first."""
    words = {"better": "Better", "worse": "Worse", "unclear": "No clear difference"}
    found: dict[str, list[str]] = {way: [] for way in words.values()}
    for pair in comparisons:
        lead = pair.claims[0]
        way = "No verdict" if lead.obstacle else words[lead.of(pair.new).finding]
        if lead.row.measure == "auc":
            way = f"Not compared, as “{lead.row.score}” ranks the wrong way round"
        found.setdefault(way, []).append(f"“{pair.new}” against “{pair.old}”")
    parts = [f"{way}: {listing(pairs, 100)}." for way, pairs in found.items() if pairs]
    return " ".join([f"In brief, {plural(len(comparisons), 'more comparison')}.", *parts])


def _adjustment(view: View, claim: Claim) -> str:
    """The adjusted p-value, where that is what changed the finding."""
    if claim.row.p_value < 1 - view.confidence_level <= claim.p_adjusted:
        return f", but {p_clause(claim.p_adjusted)} after allowing for the other comparisons"
    return ""


def _change(view: View, pair: Comparison) -> str:
    """A sentence on the two AUCs and their difference."""
    names = [pair.new, pair.old]
    (row,) = view.rows("delta_auc", score=names, reference=names)
    when, row = view.when(row.horizon), seen_from(pair.new, row)
    if isnan(row.estimate):
        return f"The AUC at {when} cannot be estimated from these subjects."
    after, before = (fixed(view.rows("auc", score=name)[0].estimate) for name in names)
    return (
        f"At {when}, the {qualifier(row)}difference in AUC is {view.quote(row)}: {after} for "
        f"“{pair.new}” against {before} for “{pair.old}”."
    )
