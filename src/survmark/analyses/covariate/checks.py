"""Checks of the models behind covariate-specific curves, and the warnings that they raise."""

import numpy as np
import pandas as pd

from survmark.analyses.arguments import as_tuple
from survmark.analyses.covariate.model import CovariateSetup, MarkerModel
from survmark.analyses.roc import null_se, warn_of_direction
from survmark.arrays import Floats
from survmark.data.prediction import Forecast
from survmark.data.small_groups import FEWEST_IN_QUARTILES, merge_small
from survmark.errors import warn
from survmark.kernels.quantiles import weighted_quantiles
from survmark.kernels.ranking import roc_curve
from survmark.measures.cumulative import CumulativeRoc
from survmark.measures.outcomes import Outcomes, Weights
from survmark.models.covariate.location import spread_tests
from survmark.time_units import format_time

_SPREAD_GROUPS = 6
_CLEAR_P, _CLEAR_RATIO = 0.005, 1.25
_CLEAR_GAP = 0.03  # in AUC
_FEWEST_CASES = 3  # if everyone had the profile
_MOST_UNSEEN = 0.25  # of a profile's controls


def location_check(model: MarkerModel) -> pd.DataFrame:
    """Whether the marker's spread changes with each term."""
    residuals, terms = model.apparent.location.residuals[0], model.covariates.encoding.design.terms
    sample = model.sample
    return spread_tests(model.covariates.x, residuals, sample.sampling, terms, sample.clusters)


def residual_spread(model: MarkerModel) -> pd.DataFrame:
    """The mean fitted value and percentiles of the residuals, in groups of the former."""
    location, weights = model.apparent.location, model.sample.sampling
    fitted = model.centre + model.spread * location.expected(model.covariates.x)[0]
    edges = np.unique(fitted)
    if edges.size > _SPREAD_GROUPS:
        edges = np.quantile(fitted, np.arange(1, _SPREAD_GROUPS) / _SPREAD_GROUPS)
    group, levels, rows = edges.searchsorted(fitted), np.array([0.1, 0.25, 0.5, 0.75, 0.9]), []
    for merged in merge_small(np.bincount(group), FEWEST_IN_QUARTILES, ordered=True):
        members = np.isin(group, merged)
        residuals, share = model.spread * location.residuals[:, members], weights[members]
        percentiles = weighted_quantiles(residuals, share[None] / share.mean(), levels)[0]
        rows.append((np.average(fitted[members], weights=share), share.size, *percentiles))
    return pd.DataFrame(rows, columns=["fitted", "n", "p10", "p25", "p50", "p75", "p90"])


def fit_check(model: MarkerModel, horizons: Floats) -> pd.DataFrame:
    """The whole cohort's risk and cumulative AUC, from the event-time model and without it.

    Both rank the subjects by the marker's residual, so that the covariates earn no credit.
    """
    sample, fit, rows = model.sample, model.apparent, []
    block = Weights(sample, sample.ones(), len(sample))
    forecast = Forecast(len(sample), model.marker.sign * fit.location.residuals)
    index = fit.shifts(model.covariates.x) + fit.times.beta[:, -1:] * fit.location.residuals
    for horizon in horizons.tolist():
        outcomes, prediction = Outcomes(block, horizon), forecast.at(horizon)
        with np.errstate(all="ignore"):
            case = block.values * fit.times.risk(outcomes.stop, index)
            modelled = roc_curve(prediction.ranking, case, block.values - case).area.item()
            observed = CumulativeRoc("conditional").area(outcomes, prediction).item()
        rows.append((horizon, case.mean(), outcomes.observed_risk().item(), modelled, observed))
    columns = ["horizon", "modelled_risk", "observed_risk", "modelled_auc", "observed_auc"]
    return pd.DataFrame(rows, columns=columns)


def warn_of_misfit(setup: CovariateSetup, areas: Floats) -> None:
    """Warn of models that do not fit, and of curves that the data cannot support."""
    for model in setup.models.values():
        _warn_of_spread(model)
        _warn_of_poor_fit(model, setup.horizons)
    unit = setup.sample.cohort.time_unit
    for cell, area in zip(setup.cells(setup.horizons), areas, strict=True):
        if np.isnan(area):
            warn(
                f"Some curves of {cell.score!r} at {format_time(cell.horizon, unit)} are left "
                "empty, because the model gives their profile no cases or no controls."
            )
    if setup.model == "transformation":
        _warn_of_extrapolation(setup)


def _warn_of_spread(model: MarkerModel) -> None:
    name, residuals = model.marker.name, model.apparent.location.residuals[0]
    for _, ratio, _, _, p_value in location_check(model).tail(1).to_numpy():
        if p_value < _CLEAR_P and ratio > _CLEAR_RATIO:
            warn(
                f"The spread of {name!r} changes with the covariates, but the location model "
                "takes it as constant, which can bias the curves. See .location_check(), and try "
                f"{_other_scale(model)}."
            )
    if (
        model.normal_scores is None
        and np.ptp(np.quantile(residuals, [0.05, 0.95])) < residuals.std()
    ):
        warn(
            f"A few extreme values of {name!r} make up most of its variance, and they steer both "
            f"models. Check them, or use {_other_scale(model)}."
        )


def _warn_of_poor_fit(model: MarkerModel, horizons: Floats) -> None:
    sample, name, misses = model.sample, model.marker.name, []
    for horizon, _, _, modelled, observed in fit_check(model, horizons).to_numpy():
        warn_of_direction(sample, name, model.marker.sign, horizon, observed)
        # Twice the standard error of an AUC near 0.5, which is more than that of the gap.
        if abs(modelled - observed) > max(2 * null_se(sample, horizon), _CLEAR_GAP):
            misses.append((abs(modelled - observed), horizon, modelled, observed))
    if misses:
        _, horizon, modelled, observed = max(misses)
        other = ", or model='transformation'" if model.times.model == "cox" else ""
        warn(
            f"The event-time model does not fit {name!r}, so do not trust its curves: at "
            f"{format_time(horizon, sample.cohort.time_unit)} it implies an overall AUC of "
            f"{modelled:.2f}, where the data show {observed:.2f}. See .fit_check(), and try "
            f"{_other_scale(model)}{other}."
        )


def _other_scale(model: MarkerModel) -> str:
    if model.normal_scores is None:
        return "a transform such as log(...), or the default scale='normal-scores'"
    return "roc(..., by=column), which needs no model, or scale='given'"


def _warn_of_extrapolation(setup: CovariateSetup) -> None:
    """The transformation model knows G only between events, and the error law only at them."""
    sample, grid, unit = setup.sample, setup.grid, setup.sample.cohort.time_unit
    times = dict.fromkeys([*setup.horizons.tolist(), *as_tuple(setup.static_time)])
    if outside := [format_time(time, unit) for time in times if not grid[0] <= time <= grid[-1]]:
        warn(
            f"There are enough events to estimate G from {grid[0]:.4g} to {grid[-1]:.4g} only, so "
            f"it is extrapolated to {', '.join(outside[:5])}{' and more' if outside[5:] else ''}."
        )
    for name, model in setup.models.items():
        fit, thin = model.apparent, []
        effects = fit.times.beta[:, -1:] * fit.location.residuals
        plateau = fit.times.survival(0, np.array([[-np.inf]]))
        for profile, shift in zip(
            setup.profiles.names, fit.shifts(model.covariates.at)[0], strict=True
        ):
            for time in (min(times), max(times)):
                survival = fit.times.survival(sample.stop(time), shift + effects)
                controls = survival * sample.sampling
                unseen = controls[survival <= plateau].sum() > _MOST_UNSEEN * controls.sum()
                if unseen or len(sample) - controls.sum() < _FEWEST_CASES:
                    thin.append(f"{profile} at {format_time(time, unit)}")
        if thin:
            others = " (and others)" if len(set(thin)) > 1 else ""
            warn(
                f"For {name!r}, the risk of {thin[0]}{others} is "
                "more extreme than the events can show, so those curves are unreliable. Choose "
                "more usual profiles, or model='cox'."
            )
