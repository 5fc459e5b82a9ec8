"""Make `kidney_simulated`, a simulated trial in which no row is a patient.

Arm sizes and marker means and SDs are those of Table 1 in Hu, "Time-Dependent ROC Analysis for
Early Detection of End-Stage Renal Disease (ESRD) Using Baseline Glomerular Filtration Rate".
The correlations, the hazards and the follow-up are invented.

From the project's root: python scripts/simulate_kidney_trial.py
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq

DRUG_COUNTS = {"L": (215, 215, 110), "M": (221, 226, 107)}
MEAN_AND_SD = {
    "L": {"egfr": (47.45, 14.12), "igfr": (46.03, 12.85), "upcr": (0.31, 0.49)},
    "M": {"egfr": (46.14, 14.09), "igfr": (45.25, 13.23), "upcr": (0.33, 0.54)},
}
CORRELATION = [[1, 0.8, -0.35], [0.8, 1, -0.4], [-0.35, -0.4, 1]]  # eGFR, iGFR, log UPCR


def gfr(latent: NDArray[np.float64], mean: float, sd: float) -> NDArray[np.float64]:
    """Values with exactly this mean and SD, and the short tails that entry criteria leave."""
    bounded = np.tanh(latent / 2.5)
    return mean + sd * (bounded - bounded.mean()) / bounded.std(ddof=1)


def log_normal(latent: NDArray[np.float64], mean: float, sd: float) -> NDArray[np.float64]:
    """Positive, skewed values with exactly this mean and SD."""

    def scaled(spread: float) -> NDArray[np.float64]:
        values = np.exp(spread * latent)
        return mean * values / values.mean()

    return scaled(brentq(lambda spread: scaled(spread).std(ddof=1) - sd, 0.1, 3))


def baseline(bp: str, rng: np.random.Generator) -> pd.DataFrame:
    drug = np.repeat(["A", "B", "C"], DRUG_COUNTS[bp])
    latent = rng.multivariate_normal(np.zeros(3), CORRELATION, len(drug), method="cholesky").T
    target = MEAN_AND_SD[bp]
    markers = {
        "egfr": gfr(latent[0], *target["egfr"]).round(1),
        "igfr": gfr(latent[1], *target["igfr"]).round(1),
        "upcr": log_normal(latent[2], *target["upcr"]).round(3),
    }
    return pd.DataFrame({"bp": bp, "drug": drug, **markers})


def simulate_trial(rng: np.random.Generator) -> pd.DataFrame:
    trial = pd.concat([baseline(bp, rng) for bp in DRUG_COUNTS])
    trial = trial.sample(frac=1, random_state=rng, ignore_index=True)
    log_hazard_ratio = (
        -0.025 * (trial["egfr"] - 47)
        - 0.045 * (trial["igfr"] - 46)
        + 0.5 * np.log(trial["upcr"] / 0.16)
        + trial["bp"].map({"L": 0.0, "M": 0.15})
        + trial["drug"].map({"A": 0.0, "B": -0.3, "C": 0.2})
    )
    size = len(trial)
    onset = 200 * (rng.exponential(size=size) / np.exp(log_hazard_ratio)) ** (1 / 1.6)
    last_seen = np.minimum(rng.uniform(48, 96, size), rng.exponential(400, size))
    trial.insert(0, "time", np.ceil(10 * np.minimum(onset, last_seen)) / 10)
    trial.insert(1, "esrd", (onset <= last_seen).astype(int))
    return trial


if __name__ == "__main__":
    simulate_trial(np.random.default_rng(1094)).to_csv(
        "src/survmark/data/datasets/kidney_simulated.csv", index=False, lineterminator="\n"
    )
