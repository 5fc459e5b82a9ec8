"""A fitted model as text, complete enough to rebuild its risks by hand."""

import numpy as np

from survmark.arrays import Floats
from survmark.models.regression.encoding import Encoding
from survmark.models.regression.fit import Fit, Summary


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


def model_text(
    title: str, equation: str, ratio: str | None, encoding: Encoding, fit: Fit, summary: Summary,
    follow_up: float,
) -> str:  # fmt: skip
    """Coefficients, equation and baseline."""
    table = summary.table()
    if ratio:
        with np.errstate(over="ignore"):
            table.insert(2, ratio, np.exp(table["estimate"]))
        table.loc[len(table) - summary.n_ancillary :, ratio] = np.nan
    step = 10 ** np.floor(np.log10(follow_up / 1.5)) if follow_up > 0 else 1.0
    times = np.arange(1, follow_up // step + 1) * step
    baseline = fit.baseline(encoding, times[times <= follow_up])
    lines = [
        title,
        "",
        table.to_string(index=False, float_format="{:.4g}".format, na_rep="")
        if len(table)
        else "No term has a constant effect.",
        *(["Standard errors are robust (sandwich)."] if summary.robust else []),
        "",
        equation,
        "The constant centres M: its mean is 0 in the fitting cohort.",
        *encoding.design.notes(),
        "",
        fit.risk_formula(),
        baseline.to_string(index=False, float_format="{:.8g}".format),
    ]
    return "\n".join(lines)
