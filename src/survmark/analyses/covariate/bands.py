"""Pointwise bands of the kind that `interval` asks for."""

from typing import TypeAlias

import numpy as np

from survmark.arrays import Floats
from survmark.errors import InputError
from survmark.inference.pointwise import PointwiseBands
from survmark.options import Options

MAX_KEPT_CURVES = 1_000_000  # over all the resamples: about 0.8 GB


class PercentileBands:
    """As `PointwiseBands`, but from the resampled curves themselves, which it must keep."""

    def __init__(self, estimate: Floats) -> None:
        self._shape = estimate.shape
        self._blocks: list[list[Floats]] = [[] for _ in estimate]

    def add(self, curve: int, draws: Floats) -> None:
        """Keep a block of resamples of one curve, (B, points), leaving out any with NaN."""
        self._blocks[curve].append(draws[~np.isnan(draws).any(axis=1)])

    def limits(self, confidence_level: float) -> tuple[Floats, Floats]:
        """The lower and upper limits; NaN with fewer than two resamples."""
        ends, tail = np.full((2, *self._shape), np.nan), (1 - confidence_level) / 2
        for curve, blocks in enumerate(self._blocks):
            if len(draws := np.vstack(blocks)) > 1:
                ends[:, curve] = np.quantile(draws, [tail, 1 - tail], axis=0)
        return ends[0], ends[1]


Bands: TypeAlias = PointwiseBands | PercentileBands


def empty_bands(estimate: Floats, options: Options) -> Bands:
    """Bands around (curves, points), ready for their resamples."""
    if options.interval != "percentile":
        return PointwiseBands(estimate)
    if len(estimate) * options.n_resamples > MAX_KEPT_CURVES:
        raise InputError(
            f"interval='percentile' keeps every resampled curve, but {len(estimate):,} curves in "
            f"{options.n_resamples:,} resamples pass the limit of {MAX_KEPT_CURVES:,}. Ask for "
            "fewer, or use interval='wald'."
        )
    return PercentileBands(estimate)
