import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import cohort_of, pick, random_columns

import survmark as sm

NUMBERS = ["estimate", "se", "lower", "upper"]
LABS = ["bili", "copper", "albumin", "chol"]  # two of them have gaps


def with_noise(seed, n, n_markers, transform=lambda values: values):
    noise = transform(np.random.default_rng([seed, 1]).normal(size=(n, n_markers)))
    markers = pd.DataFrame(noise * 1.0).add_prefix("m")
    data = pd.concat([random_columns(seed, n, tied=False), markers], axis=1)
    return sm.Cohort(data, time="time", event="event"), list(markers)


@pytest.mark.filterwarnings("ignore:The AUC of")
@pytest.mark.parametrize(
    "options",
    [
        {"inference": "none"},
        {"inference": "none", "method": "nne"},
        {"inference": "none", "method": "completed"},
        {"inference": "influence", "method": "ipcw"},
        {"n_resamples": 30, "rng": 4},
    ],
)
def test_each_marker_gets_what_roc_gives_on_its_own_rows(pbc, options):
    table = sm.screen(pbc, LABS, [3000, 1100], **options).table()
    for name in LABS:
        rows = table[table["score"] == name]
        alone = sm.roc(pbc, name, [3000, 1100], **{"method": "conditional"} | options).table()
        assert_allclose(rows[NUMBERS], alone[NUMBERS], atol=1e-7)
        assert (rows["n"] == pbc.data[name].notna().sum()).all()
    assert list(table["score"][4:]) == ["bili", "copper", "albumin", "chol"]  # albumin is under 0.5


def test_added_value_is_the_gain_in_auc_with_the_likelihood_ratio_test(pbc):
    options = {"n_resamples": 20, "rng": 1, "validation": "optimism"}
    result = sm.screen(pbc, LABS[:2], 1826, adjust_for="age + edema", **options)
    models = {"old": sm.Cox("age + edema"), "new": sm.Cox("age + edema + copper")}
    study = sm.evaluate(pbc, models, 1826, method="conditional", **options)
    for column in NUMBERS:
        expected = pick(study, "delta_auc", column, validation="optimism")
        assert_allclose(pick(result, "delta_auc", column, score="copper"), expected)
    p_value = pick(result, "delta_auc", "p_value", score="copper")
    assert_allclose(p_value, pick(study, "likelihood_ratio", "p_value"))


def test_q_values_by_hand(pbc):
    table = sm.screen(pbc, ["age", "chol", "trt"], 1826, n_resamples=50, rng=0).table()
    p, q = table.sort_values("p_value")[["p_value", "q_value"]].to_numpy().T
    assert_allclose(q, [min(3 * p[0], 1.5 * p[1], p[2]), min(1.5 * p[1], p[2]), p[2]])


def test_blocks_and_threads_change_nothing():
    cohort, markers = with_noise(0, 100, 30)
    one, other = (
        sm.screen(cohort, markers, 1, n_resamples=10, rng=0, n_jobs=n, block_size=size).table()
        for n, size in [(1, 30), (2, 4)]
    )
    assert one.equals(other)


def test_a_marker_that_cannot_be_assessed_does_not_stop_the_rest():
    data = random_columns(1).assign(flat=1.0, empty=np.nan)
    for adjust_for, lost in [(None, {"empty"}), ("z", {"empty", "flat"})]:
        with pytest.warns(sm.SurvmarkWarning, match=f"{len(lost)} of 3 markers"):
            result = sm.screen(
                cohort_of(**data),
                ["flat", "empty", "x"],
                1,
                adjust_for=adjust_for,
                n_resamples=50,
                rng=0,
            )
        table = result.table()
        assert set(table["score"][table["problem"] != ""]) == lost
        assert list(table["score"][table["discovery"]]) == ["x"]
        assert "x ranks first" in str(result)


@pytest.mark.parametrize(
    ("markers", "options", "message"),
    [
        (["x", "bad"], {}, "five"),
        (["x", "x"], {}, "twice"),
        (["time"], {}, "outcome"),
        (["xx"], {}, "'x'"),
        ([], {}, "one or more"),
        (["x"], {"inference": "influence"}, "ipcw"),
        (["x"], {"by": "z"}, "by"),
        (["x"], {"fdr": 5}, "percent"),
    ],
)
def test_refusals(markers, options, message):
    cohort = cohort_of(**random_columns(2).assign(bad=["five", *map(str, range(149))]))
    with pytest.raises(sm.InputError, match=message):
        sm.screen(cohort, markers, 1, **options)


@pytest.mark.parametrize(
    ("n_markers", "transform", "options"),
    [
        (500, np.exp, {"method": "ipcw", "inference": "influence"}),
        (500, lambda values: values > 1.7, {"method": "ipcw", "inference": "influence"}),
        (12, np.exp, {"n_resamples": 100, "rng": 0}),
        (8, np.positive, {"adjust_for": "x + z", "inference": "none"}),
    ],
    ids=["skewed", "rare", "default", "adjusted"],
)
def test_noise_keeps_the_false_discovery_rate(n_markers, transform, options):
    """With nothing to find, the rate is the share of screens that find anything."""
    screens = (
        sm.screen(*with_noise(s, 200, n_markers, transform), 0.5, **options) for s in range(80)
    )
    assert sum(result.table()["discovery"].any() for result in screens) <= 8  # 5%, and its error
