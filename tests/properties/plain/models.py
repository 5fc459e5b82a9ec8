"""Models. `fit(training, everyone)` gives a function from rows to their scores and risks.

Both arguments are lists, with rows for each imputation. Columns are scaled as in `everyone`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from properties.plain.survival import HORIZON, Likelihood, subdistribution_sets

import survmark as sm


@dataclass
class Fixed:
    predict: Callable
    memorises = refits = False

    def fit(self, training, everyone):
        return self.predict


@dataclass
class Cox:
    terms: Callable
    """From rows to a list of columns."""
    strata: bool = False
    cut: float | None = None
    """The time at which the first term's effect changes."""
    until: float = np.inf
    on_age: bool = False
    ridge: float = 0.0
    lasso: tuple[float, ...] | None = None
    """Each term's penalty."""
    fine_gray: Callable = lambda rows: False
    refits = True

    @property
    def memorises(self):
        return bool(self.on_age or self.ridge or self.lasso)

    def fit(self, training, everyone):
        x = np.vstack([np.transpose(self.terms(rows)) for rows in everyone])
        w, fine_gray = np.tile(everyone[0].w, len(everyone)), self.fine_gray(everyone[0])
        centre = np.average(x, axis=0, weights=w)
        spread = np.sqrt(np.mean((x - centre) ** 2, axis=0))
        causes = [1] if fine_gray else np.unique(everyone[0].event[everyone[0].event > 0])

        def episodes(rows):
            """A row for each subject, or with a `cut` one for before and one for after it."""
            x, start = (np.transpose(self.terms(rows)) - centre) / spread, rows.age * self.on_age
            if self.cut is None:
                return rows.but(x=x, entry=start + rows.entry, time=start + rows.time, start=start)
            twice, late = rows[np.tile(range(len(rows)), 2)], np.repeat([0, 1], len(rows))
            x = np.vstack([x, x])
            return twice.but(
                x=np.column_stack([x[:, 0] * (1 - late), x[:, 0] * late, x[:, 1:]]),
                entry=np.maximum(twice.entry, late * self.cut),
                time=np.where(late, twice.time, np.minimum(twice.time, self.cut)),
                event=twice.event * (late == (twice.time > self.cut)),
                start=0 * late,
            )

        n = len(everyone[0])
        fits = [[self._cause(episodes(one), k, fine_gray, n) for one in training] for k in causes]
        youngest = episodes(training[0]).entry.min() * self.on_age

        def predict(rows):
            ahead = rows.but(entry=0 * rows.time, time=0 * rows.time + HORIZON)
            ahead = episodes(ahead.but(age=np.maximum(rows.age, youngest)))
            times, hazards, scores = [], [], []
            for each in fits:
                beta, steps = (np.mean([fit[k] for fit in each], axis=0) for k in (0, 1))
                times.append((dead := each[0][2]).time)
                scores.append(ahead.x @ beta)
                hazard = self._same_stratum(dead, ahead) * ahead.at_risk(dead.time)
                hazard = hazard * steps[:, None] * np.exp(scores[-1])
                hazards.append(hazard.reshape(len(steps), -1, len(rows)).sum(axis=1))
            if len(fits) == 1:
                total, by_risk = hazards[0].sum(axis=0), self.strata or self.cut or self.on_age
                return np.log(total) if by_risk else scores[0], 1 - np.exp(-total)
            return (_incidence(times, hazards),) * 2

        return predict

    def _cause(self, rows, cause, fine_gray, n):
        dead = np.flatnonzero((rows.event == cause) & (rows.time - rows.start <= self.until))
        sets = subdistribution_sets(rows, dead) if fine_gray else rows.at_risk(rows.time[dead])
        sets *= self._same_stratum(rows[dead], rows)
        likelihood = Likelihood(rows.x, rows.w, rows.time, dead, sets, efron=not fine_gray)
        lasso = None
        if self.lasso:
            spread = np.sqrt(np.diag(np.cov(rows.x.T, aweights=rows.w, ddof=0)))
            lasso = self.lasso * spread * rows.w.sum() * len(spread) / np.count_nonzero(self.lasso)
        beta = likelihood.maximum(self.ridge * n / (n - 1), lasso=lasso)
        return beta, likelihood.steps(beta), rows[dead]

    def _same_stratum(self, dead, rows):
        return dead.site[:, None] == rows.site if self.strata else 1.0


def _incidence(times, hazards):
    """Aalen and Johansen's, from the steps of two causes. Copies of an event are one step."""
    moments = np.unique(np.concatenate(times))[:, None]
    first, second = ((moments == own) @ steps for own, steps in zip(times, hazards, strict=True))
    left = np.maximum(1 - first - second, 0)
    free = np.vstack([np.ones(left.shape[1]), left.cumprod(axis=0)[:-1]])
    return (free * first / np.maximum(first + second, 1)).sum(axis=0)


@dataclass
class Refitted:
    """The library's own fit, to a table of the training rows alone.

    A censored subject's weight becomes so many rows. An event's cannot, as that would tie it.
    """

    model: object
    memorises: bool = False
    refits = True

    def fit(self, training, everyone):
        (rows,), (everyone,) = training, everyone
        whole = np.rint(rows.w / everyone.w.min()).astype(int)
        copies = np.where(rows.event == 0, whole, 1)
        table = pd.DataFrame(vars(rows.but(w=whole / copies)[np.repeat(range(len(rows)), copies)]))
        cohort = sm.Cohort(
            table[["time", "event", "w", *self.model.columns]], time="time", event="event",
            event_values=1, competing_values=2 if 2 in rows.event else None,
            weights="w" if whole.max() > 1 else None, accept=self.model.columns,
        )  # fmt: skip
        fitted = self.model.fit(cohort)

        def predict(rows):
            table = {name: getattr(rows, name) for name in self.model.columns}
            score = fitted.score(table)
            return score - np.average(score, weights=rows.w), np.ravel(fitted.risk(table, HORIZON))

        return predict


class Exponential:
    """An estimator in the style of scikit-survival."""

    def fit(self, x, y, sample_weight=1.0):
        """The rate in each half of the first column, times a guessed effect of the second."""
        side, relative = self._parts(x)
        events = np.bincount(side, sample_weight * y["event"])
        self.rates = events / np.bincount(side, sample_weight * y["time"] * relative).clip(1e-9)
        return self

    def predict(self, x):
        side, relative = self._parts(x)
        return self.rates[side] * relative

    def predict_survival_function(self, x):
        return [lambda time, rate=rate: np.exp(-rate * time) for rate in self.predict(x)]

    def _parts(self, x):
        return 1 * (np.asarray(x["x"]) > 0), np.exp(np.asarray(x["z"]) / 2)


class Learner:
    """`Exponential`, called directly."""

    memorises = refits = True

    def fit(self, training, everyone):
        columns = vars(training[0])
        fitted = Exponential().fit(columns, columns, columns["w"])
        return lambda rows: (rate := fitted.predict(vars(rows)), 1 - np.exp(-rate * HORIZON))


@dataclass
class OnFirstValues:
    """A model's twin at a landmark."""

    model: object

    def __getattr__(self, name):
        return getattr(self.model, name)

    def fit(self, training, everyone):
        def first(rows):
            return rows.but(**{k[6:]: v for k, v in vars(rows).items() if k.startswith("first_")})

        predict = self.model.fit(*([*map(first, each)] for each in (training, everyone)))
        return lambda rows: predict(first(rows))
