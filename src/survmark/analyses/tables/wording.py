"""Finds the words for an evaluation's outcome, scores and terms."""

import re
from collections.abc import Sequence

from survmark.analyses.setup import Setup
from survmark.data.cohort import Cohort
from survmark.data.formulas.expressions import Node
from survmark.data.formulas.formula import Formula
from survmark.data.formulas.tokens import unquote
from survmark.findings.wording import Wording
from survmark.models.fixed import Marker
from survmark.models.lasso.model import LassoCox
from survmark.models.nested import Nesting, Recalibration
from survmark.models.published import Published
from survmark.models.score import Score
from survmark.models.updated import Updated
from survmark.report.numbers import listing, lowered, with_article, without_unit

# Such a column's name or label does not say what the event is.
_SAYS_NOTHING = re.compile(r"status|event|outcome|endpoint|cens|indicator|delta|^.{0,2}$", re.I)
_EPONYM = re.compile(r"\w+(?:['\u2019]s\b|-[A-Z])")
_YES = ("1", "yes", "y", "true")
_FORMS = dict.fromkeys(("log", "log2", "log10", "log1p"), "on the log scale")
_FORMS |= {"rcs": "as a spline", "cut": "in bands", "sqrt": "as its square root"}
_FORMS |= {"offset": "as an offset"}
_MOST_TERMS = 12


def wording(setup: Setup) -> Wording:
    """By the cohort's labels, where it has them."""
    cohort, titles = setup.sample.cohort, _titles(setup)
    descriptions = {
        name: _update(setup, score) if isinstance(score, Updated) else _description(cohort, score)
        for name, score in setup.scores.items()
    }
    for name, score in setup.scores.items():
        if isinstance(score, Marker) and score.columns and (name,) != score.columns:
            marker = without_unit(cohort.label(score.columns[0]))
            descriptions[name] = descriptions[name].replace("used", f"{marker}, used", 1)
    for one in (one for one in setup.nestings if one.is_step and one.same_form and one.terms):
        if (
            type(one.full.model)
            is type(setup.scores[one.larger])
            is type(setup.scores[one.smaller])
        ):
            terms = listing((_term(cohort, Formula(t).factors[0]) for t in one.terms), _MOST_TERMS)
            descriptions[one.larger] = f"added {terms} to “{one.smaller}”"
    return Wording(
        _event(cohort, cohort.event_values, "the event"),
        _event(cohort, cohort.competing_values, "") if cohort.competing_values else "",
        titles,
        {name: _in_a_sentence(setup.scores[name], title) for name, title in titles.items()},
        descriptions,
        {(one.larger, one.smaller): _added(cohort, one) for one in setup.nestings},
    )


def _in_a_sentence(score: Score, title: str) -> str:
    if isinstance(score, Marker):
        return without_unit(title)
    return "the " * (not title[-1].isdigit()) + title.lower()


def _event(cohort: Cohort, values: Sequence[object], usual: str) -> str:
    """Such as "relapse", "“Dead”", or "the event (status 1 or 2)"."""
    texts, column = [str(value) for value in values], cohort.labels.get(cohort.event_name)
    if cohort.from_dates:
        return " or ".join(map(cohort.label, texts))
    in_words = all(isinstance(v, str) and v.lower() not in _YES for v in values)
    name = column or cohort.event_name
    is_the_event = len(texts) == 1 and texts[0].lower() in _YES and cohort.n_causes == 1
    if usual and not _SAYS_NOTHING.search(name) and (is_the_event or (column and not in_words)):
        return name if _EPONYM.match(name) else lowered(name)
    if in_words:
        return " or ".join(f"“{text}”" for text in texts)
    if usual and is_the_event and name.lower() == "event":
        return usual
    coded = f"{name} {' or '.join(texts)}"
    return f"{usual} ({coded})" if usual else coded


def _titles(setup: Setup) -> dict[str, str]:
    cohort, titles = setup.sample.cohort, {}
    pairs = [(one.larger, one.smaller) for one in setup.nestings] + setup.panel_pairs
    formulas = [name for name, score in setup.scores.items() if _is_formula(name, score)]
    if len(pairs) == 1 and {*formulas} <= {*pairs[0]}:
        usual = dict(zip(pairs[0], ("Extended model", "Base model"), strict=True))
        titles = {name: usual[name] for name in formulas}
    else:
        several = len(formulas) > 1
        titles = {name: "Model" + f" {k}" * several for k, name in enumerate(formulas, 1)}
    for kind, title in ((Published, "Published score"), (Updated, "Updated model")):
        own = [name for name, s in setup.scores.items() if isinstance(s, kind) and name == s.name]
        titles |= {name: title + f" {k}" * (len(own) > 1) for k, name in enumerate(own, 1)}
    for name, score in setup.scores.items():
        if isinstance(score, Marker) and (name,) == score.columns:
            titles[name] = cohort.label(name)
    shown = [titles.get(name, name) for name in setup.scores]
    return titles if len({*shown}) == len(shown) else {}


def _formula(score: Score) -> str:
    return str(getattr(getattr(score, "model", score), "formula", ""))


def _is_formula(name: str, score: Score) -> bool:
    """Whether the score has its default name; on the command line, its settings follow."""
    formula = unquote(_formula(score))
    if isinstance(score, Updated):
        return False
    return bool(formula) and (name == score.name or name.partition(";")[0].strip() == formula)


def _description(cohort: Cohort, score: Score) -> str:
    text = re.sub(r" \(\w+ ties\)|\w+ ties, ", "", score.describe())
    if isinstance(score, Marker) and score.columns:
        return "was used" + text.removeprefix(score.columns[0])
    if isinstance(score, Published):
        columns = listing((without_unit(cohort.label(c)) for c in score.columns), _MOST_TERMS)
        return f"was an equation in {columns}"
    if isinstance(getattr(score, "model", None), Updated):
        return "was an update of an earlier model, made in another cohort"
    if formula := _formula(score):
        words = listing((_term(cohort, own) for own in Formula(formula).factors), _MOST_TERMS)
        pattern = rf"(?<= on | in ){re.escape(unquote(formula))}"
        text = re.sub(pattern, lambda _: words or "no variable", text, count=1)
    if isinstance(model := getattr(score, "model", score), LassoCox):
        text = text.replace(f" on {model.panel} with", " on the panel's markers, with")
        text = text.replace("l1_ratio", "mixing")
    return f"was {with_article(text)}"


def _update(setup: Setup, model: Updated) -> str:
    """Its description, with the original by name if that is among the scores."""
    names = (f"“{name}”" for name, score in setup.scores.items() if score is model.model)
    text = f"recalibrated {next(names, 'an earlier model')} with a new baseline"
    text += " and slope" * (model.how == "slope")
    added = (_term(setup.sample.cohort, own) for own in model.added.factors)
    return text + (f", and added {listing(added, _MOST_TERMS)}" if model.add else "")


def _added(cohort: Cohort, pair: Nesting) -> list[str]:
    """The new variables, or where a term has none, the term."""
    if isinstance(pair, Recalibration):
        return pair.terms
    known = set(pair.base.model.columns)
    found: dict[str, None] = {}
    for factors in (Formula(term).factors[0] for term in pair.terms):
        new = [name for node in factors for name in node.columns if name not in known]
        found |= dict.fromkeys(map(cohort.label, new) if new else [_term(cohort, factors)])
    return list(found)


def _term(cohort: Cohort, factors: Sequence[Node]) -> str:
    if len(factors) == 1:
        return _factor(cohort, factors[0])
    columns = dict.fromkeys(name for node in factors for name in node.columns)
    return f"the interaction of {' with '.join(without_unit(cohort.label(c)) for c in columns)}"


def _factor(cohort: Cohort, node: Node) -> str:
    steps = [part.op for part in node.walk()]
    if len(node.columns) > 1 or not {*steps} <= {*_FORMS, "column", "scale", "C"}:
        text = unquote(node.label)
        return text[2:-1] if text.startswith("I(") else text
    forms = ", ".join(_FORMS[op] for op in reversed(steps) if op in _FORMS)
    return without_unit(cohort.label(node.columns[0])) + f" ({forms})" * bool(forms)
