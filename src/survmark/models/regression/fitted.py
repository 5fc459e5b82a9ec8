"""A fitted regression model: as users get it, and as a score that is held fixed."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from importlib import metadata
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from survmark.arrays import Floats
from survmark.data.ages import check_age_at_landmark
from survmark.data.cells import show
from survmark.data.cohort import Cohort
from survmark.data.columns import (
    find_column,
    missing_rows,
)
from survmark.data.detection_limits import Substitute
from survmark.data.horizons import earliest_cut, format_horizon, parse_horizons
from survmark.data.recoding import Recode, recoded_as_fitted
from survmark.data.sample import Sample
from survmark.data.visits import Visits
from survmark.docstrings import shared_parameters
from survmark.errors import InputError, check_fraction, collect_warnings, warn
from survmark.models.regression import describing, printing, sharing
from survmark.models.regression.bedside.nomogram import Nomogram
from survmark.models.regression.bedside.points import Points
from survmark.models.regression.bedside.variables import labels_of
from survmark.models.regression.characteristics import describe_columns
from survmark.models.regression.coarsening import Coarse, Coarsening, EventCounts, shareable_end
from survmark.models.regression.effect_curve import EffectCurves
from survmark.models.regression.effects import Effects
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fit import Fit, Summary
from survmark.models.regression.fitter import PointFit, Settings
from survmark.models.regression.intervals import RiskIntervals
from survmark.models.regression.origin import Origin
from survmark.models.regression.overlap import Sketch
from survmark.models.regression.predicting import Subjects, warn_of_unusual
from survmark.models.regression.ranges import Range, check_ranges, check_time_scale, learn_ranges
from survmark.models.regression.refusals import refuse_short_strata
from survmark.models.regression.uncertainty import Uncertainty
from survmark.models.regression.withholding import Withheld, rare_groups, withheld
from survmark.models.saving import files, schema
from survmark.models.score import Predictor, Score, gaps_of
from survmark.time_units import format_time

_with_shared_help = shared_parameters("""
data : DataFrame, Cohort or dict
    A table with the model's columns, or one subject's values by name.
horizons : float, str or list
    The times by which risk is predicted, in the time unit of the fitting cohort. If that had a
    `time_unit`, text such as `"5y"` works too.
accept : str or list of str, optional
    Columns that are right, though far from where the model was fitted. Such a column is otherwise
    refused, as it may be in another unit; single unusual rows get a warning. A cohort's own
    `accept` counts too.
""")


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel(Score):
    """A fitted regression model, from `model.fit(cohort)` or `load_model(path)`.

    As a score it is held fixed, which is external validation. On the cohort that it was
    fitted on, or most of it, it is refitted in every resample like a model not yet fitted.
    Printing it shows its coefficients, and how to work out a risk by hand.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> fitted = sm.Cox("age + log2(bili)").fit(pbc)
    >>> fitted.risk({"age": 50, "bili": 2.0}, 1826).round(2)
    array([[0.3]])
    """

    model: Settings
    encoding: Encoding
    fit: Fit
    summary: Summary
    origin: Origin
    fitter: PointFit | None = None
    """The fitting data, which residuals need. Never saved or pickled."""
    horizons: tuple[float, ...] = ()
    """Those of the study that fitted it, at which `save` keeps the risks exact."""
    coarse: Coarse | None = None
    """The interpolated baseline, if the model was loaded from a file without every step."""
    uncertainty: Uncertainty | None = None
    """What `risk_interval` needs once the `fitter` is gone."""

    @classmethod
    def of(cls, fitter: PointFit) -> "FittedModel":
        """Wrap a fitter's point estimate."""
        sample, settings = fitter.sample, fitter.sample.cohort.outcome_settings()
        if recode := _own(sample.cohort.shareable_recode, fitter.encoding.columns):
            settings["recode"] = recode
        origin = Origin(
            len(sample),
            sample.n_events(),
            float(sample.time[-1]),
            shareable_end(sample.time),
            sample.cohort.time_unit,
            sample.missing,
            {name: tuple(v) if isinstance(v, list) else v for name, v in settings.items()},
            {
                name: sample.imputed.get(name, 0)
                + (name in sample.beyond) * int(np.count_nonzero(sample.sides(name)))
                for name in gaps_of(fitter.model, sample)
            },
            sample.cohort.restart.time if sample.cohort.restart else 0.0,
        )
        encoding = fitter.encoding
        if sample.cohort.beyond_limit == "limit":
            at_limit = Substitute(-1), Substitute(1)
            encoding = replace(
                encoding, substitutes=dict.fromkeys(encoding.design.numeric_columns, at_limit)
            )
        return cls(fitter.given, encoding, fitter.fit, fitter.summarise(), origin, fitter)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.encoding.columns

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def recode(self) -> Recode:
        """The fitting cohort's `recode` of its columns, which new rows get too."""
        if self.fitter is None:
            return _own(self.origin.settings.get("recode") or {}, self.columns)
        return _own(self.fitter.sample.cohort.recode, self.columns)

    @property
    def recoded_columns(self) -> tuple[str, ...]:
        return tuple(self.recode)

    @cached_property
    def fingerprint(self) -> str | None:
        """A hash of the fitting cohort's outcome and of the model's columns."""
        if self.fitter is None:
            return self.origin.fingerprint
        return self.fitter.sample.cohort.fingerprint(self.model.columns)

    @cached_property
    def ranges(self) -> Mapping[str, Range]:
        """Where each numeric column lay in the fitting cohort."""
        if self.fitter is None:
            return self.origin.ranges
        return learn_ranges(self.encoding, self.fitter.sample)

    @cached_property
    def characteristics(self) -> Mapping[str, schema.Characteristic]:
        """Each column's counts or quartiles in the fitting cohort, where they may be shared."""
        if self.fitter is None:
            return self.origin.characteristics
        return describe_columns(self.fitter.sample, self.columns)

    @cached_property
    def contrasts(self) -> Effects:
        """Its coefficients by term, from which tests and ratios follow."""
        design, n_events = self.encoding.design, self.origin.n_events
        return Effects.of(self.model, design, self.fit, self.summary, n_events)

    def filling_gaps(self) -> Self:
        """The model, able to predict for subjects with gaps if it is a plain regression."""
        fitter = self.fitter
        if fitter is None or not fitter.comparable or self.encoding.covariance is not None:
            return self
        xs = [one.inputs.x for one in fitter.completed] or [fitter.inputs.x]
        weights = fitter.sample.sampling / fitter.sample.sampling.sum()
        covariance = np.mean([(x * weights) @ x.T for x in xs], axis=0)
        return replace(self, encoding=replace(self.encoding, covariance=covariance))

    def without_rows(self) -> Self:
        """The model with all that it needs to know of the fitting cohort, but not its table."""
        if self.fitter is None:
            return self
        origin = replace(
            self.origin,
            fingerprint=self.fingerprint,
            sketch=self._sketch,
            ranges=self.ranges,
            characteristics=self.characteristics,
            event_counts=self._event_counts,
            rare=self._rare,
        )
        return replace(self, origin=origin, fitter=None)

    def shareable(self, horizons: Sequence[float]) -> Coarse:
        """The baseline as a default file holds it, if it is saved at these horizons."""
        return self.coarse or self._coarsening.coarse(horizons)

    def withheld(self) -> Withheld | None:
        """What would disclose patients, so that no default file, print-out or report holds it."""
        if self.coarse is not None or not (self.summary.terms or self._coarsening.curves):
            return None
        return withheld(self.encoding, self.summary, self.origin, self._rare, self._coarsening)

    def table(self, confidence_level: float = 0.95) -> pd.DataFrame:
        """The coefficients, with Wald intervals and tests.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The level of the intervals.

        Returns
        -------
        DataFrame
            `term, estimate, se, lower, upper, p_value`, on the coefficient scale. With `impute`,
            also each term's `df` and its share of `missing_information`.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> fitted = sm.Cox("age + log2(bili)").fit(pbc)
        >>> fitted.table().round(2)
                 term  estimate    se  lower  upper  p_value
        0         age      0.03  0.01   0.01   0.04      0.0
        1  log2(bili)      0.68  0.05   0.58   0.78      0.0
        """
        check_fraction("confidence_level", confidence_level)
        return self.summary.table(confidence_level)

    def anova(self) -> pd.DataFrame:
        """A joint Wald test of each term, together with the interactions that contain it.

        Returns
        -------
        DataFrame
            `term, chisq, df, p_value`. Further rows test each spline's non-linear part, all the
            terms of a column that has several, and each competing cause.

        Raises
        ------
        InputError
            If the model is penalised, or has no standard errors.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> sm.Cox("C(edema) + rcs(bili, 4)").fit(pbc).anova()[["term", "df"]]
                                     term  df
        0                        C(edema)   2
        1                    rcs(bili, 4)   3
        2  rcs(bili, 4) (non-linear part)   2
        """
        if obstacle := self.contrasts.obstacle:
            raise InputError(
                f"This {type(self.model).__name__} model has no anova, as {obstacle}. To judge "
                "what its terms add, compare it with a smaller model in evaluate."
            )
        return self.contrasts.anova()

    def effect(
        self, column: str, values: Any = None, *, reference: Any = None,
        at: Mapping[str, Any] | None = None, horizon: float | str | None = None,
        confidence_level: float = 0.95,
    ) -> pd.DataFrame:  # fmt: skip
        """The event's hazard ratio, or other ratio, against a column, with a pointwise band.

        Parameters
        ----------
        column : str
            A column of the table, whatever terms it is in.
        values : value or list, optional
            By default each category, or round numbers from about the 5th to the 95th percentile.
        reference : value, optional
            Where the ratio is 1; by default the first category, or a round number near the median.
        at : dict, optional
            Values of the columns that it interacts with; by default each category, or the median.
        horizon : float or str, optional
            The time at which the ratio is taken. Only an effect that varies with time has one.
        confidence_level : float, default 0.95
            The level of the band.

        Returns
        -------
        DataFrame
            `value, ratio, lower, upper, reference`, and `at_sex` and so on for each column that it
            interacts with. A penalised model has no limits.

        Raises
        ------
        InputError
            If the model has no ratios, or an argument does not apply to it.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> sm.Cox("age + log2(bili)").fit(pbc).effect("bili", [1, 2], reference=1).round(2)
           value  ratio  lower  upper  reference
        0    1.0   1.00   1.00   1.00        1.0
        1    2.0   1.97   1.79   2.17        1.0
        """
        check_fraction("confidence_level", confidence_level)
        if self.model.ratio is None:
            raise InputError(
                f"{type(self.model).__name__} has no hazard ratios or other ratios, so it has no "
                "effect(). Use risk() on rows that differ in the column."
            )
        times = [None] if horizon is None else self.parse_horizons([horizon]).tolist()
        curves = EffectCurves(self.contrasts, self.ranges, self.characteristics)
        return curves.table(column, values, reference, at, times[0], confidence_level)

    @_with_shared_help
    def score(
        self,
        data: Any,
        horizon: float | str | None = None,
        *,
        accept: str | Iterable[str] | None = None,
    ) -> Floats:
        """The composite marker M of `equation()`. A higher M is always a higher risk.

        Parameters
        ----------
        horizon : float or str, optional
            The time at which M is taken. Only a model with time-varying effects needs it.

        Returns
        -------
        ndarray
            M for each row; NaN for a row with gaps.

        Raises
        ------
        InputError
            If a column is missing or far from where the model was fitted, or a horizon is past the
            follow-up of the cohort that it was fitted on.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> fitted = sm.Cox("age + log2(bili)").fit(pbc)
        >>> fitted.score(data[:3]).round(2)
        array([ 2.29, -0.3 ,  0.32])
        """
        time = None if horizon is None else float(self.parse_horizons(horizon)[0])
        return self._subjects(data, accept).scores(time)

    @_with_shared_help
    def risk(
        self, data: Any, horizons: ArrayLike | str, *, accept: str | Iterable[str] | None = None
    ) -> Floats:
        """The probability of the event by each horizon.

        Returns
        -------
        ndarray
            Rows by horizons; NaN for a row with gaps. A stratum has NaN past its own follow-up,
            unless `accept` names the strata; and so, on the age scale, has a subject whom the
            horizon takes beyond the ages seen, unless it names age.

        Raises
        ------
        InputError
            If a column is missing or far from where the model was fitted, or a horizon is past the
            follow-up of the cohort that it was fitted on.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> fitted = sm.Cox("age + log2(bili)").fit(pbc)
        >>> fitted.risk(data[:2], [365, 1826]).round(2)
        array([[0.35, 0.96],
               [0.03, 0.22]])
        """
        times = self.parse_horizons(horizons)
        return self._subjects(data, accept).risks(times)

    @_with_shared_help
    def risk_interval(
        self, data: Any, horizons: ArrayLike | str, *, confidence_level: float = 0.95,
        accept: str | Iterable[str] | None = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Each risk with its confidence interval, which takes the model's form to be right.

        Parameters
        ----------
        confidence_level : float, default 0.95
            The level of the intervals.

        Returns
        -------
        DataFrame
            `horizon, risk, lower, upper`: for each row of `data`, under its index, a row for each
            horizon. The limits are NaN, with a warning, before the first event.

        Raises
        ------
        InputError
            As `risk` does; or if the model is penalised, searched for, updated or additive.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> fitted = sm.Cox("age + log2(bili)").fit(pbc)
        >>> fitted.risk_interval({"age": 50, "bili": 2.0}, 1826).round(2)
           horizon  risk  lower  upper
        0   1826.0   0.3   0.25   0.36
        """
        check_fraction("confidence_level", confidence_level)
        times, subjects = self.parse_horizons(horizons), self._subjects(data, accept)
        found = self._risks_with_limits(subjects, times, confidence_level)
        index = data.index if isinstance(data, pd.DataFrame) else subjects.frame.index
        columns = {"horizon": np.tile(times, len(index))}
        columns |= {name: values.ravel() for name, values in found.items()}
        return pd.DataFrame(columns, index.repeat(times.size))

    @_with_shared_help
    def predict(
        self, data: Any, horizons: ArrayLike | str, *, accept: str | Iterable[str] | None = None,
        confidence_level: float | None = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Scores and risks, added to the table.

        Parameters
        ----------
        confidence_level : float, optional
            Such as 0.95, for `lower_1826` and `upper_1826` beside each risk: see `risk_interval`.

        Returns
        -------
        DataFrame
            The table's own columns, then `score`, and `risk_1826` and so on for each horizon. A
            score that changes with time has a column for each horizon too. Rows with a gap get
            empty cells, and are counted in a warning. If any row has a value far beyond those that
            the model was fitted on, a last column, `unusual`, names it.

        Raises
        ------
        InputError
            If a column is missing or far from where the model was fitted, or a horizon is past the
            follow-up of the cohort that it was fitted on.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> fitted = sm.Cox("age + log2(bili)").fit(pbc)
        >>> fitted.predict({"age": [45, 60], "bili": [1.0, 4.0]}, 1826).round(2)
           age  bili  score  risk_1826
        0   45   1.0  -0.72       0.15
        1   60   4.0   1.06       0.61
        """
        times, subjects = self.parse_horizons(horizons), self._subjects(data, accept)
        found = self._risks_with_limits(subjects, times, confidence_level)
        return subjects.table(data, times, found)

    @_with_shared_help
    def baseline(self, horizons: ArrayLike | str) -> pd.DataFrame:
        """The numbers that turn M into a risk. Printing the model shows how.

        Returns
        -------
        DataFrame
            A row for each `horizon`, and each stratum if there are any. For a Cox model it has the
            survival at M = 0.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> fitted = sm.Cox("age + log2(bili)").fit(pbc)
        >>> fitted.baseline([365, 1826]).round(2)
           horizon    S0
        0    365.0  0.96
        1   1826.0  0.72
        """
        return self.fit.baseline(self.encoding, self.parse_horizons(horizons))

    def nomogram(
        self, horizons: ArrayLike | str | None = None, *,
        ranges: Mapping[str, Sequence[float]] | None = None,
    ) -> Nomogram:  # fmt: skip
        """The model as scales, from which a risk can be read on paper.

        Parameters
        ----------
        horizons : float, str or list, optional
            The times of the risks; by default the study's, or a round time within the follow-up.
        ranges : dict, optional
            The ends of some variables' scales, such as `{"age": (30, 80)}`. By default they are the
            lowest and highest values seen, or for a loaded model round numbers a little outside.

        Returns
        -------
        Nomogram
            With `.plot()` and `.table()`.

        Raises
        ------
        InputError
            If no one score gives the risk, or two continuous variables interact.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> ax = sm.Cox("age + log2(bili)").fit(pbc).nomogram([365, 1826]).plot()
        """
        return Nomogram(self, horizons, ranges)

    def points(self, max_points: int = 10) -> Points:
        """The model as a score in whole points, for bands of each variable.

        Parameters
        ----------
        max_points : int, default 10
            The points of the variable that matters most. More follow the model more closely.

        Returns
        -------
        Points
            With `.table()` and `.risks(horizons)`. It is a score for `evaluate`.

        Raises
        ------
        InputError
            If no one score gives the risk, or an interaction would take over 60 lines.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> int(sm.Cox("age + log2(bili)").fit(pbc).points().table()["points"].max())
        10
        """
        return Points(self, max_points, self._subjects)

    def equation(self, digits: int = 6) -> str:
        """The composite marker M, written out.

        Parameters
        ----------
        digits : int, default 6
            The significant digits of each number.

        Returns
        -------
        str
            The equation. Its constant gives M a mean of zero in the fitting cohort.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> fitted = sm.Cox("age + log2(bili)").fit(pbc)
        >>> fitted.equation(3)
        'M = 0.0286 * age + 0.678 * log2(bili) - 2.01'
        """
        return f"M = {printing.weighted_sum(self.encoding, self.fit.coefficients[0], digits)}"

    def save(
        self,
        path: str | os.PathLike[str],
        horizons: ArrayLike | str | None = None,
        exact: bool = False,
    ) -> None:
        """Write the model as JSON, for `load_model`. By default it tells of no single patient.

        Parameters
        ----------
        path : str or path-like
            The file.
        horizons : float, str or list, optional
            The times at which the loaded model's risks are exact; by default, those of the study
            that fitted it. Between them the baseline is interpolated. So it is, with a warning, at
            a horizon near which a stratum or cause has too few events.
        exact : bool, default False
            Keep every step of the baseline. Patients' values can be worked out from such a file, so
            it must stay inside the study.

        Raises
        ------
        InputError
            If the model is an `Estimator`, or if without `exact` its own numbers would give away
            single patients, as those of a very rare category do.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> fitted = sm.Cox("age + log2(bili)").fit(pbc)
        >>> fitted.save("model.json", horizons=1826)
        """
        if not isinstance(exact, bool):
            raise InputError(f"exact is {exact!r}, but must be True or False.")
        times = self.horizons if horizons is None else self.parse_horizons(horizons).tolist()
        if exact and self.coarse is not None:
            raise InputError(
                "The model was loaded from a file that does not hold every step, and can be made "
                "no more exact. Fit it again, or save it without exact."
            )
        if exact:
            files.write(self._to_schema(None, times), path)
            return
        if withheld := self.withheld():
            raise InputError(f"{withheld.reason}; {sharing.EXACT_REMEDY}")
        coarse, unit, was_exact = self.shareable(times), self.origin.time_unit, self.coarse is None
        if was_exact:
            inputs = None if self.fitter is None else self.fitter.inputs
            sharing.check_nodes(self.fit, self.encoding, inputs, coarse, times, unit)
        files.write(self._to_schema(coarse, times), path)
        sharing.warn_of_horizons(
            self.fit, self.encoding, coarse, times, unit, already_coarse=not was_exact
        )
        migrated = (self.origin.provenance or {}).get("migrated_from") == 1 and was_exact
        if migrated and self.origin.n_subjects < 100 and self.encoding.design.learned.knots:
            warn(
                "The model comes from a file of format 1, whose outer spline knots may be "
                "patients' values. Fit it again before you share it."
            )

    def _to_schema(self, coarse: Coarse | None, horizons: Sequence[float]) -> schema.SavedModel:
        """The content of its file: with these coarse curves, or else exact."""
        origin, exact = self.without_rows().origin, coarse is None
        curves = self.fit.curves() if coarse is None else coarse.curves
        errors, labels = self._shareable_errors(horizons, coarse), labels_of(self)
        provenance = origin.provenance or ({"labels": labels} if labels else {})
        return schema.SavedModel(
            "survmark model",
            2,
            describing.design_block(self.encoding),
            self.fit.to_schema(self.encoding, curves, exact or self.coarse is not None),
            describing.clock_block(origin, coarse, self.encoding),
            describing.estimates_block(self.summary),
            self.model.to_schema(),
            describing.cohort_block(origin, exact),
            {**provenance, "written_by": f"survmark {metadata.version('survmark')}"},
            describing.imputer_block(self.encoding),
            describing.substitutes_block(self.encoding),
            None if errors is None else errors.to_schema(),
        )

    def _shareable_errors(
        self, horizons: Sequence[float], coarse: Coarse | None = None
    ) -> Uncertainty | None:
        if self.fitter is None or not self._intervals.has_baseline_errors:
            return self.uncertainty
        coarse = coarse or self.shareable(horizons)
        return self._intervals.shareable(coarse, self._event_counts or (), horizons)

    def describe(self) -> str:
        fitted = f"fitted on {self.origin.n_subjects:,} subjects"
        return f"{self.model.describe()}{self.origin.at_landmark()}, {fitted}"

    def check(self, cohort: Cohort) -> Floats | None:
        self.encoding.design.formula.check(cohort.data)
        units = (self.origin.time_unit, cohort.time_unit)
        if None not in units and units[0] != units[1]:
            raise InputError(
                f"The model was fitted on times in {units[0]}, but this cohort's are in "
                f"{units[1]}. Convert {cohort.time_name!r} to {units[0]}, or for dates, set "
                "time_unit (--time-unit) to that."
            )
        if not any(None in changes.values() for changes in self.recode.values()):
            return None
        frame = recoded_as_fitted(cohort.data, self.recode)
        made = [missing_rows(frame, c) & ~missing_rows(cohort.data, c) for c in self.recode]
        return np.where(np.any(made, axis=0), np.nan, 0.0) if np.any(made) else None

    def recoded(self, cohort: Cohort) -> Cohort:
        """The cohort with this model's `recode`."""
        if not self.recode:
            return cohort
        return cohort.recoded_as_fitted(self.recode, self.origin.settings.get("recode") or {})

    def prepare(self, sample: Sample) -> Predictor:
        cohort = self.recoded(sample.cohort)
        if cohort is not sample.cohort:
            sample = replace(sample, cohort=cohort)
        if cohort.fingerprint(self.model.columns) == self.fingerprint:
            return self.model.prepare(sample)
        unusual = check_ranges(self.ranges, cohort.data, sample.rows, cohort.accept)
        inputs = self.encoding.apply(cohort.data, sample.rows)
        check_time_scale(self.fit, self.origin.follow_up, sample, inputs)
        if (events := self.origin.other_events(cohort)) is not None:
            warn(
                f"The model {self.name!r} was fitted with the event_values {show(events)}, but "
                f"this cohort's are {show(list(cohort.event_values))}, of the same statuses. The "
                "model may predict another outcome."
            )
        elif self._was_fitted_on(sample, inputs):
            return self._refitted(sample)
        if self.encoding.age is not None:
            check_age_at_landmark(self.encoding.age.column, cohort)
        if self.origin.landmark and cohort.restart is None:
            when = format_time(self.origin.landmark, self.origin.time_unit)
            warn(
                f"The model {self.name!r} predicts from a landmark ({when}), so this cohort's "
                "follow-up and values must be from then too. For that, use cohort.landmark."
            )
        warn_of_unusual(cohort.data, unusual)
        return HeldFixed(self, inputs, cohort.accept)

    def parse_horizons(self, horizons: Any) -> Floats:
        """Horizons in the model's unit of time, if its follow-up reaches them."""
        origin = self.origin
        times = parse_horizons(horizons, origin.time_unit)
        self.model.check_horizons(times, origin.time_unit)
        if earliest_cut(times.max(), origin.time_unit) > origin.follow_up:
            raise InputError(
                f"The horizon ({format_horizon(times.max(), origin.time_unit)}) is past the "
                "follow-up of the cohort that the model was fitted on. The usable range is 0 to "
                f"{origin.follow_up:g}, in that cohort's unit of time."
            )
        return times

    def __repr__(self) -> str:
        origin, withheld = self.origin, self.withheld()
        title = [f"{self.describe()} with {origin.n_events:,} events"]
        title += printing.history(origin, self.encoding, self.summary, self.coarse)
        hidden = withheld and withheld.rows
        parts = [
            "\n".join(title),
            printing.coefficient_text(self.summary, self.model.ratio, hidden),
        ]
        if self.encoding.spread.size > printing.LONGEST_EQUATION:
            parts.append("M is a weighted sum of these terms, which .equation() writes out.")
        elif hidden is None or not hidden.any():
            centring = "The constant centres M: its mean is 0 in the fitting cohort."
            parts.append("\n".join([self.equation(8), centring, *self.encoding.design.notes()]))
        if withheld:
            return "\n\n".join([*parts, withheld.note()])
        baseline = printing.baseline_text(
            self.encoding, self.fit, self.shareable(self.horizons), self.horizons, origin.time_unit
        )
        return "\n\n".join([*parts, f"{self.fit.risk_formula()}\n{baseline}"])

    def __getstate__(self) -> dict[str, Any]:
        bare = replace(self.without_rows(), uncertainty=self._shareable_errors(self.horizons))
        return {field.name: getattr(bare, field.name) for field in fields(bare)}

    @cached_property
    def _intervals(self) -> RiskIntervals:
        parts = self.model, self.encoding, self.fit, self.summary
        return RiskIntervals(*parts, self.fitter, self.uncertainty, self.coarse)

    @cached_property
    def _sketch(self) -> Sketch | None:
        if self.fitter is None:
            return self.origin.sketch
        return Sketch.of(self.fitter.sample, self.model.columns)

    @cached_property
    def _event_counts(self) -> tuple[EventCounts, ...] | None:
        if self.fitter is None or not self.fit.curves():
            return self.origin.event_counts
        sample, stratum = self.fitter.sample, self.fitter.inputs.stratum
        return tuple(EventCounts.of(sample, stratum, self.fit.n_causes))

    @cached_property
    def _rare(self) -> Mapping[str, list[str]]:
        if self.fitter is None:
            return self.origin.rare
        return rare_groups(self.encoding, self.fitter.sample, self.fitter.inputs)

    @cached_property
    def _coarsening(self) -> Coarsening:
        end, unit = self.origin.shareable_follow_up, self.origin.time_unit
        return Coarsening(self.fit, self._event_counts, end, unit)

    def _was_fitted_on(self, sample: Sample, inputs: Inputs) -> bool:
        restart = sample.cohort.restart
        if (
            restart is not None
            and restart.time != self.origin.landmark
            and has_seen(self, restart.source, restart.visits)
        ):
            return True
        return self.origin.is_largely(sample, inputs, self._sketch, self.model.columns, self.name)

    def _refitted(self, sample: Sample) -> Predictor:
        finding = (
            f"These {len(sample):,} subjects largely are the {self.origin.n_subjects:,} that the "
            f"model {self.name!r} was fitted on, so this is no external validation"
        )
        try:
            predictor = self.model.prepare(sample)
        except InputError as error:
            raise InputError(f"{finding}, and it cannot be refitted to them. {error}") from None
        warn(f"{finding}: it is refitted here.")
        return predictor

    def _subjects(self, data: Any, accept: str | Iterable[str] | None) -> Subjects:
        parts = self.name, self.encoding, self.fit, self.origin, self.coarse
        return Subjects(*parts, data, accept, self.recode, self.ranges)

    def _risks_with_limits(
        self, subjects: Subjects, times: Floats, level: float | None
    ) -> dict[str, Floats]:
        if level is None:
            return {"risk": subjects.risks(times)}
        check_fraction("confidence_level", level)
        if refusal := self._intervals.refusal():
            raise InputError(refusal)
        risk, rows = subjects.risks(times), (subjects.frame, subjects.rows, subjects.inputs)
        lower, upper = self._intervals.bounds(*rows, times, risk, level)
        return {"risk": risk, "lower": lower, "upper": upper}


def _own(recode: Recode, columns: Collection[str]) -> Recode:
    """The part of `recode` that concerns these columns, under their spelling."""
    known = pd.DataFrame(columns=list(recode)) if recode else None
    found = ((name, None if known is None else find_column(known, name)) for name in columns)
    return {name: dict(recode[own]) for name, own in found if own and recode[own]}


class HeldFixed(Predictor):
    """A model that was fitted elsewhere, bound to a validation sample."""

    def __init__(self, fitted: FittedModel, inputs: Inputs, accept: Collection[str] = ()) -> None:
        super().__init__(fitted.fit.forecast(inputs))
        self.fitted, self.inputs, self._accept = fitted, inputs, accept

    def check_horizons(self, horizons: Floats) -> None:
        fitted = self.fitted
        if horizons.size:  # concordance may have none
            fitted.parse_horizons(horizons)
        refuse_short_strata(
            fitted.fit,
            fitted.encoding,
            self.inputs,
            horizons,
            fitted.origin.time_unit,
            self._accept,
        )
        fitted.fit.warn_of_risks(self.inputs, horizons)


def has_seen(model: FittedModel, cohort: Cohort, visits: Visits) -> bool:
    """Whether it was fitted on these subjects, from time zero or from any landmark.

    Their times and values differ between landmarks, so they are compared at the model's own.
    """
    time = model.origin.landmark

    def refits(own: Cohort) -> bool:
        return model.prepare(Sample.select(own, model.columns)).refits

    with collect_warnings(quiet=True):
        with suppress(InputError):  # the markers may be in the visits alone
            if not time and refits(cohort):
                return True
        with suppress(InputError):
            known = visits.known_at(time, set(filter(None, map(visits.marker_of, model.columns))))
            return refits(cohort.restarted(time, known, visits, checked=True)[0])
    return False
