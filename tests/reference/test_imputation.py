"""Given mice's imputations of pbc, every pooled value is that of mice, mitml and riskRegression."""

import numpy as np
import pytest
from support import pick, stored

import survmark as sm
from survmark.models.imputation import sampler, variables

EXPECTED = stored("imputation.json")["missing"]


@pytest.fixture(scope="module")
def study():
    data = sm.load_dataset("pbc")
    data = data.assign(**{f"l{name}": np.log2(data[name]) for name in ("bili", "copper", "chol")})
    given = EXPECTED["imputations"]
    every_value = np.concatenate([np.ravel(one["values"]) for one in given.values()])

    def impute(self, counts, streams, *, proper):
        imputed = {}
        for variable in self.variables:
            own, codes = given[variable.name], np.tile(variable.start, (len(counts), 1))
            at = np.argsort(self.sample.rows)[np.array(own["rows"]) - 1]
            codes[:, at] = variable.numbers().searchsorted(own["values"])
            imputed[variable] = codes
        return imputed

    cohort = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    known = "age + edema + albumin + lbili"
    models = {"old": sm.Cox(known), "new": sm.Cox(f"{known} + lcopper + lchol")}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(variables, "_beyond_limits", lambda *_: every_value)
        patch.setattr(variables, "_unskewed", lambda distinct, codes: distinct)
        patch.setattr(sampler.Sampler, "impute", impute)
        return sm.evaluate(cohort, models, 1826, impute=sm.Impute(m=5), inference="none")


def test_rubins_rules(study):
    table, expected = study.models["new"].table(), EXPECTED["rubin_mice"]
    np.testing.assert_allclose(table["estimate"], expected["estimate"], rtol=1e-6)
    np.testing.assert_allclose(table["se"] ** 2, expected["total"], rtol=1e-6)
    np.testing.assert_allclose(table["df"], expected["df"], rtol=1e-6)
    np.testing.assert_allclose(table["missing_information"], expected["fmi"], rtol=1e-6)


@pytest.mark.parametrize(
    ("measure", "name"),
    [
        ("wald", "D1_mitml_large_sample"),
        ("likelihood_ratio", "D4_by_formula_stack_stratified_by_imputation"),
    ],
)
def test_the_pooled_tests(study, measure, name):
    columns = {"estimate": "F", "df": "df1", "denominator_df": "df2", "p_value": "p"}
    for ours, theirs in columns.items():
        assert pick(study, measure, ours) == pytest.approx([EXPECTED[name][theirs]], rel=1e-6)


def test_the_pooled_auc_and_the_risks(study):
    auc = pick(study, "auc", score="new", method="ipcw")
    assert auc == pytest.approx([EXPECTED["auc_1826"]], abs=1e-6)
    risks = study.setup.prediction("new", 1826.0).risk.mean(axis=0)
    first = risks[np.argsort(study.setup.sample.rows)[:3]]
    assert first == pytest.approx(EXPECTED["risk_1826_mean_over_models_rows_1_to_3"], abs=1e-6)
    pooled = study.models["new"].risk(study.setup.sample.cohort.data[:3], 1826)[:, 0]
    assert pooled == pytest.approx(first, abs=1e-3)  # one fit stands for the five
