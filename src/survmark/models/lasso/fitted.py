"""A fitted panel model: an ordinary Cox model of the markers that stay, with its tuning."""

from typing import NoReturn, cast

import numpy as np
import pandas as pd

from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.data.columns import require_columns
from survmark.data.sample import Sample, check_cohort
from survmark.errors import InputError, collect_warnings
from survmark.models.cox.model import FittedCox
from survmark.models.lasso.fit import PanelFit
from survmark.models.lasso.fitter import ChosenMarkers, LassoFitter, lasso_of
from survmark.models.regression.fitted import FittedModel
from survmark.models.regression.fitter import Fitter, PointFit
from survmark.models.score import Predictor
from survmark.models.stability import selection_of

_REFIT_NEEDS_ALL = (
    "On the subjects that chose its markers, a panel must choose again from all its candidates, "
    "or even noise would pass."
)


class FittedLassoCox(FittedCox):
    """The `FittedModel` from `LassoCox`. To predict, it needs only the markers that it kept.

    Its `table()` has the clinical terms and those markers, the weightiest first, and says which
    are `penalised`. Shrunken and chosen coefficients get no intervals or p-values.

    Examples
    --------
    >>> import survmark as sm
    >>> cohort = sm.Cohort(sm.load_dataset("transbig"), time="time", event="metastasis")
    >>> fitted = sm.LassoCox("age + size + er", "*_at").fit(cohort)
    >>> len(fitted.markers)
    12
    """

    drops_gaps = True

    @classmethod
    def of(cls, fitter: PointFit) -> FittedModel:
        return super().of(ChosenMarkers(fitter))

    @property
    def markers(self) -> list[str]:
        """The markers that stay, for any cause; the largest effect per SD first."""
        return list(self.encoding.design.markers)

    @property
    def penalty(self) -> float:
        """The penalty of the event's model, as given or tuned. Over imputations, the median."""
        assert self.summary.shrinkage is not None
        return self.summary.shrinkage.penalties[0]

    def path(self, cohort: Cohort | None = None) -> pd.DataFrame:
        """The event's coefficients as the penalty falls; with `impute`, in the first imputation.

        Parameters
        ----------
        cohort : Cohort, optional
            The cohort that it was fitted on, which a loaded model needs.

        Returns
        -------
        DataFrame
            `penalty, term, per_sd`: at each penalty, each marker that ever enters, with its
            coefficient per standard deviation, to about three digits.

        Examples
        --------
        >>> import survmark as sm
        >>> cohort = sm.Cohort(sm.load_dataset("transbig"), time="time", event="metastasis")
        >>> list(sm.LassoCox("age + size + er", "*_at").fit(cohort).path())
        ['penalty', 'term', 'per_sd']
        """
        return path_table(self._lasso(cohort))

    def tuning(self, cohort: Cohort | None = None) -> pd.DataFrame:
        """The curve from which the event's penalty was chosen; with `impute`, the first one.

        Parameters
        ----------
        cohort : Cohort, optional
            The cohort that it was fitted on, which a loaded model needs.

        Returns
        -------
        DataFrame
            `penalty, n_markers, loglik, chosen`, with the cross-validated log-likelihood. It ends
            where the curve has clearly turned.

        Raises
        ------
        InputError
            If the penalty was given.

        Examples
        --------
        >>> import survmark as sm
        >>> cohort = sm.Cohort(sm.load_dataset("transbig"), time="time", event="metastasis")
        >>> list(sm.LassoCox("age + size + er", "*_at").fit(cohort).tuning())
        ['penalty', 'n_markers', 'loglik', 'chosen']
        """
        if not (lasso := self._lasso(cohort)).tunes:
            raise InputError("The penalty was given, so nothing was tuned. Fit it with no penalty.")
        return tuning_table(lasso)

    def selection(
        self, n_resamples: int = 200, rng: int = 1, cohort: Cohort | None = None
    ) -> pd.DataFrame:
        """How often each marker is chosen for the event in bootstrap resamples, each tuned anew.

        Parameters
        ----------
        n_resamples : int, default 200
            The number of resamples.
        rng : int, default 1
            The seed.
        cohort : Cohort, optional
            The cohort that it was fitted on, which a loaded model needs.

        Returns
        -------
        DataFrame
            `term, chosen, share, share_positive, share_negative`, the most often chosen first.

        Raises
        ------
        InputError
            For a ridge, which keeps every marker, or a model fitted with `impute`.

        Examples
        --------
        >>> import survmark as sm
        >>> cohort = sm.Cohort(sm.load_dataset("transbig"), time="time", event="metastasis")
        >>> fitted = sm.LassoCox("age + size + er", "*_at").fit(cohort)
        >>> list(fitted.selection(n_resamples=5))
        ['term', 'chosen', 'share', 'share_positive', 'share_negative']
        """
        if self.origin.imputed:
            raise InputError(
                "The model was fitted with impute, so each resample needs its own imputation. "
                "The report of evaluate(..., impute=True) has these shares."
            )
        if (lasso := self._lasso(cohort, in_order=True)).panel.rotates:
            raise InputError("A ridge keeps every marker, so it has no selection.")
        return selection_of(lasso, n_resamples, rng)

    def bound_to(self, cohort: Cohort | None) -> NoReturn:
        raise InputError(
            "LassoCox has no residuals or tests of its form, which would not hold for shrunken "
            "and chosen terms. Check its clinical terms with Cox."
        )

    def check(self, cohort: Cohort) -> Floats | None:
        require_columns(cohort.data, self.encoding.design.markers)
        gaps = super().check(cohort)
        is_own = self.recoded(cohort).fingerprint(self.model.columns) == self.fingerprint
        if not is_own:
            return gaps
        try:
            return self.model.check(cohort)
        except InputError as error:
            raise InputError(f"{_REFIT_NEEDS_ALL} {error}") from None

    def prepare(self, sample: Sample) -> Predictor:
        predictor = super().prepare(sample)
        if (lasso := lasso_of(predictor)) is not None:
            self._require_whole_panel(lasso)
        return predictor

    def _require_whole_panel(self, refit: LassoFitter) -> None:
        """A pattern also fits a table that holds only the markers that stayed."""
        assert self.summary.shrinkage is not None
        if (found := refit.panel.n_given) != (given := self.summary.shrinkage.n_markers):
            raise InputError(
                f"{_REFIT_NEEDS_ALL} It had {given:,}, but {found:,} columns of this table match. "
                "Give the table that it was fitted on."
            )

    def _lasso(self, cohort: Cohort | None, *, in_order: bool = False) -> LassoFitter:
        """The fit to the whole panel. `in_order`, its tied rows are ready for resampling."""
        if cohort is None:
            if not isinstance(self.fitter, ChosenMarkers):
                raise InputError(
                    "A loaded model holds no patient rows. Give the cohort that it was fitted on, "
                    "as cohort=."
                )
            if not in_order:
                return self.fitter.lasso
            cohort = self.fitter.sample.cohort
        check_cohort(cohort)
        cohort = self.recoded(cohort)
        if cohort.fingerprint(self.model.columns) != self.fingerprint or self.origin.imputed:
            raise InputError(
                "cohort is not the one that the model was fitted on, or that fit was imputed. "
                "Fit the model to it: model.model.fit(cohort)."
            )
        with collect_warnings(quiet=True):  # they were raised when it was first fitted
            keys = {"markers": cast(Floats, self.model.check(cohort))}
            sample = Sample.select(cohort, self.model.columns, keys, for_resampling=True)
            refit = cast(LassoFitter, self.model.prepare(sample))
        self._require_whole_panel(refit)
        return refit


def panel_size(predictor: object) -> tuple[int, int] | None:
    """If this is the fitter of a panel: how many markers stay for any cause, and of how many."""
    if (lasso := lasso_of(predictor)) is None:
        return None
    fit, panel = cast(PanelFit, cast(Fitter, predictor).fit), lasso.panel
    return len(panel.names) if panel.rotates else fit.used.size, panel.n_given


def path_table(lasso: LassoFitter, most: int | None = None) -> pd.DataFrame:
    """See `FittedLassoCox.path`. It may keep only the `most` markers that become largest."""
    values = _by_penalty(lasso)
    if most is not None:
        values[:, np.argsort(-np.abs(values).max(axis=0), kind="stable")[most:]] = 0.0
    used = np.flatnonzero(values.any(axis=0))
    steps, markers = np.arange(len(values)).repeat(used.size), np.tile(used, len(values))
    names = np.array(lasso.panel.names, object)[markers]
    return pd.DataFrame(
        {
            "penalty": lasso.paths[0].penalties[steps],
            "term": names,
            "per_sd": values[steps, markers],
        }
    )


def tuning_table(lasso: LassoFitter) -> pd.DataFrame:
    """See `FittedLassoCox.tuning`."""
    path = lasso.paths[0]
    return pd.DataFrame(
        {
            "penalty": path.penalties,
            "n_markers": np.count_nonzero(_by_penalty(lasso), axis=1),
            "loglik": path.held_out.sum(axis=1),
            "chosen": path.penalties == path.penalty,
        }
    )


def _by_penalty(lasso: LassoFitter) -> Floats:
    return lasso.panel.of_markers(np.array(lasso.paths[0].by_penalty)[:, len(lasso.inputs.x) :])
