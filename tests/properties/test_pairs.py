"""Every pair of features agrees with a plain calculation, or is refused by name.

The table is in scripts/write_combinations.py. An analysis of a small cohort is done again by
`plain`, from the same random draws, and each estimate and standard error is compared.
"""

import re
from collections import defaultdict, deque
from functools import cache, partial
from itertools import product
from math import isnan

import numpy as np
import pandas as pd
import pytest
import write_combinations
from properties.plain import models as plain
from properties.plain.measures import PROFILE, THRESHOLD
from properties.plain.study import CALIBRATION, RATES, Study, pooled
from properties.plain.survival import HORIZON, Rows
from write_combinations import LABELS, MEASURES, MODELS, OPTIONS, PAIRS, REFUSED, VALIDATIONS

import survmark as sm
from survmark.analyses.catalogue import CATALOGUE
from survmark.analyses.landmarks import MEASURES as AT_LANDMARKS
from survmark.data.resampling import Resampling
from survmark.models.imputation.sampler import Sampler
from survmark.models.score import Score
from survmark.options import Validation

pytestmark = pytest.mark.filterwarnings("ignore::survmark.SurvmarkWarning")
N, N_RESAMPLES, N_IMPUTATIONS = 180, 2, 2
LANDMARKS, VISITS = [0.1, 0.2], [0, 0.05, 0.15, 0.3]
REPEATED = ["x", "skewed", "risk", "flag"]
KEYWORDS = {
    "apparent": {"validation": "apparent"},
    "optimism": {"validation": "optimism"},
    "cv": {"validation": "cv", "folds": 2, "repeats": 1},
    "jackknife": {"validation": "jackknife"},
    "groups": {"validation": "jackknife", "leave_out": 65},
    "centres": {"validation": "jackknife", "leave_out": "centre"},
    "subgroups": {"by": "sex"},
    "imputation": {"impute": sm.Impute(m=N_IMPUTATIONS)},
}
COLUMNS = {
    "weights": {"weights": "w"},
    "competing": {"competing_values": 2},
    "clusters": {"cluster": "family"},
    "entry": {"entry": "entry"},
}
ROWS_OF = {
    "auc": ["auc"],
    "cutoffs": RATES,
    "concordance": ["c_harrell", "c_uno"],
    **{name: [name, f"{name}_cases", f"{name}_controls"] for name in ("nri", "category_free_nri")},
    "idi": ["idi"],
    "brier": ["brier", "ipa"],
    "calibration": CALIBRATION,
    "net_benefit": ["net_benefit", "net_benefit_over_all"],
    "incident": ["auc", "integrated_auc"],
    "covariate": ["auc"],
}
POOLED = ("auc", "integrated", "c_", "nri", "category", "idi", "brier", "ipa", "oe_ratio", *RATES)
"""The rows whose pooling over centres is checked. The rest are checked in each centre."""
ALONE = {
    **dict.fromkeys(["nri", "category_free_nri", "idi"], sm.reclassification),
    **{name: getattr(sm, name) for name in ("brier", "calibration", "net_benefit")},
}
WORDS = {
    "Marker": "marker",
    "loaded": "FittedCox",
    "Points": "[Pp]oints",
    **dict.fromkeys(["strata", "time_varying", "until", "time_scale", "ridge"], "Cox"),
    **dict.fromkeys(["nri", "category_free_nri", "idi"], "Reclassification"),
    "brier": "Brier",
    "calibration": "Calibration",
    "net_benefit": "Net benefit",
    "covariate": "covariate_roc",
    **dict.fromkeys(VALIDATIONS, "validation"),
    "subgroups": "no by",
    "imputation": "[Ii]mput",
    "entry": "late entry",
}
"""What a refusal calls a feature, if not by its name."""


def both(rows):
    return [rows.x, rows.z]


def with_product(rows):
    return [rows.site, rows.flag, rows.site * rows.flag]


def from_paper(rows):
    return 0.7 * rows.x + 0.2 * rows.z


def proportional(score, survival):
    return plain.Fixed(lambda rows: (score(rows), 1 - survival ** np.exp(score(rows))))


@pytest.fixture(scope="module")
def scores(tmp_path_factory):
    """Each model beside its plain version. `old` is the reference."""
    path = tmp_path_factory.mktemp("pairs") / "model.json"
    elsewhere = cohort_of(tables(frozenset(), seed=1)[0], ())
    sm.Cox("x + z").fit(elsewhere).save(path)
    loaded, paper = sm.load_model(path), sm.Published("0.7 * x + 0.2 * z", {HORIZON: 0.6})
    origin, beta = {"x": 0, "z": 0}, loaded.table()["estimate"].to_numpy()
    constant = loaded.score(origin).item()
    baseline = (1 - loaded.risk(origin, HORIZON).item()) ** np.exp(-constant)
    points = sm.Cox("cut(x, [-0.5, 0.5]) + cut(z, [0])").fit(elsewhere).points()
    cells = {"x": [-1, 0, 1] * 2, "z": [-1] * 3 + [1] * 3}
    card = np.array([points.score(cells), points.risk(cells, HORIZON).ravel()])

    def by_points(rows):
        return card[:, np.digitize(rows.x, [-0.5, 0.5]) + 3 * (rows.z > 0)]

    aft, additive = sm.AFT("x + z"), sm.AdditiveHazards("skewed")
    odds, max_auc = sm.ProportionalOdds("x + z"), sm.MaxAuc("x + z", HORIZON)
    return {
        "old": (sm.Risk("old"), plain.Fixed(lambda rows: (rows.old, rows.old))),
        "Marker": (sm.Marker("x"), plain.Fixed(lambda rows: (rows.x, None))),
        "Risk": (sm.Risk("risk"), plain.Fixed(lambda rows: (rows.risk, rows.risk))),
        "Published": (paper, proportional(from_paper, 0.6)),
        "loaded": (loaded, proportional(lambda rows: beta @ both(rows) + constant, baseline)),
        "Points": (points, plain.Fixed(by_points)),
        "Cox": (sm.Cox("x + z"), plain.Cox(both)),
        "strata": (sm.Cox("x + z", strata="site"), plain.Cox(both, strata=True)),
        "time_varying": (sm.Cox("x + z", time_varying={"x": [0.5]}), plain.Cox(both, cut=0.5)),
        "until": (sm.Cox("x + z", until=1.1), plain.Cox(both, until=1.1)),
        "time_scale": (sm.Cox("x + z", time_scale="age"), plain.Cox(both, on_age=True)),
        "ridge": (sm.Cox("x + z", ridge=20), plain.Cox(both, ridge=20)),
        "AutoCox": (sm.AutoCox("site + flag"), plain.Cox(with_product)),
        "LassoCox": (
            sm.LassoCox("x", ["z", "noise"], penalty=0.03),
            plain.Cox(lambda rows: [*both(rows), rows.noise], lasso=(0, 0.03, 0.03)),
        ),
        "Updated": (
            sm.Updated(paper, add="noise"),
            plain.Cox(
                lambda rows: [from_paper(rows), rows.noise], fine_gray=lambda rows: 2 in rows.event
            ),
        ),
        "FineGray": (sm.FineGray("x + z"), plain.Cox(both, fine_gray=lambda rows: True)),
        "AFT": (aft, plain.Refitted(aft)),
        "AdditiveHazards": (additive, plain.Refitted(additive)),
        "ProportionalOdds": (odds, plain.Refitted(odds)),
        "MaxAuc": (max_auc, plain.Refitted(max_auc, memorises=True)),
        "Estimator": (sm.Estimator(plain.Exponential(), ["x", "z"]), plain.Learner()),
    }


@cache
def tables(features, n=N, seed=0):
    """The cohort and its visits. A feature that is off leaves a column that changes nothing."""
    rng, ids = np.random.default_rng(seed), np.arange(n)
    level, z, noise = rng.uniform(-1.6, 1.6, (3, n))
    entry = rng.uniform(-0.2, 0.3, n).clip(0) * ("entry" in features)
    waits = rng.exponential([2 * np.exp(-0.9 * level - 0.5 * z), 4 * np.exp(-0.3 * z)])
    waits[1] += 9 * ("competing" not in features)
    ends = np.array([np.minimum(entry + rng.exponential(4, n), 2.5), *(entry + waits)])
    time, site = ends.min(axis=0), ids // 2 % 2
    data = pd.DataFrame({
        "id": ids, "time": time, "event": ends.argmin(axis=0), "entry": entry,
        "w": 1 + ("weights" in features) * rng.binomial(2, np.where(time > 1, 0.7, 0.2)),
        "z": z, "noise": noise, "old": 0.4 + 0.15 * z + 0.03 * noise, "age": 60 + ids % 5 / 4,
        "family": ids // 15, "centre": ids // 15 % 2, "site": site, "sex": np.resize([*"fm"], n),
    })  # fmt: skip
    at, x = np.repeat(VISITS, n), np.ravel(level + rng.uniform(-0.3, 0.3, (len(VISITS), n)))
    visits = pd.DataFrame({"id": np.resize(ids, x.size), "at": at, "x": x, "skewed": np.exp(3 * x)})
    visits["risk"] = 0.15 + 0.08 * np.exp(0.8 * x) + rng.uniform(0, 0.2, x.size)
    # It tells so much, and only with the site, that every search finds their product.
    visits["flag"] = np.resize(site ^ (time < 1.2), x.size) ^ (rng.random(x.size) < 0.12)
    for name in REPEATED if "imputation" in features else ():
        visits[name] = visits[name].mask(np.resize(rng.random(n) < 0.12, x.size))
    return data.join(visits[REPEATED]), visits[visits["at"] < np.resize(data["time"], x.size)]


def cohort_of(data, features):
    columns = {key: value for name in features for key, value in COLUMNS.get(name, {}).items()}
    return sm.Cohort(data, time="time", event="event", event_values=1, time_unit="years", **columns)


def rows_of(data, visits, landmark=None):
    """The cohort; or those under observation at a landmark, with what was known of them."""
    rows = Rows(**{name: data[name].to_numpy() for name in data})
    if landmark:
        known = visits[visits["at"] <= landmark].groupby("id")[REPEATED].last()
        rows = rows.but(**{f"first_{name}": getattr(rows, name) for name in REPEATED})
        rows = rows.but(**{name: known[name].to_numpy() for name in REPEATED})
        rows = rows[(rows.time > landmark) & (rows.entry <= landmark)]
        rows = rows.but(time=rows.time - landmark, age=rows.age + landmark, entry=0 * rows.entry)
    return rows.but(w=rows.w / rows.w.mean())


class Chance:
    """Records the library's random draws by subject, and checks that they keep clusters whole."""

    def __init__(self, monkeypatch, features):
        self.clustered, self._made, self._imputed = "clusters" in features, {}, defaultdict(deque)
        for name in ("bootstrap", "folds", "groups", "pairs"):
            monkeypatch.setattr(Resampling, name, self._recording(getattr(Resampling, name)))
        impute = Sampler.impute

        def recording(sampler, counts, *streams, **how):
            codes, ids = impute(sampler, counts, *streams, **how), self._ids(sampler.sample)
            for k, own in enumerate(counts.astype(int)):
                values = {
                    one.name: pd.Series(one.support[one.name].to_numpy()[codes[one][k]], ids)
                    for one in codes
                }
                self._imputed[tuple(np.sort(ids.repeat(own)))].append(values)
            return codes

        monkeypatch.setattr(Sampler, "impute", recording)

    def resamples(self, rows):
        if (made := self._made.get(("bootstrap", frozenset(rows.id)))) is None:
            return []
        counts = (self._by_row(rows, made[0], own).astype(int) for own in made[1][:N_RESAMPLES])
        return [np.arange(len(rows)).repeat(own) for own in counts]

    def assert_shared(self, landmarks):
        """A subject is drawn equally often at each."""
        both = [*set.intersection(*({*rows.id} for rows in landmarks))]
        drawn = (rows.id[self.resamples(rows)[0]] for rows in landmarks)
        assert len({tuple(ids[np.isin(ids, both)]) for ids in drawn}) == 1

    def split(self, rows):
        key = frozenset(rows.id)
        ids, split = self._made.get(("folds", key)) or self._made["groups", key]
        return self._by_row(rows, ids, split.set_of)

    def pairs(self, rows):
        ids, pairs = self._made["pairs", frozenset(rows.id)]
        return rows.id.searchsorted(ids[pairs])

    def imputed(self, rows, at, m):
        """The next `m` data sets that were imputed from the rows `at` alone."""
        drawn = [self._imputed[tuple(np.sort(rows.id[at]))].popleft() for _ in range(m)]
        return [
            rows.but(**{name: own[rows.id].to_numpy() for name, own in values.items()})
            for values in drawn
        ] or [rows]

    def _recording(self, method):
        def recording(resampling, *arguments):
            ids, result = self._ids(resampling.sample), method(resampling, *arguments)
            whole = (
                method(resampling, range(N_RESAMPLES)) if method.__name__ == "bootstrap" else result
            )
            self._made[method.__name__, frozenset(ids)] = ids, whole
            return result

        return recording

    def _ids(self, sample):
        return sample.cohort.data["id"].to_numpy()[sample.rows]

    def _by_row(self, rows, ids, values):
        values = values[np.argsort(ids)]
        if self.clustered:
            assert len({*zip(rows.family, values, strict=True)}) == len({*rows.family})
        return values


def analyse(kind, cohort, scores, features, **landmarks):
    """The library's result."""
    how = {"n_resamples": N_RESAMPLES, "rng": 1, "n_jobs": 1, "validation": "apparent"}
    how |= {key: value for name in features for key, value in KEYWORDS.get(name, {}).items()}
    if kind == "covariate":
        how = {key: value for key, value in how.items() if value != "apparent"}
        how |= {"covariates": "z", "at": {"z": PROFILE}, "model": "cox", "scale": "given"}
        return sm.covariate_roc(cohort, scores, HORIZON, **how)
    if kind == "incident":
        return sm.roc(cohort, scores, HORIZON, definition="incident/dynamic", **how)
    if kind in ALONE:
        return ALONE[kind](cohort, scores, HORIZON, **how)
    if not landmarks:
        return sm.evaluate(cohort, scores, HORIZON, thresholds=THRESHOLD, **how)
    how |= {"id": "id", "time": "at", "measures": AT_LANDMARKS, **landmarks}
    return sm.landmarks(cohort, scores, HORIZON, thresholds=THRESHOLD, **how)


class Expected:
    """The plain figures for any row of a table."""

    def __init__(self, rows, models, kind, chance, features, table):
        cutoffs = table.dropna(subset="cutoff").groupby("score")["cutoff"].first().to_dict()
        m, by = N_IMPUTATIONS * ("imputation" in features), "subgroups" in features
        self.study = Study(rows, models, kind, chance, by=by, m=m, published=cutoffs)
        self.study.apparent  # noqa: B018  # first, as in the library: imputations are taken in turn
        self.features, self.found = features, cache(self._found)

    def __call__(self, row):
        """Its estimate, standard error and resamples; NaN for what has no plain version."""
        study, measure = self.study, row.measure.removeprefix("delta_")
        name = "ipcw auc" if (measure, row.method) == ("auc", "ipcw") else measure
        if (name, row.score, row.group) not in study.keys or row.method == "nne":
            return None
        if row.validation == "jackknife" and "centres" in self.features and not row.held_out:
            return self._pooled(row) if name.startswith(POOLED) else None
        names = [row.score, row.reference] if measure != row.measure else [row.score]
        columns = [study.keys[name, score, row.group] for score in names]

        def own(values):
            return values[..., columns] @ [1, -1][: len(names)]

        corrected = name in RATES and row.validation == "fixed"  # for the search for its cut-off
        found = self.found("optimism" if corrected else row.validation, row.held_out)
        estimate = own(found.estimate)
        if row.validation == "optimism" and name not in CALIBRATION:
            found = study.apparent
        draws = own(found.draws)
        variance = draws.var(ddof=1) if name not in RATES or row.held_out else np.nan
        if found.imputations is not None:
            variance = max(variance - np.mean(own(found.half_differences) ** 2), 0)
            variance += own(found.imputations).var(ddof=1) / N_IMPUTATIONS
            draws = draws * np.sqrt(variance / draws.var(ddof=1))
        count = len({*self._members(row).family}) if "clusters" in self.features else np.inf
        factor = np.sqrt(1 + 1 / (count - 1))
        return estimate, np.sqrt(variance) * factor, draws * factor

    def _members(self, row):
        rows = self.study.rows[self.study.groups[row.group]]
        return rows[rows.centre == int(row.held_out)] if row.held_out else rows

    def _pooled(self, row):
        centres = [row._replace(held_out=name) for name in "01"]
        figures = np.transpose([self(centre)[:2] for centre in centres])
        scale = "logit" if row.measure.startswith(("auc", "c_", "integ", *RATES)) else row.measure
        until = np.inf if self.study.kind == "incident" and "integ" not in row.measure else HORIZON
        return *pooled(*figures, [*map(self._members, centres)], scale, until), None

    def _found(self, validation, centre):
        if centre:
            return self.study.centre(int(centre))
        if validation in ("cv", "jackknife"):
            return self.study.held_out("groups" if "groups" in self.features else validation)
        return self.study.optimism if validation == "optimism" else self.study.apparent


def labelled(table):
    return pd.DataFrame({"group": "", "held_out": "", "cutoff": np.nan, "method": "", **table})


def has_no_error(row):
    """Whether the library or `plain` may lack its standard error."""
    return row.measure in (*RATES, *CALIBRATION) or is_flattered(row)


def is_flattered(row):
    learners = ("LassoCox", "MaxAuc", "Estimator")
    return row.validation == "apparent" and row.reference and row.score.startswith(learners)


def compare(table, expected):
    """Hold a table to the plain one. Gives the labels of the rows that were compared in full."""
    wrong, seen = [], set()
    for row in table.itertuples():
        if (found := expected(row)) is None:
            continue
        (estimate, se, _), labels = found, (row.score, row.measure, row.validation, row.group)
        # An additive baseline is joined at everyone's event times, and by hand at the training's.
        tolerance = 3e-3 if row.score == "AdditiveHazards" else 1e-4
        differs = abs(row.estimate - estimate) > tolerance or abs(row.se - se) > tolerance
        differs |= bool(is_flattered(row)) and not isnan(row.se)
        if differs or isnan(row.estimate) != isnan(estimate):
            wrong.append(f"{labels} {row.held_out}: {row.estimate, row.se}, not {estimate, se}")
        elif np.isfinite(estimate) and (np.isfinite(row.se - se) or has_no_error(row)):
            seen.add(labels)
    assert not wrong, f"{len(wrong)} rows differ:\n" + "\n".join(wrong[:12])
    return seen


def mean_over(landmarks, row):
    """A resample of the mean is the mean of the resamples. Pooled centres have none."""
    estimates, errors, draws = zip(*(expected(row) for expected in landmarks), strict=True)
    se = np.mean(errors) if draws[0] is None else np.mean(draws, axis=0).std(ddof=1)
    return np.mean(estimates), se, None


def check(monkeypatch, kind, scores, features, n=N, landmarks=LANDMARKS):
    """Run one analysis both ways, and see that each model's measures were among those compared.

    A number for `landmarks` stands for `cohort.landmark`.
    """
    data, visits = tables(features, n)
    cohort, library = cohort_of(data, features), {name: pair[0] for name, pair in scores.items()}
    models = {name: pair[1] for name, pair in scores.items()}
    measures = {kind} if kind in MEASURES else MEASURES.keys() - {"incident", "covariate"}
    landmarks = landmarks if "landmarks" in features else None
    if isinstance(landmarks, float):
        cohort = cohort.landmark(landmarks, visits, id="id", time="at", age_column="age")
    with monkeypatch.context() as patch, np.errstate(all="ignore"):
        patch.setattr("survmark.models.max_auc._RESAMPLE_PRECISION", 1e-5)
        chance = Chance(patch, features)
        how = kind, chance, features
        if isinstance(landmarks, list):
            measures, each = measures & {*AT_LANDMARKS}, []
            models |= {f"{k}, first values": plain.OnFirstValues(models[k]) for k in [*models][1:]}
            result = analyse(kind, cohort, library, features, visits=visits, at=landmarks)
            for time, table in labelled(result.table()).groupby("landmark"):
                each.append(Expected(rows_of(data, visits, time), models, *how, table))
                seen = compare(table, each[-1])
            assert compare(labelled(result.summary()), partial(mean_over, each))
            chance.assert_shared([expected.study.rows for expected in each])
        else:
            table = labelled(analyse(kind, cohort, library, features).table())
            seen = compare(table, Expected(rows_of(data, visits, landmarks), models, *how, table))
    validation = KEYWORDS[min(features & VALIDATIONS.keys(), default="apparent")]["validation"]
    groups = ["", "f", "m"] if "subgroups" in features else [""]
    for name, measure in product(scores.keys() - {"old"}, measures):
        if works(name, measure):
            own = validation if models[name].refits or "centres" in features else "fixed"
            assert not set(product([name], ROWS_OF[measure], [own], groups)) - seen


def works(*features):
    return not any(pair in REFUSED for pair in product(features, repeat=2))


@pytest.mark.parametrize("setting", [*VALIDATIONS, *OPTIONS])
def test_every_model_and_measure_under_one_setting(setting, scores, monkeypatch):
    features = frozenset([setting])
    taken = {name: pair for name, pair in scores.items() if works(name, setting)}
    few = {name: scores[name] for name in ("old", "Marker", "Cox")}
    run = partial(check, monkeypatch, features=features, landmarks=LANDMARKS[1])
    if setting == "jackknife":  # single subjects are held out, unless a model memorises
        singly = {k: pair for k, pair in taken.items() if not pair[1].memorises}
        singly["AutoCox"] = (
            sm.AutoCox("x"),
            plain.Cox(lambda rows: [rows.x]),
        )  # too few for a search
        run("evaluate", singly, n=54)
        taken = few | {k: pair for k, pair in taken.items() if pair[1].memorises}
    run("evaluate", taken, landmarks=LANDMARKS[1:])
    if setting == "landmarks":
        run("evaluate", few)
    if works("incident", setting):
        run("incident", taken if setting == "apparent" else few)
    if works("covariate", setting):
        run("covariate", {"Marker": scores["Marker"]})


@pytest.mark.parametrize(
    "pair",
    [p for p in PAIRS if {*p} <= {*VALIDATIONS, *OPTIONS} - {"apparent"} and works(*p)],
    ids="-".join,
)
def test_every_measure_under_two_settings(pair, scores, monkeypatch):
    two, n = {name: scores[name] for name in ("old", "Cox")}, 105 if "jackknife" in pair else N
    check(monkeypatch, "evaluate", two, frozenset(pair), n)


@pytest.mark.parametrize("pair", REFUSED, ids="-".join)
def test_a_refusal_names_both(pair, scores):
    features = frozenset(pair)
    model = min(features & MODELS.keys(), default="Marker" if "covariate" in pair else "Cox")
    kind = min(features & MEASURES.keys(), default="evaluate")
    given = {"first": scores[model][0]} | ({"second": scores["old"][0]} if kind in ALONE else {})
    with pytest.raises(sm.InputError) as refusal:
        analyse(kind, cohort_of(tables(features)[0], features), given, features)
    for name in pair:
        assert re.search(WORDS.get(name, name), str(refusal.value))


@pytest.mark.parametrize("measure", sorted(CATALOGUE.keys() - {*AT_LANDMARKS}))
def test_landmarks_points_to_the_way_to_its_other_measures(measure):
    data, visits = tables(frozenset())
    how = {"visits": visits, "id": "id", "time": "at", "at": LANDMARKS, "measures": measure}
    with pytest.raises(
        sm.InputError, match=f"landmarks has no measure '{measure}'.*cohort.landmark"
    ):
        sm.landmarks(cohort_of(data, ()), "x", HORIZON, **how)


def test_the_table_has_every_model_measure_and_validation(scores):
    public = (getattr(sm, name) for name in sm.__all__)
    classes = {one for one in public if isinstance(one, type) and issubclass(one, Score)}
    given = [score for score, _ in scores.values()]
    lacking = {one for one in classes if not issubclass(one, sm.FittedModel)} - {*map(type, given)}
    assert not lacking
    assert scores.keys() - {"old"} == MODELS.keys()
    assert CATALOGUE.keys() <= MEASURES.keys() == ROWS_OF.keys()
    assert {KEYWORDS[name]["validation"] for name in VALIDATIONS} == {*Validation.__args__}
    assert REFUSED.keys() <= {*PAIRS}
    assert len(LABELS) == sum(map(len, (MODELS, MEASURES, VALIDATIONS, OPTIONS)))


def test_the_page_is_current():
    assert write_combinations.PAGE.read_text(encoding="utf-8") == write_combinations.page()
