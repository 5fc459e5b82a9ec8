"""Saving, loading, and files that have been damaged."""

import copy
import json
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import FIXTURES, cohort_of, random_columns, stored

import survmark as sm
from survmark.models import saving

FOLDER = FIXTURES / "format_1"
EXPECTED = stored("format_1/predictions.json")
FORMULA = "scale(age) + rcs(log2(bili), 4) + sex + cut(albumin, [3, 3.5])"
TRIALS = 60
NONSENSE = [None, True, -1, 0, 7, 10**30, 1e99, -1e99, 1e-300, float("nan"), "", "x", "CoxFit", []]
NONSENSE += [[0], [[]], {}, "__import__('os')", {"shape": [0], "values": []}, "Estimator", "AFT"]


def load_edited(path, document):
    """Load it with a checksum that fits."""
    path.write_text(json.dumps(document | {"checksum": saving.checksum(document)}))
    return sm.load_model(path)


@pytest.mark.filterwarnings("ignore:The additive hazards model gives")
@pytest.mark.parametrize("name", EXPECTED["risks"])
def test_files_of_format_1_still_predict_the_same(name, tmp_path):
    loaded = sm.load_model(FOLDER / f"{name}.json")
    risks = loaded.risk(EXPECTED["patients"], EXPECTED["horizons"])
    assert_allclose(risks, EXPECTED["risks"][name], rtol=1e-9)
    loaded.save(tmp_path / "again.json")
    assert str(sm.load_model(tmp_path / "again.json")) == str(loaded)


def test_a_new_process_predicts_the_same_bits(pbc, tmp_path):
    fitted = sm.Cox(FORMULA).fit(pbc)
    fitted.save(tmp_path / "model.json")
    code = (
        "import numpy, survmark as sm; model = sm.load_model('model.json');"
        "numpy.save('risks', model.risk(sm.load_dataset('pbc')[:7], [400, 1826]))"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert_array_equal(np.load(tmp_path / "risks.npy"), fitted.risk(pbc, [400, 1826])[:7])


@pytest.mark.parametrize("model", [sm.AutoCox("age + bili + chol"), sm.AFT("age + chol")], ids=str)
def test_a_loaded_model_is_refitted_on_its_own_cohort_only(model, pbc, tmp_path):
    model.fit(pbc).save(tmp_path / "model.json")
    loaded = sm.load_model(tmp_path / "model.json")

    def table(data, score):
        cohort = sm.Cohort(data, **pbc.settings())
        return sm.roc(cohort, {"m": score}, 1826, n_resamples=10, rng=1).table()

    pd.testing.assert_frame_equal(table(pbc.data[::-1], loaded), table(pbc.data, model))
    assert set(table(pbc.data[1:], loaded)["validation"]) == {"fixed"}


def test_layout_is_free_but_one_changed_digit_is_not(tmp_path):
    document, path = stored("format_1/cox.json"), tmp_path / "model.json"
    text = json.dumps(document, indent=4, sort_keys=True).replace(".0,", ",")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert sm.load_model(path).name == document["model"]["formula"]
    document["fit"]["coefficients"]["values"][0] += 1e-12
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
        (b'{"format": "survmark model", "format_version": 2}', "newer survmark"),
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
        file.truncate(saving.MAX_BYTES + 1)
    with pytest.raises(sm.InputError, match="at most 256 MiB"):
        sm.load_model(tmp_path / "model.json")


def test_a_formula_in_a_file_is_never_run(tmp_path):
    document = stored("format_1/cox.json")
    document["encoding"]["design"]["formula"] = f"I(open({str(tmp_path / 'ran')!r}, 'w'))"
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
@pytest.mark.parametrize("name", EXPECTED["risks"])
def test_nonsense_with_a_valid_checksum_is_refused_or_harmless(name, tmp_path):
    rng, refused = random.Random(name), 0
    for _ in range(TRIALS):
        document = stored(f"format_1/{name}.json")
        (holder, key), (other, other_key) = rng.sample(list(places(document)), 2)
        holder[key] = copy.deepcopy(rng.choice([rng.choice(NONSENSE)] * 2 + [other[other_key]]))
        if rng.random() < 0.1:
            del holder[key]
        try:
            loaded = load_edited(tmp_path / "model.json", document)
            risks = loaded.risk(EXPECTED["patients"], EXPECTED["horizons"])
            assert "M" in str(loaded)
            assert not ((risks < 0) | (risks > 1)).any()
        except sm.InputError:
            refused += 1
    assert refused > TRIALS / 2


@pytest.mark.parametrize(
    "model",
    [
        sm.AdditiveHazards("x + z"),
        sm.AdditiveHazards("x + z", time_varying="z"),
        sm.AFT("x + z"),
        sm.AutoCox("x + z"),
        sm.Cox("x + z", time_varying={"x": "log"}),
        sm.FineGray("x + z"),
        sm.ProportionalOdds("x + z"),
    ],
    ids=str,
)
def test_a_file_has_no_covariate_and_no_time_of_censoring_but_the_last(model, tmp_path):
    data = random_columns(1, tied=False)
    model.fit(cohort_of(**data)).save(tmp_path / "model.json")
    numbers = []
    json.loads((tmp_path / "model.json").read_text(), parse_float=numbers.append)
    censored = data.query("event == 0 and time < time.max()")["time"]
    private = np.r_[censored, data["x"], data["z"]]
    assert not np.isin(private, np.array(numbers, float)).any()
