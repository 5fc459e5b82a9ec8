"""The fits to an analysis's first bootstrap resamples, which a report's parts share."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from survmark.arrays import Floats
from survmark.data.prediction import Forecast
from survmark.errors import collect_warnings
from survmark.inference.blocks import run_jobs
from survmark.inference.plan import Plan
from survmark.inference.predictions import Predictions, room_for, take
from survmark.models.imputation.imputation import Refits

Part = TypeVar("Part")
_FEWEST, _MOST, _MOST_IF_SLOW = 20, 200, 100  # resamples
_WORK = 2_000_000  # resamples times rows
_FOR_CURVES, _FOR_CURVES_IF_LARGE, _LARGE = 100, 50, 2_000  # resamples, and rows
_LARGEST_BLOCK = 50


class FirstResamples:
    """The same fits as the estimates had, made again on first use.

    Args:
        plan: The scores and the resampling. It needs no tasks.
        horizons: Those at which the fits' predictions are kept.

    Attributes:
        count: How many resamples a report can afford to fit.
        for_curves: How many of those it can afford to draw every curve in.
    """

    def __init__(self, plan: Plan, horizons: Sequence[float]) -> None:
        self.plan, self._horizons, n = plan, horizons, len(plan.sample)
        most = _MOST_IF_SLOW if any(p.largest_block for p in plan.predictors.values()) else _MOST
        self.count = min(plan.options.n_resamples, most, max(_WORK // n, _FEWEST))
        self.for_curves = min(self.count, _FOR_CURVES_IF_LARGE if n > _LARGE else _FOR_CURVES)
        self._kept: dict[range, Refits] = {}

    def each_block(
        self, work: Callable[[range, Floats, Refits], Part], at_least: int, stage: str
    ) -> list[Part]:
        """What `work` makes of the numbers, counts and fits of `at_least` so many resamples."""
        plan, options = self.plan, self.plan.options
        size = options.block_size or min(plan.largest_block, _LARGEST_BLOCK)
        n_resamples = max(min(-(-at_least // size) * size, self.count), at_least)

        def job(resamples: range) -> Part:
            counts = plan.resampling.bootstrap(resamples)
            return work(
                resamples, counts, self._kept.get(resamples) or self._fit(resamples, counts)
            )

        with collect_warnings(quiet=True):
            return run_jobs(job, n_resamples, size, stage, options)

    def _fit(self, resamples: range, counts: Floats) -> Refits:
        fits, imputes = self.plan.refit(counts, "resample", resamples), bool(self.plan.imputation)
        room = room_for(self.plan, len(self._horizons)) // (3 if imputes else 1)
        if room < self.for_curves:
            return fits
        fits = Refits(*map(self._as_arrays, fits) if imputes else [self._as_arrays(fits.own)] * 3)
        if resamples.start < self.for_curves:
            self._kept[resamples] = fits
        return fits

    def _as_arrays(self, forecasts: Mapping[str, Forecast]) -> dict[str, Forecast]:
        """Without the fits themselves, which may be whole forests."""
        size = max(one.failed.size for one in forecasts.values())
        predictions = Predictions(self.plan, size, self._horizons)
        predictions.put(take(self.plan, forecasts, slice(None), horizons=self._horizons))
        plain = predictions.forecasts()
        for name, forecast in forecasts.items():
            plain[name].chosen = forecast.chosen
        return plain
