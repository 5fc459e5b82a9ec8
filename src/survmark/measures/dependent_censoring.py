"""A check of the assumption behind Kaplan-Meier risks and inverse-censoring weights."""

import numpy as np
from scipy.special import chdtrc

from survmark.data.prediction import Prediction
from survmark.kernels.cox import PartialLikelihood
from survmark.kernels.ranking import subject_mid_ranks
from survmark.measures.censoring import censoring_sets
from survmark.measures.outcomes import Outcomes


def dependence_p_value(outcomes: Outcomes, prediction: Prediction) -> float:
    """The unweighted log-rank trend test of censoring before the horizon against a score's rank."""
    sample, ones = outcomes.sample, outcomes.sample.ones()
    ranks = subject_mid_ranks(prediction.ranking, outcomes.block.counts)[:1] - 0.5
    sets = censoring_sets(sample, outcomes.stop)
    likelihood = PartialLikelihood(sets, ranks[None], ones, ones[0], efron=False)
    _, gradient, information = likelihood(np.zeros((1, 1)), np.arange(1))
    return float(chdtrc(1, gradient.item() ** 2 / max(information.item(), 1e-9)))
