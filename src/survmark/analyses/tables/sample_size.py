"""How a study's cohort compares with the size that a score needs."""

from contextlib import suppress
from dataclasses import replace
from math import isnan, log, prod, sinh, sqrt

import numpy as np

from survmark.analyses.catalogue import Estimators
from survmark.analyses.setup import Setup
from survmark.analyses.tables.subjects import follow_up
from survmark.arrays import Floats
from survmark.data.sample import Sample
from survmark.errors import InputError
from survmark.findings.rows import Rows
from survmark.findings.sample_size import (
    CohortSize,
    Criterion,
    Development,
    Obstacle,
    Validation,
    deciding,
)
from survmark.inference.estimates import critical_value
from survmark.inference.overfitting import n_parameters
from survmark.inference.population import normal_population_like
from survmark.inference.sample_size import (
    WIDTHS,
    Z,
    cautious_size,
    max_r_squared,
    shrunken_r_squared,
    to_develop,
    to_validate,
)
from survmark.kernels.newton import maximise
from survmark.measures.calibration import likelihood_without_terms
from survmark.measures.outcomes import Outcomes, Weights
from survmark.models.cox.auto import AutoCoxFitter
from survmark.models.regression.fitter import Fitter
from survmark.models.updated import Updated

_STEPS = 64  # of follow-up, with about as many events in each
_HIGHEST_RISK = 0.999  # a curve that reaches 1 has no finite hazard


def cohort_size(
    setup: Setup, table: Rows, estimators: Estimators, horizon: float, name: str
) -> CohortSize:
    """To develop the score if it was fitted here, and otherwise to validate it."""
    own, predictor = table.only(score=name, group="", horizon=horizon), setup.predictors[name]
    if not predictor.refits:
        rows = own.only(validation="fixed").to_quote(estimators.roc.name)
        return CohortSize(setup.sample.n_events(horizon), _validation(setup, name, rows, horizon))
    sample = predictor.sample if isinstance(predictor, Fitter) else setup.sample
    rows = own.to_quote(estimators.roc.name)
    return CohortSize(sample.n_events(), _development(setup, name, rows, estimators, horizon))


def _validation(setup: Setup, name: str, rows: Rows, horizon: float) -> Validation | Obstacle:
    """From the study's own intervals, which allow for its design, and narrow with the root of n."""
    n, z = len(setup.sample), critical_value(setup.options.confidence_level)
    measures = list(WIDTHS) if name in setup.with_risks else ["auc"]
    variances, widths = {}, []
    for row in (row for measure in measures for row in rows.rows(measure)):
        is_ratio = row.measure == "oe_ratio"
        if not -np.inf < row.lower < row.upper < np.inf or (is_ratio and row.lower <= 0):
            continue
        span = log(row.upper / row.lower) if is_ratio else row.upper - row.lower
        variances[row.measure] = n * (span / 2 / z) ** 2
        reach = Z * sqrt(variances[row.measure] / n)
        widths.append(2 * (sinh(reach) if is_ratio else reach))
    if not variances:
        return "no interval"
    criteria = to_validate(variances, setup.sample.n_events(horizon) / n)
    return Validation(criteria, widths, [one for one in measures if one not in variances])


def _development(
    setup: Setup, name: str, rows: Rows, estimators: Estimators, horizon: float
) -> Development | Obstacle:
    """For a normal score with the validated AUC, and the cohort's own events and follow-up."""
    fitter, (row,) = setup.predictors[name], rows.rows("auc")
    if not isinstance(fitter, Fitter) or fitter.flexible or isinstance(fitter, AutoCoxFitter):
        return "chooses"
    encoding, sample = fitter.encoding, fitter.sample
    inherits = encoding.age is not None or bool(encoding.design.formula.offsets)
    obstacles: dict[Obstacle, bool] = {
        "inherits": inherits or isinstance(setup.scores[name], Updated),
        "weights": sample.weighted,
        "controls": sample.competing and estimators.controls != "non-cases",
        "unvalidated": row.validation == "apparent"
        or (row.validation == "optimism" and name in setup.overfitted),
        "no interval": isnan(row.lower),
        "chance": min(row.lower, row.estimate) <= 0.5 or not n_parameters(fitter),
    }
    for obstacle in (obstacle for obstacle, applies in obstacles.items() if applies):
        return obstacle
    coefficients, (curve, events, stop) = n_parameters(fitter), _course(sample, horizon)
    risk, hazard = float(curve[stop - 1]), np.diff(-np.log1p(-curve[:stop]), prepend=0)
    # Each step adds hazard² / events to the variance, so thin risk sets count against the study.
    informing = float(hazard.sum() ** 2 / (hazard**2 / events[:stop]).sum())

    def at(auc: float) -> float:
        return normal_population_like(auc, risk, curve).r_squared(events)

    def needs(r_squared: float) -> list[Criterion]:
        return to_develop(coefficients, r_squared, events.sum(), risk, informing)

    # An early AUC overstates a score whose effect fades, which the whole follow-up shows.
    chi_squared = _chi_squared(fitter, horizon)
    if not chi_squared > coefficients:
        return "fades"
    try:
        by_auc = at(row.estimate)
        r_squared = min(by_auc, prod(shrunken_r_squared(chi_squared, coefficients, len(sample))))
        criteria, most = needs(r_squared), needs(at(row.lower) * r_squared / by_auc)
    except InputError:
        return "extreme"
    fewest = None
    with suppress(InputError):
        fewest = deciding(needs(at(row.upper) * r_squared / by_auc)).n
    return Development(
        coefficients,
        (row.estimate, row.lower, row.upper),
        row.validation,
        r_squared,
        criteria,
        (fewest, deciding(most).n),
        cautious_size(criteria, r_squared, max_r_squared(events.sum())),
    )


def _chi_squared(fitter: Fitter, horizon: float) -> float:
    """The likelihood ratio of its risks by the horizon, over all the follow-up that it uses."""
    sample, score = fitter.sample, fitter.apparent.at(horizon).cloglog[:1]
    outcomes = Outcomes(Weights(sample, sample.ones(), len(sample), None), np.inf)
    likelihood = replace(likelihood_without_terms(outcomes), x=(score - score.mean())[:, None])
    empty = likelihood(np.zeros((1, 1)), np.arange(1))[0]
    return 2 * float((maximise(likelihood, np.ones((1, 1))).loglik - empty)[0])


def _course(sample: Sample, horizon: float) -> tuple[Floats, Floats, int]:
    """Follow-up in steps: the risk after each, its events per subject, and those by `horizon`."""
    times = sample.time[sample.status == 1]
    last = times[sample.n_events(horizon) - 1]
    ends = np.union1d(np.quantile(times, np.arange(1, _STEPS + 1) / _STEPS, method="higher"), last)
    table = follow_up(sample, ends.tolist()).table
    events = np.diff(table["events"], prepend=0) / len(sample)
    kept = events > 0  # times that differ only by rounding are one horizon
    curve = np.minimum(table["observed_risk"].to_numpy(), _HIGHEST_RISK)
    return curve[kept], events[kept], int(np.count_nonzero(ends[kept] <= last))
