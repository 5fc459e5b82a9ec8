"""Counting the simulated studies that show added value."""

from collections.abc import Iterable
from concurrent.futures import Executor
from dataclasses import replace

import pandas as pd

from survmark.analyses.simulation.power_curves import SERIES
from survmark.analyses.simulation.trials import Trial

TESTS = {"likelihood_ratio": "likelihood_ratio", "delta_auc": "auc", "nri": "nri"}
"""Each test, and the measure that gives it."""
_MEASURES = TESTS | {"wald": "likelihood_ratio"}
_SCOUTS = 100  # data sets that show whether a size is worth the rest


class Tally:
    """Rejections by test and sample size."""

    def __init__(self, trial: Trial, alpha: float, executor: Executor | None) -> None:
        self._trial, self._alpha, self._executor = trial, alpha, executor
        self._parts: list[pd.DataFrame] = []
        self.remarks: list[str] = []
        """On the failures at the largest size that had any."""

    @property
    def counts(self) -> pd.DataFrame:
        """`rejections`, `n_datasets`, `n_failed` and their `events`, for each test and `n`."""
        if not self._parts:
            return pd.DataFrame(columns=[*SERIES, "n", "rejections", "n_datasets"])
        groups = pd.concat(self._parts).groupby([*SERIES, "n"], sort=False, dropna=False)
        counts, order = groups.sum().reset_index(), list(TESTS.values())
        return counts.iloc[counts["measure"].map(_MEASURES).map(order.index).argsort(kind="stable")]

    def add(self, n: int, datasets: range, measures: Iterable[str]) -> None:
        """Run more studies of `n` subjects."""
        selection = replace(self._trial.selection, measures=tuple(measures))
        trial = replace(self._trial, n=n, selection=selection)
        replicates = trial.run(datasets, self._executor, f"n = {n:,}")
        if replicates.failures:
            self.remarks = [f"At n = {n:,}, {replicates.remarks()[0]}"]
        rows = replicates.table()
        # Each data set gives the test of added value that suits it. All go by the usual one's name.
        rows["test"] = rows["measure"].map(_MEASURES)
        usual = rows[rows["measure"] == "wald"].groupby("score")["method"].first()
        rows = rows.dropna(subset="test").drop_duplicates(["dataset", "test", "score"])
        for score, method in usual.items():
            own = (rows["test"] == "likelihood_ratio") & (rows["score"] == score)
            rows.loc[own, "method"] = method
            if method.startswith("robust"):
                rows.loc[own, "measure"] = "wald"
        rows["shown"] = (rows["p_value"] < self._alpha) & (rows["estimate"] > 0)
        groups = rows.groupby(["measure", "score"], sort=False)
        part = groups[SERIES[2:]].first().assign(n=n, n_datasets=len(datasets))
        part["rejections"] = groups["shown"].sum()
        part["n_failed"] = len(datasets) - groups["p_value"].count()
        part["events"] = sum(one.n_events for one in replicates.each)
        if len(part):
            self._parts.append(part.reset_index())

    def search(self, sizes: list[int], n_datasets: int, target: float) -> None:
        """Climb the sizes. A test gets few studies far below the target, and none well past it."""
        measures, scouts = list(self._trial.selection.measures), min(_SCOUTS, n_datasets)
        for n in sizes:
            self.add(n, range(scouts), measures)
            near = [name for name in measures if max(self._powers(n, name)) > target / 2]
            if near and scouts < n_datasets:
                self.add(n, range(scouts, n_datasets), near)
            past = target + (1 - target) / 4
            if not (measures := [name for name in measures if min(self._powers(n, name)) < past]):
                return

    def _powers(self, n: int, measure: str) -> list[float]:
        counts = self.counts
        own = counts[(counts["n"] == n) & (counts["measure"].map(_MEASURES) == measure)]
        return (own["rejections"] / own["n_datasets"]).tolist() or [0.0]
