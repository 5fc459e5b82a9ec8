"""The simulated studies behind docs/evidence/behaviour.md. The horizon is 1 in all of them."""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import logit

import survmark as sm
from survmark.analyses.catalogue import CATALOGUE
from survmark.analyses.simulation.trials import summarise_datasets
from survmark.kernels.ranking import rank, roc_curve

SCORE, SEVERITY = "0.7 * x + 0.7 * z", "0.5 * x + 0.5 * z"
N_RESAMPLES = 100
FITTED = {"old": sm.Cox("z"), "new": sm.Cox("z + x"), "null": sm.Cox("z + noise")}
FIXED = {"old": sm.Risk("old"), "new": sm.Risk("new"), "null": sm.Risk("twin"), "noise": "noise"}


VALIDATIONS = ("apparent", "optimism", "cv", "jackknife")
PANEL = [f"n{j}" for j in range(10)]


class CaseCohort(sm.Scenario):
    """Each cohort keeps its events, and a fifth of the rest with weights of five."""

    def sample(self, n, rng=None):
        data = super().sample(n, rng).data
        kept = (data["status"] == 1) | (np.arange(n) % 5 == 0)
        data = data.assign(weight=np.where(data["status"] == 1, 1.0, 5.0))[kept]
        return sm.Cohort(data, time="time", event="status", weights="weight")


@dataclass(frozen=True)
class Design:
    """A population and a sample size. Those `in_scope` must reach the bounds on coverage."""

    name: str
    n: int
    rate: float = 0.145
    threshold: float = 0.2
    censoring_rate: float = 0.3
    censoring_score: str = "0"
    time_step: float | None = None
    competing_rate: float = 0.0
    in_scope: bool = True
    sampled: bool = False
    crowded: bool = False
    """Whether the new model also has a panel of noise, so that only held-out subjects judge it."""
    times: float = 1.0
    """Its number of data sets, over the usual one."""

    def scenario(self):
        """`new` is the true risk. `old` and its `twin` are equally good, and miscalibrated."""
        rival = "0.35 * x + 0.35 * z"
        return (CaseCohort if self.sampled else sm.Scenario)(
            SCORE,
            covariates=["x", "z", "noise", *PANEL * self.crowded],
            correlation={("x", "z"): 0.3},
            derived={
                "own": f"{self.rate} * exp({SCORE})",
                "total": f"own + {self.competing_rate} * exp({rival})",
                "new": "own / total * (1 - exp(-total))",
                "old": f"1 - exp(-{1.8 * self.rate} * exp(1.3 * z))",
                "twin": f"1 - exp(-{1.8 * self.rate} * exp(1.3 * x))",
            },
            rate=self.rate,
            competing_rate=self.competing_rate,
            competing_score=rival if self.competing_rate else "0",
            censoring_rate=self.censoring_rate,
            censoring_score=self.censoring_score,
            follow_up=1.5,
            time_step=self.time_step,
        )

    def facts(self):
        """The risk by the horizon, the cases seen, and the share censored before it."""
        cohort = replace(self, sampled=False).scenario().sample(500_000, rng=0)
        cases = np.mean((cohort.status == 1) & (cohort.time <= 1))
        lost = np.mean((cohort.status == 0) & (cohort.time < 1))
        return cohort.data["new"].mean(), cases * self.n, lost

    def run(self, n_datasets, seed):
        """The summary of every default measure."""
        n_datasets = round(n_datasets * self.times)
        if self.crowded:
            scores = {"old": FITTED["old"], "new": sm.Cox(" + ".join(["z", "x", *PANEL]))}
            parts = [self._simulate(scores, n_datasets, seed)]
        else:
            parts = [self._simulate(scores, n_datasets, seed) for scores in (FIXED, FITTED)]
            parts.append(self._incident(n_datasets, seed))
        rows = pd.concat(parts, ignore_index=True)
        table = summarise_datasets(rows, 0.05)
        own = summarise_datasets(rows.assign(truth=rows["own_truth"]), 0.05)["coverage"]
        return table.assign(design=self.name, in_scope=self.in_scope, own_coverage=own)

    def _simulate(self, scores, n_datasets, seed):
        rows = sm.simulate(
            self.scenario(),
            scores,
            1,
            n=self.n,
            n_datasets=n_datasets,
            measures=[*CATALOGUE] if scores is FIXED else [*CATALOGUE, "likelihood_ratio"],
            thresholds=self.threshold,
            validation="cv" if self.crowded else VALIDATIONS,
            n_jobs=1,
            n_resamples=N_RESAMPLES,
            rng=seed,
        ).datasets()
        # Nested models with no added value have one limit, so nobody moves between them.
        same_limit = rows.eval("score == 'null' and reference != '' and validation == 'apparent'")
        rows.loc[same_limit & rows["truth"].notna(), ["truth", "truth_mcse"]] = 0.0
        return rows if scores is FIXED else rows[rows["validation"] != "fixed"]

    def _incident(self, n_datasets, seed):
        """The incident/dynamic AUC of the true risk and of noise."""
        scenario = self.scenario()
        people = scenario.subjects_at(scenario.even_points()).frame
        own, total, risk = (people[name].to_numpy()[None] for name in ("own", "total", "new"))
        just_before = own / total * -np.expm1(-total * (1 - (self.time_step or 1e-6)))
        truth = roc_curve(rank(risk.copy()), risk - just_before, 1 - risk).area[0]
        generator, tables = np.random.default_rng(seed), []
        for _ in range(n_datasets):
            with warnings.catch_warnings(action="ignore", category=sm.SurvmarkWarning):
                result = sm.roc(
                    scenario.sample(self.n, generator), ["new", "noise"], 1,
                    definition="incident/dynamic", n_resamples=N_RESAMPLES, rng=generator, n_jobs=1,
                )  # fmt: skip
            tables.append(result.table())
        rows = pd.concat(tables).query("measure == 'auc'").assign(measure="incident_auc")
        return rows.assign(truth=np.where(rows["score"] == "new", truth, 0.5))


DESIGNS = (
    Design("base", 330),
    Design("large", 1000),
    Design("rare", 1200, rate=0.032, threshold=0.05),
    Design("common", 150, rate=0.65, threshold=0.5),
    Design("censored", 450, censoring_rate=1.0),
    Design("tied", 330, time_step=0.25),
    Design("competing", 420, competing_rate=0.35),
    Design("small", 120, in_scope=False),
    Design("sick drop out", 400, censoring_score=SEVERITY, times=2.5),
    Design("well drop out", 330, censoring_score=f"-({SEVERITY})", times=2.5),
    Design("case-cohort", 1200, rate=0.032, threshold=0.05, sampled=True),
    Design("crowded", 330, crowded=True),
)

AUC_DESIGNS = ((1, 0.2, 0, 0.3), (2, 0.03, 0, 0.3), (1, 0.2, -1, 0.5), (1, 0.2, 1, 0.5))
"""b, h, g, c: the event's hazard is h exp(bM), and that of censoring c exp(gM)."""


def auc_by_method(b, h, g, c, method, n_datasets):
    """The summary row of one AUC estimator, at n = 1,125."""
    scenario = sm.Scenario(f"{b} * m", rate=h, censoring_rate=c, censoring_score=f"{g} * m")
    result = sm.simulate(
        scenario, "m", 1, n=1125, n_datasets=n_datasets, method=method, n_resamples=N_RESAMPLES,
        rng=1, n_jobs=1,
    )  # fmt: skip
    return result.table().iloc[0]


def rates_at_youden(score, validation, n_datasets):
    """In the base design, the rates at Youden's cut-off, and their true values at that cut-off."""
    design, rng, tables = DESIGNS[0], np.random.default_rng(0), []
    fresh = replace(design, censoring_rate=1e-9).scenario().sample(40_000, rng)
    is_case = (fresh.status == 1) & (fresh.time <= 1)
    for _ in range(n_datasets):
        cohort = design.scenario().sample(design.n, rng)
        with warnings.catch_warnings(action="ignore", category=sm.SurvmarkWarning):
            options = {"youden": True, "validation": validation, "n_resamples": N_RESAMPLES}
            result = sm.roc(cohort, score, 1, rng=rng, n_jobs=1, **options)
            apparent = sm.roc(cohort, score, 1, youden=True, inference="none").table()[1:5]
        table = result.table().query("rule == 'youden' and measure != 'cutoff'")
        values = fresh.data[score] if isinstance(score, str) else score.fit(cohort).score(fresh)
        positive = np.asarray(values > table["cutoff"].iloc[0])
        truth = [positive[is_case], ~positive[~is_case], is_case[positive], ~is_case[~positive]]
        truth = [part.mean() if part.size else np.nan for part in truth]
        tables.append(table.assign(truth=truth, apparent=apparent["estimate"].to_numpy()))
    return pd.concat(tables)


def size_with_few_cases(n_cases, n_datasets):
    """How often the Wald test of the AUC of noise rejects, withheld or not, among 200 subjects."""
    rng, rejected = np.random.default_rng(n_cases), []
    for _ in range(n_datasets):
        columns = {"time": np.arange(200.0), "event": np.ones(200), "noise": rng.normal(size=200)}
        cohort = sm.Cohort(columns, time="time", event="event")
        with warnings.catch_warnings(action="ignore", category=sm.SurvmarkWarning):
            result = sm.roc(
                cohort, "noise", n_cases - 0.5, n_resamples=N_RESAMPLES, rng=rng, n_jobs=1
            )
        auc, se = result.table().loc[0, ["estimate", "se"]]
        rejected.append(0 < auc < 1 and abs(logit(auc)) * auc * (1 - auc) > 1.96 * se)
    return np.mean(rejected)
