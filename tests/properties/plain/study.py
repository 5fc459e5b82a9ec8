"""A whole analysis: subgroups, resamples, imputations and each kind of validation."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from properties.plain import measures
from properties.plain.outcomes import completed
from properties.plain.survival import HORIZON, inverse_weights
from scipy.special import expit, logit

from survmark.data.splines import distinct_knots

RATES = ("sensitivity", "specificity", "ppv", "npv")
CALIBRATION = ("oe_ratio", "calibration_slope", "ici", "e50", "e90")
RANKING = ("auc", "ipcw auc", "integrated_auc", "c_harrell", "c_uno", *RATES)
OF_ONE = ("brier", "net_benefit", "net_benefit_over_all")
OF_A_PAIR = ("auc", "nri", "nri_cases", "nri_controls", "idi")


class Found(NamedTuple):
    """Arrays whose last axis follows `Study.keys`."""

    estimate: np.ndarray
    draws: np.ndarray | None = None
    """(resamples, keys)"""
    half_differences: np.ndarray | None = None
    """Between each resample's two imputations."""
    imputations: np.ndarray | None = None


class Study:
    """`kind` is the analysis. `chance` gives the draws that the library made, and nothing else.

    With `m` imputations, the cut-offs are the `published` ones.
    """

    def __init__(self, rows, models, kind, chance, *, by, m, published):
        self.rows, self.models, self.kind, self.chance, self.m = rows, models, kind, chance, m
        self.all = np.arange(len(rows))
        self.groups = {"": self.all >= 0} | {sex: rows.sex == sex for sex in ("f", "m") if by}
        self.completed = chance.imputed(rows, self.all, m)
        self.fits = [self._predict(self._fit([one], self.all), one) for one in self.completed]
        self.knots = {
            name: distinct_knots(np.log(-np.log1p(-risk)), 3)
            for name, (_, risk) in self.fits[0].items()
            if risk is not None
        }
        self.keys = {}
        self._reported_cutoffs = published if m else self._cutoffs(self.fits[0], self.all)

    @cached_property
    def apparent(self):
        cutoffs = self._reported_cutoffs
        each = np.array([self._measure(one, self.all, cutoffs)[0] for one in self.fits])
        mean = np.where(self._is(RANKING), expit(logit(each).mean(axis=0)), each.mean(axis=0))
        own = np.array([own for own, _ in self._resamples]).reshape(
            -1, min(len(each), 2), mean.size
        )
        if not self.m:
            return Found(each[0], own[:, 0])
        mean = np.where(np.isfinite(logit(each)).all(axis=0), mean, each.mean(axis=0))
        return Found(mean, own.mean(axis=1), (own[:, 0] - own[:, 1]) / 2, each)

    @cached_property
    def optimism(self):
        estimate = self.apparent.estimate
        gaps = np.array([np.mean(own, axis=0) - on_all() for own, on_all in self._resamples])
        refits = np.array([self.models[score].refits for _, score, _ in self.keys])
        factor = np.where(self._is(RATES), 4 / 3, refits)
        return Found(estimate - factor * _mean(gaps), gaps)

    def held_out(self, kind):
        """Cross-validation, or the jackknife."""
        split, repeats = self.chance.split(self.rows), 5 if self.m and kind != "cv" else 1
        self.apparent  # noqa: B018  # its imputations were drawn first
        leak = self._leak() if self.m else 0.0
        each = [self._each_set(split) for _ in range(repeats)]
        estimate = _mean([estimate for estimate, _ in each]) - leak
        memorises = any(model.memorises for model in self.models.values())
        if kind == "jackknife" and not (self.m or memorises or self.chance.clustered):
            estimate = self._singly(estimate)
        draws = []
        for at in self.chance.resamples(self.rows):
            parts = [self._refit(at[split[at] % 10 != k], 1)[0] for k in np.unique(split % 10)]
            refitted, fixed = (
                self._measure(own, at, held_out=True)[0]
                for own in (_joined(parts, split % 10), each[0][1])
            )
            draws.append(np.where(self._is(CALIBRATION), fixed, refitted))
        return Found(estimate, np.array(draws))

    def centre(self, name):
        """The figures in one centre, by the fits to the others."""
        inside, estimates, draws = self.rows.centre == name, [], []
        held, training = np.flatnonzero(inside), np.flatnonzero(~inside)
        resamples = self.chance.resamples(self.rows[held])
        for turn in range(self.m or 1):
            predictions = self._refit(training, turn=turn)[-1]
            how = {"cutoffs": self._cutoffs(predictions, training), "held_out": True}
            own = resamples[turn : turn + 1] if self.m else resamples
            for at, found in [(held, estimates), *((held[at], draws) for at in own)]:
                found.append(self._measure(predictions, at, within=inside, **how)[0])
        return Found(np.mean(estimates, axis=0), np.array(draws).reshape(-1, len(self.keys)))

    @cached_property
    def _resamples(self):
        """Each one's figures in each of its imputations, and a function for those in everyone."""

        def one(turn, at):
            *own, original = self._refit(at, turn=turn)
            cutoffs = self._cutoffs(own[0], at)
            found = [self._measure(predictions, at, cutoffs)[0] for predictions in own]
            return found, lambda: self._measure(original, self.all, cutoffs)[0]

        return [one(*each) for each in enumerate(self.chance.resamples(self.rows))]

    def _leak(self):
        gains = []
        for turn, at in enumerate(self.chance.resamples(self.rows)):
            own, _, original = self._refit(at, turn=turn)
            how = {"cutoffs": self._reported_cutoffs, "held_out": True}
            gains.append(
                np.subtract(*(self._measure(p, self.all, **how)[0] for p in (own, original)))
            )
        return _mean(gains)

    def _each_set(self, split):
        sets, parts, found = np.unique(split), [], []
        for k in sets:
            training = np.flatnonzero(split != k)
            parts.append(own := self._refit(training)[0])
            how = {"cutoffs": self._cutoffs(own, training), "share": 1 / sets.size}
            found.append(self._measure(own, np.flatnonzero(split == k), held_out=True, **how))
        values, weights = np.swapaxes(found, 0, 1)
        together = _joined(parts, split)
        cases = np.array([self.rows.case[self.groups[group]].sum() for *_, group in self.keys])
        averaged = self._is(RANKING) | (self._is(["calibration_slope"]) & (cases >= 3 * sets.size))
        pooled = self._measure(together, self.all, held_out=True)[0]
        return np.where(averaged, _mean(values, weights), pooled), together

    def _singly(self, estimate):
        """With the measures that one subject can give, or a case and a control."""
        if self.kind == "incident":
            return estimate
        known, rows = inverse_weights(self.rows), self.rows
        kinds = {OF_ONE: np.flatnonzero(known)[:, None], OF_A_PAIR: self.chance.pairs(rows)}

        def measure(predictions, held):
            found = {}
            for group, members in self.groups.items():
                at = held[members[held]]
                case, old = 1.0 * rows.case[at], rows.old[at]
                for name, (score, risk) in predictions.items():
                    own = {} if risk is None else measures.of_risks(case, 1 - case, risk[at], old)
                    found[name, group] = own | {"auc": measures.auc(case, 1 - case, score[at])}
            return np.array([found[key[1:]].get(key[0], np.nan) for key in self.keys])

        for names, sets in kinds.items():
            fits = (self._refit(np.delete(self.all, held))[0] for held in sets)
            changes = [
                measure(own, held) - measure(self.fits[0], held)
                for own, held in zip(fits, sets, strict=True)
            ]
            change = _mean(np.array(changes), known[sets].prod(axis=1, keepdims=True))
            estimate = np.where(self._is(names), self.apparent.estimate + change, estimate)
        return estimate

    def _fit(self, imputations, at):
        training = [rows[at] for rows in imputations]
        return {name: model.fit(training, self.completed) for name, model in self.models.items()}

    def _predict(self, fits, rows):
        return {name: predict(rows) for name, predict in fits.items()}

    def _refit(self, at, n_imputations=2, turn=0):
        """Predictions from each new imputation, and last from one of the whole sample's."""
        imputations = self.chance.imputed(self.rows, at, n_imputations if self.m else 0)
        fits = self._fit(imputations, at)
        own = [self._predict(fits, rows) for rows in imputations]
        return [*own, self._predict(fits, self.completed[turn % self.m]) if self.m else own[0]]

    def _outcomes(self, predictions, at, group, share=1.0, *, held_out=False):
        """By score, its cases and controls. One that memorises completes only its own."""
        trusted = [name for name in predictions if held_out or not self.models[name].memorises]
        used = {
            name: tuple(n for n in predictions if n in {name, *trusted}) for name in predictions
        }
        found = {
            names: completed(self.rows[at], [predictions[n][0][at] for n in names], group, share)
            for names in set(used.values())
        }
        return {name: found[names] for name, names in used.items()}

    def _cutoffs(self, predictions, at):
        if self.kind != "evaluate":
            return None
        each = self._outcomes(predictions, at, self.rows).items()
        return {name: measures.youden(*own, predictions[name][0], at) for name, own in each}

    def _measure(self, predictions, at, cutoffs=None, share=1.0, within=True, *, held_out=False):
        """(2, keys): the values in the rows `at`, and their weights among held-out sets."""
        found = {}
        for group, members in self.groups.items():
            own, whole = at[members[at]], self.rows[members & within]
            if not (self.rows.case[own].any() and (self.rows.time[own] > HORIZON).any()):
                continue
            cases = self.rows.w[own] @ self.rows.case[own]
            each = self._each_score(predictions, own, cutoffs, whole, share, held_out)
            for name, values in each:
                for measure, value in values.items():
                    pair = value if isinstance(value, tuple) else (value, cases)
                    found[measure, name, group] = pair
        self.keys = self.keys or {key: k for k, key in enumerate(found)}
        return np.transpose([found.get(key, (np.nan, np.nan)) for key in self.keys])

    def _each_score(self, predictions, at, cutoffs, group, share, held_out):
        rows = self.rows[at]
        if self.kind == "covariate":
            yield from ((n, measures.covariate_auc(rows, p[0][at])) for n, p in predictions.items())
            return
        if self.kind == "incident":
            sets = measures.RiskSets(rows, np.inf)
            yield from ((n, sets.incident(p[0][at])) for n, p in predictions.items())
            return
        sets, known = measures.RiskSets(rows), inverse_weights(rows)
        outcomes = self._outcomes(predictions, at, group, share, held_out=held_out)
        for name, (score, risk) in predictions.items():
            (case, control), score = outcomes[name], score[at]
            found = {"auc": measures.auc(case, control, score), **sets.concordance(score)}
            found["ipcw auc"] = measures.auc(known * rows.case, known * ~rows.case, score)
            if cutoffs:
                found |= measures.rates(case, control, score > cutoffs[name])
            if risk is not None:
                found |= measures.of_risks(case, control, risk[at], rows.old)
                found |= sets.calibration(risk[at], self.knots[name], case + control)
            yield name, found

    def _is(self, names):
        return np.array([measure in names for measure, *_ in self.keys])


def pooled(estimates, errors, centres, scale, until):
    """The random-effects mean of two centres, and its standard error."""
    forward, back, slope = {
        "logit": (logit, expit, lambda p: 1 / (p * (1 - p))),
        "oe_ratio": (np.log, np.exp, np.reciprocal),
    }.get(scale, (np.positive, np.positive, np.ones_like))
    y, v = forward(estimates), (errors * slope(estimates)) ** 2
    events = (own.w[(own.event == 1) & (own.time <= until)] for own in centres)
    cases = np.array([w.sum() ** 2 / (w @ w) for w in events])
    varies = errors > 1e-10
    v = np.maximum(v, np.median((v * cases)[varies]) / 4 / cases) if varies.any() else 1 / cases
    if (cases < 40).all():
        size = [own.w.sum() for own in centres]
        v = (np.mean(v * size) / size).clip(v / 3, v * 3)
    weights = 1 / (v + max(np.ptp(y) ** 2 - v.sum(), 0) / 2)  # REML's, for two
    mean = np.average(y, weights=weights)
    variance = max(weights @ (y - mean) ** 2, 1) / weights.sum() if varies.any() else np.nan
    return back(mean), np.sqrt(variance) / slope(back(mean))


def _joined(parts, split):
    """Each subject's predictions by the fit without its set."""

    def own(name, k):
        if parts[0][name][k] is None:
            return None
        return np.array([part[name][k] for part in parts])[split, np.arange(split.size)]

    return {name: (own(name, 0), own(name, 1)) for name in parts[0]}


def _mean(values, weights=1.0):
    weights = np.where(np.isnan(values), 0.0, weights)
    return np.nansum(values * weights, axis=0) / weights.sum(axis=0)
