"""The simulation study of French et al. (2016), section 4.1 and the Discussion, run again."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from itertools import product
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from survmark.analyses.calls import recorded
from survmark.analyses.keywords import with_shared_help
from survmark.analyses.results.presentable import Presentable
from survmark.analyses.simulation.scenario import Scenario
from survmark.analyses.simulation.selection import Selection
from survmark.analyses.simulation.trials import (
    FALSE_POSITIVE_RATES,
    MAX_DATASETS,
    Replicates,
    Trial,
    summarise_datasets,
)
from survmark.analyses.simulation.truth import large_sample_values, large_setups
from survmark.errors import check_count, collect_warnings
from survmark.files.spreadsheets import csv_bytes
from survmark.models.additive import AdditiveHazards
from survmark.models.cox.model import Cox
from survmark.models.fixed import Marker
from survmark.options import Options, Progress, Seed, make_seed
from survmark.report.document import Document
from survmark.report.topics import reproduction as topic

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_SUBJECTS, N_DATASETS, N_RESAMPLES = 300, 1000, 200
CORRELATION, CENSORING, HORIZON = 0.3, 0.2, 0.25

SETTINGS = {
    1: ("x + 1.5 * x^2 + z", "x + x^2 + z"),
    2: ("0.5 * x + 0.5 * z + 1.5 * x * z", "x * z"),
}
"""The true score, and the formula of the optimal combination."""

TABLE_2 = {
    (1, "linear", "delta_auc"): (0.038, 0.028),
    (1, "optimal", "delta_auc"): (0.168, 0.030),
    (1, "linear", "nri"): (0.073, 0.135),
    (1, "optimal", "nri"): (0.377, 0.083),
    (2, "linear", "delta_auc"): (0.043, 0.030),
    (2, "optimal", "delta_auc"): (0.183, 0.043),
    (2, "linear", "nri"): (0.193, 0.289),
    (2, "optimal", "nri"): (0.413, 0.107),
}
"""The mean estimate and the mean standard error."""

TABLE_3 = {
    (1, "linear", 0.05): (769, 31, 130, 70),
    (1, "optimal", 0.01): (0, 0, 20, 980),
    (2, "linear", 0.05): (615, 141, 148, 96),
    (2, "optimal", 0.01): (11, 27, 85, 877),
}
"""At that level, the data sets in which neither test rejects, the NRI's, the AUC's, and both."""

INTERACTION = "x + 0.5 * z + 2 * x * z"
SCALES: dict[Literal["multiplicative", "additive"], tuple[int, float, dict[str, float]]] = {
    "multiplicative": (1, 0.25, {"true score": 0.881, "multiplicative": 0.871, "additive": 0.851}),
    "additive": (2, 0.42, {"true score": 0.762, "multiplicative": 0.738, "additive": 0.729}),
}
"""For each true hazard: its shape, the horizon, and the AUCs of the true score and of each fit.

The paper's additive time, (sqrt(M^2 - 4 log U) - M) / 2, has the cumulative hazard t^2 + M t.
"""


_TABLES = ("table2", "table3", "scales", "figure2")


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction(Presentable):
    """The paper's tables and figure, with the published values alongside, from `reproduce`.

    `save` also writes `table2.csv`, `table3.csv`, `scales.csv` and `figure2.csv`.

    Attributes
    ----------
    table2 : DataFrame
        The mean estimate and the mean standard error. The NRI is a share, not a percentage.
    table3 : DataFrame
        The data sets by which of the two tests rejected.
    scales : DataFrame
        AUCs of multiplicative and additive fits, under each kind of true hazard.
    figure2 : DataFrame
        The mean ROC curves.
    seed : int
        The seed that repeats this result.

    Examples
    --------
    >>> import survmark as sm
    >>> result = sm.reproduce(n_datasets=2, n_resamples=10, rng=1)
    >>> result.scales["published"].tolist()
    [0.881, 0.871, 0.851, 0.762, 0.738, 0.729]
    """

    _table: pd.DataFrame
    table2: pd.DataFrame
    table3: pd.DataFrame
    scales: pd.DataFrame
    figure2: pd.DataFrame
    _design: Mapping[str, Any]
    notes: tuple[str, ...]
    seed: int

    def table(self) -> pd.DataFrame:
        """Every estimate in each setting.

        Returns
        -------
        DataFrame
            As a simulation's table, with `setting`, and without the truth.

        Examples
        --------
        >>> import survmark as sm
        >>> result = sm.reproduce(n_datasets=2, n_resamples=10, rng=1)
        >>> result.table()["setting"].unique().tolist()
        [1, 2]
        """
        unknown = self._table.filter(regex="^(truth|bias|coverage)").columns
        return self._table.drop(columns=unknown)

    def plot(self, ax: "Axes | None" = None, *, setting: int = 1) -> "Axes":
        """Draw one panel of the paper's Figure 2.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, on a new figure.
        setting : {1, 2}, default 1
            Which of the paper's settings.

        Returns
        -------
        Axes
            Those drawn on.

        Examples
        --------
        >>> import survmark as sm
        >>> result = sm.reproduce(n_datasets=2, n_resamples=10, rng=1)
        >>> result.plot(setting=2).get_title("left")
        'Setting 2'
        """
        return topic.draw_curves(self.figure2, self._table, setting, ax)

    def _own_files(self) -> dict[str, bytes]:
        return {f"{name}.csv": csv_bytes(getattr(self, name)) for name in _TABLES}

    def _summary(self) -> Document:
        tables = {name: getattr(self, name) for name in _TABLES}
        return topic.document(tables, self._table, self.notes, **self._design)


@recorded
@with_shared_help
def reproduce(
    *,
    n_datasets: int = N_DATASETS,
    n_resamples: int = N_RESAMPLES,
    thresholds: float | Iterable[float] = 0.5,
    span: float | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
    executor: Executor | None = None,
) -> Reproduction:
    """Figure 2, Tables 2 and 3 and the comparison of hazard scales of French et al. (2016).

    The paper (Stat Methods Med Res 25: 255-271) simulates how much of a marker's value a plain
    linear combination can hide. This runs its design, with its estimators, and sets the results
    beside the published ones.

    Parameters
    ----------
    n_datasets : int, default 1000
        The number of data sets in each setting. The default is the paper's.
    n_resamples : int, default 200
        The number of bootstrap resamples in each data set. The default is the paper's.
    thresholds : float or list of float, default 0.5
        For the NRI. The paper does not state them.
    span : float, optional
        For the `nne` AUC. The paper does not state it; by default 0.25 n^-0.2.

    Returns
    -------
    Reproduction
        `.table2`, `.table3`, `.scales` and `.figure2` are DataFrames of the paper's results.

    Raises
    ------
    InputError
        If an argument is invalid.

    Examples
    --------
    >>> import survmark as sm
    >>> result = sm.reproduce(n_datasets=2, n_resamples=10, rng=1)
    >>> result.table2[["setting", "combination", "measure", "published"]].head(2)
       setting combination    measure  published
    0        1      linear  delta_auc      0.038
    1        1     optimal  delta_auc      0.168
    """
    check_count("n_datasets", n_datasets, 2, MAX_DATASETS)
    options = Options(
        make_seed(rng), n_resamples=n_resamples, interval="wald", n_jobs=n_jobs, progress=progress,
        executor=executor,
    )  # fmt: skip
    selection = Selection.of(("auc", "nri"), thresholds, "nne", span, family="classical")
    horizons, runs, curves = np.array([HORIZON]), {}, []
    for setting, (truth, optimal) in SETTINGS.items():
        scenario = Scenario(truth, correlation=CORRELATION, censoring=CENSORING)
        scores = {"z": Cox("z"), "linear": Cox("x + z"), "optimal": Cox(optimal)}
        trial = Trial(scenario, scores, horizons, N_SUBJECTS, selection, options, with_curves=True)
        runs[setting] = trial.run(range(n_datasets), f"Setting {setting}")
        curves += _mean_curves(setting, scores, runs[setting])
    datasets = {setting: run.table() for setting, run in runs.items()}
    summaries = [
        summarise_datasets(rows, 0.05).assign(setting=setting) for setting, rows in datasets.items()
    ]
    summary = pd.concat(summaries, ignore_index=True)
    return Reproduction(
        summary,
        _table_2(summary),
        pd.DataFrame(_table_3(datasets)),
        pd.DataFrame(_compare_scales(selection, options, n_datasets)),
        pd.concat(curves, ignore_index=True),
        {"n_datasets": n_datasets, "n_resamples": n_resamples, "thresholds": selection.thresholds},
        tuple(f"In setting {k}, {note}" for k, run in runs.items() for note in run.notes()),
        options.seed,
    )


def _mean_curves(setting: int, scores: Iterable[str], run: Replicates) -> list[pd.DataFrame]:
    means = np.mean([one.curves for one in run.each if one.curves is not None], axis=0)
    shared = {"setting": setting, "specificity": 1 - FALSE_POSITIVE_RATES}
    return [
        pd.DataFrame(shared | {"combination": name, "sensitivity": curve})
        for name, curve in zip(scores, means, strict=True)
    ]


def _table_2(summary: pd.DataFrame) -> pd.DataFrame:
    keys = ["setting", "combination", "measure"]
    ours = summary.rename(columns={"score": "combination"}).set_index(keys)
    table = ours[["estimate", "se"]].reindex(list(TABLE_2)).reset_index()
    table[["published", "published_se"]] = list(TABLE_2.values())
    return table


def _table_3(datasets: Mapping[int, pd.DataFrame]) -> Iterator[dict[str, Any]]:
    for (setting, combination, alpha), published in TABLE_3.items():
        rows = datasets[setting][datasets[setting]["score"] == combination]
        rejects = rows.pivot(index="dataset", columns="measure", values="p_value") < alpha
        for (auc, nri), count in zip(product([False, True], repeat=2), published, strict=True):
            cell = (rejects["delta_auc"] == auc) & (rejects["nri"] == nri)
            yield {
                "setting": setting, "combination": combination, "alpha": alpha,
                "auc_significant": auc, "nri_significant": nri, "count": cell.sum(),
                "share": cell.mean(), "published": count,
                "published_share": count / N_DATASETS,
            }  # fmt: skip


def _compare_scales(
    selection: Selection, options: Options, n_datasets: int
) -> Iterator[dict[str, Any]]:
    """Under each true hazard: the true score's AUC, and the mean estimate for each kind of fit."""
    selection, options = replace(selection, measures=("auc",)), replace(options, inference="none")
    scores = {"multiplicative": Cox("x * z"), "additive": AdditiveHazards("x * z")}
    for hazard, (shape, horizon, published) in SCALES.items():
        with collect_warnings(quiet=True):  # of the negative hazard, which the result explains
            scenario = Scenario(
                "m", derived={"m": INTERACTION}, correlation=CORRELATION,
                hazard=hazard, shape=shape, censoring=CENSORING,
            )  # fmt: skip
        horizons = np.array([horizon])
        large = large_setups(scenario, {"m": Marker("m")}, horizons, None)
        ((truth, _),) = large_sample_values(scenario, large, selection).values()
        trial = Trial(scenario, scores, horizons, N_SUBJECTS, selection, options)
        rows = trial.run(range(n_datasets), f"True {hazard} hazard").table()
        aucs = rows[rows["measure"] == "auc"].groupby("score")["estimate"].mean()
        for score, auc in {"true score": truth, **aucs[list(scores)]}.items():
            labels = {"true_hazard": hazard, "horizon": horizon, "score": score}
            yield labels | {"auc": auc, "published": published[score]}
