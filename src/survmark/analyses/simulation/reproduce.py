"""The simulation study of French et al., run again."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from survmark.analyses.calls import recorded
from survmark.analyses.keywords import with_shared_help
from survmark.analyses.simulation import paper
from survmark.analyses.simulation.replicates import Replicates
from survmark.analyses.simulation.results import Reproduction
from survmark.analyses.simulation.scenario import Scenario
from survmark.analyses.simulation.selection import Selection
from survmark.analyses.simulation.summary import summarise_datasets
from survmark.analyses.simulation.trials import FALSE_POSITIVE_RATES, MAX_DATASETS, Trial
from survmark.analyses.simulation.truth import large_sample_values, large_setups
from survmark.errors import check_count, collect_warnings
from survmark.models.additive import AdditiveHazards
from survmark.models.cox.model import Cox
from survmark.models.fixed import Marker
from survmark.options import Options, Progress, Seed, make_seed


@recorded
@with_shared_help
def reproduce(
    *,
    n_datasets: int = paper.N_DATASETS,
    n_resamples: int = paper.N_RESAMPLES,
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
        make_seed(rng), n_resamples=n_resamples, interval="wald", n_jobs=n_jobs, progress=progress
    )
    selection = Selection.of(("auc", "nri"), thresholds, "nne", span, family="classical")
    horizons, runs, curves = np.array([paper.HORIZON]), {}, []
    for setting, (truth, optimal) in paper.SETTINGS.items():
        scenario = Scenario(truth, correlation=paper.CORRELATION, censoring=paper.CENSORING)
        scores = {"z": Cox("z"), "linear": Cox("x + z"), "optimal": Cox(optimal)}
        trial = Trial(
            scenario, scores, horizons, paper.N_SUBJECTS, selection, options, with_curves=True
        )
        runs[setting] = trial.run(range(n_datasets), executor, f"Setting {setting}")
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
        pd.DataFrame(_compare_scales(selection, options, n_datasets, executor)),
        pd.concat(curves, ignore_index=True),
        {"n_datasets": n_datasets, "n_resamples": n_resamples, "thresholds": selection.thresholds},
        tuple(f"In setting {k}, {remark}" for k, run in runs.items() for remark in run.remarks()),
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
    table = ours[["estimate", "se"]].reindex(list(paper.TABLE_2)).reset_index()
    table[["published", "published_se"]] = list(paper.TABLE_2.values())
    return table


def _table_3(datasets: Mapping[int, pd.DataFrame]) -> Iterator[dict[str, Any]]:
    for (setting, combination, alpha), published in paper.TABLE_3.items():
        rows = datasets[setting][datasets[setting]["score"] == combination]
        rejects = rows.pivot(index="dataset", columns="measure", values="p_value") < alpha
        for (auc, nri), count in zip(product([False, True], repeat=2), published, strict=True):
            cell = (rejects["delta_auc"] == auc) & (rejects["nri"] == nri)
            yield {
                "setting": setting, "combination": combination, "alpha": alpha,
                "auc_significant": auc, "nri_significant": nri, "count": cell.sum(),
                "share": cell.mean(), "published": count,
                "published_share": count / paper.N_DATASETS,
            }  # fmt: skip


def _compare_scales(
    selection: Selection, options: Options, n_datasets: int, executor: Executor | None
) -> Iterator[dict[str, Any]]:
    """Under each true hazard: the true score's AUC, and the mean estimate for each kind of fit."""
    selection, options = replace(selection, measures=("auc",)), replace(options, inference="none")
    scores = {"multiplicative": Cox("x * z"), "additive": AdditiveHazards("x * z")}
    for hazard, (shape, horizon, published) in paper.SCALES.items():
        with collect_warnings(quiet=True):  # of the negative hazard, which the result explains
            scenario = Scenario(
                "m", derived={"m": paper.INTERACTION}, correlation=paper.CORRELATION,
                hazard=hazard, shape=shape, censoring=paper.CENSORING,
            )  # fmt: skip
        horizons = np.array([horizon])
        large = large_setups(scenario, {"m": Marker("m")}, horizons, None)
        ((truth, _),) = large_sample_values(scenario, large, selection).values()
        trial = Trial(scenario, scores, horizons, paper.N_SUBJECTS, selection, options)
        rows = trial.run(range(n_datasets), executor, f"True {hazard} hazard").table()
        aucs = rows[rows["measure"] == "auc"].groupby("score")["estimate"].mean()
        for score, auc in {"true score": truth, **aucs[list(scores)]}.items():
            labels = {"true_hazard": hazard, "horizon": horizon, "score": score}
            yield labels | {"auc": auc, "published": published[score]}
