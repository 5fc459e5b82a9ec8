"""A fitted model as text, complete enough to rebuild its risks by hand."""

import numpy as np

from survmark.arrays import Floats
from survmark.models.regression.coarsening import Coarse, round_times
from survmark.models.regression.encoding import Encoding
from survmark.models.regression.fit import Fit, Summary

_MOST_TIMES = 20


def weighted_sum(encoding: Encoding, coefficients: Floats, digits: int) -> str:
    """Standardised coefficients, (p,), as a sum in the caller's units."""
    weights = coefficients / encoding.spread
    terms = zip(weights, encoding.design.names, strict=True)
    parts = [(weight, f" * {name}") for weight, name in terms if weight]
    parts.append((-weights @ encoding.centre, ""))
    text = " ".join(
        f"{'-' if weight < 0 else '+'} {abs(weight):.{digits}g}{term}" for weight, term in parts
    )
    return text.removeprefix("+ ")


def coefficient_text(summary: Summary, ratio: str | None) -> str:
    """The coefficients, with the 95% limits of the `ratio` if the model has one."""
    table = summary.table()
    if table.empty:
        return "No term has a constant effect."
    if ratio:
        with np.errstate(over="ignore"):
            ratios = np.exp(table[["estimate", "lower", "upper"]].to_numpy())
        ratios[len(table) - summary.n_ancillary :] = np.nan
        table.insert(3, ratio, ratios[:, 0])
        table[["lower", "upper"]] = ratios[:, 1:]
    table = table.rename(columns={"lower": "lower 95%", "upper": "upper 95%"})
    text = table.to_string(index=False, float_format="{:.4g}".format, na_rep="")
    return text + "\nStandard errors are robust (sandwich)." * summary.robust


def baseline_text(encoding: Encoding, fit: Fit, coarse: Coarse) -> str:
    """The baseline at round times, with no more detail than a file that is fit to share."""
    times, note = list(coarse.exact_at), ""
    if len(times) < 2 and (others := set(round_times(coarse.follow_up)) - set(times)):
        times = sorted({*times, *others})
        note = "\nWhere events are few, these values are interpolated."
    if not (times and coarse.follow_up):
        return "There are too few events to print the baseline. See .baseline(horizons)."
    shown = np.array(times[:: -(-len(times) // _MOST_TIMES)])
    table = fit.baseline(encoding, shown)
    if encoding.strata is not None:
        reach = np.tile(fit.stratum_follow_up(), shown.size)
        table = table[table["horizon"] <= reach]
    return table.to_string(index=False, float_format="{:.8g}".format) + note
