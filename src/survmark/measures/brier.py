"""The Brier score and its scaled form."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from survmark.arrays import Floats
from survmark.data.prediction import Prediction
from survmark.kernels.linear import row_dots
from survmark.measures.measure import Measure, Quantity
from survmark.measures.outcomes import Outcomes


@dataclass(frozen=True)
class Brier(Measure):
    """The mean squared error of the risks, weighted by 1 / G (Graf et al. 1999).

    The index of prediction accuracy is 1 - Brier / Brier of giving everyone the observed risk
    (Kattan and Gerds 2018).
    """

    needs_risk = True

    def quantities(self) -> list[Quantity]:
        return [
            Quantity("brier", "ipcw", held_out="subject", integral="integrated_brier"),
            Quantity("ipa", "ipcw", integral="integrated_ipa"),
        ]

    def compute(self, outcomes: Outcomes, predictions: Sequence[Prediction]) -> Floats:
        brier = _mean_error(outcomes, predictions[0].risk)
        null = outcomes.once(
            "null brier", lambda: _mean_error(outcomes, outcomes.observed_risk[:, None])
        )
        return np.stack([brier, 1 - brier / null], axis=1)

    @property
    def has_influence(self) -> bool:
        return True

    def influence(self, outcomes: Outcomes, prediction: Prediction) -> Floats:
        # The null model's error is flat in the observed risk, so that needs no term of its own.
        risks = (prediction.risk, outcomes.observed_risk[:, None])
        errors = np.vstack([(outcomes.is_case - risk) ** 2 for risk in risks])
        gradient = errors * outcomes.inverse_censoring / outcomes.block.total
        brier, null = gradient.sum(axis=1)
        mean = np.array([[brier], [null]]) * outcomes.weights / outcomes.block.total
        model, baseline = outcomes.influence(gradient, direct=gradient - mean)
        return np.stack([model, (baseline * brier / null - model) / null])


def _mean_error(outcomes: Outcomes, risk: Floats) -> Floats:
    error = outcomes.is_case - risk
    return row_dots(outcomes.inverse_censoring, np.square(error, out=error)) / outcomes.block.total
