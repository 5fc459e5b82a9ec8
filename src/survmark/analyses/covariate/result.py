"""The result of a covariate-specific ROC analysis."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from survmark.analyses.arguments import Horizons
from survmark.analyses.covariate import checks
from survmark.analyses.covariate.model import ADJUSTED, Cell, CovariateSetup, MarkerModel
from survmark.analyses.results.presentable import Presentable
from survmark.analyses.tables import subjects
from survmark.arrays import Floats
from survmark.data.columns import categories, get_column, missing_rows
from survmark.data.formulas.tokens import unquote
from survmark.data.horizons import parse_horizons
from survmark.data.small_groups import sparse_times
from survmark.errors import InputError, check_choice
from survmark.findings.covariate import CovariateFindings
from survmark.findings.subjects import Characteristics
from survmark.inference.estimates import COLUMNS, Estimates
from survmark.measures.covariate_roc import SPECIFICITIES
from survmark.report.document import Document
from survmark.report.figures import show
from survmark.report.style import styled
from survmark.report.topics import covariate_roc
from survmark.report.topics.subjects import characteristics_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TAKEN = {*COLUMNS, *Cell._fields, "cutoff", "sensitivity", "specificity", "ppv", "npv"}
_TIME_POINTS = 50
_FEW_LEVELS, _MOST_LEVELS = 8, 12  # of a column that groups the subjects: by default, and at most


@dataclass(frozen=True, eq=False, repr=False)
class CovariateRocResult(Presentable):
    """Covariate-specific and adjusted curves, and their models, from `covariate_roc`.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> result = sm.covariate_roc(
    ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
    ... )
    >>> result.table()["measure"].unique().tolist()
    ['auc', 'adjusted_auc', 'profile_contrast']
    """

    setup: CovariateSetup
    estimates: Estimates
    parameters: Estimates
    sensitivities: tuple[Floats, Floats, Floats]
    """The estimates and their lower and upper limits, each (curves, points)."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...] = ()

    @property
    def seed(self) -> int:
        """The seed that repeats this result."""
        return self.setup.options.seed

    def table(self) -> pd.DataFrame:
        """Every estimate, with its `definition`, its `profile`, and that profile's covariates.

        Returns
        -------
        DataFrame
            The measures are `auc`; `delta_auc` between markers; `profile_contrast`, the AUC less
            that of the profile in `reference`; `adjusted_auc` and `delta_adjusted_auc`. A covariate
            named like another column gets the prefix `at_`.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.table()[["measure", "estimate"]].round(2)
                    measure  estimate
        0               auc      0.82
        1               auc      0.83
        2      adjusted_auc      0.83
        3  profile_contrast      0.00
        """
        return self._with_covariates(self.estimates.table())

    def curves(self) -> pd.DataFrame:
        """Each profile's curves, at fixed specificities.

        A subject is test-positive above the cut-off (below it, for `direction="lower"`), which is
        in the units of the column: a logarithm or root is undone. Only cumulative cases have
        predictive values.

        Returns
        -------
        DataFrame
            `score, profile, definition, horizon, cutoff, sensitivity, specificity, lower, upper,
            ppv, npv`, and the covariates. `lower` and `upper` bound the sensitivity.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.curves()["age"].unique().tolist()
        [40, 60]
        """
        cells = [cell for cell in self.setup.cells(self.setup.horizons) if cell.profile != ADJUSTED]
        cutoffs, risks = zip(*map(self._cutoffs_and_risk, cells), strict=True)
        frame, risk = self._points(adjusted=False), np.repeat(risks, SPECIFICITIES.size)
        frame.insert(len(Cell._fields), "cutoff", np.concatenate(cutoffs))
        found, cleared = frame["sensitivity"] * risk, frame["specificity"] * (1 - risk)
        frame["ppv"] = found / (found + (1 - frame["specificity"]) * (1 - risk))
        frame["npv"] = cleared / (cleared + (1 - frame["sensitivity"]) * risk)
        return self._with_covariates(frame)

    def adjusted_curves(self) -> pd.DataFrame:
        """The covariate-adjusted curves, in which each subject has a cut-off for its covariates.

        Returns
        -------
        DataFrame
            `score, definition, horizon, sensitivity, specificity, lower, upper`.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.adjusted_curves().query("specificity == 0.5")["sensitivity"].round(2).item()
        0.9
        """
        return self._points(adjusted=True).drop(columns="profile")

    def auc_over_time(self, times: Horizons | None = None) -> pd.DataFrame:
        """Each profile's AUC at further times, without intervals.

        Parameters
        ----------
        times : float, str or list, optional
            By default they span the horizons, or for one horizon the times at which G is estimated.

        Returns
        -------
        DataFrame
            `score, profile, definition, horizon, estimate`, and the covariates.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.auc_over_time(1000)[["age", "estimate"]].round(2)
           age  estimate
        0   40      0.82
        1   60      0.82
        """
        setup = self.setup
        if times is None:
            span = setup.horizons if setup.horizons.size > 1 else np.r_[setup.horizons, setup.grid]
            chosen = np.unique(np.linspace(span.min(), span.max(), _TIME_POINTS))
        else:
            chosen = parse_horizons(times, setup.sample.cohort.time_unit)
            setup.sample.check_horizons(chosen)
        frame = pd.DataFrame([cell for cell in setup.cells(chosen) if cell.profile != ADJUSTED])
        areas = [model.profile_areas(setup.moments(chosen)) for model in setup.models.values()]
        return self._with_covariates(frame.assign(estimate=np.concatenate(areas)))

    def coefficients(self) -> pd.DataFrame:
        """The coefficients: `alpha` of the marker's mean, and `beta` of the event time.

        A larger beta'Z means a later event. For the transformation model beta'Z has a standard
        deviation of one; for Cox, beta is minus the log hazard ratio. The marker is in normal
        scores, unless `scale="given"`.

        Returns
        -------
        DataFrame
            `score, part, term, estimate, se, lower, upper, p_value`.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.coefficients()[["part", "term", "estimate"]].round(2)
            part         term  estimate
        0  alpha  (intercept)      0.10
        1  alpha          age     -0.00
        2   beta          age     -0.03
        3   beta         bili     -0.97
        """
        table = self.parameters.table().rename(columns={"measure": "part"})
        return table[["score", "part", "term", *COLUMNS[-5:]]]

    def transformation(self) -> pd.DataFrame:
        """The transformation G of time. For Cox, it is the log cumulative hazard.

        Returns
        -------
        DataFrame
            `score, time, G`, at times that are ten events or more apart.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.transformation()["G"].is_monotonic_increasing
        True
        """
        sample = self.setup.sample
        # G's steps at neighbouring events would give away the scores of those who left between.
        times = sparse_times(sample.time[sample.status == 1], 2 * _TIME_POINTS)
        stops = [sample.stop(time) for time in times]
        return self._by_marker(lambda m: {"time": times, "G": m.apparent.times.level[0, stops]})

    def error_law(self) -> pd.DataFrame:
        """The distribution of the error G(T) - beta'Z, with Z centred.

        Under censoring the survival may stop short of zero: the rest lies beyond the follow-up.

        Returns
        -------
        DataFrame
            `score, error, survival, density`.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.error_law().columns.tolist()
        ['score', 'error', 'survival', 'density']
        """

        def law(model: MarkerModel) -> dict[str, Floats]:
            times = model.apparent.times
            u = times.level[:, -1:] - times.errors
            survival, density = times.survival(-1, u)[0], times.density(-1, u)[0]
            return {"error": times.errors, "survival": survival, "density": density}

        return self._by_marker(law)

    def location_check(self) -> pd.DataFrame:
        """Tests of whether the marker's spread is constant, as the location model assumes.

        Returns
        -------
        DataFrame
            `score, term, spread_ratio, chisq, df, p_value`, with all terms together last. The ratio
            is of the mean absolute residual at the 95th and the 5th percentile of the term's
            effect.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.location_check()[["term", "p_value"]].round(2)
                term  p_value
        0        age     0.69
        1  all terms     0.69
        """
        return self._by_marker(checks.location_check)

    def fit_check(self) -> pd.DataFrame:
        """What the event-time model implies for the whole cohort, beside the data.

        Returns
        -------
        DataFrame
            `score, horizon, modelled_risk, observed_risk, modelled_auc, observed_auc`. The AUC is
            the cumulative one of the marker's residual, and the observed one needs no model.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.fit_check()[["modelled_auc", "observed_auc"]].round(2)
           modelled_auc  observed_auc
        0          0.82          0.85
        """
        return self._by_marker(lambda model: checks.fit_check(model, self.setup.horizons))

    def residual_spread(self) -> pd.DataFrame:
        """Percentiles of the marker's residuals, in groups of its fitted mean.

        Returns
        -------
        DataFrame
            `score, fitted, n, p10, p25, p50, p75, p90`.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.residual_spread()["n"].tolist()
        [70, 70, 72, 67, 70, 69]
        """
        return self._by_marker(checks.residual_spread)

    def characteristics(self, by: str | None = None) -> pd.DataFrame:
        """The covariates and markers, in everyone and in each level of a column.

        Parameters
        ----------
        by : str, optional
            That column, with at most 12 levels. By default, the first covariate with 8 or fewer.

        Returns
        -------
        DataFrame
            The table of the page, as text, with a column for each group.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.characteristics().shape
        (3, 3)
        """
        return characteristics_table(self._characteristics(by)).frame

    def plot(self, ax: "Axes | None" = None, *, definition: str | None = None) -> "Axes":
        """Draw the AUC against time, for each marker and profile.

        Parameters
        ----------
        ax : Axes, optional
            Where to draw. By default, on a new figure.
        definition : str, optional
            Which definition of cases and controls to show. By default the first.

        Returns
        -------
        Axes
            Those drawn on.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.plot().get_ylabel()
        'AUC'
        """
        chosen = self._definition(definition)
        with styled(ax, (7.0, 5.0)) as ax:
            covariate_roc.draw_aucs(ax, self._findings, chosen, self.setup.profiles.names)
        return ax

    def plot_curves(self, *, definition: str | None = None) -> Any:
        """Draw the curves with their bands on a new figure, by profile and horizon.

        Parameters
        ----------
        definition : str, optional
            Which definition of cases and controls to show. By default the first.

        Returns
        -------
        ndarray of Axes
            Rows by columns.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.plot_curves().shape
        (2, 1)
        """
        setup, chosen = self.setup, self._definition(definition)
        return show(covariate_roc.curve_grid(self._findings, chosen, setup.profiles.names))

    def plot_auc(self, *, definition: str | None = None) -> Any:
        """Draw the AUC against time on a new figure, with a panel for each profile.

        Parameters
        ----------
        definition : str, optional
            Which definition of cases and controls to show. By default the first.

        Returns
        -------
        ndarray of Axes
            Rows by columns.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.plot_auc().shape
        (1, 2)
        """
        return show(covariate_roc.auc_grid(self._findings, self._definition(definition)))

    def plot_fit(self, marker: str | None = None) -> Any:
        """Draw one marker's alpha, beta, G, error distribution and residual spread.

        Parameters
        ----------
        marker : str, optional
            Its name. By default the first.

        Returns
        -------
        ndarray of Axes
            Rows by columns.

        Examples
        --------
        >>> import survmark as sm
        >>> data = sm.load_dataset("pbc")
        >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
        >>> result = sm.covariate_roc(
        ...     pbc, "bili", 1826, covariates="age", at={"age": [40, 60]}, inference="none"
        ... )
        >>> result.plot_fit().shape
        (2, 3)
        """
        marker = next(iter(self.setup.models)) if marker is None else marker
        check_choice("marker", marker, self.setup.models)
        return show(covariate_roc.fit_grid(self._findings, marker))

    def _summary(self) -> Document:
        return covariate_roc.summary(self._findings)

    def _report(self) -> Document:
        return covariate_roc.page(self._findings)

    @cached_property
    def _findings(self) -> CovariateFindings:
        setup = self.setup
        markers = {name: model.marker for name, model in setup.models.items()}
        return CovariateFindings(
            self.table(),
            setup.options,
            subjects.subjects(setup.sample, setup.columns),
            {name: f"{one.text} ({one.direction} is worse)" for name, one in markers.items()},
            unquote(setup.formula.text),
            setup.profiles.names,
            setup.model,
            setup.scale,
            setup.definitions,
            setup.horizons.tolist(),
            setup.static_time,
            self.warnings,
            self.notes,
            characteristics=cache(self._characteristics),
            curves=cache(self.curves),
            auc_over_time=cache(self.auc_over_time),
            coefficients=cache(self.coefficients),
            transformation=cache(self.transformation),
            error_law=cache(self.error_law),
            residual_spread=cache(self.residual_spread),
            location_check=cache(self.location_check),
            fit_check=cache(self.fit_check),
        )

    def _characteristics(self, by: str | None = None) -> Characteristics:
        setup, data, rows = self.setup, self.setup.sample.cohort.data, self.setup.sample.rows
        few = (
            c
            for c in setup.formula.columns
            if get_column(data, c).iloc[rows].nunique() <= _FEW_LEVELS
        )
        groups, by = {"All": rows}, next(few, None) if by is None else by
        if by is not None:
            if (n := get_column(data, by).iloc[rows].nunique()) > _MOST_LEVELS:
                raise InputError(f"by names {by!r}, with {n} levels; the limit is {_MOST_LEVELS}.")
            codes, levels = categories(data, by, rows)
            groups = {f"{by} = {level}": rows[codes == k] for k, level in enumerate(levels)}
            if (gaps := missing_rows(data, by)[rows]).any():
                groups[f"{by} missing"] = rows[gaps]
        others = [name for name in setup.columns if name != by]
        return subjects.characteristics(data, others, groups, setup.sample.cohort.labels)

    def _definition(self, definition: str | None) -> str:
        if definition is None:
            return self.setup.definitions[0]
        check_choice("definition", definition, self.setup.definitions)
        return definition

    def _by_marker(self, describe: Callable[[MarkerModel], Any]) -> pd.DataFrame:
        parts = {name: pd.DataFrame(describe(model)) for name, model in self.setup.models.items()}
        return pd.concat(parts, names=["score"]).reset_index("score").reset_index(drop=True)

    def _points(self, *, adjusted: bool) -> pd.DataFrame:
        cells = pd.DataFrame(self.setup.cells(self.setup.horizons))
        kept = np.flatnonzero((cells["profile"] == ADJUSTED) == adjusted)
        frame = cells.iloc[kept.repeat(SPECIFICITIES.size)].reset_index(drop=True)
        estimate, lower, upper = (values[kept].ravel() for values in self.sensitivities)
        specificity = np.tile(SPECIFICITIES, kept.size)
        return frame.assign(sensitivity=estimate, specificity=specificity, lower=lower, upper=upper)

    def _cutoffs_and_risk(self, cell: Cell) -> tuple[Floats, float]:
        profile = self.setup.profiles.names.index(cell.profile)
        moment = self.setup.moment(cell.definition, cell.horizon)
        return self.setup.models[cell.score].cutoffs_and_risk(profile, moment)

    def _with_covariates(self, frame: pd.DataFrame) -> pd.DataFrame:
        profiles = self.setup.profiles
        values = profiles.frame.set_axis(profiles.names).reindex(frame["profile"])
        for name in values:
            free = str(name)
            while free in _TAKEN or (free != name and (free in values or free in frame)):
                free = f"at_{free}"
            frame[free] = values[name].to_numpy()
        return frame
