import pytest
from support import pick, stored

import survmark as sm


def test_cox_agrees_with_risksetroc(pbc, pbc_models):
    values = stored("pbc.json")
    settings = {"definition": "incident/dynamic", "method": "cox", "inference": "none"}
    result = sm.roc(pbc, pbc_models["full"], values["horizons"], **settings)
    assert pick(result, "auc") == pytest.approx(values["incident_dynamic_full"]["auc"], abs=1e-3)
