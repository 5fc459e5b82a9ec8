"""Coverage and size where features meet. For docs/evidence/combinations.md.

python benchmarks/combinations.py [TABLE ...] [--datasets 200]
"""

import argparse
import warnings
from functools import partial
from time import process_time

import landmarks as yearly
import numpy as np
import pandas as pd
from common import markdown, publish
from scipy.special import expit, logit, ndtr, ndtri

import survmark as sm
from survmark.models.nested_tests import nested_tests

HORIZON, THRESHOLD, N_RESAMPLES, N_FRESH = 3, 0.4, 60, 10_000
QUIET = {"n_jobs": 1, "progress": False}
NAMES = {
    "auc": "AUC", "delta_auc": "AUC gain", "c_harrell": "Harrell's C", "c_uno": "Uno's C",
    "delta_c_uno": "C gain", "brier": "Brier", "delta_brier": "Brier gain", "nri": "NRI",
    "category_free_nri": "Category-free NRI", "idi": "IDI", "oe_ratio": "O/E",
    "calibration_slope": "Slope", "net_benefit": "Net benefit",
    "delta_net_benefit": "Net benefit gain", "sensitivity": "Sensitivity",
    "specificity": "Specificity", "ppv": "PPV", "npv": "NPV",
}  # fmt: skip
RATES = ("sensitivity", "specificity", "ppv", "npv")


def covers(rows, truth):
    """For each row 1 or 0, or NaN if it has no interval."""
    lower, upper, truth = rows["lower"].to_numpy(), rows["upper"].to_numpy(), np.asarray(truth)
    return np.where(np.isnan(lower), np.nan, (lower <= truth + 1e-9) & (truth - 1e-9 <= upper))


def followed(rng, event, other=np.inf, *, censored=True, **columns):
    """A table, with censoring uniform on (1, 8), or else at 8. `other` is a competing time."""
    end = rng.uniform(1, 8, event.size) if censored else 8.0
    times = np.array(np.broadcast_arrays(end, event, other))
    return pd.DataFrame({"time": times.min(axis=0), "event": times.argmin(axis=0), **columns})


def cohort_of(table):
    roles = {
        "weights": "w" if "w" in table else None,
        "entry": "entry" if "entry" in table else None,
        "cluster": "cluster" if "cluster" in table else None,
    }
    competing = 2 if (table["event"] == 2).any() else None
    return sm.Cohort(
        table, time="time", event="event", event_values=1, competing_values=competing, **roles
    )


def sampled(rng, table, share):
    """All who have the event, and a share of the others."""
    case = table["event"] == 1
    return table.assign(w=np.where(case, 1, 1 / share))[case | (rng.random(len(table)) < share)]


def ratios(model, error, n):
    """log T = 1.5 - 0.5 x - 0.3 z + error, so a logistic error also gives proportional odds."""
    sign = 1 if model is sm.ProportionalOdds else -1

    def one(rng):
        (x, z), g = rng.normal(size=(2, n)), rng.choice([*"abc"], n)
        event = np.exp(1.5 - 0.5 * x - 0.3 * z + error(rng, n))
        cohort, found = cohort_of(followed(rng, event, x=x, z=z, g=g)), {}
        joint, curved = (model(text).fit(cohort) for text in ("x * g + x * z", "rcs(x, 4) * z"))
        tests = pd.concat([joint.anova(), curved.anova()]).set_index("term")["p_value"]
        for term, label in (("x:g", "categories"), ("x:z", "number"), ("rcs(x, 4):z", "spline")):
            found[f"Rejects no interaction: {label}"] = np.ceil(0.05 - tests[term])
        for label, fitted, at in (
            ("line", joint, {"g": "b", "z": 1}),
            ("spline", curved, {"z": 0}),
        ):
            band = fitted.effect("x", [-1.5, 1.5], reference=0, at=at)
            found[f"Band of a {label}"] = covers(band, np.exp(sign * 0.5 * band["value"])).mean()
        return found

    return one


def coefficients(model, error, feature=None):
    """As `ratios`, with four terms of noise: in 100 subjects, or in a sample of 400."""
    labels = {"a": "normal", "s": "skewed", "b": "rare", "a:z": "product"}

    def one(rng):
        n = 400 if feature == "weights" else 100
        x, z, a, s = rng.normal(size=(4, n))
        event = np.exp((3 if feature == "weights" else 1.5) - 0.5 * x - 0.3 * z + error(rng, n))
        other = rng.exponential(10, n) if feature == "competing" else np.inf
        columns = {"x": x, "z": z, "a": a, "s": np.exp(0.7 * s), "b": 1 * (rng.random(n) < 0.15)}
        table = followed(rng, event, other, **columns)
        try:
            cohort = cohort_of(sampled(rng, table, 0.2) if feature == "weights" else table)
            fitted = model("x + z + a + s + b + a:z").fit(cohort)
        except sm.InputError:  # the rare category has no event
            return {}
        p_values = fitted.table().set_index("term")["p_value"]
        return {f"Rejects: {label}": float(p_values[term] < 0.05) for term, label in labels.items()}

    return one


def sandwich(model, *, n_clusters=0, weighted=False):
    """As `ratios`, with noise, in 300 subjects. Weights and clusters' sizes are log-normal.

    Clusters share 30% of the variance of the noise and of the error, on the normal scale.
    """
    n, is_odds = 300, model is sm.ProportionalOdds
    sizes = np.exp(0.6 * ndtri((np.arange(n_clusters) + 0.5) / max(n_clusters, 1)))
    patients = {"x": np.array([-1.5, 0, 1.5]), "z": np.zeros(3), "a": np.zeros(3)}
    hazards = HORIZON * np.exp(0.5 * patients["x"] - 1.8)  # or odds
    true_risks = hazards / (1 + hazards) if is_odds else -np.expm1(-hazards)

    def draw(rng):
        (x, z), noise, columns = rng.normal(size=(2, n)), rng.normal(size=(4, n)), {}
        if n_clusters:
            columns["cluster"] = own = rng.choice(n_clusters, n, p=sizes / sizes.sum())
            noise = 0.7**0.5 * noise + 0.3**0.5 * rng.normal(size=(4, n_clusters))[:, own]
        if weighted:
            columns["w"] = np.exp(0.8 * rng.normal(size=n))
        (a, s), (level, chance) = noise[:2], ndtr(noise[2:])
        error = logit(chance) if is_odds else np.log(-np.log(chance))
        g = np.array([*"abcd"])[np.searchsorted([0.6, 0.9, 0.96], level)]
        event = np.exp(1.8 - 0.5 * x - 0.3 * z + error)
        return cohort_of(followed(rng, event, x=x, z=z, a=a, s=np.exp(0.7 * s), g=g, **columns))

    def one(rng):
        cohort = draw(rng)
        try:
            small, large, curved, crossed = (
                model(f"x + z{more}").fit(cohort)
                for more in ("", " + a", " + g + rcs(s, 4)", " + a * s")
            )
        except sm.InputError:  # a rare category has no event
            return {}
        tests = pd.concat([curved.anova(), crossed.anova()]).set_index("term")["p_value"]
        p_values = {
            "categories": tests["g"],
            "the rarest alone": curved.table()["p_value"].iloc[4],
            "spline": tests["rcs(s, 4)"],
            "a term with its product": tests["s"],
            "added value": nested_tests(small.fitter, large.fitter)[0].p_value,
        }
        found = {f"Rejects: {label}": abs(np.ceil(0.05 - p)) for label, p in p_values.items()}
        if model is not sm.AdditiveHazards:
            found["Band of a spline"] = covers(curved.effect("s", [0.4, 4], reference=1), 1).mean()
            found["Risk"] = covers(large.risk_interval(patients, HORIZON), true_risks).mean()
        return found

    return one


def risks(model, *, competing=False, link=0.0):
    """400 reach time zero, and those still event-free enter by time 2. `link` delays the sick."""
    x, times = np.array([-1.0, 0.0, 1.0]), [1, HORIZON]
    first, second = 0.2 * np.exp(0.7 * x), 0.1 * np.exp(-0.3 * x) * competing
    true = [first / (first + second) * -np.expm1(-(first + second) * time) for time in times]

    def one(rng):
        own, noise = rng.normal(size=(2, 400))
        entry = (0.6 + 0.7 * (link * own + (1 - link**2) ** 0.5 * noise)).clip(0, 2)
        event, other = rng.exponential([5 * np.exp(-0.7 * own), 10 * np.exp(0.3 * own)])
        table = followed(rng, event, other if competing else np.inf, x=own, entry=entry)
        fitted, found = model.fit(cohort_of(table.query("entry < time"))), {}
        for time, truth in zip(times, true, strict=True):
            hits = covers(fitted.risk_interval({"x": x}, time), truth)
            found |= {f"Time {time}, x = {at:g}": hit for at, hit in zip(x, hits, strict=True)}
        return found

    return one


def landmarks(feature):
    """The drifting marker of landmarks.py, at one and two years."""
    keywords = {"at": [1, 2], "id": "id", "time": "time", **QUIET}
    keywords |= {"by": "half"} if feature == "subgroups" else {}

    def draw(rng, n, *, censored=True):
        table, visits = yearly.subjects(rng, "drifts", n, censored=censored)
        table = table.assign(event=1 * table["event"], half=table["id"] % 2)
        if feature == "competing":
            other = rng.exponential(12 * np.exp(-0.4 * table["z"]))
            table.loc[other < table["time"], "event"] = 2
            table["time"] = np.minimum(table["time"], other)
        if feature == "weights" and censored:
            table = sampled(rng, table, 0.3)
        if feature == "entry" and censored:
            table = table.assign(entry=rng.uniform(-1, 2, n).clip(0)).query("entry < time")
        ends = table.set_index("id")["time"].reindex(visits["id"]).to_numpy()
        return cohort_of(table), visits[visits["time"] < ends]

    def quoted(cohort, visits, **how):
        result = sm.landmarks(cohort, {"s": yearly.MODEL}, 2, visits=visits, **keywords, **how)
        rows = pd.concat([result.table(), result.summary().assign(landmark=0)]).query(
            "score == 's'"
        )
        rows = rows[rows["group"] != ""] if "group" in rows else rows.assign(group="")
        rows = rows[rows["measure"].isin(["auc", "delta_auc", "brier", "delta_brier"])]
        return rows.groupby(["measure", "landmark", "group"]).last(skipna=False)

    many = draw(np.random.default_rng(10**6), 100_000, censored=False)
    true = quoted(*many, inference="none", estimators="classical")["estimate"]
    how = {"validation": "jackknife"} if feature == "jackknife" else {}

    def one(rng):
        data = draw(rng, 300 if how else 600 if feature in ("weights", "entry") else 400)
        rows = quoted(*data, n_resamples=N_RESAMPLES, rng=rng, **how).reindex(true.index)
        hits = pd.Series(covers(rows, true), true.index)
        found = hits.groupby(lambda key: NAMES[key[0]] + (", each" if key[1] else ", mean")).mean()
        return found.to_dict()

    return one


def centres(n_centres, size):
    """Centres differ in their log hazard (SD 0.3) and in the marker's effect (0.6, SD 0.15)."""
    scores = {"old": sm.Cox("z"), "new": sm.Cox("z + x"), "x": "x"}
    how = {"thresholds": THRESHOLD, "cutoffs": {"x": 0.5}, **QUIET}
    how |= {"validation": "jackknife", "leave_out": "centre"}

    def draw(rng, levels, effects, size):
        centre = np.repeat(range(len(levels)), size)
        x, z = rng.normal(size=(2, centre.size))
        event = rng.exponential(
            6 / np.exp(0.3 * levels[centre] + (0.6 + 0.15 * effects[centre]) * x + 0.5 * z)
        )
        return followed(rng, event, x=x, z=z, centre=centre), event <= HORIZON

    def wanted(study):
        rows = study.table().query("validation == 'jackknife'")
        is_rate = rows["measure"].isin(RATES) & (rows["score"] == "x")
        own = rows["measure"].str.contains("^c_|delta_c_uno|nri$|idi") & (rows["score"] == "new")
        return rows[is_rate | own].fillna({"rule": ""})

    # Twenty large centres, spread evenly over both normal laws, give the truth.
    grid = ndtri((np.arange(20) + 0.5) / 20)
    grid /= grid.std()
    many, case = draw(np.random.default_rng(10**6), grid, grid[(np.arange(20) * 9 + 4) % 20], 5000)
    each = wanted(
        sm.evaluate(cohort_of(many), scores, HORIZON, inference="none", n_resamples=2, rng=0, **how)
    )
    each = each[each["held_out"] != ""].groupby("measure")["estimate"]
    x, case = many["x"].to_numpy().reshape(20, -1), case.reshape(20, -1)

    def true_values(row, new, old):
        """In each large centre. Measures of risk are those of the data set's own fits."""
        if row.measure in ("nri", "category_free_nri", "idi"):
            moved = 1.0 * (new >= THRESHOLD) - (old >= THRESHOLD)
            up = {"nri": moved, "idi": new - old}.get(row.measure, np.sign(new - old))
            return up.mean(axis=1, where=case) - up.mean(axis=1, where=~case)
        if row.measure not in RATES:
            return each.get_group(row.measure).to_numpy()
        positive = x > row.cutoff
        among = dict(zip(RATES, (case, ~case, positive, ~positive), strict=True))[row.measure]
        return np.mean(positive == case, axis=1, where=among)

    def one(rng):
        cohort = cohort_of(draw(rng, *rng.normal(size=(2, n_centres)), size)[0])
        study = sm.evaluate(cohort, scores, HORIZON, n_resamples=N_RESAMPLES, rng=rng, **how)
        fitted = [study.models[name].risk(many, HORIZON).reshape(20, -1) for name in ("new", "old")]
        rows, found = wanted(study), {}
        for row in rows[rows["held_out"] == ""].itertuples():
            true = true_values(row, *fitted)
            on_logits = row.measure in RATES or row.measure.startswith("c_")
            mean = expit(logit(true).mean()) if on_logits else true.mean()
            label = NAMES[row.measure] + {"given": " at 0.5", "youden": " at Youden's"}.get(
                row.rule, ""
            )
            inside = (row.prediction_lower <= true) & (true <= row.prediction_upper)
            pair = float(row.lower <= mean <= row.upper), inside.mean()
            found[label], found[f"{label}, new centre"] = np.where(
                np.isnan(row.lower), np.nan, pair
            )
        return found

    return one


def learner(model, n_markers, effect, validation=None, feature="", n_resamples=N_RESAMPLES):
    """A clinical term z, and markers of which three have this effect, in 200 subjects.

    The truth is how the fitted models do in fresh subjects.
    """
    scores = {"old": sm.Cox("z"), "new": model}

    def draw(rng, n, *, censored=True):
        x, z = rng.normal(size=(n_markers, n)), rng.normal(size=n)
        event, other = rng.exponential(
            [5 / np.exp(0.5 * z + effect * x[:3].sum(axis=0)), 10 + 0 * z]
        )
        other = other if feature == "competing" else np.inf
        markers = {f"x{k}": column for k, column in enumerate(x)}
        return followed(rng, event, other, censored=censored, z=z, **markers)

    fresh = draw(np.random.default_rng(10**6), N_FRESH, censored=False)
    outcome = fresh[["time", "event"]]

    def truth(models):
        risks = {name: fitted.risk(fresh, HORIZON).ravel() for name, fitted in models.items()}
        data = cohort_of(outcome.assign(**risks)), {name: sm.Risk(name) for name in risks}, HORIZON
        how = {"inference": "none", **QUIET}
        tables = [
            analysis(*data, **how)
            for analysis in (sm.roc, sm.concordance, sm.brier, sm.calibration)
        ]
        tables += [
            f(*data, thresholds=THRESHOLD, **how) for f in (sm.reclassification, sm.net_benefit)
        ]
        rows = pd.concat([one.table() for one in tables]).query("score == 'new'")
        return rows.groupby("measure")["estimate"].first().filter(NAMES).drop("c_harrell")

    def one(rng):
        table = sampled(rng, draw(rng, 300), 0.3) if feature == "weights" else draw(rng, 200)
        study = sm.evaluate(
            cohort_of(table), scores, HORIZON, thresholds=THRESHOLD, validation=validation,
            n_resamples=n_resamples, rng=rng, **QUIET,
        )  # fmt: skip
        true, found = truth(study.models), {}
        rows = study.table().query("score == 'new' and method not in ['nne', 'ipcw']")
        for kind, own in rows.groupby("validation", sort=False):
            hits = covers(
                own.drop_duplicates("measure").set_index("measure").reindex(true.index), true
            )
            found |= {
                f"{NAMES[name]}, {kind}": hit for name, hit in zip(true.index, hits, strict=True)
            }
        return found | {"Says “better”": float((study.claims()["finding"] == "better").any())}

    return one


def gumbel(rng, n):
    return np.log(rng.exponential(size=n))


def normal(rng, n):
    return rng.normal(size=n)


def logistic(rng, n):
    return rng.logistic(size=n)


LOG_TIME = partial(sm.Cox, time_varying={"x": "log"})
MAX_AUC = partial(learner, sm.MaxAuc("z + x0 + x1 + x2", HORIZON), 3, validation="optimism")
PANEL = partial(learner, sm.LassoCox("z", "x*"), 12, n_resamples=30)
# By table and design: the share of the data sets, and what makes the function that runs one.
DESIGNS = {
    "ratios": {
        "Weibull, 200": (2, partial(ratios, sm.AFT, gumbel, 200)),
        "Log-normal, 200": (
            1,
            partial(ratios, partial(sm.AFT, distribution="lognormal"), normal, 200),
        ),
        "Odds, 200": (2, partial(ratios, sm.ProportionalOdds, logistic, 200)),
        "Odds, 100": (2, partial(ratios, sm.ProportionalOdds, logistic, 100)),
    },
    "coefficients": {
        name: (5, partial(coefficients, *design))
        for name, design in {
            "Cox": (sm.Cox, gumbel),
            "Odds": (sm.ProportionalOdds, logistic),
            "Additive": (sm.AdditiveHazards, gumbel),
            "Fine-Gray": (sm.FineGray, gumbel, "competing"),
            "Cox, weights": (sm.Cox, gumbel, "weights"),
            "Time-varying, weights": (LOG_TIME, gumbel, "weights"),
            "Weibull, weights": (sm.AFT, gumbel, "weights"),
            "Odds, weights": (sm.ProportionalOdds, logistic, "weights"),
            "Additive, weights": (sm.AdditiveHazards, gumbel, "weights"),
        }.items()
    },
    "sandwich": {
        name: (3, partial(sandwich, model, n_clusters=n_clusters, weighted=weighted))
        for name, (model, n_clusters, weighted) in {
            "Additive": (sm.AdditiveHazards, 0, False),
            "Cox, weights": (sm.Cox, 0, True),
            "Weibull, weights": (sm.AFT, 0, True),
            "Odds, weights": (sm.ProportionalOdds, 0, True),
            "Cox, clusters": (sm.Cox, 20, False),
            "Weibull, clusters": (sm.AFT, 20, False),
            "Cox, both": (sm.Cox, 30, True),
            "Time-varying, both": (LOG_TIME, 30, True),
            "Weibull, both": (sm.AFT, 30, True),
            "Odds, both": (sm.ProportionalOdds, 30, True),
            "Additive, both": (sm.AdditiveHazards, 30, True),
        }.items()
    },
    "risks": {
        "Cox": (2, partial(risks, sm.Cox("x"))),
        "The sick enter later": (2, partial(risks, sm.Cox("x"), link=0.6)),
        "Competing risks": (2, partial(risks, sm.Cox("x"), competing=True)),
        "Time-varying": (1, partial(risks, sm.Cox("x", time_varying={"x": [2]}))),
    },
    "landmarks": {
        "Weights": (1, partial(landmarks, "weights")),
        "Competing risks": (1, partial(landmarks, "competing")),
        "Subgroups": (0.75, partial(landmarks, "subgroups")),
        "Late entry": (1, partial(landmarks, "entry")),
        "Jackknife": (0.75, partial(landmarks, "jackknife")),
    },
    "centres": {
        "6 centres of 120": (1, partial(centres, 6, 120)),
        "15 of 50": (0.75, partial(centres, 15, 50)),
    },
    "max-auc": {
        "Signal": (1, partial(MAX_AUC, 0.4)),
        "Noise": (0.75, partial(MAX_AUC, 0.0)),
        "Noise, `Cox`": (0.75, partial(learner, sm.Cox("z + x0 + x1 + x2"), 3, 0.0, "optimism")),
    },
    "panels": {
        "Signal": (0.5, partial(PANEL, 0.4)),
        "Signal, `optimism`": (0.4, partial(PANEL, 0.4, "optimism")),
        "Noise, weights": (0.35, partial(PANEL, 0.0, feature="weights")),
        "Noise, competing risks": (0.3, partial(PANEL, 0.0, feature="competing")),
    },
}


def column(table, name, n_data_sets):
    share, make = DESIGNS[table][name]
    started, one, count = process_time(), make(), max(round(share * n_data_sets), 2)
    ready, stream = process_time(), list(DESIGNS[table]).index(name)
    found = pd.DataFrame([one(np.random.default_rng([stream, k])) for k in range(count)])
    print(f"{table}, {name}: {ready - started:.1f} + {process_time() - ready:.1f} s", flush=True)
    cells = {"Data sets": str(count)}
    for label, values in found.items():
        given = values.notna().mean()
        text = f"{values.mean():.1%}" + f" (in {given:.0%})" * int(given < 0.95)
        cells[label] = text if given else None
    return pd.Series(cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="|".join(DESIGNS))
    parser.add_argument("--datasets", type=int, default=200)
    options = parser.parse_args()
    warnings.simplefilter("ignore", sm.SurvmarkWarning)
    for table in options.tables or DESIGNS:
        columns = {name: column(table, name, options.datasets) for name in DESIGNS[table]}
        cells = pd.concat(columns, axis=1).dropna(how="all").fillna("none")
        print(text := markdown(["", *cells], cells.itertuples()), flush=True)
        publish(table, text, "combinations.md")


if __name__ == "__main__":
    main()
