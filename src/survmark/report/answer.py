"""The findings in plain words. Every claim is read off the estimates, at the chosen level."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan
from typing import Any

from survmark.report.added_value import Nesting
from survmark.report.numbers import fixed, level, listing, p_clause, percent
from survmark.report.view import CORRECTED, PLAIN, View

_MOST_COMPARISONS = 3
_STRONG = 0.001


def verdicts(view: View, nestings: Sequence[Nesting]) -> list[str]:
    """A few sentences for each comparison, the main one first. A line break ends its claim.

    `view` holds everyone's rows at one horizon, with the AUC by one method.
    """
    when, scores = (
        view.when(view.distinct("horizon")[0]),
        view.only(measure="auc").distinct("score"),
    )
    if len(scores) == 1:
        return [_alone(view, scores[0], when)]
    pairs = dict.fromkeys((row.score, row.reference) for row in view.rows("delta_auc"))
    nested = [{nesting.smaller, nesting.larger} for nesting in nestings]
    others = [pair for pair in pairs if set(pair) not in nested]
    texts = [_added(view, nesting, when) for nesting in nestings[:_MOST_COMPARISONS]]
    texts += [_compared(view, *pair, when) for pair in others[: _MOST_COMPARISONS - len(texts)]]
    if (left := len(nestings) + len(others) - len(texts)) > 0:
        texts.append(f"These are the first {len(texts)} comparisons; the tables have {left} more.")
    if len(scores) > 2 and not nestings:
        texts[:0] = _highest(view, scores, when)
    return texts


def consequences(view: View, score: str, reference: str, nri_name: str) -> list[str]:
    """What using `score` in place of `reference` would do to risks and decisions."""
    own, texts = _oriented(view, score, reference), []
    nri, cases, controls = (own.best(name) for name in ("nri", "nri_cases", "nri_controls"))
    if nri and cases and controls:
        texts.append(
            f"Reclassification: on balance, “{score}” moves {percent(abs(cases.estimate))} of "
            f"those with the event {'up' if cases.estimate >= 0 else 'down'} in risk, and "
            f"{percent(abs(controls.estimate))} of those without it "
            f"{'down' if controls.estimate >= 0 else 'up'}. The {_kind(nri)}{nri_name} is "
            f"{view.quote(nri, percent)}."
        )
    if brier := own.best("delta_brier"):
        texts.append(
            f"Predicted risks: their error is {_side(brier, 0, 'larger', 'smaller')}. The "
            f"{_kind(brier)}Brier score changes by {view.quote(brier)}."
        )
    if best := own.best("delta_net_benefit"):
        sides: dict[str, list[str]] = {}
        for row in own.rows("delta_net_benefit", validation=best.validation):
            sides.setdefault(_side(row, 0, "higher", "lower"), []).append(level(row.threshold))
        found = "; ".join(f"{side} at {listing(thresholds)}" for side, thresholds in sides.items())
        texts.append(f"Decisions by a risk threshold: the {_kind(best)}net benefit is {found}.")
    return texts


def over_horizons(view: View, new: str, old: str) -> list[str]:
    """The range of the difference in AUC, or with one score of the AUC, over all the horizons."""
    horizons = view.only(measure="auc").distinct("horizon")
    rows = view.rows("auc") if new == old else _oriented(view, new, old).rows("delta_auc")
    if not (
        known := sorted((r for r in rows if not isnan(r.estimate)), key=lambda row: row.estimate)
    ):
        return []
    low, high = (f"{fixed(r.estimate)} at {view.when(r.horizon)}" for r in (known[0], known[-1]))
    what = "AUC" if new == old else "difference in AUC"
    what = f"apparent {what}" if known[0].validation == "apparent" else what
    return [f"Over the {len(horizons)} horizons, the {what} ranges from {low} to {high}."]


def miscalibration(view: View) -> list[str]:
    """A line for each fixed score whose risks clearly miss the observed ones."""
    texts = []
    for row in view.rows("oe_ratio", validation="fixed"):
        if way := _sign(row, 1):
            texts.append(
                f"The risks of “{row.score}” are too {'low' if way > 0 else 'high'} on average "
                f"here: observed over expected is {view.quote(row, lambda x: fixed(x, 2))}."
            )
    for row in view.rows("calibration_slope", validation="fixed"):
        if way := _sign(row, 1):
            texts.append(
                f"The risks of “{row.score}” vary too {'little' if way > 0 else 'much'} here: the "
                f"calibration slope is {view.quote(row, lambda x: fixed(x, 2))}."
            )
    return texts


def _alone(view: View, score: str, when: str) -> str:
    plain, best = view.best("auc", validation=PLAIN), view.best("auc")
    if plain is None:
        return f"The AUC of “{score}” at {when} cannot be estimated from these subjects."
    claims = {
        1: f"predicts who has the event by {when} better than chance",
        0: f"is not clearly better than chance at predicting who has the event by {when}",
        -1: f"ranks subjects the wrong way round for the event by {when}",
    }
    text = f"“{score}” {claims[_sign(best, 0.5)]}.\nIts AUC is {view.quote(plain)}"
    if best.validation == "apparent" or isnan(best.lower):
        text = f"At {when}, “{score}” has an AUC of {view.quote(plain)}"
    if best.validation in CORRECTED:
        text += f"; the {_kind(best)}AUC is {view.quote(best)}"
    return f"{text}. With one score, this does not say what it adds to anything else."


def _highest(view: View, scores: Sequence[str], when: str) -> list[str]:
    rows = [row for name in scores if (row := view.best("auc", score=name))]
    if (top := max(rows, key=lambda row: row.estimate, default=None)) is None:
        return []
    kind = "apparent " if top.validation == "apparent" else _kind(top)
    return [
        f"Of {len(scores)} scores, “{top.score}” has the highest {kind}AUC at {when}: "
        f"{view.quote(top)}.\nThe highest of several tends to be flattered by chance, and need not "
        "differ clearly from the rest."
    ]


def _added(view: View, nesting: Nesting, when: str) -> str:
    test, terms = nesting.test, listing(nesting.terms, 4)
    evidence = f"({nesting.test_name}, {p_clause(test.p_value)})"
    adds = test.p_value < 1 - view.confidence_level
    strength = "no clear " if not adds else "strong " if test.p_value < _STRONG else ""
    verb = "adds" if len(nesting.terms) == 1 else "add"
    text = f"There is {strength}evidence that {terms} {verb} prognostic information to "
    text += f"“{nesting.smaller}” {evidence}."
    change, best = _change(view, nesting.larger, nesting.smaller, when)
    if best is None:
        closing = f"For an interval of the difference, make “{nesting.smaller}” the reference."
    elif _sign(best, 0) < 0:
        closing = "So the larger model ranks subjects worse at this horizon."
    elif not adds:
        closing = "That does not prove that nothing is added."
    elif best.estimate <= 0:
        closing = "So it does not improve the ranking of subjects at this horizon."
    elif isnan(best.lower) or _sign(best, 0):
        closing = ""
    else:
        closing = "So the gain in ranking subjects is uncertain, and could be nil."
    return f"{text}\n{change} {closing}".strip()


def _compared(view: View, score: str, reference: str, when: str) -> str:
    change, best = _change(view, score, reference, when)
    for name in (score, reference):
        if (own := view.best("auc", score=name, validation="fixed")) and _sign(own, 0.5) < 0:
            return (
                f"“{name}” ranks subjects the wrong way round, so “{score}” cannot be compared "
                f"fairly with “{reference}” until its direction is reversed.\n{change}"
            )
    if best is None or isnan(best.lower):
        return f"“{score}” is compared with “{reference}” without an interval.\n{change}"
    claims = {
        1: f"“{score}” ranks subjects better than “{reference}”.",
        0: f"There is no clear difference in how well “{score}” and “{reference}” rank subjects.",
        -1: f"“{score}” ranks subjects worse than “{reference}”.",
    }
    claim = claims[_sign(best, 0)]
    if best.validation == "apparent":
        claim = f"Before any correction for overfitting: {claim[0].lower()}{claim[1:]}"
    return f"{claim}\n{change}"


def _change(view: View, new: str, old: str, when: str) -> tuple[str, Any]:
    """A sentence on the AUCs of two scores, and the best-validated row of their difference."""
    before, after = (view.best("auc", score=name, validation=PLAIN) for name in (old, new))
    if before is None or after is None:
        return f"The AUC at {when} cannot be estimated from these subjects.", None
    text = f"At {when}, the AUC of “{new}” is {fixed(after.estimate)} against "
    text += fixed(before.estimate)
    pair = _oriented(view, new, old)
    plain, best = pair.best("delta_auc", validation=PLAIN), pair.best("delta_auc")
    if best is None and (row := view.best("auc", score=new)).validation in CORRECTED:
        text += f"; {CORRECTED[row.validation]}, {fixed(row.estimate)} against "
        text += fixed(view.best("auc", score=old).estimate)
    if plain is not None:
        text += f", a difference of {view.quote(plain)}"
    if best is not None and best.validation in CORRECTED:
        text += f"; the {_kind(best)}difference is {view.quote(best)}"
    return f"{text}.", best


def _oriented(view: View, new: str, old: str) -> View:
    """The comparisons of `new` with `old`, turned round if `new` was the reference."""
    back = view.only(score=old, reference=new).frame
    back = back.assign(estimate=-back["estimate"], lower=-back["upper"], upper=-back["lower"])
    return replace(view, frame=back) if len(back) else view.only(score=new, reference=old)


def _sign(row: Any, null: float) -> int:
    """1 if the whole interval is above `null`, -1 if below, and otherwise 0."""
    return int(row.lower > null) - int(row.upper < null)


def _side(row: Any, null: float, above: str, below: str) -> str:
    if not isnan(row.lower):
        return {1: above, 0: "not clearly different", -1: below}[_sign(row, null)]
    if isnan(row.estimate) or row.estimate == null:
        return "not clearly different"
    return f"{above if row.estimate > null else below} (untested)"


def _kind(row: Any) -> str:
    return f"{CORRECTED[row.validation]} " if row.validation in CORRECTED else ""
