"""`Cohort(cluster=)`. A table with every row twice, clustered by patient, says nothing new."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import pick, random_columns

import survmark as sm
from survmark.data.clusters import Clusters
from survmark.data.resampling import Resampling
from survmark.data.sample import Sample

ONCE = random_columns(4, 200, tied=False).assign(id=np.arange(200), site=np.arange(200) % 6)
TWICE = pd.concat([ONCE.assign(eye="left"), ONCE.assign(eye="right")], ignore_index=True)
MODELS = {"old": sm.Cox("z", ties="breslow"), "new": sm.Cox("z + x", ties="breslow")}
QUICK = {"n_resamples": 20, "rng": 1, "n_jobs": 1}


def clustered(data, cluster="id", **settings):
    return sm.Cohort(data, time="time", event="event", event_values=1, cluster=cluster, **settings)


def test_the_sandwich_by_hand():
    clusters = Clusters(np.array([0, 1, 0, 1, 2, 2]))
    influence = np.array([[1.0, 2, 3, -4, -1, -1]])
    within, between = np.array([[[1.0, 1, -1, -1, 1, -1]], [[1, -1, 1, -1, 0, 0]]])
    assert_allclose(clusters.influence(influence, within), np.sqrt(3 / 2) * np.array([[4, -2, -2]]))
    leverage = np.array([0.75, 0.75, 1 / 3])  # the first two are 1/3 + 1/2, and capped
    expected = np.sqrt(2 / 3) * np.array([[4, -2, -2]]) / (1 - leverage)
    assert_allclose(clusters.influence(influence, between), expected)


def test_a_cluster_is_drawn_and_folded_whole():
    resampling = Resampling(sample := Sample.select(clustered(ONCE, "site")), 1)
    splits = resampling.folds(3, 0), resampling.groups(50), resampling.groups_by(60)
    for values in (*resampling.bootstrap(range(3)), *(split.set_of for split in splits)):
        assert pd.Series(values).groupby(sample.cluster).nunique().tolist() == [1] * 6
    assert_array_equal(np.unique(sample.take(np.arange(3)).cluster)[0], 0)


@pytest.mark.parametrize(
    "model",
    [
        MODELS["new"], sm.Cox("z + x", ties="breslow", strata="site"), sm.AFT("z + x"),
        sm.Cox("z + x", ties="breslow", time_varying={"x": [1]}), sm.FineGray("z + x"),
        sm.AdditiveHazards("z + x"), sm.ProportionalOdds("z + x"),
    ],
)  # fmt: skip
def test_copies_add_nothing_to_any_model(model):
    once, twice = (model.fit(clustered(data)).table() for data in (ONCE, TWICE))
    assert_allclose(twice["se"], once["se"], rtol=0.03)


@pytest.mark.parametrize(
    "analysis",
    [
        lambda c: sm.roc(c, MODELS, 1, method="ipcw", validation="optimism", **QUICK),
        lambda c: sm.brier(c, MODELS, 1, method="ipcw", validation="cv", folds=3, **QUICK),
        lambda c: sm.roc(c, "x", [1, 2], method="ipcw", inference="influence", bands=True),
        lambda c: sm.roc(c, "x", 1, method="ipcw", interval="percentile", **QUICK),
        lambda c: sm.screen(c, ["x", "z"], 1, method="ipcw", inference="influence"),
        lambda c: sm.covariate_roc(c, "x", 1, covariates="z", model="cox", **QUICK),
    ],
)
def test_copies_add_nothing_to_any_interval(analysis):
    once, twice = (analysis(clustered(data)).table() for data in (ONCE, TWICE))
    assert_allclose(twice["se"], once["se"], rtol=0.05)


def test_copies_add_nothing_to_any_test():
    def statistics(cohort):
        study = sm.evaluate(cohort, MODELS, 1, inference="none")
        assert "cluster-robust Wald test" in " ".join(str(study).split())
        screen = sm.screen(cohort, "x", 1, adjust_for=MODELS["old"], inference="none").table()
        checks = sm.diagnose(MODELS["new"], cohort).table()
        return [*pick(study, "wald"), *np.log(screen["p_value"]), *checks["statistic"]]

    assert_allclose(statistics(clustered(TWICE)), statistics(clustered(ONCE)), rtol=0.25)


def test_competing_causes_are_tested_together():
    data = random_columns(2, 500, competing=True, tied=False).assign(id=np.arange(500))
    study = sm.evaluate(clustered(data, competing_values=2), MODELS, 1, inference="none")
    joint, *each = pick(study, "wald")
    assert joint == pytest.approx(sum(each), rel=0.2)
    assert joint != pytest.approx(sum(each))


def test_more_terms_than_the_clusters_can_bear_are_still_tested():
    scores = [sm.Cox("z"), sm.Cox("z + rcs(x, 4)")]
    study = sm.evaluate(clustered(ONCE, "site"), scores, 1, inference="none")
    assert pick(study, "likelihood_ratio", "p_value", method="Rao-Scott") < 0.01
    assert np.isnan(pick(study, "wald", "p_value"))


def test_few_clusters_get_the_factor_and_t():
    result = sm.brier(clustered(ONCE, "site"), sm.Risk("new"), 1, **QUICK)
    values = result.resamples().query("measure == 'brier'")["estimate"]
    estimate, se, upper = (pick(result, "brier", c) for c in ("estimate", "se", "upper"))
    assert se == pytest.approx(values.std() * np.sqrt(6 / 5))
    assert upper == pytest.approx(estimate + 2.570582 * se)


def test_with_fewer_clusters_than_folds_each_is_a_fold():
    cohort, how = clustered(ONCE, "site"), {"validation": "cv", "inference": "none"}
    assert sm.roc(cohort, MODELS["new"], 1, **how).resamples()["held_out"].nunique() == 6
    for folds in (7, 10):
        with pytest.raises(sm.InputError, match="each needs a whole cluster and 'site' has 6"):
            sm.roc(cohort, MODELS, 1, folds=folds, **how)


def test_a_subgroup_of_few_clusters_gets_no_interval():
    result = sm.roc(clustered(ONCE, "site"), "x", 1, by="site", **QUICK)
    assert np.isnan(pick(result, "auc", "lower")).tolist() == [False, *[True] * 6]
    assert "under 5 clusters" in result.notes[0]


@pytest.mark.parametrize("cluster", ["site", "id"])
def test_imputation_knows_the_clusters(cluster):
    shift = 3 * np.random.default_rng(0).normal(size=200)[TWICE[cluster]]
    data = TWICE.assign(x=TWICE["x"] + shift, id=TWICE["id"] if cluster == "id" else range(400))
    gaps = (data.index < 200) & (data.index % 3 == 0) | (data.index < 30)
    cohort = clustered(data.assign(x=data["x"].mask(gaps)), cluster)
    result = sm.roc(cohort, MODELS, 1, impute=sm.Impute(2), inference="none", rng=1)
    values = result.imputed_values()
    assert np.corrcoef(values["value"], data["x"][values["row"]])[0, 1] > 0.4
    assert result.models["new"].table()["df"].max() < data[cluster].nunique()


def test_a_repeated_patient_is_right_only_as_the_cluster():
    assert "200 clusters of 'id'" in repr(clustered(TWICE.assign(patient_id=TWICE["id"] + 7)))
    for cluster in (None, "site"):
        with pytest.raises(sm.InputError, match="give cluster='id'"):
            clustered(TWICE, cluster)


def test_spellings_gaps_and_row_order():
    names = np.array(["north", "south", "east", "west", "middle", "coast"])[ONCE["site"]]
    plain = ONCE.assign(site=names)
    untidy = plain.assign(
        site=[name.upper() + " " if k % 7 == 0 else name for k, name in enumerate(names)]
    )
    untidy = pd.concat([untidy, plain[:1].assign(site="", id=-5)]).sample(frac=1, random_state=0)
    first, again = (sm.roc(clustered(data, "site"), "x", 1, **QUICK) for data in (plain, untidy))
    pd.testing.assert_frame_equal(again.table(), first.table())
    assert "cluster='site'" in again.call


@pytest.mark.parametrize("model", [sm.Cox("x", strata="site"), sm.Cox("x + C(site)")])
def test_a_model_of_the_clusters_is_fitted_but_not_validated(model):
    cohort = clustered(ONCE, "site")
    assert (model.fit(cohort).table()["se"] > 0.03).all()
    with pytest.raises(sm.InputError, match="rests on too few of them"):
        sm.evaluate(cohort, model, 1)


def test_refusals():
    with pytest.raises(sm.InputError, match="'site', which has only 4 different values"):
        MODELS["new"].fit(clustered(ONCE.assign(site=ONCE["site"] % 4), "site"))
    with pytest.raises(sm.InputError, match="90% of the rows used in one cluster"):
        MODELS["new"].fit(clustered(ONCE.assign(site=ONCE["id"].clip(179)), "site"))
    with pytest.raises(sm.InputError, match="200 of the clusters of 'id' have rows in more than"):
        sm.roc(clustered(TWICE), MODELS, 1, validation="jackknife", leave_out="eye")
    with pytest.raises(sm.InputError, match="power draws independent subjects"):
        sm.power(clustered(TWICE), MODELS, 1, n=100)
    scenario = sm.Scenario("x", covariates={"x": "normal", "site": 0.5}, rate=0.5)
    with pytest.raises(sm.InputError, match="a scenario has no centres"):
        sm.simulate(scenario, "x", 1, n=100, validation="jackknife", leave_out="site")


def test_a_search_counts_a_subject_once_however_many_rows_it_has():
    eyes = ONCE.loc[ONCE.index.repeat(8)].rename_axis("patient").reset_index()
    clustered = sm.Cohort(eyes, time="time", event="event", cluster="patient")
    assert sm.AutoCox("x + z").fit(clustered).formula == "x + z"
    ignored = sm.Cohort(eyes, time="time", event="event", accept=list(eyes))
    assert sm.AutoCox("x + z").fit(ignored).formula != "x + z"


def test_the_folds_inside_an_estimator_keep_clusters_whole():
    class Search:
        cv = 3

        def get_params(self):
            return {"cv": self.cv, "scoring": None}

        def set_params(self, cv):
            self.cv = cv

        def fit(self, x, y):
            for train, test in self.cv.split(x, y):
                shared.append(np.intersect1d(x["x"][train], x["x"][test]).size)

        def predict(self, x):
            return x["x"]

    shared, data = [], random_columns(1, 60, tied=False).assign(patient=np.arange(60) % 30)
    data["x"] = np.sin(data["patient"])
    sm.Estimator(Search(), "x").fit(sm.Cohort(data, time="time", event="event", cluster="patient"))
    assert shared == [0, 0, 0]
