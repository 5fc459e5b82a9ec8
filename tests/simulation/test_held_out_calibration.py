import numpy as np
import pytest
from support import cohort_of, pick

import survmark as sm

MODEL = sm.Cox(" + ".join(f"x{j}" for j in range(8)))


def draw(rng, n):
    x = rng.normal(size=(8, n))
    event, end = rng.exponential(2.5 * np.exp(-0.8 * x[0] - 0.6 * x[1])), rng.exponential(5, n)
    return cohort_of(np.minimum(event, end), event <= end, **{f"x{j}": x[j] for j in range(8)})


def test_cross_validation_finds_the_overfitting_that_new_subjects_would():
    rng = np.random.default_rng(0)
    fresh, found = draw(rng, 10_000), []
    for seed in range(40):
        cohort = draw(rng, 150)
        results = (
            sm.calibration(cohort, MODEL, 1, validation="cv", inference="none", rng=seed),
            sm.calibration(fresh, MODEL.fit(cohort), 1, inference="none"),
        )
        found.append(
            [[pick(r, m).item() for m in ("calibration_slope", "oe_ratio")] for r in results]
        )
    held_out, truth = np.mean(found, axis=0)
    assert truth[0] < 0.92
    assert held_out == pytest.approx(truth, abs=0.05)
