"""The one loop over simulated data sets, what each gave, and the summary of them all."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from survmark.analyses.added_value import added_value
from survmark.analyses.arguments import Scores, name_scores
from survmark.analyses.setup import Setup
from survmark.analyses.simulation.pilot import Pilot
from survmark.analyses.simulation.scenario import Scenario
from survmark.analyses.simulation.selection import Selection
from survmark.analyses.simulation.truth import Estimand, true_values
from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.errors import InputError, collect_warnings
from survmark.inference.blocks import run_jobs
from survmark.inference.estimates import Estimates, results_table
from survmark.models.fixed import Marker
from survmark.models.regression.fitted import FittedModel
from survmark.models.score import Score
from survmark.options import Options

LABELS = [*Estimand._fields, "method", "validation"]
NUMBERS = ["estimate", "se", "lower", "upper", "p_value"]
MAX_DATASETS = 100_000
FALSE_POSITIVE_RATES = np.linspace(0, 1, 101)
_BLOCK_WORK = 500_000  # subjects times resamples: a fraction of a second
_LARGEST_BLOCK = 25
_WORTH_THREADS = 5000  # under this much work a data set is mostly Python, where threads queue
_ROUNDING = 1e-9


class Replicate(NamedTuple):
    """What one data set gave. If it failed, its one message says why."""

    labels: list[tuple[object, ...]]
    numbers: Floats
    messages: list[str]
    n_events: int = 0
    curves: Floats | None = None

    @property
    def failed(self) -> bool:
        """Whether it could not be analysed."""
        return not self.labels


@dataclass(frozen=True, eq=False)
class Replicates:
    """What consecutive data sets gave."""

    each: list[Replicate]

    @property
    def failures(self) -> Counter[str]:
        """How many data sets could not be analysed, by cause."""
        return Counter(one.messages[0] for one in self.each if one.failed)

    def table(self) -> pd.DataFrame:
        """A row for each estimate of each data set. `own_truth` is that of the data set's fits."""
        known: dict[tuple[object, ...], int] = {}
        kinds = [known.setdefault(row, len(known)) for one in self.each for row in one.labels]
        table = pd.DataFrame(list(known), columns=LABELS).astype({"threshold": float})
        table["horizon"] = table["horizon"].replace(np.inf, np.nan)
        table = table.take(kinds).reset_index(drop=True)
        sizes = [len(one.labels) for one in self.each]
        table.insert(0, "dataset", np.arange(len(sizes)).repeat(sizes))
        table[[*NUMBERS, "own_truth"]] = np.vstack([one.numbers for one in self.each])
        return table

    def notes(self) -> list[str]:
        """How many data sets failed or drew a warning, with an example of each."""
        warned = [one.messages[0] for one in self.each if one.messages and not one.failed]
        return [
            f"{counts.total():,} of {len(self.each):,} data sets {what}, such as: "
            f"{counts.most_common(1)[0][0]}"
            for what, counts in (
                ("could not be analysed", self.failures),
                ("drew a warning", Counter(warned)),
            )
            if counts
        ]


@dataclass(frozen=True, eq=False)
class Trial:
    """A study to repeat: draw `n` subjects, and analyse them as `evaluate` would."""

    source: Scenario | Pilot
    scores: Mapping[str, Score]
    horizons: Floats
    n: int
    selection: Selection
    options: Options
    populations: Mapping[float, Cohort] = field(default_factory=dict)
    """If given, each data set's own fits are also judged in these."""
    with_curves: bool = False

    def setup(self, dataset: int) -> Setup:
        """A data set with its scores fitted. It depends on the seed, `n` and its number alone."""
        entropy = np.random.SeedSequence(self.options.seed, spawn_key=(self.n, dataset))
        drawing, resampling = entropy.generate_state(2, np.uint64).tolist()
        options = replace(self.options, seed=resampling, n_jobs=1, progress=False)
        return Setup(self.source.sample(self.n, drawing), self.scores, self.horizons, options)

    def run(self, datasets: range, label: str) -> Replicates:
        """Analyse some data sets."""
        resamples = self.options.n_resamples if self.options.resamples else 1
        n_jobs = self.options.n_jobs or (1 if self.n * resamples < _WORTH_THREADS else None)
        blocks = run_jobs(
            self._run_block,
            len(datasets),
            int(np.clip(_BLOCK_WORK // (self.n * resamples), 1, _LARGEST_BLOCK)),
            label,
            replace(self.options, n_jobs=n_jobs),
            lambda block: datasets[block.start : block.stop],
        )
        return Replicates([replicate for block in blocks for replicate in block])

    def _run_block(self, datasets: range) -> list[Replicate]:
        replicates = []
        for dataset in datasets:
            with collect_warnings(quiet=True) as warnings:
                try:
                    replicates.append(self._analyse(self.setup(dataset), warnings))
                except InputError as error:
                    nothing = np.empty((0, len(NUMBERS) + 1))
                    replicates.append(Replicate([], nothing, [str(error)]))
        return replicates

    def _analyse(self, setup: Setup, warnings: list[str]) -> Replicate:
        parts = [setup.run(tasks).estimates] if (tasks := self.selection.tasks(setup)) else []
        if "likelihood_ratio" in self.selection.measures:
            parts.append(
                added_value(setup).where(lambda row: "cause" not in dict(row.quantity.labels))
            )
        estimates = Estimates.join(parts)
        if not estimates.rows:
            raise InputError("The models are not nested in this data set.")
        own = true_values(setup, self.populations, self.selection) if self.populations else {}
        labels, truths = [], []
        for row in estimates.rows:
            estimand = Estimand.of(row)
            labels.append((*estimand, row.quantity.method, row.validation))
            truths.append(own.get(estimand, np.nan))
        empty = np.full(len(labels), np.nan)
        columns = [estimates.numbers.get(name, empty) for name in NUMBERS]
        curves = self._curves(setup) if self.with_curves else None
        n_events = setup.sample.n_events()
        return Replicate(
            list(labels), np.column_stack([*columns, truths]), warnings, n_events, curves
        )

    def _curves(self, setup: Setup) -> Floats:
        """Each score's sensitivity at `FALSE_POSITIVE_RATES`, at the first horizon."""
        horizon, curves = self.horizons[0], []
        outcomes = setup.outcomes(horizon, *self.scores)
        for name in self.scores:
            curve = self.selection.estimators.roc.curve(outcomes, setup.prediction(name, horizon))
            true, false = (1 - side[0, ::-1] / side[0, -1] for side in curve[1:])
            curves.append(np.interp(FALSE_POSITIVE_RATES, false, true))
        return np.array(curves)


def portable_scores(scores: Scores) -> dict[str, Score]:
    """Scores by name that suit any cohort. A fitted model leaves its patients' rows behind."""
    named = name_scores(scores)
    for name, score in named.items():
        if isinstance(score, Marker) and not score.columns:
            raise InputError(
                f"The score {name!r} is an array, but each data set is new. Name a column."
            )
        if isinstance(score, FittedModel):
            named[name] = score.without_rows()
    return named


def summarise_datasets(datasets: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """A row for each estimate, with Monte Carlo errors (Morris, White and Crowther 2019)."""
    datasets = datasets.reindex(columns=[*LABELS, *NUMBERS, "truth", "truth_mcse"])
    truth, lower, upper = (datasets[name] for name in ("truth", "lower", "upper"))
    covered = (lower - _ROUNDING <= truth) & (truth <= upper + _ROUNDING)
    scored = datasets.assign(
        truth=truth.where(datasets["estimate"].notna()),
        bias=datasets["estimate"] - truth,
        coverage=covered.astype(float).where(truth.notna() & lower.notna()),
        power=(datasets["p_value"] < alpha).astype(float).where(datasets["p_value"].notna()),
    )
    groups = scored.groupby(LABELS, sort=False, dropna=False)
    numbers = groups[["estimate", "se", "lower", "upper", "truth", "bias", "coverage", "power"]]
    mean, error, used = numbers.mean(), numbers.sem(), groups["estimate"].count()
    spread, fixed_error = groups["estimate"].std(), groups["truth_mcse"].first()
    columns = {
        **mean[["estimate", "se", "lower", "upper", "truth", "bias"]],
        "empirical_se": spread,
        **mean[["coverage", "power"]],
        "n_used": used,
        "truth_mcse": fixed_error.fillna(error["truth"]),
        "estimate_mcse": error["estimate"],
        "bias_mcse": np.hypot(error["bias"], fixed_error.fillna(0)),
        "empirical_se_mcse": spread / np.sqrt(2 * (used - 1).clip(lower=1)),
        **{f"{name}_mcse": error[name] for name in ("se", "coverage", "power")},
    }
    table = pd.DataFrame(columns).reset_index()
    if table["threshold"].isna().all():
        del table["threshold"]
    return results_table({str(name): column for name, column in table.items()})
