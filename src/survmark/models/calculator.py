"""A fitted model as data for the calculator's fixed script.

The recipe has these entries:

- `numbers`: for each field, the number that each option stands for.
- `columns`: for each column of the design, the factors to multiply. A factor is a tree of
  `[operation, settings, *arguments]`; see `_tree`.
- `stratum`: the field that chooses the baseline, or null.
- `law` and `risks`: for each horizon and stratum, a list of periods, or null past its follow-up. A
  period has each cause's `scores`, as a constant and then a weight for each column; and its `steps`
  of the baseline, as how many there are alike and then each cause's size. Under the law `incidence`
  they give a cumulative incidence. Otherwise the law is a function of the sum of step * exp(score),
  or for `additive` of step + score.
"""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from survmark.arguments import one_or_many
from survmark.arrays import Floats
from survmark.data.cells import plain
from survmark.data.formulas.expressions import Node
from survmark.data.formulas.factors import Learned, cut_labels, find_level
from survmark.data.horizons import earliest_cut
from survmark.errors import InputError
from survmark.findings.bedside import Calculator, Field
from survmark.models.additive import AdditiveFit
from survmark.models.aft import AftFit
from survmark.models.cox.competing import CompetingFit
from survmark.models.cox.hazard import CoxFit
from survmark.models.regression.bedside.bands import number
from survmark.models.regression.bedside.variables import Variable, labels_of, variables_of
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit
from survmark.models.regression.fitted import FittedModel
from survmark.time_units import format_time

MOST_FIELDS, MOST_HORIZONS = 50, 20
_UNIT = re.compile(r"(.+?)\s*(?:\(([^()]{1,24})\)|\[([^\[\]]{1,24})\])")
_LAWS = {"weibull": "hazard", "loglogistic": "odds", "lognormal": "normal"}


def calculator_of(shared: FittedModel, horizons: Sequence[float]) -> Calculator:
    """Of a model whose baseline is already coarse."""
    if len(horizons) > MOST_HORIZONS:
        raise InputError(
            f"horizons has {len(horizons)} times, but a calculator takes {MOST_HORIZONS}."
        )
    variables = list(variables_of(shared, "calculator", MOST_FIELDS).values())
    encoding, fit, origin = shared.encoding, shared.fit, shared.origin
    fields, unit = [_field(variable) for variable in variables], origin.time_unit
    trees = _Trees(variables, encoding.design.learned)
    ends = fit.stratum_follow_up().tolist() if encoding.strata else [np.inf]
    recipe = {
        "numbers": [[_as_number(option) for option in field.options] for field in fields],
        "columns": [[trees.factor(*own) for own in recipe] for recipe in encoding.design.recipes],
        "stratum": None if encoding.strata is None else trees.place[encoding.strata],
        "law": _law(fit),
        "risks": [
            [
                _periods(fit, encoding, stratum, time) if earliest_cut(time, unit) <= end else None
                for stratum, end in enumerate(ends)
            ]
            for time in horizons
        ],
    }
    assert shared.coarse is not None
    return Calculator(
        _outcome(shared),
        shared.model.describe() + origin.at_landmark(),
        origin.n_subjects,
        origin.n_events,
        fields,
        [format_time(time, unit) for time in horizons],
        any(curve.interpolates(time, unit) for curve in shared.coarse.curves for time in horizons),
        recipe,
    )


def _outcome(model: FittedModel) -> str:
    """The event as the cohort defined it, such as "Death (status = 2)"."""
    settings = model.origin.settings
    values = settings.get("event_values") or settings.get("event_date") or ()
    text = " or ".join(map(str, one_or_many(values)))
    if not isinstance(event := settings.get("event"), str):
        return text
    text, label = f"{event} = {text}" if text else event, labels_of(model).get(event)
    return f"{label} ({text})" if label else text


def _field(variable: Variable) -> Field:
    if (known := variable.range) is None or variable.values:
        return Field(variable.label, options=variable.levels or [*map(number, variable.values)])
    found = _UNIT.fullmatch(variable.label)
    label, unit = (found[1], found[2] or found[3]) if found else (variable.label, "")
    ends = (known.low, known.high), (known.least, known.most), (known.floor, known.ceiling)
    return Field(label, unit, (), *ends)


def _as_number(option: str) -> float | None:
    value = plain(option)
    return None if isinstance(value, str) else float(value)


class _Trees:
    """Writes a formula's factors as JSON values, with fields and options by their places."""

    def __init__(self, variables: Sequence[Variable], learned: Learned) -> None:
        self.place = {variable.name: k for k, variable in enumerate(variables)}
        self._levels = {variable.name: list(variable.levels) for variable in variables}
        self._learned = learned

    def factor(self, node: Node, column: int) -> list[Any]:
        """One of a factor's columns."""
        levels = self._learned.levels.get(node.label)
        if node.op == "cut" and levels:
            (points, right), labels = node.options, cut_labels(node)
            seen, group = [labels.index(level) for level in levels], labels.index(levels[column])
            return ["cut", [list(points), right, seen, group], self._tree(node.args[0])]
        if node.op == "rcs":
            return ["rcs", [self._learned.knots[node.label], column], self._tree(node.args[0])]
        return self._option(node, levels[column], True) if levels else self._tree(node)

    def _tree(self, node: Node) -> list[Any]:
        if node.op == "column":
            return ["field", self.place[node.options[0]]]
        if node.op == "number":
            return ["number", node.options[0]]
        if node.op == "is":
            return self._option(node, *node.options)
        return [node.op, self._learned.scaling.get(node.label), *map(self._tree, node.args)]

    def _option(self, node: Node, level: str, equal: bool) -> list[Any]:
        levels = self._levels[name := node.columns[0]]
        return ["option", [self.place[name], levels.index(find_level(level, levels) or ""), equal]]


def _law(fit: Fit) -> str:
    if isinstance(fit, AftFit):
        return _LAWS[fit.distribution]
    if isinstance(fit, CompetingFit | CoxFit):
        return "incidence" if fit.n_causes > 1 else "hazard"
    return "additive" if isinstance(fit, AdditiveFit) else "odds"


def _periods(fit: Fit, encoding: Encoding, stratum: int, time: float) -> list[dict[str, Any]]:
    def period(weights: Sequence[Floats], steps: Any) -> dict[str, Any]:
        plain_weights = [own / encoding.spread for own in weights]
        return {
            "scores": [[-float(own @ encoding.centre), *own.tolist()] for own in plain_weights],
            "steps": [[len(list(run)), *row] for row, run in groupby(np.array(steps).tolist())],
        }

    weights = fit.coefficients[0]
    if isinstance(fit, AftFit):
        with np.errstate(divide="ignore"):
            z = (np.log(time) - fit.location) / fit.scale
        return [period([weights / fit.scale], [np.exp(np.minimum(z, 700.0))])]
    if isinstance(fit, AdditiveFit):
        cumulative, weights = fit.cumulative(time)[0], weights * time
        weights[fit.varying] = cumulative[1:]
        return [period([weights], [cumulative[:1]])]
    if not isinstance(fit, CompetingFit | CoxFit):
        return [period([weights], [fit.curves()[0].at(time)])]
    joint = fit if isinstance(fit, CompetingFit) else CompetingFit.of([fit])
    times, steps = joint.steps_in(stratum, [cause.steps_by(time) for cause in joint.causes])
    changes = np.unique(np.concatenate([cause.changes() for cause in joint.causes]))
    ends, periods = np.unique(np.r_[0, times.searchsorted(changes, "right"), times.size]), []
    each_column = Inputs(np.eye(encoding.spread.size))
    for start, end in pairwise(ends):
        own = steps[0, start:end] if fit.n_causes > 1 else [steps[0, start:end].sum(axis=0)]
        periods.append(period([c.score(each_column, times[start])[0] for c in joint.causes], own))
    return periods
