"""Whether a cohort is largely the one that a model was fitted on, judged without its rows.

Two independent samples differ by chance. A cohort that agrees with the fitting one far more
closely than chance allows shares its subjects. The tests are chi-squared, in the lower tail.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtr

from survmark.arrays import Floats, Indices
from survmark.data.cohort import Cohort
from survmark.data.columns import get_column, missing_rows
from survmark.data.fingerprint import row_hashes
from survmark.data.horizons import earliest_tie
from survmark.data.round_numbers import roundest
from survmark.data.sample import Sample
from survmark.models.regression.encoding import Inputs

_FIRST_BAND = 25  # subjects; each later band has as many as all before it
_PER_BIN = 5
_MOST_BINS = 16
_MOST_COLUMNS = 20


@dataclass(frozen=True)
class Sketch:
    """Counts of subjects in a few bins, to which a hash of each row assigns them.

    Bins hold five subjects or more on average, so no row can be read from them. Each band of
    follow-up has its own, so that the early ones still agree after follow-up is cut short.
    """

    edges: tuple[float, ...]
    """The times at which a new band starts."""
    counts: tuple[tuple[int, ...], ...]
    """By band, and then by bin."""

    @classmethod
    def of(cls, sample: Sample, columns: Sequence[str]) -> "Sketch":
        """The sketch of a sample's subjects."""
        time, size, passed = sample.time, _FIRST_BAND, 0
        edges: list[float] = []
        while size + max(_FIRST_BAND, size // 2) <= time.size:
            edge = roundest(time[size], time[size + size // 4])
            if (before := int(time.searchsorted(earliest_tie(edge)))) >= passed + 2 * _PER_BIN:
                edges.append(edge)
                passed = before
            size *= 2
        bands = _bands(sample.cohort, sample.rows, columns, edges)
        counts = (_bins(band, min(max(band.size // _PER_BIN, 1), _MOST_BINS)) for band in bands)
        return cls(tuple(edges), tuple(tuple(own.tolist()) for own in counts))

    def chance(self, cohort: Cohort, columns: Sequence[str]) -> float:
        """The chance that independent subjects agree this well, in the best run of first bands."""
        gaps = np.isnan(cohort.time) | (cohort.status < 0)
        for name in columns:
            gaps |= missing_rows(cohort.data, name)
        bands = _bands(cohort, np.flatnonzero(~gaps), columns, self.edges)
        old = np.concatenate(self.counts).astype(float)
        new = np.concatenate(
            [_bins(b, len(own)) for b, own in zip(bands, self.counts, strict=True)]
        )
        best = 1.0
        for stop in np.cumsum([len(own) for own in self.counts]):
            a, b = old[:stop], new[:stop]
            used = a + b > 0
            if used.sum() > 1 and 0 < a.sum() / 3 <= b.sum() <= 3 * a.sum():
                ratio = a.sum() / b.sum()
                # A twelfth is the variance of rounding: whole counts can agree exactly by chance.
                statistic = (((a - ratio * b) ** 2 + 1 / 12)[used] / (a + b)[used]).sum() / ratio
                best = min(best, float(chdtr(used.sum() - 1, statistic)))
        return min(best * len(self.counts), 1.0)


def _bands(
    cohort: Cohort, rows: Indices, columns: Sequence[str], edges: Sequence[float]
) -> list[Indices]:
    """The hashes of the rows in each band of follow-up."""
    values = [get_column(cohort.data, name) for name in sorted(set(columns))]
    hashes = row_hashes([cohort.time, cohort.status == 1], values)[rows] >> np.uint64(33)
    band = np.searchsorted([earliest_tie(edge) for edge in edges], cohort.time[rows], "right")
    return [hashes[band == k].astype(np.intp) for k in range(len(edges) + 1)]


def _bins(hashes: Indices, size: int) -> Indices:
    return np.bincount(hashes % size, minlength=size)


def chance_of_moments(inputs: Inputs, sampling: Floats, n_fitted: int) -> float:
    """The chance that independent subjects come this close to the fitted means and variances.

    The encoding gave the fitting rows a weighted mean of 0 and a mean square of 1.
    """
    x, n = inputs.x[:_MOST_COLUMNS], sampling.size
    scale = 1 / n + 1 / n_fitted
    means = x @ sampling / n
    if not len(x) or n < 5 * len(x) or np.abs(means).max() > 2 * np.sqrt(scale):
        return 1.0
    gaps = np.r_[means, np.mean(x * x, axis=1) - 1]
    variances, axes = np.linalg.eigh(np.cov(np.r_[x, x * x]))
    kept = variances > 1e-9 * variances[-1]  # the square of an indicator adds nothing
    if not kept.any():
        return 1.0
    statistic = ((gaps @ axes[:, kept]) ** 2 / variances[kept]).sum() / scale
    # Columns with few values can agree exactly by chance.
    grain = sum(1 / max(np.unique(column[:1000]).size - 1, 1) ** 2 for column in x) / (6 * n)
    return float(chdtr(kept.sum(), statistic + grain))
