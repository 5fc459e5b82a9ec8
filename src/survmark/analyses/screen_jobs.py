"""The work on one block of markers, packed so that it can travel to another process."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from survmark.analyses.setup import Setup
from survmark.arrays import Floats
from survmark.data.clusters import Clusters, renumbered
from survmark.data.early_risk_sets import warn_of_thin_risk_sets
from survmark.data.prediction import Forecast, Prediction
from survmark.data.sample import Sample
from survmark.errors import InputError, collect_warnings
from survmark.inference.estimates import critical_value, wald
from survmark.kernels.linear import row_dots
from survmark.kernels.ranking import tally
from survmark.measures.auc import Auc
from survmark.measures.cumulative import CumulativeRoc
from survmark.measures.outcomes import Outcomes, Weights
from survmark.models.added_marker import added_marker_test, with_column
from survmark.models.fixed import Marker
from survmark.models.nested import within
from survmark.models.nested_tests import is_testable
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import Model
from survmark.models.score import Score
from survmark.options import Options

FIELDS = (
    "estimate", "se", "lower", "upper", "p_value", "n", "n_cases", "n_controls", "chance_se",
    "evidence", "df",
)  # fmt: skip
_CANDIDATE, _BASE = "with the marker", "without the marker"


class Remark(NamedTuple):
    """Words about one marker."""

    test: str = ""
    """Which test its p-value is from."""
    problem: str = ""
    """Why it has no estimate, or no test."""


@dataclass(frozen=True, eq=False)
class Screening:
    """What is the same for every marker. `sample`'s cohort holds none of them."""

    sample: Sample
    horizons: Floats
    measure: Auc
    base: Model | None
    options: Options

    @property
    def resamples_or_fits(self) -> bool:
        """Whether a marker needs an analysis of its own. Otherwise it is one row of a block."""
        clustered = self.sample.cluster is not None and self.options.inference == "influence"
        return self.base is not None or self.options.inference == "bootstrap" or clustered

    def check_entry(self) -> None:
        """Refuse a method that cannot take late entry, and warn of thin risk sets."""
        if (sample := self.sample).entry is not None:
            first = self.horizons.min()
            outcomes = Outcomes(Weights(sample, sample.ones(), len(sample)), first, [])
            self.measure.estimator.weigh(outcomes, Forecast(len(sample), sample.ones()).at(first))
            warn_of_thin_risk_sets(sample, (first, self.horizons.max()))

    def run(self, columns: list[str], values: Floats) -> tuple[Floats, list[Remark]]:
        """(markers, horizons, `FIELDS`), and a remark on each marker.

        `values` is (markers, the cohort's rows), with higher values the worse.
        """
        block = values.take(self.sample.rows, axis=1)
        missing = np.isnan(block)
        counts = 1.0 - missing
        block[missing] = 0.0
        weights = Weights(self.sample, counts, counts.sum(axis=1))
        forecast = Forecast(len(self.sample), block)
        result = np.full((len(values), self.horizons.size, len(FIELDS)), np.nan)
        for k, horizon in enumerate(self.horizons):
            outcomes = Outcomes(weights, horizon, [forecast.at(horizon)])
            cases = row_dots(counts, outcomes.is_case[None].astype(float))
            controls = counts[:, self.sample.followed(horizon)].sum(axis=1)
            result[:, k, 5:8] = np.column_stack([weights.size, cases, controls])
            result[:, k, 9] = (
                _evidence(outcomes) if self.sample.weighted else np.minimum(cases, controls)
            )
            if self.base is None and self.options.inference != "none":
                result[:, k, 8] = _chance_se(outcomes, forecast.at(horizon))
            if not self.resamples_or_fits:
                result[:, k, :4] = self._at_once(outcomes, forecast)
                result[cases * controls == 0, k, :4] = np.nan
        if (cluster := self.sample.cluster) is not None:
            for j in np.flatnonzero(~missing.all(axis=1)).tolist():
                result[j, :, FIELDS.index("df")] = (
                    Clusters(renumbered(cluster[~missing[j]])).count - 1
                )
        remarks = [Remark()] * len(values)
        if self.resamples_or_fits:
            for j, column in enumerate(columns):
                try:
                    with collect_warnings(quiet=True):
                        result[j, :, :5], remarks[j] = self._alone(column, values[j])
                except InputError as error:
                    remarks[j] = Remark(problem=str(error))
        return result, remarks

    def _at_once(self, outcomes: Outcomes, forecast: Forecast) -> Floats:
        prediction = forecast.at(outcomes.horizon)
        estimate = self.measure.compute(outcomes, [prediction])[:, 0]
        se = np.full_like(estimate, np.nan)
        if self.options.inference == "influence":
            se = np.linalg.norm(self.measure.influence(outcomes, prediction), axis=1)
        numbers = wald(estimate, se, "logit", 0.5, critical_value(self.options.confidence_level))
        return np.column_stack([numbers[name] for name in FIELDS[:4]])

    def _alone(self, column: str, values: Floats) -> tuple[Floats, Remark]:
        """Exactly what `roc` gives for this marker on its own complete rows."""
        cohort = self.sample.cohort
        scores: dict[str, Score] = {_CANDIDATE: Marker(values)}
        if self.base is not None:
            cohort = cohort.with_data(cohort.data.assign(**{column: values}))
            scores = {_BASE: self.base, _CANDIDATE: with_column(self.base, column)}
        setup = Setup(
            cohort, scores, self.horizons, replace(self.options, n_jobs=1, progress=False)
        )
        numbers = setup.run(setup.tasks(self.measure)).estimates.numbers
        table = np.column_stack([numbers[name][-self.horizons.size :] for name in FIELDS[:5]])
        table[:, 4] = np.nan
        without, with_marker = setup.predictors.get(_BASE), setup.predictors[_CANDIDATE]
        if not (
            isinstance(without, Fitter) and isinstance(with_marker, Fitter) and is_testable(without)
        ):
            return table, Remark()
        try:
            if (centres := setup.tested_within) is not None:
                without, with_marker = within(without, centres), within(with_marker, centres)
            test, table[:, 4] = added_marker_test(without, with_marker, values[setup.sample.rows])
        except InputError as error:
            return table, Remark(problem=f"It could not be tested. {error}")
        return table, Remark(test)


def _evidence(outcomes: Outcomes) -> Floats:
    """The effective number (Kish's) of cases or of controls, whichever is less."""
    followed = outcomes.sample.followed(outcomes.horizon)
    sides = outcomes.weights[:, outcomes.is_case], outcomes.weights[:, followed]
    sizes = [side.sum(axis=1) ** 2 / (side * side).sum(axis=1) for side in sides]
    return np.asarray(np.minimum(*sizes) + 1e-9)  # so that ten equal weights are ten


def _chance_se(outcomes: Outcomes, prediction: Prediction) -> Floats:
    """The AUC's standard deviation if the marker were shuffled, allowing for its ties."""
    case, control = CumulativeRoc("ipcw").weigh(outcomes, prediction)
    contrast = case / case.sum(axis=1, keepdims=True) - control / control.sum(axis=1, keepdims=True)
    level, _, n_levels = prediction.ranking
    share = tally(level, outcomes.block.counts, n_levels) / np.reshape(outcomes.block.size, (-1, 1))
    rank_variance = (1 - (share * share * share).sum(axis=1)) / 12
    return np.asarray(np.sqrt(rank_variance * (contrast**2).sum(axis=1)))
