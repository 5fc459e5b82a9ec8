"""The result of an evaluation at several landmarks."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from survmark.analyses.results.evaluation import RocResult
from survmark.analyses.results.presentable import Presentable
from survmark.analyses.tables.landmarks import Landmark, stacked
from survmark.data.visits import one_time
from survmark.errors import InputError, check_choice
from survmark.findings.claims import claims_table
from survmark.findings.landmarks import LandmarkFindings
from survmark.models.regression.fitted import FittedModel
from survmark.report.document import Document
from survmark.report.numbers import listing
from survmark.report.style import styled
from survmark.report.topics import landmarks as topic

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class LandmarkResult(Presentable):
    """Scores at several landmarks, and against their first values, from `landmarks`.

    Attributes
    ----------
    call : str
        Python code that repeats it.
    warnings : tuple of str
        The warnings that were raised.
    notes : tuple of str
        What was withheld, and how many resamples failed.

    Examples
    --------
    >>> import survmark as sm
    >>> visits = sm.load_dataset("pbcseq")
    >>> outcome = {"time": "futime", "event": "status", "event_values": [1, 2]}
    >>> cohort = sm.Cohort(visits, **outcome, where="day == 0")
    >>> how = {"visits": visits, "id": "id", "time": "day", "n_resamples": 50, "rng": 1}
    >>> result = sm.landmarks(cohort, "bili", 1095, at=[1095, 1825], **how)
    >>> result.table()["score"].unique().tolist()
    ['bili', 'bili, first values']
    """

    _landmarks: tuple[Landmark, ...]
    _findings: LandmarkFindings
    _means: pd.DataFrame
    warnings: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def seed(self) -> int:
        """The seed that repeats this result."""
        return self._findings.options.seed

    @property
    def models(self) -> dict[float, dict[str, FittedModel]]:
        """By landmark and name, the scores that are models. Their horizons count from it."""
        return {one.time: own.models for one, own in zip(self._landmarks, self._each, strict=True)}

    def table(self) -> pd.DataFrame:
        """Every estimate at every landmark, one to a row.

        Returns
        -------
        DataFrame
            The columns of `Study.table`, and `landmark`. A `horizon` counts from its landmark.

        Examples
        --------
        >>> import survmark as sm
        >>> visits = sm.load_dataset("pbcseq")
        >>> outcome = {"time": "futime", "event": "status", "event_values": [1, 2]}
        >>> cohort = sm.Cohort(visits, **outcome, where="day == 0")
        >>> how = {"visits": visits, "id": "id", "time": "day", "n_resamples": 50, "rng": 1}
        >>> result = sm.landmarks(cohort, "bili", 1095, at=[1095, 1825], **how)
        >>> result.table().query("measure == 'delta_auc'")[["landmark", "estimate"]].round(2)
           landmark  estimate
        2    1095.0      0.04
        5    1825.0      0.15
        """
        return stacked(self._landmarks, [one.table() for one in self._each])

    def summary(self) -> pd.DataFrame:
        """The means of the AUC, the Brier score and their differences over the landmarks.

        A landmark is left out if nobody was measured again by then, or if it has too few events.

        Returns
        -------
        DataFrame
            The standard columns, and `n_landmarks`. Where some landmarks were cross-validated and
            others corrected for optimism, `validation` is `mixed`.

        Examples
        --------
        >>> import survmark as sm
        >>> visits = sm.load_dataset("pbcseq")
        >>> outcome = {"time": "futime", "event": "status", "event_values": [1, 2]}
        >>> cohort = sm.Cohort(visits, **outcome, where="day == 0")
        >>> how = {"visits": visits, "id": "id", "time": "day", "n_resamples": 50, "rng": 1}
        >>> result = sm.landmarks(cohort, "bili", 1095, at=[1095, 1825], **how)
        >>> result.summary()[["measure", "score", "estimate"]].round(2)
             measure               score  estimate
        0        auc                bili      0.82
        1        auc  bili, first values      0.72
        2  delta_auc                bili      0.10
        """
        return self._means.copy()

    def claims(self) -> pd.DataFrame:
        """One row for each verdict on a score against its first values.

        Returns
        -------
        DataFrame
            The columns of `Study.claims`. Each rests on a row of `summary()`. `better` says that
            measuring again helps.

        Examples
        --------
        >>> import survmark as sm
        >>> visits = sm.load_dataset("pbcseq")
        >>> outcome = {"time": "futime", "event": "status", "event_values": [1, 2]}
        >>> cohort = sm.Cohort(visits, **outcome, where="day == 0")
        >>> how = {"visits": visits, "id": "id", "time": "day", "n_resamples": 50, "rng": 1}
        >>> result = sm.landmarks(cohort, "bili", 1095, at=[1095, 1825], **how)
        >>> result.claims()["finding"].tolist()
        ['better']
        """
        return claims_table(self._findings.comparisons)

    def follow_up(self) -> pd.DataFrame:
        """The subjects at each landmark, and their outcomes by each horizon.

        Returns
        -------
        DataFrame
            `landmark, horizon`; how many are `at_risk`, are `used`, and of those were
            `measured_again`; the `median_age` of a subject's oldest value; and `events,
            competing_events, censored, still_followed, observed_risk`, as in `Study.follow_up`.

        Examples
        --------
        >>> import survmark as sm
        >>> visits = sm.load_dataset("pbcseq")
        >>> outcome = {"time": "futime", "event": "status", "event_values": [1, 2]}
        >>> cohort = sm.Cohort(visits, **outcome, where="day == 0")
        >>> how = {"visits": visits, "id": "id", "time": "day", "n_resamples": 50, "rng": 1}
        >>> result = sm.landmarks(cohort, "bili", 1095, at=[1095, 1825], **how)
        >>> result.follow_up()[["landmark", "used", "events"]]
           landmark  used  events
        0    1095.0   245      51
        1    1825.0   202      40
        """
        return self._findings.follow_up.copy()

    def resamples(self) -> pd.DataFrame:
        """The values behind the intervals. A resample has the same subjects at every landmark.

        Returns
        -------
        DataFrame
            The columns of `Study.resamples`, and `landmark`.

        Examples
        --------
        >>> import survmark as sm
        >>> visits = sm.load_dataset("pbcseq")
        >>> outcome = {"time": "futime", "event": "status", "event_values": [1, 2]}
        >>> cohort = sm.Cohort(visits, **outcome, where="day == 0")
        >>> how = {"visits": visits, "id": "id", "time": "day", "n_resamples": 50, "rng": 1}
        >>> result = sm.landmarks(cohort, "bili", 1095, at=[1095, 1825], **how)
        >>> len(result.resamples())
        300
        """
        return stacked(self._landmarks, [one.resamples() for one in self._each])

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        measure: Literal["auc", "delta_auc", "brier", "delta_brier"] = "auc",
        horizon: float | str | None = None,
    ) -> "Axes":
        """Draw a measure over the landmarks, with its intervals.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, on a new figure.
        measure : {"auc", "delta_auc", "brier", "delta_brier"}, default "auc"
            A difference is that of each score from its twin on the first values.
        horizon : float or str, optional
            Which horizon to show. By default the first, or of over three the middle one.

        Returns
        -------
        Axes
            Those drawn on.

        Raises
        ------
        InputError
            If the result has no such measure or horizon.

        Examples
        --------
        >>> import survmark as sm
        >>> visits = sm.load_dataset("pbcseq")
        >>> outcome = {"time": "futime", "event": "status", "event_values": [1, 2]}
        >>> cohort = sm.Cohort(visits, **outcome, where="day == 0")
        >>> how = {"visits": visits, "id": "id", "time": "day", "n_resamples": 50, "rng": 1}
        >>> result = sm.landmarks(cohort, "bili", 1095, at=[1095, 1825], **how)
        >>> result.plot().get_ylabel()
        'AUC'
        """
        found, time = self._findings, self._findings.main_horizon
        check_choice("measure", measure, topic.drawable(found))
        if horizon is not None:
            given = one_time(horizon, found.subjects.outcome.unit, "horizon")
            if not (same := [own for own in found.averaged if np.isclose(own, given, 1e-9, 0)]):
                only = listing(f"{own:g}" for own in found.averaged)
                raise InputError(f"horizon is {horizon!r}, but this result has only {only}.")
            time = same[0]
        with styled(ax) as axes:
            topic.draw(found, measure, time, axes)
        return axes

    @cached_property
    def _each(self) -> list[RocResult]:
        return [RocResult(one.setup, one.estimators, one.run, ()) for one in self._landmarks]

    def _saved_table(self) -> pd.DataFrame:
        return stacked(self._landmarks, [one._saved_table() for one in self._each])

    def _summary(self) -> Document:
        return topic.document(self._findings, whole=False)

    def _report(self) -> Document:
        return topic.document(self._findings, whole=True)
