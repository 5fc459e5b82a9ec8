"""`LassoCox`: its settings, and their binding to a sample."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Literal, TypeAlias, cast
from weakref import WeakKeyDictionary

from survmark.arrays import Floats
from survmark.data.cohort import Cohort
from survmark.data.formulas.design import Design
from survmark.data.formulas.formula import Formula
from survmark.data.panels import marker_values
from survmark.data.sample import Sample
from survmark.errors import InputError, check_count
from survmark.models.cox.model import Cox, CoxFitter
from survmark.models.imputation.imputation import fit_imputed
from survmark.models.lasso.fitted import FittedLassoCox
from survmark.models.lasso.fitter import TUNING_FOLDS, LassoFitter
from survmark.models.lasso.panel import MAX_MARKERS, Panel, marker_names, row_keys
from survmark.models.lasso.path import Penalty
from survmark.models.regression.encoding import Encoding, Inputs
from survmark.models.regression.fitter import Fitter
from survmark.models.regression.model import Model
from survmark.options import Impute, Seed, make_seed

_Markers: TypeAlias = tuple[list[str], Floats]
# What `check` has read, until `prepare` takes it.
_CHECKED: WeakKeyDictionary[Cohort, dict["LassoCox", _Markers]] = WeakKeyDictionary()
# Every imputation of a sample has the same panel, which may be large.
_PANELS: WeakKeyDictionary[Sample, dict["LassoCox", Panel]] = WeakKeyDictionary()


@dataclass(frozen=True)
class LassoCox(Model):
    """Cox regression on a panel of markers, with a penalty that is tuned afresh in every refit.

    It minimises -loglik / n + penalty * sum(l1_ratio * |b| + (1 - l1_ratio) * b^2 / 2) over the
    markers' coefficients b, each per standard deviation (Simon et al. 2011). Under competing
    risks, each cause gets such a model.

    Parameters
    ----------
    formula : str
        The clinical terms, which are not penalised; `"1"` for none.
    markers : str or list of str
        Up to 50,000 columns of numbers, by name or by patterns such as `"gene_*"`.
    l1_ratio : float, default 1
        1 is the lasso, which keeps few markers, and 0 the ridge, which keeps all. Between them is
        the elastic net.
    penalty : float, optional
        On glmnet's scale. By default, the one with the best 10-fold cross-validated likelihood.
    ties : {"efron", "breslow"}, default "efron"
        As for `Cox`.
    strata : str, optional
        As for `Cox`.
    seed : int, optional
        Draws the folds at random; `fit` sets it from its `rng`. By default subjects go to the
        folds in turn, by status and time, so the same data always give the same model.

    Examples
    --------
    >>> import survmark as sm
    >>> cohort = sm.Cohort(sm.load_dataset("transbig"), time="time", event="metastasis")
    >>> fitted = sm.LassoCox("age + size + er", "*_at").fit(cohort)
    >>> fitted.table()["term"].tolist()[:4]
    ['age', 'size', 'er[positive]', '204540_at']
    """

    markers: str | Sequence[str]
    l1_ratio: float = 1.0
    penalty: float | None = None
    _: KW_ONLY
    ties: Literal["efron", "breslow"] = "efron"
    strata: str | None = None
    seed: int | None = None
    fitted_type = FittedLassoCox
    takes_entry = True
    drops_gaps = True
    title = "Cox regression"
    ratio = "hazard ratio"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.clinical  # noqa: B018  # it checks the shared settings
        markers = self.markers
        if not isinstance(markers, str):
            markers = tuple(markers) if isinstance(markers, Iterable) else ()
        if not (markers and all(isinstance(text, str) and text for text in markers)):
            raise InputError(
                f"markers is {self.markers!r:.60}, but must name columns: as a list, or as a "
                "pattern such as 'gene_*'."
            )
        if len(markers) > MAX_MARKERS:
            raise InputError(f"markers has {len(markers):,} names; the limit is {MAX_MARKERS:,}.")
        if not (_is_number(self.l1_ratio) and 0 <= self.l1_ratio <= 1):
            raise InputError(
                f"l1_ratio is {self.l1_ratio!r}, but must be from 0 (ridge) to 1 (lasso)."
            )
        if (size := self.penalty) is not None and not (_is_number(size) and 0 < size < 1e12):
            raise InputError(
                f"penalty is {size!r}, but must be one number above 0, or None to have it tuned. "
                "For no penalty, use Cox."
            )
        if self.seed is not None:
            check_count("seed", self.seed, 0, 2**64 - 1)
            if size is not None:
                raise InputError("seed draws the folds that tune a penalty, but one is given.")
        vars(self).update(markers=markers, l1_ratio=float(self.l1_ratio))
        vars(self).update(penalty=size and float(size))

    @property
    def clinical(self) -> Cox:
        """The same model without the markers.

        Examples
        --------
        >>> import survmark as sm
        >>> sm.LassoCox("age + size", "*_at").clinical.formula
        'age + size'
        """
        return Cox(self.formula, ties=self.ties, strata=self.strata)

    def adds_to(self, model: object) -> bool:
        """Whether `model` is the clinical one, in any order of its terms."""
        return (
            type(model) is Cox
            and replace(model, formula=self.formula) == self.clinical
            and {*Formula(model.formula).terms} == {*Formula(self.formula).terms}
        )

    @property
    def columns(self) -> tuple[str, ...]:
        return self.clinical.columns

    @property
    def name(self) -> str:
        known = f"{super().name} + " if Formula(self.formula).terms else ""
        return f"{self._kind}: {known}{self.panel}"

    def describe(self) -> str:
        kind = self._kind + f", l1_ratio {self.l1_ratio:g}" * (0 < self.l1_ratio < 1)
        size = f"tuned by {TUNING_FOLDS}-fold cross-validation"
        size = size if self.penalty is None else f"of {self.penalty:g}"
        return f"{self.clinical.describe()}, and on {self.panel} with a penalty ({kind}) {size}"

    def check(self, cohort: Cohort) -> Floats:
        super().check(cohort)
        _CHECKED.setdefault(cohort, {})[self] = read = self._read(cohort)
        return row_keys(*read)

    def fit(
        self, cohort: Cohort, *, impute: bool | Impute = False, rng: Seed = None
    ) -> FittedLassoCox:
        model, imputes = self, impute or getattr(cohort, "beyond_limit", None) == "impute"
        if rng is not None and self.penalty is None and not imputes:
            model, rng = replace(self, seed=make_seed(rng)), None
        return cast(FittedLassoCox, Model.fit(model, cohort, impute=impute, rng=rng))

    def prepare(self, sample: Sample) -> LassoFitter:
        return self._fitter(self.clinical.prepare(sample))

    def refuse_imputation(self, columns: Sequence[str]) -> None:
        pass

    def auxiliary_values(self, sample: Sample, design: Design) -> Iterable[Floats]:
        clinical = design.matrix(sample.cohort.data, sample.rows, with_gaps=True)
        return self._panel_of(sample).summaries(clinical)

    def prepare_encoded(self, sample: Sample, encoding: Encoding, inputs: Inputs) -> LassoFitter:
        return self._fitter(self.clinical.prepare_encoded(sample, encoding, inputs))

    def prepare_imputed(self, sample: Sample, settings: Impute, seed: int) -> Fitter:
        return fit_imputed(self, sample, settings, seed)

    @property
    def _kind(self) -> str:
        return {1.0: "lasso", 0.0: "ridge"}.get(self.l1_ratio, "elastic net")

    @property
    def panel(self) -> str:
        """The markers in a few words."""
        texts = [self.markers] if isinstance(self.markers, str) else self.markers
        return " + ".join(texts) if len(texts) <= 3 else f"{len(texts):,} markers"

    def _read(self, cohort: Cohort) -> _Markers:
        names = marker_names(cohort, self.markers, self.columns)
        return names, marker_values(cohort, names)

    def _panel_of(self, sample: Sample) -> Panel:
        known = _PANELS.setdefault(sample, {})
        if self not in known:
            read = _CHECKED.get(sample.cohort, {}).pop(self, None) or self._read(sample.cohort)
            known[self] = Panel.of(sample, *read, rotates=self.l1_ratio == 0)
        return known[self]

    def _fitter(self, clinical: CoxFitter) -> LassoFitter:
        panel = self._panel_of(clinical.sample)
        factor = 1 + len(clinical.inputs.x) / panel.n_given
        penalty = Penalty(self.l1_ratio, self.penalty, len(panel.names), factor)
        return LassoFitter(self, clinical, panel, penalty, self.seed)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
