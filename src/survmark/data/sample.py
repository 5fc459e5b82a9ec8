"""The rows that an analysis uses, sorted once by time."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from survmark.arrays import Codes, Flags, Floats, Indices, keep_freed_memory
from survmark.data.clusters import FEWEST_CLUSTERS, Clusters, renumbered
from survmark.data.cohort import Cohort
from survmark.data.columns import column_name, missing_rows, numeric_column
from survmark.data.entry import tied_together
from survmark.data.horizons import earliest_cut, earliest_tie, format_horizon, latest_tie
from survmark.data.prediction import Memo
from survmark.errors import InputError, warn
from survmark.kernels.risk_sets import RiskSets, risk_sets
from survmark.kernels.rounding import tie_times
from survmark.kernels.sorting import sort_rows

FEWEST_SUBJECTS = 10
"""Of cases, and of controls, for an interval or test: with fewer, noise often passes."""
_FEWEST_TO_JUDGE = 10
_FEWEST_AT_A_CUT = 10  # censored at one time, to show that follow-up was cut there


@dataclass(frozen=True, eq=False)
class Sample:
    """Complete rows in time order. At a tied time: events, competing events, then censorings."""

    cohort: Cohort
    rows: Indices
    """Each subject's position in the cohort."""
    time: Floats
    """The cohort's times, with those that are equal up to rounding made exactly equal."""
    status: Codes
    """0 censored, 1 event, 2 and up competing events."""
    sampling: Floats
    """Sampling weights with a mean of one; all ones if the cohort has none."""
    missing: dict[str, int]
    """For each column that cost rows, how many it lacks."""
    imputed: dict[str, int] = field(default_factory=dict)
    """For each column whose gaps were kept to be imputed, how many it has."""
    beyond: tuple[str, ...] = ()
    """The columns whose values beyond a detection limit are to be imputed."""
    cluster: Indices | None = None
    """Each subject's cluster, numbered from 0 with none unused; None if the cohort has none."""
    entry: Floats | None = None
    """A subject is at risk at u if entry < u <= time, or entry is 0. None if nobody enters late."""
    columns: tuple[str, ...] = ()
    """Those that its rows were chosen for. No others are sent to an executor's workers."""
    _memo: Memo = field(default_factory=Memo, init=False, repr=False)

    @classmethod
    def select(
        cls,
        cohort: Cohort,
        columns: Iterable[str] = (),
        arrays: Mapping[str, Floats] | None = None,
        *,
        for_resampling: bool = False,
        keep_gaps: Collection[str] = (),
        unchecked: Collection[str] = (),
        imputing: Collection[str] = (),
        ranked: Collection[str] = (),
    ) -> "Sample":
        """Keep the rows complete in the outcome, `columns` and `arrays`, `keep_gaps` aside.

        Every analysis and fit starts here, so here the columns are checked, but for `unchecked`.
        Under `beyond_limit="impute"`, a column with limits must be one that the caller is
        `imputing`, or one that is only `ranked`.
        `for_resampling` orders tied rows by their values, so that a seed draws the same subjects
        whatever the order of the file.
        """
        keep_freed_memory()
        columns, arrays = [*columns, *keep_gaps], arrays or {}
        cohort.guard(name for name in columns if name not in unchecked)
        columns = list(dict.fromkeys(column_name(cohort.data, name) for name in columns))
        gaps = cohort.outcome_gaps()
        gaps |= {name: missing_rows(cohort.data, name) for name in columns if name not in gaps}
        kept = {name: gaps.pop(name) for name in keep_gaps}
        for name, values in arrays.items():  # a score may share its name with a column
            gaps[name] = np.isnan(values) | gaps.get(name, False)
        if not (sampled := cohort.sampled).all():
            gaps = {name: gap & sampled for name, gap in gaps.items()}
        missing = {name: int(gap.sum()) for name, gap in gaps.items() if gap.any()}
        time, entry = cohort.time, None
        if cohort.entry is not None and cohort.enters_late:
            time, entry = tied_together(time, cohort.entry.clip(0))
        (rows,), (time,) = sort_rows(time[None])
        if np.isnan(time[[0, -1]]).any():
            rows, time = rows[~np.isnan(time)], time[~np.isnan(time)]
        if entry is None:
            tie_times(time)  # before rows are dropped, so that every analysis has the same times
        dropped = np.logical_or.reduce([~sampled, *(gaps[name] for name in missing)])
        if missing:
            _check_who_is_dropped(cohort, dropped, {name: gaps[name] for name in missing})
        if dropped.any():
            complete = ~dropped[rows]
            rows, time = rows[complete], time[complete]
        keys = [cohort.data[name] for name in columns] if for_resampling else None
        _order_ties(cohort, rows, time, None if keys is None else [*keys, *arrays.values()])
        status = cohort.status[rows]
        if not (status == 1).any():
            cohort.refuse_split_patients()
            lost = ", ".join(f"{name} lacks {count}" for name, count in missing.items())
            raise InputError(
                f"The {rows.size} rows that are complete in every column used hold no event "
                f"(of {len(cohort)} rows, {lost}). Leave out the columns with the most gaps."
            )
        sampling = np.ones(rows.size)
        if cohort.weights is not None:
            sampling = cohort.weights[rows] / cohort.weights[rows].mean()
        imputed = {name: count for name, gap in kept.items() if (count := int(gap[rows].sum()))}
        limited = (name for name in columns if name in cohort.limits and name not in ranked)
        beyond = tuple(
            n for n in limited if cohort.beyond_limit == "impute" and cohort.limits[n][rows].any()
        )
        if refused := [name for name in beyond if name not in imputing]:
            raise InputError(
                f"Column {refused[0]!r} has values beyond a detection limit, which cannot be "
                "imputed for this use of it. Give the cohort beyond_limit='limit'."
            )
        cluster = None if cohort.cluster is None else _clusters_of(cohort, cohort.cluster[rows])
        entry = entry[rows] if entry is not None and entry[rows].any() else None
        return cls(
            cohort, rows, time, status, sampling, missing, imputed, beyond, cluster, entry,
            tuple(columns),
        )  # fmt: skip

    def take(self, at: Indices) -> "Sample":
        """Some of the subjects."""
        names = ("rows", "time", "status", "sampling", *["entry"] * (self.entry is not None))
        cluster = None if self.cluster is None else renumbered(self.cluster[at])
        return replace(self, cluster=cluster, **{name: getattr(self, name)[at] for name in names})

    def __len__(self) -> int:
        return self.rows.size

    @property
    def weighted(self) -> bool:
        """Whether the cohort has sampling weights."""
        return self.cohort.weights is not None

    @property
    def clusters(self) -> Clusters | None:
        """The subjects' clusters, if the cohort has any."""
        return None if self.cluster is None else Clusters(self.cluster)

    @property
    def competing(self) -> bool:
        """Whether any subject has a competing event."""
        return bool(self.status.max() > 1)

    def sides(self, name: str) -> Codes:
        """For each subject: -1 if the column's value is below a limit, 1 if above, and else 0."""
        own = self.cohort.limits.get(name)
        return np.zeros(len(self), np.int8) if own is None else own[self.rows]

    def ones(self) -> Floats:
        """The block whose one row gives the point estimate."""
        return np.ones((1, len(self)))

    def column(self, name: str) -> Floats:
        """A numeric column, in time order."""
        return numeric_column(self.cohort.data, name)[self.rows]

    def stop(self, horizon: float) -> int:
        """The first row followed to `horizon`: past it, or censored at it.

        Censoring is at the horizon if it is so up to rounding, or if follow-up was cut there in
        whole days, as at day 1826 for five years.
        """
        end = int(self.time.searchsorted(latest_tie(horizon), "right"))
        if end == 0 or (last := self.time[end - 1]) < earliest_cut(horizon, self.cohort.time_unit):
            return end
        censored = int(np.count_nonzero(self.status[self.time.searchsorted(last) : end] == 0))
        is_cut = censored >= _FEWEST_AT_A_CUT or censored > len(self) - end
        return end - censored if is_cut or last >= earliest_tie(horizon) else end

    def case_sets(self, stop: int) -> RiskSets:
        """The risk sets of the events of interest in the rows before `stop`."""
        find = partial(risk_sets, self.time, self.status == 1, entry=self.entry)
        return self._memo.once("sets", find).before(stop)

    def entered_by(self, horizon: float) -> Flags:
        """Who comes under observation before `horizon`."""
        if self.entry is None:
            return np.ones(len(self), np.bool_)
        return np.asarray((self.entry < earliest_tie(horizon)) | (self.entry == 0))

    def followed(self, horizon: float) -> Indices | slice:
        """The rows that are event-free and under observation at `horizon`."""
        stop = self.stop(horizon)
        if self.entry is None:
            return slice(stop, None)
        return stop + np.flatnonzero(self.entered_by(horizon)[stop:])

    def n_followed(self, horizon: float) -> int:
        """How many those are."""
        return self.rows[self.followed(horizon)].size

    def n_events(self, horizon: float = np.inf) -> int:
        """How many subjects have the event of interest by `horizon`, or at all."""
        return int(np.count_nonzero(self.status[: self.stop(horizon)] == 1))

    def check_horizons(self, horizons: Floats, argument: str = "horizon") -> None:
        """Refuse a time with no case before it, or with nobody followed to it."""
        first, last = self.time[np.argmax(self.status == 1)], self.time[-1]
        unit = self.cohort.time_unit
        for horizon in horizons:
            early = latest_tie(horizon) < first
            if not early and self.n_followed(horizon):
                continue
            if not early and self.stop(horizon) < len(self):
                raise InputError(
                    f"Nobody is under observation at the {argument} "
                    f"({format_horizon(horizon, unit)}): all who are followed longer enter later, "
                    f"by {self.cohort.entry_name!r}. Choose another time."
                )
            fault = "before the first event" if early else "past the end of follow-up"
            end = "" if self.status[-1] == 0 else "just under "
            hint = ""
            if first <= horizon * 365.25 <= last:
                hint = f" If you mean years and the times are days, use {horizon * 365.25:g}."
            elif horizon > 20 * last and first <= horizon / 365.25 <= last:
                hint = f" If you mean days and the times are years, use {horizon / 365.25:.3g}."
            raise InputError(
                f"The {argument} ({format_horizon(horizon, unit)}) is {fault}. The usable range "
                f"of {self.cohort.time_name!r} is {first:.7g} to {end}{last:.7g}.{hint}"
            )


def effective_size(weights: Floats) -> float:
    """How many subjects of equal weight would tell as much as these (Kish)."""
    return round(float(weights.sum() ** 2 / (weights @ weights)), 6) if weights.size else 0.0


def check_cohort(cohort: object) -> None:
    """Refuse a bare table where a cohort belongs."""
    if not isinstance(cohort, Cohort):
        raise InputError(
            f"cohort is a {type(cohort).__name__}, but must be a Cohort: "
            "use survmark.Cohort(data, time=..., event=...)."
        )


def _clusters_of(cohort: Cohort, codes: Indices) -> Indices:
    """The clusters of the rows used, if they are enough for a variance."""
    clusters = Clusters(renumbered(codes))
    if clusters.count >= FEWEST_CLUSTERS:
        return clusters.codes
    found = f"only {len(clusters)} different value{'s' * (len(clusters) > 1)} in the rows used"
    if len(clusters) >= FEWEST_CLUSTERS:
        share = clusters.sizes.max() / codes.size
        found = f"{share:.0%} of the rows used in one cluster, and so counts as {clusters.count}"
    raise InputError(
        f"cluster names {cohort.cluster_name!r}, which has {found}, but intervals and tests need "
        f"{FEWEST_CLUSTERS} clusters. Leave cluster out. To see how a few centres differ, use "
        f"by={cohort.cluster_name!r}, or validation='jackknife' with "
        f"leave_out={cohort.cluster_name!r}."
    )


def _check_who_is_dropped(cohort: Cohort, dropped: Flags, gaps: Mapping[str, Flags]) -> None:
    """Gaps that follow the outcome, such as no end date for the living, distort every risk."""
    sides = {"censored subjects": cohort.status == 0, "subjects with an event": cohort.status > 0}
    sides = {name: side & cohort.sampled for name, side in sides.items()}
    if min(side.sum() for side in sides.values()) < _FEWEST_TO_JUDGE:
        return
    lost = {name: dropped[side].mean() for name, side in sides.items()}
    most, least = sorted(lost, key=lost.__getitem__, reverse=True)
    column = max(gaps, key=lambda name: gaps[name][sides[most]].sum())
    in_time = column == cohort.time_name
    if lost[most] - lost[least] < 0.5 or (cohort.weights is not None and not in_time):
        return  # sampling weights exist to undo a choice of subjects by their outcome
    message = (
        f"Gaps, mostly in {column!r}, drop {lost[most]:.0%} of the {most} but {lost[least]:.0%} "
        f"of the {least}, which distorts every risk. "
    ) + (
        "Give everyone an end of follow-up: for those without an event, their last contact."
        + " If that is in another column, name the two as event_date and last_contact "
        "(--event-date, --last-contact)." * bool(cohort.start_name and not cohort.from_dates)
        if in_time
        else "If subjects were measured because of their outcome, give sampling weights."
    )
    if lost[most] == 1 or (in_time and lost[most] > 0.9):
        raise InputError(message)
    warn(message)


def _order_ties(
    cohort: Cohort, rows: Indices, time: Floats, keys: "list[pd.Series | Floats] | None"
) -> None:
    """Reorder `rows` in place within each tied time: by status, and then by `keys`."""
    same = time[1:] == time[:-1]
    if not same.any():
        return
    tied = np.flatnonzero(np.r_[same, False] | np.r_[False, same])
    members = rows[tied]
    moment = np.cumsum(np.r_[True, ~same][tied])
    # Less one and unsigned, the censored 0 sorts last.
    place = moment * 256 + (cohort.status[members] - 1).view(np.uint8)
    if keys is None:
        rows[tied] = members[np.argsort(place)]
        return
    codes = [pd.factorize(key.take(members), sort=True)[0] for key in keys]
    if cohort.weights is not None:
        codes.append(pd.factorize(cohort.weights[members], sort=True)[0])
    if cohort.entry is not None:
        codes.append(pd.factorize(cohort.entry[members], sort=True)[0])
    if cohort.cluster is not None:
        codes.append(cohort.cluster[members])
    rows[tied] = members[np.lexsort([*reversed(codes), place])]
