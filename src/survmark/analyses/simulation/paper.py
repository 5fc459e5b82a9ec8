"""The designs and published results of French et al. (2016), section 4.1 and the Discussion."""

from typing import Literal

N_SUBJECTS, N_DATASETS, N_RESAMPLES = 300, 1000, 200
CORRELATION, CENSORING, HORIZON = 0.3, 0.2, 0.25

SETTINGS = {
    1: ("x + 1.5 * x^2 + z", "x + x^2 + z"),
    2: ("0.5 * x + 0.5 * z + 1.5 * x * z", "x * z"),
}
"""The true score, and the formula of the optimal combination."""

TABLE_2 = {
    (1, "linear", "delta_auc"): (0.038, 0.028),
    (1, "optimal", "delta_auc"): (0.168, 0.030),
    (1, "linear", "nri"): (0.073, 0.135),
    (1, "optimal", "nri"): (0.377, 0.083),
    (2, "linear", "delta_auc"): (0.043, 0.030),
    (2, "optimal", "delta_auc"): (0.183, 0.043),
    (2, "linear", "nri"): (0.193, 0.289),
    (2, "optimal", "nri"): (0.413, 0.107),
}
"""The mean estimate and the mean standard error."""

TABLE_3 = {
    (1, "linear", 0.05): (769, 31, 130, 70),
    (1, "optimal", 0.01): (0, 0, 20, 980),
    (2, "linear", 0.05): (615, 141, 148, 96),
    (2, "optimal", 0.01): (11, 27, 85, 877),
}
"""At that level, the data sets in which neither test rejects, the NRI's, the AUC's, and both."""

INTERACTION = "x + 0.5 * z + 2 * x * z"
SCALES: dict[Literal["multiplicative", "additive"], tuple[int, float, dict[str, float]]] = {
    "multiplicative": (1, 0.25, {"true score": 0.881, "multiplicative": 0.871, "additive": 0.851}),
    "additive": (2, 0.42, {"true score": 0.762, "multiplicative": 0.738, "additive": 0.729}),
}
"""For each true hazard: its shape, the horizon, and the AUCs of the true score and of each fit.

The paper's additive time, (sqrt(M^2 - 4 log U) - M) / 2, has the cumulative hazard t^2 + M t.
"""
