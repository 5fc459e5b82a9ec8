"""From a saved file to a fitted model. Blocks that disagree raise `ValueError`."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import NoReturn, cast

import msgspec
import numpy as np

from survmark.arrays import Floats
from survmark.data.ages import AgeScale
from survmark.data.cells import number
from survmark.data.detection_limits import Substitute
from survmark.data.formulas.design import Design
from survmark.data.round_numbers import rounded_up
from survmark.data.sample import Sample
from survmark.errors import InputError
from survmark.models.additive import AdditiveFit, AdditiveHazards
from survmark.models.aft import AFT, AftFit
from survmark.models.cox.age import AgeFit
from survmark.models.cox.auto import AutoCox
from survmark.models.cox.competing import CompetingFit
from survmark.models.cox.hazard import CoxFit
from survmark.models.cox.model import Cox, FittedCox
from survmark.models.cox.time_effects import Effect, TimeEffects
from survmark.models.cox.time_varying import VaryingFit
from survmark.models.fine_gray import FineGray
from survmark.models.lasso.model import LassoCox
from survmark.models.lasso.panel import MAX_MARKERS
from survmark.models.max_auc import MaxAuc
from survmark.models.proportional_odds import OddsFit, ProportionalOdds
from survmark.models.regression.coarsening import Coarse, EventCounts
from survmark.models.regression.curves import Curve, Nodes
from survmark.models.regression.encoding import Encoding
from survmark.models.regression.fit import Fit, Pooling, Shrinkage, Summary
from survmark.models.regression.fitted import FittedModel
from survmark.models.regression.model import Model
from survmark.models.regression.origin import Origin
from survmark.models.regression.overlap import Sketch
from survmark.models.regression.ranges import Range, ranges_from_moments
from survmark.models.regression.uncertainty import Uncertainty
from survmark.models.regression.withholding import rare_indicators
from survmark.models.saving import files, schema
from survmark.models.saving.files import require
from survmark.models.updated import Updated

METHODS: dict[str, type[Model]] = {
    "AdditiveHazards": AdditiveHazards,
    "AFT": AFT,
    "AutoCox": AutoCox,
    "Cox": Cox,
    "FineGray": FineGray,
    "MaxAuc": MaxAuc,
    "LassoCox": LassoCox,
    "ProportionalOdds": ProportionalOdds,
}
_FITS = {"AdditiveHazards": AdditiveFit, "AFT": AftFit, "ProportionalOdds": OddsFit}
_HAZARDS = CoxFit, CompetingFit, AgeFit  # those of the other methods
_NONE, _FITTED = np.empty(0), np.zeros(1, np.bool_)


@dataclass(frozen=True)
class UnknownMethod(Model):
    """Stands for a way of fitting that this release lacks. The fitted model still predicts."""

    fitting: schema.Fitting = field(hash=False)
    strata: str | None
    time_scale: str | None
    takes_offsets = True

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self).update(title=self.fitting.method, ratio=self.fitting.ratio)

    @property
    def columns(self) -> tuple[str, ...]:
        others = (name for name in (self.strata, self.time_scale) if name is not None)
        return super().columns + tuple(others)

    def describe(self) -> str:
        return self.fitting.description or super().describe()

    def to_schema(self) -> schema.Fitting:
        return self.fitting

    def prepare(self, sample: Sample) -> NoReturn:
        raise InputError(
            f"The model would have to be refitted here, but this survmark does not know its "
            f"method, {self.fitting.method} with {self.fitting.settings}. Upgrade survmark."
        )


def load_model(path: str | os.PathLike[str]) -> FittedModel:
    """Read a model written by `.save(path)` or `survmark fit`. Nothing in the file is run.

    Parameters
    ----------
    path : str or path-like
        The JSON file, of this release or an earlier one.

    Returns
    -------
    FittedModel
        As a score it is held fixed, unless it is handed much the same cohort as it was fitted on.

    Raises
    ------
    InputError
        If the file cannot be read, is damaged, or needs a later release.

    Examples
    --------
    >>> import survmark as sm
    >>> data = sm.load_dataset("pbc")
    >>> pbc = sm.Cohort(data, time="time", event="status", event_values=[1, 2])
    >>> sm.Cox("age + log2(bili)").fit(pbc).save("model.json", horizons=1826)
    >>> sm.load_model("model.json").risk({"age": 50, "bili": 2.0}, 1826).round(2)
    array([[0.3]])
    """
    return files.read(path, build)


def build(saved: schema.SavedModel) -> FittedModel:
    """The model that the blocks describe."""
    encoding, clock = _with_imputer(_encoding(saved.design), saved.imputer), saved.time
    if saved.beyond_limit is not None:
        substitutes = {
            name: [
                Substitute(-1 if one.side == "below" else 1, one.factor, one.shift) for one in own
            ]
            for name, own in saved.beyond_limit.items()
        }
        encoding = replace(encoding, substitutes=substitutes)
    fit, curves = _fit(saved.prediction, encoding)
    require(len(curves) in (0, fit.n_causes * (len(encoding.stratum_levels) or 1)), "baselines")
    require(encoding.strata is None or isinstance(fit, CoxFit | CompetingFit), "strata")
    require(all(c.linear == (fit.drifts or not clock.exact) for c in curves), "interpolation")
    require((clock.scale == "age") == (clock.age_column is not None), "time")
    if clock.age_column is not None:
        require(clock.unit and isinstance(fit, CoxFit | CompetingFit), "time")
        fit = AgeFit(fit.coefficients, _FITTED, cast(CoxFit, fit), _NONE, _NONE)
        require(not any(cause.varies for cause in fit.causes), "time_varying")
        encoding = replace(encoding, age=AgeScale(clock.age_column, str(clock.unit)))
    fit = fit.with_curves(curves)
    model = _model(saved.fitting, encoding)
    require(saved.estimates.shrinkage or not isinstance(model, LassoCox), "estimates")
    if not isinstance(model, UnknownMethod):
        require(isinstance(fit, _FITS.get(saved.fitting.method, _HAZARDS)), "fitting")
    fitted_type = model.fitted_type
    if isinstance(fit, VaryingFit | CompetingFit | AgeFit) and not issubclass(
        fitted_type, FittedCox
    ):
        fitted_type = FittedCox  # which writes their equations
    coarse = None if clock.exact else Coarse(curves, tuple(clock.exact_at), clock.follow_up)
    origin = _origin(saved, encoding, curves)
    summary, errors = _summary(saved.estimates), None
    if isinstance(model, AFT):  # its intervals come from the table, with the intercept and scale
        require(len(summary.terms) == encoding.spread.size + 2, "estimates")
    if saved.uncertainty is not None:
        width = encoding.spread.size - len(encoding.design.formula.offsets)
        require(curves and len(summary.terms) == fit.n_causes * width, "uncertainty")
        n_strata = len(curves) // fit.n_causes
        errors = Uncertainty.from_schema(saved.uncertainty, fit.n_causes, n_strata, width)
    return fitted_type(model, encoding, fit, summary, origin, coarse=coarse, uncertainty=errors)


def _with_imputer(encoding: Encoding, saved: schema.Imputer | None) -> Encoding:
    if saved is None:
        return encoding
    size, design = len(saved.columns), encoding.design
    require((*saved.columns, *design.markers) == design.names, "imputer")
    require([len(row) for row in saved.covariance] == [size] * size, "imputer")
    spread = encoding.spread[:size]
    covariance = np.reshape(saved.covariance, (size, size)) / np.outer(spread, spread)
    is_sound = np.allclose(covariance, covariance.T) and np.abs(covariance).max(initial=0) < 1e6
    require(is_sound and np.linalg.eigvalsh(covariance).min(initial=0) > -1e-10, "imputer")
    return replace(encoding, covariance=covariance)


def _encoding(saved: schema.Design) -> Encoding:
    require(len(saved.markers) <= MAX_MARKERS, "markers")
    parts = ("formula", "levels", "knots", "scaling", "categories")
    design = Design.from_dict({part: getattr(saved, part) for part in parts})
    design = replace(design, markers=tuple(saved.markers)) if saved.markers else design
    require(saved.columns.keys() == set(design.names), "columns")
    centre = np.array([saved.columns[name].mean for name in design.names])
    spread = np.array([saved.columns[name].sd for name in design.names])
    if saved.strata is None:
        return Encoding(design, centre, spread)
    require(len(set(saved.strata.levels)) == len(saved.strata.levels), "strata")
    return Encoding(design, centre, spread, saved.strata.column, tuple(saved.strata.levels))


def _fit(saved: schema.Prediction, encoding: Encoding) -> tuple[Fit, list[Curve]]:
    """The fit without its curves, and the curves."""
    if isinstance(saved, schema.CauseSpecificHazards):
        require(len({len(cause.baselines) for cause in saved.causes}) == 1, "baselines")
        fit = CompetingFit.of([_hazard(cause, encoding) for cause in saved.causes])
        return fit, [_curve(own) for cause in saved.causes for own in cause.baselines]
    if isinstance(saved, schema.ProportionalHazards):
        require(saved.baselines, "baselines")
        return _hazard(saved, encoding), [_curve(own) for own in saved.baselines]
    coefficients = _standardised(saved.coefficients, encoding)[None]
    if isinstance(saved, schema.ProportionalOdds):
        return OddsFit(coefficients, _FITTED, _NONE, _NONE, 0.0), [_curve(saved.baseline)]
    if isinstance(saved, schema.AdditiveHazards):
        names, effects = encoding.design.names, saved.cumulative_effects
        require(effects.keys() <= set(names), "cumulative_effects")
        varying = np.flatnonzero([name in effects for name in names])
        require(not coefficients[0, varying].any(), "cumulative_effects")
        rows = [np.multiply(effects[names[j]], encoding.spread[j]) for j in varying]
        curve = _curve(saved.baseline, rows, rising=False)
        return AdditiveFit(coefficients, _FITTED, varying, _NONE, _NONE, _NONE), [curve]
    location, scale = np.array([[saved.location], [saved.scale]])
    return AftFit(coefficients, _FITTED, saved.distribution, location, scale), []


def _standardised(coefficients: Mapping[str, float], encoding: Encoding) -> Floats:
    require(coefficients.keys() == set(encoding.design.names), "coefficients")
    return encoding.spread * [coefficients[name] for name in encoding.design.names]


def _hazard(saved: schema.Hazard, encoding: Encoding) -> CoxFit:
    names, values = encoding.design.names, list(_standardised(saved.coefficients, encoding))
    effects = [Effect(column) for column in range(len(names))]
    for own in saved.time_varying:
        in_interval = (own.after, own.until) != (None, None)
        require(own.column in names and in_interval != bool(own.function), "time_varying")
        require(own.function != "log" or saved.log_from, "log_from")
        effects.append(Effect(names.index(own.column), own.function, own.after, own.until))
        values.append(own.coefficient * encoding.spread[effects[-1].column])
    parts = np.array([values]), _FITTED, _NONE, np.zeros(1, np.intp), _NONE, _NONE
    if not saved.time_varying:
        return CoxFit(*parts)
    return VaryingFit(*parts, effects=TimeEffects(tuple(effects), saved.log_from or 1.0))


def _curve(saved: schema.Baseline, others: Sequence[Floats] = (), *, rising: bool = True) -> Curve:
    times, linear = np.array(saved.times), saved.interpolation == "linear"
    require({len(saved.values), *map(len, others)} == {times.size}, "baseline")
    values = np.array([saved.values, *others])
    nodes = None
    if (own := saved.nodes) is not None:
        require(len(own.points) == len(own.times) == len(own.shares) == len(own.parts), "nodes")
        require(linear and max(own.points, default=-1) < times.size, "nodes")
        points, parts = np.array(own.points, np.intp), np.array(own.parts, np.intp)
        nodes = Nodes(points, np.array(own.times), np.array(own.shares), parts)
    powers = None if saved.powers is None else np.array(saved.powers)
    require(powers is None or (linear and rising and powers.size == times.size), "powers")
    exact_at = tuple(saved.exact_at)
    return Curve(times, values, saved.follow_up, linear, nodes, powers, exact_at, saved.start)


def _model(saved: schema.Fitting, encoding: Encoding) -> Model:
    """A setting that the file lacks has its default, so a new setting changes no stored file."""
    age = None if encoding.age is None else encoding.age.column
    model: Model = UnknownMethod(saved.formula, saved, encoding.strata, age)
    kind = METHODS.get(saved.method)
    if kind is not None and saved.settings.keys() <= {own.name for own in fields(kind)} - {
        "formula"
    }:
        with suppress(InputError, TypeError):  # a value or a default of a later release
            model = kind(saved.formula, **saved.settings)
    if saved.method == "Updated":
        with suppress(InputError, msgspec.ValidationError):
            model = Updated.from_schema(msgspec.convert(saved.settings, schema.Updating), encoding)
    require({*model.columns, *encoding.design.markers} == set(encoding.columns), "fitting")
    return model


def _summary(saved: schema.Estimates) -> Summary:
    size, tries = len(saved.terms), saved.alternatives
    if saved.shrinkage is not None:
        require(len(saved.values) == len(saved.shrinkage.penalised) == size, "estimates")
        shrinkage = Shrinkage(*msgspec.structs.astuple(saved.shrinkage))
        return Summary.shrunken(saved.terms, np.array(saved.values), shrinkage)
    unknown = np.broadcast_to(np.nan, (size, size))  # takes no memory
    rows = unknown if saved.covariance is None else saved.covariance
    sizes = {len(saved.values), len(rows), *map(len, rows), size if tries is None else len(tries)}
    require(sizes == {size} and saved.n_ancillary <= size, "estimates")
    require(saved.df is None or len(saved.df) == size, "estimates")
    covariance, pooling = np.asarray(rows).reshape(size, size), None
    if (own := saved.pooling) is not None:
        require(len(own.df) == len(own.missing_information) == size, "estimates")
        pooling = Pooling(own.n_imputations, np.array(own.df), np.array(own.missing_information))
    return Summary(
        tuple(saved.terms), np.array(saved.values), covariance, saved.log_likelihood, saved.robust,
        saved.n_ancillary, None if tries is None else tuple(tries), pooling,
        n_clusters=saved.n_clusters, df=None if saved.df is None else np.array(saved.df),
    )  # fmt: skip


def _origin(saved: schema.SavedModel, encoding: Encoding, curves: list[Curve]) -> Origin:
    cohort, clock = saved.cohort, saved.time
    require(cohort.n_events <= cohort.n_subjects, "number of events")
    msgspec.convert(cohort.settings, schema.Statuses)
    sketch = counts = None
    if (own := cohort.sketch) is not None:
        require(len(own.counts) == len(own.edges) + 1 and own.edges == sorted(own.edges), "sketch")
        sketch = Sketch(tuple(own.edges), tuple(map(tuple, own.counts)))
    if cohort.ranges is None:
        ranges = ranges_from_moments(encoding, cohort.n_subjects)
    else:
        require(cohort.ranges.keys() <= set(encoding.design.numeric_columns), "ranges")
        ranges = {name: Range(**msgspec.structs.asdict(own)) for name, own in cohort.ranges.items()}
    require(cohort.characteristics.keys() <= set(encoding.columns), "characteristics")
    for name, described in cohort.characteristics.items():
        require(described.counts or described.quartiles, "characteristics")
        if name in ranges:
            require(np.isfinite([*map(number, described.counts or ())]).all(), "characteristics")
    end, rare = clock.follow_up, cohort.rare or {}
    if clock.exact:
        end = rounded_up(end)
        if cohort.rare is None:
            rare = rare_indicators(encoding, cohort.n_subjects)
        if cohort.event_counts:
            require(len(cohort.event_counts) == len(curves), "event_counts")
            counts = tuple(map(_event_counts, cohort.event_counts, curves))
            if encoding.age is None:
                require(all(own.times.max(initial=0) <= own.end for own in counts), "event_counts")
                end = max(own.end for own in counts)
            else:
                pairs = zip(counts, curves, strict=True)
                require(all(np.array_equal(a.times, b.times) for a, b in pairs), "event_counts")
    return Origin(
        cohort.n_subjects, cohort.n_events, clock.follow_up, end, clock.unit, cohort.missing,
        cohort.settings, cohort.imputed, cohort.landmark, cohort.fingerprint, sketch, ranges,
        counts, rare, saved.provenance, cohort.characteristics,
    )  # fmt: skip


def _event_counts(saved: schema.EventCounts, curve: Curve) -> EventCounts:
    times = np.array(saved.times)
    require(times.size == len(saved.events) == len(saved.at_risk) - 1, "event_counts")
    require((np.diff(times) > 0).all() and np.isin(times, curve.times).all(), "event_counts")
    require(all(saved.at_risk[:-1]), "event_counts")
    events, at_risk = np.array(saved.events, np.intp), np.array(saved.at_risk, np.intp)
    return EventCounts(times, events, at_risk, saved.end, saved.start)
