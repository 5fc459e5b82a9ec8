"""Saving, loading, and files that have been damaged."""

import copy
import json
import random
import subprocess
import sys
from dataclasses import field, make_dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import FIXTURES, stored

import survmark as sm
from survmark.models import loading
from survmark.models.saving import files

FOLDER = FIXTURES / "format_2"
LISTS = ["format_1/predictions.json", "format_1/pbc_predictions.json", "format_2/predictions.json"]
EXPECTED = {
    f"{path.split('/')[0]}/{name}.json": (listed["patients"], listed["horizons"], risks)
    for path in LISTS
    for listed in [stored(path)]
    for name, risks in listed["risks"].items()
}
FORMULA = "scale(age) + rcs(log2(bili), 4) + sex + cut(albumin, [3, 3.5])"
TRIALS = 30
NONSENSE = [None, True, -1, 0, 7, 10**30, 1e99, -1e99, 1e-300, float("nan"), "", "x", "CoxFit", []]
NONSENSE += [[0], [[]], {}, "__import__('os')", {"shape": [0], "values": []}, "Estimator", "AFT"]


def load_edited(path, document):
    """Load it with a checksum that fits."""
    path.write_text(json.dumps(document | {"checksum": files.checksum(document)}))
    return sm.load_model(path)


@pytest.mark.filterwarnings("ignore:The additive hazards model gives")
@pytest.mark.parametrize("name", EXPECTED)
def test_stored_files_still_predict_the_same(name, tmp_path):
    loaded, (patients, horizons, risks) = sm.load_model(FIXTURES / name), EXPECTED[name]
    assert_allclose(loaded.risk(patients, horizons), risks, rtol=1e-9)
    assert type(loaded.model) in loading.METHODS.values()
    loaded.save(tmp_path / "again.json", exact=loaded.coarse is None)
    again = sm.load_model(tmp_path / "again.json")
    assert str(again) == str(loaded)
    assert_allclose(again.risk(patients, horizons), risks, rtol=1e-9)


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("format_1")])
def test_files_of_format_1_open_whole(name):
    loaded, old = sm.load_model(FIXTURES / name), stored(name)
    assert list(loaded.table()["term"]) == old["summary"]["terms"]
    assert list(loaded.table()["estimate"]) == old["summary"]["estimate"]["values"]
    assert list(loaded.summary.covariance.ravel()) == old["summary"]["covariance"]["values"]
    settings = json.loads(json.dumps(vars(loaded.model)))
    later = dict.fromkeys(settings.keys() & {"until", "time_scale"})
    assert {"type": type(loaded.model).__name__, **settings} == old["model"] | later
    del old["origin"]["type"]
    assert {key: getattr(loaded.origin, key) for key in old["origin"]} == old["origin"]
    assert "Loaded from an exact file" in str(loaded)


def test_a_file_of_format_1_knows_its_cohort_and_can_be_made_fit_to_share(pbc, tmp_path):
    old = sm.load_model(FIXTURES / "format_1/pbc_cox.json")
    assert_allclose(old.residuals(cohort=pbc), old.model.fit(pbc).residuals())
    old.save(tmp_path / "model.json", 1826)
    new = sm.load_model(tmp_path / "model.json")
    assert_allclose(new.risk(pbc, 1826), old.risk(pbc, 1826), rtol=1e-12)
    assert new.fit.times.size < 20
    with pytest.warns(sm.SurvmarkWarning, match="knots may be patients' values"):
        sm.load_model(FIXTURES / "format_1/cox.json").save(tmp_path / "model.json")


@pytest.mark.filterwarnings("ignore:The additive hazards model gives")
def test_a_new_field_in_any_class_changes_no_stored_file(monkeypatch):
    def grown(kind):
        extra = [("added", float, field(default=7.0, kw_only=True))]
        return make_dataclass(kind.__name__, extra, bases=(kind,), frozen=True, eq=False)

    texts = {name: str(sm.load_model(FIXTURES / name)) for name in EXPECTED}
    for name, kind in loading.METHODS.items():
        monkeypatch.setitem(loading.METHODS, name, grown(kind))
    parts = ["AdditiveFit", "AftFit", "CompetingFit", "Curve", "Effect", "Encoding", "EventCounts"]
    parts += ["Nodes", "OddsFit", "Origin", "Range", "Summary", "TimeEffects", "VaryingFit"]
    for name in parts:
        monkeypatch.setattr(loading, name, grown(getattr(loading, name)))
    for name, (patients, horizons, risks) in EXPECTED.items():
        loaded = sm.load_model(FIXTURES / name)
        assert (loaded.model.added, loaded.origin.added, str(loaded)) == (7, 7, texts[name])
        assert_allclose(loaded.risk(patients, horizons), risks, rtol=1e-9)


def test_the_file_alone_gives_the_risks(pbc, tmp_path):
    sm.Cox("age + log2(bili) + sex").fit(pbc).save(tmp_path / "model.json")
    saved = json.loads((tmp_path / "model.json").read_text())
    values = {"age": 60, "log2(bili)": 2, "sex[f]": 1}
    score = sum(
        coefficient * (values[name] - saved["design"]["columns"][name]["mean"])
        for name, coefficient in saved["prediction"]["coefficients"].items()
    )
    (baseline,) = saved["prediction"]["baselines"]
    k = np.searchsorted(baseline["times"], 1234)
    (start, end), (low, high) = (baseline[key][k - 1 : k + 1] for key in ("times", "values"))
    hazard = low + (high - low) * ((1234 - start) / (end - start)) ** baseline["powers"][k]
    risk = sm.load_model(tmp_path / "model.json").risk({"age": 60, "bili": 4, "sex": "f"}, 1234)
    assert risk.item() == pytest.approx(1 - np.exp(-hazard * np.exp(score)), rel=1e-12)


def test_provenance_takes_any_key_and_keeps_it(tmp_path):
    document, path = stored("format_2/cox.json"), tmp_path / "model.json"
    document["provenance"] |= {"doi": "10.1000/1", "labels": {"bili": "Bilirubin"}}
    path.write_text(json.dumps(document))
    sm.load_model(path).save(path)
    assert json.loads(path.read_text())["provenance"]["labels"] == {"bili": "Bilirubin"}


@pytest.mark.parametrize(
    "change", [{"method": "LassoCox"}, {"settings": {"frailty": "centre"}}], ids=str
)
def test_a_later_way_of_fitting_still_predicts(change, tmp_path):
    document, (patients, horizons, risks) = stored(name := "format_2/cox.json"), EXPECTED[name]
    document["fitting"] |= change
    document["estimates"]["covariance"] = None
    load_edited(tmp_path / "model.json", document).save(tmp_path / "again.json")
    loaded = sm.load_model(tmp_path / "again.json")
    assert_allclose(loaded.risk(patients, horizons), risks, rtol=1e-9)
    assert loaded.table()["se"].isna().all()
    assert "hazard ratio" in str(loaded)
    own = sm.Cohort(sm.load_dataset("pbc")[:312:2], **loaded.origin.settings)
    with pytest.raises(sm.InputError, match="does not know its method"):
        sm.roc(own, loaded, 1000)


@pytest.mark.parametrize(
    ("block", "key"), [(None, "imputer"), ("time", "scale"), ("prediction", "offset")]
)
def test_later_mathematics_is_refused_and_not_ignored(block, key, tmp_path):
    document = stored("format_2/cox.json")
    document.get(block, document)[key] = "calendar"
    with pytest.raises(sm.InputError, match=f"{key}.*newer survmark wrote it, upgrade"):
        load_edited(tmp_path / "model.json", document)


def test_the_schema_imports_no_model():
    code = (
        "import sys, survmark.models.saving.schema;"
        "assert not [m for m in sys.modules if 'survmark.models.' in m and 'saving' not in m]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_new_process_predicts_the_same(pbc, tmp_path):
    fitted = sm.Cox(FORMULA).fit(pbc)
    fitted.save(tmp_path / "model.json", [400, 1826])
    code = (
        "import numpy, survmark as sm; model = sm.load_model('model.json');"
        "numpy.save('risks', model.risk(sm.load_dataset('pbc')[:7], [400, 1826]))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert_allclose(np.load(tmp_path / "risks.npy"), fitted.risk(pbc, [400, 1826])[:7], rtol=1e-12)


@pytest.mark.parametrize("model", [sm.AutoCox("age + bili + chol"), sm.AFT("age + chol")], ids=str)
def test_a_loaded_model_is_refitted_on_its_own_cohort_only(model, pbc, tmp_path):
    model.fit(pbc).save(tmp_path / "model.json")
    loaded = sm.load_model(tmp_path / "model.json")

    def table(data, score):
        cohort = sm.Cohort(data, **pbc.settings())
        return sm.roc(cohort, {"m": score}, 1826, n_resamples=10, rng=1).table()

    pd.testing.assert_frame_equal(table(pbc.data[::-1], loaded), table(pbc.data, model))
    model.fit(sm.Cohort(pbc.data[::2], **pbc.settings())).save(tmp_path / "model.json")
    other = table(pbc.data[1::2], sm.load_model(tmp_path / "model.json"))
    assert set(other["validation"]) == {"fixed"}


@pytest.mark.parametrize("version", [1, 2])
def test_layout_is_free_but_one_changed_digit_is_not(version, tmp_path):
    document, path = stored(f"format_{version}/cox.json"), tmp_path / "model.json"
    text = json.dumps(document, indent=4, sort_keys=True).replace(".0,", ",")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert str(sm.load_model(path)) == str(sm.load_model(FIXTURES / f"format_{version}/cox.json"))
    values = document["estimates"] if version == 2 else document["fit"]["coefficients"]
    values["values"][0] += 1e-12
    path.write_text(json.dumps(document))
    with pytest.raises(sm.InputError, match="edited: it does not match its checksum"):
        sm.load_model(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "cannot be read as JSON"),
        (b"\x80\x04cos\nsystem\n.", "cannot be read as JSON"),
        ((FOLDER / "cox.json").read_bytes()[:900], "cannot be read as JSON"),
        (b"[" * 200_000, "cannot be read as JSON"),
        (b"[1]", "JSON of another kind"),
        (b'{"format": "survmark model", "format_version": 3}', "newer survmark"),
    ],
    ids=["empty", "pickle", "cut short", "deep", "other", "newer"],
)
def test_other_files_are_refused(content, message, tmp_path):
    (tmp_path / "model.json").write_bytes(content)
    with pytest.raises(sm.InputError, match=message):
        sm.load_model(tmp_path / "model.json")


def test_missing_and_huge_files_are_refused(tmp_path):
    with pytest.raises(sm.InputError, match="Cannot read"):
        sm.load_model(tmp_path / "model.json")
    with (tmp_path / "model.json").open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(sm.InputError, match="at most 256 MiB"):
        sm.load_model(tmp_path / "model.json")


def test_more_markers_than_a_panel_may_have_are_refused(tmp_path):
    document = stored("format_2/cox.json")
    document["design"]["markers"] = ["x"] * 50_001
    with pytest.raises(sm.InputError, match="its markers and the rest"):
        load_edited(tmp_path / "model.json", document)


def test_a_formula_in_a_file_is_never_run(tmp_path):
    document = stored("format_2/cox.json")
    document["design"]["formula"] = f"I(open({str(tmp_path / 'ran')!r}, 'w'))"
    with pytest.raises(sm.InputError, match="refused"):
        load_edited(tmp_path / "model.json", document)
    assert not (tmp_path / "ran").exists()


def places(value):
    """Containers with their keys; of a long list, only the ends."""
    keys = list(value) if isinstance(value, dict) else sorted({0, len(value) - 1})
    for key in keys if value else ():
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("name", [name for name in EXPECTED if "pbc" not in name])
def test_nonsense_with_a_valid_checksum_is_refused_or_harmless(name, tmp_path):
    rng, refused = random.Random(name), 0
    for _ in range(TRIALS):
        document = stored(name)
        (holder, key), (other, other_key) = rng.sample(list(places(document)), 2)
        holder[key] = copy.deepcopy(rng.choice([rng.choice(NONSENSE)] * 2 + [other[other_key]]))
        if rng.random() < 0.1:
            del holder[key]
        try:
            loaded = load_edited(tmp_path / "model.json", document)
            risks = loaded.risk(*EXPECTED[name][:2])
            assert "M" in str(loaded)
            assert not ((risks < 0) | (risks > 1)).any()
        except sm.InputError:
            refused += 1
    assert refused > TRIALS / 4


@pytest.mark.parametrize(
    ("name", "block", "change"),
    [
        ("cox", "provenance", {"doi": "\ud800"}),
        ("fine_gray", "fitting", {"method": "AFT", "settings": {}}),
        ("aft", "fitting", {"method": "Cox", "settings": {}}),
        ("aft", "estimates", {"terms": ["a", "b"], "values": [1, 1], "covariance": None}),
        ("cox", "cohort", {"characteristics": {"age": {"n": 9}}}),
        ("cox", "cohort", {"characteristics": {"age": {"n": 9, "counts": {"old": 9}}}}),
    ],
)
def test_blocks_that_would_fail_later_are_refused(name, block, change, tmp_path):
    document = stored(f"format_2/{name}.json")
    document[block] |= change
    with pytest.raises(sm.InputError, match=r"cannot be read as JSON|do not agree"):
        load_edited(tmp_path / "model.json", document)


def test_a_count_of_events_takes_no_memory(tmp_path):
    document = stored("format_2/cox_exact.json")
    document["cohort"]["event_counts"][0]["events"][0] = 2**40
    assert "hazard ratio" in str(load_edited(tmp_path / "model.json", document))


def test_a_coefficient_with_no_variance_has_no_test(tmp_path):
    document = stored("format_2/cox.json")
    document["estimates"]["covariance"][0][0] = 0.0
    assert np.isnan(load_edited(tmp_path / "model.json", document).anova()["p_value"][0])
