"""Writes further files of format 1, with their predictions. Run it with commit 8f95fec."""

import json
import warnings
from pathlib import Path

import survmark as sm

FOLDER = Path(__file__).parents[1] / "fixtures" / "format_1"
PATIENTS = {"age": [40, 65], "bili": [0.8, 6], "sex": ["f", "m"], "albumin": [3.9, 2.9]}
HORIZONS = [1000, 3000]

data = sm.load_dataset("pbc")
combined = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
competing = sm.Cohort(data, time="time", event="status", event_values=2, competing_values=1)
shapes = {"age": "log", "bili": [1500]}
MODELS = {
    "pbc_cox": (sm.Cox('age + log(bili) + albumin + I(sex == "m")'), combined),
    "pbc_all_options": (sm.Cox("age + bili", strata="sex", time_varying=shapes), competing),
    "pbc_additive": (sm.AdditiveHazards("age + bili", time_varying="bili"), combined),
}

warnings.simplefilter("ignore", sm.SurvmarkWarning)
risks = {}
for name, (model, cohort) in MODELS.items():
    fitted = model.fit(cohort)
    fitted.save(FOLDER / f"{name}.json")
    risks[name] = fitted.risk(PATIENTS, HORIZONS).tolist()
expected = {"patients": PATIENTS, "horizons": HORIZONS, "risks": risks}
(FOLDER / "pbc_predictions.json").write_text(json.dumps(expected) + "\n")
