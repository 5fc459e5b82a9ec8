"""Risk reclassification."""

from collections.abc import Iterable
from typing import Unpack

from survmark.analyses.results.reclassification import ReclassificationResult
from survmark.analyses.setup import Horizons, Scores, Setup, check_censoring, parse_thresholds
from survmark.data.cohort import Cohort
from survmark.errors import InputError, collect_warnings
from survmark.inference.options import CommonOptions, Options
from survmark.measures.outcomes import Controls
from survmark.measures.reclassification import Idi, Nri, NriMethod

MAX_CATEGORY_THRESHOLDS = 20


def reclassification(
    cohort: Cohort,
    scores: Scores,
    horizons: Horizons,
    *,
    thresholds: float | Iterable[float] | None = None,
    method: NriMethod | None = None,
    controls: Controls = "non-cases",
    censoring: str | None = None,
    **options: Unpack[CommonOptions],
) -> ReclassificationResult:
    """Whether a score moves cases up and controls down from the reference: NRI and IDI.

    Args:
        cohort: The subjects and their outcomes.
        scores: Two or more scores with risks, by name.
        horizons: The times by which risk is predicted.
        thresholds: The risks that divide the categories. Without them the NRI is category-free.
        method: `"completed"` (default), `"km"` (with thresholds), `"prospective"` or `"ipcw"`.
            With the last three, the IDI is by each score's `conditional` weights.
        controls: `"event-free"` leaves those with a competing event out of the controls.
        censoring: A formula for a Cox model of censoring, with `method="ipcw"`.
        **options: The keywords common to all analyses.
    """
    nri = make_nri(
        parse_thresholds(thresholds), "completed" if method is None else method, controls
    )
    idi = Idi("completed" if nri.method == "completed" else "conditional", controls)
    check_censoring(censoring, nri.method)
    with collect_warnings() as warnings:
        setup = Setup(
            cohort, scores, horizons, Options.of(options, "apparent"), censoring=censoring
        )
        setup.require_risks("Reclassification")
        if len(setup.scores) < 2:
            raise InputError("Reclassification compares scores, but one was given. Give two.")
        run = setup.run(setup.tasks(nri) + setup.tasks(idi))
    return ReclassificationResult(setup, run.estimates, run.notes, tuple(warnings), nri)


def make_nri(thresholds: tuple[float, ...], method: NriMethod, controls: Controls) -> Nri:
    """The NRI, unless there are too many categories."""
    if len(thresholds) > MAX_CATEGORY_THRESHOLDS:
        raise InputError(
            f"thresholds has {len(thresholds)} values, but a reclassification table takes at most "
            f"{MAX_CATEGORY_THRESHOLDS}. For a decision curve over many, use net_benefit."
        )
    return Nri(thresholds, method, controls)
