import numpy as np
import pandas as pd
import pytest
from support import cohort_of, pick, random_columns

import survmark as sm

METHODS = ["rank", "cox"]
DYNAMIC = {"definition": "incident/dynamic"}
STATIC = {"definition": "incident/static", "static_time": 2.5}
each_method = pytest.mark.parametrize("method", METHODS)
each_definition = pytest.mark.parametrize("kind", [DYNAMIC, STATIC], ids=["dynamic", "static"])


def estimates(frame, score="x", horizons=(0.5, 1, 2), **keywords):
    result = sm.roc(cohort_of(**frame), score, horizons, inference="none", **keywords)
    return result.table()["estimate"].to_numpy()


@each_method
@each_definition
def test_row_order_and_units_do_not_matter(method, kind):
    frame = random_columns(1, competing=True)
    changed = frame.sample(frac=1, random_state=0)
    changed["x"] = -1e6 * changed["x"] if method == "cox" else np.exp(-changed["x"])
    actual = estimates(changed, sm.Marker("x", "lower"), method=method, **kind)
    assert actual == pytest.approx(estimates(frame, method=method, **kind))


@each_definition
def test_weights_act_as_repeated_rows(kind):
    frame = random_columns(2, competing=True)
    times = np.random.default_rng(0).integers(1, 4, len(frame))
    expected = estimates(frame.loc[frame.index.repeat(times)], span=0.2, **kind)
    assert estimates(frame.assign(w=7.0 * times), span=0.2, **kind) == pytest.approx(expected)


@each_method
@each_definition
@pytest.mark.parametrize("controls", ["non-cases", "event-free"])
def test_the_integral_is_the_weighted_mean_over_event_times(method, kind, controls):
    frame = random_columns(3, competing=True)
    times, free, cases, weights = np.unique(frame["time"][frame["time"] <= 2]), 1.0, 0.0, []
    for time in times:
        at_risk, now = (frame["time"] >= time).sum(), frame["event"][frame["time"] == time]
        step = free * (now == 1).sum() / at_risk
        free, cases = free * (1 - (now > 0).sum() / at_risk), cases + step
        weights.append(step * (free if controls == "event-free" else 1 - cases))
    span = 1e-4 if method == "rank" else None
    *areas, integral = estimates(
        frame, "x", times, method=method, span=span, controls=controls, **kind
    )
    assert integral == pytest.approx(np.average(areas, weights=weights))


def test_the_integral_of_rank_is_unos_concordance():
    frame = random_columns(4)
    uno = pick(sm.concordance(cohort_of(**frame), "x", 2, inference="none"), "c_uno")
    assert estimates(frame, **DYNAMIC)[-1] == pytest.approx(uno.item())


@each_method
@each_definition
@pytest.mark.parametrize("span", [1e-4, None])
def test_curves_enclose_the_auc(method, kind, span):
    cohort = cohort_of(**random_columns(5, 600, competing=True))
    span = span if method == "rank" else None
    result = sm.roc(cohort, "x", 1, method=method, span=span, inference="none", **kind)
    x, y = result.curves()[["specificity", "sensitivity"]].to_numpy().T
    mixes_controls = method == "rank" and kind is DYNAMIC and span is None
    area = np.diff(x) @ (y[1:] + y[:-1]) / 2
    assert area == pytest.approx(pick(result, "auc").item(), abs=0.003 if mixes_controls else 1e-9)


@each_method
def test_a_constant_marker_gives_a_half(method):
    assert estimates(random_columns(6).assign(x=3.0), method=method, **DYNAMIC) == pytest.approx(
        0.5
    )


@each_method
def test_a_perfect_marker_ranks_near_one(method):
    frame = random_columns(6, tied=False)
    assert (estimates(frame.assign(x=-frame["time"]), method=method, **DYNAMIC) > 0.98).all()


@each_method
def test_every_option_works_and_blocks_change_nothing(method):
    frame = random_columns(7, 300, competing=True)
    cohort = cohort_of(**frame, sex=np.arange(300) % 2, w=1.0 + np.arange(300) % 3)
    scores = {"marker": "x", "model": sm.Cox("x + z")}
    settings = DYNAMIC | {
        "validation": ["apparent", "optimism", "cv", "jackknife"], "folds": 3, "repeats": 1,
        "by": "sex", "youden": True, "bands": True, "n_resamples": 6, "rng": 1, "method": method,
    }  # fmt: skip
    one, other = (
        sm.roc(cohort, scores, [1, 2], block_size=size, n_jobs=jobs, **settings).table()
        for size, jobs in ((1, 1), (4, 2))
    )
    pd.testing.assert_frame_equal(one, other, check_exact=True)
    areas = one[one["measure"].str.endswith("auc")]
    assert areas[["estimate", "lower", "upper"]].notna().all(axis=None)
    assert {"delta_integrated_auc", "sensitivity", "cutoff"} < set(one["measure"])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"definition": "incident/static"}, "static_time is None"),
        (STATIC | {"static_time": 99}, "static_time .* past the end"),
        (STATIC | {"static_time": "soon"}, "static_time is 'soon'"),
        (DYNAMIC | {"static_time": 2}, "applies only"),
        (DYNAMIC | {"method": "nne"}, "'rank', 'cox'"),
        ({"method": "rank"}, "'conditional'"),
        (DYNAMIC | {"method": "cox", "span": 0.1}, "no window"),
        (DYNAMIC | {"span": 10}, "percent"),
        (DYNAMIC | {"censoring": "z"}, "ipcw"),
        (DYNAMIC | {"inference": "influence"}, "bootstrap"),
    ],
)
def test_refusals(keywords, message):
    with pytest.raises(sm.InputError, match=message):
        sm.roc(cohort_of(**random_columns(8)), "x", 1, **keywords)
