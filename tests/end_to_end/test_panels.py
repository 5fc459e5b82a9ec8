"""`LassoCox` as users meet it: analyses, files, commands, the report and refusals."""

import pickle

import numpy as np
import pandas as pd
import pytest

import survmark as sm
from survmark.cli import main

MODEL = sm.LassoCox("age", "gene_*")
QUICK = {"n_resamples": 12, "rng": 1, "validation": "cv", "folds": 3, "repeats": 1}


def panel(seed=0, n=150, p=40, effect=0.8):
    rng = np.random.default_rng(seed)
    genes, age = rng.normal(size=(n, p)), rng.normal(60, 10, n)
    time = rng.exponential(10 * np.exp(-0.05 * (age - 60) - effect * (genes[:, 0] - genes[:, 1])))
    end = rng.uniform(4, 20, n)
    outcome = {"t": np.ceil(np.minimum(time, end)), "d": 1 * (time < end), "age": age}
    return pd.DataFrame(outcome).join(pd.DataFrame(genes + 8).add_prefix("gene_"))


def cohort_of(data, **settings):
    return sm.Cohort(data, time="t", event="d", **settings)


@pytest.fixture(scope="module")
def fitted():
    return MODEL.fit(cohort_of(panel()))


def test_it_finds_the_markers_and_tests_none(fitted):
    table = fitted.table()
    assert sorted(fitted.markers[:2]) == ["gene_0", "gene_1"]
    assert table["term"].tolist() == ["age", *fitted.markers]
    assert table["penalised"].tolist() == [False] + [True] * len(fitted.markers)
    assert table[["se", "lower", "upper", "p_value"]].isna().all(axis=None)
    assert "p_value" not in str(fitted)
    assert fitted.tuning().query("chosen")["n_markers"].item() == len(fitted.markers)
    shares = fitted.selection(10).set_index("term")
    assert shares.loc["gene_0", "share_positive"] == shares.loc["gene_1", "share_negative"] == 1


def test_the_order_of_rows_and_columns_and_the_units_change_nothing(fitted):
    data = panel().sample(frac=1, random_state=1).iloc[:, ::-1]
    data["gene_0"] = 1000 * data["gene_0"] - 5
    again = MODEL.fit(cohort_of(data))
    assert again.markers == fitted.markers
    assert again.risk(data.sort_index(), 5) == pytest.approx(fitted.risk(panel(), 5), abs=1e-6)


@pytest.mark.parametrize(("l1_ratio", "p"), [(0.5, 40), (0, 40), (0, 200)])
def test_weights_are_repeated_rows(l1_ratio, p):
    data = panel(p=p).assign(w=np.resize([1, 2, 3], 150))
    model = sm.LassoCox("age", "gene_*", l1_ratio, 0.1, ties="breslow")
    repeated = data.loc[data.index.repeat(data["w"])].reset_index(drop=True)
    one = model.fit(cohort_of(data, weights="w"))
    two = model.fit(sm.Cohort.simulated(repeated, time="t", event="d"))
    assert one.risk(data, 5) == pytest.approx(two.risk(data, 5), abs=1e-7)


def test_a_seed_draws_the_folds(fitted):
    cohort = cohort_of(panel())
    one, two = (MODEL.fit(cohort, rng=4).tuning() for _ in range(2))
    pd.testing.assert_frame_equal(one, two)
    assert one["loglik"][0] != fitted.tuning()["loglik"][0]


def test_a_subjects_copies_stay_in_one_fold():
    """Split between folds, copies would vouch for one another, and noise would fill the model."""
    fitted = MODEL.fit(cohort_of(panel(p=200, effect=0)))
    assert fitted.selection(10)["share"].sum() < 12


def test_clusters_stay_in_one_fold():
    data = panel(p=200, effect=0).assign(patient=range(150))
    fitted = MODEL.fit(cohort_of(pd.concat([data, data]), cluster="patient"))
    assert len(fitted.markers) < 12


@pytest.mark.parametrize("l1_ratio", [1, 0])
@pytest.mark.parametrize("competing", [False, True])
def test_it_saves_and_needs_only_its_markers(tmp_path, l1_ratio, competing):
    data = panel().assign(site=np.resize(["A", "B"], 150))
    data["d"] *= np.resize([1, 1, 1 + competing], 150)
    cohort = cohort_of(data, competing_values=2 if competing else None, event_values=1)
    model = sm.LassoCox("age", "gene_*", l1_ratio, strata="site").fit(cohort)
    model.save(tmp_path / "model.json", horizons=5)
    within = 0.005 if competing else 1e-9  # a coarse file merges the steps of competing causes
    for loaded in (sm.load_model(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        few = data[["age", "site", *loaded.markers]]
        assert loaded.risk(few, 5) == pytest.approx(model.risk(data, 5), abs=within)
        pd.testing.assert_frame_equal(loaded.table(), model.table())
        assert loaded.penalty == model.penalty
    pd.testing.assert_frame_equal(loaded.tuning(cohort), model.tuning())
    assert model.table()["term"].str.contains("competing").any() == competing


def test_a_wide_ridge_would_identify_its_subjects_and_is_not_shared(tmp_path):
    data, others = panel(n=60, p=600), panel(1, n=60, p=600)
    ridge = sm.LassoCox("age", "gene_*", 0, 1.0).fit(cohort_of(data))
    drift = data[ridge.markers].mean() - 8
    members, strangers = ((own[ridge.markers] - 8) @ drift for own in (data, others))
    assert np.mean(members.to_numpy()[:, None] > strangers.to_numpy()) > 0.95
    with pytest.raises(sm.InputError, match=r"600 markers for 60 subjects.*exact=True"):
        ridge.save(tmp_path / "model.json")
    assert "withheld" in str(ridge)
    ridge.save(tmp_path / "model.json", exact=True)
    loaded = sm.load_model(tmp_path / "model.json")
    assert loaded.risk(others, 5) == pytest.approx(ridge.risk(others, 5))


def test_a_panel_alone_is_set_against_its_clinical_terms(tmp_path):
    study = sm.evaluate(cohort_of(panel(n=300)), MODEL, 5, thresholds=0.3, **QUICK)
    lead = study.claims().iloc[0]
    assert lead[["score", "reference", "measure", "validation", "finding"]].tolist() == [
        "clinical + panel", "clinical", "delta_auc", "cv", "better",
    ]  # fmt: skip
    table = study.table().query("score == 'clinical + panel'")
    assert not {"likelihood_ratio", "wald"} & set(table["measure"])
    assert table.query("validation == 'apparent'")["lower"].isna().all()
    held_out = table.query("validation == 'cv'").groupby("measure").first()
    assert held_out.loc["calibration_slope", ["estimate", "lower"]].isna().tolist() == [False, True]
    assert np.isfinite(held_out.loc["oe_ratio", "lower"])
    assert "What does the panel add" in str(study)
    assert study.selection("clinical + panel")["term"][:2].tolist() == ["gene_0", "gene_1"]
    titles = [getattr(b, "title", getattr(b, "name", "")) for b in study._report().blocks]
    for part in ("Stability of the search", "How far subjects' risks", "path", "tuning"):
        assert any(title.startswith(part) for title in titles)


def test_noise_gains_nothing():
    study = sm.evaluate(cohort_of(panel(effect=0, p=300)), MODEL, 5, **QUICK)
    assert "better" not in study.claims()["finding"].tolist()


def test_a_saved_panel_is_held_fixed_elsewhere_and_refitted_at_home(fitted):
    elsewhere = sm.roc(cohort_of(panel(1)[["t", "d", "age", *fitted.markers]]), fitted, 5, rng=1)
    assert elsewhere.table()["validation"].tolist() == ["fixed"]
    at_home = sm.roc(cohort_of(panel()), fitted, 5, **QUICK)
    assert at_home.table()["validation"].tolist() == ["cv"]


def test_the_clinical_terms_are_imputed(tmp_path):
    data = panel()
    data.loc[::5, "age"] = np.nan
    model = MODEL.fit(cohort_of(data), impute=sm.Impute(m=3), rng=1)
    assert "fitted on 150" in str(model)
    model.save(tmp_path / "model.json", horizons=5)
    risks = sm.load_model(tmp_path / "model.json").risk(data, 5)
    assert risks == pytest.approx(model.risk(data, 5))
    data.loc[1, model.markers[0]] = np.nan
    assert np.isnan(model.risk(data, 5)).sum() == 1
    with pytest.warns(sm.SurvmarkWarning, match="1 of the 150 rows with markers lack some"):
        study = sm.evaluate(cohort_of(data), MODEL, 5, impute=sm.Impute(m=2), **QUICK)
    assert study.claims()["estimate"][0] > 0.03
    assert study.selection("clinical + panel")["share"][0] == 1


def test_markers_that_hardly_vary_are_never_chosen():
    data = panel().assign(gene_flat=0.0, gene_rare=0.0)
    data.loc[data.query("d == 1")["t"].idxmin(), "gene_rare"] = 1.0
    model = sm.LassoCox("age", "gene_*", penalty=0.01).fit(cohort_of(data))
    assert not {"gene_flat", "gene_rare"} & {*model.markers}
    assert "2 had one value in nearly every subject" in str(model)


def with_gaps(data):
    return data.mask(np.eye(*data.shape, 3, dtype=bool)[np.arange(150) % 40])


@pytest.mark.parametrize(
    ("change", "markers", "message"),
    [
        (None, "protein_*", "matches no column"),
        (None, ["gene_0", "t"], "'t', which defines the cohort's outcome"),
        (None, ["gene_0", "age"], "'age' is among the markers.*Give it once"),
        (None, ["gene_O"], "Did you mean"),
        (lambda d: d.assign(gene_3=["n.d.", *d["gene_3"][1:]]), "gene_*", "'gene_3' must hold"),
        (lambda d: d.assign(gene_3=[-999] * 5 + [*d["gene_3"][5:]]), "gene_*", "code for unknown"),
        (lambda d: d.assign(gene_3=d["gene_3"] * 1e-200), "gene_*", "'gene_3' has values too"),
        (with_gaps, "gene_*", "150 of the 150 rows with markers lack some.*Too few rows"),
        (lambda d: d.assign(d=[1] * 9 + [0] * 141), "gene_*", "needs 10 events"),
    ],
)
def test_bad_panels_are_refused(change, markers, message):
    with pytest.raises(sm.InputError, match=message):
        sm.LassoCox("age", markers).fit(cohort_of(change(panel()) if change else panel()))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"markers": []}, "must name columns"),
        ({"markers": ["g"] * 50_001}, "limit is 50,000"),
        ({"l1_ratio": 2}, "l1_ratio is 2"),
        ({"penalty": 0}, "For no penalty, use Cox"),
        ({"penalty": 0.1, "seed": 1}, "one is given"),
        ({"ties": "exact"}, "ties"),
        ({"formula": "offset(age)"}, "LassoCox takes no offset"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(sm.InputError, match=message):
        sm.LassoCox(**{"formula": "age", "markers": "gene_*"} | settings)


def test_tests_of_its_form_are_refused(fitted):
    for call in (fitted.residuals, fitted.ph_test, lambda: sm.diagnose(fitted)):
        with pytest.raises(sm.InputError, match="LassoCox has no residuals"):
            call()


def test_the_command_line_gives_the_same_model(tmp_path, capsys, fitted):
    panel().to_csv(table := tmp_path / "genes.csv", index=False)
    given = [str(table), "--time", "t", "--event", "d", "--model"]
    main(["fit", *given, "age", "--markers", "gene_*", "--out", str(tmp_path / "model.json")])
    pd.testing.assert_frame_equal(sm.load_model(tmp_path / "model.json").table(), fitted.table())
    main(["fit", *given, "age; markers=gene_0,gene_1*; l1-ratio=0.5; penalty=0.1"])
    assert "(elastic net, l1_ratio 0.5) of 0.1" in " ".join(capsys.readouterr().out.split())


def test_the_command_line_does_not_call_the_panel_by_its_clinical_terms(tmp_path, capsys):
    panel().to_csv(table := tmp_path / "genes.csv", index=False)
    given = ["evaluate", str(table), "--time", "t", "--event", "d", "--horizon", "5"]
    given += ["--inference", "none", "--markers", "gene_*"]
    main([*given, "--model", "age"])
    assert "“clinical + panel” against “clinical”" in capsys.readouterr().out
    assert main(given) == 2
    assert "--markers adds a panel to a --model" in capsys.readouterr().err


def test_figures_that_flatter_a_panel_are_marked_or_refused():
    cohort = cohort_of(panel())
    for validation, is_marked in (("apparent", True), ("cv", False)):
        result = sm.roc(cohort, MODEL, 5, inference="none", validation=validation)
        assert ("even noise" in " ".join(str(result).split())) == is_marked
    with pytest.raises(sm.InputError, match="power tests apparent figures"):
        sm.power(cohort, [MODEL.clinical, MODEL], 5)
    with pytest.raises(sm.InputError, match="screen cannot adjust for a LassoCox"):
        sm.screen(cohort, ["gene_0"], 5, adjust_for=MODEL)


def test_a_report_describes_only_the_weightiest_markers():
    ridge = sm.LassoCox("age", "gene_*", 0, 1.0).fit(cohort_of(panel(p=60)))
    study = sm.evaluate(cohort_of(panel(1, p=60)), ridge, 5, inference="none")
    blocks = {getattr(block, "title", ""): block for block in study._report().blocks}
    described = blocks["Characteristics of the subjects"].frame["Variable"].tolist()
    assert described == ["Subjects", "age", *ridge.markers[:30]]


def test_a_screen_points_to_the_next_step():
    text = " ".join(str(sm.screen(cohort_of(panel()), ["gene_0"], 5, inference="none")).split())
    assert "cannot be tested on them again" in text
    assert "LassoCox" in text


@pytest.mark.filterwarnings("ignore:These 140 subjects largely are")
@pytest.mark.parametrize("rows", [150, 140])
def test_at_home_a_panel_is_not_refitted_on_the_markers_that_it_chose(fitted, rows):
    chosen = cohort_of(panel()[["t", "d", "age", *fitted.markers]][:rows])
    with pytest.raises(sm.InputError, match=r"all its candidates.*It had 40"):
        sm.roc(chosen, fitted, 5, **QUICK)
    with pytest.raises(sm.InputError, match="It had 40" if rows == 150 else "not the one"):
        fitted.path(chosen)


def test_a_copy_of_the_outcome_is_refused_unless_accepted():
    data = panel()
    for copy, role in ((1 - data["d"], "d"), (data["t"] / 12, "t"), (np.log(data["t"]), "t")):
        with pytest.raises(sm.InputError, match=f"'gene_os' all but copies the outcome's '{role}'"):
            MODEL.fit(cohort_of(data.assign(gene_os=copy)))
    accepted = cohort_of(data.assign(gene_os=data["d"]), accept="gene_os")
    assert "gene_os" in MODEL.fit(accepted).markers


@pytest.mark.parametrize("values", [[812.0], [-60.0], [790.0, 812.0]])
def test_a_gross_outlier_is_refused_unless_accepted(values):
    data = panel()
    data.loc[3 : 2 + len(values), ["gene_0", "gene_7"]] = np.c_[values, values]
    with pytest.raises(sm.InputError, match=r"'gene_0' has a value over 30 SDs.*'gene_7'.*accept="):
        MODEL.fit(cohort_of(data))
    assert "fitted on 150" in str(MODEL.fit(cohort_of(data, accept=["gene_0", "gene_7"])))


def test_skewed_markers_are_not_taken_for_outliers():
    data, rng = panel(p=400), np.random.default_rng(0)
    genes = data.columns[3:]
    data[genes[:200]] = np.exp(2 * (data[genes[:200]] - 8))
    data[genes[200:]] = rng.poisson(np.exp(2 * (data[genes[200:]] - 8)))
    with pytest.warns(sm.SurvmarkWarning, match="nearly all of the spread.*take logarithms"):
        assert "fitted on 150" in str(MODEL.fit(cohort_of(data)))
