"""Risk sets, Kaplan-Meier's weights and Cox regression."""

from types import SimpleNamespace

import numpy as np

HORIZON = 1.0


class Rows(SimpleNamespace):
    """Columns by name, among them `time`, `event`, `entry` and the weight `w`."""

    def __getitem__(self, at):
        return Rows(**{name: column[at] for name, column in vars(self).items()})

    def __len__(self):
        return self.time.size

    def but(self, **columns):
        return Rows(**vars(self) | columns)

    @property
    def case(self):
        return (self.event == 1) & (self.time <= HORIZON)

    def at_risk(self, times):
        return 1.0 * ((self.entry < times[:, None]) & (times[:, None] <= self.time))


def observed(rows):
    """For each event, the chance of being under observation then: Y / S, as a share of the weight.

    Without late entry, that is the Kaplan-Meier curve of censoring.
    """
    times = np.unique(rows.time[rows.event > 0])
    at_risk = rows.at_risk(times) @ rows.w
    survival = np.cumprod(1 - (rows.time == times[:, None]) @ rows.w / at_risk)
    return np.interp(rows.time, times, at_risk / np.r_[1, survival[:-1]] / rows.w.sum())


def inverse_weights(rows):
    """Those of the outcomes that are known at the horizon."""
    weights = rows.w / observed(rows) * (rows.event > 0) * (rows.time <= HORIZON)
    followed = rows.w * (rows.time > HORIZON) * (rows.entry < HORIZON)
    return weights + followed * (rows.w.sum() - weights.sum()) / followed.sum()


def subdistribution_sets(rows, dead):
    """Fine and Gray's risk sets, which keep those who had a competing event."""
    chance, times = observed(rows), rows.time[dead]
    gone = (rows.event == 2) & (rows.time < times[:, None])
    return rows.at_risk(times) + gone * chance[dead, None] / chance


class Likelihood:
    """Cox's. `sets` has a row for each of the `dead`, and a column for each subject."""

    def __init__(self, x, w, time, dead, sets, *, efron=True):
        self.x, self.w, self.dead, self.sets = x, w, dead, sets * w
        if efron:
            tied = time[dead, None] == time[dead]
            self.sets[:, dead] *= 1 - tied * (np.tril(tied, -1).sum(1) / tied.sum(1))[:, None]

    def steps(self, beta):
        return self.w[self.dead] / (self.sets @ np.exp(self.x @ beta))

    def derivatives(self, beta):
        x, w, relative = self.x, self.w[self.dead], np.exp(self.x @ beta)
        total = self.sets @ relative
        means = self.sets @ (x * relative[:, None]) / total[:, None]
        expected = (w / total) @ self.sets * relative
        return w @ (x[self.dead] - means), (x.T * expected) @ x - (means.T * w) @ means

    def maximum(self, ridge=0.0, centre=0.0, lasso=None):
        """Newton's method, less the penalties; NaN if it does not settle."""
        beta = np.zeros(self.x.shape[1]) + centre
        for _ in range(30):
            score, information = self.derivatives(beta)
            score, information = (
                score - ridge * (beta - centre),
                information + np.eye(beta.size) * ridge,
            )
            step = np.linalg.solve(information, score)
            for j in np.tile(range(beta.size), 0 if lasso is None else 5):
                best = beta[j] + step[j] + (score - information @ step)[j] / information[j, j]
                step[j] = np.sign(best) * max(abs(best) - lasso[j] / information[j, j], 0) - beta[j]
            beta = beta + step / max(1, (change := np.ptp(self.x @ step)) / 4)
            if change < 1e-4:
                return beta
        return beta * np.nan
