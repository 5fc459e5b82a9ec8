"""The start of a covariate-specific ROC analysis: rows and profiles chosen, models fitted."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from survmark.analyses.covariate.model import Covariates, MarkerModel
from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.data.formulas.formula import Formula
from survmark.data.profiles import Profiles
from survmark.data.sample import FEWEST_SUBJECTS, Sample, effective_size
from survmark.errors import InputError
from survmark.measures.covariate_roc import Definition, Moment
from survmark.models.covariate.measured import MeasuredMarker, Scale
from survmark.models.covariate.transformation import EventModel
from survmark.models.regression.encoding import Encoding
from survmark.models.score import Score
from survmark.options import Options

ADJUSTED = ""
"""The `profile` of the covariate-adjusted curve."""


class Cell(NamedTuple):
    """What one curve is about."""

    score: str
    profile: str
    definition: Definition
    horizon: float


class CovariateSetup:
    """Markers bound to one common set of rows, with the curves that are wanted of them."""

    def __init__(
        self,
        cohort: Cohort,
        markers: Mapping[str, Score],
        covariates: str,
        at: object,
        model: EventModel,
        scale: Scale,
        definitions: Sequence[Definition],
        horizons: Floats,
        static_time: float | None,
        options: Options,
    ) -> None:
        self.markers, self.model, self.scale, self.options = markers, model, scale, options
        self.definitions, self.horizons, self.static_time = definitions, horizons, static_time
        self.formula = Formula(covariates)
        self.formula.check(cohort.data)
        measured = [MeasuredMarker(name, marker, cohort) for name, marker in markers.items()]
        for marker in measured:
            if marker.columns and set(marker.columns) <= set(self.formula.columns):
                raise InputError(
                    f"The marker {marker.name!r} uses {marker.columns[0]!r}, which is also in "
                    "covariates, so it cannot vary within a profile. Take it out of covariates."
                )
        self.columns = [*self.formula.columns, *(c for m in measured for c in m.columns)]
        arrays = {marker.name: marker.given for marker in measured if marker.given is not None}
        self.sample = Sample.select(cohort, self.columns, arrays, for_resampling=options.resamples)
        self.sample.check_horizons(horizons)
        encoding, inputs = Encoding.learn(self.formula, self.sample)
        self.profiles = Profiles.choose(at, encoding.design, self.sample)
        self.covariates = Covariates(encoding, inputs.x, self.profiles.matrix(encoding.design))
        self.models = {marker.name: self._fit(marker) for marker in measured}

    @property
    def grid(self) -> Floats:
        """The times at which G is estimated, which are the same for every marker."""
        return next(iter(self.models.values())).times.grid

    def cells(self, horizons: Floats) -> list[Cell]:
        """The curves, in the order of `curves`."""
        profiles = (*self.profiles.names, ADJUSTED)
        cells = product(self.models, profiles, self.definitions, horizons.tolist())
        return [Cell(*cell) for cell in cells]

    def moment(self, definition: Definition, horizon: float) -> Moment:
        """The cases and controls of a definition."""
        static = self.static_time if definition == "incident/static" else None
        stop = self.sample.stop
        return Moment(definition, stop(horizon), stop(horizon if static is None else static))

    def has_too_few(self, moment: Moment | None = None) -> bool:
        """Whether there are too few cases or controls for an interval; by default, events.

        Incident cases are modelled from all the events.
        """
        sample, is_case = self.sample, self.sample.status == 1
        if moment is not None and moment.definition == "cumulative/dynamic":
            is_case[moment.case_stop :] = False
        sides = sample.sampling[is_case], sample.sampling[moment.control_stop if moment else 0 :]
        return min(map(effective_size, sides)) < FEWEST_SUBJECTS

    def moments(self, horizons: Floats) -> list[Moment]:
        """For each definition, at each horizon."""
        return [self.moment(*pair) for pair in product(self.definitions, horizons.tolist())]

    def curves(self) -> tuple[Floats, Floats]:
        """The area and the sensitivities of each cell at the horizons, from all the rows used."""
        moments = self.moments(self.horizons)
        with np.errstate(all="ignore"):
            found = [curve for m in self.models.values() for curve in m.curves(m.apparent, moments)]
        areas, points = zip(*found, strict=True)
        return np.concatenate(areas), np.concatenate(points)

    def _fit(self, marker: MeasuredMarker) -> MarkerModel:
        try:
            return MarkerModel(marker, self.model, self.scale, self.sample, self.covariates)
        except InputError as error:
            if len(self.markers) == 1:
                raise
            raise InputError(f"For the marker {marker.name!r}: {error}") from None
