"""Cells such as <0.01: for a marker, at the limit, imputed, and in a saved model."""

import numpy as np
import pandas as pd
import pytest
from support import pick

import survmark as sm
from survmark.cli import main
from survmark.report.text import to_text

MODEL, FEW = sm.Cox("z + log(x)"), sm.Impute(m=5)


def subjects(n=4000, low=0.8, high=np.inf):
    rng = np.random.default_rng(0)
    z = rng.normal(size=n)
    true = np.exp(0.5 * z + 0.87 * rng.normal(size=n)).round(3).clip(0.001)
    time = rng.exponential(4 * np.exp(-0.5 * z) * true**-0.7)
    x = np.select([true < low, true > high], [f"<{low}", f"> {high}"], true.astype(str))
    return pd.DataFrame(
        {"time": time.clip(0, 2), "event": 1 * (time < 2), "z": z, "x": x, "true": true}
    )


def cohort(data, beyond_limit=None, **more):
    return sm.Cohort(data, time="time", event="event", beyond_limit=beyond_limit, **more)


def slope(fitted):
    return fitted.table()["estimate"].iloc[-1]


@pytest.mark.parametrize("beyond_limit", [None, "limit", "impute"])
def test_a_marker_takes_them_as_they_are(beyond_limit):
    # The case "<1" ties with the control "<1", and is below the control at 1; "≥9" beats all three.
    data = {"time": [1, 1, 3, 3, 3], "event": [1, 1, 0, 0, 0], "x": ["<1", "≥9", "< 1", "1", "9"]}
    subjects = cohort(data, beyond_limit)
    result = sm.roc(subjects, "x", 2, inference="none")
    assert pick(result, "auc") == pytest.approx([(0.5 + 3) / 6])
    assert "beyond a detection limit" in " ".join(to_text(result._report()).split())
    screened = sm.screen(subjects, ["x"], 2, inference="none")
    assert pick(screened, "auc") == pytest.approx([3.5 / 6])


def test_a_model_must_be_told():
    with pytest.raises(sm.InputError, match="beyond_limit='impute' or 'limit'"):
        MODEL.fit(cohort(subjects(200)))


def test_the_limit_is_the_same_as_typing_it():
    data = subjects(300, high=3)
    typed = MODEL.fit(cohort(data.assign(x=data["true"].clip(0.8, 3))))
    fitted = MODEL.fit(cohort(data, "limit"))
    pd.testing.assert_frame_equal(fitted.table(), typed.table())
    np.testing.assert_allclose(
        fitted.risk({"z": 0, "x": "<0.5"}, 1), typed.risk({"z": 0, "x": 0.5}, 1)
    )


@pytest.mark.parametrize("limits", [{"low": 0.8}, {"low": 0.4, "high": 2}])
def test_imputing_recovers_the_effect_that_the_limit_overstates(limits):
    data = subjects(**limits)
    truth = slope(MODEL.fit(cohort(data.assign(x=data["true"]))))
    assert slope(MODEL.fit(cohort(data, "impute"), impute=FEW, rng=1)) == pytest.approx(
        truth, abs=0.04
    )
    assert slope(MODEL.fit(cohort(data, "limit"))) > truth + 0.1


def test_each_draw_lies_beyond_its_own_limit_and_gaps_need_impute():
    data = subjects(300)
    data.loc[:99, "x"] = subjects(300, 0.4, 3)["x"][:100]
    data.loc[290:, "x"] = None
    scores = {"model": MODEL, "marker": "x"}
    result = sm.evaluate(cohort(data, "impute", where="z > -2"), scores, 1, n_resamples=10, rng=1)
    values = result.imputed_values()
    cells = data["x"][values["row"]].to_numpy()
    assert set(cells) == {"<0.4", "<0.8", "> 3"}
    for cell, low, high in (("<0.4", 0, 0.4), ("<0.8", 0, 0.8), ("> 3", 3, np.inf)):
        assert values["value"][cells == cell].between(low, high).all()
    text = " ".join(to_text(result._report()).split())
    assert "truncated at that limit" in text
    assert "10 dropped" in text
    both = sm.roc(cohort(data, "impute"), scores, 1, impute=FEW, inference="none", rng=1)
    assert set(range(290, 300)) <= set(both.imputed_values()["row"])


def test_a_saved_model_puts_them_where_the_draws_lay(tmp_path):
    data = subjects(1000)
    MODEL.fit(cohort(data, "impute"), rng=1).save(tmp_path / "m.json", 1)
    loaded = sm.load_model(tmp_path / "m.json")
    typical = np.exp(np.log(data["true"][data["true"] < 0.8]).mean())
    predicted = loaded.predict({"z": [0, 0], "x": ["<0.8", typical]}, 1)
    assert predicted["risk_1"][0] == pytest.approx(predicted["risk_1"][1], rel=0.1)
    assert predicted["imputed"].tolist() == ["x", ""]
    assert predicted["x"][0] == "<0.8"
    np.testing.assert_allclose(loaded.risk(cohort(data, "impute"), 1), loaded.risk(data, 1))
    with pytest.raises(sm.InputError, match="above a detection limit"):
        loaded.risk({"z": 0, "x": ">9"}, 1)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["<0,01", "1,5", "2"], [0.01, 1.5, 2]),
        ([">35,000", "1.5", ""], [35000, 1.5, np.nan]),
        (["<=1e-3", 2, "not done"], [0.001, 2, np.nan]),
    ],
)
def test_spellings(cells, expected):
    found = cohort({"time": [1, 2, 3], "event": [1, 0, 1], "x": cells}, "limit")
    np.testing.assert_array_equal(found.data["x"], expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda d: cohort(d.assign(x=np.resize(["<1,000", "2"], 200)), "limit"),
            "decimals or thousands",
        ),
        (lambda d: cohort(d, "half"), "beyond_limit is 'half'"),
        (lambda d: cohort(d.assign(time=d["x"]), "limit"), "is for predictors"),
        (lambda d: sm.AFT("x").fit(cohort(d, "impute")), "Cox and FineGray"),
        (lambda d: sm.Cox("I(x * z)").fit(cohort(d, "impute")), "one column at a time"),
        (
            lambda d: sm.covariate_roc(cohort(d, "impute"), "x", 1, covariates="z"),
            "cannot be imputed",
        ),
        (
            lambda d: sm.screen(cohort(d, "impute"), ["x"], 1, adjust_for="z"),
            "screen cannot impute",
        ),
        (lambda d: sm.diagnose(MODEL, cohort(d, "impute")), "cannot check it"),
        (
            lambda d: sm.roc(cohort(d, "impute"), MODEL, 1, impute=sm.Impute(outcome=False)),
            "does not work with",
        ),
    ],
)
def test_refusals(call, message):
    with pytest.raises(sm.InputError, match=message):
        call(subjects(200))


def test_the_commands_impute_and_an_analysis_file_repeats_them(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data = subjects(200)
    data.assign(z=data["z"].mask(data.index % 5 == 0)).to_csv("d.csv", index=False)
    common = "d.csv --time time --event event --model z+log(x) --horizon 1 --beyond-limit impute"
    common += " --impute --imputations 3"
    assert main(f"evaluate {common} --resamples 5 --validation apparent --out one".split()) == 0
    assert "values are imputed 3 times" in " ".join(capsys.readouterr().out.split())
    assert main(["run", "one/analysis.toml", "--out", "two"]) == 0
    assert (tmp_path / "one/estimates.csv").read_bytes() == (
        tmp_path / "two/estimates.csv"
    ).read_bytes()
    assert main(f"fit {common} --out m.json".split()) == 0
    assert main(["predict", "m.json", "d.csv", "--horizon", "1", "--out", "p.csv"]) == 0
    predicted = pd.read_csv("p.csv")
    assert predicted["risk_1"].notna().all()
    assert predicted["imputed"].str.contains("z").sum() == 40
    assert main(f"evaluate {common.replace(' --impute ', ' ')}".split()) == 2
