"""Diagnostics find planted faults, and their remedies run and mend them."""

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from support import cohort_of, random_columns

import survmark as sm
from survmark.data.formulas.tokens import unquote
from survmark.data.sample import Sample
from survmark.models.nested import nested_tests


@pytest.mark.parametrize(
    ("kind", "term"),
    [("non-linearity", "x"), ("interaction", "x:z"), ("proportional hazards", "z")],
)
def test_a_planted_fault_is_found(kind, term):
    rng = np.random.default_rng(4)
    x, z = rng.normal(size=(2, 800))
    time = {
        "non-linearity": rng.exponential(np.exp(-0.5 * x * x)),
        "interaction": rng.exponential(np.exp(-0.5 * x * z)),
        "proportional hazards": rng.weibull(np.exp(0.3 * z)),
    }[kind]
    result = sm.diagnose(sm.Cox("x + z"), cohort_of(time, [1] * 800, x=x, z=z))
    worst = result.table().query("term != 'GLOBAL'").nsmallest(1, "p_value").iloc[0]
    assert (worst["kind"], worst["term"]) == (kind, term)
    assert worst["p_adjusted"] < 1e-6
    assert worst["remedy"] in repr(result)


@pytest.mark.parametrize("weights", [None, "age"])
def test_each_remedy_runs_and_is_the_model_that_was_tested(weights):
    data = sm.load_dataset("pbc").rename(columns={"bili": "bili (mg/dl)"})
    cohort = sm.Cohort(data, time="time", event="status", event_values=[1, 2], weights=weights)
    formula = "scale(age) * sex + log2(`bili (mg/dl)`) + rcs(albumin, 3) + protime^2"
    model = sm.Cox(formula, ties="breslow", strata="edema")
    sample = Sample.select(cohort, model.columns)
    table = sm.diagnose(model, cohort).table()
    assert table["kind"].nunique() == 3
    for row in table.itertuples():
        remedy = eval(row.remedy)
        if row.kind == "proportional hazards":
            assert row.term == "GLOBAL" or [*map(unquote, remedy.time_varying)] == [row.term]
        elif (row.kind, row.term) != ("non-linearity", "scale(age)"):  # that one curves by sex too
            tests = nested_tests(model.prepare(sample), remedy.prepare(sample))
            test = tests[0 if row.test == "likelihood ratio" else -1]
            assert row.df == test.df
            if weights is None:  # with them, the test is a score test
                assert row.statistic == pytest.approx(test.statistic, abs=1e-4)
        else:
            assert len(remedy.fit(cohort).table()) == 11


def test_collinear_or_separating_side_models_are_noted():
    data = random_columns(2, 200)
    data["a"], data["b"] = np.arange(200) % 4 == 0, np.arange(200) % 4 == 1  # never both
    data["c"] = (np.arange(200) % 3 == 0) & ~(data["a"] & (data["event"] == 1))
    result = sm.diagnose(sm.Cox("x + a + b + c"), cohort_of(**data))
    statistic = result.table().set_index(["term", "test"])["statistic"].sort_index()
    assert statistic["a:b"].isna().all()
    assert statistic["a:c"].isna().tolist() == [True, False]  # Wald, then likelihood ratio
    assert "could not be made" in repr(result)


def test_many_terms_cap_the_pairs():
    rng = np.random.default_rng(0)
    markers = {f"m{j}": rng.normal(size=300) for j in range(20)}
    cohort = cohort_of(rng.exponential(size=300), [1] * 300, **markers)
    result = sm.diagnose(sm.Cox(" + ".join(markers)), cohort)
    assert "Of 190 possible tests of interaction, 100 were run" in result.checks.notes[0]


def test_plots_show_subjects_but_the_saved_page_does_not(pbc, pbc_models, tmp_path):
    result = sm.diagnose(pbc_models["full"].fit(pbc))
    ax = result.plot(Figure().subplots(), kind="martingale", term="log2(bili)")
    assert max(len(line.get_xdata()) for line in ax.lines) == 418
    figure = result.plot().figure
    assert sum(ax.get_visible() for ax in figure.axes) == 3 + 4
    pyplot.close(figure)
    assert len(result.points("schoenfeld")) == 4 * 186
    plot = result._report().blocks[-1]
    axes = Figure().subplots(*plot.grid, squeeze=False)
    plot.draw(axes)
    curve = max((line.get_xdata() for line in axes[0, 0].lines), key=len)
    assert np.ptp(np.diff(curve)) < 1e-9  # an even grid
    assert len(curve) <= 102
    assert min(trend.bins["n"].min() for trend in result.checks.trends["schoenfeld"]) >= 5
    result.save(tmp_path)
    assert "Martingale residuals" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_refusals(pbc):
    with pytest.raises(sm.InputError, match="must be a Cox model"):
        sm.diagnose(sm.FineGray("age"), pbc)
    with pytest.raises(sm.InputError, match="give the cohort"):
        sm.diagnose(sm.Cox("age"))
    with pytest.raises(sm.InputError, match="term is 'sex'"):
        sm.diagnose(sm.Cox("age"), pbc).plot(term="sex")
