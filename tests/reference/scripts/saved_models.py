"""Writes a coarse and an exact file of each kind, with their predictions, to fixtures/format_<n>/.

Run it for a new format version only: files of a released version must go on loading as they are.
"""

import json
import warnings
from pathlib import Path

import survmark as sm
from survmark.models.saving.schema import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "fixtures" / f"format_{FORMAT_VERSION}"
FORMULA = "scale(age) + rcs(log2(bili), 3) + sex"
PATIENTS = {"age": [40, 65], "bili": [0.8, 6], "sex": ["f", "m"], "hepato": [0, 1]}
HORIZONS = [1000, 3000]
BETWEEN = [600, 2100]

data = sm.load_dataset("pbc")[:312:2]
combined = sm.Cohort(data, time="time", event="status", event_values=[1, 2], time_unit="days")
competing = sm.Cohort(data, time="time", event="status", event_values=2, competing_values=1)
MODELS = {
    "cox": (sm.Cox(FORMULA), combined),
    "cox_strata_ridge": (sm.Cox(FORMULA, strata="hepato", ridge=2), combined),
    "cox_varying": (sm.Cox("age + bili", time_varying={"age": "log", "bili": [1500]}), combined),
    "cox_competing": (sm.Cox("age + log2(bili)"), competing),
    "fine_gray": (sm.FineGray(FORMULA), competing),
    "auto_cox": (sm.AutoCox("age + bili"), combined),
    "additive": (sm.AdditiveHazards("age + bili", time_varying="bili"), combined),
    "aft": (sm.AFT(FORMULA, "lognormal"), combined),
    "proportional_odds": (sm.ProportionalOdds(FORMULA), combined),
}

warnings.simplefilter("ignore", sm.SurvmarkWarning)
risks = {}
for name, (model, cohort) in MODELS.items():
    fitted = model.fit(cohort)
    fitted.save(FOLDER / f"{name}.json", HORIZONS)
    fitted.save(FOLDER / f"{name}_exact.json", exact=True)
    loaded = sm.load_model(FOLDER / f"{name}.json")
    risks[name] = loaded.risk(PATIENTS, HORIZONS + BETWEEN).tolist()
    risks[f"{name}_exact"] = fitted.risk(PATIENTS, HORIZONS + BETWEEN).tolist()
expected = {"patients": PATIENTS, "horizons": HORIZONS + BETWEEN, "risks": risks}
(FOLDER / "predictions.json").write_text(json.dumps(expected) + "\n")
