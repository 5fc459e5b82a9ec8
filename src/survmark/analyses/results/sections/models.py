"""The fitted models: coefficients, equations and baseline risks, and which are nested."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from survmark.analyses.setup import Setup
from survmark.arrays import Flags
from survmark.data.formulas.tokens import unquote
from survmark.models.cox.auto import AutoCoxFitter
from survmark.models.regression.fitted import FittedModel, HeldFixed
from survmark.models.regression.model import Fitter
from survmark.models.regression.printing import baseline_table
from survmark.report.document import Block, Equation, Heading, Paragraph, Table
from survmark.report.numbers import brief, interval, p_value, percent, significant
from survmark.report.view import View

_AGREEMENT_RESAMPLES = 200
_AGREEMENT_WORK = 2_000_000  # resamples times rows
_FEWEST_RESAMPLES = 20


def fitted_models(setup: Setup) -> dict[str, FittedModel]:
    """The scores that are models: fitted on the rows used, or as given if held fixed.

    Each knows the study's horizons, at which its `save` keeps the risks exact.
    """
    horizons = tuple(setup.horizons[setup.horizons < np.inf].tolist())
    return {
        name: replace(p.fitted if isinstance(p, HeldFixed) else p.fitted(), horizons=horizons)
        for name, p in setup.predictors.items()
        if isinstance(p, Fitter | HeldFixed)
    }


def model_names(setup: Setup) -> list[str]:
    """The scores that are models."""
    return [name for name, p in setup.predictors.items() if isinstance(p, Fitter | HeldFixed)]


def model_blocks(
    setup: Setup, models: Mapping[str, FittedModel], view: View, horizons: list[float] | None
) -> list[Block]:
    """Each model's table and equation; with `horizons`, all that rebuilds its risks by hand."""
    blocks: list[Block] = []
    for name, model in models.items():
        predictor = setup.predictors[name]
        origin = model.model.describe()
        if isinstance(predictor, HeldFixed):
            origin = f"{model.describe()} and held fixed here"
        if horizons is not None:
            blocks += [Heading(name, minor=True), Paragraph(f"{origin}.")]
        if isinstance(predictor, AutoCoxFitter):
            blocks += _choices(setup, name, predictor, agreement=horizons is not None)
        withheld = model.withheld()
        hidden = withheld.rows if withheld else np.zeros(len(model.summary.terms), np.bool_)
        if not hidden.all():
            title = f"“{name}”: {origin}" if horizons is None else f"Coefficients of “{name}”"
            blocks.append(_coefficients(title, model, view, hidden))
        elif horizons is None:
            blocks.append(Paragraph(f"“{name}”: {origin}."))
        if not hidden.any():
            blocks.append(Equation(model.equation(4 if horizons is None else 6)))
        if withheld and (horizons or hidden.any()):
            blocks.append(Paragraph(withheld.note()))
        elif horizons and predictor.has_risk:
            blocks += _baseline(name, model, view, horizons)
    return blocks


def _coefficients(title: str, model: FittedModel, view: View, hidden: Flags) -> Table:
    table, ratio = model.table(view.confidence_level), model.model.ratio
    ends = table[["estimate", "lower", "upper"]].to_numpy(copy=True)
    columns = {"Term": table["term"].tolist()}
    if ratio is None:
        columns[f"Coefficient ({view.ci})"] = [interval(a, b, c, significant) for a, b, c in ends]
    else:
        columns["Coefficient"] = list(map(significant, table["estimate"]))
    columns["SE"] = list(map(significant, table["se"]))
    if ratio is not None:
        ends[len(ends) - model.summary.n_ancillary :] = np.nan
        columns[f"{ratio.capitalize()} ({view.ci})"] = [_ratio(*row) for row in ends]
    columns["p"] = list(map(p_value, table["p_value"]))
    note = "Standard errors are robust (sandwich)." if model.summary.robust else ""
    return Table(title, pd.DataFrame(columns)[~hidden], note)


def _ratio(estimate: float, lower: float, upper: float) -> str:
    """With more digits where a term's unit is so small that its ratio is close to 1."""
    digits = 3 + int(np.clip(np.nan_to_num(-np.log10(upper - lower + 1e-300)) - 0.5, 0, 7))
    with np.errstate(over="ignore"):
        middle, low, high = np.exp([estimate, lower, upper]).tolist()
    return interval(middle, low, high, lambda value: significant(value, digits))


def _baseline(name: str, model: FittedModel, view: View, horizons: list[float]) -> list[Block]:
    rules = [model.fit.risk_formula().replace("\n", " "), *model.encoding.design.notes()]
    coarse, unit = model.shareable(model.horizons), model.origin.time_unit
    table = baseline_table(model.encoding, model.fit, coarse, horizons, unit)
    marks = table.pop("interpolated")
    if table.shape[1] == 1 or table.empty:
        return [Paragraph(" ".join(rules))]
    frame = table.map(lambda cell: cell if isinstance(cell, str) else brief(cell, 6))
    frame = frame.assign(horizon=table["horizon"].map(view.when))
    if "S0" in table:
        frame["Baseline risk"] = (1 - table["S0"]).map(percent)
    frame = frame.rename(columns={"horizon": "t", "stratum": "Stratum"})
    note = ""
    if marks.any():
        frame["Interpolated"], table["interpolated"] = np.where(marks, "yes", "no"), marks
        note = "Where few events lie near t, the value is interpolated, as in a saved model."
    centring = "The constant centres M: its mean is 0 in the cohort that the model was fitted on."
    baseline = Table(
        f"Baseline of “{name}”", frame, note, stub=1 + ("stratum" in table), data=table
    )
    return [Paragraph(" ".join([centring, *rules])), baseline]


def _choices(setup: Setup, name: str, fitter: AutoCoxFitter, *, agreement: bool) -> list[Block]:
    formula = unquote(fitter.encoding.design.formula.text)
    text = f"For “{name}”, the search chose {formula}. The intervals"
    blocks: list[Block] = [Paragraph(f"{text} and p-values allow for the search (Bonferroni).")]
    most = min(_AGREEMENT_RESAMPLES, _AGREEMENT_WORK // len(setup.sample))
    if not agreement or most < _FEWEST_RESAMPLES or not setup.options.resamples:
        return blocks
    n_resamples = min(most, setup.options.n_resamples)
    shares = fitter.selection(setup.resampling, n_resamples)
    shown = shares[shares["chosen"] | (shares["share"] >= 0.05)]
    lines = [
        [unquote(term), "yes" if chosen else "no", percent(share, 0)]
        for term, chosen, share in shown.to_numpy()
    ]
    frame = pd.DataFrame(lines, columns=["Term", "Chosen", "Resamples that choose it"])
    note = f"The search was repeated in {n_resamples} bootstrap resamples; terms that under 5% "
    return [
        *blocks,
        Table(f"Stability of the search for “{name}”", frame, f"{note}chose are left out."),
    ]
