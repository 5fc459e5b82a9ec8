"""The result of a ROC analysis."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from survmark.analyses.results.base import Result
from survmark.errors import warn
from survmark.measures.auc import RocEstimator
from survmark.measures.cutoffs import RATES, OperatingPoints


@dataclass(frozen=True, eq=False, repr=False)
class RocResult(Result):
    """AUCs, their differences, and rates at cut-offs."""

    estimator: RocEstimator

    def curves(self) -> pd.DataFrame:
        """`score, horizon, cutoff, sensitivity, specificity, ppv, npv`, from all the rows used.

        A subject is test-positive above the cut-off (below it, for `direction="lower"`). Each
        curve starts where everyone is positive.
        """
        parts = []
        for name, predictor in self.setup.predictors.items():
            for horizon in self.setup.horizons.tolist():
                prediction = self.setup.prediction(name, horizon)
                points = np.arange(prediction.ranking.n_levels + 1)[None]
                with np.errstate(all="ignore"):
                    curve = OperatingPoints(
                        self.estimator, self.setup.outcomes(horizon), prediction
                    )
                    rates = curve.rates(points)[0]
                if np.abs(rates[:, :2] - 0.5).max() > 0.5 + 1e-9:
                    warn(f"The {self.estimator.name!r} curve of {name!r} leaves [0, 1].")
                cutoff = predictor.sign * curve.cutoff(points)[0]
                labels = {"score": name, "horizon": horizon, "cutoff": cutoff}
                parts.append(pd.DataFrame(labels | dict(zip(RATES, rates.T, strict=True))))
        return pd.concat(parts, ignore_index=True)
