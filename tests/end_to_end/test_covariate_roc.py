import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from support import pick

import survmark as sm
from survmark.cli import main

KIDNEY = sm.load_dataset("kidney_simulated")
EGFR = sm.Marker("egfr", "lower")


def run(data=KIDNEY, marker=EGFR, horizons=36, **keywords):
    settings = {"covariates": "bp + drug", "inference": "none"} | keywords
    return sm.covariate_roc(
        sm.Cohort(data, time="time", event="esrd"), marker, horizons, **settings
    )


def test_the_table_has_each_marker_profile_and_horizon():
    markers = {"eGFR": EGFR, "iGFR": sm.Marker("sqrt(igfr)", "lower"), "UPCR": "log(upcr)"}
    result = run(marker=markers, horizons=[48, 24])
    table = result.table()
    assert table["measure"].value_counts().to_dict() == {
        "auc": 36, "delta_auc": 36, "profile_contrast": 90,
        "adjusted_auc": 6, "delta_adjusted_auc": 6,
    }  # fmt: skip
    assert pick(result, "auc", "horizon", score="UPCR", bp="M", drug="B").tolist() == [48, 24]
    new, old = (pick(result, "auc", score=name) for name in ("UPCR", "iGFR"))
    assert pick(result, "delta_auc", score="UPCR", reference="iGFR") == pytest.approx(new - old)
    assert set(pick(run(marker=markers, reference="UPCR"), "delta_auc", "reference")) == {"UPCR"}


@pytest.mark.parametrize(
    ("at", "expected"),
    [
        (None, ["bp=L", "bp=M"]),
        ({"igfr": [30, 50], "bp": "M"}, ["igfr=30", "igfr=50"]),
        (pd.DataFrame({"igfr": [30]}, index=[7]), ["bp=L", "bp=M"]),
        ([{"bp": "M", "igfr": "30.5"}], ["bp=M, igfr=30.5"]),
        ({"ill": {"igfr": 25}}, ["ill, bp=L", "ill, bp=M"]),
    ],
)
def test_profiles(at, expected):
    result = run(marker="log(upcr)", covariates="bp + igfr", at=at)
    assert pick(result, "auc", "profile").tolist() == expected
    if at is None:
        assert pick(result, "auc", "igfr") == pytest.approx(KIDNEY["igfr"].median())


def test_a_covariate_named_like_a_standard_column_is_kept_apart():
    result = run(KIDNEY.rename(columns={"bp": "score"}), covariates="score")
    assert pick(result, "auc", "at_score", score="egfr").tolist() == ["L", "M"]
    assert set(result.curves()["at_score"]) == {"L", "M"}


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"validation": "cv"}, "no fitted score to validate"),
        ({"inference": "bootstrap", "interval": "percentile", "n_resamples": 10**6}, "Ask for"),
        ({"by": "bp"}, "in covariates instead"),
        ({"inference": "influence"}, "no inference='influence'"),
        ({"reference": "other"}, "reference is 'other'"),
        ({"model": "aft"}, "model is 'aft'"),
        ({"scale": "log"}, "scale is 'log'"),
        ({"marker": "max(egfr, 55)"}, "heap.*accept"),
        ({"definition": []}, "definition is"),
        ({"definition": "incident/static"}, "static_time is None"),
        ({"static_time": 60}, "applies only"),
        ({"horizons": 500}, "past the end"),
        ({"marker": "GFR"}, "egfr"),
        ({"marker": "log(upcr - 0.1)"}, "no finite value"),
        ({"marker": "I(egfr > 40)"}, "2 different value"),
        ({"marker": "rcs(egfr, 3)"}, "gives 2 columns"),
        ({"marker": sm.Cox("egfr")}, "must be a measurement"),
        ({"covariates": "bp + log(egfr)"}, "also in covariates"),
        ({"covariates": "igfr + I(2 * igfr)"}, "collinear"),
        ({"at": {"drug": "D"}}, "In at: .*'D'"),
        ({"at": {"age": 50}}, "not among the covariates"),
        ({"at": {"drug": ["A", "A"]}}, "twice"),
        ({"at": {"drug": ["A", None]}}, "gap in 'drug'"),
        ({"at": {"drug": ["A", "B", "C"], "bp": ["L", "M"]}}, "at must be a table"),
        ({"at": {}}, "at is empty"),
        ({"at": "drug=A"}, "at must be a table"),
        ({"data": KIDNEY.iloc[::20]}, "Use model='cox'"),
        ({"data": KIDNEY.assign(egfr=KIDNEY["egfr"] // 12)}, "continuous"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(sm.InputError, match=message):
        run(**keywords)


def test_competing_events_are_refused():
    data = sm.load_dataset("pbc")
    cohort = sm.Cohort(data, time="time", event="status", event_values=2, competing_values=1)
    with pytest.raises(sm.InputError, match="does not support competing"):
        sm.covariate_roc(cohort, "log(bili)", 1826, covariates="age")


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"marker": "egfr"}, "direction='lower'"),
        ({"marker": "upcr", "horizons": 12, "scale": "given"}, "does not fit 'upcr'"),
        ({"marker": "log(upcr)", "covariates": "igfr", "at": {"igfr": 200}}, "more extreme"),
        ({"horizons": 3}, "extrapolated to time 3"),
        ({"marker": "log(upcr)", "covariates": "igfr", "at": {"igfr": 90}}, "outside the data"),
        ({"marker": sm.Marker("max(egfr, 45)", "lower")}, "heap"),
        ({"definition": "incident/static", "static_time": 24}, "after static_time"),
    ],
)
def test_doubts(keywords, message):
    with pytest.warns(sm.SurvmarkWarning) as raised:
        result = run(**keywords)
    assert any(message in text for text in result.warnings)
    assert len(raised) == len(result.warnings)


def test_a_skewed_marker_needs_no_logarithm():
    raw, logged = (
        run(marker="upcr", horizons=12),
        run(marker="log(upcr)", horizons=12, scale="given"),
    )
    assert pick(raw, "auc") == pytest.approx(pick(logged, "auc"), abs=0.02)
    assert pick(raw, "adjusted_auc") == pytest.approx(raw.fit_check()["observed_auc"], abs=0.05)
    ours, theirs = (r.curves().query("0.3 <= specificity <= 0.9")["cutoff"] for r in (raw, logged))
    np.testing.assert_allclose(ours, theirs, rtol=0.2)


def test_an_accepted_heap_is_only_doubted():
    cohort = sm.Cohort(KIDNEY, time="time", event="esrd", accept="egfr")
    with pytest.warns(sm.SurvmarkWarning) as raised:
        sm.covariate_roc(cohort, "max(egfr, 55)", 36, covariates="bp", inference="none")
    assert "heap" in str(raised[0].message)


@pytest.mark.parametrize("interval", ["wald", "percentile"])
def test_under_ten_cases_get_no_interval_band_or_test(interval):
    early = np.sort(KIDNEY.query("esrd == 1")["time"])[7]
    result = run(
        horizons=[early, 36], model="cox", covariates="bp", inference="bootstrap", n_resamples=20,
        definition=["cumulative/dynamic", "incident/dynamic"], rng=1, interval=interval,
    )  # fmt: skip
    for table in (result.table(), result.curves(), result.adjusted_curves()):
        few = (table["horizon"] == early) & (table["definition"] == "cumulative/dynamic")
        assert table["lower"].isna().tolist() == few.tolist()
    assert result.table()["estimate"].notna().all()
    assert result.coefficients()["lower"].notna().all()
    assert "under 10 cases" in result.notes[0]


def test_percentile_bands_are_percentiles():
    def curves(**keywords):
        settings = {"inference": "bootstrap", "n_resamples": 2, "rng": 1, "model": "cox"}
        return run(covariates="bp", **settings, **keywords).curves()

    # Between two resamples, a percentile band's width is in proportion to its level.
    wide, narrow = (curves(interval="percentile", confidence_level=c) for c in (0.9, 0.45))
    width = wide["upper"] - wide["lower"]
    assert width.max() > 0.001
    np.testing.assert_allclose(width, 2 * (narrow["upper"] - narrow["lower"]), atol=1e-12)
    pd.testing.assert_frame_equal(
        wide, curves(interval="percentile", confidence_level=0.9, block_size=1, n_jobs=1)
    )


def test_plots():
    result = run(marker={"$x$": EGFR}, covariates="bp", horizons=[24, 48], model="cox")
    assert np.isin(
        pick(result, "auc"), np.hstack([line.get_ydata() for line in result.plot().lines])
    ).all()
    shapes = [plot().shape for plot in (result.plot_curves, result.plot_auc, result.plot_fit)]
    assert shapes == [(2, 2), (1, 2), (2, 3)]
    pyplot.close("all")


def test_the_command_gives_the_librarys_numbers_and_a_page(tmp_path, capsys):
    arguments = [
        "covariate-roc", "example:kidney_simulated", "--time", "time", "--event", "esrd",
        "--marker", "<b>GFR=log(egfr):lower", "--covariates", "bp + drug", "--at", "bp=L,drug=A",
        "--horizon", "24", "--definition", "incident/static", "--static-time", "60",
        "--scale", "given", "--resamples", "20", "--seed", "3", "--out", str(tmp_path),
    ]  # fmt: skip
    assert main(arguments) == 0
    expected = run(
        marker=sm.Marker("log(egfr)", "lower"), horizons=24, at={"bp": "L", "drug": "A"}, rng=3,
        definition="incident/static", static_time=60, inference="bootstrap", n_resamples=20,
        scale="given",
    ).table()  # fmt: skip
    assert pd.read_csv(tmp_path / "estimates.csv")["lower"].tolist() == pytest.approx(
        expected["lower"]
    )
    assert f"{expected['estimate'][0]:.3f}" in capsys.readouterr().out
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "not by proof" in page
    assert "<b>GFR" not in page
    assert main([*arguments, "--at", "bp"]) == 2
