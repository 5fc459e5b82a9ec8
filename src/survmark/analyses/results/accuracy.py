"""The results of concordance, Brier, calibration and net benefit analyses."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from survmark.analyses.results.base import Result
from survmark.errors import check_count
from survmark.kernels.ranking import categorise, tally, weighted_quantiles
from survmark.measures.calibration import Calibration
from survmark.measures.net_benefit import NetBenefit, TreatAll

_CURVE_POINTS = 200
_DECISION_GRID = tuple(np.arange(1, 100) / 100)


@dataclass(frozen=True, eq=False, repr=False)
class ConcordanceResult(Result):
    """Harrell's and Uno's C, and their differences."""


@dataclass(frozen=True, eq=False, repr=False)
class BrierResult(Result):
    """Brier scores and IPA, at each horizon and averaged over them."""


@dataclass(frozen=True, eq=False, repr=False)
class CalibrationResult(Result):
    """Observed over expected, slope, ICI, E50 and E90."""

    def curves(self) -> pd.DataFrame:
        """`score, horizon, predicted, observed`: the smooth curve, at percentiles of risk."""
        parts = []
        for name in self.setup.with_risks:
            for horizon in self.setup.horizons.tolist():
                prediction = self.setup.prediction(name, horizon)
                with np.errstate(all="ignore"):
                    measure = Calibration.of(prediction)
                    observed = measure.regress(self.setup.outcomes(horizon), prediction)[1][0]
                order = np.argsort(prediction.risk[0])
                at = order[np.unique(np.linspace(0, order.size - 1, _CURVE_POINTS).astype(int))]
                columns = {"predicted": prediction.risk[0, at], "observed": observed[at]}
                parts.append(pd.DataFrame({"score": name, "horizon": horizon} | columns))
        return pd.concat(parts, ignore_index=True)

    def groups(self, n_groups: int = 10) -> pd.DataFrame:
        """`score, horizon, n, predicted, observed` in groups of equal size by predicted risk."""
        check_count("n_groups", n_groups, 2, 100)
        parts = []
        for name in self.setup.with_risks:
            for horizon in self.setup.horizons.tolist():
                outcomes = self.setup.outcomes(horizon)
                risk = self.setup.prediction(name, horizon).risk
                edges = weighted_quantiles(
                    risk, outcomes.weights, np.arange(1, n_groups) / n_groups
                )
                group = categorise(risk, edges[0])
                cases, n = outcomes.in_windows(group, group + 1, n_groups)
                expected = tally(group, risk * outcomes.weights, n_groups)
                n, cases, expected = (values[n > 0] for values in (n, cases, expected))
                columns = {"n": n, "predicted": expected / n, "observed": cases / n}
                parts.append(pd.DataFrame({"score": name, "horizon": horizon} | columns))
        return pd.concat(parts, ignore_index=True)


@dataclass(frozen=True, eq=False, repr=False)
class NetBenefitResult(Result):
    """Net benefit at each threshold: of each score, over treating all, and between scores."""

    def curves(self) -> pd.DataFrame:
        """`score, horizon, threshold, net_benefit, treat_all`, at thresholds from 1% to 99%."""
        parts = []
        for name in self.setup.with_risks:
            for horizon in self.setup.horizons.tolist():
                outcomes = self.setup.outcomes(horizon)
                predictions = [self.setup.prediction(name, horizon)]
                values = NetBenefit(_DECISION_GRID).compute(outcomes, predictions)[0]
                columns = {
                    "threshold": _DECISION_GRID,
                    "net_benefit": values[: len(_DECISION_GRID)],
                    "treat_all": TreatAll(_DECISION_GRID).compute(outcomes, ())[0],
                }
                parts.append(pd.DataFrame({"score": name, "horizon": horizon} | columns))
        return pd.concat(parts, ignore_index=True)
