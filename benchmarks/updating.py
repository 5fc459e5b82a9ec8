"""The size of the tests of an update, and what samples of a cohort recover of its AUC gain.

python benchmarks/updating.py sizes [data sets] [designs to redo ...]
python benchmarks/updating.py sampled [data sets]
python benchmarks/updating.py coefficients [data sets]
python benchmarks/updating.py slope [data sets]
python benchmarks/updating.py samples [data sets] [resamples]
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import EVIDENCE, markdown, publish
from scipy.special import ndtr, ndtri

import survmark as sm
from survmark.analyses.setup import Setup
from survmark.inference.plan import Task
from survmark.measures.follow_up_slope import FollowUpSlope
from survmark.options import Options

PAGE, HORIZON = "updating.md", 1.0
COHORT = {"time": "time", "event": "event", "event_values": 1}
FULL = "x + sex + noise"
SAMPLES = {
    "Case-cohort": ("case-cohort", 2000),
    "Nested, 1 control": ("nested", 2000),
    "Nested, in 800": ("nested", 800),
    "Nested, in 500": ("nested", 500),
}


def subjects(rng, n, rate=0.3, marker=0.0, competing=False, frailty=0.0):
    """The risk by t is 1 - (1 - F(t)) ^ exp(0.7 x + 0.5 sex + marker m)."""
    x, sex = rng.normal(size=n), rng.integers(2, size=n)
    m, noise = (0.6 * x + 0.8 * rng.normal(size=n) for _ in range(2))
    family = np.arange(n) % 30
    shared = frailty * rng.normal(size=30)[family]
    # A normal copula joins a family's outcomes, and keeps each subject's own risk as it is.
    uniform = ndtr(shared + np.sqrt(1 - frailty**2) * rng.normal(size=n))
    reached = (1 - uniform ** np.exp(-0.7 * x - 0.5 * sex - marker * m)) / (0.6 if competing else 1)
    is_event = reached < 1
    other = rng.exponential(1, n) if competing else np.inf
    time = np.where(is_event, -np.log1p(-reached * is_event) / rate, other)
    end = rng.uniform(0.3, 2.5, n)
    event = np.where(time > end, 0, np.where(is_event, 1, 2))
    columns = {"x": x, "sex": sex, "m": m, "noise": noise, "family": family}
    return pd.DataFrame({"time": np.minimum(time, end), "event": event} | columns)


def sampled(rng, data, design):
    """The table with the weights `w` of a sample of it."""
    whole, drawn = sm.Cohort(data, **COHORT), np.zeros(len(data), bool)
    if design == "case-cohort":
        drawn[rng.choice(len(data), len(data) // 10, replace=False)] = True
        weights = sm.case_cohort_weights(whole.with_data(data.assign(drawn=drawn)), "drawn")
        return data.assign(w=weights)
    matched = design == "matched"
    time, sex, x = (data[name].to_numpy() for name in ("time", "sex", "x"))
    for case in np.flatnonzero(data["event"] == 1):
        eligible = time >= time[case]
        if matched:
            eligible &= (sex == sex[case]) & (np.abs(x - x[case]) <= 1)
        eligible[case] = False
        drawn[rng.choice(np.flatnonzero(eligible), min(1 + matched, eligible.sum()), False)] = True
    how = {"controls": 2, "match": "sex", "caliper": {"x": 1}} if matched else {}
    whole = whole.with_data(data.assign(drawn=drawn))
    return data.assign(w=sm.nested_case_control_weights(whole, "drawn", **how))


def first_p_value(cohort, scores, **options):
    """Of the test that `evaluate` would quote, without its measures."""
    options = Options.of({"inference": "none", "rng": 1, "n_jobs": 1} | options, "apparent")
    return Setup(cohort, scores, HORIZON, options).nestings[0].tests[0].p_value


def originals(rate, competing):
    """The true model: as published, and fitted to very many subjects, saved and loaded."""
    survival = 1 - (0.6 if competing else 1) * -np.expm1(-rate * HORIZON)
    many = subjects(np.random.default_rng(10**6), 300_000, rate, competing=competing)
    cohort = sm.Cohort(many, **COHORT, competing_values=2 if competing else None)
    with tempfile.TemporaryDirectory() as folder:
        (sm.FineGray if competing else sm.Cox)("x + sex").fit(cohort).save(Path(folder, "m.json"))
        saved = sm.load_model(Path(folder, "m.json"))
    return sm.Published("0.7 * x + 0.5 * sex", {HORIZON: survival}), saved


def sizes(n_data_sets=800, *only):
    designs = {
        "400 subjects": (400, 0.3, {}),
        "80 subjects": (80, 0.3, {}),
        "Competing risks": (400, 0.3, {"competing_values": 2}),
        "30 clusters": (400, 0.3, {"cluster": "family"}),
        "Imputed": (400, 0.3, {}),
    }
    page, lines = (EVIDENCE / PAGE).read_text().splitlines(), []
    for name, (n, rate, settings) in designs.items():
        if only and name not in only:
            lines += [row.strip("| ").split(" | ") for row in page if row.startswith(f"| {name} |")]
            continue
        how = {"impute": sm.Impute(5), "rng": 1} if name == "Imputed" else {}
        competing, found = "competing_values" in settings, []
        paper, saved = originals(rate, competing)
        for seed in range(n_data_sets):
            rng = np.random.default_rng(seed)
            data = subjects(rng, n, rate, 0, competing, 0.4 * ("cluster" in settings))
            data["x"] = data["x"].mask((rng.random(n) < 0.3) & bool(how))
            cohort = sm.Cohort(data, **COHORT, **settings)
            steps = p_values_of(sm.Updated(paper, add="noise").fit(cohort, **how))
            levels = [steps.get("level"), p_values_of(sm.Updated(saved).fit(cohort, **how)).iloc[0]]
            both = first_p_value(cohort, [paper, sm.Updated(paper, "slope")], **how)
            found.append(
                [(data["event"] == 1).sum(), *levels, steps["slope"], both, steps.iloc[-1]]
            )
        events, *p_values = np.array(found, float).T
        rates = [f"{np.mean(p[~np.isnan(p)] < 0.05):.1%}" for p in p_values]
        lines.append([name, n_data_sets, f"{events.mean():.0f}", *rates])
        print(lines[-1], flush=True)
    tests = ["Level, published", "Level, saved", "Slope", "Level and slope", "Added noise"]
    publish("sizes", markdown(["Design", "Data sets", "Events", *tests], lines), PAGE)


def p_values_of(fitted):
    return fitted.steps().set_index("step")["p_value"]


def sampled_sizes(n_data_sets=500):
    """The same in samples of a cohort, and for a spline of noise."""
    paper, lines = sm.Published("0.7 * x + 0.5 * sex", {HORIZON: np.exp(-0.04 * HORIZON)}), []
    for name, (design, n) in SAMPLES.items():
        found = []
        for seed in range(n_data_sets):
            rng = np.random.default_rng(seed)
            data = sampled(rng, subjects(rng, n, 0.04), design).query("w > 0")
            cohort = sm.Cohort(data, **COHORT, weights="w", accept=list(data))
            steps = p_values_of(sm.Updated(paper, add="noise").fit(cohort))
            spline = first_p_value(cohort, [sm.Cox("x + sex"), sm.Cox("x + sex + rcs(noise, 4)")])
            steps = steps.reindex(["level", "slope", "added terms"])
            found.append([data["event"].sum(), *steps, spline])
        events, *p_values = np.array(found, float).T
        rates = [f"{np.mean(p[~np.isnan(p)] < 0.05):.1%}" for p in p_values]
        rates[1] = "Withheld" if np.isnan(p_values[1]).mean() > 0.5 else rates[1]
        lines.append([name, n_data_sets, f"{events.mean():.0f}", *rates])
        print(lines[-1], flush=True)
    header = ["Sample", "Data sets", "Events", "Level", "Slope", "Added noise", "A spline of noise"]
    publish("sampled", markdown(header, lines), PAGE)


def coefficients(n_data_sets=1000):
    """How often a sample's interval misses each true coefficient: ours, and R's plain sandwich."""
    truth, lines = np.array([0.7, 0.5, 0.0]), []
    for name, (design, n) in SAMPLES.items():
        missed = []
        for seed in range(n_data_sets):
            rng = np.random.default_rng(seed)
            data = sampled(rng, subjects(rng, n, 0.04), design).query("w > 0")
            cohort = sm.Cohort(data, **COHORT, weights="w", accept=list(data))
            fitted = sm.Cox(FULL).fit(cohort)
            table, plain = fitted.table(), np.linalg.norm(fitted.residuals("dfbeta"), axis=0)
            margins = table["upper"] - table["estimate"], ndtri(0.975) * plain
            missed.append([abs(table["estimate"] - truth) > margin for margin in margins])
        rates = np.mean(missed, axis=0).T
        lines.append([name, f"{n_data_sets:,}", *(f"{a:.1%} ({b:.1%})" for a, b in rates)])
        print(lines[-1], flush=True)
    for name, model, competing, gaps in (
        ("Case-cohort, `FineGray`", sm.FineGray(FULL), True, 0),
        ("Case-cohort, x with a cut point", sm.Cox(FULL, time_varying={"x": [0.8]}), False, 0),
        ("Case-cohort, 30% of x imputed", sm.Cox(FULL), False, 0.3),
    ):
        missed, count = [], n_data_sets // (5 if gaps else 1)
        for seed in range(count):
            rng = np.random.default_rng(seed)
            whole = subjects(rng, 2000, 0.04, competing=competing)
            data = sampled(rng, whole.replace({"event": {2: 0}}), "case-cohort")
            data = data.assign(event=whole["event"], x=data["x"].mask(rng.random(2000) < gaps))
            outcome = COHORT | {"competing_values": 2 if competing else None, "weights": "w"}
            cohort = sm.Cohort(data.query("w > 0"), **outcome, accept=list(data))
            table = model.fit(
                cohort, **{"impute": sm.Impute(5), "rng": rng} if gaps else {}
            ).table()
            own = (table[table["term"].str.startswith(term)].iloc[-1] for term in FULL.split(" + "))
            missed.append([not r.lower <= t <= r.upper for r, t in zip(own, truth, strict=True)])
        lines.append([name, f"{count:,}", *(f"{rate:.1%}" for rate in np.mean(missed, axis=0))])
        print(lines[-1], flush=True)
    publish("coefficients", markdown(["Sample", "Data sets", "x", "sex", "Noise"], lines), PAGE)


def slope(n_data_sets=300):
    """How often the interval of `follow_up_slope` holds 1, for the true score."""
    paper, lines = sm.Published("0.7 * x + 0.5 * sex"), []
    for n, competing in ((80, None), (400, None), (400, 2)):
        covered = []
        for seed in range(n_data_sets):
            data = subjects(np.random.default_rng(seed), n, competing=bool(competing))
            cohort = sm.Cohort(data, **COHORT, competing_values=competing, accept=list(data))
            options = Options.of({"rng": seed, "n_resamples": 100, "n_jobs": 1})
            run = Setup(cohort, paper, HORIZON, options).run(
                [Task(FollowUpSlope(), np.inf, (paper.name,))]
            )
            covered.append(run.estimates.numbers["lower"] <= 1 <= run.estimates.numbers["upper"])
        lines.append([n, "Yes" if competing else "No", n_data_sets, f"{np.mean(covered):.1%}"])
    header = ["Subjects", "Competing risks", "Data sets", "Coverage"]
    publish("slope", markdown(header, lines), PAGE)


def gain(cohort, **settings):
    scores = {"old": sm.Cox("x + sex"), "new": sm.Cox("x + sex + m")}
    table = sm.roc(cohort, scores, HORIZON, n_jobs=1, progress=False, **settings).table()
    return table[table["measure"] == "delta_auc"].iloc[-1][["estimate", "lower", "upper"]].tolist()


def samples(n_data_sets=500, n_resamples=100):
    many = subjects(np.random.default_rng(10**6), 1_000_000, 0.03, 0.6)
    truth = gain(sm.Cohort(many, **COHORT), inference="none")[0]
    designs = {
        "case-cohort": "Case-cohort, a tenth",
        "nested": "Nested, 1 control",
        "matched": "Nested, 2 matched controls",
    }
    found = {design: [] for design in designs}
    for seed in range(n_data_sets):
        rng = np.random.default_rng(seed)
        data = subjects(rng, 3000, 0.03, 0.6)
        whole = gain(sm.Cohort(data, **COHORT), inference="none")[0]
        for design, rows in found.items():
            cohort = sm.Cohort(sampled(rng, data, design), **COHORT, weights="w")
            own = gain(cohort, validation="optimism", n_resamples=n_resamples, rng=seed)
            rows.append([(cohort.weights > 0).sum(), whole, *own])
    lines = []
    for design, rows in found.items():
        n, whole, estimate, lower, upper = np.array(rows, float).T
        covered = [f"{np.mean((lower <= x) & (x <= upper)):.1%}" for x in (truth, whole)]
        means = [f"{n.mean():.0f}", f"{whole.mean():.4f}", f"{estimate.mean():.4f}"]
        lines.append([designs[design], *means, *covered])
        print(lines[-1], flush=True)
    header = ["Sample", "Measured", "Cohort's gain", "Sample's gain", "Covers the true gain"]
    text = markdown([*header, "Covers the cohort's"], lines)
    note = f"The true gain is {truth:.4f}. Cohorts: {n_data_sets:,}; resamples: {n_resamples}."
    publish("samples", f"{text}\n\n{note}", PAGE)


if __name__ == "__main__":
    warnings.simplefilter("ignore", sm.SurvmarkWarning)
    tables = {"sizes": sizes, "sampled": sampled_sizes, "slope": slope, "samples": samples}
    tables["coefficients"] = coefficients
    tables[sys.argv[1]](*(int(word) if word.isdigit() else word for word in sys.argv[2:]))
