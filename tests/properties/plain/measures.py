"""The measures of one score. Each is a value, or a value with its weight among held-out sets."""

import numpy as np
from properties.plain.outcomes import weight_below
from properties.plain.survival import (
    HORIZON,
    Likelihood,
    inverse_weights,
    observed,
    subdistribution_sets,
)

from survmark.data.splines import rcs_basis

THRESHOLD = 0.4
PROFILE = 0.5
"""The value of z for the covariate-specific curve."""


def auc(case, control, score):
    return case @ weight_below(score, control) / case.sum() / control.sum()


def of_risks(case, control, risk, old):
    """All that needs only the outcomes at the horizon."""
    total, odds = (case + control).sum(), THRESHOLD / (1 - THRESHOLD)
    brier, share = (case @ (1 - risk) ** 2 + control @ risk**2) / total, case.sum() / total
    benefit = case - odds * control
    found = {
        "brier": brier,
        "ipa": 1 - brier / (share * (1 - share)),
        "oe_ratio": case.sum() / ((case + control) @ risk),
        "net_benefit": benefit @ (risk >= THRESHOLD) / total,
        "net_benefit_over_all": -benefit @ (risk < THRESHOLD) / total,
        "idi": case @ (risk - old) / case.sum() - control @ (risk - old) / control.sum(),
    }
    moves = {"nri": 1.0 * (risk >= THRESHOLD) - (old >= THRESHOLD)}
    for name, up in (moves | {"category_free_nri": np.sign(risk - old)}).items():
        cases, controls = case @ up / case.sum(), -control @ up / control.sum()
        found |= {name: cases + controls, f"{name}_cases": cases, f"{name}_controls": controls}
    return found


def youden(case, control, score, at):
    """The cut-off that the rows `at` choose, half-way to anyone's next score."""
    values, level = np.unique(score, return_inverse=True)
    merit = np.bincount(level[at], control / control.sum() - case / case.sum()).cumsum()
    return values[np.argmax(merit >= merit.max() - 1e-12) :][:2].mean()


def rates(case, control, positive):
    found, cleared, everyone = case @ positive, control @ ~positive, case + control
    parts = {
        "sensitivity": (found, case.sum()),
        "specificity": (cleared, control.sum()),
        "ppv": (found, everyone @ positive),
        "npv": (cleared, everyone @ ~positive),
    }
    return {name: (part / whole, whole) for name, (part, whole) in parts.items()}


class RiskSets:
    """The measures that follow the subjects through time."""

    def __init__(self, rows, until=HORIZON):
        self.rows, self.dead = rows, np.flatnonzero((rows.event == 1) & (rows.time <= until))
        self.sets, self.chance = subdistribution_sets(rows, self.dead), observed(rows)
        self.controls = self.sets * rows.w * (rows.time != rows.time[self.dead, None])

    def concordance(self, score):
        w, wins = self.rows.w, self._wins(score)
        harrell = w[self.dead, None] * w * (self.controls > 0)
        uno = (w / self.chance**2)[self.dead, None] * self.controls
        return {
            "c_harrell": (harrell * wins).sum() / harrell.sum(),
            "c_uno": (uno * wins).sum() / uno.sum(),
        }

    def calibration(self, risk, knots, weights):
        x = np.log(-np.log1p(-risk))
        line, curve = (
            Likelihood(terms, self.rows.w, self.rows.time, self.dead, self.sets)
            for terms in (x[:, None], rcs_basis(x, knots).T)
        )
        (slope,), beta = line.maximum(centre=1.0), curve.maximum()
        gap = np.abs(1 - np.exp(-curve.steps(beta).sum() * np.exp(curve.x @ beta)) - risk)
        return {
            "calibration_slope": (slope, line.derivatives(np.ones(1))[0][0] / (slope - 1)),
            "ici": np.average(gap, weights=weights),
            "e50": _quantile(gap, weights, 0.5),
            "e90": _quantile(gap, weights, 0.9),
        }

    def incident(self, score):
        rows, dead, controls = self.rows, self.dead, self.controls.sum(axis=1)
        w, time = rows.w[dead] * (controls > 0), rows.time[dead]
        ranks = np.nan_to_num((self.controls * self._wins(score)).sum(axis=1) / controls)
        order, centre = np.argsort(time), w @ (time < HORIZON)
        span = w.sum() * 0.4 * dead.size**-0.2
        reach = np.clip(2 / 3 * min(centre, w.sum() - centre), span / 3, span)
        window = np.diff(np.r_[0, w[order].cumsum()].clip(centre - reach, centre + reach))
        known = inverse_weights(rows) * rows.case
        chances = known[dead] * (rows.w.sum() - (rows.time <= time[:, None]) @ known)
        return {
            "auc": np.average(ranks[order], weights=window),
            "integrated_auc": np.average(ranks, weights=chances),
        }

    def _wins(self, score):
        return np.sign(score[self.dead, None] - score) / 2 + 0.5


def covariate_auc(rows, marker):
    """Where z is `PROFILE`, by a location model of the marker and a Cox model of both."""
    slope = np.polyfit(rows.z, marker, 1, w=np.sqrt(rows.w))[0]
    dead, x = np.flatnonzero(rows.event == 1), np.column_stack([rows.z, marker])
    likelihood = Likelihood(x, rows.w, rows.time, dead, rows.at_risk(rows.time[dead]))
    beta, there = likelihood.maximum(), marker + slope * (PROFILE - rows.z)
    hazard = likelihood.steps(beta) @ (rows.time[dead] <= HORIZON)
    free = np.exp(-hazard * np.exp(beta[0] * PROFILE + beta[1] * there))
    return {"auc": auc(rows.w * (1 - free), rows.w * free, there)}


def _quantile(values, weights, level):
    """R's default, with weights of mean one as repeated rows."""
    order = np.argsort(values)
    reached = weights[order].cumsum() / weights.mean()
    whole, part = divmod((values.size - 1) * level, 1)
    low, high = values[order][reached.searchsorted(whole + np.r_[0, 1] + 1e-9)]
    return low + part * (high - low)
