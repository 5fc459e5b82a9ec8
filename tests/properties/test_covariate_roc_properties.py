import numpy as np
import pandas as pd
import pytest
from support import cohort_of, pick, random_columns

import survmark as sm
from survmark.inference.pointwise import PointwiseBands

each_model = pytest.mark.parametrize("model", ["transformation", "cox"])
FRAME = random_columns(1, 400).assign(sex=["f", "m"] * 200)


def run(frame=FRAME, marker="x", horizons=(1, 2), **keywords):
    settings = {"covariates": "sex + z", "definition": ["cumulative/dynamic", "incident/dynamic"]}
    settings |= {"n_resamples": 12, "rng": 1} | keywords
    return sm.covariate_roc(cohort_of(**frame), marker, horizons, **settings)


def numbers(result):
    return result.table()[["estimate", "se"]].to_numpy()


@each_model
def test_blocks_threads_and_row_order_change_no_bit(model):
    markers = {"x": "x", "other": "log(x + 9)"}
    one = run(marker=markers, model=model, block_size=1, n_jobs=1)
    other = run(FRAME.sample(frac=1, random_state=0), markers, model=model, block_size=5, n_jobs=2)
    for part in ("table", "curves", "adjusted_curves", "coefficients"):
        pd.testing.assert_frame_equal(
            getattr(one, part)(), getattr(other, part)(), check_exact=True
        )


@each_model
def test_the_scale_of_time_does_not_matter(model):
    warped = run(FRAME.assign(time=FRAME["time"] ** 3), horizons=(1, 8), model=model)
    assert np.array_equal(numbers(warped), numbers(run(model=model)))


@each_model
def test_units_and_direction_do_not_matter(model):
    plain = run(model=model, inference="none")
    changed = FRAME.assign(x=5e4 - 1e4 * FRAME["x"], z=1e-6 * FRAME["z"])
    flipped = run(changed, sm.Marker("x", "lower"), model=model, inference="none")
    assert numbers(flipped)[:, 0] == pytest.approx(numbers(plain)[:, 0], abs=1e-5)
    cutoffs = 5e4 - 1e4 * plain.curves()["cutoff"].to_numpy()
    assert flipped.curves()["cutoff"].to_numpy() == pytest.approx(cutoffs, rel=1e-4)


@each_model
def test_only_the_markers_ranks_count(model):
    skewed = run(FRAME.assign(x=np.exp(3 * FRAME["x"])), model=model)
    assert np.array_equal(numbers(skewed), numbers(run(model=model)))


def test_cutoffs_of_a_transformed_marker_are_in_its_own_units():
    plain = run().curves()["cutoff"].to_numpy()
    logged = run(FRAME.assign(raw=2.0 ** FRAME["x"] - 1), "log2(raw + 1)").curves()["cutoff"]
    expected = np.where(np.isfinite(plain), 2.0**plain - 1, plain)
    assert logged.to_numpy() == pytest.approx(expected, abs=1e-5)


@pytest.mark.filterwarnings("ignore:The event-time model does not fit")
@pytest.mark.parametrize(("model", "tolerance"), [("transformation", 0.015), ("cox", 0.002)])
def test_weights_act_like_repeated_rows(model, tolerance):
    # Not exactly: bandwidths and Efron's correction follow the number of rows.
    frame = random_columns(2, 3000, tied=False).assign(sex=["f", "m"] * 1500)
    times = np.where((frame["time"] < 1) == (frame["x"] > 0), 3, 1)
    settings = {"model": model, "inference": "none", "covariates": "sex", "at": {"sex": "f"}}
    weighted, repeated, ignored = (
        numbers(run(data, **settings))[:, 0]
        for data in (frame.assign(w=10.0 * times), frame.loc[frame.index.repeat(times)], frame)
    )
    assert weighted == pytest.approx(repeated, abs=tolerance)
    assert np.abs(weighted - ignored).max() > 0.05


@each_model
def test_curves_rise_within_their_bands_and_enclose_the_auc(model):
    result = run(model=model)
    for curves, measure in ((result.curves(), "auc"), (result.adjusted_curves(), "adjusted_auc")):
        x, y, lower, upper = (
            curves[name].to_numpy().reshape(-1, curves["specificity"].nunique())
            for name in ("specificity", "sensitivity", "lower", "upper")
        )
        assert (np.diff(y) <= 1e-12).all()
        assert ((lower <= y + 1e-12) & (y <= upper + 1e-12)).all()
        areas = (np.diff(x) * (y[:, 1:] + y[:, :-1]) / 2).sum(axis=1)
        assert areas == pytest.approx(pick(result, measure), abs=5e-4)
    assert result.auc_over_time([1, 2])["estimate"].tolist() == pick(result, "auc").tolist()


def test_bands_are_wald_limits_on_the_arcsine_scale():
    draws = np.random.default_rng(0).uniform(0.5, 0.7, (50, 2))
    bands = PointwiseBands(np.full((1, 2), 0.6))
    for block in (draws[:20], np.full((1, 2), np.nan), draws[20:]):
        bands.add(0, bands.summary(0, block))
    margin = 1.959964 * np.arcsin(np.sqrt(draws)).std(axis=0, ddof=1)
    expected = np.sin(np.arcsin(np.sqrt(0.6)) + margin) ** 2
    assert bands.limits(0.95)[1][0] == pytest.approx(expected, abs=1e-6)
